"""View settings are shared through `State.view_settings`."""

import numpy as np
import pytest

import explorer
from explorer.export.provenance import clone_state, clone_view
from explorer.state import State
from explorer.views.examples.examples import Examples
from explorer.views.explore.scatter import Scatter


@pytest.fixture
def state():
    labels = np.array([0, 0, 1, 1])
    return State(explorer.open_dataset(truth=labels, pred=labels[::-1]))


def test_setting_is_shared_by_views_of_one_state(state):
    first, second = Scatter(state), Scatter(state)
    first.colouring = "correct"
    assert state.view_settings == {"scatter": {"colouring": "correct"}}
    assert second.colouring == Scatter(state).colouring == "correct"
    assert Scatter(State(state.data)).colouring == "density"


def test_assigning_view_settings_updates_and_resets_views(state):
    view = Scatter(state)
    state.view_settings = {"scatter": {"colouring": "truth"}}
    assert view.colouring == "truth"
    state.view_settings = {}
    assert (view.colouring, state.view_settings) == ("density", {})


def test_keyword_overrides_shared_setting_until_changed(state):
    shared, overridden = Scatter(state), Scatter(state, colouring="truth")
    assert state.view_settings == {}
    shared.param.update(colouring="pred", tool="lasso")
    assert (overridden.colouring, overridden.tool) == ("truth", "lasso")
    overridden.colouring = "correct"
    assert shared.colouring == "correct"
    shared.colouring = "density"
    assert overridden.colouring == "density"


def test_dependent_setting_is_reset_in_all_views(state):
    first, second = Examples(state), Examples(state)
    first.page = 2
    assert second.page == 2
    first.code = 1
    assert [(view.code, view.page) for view in (first, second, Examples(state))] == [(1, 0)] * 3


def test_clones_keep_settings_and_are_independent(state):
    view = Scatter(state)
    view.colouring = "correct"
    cloned_state = clone_state(state)
    cloned_view = clone_view(view, cloned_state)
    view.colouring = "truth"
    assert cloned_view.colouring == Scatter(cloned_state).colouring == "correct"
    cloned_view.colouring = "pred"
    assert view.colouring == "truth"
