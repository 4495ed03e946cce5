"""Two-sample comparison of recall inside and outside a condition, vectorized over conditions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.stats import jackknife
from explorer.stats.jackknife import INDEPENDENT, BlockDependence, Estimate
from explorer.stats.metrics import compute_ratio
from explorer.stats.multiple_testing import compute_p_value

# Shrinkage towards the pooled recall keeps the log odds finite for a group with no errors.
_LOG_ODDS_SHRINKAGE = 0.1
# Lower bound on a group's between-block variance, as a fraction of the pooled one.
_MIN_VARIANCE_FRACTION = 0.5


@dataclass(frozen=True)
class RecallCounts:
    """True positives and support of one class, each of shape (blocks, ...).

    Any other ratio of sums works alike: for precision, `support` counts the predicted samples.
    """

    true_positives: np.ndarray
    support: np.ndarray
    deleted_counts: RecallCounts | None = None
    """For adjacent blocks, the result of `ResamplingBlocks.compute_deleted_counts`."""

    def map(self, function: Callable[..., np.ndarray], *others: RecallCounts) -> RecallCounts:
        """Apply a linear `function` to the corresponding arrays of `self` and `others`."""
        operands = (self, *others)
        deleted_counts = self.deleted_counts and self.deleted_counts.map(
            function, *(other.deleted_counts or other for other in others)
        )
        return RecallCounts(
            function(*(operand.true_positives for operand in operands)),
            function(*(operand.support for operand in operands)),
            deleted_counts,
        )

    def __getitem__(self, index: Any) -> RecallCounts:
        return self.map(lambda counts: counts[index])

    def __sub__(self, other: RecallCounts) -> RecallCounts:
        return self.map(np.subtract, other)

    @classmethod
    def stack(cls, counts: list[RecallCounts]) -> RecallCounts:
        """Stack `counts` along a new axis 1."""
        return counts[0].map(lambda *arrays: np.stack(arrays, axis=1), *counts[1:])

    def sum_blocks(self) -> RecallCounts:
        return RecallCounts(self.true_positives.sum(axis=0), self.support.sum(axis=0))

    def compute_min_variance(self) -> np.ndarray:
        """Compute the variance of recall for independent samples, from pooled counts."""
        recall = compute_ratio(self.true_positives, self.support)
        return jackknife.compute_binomial_variance(recall, self.support)

    def compute_recall_replicates(self) -> np.ndarray:
        deleted = self.deleted_counts or self
        return compute_ratio(
            jackknife.compute_replicates(self.true_positives, deleted.true_positives),
            jackknife.compute_replicates(self.support, deleted.support),
        )


@dataclass(frozen=True)
class RecallContrast:
    """Recall inside and outside each condition, and their difference."""

    inside: np.ndarray
    outside: np.ndarray
    difference: Estimate
    p_value: np.ndarray
    """Two-sided and uncorrected; NaN where the test is undefined."""


def compute_min_effective_blocks(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the smaller effective block count of two groups, from their support by block."""
    return np.minimum(
        jackknife.compute_effective_blocks(inside), jackknife.compute_effective_blocks(outside)
    )


def compute_recall_contrast(
    inside: RecallCounts, outside: RecallCounts, dependence: BlockDependence = INDEPENDENT
) -> RecallContrast:
    """Estimate and test the difference in recall, `inside` minus `outside`.

    Error rates of tiles are skewed, so a group that by chance excludes the few worst tiles has
    both an inflated recall and an underestimated variance. The plain t-test is then
    anti-conservative in the far tail, where a multiplicity-corrected search operates. The test is
    therefore stricter than the interval in two ways: the difference must also be significant on
    the log-odds scale, and the variance of the group with the higher recall has a lower bound
    derived from the pooled between-block variance.
    """
    inside_recall = inside.compute_recall_replicates()
    outside_recall = outside.compute_recall_replicates()
    difference, variance = jackknife.estimate_difference(
        inside_recall, outside_recall, inside.support, outside.support, dependence=dependence
    )
    pooled = inside.map(np.add, outside)
    totals = pooled.sum_blocks()
    pooled_recall = (totals.true_positives + 1) / (totals.support + 2)

    min_block_variance = _MIN_VARIANCE_FRACTION * _compute_block_variance(pooled, pooled_recall)
    variance_deficits = [
        _compute_variance_deficit(group, replicates, min_block_variance, dependence)
        for group, replicates in ((inside, inside_recall), (outside, outside_recall))
    ]
    variance = variance + np.maximum(np.where(difference.value > 0, *variance_deficits), 0)

    log_odds_ratio = _compute_log_odds(inside_recall, pooled_recall)
    log_odds_ratio = log_odds_ratio - _compute_log_odds(outside_recall, pooled_recall)
    log_odds_variance = jackknife.compute_variance(log_odds_ratio, dependence)
    p_value = np.maximum(
        compute_p_value(difference.value, variance, difference.blocks),
        compute_p_value(log_odds_ratio[0], log_odds_variance, difference.blocks),
    )
    return RecallContrast(inside_recall[0], outside_recall[0], difference, p_value)


def compute_change_contrast(
    inside: RecallCounts, outside: RecallCounts, dependence: BlockDependence = INDEPENDENT
) -> RecallContrast:
    """Estimate the difference in a paired change of recall, and test for a loss `inside`.

    The `true_positives` of both groups are net changes: corrected minus introduced errors. The
    p-value is that of an intersection-union test, the larger of two: the change inside must be
    below that outside, and also below zero, or a gain elsewhere would count as a loss. The variance
    outside has the lower bound that `compute_recall_contrast` describes.
    """
    groups = inside, outside
    changes = [group.compute_recall_replicates() for group in groups]
    # A group has at least as many discordant samples as its net change; 2 more are pseudocounts.
    min_variances = [
        compute_ratio(abs(totals.true_positives) + 2, totals.support.astype(np.float64) ** 2)
        for totals in map(RecallCounts.sum_blocks, groups)
    ]
    difference, variance = jackknife.estimate_difference(
        changes[0],
        changes[1],
        inside.support,
        outside.support,
        dependence=dependence,
        min_variances=min_variances,
        max_difference=2,
    )
    pooled = inside.map(np.add, outside)
    totals = pooled.sum_blocks()
    block_variance = _compute_block_variance(
        pooled, compute_ratio(totals.true_positives, totals.support)
    )
    deficit = _compute_variance_deficit(
        outside, changes[1], _MIN_VARIANCE_FRACTION * block_variance, dependence
    )
    inside_variance = jackknife.compute_variance(changes[0], dependence)
    p_value = np.maximum(
        compute_p_value(difference.value, variance + np.maximum(deficit, 0), difference.blocks),
        compute_p_value(
            np.minimum(changes[0][0], 0),
            np.maximum(inside_variance, min_variances[0]),
            jackknife.compute_effective_blocks(inside.support, dependence),
        ),
    )
    return RecallContrast(changes[0][0], changes[1][0], difference, p_value)


def compute_split_gain(inside: RecallCounts, outside: RecallCounts) -> np.ndarray:
    """Compute the signed between-group sum of squares of a split, from pooled counts.

    The gain is negative if recall is higher inside, and 0 if either group is empty. Adding
    unaffected pixels to a low-recall region leaves its excess errors unchanged but lowers the
    gain, so the gain selects the best fit among overlapping conditions.
    """
    inside_recall = compute_ratio(inside.true_positives, inside.support)
    difference = compute_ratio(outside.true_positives, outside.support) - inside_recall
    weight = inside.support * compute_ratio(outside.support, inside.support + outside.support)
    return np.nan_to_num(weight * difference * np.abs(difference))


def _compute_variance_deficit(
    group: RecallCounts,
    replicates: np.ndarray,
    min_block_variance: np.ndarray,
    dependence: BlockDependence,
) -> np.ndarray:
    """Return the variance that `min_block_variance` implies for `group`, minus its own."""
    blocks = jackknife.compute_effective_blocks(group.support)
    variance = jackknife.compute_variance(replicates, dependence)
    return compute_ratio(min_block_variance, blocks) - variance


def _compute_block_variance(counts: RecallCounts, pooled_recall: np.ndarray) -> np.ndarray:
    """Estimate the variance of a single block's recall."""
    support = counts.support.astype(np.float64)
    residuals = counts.true_positives - pooled_recall * support
    return compute_ratio((residuals**2).sum(axis=0), (support**2).sum(axis=0))


def _compute_log_odds(recall: np.ndarray, pooled_recall: np.ndarray) -> np.ndarray:
    shrunk = (1 - _LOG_ODDS_SHRINKAGE) * recall + _LOG_ODDS_SHRINKAGE * pooled_recall
    return np.log(shrunk / (1 - shrunk))
