"""Eviction and size limits of `ArrayCache`."""

import numpy as np

from explorer.engine.array_cache import ArrayCache


def test_least_recently_used_array_is_evicted():
    cache = ArrayCache(250_000)
    first, second, third = (np.zeros(100_000, np.uint8) for _ in range(3))
    cache.setdefault("first", first)
    cache.setdefault("second", second)
    assert cache.get("first") is first
    cache.setdefault("third", third)
    assert cache.get("second") is None
    assert cache.setdefault("first", second) is first
    assert cache.get("third") is third


def test_array_over_half_the_limit_is_not_cached():
    cache, array = ArrayCache(250_000), np.zeros(125_001, np.uint8)
    assert cache.setdefault("large", array) is array
    assert cache.get("large") is None
