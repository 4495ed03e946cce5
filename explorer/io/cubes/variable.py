"""An array with named dimensions, read in whole chunks through a bounded cache."""

import math
import threading
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from cachetools import LRUCache, cached

from explorer.core.errors import InputError
from explorer.core.limits import MAX_ARRAY_BYTES
from explorer.io.urls import is_url

CACHE_BYTES = 384 << 20

type Region = tuple[slice, ...]
"""A slice with explicit bounds and step 1 for each dimension."""
type ChunkIndex = tuple[int, ...]


def _get_cost(chunk: np.ndarray) -> int:
    """The upper bound keeps two chunks of any size, and the lower one accounts for the key."""
    return min(max(chunk.nbytes, 4096), CACHE_BYTES // 2)


# With a condition, concurrent requests for a chunk share one load.
@cached(LRUCache(CACHE_BYTES, _get_cost), lambda key, _: key, condition=threading.Condition())
def _load_cached(key: Hashable, load: Callable[[], np.ndarray]) -> np.ndarray:
    return load()


class Variable(ABC):
    """Thread-safe and picklable. `chunk_edges` is None if any region can be read directly."""

    is_persistent = False
    """Whether `get_signature` identifies the stored values in any process."""
    thread_count = 1
    """The number of chunks to load concurrently."""

    def __init__(
        self,
        origin: str,
        dimensions: Sequence[str],
        shape: Sequence[int],
        dtype: np.dtype,
        attributes: Mapping[str, Any],
        chunk_edges: Sequence[Sequence[int]] | None,
    ) -> None:
        self.origin, self.dimensions, self.shape = origin, tuple(dimensions), tuple(shape)
        self.dtype, self.attributes, self.chunk_edges = dtype, attributes, chunk_edges
        self._token = uuid4().hex

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dimensions, self.shape, strict=True))

    @abstractmethod
    def load(self, region: Region) -> np.ndarray:
        """Read `region` without the cache. Raises InputError; it never substitutes a value."""

    def get_signature(self, region: Region) -> str:
        """Return text that changes with the stored values in `region`."""
        return "memory"

    def read_all(self) -> np.ndarray:
        self._check_size(math.prod(self.shape), "has")
        return self.load(tuple(slice(0, length) for length in self.shape))

    def read(self, region: Region) -> np.ndarray:
        if self.chunk_edges is None:
            return self.load(region)
        values = np.empty(get_shape(region), self.dtype)

        def copy_chunk(index: ChunkIndex) -> None:
            chunk = tuple(
                slice(edges[i], edges[i + 1])
                for edges, i in zip(self.chunk_edges or (), index, strict=True)
            )
            self._check_size(math.prod(get_shape(chunk)), "has chunks of")
            key = self._token, index, self.get_signature(chunk)
            stored = _load_cached(key, lambda: self.load(chunk))
            values[_intersect(chunk, region)] = stored[_intersect(region, chunk)]

        indices = list(iter_chunk_indices(self.chunk_edges, region))
        if min(self.thread_count, len(indices)) > 1:
            with ThreadPoolExecutor(self.thread_count) as pool:
                list(pool.map(copy_chunk, indices))
        else:
            for index in indices:
                copy_chunk(index)
        return values

    def _check_size(self, value_count: int, verb: str) -> None:
        if value_count * self.dtype.itemsize > MAX_ARRAY_BYTES:
            raise InputError(
                f"{self.origin}: {verb} {value_count:,} values, which exceed the limit of "
                f"{MAX_ARRAY_BYTES >> 30} GiB uncompressed in one read."
            )


@dataclass(frozen=True)
class Cube:
    """Variables that share dimensions. Coordinates and grid mappings are among them."""

    origin: str
    variables: Mapping[str, Variable]
    attributes: Mapping[str, Any]
    coordinate_names: frozenset[str] = frozenset()

    @property
    def is_stored(self) -> bool:
        """Whether `origin` is a path or a URL, and not the name of an argument."""
        return is_url(self.origin) or Path(self.origin).is_absolute()

    @property
    def data_names(self) -> list[str]:
        """The variables that can be rasters: numbers with at least two dimensions."""
        excluded = set(self.coordinate_names)
        for item in (self, *self.variables.values()):
            for key in ("coordinates", "bounds"):
                excluded.update(str(item.attributes.get(key, "")).split())  # type: ignore[attr-defined]
        return [
            name
            for name, variable in self.variables.items()
            if len(variable.shape) > 1 and variable.dtype.kind in "biuf" and name not in excluded
        ]


def get_shape(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def compute_chunk_edges(shape: Sequence[int], chunk_shape: Sequence[int]) -> list[Sequence[int]]:
    return [
        [*range(0, length, step), length] for length, step in zip(shape, chunk_shape, strict=True)
    ]


def iter_chunk_indices(edges: Sequence[Sequence[int]], region: Region) -> Iterator[ChunkIndex]:
    return product(
        *(
            range(bisect_right(axis, part.start) - 1, bisect_left(axis, part.stop))
            for axis, part in zip(edges, region, strict=True)
        )
    )


def _intersect(region: Region, frame: Region) -> Region:
    """Return the intersection, relative to the corner of `frame`."""
    return tuple(
        slice(max(a.start, b.start) - b.start, min(a.stop, b.stop) - b.start)
        for a, b in zip(region, frame, strict=True)
    )
