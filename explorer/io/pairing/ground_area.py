"""The area of each pixel on the WGS 84 ellipsoid."""

from functools import lru_cache
from typing import Any

import numpy as np

from explorer.core.errors import import_optional_dependency
from explorer.core.scene import Window
from explorer.core.schema import Footprint, locate_pixel_centres

_NODE_COUNT = 33
# Within its zone, UTM distorts areas by up to 0.2%, and its nominal area is the usual figure.
_NOMINAL_TOLERANCE = 0.003


def compute_pixel_areas(grid: Footprint, window: Window) -> np.ndarray:
    """Return the areas in square metres of the pixels of `grid` in `window`.

    The result is a scalar if all pixels of `grid` are equal, and NaN without a terrestrial CRS.
    """
    if (area := _find_uniform_area(grid)) is not None:
        return np.array(area)
    nodes = _measure_nodes(grid.crop(*window))
    # Beyond the projection's domain, as in the corners of a world map, a node has no area.
    is_valid = np.isfinite(nodes)
    nodes[~is_valid] = np.median(nodes[is_valid]) if is_valid.any() else 0
    row_weights, column_weights = map(_compute_interpolation_weights, window.shape)
    return row_weights @ nodes @ column_weights.T


@lru_cache(maxsize=1024)
def _find_uniform_area(grid: Footprint) -> float | None:
    if (transformer := _create_geocentric_transformer(grid.crs)) is None:
        return np.nan
    if not transformer.source_crs.is_projected:
        return None
    a, b, _, d, e, _ = grid.transform
    nominal = abs(a * e - b * d) * transformer.source_crs.axis_info[0].unit_conversion_factor ** 2
    nodes = _measure_nodes(grid)
    deviations = abs(nodes[np.isfinite(nodes)] / nominal - 1)
    return float(nominal) if (deviations < _NOMINAL_TOLERANCE).all() else None


@lru_cache(maxsize=128)
def _create_geocentric_transformer(crs_text: str) -> Any:
    if not crs_text:
        return None
    pyproj = import_optional_dependency("pyproj", "geo")
    try:
        return pyproj.Transformer.from_crs(crs_text, "EPSG:4978", always_xy=True)
    except pyproj.exceptions.ProjError:  # an engineering CRS, or that of another planet
        return None


def _measure_nodes(grid: Footprint) -> np.ndarray:
    """Return the areas of evenly spaced pixels, from the first to the last row and column."""
    rows, columns = (np.linspace(0, length - 1, _NODE_COUNT) for length in grid.shape)
    row_offsets, column_offsets = np.reshape([[-1, -1, 1, 1], [-1, 1, 1, -1]], (2, 4, 1, 1)) / 2
    x, y = locate_pixel_centres(
        grid.transform, rows[:, None] + row_offsets, columns + column_offsets
    )
    transformer = _create_geocentric_transformer(grid.crs)
    corners = np.stack(transformer.transform(x, y, np.zeros_like(x)), axis=-1)
    with np.errstate(invalid="ignore"):
        normals = np.cross(corners[2] - corners[0], corners[3] - corners[1])
    return np.linalg.norm(normals, axis=-1) / 2


def _compute_interpolation_weights(length: int) -> np.ndarray:
    """Return the (length, nodes) matrix that interpolates linearly between the nodes."""
    positions = np.linspace(0, _NODE_COUNT - 1, length)
    return np.maximum(1 - abs(positions[:, None] - np.arange(_NODE_COUNT)), 0)
