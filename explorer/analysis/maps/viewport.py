"""A rectangle of the map, divided into cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from explorer.core.coordinates import AffineGrids
from explorer.core.errors import InputError
from explorer.core.limits import MAX_MAP_CELLS

type Bounds = tuple[float, float, float, float]
"""(min x, min y, max x, max y)."""


@dataclass(frozen=True)
class Viewport:
    """`bounds` as `width` × `height` cells. Its arrays have rows in order of ascending y.

    As in `numpy.histogram2d`, a cell includes its lower edges, and the last cell along each axis
    also includes its upper edge.
    """

    bounds: Bounds
    width: int
    height: int

    @classmethod
    def from_bounds(cls, bounds: Sequence[float], width: int, height: int) -> Viewport:
        """Validate the arguments, raising `InputError`."""
        try:
            left, bottom, right, top = map(float, bounds)
        except TypeError, ValueError:
            left = bottom = right = top = math.nan
        if not (0 < right - left < math.inf and 0 < top - bottom < math.inf):
            raise InputError(
                "Invalid bounds: expected finite (left, bottom, right, top) with left < right and "
                f"bottom < top, got {bounds!r}."
            )
        is_valid = all(isinstance(size, Integral) and size > 0 for size in (width, height))
        if not is_valid or int(width) * int(height) > MAX_MAP_CELLS:
            raise InputError(
                f"Invalid map size: expected positive integers with at most {MAX_MAP_CELLS:,} "
                f"cells in all, got width={width!r}, height={height!r}."
            )
        return cls((left, bottom, right, top), int(width), int(height))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def cell_size(self) -> tuple[float, float]:
        left, bottom, right, top = self.bounds
        return (right - left) / self.width, (top - bottom) / self.height

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and y edges of half-open cells: the last edge is the float after the bound."""
        left, bottom, right, top = self.bounds
        xs, ys = np.linspace(left, right, self.width + 1), np.linspace(bottom, top, self.height + 1)
        xs[-1], ys[-1] = np.nextafter((right, top), np.inf)
        return xs, ys

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of the cells' centres."""
        (left, bottom, _, _), (cell_width, cell_height) = self.bounds, self.cell_size
        xs = left + (np.arange(self.width) + 0.5) * cell_width
        return xs, bottom + (np.arange(self.height) + 0.5) * cell_height

    def find_tiles(self, grids: AffineGrids) -> np.ndarray:
        """Return the indices of the tiles that may intersect the viewport."""
        lows, highs = grids.bounds[:, :2] - grids.errors, grids.bounds[:, 2:] + grids.errors
        intersects = (lows <= self.bounds[2:]) & (highs >= self.bounds[:2])
        return np.flatnonzero(intersects[:, 0] & intersects[:, 1] | np.isinf(grids.errors[:, 0]))

    def compute_pixels_per_cell(self, grids: AffineGrids, tile_indices: np.ndarray) -> np.ndarray:
        """Return (tiles, 2): a cell's size along x and y, relative to a pixel's bounding box."""
        a, b, _, d, e, _ = np.abs(grids.transforms[tile_indices].T)
        with np.errstate(divide="ignore"):
            return self.cell_size / np.column_stack([a + b, d + e])

    def find_cells(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """Return the flat index of each point's cell, or -1 if it is outside or NaN."""
        from explorer.analysis.maps.count_kernels import find_flat_cells

        return find_flat_cells(np.ascontiguousarray(xs), np.ascontiguousarray(ys), *self.edges)
