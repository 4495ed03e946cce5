"""The histogram of a feature, with the error rate of each bin."""

from dataclasses import dataclass

import numpy as np

from explorer.analysis.accuracy.intervals import Estimate
from explorer.analysis.accuracy.proportions import estimate_proportion
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.selection import Selection, SelectionLike
from explorer.engine.axis import Axis
from explorer.engine.query_engine import QueryEngine


@dataclass(frozen=True)
class FeatureHistogram:
    """Sample counts and error rates. Each array has one entry per bin of `axis`."""

    axis: Axis
    label: str
    unit: str
    """What a sample is, such as "pixel"."""
    totals: np.ndarray
    error_rate: Estimate
    focus_counts: np.ndarray | None
    """Counts of the samples that also match the focus clauses; None without such clauses."""
    brushed_bins: np.ndarray | None
    """Mask of the bins that overlap the clause on this feature; None without such a clause."""
    missing_count: int


def compute_histogram(
    engine: QueryEngine, name: str, where: SelectionLike = None
) -> FeatureHistogram:
    """Compute the histogram of `name` over the scope of `where`, ignoring clauses on `name`."""
    selection, axis = engine.resolve_selection(where), engine.get_axis(name)
    brush, other_clauses = selection.select_clauses(name), selection.drop_clauses(name)
    scope = engine.get_scope(other_clauses)
    totals, error_rate = engine.result_cache.get_or_compute(
        ("histogram", axis, scope), lambda: compute_bin_statistics(engine, axis, scope)
    )
    has_focus = bool(engine.get_focus(other_clauses))
    return FeatureHistogram(
        axis=axis,
        label=engine.registry.get_feature(name).axis_label,
        unit=engine.schema.unit,
        totals=totals[:-1],
        error_rate=error_rate,
        focus_counts=engine.count([axis], other_clauses)[:-1] if has_focus else None,
        brushed_bins=axis.compute_bin_coverage(brush)[1] if brush else None,
        missing_count=int(totals[-1]),
    )


def compute_bin_statistics(
    engine: QueryEngine, axis: Axis, scope: Selection
) -> tuple[np.ndarray, Estimate]:
    """Return the counts, with a last entry for missing values, and the error rates."""
    per_tile = engine.count([get_resampling_blocks(engine).axis, "correct", axis], scope)
    errors, totals = per_tile[:, 0], per_tile[:, 0] + per_tile[:, 1]
    return totals.sum(axis=0), estimate_proportion(engine, errors[:, :-1], totals[:, :-1])
