"""The views of several models."""

import numpy as np
import pytest
from support.views import get_layer, render_plots, render_texts, render_view

from explorer.state import State
from explorer.views.compare.model_scores import ModelScoresView
from explorer.views.findings.findings import Findings
from explorer.views.tile.panes import TilePanes


def test_score_click_selects_changed_pixels(demo):
    state = State(demo, model="forest")
    view = ModelScoresView(state, baseline="forest", curves=True)
    render_view(view, build_figures=True)
    view.on_tap("scores", 1, 2, False)
    counts = demo.count(["pred", "pred_forest"], "unet").values
    expected = counts[2].sum() + counts[:, 2].sum() - 2 * counts[2, 2]
    assert state.model == "unet" and demo.count(model="unet", where=state.where) == expected
    assert len(get_layer(render_plots(view)["scores"], "Selection")) == 1
    assert np.argwhere(view.result.selected_cells).tolist() == [[2, 1]]
    state.undo()
    assert state.where == ""
    state.redo()
    view.on_tap("curves", 1, view.result.scores.estimates.value[1, 2], False)
    assert state.where == ""


def test_tile_shows_two_models(demo):
    state = State(demo, model="unet")
    view = TilePanes(state, against="forest")
    assert len(render_plots(view)) == 5
    assert [pane.title for pane in view.result.panes[2:4]] == ["A: unet", "B: forest"]
    outcomes = demo.compare("unet", "forest", f"tile == '{view.result.tile}'").outcomes
    expected = {"Only A": "broken", "Only B": "fixed", "Both": "both_wrong"}
    assert [entry.label for entry in view.result.panes[-1].entries] == [
        f"{label} {outcomes[outcome].sum():,}" for label, outcome in expected.items()
    ]


@pytest.mark.parametrize(
    ("target", "expected_text", "expected_clause"),
    [
        ("precision", "Oil palm precision is", "pred == 1"),
        ("regression", "unet loses Rubber that forest found", "versus_forest == 'broken'"),
    ],
)
def test_findings_targets(demo, target, expected_text, expected_clause):
    state = State(demo, model="unet")
    view = Findings(state, target=target)
    assert expected_text in " ".join(render_texts(view))
    index = next(i for i, row in enumerate(view.result.rows) if expected_text in row.sentence)
    view.on_action(f"finding:{index}")
    render_view(view)
    assert expected_clause in state.where and view.result.selected_index == index
