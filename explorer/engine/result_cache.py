"""A least-recently-used cache for the results of expensive analyses."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any

from cachetools import LRUCache


class ResultCache:
    """A thread-safe cache of up to `max_size` results."""

    def __init__(self, max_size: int) -> None:
        self._results: LRUCache[Hashable, Any] = LRUCache(max_size)
        self._lock = Lock()

    def get_or_compute[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the result cached under `key`, calling `compute` on a miss.

        `compute` runs outside the lock, so it may use this cache itself.
        """
        with self._lock:
            result = self._results.get(key)
        if result is None:
            result = compute()
            with self._lock:
                self._results[key] = result
        return result
