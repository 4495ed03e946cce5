"""A small map of the error rate, with the selection."""

from contextlib import suppress

import numpy as np

from explorer.analysis.maps.frame import get_map_frame
from explorer.analysis.maps.layers import count_agreement
from explorer.core.errors import InputError
from explorer.core.formatting import format_percent
from explorer.dataset import Dataset
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.maps import shading
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.maps.base import (
    BaseMapView,
    MapResult,
    apply_selection,
    has_map,
    plot_result,
)
from explorer.views.common.maps.window import create_window
from explorer.views.content import Content, Plot

_DEFAULT_SIZE = 220, 260
_CELL_SIZE = 2
"""In screen pixels. Larger cells give steadier rates, and less to send after a click."""


class OverviewMap(BaseMapView):
    slug = "tile_map"
    title = "Map"
    hint = "Drag a box, or click"
    positions = (GridPosition("Explore", 0, 3, weight=16, height=320),)
    loads_last = True

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        """Return whether the data has coordinates, or a scene that was cut into tiles."""
        source = data.sources[0]
        if not source.schema.spatial:
            return has_map(data)
        for tile in source.tiles:
            with suppress(InputError):
                location = source.locate_tile(tile)
                return location.grid is not None or location.scene != tile
        return False

    def compute(self, snapshot: StateSnapshot) -> MapResult:
        engine, size = snapshot.engine, self.sizes.get("tile_map", _DEFAULT_SIZE)
        window = create_window(get_map_frame(engine), None, size, self.pixel_ratio / _CELL_SIZE)
        rates = count_agreement(engine, window.viewport).error_fraction
        ramp = theme.GREYS if snapshot.focus else theme.ERROR_RAMP
        # A few cells that are wholly wrong must not wash out the rest.
        limit = np.ceil(10 * np.percentile(np.append(rates[rates > 0], 0.1), 95)) / 10
        pixels, _ = apply_selection(shading.shade_values(rates, (0, limit), ramp), snapshot, window)
        # One entry never wraps, so a selection does not resize the plot.
        entry = LegendEntry("Errors 0%", ramp, end=format_percent(limit) + "+" * int(limit < 1))
        legend = [shading.SELECTED_ENTRY if snapshot.focus else entry]
        return MapResult(snapshot, window, pixels, legend)

    def draw(self, result: MapResult) -> Content:
        element, limits = plot_result(result, has_axes=False), result.window.zoom_limits
        return [Plot("tile_map", element, tap=True, drag="box", zoom_limits=limits)]
