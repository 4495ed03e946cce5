"""Reference boundary measures, implemented from their definitions with SciPy, class by class."""

import numpy as np
from scipy import ndimage

from explorer.core.labels import NO_LABEL

EIGHT_CONNECTIVITY = np.ones((3, 3), bool)
RANDOM_LABEL_CASES = [
    *((seed, class_count, (37, 29)) for seed in range(4) for class_count in (2, 3, 20)),
    (0, 3, (1, 40)),
    (1, 3, (40, 1)),
    (2, 3, (2, 3)),
    (3, 2, (1, 1)),
]
"""Arguments for `make_random_labels`."""


def make_box_labels(rows, columns, size=32):
    labels = np.zeros((size, size), np.int32)
    labels[slice(*rows), slice(*columns)] = 1
    return labels


def make_random_labels(seed, classes=3, shape=(37, 29)):
    """Return a truth with unlabelled holes, and a shifted, noisy prediction with gaps."""
    rng = np.random.default_rng(seed)

    def make_blobs(class_count):
        noise = rng.normal(size=(class_count, *shape))
        return ndimage.gaussian_filter(noise, (0, 2.5, 2.5)).argmax(axis=0).astype(np.int32)

    truth = make_blobs(classes) * 3
    pred = np.where(make_blobs(4) == 0, make_blobs(classes) * 3, np.roll(truth, 1, axis=1))
    pred[rng.random(shape) < 0.02] = 0
    truth[make_blobs(6) == 0] = NO_LABEL
    pred[make_blobs(12) == 0] = NO_LABEL
    return truth, pred


def compute_distance_to(mask):
    return ndimage.distance_transform_edt(~mask) if mask.any() else np.full(mask.shape, np.inf)


def _select_components(mask, *targets):
    """Return the components of `mask` that intersect every mask in `targets`."""
    labels = ndimage.label(mask, EIGHT_CONNECTIVITY)[0]
    return mask & np.all([np.isin(labels, labels[mask & target]) for target in targets], axis=0)


def classify_error_types(truth, pred, width):
    """Return the categories of false negatives and of false positives.

    The codes are 0 for correct, 1 for boundary, 2 for extent and 3 for segment.
    """
    labelled = truth != NO_LABEL
    categories = np.zeros((2, *truth.shape), int)
    for code in set(np.union1d(truth, pred)) - {NO_LABEL}:
        truth_mask, pred_mask = truth == code, pred == code
        true_positives, true_negatives = truth_mask & pred_mask, labelled & ~truth_mask & ~pred_mask
        positive_distance, negative_distance = (
            np.rint(compute_distance_to(true_positives)),
            np.rint(compute_distance_to(true_negatives)),
        )
        for category, mask in zip(categories, (truth_mask, pred_mask), strict=True):
            errors = mask & labelled & ~true_positives
            seeds = errors & (positive_distance <= width) & (negative_distance <= width)
            candidates = errors & (np.rint(compute_distance_to(seeds)) <= width)
            category[errors] = 3
            category[errors & _select_components(mask, true_positives)] = 2
            category[
                _select_components(candidates, positive_distance <= 1, negative_distance <= 1)
            ] = 1
    return categories


def compute_boundary_band(mask, labelled, width):
    interior = ndimage.binary_erosion(
        mask | ~labelled, EIGHT_CONNECTIVITY, iterations=width, border_value=1
    )
    return mask & labelled & ~interior
