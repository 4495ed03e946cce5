"""Each class's recall along the histogram's feature, with confidence bands."""

from dataclasses import dataclass

import numpy as np

from explorer.analysis.clouds import estimate_recall_by_bin
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.errors import UnavailableError
from explorer.core.feature import Feature
from explorer.core.legend import Legend
from explorer.core.selection import PolygonPredicate
from explorer.engine.axis import Axis
from explorer.plotting.reports.layers import MAX_CURVES
from explorer.plotting.reports.recall import plot_recall_curves
from explorer.state import StateSnapshot
from explorer.stats.jackknife import Estimate
from explorer.views.base import GridPosition, View
from explorer.views.common.reports import find_selected_bins
from explorer.views.content import Content, Plot, Span, TextBlock

_MAX_BANDS = 4
"""More confidence bands would hide one another."""


@dataclass(frozen=True)
class RecallCurvesResult:
    feature: Feature
    axis: Axis
    recall: Estimate
    """Shape (bins, classes)."""
    class_indices: list[int]
    band_indices: list[int]
    """The classes that get a confidence band."""
    selected_bins: list[int]
    legend: Legend
    block_description: str


class RecallCurves(View):
    slug = "recall_curves"
    title = "Recall by class"
    hint = "Along the histogram's feature, with 95% bands"
    positions = (GridPosition("Conditions", 1, 0, weight=58, height=290),)

    def compute(self, snapshot: StateSnapshot) -> RecallCurvesResult:
        engine, name = snapshot.engine, snapshot.feature
        if name is None or engine.registry.get_feature(name).focus:
            raise UnavailableError("Choose a feature that does not depend on the outcome.")
        axis, scope = engine.get_axis(name), snapshot.scope.drop_clauses(name)
        supports = engine.count(["truth"], scope)
        focus_supports = engine.count(["truth"], scope & snapshot.focus.select_clauses("truth"))
        # The classes in focus take priority, and then the largest.
        top_indices = np.sort(np.lexsort(np.negative([supports, focus_supports]))[:MAX_CURVES])
        class_indices = top_indices[supports[top_indices] > 0].tolist()
        candidates = class_indices, np.flatnonzero(focus_supports).tolist()
        brush = snapshot.scope.select_clauses(name).filter_clauses(
            lambda clause: not isinstance(clause, PolygonPredicate)
        )
        return RecallCurvesResult(
            engine.registry.get_feature(name),
            axis,
            estimate_recall_by_bin(engine, name, scope),
            class_indices,
            next((indices for indices in candidates if len(indices) <= _MAX_BANDS), []),
            find_selected_bins(axis, brush),
            snapshot.legend,
            get_resampling_blocks(engine).description,
        )

    def draw(self, result: RecallCurvesResult) -> Content:
        element = plot_recall_curves(
            result.recall,
            result.axis,
            result.feature.axis_label,
            result.legend,
            class_indices=result.class_indices,
            band_indices=result.band_indices,
            selected_bins=result.selected_bins,
        )
        note = f"Bands come from resampling {result.block_description}."
        if is_truncated := len(result.legend) > MAX_CURVES:
            note += f" At most {MAX_CURVES} classes are drawn."
        if is_truncated or not {*result.class_indices} <= {*result.band_indices}:
            note += " Select a class to see it with its band."
        return [Plot("curves", element), TextBlock([Span(note, "muted")], lines=1)]
