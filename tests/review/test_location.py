import hashlib
import shutil

import numpy as np
import pytest

import explorer
from explorer.review.annotations import ReviewRegion
from explorer.review.store import ReviewFile, get_review_file
from explorer.state import State


def create_labels(seed=0, tile_count=4):
    return np.random.default_rng(seed).integers(0, 3, (tile_count, 8, 8))


def write_tiles(directory, labels):
    (directory / "net").mkdir(parents=True, exist_ok=True)
    for index, truth in enumerate(labels):
        np.savez(directory / "net" / f"tile_{index}.npz", gt=truth, pred=truth)
    return directory


def write_csv(path, labels):
    rows = (f"{index}.png,{label},{label}\n" for index, label in enumerate(labels))
    path.write_text("path,label,pred\n" + "".join(rows))
    return path


def annotate_first_tile(*inputs, **options):
    state = State(explorer.open_dataset(*inputs, **options))
    engine = state.get_snapshot().engine
    region = ReviewRegion.from_mask(engine, engine.tiles[0])
    get_review_file(state).annotate_region(region, engine.name, note="note")


def count_annotations(*inputs, **options):
    state = State(explorer.open_dataset(*inputs, **options))
    return len(get_review_file(state).read().annotations)


def test_list_is_found_by_other_paths(tmp_path):
    directory = write_tiles(tmp_path / "data", create_labels())
    annotate_first_tile(directory)
    assert count_annotations(directory / "net") == 1
    assert count_annotations(directory.rename(tmp_path / "moved")) == 1


@pytest.mark.parametrize("tile_count", [1, 2, 4])
def test_list_is_found_after_one_tile_is_relabelled(tmp_path, tile_count):
    labels = create_labels(tile_count=tile_count)
    annotate_first_tile(write_tiles(tmp_path / "data", labels))
    labels[0] = 2 - labels[0]
    assert count_annotations(write_tiles(tmp_path / "data", labels)) == 1


def test_list_follows_arrays_that_are_relabelled_one_tile_at_a_time():
    labels = create_labels()
    annotate_first_tile(truth=labels.copy(), pred=labels.copy())
    for index in range(len(labels)):
        labels[index] = 2 - labels[index]
        assert count_annotations(truth=labels.copy(), pred=labels.copy()) == 1


def test_list_is_found_after_tiles_are_added(tmp_path):
    labels = create_labels(tile_count=9)
    annotate_first_tile(write_tiles(tmp_path / "data", labels[:2]))
    assert count_annotations(write_tiles(tmp_path / "data", labels)) == 1


@pytest.mark.parametrize("name", ["data", "other"])
def test_datasets_that_share_only_names_and_uniform_tiles_have_separate_lists(tmp_path, name):
    first, second = create_labels(0, 10), create_labels(1, 10)
    first[2:] = second[2:] = 0
    annotate_first_tile(write_tiles(tmp_path / "data", first))
    assert count_annotations(write_tiles(tmp_path / name, second)) == 0
    annotate_first_tile(tmp_path / name)
    assert count_annotations(write_tiles(tmp_path / "data", first)) == 1


def test_subset_at_other_path_has_separate_list(tmp_path):
    annotate_first_tile(write_tiles(tmp_path / "data", create_labels()))
    assert count_annotations(write_tiles(tmp_path / "subset", create_labels()[:3])) == 0


@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_table_is_recognized_by_minority_labels(tmp_path, name):
    rng = np.random.default_rng(0)
    labels, unrelated = rng.choice(["crop", "mine"], (2, 1000), p=[0.97, 0.03]).tolist()
    annotate_first_tile(write_csv(tmp_path / "a.csv", labels))
    assert count_annotations(write_csv(tmp_path / name, unrelated)) == 0
    labels[5] = "bare"  # A new class, which shifts every code.
    assert count_annotations(write_csv(tmp_path / name, labels)) == 1


def test_tables_with_equal_codes_and_other_classes_have_separate_lists(tmp_path):
    annotate_first_tile(write_csv(tmp_path / "a.csv", np.repeat(["crop", "mine"], 50)))
    assert count_annotations(write_csv(tmp_path / "b.csv", np.repeat(["cat", "dog"], 50))) == 0


def test_list_of_version_0_3_0_is_found_and_then_follows_data(tmp_path, user_data_directory):
    directory = write_tiles(tmp_path / "data", create_labels())
    digest = hashlib.blake2b(repr((str(directory.resolve()),)).encode(), digest_size=12)
    path = user_data_directory / "lcexplore" / "reviews" / f"data-{digest.hexdigest()[:10]}.json"
    ReviewFile(path).annotate_region(ReviewRegion("tile_0", 0), "net")
    content = path.read_bytes()
    assert count_annotations(directory) == 1
    moved = directory.rename(tmp_path / "moved")
    count_annotations(write_tiles(directory, create_labels(seed=1)))
    assert count_annotations(moved) == 1
    assert path.read_bytes() == content


def test_corrupt_signature_is_rewritten(tmp_path, user_data_directory):
    directory = write_tiles(tmp_path / "data", create_labels())
    annotate_first_tile(directory)
    (signature_path,) = user_data_directory.rglob("signatures/*.json")
    signature_path.write_text('{"tiles": 3}')
    assert count_annotations(directory) == 1
    assert count_annotations(shutil.copytree(directory, tmp_path / "copy")) == 1


def test_reading_creates_no_files(tmp_path, user_data_directory):
    assert count_annotations(write_tiles(tmp_path / "data", create_labels())) == 0
    assert not user_data_directory.exists()
