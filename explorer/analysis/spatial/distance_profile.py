"""The error rate as a function of the distance to the nearest true boundary."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.intervals import Estimate
from explorer.analysis.accuracy.proportions import estimate_error_rate
from explorer.analysis.reporting import (
    BaseReport,
    MetricMask,
    ReportTable,
    build_table,
    format_estimate,
    to_jsonable,
)
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.formatting import format_count
from explorer.core.selection import SelectionLike
from explorer.features.geometry import get_boundary_width

if TYPE_CHECKING:
    from explorer.engine.axis import Axis
    from explorer.engine.query_engine import QueryEngine

DISTANCE_FEATURE = "boundary_distance"


@dataclass(frozen=True, repr=False)
class DistanceProfile(BaseReport):
    """Errors per distance bin. The field names are the keys of `as_json`."""

    axis: Axis
    pixels: np.ndarray
    """Per bin, like `errors` and `error_rate`. The last entry is for scenes without a boundary."""
    errors: np.ndarray
    error_rate: Estimate
    width: int
    near_and_far: Estimate
    """The error rate within `width` of a true boundary, and elsewhere."""

    @property
    def labels(self) -> list[str]:
        edges = self.axis.values
        intervals = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
        return [*intervals, f"{edges[-1]:g} and over", "no boundary in scene"]

    def format_sentences(self) -> list[str]:
        if np.isnan(self.near_and_far.value).any():
            return []
        near, far = (format_estimate(self.near_and_far[side], ".1%") for side in range(2))
        within = format_count(self.width, "pixel")
        return [
            f"The error rate is {near} within {within} of a true boundary and {far} further in."
        ]

    def build_tables(self) -> list[ReportTable]:
        non_empty = self.pixels > 0
        labels = np.array(self.labels)[non_empty].tolist()
        columns: dict[str, Any] = {"Pixels": self.pixels[non_empty]}
        columns["Error rate"] = self.error_rate[non_empty]
        return [build_table("Distance to the true boundary", "Pixels away", labels, columns, ".1%")]

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "axis"}
        return to_jsonable({"distances": self.labels} | fields)


def compute_distance_profile(engine: QueryEngine, where: SelectionLike = None) -> DistanceProfile:
    """Count the errors in `where` by their distance to the nearest true boundary."""
    metric_mask = MetricMask.from_selection(engine, where)
    width, axis = get_boundary_width(engine.scene_reader), engine.get_axis(DISTANCE_FEATURE)
    block_axis = get_resampling_blocks(engine).axis
    bin_counts = engine.count([block_axis, axis, "correct"], where)
    # Distances are rounded before the comparison with `width`, as for the error types.
    tolerance_axis = engine.get_axis(DISTANCE_FEATURE, (0, width + 0.5, width + 1))
    tolerance_counts = engine.count([block_axis, tolerance_axis, "correct"], where)
    near_and_far_counts = np.add.reduceat(tolerance_counts, [0, 1], axis=1)
    totals = bin_counts.sum(axis=0)
    return DistanceProfile(
        axis,
        pixels=totals.sum(axis=1),
        errors=totals[:, 0],
        error_rate=metric_mask("recall", estimate_error_rate(engine, bin_counts)),
        width=width,
        near_and_far=metric_mask("recall", estimate_error_rate(engine, near_and_far_counts)),
    )
