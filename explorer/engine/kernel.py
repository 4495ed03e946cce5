"""The compiled scan behind every count, density and mask.

`scan_cells` iterates over cells and their runs. If the query depends on per-pixel values, it
processes them one block at a time: one bit per pixel holds the result of the filters, and one
slot per pixel holds its offset along the axes. A count without per-pixel axes is a popcount.
"""

# Numba unifies the integer types of a variable itself.
# mypy: disable-error-code="assignment"

from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint32, uint64

from explorer.engine.block_filter import (
    ALL_BITS,
    ONE,
    WORDS_PER_BLOCK,
    filter_block,
    get_exact_values,
    get_values,
    get_zone,
    jit,
    jit_inline,
    prefetch_word,
    search_sorted,
)
from explorer.engine.intrinsics import (
    WORD_BITS,
    as_float_pointer,
    count_set_bits,
    count_trailing_zeros,
)
from explorer.engine.plan import ScanOutput
from explorer.index.columns import BLOCK_SIZE

RESERVED_SLOTS = 32
"""Slots at the start of the output. Excluded runs are counted there, which avoids a branch."""

_MAX_PACKED_PIXELS = BLOCK_SIZE // 2
"""A block with at most this many matching pixels is packed, so that only those are binned."""
_RUN_COUNTS, _ROWS = ScanOutput.RUN_COUNTS.value, ScanOutput.ROWS.value


class BlockBuffers(NamedTuple):
    """One thread's scratch space for the current block."""

    bits: np.ndarray
    ranks: np.ndarray  # the number of set bits before each word
    slots: np.ndarray
    positions: np.ndarray  # the indices of the set bits, if the block is packed
    packed_values: np.ndarray  # one column's values at `positions`


def allocate_buffers() -> BlockBuffers:
    return BlockBuffers(
        np.zeros(WORDS_PER_BLOCK + 1, uint64),
        np.zeros(WORDS_PER_BLOCK + 1, uint64),
        np.zeros(BLOCK_SIZE, int32),
        np.zeros(BLOCK_SIZE, uint32),
        np.zeros(BLOCK_SIZE, np.float32),
    )


@jit
def sum_run_lengths(
    start_cell: int, stop_cell: int, runs: Any, offsets: Any, out: np.ndarray
) -> None:
    """Like `scan_cells`, for a query that depends on no per-pixel value."""
    for cell in range(start_cell, stop_cell):
        cell_offset = offsets.tile[runs.cell_tile[cell]] + offsets.pair[runs.cell_pair[cell]]
        if cell_offset < 0:
            continue
        run_offsets = runs.cell_run_offsets
        for run in range(uint64(run_offsets[cell]), uint64(run_offsets[cell + 1])):
            offset = cell_offset + offsets.pattern[runs.run_pattern[run]]
            out[_get_first_slot(offset, run)] += runs.run_length[run]


@jit
def scan_cells(
    start_cell: int,
    stop_cell: int,
    runs: Any,
    offsets: Any,
    query: Any,
    bitmask: np.ndarray,
    buffers: Any,
    out: np.ndarray,
    output: int,
) -> None:
    """Count the matching pixels of the cells in `range(start_cell, stop_cell)` into `out`.

    Parameters
    ----------
    runs : RunTable
    offsets : OutputOffsets
    query : KernelArguments
    bitmask : ndarray of uint64
        Caches which pixels satisfy the clauses. Threads may share it, as words are independent.
    buffers : BlockBuffers
    out : ndarray of uint32
    output : int
        The `ScanOutput` that describes `out`.
    """
    cell_tile, cell_pair, cell_shard, cell_first_row, cell_run_offsets = runs[:5]
    run_pattern, run_length, shard_block_offsets = runs[5:]
    tile_offsets, pair_offsets, pattern_offsets = offsets
    bits, ranks, slots, positions = buffers[:4]
    axis_count = len(query.binned_axes) + len(query.grid_axes) + len(query.exact_axes)
    use_popcount, is_packed = output != _ROWS and axis_count == 0, False
    shard, first_block, block_count, block_start = -1, 0, 0, 0
    for cell in range(start_cell, stop_cell):
        cell_offset = tile_offsets[cell_tile[cell]] + pair_offsets[cell_pair[cell]]
        if cell_offset < 0:
            continue
        if cell_shard[cell] != shard:
            shard, block_start = cell_shard[cell], -BLOCK_SIZE
            first_block = shard_block_offsets[shard]
            block_count = shard_block_offsets[shard + 1] - first_block
        run_stop = cell_first_row[cell]
        for run in range(uint64(cell_run_offsets[cell]), uint64(cell_run_offsets[cell + 1])):
            row, length = run_stop, run_length[run]
            run_stop += length
            offset = cell_offset + pattern_offsets[run_pattern[run]]
            base = run if output == _RUN_COUNTS else _get_first_slot(offset, run)
            if use_popcount & (run_stop <= block_start + BLOCK_SIZE):
                first_rank = _get_rank(bits, ranks, row - block_start)
                out[base] += _get_rank(bits, ranks, run_stop - block_start) - first_rank
                continue
            while offset >= 0 and row < run_stop:
                if row >= block_start + BLOCK_SIZE:
                    block_start = row - row % BLOCK_SIZE
                    block_index = block_start // BLOCK_SIZE
                    block = shard, block_index, block_count, first_block + block_index
                    filter_block(bits, slots, query, block, bitmask)
                    for word in range(WORDS_PER_BLOCK):
                        ranks[word + 1] = ranks[word] + count_set_bits(bits[word])
                    match_count = ranks[WORDS_PER_BLOCK]
                    is_packed = output == _ROWS or match_count <= _MAX_PACKED_PIXELS
                    if match_count and not use_popcount:
                        if is_packed:
                            _list_positions(positions, bits, query, block)
                        slot_count = match_count if is_packed else uint64(BLOCK_SIZE)
                        _compute_slots(buffers, slot_count, query, block)
                start, stop = row - block_start, min(run_stop - block_start, BLOCK_SIZE)
                row = block_start + BLOCK_SIZE
                first_rank, stop_rank = _get_rank(bits, ranks, start), _get_rank(bits, ranks, stop)
                if use_popcount:
                    out[base] += stop_rank - first_rank
                elif output == _ROWS:
                    for rank in range(first_rank, stop_rank):
                        out[RESERVED_SLOTS + out[0]] = block_start + positions[rank]
                        out[0] += uint32(1)
                elif is_packed:
                    for rank in range(first_rank, stop_rank):
                        out[base + uint32(slots[rank])] += uint32(1)
                else:
                    for word_start in range(start - start % WORD_BITS, stop, WORD_BITS):
                        _prefetch_axes(query, shard, block_start + word_start)
                        selected = bits[uint64(word_start // WORD_BITS)]
                        selected &= ALL_BITS << uint64(max(start - word_start, 0))
                        selected &= ALL_BITS >> uint64(max(word_start + WORD_BITS - stop, 0))
                        _increment_slots(out, base, selected, slots, uint64(word_start))


@jit_inline
def _get_first_slot(offset: int, run: Any) -> Any:
    return uint64(RESERVED_SLOTS + offset) if offset >= 0 else run & uint64(RESERVED_SLOTS - 1)


@jit_inline
def _increment_slots(
    out: np.ndarray, base: Any, selected: Any, slots: np.ndarray, word_start: Any
) -> None:
    if selected == ALL_BITS:
        for bit in range(WORD_BITS):
            out[base + uint32(slots[word_start + uint64(bit)])] += uint32(1)
    else:
        while selected:
            out[base + uint32(slots[word_start + count_trailing_zeros(selected)])] += uint32(1)
            selected &= selected - ONE


@jit_inline
def _list_positions(positions: np.ndarray, bits: np.ndarray, query: Any, block: Any) -> None:
    rank = uint64(0)
    for word in range(WORDS_PER_BLOCK):
        _prefetch_axes(query, block[0], BLOCK_SIZE * block[1] + WORD_BITS * word)
        pending = bits[word]
        while pending:
            positions[rank] = uint64(WORD_BITS * word) + count_trailing_zeros(pending)
            pending &= pending - ONE
            rank += ONE


@jit_inline
def _prefetch_axes(query: Any, shard: int, row: int) -> None:
    for column in range(query.axis_column_count):
        prefetch_word(query.addresses[column, shard] + 4 * row)


@jit_inline
def _get_rank(bits: np.ndarray, ranks: np.ndarray, index: int) -> Any:
    """Return the number of set bits before `index`."""
    word, bit = uint64(index) // uint64(WORD_BITS), uint64(index) % uint64(WORD_BITS)
    return ranks[word] + count_set_bits(bits[word] & ((ONE << bit) - ONE))


@jit_inline
def _pack_values(buffers: Any, slot_count: Any, query: Any, column: int, block: Any) -> Any:
    """Return a pointer to the values of `column` for each slot."""
    values = get_values(query, column, block)
    if slot_count == BLOCK_SIZE:
        return values
    for slot in range(slot_count):
        buffers.packed_values[slot] = values[buffers.positions[slot]]
    return as_float_pointer(buffers.packed_values.ctypes.data)


@jit_inline
def _compute_slots(buffers: Any, slot_count: Any, query: Any, block: Any) -> None:
    """Compute the output offsets of all pixels, or of those at `positions[:slot_count]`.

    The offset of a pixel whose bit is clear is undefined.
    """
    binned_axes, edges, grid_axes = query.binned_axes, query.bin_edges, query.grid_axes
    # Whole vectors, so that no loop has a scalar remainder.
    slots, pixels = buffers.slots, range((slot_count + uint64(31)) & ~uint64(31))
    for pixel in pixels:
        slots[pixel] = 0
    for axis in range(len(binned_axes)):
        values = _pack_values(buffers, slot_count, query, binned_axes[axis, 0], block)
        zone = get_zone(query, binned_axes[axis, 0], block)
        stride = int32(binned_axes[axis, 1])
        nan_offset = int32(binned_axes[axis, 1] * binned_axes[axis, 2])
        common_offset = int32(0)  # from the edges that are below the block's minimum
        # The edges are padded with NaN to a multiple of 4.
        for edge in range(binned_axes[axis, 3], binned_axes[axis, 4], 4):
            edge0, edge1 = edges[edge], edges[edge + 1]
            edge2, edge3 = edges[edge + 2], edges[edge + 3]
            if edge3 <= zone[0]:
                common_offset = int32(common_offset + 4 * stride)
            elif edge0 <= zone[1]:
                for pixel in pixels:
                    value, slot = values[pixel], slots[pixel]
                    slot = int32(slot + stride) if value >= edge0 else slot
                    slot = int32(slot + stride) if value >= edge1 else slot
                    slot = int32(slot + stride) if value >= edge2 else slot
                    slots[pixel] = int32(slot + stride) if value >= edge3 else slot
        for pixel in pixels:
            slots[pixel] += nan_offset if values[pixel] != values[pixel] else common_offset
    exact_axes = query.exact_axes
    for axis in range(len(exact_axes)):
        exact_values = get_exact_values(query, exact_axes[axis, 0], block)
        start, stop = exact_axes[axis, 3], exact_axes[axis, 4]
        for pixel in range(slot_count):
            is_packed = slot_count < BLOCK_SIZE
            exact_value = exact_values[buffers.positions[pixel] if is_packed else pixel]
            index = search_sorted(query.exact_bin_edges, start, stop, exact_value)
            index = index if exact_value == exact_value else exact_axes[axis, 2]
            slots[pixel] += int32(index * exact_axes[axis, 1])
    for axis in range(len(grid_axes)):
        values = _pack_values(buffers, slot_count, query, grid_axes[axis, 0], block)
        stride, last_bin = int32(grid_axes[axis, 1]), np.float64(grid_axes[axis, 2] - 1)
        scale, shift = query.grid_transforms[axis, 0], query.grid_transforms[axis, 1]
        for pixel in pixels:
            position = values[pixel] * scale + shift
            bin_index = int32(position if position < last_bin else last_bin)
            slots[pixel] = int32(slots[pixel] + bin_index * stride)
