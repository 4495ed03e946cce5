"""Collects the distinct values of a dataset's tiles, with a cache on disk."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from explorer.core.errors import InputError, is_corrupt_data_error
from explorer.core.files import compute_digest, get_cache_root, write_atomically
from explorer.core.progress import report_progress
from explorer.core.threads import map_in_threads

_UNCACHED_TILES, _BATCH_TILES = 4, 64


class ValueScan[Value = float]:
    """The distinct values of all tiles, read only until a question about them is settled.

    Most questions are settled by the first tile. Longer scans are cached by the files' signatures.
    """

    def __init__(
        self,
        origins: dict[Value, str],
        tiles: Sequence[Any] = (),
        read_values: Callable[..., dict[Value, str]] = dict,
        compute_key: Callable[[], tuple[str, str] | None] = lambda: None,
        use_threads: bool = True,
    ) -> None:
        self.origins = origins
        """A file that holds each value seen so far."""
        self._tiles, self._read_values, self._compute_key = tiles, read_values, cache(compute_key)
        self._position, self._is_cacheable, self._use_threads = 0, True, use_threads

    def collect_while(self, condition: Callable[[Collection[Value]], object]) -> set[Value]:
        """Return the values of all tiles, or of as many as make `condition` false."""
        tile_count, has_read = len(self._tiles), False
        while self._position < tile_count and condition(self.origins.keys()):
            if self._position < _UNCACHED_TILES:
                self._read_batch(1)
            elif self._position > _UNCACHED_TILES or not self._load():
                self._read_batch(min(self._position, _BATCH_TILES))
                report_progress("Scanning the stored values", self._position, tile_count)
                has_read = True
        if has_read:
            report_progress("Scanning the stored values", tile_count, tile_count)
            self._save()
        return set(self.origins)

    def _read_batch(self, size: int) -> None:
        def read(tile: Any) -> dict[Value, str]:
            try:
                return self._read_values(tile)
            except InputError as error:  # reported when the tile is indexed
                self._is_cacheable &= is_corrupt_data_error(error)
                return {}

        tiles = self._tiles[self._position : self._position + size]
        for origins in (map_in_threads if self._use_threads and size > 1 else map)(read, tiles):
            self.origins = origins | self.origins
        self._position += len(tiles)

    def _load(self) -> bool:
        if key := self._compute_key():
            with suppress(OSError, ValueError, KeyError, TypeError):
                path = get_cache_root() / "lcexplore-values-1" / f"{key[0]}.json"
                position, pairs, checksum = json.loads(path.read_bytes())[key[1]]
                if checksum == compute_digest(position, pairs):
                    self._position, self.origins = position, dict(pairs)
        return self._position > _UNCACHED_TILES

    def _save(self) -> None:
        if self._is_cacheable and (key := self._compute_key()):
            path = get_cache_root() / "lcexplore-values-1" / f"{key[0]}.json"
            pairs = [list(pair) for pair in self.origins.items()]
            entry = [self._position, pairs, compute_digest(self._position, pairs)]
            with suppress(OSError, InputError):  # the labels can be read without a cache
                path.parent.mkdir(parents=True, exist_ok=True)
                with write_atomically(path) as temporary:
                    temporary.write_text(json.dumps({key[1]: entry}), encoding="utf-8")
