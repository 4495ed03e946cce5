"""The accuracy at each small offset of the prediction from the truth."""

from explorer.analysis.spatial.shift import ShiftReport, estimate_shift
from explorer.plotting.reports.spatial import plot_shift
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.reports import SpatialView
from explorer.views.content import Content, Plot, TextBlock


class ConstantShift(SpatialView):
    slug = "shift"
    title = "Registration"
    hint = "Is the prediction displaced?"
    positions = (GridPosition("Edges", 1, 1, weight=28, height=400),)

    def compute(self, snapshot: StateSnapshot) -> ShiftReport:
        return estimate_shift(snapshot.engine, snapshot.scope)

    def draw(self, result: ShiftReport) -> Content:
        return [Plot("offsets", plot_shift(result)), TextBlock(result.format_sentences())]
