"""Figures and the report show what is on screen."""

import numpy as np
import pytest
from support.export_data import write_table
from support.views import compute_result, get_layer

from explorer.export import report
from explorer.export.figures.layout import build_view_layout
from explorer.export.provenance import clone_state
from explorer.plotting.rendering import get_limits
from explorer.plotting.style import get_legend_entries
from explorer.state import State
from explorer.views.accuracy.probabilities import ReviewThreshold
from explorer.views.content import Plot, to_plain_text
from explorer.views.examples.examples import Examples
from explorer.views.explore.gallery import Gallery
from explorer.views.explore.strata import Strata
from explorer.views.tile.panes import TilePanes


@pytest.fixture
def build_report(monkeypatch):
    """`build_report(state, tabs)` returns the report's layouts by title, without rendering them."""
    monkeypatch.setattr(report, "_build_worst_tiles", lambda *arguments: [])

    def build_layouts(state, tabs=None):
        sections = report._build_sections(clone_state(state), tabs).values()
        rows = [item for items in sections for item in items if isinstance(item, list)]
        return {layout.title: layout for row in rows for layout in row}

    return build_layouts


def get_plots(layout):
    return [item.element for row in layout.rows for item in row if isinstance(item, Plot)]


def test_report_has_review_threshold_of_open_tab(demo, build_report, monkeypatch):
    monkeypatch.setattr(report, "DEFAULT_TABS", ())
    state = State(demo, model="unet", tab="Accuracy", where="tile == 'tile_0001'")
    ReviewThreshold(state).threshold = 0.6
    text_block = build_report(state)["Review threshold"].rows[0][1]
    assert to_plain_text(text_block.paragraphs[0]).startswith("A threshold of 0.6 sends")


def test_report_has_gallery_page_on_screen(sample, build_report):
    view = Gallery(sample.create_state())
    view.sizes["gallery"] = (310, 130)
    compute_result(view)
    view.on_action("next")
    error_masks = sample.compute_masks(lambda truth, pred, cloudy: truth != pred)
    expected = sorted(error_masks, key=lambda name: -error_masks[name].sum())[3:6]
    assert compute_result(view).tiles == expected
    [plot] = get_plots(build_report(view.state, ["Explore"])["Tiles"])
    assert list(get_layer(plot, "Titles")["text"]) == expected
    assert get_legend_entries(plot)[-1].label == "Ranks 4 to 6 of 8"


@pytest.mark.parametrize(
    ("zoom", "expected"),
    [
        (("tile_1", 4, 12, 2, 8), (4, 12, 2, 8)),
        (("tile_1", -3, 12, 10, 30), (0, 12, 10, 20)),
        (("tile_1", 40, 50, 2, 8), (0, 24, 0, 20)),
        (("tile_2", 4, 12, 2, 8), (0, 24, 0, 20)),
    ],
)
def test_tile_figure_has_zoom_on_screen(sample, zoom, expected):
    state = clone_state(sample.create_state(tile="tile_1", zoom=zoom))
    layout = build_view_layout(TilePanes(state), 1000, 400)
    left, right, top, bottom = expected
    assert list(map(get_limits, get_plots(layout))) == [(left, right, bottom, top)] * 4
    assert ("Zoomed to" in layout.settings) == (expected != (0, 24, 0, 20))


def test_examples_figure_starts_at_image_on_screen(tmp_path):
    view = Examples(State(write_table(tmp_path / "images")))
    view.sizes["examples"] = (310, 100)
    compute_result(view)
    view.on_action("next")
    [plot] = get_plots(build_view_layout(Examples(clone_state(view.state)), 1000, 500))
    # The class has every third image, and the first page has three of them.
    assert compute_result(view).tiles[0].endswith("9.png")
    assert get_layer(plot, "Thumbnails")["description"][0].startswith(f"{view.result.tiles[0]}:")


@pytest.mark.parametrize("group_count", [2, 4])
def test_report_prints_every_count_of_side_by_side_matrices(demo, build_report, group_count):
    state = State(demo, model="unet")
    Strata(state).param.update(groups=group_count, shown="counts", matrices=True)
    plots = get_plots(build_report(state, ["Explore"])["Side by side"])
    counts = [
        [int(text.replace(",", "")) for text in get_layer(plot, "Values")["text"]] for plot in plots
    ]
    assert np.shape(counts) == (group_count, 16)
    np.testing.assert_array_equal(
        np.sum(counts, axis=0), demo.confusion("unet").counts.values.ravel()
    )


@pytest.mark.parametrize(("threshold", "expected"), [(None, []), (0.8, ["Acc. < 0.8"])])
def test_caption_states_gallery_threshold_only_if_set(sample, threshold, expected):
    layout = build_view_layout(Gallery(sample.create_state(worse_than=threshold)), 600, 400)
    assert layout.settings.split(" · ")[1:-1] == expected
