"""Differences between two strata that are due to class prevalence rather than to the model.

These are descriptive statistics of pooled counts, not tests. Leading axes are preserved.
"""

import numpy as np

from explorer.stats.metrics import (
    ConfusionCounts,
    compute_accuracy,
    compute_dice,
    compute_ratio,
    compute_recall,
    count_support,
    to_class_counts,
)

_MIN_RECALL_DIFFERENCE = 0.01
_MIN_DICE_DIFFERENCE = 0.05
_MAX_RESIDUAL_FRACTION = 0.25


def detect_simpson_reversal(inside: ConfusionCounts, outside: ConfusionCounts) -> np.ndarray:
    """Return whether overall accuracy and per-class recall differ in opposite directions.

    At least one class must oppose the overall difference by more than 0.01, none may agree with it
    by that much, and the overall difference must change sign at the pooled class prevalence.
    """
    direction = np.sign(compute_accuracy(inside) - compute_accuracy(outside))[..., None]
    aligned = direction * (compute_recall(inside) - compute_recall(outside))
    standardized = np.nansum(aligned * (count_support(inside) + count_support(outside)), axis=-1)
    any_opposes = (aligned < -_MIN_RECALL_DIFFERENCE).any(axis=-1)
    any_agrees = (aligned > _MIN_RECALL_DIFFERENCE).any(axis=-1)
    return any_opposes & ~any_agrees & (standardized < 0)


def compute_dice_at_prevalence(counts: ConfusionCounts, reference: ConfusionCounts) -> np.ndarray:
    """Compute Dice from the error rates of `counts` and the class prevalence of `reference`."""
    counts, support = to_class_counts(counts), count_support(reference)
    false_positive_rate = compute_ratio(
        counts.predicted - counts.true_positives, _count_negatives(counts.support)
    )
    true_positives = compute_recall(counts) * support
    false_positives = false_positive_rate * _count_negatives(support)
    return compute_ratio(2 * true_positives, support + true_positives + false_positives)


def detect_prevalence_effect(inside: ConfusionCounts, outside: ConfusionCounts) -> np.ndarray:
    """Return, per class, whether Dice differs by at least 0.05 and prevalence explains 75%."""
    difference = np.abs(compute_dice(inside) - compute_dice(outside))
    residual = np.abs(compute_dice_at_prevalence(inside, outside) - compute_dice(outside))
    return (difference >= _MIN_DICE_DIFFERENCE) & (residual <= _MAX_RESIDUAL_FRACTION * difference)


def _count_negatives(support: np.ndarray) -> np.ndarray:
    return support.sum(axis=-1, keepdims=True) - support
