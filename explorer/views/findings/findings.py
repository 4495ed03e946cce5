"""The conditions under which the model fails, as sentences. A click selects one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import param

from explorer.analysis.search.findings_cache import get_cached_findings
from explorer.analysis.search.report import format_tied_condition
from explorer.analysis.spatial.blocks import is_single_tile_block
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_percentage_points
from explorer.core.legend import Legend
from explorer.core.selection import Selection
from explorer.plotting.reports.search import plot_findings, select_plotted_findings
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.reports import build_footnote
from explorer.views.common.unpredicted import (
    EXCLUDE_ACTION,
    create_exclude_buttons,
    exclude_unpredicted,
)
from explorer.views.content import Content, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Button, Choice, Control

if TYPE_CHECKING:
    import pandas as pd

_TABLE_ROW_HEIGHT = 24
_TARGET_LABELS = {"recall": "Recall", "precision": "Precision", "regression": "Regressions"}
_DIFFERENCE_HEADERS = {
    "recall": "Δ recall, points (95%)",
    "precision": "Δ precision, points (95%)",
    "regression": "Δ change, points (95%)",
}
_SINGLE_TILE_MESSAGE = (
    "Intervals and findings come from comparing parts of the data, and this is a single tile that "
    "could not be divided. Its counts and scores are still exact. For intervals, open more tiles, "
    "or cut a scene into 25 or more with --tile-size. Meanwhile, Conditions and Edges show where "
    "errors lie."
)
_NO_FINDINGS_MESSAGE = (
    "A non-significant result is not evidence of no effect. The counts on the other tabs are "
    "exact, and show where the errors lie."
)


@dataclass(frozen=True)
class FindingsResult:
    table: pd.DataFrame
    rows: list[Any]
    """The significant rows of `table`: the findings, then the symptoms."""
    within: Selection
    selected_index: int | None
    legend: Legend
    ignores_scope: bool
    """Whether the other views count a different scope than `within`."""


class Findings(View):
    slug = "findings"
    title = "Findings"
    hint = "Where a score is lower, most excess errors first. Click one to select it"
    positions = (GridPosition("Findings", 0, 0, height=400),)
    depends_on_size = True

    within = param.String("", doc="The scope searched. A click on a finding must not change it.")
    target = param.Selector(objects=list(_TARGET_LABELS))
    baseline = param.String(None, doc="The reference of a regression; None for the first other.")

    def _get_baseline(self, snapshot: StateSnapshot) -> str | None:
        others = snapshot.engine.other_engines
        if self.target != "regression":
            return None
        return self.baseline if self.baseline in others else next(iter(others), None)

    def compute(self, snapshot: StateSnapshot) -> FindingsResult:
        engine = snapshot.engine
        if engine.schema.spatial and is_single_tile_block(engine):
            raise UnavailableError(_SINGLE_TILE_MESSAGE)
        within = engine.get_scope(self.within)
        if self.target == "regression" and not engine.other_engines:
            raise UnavailableError("A search for regressions needs a second model.")
        table = get_cached_findings(engine, within, self.target, self._get_baseline(snapshot))
        rows = list(table[table.significant].itertuples())
        is_selected = [
            {*engine.resolve_selection(row.selection)} == {*snapshot.where} for row in rows
        ]
        selected_index = is_selected.index(True) if any(is_selected) else None
        ignores_scope = {*snapshot.scope} != {*within}
        return FindingsResult(table, rows, within, selected_index, snapshot.legend, ignores_scope)

    def draw(self, result: FindingsResult) -> Content:
        attrs = result.table.attrs
        sentences = [f"Within {result.within}:"] * bool(result.within) + attrs["summary"]
        if result.ignores_scope and not result.within:
            sentences.insert(0, "Over the whole dataset, not the selection:")
        notes = [attrs["method"]]
        if any(row.role == "symptom" for row in result.rows):
            notes.append("A symptom is the model's own uncertainty, not a cause.")
        summary = build_footnote(sentences, notes)
        if not result.rows:
            return [summary, TextBlock([Span(_NO_FINDINGS_MESSAGE, "muted")])]
        table = Table(
            ("", "Finding", _DIFFERENCE_HEADERS[attrs["target"]], "Excess errors", "Blocks"),
            [_format_row(index, row, result.legend) for index, row in enumerate(result.rows)],
            text_columns=2,
            actions=[f"finding:{index}" for index in range(len(result.rows))],
            selected_row=result.selected_index,
            weight=7.5,
        )
        if result.rows[0].role == "symptom":
            return [summary, table]
        # The table's row height puts each finding near its row.
        row_count = self.sizes.get("recalls", (0, 0))[1] / _TABLE_ROW_HEIGHT
        element = plot_findings(
            result.table,
            result.legend,
            selected_index=result.selected_index,
            min_row_count=row_count,
        )
        return [summary, [table, Plot("recalls", element, tap=True, weight=2.5)]]

    def get_controls(self, snapshot: StateSnapshot, result: FindingsResult | None) -> list[Control]:
        has_other_scope = bool(snapshot.scope) and str(snapshot.scope) != self.within
        others = {name: name for name in snapshot.engine.other_engines}
        targets = {
            name: label
            for name, label in _TARGET_LABELS.items()
            if others or name != "regression" or name == self.target
        }
        baseline = self._get_baseline(snapshot)
        return [
            Choice("target", "", targets, self.target, buttons=True),
            *[Choice("baseline", "Baseline", others, baseline)] * bool(baseline),
            *create_exclude_buttons(snapshot),
            Button("Search within the selection", "within", has_other_scope),
            Button("Search everything", "everything", bool(self.within)),
        ]

    def on_action(self, action: str) -> None:
        command, _, index = action.partition(":")
        if command == "finding":
            self._toggle_finding(int(index))
        elif action == EXCLUDE_ACTION:
            exclude_unpredicted(self.state)
        else:
            self.within = str(self.state.get_snapshot().scope) if command == "within" else ""

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        if 0 <= round(y) < len(select_plotted_findings(self.result.table)):
            self._toggle_finding(round(y))

    def _toggle_finding(self, index: int) -> None:
        if self.result is None or index >= len(self.result.rows):
            return
        if index == self.result.selected_index:
            self.state.set_selection(self.result.within)
            return
        row = self.result.rows[index]
        self.state.set_selection(row.selection)
        condition = self.state.get_snapshot().engine.resolve_selection(row.where)
        self.state.feature = condition.clauses[-1].names[0]


def _format_row(index: int, row: Any, legend: Legend) -> list[Text]:
    statement = row.sentence.rpartition(" (")[0]
    before, condition, after = statement.partition(f"where {row.condition}")
    is_symptom, colour = row.role == "symptom", legend.colours[legend.codes.index(row.truth)]
    sentence = [
        Span(before, "muted" if is_symptom else "plain", colour),
        Span(condition, "muted" if is_symptom else "strong"),
        Span(f"{after}.", "muted" if is_symptom else "plain"),
        Span(format_tied_condition(row), "muted"),
    ]
    difference, low, high = map(format_percentage_points, (row.difference, row.low, row.high))
    return [
        Span("Symptom" if is_symptom else str(index + 1), "muted"),
        sentence,
        [difference, Span(f" ({low} to {high})", "muted")],
        f"{row.excess_errors:,.0f}",
        f"{row.blocks:.0f}",
    ]
