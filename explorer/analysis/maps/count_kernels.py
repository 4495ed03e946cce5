"""Compiled loops that count the set bits of tile bitmaps in the cells of a viewport.

Coordinates are computed with the operations of `locate_pixel_centres`, in its order, so that a
pixel's cell agrees with the values of the coordinate features to the last bit.
"""

# Numba unifies the integer types of a variable itself.
# mypy: disable-error-code="assignment"

from typing import Any

import numpy as np
from numpy import uint64

from explorer.engine.bitmaps.kernels import (
    ALL_BITS,
    ZERO,
    append_pixel,
    compile_inline,
    compile_kernel,
    get_range_mask,
)
from explorer.engine.intrinsics import count_set_bits, count_trailing_zeros


@compile_inline
def find_cell(value: float, edges: np.ndarray) -> int:
    """Return the index of the last edge that is <= `value`, or -1. The edges are evenly spaced."""
    size = len(edges) - 1
    if not value >= edges[0]:
        return -1
    if value >= edges[size]:
        return size
    cell = min(int((value - edges[0]) / (edges[size] - edges[0]) * size), size - 1)
    while value < edges[cell]:
        cell -= 1
    while value >= edges[cell + 1]:
        cell += 1
    return cell


@compile_kernel
def find_flat_cells(
    xs: np.ndarray, ys: np.ndarray, x_edges: np.ndarray, y_edges: np.ndarray
) -> np.ndarray:
    width, height = len(x_edges) - 1, len(y_edges) - 1
    cells = np.empty(len(xs), np.int64)
    for point in range(len(xs)):
        column, row = find_cell(xs[point], x_edges), find_cell(ys[point], y_edges)
        cells[point] = row * width + column if 0 <= column < width and 0 <= row < height else -1
    return cells


@compile_kernel
def count_bitmaps(
    tiles: np.ndarray,
    starts: np.ndarray,
    bitmaps: np.ndarray,
    grids: Any,
    x_edges: np.ndarray,
    y_edges: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Add the set pixels of a `BitmapBatch` to their cells in `out`.

    Return the (tile, row, column) of the set pixels that were not counted because they are within
    the error of their tile's transform from a cell's edge.
    """
    undecided = [0][:0]
    for index, tile in enumerate(tiles):
        a, b, c, d, e, f = grids.transforms[tile]
        row, column, height, width = grids.windows[tile]
        words = bitmaps[starts[index] : starts[index] + height * ((width + 63) >> 6)]
        x_error, y_error = grids.errors[tile]
        left, bottom, right, top = grids.bounds[tile]
        first_x, last_x = find_cell(left - x_error, x_edges), find_cell(right + x_error, x_edges)
        first_y, last_y = find_cell(bottom - y_error, y_edges), find_cell(top + y_error, y_edges)
        if first_x == last_x and first_y == last_y and x_error != np.inf:
            if 0 <= first_x < out.shape[1] and 0 <= first_y < out.shape[0]:
                out[first_y, first_x] += _count_masked(words, 0, len(words), ALL_BITS)
        elif b == 0 and d == 0 and x_error == 0:
            rows = _group_by_cell(e, f, row, height, y_edges, 1 << 30)
            if len(rows):
                columns = _group_by_cell(a, c, column, width, x_edges, 64)
                _count_aligned(words, height, rows, columns, out)
        else:
            _count_oblique(tile, grids, words, x_edges, y_edges, out, undecided)
    return np.array(undecided).reshape(-1, 3)


@compile_inline
def _count_masked(words: np.ndarray, start: int, stop: int, mask: Any) -> int:
    total = ZERO
    for index in range(uint64(start), uint64(stop)):
        total += count_set_bits(words[index] & mask)
    return np.int64(total)  # type: ignore[return-value]


@compile_kernel
def _group_by_cell(
    step: float,
    origin: float,
    offset: int,
    count: int,
    edges: np.ndarray,
    period: int,
) -> np.ndarray:
    """Return (start, stop, cell) for the rows or columns that share a cell of the viewport.

    Groups are also split at the multiples of `period`, which is a power of two.
    """
    groups, group_count, start = np.empty((count, 3), np.int64), 0, 0
    while start < count:
        cell = find_cell(step * (start + offset + 0.5) + origin, edges)
        low = edges[cell] if cell >= 0 else -np.inf
        high = edges[cell + 1] if cell + 1 < len(edges) else np.inf
        stop, limit = start + 1, min((start | (period - 1)) + 1, count)
        while stop < limit and low <= step * (stop + offset + 0.5) + origin < high:
            stop += 1
        if 0 <= cell < len(edges) - 1:
            groups[group_count, 0], groups[group_count, 1] = start, stop
            groups[group_count, 2] = cell
            group_count += 1
        start = stop
    return groups[:group_count]


@compile_kernel
def _count_aligned(
    words: np.ndarray, height: int, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    first = 0
    while first < len(columns):
        word_column, last = columns[first, 0] >> 6, first
        while last < len(columns) and columns[last, 0] >> 6 == word_column:
            last += 1
        for row in range(len(rows)):
            start, stop = word_column * height + rows[row, 0], word_column * height + rows[row, 1]
            union, intersection, cell_row = ZERO, ALL_BITS, uint64(rows[row, 2])
            for index in range(uint64(start), uint64(stop)):
                union |= words[index]
                intersection &= words[index]
            for column in range(uint64(first), uint64(last if union else first)):
                mask = get_range_mask(columns[column, 0] & 63, ((columns[column, 1] - 1) & 63) + 1)
                if (union ^ intersection) & mask:
                    count = _count_masked(words, start, stop, mask)
                else:  # the rows are equal in this cell
                    count = np.int64(count_set_bits(union & mask)) * (stop - start)
                out[cell_row, uint64(columns[column, 2])] += count
        first = last


@compile_kernel
def _count_oblique(
    tile: int,
    grids: Any,
    words: np.ndarray,
    x_edges: np.ndarray,
    y_edges: np.ndarray,
    out: np.ndarray,
    undecided: list[int],
) -> None:
    """Walk along each row from cell to cell. Both coordinates are monotonic in the column."""
    a, b, c, d, e, f = grids.transforms[tile]
    first_row, first_column, height, _ = grids.windows[tile]
    x_error, y_error = grids.errors[tile]
    x_rate, y_rate, cell_x, cell_y = 1 / a, 1 / d, -1, -1
    left = bottom = np.inf
    right = top = -np.inf
    for index in range(len(words)):
        pending = words[index]
        if not pending:
            continue
        row, word_start = index % height, index // height * 64
        v, u0 = row + first_row + 0.5, word_start + first_column + 0.5
        while pending:
            bit = np.int64(count_trailing_zeros(pending))
            x, y = a * (u0 + bit) + b * v + c, d * (u0 + bit) + e * v + f
            if not left <= x < right:
                cell_x, left, right = _move_to_cell(x, cell_x, x_edges, x_error)
            if not bottom <= y < top:
                cell_y, bottom, top = _move_to_cell(y, cell_y, y_edges, y_error)
            stop = bit + 1
            if left <= x < right and bottom <= y < top:
                x_steps = abs(((right if a >= 0 else left) - x) * x_rate) if a else np.inf
                y_steps = abs(((top if d >= 0 else bottom) - y) * y_rate) if d else np.inf
                stop += int(min(x_steps, y_steps, 63.0 - bit))
                while stop > bit + 1 and not (
                    left <= a * (u0 + (stop - 1)) + b * v + c < right
                    and bottom <= d * (u0 + (stop - 1)) + e * v + f < top
                ):
                    stop -= 1
                if 0 <= cell_x < out.shape[1] and 0 <= cell_y < out.shape[0]:
                    count = np.int64(count_set_bits(pending & get_range_mask(bit, stop)))
                    out[uint64(cell_y), uint64(cell_x)] += count
            else:
                append_pixel(undecided, tile, row, word_start + bit)
            pending &= ~get_range_mask(bit, stop)


@compile_inline
def _move_to_cell(
    value: float, cell: int, edges: np.ndarray, error: float
) -> tuple[int, float, float]:
    """Search from `cell` for that of `value`. Return it, and its edges moved inwards by `error`."""
    while cell >= 0 and value < edges[uint64(cell)]:
        cell -= 1
    while cell + 1 < len(edges) and value >= edges[uint64(cell + 1)]:
        cell += 1
    low = edges[uint64(cell)] if cell >= 0 else -np.inf
    high = edges[uint64(cell + 1)] if cell + 1 < len(edges) else np.inf
    return cell, low + error, high - error
