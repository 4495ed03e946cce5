import numpy as np
import pytest
from scipy.special import ndtr

from explorer.stats.contrast import RecallCounts, compute_recall_contrast, compute_split_gain


def make_counts(true_positives, support):
    return RecallCounts(*np.broadcast_arrays(np.array(true_positives), np.array(support)))


def test_single_outlier_block_is_not_significant():
    contrast = compute_recall_contrast(
        make_counts([0] + [9000] * 19, 10_000), make_counts([9000] * 20, 10_000)
    )
    assert contrast.difference.value == pytest.approx(-0.045)
    assert contrast.p_value > 0.2


def test_large_effect_is_significant_against_near_perfect_recall():
    inside = make_counts(np.random.default_rng(0).integers(400, 600, 20), 1000)
    assert compute_recall_contrast(inside, make_counts([990] + [1000] * 19, 1000)).p_value < 1e-10


def test_five_correct_samples_are_not_significant():
    inside = make_counts([1] * 5 + [0] * 100, [1] * 5 + [0] * 100)
    outside = make_counts([0] * 25 + [1] * 80, [0] * 5 + [1] * 100)
    assert compute_recall_contrast(inside, outside).p_value > 0.05


def test_tail_error_rate_is_controlled_for_skewed_blocks():
    rng = np.random.default_rng(0)
    support = rng.integers(1, 300, (200, 10_000))
    true_positives = np.rint(support * ndtr(rng.normal(1.8, 0.9, support.shape)))
    inside = rng.random(support.shape) < rng.uniform(0.1, 0.5, 10_000)
    contrast = compute_recall_contrast(
        make_counts(true_positives * inside, support * inside),
        make_counts(true_positives * ~inside, support * ~inside),
    )
    assert np.mean(contrast.p_value < 1e-3) < 5e-4


def test_split_gain_decreases_with_unaffected_samples():
    exact = compute_split_gain(make_counts(50, 100), make_counts(810, 900))
    padded = compute_split_gain(make_counts(230, 300), make_counts(630, 700))
    assert exact > 2 * padded > 0
