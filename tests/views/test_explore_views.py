"""The views of the Explore tab, without a browser."""

import numpy as np
import pytest
from support.oracle import read_pixels, write_tiles
from support.views import compute_result, render_view

import explorer
from explorer.state import State
from explorer.ui.update_scheduler import compute_outcome
from explorer.views.base import get_view_types
from explorer.views.content import TextBlock, to_plain_text
from explorer.views.explore.scatter import Scatter
from explorer.views.explore.scores import Scores
from explorer.views.explore.strata import Strata

POLYGON = "inside((red, red), [(0, 0), (1, 0), (1, 2)])"
OUTSIDE_PIXEL = ("tile_000", 900, 900)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_tiles(tmp_path_factory.mktemp("views") / "model", 6, unpredicted=True)


def test_scores_name_over_predicted_rare_class():
    matrix = np.array([[100_000, 0, 0], [200, 9_000, 100], [0, 0, 100]])
    truth, pred = (
        indices.ravel().repeat(matrix.ravel()).reshape(-1, 100) for indices in np.indices((3, 3))
    )
    drawing = render_view(Scores(State(explorer.open_dataset(truth=truth, pred=pred))))
    paragraphs = [
        text for part in drawing if isinstance(part, TextBlock) for text in part.paragraphs
    ]
    text = " ".join(map(to_plain_text, paragraphs))
    assert "Class 2 is over-predicted by 100%" in text
    assert "67% of 300 errors are predicted as Class 0" in text
    assert "2% of Class 1 is predicted as Class 0" in text and "squares cut from 2 tiles" in text


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_strata_partition_scope(directory, groups):
    data = explorer.open_dataset(directory)
    strata = compute_result(
        Strata(State(data, where="red > 0.4 and truth == 1"), groups=groups)
    ).comparison
    assert len(strata.matrices) == groups
    np.testing.assert_array_equal(sum(strata.matrices), data.confusion(where="red > 0.4").matrix)


def test_missing_values_are_in_neither_stratum(directory):
    ndvi = read_pixels(directory)["ndvi"]
    strata = compute_result(
        Strata(State(explorer.open_dataset(directory), where="ndvi > 0", feature="ndvi"))
    ).comparison
    sizes = [*(matrix.sum() for matrix in strata.matrices), strata.missing_count]
    assert sizes == [np.sum(ndvi <= 0), np.sum(ndvi > 0), np.isnan(ndvi).sum()]


def test_strata_are_unavailable_for_outcome_feature(directory):
    state = State(explorer.open_dataset(directory), feature="error_type")
    outcome = compute_outcome(Strata(state), state.get_snapshot())
    assert "depends on the outcome" in outcome.notice


@pytest.mark.parametrize("colouring", ["density", "truth", "pred", "correct"])
def test_scatter_counts_every_pixel(directory, colouring):
    pixels = read_pixels(directory)
    view = Scatter(
        State(explorer.open_dataset(directory), where="not correct and ndvi > 0"),
        colouring=colouring,
    )
    result = compute_result(view)
    assert result.missing_count == np.isnan(pixels["ndvi"] + pixels["swir1"]).sum()
    assert result.counts.sum() + result.missing_count + result.outside_count == len(pixels["ndvi"])
    image = view.draw(result)[0].element.Density.I.data[::-1]
    np.testing.assert_array_equal(image[..., 3] > 0, result.counts.sum(axis=0) > 0)


@pytest.mark.parametrize(
    ("values", "unavailable"),
    [
        ({"where": "ndvi > 5"}, {"area", "gallery"}),
        (
            {"where": "pred == 'unpredicted'", "sort": "dice", "palette": "colour-blind safe"},
            {"area"},
        ),
        ({"where": POLYGON, "x": "red", "y": "red", "feature": "red"}, {"area"}),
        (
            {"x": "cloudy_dates", "y": "cloudy_apr", "pixel": OUTSIDE_PIXEL, "tile": "tile_000"},
            {"area"},
        ),
    ],
)
def test_views_render_for_edge_case_states(directory, values, unavailable):
    state = State(explorer.open_dataset(directory), **values)
    rendered, rejected = set(), set()
    for view_type in get_view_types(state.data):
        try:
            render_view(view_type(state))
            rendered.add(view_type.slug)
        except explorer.InputError:
            rejected.add(view_type.slug)
    assert rejected == unavailable
    assert rendered >= {"matrix", "scores", "histogram", "scatter", "tile"}
