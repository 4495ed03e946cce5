"""Compiled loops that build a tile's image pyramid, and sample tiles at the centres of cells.

A texel is a uint32 that holds a float32 or an RGBA colour. Each level of a pyramid has half the
height and width of the one before it, rounded up, and follows it in a flat array.
"""

# mypy: disable-error-code="assignment"

import math
from typing import Any

import numpy as np
from numpy import uint32, uint64

from explorer.analysis.maps.count_kernels import find_cell
from explorer.engine.bitmaps.kernels import ONE, compile_inline, compile_kernel
from explorer.engine.intrinsics import as_uint32_pointer

MISSING = uint32(0x7FC00000)
"""NaN as a float32, and not an opaque colour."""
MODE, MEAN, COLOUR_MEAN = 0, 1, 2


@compile_inline
def _get_level_size(size: int, level: int) -> int:
    return ((size - 1) >> level) + 1


@compile_kernel
def count_texels(height: int, width: int, first_level: int, stop_level: int) -> int:
    """Return the number of texels in the levels `range(first_level, stop_level)`."""
    total = 0
    for level in range(first_level, stop_level):
        total += _get_level_size(height, level) * _get_level_size(width, level)
    return total


@compile_kernel
def halve_image(image: np.ndarray, reduction: int) -> np.ndarray:
    """Return the next level of a pyramid. Missing texels are left out of each reduction."""
    height, width = image.shape
    out = np.empty(((height + 1) // 2, (width + 1) // 2), uint32)
    values, out_values = image.view(np.float32), out.view(np.float32)
    for row in range(out.shape[0]):
        top, bottom = uint64(2 * row), uint64(min(2 * row + 1, height - 1))
        for column in range(out.shape[1]):
            left, right = uint64(2 * column), uint64(min(2 * column + 1, width - 1))
            texels = image[top, left], image[top, right], image[bottom, left], image[bottom, right]
            first, second, third, fourth = texels
            if first == second and third == fourth and first == third:
                out[row, column] = first
            elif reduction == MEAN:
                total, count = 0.0, 0
                for y in (top, bottom):
                    for value in (values[y, left], values[y, right]):
                        total += value if value == value else 0.0
                        count += value == value
                out_values[row, column] = total / count
            elif reduction == MODE:
                max_count = 0
                for texel in texels:
                    count = (texel == first) + (texel == second) + (texel == third)
                    count += texel == fourth
                    if texel != MISSING and count > max_count:
                        out[row, column], max_count = texel, count
            else:
                colour = 0
                for shift in range(0, 32, 8):
                    channel, count = 0, 0
                    for texel in texels:
                        channel += (texel >> shift) & 255 if texel != MISSING else 0
                        count += texel != MISSING
                    colour |= int(channel / count + 0.5) << shift
                out[row, column] = colour
    return out


@compile_inline
def _get_cell_ranges(tile: int, grids: Any, edges: Any) -> tuple[range, range]:
    """Return the rows and the columns of the cells that intersect the tile's bounds."""
    left, bottom, right, top = grids.bounds[tile]
    x_edges, y_edges = edges
    row_stop = min(find_cell(top, y_edges) + 1, len(y_edges) - 1)
    column_stop = min(find_cell(right, x_edges) + 1, len(x_edges) - 1)
    return (
        range(max(find_cell(bottom, y_edges), 0), row_stop),
        range(max(find_cell(left, x_edges), 0), column_stop),
    )


@compile_inline
def _invert_transform(transform: np.ndarray) -> tuple[float, ...]:
    """Return (a, b, c, d, e, f), where column = a * (x - c) + b * (y - f), and the row likewise."""
    a, b, c, d, e, f = transform
    scale = 1 / (a * e - b * d)
    return e * scale, -b * scale, c, -d * scale, a * scale, f


@compile_inline
def _is_set(words: np.ndarray, start: int, height: int, row: int, column: int) -> bool:
    return (words[uint64(start + (column >> 6) * height + row)] >> uint64(column & 63)) & ONE != 0


@compile_kernel
def sample_bitmaps(
    tiles: np.ndarray,
    grids: Any,
    word_offsets: np.ndarray,
    bitmaps: np.ndarray,
    edges: Any,
    centres: Any,
    evaluated_counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the bit under its centre to each cell of `out` that has no evaluated pixel's centre."""
    xs, ys = centres
    for tile in tiles:
        a, b, c, d, e, f = _invert_transform(grids.transforms[tile])
        first_row, first_column, height, width = grids.windows[tile]
        start, (cell_rows, cell_columns) = word_offsets[tile], _get_cell_ranges(tile, grids, edges)
        for i in cell_rows:
            u0, v0 = b * (ys[i] - f), e * (ys[i] - f)
            for j in cell_columns:
                x = xs[uint64(j)] - c
                u, v = a * x + u0 - first_column, d * x + v0 - first_row
                if 0 <= u < width and 0 <= v < height and not evaluated_counts[i, uint64(j)]:
                    out[i, uint64(j)] += _is_set(bitmaps, start, height, int(v), int(u))


@compile_kernel
def sample_pyramids(
    jobs: np.ndarray,
    grids: Any,
    word_offsets: np.ndarray,
    evaluated: np.ndarray,
    edges: Any,
    centres: Any,
    evaluated_counts: np.ndarray,
    is_sampled: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the texel under each cell's centre to `out`, and set `is_sampled` there.

    `jobs` has rows of (tile, address of its pyramid, the pyramid's first level, level to sample).
    Where tiles overlap, the one that evaluates the pixel wins. A cell that has evaluated pixels
    but no value under its centre takes any value in it, so that sparse labels stay visible.
    """
    xs, ys = centres
    half_width, half_height = (edges[0][1] - edges[0][0]) / 2, (edges[1][1] - edges[1][0]) / 2
    for job in range(len(jobs)):
        tile, address, first_level, level = jobs[job]
        a, b, c, d, e, f = _invert_transform(grids.transforms[tile])
        first_row, first_column, height, width = grids.windows[tile]
        texels = as_uint32_pointer(address + 4 * count_texels(height, width, first_level, level))
        stride, start = _get_level_size(width, level), word_offsets[tile]
        u_radius = abs(a) * half_width + abs(b) * half_height
        v_radius = abs(d) * half_width + abs(e) * half_height
        cell_rows, cell_columns = _get_cell_ranges(tile, grids, edges)
        for i in cell_rows:
            u0, v0 = b * (ys[i] - f), e * (ys[i] - f)
            for j in cell_columns:
                x, cell = xs[uint64(j)] - c, (uint64(i), uint64(j))
                u, v = a * x + u0 - first_column, d * x + v0 - first_row
                if 0 <= u < width and 0 <= v < height:
                    row, column = int(v), int(u)
                    texel = texels[(row >> level) * stride + (column >> level)]
                    if texel != MISSING:
                        if not is_sampled[cell] or _is_set(evaluated, start, height, row, column):
                            out[cell], is_sampled[cell] = texel, True
                        continue
                if evaluated_counts[cell] and out[cell] == MISSING and u_radius + v_radius > 1:
                    for row in _get_texel_range(v, v_radius, height, level):
                        for column in _get_texel_range(u, u_radius, width, level):
                            if texels[row * stride + column] != MISSING:
                                out[cell] = texels[row * stride + column]


@compile_inline
def _get_texel_range(centre: float, radius: float, size: int, level: int) -> range:
    """Return the texels of the pixels whose centre is within `radius` of `centre`."""
    first = math.ceil(min(max(centre - radius - 0.501, 0.0), float(size)))
    last = math.floor(max(min(centre + radius - 0.499, size - 1.0), -1.0))
    return range(first >> level, (last >> level) + 1 if first <= last else 0)
