"""A least-recently-used cache of arrays, limited by their total size."""

from collections.abc import Hashable
from threading import Lock

import numpy as np
from cachetools import LRUCache

_ENTRY_OVERHEAD_BYTES = 4096


class ArrayCache:
    """A thread-safe cache of up to `max_bytes`. Arrays over half that size are not cached."""

    def __init__(self, max_bytes: int) -> None:
        self._max_array_bytes = min(max_bytes // 2, max_bytes - _ENTRY_OVERHEAD_BYTES)
        self._arrays: LRUCache[Hashable, np.ndarray] = LRUCache(
            max_bytes, getsizeof=lambda array: array.nbytes + _ENTRY_OVERHEAD_BYTES
        )
        self._lock = Lock()

    def get(self, key: Hashable) -> np.ndarray | None:
        with self._lock:
            return self._arrays.get(key)

    def setdefault(self, key: Hashable, array: np.ndarray) -> np.ndarray:
        """Return the array cached under `key`, inserting `array` if there is none."""
        if array.nbytes > self._max_array_bytes:
            return array
        with self._lock:
            return self._arrays.setdefault(key, array)
