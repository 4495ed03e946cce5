"""Reads one raster on the grid of another, by coordinates wherever both have them."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from explorer.core.errors import InputError
from explorer.core.scene import Block, Raster, Window
from explorer.core.schema import Footprint, is_utm_code

_TOLERANCE_PIXELS = 1e-3
_MAX_CELLS = 1 << 25
_WARP_LOCKS = [threading.Lock() for _ in range(16)]


def read_aligned(raster: Raster, base: Raster, window: Window) -> Block:
    """Read `raster` in a window of `base`, by nearest neighbour.

    The source pixel depends only on the two grids, so rasters that share a grid stay aligned.
    """
    if (offset := find_pixel_offset(raster, base)) is not None:
        return _read_padded(raster, window.translate(*offset))
    from explorer.io.formats.gdal import GDAL_ERRORS

    assert raster.grid and base.grid
    if has_same_crs(raster.grid, base.grid):
        rows, columns = np.ogrid[window.slices]
        (a, b, c), (d, e, f), _ = np.linalg.solve(raster.grid.matrix, base.grid.matrix)
        x, y = columns + 0.5, rows + 0.5
        indices = np.floor(np.array([d * x + e * y + f, a * x + b * y + c]) + 1e-10)
        return _gather_pixels(raster, indices.clip(-1, 2**31 - 1).astype(np.int32))
    # GDAL approximates a transformation along each row, so it is given whole rows: the result
    # is then that of warping the whole map, however it is cut into tiles.
    strip = window._replace(column=0, width=base.shape[1])
    strip = strip if math.prod(strip.shape) <= _MAX_CELLS else window
    target = base.grid.crop(*strip)
    try:
        with _WARP_LOCKS[hash(target) % len(_WARP_LOCKS)]:  # threads share one warp of a strip
            indices = _warp_indices_cached(raster.grid, target)
    except GDAL_ERRORS as error:
        raise InputError(
            f"{raster.origin}: cannot be warped to the truth's grid ({error})."
        ) from error
    return _gather_pixels(raster, indices[..., window.translate(0, -strip.column).slices[1]])


def has_same_crs(first: Footprint, second: Footprint) -> bool:
    """A grid without a CRS takes the other's."""
    if not (first.crs and second.crs) or first.crs == second.crs:
        return True
    from explorer.io.formats.gdal import parse_crs

    return bool(parse_crs(first.crs) == parse_crs(second.crs))


def find_pixel_offset(raster: Raster, base: Raster) -> tuple[int, int] | None:
    """Return the (row, column) of `base`'s corner in `raster`; None unless the pixels coincide."""
    if raster.grid is None or base.grid is None:
        if raster.shape != base.shape:
            raise InputError(
                f"{raster.origin} is {raster.shape[0]}×{raster.shape[1]}, but {base.origin} is "
                f"{base.shape[0]}×{base.shape[1]}, and they are not both georeferenced."
            )
        return 0, 0
    if raster.grid == base.grid:
        return 0, 0
    if not has_same_crs(raster.grid, base.grid):
        return None
    (a, b, c), (d, e, f), _ = np.linalg.solve(raster.grid.matrix, base.grid.matrix).tolist()
    drift = max(abs(a - 1), abs(b), abs(d), abs(e - 1)) * max(base.shape)
    is_aligned = max(drift, abs(c - round(c)), abs(f - round(f))) < _TOLERANCE_PIXELS
    return (round(f), round(c)) if is_aligned else None


def describe_alignment(raster: Raster, base: Raster) -> str | None:
    """Return how the two are matched, unless they plainly share their pixels."""
    if find_pixel_offset(raster, base) is None:
        from explorer.io.formats.gdal import format_crs

        assert raster.grid and base.grid
        return (
            f"{raster.origin} ({format_crs(raster.grid.crs)}) is on another grid, and was "
            f"resampled to that of {base.origin} ({format_crs(base.grid.crs)}) by nearest "
            "neighbour."
        )
    if (raster.grid is None) != (base.grid is None):
        plain = base if raster.grid else raster
        return f"{plain.origin} is not georeferenced, so it is matched by row and column."
    if raster.grid and base.grid and bool(raster.grid.crs) != bool(base.grid.crs):
        plain, other = (base, raster) if raster.grid.crs else (raster, base)
        return f"{plain.origin} states no CRS, and is taken to share that of {other.origin}."
    return None


def find_covering_window(source: Footprint, target: Footprint) -> Window:
    """Return a window of `source` that contains all that it shares with `target`."""
    rows, columns = np.meshgrid(*(np.linspace(0, length, 17) for length in target.shape))
    points = target.matrix @ [columns.ravel(), rows.ravel(), np.ones(rows.size)]
    if is_reprojected := not has_same_crs(source, target):
        from rasterio.warp import transform

        from explorer.io.formats.gdal import GDAL_ERRORS

        try:
            points[:2] = transform(target.crs, source.crs, points[0], points[1])
        except GDAL_ERRORS:
            points[:] = np.nan
        if not np.isfinite(points).all():
            return Window(0, 0, *source.shape)
    columns, rows, _ = np.linalg.solve(source.matrix, points)
    # A reprojected outline bulges a little between the transformed points.
    margin = 2 + max(np.ptp(rows), np.ptp(columns)) / 200 if is_reprojected else -_TOLERANCE_PIXELS
    top, left = math.floor(rows.min() - margin), math.floor(columns.min() - margin)
    bottom, right = math.ceil(rows.max() + margin), math.ceil(columns.max() + margin)
    return Window(top, left, bottom - top, right - left).clip(source.shape)


def has_overlap(first: Footprint | None, second: Footprint | None) -> bool:
    if first is None or second is None or first == second:
        return True
    return all(
        find_covering_window(first, second).shape + find_covering_window(second, first).shape
    )


def compute_pixel_size(grids: Sequence[Footprint]) -> float | None:
    """Return the side in metres of a square with a pixel's area on the ground.

    It is None without a terrestrial CRS, or if it varies by more than 2% within `grids`.
    """
    if not all(grid.crs for grid in grids):
        return None
    # The scale of UTM is within 0.5% of 1 up to 600 km from its false easting of 500 km.
    if all(is_utm_code(grid.crs) and abs(grid.centre[0] - 5e5) < 6e5 for grid in grids):
        return _get_uniform_size(list(map(_compute_nominal_size, grids)))
    from rasterio.warp import transform

    from explorer.io.formats.gdal import GDAL_ERRORS, parse_crs

    sizes = []
    for grid in grids:
        crs = parse_crs(grid.crs)
        if not (crs.is_projected or crs.is_geographic):
            return None
        rows = np.repeat([0, grid.shape[0] // 2, grid.shape[0] - 1], 3) + np.tile([0, 0, 1], 3)
        xs, ys, _ = grid.matrix @ [grid.shape[1] // 2 + np.tile([0, 1, 0], 3), rows, np.ones(9)]
        try:  # to geocentric coordinates, in metres
            points = np.transpose(transform(crs, "EPSG:4978", xs, ys, np.zeros(9))).reshape(3, 3, 3)
        except GDAL_ERRORS:
            return None
        edges = points[:, 1:] - points[:, :1]
        measured = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) ** 0.5
        unit = crs.linear_units_factor[1] if crs.is_projected else 0
        nominal = _compute_nominal_size(grid) * unit
        # A projection such as UTM is accurate enough for its nominal size to be the usual figure.
        sizes += [
            nominal if abs(nominal - size) < 0.005 * size else float(size) for size in measured
        ]
    return _get_uniform_size(sizes)


def _compute_nominal_size(grid: Footprint) -> float:
    a, b, _, d, e, _ = grid.transform
    return math.sqrt(abs(a * e - b * d))


def _get_uniform_size(sizes: Sequence[float]) -> float | None:
    is_uniform = bool(sizes) and all(map(math.isfinite, sizes)) and max(sizes) <= 1.02 * min(sizes)
    return sorted(sizes)[(len(sizes) - 1) // 2] if is_uniform else None


def _read_padded(raster: Raster, window: Window) -> Block:
    if (inner := window.clip(raster.shape)) == window:
        return raster.read(window)
    values = np.zeros((raster.count, *window.shape), raster.dtype)
    masked, outside = np.ones((2, *window.shape), bool)
    if all(inner.shape):
        block, slices = raster.read(inner), inner.translate(-window.row, -window.column).slices
        values[:, *slices] = block.values
        masked[slices] = False if block.masked is None else block.masked
        outside[slices] = False if block.outside is None else block.outside
    return Block(values, masked, outside)


def _gather_pixels(raster: Raster, indices: np.ndarray) -> Block:
    """`indices` is (2, H, W): the source row and column of each pixel."""
    rows, columns = indices
    outside = (rows < 0) | (rows >= raster.shape[0]) | (columns < 0) | (columns >= raster.shape[1])
    if outside.all():
        return Block(np.zeros((raster.count, *outside.shape), raster.dtype), outside, outside)
    inside = indices[:, ~outside]
    (top, left), (bottom, right) = inside.min(axis=1).tolist(), (inside.max(axis=1) + 1).tolist()
    window = Window(top, left, bottom - top, right - left)
    if raster.count * math.prod(window.shape) > _MAX_CELLS and outside.size > 1:
        axis = -2 if outside.shape[0] >= outside.shape[1] else -1  # bounds a fine source's memory
        halves = [
            vars(_gather_pixels(raster, half)).values() for half in np.array_split(indices, 2, axis)
        ]
        return Block(*(np.concatenate(pair, axis) for pair in zip(*halves, strict=True)))
    block = raster.read(window)
    flat = np.where(outside, 0, (rows - top) * window.width + columns - left)
    masked = outside if block.masked is None else outside | block.masked.ravel()[flat]
    return Block(block.values.reshape(raster.count, -1).take(flat, axis=1), masked, outside)


def _warp_indices(source: Footprint, target: Footprint) -> np.ndarray:
    """Warp the numbers of the source's pixels; returns their (row, column), negative outside."""
    from rasterio import Affine
    from rasterio.warp import reproject

    window, (height, width) = find_covering_window(source, target), target.shape
    if math.prod(window.shape) > _MAX_CELLS and max(target.shape) > 1:
        if height > 1 and height * 64 > width:
            axis, halves = 1, [(0, 0, height // 2, width), (height // 2, 0, -(-height // 2), width)]
        else:
            axis, halves = 2, [(0, 0, height, width // 2), (0, width // 2, height, -(-width // 2))]
        return np.concatenate([_warp_indices(source, target.crop(*half)) for half in halves], axis)
    numbers = np.zeros(target.shape, np.int32)
    if all(window.shape):
        reproject(
            np.arange(1, math.prod(window.shape) + 1, dtype=np.int32).reshape(window.shape),
            numbers,
            src_transform=Affine(*source.crop(*window).transform),
            src_crs=source.crs,
            dst_transform=Affine(*target.transform),
            dst_crs=target.crs,
        )
    rows, columns = np.divmod(numbers - 1, max(window.width, 1))
    return np.stack([np.where(numbers > 0, rows + window.row, -1), columns + window.column])


_warp_indices_cached = lru_cache(maxsize=4)(_warp_indices)
