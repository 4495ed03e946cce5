import numpy as np
import pytest
from scipy.spatial.distance import cdist

from explorer.stats import jackknife
from explorer.stats.taper import Taper
from explorer.stats.variance_inflation import VarianceInflation

COORDINATES = np.indices((8, 8)).reshape(2, -1).T
POSITIONS = [("", x, y) for y, x in COORDINATES]
BLOCK_MEMBERSHIP = np.eye(16)[:, COORDINATES[:, 0] // 2 * 4 + COORDINATES[:, 1] // 2]
SIZES = np.random.default_rng(0).integers(1, 6, 64).astype(float)
TAPER = Taper.from_positions(
    [("", x + 0.5, y + 0.5) for y, x in COORDINATES], 2, BLOCK_MEMBERSHIP.argmax(axis=0)
)
INFLATION = VarianceInflation.from_positions(POSITIONS, SIZES, TAPER.sum_by_block(np.diag(SIZES)))
DEPENDENCE = jackknife.BlockDependence(TAPER.degrees_of_freedom_fraction, INFLATION)


def simulate_mean_replicates(correlation, run_count=20_000):
    cholesky_factor = np.linalg.cholesky(correlation ** cdist(COORDINATES, COORDINATES))
    totals = SIZES[:, None] * (
        cholesky_factor @ np.random.default_rng(1).normal(size=(64, run_count))
    )
    sums, sizes = (
        jackknife.compute_replicates(
            BLOCK_MEMBERSHIP @ values, np.concatenate([TAPER.sum_by_block(values), values])
        )
        for values in (totals, SIZES[:, None])
    )
    return sums / sizes


@pytest.mark.parametrize("step", [0, 2, 4])
def test_analytic_factors_match_simulation(step):
    replicates = simulate_mean_replicates(step / 10)
    variance_ratio = replicates[0].var() / jackknife.compute_variance(replicates[:17]).mean()
    assert INFLATION.inflation_factors[step] == pytest.approx(max(variance_ratio, 1), rel=0.03)
    deviations, (first, second) = (
        replicates[17:] - replicates[0],
        np.nonzero(cdist(COORDINATES, COORDINATES) == 1),
    )
    correlation = (deviations[first] * deviations[second]).mean() / (deviations**2).mean()
    assert INFLATION.expected_correlations[step] == pytest.approx(correlation, abs=0.01)


def test_independent_subblocks_have_nominal_coverage():
    replicates = simulate_mean_replicates(0)
    blocks = jackknife.compute_effective_blocks(BLOCK_MEMBERSHIP @ SIZES, DEPENDENCE)
    mean = jackknife.compute_t_interval(
        replicates[0], jackknife.compute_variance(replicates, DEPENDENCE), blocks, (-9, 9)
    )
    assert 0.93 <= 1 - mean.significant.mean() <= 0.97


def test_inflation_corrects_underestimated_variance():
    replicates = simulate_mean_replicates(0.3)
    uncorrected = jackknife.compute_variance(replicates[:17])
    corrected = jackknife.compute_variance(replicates, DEPENDENCE)
    true_variance = replicates[0].var()
    # The factor is convex in a noisy correlation estimate, so it is biased upward.
    assert uncorrected.mean() < 0.7 * true_variance
    assert true_variance < corrected.mean() < 1.1 * true_variance


def test_factor_is_computed_per_statistic():
    trend, checkerboard = COORDINATES[:, 0] - 3.5, COORDINATES.sum(axis=1) % 2 - 0.5
    deviations = np.column_stack([trend, checkerboard, np.zeros(64), np.full(64, np.nan)])
    trend_factor, *other_factors = INFLATION.compute_factor(deviations)
    assert trend_factor == INFLATION.inflation_factors[-1] > 1.9
    assert other_factors == [INFLATION.inflation_factors[0]] * 3


@pytest.mark.parametrize(
    "positions",
    [
        [("", 2 * x, 2 * y) for _, x, y in POSITIONS],
        [(grid, x, y) for grid, (_, x, y) in enumerate(POSITIONS)],
        POSITIONS[:4] + [None] * 60,
    ],
)
def test_no_inflation_with_few_adjacent_subblocks(positions):
    assert VarianceInflation.from_positions(positions, SIZES, BLOCK_MEMBERSHIP * SIZES) is None
