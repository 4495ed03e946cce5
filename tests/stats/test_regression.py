import numpy as np
import pytest

from explorer.stats.contrast import RecallCounts
from explorer.stats.regression import compute_chi_square, estimate_adjusted_effects


def fit_from_samples(correct, covariates, candidates):
    """Fit from per-sample arrays of shape (blocks, samples[, conditions])."""
    design = np.dstack([np.ones_like(correct), covariates]).astype(int)
    candidates = candidates.astype(int)

    def count_outcomes(conditions):
        return RecallCounts(np.einsum("bs,bsc->bc", correct, conditions), conditions.sum(axis=1))

    def count_overlaps(conditions):
        return np.einsum("bsc,bsh->bch", conditions, design)

    return estimate_adjusted_effects(
        count_outcomes(design),
        count_overlaps(design),
        count_outcomes(candidates),
        count_overlaps(candidates),
    )


def fit_gls(correct, conditions):
    """Return the first condition's slope and sum of squares, by the textbook GLS formula.

    The variance of a block's random effect equals that of its sample mean.
    """
    sample_count = correct.shape[1]
    weights = np.kron(np.eye(len(correct)), np.linalg.inv(np.eye(sample_count) + 1 / sample_count))
    design = np.dstack([conditions, np.ones_like(correct)]).reshape(correct.size, -1)
    covariance = np.linalg.inv(design.T @ weights @ design)
    slope = (covariance @ design.T @ weights @ correct.ravel())[0]
    return slope, slope**2 / covariance[0, 0]


def test_adjusted_effects_match_gls():
    rng = np.random.default_rng(0)
    shape = 30, 80
    covariates = rng.random((*shape, 2)) < 0.4
    proxy, cause = covariates[..., 0] ^ (rng.random(shape) < 0.2), rng.random(shape) < 0.3
    correct = (rng.random(shape) < 0.9 - 0.3 * covariates[..., 0] - 0.2 * cause).astype(int)
    result = fit_from_samples(correct, covariates, np.dstack([proxy, cause]))
    for index, candidate in enumerate((proxy, cause)):
        expected = fit_gls(correct, np.dstack([candidate, covariates]))
        assert (result.difference[index], result.explained_variance[index]) == pytest.approx(
            expected, abs=1e-4
        )
    assert result.difference == pytest.approx([0, -0.2], abs=0.04)
    assert result.p_value[1] < 1e-6


def test_chi_square_is_gls_sum_of_squares_over_block_variance():
    rng = np.random.default_rng(0)
    inside = rng.random((20, 50)) < rng.random((20, 1))
    correct = (rng.random((20, 50)) < 0.9 - 0.3 * inside).astype(int)
    chi_square = compute_chi_square(
        RecallCounts((correct * inside).sum(axis=1), inside.sum(axis=1)),
        RecallCounts(correct.sum(axis=1), np.full(20, 50)),
    )
    error_variance = 50 * correct.mean(axis=1).var(ddof=1) / 2
    assert chi_square == pytest.approx(fit_gls(correct, inside)[1] / error_variance)


def test_proxy_has_nominal_type_one_error_rate():
    rng = np.random.default_rng(0)
    covariates = rng.random((30, 100, 1)) < 0.4
    proxies = covariates ^ (rng.random((30, 100, 1000)) < 0.2)
    correct = (rng.random((30, 100)) < 0.9 - 0.3 * covariates[..., 0]).astype(int)
    assert np.mean(fit_from_samples(correct, covariates, proxies).p_value < 0.05) == pytest.approx(
        0.05, abs=0.02
    )


def test_collinear_candidate_is_nan():
    rng = np.random.default_rng(1)
    covariates = rng.random((10, 50, 1)) < 0.5
    result = fit_from_samples(
        rng.integers(2, size=(10, 50)), covariates, np.dstack([covariates, ~covariates])
    )
    assert np.isnan(result.difference).all() and np.isnan(result.p_value).all()
