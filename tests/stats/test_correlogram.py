import numpy as np
import pytest

from explorer.stats.correlogram import Correlogram, count_lag_pairs, generate_lags


def compute_correlogram(is_error, is_labelled=None):
    lags = generate_lags(is_error.shape)
    is_labelled = np.ones_like(is_error) if is_labelled is None else is_labelled
    return Correlogram.from_pair_counts(lags, count_lag_pairs(is_error, is_labelled, lags))


def test_correlation_matches_pearson_on_labelled_pairs():
    rng = np.random.default_rng(0)
    is_error = np.kron(rng.random((8, 10)) < 0.3, np.ones((3, 3), bool))
    is_labelled = rng.random(is_error.shape) < 0.8
    correlogram = compute_correlogram(is_error, is_labelled)
    values = np.where(is_labelled, is_error, np.nan)
    assert correlogram.lags[[0, -1]].tolist() == [1, 15]
    for lag, correlation in zip(correlogram.lags, correlogram.correlation, strict=True):
        pairs = np.hstack(
            [[image[lag:].ravel(), image[:-lag].ravel()] for image in (values, values.T)]
        )
        pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
        assert correlation == pytest.approx(np.corrcoef(np.hstack([pairs, pairs[::-1]]))[0, 1])


@pytest.mark.parametrize("patch_size", [1, 5])
def test_correlation_range_equals_patch_size(patch_size):
    errors = np.random.default_rng(0).random((100, 100)) < 0.3
    correlogram = compute_correlogram(np.kron(errors, np.ones((patch_size, patch_size), bool)))
    assert (correlogram.correlation_range, correlogram.block_size) == (patch_size, 4 * patch_size)
    assert f"at least {4 * patch_size} px" in correlogram.advice


def test_no_block_size_without_correlation_range():
    assert "no correlogram" in compute_correlogram(np.zeros((9, 9), bool)).advice
    long_range = Correlogram(np.array([1, 2]), np.array([0.9, 0.4]))
    assert long_range.block_size is None
    assert "still correlated (0.40) at 2 px" in long_range.advice
