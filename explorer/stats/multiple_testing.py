"""P-values and family-wise error rate control.

The Bonferroni bound holds under any dependence between tests and any selection of the reported
ones, provided that every test that could have been selected is counted.
"""

from collections.abc import Mapping

import numpy as np

from explorer.stats.jackknife import Estimate, compute_t_quantile, has_sufficient_blocks

SIGNIFICANCE_LEVEL = 0.05


def compute_p_value(effect: np.ndarray, variance: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Compute the two-sided p-value of a t-test of `effect`; NaN for too few `blocks`."""
    from scipy.special import stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(effect == 0, 0, np.abs(effect) / np.sqrt(variance))
    return 2 * stdtr(np.where(has_sufficient_blocks(blocks), blocks - 1, np.nan), -statistic)


def apply_bonferroni_correction(p_values: np.ndarray, test_count: np.ndarray | float) -> np.ndarray:
    return np.minimum(p_values * np.maximum(test_count, 1), 1)


def apply_holm_correction(p_values: np.ndarray, untested_count: int = 0) -> np.ndarray:
    """Adjust all of `p_values` as one family by Holm's (1979) step-down method.

    NaN entries are not counted and remain NaN. `untested_count` is the number of additional
    comparisons in the family from which these were selected.
    """
    order = np.argsort(p_values, axis=None)[: np.isfinite(p_values).sum()]
    test_counts = untested_count + np.arange(len(order), 0, -1)
    adjusted = np.full(p_values.shape, np.nan)
    adjusted.flat[order] = np.maximum.accumulate(
        apply_bonferroni_correction(p_values.flat[order], test_counts)
    )
    return adjusted


def compute_significant_signs(differences: Estimate, untested_count: int = 0) -> np.ndarray:
    """Return the sign of each difference that is significant after Holm's correction, else 0."""
    margin = np.maximum(differences.high - differences.value, differences.value - differences.low)
    variance = (margin / compute_t_quantile(differences.blocks)) ** 2
    p_values = compute_p_value(differences.value, variance, differences.blocks)
    adjusted = apply_holm_correction(np.where(np.isnan(margin), np.nan, p_values), untested_count)
    return np.where(adjusted < SIGNIFICANCE_LEVEL, np.sign(differences.value), 0).astype(int)


def widen_interval(estimate: Estimate, test_count: int) -> Estimate:
    """Widen 95% t intervals so that `test_count` of them hold simultaneously (Bonferroni)."""
    from scipy.special import stdtrit

    value, blocks = estimate.value, estimate.blocks
    quantile = stdtrit(blocks - 1, 1 - SIGNIFICANCE_LEVEL / (2 * test_count))
    factor = quantile / compute_t_quantile(blocks)
    low, high = (value + factor * (limit - value) for limit in (estimate.low, estimate.high))
    return Estimate(value, np.asarray(low), np.asarray(high), blocks)


def compute_bonferroni_factors(
    test_counts: Mapping[str, float], reserved_fractions: Mapping[str, float]
) -> dict[str, float]:
    """Compute each group's p-value multiplier for a weighted Bonferroni correction.

    Groups in `reserved_fractions` get that fraction of the significance level. The other groups
    split the remainder equally, so that a group with many tests does not reduce the power of one
    with few. Within a group, all tests have equal weight. Groups with no tests are omitted.
    """
    counts = {group: count for group, count in test_counts.items() if count}
    unreserved_count = len(counts.keys() - reserved_fractions.keys())
    remainder = 1 - sum(reserved_fractions.get(group, 0) for group in counts)
    default_weight = remainder / max(unreserved_count, 1)
    weights = {group: reserved_fractions.get(group, default_weight) for group in counts}
    return {group: counts[group] * sum(weights.values()) / weights[group] for group in counts}
