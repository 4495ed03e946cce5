"""The coordinates of the pixel centres of all of a model's tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from explorer.core.errors import UnavailableError, import_optional_dependency
from explorer.core.schema import locate_pixel_centres

WGS84 = "EPSG:4326"
_FIT_POINTS = np.vstack([np.indices((5, 5)).reshape(2, -1) / 4, np.ones(25)])
"""Columns of (u, v, 1), where (u, v) are fractions of a tile's width and height."""


class AffineGrids(NamedTuple):
    """Each tile as a window of an affine grid, in the form that compiled kernels take."""

    transforms: np.ndarray
    """(tiles, 6) coefficients in Affine's order; NaN for a tile without coordinates."""
    windows: np.ndarray
    """(tiles, 4) rows of (row, column, height, width)."""
    errors: np.ndarray
    """(tiles, 2) upper bounds of the error in x and y; 0 where the transform is exact."""
    bounds: np.ndarray
    """(tiles, 4) rows of (min x, min y, max x, max y), without `errors`."""


@dataclass(frozen=True, eq=False)
class PixelLocator:
    """Maps (tile index, row, column) to the float64 (x, y) of the pixel's centre."""

    transforms: np.ndarray
    """(tiles, 6): the transform of each tile's scene; NaN if it has none."""
    windows: np.ndarray
    """(tiles, 4): each tile's window in its scene, so that cutting changes no coordinate."""
    source_crs: Sequence[str] | None = None
    """If set, each tile's CRS, from which (x, y) is transformed to longitude and latitude."""

    def locate_pixels(
        self, tile_indices: Any, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (x, y), with NaN where there is none. The arguments are broadcast together."""
        windows = np.moveaxis(self.windows[tile_indices], -1, 0)
        transform = np.moveaxis(self.transforms[tile_indices], -1, 0)
        x, y = locate_pixel_centres(transform, rows + windows[0], columns + windows[1])
        if self.source_crs is None:
            return x, y
        names, crs_indices = self._distinct_crs
        points, point_crs = np.full((2, *x.shape), np.nan), crs_indices[tile_indices]
        for index in np.unique(point_crs):
            if crs := names[index]:
                mask = np.broadcast_to(point_crs == index, x.shape)
                points[:, mask] = create_lon_lat_transformer(crs).transform(x[mask], y[mask])
        points[~np.isfinite(points)] = np.nan  # beyond the projection's domain
        points[0, points[0] > 180] -= 360
        return points[0], points[1]

    @cached_property
    def _distinct_crs(self) -> tuple[list[str], np.ndarray]:
        """The distinct names in `source_crs`, and each tile's index in them."""
        indices = {crs: index for index, crs in enumerate(dict.fromkeys(self.source_crs or ()))}
        return list(indices), np.array([indices[crs] for crs in self.source_crs or ()])

    @cached_property
    def grids(self) -> AffineGrids:
        """The exact transforms, or for longitude and latitude a least-squares fit to each tile."""
        transforms, windows = self.transforms, self.windows
        errors = np.zeros((len(windows), 2))
        if self.source_crs is not None:
            transforms, errors = self._fit_transforms()
            windows = windows * (0, 0, 1, 1)
        row, column, height, width = windows.T[:, :, None]
        corners = row + height * [0, 0, 1, 1] - 0.5, column + width * [0, 1, 0, 1] - 0.5
        x, y = locate_pixel_centres(transforms.T[:, :, None], *corners)
        bounds = np.column_stack([x.min(axis=1), y.min(axis=1), x.max(axis=1), y.max(axis=1)])
        return AffineGrids(transforms, windows, errors, bounds)

    def _fit_transforms(self) -> tuple[np.ndarray, np.ndarray]:
        heights, widths = self.windows[:, 2:3], self.windows[:, 3:]
        samples = heights * _FIT_POINTS[1] - 0.5, widths * _FIT_POINTS[0] - 0.5
        points = np.stack(self.locate_pixels(np.arange(len(widths))[:, None], *samples), axis=1)
        # The fit is continuous across the antimeridian, where its error is therefore 360°.
        continuous = points.copy()
        continuous[:, 0] = np.unwrap(points[:, 0], period=360)
        fits = continuous @ np.linalg.pinv(_FIT_POINTS)
        # Doubled, because the residual between the sampled points may be larger.
        errors = 2 * np.abs(fits @ _FIT_POINTS - points).max(axis=2) + 1e-11
        fits[:, :, :2] /= np.stack([widths, heights], axis=2)
        # A tile that is partly beyond its projection's domain has no fit.
        has_crs = np.array(list(map(bool, self.source_crs or ())))
        errors[has_crs & np.isnan(errors).any(axis=1)] = np.inf
        return fits.reshape(-1, 6), np.nan_to_num(errors, posinf=np.inf)


class Coordinate(NamedTuple):
    """One of a locator's two results: `axis` is 0 for x and 1 for y."""

    locator: PixelLocator
    axis: int


@lru_cache(maxsize=128)
def create_lon_lat_transformer(crs: str) -> Any:
    pyproj = import_optional_dependency("pyproj", "geo")
    try:
        return pyproj.Transformer.from_crs(crs, WGS84, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise UnavailableError(
            f"The truth's CRS has no longitude and latitude ({error})."
        ) from error
