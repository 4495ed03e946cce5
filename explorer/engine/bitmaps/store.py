"""Builds and caches the bitmaps of one model's selections."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from explorer.core.feature import Feature
from explorer.core.selection import Selection
from explorer.core.threads import WORKER_COUNT
from explorer.engine import execution
from explorer.engine.array_cache import ArrayCache
from explorer.engine.cell_table import CellTable
from explorer.engine.plan import QueryPlan, is_region_clause
from explorer.index.run_masks import RunMasks
from explorer.index.shard import compute_offsets

_CACHED_BITMAP_COUNT = 10
_MAX_CACHE_BYTES = 512 << 20
_MIN_WORDS_FOR_THREADS = 50_000
_BATCH_WORDS = 1 << 17
_NO_WORDS = np.zeros(0, np.uint64)


class RunMaskTable(NamedTuple):
    """The run masks of all shards. Tiles are in the order of the tile axis."""

    addresses: np.ndarray
    """For each shard, the address to which `run_entry_offsets` are relative."""
    run_entry_offsets: np.ndarray
    tile_cells: np.ndarray
    """Each tile's (start, stop) in the cell table."""
    word_offsets: np.ndarray
    max_word_count: int


class BitmapBatch(NamedTuple):
    """The bitmap of ``tiles[i]`` starts at ``words[starts[i]]``."""

    tiles: np.ndarray
    starts: np.ndarray
    words: np.ndarray


class BitmapStore:
    """Selections with one bit per pixel. A tile's bitmap is computed when it is first needed."""

    def __init__(
        self, table: CellTable, get_feature: Callable[[str], Feature], bitmask_cache: ArrayCache
    ) -> None:
        self._table, self._get_feature, self._bitmask_cache = table, get_feature, bitmask_cache
        self._used_selections = ArrayCache(1 << 20)
        self._mapped: tuple[list[RunMasks], RunMaskTable] | None = None

    @cached_property
    def word_offsets(self) -> np.ndarray:
        """The first word of each tile's bitmap, followed by the word count."""
        heights, widths = self._table.label_counts.shapes.T
        return compute_offsets(heights * -(-widths // 64))

    @cached_property
    def _cache(self) -> ArrayCache:
        bitmap_bytes = 8 * int(self.word_offsets[-1] + len(self._table.tiles)) + (1 << 16)
        return ArrayCache(min(_CACHED_BITMAP_COUNT * bitmap_bytes, _MAX_CACHE_BYTES))

    def get_bitmaps(self, where: Selection, tile_indices: np.ndarray) -> np.ndarray:
        """Return the bitmaps of the resolved `where`. Only those of `tile_indices` are valid."""
        word_count, tile_count = self.word_offsets[-1], len(self._table.tiles)

        def allocate_bitmaps() -> np.ndarray:
            # Each tile's flag follows the words, so that both are evicted together.
            array = np.empty(word_count + tile_count, np.uint64)
            array[word_count:] = False
            return array

        array = self._get_cached(("selection", frozenset(where)), allocate_bitmaps)
        bitmaps, is_filled = array[:word_count], array[word_count:]
        if len(missing := tile_indices[is_filled[tile_indices] == 0]):
            fill_bitmaps = self._prepare_fill(where, missing)
            is_large = np.diff(self.word_offsets)[missing].sum() > _MIN_WORDS_FOR_THREADS
            partitions = np.array_split(missing, WORKER_COUNT if is_large else 1)
            tasks = [partial(fill_bitmaps, p, self.word_offsets[p], bitmaps) for p in partitions]
            list(execution.run_tasks(tasks))
            is_filled[missing] = True
        return bitmaps

    def prepare_batches(
        self, where: Selection, tile_indices: np.ndarray
    ) -> Callable[[np.ndarray], Iterable[BitmapBatch]]:
        """Return a thread-safe function that yields the bitmaps of any of `tile_indices`.

        A new selection is streamed through a small buffer, because the page faults of a large one
        cost more than filling it. It is cached from its second use, such as a pan.
        """
        marker = np.empty(0)
        if not where or self._used_selections.setdefault(frozenset(where), marker) is not marker:
            bitmaps = self.get_bitmaps(where, tile_indices)
            return lambda tiles: [BitmapBatch(tiles, self.word_offsets[tiles], bitmaps)]
        fill_bitmaps = self._prepare_fill(where, tile_indices)
        stride = int(np.diff(self.word_offsets).max())
        starts = np.arange(0, _BATCH_WORDS, stride)

        def iter_batches(tiles: np.ndarray) -> Iterator[BitmapBatch]:
            buffer = np.empty(len(starts) * stride, np.uint64)
            for first in range(0, len(tiles), len(starts)):
                batch = BitmapBatch(tiles[first : first + len(starts)], starts, buffer)
                fill_bitmaps(*batch)
                yield batch

        return iter_batches

    def get_row_mask(self, clauses: Selection) -> np.ndarray:
        """Return the bitmask, in row order, of region clauses; empty if there are none."""

        def compress_region() -> np.ndarray:
            from explorer.engine.bitmaps.kernels import compress_bitmaps

            _files, masks = self._get_run_masks()
            row_mask = execution.allocate_bitmask(self._table)
            compress_bitmaps(self._table.run_table, masks, self._get_region(clauses), row_mask)
            return row_mask

        key = ("rows", frozenset(clauses))
        return self._get_cached(key, compress_region) if clauses else _NO_WORDS

    def _get_region(self, clauses: Selection) -> np.ndarray:
        def rasterize_clauses() -> np.ndarray:
            from explorer.engine.bitmaps.regions import rasterize_clause

            tasks = [
                partial(rasterize_clause, clause, coordinate, self.word_offsets)
                for clause in clauses
                if (coordinate := self._get_feature(clause.names[0]).coordinate)
            ]
            return reduce(np.ndarray.__iand__, execution.run_tasks(tasks))

        key = ("region", frozenset(clauses))
        return self._get_cached(key, rasterize_clauses) if clauses else _NO_WORDS

    def _get_cached(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        array = self._cache.get(key)
        return self._cache.setdefault(key, compute()) if array is None else array

    def _prepare_fill(self, where: Selection, tile_indices: np.ndarray) -> Callable[..., None]:
        """Return a function that takes the fields of a `BitmapBatch`, and fills its words."""
        from explorer.engine.bitmaps.kernels import expand_rows

        table, mapped = self._table, self._get_run_masks()
        clauses = where.filter_clauses(partial(is_region_clause, get_feature=self._get_feature))
        region = self._get_region(clauses)
        other_clauses = where.filter_clauses(lambda clause: clause not in clauses.clauses)
        plan = QueryPlan(table, self._get_feature, (), other_clauses, self.get_row_mask)
        evaluated = self.get_bitmaps(Selection(), tile_indices) if where else _NO_WORDS
        fill_row_bitmask = execution.prepare_bitmask_scan(plan, self._bitmask_cache)
        runs, offsets = table.run_table, plan.output_offsets

        def fill_bitmaps(tiles: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
            _files, masks = mapped  # the closure keeps the files mapped
            row_bitmask = fill_row_bitmask(masks.tile_cells[tiles])
            expand_rows(tiles, runs, masks, offsets, row_bitmask, evaluated, region, starts, out)

        return fill_bitmaps

    def _get_run_masks(self) -> tuple[list[RunMasks], RunMaskTable]:
        """Return the mapped files, which the caller must keep alive, and the table of them."""
        table, files = self._table, self._table.model_index.get_run_masks()
        if self._mapped is None or self._mapped[0] is not files:
            arrays = [file.entries.array for file in files]
            preceding_bytes = compute_offsets(np.array([array.nbytes for array in arrays]))
            storage_indices = table.tile_to_storage_index[:, None]
            masks = RunMaskTable(
                np.array([array.ctypes.data for array in arrays], np.int64) - preceding_bytes[:-1],
                compute_offsets(np.concatenate([file.run_entry_counts for file in files])),
                table.tile_cell_offsets[storage_indices + np.arange(2)],
                self.word_offsets,
                int(np.diff(self.word_offsets).max()),
            )
            self._mapped = files, masks
        return self._mapped
