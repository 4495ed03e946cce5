"""Executes a query plan at the coarsest sufficient granularity: cells, runs or pixels."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise

import numpy as np

from explorer.core.threads import WORKER_COUNT
from explorer.engine.array_cache import ArrayCache
from explorer.engine.cell_table import CellTable, RunTable
from explorer.engine.plan import QueryPlan, ScanOutput

_MIN_PIXELS_FOR_THREADS = 400_000
_MIN_RUNS_FOR_THREADS = 150_000
_MAX_OUTPUT_BYTES = _MAX_BITMASK_BYTES = 256 << 20
_CACHED_BITMASK_COUNT = 3
# Each partition counts in uint32, which halves its memory traffic.
_MAX_PARTITION_PIXELS = 1 << 31
_MAX_RESIDENT_PIXELS = 1 << 23


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(WORKER_COUNT, thread_name_prefix="explorer-scan")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


def run_tasks[Result](tasks: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """Yield the result of each of `tasks`, which run in this thread and in the shared pool."""
    futures = [_get_thread_pool().submit(task) for task in tasks[1:]]
    yield tasks[0]()
    for task in tasks[1:]:
        future = futures.pop(0)
        # If `future` has not started, cancel it and run the task in the calling thread.
        yield task() if future.cancel() else future.result()


def create_bitmask_cache(table: CellTable) -> ArrayCache:
    """Create a cache for the bitmasks of the last few selections.

    A larger one would be slower: new memory page-faults, unlike that of an evicted bitmask.
    """
    bitmask_bytes = table.pixel_count // 8 + (1 << 16)
    return ArrayCache(min(_CACHED_BITMASK_COUNT * bitmask_bytes, _MAX_BITMASK_BYTES))


def execute_count(
    plan: QueryPlan, bitmask_cache: ArrayCache, match_cache: ArrayCache
) -> np.ndarray:
    """Return the int64 counts of `plan`, with one dimension per axis.

    `match_cache` holds each run's number of matching pixels, by selection. The counts of one
    selection by class, tile and cloud cover then share one pass over the pixels.
    """
    if not plan.needs_runs:
        counts = _count_cells(plan)
    elif plan.pixel_clauses and not plan.pixel_axes and plan.can_merge_runs:
        key = frozenset(plan.where)
        if (match_counts := match_cache.get(key)) is None:
            match_counts = match_cache.setdefault(key, _count_matches(plan, bitmask_cache))
        counts = _sum_runs(plan, plan.table.merged_run_table._replace(run_length=match_counts))
    elif plan.reads_pixels:
        counts = _count_pixels(plan, bitmask_cache)
    else:
        counts = _sum_runs(plan, plan.run_table)
    return plan.reshape_output(counts)


def _count_cells(plan: QueryPlan) -> np.ndarray:
    table, offsets = plan.table, plan.output_offsets
    slots = offsets.tile.take(table.cell_tile) + offsets.pair.take(table.cell_pair)
    counts = np.zeros(plan.size + 1, np.int64)  # excluded cells go to the last slot
    # `np.add.at` is several times slower if it must convert the values.
    cell_counts = table.cell_pixel_counts.astype(counts.dtype, copy=False)
    np.add.at(counts, np.maximum(slots, -1, out=slots), cell_counts)
    return counts[:-1]


def _sum_runs(plan: QueryPlan, runs: RunTable) -> np.ndarray:
    from explorer.engine.kernel import sum_run_lengths

    selected_runs = _estimate_selected_fraction(plan) * len(runs.run_length)
    use_threads = selected_runs > max(_MIN_RUNS_FOR_THREADS, plan.size)

    def sum_partition(start: int, stop: int, out: np.ndarray) -> None:
        sum_run_lengths(start, stop, runs, plan.output_offsets, out)

    return _sum_partitions(plan, _split_cells(plan, use_threads), sum_partition)


def _count_pixels(plan: QueryPlan, bitmask_cache: ArrayCache) -> np.ndarray:
    scan = _prepare_scan(plan, plan.run_table, _get_bitmask(plan, bitmask_cache), ScanOutput.COUNTS)
    return _sum_partitions(plan, _split_scan(plan), scan)


def _count_matches(plan: QueryPlan, bitmask_cache: ArrayCache) -> np.ndarray:
    """Return the number of matching pixels in each run of `merged_run_table`."""
    runs = plan.table.merged_run_table
    scan = _prepare_scan(plan, runs, _get_bitmask(plan, bitmask_cache), ScanOutput.RUN_COUNTS)
    out = np.zeros(len(runs.run_length), np.uint32)
    list(run_tasks([partial(scan, start, stop, out) for start, stop in _split_scan(plan)]))
    return out.view(np.int32)


def _prepare_scan(
    plan: QueryPlan, runs: RunTable, bitmask: np.ndarray, output: ScanOutput
) -> Callable[[int, int, np.ndarray], None]:
    """Return a thread-safe function that scans the cells from `start` to `stop` into `out`."""
    from explorer.engine.kernel import allocate_buffers, scan_cells

    arguments = plan.build_kernel_arguments()

    def scan(start: int, stop: int, out: np.ndarray) -> None:
        offsets, buffers = plan.output_offsets, allocate_buffers()
        scan_cells(start, stop, runs, offsets, arguments, bitmask, buffers, out, output.value)
        plan.table.model_index.release_pages()

    return scan


def _sum_partitions(
    plan: QueryPlan,
    partitions: list[tuple[int, int]],
    count_cells: Callable[[int, int, np.ndarray], None],
) -> np.ndarray:
    from explorer.engine.kernel import RESERVED_SLOTS

    def count_partition(start: int, stop: int) -> np.ndarray:
        out = np.zeros(RESERVED_SLOTS + plan.size, np.uint32)
        count_cells(start, stop, out)
        return out[RESERVED_SLOTS:]

    results = run_tasks([partial(count_partition, *partition) for partition in partitions])
    counts = next(results).astype(np.int64)
    for partition_counts in results:
        counts += partition_counts
    return counts


def _estimate_selected_fraction(plan: QueryPlan) -> float:
    table = plan.table
    return table.pair_pixel_counts[plan.output_offsets.pair >= 0].sum() / max(table.pixel_count, 1)


def _split_scan(plan: QueryPlan) -> list[tuple[int, int]]:
    selected_pixels = _estimate_selected_fraction(plan) * plan.table.pixel_count
    use_threads = selected_pixels > max(_MIN_PIXELS_FOR_THREADS, plan.size)
    is_releasing = plan.table.model_index.is_releasing_pages
    max_pixels = _MAX_RESIDENT_PIXELS if is_releasing else _MAX_PARTITION_PIXELS
    return _split_cells(plan, use_threads, max_pixels)


def _split_cells(
    plan: QueryPlan, use_threads: bool, max_pixels: int = _MAX_PARTITION_PIXELS
) -> list[tuple[int, int]]:
    """Return the (start, stop) cells of partitions with about equal numbers of pixels."""
    table = plan.table
    thread_count = min(WORKER_COUNT, _MAX_OUTPUT_BYTES // (4 * plan.size)) if use_threads else 1
    partition_count = max(thread_count, table.pixel_count // max_pixels + 1)
    row_bounds = np.arange(partition_count + 1) * table.pixel_count // partition_count
    return list(pairwise(np.searchsorted(table.cell_row_offsets, row_bounds).tolist()))


def _get_bitmask(plan: QueryPlan, bitmask_cache: ArrayCache) -> np.ndarray:
    """Return the lazily filled bitmask of the pixel clauses, which a gesture's views share."""
    if not plan.pixel_clauses:
        return np.zeros(0, np.uint64)
    key = frozenset(plan.pixel_clauses)
    if (bitmask := bitmask_cache.get(key)) is not None:
        return bitmask
    return bitmask_cache.setdefault(key, allocate_bitmask(plan.table))


def allocate_bitmask(table: CellTable) -> np.ndarray:
    """Return zeroed words with a bit for each row, where each shard is padded to full blocks."""
    from explorer.engine.block_filter import WORDS_PER_BLOCK

    return np.zeros(WORDS_PER_BLOCK * table.run_table.shard_block_offsets[-1], np.uint64)


def prepare_bitmask_scan(
    plan: QueryPlan, bitmask_cache: ArrayCache
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that fills and returns the bitmask of `plan`, for (n, 2) cell ranges.

    The bits of runs that `plan` excludes stay undefined.
    """
    from explorer.engine.kernel import RESERVED_SLOTS

    bitmask = _get_bitmask(plan, bitmask_cache)
    if not plan.pixel_clauses:
        return lambda cell_ranges: bitmask
    scan = _prepare_scan(plan, plan.run_table, bitmask, ScanOutput.COUNTS)

    def fill_bitmask(cell_ranges: np.ndarray) -> np.ndarray:
        out = np.zeros(RESERVED_SLOTS + plan.size, np.uint32)
        # Adjacent ranges are merged: a bound that they share occurs twice.
        bounds, occurrences = np.unique(cell_ranges, return_counts=True)
        for start, stop in bounds[occurrences % 2 == 1].reshape(-1, 2):
            scan(start, stop, out)
        return bitmask

    return fill_bitmask


def iter_matching_rows(
    plan: QueryPlan, bitmask_cache: ArrayCache, spans: Iterable[range]
) -> Iterator[np.ndarray]:
    """Yield the matching rows of each span, as indices within its shard.

    Each of `spans` is a range of tiles in storage order that all belong to one shard.
    """
    from explorer.engine.kernel import RESERVED_SLOTS

    table, bitmask = plan.table, _get_bitmask(plan, bitmask_cache)
    scan = _prepare_scan(plan, plan.run_table, bitmask, ScanOutput.ROWS)
    for span in spans:
        start, stop = table.tile_cell_offsets[span.start], table.tile_cell_offsets[span.stop]
        row_count = table.cell_row_offsets[stop] - table.cell_row_offsets[start]
        out = np.empty(RESERVED_SLOTS + row_count, np.uint32)
        out[0] = 0
        scan(start, stop, out)
        yield out[RESERVED_SLOTS : RESERVED_SLOTS + out[0]]
