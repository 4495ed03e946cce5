"""The part of the compiled scan that finds a block's matching pixels, as one bit for each.

Columns are passed by address, so that one compiled specialization serves any number of columns
and shards. The caller must keep their memory maps alive. Indices in the innermost loops are
unsigned, which removes Numba's check for negative indices and lets LLVM vectorize the loops.

A `block` parameter is a tuple: (shard, block index in the shard, block count of the shard,
block index in all shards).
"""

# Numba unifies the integer types of a variable itself.
# mypy: disable-error-code="assignment"

from typing import Any

import numpy as np
from numba import njit
from numpy import int32, uint32, uint64

from explorer.engine.intrinsics import (
    WORD_BITS,
    as_double_pointer,
    as_float_pointer,
    compute_range_bitmask,
    count_trailing_zeros,
    prefetch_cache_line,
)
from explorer.engine.polygon import ON_EDGE, RASTER_SIZE, intersects_ray, to_raster_index
from explorer.index.columns import BLOCK_SIZE

WORDS_PER_BLOCK = BLOCK_SIZE // WORD_BITS
_CACHE_LINE_BYTES = 64
ONE, ALL_BITS = uint64(1), uint64(2**WORD_BITS - 1)
XOR_MASK = uint64(0x9E3779B97F4A7C15)
"""Cached words are XORed with this, so that zero can mean "not computed". A word that equals it
is recomputed each time, which is harmless."""

# `_nrt=False` disables reference counting, which would cost more than filtering a block.
jit = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
jit_inline = njit(cache=True, nogil=True, error_model="numpy", inline="always", _nrt=False)


@jit_inline
def prefetch_word(address: int) -> None:
    """Prefetch the `WORD_BITS` values that are one block after `address`."""
    for offset in range(0, 4 * WORD_BITS, _CACHE_LINE_BYTES):
        prefetch_cache_line(address + 4 * BLOCK_SIZE + offset)


@jit_inline
def get_values(query: Any, column: int, block: Any) -> Any:
    shard, block_index = block[:2]
    return as_float_pointer(query.addresses[column, shard] + 4 * BLOCK_SIZE * block_index)


@jit_inline
def get_exact_values(query: Any, column: int, block: Any) -> Any:
    shard, block_index = block[:2]
    return as_double_pointer(query.exact_addresses[column, shard] + 8 * BLOCK_SIZE * block_index)


@jit_inline
def search_sorted(edges: np.ndarray, start: int, stop: int, value: float) -> int:
    """Return how many of the ascending `edges[start:stop]` are <= `value`. NaN sorts last."""
    low, high = start, stop
    while low < high:
        middle = (low + high) >> 1
        if edges[uint64(middle)] <= value:
            low = middle + 1
        else:
            high = middle
    return low - start


@jit_inline
def get_zone(query: Any, column: int, block: Any) -> Any:
    """Return a pointer to the block's (min, max, has NaN)."""
    shard, block_index, block_count, _ = block
    offset = BLOCK_SIZE * block_count + 3 * block_index
    return as_float_pointer(query.addresses[column, shard] + 4 * offset)


@jit_inline
def filter_block(
    bits: np.ndarray,
    scratch: np.ndarray,
    query: Any,
    block: Any,
    bitmask: np.ndarray,
) -> None:
    """Set `bits` to the pixels that satisfy the clauses and are within the grid axes' ranges."""
    first_word = block[3] * WORDS_PER_BLOCK
    is_cached = True
    for word in range(WORDS_PER_BLOCK):
        cached_word = bitmask[uint64(first_word + word)] if len(bitmask) else ALL_BITS ^ XOR_MASK
        bits[word] = cached_word ^ XOR_MASK
        is_cached &= cached_word != 0
    if not is_cached:
        row_mask = query.row_mask
        for word in range(WORDS_PER_BLOCK):
            bits[word] = row_mask[uint64(first_word + word)] if len(row_mask) else ALL_BITS
    # The clauses, then the grid axes' ranges. The loop inlines the filters only once.
    filter_offsets = 0, query.clause_filter_count, len(query.filters)
    for stage in range(1 if is_cached else 0, 2):
        start, stop = filter_offsets[stage], filter_offsets[stage + 1]
        has_matches = _apply_filters(bits, query, start, stop, block)
        if stage == 1:
            break
        if has_matches:
            for index in range(len(query.exact_filters)):
                _apply_exact_filter(bits, query, index, block)
            for polygon in range(len(query.polygon_columns)):
                x, y = query.polygon_columns[polygon, 0], query.polygon_columns[polygon, 1]
                if query.polygon_columns[polygon, 2]:
                    exact = get_exact_values(query, x, block), get_exact_values(query, y, block)
                    _apply_polygon(bits, scratch, query, polygon, exact)
                else:
                    points = get_values(query, x, block), get_values(query, y, block)
                    _apply_polygon(bits, scratch, query, polygon, points)
        for word in range(WORDS_PER_BLOCK):
            bitmask[uint64(first_word + word)] = bits[word] ^ XOR_MASK


@jit_inline
def _apply_filters(bits: np.ndarray, query: Any, start: int, stop: int, block: Any) -> bool:
    """Clear the bits of pixels that fail `filters[start:stop]`. Return whether any bit remains."""
    filters, intervals = query.filters, query.intervals
    remaining = uint64(0)
    for word in range(WORDS_PER_BLOCK):
        remaining |= bits[word]
    for index in range(start, stop):  # check the zone maps before reading any column
        zone, overlaps = get_zone(query, filters[index, 0], block), False
        for interval in range(filters[index, 1], filters[index, 2]):
            overlaps |= (intervals[interval, 0] <= zone[1]) & (zone[0] <= intervals[interval, 1])
        remaining = remaining if overlaps else uint64(0)
    for index in range(start, stop):
        if remaining == 0:
            break
        zone, contains = get_zone(query, filters[index, 0], block), False
        for interval in range(filters[index, 1], filters[index, 2]):
            contains |= (intervals[interval, 0] <= zone[0]) & (zone[1] <= intervals[interval, 1])
        if contains and zone[2] == 0:
            continue
        _apply_range_filter(bits, query, index, block)
        remaining = uint64(0)
        for word in range(WORDS_PER_BLOCK):
            remaining |= bits[word]
    if remaining == 0:
        bits[:WORDS_PER_BLOCK] = 0
    return bool(remaining != 0)


@jit_inline
def _apply_range_filter(bits: np.ndarray, query: Any, index: int, block: Any) -> None:
    """Clear the bits of the pixels that fail `filters[index]`, which has at least one interval."""
    filters, intervals = query.filters, query.intervals
    address = query.addresses[filters[index, 0], block[0]] + 4 * BLOCK_SIZE * block[1]
    start, stop = filters[index, 1], filters[index, 2]
    low, high = intervals[start, 0], intervals[start, 1]
    for word in range(WORDS_PER_BLOCK):
        values = address + 4 * WORD_BITS * word
        prefetch_word(values)
        matches = compute_range_bitmask(values, low, high)
        for other in range(start + 1, stop):
            matches |= compute_range_bitmask(values, intervals[other, 0], intervals[other, 1])
        bits[word] &= matches


@jit_inline
def _apply_exact_filter(bits: np.ndarray, query: Any, index: int, block: Any) -> None:
    """Clear the bits of the pixels whose float64 value fails `exact_filters[index]`."""
    values = get_exact_values(query, query.exact_filters[index, 0], block)
    start, stop = query.exact_filters[index, 1], query.exact_filters[index, 2]
    for word in range(WORDS_PER_BLOCK):
        pending, matches = bits[word], uint64(0)
        while pending:
            bit = count_trailing_zeros(pending)
            pending &= pending - ONE
            value = values[uint64(word * WORD_BITS) + bit]
            edge_count = search_sorted(query.exact_filter_edges, start, stop, value)
            matches |= uint64(edge_count & 1) << bit
        bits[word] = matches


@jit_inline
def _apply_polygon(
    bits: np.ndarray, raster_indices: np.ndarray, query: Any, polygon: int, points: Any
) -> None:
    """Clear the bits of the pixels outside `polygon`. `raster_indices` is scratch space."""
    xs, ys = points
    transforms, rasters = query.polygon_transforms, query.polygon_rasters
    edge_offsets, edges = query.polygon_edge_offsets, query.polygon_edges
    x_origin, x_scale = transforms[polygon, 0], transforms[polygon, 1]
    y_origin, y_scale = transforms[polygon, 2], transforms[polygon, 3]
    raster_start = uint64(polygon * RASTER_SIZE * RASTER_SIZE)
    for pixel in range(uint64(BLOCK_SIZE)):
        row = to_raster_index(ys[pixel], y_origin, y_scale)
        column = to_raster_index(xs[pixel], x_origin, x_scale)
        raster_indices[pixel] = int32(row * RASTER_SIZE + column)
    for word in range(WORDS_PER_BLOCK):
        pending, inside = bits[word], uint64(0)
        while pending:
            bit = count_trailing_zeros(pending)
            pending &= pending - ONE
            pixel = uint64(word * WORD_BITS) + bit
            state = uint64(rasters[raster_start + uint32(raster_indices[pixel])])
            if state == ON_EDGE:
                row, state = raster_indices[pixel] // RASTER_SIZE, uint64(0)
                for edge in range(edge_offsets[polygon, row], edge_offsets[polygon, row + 1]):
                    x0, y0, x1, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
                    state ^= uint64(intersects_ray(xs[pixel], ys[pixel], x0, y0, x1, y1))
            inside |= state << bit
        bits[word] = inside
