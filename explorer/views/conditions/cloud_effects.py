"""The effect of clouds on each class's recall: a date by class grid, and the ranked conditions."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import param

from explorer.analysis.clouds import by_divergence, search_cloud_conditions
from explorer.analysis.reporting import ReportTable
from explorer.analysis.search import report
from explorer.analysis.search.conditions import is_cloud_summary
from explorer.analysis.unpredicted import count_unpredicted
from explorer.core.formatting import UNDEFINED_TEXT
from explorer.core.legend import Legend
from explorer.dataset import Dataset
from explorer.plotting.reports.search import plot_cloud_effects
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.paging import PagedView
from explorer.views.common.reports import build_footnote, convert_table
from explorer.views.content import Content, Plot, Span, TextBlock
from explorer.views.controls import Choice, Control

if TYPE_CHECKING:
    import pandas as pd

_ORDER_LABELS = {"best": "By rank", "class": "By class", "divergence": "By divergence"}
_ROWS_PER_CLASS = 3


@dataclass(frozen=True)
class CloudEffectsResult:
    table: pd.DataFrame
    dates: tuple[str, ...]
    legend: Legend
    snapshot: StateSnapshot
    ignores_cloud_clauses: bool
    excludes_unpredicted: bool

    def is_selected(self, where: str) -> bool:
        return {*self.snapshot.engine.resolve_selection(where)} == {*self.snapshot.where}


class _CloudView(View):
    """Searches the scope without its cloud clauses, because this view's gestures set those."""

    unavailable_reason = "there are no cloud masks"
    ignores_cloud_clauses = True

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(source.schema.clouds for source in data.sources)

    def compute(self, snapshot: StateSnapshot) -> CloudEffectsResult:
        engine = snapshot.engine
        features = list(filter(is_cloud_summary, engine.registry.features.values()))
        scope = snapshot.scope.drop_clauses(*(feature.name for feature in features))
        table = engine.result_cache.get_or_compute(
            ("cloud search", scope, *features), partial(search_cloud_conditions, engine, scope)
        )
        return CloudEffectsResult(
            table,
            engine.schema.dates,
            snapshot.legend,
            snapshot,
            ignores_cloud_clauses=scope != snapshot.scope,
            excludes_unpredicted=count_unpredicted(engine, scope) > 0,
        )

    def _format_scope_notes(self, result: CloudEffectsResult) -> list[str]:
        # A figure has this note in its heading.
        is_needed = result.ignores_cloud_clauses and not self.is_export
        return ["The selection's cloud clauses are ignored."] * is_needed

    def _toggle_selection(self, where: str) -> None:
        snapshot = self.state.get_snapshot()
        selection = snapshot.engine.resolve_selection(where)
        feature_name = selection.clauses[-1].names[0]
        if {*selection} == {*snapshot.where}:
            self.state.set_selection(selection.drop_clauses(feature_name, "truth"))
        else:
            self.state.set_selection(selection)
            self.state.feature = feature_name


class CloudGrid(_CloudView):
    slug = "cloud_grid"
    title = "Cloud by date"
    hint = "Δ recall (cloudy − clear); click a cell"
    positions = (
        GridPosition("Conditions", 1, 1, weight=42, height=290),
        GridPosition("Findings", 1, 0, weight=36, height=380),
    )
    depends_on_size = True

    def draw(self, result: CloudEffectsResult) -> Content:
        selections = _get_cell_selections(result)
        element = plot_cloud_effects(
            result.table,
            result.legend,
            result.dates,
            selected_cells=[cell for cell in selections if result.is_selected(selections[cell])],
            size=self.sizes.get("grid", (400, 220)),
        )
        notes = [
            f"In parentheses: confounded by a stronger condition. {UNDEFINED_TEXT} too few blocks.",
            *self._format_scope_notes(result),
            *["Unpredicted pixels are excluded."] * result.excludes_unpredicted,
        ]
        text = TextBlock([Span(" ".join(notes), "muted")], lines=2)
        return [Plot("grid", element, tap=True), text]

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        result, column, row = self.result, round(x), round(y)
        if 0 <= column < len(result.dates) and 0 <= row < len(result.legend):
            cell = result.dates[column], result.legend.codes[row]
            if where := _get_cell_selections(result).get(cell):
                self._toggle_selection(where)


def _get_cell_selections(result: CloudEffectsResult) -> dict[tuple[str, int], str]:
    """Return the selection of each (date, class code)."""
    rows = result.table[result.table.date != ""].itertuples()
    return {(row.date, row.truth): row.selection for row in rows}


class CloudRanking(_CloudView, PagedView):
    slug = "cloud_search"
    title = "Do clouds affect all classes equally?"
    hint = "Click a row to select it"
    positions = (GridPosition("Findings", 1, 1, weight=64, height=380),)

    order = param.Selector(objects=list(_ORDER_LABELS))

    def count_rows(self, result: CloudEffectsResult) -> int:
        return len(self._sort_rows(result))

    def _sort_rows(self, result: CloudEffectsResult) -> pd.DataFrame:
        if self.order == "divergence":
            return by_divergence(result.table).dropna(subset="divergence")
        if self.order == "class":
            return report.select_top_per_class(result.table, _ROWS_PER_CLASS)
        return result.table

    def draw(self, result: CloudEffectsResult) -> Content:
        rows, legend = self._sort_rows(result).iloc[self.get_page(result).rows], result.legend
        if self.order == "divergence":
            table = ReportTable("", report.DIVERGENCE_HEADER, report.format_divergence_rows(rows))
            selections, swatches = rows["where"].tolist(), []
        else:
            table = ReportTable("", report.RECALL_HEADER, report.format_recall_rows(rows))
            selections = rows.selection.tolist()
            swatches = [legend.colours[legend.codes.index(code)] for code in rows.truth]
        selected_rows = (row for row, where in enumerate(selections) if result.is_selected(where))
        attrs = result.table.attrs
        sentences = [*self._format_scope_notes(result), *attrs["summary"]]
        return [
            build_footnote(sentences, [attrs["method"]], lines=4),
            convert_table(
                table,
                swatches,
                title=self.format_page_range(result),
                text_columns=3,
                actions=[f"select:{where}" for where in selections],
                selected_row=next(selected_rows, None),
            ),
        ]

    def get_controls(
        self, snapshot: StateSnapshot, result: CloudEffectsResult | None
    ) -> list[Control]:
        order = Choice("order", "", _ORDER_LABELS, self.order, buttons=True)
        return [order, *self.build_page_controls(result)]

    def on_action(self, action: str) -> None:
        command, _, where = action.partition(":")
        if command == "select":
            self._toggle_selection(where)
        else:
            super().on_action(action)
