"""Confidence intervals from the delete-a-group (block) jackknife.

Blocks are the first axis of every array. Pixels within a block may be correlated; blocks are
assumed independent, except as described by a `BlockDependence`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from explorer.stats.metrics import compute_ratio
from explorer.stats.variance_inflation import VarianceInflation

MIN_EFFECTIVE_BLOCKS = 5
_Z = 1.959963984540054  # the 0.975 quantile of the standard normal distribution
# Student's t quantile as a series in 1 / degrees of freedom (Abramowitz and Stegun 26.7.5),
# highest power first.
_T_SERIES = (
    (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
    (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
    (_Z**3 + _Z) / 4,
    _Z,
)


@dataclass(frozen=True)
class Estimate:
    """Point estimates with 95% confidence intervals. Indexing applies to all four arrays.

    Attributes
    ----------
    value : numpy.ndarray
        The point estimates; NaN where undefined.
    low, high : numpy.ndarray
        The confidence limits; NaN where there is no interval, as with too few blocks.
    blocks : numpy.ndarray
        The effective number of blocks for each estimate.

    Examples
    --------
    >>> estimate = Estimate(*np.array([[0.1, 0.3], [-0.1, 0.2], [0.3, 0.4], [12, 12]]))
    >>> estimate.significant.tolist(), float(estimate[1].low)
    ([False, True], 0.2)
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    blocks: np.ndarray

    def __getitem__(self, index: object) -> Estimate:
        arrays = (self.value, self.low, self.high, self.blocks)
        return Estimate(*(np.asarray(array[index]) for array in arrays))  # type: ignore[call-overload]

    @property
    def significant(self) -> np.ndarray:
        """Whether the interval excludes zero, without correction for multiple testing."""
        return (self.low > 0) | (self.high < 0)

    def get_undefined_reason(self, index: object = ()) -> str | None:
        """Return why the entry at `index` has no interval, or None if it has one."""
        entry = self[index]
        if np.isnan(entry.value):
            return "there is nothing to count"
        if not np.isnan(entry.low):
            return None
        if has_sufficient_blocks(entry.blocks):
            return "it cannot be computed without one of the blocks"
        return format_insufficient_blocks(float(entry.blocks))


@dataclass(frozen=True)
class BlockDependence:
    """Corrections for the correlation between adjacent blocks."""

    degrees_of_freedom_fraction: float = 1
    """The fraction retained of the effective blocks in excess of `MIN_EFFECTIVE_BLOCKS`."""
    variance_inflation: VarianceInflation | None = None
    variance_factor: float = 1
    """A multiplier for the dependence between blocks whose adjacency is unknown."""


INDEPENDENT = BlockDependence()


def format_effective_blocks(blocks: float) -> str:
    """Round down to one decimal, so that an insufficient count never prints as sufficient."""
    return f"{np.floor(blocks * 10 + 1e-6) / 10:g}"


def format_insufficient_blocks(blocks: float) -> str:
    count = format_effective_blocks(blocks)
    noun = "block" if count == "1" else "blocks"
    return f"only {count} effective {noun}, and {MIN_EFFECTIVE_BLOCKS} are needed"


def has_sufficient_blocks(blocks: np.ndarray) -> np.ndarray:
    return blocks >= MIN_EFFECTIVE_BLOCKS - 1e-9


def compute_effective_blocks(
    weights: np.ndarray, dependence: BlockDependence = INDEPENDENT
) -> np.ndarray:
    """Compute Kish's effective sample size: n for n equal weights, near 1 if one dominates."""
    weights = weights.astype(np.float64, copy=False)
    sum_of_squares = _sum_squares(weights)
    kish_size = _sum_blocks(weights) ** 2 / np.where(sum_of_squares == 0, 1, sum_of_squares)
    excess = np.maximum(kish_size - MIN_EFFECTIVE_BLOCKS, 0)
    return kish_size - (1 - dependence.degrees_of_freedom_fraction) * excess


def compute_replicates(counts: np.ndarray, deleted_counts: np.ndarray | None = None) -> np.ndarray:
    """Compute the full-sample total (row 0) and the jackknife replicates of (blocks, ...) counts.

    Row i + 1 is the total minus `deleted_counts[i]`, which defaults to `counts[i]`.
    """
    deleted_counts = counts if deleted_counts is None else deleted_counts
    replicates = np.empty((len(deleted_counts) + 1, *counts.shape[1:]))
    replicates[0] = 0
    replicates[1 : len(counts) + 1] = counts
    total = _sum_blocks(replicates[: len(counts) + 1])
    if deleted_counts is not counts:
        replicates[1:] = deleted_counts
    return np.subtract(total, replicates, out=replicates)


def compute_variance(
    replicates: np.ndarray, dependence: BlockDependence = INDEPENDENT
) -> np.ndarray:
    """Compute the jackknife variance of a statistic evaluated on `compute_replicates` rows.

    The rows are the full sample, the blocks, then any subblocks. Deviations are taken from the
    full-sample estimate, so that empty blocks contribute nothing.
    """
    deviations, inflation = replicates[1:] - replicates[0], dependence.variance_inflation
    block_count = inflation.block_count if inflation else max(len(deviations), 1)
    variance = _sum_squares(deviations[:block_count]) * (block_count - 1) / block_count
    variance = variance * dependence.variance_factor
    if inflation is None:
        return variance
    return variance * inflation.compute_factor(deviations[-inflation.subblock_count :])


def compute_binomial_variance(proportion: np.ndarray, sample_count: np.ndarray) -> np.ndarray:
    """Compute the binomial variance with one success and one failure added.

    This adjustment (Agresti and Caffo 2000) gives a lower bound for a jackknife variance, which
    is zero for a small sample with no failures.
    """
    adjusted = (proportion * sample_count + 1) / (sample_count + 2)
    return adjusted * (1 - adjusted) / (sample_count + 2)


def compute_t_quantile(blocks: np.ndarray) -> np.ndarray:
    """Compute the 0.975 quantile of t with `blocks - 1` degrees of freedom; NaN if too few.

    A series accurate to 0.001 is used, because importing SciPy would double the run time of a
    short command.
    """
    inverse = 1 / np.where(has_sufficient_blocks(blocks), blocks - 1, np.nan)
    quantile = np.zeros_like(inverse)
    for coefficient in _T_SERIES:
        quantile = quantile * inverse + coefficient
    return quantile


def compute_t_interval(
    value: np.ndarray, variance: np.ndarray, blocks: np.ndarray, limits: tuple[float, float]
) -> Estimate:
    """Compute Student's t interval around `value`, clipped to `limits`."""
    margin = compute_t_quantile(blocks) * np.sqrt(variance)
    low, high = np.maximum(value - margin, limits[0]), np.minimum(value + margin, limits[1])
    return Estimate(*map(np.asarray, (value, low, high, blocks)))


def estimate_difference(
    first: np.ndarray,
    second: np.ndarray,
    *weights: np.ndarray,
    dependence: BlockDependence = INDEPENDENT,
    min_variances: Sequence[np.ndarray] = (),
    max_difference: float = 1,
) -> tuple[Estimate, np.ndarray]:
    """Return the estimate and the variance of the difference of two proportions.

    `first` and `second` are their replicates, and `weights` their two arrays of sample counts by
    block. The estimate's `blocks` is the smaller of the two groups' effective block counts.
    Statistics other than proportions need `min_variances`, which replace the binomial lower bounds
    on the two variances, and `max_difference`, which clips the interval.
    """
    variance = compute_variance(first - second, dependence)
    combined_weights, group_blocks = np.zeros(()), []
    for index, (replicates, weight) in enumerate(zip((first, second), weights, strict=True)):
        sample_count, blocks = _sum_blocks(weight), compute_effective_blocks(weight, dependence)
        sample_count = np.maximum(sample_count, blocks)  # design weights can be below 1
        min_variance = (
            min_variances[index]
            if min_variances
            else compute_binomial_variance(replicates[0], sample_count)
        )
        variance = variance + np.maximum(min_variance - compute_variance(replicates, dependence), 0)
        combined_weights = combined_weights + weight / np.maximum(sample_count * blocks, 1)
        group_blocks.append(blocks)
    min_blocks = np.minimum(*group_blocks)
    # Welch's degrees of freedom for disjoint blocks; one group's if all blocks are shared.
    combined_blocks = np.where(
        has_sufficient_blocks(min_blocks),
        np.maximum(compute_effective_blocks(combined_weights, dependence), min_blocks),
        0,
    )
    limits = -max_difference, max_difference
    estimate = compute_t_interval(first[0] - second[0], variance, combined_blocks, limits)
    return replace(estimate, blocks=np.asarray(min_blocks)), variance


def compute_wilson_interval(
    value: np.ndarray, variance: np.ndarray, blocks: np.ndarray
) -> Estimate:
    """Compute the Wilson score interval at the effective sample size implied by `variance`.

    The interval is asymmetric and lies within [0, 1]. A proportion of exactly 0 or 1 has zero
    variance, so there the effective sample size is `blocks`.
    """
    bernoulli_variance = value * (1 - value)
    inverse_size = np.where(
        bernoulli_variance > 0,
        compute_ratio(variance, bernoulli_variance),
        compute_ratio(1, blocks),
    )
    weight = compute_t_quantile(blocks) ** 2 * inverse_size  # t² / n in Wilson's formula
    centre = (value + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * np.maximum(bernoulli_variance, 0) + weight**2 / 4) / (1 + weight)
    low = np.minimum(np.maximum(centre - margin, 0), value)
    high = np.maximum(np.minimum(centre + margin, 1), value)
    return Estimate(*map(np.asarray, (value, low, high, blocks)))


# einsum reduces a long first axis several times faster than `sum` when the others are short.
def _sum_blocks(values: np.ndarray) -> np.ndarray:
    return np.einsum("i...->...", values)


def _sum_squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", values, values)
