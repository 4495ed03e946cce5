"""The scores of each zone, as a choropleth and a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import param

from explorer.analysis.improvement.comparison import OVERALL_METRIC_TITLES
from explorer.analysis.maps.frame import get_map_frame
from explorer.analysis.spatial.zone_scores import (
    build_zone_table,
    get_class_keys,
    get_zone_outlines,
)
from explorer.core.formatting import SCORE_NAMES, format_count, format_score
from explorer.core.zones import ZONE_FEATURE
from explorer.dataset import Dataset
from explorer.engine.query_engine import QueryEngine
from explorer.plotting.maps.scene import MapAxes
from explorer.plotting.maps.zones import ZonePart, plot_zone_scores
from explorer.state import StateSnapshot
from explorer.stats.metrics import OVERALL_METRICS
from explorer.views.base import GridPosition
from explorer.views.common.paging import PagedView
from explorer.views.common.reports import find_selected_bins
from explorer.views.content import Content, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Choice, Control

_ORDERS = {
    "worst": "Worst first",
    "best": "Best first",
    "errors": "Most errors",
    "count": "Largest",
    "name": "By name",
}
_MARGIN_FRACTION = 0.02
_SIMPLIFICATION_FRACTION = 1 / 1500
_TAP_TOLERANCE_FRACTION = 0.01


@dataclass(frozen=True, eq=False)
class ZoneShapes:
    axes: MapAxes
    parts: list[ZonePart]
    """In descending order of their zones' areas, since a smaller zone takes shared pixels."""
    outlines: np.ndarray


@dataclass(frozen=True, eq=False)
class ZonesResult:
    engine: QueryEngine
    table: Any
    """As `build_zone_table`. A zone's row is at its index, and "(no zone)" may follow."""
    metric: str
    metric_label: str
    order: np.ndarray
    selected_indices: list[int]
    shapes: ZoneShapes


class Zones(PagedView):
    slug = "zones"
    title = "Zones"
    hint = "Click to select"
    unavailable_reason = "no zones were given with --zones"
    positions = (GridPosition("Map", 0, 2, weight=27, height=560),)

    metric = param.String("accuracy", doc="A score column of `Dataset.zone_scores`.")
    order = param.Selector(objects=list(_ORDERS))

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(source.zones is not None for source in data.sources)

    @classmethod
    def validate_setting(cls, name: str, value: Any, snapshot: StateSnapshot) -> None:
        super().validate_setting(name, value, snapshot)
        if name == "metric" and value not in _list_metrics(snapshot):
            raise ValueError(f"Invalid metric {value!r}: expected a score of `zone_scores`.")

    def compute(self, snapshot: StateSnapshot) -> ZonesResult:
        engine, scope = snapshot.engine, snapshot.scope.drop_clauses(ZONE_FEATURE)
        get_cached = engine.result_cache.get_or_compute
        table = get_cached(("zone table", scope), lambda: build_zone_table(engine, scope))
        metrics = _list_metrics(snapshot)
        metric = self.metric if self.metric in metrics else "accuracy"
        sort_keys = {
            "worst": table[metric],
            "best": -table[metric],
            "errors": -table["errors"],
            "count": -table["count"],
            "name": np.arange(len(table)),  # the zones are sorted by name
        }
        order = np.argsort(np.asarray(sort_keys[self.order]), kind="stable")
        own_clauses = snapshot.where.select_clauses(ZONE_FEATURE)
        selected = find_selected_bins(engine.get_axis(ZONE_FEATURE), own_clauses)
        shapes = get_cached("zone shapes", lambda: _build_shapes(engine))
        return ZonesResult(engine, table, metric, metrics[metric], order, selected, shapes)

    def count_rows(self, result: ZonesResult) -> int:
        return len(result.table)

    def get_list_key(self, result: ZonesResult) -> str:
        return f"{self.order} {result.metric}"

    def draw(self, result: ZonesResult) -> Content:
        table, metric, zone_count = result.table, result.metric, len(result.shapes.outlines)
        names, scores = list(map(str, table.index)), table[metric].to_numpy()
        values = list(map(format_score, scores))
        intervals = [
            "" if np.isnan(low) else f" ({low:.2f} to {high:.2f})"
            for low, high in zip(table[f"{metric}_low"], table[f"{metric}_high"], strict=True)
        ]
        descriptions = [value + interval for value, interval in zip(values, intervals, strict=True)]
        shapes, selected = result.shapes, set(result.selected_indices)
        element = plot_zone_scores(
            shapes.parts, shapes.axes, names, scores[:zone_count], descriptions, list(selected)
        )
        indices = result.order[self.get_page(result).rows].tolist()
        counts, error_counts = table["count"].to_numpy(), table["errors"].to_numpy()
        rows: list[list[Text]] = [
            [
                Span(names[index], "highlight" if index in selected else "plain"),
                f"{counts[index]:,}",
                f"{error_counts[index]:,}",
                [values[index], Span(intervals[index], "muted")],
            ]
            for index in indices
        ]
        score_table = Table(
            ["Zone", "Pixels", "Errors", result.metric_label],
            rows,
            title=self.format_page_range(result),
            actions=[f"zone:{index}" if index < zone_count else None for index in indices],
            selected_row=next((row for row, i in enumerate(indices) if i in selected), None),
        )
        notes = list(table.attrs["notes"])
        if any(intervals):
            notes.append("95% intervals.")
        if missing_count := int((np.isfinite(scores) & table[f"{metric}_low"].isna()).sum()):
            notes.append(f"No interval for {format_count(missing_count, 'row')}: too few blocks.")
        if overlap_count := int(table["overlap_count"].sum()):
            pixels = format_count(overlap_count, "pixel")
            notes.append(f"Overlaps: {pixels}, counted in the smallest zone.")
        plot = Plot("zones", element, title=result.metric_label, tap=True, drag="pan", zoom="local")
        return [plot, score_table, TextBlock([Span(" ".join(notes), "muted")])]

    def get_controls(self, snapshot: StateSnapshot, result: ZonesResult | None) -> list[Control]:
        return [
            Choice("metric", "", _list_metrics(snapshot), self.metric),
            Choice("order", "", _ORDERS, self.order),
            *self.build_page_controls(result),
        ]

    def on_action(self, action: str) -> None:
        command, _, argument = action.partition(":")
        if command != "zone":
            super().on_action(action)
        elif self.result is not None:
            self._toggle_zones({int(argument)}, is_additive=False)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        import shapely

        outlines, (left, _, right, _) = self.result.shapes.outlines, self.result.shapes.axes.extent
        distances = shapely.distance(outlines, shapely.Point(x, y))
        index = int(np.lexsort((shapely.area(outlines), distances))[0])
        is_hit = distances[index] <= _TAP_TOLERANCE_FRACTION * (right - left)
        self._toggle_zones({index} if is_hit else set(), is_additive)

    def _toggle_zones(self, indices: set[int], is_additive: bool) -> None:
        selected, axis = (
            set(self.result.selected_indices),
            self.result.engine.get_axis(ZONE_FEATURE),
        )
        indices = selected ^ indices if is_additive or indices == selected else indices
        clauses = [axis.create_category_clause(sorted(indices))] if indices else []
        self.state.set_selection(self.state.selection.replace_clauses([ZONE_FEATURE], *clauses))


def _list_metrics(snapshot: StateSnapshot) -> dict[str, str]:
    """Return the label of each score column of `build_zone_table`."""
    classes = zip(get_class_keys(snapshot.engine.legend), snapshot.legend.labels, strict=True)
    return {name: OVERALL_METRIC_TITLES[name] for name in OVERALL_METRICS} | {
        f"{name}/{key}": f"{title} of {label}"
        for key, label in classes
        for name, title in SCORE_NAMES.items()
    }


def _build_shapes(engine: QueryEngine) -> ZoneShapes:
    """Return the outlines, simplified for the screen, and framed by the data's extent."""
    import shapely

    (outlines, _), frame = get_zone_outlines(engine), get_map_frame(engine)
    left, bottom, right, top = frame.bounds
    side = max(right - left, top - bottom)
    margin = _MARGIN_FRACTION * side
    extent = left - margin, bottom - margin, right + margin, top + margin
    order = np.argsort(-shapely.area(outlines), kind="stable")
    simplified = shapely.simplify(outlines[order], _SIMPLIFICATION_FRACTION * side)
    polygons, positions = shapely.get_parts(simplified, return_index=True)  # omits None
    parts = [
        ZonePart(
            int(order[position]),
            [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygon)],
            polygon.point_on_surface().coords[0],
        )
        for polygon, position in zip(polygons, positions, strict=True)
        if polygon.area > 0
    ]
    return ZoneShapes(MapAxes(frame.feature_names, frame.unit, extent), parts, outlines)
