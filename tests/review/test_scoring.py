import pytest
from support.export_data import create_box_mask

from explorer.review.annotations import Annotation, Review, ReviewRegion
from explorer.review.scoring import score_without_label_errors


def test_overlapping_label_errors_are_excluded_once(sample):
    engine = sample.create_engine()
    first, second = create_box_mask((0, 10), (0, 12)), create_box_mask((5, 15), (6, 20))
    regions = (("tile_1", first), ("tile_1", second), ("tile_2", None), ("tile_2", first))
    annotations = [
        *(Annotation(ReviewRegion.from_mask(engine, *region), "label_error") for region in regions),
        Annotation(ReviewRegion.from_mask(engine, "tile_3"), "model_error"),
        Annotation(ReviewRegion("tile_4", labels=1), "label_error"),
    ]
    review = Review().merge_entries(annotations)
    scores = score_without_label_errors(engine, review, "cloudy_dates >= 1 and truth == 3")

    masks = sample.compute_masks(lambda truth, pred, cloudy: cloudy >= 1)
    total = sample.compute_matrix(masks)
    remaining = sample.compute_matrix(
        masks | {"tile_1": masks["tile_1"] & ~(first | second), "tile_2": False}
    )
    assert (scores.annotation_count, scores.excluded_count) == (4, total.sum() - remaining.sum())
    assert scores.unfiltered["accuracy"].value == pytest.approx(total.trace() / total.sum())
    dice = 2 * remaining.diagonal() / (remaining.sum(axis=1) + remaining.sum(axis=0)[:-1])
    assert scores.filtered["dice"].value == pytest.approx(dice)
