"""Boundary, extent and segment errors of each class, and its Boundary IoU."""

from dataclasses import dataclass

import numpy as np

from explorer.analysis.spatial.edges import ERROR_CATEGORIES, EdgeReport, compute_boundary_errors
from explorer.core.selection import MembershipPredicate, Selection
from explorer.plotting.reports.error_types import compute_bar_extents, plot_error_types
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.reports import (
    SpatialView,
    build_footnote,
    convert_table,
    is_focus,
    toggle_focus,
)
from explorer.views.common.unpredicted import (
    EXCLUDE_ACTION,
    create_exclude_buttons,
    exclude_unpredicted,
)
from explorer.views.content import Content, Plot
from explorer.views.controls import Button

# The class feature and the category feature of false negatives, then of false positives.
_SIDE_FEATURES = (("truth", "error_type"), ("pred", "false_alarm_type"))


@dataclass(frozen=True)
class ErrorTypesResult:
    report: EdgeReport
    snapshot: StateSnapshot

    def build_bar_selection(self, side: int, row: int, category: int) -> Selection:
        class_feature, category_feature = _SIDE_FEATURES[side]
        return Selection(
            (
                MembershipPredicate.from_values(class_feature, self.report.legend.codes[row]),
                MembershipPredicate.from_values(category_feature, ERROR_CATEGORIES[category]),
            )
        )


class ErrorTypes(SpatialView):
    slug = "error_types"
    title = "Error types"
    hint = "Click a bar to select it"
    positions = (GridPosition("Edges", 0, 1, weight=67, height=370),)
    depends_on_size = True

    def compute(self, snapshot: StateSnapshot) -> ErrorTypesResult:
        engine, scope = snapshot.engine, snapshot.scope
        report = engine.result_cache.get_or_compute(
            ("outlines", scope), lambda: compute_boundary_errors(engine, scope)
        )
        return ErrorTypesResult(report, snapshot)

    def draw(self, result: ErrorTypesResult) -> Content:
        report, legend = result.report, result.snapshot.legend
        is_selected = np.zeros((len(_SIDE_FEATURES), *report.misses.shape), bool)
        for bar in np.ndindex(is_selected.shape):
            is_selected[bar] = is_focus(result.snapshot, result.build_bar_selection(*bar))
        height = self.sizes.get("kinds", (0, 220))[1]
        element = plot_error_types(report, legend=legend, selected_bars=is_selected, height=height)
        title = f"Overlap, with bands {report.width} px wide"
        table = convert_table(report.build_tables()[0], legend.colours, title=title, weight=6)
        return [
            [Plot("kinds", element, tap=True, weight=4.2), table],
            build_footnote(report.format_sentences(), report.notes),
        ]

    def get_controls(
        self, snapshot: StateSnapshot, result: ErrorTypesResult | None
    ) -> list[Button]:
        return create_exclude_buttons(snapshot)

    def on_action(self, action: str) -> None:
        if action == EXCLUDE_ACTION:
            exclude_unpredicted(self.state)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        starts, ends = compute_bar_extents(self.result.report)
        if 0 <= (row := round(y)) < starts.shape[1]:
            for side, category in np.argwhere((starts[:, row] <= x) & (x < ends[:, row])):
                toggle_focus(self.state, self.result.build_bar_selection(side, row, category))
