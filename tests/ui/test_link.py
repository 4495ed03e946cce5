"""A page's query string restores its state, and is validated."""

from urllib.parse import parse_qsl

import numpy as np
import pytest

import explorer
from explorer.analysis import unmixing
from explorer.imaging.superpixels import Superpixels
from explorer.state import State
from explorer.ui.link import PageLink
from explorer.views.base import get_view_types
from explorer.views.context.endmembers import EndmemberSpectra
from explorer.views.examples.examples import Examples
from explorer.views.explore.gallery import Gallery


def create_link(directory):
    """Open the dataset again, as a restarted server does."""
    state = State(explorer.open_dataset(directory))
    return state, PageLink(state, get_view_types(state.data, include_app_only=True))


def test_round_trip_after_restart(two_model_directory):
    state, link = create_link(two_model_directory)
    state.where = "cloudy_dates <= 1"
    EndmemberSpectra(state).on_action("selection")
    stem = unmixing.use_endmembers(state.get_snapshot().engine, state.endmembers)
    values = {
        "where": f"{stem}_purity < 0.9",
        "superpixels": Superpixels("snic", 7, 0.5),
        "pixel": ("tile_1", 3, 4),
        "zoom": ("tile_1", 0.5, 9.0, -2.0, 7.0),
        "view_settings": {
            "review": {"threshold": 0.6},
            "tile": {"date": 3, "errors_of": 2, "cloud_mask": False},
            "scatter": {"zoomed": (("red", "nir"), ((0.0, 0.5), (0.1, 0.2))), "tool": "lasso"},
            "findings": {"within": "red > 0.5"},
        },
    }
    state.param.update(values)
    state.region = values["region"] = ("tile_1", 123, " ".join(["3 2"] * 100))
    restored, restored_link = create_link(two_model_directory)
    restored_link.restore_from_query(dict(parse_qsl(link.to_query_string())))
    assert {name: getattr(restored, name) for name in values} == values and not restored.message
    assert restored.endmember_origin == state.endmember_origin
    np.testing.assert_array_equal(restored.endmembers.spectra, state.endmembers.spectra)
    restored_link.restore_from_query({})
    assert restored_link.to_query_string() == "model=a"


def test_gallery_page_round_trip(two_model_directory):
    state, link = create_link(two_model_directory)
    link.restore_from_query({"where": "not correct", "gallery.turned": "1"})
    gallery = Gallery(state)
    gallery.sizes["gallery"] = (150, 150)
    assert gallery.compute(state.get_snapshot()).page == 1
    assert "gallery.turned=1" in link.to_query_string()
    state.clear()
    assert "gallery" not in link.to_query_string()


def test_page_number_is_restored_with_its_class(two_model_directory):
    state, _ = create_link(two_model_directory)
    view = Examples(state)
    PageLink(state, [Examples]).restore_from_query({"examples.code": "1", "examples.page": "2"})
    assert (view.code, view.page) == (1, 2)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("review.threshold", "1.5"),
        ("review.threshold", "NaN"),
        ("tile.date", "99"),
        ("tile.errors_of", "99"),
        ("tile.false_colour", "1"),
        ("scatter.tool", "pen"),
        ("scatter.zoomed", '[["red","nir"],[[1,0],[0,1]]]'),
        ("gallery.turned", "-1"),
        ("area.samples", "~zAAAA"),
        ("pixel", '["absent",1,1]'),
        ("region", '["tile_1",1,"3 -2"]'),
        ("zoom", '["tile_1",0,1e999,0,1]'),
        ("superpixels", '["snic",0,1]'),
        ("endmembers", '[["x","y"],[[1],[2]]]'),
        ("endmembers", "~"),
    ],
)
def test_invalid_value_is_reported_and_others_are_applied(two_model_directory, key, text):
    state, link = create_link(two_model_directory)
    link.restore_from_query({key: text, "tile.opacity": "0.5"})
    assert "does not fit" in state.message
    assert link.to_query_string() == "model=a&tile.opacity=0.5"


def test_oversized_value_is_omitted_and_kept_within_session(two_model_directory):
    state, link = create_link(two_model_directory)
    labels = list(map(str, np.random.default_rng(0).integers(0, 9, 50_000)))
    samples = ("samples.csv", {"truth": labels, "pred": labels})
    state.update_view_settings("area", {"samples": samples})
    query = dict(parse_qsl(link.to_query_string()))
    link.restore_from_query(query)
    assert state.view_settings["area"]["samples"] is samples and not state.message
    restored, restored_link = create_link(two_model_directory)
    restored_link.restore_from_query(query)
    assert "'area.samples' was too large for a link" in restored.message
