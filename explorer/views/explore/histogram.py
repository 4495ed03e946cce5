"""The histogram of the state's `feature`."""

from typing import ClassVar

from explorer.views.base import GridPosition
from explorer.views.common.histogram import HistogramView


class Conditions(HistogramView):
    slug = "histogram"
    title = "Conditions"
    positions = (
        GridPosition("Explore", 1, 0, 28, height=296),
        GridPosition("Conditions", 0, 0, 38, height=325),
    )
    keys: ClassVar = {
        "]": ("right", "Move the brush right"),
        "[": ("left", "Move the brush left"),
    }
