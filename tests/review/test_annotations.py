import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from support.export_data import SHAPE

from explorer.core.errors import InputError
from explorer.review.annotations import Annotation, Review, ReviewRegion, SavedSelection

ANNOTATION = {
    "tile": "a",
    "labels": 7,
    "runs": "2 3",
    "verdict": "unsure",
    "note": "n",
    "model": "net",
    "time": "t",
}
SELECTION = {"name": "s", "where": "truth == 3", "dataset": "d", "labels": "ab"}
DOCUMENT = json.loads(Review().to_bytes()) | {"marks": [ANNOTATION], "selections": [SELECTION]}


def replace_annotation(**changes):
    return {"marks": [ANNOTATION, ANNOTATION | changes]}


@pytest.fixture(scope="module")
def engine(sample):
    return sample.create_engine()


@given(mask=arrays(bool, SHAPE).filter(np.any))
def test_region_round_trips_mask(engine, mask):
    region = ReviewRegion.from_mask(engine, "tile_1", mask)
    assert np.array_equal(region.to_mask(engine), mask)
    assert region.count_pixels(engine) == mask.sum()


def test_json_keys_round_trip():
    review = Review.from_bytes(json.dumps(DOCUMENT).encode(), "r.json")
    region = ReviewRegion("a", 7, "2 3")
    assert review.annotations == {region.key: Annotation(region, "unsure", "n", "net", "t")}
    assert review.selections == {"s": SavedSelection("s", "truth == 3", "d", "ab")}
    assert json.loads(review.to_bytes()) == DOCUMENT


def test_undecodable_tile_name_round_trips():
    review = Review().with_annotation(Annotation(ReviewRegion("caf\udce9", 0), "unsure"))
    assert Review.from_bytes(review.to_bytes(), "r.json") == review


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "other"}, "not a review list"),
        ({"version": "1"}, "version: must be a valid integer, got '1'"),
        ({"version": 0}, "version: must be greater than 0, got 0"),
        ({"version": 2, "marks": None}, "has version 2"),
        ({"marks": None}, "marks: must be a valid list, got None"),
        ({"marks": [3]}, "marks[0]: must be an object, got 3"),
        ({"marks": [{"tile": "a"}]}, "marks[0].labels is missing"),
        (replace_annotation(note=3), "marks[1].note: must be a valid string, got 3"),
        (replace_annotation(labels="7"), "marks[1].labels: must be a valid integer, got '7'"),
        (replace_annotation(verdict="fine"), "model_error, label_error, unsure, got 'fine'"),
        (replace_annotation(note="x" * 2001), "at most 2,000 characters, got 2,001"),
        *(
            (replace_annotation(runs=runs), "marks[1].runs: must be pairs of run lengths")
            for runs in ("5", " ", "1 0", "-1 2", "a b", "0 99999999999")
        ),
        ({"selections": [SELECTION | {"name": ""}]}, "a name of 1 to 200 characters, got 0"),
    ],
)
def test_invalid_document_error_names_key_and_value(changes, message):
    with pytest.raises(InputError, match=r"^r\.json: ") as error:
        Review.from_bytes(json.dumps(DOCUMENT | changes).encode(), "r.json")
    assert message in str(error.value)
