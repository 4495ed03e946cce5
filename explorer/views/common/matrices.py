"""The selection of cells, shared by every view that shows a confusion matrix."""

import numpy as np

from explorer.core.legend import UNPREDICTED, Legend
from explorer.core.selection import Clause, MembershipPredicate, Value
from explorer.engine.plan import PAIR_NAMES
from explorer.state import State, StateSnapshot

VALUE_LABELS = {"counts": "Counts", "row": "Row %", "column": "Column %"}


def get_focused_cells(snapshot: StateSnapshot) -> np.ndarray:
    """Return the mask of the selected cells, or of those that hold samples of another focus."""
    selected_cells = snapshot.engine.get_selected_cells(snapshot.where)
    if selected_cells.any() or not snapshot.focus:
        return selected_cells
    return snapshot.engine.count_matrix(snapshot.where) > 0


def toggle_cells(state: State, x: float, y: float, is_additive: bool) -> None:
    """Toggle the cell at (x, y), or a whole row or column if the point lies on an axis."""
    snapshot = state.get_snapshot()
    selected = snapshot.engine.get_selected_cells(snapshot.where)
    row, column = round(y), round(x)
    column_count = len(selected) + bool(snapshot.engine.count(["pred"])[-1])
    is_on_row, is_on_column = 0 <= row < len(selected), 0 <= column < column_count
    if not (is_on_row or is_on_column):
        return
    clicked = np.zeros_like(selected)
    clicked[row if is_on_row else slice(None), column if is_on_column else slice(None)] = True
    if is_additive:
        select_cells(state, selected & ~clicked if selected[clicked].all() else selected | clicked)
    else:
        select_cells(state, clicked & (not np.array_equal(clicked, selected)))


def select_cells(state: State, cells: np.ndarray) -> None:
    snapshot = state.get_snapshot()
    clauses = _build_cell_clauses(cells, snapshot.legend)
    state.set_selection(snapshot.where.replace_clauses(PAIR_NAMES, *clauses))


def _build_cell_clauses(cells: np.ndarray, legend: Legend) -> list[Clause]:
    """Return the shortest clauses that select exactly the mask `cells`."""
    if not cells.any():
        return []
    if np.array_equal(cells, ~np.eye(len(cells), cells.shape[1], dtype=bool)):
        return [MembershipPredicate.from_values("correct", 0)]
    codes: list[Value] = [*legend.codes, UNPREDICTED]
    rows, columns = cells.any(axis=1), cells.any(axis=0)
    if not np.array_equal(cells, np.outer(rows, columns)):
        pairs = tuple((codes[row], codes[column]) for row, column in np.argwhere(cells))
        return [MembershipPredicate(("truth", "pred"), pairs)]
    return [
        MembershipPredicate.from_values(name, *(codes[index] for index in np.flatnonzero(mask)))
        for name, mask in (("truth", rows), ("pred", columns))
        if not mask.all()
    ]
