"""Clauses on coordinates as bitmaps, computed from the tiles' transforms without a column.

A clause's outline is filled by scanline in each tile. The few pixels that are too near it for
that to be certain are then tested by their float64 coordinates, exactly as a column would be.
"""

# mypy: disable-error-code="assignment"

import math
from typing import Any

import numpy as np
from numpy import uint64

from explorer.core.coordinates import AffineGrids, Coordinate
from explorer.core.selection import Clause, PolygonPredicate
from explorer.engine.bitmaps.kernels import (
    ALL_BITS,
    ONE,
    ZERO,
    append_pixel,
    compile_inline,
    compile_kernel,
    get_range_mask,
)
from explorer.engine.intervals import is_within_intervals, to_intervals
from explorer.engine.intrinsics import count_trailing_zeros
from explorer.engine.polygon import intersects_ray

_RELATIVE_ROUNDING_ERROR = 1e-13
_MAX_MARGIN_PIXELS = 1e4
_BATCH_PIXELS = 1 << 18


def rasterize_clause(
    clause: Clause, coordinate: Coordinate, word_offsets: np.ndarray
) -> np.ndarray:
    """Return the bitmaps of `clause`, whose first feature is `coordinate`.

    The bits of pixels that are not evaluated, and of the padding, are arbitrary.
    """
    locator, axis = coordinate
    grids, order = locator.grids, slice(None, None, -1 if axis else 1)
    if isinstance(clause, PolygonPredicate):
        rings = np.array([clause.vertices], np.float64)
    else:
        intervals = to_intervals(clause, np.float64)
        rings = _create_rectangles(intervals, grids, axis)
    starts, ends = (points[..., order].reshape(-1, 2) for points in (np.roll(rings, 1, 1), rings))
    edges = np.ascontiguousarray(np.hstack([starts, ends]))
    bitmaps, next_tile = np.zeros(word_offsets[-1], uint64), 0
    while next_tile < len(grids.windows) and len(edges):
        next_tile, pixels = _fill_tiles(next_tile, grids, edges, word_offsets, bitmaps)
        tiles, rows, columns = pixels.T
        first, second = locator.locate_pixels(tiles, rows, columns)[order]
        if isinstance(clause, PolygonPredicate):
            matches = _test_points(first, second, rings[0])
        else:
            matches = is_within_intervals(intervals, first, first)
        tiles, rows, columns = pixels[matches].T
        words = word_offsets[tiles] + columns // 64 * grids.windows[tiles, 2] + rows
        np.bitwise_or.at(bitmaps, words, ONE << (columns % 64).astype(uint64))
    return bitmaps


def _create_rectangles(intervals: np.ndarray, grids: AffineGrids, axis: int) -> np.ndarray:
    """Return (intervals, 4, 2) vertices. The second coordinate spans all of the tiles."""
    corners = np.nan_to_num(grids.bounds).reshape(-1, 2)
    # The padding exceeds any longitude, so that it also covers the grids' errors.
    low, high = (corners.min(axis=0) - 400)[[axis, 1 - axis]], corners.max(axis=0) + 400
    first = intervals.clip(low[0], high[axis])[:, [0, 1, 1, 0]]
    second = np.array([low[1], high[1 - axis]])[[0, 0, 1, 1]]
    return np.stack(np.broadcast_arrays(first, second), axis=-1)


@compile_kernel
def _test_points(xs: np.ndarray, ys: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    is_inside = np.zeros(len(xs), np.bool_)
    for edge in range(len(vertices)):
        (x0, y0), (x1, y1) = vertices[edge - 1], vertices[edge]
        for point in range(len(xs)):
            is_inside[point] ^= intersects_ray(xs[point], ys[point], x0, y0, x1, y1)
    return is_inside


@compile_kernel
def _fill_tiles(
    first_tile: int, grids: Any, edges: np.ndarray, word_offsets: np.ndarray, bitmaps: np.ndarray
) -> tuple[int, np.ndarray]:
    """Set the pixels that are certainly inside `edges`, until a batch of others is undecided.

    Return the next tile, and the (tile, row, column) of the undecided pixels.
    """
    pixels = [0][:0]
    xs, ys = edges[:, 0], edges[:, 1]
    min_x, min_y, max_x, max_y = xs.min(), ys.min(), xs.max(), ys.max()
    magnitude = np.abs(edges).max()
    for tile in range(first_tile, len(grids.windows)):
        if len(pixels) > 3 * _BATCH_PIXELS:
            return tile, np.array(pixels).reshape(-1, 3)
        left, bottom, right, top = grids.bounds[tile]
        x_error, y_error = grids.errors[tile]
        overlaps_x = left - x_error <= max_x and min_x <= right + x_error
        overlaps_y = bottom - y_error <= max_y and min_y <= top + y_error
        if not (overlaps_x and overlaps_y) and x_error != np.inf:
            continue
        a, b, c, d, e, f = grids.transforms[tile]
        height, width = grids.windows[tile, 2], grids.windows[tile, 3]
        rounding_error = _RELATIVE_ROUNDING_ERROR * (magnitude + abs(c) + abs(f))
        x_margin, y_margin = x_error + rounding_error, y_error + rounding_error
        margin = (abs(d) + abs(e)) * x_margin + (abs(a) + abs(b)) * y_margin
        margin = margin / abs(a * e - b * d) + 1e-6
        words = bitmaps[word_offsets[tile] : word_offsets[tile + 1]]
        undecided = np.zeros(len(words), uint64)
        if margin < _MAX_MARGIN_PIXELS:
            _trace_edges(
                grids.transforms[tile], grids.windows[tile], edges, margin, words, undecided
            )
            _fill_between_crossings(words, height)
        else:
            for row in range(height):
                _set_columns(undecided, height, row, 0, width)
        for index in range(len(words)):
            pending = undecided[index]
            words[index] &= ~pending
            while pending:
                column = index // height * 64 + np.int64(count_trailing_zeros(pending))
                append_pixel(pixels, tile, index % height, column)
                pending &= pending - ONE
    return len(grids.windows), np.array(pixels).reshape(-1, 3)


@compile_kernel
def _trace_edges(
    transform: np.ndarray,
    window: np.ndarray,
    edges: np.ndarray,
    margin: float,
    crossings: np.ndarray,
    undecided: np.ndarray,
) -> None:
    """Toggle the first pixel after each crossing of a row, and mark the pixels within `margin`."""
    a, b, c, d, e, f = transform
    first_row, first_column, height, width = window
    scale = 1 / (a * e - b * d)
    for edge in range(len(edges)):
        x0, y0 = edges[edge, 0] - c, edges[edge, 1] - f
        x1, y1 = edges[edge, 2] - c, edges[edge, 3] - f
        # In (u, v), the centre of the pixel (row, column) is (column, row).
        u0 = (e * x0 - b * y0) * scale - first_column - 0.5
        u1 = (e * x1 - b * y1) * scale - first_column - 0.5
        v0 = (a * y0 - d * x0) * scale - first_row - 0.5
        v1 = (a * y1 - d * x1) * scale - first_row - 0.5
        if v0 > v1:
            u0, v0, u1, v1 = u1, v1, u0, v0
        if min(u0, u1) > width + margin:
            continue
        crossed_rows = range(_round_up(v0, height), _round_up(v1, height))
        if max(u0, u1) < -1 - margin:
            for row in crossed_rows:
                crossings[uint64(row)] ^= ONE
            continue
        for row in crossed_rows:
            column = _round_up(u0 + (u1 - u0) * ((row - v0) / (v1 - v0)), width)
            if column < width:
                crossings[(column >> 6) * height + row] ^= ONE << uint64(column & 63)
        for row in range(_round_up(v0 - margin, height), _round_up(v1 + margin, height)):
            low, high = u0, u1
            if v1 > v0:
                low = u0 + (u1 - u0) * max((row - margin - v0) / (v1 - v0), 0.0)
                high = u0 + (u1 - u0) * min((row + margin - v0) / (v1 - v0), 1.0)
            start = _round_up(min(low, high) - margin, width)
            stop = _round_up(max(low, high) + margin, width)
            if start < stop:
                _set_columns(undecided, height, row, start, stop)


@compile_inline
def _round_up(value: float, limit: int) -> int:
    """Return the ceiling of `value`, clipped to [0, `limit`]."""
    return math.ceil(min(max(value, 0.0), float(limit)))


@compile_inline
def _set_columns(words: np.ndarray, height: int, row: int, start: int, stop: int) -> None:
    for word in range(start >> 6, (stop + 63) >> 6):
        mask = get_range_mask(max(start - 64 * word, 0), min(stop - 64 * word, 64))
        words[word * height + row] |= mask


@compile_kernel
def _fill_between_crossings(words: np.ndarray, height: int) -> None:
    """Replace each row's bits by their prefix XOR."""
    carries = np.zeros(height, uint64)
    for start in range(0, len(words), height):
        for row in range(uint64(height)):
            word = words[uint64(start) + row]
            for exponent in range(6):
                word ^= word << uint64(1 << exponent)
            word ^= carries[row]
            words[uint64(start) + row] = word
            carries[row] = ALL_BITS if word >> uint64(63) else ZERO
