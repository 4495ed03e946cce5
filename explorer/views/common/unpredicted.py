"""The control that removes unpredicted samples from the scope."""

from explorer.analysis.unpredicted import HAS_PREDICTION_PREDICATE, count_unpredicted
from explorer.state import State, StateSnapshot
from explorer.views.controls import Button

EXCLUDE_ACTION, EXCLUDE_LABEL = "exclude_unpredicted", "Exclude unpredicted"


def create_exclude_buttons(snapshot: StateSnapshot) -> list[Button]:
    """Return the button, or an empty list if every sample in scope has a prediction."""
    has_unpredicted = count_unpredicted(snapshot.engine, snapshot.scope) > 0
    return [Button(EXCLUDE_LABEL, EXCLUDE_ACTION)] if has_unpredicted else []


def exclude_unpredicted(state: State) -> None:
    state.set_selection(
        state.selection.replace_clauses(HAS_PREDICTION_PREDICATE.names, HAS_PREDICTION_PREDICATE)
    )
