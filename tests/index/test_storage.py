"""Cache files are verified by a checksum, which is recomputed only after a change."""

import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from explorer.index import storage
from explorer.index.storage import MemoryMappedArray, load_arrays, open_array_file, save_arrays

VALUES = np.arange(1000, dtype=np.float32)


@pytest.fixture
def array_path(tmp_path):
    with open_array_file(tmp_path / "values.f32") as writer:
        writer.write(VALUES[:300].data)
        writer.write(VALUES[300:].data)
    return tmp_path / "values.f32"


def test_checksum_is_computed_once_after_each_change(array_path, monkeypatch):
    verify = Mock(wraps=storage._has_valid_checksum)
    monkeypatch.setattr(storage, "_has_valid_checksum", verify)
    for expected_call_count in (0, 1):
        for _ in range(2):
            file = MemoryMappedArray.from_file(array_path, np.float32)
            np.testing.assert_array_equal(file.array, VALUES)
        assert verify.call_count == expected_call_count
        os.utime(array_path, (1000, 1000))


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot delete a mapped file")
def test_mapping_stays_intact_after_the_file_is_deleted(array_path):
    file = MemoryMappedArray.from_file(array_path, np.float32)
    array_path.unlink()
    assert file.is_intact
    np.testing.assert_array_equal(file.array, VALUES)


def test_load_arrays_rejects_a_flipped_bit_at_any_offset(tmp_path):
    path = tmp_path / "arrays.npz"
    save_arrays(path, {"values": np.arange(3)})
    assert load_arrays(path)["values"].tolist() == [0, 1, 2]
    content = path.read_bytes()
    for offset, byte in enumerate(content):
        path.write_bytes(content[:offset] + bytes([byte ^ 1]) + content[offset + 1 :])
        assert load_arrays(path) is None, offset


def test_load_arrays_is_thread_safe_during_garbage_collection(tmp_path):
    class CyclicGarbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            time.sleep(0)  # releases the GIL wherever the garbage collector runs

    def load_at_stack_depth(depth):
        if depth:
            return load_at_stack_depth(depth - 1)
        for _ in range(200):
            CyclicGarbage()
            assert load_arrays(tmp_path / "a.npz")["values"].tolist() == [0, 1, 2]

    save_arrays(tmp_path / "a.npz", {"values": np.arange(3)})
    original_thresholds = gc.get_threshold()
    gc.set_threshold(25)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(load_at_stack_depth, range(6)))
    finally:
        gc.set_threshold(*original_thresholds)
