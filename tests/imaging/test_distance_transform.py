import numpy as np
import pytest
from support.boundary_oracle import RANDOM_LABEL_CASES, compute_distance_to, make_random_labels

from explorer.core.labels import NO_LABEL
from explorer.imaging.distance_transform import compute_boundary_distance


@pytest.mark.parametrize(("seed", "class_count", "shape"), RANDOM_LABEL_CASES)
@pytest.mark.parametrize("unlabelled_fraction", [0, 0.9])
def test_distances_match_scipy(seed, class_count, shape, unlabelled_fraction):
    truth, _ = make_random_labels(seed, class_count, shape)
    truth[np.random.default_rng(seed).random(shape) < unlabelled_fraction] = NO_LABEL
    expected = np.full(shape, np.nan, np.float32)
    for code in set(np.unique(truth)) - {NO_LABEL}:
        mask = truth == code
        expected[mask] = compute_distance_to(~mask & (truth != NO_LABEL))[mask]
    expected[np.isinf(expected)] = np.nan
    np.testing.assert_array_equal(compute_boundary_distance(truth), expected)


def test_tile_edge_and_unlabelled_area_are_not_boundaries():
    truth = np.zeros((5, 5), np.int32)
    truth[2, 2] = NO_LABEL
    assert np.isnan(compute_boundary_distance(truth)).all()
