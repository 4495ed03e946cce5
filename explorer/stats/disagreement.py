"""Kappa (Cohen 1960), and quantity and allocation disagreement (Pontius and Millones 2011).

Unpredicted pixels form an additional category with zero support. Disagreements are proportions of
all samples.
"""

import numpy as np

from explorer.stats.metrics import (
    ClassCounts,
    ConfusionCounts,
    compute_accuracy,
    compute_ratio,
    to_class_counts,
)


def compute_kappa(counts: ConfusionCounts) -> np.ndarray:
    counts = to_class_counts(counts)
    # Normalize before multiplying: a product of two counts can overflow int64.
    products = _to_proportion(counts.support, counts) * _to_proportion(counts.predicted, counts)
    chance_agreement = products.sum(axis=-1)
    return compute_ratio(compute_accuracy(counts) - chance_agreement, 1 - chance_agreement)


def compute_class_quantity_disagreement(counts: ConfusionCounts) -> np.ndarray:
    """Compute each class's absolute difference between its true and predicted proportions."""
    counts = to_class_counts(counts)
    return _to_proportion(np.abs(counts.support - counts.predicted), counts)


def compute_class_allocation_disagreement(counts: ConfusionCounts) -> np.ndarray:
    """Compute each class's proportion of paired omission and commission errors."""
    counts = to_class_counts(counts)
    pair_counts = np.minimum(counts.support, counts.predicted) - counts.true_positives
    return _to_proportion(2 * pair_counts, counts)


def compute_allocation_disagreement(counts: ConfusionCounts) -> np.ndarray:
    # Halved, because each error counts towards two classes.
    return compute_class_allocation_disagreement(counts).sum(axis=-1) / 2


def compute_quantity_disagreement(counts: ConfusionCounts) -> np.ndarray:
    counts = to_class_counts(counts)
    return _to_proportion(np.maximum(counts.support - counts.predicted, 0), counts).sum(axis=-1)


def _to_proportion(values: np.ndarray, counts: ClassCounts) -> np.ndarray:
    return compute_ratio(values, counts.support.sum(axis=-1, keepdims=True))
