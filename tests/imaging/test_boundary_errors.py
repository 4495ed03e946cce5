import numpy as np
import pytest
from support import boundary_oracle as oracle
from support.boundary_oracle import RANDOM_LABEL_CASES, make_box_labels, make_random_labels

from explorer.core.labels import NO_LABEL
from explorer.imaging.boundary_errors import BoundaryErrorAnalysis

SQUARE = make_box_labels((8, 18), (8, 18))


@pytest.mark.parametrize(
    ("truth", "pred", "expected_negatives", "expected_positives"),
    [
        (SQUARE, make_box_labels((8, 18), (9, 19)), [90, 10, 0, 0], [90, 10, 0, 0]),
        (SQUARE, make_box_labels((24, 28), (24, 28)), [0, 0, 0, 100], [0, 0, 0, 16]),
        (
            make_box_labels((8, 18), (4, 28)),
            make_box_labels((8, 18), (4, 16)),
            [120, 30, 90, 0],
            [120, 0, 0, 0],
        ),
        (SQUARE, SQUARE - make_box_labels((12, 14), (12, 14)), [96, 0, 4, 0], [96, 0, 0, 0]),
    ],
)
def test_error_category_counts_of_rectangles(truth, pred, expected_negatives, expected_positives):
    analysis = BoundaryErrorAnalysis(truth, pred, width=2)
    assert (
        np.bincount(analysis.classify_false_negatives()[truth == 1], minlength=4).tolist()
        == expected_negatives
    )
    assert (
        np.bincount(analysis.classify_false_positives()[pred == 1], minlength=4).tolist()
        == expected_positives
    )


@pytest.mark.parametrize(("seed", "class_count", "shape"), RANDOM_LABEL_CASES)
@pytest.mark.parametrize("width", [1, 3, 6])
def test_categories_and_bands_match_oracle(seed, class_count, shape, width):
    truth, pred = make_random_labels(seed, class_count, shape)
    labelled = truth != NO_LABEL
    predicted = labelled & (pred != NO_LABEL)
    analysis = BoundaryErrorAnalysis(truth, pred, width)
    expected_negatives, expected_positives = oracle.classify_error_types(truth, pred, width)
    np.testing.assert_array_equal(
        analysis.classify_false_negatives()[labelled], expected_negatives[labelled]
    )
    np.testing.assert_array_equal(
        analysis.classify_false_positives()[predicted], expected_positives[predicted]
    )
    for bands, codes in zip(analysis.compute_boundary_bands(), (truth, pred), strict=True):
        for code in set(np.unique(codes)) - {NO_LABEL}:
            mask = codes == code
            np.testing.assert_array_equal(
                bands & mask, oracle.compute_boundary_band(mask, labelled, width)
            )


def test_tile_edge_and_unlabelled_area_have_no_band():
    truth = np.zeros((5, 5), np.int32)
    truth[2, 2] = NO_LABEL
    assert not np.any(BoundaryErrorAnalysis(truth, truth, 1).compute_boundary_bands())
