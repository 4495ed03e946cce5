"""Per-segment statistics of one image. Segment labels run from 0 to n − 1."""

import numpy as np

from explorer.stats.metrics import compute_ratio


def compute_class_histograms(
    segments: np.ndarray, class_indices: np.ndarray, class_count: int
) -> np.ndarray:
    """Return pixel counts of shape (segments, class_count). The index `class_count` is ignored."""
    bin_count = class_count + 1
    bins = segments.ravel().astype(np.int64) * bin_count + class_indices.ravel()
    size = (int(segments.max(initial=-1)) + 1) * bin_count
    return np.bincount(bins, minlength=size).reshape(-1, bin_count)[:, :class_count]


def find_majority_class(counts: np.ndarray) -> np.ndarray:
    """Return each histogram's mode: the lowest index in a tie, or the class count if empty."""
    return np.where(counts.any(axis=1), counts.argmax(axis=1), counts.shape[1])


def compute_segment_moments(
    segments: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's mean and standard deviation over finite `values`; NaN if none."""
    segment_count, is_finite = int(segments.max()) + 1, np.isfinite(values)
    labels, values = segments[is_finite].astype(np.intp), values[is_finite].astype(np.float64)
    counts = np.bincount(labels, minlength=segment_count)
    means = compute_ratio(np.bincount(labels, values, segment_count), counts)
    sums_of_squares = np.bincount(labels, (values - means[labels]) ** 2, segment_count)
    return means, np.sqrt(compute_ratio(sums_of_squares, counts))


def compute_shape_metrics(segments: np.ndarray) -> dict[str, np.ndarray]:
    """Compute each segment's area (pixels), perimeter (pixel edges), squareness and elongation.

    Squareness is 16 × area / perimeter². Elongation is the axis ratio of the ellipse with the
    segment's second moments, which for a rectangle is length / width. Both are 1 for a square.
    """
    labels = segments.ravel()
    area = np.bincount(labels)
    interior_edges = (
        segments[1:][segments[1:] == segments[:-1]],
        segments[:, 1:][segments[:, 1:] == segments[:, :-1]],
    )
    perimeter = 4 * area - 2 * np.bincount(np.concatenate(interior_edges), minlength=len(area))
    y, x = (
        coordinates - compute_ratio(np.bincount(labels, coordinates), area)[labels]
        for coordinates in np.indices(segments.shape).reshape(2, -1)
    )
    yy, xx, xy = (compute_ratio(np.bincount(labels, term), area) for term in (y * y, x * x, x * y))
    # The covariance has eigenvalues mean ± radius. A pixel is a unit square, of variance 1/12.
    mean, radius = (xx + yy) / 2 + 1 / 12, np.hypot((xx - yy) / 2, xy)
    return {
        "area": area,
        "perimeter": perimeter,
        "squareness": compute_ratio(16 * area, perimeter**2),
        "elongation": np.sqrt((mean + radius) / (mean - radius)),
    }
