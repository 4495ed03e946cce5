"""The detection rate of true objects, and the list of missed objects."""

from dataclasses import dataclass, replace
from functools import partial

from explorer.analysis.spatial.edges import EDGE_FEATURES
from explorer.analysis.spatial.object_detection import (
    MISSED_OBJECT_PREDICATE,
    ObjectDetectionReport,
    evaluate_object_detection,
)
from explorer.core.legend import Legend
from explorer.core.selection import Clause, RangePredicate
from explorer.plotting.reports.spatial import plot_object_detection
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.paging import ROWS_PER_PAGE, PagedView
from explorer.views.common.regions import open_component
from explorer.views.common.reports import SpatialView, convert_table, find_selected_bins
from explorer.views.content import Content, Plot, TextBlock
from explorer.views.controls import Button, Control

_SIZE_FEATURE = "object_size"


@dataclass(frozen=True)
class ObjectsResult:
    objects: ObjectDetectionReport
    listed: ObjectDetectionReport
    """The objects in `selected_bins`, or all of them if no size is selected."""
    selected_bins: list[int]
    legend: Legend


class ObjectDetection(SpatialView, PagedView):
    slug = "objects"
    title = "Objects"
    hint = "Click a size to select its misses, or a row to open it"
    positions = (GridPosition("Edges", 1, 0, weight=72, height=400),)

    def compute(self, snapshot: StateSnapshot) -> ObjectsResult:
        engine, scope = snapshot.engine, snapshot.scope
        engine.build_columns(EDGE_FEATURES)
        any_size = scope.drop_clauses(_SIZE_FEATURE) & snapshot.focus.select_clauses("truth")
        size_clauses = scope.select_clauses(_SIZE_FEATURE).filter_clauses(
            lambda clause: isinstance(clause, RangePredicate)
        )
        objects, listed = (
            engine.result_cache.get_or_compute(
                ("objects", where), partial(evaluate_object_detection, engine, where)
            )
            for where in (any_size, any_size & size_clauses)
        )
        bins = find_selected_bins(engine.get_axis(_SIZE_FEATURE, objects.edges), size_clauses)
        return ObjectsResult(objects, listed, bins, snapshot.legend)

    def count_rows(self, result: ObjectsResult) -> int:
        return len(result.listed.missed)

    def draw(self, result: ObjectsResult) -> Content:
        report, page = result.listed, self.get_page(result)
        page_report = replace(report, region_table=report.missed[page.rows])
        count_text = page.format_range() if page.count > 1 else f"{page.item_count:,}"
        table = convert_table(
            page_report.build_tables(ROWS_PER_PAGE)[1],
            title=f"{count_text} missed (false negatives), largest first",
            text_columns=2,
            actions=[f"object:{index}" for index in range(page.start, page.stop)],
            weight=5,
        )
        element = plot_object_detection(
            result.objects, legend=result.legend, selected_bins=result.selected_bins
        )
        plot = Plot("sizes", element, tap=True, weight=5.5)
        return [[plot, table], TextBlock(report.format_sentences(), lines=1)]

    def get_controls(self, snapshot: StateSnapshot, result: ObjectsResult | None) -> list[Control]:
        return [*self.build_page_controls(result), Button("Select all missed", "missed")]

    def on_action(self, action: str) -> None:
        command, _, index = action.partition(":")
        if action == "missed":
            self._select_missed()
        elif command == "object" and self.result:
            reader = self.state.get_snapshot().engine.tile_reader
            for region in self.result.listed.missed[int(index) :][:1]:
                tile, pixel = region["tile"], (region["row"], region["col"])
                open_component(self.state, tile, reader.read_truth, pixel)
        else:
            super().on_action(action)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        edges, index = self.result.objects.edges, round(x)
        if index in self.result.selected_bins:
            selection = self.state.selection
            self.state.set_selection(
                selection.drop_clauses(_SIZE_FEATURE, MISSED_OBJECT_PREDICATE.name)
            )
        elif 0 <= index < len(edges) - 1:
            self._select_missed(RangePredicate(_SIZE_FEATURE, edges[index], edges[index + 1]))

    def _select_missed(self, *size_clauses: Clause) -> None:
        snapshot = self.state.get_snapshot()
        scope = snapshot.scope.replace_clauses([_SIZE_FEATURE], *size_clauses)
        self.state.set_selection(
            scope & snapshot.focus.select_clauses("truth") & MISSED_OBJECT_PREDICATE
        )
