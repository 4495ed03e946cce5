"""Classification metrics computed from confusion matrices.

Rows are true classes and columns are predicted classes. An optional extra column counts
unpredicted pixels, which are false negatives. Leading axes are preserved, and 0/0 is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ClassCounts:
    """The diagonal and marginals of confusion matrices, each of shape (..., classes).

    They suffice for every metric, and their size is linear in the class count, not quadratic.
    """

    true_positives: np.ndarray
    support: np.ndarray
    predicted: np.ndarray

    def map(self, function: Callable[..., np.ndarray], *others: ClassCounts) -> ClassCounts:
        """Apply `function` to the corresponding arrays of `self` and `others`."""
        arrays = ((item.true_positives, item.support, item.predicted) for item in (self, *others))
        return ClassCounts(*map(function, *arrays, strict=True))

    def __sub__(self, other: ClassCounts) -> ClassCounts:
        return self.map(np.subtract, other)


ConfusionCounts = np.ndarray | ClassCounts


def to_class_counts(counts: ConfusionCounts) -> ClassCounts:
    if isinstance(counts, ClassCounts):
        return counts
    matrix = counts.astype(np.result_type(counts, np.int64), copy=False)
    return ClassCounts(
        np.diagonal(matrix, axis1=-2, axis2=-1),
        matrix.sum(axis=-1),
        matrix.sum(axis=-2)[..., : matrix.shape[-2]],
    )


def compute_ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Return `numerator / denominator`, with NaN where `denominator` is 0."""
    denominator = np.asarray(denominator, dtype=np.float64)
    return np.asarray(numerator) / np.where(denominator == 0, np.nan, denominator)


def compute_nanmean(values: np.ndarray) -> np.ndarray:
    """Average over the last axis, ignoring NaN. Unlike `np.nanmean`, never warn."""
    return compute_ratio(np.nansum(values, axis=-1), (~np.isnan(values)).sum(axis=-1))


def count_support(counts: ConfusionCounts) -> np.ndarray:
    return to_class_counts(counts).support


def count_predicted(counts: ConfusionCounts) -> np.ndarray:
    return to_class_counts(counts).predicted


def compute_accuracy(counts: ConfusionCounts) -> np.ndarray:
    counts = to_class_counts(counts)
    return compute_ratio(counts.true_positives.sum(axis=-1), counts.support.sum(axis=-1))


def compute_recall(counts: ConfusionCounts) -> np.ndarray:
    counts = to_class_counts(counts)
    return compute_ratio(counts.true_positives, counts.support)


def compute_precision(counts: ConfusionCounts) -> np.ndarray:
    counts = to_class_counts(counts)
    return compute_ratio(counts.true_positives, counts.predicted)


def compute_dice(counts: ConfusionCounts) -> np.ndarray:
    """Compute the Dice coefficient, which equals the F1 score."""
    counts = to_class_counts(counts)
    return compute_ratio(2 * counts.true_positives, counts.support + counts.predicted)


def compute_iou(counts: ConfusionCounts) -> np.ndarray:
    counts = to_class_counts(counts)
    return compute_ratio(
        counts.true_positives, counts.support + counts.predicted - counts.true_positives
    )


def compute_mean_dice(counts: ConfusionCounts) -> np.ndarray:
    return compute_nanmean(compute_dice(counts))


def compute_mean_iou(counts: ConfusionCounts) -> np.ndarray:
    return compute_nanmean(compute_iou(counts))


PER_CLASS_METRICS = {
    "dice": compute_dice,
    "iou": compute_iou,
    "recall": compute_recall,
    "precision": compute_precision,
}
OVERALL_METRICS = {
    "accuracy": compute_accuracy,
    "mean_dice": compute_mean_dice,
    "mean_iou": compute_mean_iou,
}
