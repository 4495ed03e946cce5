import numpy as np
import pytest
from sklearn import metrics
from support.oracle import compute_average_precision

from explorer.stats import curves


@pytest.mark.parametrize("digits", [0, 1, 6])
def test_areas_are_exact_with_chunks_ties_and_subsampling(digits, monkeypatch):
    monkeypatch.setattr(curves, "_CHUNK_SIZE", 37)
    rng = np.random.default_rng(digits)
    truth = rng.random(900) < 0.3
    scores = rng.normal(truth * 1.0).round(digits).astype(np.float32)
    curve = curves.compute_threshold_curve(
        np.sort(scores[truth]), np.sort(scores[~truth]), max_points=20
    )
    assert curve.auc == pytest.approx(metrics.roc_auc_score(truth, scores), abs=1e-12)
    expected = compute_average_precision(truth, scores)
    assert curve.average_precision == pytest.approx(expected, abs=1e-12)
    assert 2 <= len(curve.thresholds) <= 40
    assert curve.recall.tolist() == [
        (scores[truth] >= threshold).mean() for threshold in curve.thresholds
    ]

    levels, bin_indices = np.unique(scores, return_inverse=True)
    histograms = [np.bincount(bin_indices[mask], minlength=len(levels)) for mask in (truth, ~truth)]
    assert curves.compute_binned_auc(*histograms) == pytest.approx(curve.auc)
    assert curves.compute_binned_average_precision(*histograms) == pytest.approx(expected)
