import numpy as np
import pandas as pd
import pytest
from support.boundary_oracle import make_random_labels
from support.native_datasets import open_models, write_models
from support.surveys import OLOFSSON, OLOFSSON_STRATA
from support.views import compute_result, get_layer, render_plots, render_texts, render_view

import explorer
from explorer.plotting import theme
from explorer.review.annotations import ReviewRegion
from explorer.state import State
from explorer.views.accuracy.area import Area
from explorer.views.accuracy.probabilities import Reliability, ReviewThreshold
from explorer.views.accuracy.report import Accuracy
from explorer.views.base import get_view_types
from explorer.views.compare.suspect_labels import SuspectLabels
from explorer.views.content import Table
from explorer.views.data.summary import FeatureList
from explorer.views.edges.error_types import ErrorTypes
from explorer.views.edges.objects import ObjectDetection

TABS = ("Edges", "Compare", "Accuracy")


def make_two_models(class_count):
    models = {"a": [], "b <i>": []}
    for seed in range(6):
        truth, pred = (
            np.maximum(labels // 3, -1) for labels in make_random_labels(seed, class_count)
        )
        for shift, tiles in enumerate(models.values()):
            shifted = np.roll(pred, 2 * shift, axis=0)
            weights = np.random.default_rng(seed).random((class_count, *pred.shape))
            weights += class_count * (shifted == np.arange(class_count)[:, None, None])
            tiles.append((truth, shifted, (weights / weights.sum(axis=0)).astype(np.float32)))
    return models


def render_assessment_views(data, where):
    """Render the views of `TABS`, except Area, which needs uploads, and return their slugs."""
    state, slugs = State(data, where=where), set()
    for view_type in get_view_types(data):
        if view_type.positions[0].tab in TABS and view_type is not Area:
            render_view(view_type(state))
            slugs.add(view_type.slug)
    return slugs


@pytest.mark.parametrize("class_count", [2, 60])
def test_views_render_for_any_selection(tmp_path, class_count):
    data = open_models(tmp_path, **make_two_models(class_count))
    for where in ("", "tile == 't0' and truth == 1 and pred == 0", "edge_distance > 99"):
        assert render_assessment_views(data, where) >= {
            "error_types",
            "objects",
            "compare",
            "curves",
            "review",
        }


def test_image_dataset_has_no_edge_views(shared_data_directory):
    slugs = render_assessment_views(
        explorer.open_dataset(shared_data_directory / "eurosat" / "predictions"), ""
    )
    assert slugs >= {"compare", "leaderboard", "suspect_labels", "accuracy", "reliability"}
    assert not slugs & {"boundary_distance", "error_types", "objects", "shift"}


def test_missed_object_opens_highlighted_and_list_is_unchanged(tmp_path):
    data = open_models(tmp_path, **make_two_models(3))
    view = ObjectDetection(State(data))
    missed = list(compute_result(view).listed.missed)
    view.on_action("object:1")
    assert (view.state.tab, view.state.tile) == ("Tile", missed[1]["tile"])
    assert view.state.where == ""
    mask = ReviewRegion(*view.state.region).to_mask(data.model("a"))
    assert mask[missed[1]["row"], missed[1]["col"]]
    assert mask.sum() == missed[1]["pixels"]
    assert list(compute_result(view).listed.missed) == missed


@pytest.mark.parametrize("view_type", [ObjectDetection, SuspectLabels])
def test_pages_list_every_region_once(view_type):
    truth = np.zeros((30, 34), int)
    truth[::2, ::2] = 1  # 255 objects of one pixel, which both models miss
    data = explorer.open_dataset(truth=truth, pred={"a": 0 * truth, "b": 0 * truth})
    view, positions = view_type(State(data)), []
    view.is_export = True

    def render_table():
        return next(item for item in render_view(view) if isinstance(item, Table))

    for row_count in (100, 100, 55):
        table = render_table()
        assert len(table.rows) == row_count
        positions += [tuple(map(int, row[-1].split(", "))) for row in table.rows]
        view.on_action("next")
    assert positions == list(map(tuple, np.argwhere(truth).tolist()))
    assert "201 to 255 of 255" in render_table().title
    view.on_action(table.actions[-1])
    assert view.state.pixel[1:] == positions[-1]
    view.state.where = "edge_distance >= 1"
    assert "1 to 100 of " in render_table().title


def test_unavailable_views_state_the_reason():
    data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 1, 1, 1]])
    text = render_texts(Accuracy(State(data)))[-1]
    assert "“ROC and precision-recall” cannot be shown: no model has class probabilities." in text
    assert "“Reliability”, “Review threshold” cannot be shown: no model has a confidence." in text
    text = "\n".join(render_texts(FeatureList(State(data))))
    assert "“Suspected label errors”: there is only one model, and it has no class" in text
    assert "Registration" not in text


def test_false_negatives_and_false_positives_differ_in_side_and_colour():
    data = explorer.open_dataset(truth=[[0, 0, 0, 1, 1]], pred=[[0, 1, 1, 1, 1]])
    bars = get_layer(render_plots(ErrorTypes(State(data)))["kinds"], "Bars").dframe()
    omissions, commissions = (bars[bars.side == side] for side in bars.side.unique())
    assert (omissions.x.min(), omissions.x_end.max()) == pytest.approx((-2 / 3, 0))
    assert (commissions.x.min(), commissions.x_end.max()) == pytest.approx((0, 2 / 4))
    assert theme.FALSE_NEGATIVE in {*omissions.colour} and theme.FALSE_POSITIVE in {
        *commissions.colour
    }
    assert not {*omissions.colour} & {*commissions.colour}


def test_confidence_gestures_select_counted_pixels(tmp_path):
    data = open_models(tmp_path, **make_two_models(3))
    reliability, review = Reliability(State(data)), ReviewThreshold(State(data))
    render_view(reliability)
    render_view(review)
    reliability.on_tap("reliability", 0.75, 0.5, False)
    assert data.count([], "a", reliability.state.where) == reliability.result.report.counts[7] > 0
    render_view(reliability)
    reliability.on_tap("reliability", 0.75, 0.5, False)
    assert reliability.state.where == ""
    review.on_tap("review", 0.3, 0.5, False)
    render_view(review)
    review.on_action("select")
    fraction = data.count([], "a", review.state.where) / data.count([], "a")
    assert fraction == review.result.chosen["sent"].value == pytest.approx(0.3, abs=0.05)


def test_page_of_list_is_restored_in_browser(tmp_path, launch_app):
    truth = np.zeros((30, 34), int)
    truth[::2, ::2] = 1
    app = launch_app(write_models(tmp_path / "data", a=[(truth, 0 * truth)]), tab="Edges")
    app.get_card("objects").get_by_role("button", name="›").click()
    assert "101 to 200 of 255 missed" in app.wait_until_idle().get_text("objects")
    assert "101 to 200 of 255 missed" in app.reload_page().get_text("objects")
    assert "1 to 100 of 255 missed" in app.navigate_history(-1).get_text("objects")


def test_edges_compare_and_accuracy_tabs_in_browser(tmp_path, launch_app):
    directory = write_models(tmp_path / "data", **make_two_models(3))
    data = explorer.open_dataset(directory)
    app = launch_app(directory, tab="Edges")
    app.click_chart("kinds", -0.005, 1)
    assert app.where == "truth == 1 and error_type == 'boundary'"
    app.enter_selection("").drag_chart("distances", (0, 0.05), (1, 0.05))
    assert app.where == "boundary_distance < 3"

    comparison = data.compare("a", "b <i>", app.where)
    app.open_tab("Compare")
    assert comparison.format_sentences()[0] in app.get_text("compare")
    leaderboard = data.leaderboard(app.where)
    row = leaderboard.models.index("b <i>")
    app.page.mouse.move(*app.to_screen_position("gaps", leaderboard.gap.value[row], row))
    app.page.locator(".bk-tooltip-content").get_by_text("b <i>: ").wait_for()
    app.get_card("compare").get_by_text(
        f"{comparison.outcomes['fixed'].sum():,}", exact=True
    ).click()
    assert app.wait_until_idle().where == "boundary_distance < 3 and versus_b_i == 'fixed'"

    report = data.accuracy("a", "boundary_distance < 3")
    app.open_tab("Accuracy")
    assert f"{report.overall['kappa'].value:.3f}" in app.get_text("accuracy")
    assert report.curves.format_sentences()[0] in app.get_text("curves")
    strata = {"stratum": list(OLOFSSON_STRATA), "pixels": list(OLOFSSON_STRATA.values())}
    for name, table in (("strata.csv", strata), ("samples.csv", OLOFSSON)):
        pd.DataFrame(table).to_csv(tmp_path / name, index=False)
        app.get_card("area").locator("input[type=file]").set_input_files(tmp_path / name)
        app.get_card("area").get_by_text(name).wait_for()
    size = app.wait_until_idle().get_control("pixel_size", "area")
    size.fill("30")
    size.press("Enter")
    app.get_card("area").get_by_text("21,158 ± 6,158").wait_for()
