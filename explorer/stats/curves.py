"""ROC and precision-recall curves of one class against the rest, and their areas.

Tied scores form one point, as in scikit-learn. The areas use every distinct score.
"""

from dataclasses import dataclass

import numpy as np

from explorer.stats.metrics import compute_ratio

_CHUNK_SIZE = 1 << 20


@dataclass(frozen=True)
class ThresholdCurve:
    """Counts of the samples with `score >= threshold`, for thresholds in descending order."""

    thresholds: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray
    auc: float
    average_precision: float

    @property
    def recall(self) -> np.ndarray:
        return compute_ratio(self.true_positives, self.true_positives[-1:])

    @property
    def false_positive_rate(self) -> np.ndarray:
        return compute_ratio(self.false_positives, self.false_positives[-1:])

    @property
    def precision(self) -> np.ndarray:
        return compute_ratio(self.true_positives, self.true_positives + self.false_positives)


def compute_threshold_curve(
    positives: np.ndarray, negatives: np.ndarray, max_points: int
) -> ThresholdCurve:
    """Compute the curve from the scores of `positives` and `negatives`, each sorted ascending.

    The curve is subsampled to at most `max_points` thresholds from each array. The retained points
    and the areas are exact.
    """
    thresholds = select_thresholds(positives, negatives, max_points)[::-1]
    u_statistic = precision_sum = 0.0
    for start in range(0, len(positives), _CHUNK_SIZE):
        scores = positives[start : start + _CHUNK_SIZE]
        # Both are sorted, so only the negatives in this chunk's range need searching.
        offset = np.searchsorted(negatives, scores[0])
        overlapping = negatives[offset : np.searchsorted(negatives, scores[-1], "right")]
        starts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))
        distinct, tie_counts = scores[starts], np.diff(starts, append=len(scores))
        below = offset + np.searchsorted(overlapping, distinct, "left")
        at_or_below = offset + np.searchsorted(overlapping, distinct, "right")
        true_positives = len(positives) - start - starts
        true_positives[0] = len(positives) - np.searchsorted(positives, scores[0])
        u_statistic += float((tie_counts * (below + at_or_below)).sum()) / 2
        predicted = true_positives + len(negatives) - below
        precision_sum += float((tie_counts * true_positives / predicted).sum())
    return ThresholdCurve(
        thresholds,
        len(positives) - np.searchsorted(positives, thresholds),
        len(negatives) - np.searchsorted(negatives, thresholds),
        float(compute_ratio(u_statistic, len(positives) * len(negatives))),
        float(compute_ratio(precision_sum, len(positives))),
    )


def compute_weighted_curve(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> ThresholdCurve:
    """Compute the curve, at every distinct score, of samples that count with their `weights`."""
    thresholds, bins = np.unique(scores, return_inverse=True)
    sides = [np.bincount(bins, weights * mask) for mask in (is_positive, ~is_positive)]
    return ThresholdCurve(
        thresholds[::-1],
        sides[0][::-1].cumsum(),
        sides[1][::-1].cumsum(),
        float(compute_binned_auc(*sides)),
        float(compute_binned_average_precision(*sides)) if len(scores) else np.nan,
    )


def select_thresholds(positives: np.ndarray, negatives: np.ndarray, max_points: int) -> np.ndarray:
    """Return distinct scores in ascending order, at up to `max_points` ranks of each array.

    Half of the ranks are linearly spaced. The others are log-spaced from the highest score, where
    precision changes fastest.
    """
    samples = []
    for scores in (positives, negatives):
        if len(scores) > max_points:
            linear_ranks = np.linspace(0, len(scores) - 1, max_points // 2)
            log_ranks = len(scores) - np.geomspace(1, len(scores), max_points // 2)
            scores = scores[np.append(linear_ranks, log_ranks).astype(np.int64)]
        samples.append(scores)
    return np.union1d(*samples)


def compute_binned_auc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Compute ROC AUC from score histograms, with ascending bins along the last axis."""
    u_statistic = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=-1)
    return compute_ratio(u_statistic, positives.sum(axis=-1) * negatives.sum(axis=-1))


def compute_binned_average_precision(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Compute average precision from score histograms, as for `compute_binned_auc`."""
    true_positives = positives[..., ::-1].cumsum(axis=-1)
    predicted = (positives + negatives)[..., ::-1].cumsum(axis=-1)
    precision_sum = (positives[..., ::-1] * true_positives / (predicted + (predicted == 0))).sum(
        axis=-1
    )
    return compute_ratio(precision_sum, true_positives[..., -1])
