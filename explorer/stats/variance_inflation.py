"""Correction of the jackknife variance for residual correlation between adjacent blocks.

The correlation is estimated per statistic: a metric is correlated between adjacent subblocks, but
a difference between strata within subblocks hardly is. Under an exponential correlation model, the
true variance and the expected jackknife variance have closed forms. Their ratio is the correction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from explorer.stats.grid import GridPoint, encode_keys
from explorer.stats.metrics import compute_ratio

# Above 0.4 the ratio is very sensitive to noise in the correlation, and gains little coverage.
_TRUE_CORRELATIONS = np.linspace(0, 0.4, 5)


@dataclass(frozen=True, eq=False)
class VarianceInflation:
    """A lookup table from the observed correlation of adjacent subblocks to a variance factor."""

    block_count: int
    subblock_count: int
    adjacent_pairs: np.ndarray
    """Indices of subblocks that share an edge, of shape (2, pairs)."""
    expected_correlations: np.ndarray
    """The expected sample correlation at each of `_TRUE_CORRELATIONS`."""
    inflation_factors: np.ndarray
    """The true variance divided by the expected jackknife variance, at the same correlations."""

    @classmethod
    def from_positions(
        cls, positions: Sequence[GridPoint | None], sizes: np.ndarray, deleted_counts: np.ndarray
    ) -> VarianceInflation | None:
        """Build the table, or return None if too few subblocks are adjacent.

        Parameters
        ----------
        positions : sequence of GridPoint or None
            The subblock positions, with unit spacing.
        sizes : numpy.ndarray, shape (subblocks,)
            The sample count of each subblock.
        deleted_counts : numpy.ndarray, shape (blocks, subblocks)
            The samples of each subblock that are deleted with each block.
        """
        distances, has_samples = _compute_distances(positions), sizes > 0
        pairs = np.array(np.nonzero(np.triu((distances == 1) & has_samples & has_samples[:, None])))
        weights, deleted_weights = sizes / sizes.sum(), deleted_counts / sizes.sum()
        deleted_fraction = deleted_weights.sum(axis=1, keepdims=True)
        if 2 * pairs.shape[1] < has_samples.sum() or np.isclose(deleted_fraction.max(), 1):
            return None
        deviations = (deleted_weights - deleted_fraction * weights) / (1 - deleted_fraction)
        block_count, weight_products = len(deleted_counts), np.outer(weights, weights)
        correlations, factors = [], []
        for true_correlation in _TRUE_CORRELATIONS:
            covariance = true_correlation**distances
            mean_covariance = covariance @ weights
            true_variance = mean_covariance @ weights
            centred = covariance - mean_covariance - mean_covariance[:, None] + true_variance
            centred *= weight_products
            correlations.append(centred[*pairs].mean() / centred.diagonal().mean())
            sum_of_squares = (deviations @ covariance * deviations).sum()
            jackknife_variance = sum_of_squares * (block_count - 1) / block_count
            factors.append(max(true_variance / jackknife_variance, 1))
        return cls(
            block_count,
            len(positions),
            pairs,
            np.maximum.accumulate(correlations),
            np.array(factors),
        )

    def compute_factor(self, deviations: np.ndarray) -> np.ndarray:
        """Compute the variance multiplier from (subblocks, ...) deviations of the replicates."""
        first, second = self.adjacent_pairs
        covariance = np.einsum("i...,i...->...", deviations[first], deviations[second]) / len(first)
        variance = np.einsum("i...,i...->...", deviations, deviations) / self.subblock_count
        correlation = np.nan_to_num(compute_ratio(covariance, variance), nan=-1)
        return np.interp(correlation, self.expected_correlations, self.inflation_factors)


def _compute_distances(positions: Sequence[GridPoint | None]) -> np.ndarray:
    """Return pairwise distances, which are infinite between grids and from a None position."""
    grids = encode_keys(point and point[0] for point in positions)
    x, y = np.transpose([point[1:] if point else (0, 0) for point in positions])
    distances = np.hypot(x - x[:, None], y - y[:, None])
    return np.where(grids == grids[:, None], distances, np.inf)
