"""Compiled conversions between the index's row order and bitmaps in pixel order.

`index/run_masks.py` defines a tile's bitmap. Those of all tiles are concatenated in one array.
"""

# Numba unifies the integer types of a variable itself.
# mypy: disable-error-code="assignment"

from typing import Any

import numpy as np
from numba import njit
from numpy import uint64

from explorer.engine.block_filter import WORDS_PER_BLOCK, XOR_MASK
from explorer.engine.intrinsics import as_uint32_pointer, count_set_bits, count_trailing_zeros

ZERO, ONE, ALL_BITS = uint64(0), uint64(1), uint64(2**64 - 1)

compile_kernel = njit(cache=True, nogil=True, error_model="numpy")
compile_inline = njit(cache=True, nogil=True, error_model="numpy", inline="always")


@compile_inline
def get_range_mask(start: int, stop: int) -> Any:
    """Return a word with the bits in `range(start, stop)` set, for 0 <= start < stop <= 64."""
    return (ALL_BITS << uint64(start)) & (ALL_BITS >> uint64(64 - stop))


@compile_kernel
def append_pixel(pixels: list[int], tile: int, row: int, column: int) -> None:
    for index in (tile, row, column):
        pixels.append(index)


@compile_inline
def _read_entry(entries: Any, entry: Any) -> tuple[Any, Any]:
    """Return the word index and the mask."""
    low, high = uint64(entries[3 * entry + 1]), uint64(entries[3 * entry + 2])
    return uint64(entries[3 * entry]), low | (high << uint64(32))


@compile_inline
def _get_first_bit(runs: Any, cell: int) -> int:
    """Return the index of the cell's first row in a bitmask in row order."""
    first_block = runs.shard_block_offsets[runs.cell_shard[cell]]
    return 64 * WORDS_PER_BLOCK * first_block + runs.cell_first_row[cell]


@compile_kernel
def expand_rows(
    tiles: np.ndarray,
    runs: Any,
    masks: Any,
    offsets: Any,
    row_bitmask: np.ndarray,
    evaluated: np.ndarray,
    region: np.ndarray,
    out_starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the bitmaps of the selected pixels of `tiles` to `out`, from `out_starts` on.

    Parameters
    ----------
    runs : RunTable
    masks : RunMaskTable
    offsets : OutputOffsets
        They exclude whole runs.
    row_bitmask : ndarray of uint64
        The scan kernel's bitmask of the pixel clauses; empty if there are none.
    evaluated : ndarray of uint64
        The bitmaps of the evaluated pixels, or empty. Where most runs are selected, the others
        are subtracted from it.
    region : ndarray of uint64
        The bitmaps of the coordinate clauses; empty if there are none.
    """
    entry_offsets, run_offsets = masks.run_entry_offsets, runs.cell_run_offsets
    pair_offsets, pattern_offsets, run_pattern = offsets.pair, offsets.pattern, runs.run_pattern
    # Two threads may fill one tile, so only final values are written to `out`.
    words = np.empty(masks.max_word_count, uint64)
    for tile, out_start in zip(tiles, out_starts):  # noqa: B905 (Numba has no `strict`)
        start, stop = masks.word_offsets[tile], masks.word_offsets[tile + 1]
        cells = range(masks.tile_cells[tile, 0], masks.tile_cells[tile, 1])
        if offsets.tile[tile] < 0 or (len(region) and _is_uniform(region, start, stop, ZERO)):
            out[out_start : out_start + stop - start] = 0
            continue
        balance = 0  # selected entries minus unselected entries
        for cell in cells:
            for run in range(run_offsets[cell], run_offsets[cell + 1]):
                offset = pair_offsets[runs.cell_pair[cell]] + pattern_offsets[run_pattern[run]]
                entry_count = entry_offsets[run + 1] - entry_offsets[run]
                balance += entry_count if offset >= 0 else -entry_count
        use_complement = balance > 0 and len(evaluated) > 0 and len(row_bitmask) == 0
        words[: stop - start] = 0
        for cell in cells:
            entries = as_uint32_pointer(masks.addresses[runs.cell_shard[cell]])
            bit = _get_first_bit(runs, cell)
            for run in range(run_offsets[cell], run_offsets[cell + 1]):
                offset = pair_offsets[runs.cell_pair[cell]] + pattern_offsets[run_pattern[run]]
                first, last = entry_offsets[run], entry_offsets[run + 1]
                if (offset >= 0) != use_complement:
                    if len(row_bitmask):
                        _deposit_run(entries, first, last, row_bitmask, bit, words)
                    else:
                        for entry in range(first, last):
                            index, mask = _read_entry(entries, entry)
                            words[index] |= mask
                bit += runs.run_length[run]
        first_word, word_indices = uint64(start), range(uint64(stop - start))
        if use_complement:
            for index in word_indices:
                words[index] ^= evaluated[first_word + index]
        if len(region):
            for index in word_indices:
                words[index] &= region[first_word + index]
        for index in word_indices:
            out[uint64(out_start) + index] = words[index]


@compile_inline
def _is_uniform(words: np.ndarray, start: int, stop: int, value: Any) -> bool:
    differences = ZERO
    for index in range(uint64(start), uint64(stop)):
        differences |= words[index] ^ value
    return differences == ZERO


@compile_inline
def _deposit_run(
    entries: Any, first: int, last: int, row_bitmask: np.ndarray, first_bit: int, words: np.ndarray
) -> None:
    """Move consecutive bits of `row_bitmask` to the set bits of the masks, like x86's PDEP."""
    bit, last_word = uint64(first_bit), uint64(len(row_bitmask) - 1)
    for entry in range(first, last):
        index, mask = _read_entry(entries, entry)
        word, shift, bit_count = bit >> uint64(6), bit & uint64(63), count_set_bits(mask)
        high = row_bitmask[min(word + ONE, last_word)] ^ XOR_MASK
        bits = (row_bitmask[word] ^ XOR_MASK) >> shift | (high << ONE) << (uint64(63) - shift)
        field = ALL_BITS >> (uint64(64) - bit_count)
        bits &= field
        bit += bit_count
        if bits == field:
            words[index] |= mask
            continue
        deposited = ZERO
        while bits:  # once for each group of adjacent bits in `mask`
            position = count_trailing_zeros(mask)
            remainder = mask & (mask + (ONE << position))
            deposited |= (bits << position) & (mask ^ remainder)
            bits = (bits >> ONE) >> (count_set_bits(mask ^ remainder) - ONE)
            mask = remainder
        words[index] |= deposited


@compile_kernel
def compress_bitmaps(runs: Any, masks: Any, bitmaps: np.ndarray, out: np.ndarray) -> None:
    """Set the bit of each row in the zeroed `out` if its pixel is set in `bitmaps`."""
    entry_offsets, run_offsets = masks.run_entry_offsets, runs.cell_run_offsets
    for tile in range(len(masks.tile_cells)):
        start, stop = masks.word_offsets[tile], masks.word_offsets[tile + 1]
        first_cell, stop_cell = masks.tile_cells[tile, 0], masks.tile_cells[tile, 1]
        if first_cell == stop_cell or _is_uniform(bitmaps, start, stop, ZERO):
            continue
        bit = _get_first_bit(runs, first_cell)
        first_run, stop_run = run_offsets[first_cell], run_offsets[stop_cell]
        if _is_uniform(bitmaps, start, stop, ALL_BITS):
            _set_bits(out, bit, bit + runs.run_length[first_run:stop_run].sum())
            continue
        entries = as_uint32_pointer(masks.addresses[runs.cell_shard[first_cell]])
        for entry in range(entry_offsets[first_run], entry_offsets[stop_run]):
            index, mask = _read_entry(entries, entry)
            word = bitmaps[uint64(start) + index] & mask
            bit_count = np.int64(count_set_bits(mask))
            if word == mask:
                _set_bits(out, bit, bit + bit_count)
            else:
                while word:
                    preceding_bits = (ONE << count_trailing_zeros(word)) - ONE
                    row = uint64(bit) + count_set_bits(mask & preceding_bits)
                    out[row >> uint64(6)] |= ONE << (row & uint64(63))
                    word &= word - ONE
            bit += bit_count


@compile_inline
def _set_bits(words: np.ndarray, start: int, stop: int) -> None:
    for word in range(start >> 6, (stop + 63) >> 6):
        words[uint64(word)] |= get_range_mask(max(start - 64 * word, 0), min(stop - 64 * word, 64))
