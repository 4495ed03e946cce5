"""The part of the map that a plot shows."""

import math
from dataclasses import dataclass

import numpy as np

from explorer.analysis.maps.frame import MapFrame
from explorer.analysis.maps.viewport import Bounds, Viewport
from explorer.plotting.maps.scene import MapAxes
from explorer.views.content import MAX_MAGNIFICATION, ZoomLimits

_FIT_FACTOR, _MAX_EXTENT_FACTOR = 1.03, 1.5
_MAX_CELL_COUNT = 2_000_000
_POINT_SIZE_FRACTION = 1e-5
"""A table's row has no extent. For the zoom limit, it spans this fraction of the map's width."""


@dataclass(frozen=True)
class MapWindow:
    frame: MapFrame
    axes: MapAxes
    viewport: Viewport
    size: tuple[int, int]
    """In screen pixels."""
    zoom_limits: ZoomLimits

    @property
    def resolution(self) -> tuple[float, float]:
        """The size of a screen pixel along x and y."""
        left, bottom, right, top = self.viewport.bounds
        return (right - left) / self.size[0], (top - bottom) / self.size[1]

    @property
    def cells_per_pixel(self) -> float:
        """The width of a data pixel in cells; 0 for a table's rows."""
        return self.zoom_limits.pixel_size / self.viewport.cell_size[0] if self.frame.locator else 0


def create_window(
    frame: MapFrame, bounds: Bounds | None, size: tuple[int, int], cells_per_screen_pixel: float
) -> MapWindow:
    """Pad `bounds`, by default those of all data, to the shape of a plot of `size`.

    The scale is kept within the zoom limits, and the centre within the data's extent.
    """
    axes = MapAxes(frame.feature_names, frame.unit, frame.bounds)
    extent, requested = np.reshape(frame.bounds, (2, 2)), np.reshape(bounds or frame.bounds, (2, 2))
    lengths, full_size = np.array([size[0], size[1] / axes.aspect]), extent[1] - extent[0]
    max_width, max_height = (_MAX_EXTENT_FACTOR * full_size).tolist()
    limits = ZoomLimits(max_width, max_height, _get_pixel_size(frame))
    max_scale = _MAX_EXTENT_FACTOR * (full_size / lengths).max()
    min_scale = min(limits.pixel_size / MAX_MAGNIFICATION, max_scale / _MAX_EXTENT_FACTOR)
    with np.errstate(over="ignore"):
        scale = ((requested[1] - requested[0]) / lengths).max() * (1 if bounds else _FIT_FACTOR)
    # The browser applies the same limits, and its rounding must not cause a correction.
    half_size = np.clip(scale, 0.99 * min_scale, 1.01 * max_scale) * lengths / 2
    centre = (requested / 2).sum(axis=0).clip(*extent)
    fitted = np.array([centre - half_size, centre + half_size])
    # Bounds that the browser reported are returned exactly, so that they are not sent back to it.
    if (np.abs(fitted - requested) <= 2 * half_size / size).all():
        fitted = requested
    density = min(cells_per_screen_pixel, math.sqrt(_MAX_CELL_COUNT / math.prod(size)))
    width, height = (max(round(length * density), 1) for length in size)
    viewport = frame.create_viewport(fitted.ravel().tolist(), width, height)
    return MapWindow(frame, axes, viewport, size, limits)


def _get_pixel_size(frame: MapFrame) -> float:
    """Return the smallest extent of a pixel along x."""
    if frame.locator is None:
        return _POINT_SIZE_FRACTION * (frame.bounds[2] - frame.bounds[0])
    sizes = np.abs(frame.locator.grids.transforms[:, :2]).sum(axis=1)
    return float(sizes[sizes > 0].min())
