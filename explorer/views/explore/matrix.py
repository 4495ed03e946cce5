"""The confusion matrix of the scope. A click on it sets the focus."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import param

from explorer.analysis.accuracy.matrix_summary import (
    CorrectionEffect,
    compute_correction_effect,
    count_errors,
    find_largest_confusions,
)
from explorer.analysis.survey.weights import count_weighted, get_sample_weights
from explorer.core.formatting import format_count, format_percent, format_score
from explorer.core.legend import Legend
from explorer.plotting.matrix import plot_matrix
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.matrices import (
    VALUE_LABELS,
    get_focused_cells,
    select_cells,
    toggle_cells,
)
from explorer.views.common.unpredicted import EXCLUDE_ACTION, EXCLUDE_LABEL, exclude_unpredicted
from explorer.views.content import Content, Plot, Span, Text, TextBlock
from explorer.views.controls import Button, Choice, Control


@dataclass(frozen=True)
class MatrixResult:
    matrix: np.ndarray
    legend: Legend
    selected_cells: np.ndarray
    has_unpredicted: bool
    correction: CorrectionEffect | None
    unit: str
    has_scope: bool
    is_sample: bool
    weighted_matrix: np.ndarray


class Matrix(View):
    slug = "matrix"
    title = "Confusion"
    hint = "Click a cell; Shift adds"
    positions = (GridPosition("Explore", 0, 0, weight=37, height=320),)
    depends_on_size = True
    keys: ClassVar = {
        "e": ("errors", "Select all errors"),
        "c": ("next", "Select the next largest confusion"),
        "C": ("previous", "Select the previous confusion"),
    }

    shown = param.Selector(objects=list(VALUE_LABELS))

    def compute(self, snapshot: StateSnapshot) -> MatrixResult:
        engine = snapshot.engine
        return MatrixResult(
            engine.count_matrix(snapshot.scope),
            snapshot.legend,
            get_focused_cells(snapshot),
            bool(engine.count(["pred"])[-1]),
            compute_correction_effect(engine, snapshot.where) if snapshot.focus else None,
            engine.schema.unit,
            bool(snapshot.scope),
            get_sample_weights(engine) is not None,
            count_weighted(engine, ["truth", "pred"], snapshot.scope),
        )

    def draw(self, result: MatrixResult) -> Content:
        element = plot_matrix(
            result.matrix,
            result.legend,
            self.shown,
            weighted_counts=result.weighted_matrix,
            selected_cells=result.selected_cells,
            show_unpredicted=result.has_unpredicted,
            size=self.sizes.get("matrix", (290, 220)),
        )
        footnote = TextBlock([_format_footnote(result, has_link=not self.is_export)], lines=2)
        return [Plot("matrix", element, tap=True), footnote]

    def get_controls(self, snapshot: StateSnapshot, result: MatrixResult | None) -> list[Control]:
        return [Choice("shown", "", VALUE_LABELS, self.shown), Button("All errors", "errors")]

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        toggle_cells(self.state, x, y, is_additive)

    def on_action(self, action: str) -> None:
        snapshot = self.state.get_snapshot()
        selected = snapshot.engine.get_selected_cells(snapshot.where)
        if action == EXCLUDE_ACTION:
            exclude_unpredicted(self.state)
        elif action == "errors":
            errors = ~np.eye(len(selected), selected.shape[1], dtype=bool)
            select_cells(self.state, errors & (not np.array_equal(errors, selected)))
        elif self.result and (cells := find_largest_confusions(self.result.matrix)):
            current = next((index for index, cell in enumerate(cells) if selected[cell]), None)
            step = 1 if action == "next" else -1
            index = 0 if current is None or selected.sum() > 1 else (current + step) % len(cells)
            mask = np.zeros_like(selected)
            mask[cells[index]] = True
            select_cells(self.state, mask)


def _format_footnote(result: MatrixResult, has_link: bool) -> Text:
    correction, matrix = result.correction, result.matrix
    if not matrix.any():
        return Span("Nothing is in scope. Widen the brush, or clear it.", "muted")
    qualifier = " in scope" if result.has_scope else ""
    if correction is None:
        error_count, total = count_errors(matrix), int(matrix.sum())
        text = (
            f"{format_count(error_count, 'error')}: {format_percent(error_count / total, 1)} of "
            f"{format_count(total, result.unit)}{qualifier}."
        )
        text += " Sample counts; cells' percentages are weighted." * result.is_sample
        if not (unpredicted_count := int(matrix[:, -1].sum())):
            return Span(text, "muted")
        text += f" {unpredicted_count:,} of the errors have no prediction. "
        return [Span(text, "muted"), *[Span(EXCLUDE_LABEL, action=EXCLUDE_ACTION)] * has_link]
    if not correction.error_count:
        return Span("The selection holds no errors.", "muted")
    fraction = format_percent(correction.error_count / correction.scope_error_count, 1)
    text = f"{fraction} of {format_count(correction.scope_error_count, 'error')}{qualifier}"
    if result.has_scope:
        fraction = format_percent(correction.error_count / correction.total_error_count, 1)
        text += f" ({fraction} of all {correction.total_error_count:,})"
    return [
        Span(f"{text}.", "highlight"),
        f" Mean Dice{qualifier} if corrected: {format_score(correction.mean_dice_before)} "
        f"→ {format_score(correction.mean_dice_after)}",
    ]
