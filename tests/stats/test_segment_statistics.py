import numpy as np
import pytest

from explorer.stats.segment_statistics import (
    compute_class_histograms,
    compute_segment_moments,
    compute_shape_metrics,
    find_majority_class,
)


def test_histograms_and_moments_match_per_segment_loop():
    rng = np.random.default_rng(0)
    segments, classes = rng.integers(9, size=(20, 20)), rng.integers(4, size=(20, 20))
    values = np.where(classes == 3, np.nan, 1e6 + rng.random((20, 20)))
    counts = compute_class_histograms(segments, classes, 3)
    means, stds = compute_segment_moments(segments, values)
    for segment in range(9):
        inside = segments == segment
        assert counts[segment].tolist() == [(classes[inside] == index).sum() for index in range(3)]
        assert means[segment] == pytest.approx(np.nanmean(values[inside]), rel=1e-12)
        assert stds[segment] == pytest.approx(np.nanstd(values[inside]))


def test_majority_class_of_tied_and_empty_histograms():
    assert find_majority_class(np.array([[0, 2, 2], [0, 0, 0], [1, 0, 3]])).tolist() == [1, 3, 2]


def test_shape_metrics_of_square_and_rectangle():
    metrics = compute_shape_metrics(np.repeat([[0] * 2 + [1] * 8], 2, axis=0))
    assert metrics["area"].tolist() == [4, 16]
    assert metrics["perimeter"].tolist() == [8, 20]
    assert metrics["squareness"] == pytest.approx([1, 0.64])
    assert metrics["elongation"] == pytest.approx([1, 4])
