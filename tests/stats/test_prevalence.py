import numpy as np
import pytest

from explorer.stats import metrics, prevalence

CLEAR = np.array([[450, 50], [200, 300]])
CLOUDY = np.array([[720, 180], [50, 50]])


def make_binary_matrix(positives, recall, false_positive_rate=0.05, total=10_000):
    negatives = total - positives
    false_positives, true_positives = (
        round(false_positive_rate * negatives),
        round(recall * positives),
    )
    return np.array(
        [
            [negatives - false_positives, false_positives],
            [positives - true_positives, true_positives],
        ]
    )


def test_detects_simpson_reversal():
    assert metrics.compute_recall(CLOUDY) - metrics.compute_recall(CLEAR) == pytest.approx(
        [-0.1, -0.1]
    )
    assert (metrics.compute_accuracy(CLEAR), metrics.compute_accuracy(CLOUDY)) == (0.75, 0.77)
    assert prevalence.detect_simpson_reversal(CLOUDY, CLEAR)
    assert prevalence.detect_simpson_reversal(CLEAR, CLOUDY)


@pytest.mark.parametrize(
    "other", [[[400, 100], [250, 250]], [[490, 10], [210, 290]], CLEAR, 0 * CLEAR]
)
def test_no_reversal(other):
    assert not prevalence.detect_simpson_reversal(np.array(other), CLEAR)


def test_detects_prevalence_effect():
    common, rare = make_binary_matrix(5000, 0.8), make_binary_matrix(500, 0.8)
    assert [metrics.compute_dice(matrix)[1] for matrix in (common, rare)] == pytest.approx(
        [0.865, 0.582], abs=5e-4
    )
    assert prevalence.compute_dice_at_prevalence(rare, common) == pytest.approx(
        metrics.compute_dice(common)
    )
    assert prevalence.detect_prevalence_effect(rare, common)[1]


def test_recall_difference_is_not_a_prevalence_effect():
    assert not prevalence.detect_prevalence_effect(
        make_binary_matrix(500, 0.4), make_binary_matrix(5000, 0.8)
    )[1]
    assert not prevalence.detect_prevalence_effect(
        make_binary_matrix(5000, 0.8), make_binary_matrix(5000, 0.8)
    ).any()
