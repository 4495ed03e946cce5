import numpy as np
import pytest
from scipy.stats import t

from explorer.stats.jackknife import compute_t_interval
from explorer.stats.multiple_testing import (
    apply_holm_correction,
    compute_bonferroni_factors,
    compute_significant_signs,
)


def test_holm_steps_down_and_ignores_nan():
    p_values = np.array([[0.01, np.nan, 0.04], [0.03, 0.005, np.nan]])
    assert apply_holm_correction(p_values) == pytest.approx(
        np.array([[3, np.nan, 6], [6, 2, np.nan]]) / 100, nan_ok=True
    )
    assert apply_holm_correction(np.array([0.01, 0.5]), untested_count=3) == pytest.approx(
        [0.05, 1]
    )


def test_significant_signs_apply_holm_correction():
    values = t.isf(np.array([0.03, 0.001, 0.9, 1e-9]) / 2, 19) * [1, -1, 1, 1]
    differences = compute_t_interval(
        values, np.ones(4), np.array([20, 20, 20, 3]), (-np.inf, np.inf)
    )
    assert compute_significant_signs(differences[:1]).tolist() == [1]
    assert compute_significant_signs(differences).tolist() == [0, -1, 0, 0]


@pytest.mark.parametrize(
    "test_counts", [{"a": 4, "b": 100, "pairs": 10**6}, {"pairs": 9}, {"a": 3, "b": 0}]
)
def test_bonferroni_weights_sum_to_one(test_counts):
    factors = compute_bonferroni_factors(test_counts, {"pairs": 0.2})
    assert sum(test_counts[group] / factor for group, factor in factors.items()) == pytest.approx(1)
