import numpy as np
import pytest
from scipy import stats

from explorer.stats import jackknife


def test_t_quantile_matches_scipy():
    blocks = np.array([5, 5.5, 8, 20, 1000])
    assert jackknife.compute_t_quantile(blocks) == pytest.approx(
        stats.t.ppf(0.975, blocks - 1), abs=1e-3
    )
    assert np.isnan(jackknife.compute_t_quantile(np.array(4.99)))


def test_interval_of_mean_matches_t_interval():
    values = np.random.default_rng(0).normal(size=12)
    means = jackknife.compute_replicates(values) / jackknife.compute_replicates(np.ones(12))
    estimate = jackknife.compute_t_interval(
        means[0], jackknife.compute_variance(means), np.array(12), (-9, 9)
    )
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-4)


def test_wilson_interval_matches_scipy_for_independent_samples():
    estimate = jackknife.compute_wilson_interval(
        np.array(0.9), np.array(0.9 * 0.1 / 50), np.array(1e9)
    )
    expected = stats.binomtest(45, 50).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_wilson_interval_has_positive_width_at_zero_and_one():
    estimate = jackknife.compute_wilson_interval(
        np.array([1.0, 0.0]), np.zeros(2), np.array([20, 20])
    )
    assert 0.7 < estimate.low[0] < 0.9 and estimate.high[0] == 1
    assert estimate.low[1] == 0 and estimate.high[1] == pytest.approx(1 - estimate.low[0])


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([7, 7, 7, 0], 3), ([3, 1], 1.6), ([0, 0], 0), ([2**40, 2**40], 2)],
)
def test_effective_blocks(weights, expected):
    assert jackknife.compute_effective_blocks(np.array(weights)) == pytest.approx(expected)


def test_insufficient_block_count_is_rounded_down():
    assert (
        jackknife.format_insufficient_blocks(4.97) == "only 4.9 effective blocks, and 5 are needed"
    )


def test_disjoint_groups_use_welch_degrees_of_freedom():
    true_positives = np.random.default_rng(0).integers(300, 700, 20)
    groups = [np.arange(20) < 10, np.arange(20) >= 10]

    def compute_quantile(*groups):
        counts = [(true_positives * group, 1000 * group) for group in groups]
        proportions = [
            jackknife.compute_replicates(successes) / jackknife.compute_replicates(support)
            for successes, support in counts
        ]
        estimate, variance = jackknife.estimate_difference(
            proportions[0], proportions[1] / 2, *(support for _, support in counts)
        )
        assert estimate.blocks == 10
        return (estimate.high - estimate.value) / np.sqrt(variance)

    assert compute_quantile(*groups) == pytest.approx(2.093, abs=1e-3)
    assert compute_quantile(groups[0], groups[0]) == pytest.approx(2.262, abs=1e-3)
