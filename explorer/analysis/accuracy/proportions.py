"""Proportions and error rates with confidence intervals."""

from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.accuracy.intervals import Estimate, estimate_statistic
from explorer.stats.metrics import compute_ratio

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine


def estimate_proportion(
    engine: QueryEngine, numerator: np.ndarray, denominator: np.ndarray
) -> Estimate:
    """Estimate `numerator / denominator` from (tiles, ...) counts, pooled over tiles."""
    denominator = np.broadcast_to(denominator, numerator.shape)
    return estimate_statistic(
        engine, compute_ratio, numerator, denominator, weights=denominator, is_proportion=True
    )


def estimate_error_rate(engine: QueryEngine, outcomes: np.ndarray) -> Estimate:
    """Estimate the error rate from (tiles, ..., 2) counts whose last axis is `correct`."""
    return estimate_proportion(engine, outcomes[..., 0], outcomes.sum(axis=-1))
