import numpy as np
import pytest

from explorer.stats import disagreement
from explorer.stats.metrics import compute_accuracy


def test_metrics_of_congalton_matrix():
    matrix = np.array([[65, 4, 22, 24], [6, 81, 5, 8], [0, 11, 85, 19], [4, 7, 3, 90]]).T
    assert compute_accuracy(matrix) == 321 / 434
    assert disagreement.compute_kappa(matrix) == pytest.approx(0.653516, abs=5e-7)
    assert disagreement.compute_quantity_disagreement(matrix) == pytest.approx(40 / 434)
    assert disagreement.compute_allocation_disagreement(matrix) == pytest.approx(73 / 434)
    assert disagreement.compute_class_quantity_disagreement(matrix).sum() == pytest.approx(80 / 434)


@pytest.mark.parametrize(("scale", "dtype"), [(10_000, np.int32), (10**12, np.int64)])
def test_kappa_does_not_overflow(scale, dtype):
    matrix = np.array([[4, 1], [1, 4]], dtype) * scale
    assert disagreement.compute_kappa(matrix) == pytest.approx(0.6)


def test_unpredicted_pixels_are_quantity_disagreement():
    matrix = np.array([[5, 1, 2], [1, 3, 0]])
    assert (
        disagreement.compute_quantity_disagreement(matrix)
        == disagreement.compute_allocation_disagreement(matrix)
        == 2 / 12
    )
