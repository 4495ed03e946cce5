import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.export_data import write_sample

from explorer.core.errors import InputError
from explorer.index.cache import get_index_directory
from explorer.review.annotations import Annotation, Review, ReviewRegion
from explorer.review.store import ReviewFile, get_review_file

VALID_JSON = (
    Review().with_annotation(Annotation(ReviewRegion("a", 0), "unsure")).to_bytes().decode()
)


@pytest.fixture
def review_file(tmp_path):
    return ReviewFile(tmp_path / "review.json")


def test_new_verdict_keeps_note(review_file):
    region = ReviewRegion("tile_1", 0)
    review_file.annotate_region(region, "net", note="Forêt?\n森")
    review_file.annotate_region(region, "net", "label_error")
    (annotation,) = ReviewFile(review_file.path).read().annotations.values()
    assert annotation.region == region
    assert (annotation.verdict, annotation.note) == ("label_error", "Forêt?\n森")


def test_concurrent_updates_are_all_stored(review_file):
    def annotate_tile(index):
        ReviewFile(review_file.path).annotate_region(ReviewRegion(f"tile {index}", 0), "net")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(annotate_tile, range(30)))
    assert len(review_file.read().annotations) == 30


def test_killed_writer_leaves_file_intact_and_unlocked(review_file):
    review_file.annotate_region(ReviewRegion("first", 0), "net", "unsure")
    script = (
        "import os, sys\n"
        "from explorer.review.store import ReviewFile, ReviewRegion\n"
        "os.fsync = lambda descriptor: os._exit(9)\n"
        "ReviewFile(sys.argv[1]).annotate_region(ReviewRegion('second', 0), 'net', 'unsure')"
    )
    process = subprocess.run([sys.executable, "-c", script, review_file.path], check=False)
    assert process.returncode == 9
    review_file.annotate_region(ReviewRegion("third", 0), "net", "unsure")
    tiles = [annotation.region.tile for annotation in review_file.read().annotations.values()]
    assert tiles == ["first", "third"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("my thesis", "not a review list", id="text"),
        pytest.param('{"marks": []}', "not a review list", id="other JSON"),
        pytest.param("[" * 100_000, "not a review list", id="deeply nested"),
        pytest.param(VALID_JSON[:-9], "damaged", id="truncated"),
        pytest.param(VALID_JSON.replace('"version": 1', '"version": 2'), "version 2", id="newer"),
        pytest.param(VALID_JSON.replace("unsure", "fine"), "got 'fine'", id="invalid verdict"),
        pytest.param(VALID_JSON.replace('"runs": ""', '"runs": "5"'), "runs", id="invalid runs"),
    ],
)
def test_invalid_file_is_never_overwritten(review_file, content, message):
    review_file.path.write_text(content)
    with pytest.raises(InputError, match=rf"review\.json: .*{message}"):
        review_file.annotate_region(ReviewRegion("a", 0), "net", "unsure")
    assert review_file.path.read_text() == content


def test_default_path_is_per_dataset_in_user_data(sample, user_data_directory, tmp_path):
    path = get_review_file(sample.create_state()).path
    assert path.is_relative_to(user_data_directory)
    assert path == get_review_file(sample.create_state(model="other")).path
    assert path != get_review_file(write_sample(tmp_path / "sample", 2).create_state()).path


def test_path_in_cache_is_rejected():
    review_file = ReviewFile(get_index_directory() / "review.json")
    with pytest.raises(InputError, match="in the cache"):
        review_file.annotate_region(ReviewRegion("a", 0), "net", "unsure")


def test_import_replaces_nothing_and_rejects_other_dataset(sample, review_file, tmp_path):
    other_file = ReviewFile(tmp_path / "other.json")
    region = ReviewRegion.from_mask(sample.create_engine(), "tile_1")
    for file, verdict, where in (
        (review_file, "unsure", "truth == 3"),
        (other_file, "label_error", "truth == 7"),
    ):
        file.annotate_region(region, "net", verdict)
        file.save_selection("mine", sample.create_state(where=where).get_snapshot())
    other = other_file.read()
    for _ in range(2):
        message = review_file.import_review(
            other, "other.json", sample.create_state().get_snapshot()
        )
        assert message == "Loaded 0 new marks and 1 selection. Kept your own mark on 1 place."
    assert review_file.read().annotations[region.key].verdict == "unsure"
    selections = {name: entry.where for name, entry in review_file.read().selections.items()}
    assert selections == {"mine": "truth == 3", "mine (2)": "truth == 7"}

    unrelated = write_sample(tmp_path / "unrelated", 2, seed=5).create_state().get_snapshot()
    with pytest.raises(InputError, match=r"other\.json: was made on other data"):
        review_file.import_review(Review(other.annotations), "other.json", unrelated)
    assert review_file.import_review(other, "other.json", unrelated) == (
        "Loaded 0 new marks and 1 selection. Left out 1 that do not fit this data. "
        "Selections made on other data (sample) may mean something else here."
    )
