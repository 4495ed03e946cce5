import numpy as np
import pytest
from scipy import ndimage
from support.boundary_oracle import EIGHT_CONNECTIVITY, RANDOM_LABEL_CASES, make_random_labels

from explorer.core.labels import NO_LABEL
from explorer.imaging.connected_components import label_components


@pytest.mark.parametrize(("seed", "class_count", "shape"), RANDOM_LABEL_CASES)
@pytest.mark.parametrize("unlabelled_fraction", [0, 0.9])
def test_component_sizes_match_scipy(seed, class_count, shape, unlabelled_fraction):
    truth, _ = make_random_labels(seed, class_count, shape)
    truth[np.random.default_rng(seed).random(shape) < unlabelled_fraction] = NO_LABEL
    expected = np.zeros(shape)
    for code in set(np.unique(truth)) - {NO_LABEL}:
        mask = truth == code
        labels = ndimage.label(mask, EIGHT_CONNECTIVITY)[0]
        expected[mask] = np.bincount(labels.ravel())[labels[mask]]
    components = label_components(truth)
    np.testing.assert_array_equal(components.map_values(components.sizes), expected)


@pytest.mark.parametrize("order", ["C", "F"])
def test_labels_are_in_row_major_order_and_only_no_label_is_background(order):
    codes = np.array([[0, 0, 7], [-1, NO_LABEL, 0], [-1, 7, 7]], order=order)
    components = label_components(codes)
    assert components.labels.tolist() == [[1, 1, 2], [3, 0, 1], [3, 4, 4]]
    assert components.sizes.tolist() == [0, 3, 1, 2, 2]


def test_peak_is_first_maximum_of_each_component():
    components = label_components(np.array([[5, 5, 5, NO_LABEL, 6, 6]]))
    values = np.array([[1.0, 2, 2, 9, -3, -4]])
    assert components.find_peak_indices(values).tolist() == [1, 4]
