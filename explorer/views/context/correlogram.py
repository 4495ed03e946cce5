"""The spatial autocorrelation of errors."""

from explorer.analysis.spatial.autocorrelation import compute_error_correlogram
from explorer.plotting.diagnostics import plot_correlogram
from explorer.state import StateSnapshot
from explorer.stats.correlogram import Correlogram
from explorer.views.base import GridPosition
from explorer.views.common.reports import SpatialView
from explorer.views.content import Content, Plot, TextBlock


class ErrorCorrelogram(SpatialView):
    slug = "correlogram"
    title = "Spatial autocorrelation of errors"
    hint = "For choosing a spatial split"
    positions = (GridPosition("Context", 1, 1, weight=43, height=330),)

    def compute(self, snapshot: StateSnapshot) -> Correlogram:
        engine, scope = snapshot.engine, snapshot.scope
        return engine.result_cache.get_or_compute(
            ("correlogram", scope), lambda: compute_error_correlogram(engine, scope)
        )

    def draw(self, result: Correlogram) -> Content:
        return [Plot("correlogram", plot_correlogram(result)), TextBlock([result.advice], lines=2)]
