"""What the Map tab and its overview on Explore share: the selection, and the gestures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.analysis.maps.counts import count_for_display
from explorer.analysis.maps.frame import get_map_frame
from explorer.analysis.maps.readout import MapPixel, find_pixel
from explorer.analysis.maps.viewport import Viewport
from explorer.core.errors import InputError
from explorer.core.selection import Clause
from explorer.dataset import Dataset
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.maps import shading
from explorer.plotting.maps.scene import compose_map, create_map_layers, create_scale_bar
from explorer.state import StateSnapshot
from explorer.views.base import Bounds, View
from explorer.views.common.maps.window import MapWindow
from explorer.views.common.shapes import create_box_clauses, create_lasso_clause

_POINTER_TOLERANCE = 6
"""In screen pixels."""
_MIN_TILE_ZOOM_SIDE, _MAX_TILE_ZOOM_SIDE = 16, 96
"""In data pixels."""


@dataclass(frozen=True, eq=False)
class MapResult:
    snapshot: StateSnapshot
    window: MapWindow
    pixels: np.ndarray
    legend: Sequence[LegendEntry]
    title: str = ""

    def find_pixel(self, x: float, y: float) -> MapPixel | None:
        """Return the pixel at or near a point."""
        tolerance = _POINTER_TOLERANCE * self.window.resolution[0]
        return find_pixel(self.snapshot.engine, x, y, tolerance)


def has_map(data: Dataset) -> bool:
    """Return whether the samples are pixels, or rows with coordinates."""
    if data.sources[0].schema.spatial:
        return True
    try:
        get_map_frame(data.model(data.models[0]))
    except InputError:
        return False
    return True


def apply_selection(
    pixels: np.ndarray, snapshot: StateSnapshot, window: MapWindow
) -> tuple[np.ndarray, list[LegendEntry]]:
    """Dim what the scope excludes and highlight the selection. This may modify `pixels`."""
    engine, viewport, entries = snapshot.engine, window.viewport, []
    evaluated = count_for_display(engine, viewport)
    if snapshot.scope:
        shading.dim_excluded(pixels, count_for_display(engine, viewport, snapshot.scope), evaluated)
        entries.append(LegendEntry("Pale: out of scope", theme.RULE))
    shading.spread_pixels(pixels, shading.get_spread_radius(evaluated, window.cells_per_pixel))
    if snapshot.where:
        selected = count_for_display(engine, viewport, snapshot.where)
        radius = shading.get_spread_radius(selected, window.cells_per_pixel)
        # A scope is highlighted only if it is too small to be found by what it dims.
        if snapshot.focus or radius > 2:
            pixels = shading.composite_images(pixels, shading.shade_selection(selected, radius))
            entries.append(shading.SELECTED_ENTRY)
    return pixels, entries


def plot_result(result: MapResult, has_axes: bool) -> Any:
    window = result.window
    axes, bounds = window.axes, window.viewport.bounds
    outlined = result.snapshot.where.select_clauses(*axes.names)
    ground_lengths = window.frame.compute_metres_per_unit(*_get_centre(window.viewport))
    layers = [
        *create_map_layers(result.pixels, axes, bounds, outlined),
        *create_scale_bar(axes, bounds, window.size, ground_lengths[0] if ground_lengths else None),
    ]
    return compose_map(layers, axes, bounds, result.legend, has_axes)


def _get_centre(viewport: Viewport) -> list[float]:
    return np.reshape(viewport.bounds, (2, 2)).mean(axis=0).tolist()


class BaseMapView(View):
    """A view whose result is a `MapResult`."""

    depends_on_size = True

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        window, engine = self.result.window, self.result.snapshot.engine
        left, bottom, right, top = window.viewport.bounds
        is_in_frame = left <= x <= right and bottom <= y <= top
        if not (is_in_frame and (pixel := self.result.find_pixel(x, y))):
            return
        if not engine.schema.spatial:
            return self.state.open_tile(pixel.tile)
        visible_side = min(window.viewport.shape) / window.cells_per_pixel
        side = round(min(max(visible_side, _MIN_TILE_ZOOM_SIDE), _MAX_TILE_ZOOM_SIDE))
        shape = engine.label_counts.shapes[engine.tile_reader.get_tile_index(pixel.tile)]
        starts = np.minimum(np.array([pixel.row, pixel.column]) - side // 2, shape - side).clip(0)
        rows, columns = np.column_stack([starts, np.minimum(starts + side, shape)]).tolist()
        self.state.param.update(
            tile=pixel.tile,
            pixel=(pixel.tile, pixel.row, pixel.column),
            zoom=(pixel.tile, *map(float, columns + rows)) if side < shape.max() else None,
            tab="Tile",
        )

    def on_box(self, plot_name: str, x: Bounds, y: Bounds, is_final: bool) -> None:
        window = self.result.window
        self._select_area(create_box_clauses(window.axes.names, x, y, window.resolution), is_final)

    def on_lasso(self, plot_name: str, vertices: list[tuple[float, float]]) -> None:
        window = self.result.window
        if clause := create_lasso_clause(window.axes.names, vertices, window.resolution):
            self._select_area([clause], is_final=True)

    def _select_area(self, clauses: list[Clause], is_final: bool) -> None:
        selection, names = self.state.selection, self.result.window.axes.names
        self.state.set_selection(selection.replace_clauses(names, *clauses), is_final)
