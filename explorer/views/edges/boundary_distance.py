"""The error rate against the distance to a true boundary."""

from dataclasses import dataclass

import numpy as np

from explorer.analysis.spatial.distance_profile import (
    DISTANCE_FEATURE,
    DistanceProfile,
    compute_distance_profile,
)
from explorer.analysis.spatial.edges import EDGE_FEATURES
from explorer.plotting.reports.layers import get_index_edges
from explorer.plotting.reports.spatial import plot_distance_profile
from explorer.plotting.ticks import truncate_label
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.reports import SpatialView, find_selected_bins
from explorer.views.content import Brush, Content, Plot, TextBlock

_MAX_TITLE_LENGTH = 40


@dataclass(frozen=True)
class DistanceResult:
    profile: DistanceProfile
    selected_bins: list[int]
    class_names: str
    """The true classes in focus, to which `profile` is restricted."""


class BoundaryDistance(SpatialView):
    slug = "boundary_distance"
    title = "Edges or interiors"
    hint = "Drag to choose distances"
    positions = (GridPosition("Edges", 0, 0, weight=33, height=370),)

    def compute(self, snapshot: StateSnapshot) -> DistanceResult:
        engine, class_clauses = snapshot.engine, snapshot.focus.select_clauses("truth")
        engine.build_columns(EDGE_FEATURES)
        where = snapshot.scope.drop_clauses(DISTANCE_FEATURE) & class_clauses
        profile = compute_distance_profile(engine, where)
        bins = find_selected_bins(profile.axis, snapshot.where.select_clauses(DISTANCE_FEATURE))
        is_focused = engine.get_selected_cells(class_clauses).any(axis=1) & bool(class_clauses)
        class_names = ", ".join(np.compress(is_focused, engine.legend.labels))
        return DistanceResult(profile, bins, truncate_label(class_names, _MAX_TITLE_LENGTH))

    def draw(self, result: DistanceResult) -> Content:
        profile, bins = result.profile, result.selected_bins
        element = plot_distance_profile(profile, selected_bins=bins)
        edges = get_index_edges(profile.axis.bin_count)
        brush = Brush(edges, (bins[0], bins[-1]) if bins else None)
        sentences = profile.format_sentences()
        if pixel_count := profile.pixels[-1]:
            sentences.append(f"{pixel_count:,} pixels are in tiles with no boundary.")
        return [
            Plot("distances", element, title=result.class_names, brush=brush, tap=True),
            TextBlock([" ".join(sentences)], lines=2),
        ]

    def on_brush(self, plot_name: str, first_bin: int, last_bin: int, is_final: bool) -> None:
        clause = self.result.profile.axis.create_clause(first_bin, last_bin)
        selection = self.state.selection.replace_clauses([DISTANCE_FEATURE], clause)
        self.state.set_selection(selection, is_final)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        if (index := round(x)) in self.result.selected_bins:
            self.state.set_selection(self.state.selection.drop_clauses(DISTANCE_FEATURE))
        elif 0 <= index < self.result.profile.axis.bin_count:
            self.on_brush(plot_name, index, index, True)
