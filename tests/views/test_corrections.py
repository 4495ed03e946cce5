from urllib.parse import parse_qsl

import numpy as np
import pytest
from support.correction_oracles import simulate_tiles
from support.views import get_layer, render_plots, render_texts

import explorer
from explorer.analysis.improvement.corrections.sweeps import WEIGHTS
from explorer.export.provenance import build_record, generate_python_code
from explorer.io.writers.native import save_tile
from explorer.state import MAX_DERIVED_MODELS, State
from explorer.ui.link import PageLink
from explorer.views.base import get_view_types
from explorer.views.compare.corrections import Corrections, SuggestedCorrections


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corrections") / "raw"
    tiles = zip(*simulate_tiles(np.random.default_rng(0), 20, bias=2), strict=True)
    for index, (truth, prob) in enumerate(tiles):
        save_tile(directory, f"t{index}", gt=truth, pred=prob.argmax(axis=0), prob=prob)
    return directory


def create_link(state):
    return PageLink(state, get_view_types(state.data, include_app_only=True))


def test_kept_model_equals_its_preview_and_survives_a_restart(model_directory):
    shared_data = explorer.open_dataset(model_directory)
    state = State(shared_data)
    state.is_data_shared = True
    view = Corrections(state)
    view.weight_step = WEIGHTS.index(4)
    assert view.class_weights == ((2, 4),)
    view.majority_window_size = 3
    cells = get_layer(render_plots(view)["corrected"], "Cells")
    preview = cells.dimension_values("count", flat=False)
    view.on_action("keep")
    assert state.model == "raw corrected" and shared_data.models == ["raw"]
    np.testing.assert_array_equal(state.data.confusion(state.model).counts, preview)
    origin = build_record(state.get_snapshot())["derived_from"]
    assert origin == "raw: Class 2 × 4, 3 × 3 majority filter"

    state.where, view.min_object_size = "versus_raw == 'fixed'", 9
    view.class_weights = ((1, 0.5),)
    restored = State(explorer.open_dataset(model_directory))
    create_link(restored).restore_from_query(dict(parse_qsl(create_link(state).to_query_string())))
    assert (restored.model, restored.where, restored.message) == (state.model, state.where, "")
    assert Corrections(restored).class_weights == ((1, 0.5),)
    np.testing.assert_array_equal(restored.data.confusion(state.model).counts, preview)
    namespace = {}
    exec(generate_python_code(state).rpartition("app = ")[0], namespace)
    np.testing.assert_array_equal(namespace["data"].confusion(state.model).counts, preview)

    view.on_action("remove")
    assert (state.data.models, state.model, state.where) == (["raw"], "raw", "")


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ('[["a","raw",[[],null,4,null]]]', "odd integer"),
        ('[["a","raw",[[[7,2]],null,null,null]]]', "Unknown class 7"),
        ('[["a","a",[[],null,3,null]]]', "Unknown model 'a'"),
        ('[["a"]]', "is no value"),
        (
            str([[f"m{i}", "raw", [[], 0.5, 3, 2]] for i in range(MAX_DERIVED_MODELS + 1)]),
            "at most 8",
        ),
    ],
)
def test_invalid_link_adds_no_model(model_directory, models, message):
    state = State(explorer.open_dataset(model_directory))
    state.restore_from_query({"derived_models": models.replace("'", '"')})
    assert message in state.message and state.data.models == ["raw"]


def test_click_on_suggestion_sets_the_sliders(model_directory):
    state = State(explorer.open_dataset(model_directory))
    view, suggestions = Corrections(state), SuggestedCorrections(state)
    assert any("Best correction" in text for text in render_texts(suggestions))
    for index, suggestion in enumerate(suggestions.result.suggestions):
        suggestions.on_action(f"apply:{index}")
        assert view.compute(state.get_snapshot()).correction == suggestion.correction


def test_keep_a_suggestion_in_the_browser(launch_app, visit_url, model_directory):
    app = launch_app(model_directory, tab="Compare")
    other = launch_app(model_directory, tab="Compare")
    app.page.locator(".view-suggested_corrections tbody tr").first.click()
    app.wait_until_idle()
    app.page.get_by_role("button", name="Keep as model").click()
    app.page.locator(".view-compare").wait_for()
    app.wait_until_idle()
    assert "derived_models" in app.page.url
    assert visit_url(app.page.url).wait_until_idle().page.locator(".view-compare").count() == 1
    other.page.reload()
    assert other.wait_until_idle().page.locator(".view-compare").count() == 0
