import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from explorer.stats import jackknife
from explorer.stats.taper import Taper

ROWS, COLUMNS = np.divmod(np.arange(256), 16)
TILE_TO_BLOCK = ROWS // 4 * 4 + COLUMNS // 4
TAPER = Taper.from_positions(
    [("", x + 0.5, y + 0.5) for y, x in zip(ROWS, COLUMNS, strict=True)], 4, TILE_TO_BLOCK
)


def test_weights_are_cosines_clamped_at_scene_edge():
    offsets = (np.clip(np.arange(16) + 0.5, 2, 14) - np.array([[2], [6], [10], [14]])) / 4
    weights = np.cos(np.clip(offsets, -1, 1) * np.pi / 2)
    assert TAPER.sum_by_block(np.eye(256)) == pytest.approx(np.kron(weights, weights), abs=1e-3)


def test_isolated_tiles_have_unit_weight():
    taper = Taper.from_positions([("a", 1.5, 1.5), None, ("b", 2.5, 1.5)], 2, np.arange(3))
    assert np.array_equal(taper.sum_by_block(np.eye(3)), np.eye(3))
    assert taper.degrees_of_freedom_fraction == 1


@pytest.mark.parametrize("sigma", [0, 0.7])
def test_intervals_cover_mean_of_correlated_field(sigma):
    noise = np.random.default_rng(0).normal(size=(24, 24, 4000))
    values = gaussian_filter(noise, (sigma, sigma, 0))[4:-4, 4:-4].reshape(256, -1)
    membership, ones = np.eye(16)[:, TILE_TO_BLOCK], np.ones((256, 1))

    def compute_coverage(get_deleted_counts, degrees_of_freedom_fraction):
        sums, sizes = (
            jackknife.compute_replicates(membership @ x, get_deleted_counts(x))
            for x in (values, ones)
        )
        blocks = jackknife.compute_effective_blocks(
            membership @ ones, jackknife.BlockDependence(degrees_of_freedom_fraction)
        )
        mean = jackknife.compute_t_interval(
            sums[0] / 256, jackknife.compute_variance(sums / sizes), blocks, (-9, 9)
        )
        return 1 - mean.significant.mean()

    assert 0.93 <= compute_coverage(TAPER.sum_by_block, TAPER.degrees_of_freedom_fraction) <= 0.97
    assert (compute_coverage(lambda _: None, 1) < 0.92) == (sigma > 0)
