"""The regions whose label is most likely to be wrong."""

from dataclasses import replace
from functools import partial

from explorer.analysis.improvement.label_errors import (
    LabelErrorReport,
    find_label_errors,
    get_suspect_selection,
)
from explorer.analysis.spatial.regions import read_selected_pairs
from explorer.dataset import Dataset
from explorer.plotting.ticks import truncate_label
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.paging import ROWS_PER_PAGE, PagedView
from explorer.views.common.regions import open_component
from explorer.views.common.reports import convert_table, toggle_focus
from explorer.views.content import Content, TextBlock
from explorer.views.controls import Button, Control

_MAX_NAME_LENGTH = 20


class SuspectLabels(PagedView):
    slug = "suspect_labels"
    title = "Suspected label errors"
    hint = "Click a row"
    positions = (GridPosition("Compare", 1, 1, weight=60, height=270),)
    unavailable_reason = "there is only one model, and it has no class probabilities"

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return len(data.sources) > 1 or data.sources[0].schema.prob

    def compute(self, snapshot: StateSnapshot) -> LabelErrorReport:
        engine, scope = snapshot.engine, snapshot.scope
        return engine.result_cache.get_or_compute(
            ("suspects", scope, *engine.registry.features.values()),
            lambda: find_label_errors(engine, scope),
        )

    def count_rows(self, result: LabelErrorReport) -> int:
        return len(result.region_table)

    def draw(self, result: LabelErrorReport) -> Content:
        regions = result.region_table[self.get_page(result).rows]
        actions = [
            f"region:{region['row']}:{region['col']}:{region['tile']}"
            if result.is_spatial
            else f"tile:{region['tile']}"
            for region in regions
        ]
        [table] = replace(result, region_table=regions).build_tables(ROWS_PER_PAGE)
        rows = [
            (truncate_label(tile.rpartition("/")[2], _MAX_NAME_LENGTH), *cells)
            for tile, *cells in table.rows
        ]
        title, text_columns = self.format_page_range(result), 3 + ("Explained by" in table.header)
        return [
            convert_table(
                replace(table, rows=rows), title=title, text_columns=text_columns, actions=actions
            ),
            TextBlock([" ".join(result.format_sentences())]),
        ]

    def get_controls(
        self, snapshot: StateSnapshot, result: LabelErrorReport | None
    ) -> list[Control]:
        buttons = [Button("Select all", "all")] if snapshot.engine.other_engines else []
        return [*self.build_page_controls(result), *buttons]

    def on_action(self, action: str) -> None:
        snapshot = self.state.get_snapshot()
        if action == "all":
            toggle_focus(self.state, get_suspect_selection(snapshot.engine))
        elif action.startswith("region:"):
            _, row, column, name = action.split(":", 3)
            where = snapshot.scope & get_suspect_selection(snapshot.engine)
            read_codes = partial(read_selected_pairs, snapshot.engine, where=where)
            open_component(self.state, name, read_codes, (int(row), int(column)))
        else:
            super().on_action(action)
