import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from explorer.stats.serial_correlation import infer_row_length, rank_residual_error_rates


def test_type_one_error_rate_for_independent_tiles_sorted_by_class():
    rng, is_second_class = np.random.default_rng(0), np.arange(100) >= 50
    support = 100 * np.column_stack([~is_second_class, is_second_class])
    rates = ndtr(rng.normal(size=(1000, 100)) + is_second_class)
    rank_series = (rank_residual_error_rates(support * rate[:, None], support) for rate in rates)
    assert np.mean([infer_row_length(ranks) is not None for ranks in rank_series]) <= 0.05


def test_infers_row_length_of_correlated_scene():
    field = gaussian_filter(np.random.default_rng(0).normal(size=(30, 20)), 1)
    assert infer_row_length(field.ravel()) == 20


def test_no_row_length_without_errors_or_samples():
    zeros = np.zeros((100, 2), int)
    for support in (zeros + 5, zeros):
        assert infer_row_length(rank_residual_error_rates(zeros, support)) is None
