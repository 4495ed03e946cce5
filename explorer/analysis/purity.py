"""Error rates in the lower and upper tails of a feature, such as a purity."""

from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.accuracy.proportions import estimate_error_rate
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.strata import format_bin_range
from explorer.core.selection import SelectionLike
from explorer.stats.jackknife import Estimate

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_MIN_TAIL_FRACTION = 0.05


def estimate_tail_error_rates(
    engine: QueryEngine, name: str, where: SelectionLike = None
) -> dict[str, Estimate]:
    """Return the error rates in both tails of the feature `name`, keyed by their value ranges.

    A tail is the fewest bins that hold at least 5% of the pixels. The result is empty if the tails
    would overlap.
    """
    axis = engine.get_axis(name)
    counts = engine.count([get_resampling_blocks(engine).axis, "correct", axis], where)[..., :-1]
    pixel_counts, last_bin = counts.sum(axis=(0, 1)), axis.bin_count - 1
    min_count = _MIN_TAIL_FRACTION * pixel_counts.sum()
    lower_end = int(np.argmax(pixel_counts.cumsum() >= min_count))
    upper_start = last_bin - int(np.argmax(pixel_counts[::-1].cumsum() >= min_count))
    if not pixel_counts.any() or lower_end >= upper_start:
        return {}
    rates = {}
    for first, last in ((0, lower_end), (upper_start, last_bin)):
        outcomes = counts[..., first : last + 1].sum(axis=-1)
        rates[format_bin_range(axis, first, last)] = estimate_error_rate(engine, outcomes)
    return rates
