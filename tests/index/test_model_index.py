"""The index is reused, and recovers from failures without wrong counts or manual cleanup."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.oracle import (
    compute_expected_matrix,
    compute_tile_features,
    make_random_tile,
    read_pixels,
    write_tiles,
)

import explorer
from explorer.core.progress import use_progress_callback
from explorer.index import cache, shard, storage

WHERE = "ndvi > 0.05 and cloudy_dates >= 2"


@pytest.fixture(autouse=True)
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv("LCEXPLORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shard, "_MIN_SHARD_PIXELS", 900)
    return tmp_path / "cache"


@pytest.fixture
def directory(tmp_path):
    return write_tiles(tmp_path / "data" / "model", 8)


def assert_counts_match(directory, dataset=None, low=0.05):
    pixels = read_pixels(directory)
    expected = compute_expected_matrix(
        pixels, range(4), (pixels["ndvi"] > low) & (pixels["cloudy_dates"] >= 2)
    )
    dataset = dataset or explorer.open_dataset(directory)
    actual = dataset.confusion(where=f"ndvi > {low} and cloudy_dates >= 2").counts
    np.testing.assert_array_equal(actual, expected)
    return dataset


def record_tasks(function):
    """Call `function`, and return the number of shards of each indexing task that it ran."""
    tasks = {}
    with use_progress_callback(lambda task, completed, total: tasks.update({task: total})):
        function()
    return tasks


def test_reopening_indexes_only_new_tiles(directory):
    # The first task lists the keys of every tile, and reads no array.
    assert list(record_tasks(lambda: assert_counts_match(directory)).values()) == [8, 4, 4, 4]
    assert record_tasks(lambda: assert_counts_match(directory)) == {}
    np.savez(directory / "tile_003b.npz", **make_random_tile(np.random.default_rng(5)))
    assert list(record_tasks(lambda: assert_counts_match(directory)).values()) == [9, 1, 1, 1]
    dataset, pixels = explorer.open_dataset(directory), read_pixels(directory)
    counts = dataset.count(by="tile", where="red > 0.5").to_series()
    assert counts.to_dict() == {
        name: np.sum((pixels["tile"] == name) & (pixels["red"] > 0.5)) for name in dataset.tiles
    }


def test_new_model_does_not_reindex_other_models(directory):
    explorer.open_dataset(directory.parent).index(["ndvi"])
    write_tiles(directory.parent / "second", 2)
    tasks = record_tasks(lambda: explorer.open_dataset(directory.parent).index(["ndvi"], "model"))
    assert list(tasks) == ["Reading the labels of second"]


@pytest.mark.parametrize(
    "pattern", ["label_counts.npz", "runs.npz", "order.bin", "*.f32", "?" * 24 + ".npz", "*.*"]
)
@pytest.mark.parametrize("size_fraction", [None, 0, 0.5])
def test_truncated_or_deleted_cache_file_is_rebuilt(directory, cache_root, pattern, size_fraction):
    dataset = assert_counts_match(directory)
    paths = [path for path in cache_root.rglob(pattern) if path.is_file()]
    assert paths
    for path in paths:
        path.unlink() if size_fraction is None else os.truncate(
            path, int(path.stat().st_size * size_fraction)
        )
    assert_counts_match(directory, dataset, low=0.11)
    assert dataset.mask("tile_002").sum() == dataset.count(by="tile")[2]
    assert_counts_match(directory)


def overwrite_middle(path):
    content = path.read_bytes()
    start, stop = len(content) // 4, len(content) // 2
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(byte ^ 0xFF for byte in content[start:stop]))


@pytest.mark.parametrize(
    "pattern", ["label_counts.npz", "runs.npz", "order.bin", "*.f32", "?" * 24 + ".npz"]
)
def test_corrupt_cache_file_is_rebuilt_on_reopening(directory, cache_root, pattern):
    assert_counts_match(directory)
    path = next(cache_root.rglob(pattern))
    status = path.stat()
    overwrite_middle(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list(record_tasks(lambda: assert_counts_match(directory)).values()) == [1]
    assert record_tasks(lambda: assert_counts_match(directory)) == {}


@pytest.mark.parametrize("pattern", ["order.bin", "*.f32"])
def test_file_corrupted_while_mapped_is_rebuilt(directory, cache_root, pattern):
    dataset = assert_counts_match(directory)
    paths = list(cache_root.rglob(pattern))
    assert len(paths) == 4
    for path in paths:
        overwrite_middle(path)
    assert_counts_match(directory, dataset, low=0.11)
    for tile in dataset.tiles:
        pixels = compute_tile_features(directory / f"{tile}.npz")
        expected = pixels["valid"] & (pixels["ndvi"] > 0.07)
        np.testing.assert_array_equal(dataset.mask(tile, where="ndvi > 0.07"), expected)


def test_tile_rewritten_with_same_size_and_mtime_is_reindexed(directory):
    assert_counts_match(directory)
    path = directory / "tile_002.npz"
    before = path.stat()
    np.savez(path, **make_random_tile(np.random.default_rng(77)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert_counts_match(directory)


@pytest.mark.parametrize("removed", [False, True])
def test_tile_changed_between_passes_is_reindexed(directory, removed):
    dataset = explorer.open_dataset(directory)
    dataset.confusion()
    path = directory / "tile_005.npz"
    path.unlink() if removed else np.savez(path, **make_random_tile(np.random.default_rng(1)))
    assert_counts_match(directory, dataset)
    assert len(dataset.tiles) == 8 - removed


def test_full_disk_raises_and_leaves_no_temporary_files(directory, cache_root, monkeypatch):
    def raise_disk_full(file, **arrays):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    dataset = explorer.open_dataset(directory)
    dataset.index([])
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", raise_disk_full)
        with pytest.raises(storage.CacheError, match="No space left"):
            assert_counts_match(directory, dataset)
    assert not list(cache_root.rglob(".*"))
    assert_counts_match(directory, dataset)


def test_unfiltered_matrix_works_without_a_cache(directory, cache_root):
    cache_root.write_text("a file in place of the directory")
    dataset = explorer.open_dataset(directory)
    np.testing.assert_array_equal(
        dataset.confusion().counts, compute_expected_matrix(read_pixels(directory), range(4))
    )
    with pytest.raises(explorer.InputError, match="LCEXPLORE_CACHE"):
        dataset.confusion(where=WHERE)


def test_data_directory_is_not_written(directory):
    for path in (*directory.iterdir(), directory, directory.parent):
        path.chmod(0o555)
    before = sorted(directory.parent.rglob("*"))
    assert_counts_match(directory)
    assert sorted(directory.parent.rglob("*")) == before


KILL_DURING_INDEXING = """
import os, signal, sys
import explorer
from explorer.index import columns, shard
shard._MIN_SHARD_PIXELS = 900
append_tile, calls = columns._ColumnWriter.append_tile, []
def append_until_killed(*arguments):
    append_tile(*arguments)
    calls.append(1)
    if len(calls) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
columns._ColumnWriter.append_tile = append_until_killed
explorer.open_dataset(sys.argv[1]).index(["ndvi"])
"""


def test_next_run_deletes_temporary_files_of_a_killed_process(directory, cache_root):
    assert (
        subprocess.run(
            [sys.executable, "-c", KILL_DURING_INDEXING, directory], check=False
        ).returncode
        < 0
    )
    assert list(cache_root.rglob(".*"))
    assert_counts_match(directory)
    assert not list(cache_root.rglob(".*"))


def test_concurrent_processes_build_one_index(tmp_path):
    directory = write_tiles(tmp_path / "model", 30, shape=(100, 100))
    command = [sys.executable, "-m", "explorer", "index", directory, "--feature", "ndvi"]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert record_tasks(lambda: assert_counts_match(directory)) == {}


def test_concurrent_queries_on_a_cold_cache_are_exact(directory):
    dataset, pixels = explorer.open_dataset(directory), read_pixels(directory)

    def move_brush(thread_index):
        lows = [(step + thread_index) % 10 / 20 for step in range(20)]
        for low in lows:
            assert dataset.count(where=f"red >= {low}") == np.sum(pixels["red"] >= low)

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(move_brush, range(10)))


def test_eviction_and_clearing_preserve_unrelated_files(tmp_path, cache_root, monkeypatch, run_cli):
    first, second = (write_tiles(tmp_path / name, 8) for name in "ab")
    subprocess.run(
        [sys.executable, "-m", "explorer", "index", first, "--feature", "ndvi"],
        check=True,
    )
    [first_index] = cache.get_index_directory().iterdir()
    monkeypatch.setenv("LCEXPLORE_CACHE_LIMIT_GB", str(cache.get_cache_size() * 1.5 / 1e9))
    assert_counts_match(second)
    assert not first_index.exists() and cache.get_cache_size() > 0
    (cache_root / "thesis.txt").write_text("user data")
    assert str(cache_root) in run_cli("cache", "--clear").stdout
    assert [path.name for path in cache_root.iterdir()] == ["thesis.txt"]


def test_overwritten_tile_is_detected_by_the_next_query(tmp_path):
    labels = np.zeros((2, 2), np.int16)
    for index in range(100):
        np.savez(tmp_path / f"{index}.npz", gt=labels, pred=labels)
    dataset = explorer.open_dataset(tmp_path)
    assert dataset.confusion().accuracy == 1
    np.savez(tmp_path / "77.npz", gt=labels, pred=labels + 1)
    assert dataset.confusion().accuracy == 0.99


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
@pytest.mark.parametrize("pattern", ["runs.npz", "?" * 24 + ".npz"])
def test_rebuild_never_replaces_a_mapped_file(directory, cache_root, monkeypatch, pattern):
    def reject_mapped_path(function):
        def call_like_windows(*paths):
            if f" {paths[-1]}\n" in Path("/proc/self/maps").read_text():
                raise PermissionError(errno.EACCES, "The file is mapped")
            return function(*paths)

        return call_like_windows

    first_dataset = assert_counts_match(directory)
    paths = list(cache_root.rglob(pattern))
    assert paths
    for path in paths:
        path.unlink()
    monkeypatch.setattr(os, "replace", reject_mapped_path(os.replace))
    monkeypatch.setattr(os, "unlink", reject_mapped_path(os.unlink))
    assert_counts_match(directory)
    assert record_tasks(lambda: assert_counts_match(directory)) == {}
    assert_counts_match(directory, first_dataset, low=0.1)
