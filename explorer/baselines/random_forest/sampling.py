"""Sample training pixels in bounded memory.

Every pixel has a random key that is independent of the labels, and a sample is the pixels of the
training mask with the lowest keys. A sample therefore depends on no label outside that mask.
"""

from threading import Lock
from zlib import crc32

import numpy as np

_MIN_CLASS_FRACTION = 0.01
_RECORD_DTYPE = np.dtype([("key", "f8"), ("tile", "i4"), ("pixel", "i4"), ("label", "i4")])


def generate_pixel_keys(seed: int, tile: str, pixel_count: int, stream: int = 0) -> np.ndarray:
    """Return a key in [0, 1) for each pixel, determined by `seed`, `tile` and `stream`."""
    rng = np.random.default_rng([seed, crc32(tile.encode(errors="replace")), stream])
    return rng.random(pixel_count)


class ReservoirSample:
    """A random sample of `size` pixels, extended so that each class has up to 1% of `size`."""

    def __init__(self, size: int) -> None:
        self._size, self._min_class_size = size, max(1, int(size * _MIN_CLASS_FRACTION))
        self._lock = Lock()
        self._max_key_by_label: dict[int, float] = {}
        self.records = np.empty(0, _RECORD_DTYPE)
        """Sorted by key, and independent of the order in which tiles are added."""

    def add_candidates(
        self, tile_index: int, training_mask: np.ndarray, keys: np.ndarray, labels: np.ndarray
    ) -> None:
        with self._lock:
            candidate_mask = training_mask.copy()
            for label, max_key in self._max_key_by_label.items():
                candidate_mask &= (labels != label) | (keys <= max_key)
            pixels = np.flatnonzero(candidate_mask)
            if not pixels.size:
                return
            candidates = np.empty(len(pixels), _RECORD_DTYPE)
            candidates["key"], candidates["label"] = keys[pixels], labels[pixels]
            candidates["tile"], candidates["pixel"] = tile_index, pixels
            self._retain_lowest_keys(np.concatenate([self.records, candidates]))

    def _retain_lowest_keys(self, records: np.ndarray) -> None:
        records = records.take(np.argsort(records["key"], kind="stable"))
        retained_mask = np.arange(len(records)) < self._size
        for label in np.unique(records["label"]).tolist():
            class_indices = np.flatnonzero(records["label"] == label)[: self._min_class_size]
            retained_mask[class_indices] = True
            if len(records) >= self._size and len(class_indices) == self._min_class_size:
                last_index = max(class_indices[-1], self._size - 1)
                self._max_key_by_label[label] = records["key"][last_index]
        self.records = records.compress(retained_mask)

    def group_by_tile(self) -> dict[int, np.ndarray]:
        records = self.records.take(np.argsort(self.records["tile"], kind="stable"))
        tiles, starts = np.unique(records["tile"], return_index=True)
        return dict(zip(tiles.tolist(), np.split(records, starts)[1:], strict=True))


def select_lowest_keys(segments: np.ndarray, keys: np.ndarray, max_count: int) -> np.ndarray:
    """Return the mask of the pixels with one of the `max_count` lowest keys in their segment."""
    order = np.lexsort((keys, segments))
    ranks = np.arange(len(order)) - np.searchsorted(segments[order], segments[order])
    selected_mask = np.empty(len(order), np.bool_)
    selected_mask[order] = ranks < max_count
    return selected_mask
