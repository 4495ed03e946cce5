"""The map as an image in its coordinates, with a scale bar and the outlines of a selection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from explorer.analysis.maps.viewport import Bounds
from explorer.core.errors import InputError
from explorer.core.formatting import format_length
from explorer.core.selection import Selection
from explorer.features.coordinates import POSITION_NAMES
from explorer.plotting import theme
from explorer.plotting.density import create_clause_outlines
from explorer.plotting.images import create_image_layer
from explorer.plotting.legend import LegendEntry
from explorer.plotting.maps import shading
from explorer.plotting.style import compose_plot, create_layer

BACKGROUND = "#dde2e8"
_AXIS_LABELS = {
    "degree": ("Longitude (°)", "Latitude (°)"),
    "metre": ("Easting (m)", "Northing (m)"),
    "pixel": ("x (pixels)", "y (pixels)"),
}
_MAX_ASPECT_LATITUDE = 80
_MAX_SCALE_BAR_WIDTH, _SCALE_BAR_MARGIN = 120, 6
"""In screen pixels."""


@dataclass(frozen=True)
class MapAxes:
    """The coordinates of a map whose data covers `extent`."""

    names: tuple[str, str]
    unit: str
    extent: Bounds

    @property
    def is_y_down(self) -> bool:
        return self.names == POSITION_NAMES

    @property
    def aspect(self) -> float:
        """The screen length of a unit of y, relative to that of a unit of x."""
        latitude = min(abs(self.extent[1] + self.extent[3]) / 2, _MAX_ASPECT_LATITUDE)
        return 1 / math.cos(math.radians(latitude)) if self.unit == "degree" else 1

    @cached_property
    def dimensions(self) -> list[Any]:
        suffix = f" ({self.unit})" if self.unit else ""
        labels = _AXIS_LABELS.get(self.unit, (f"x{suffix}", f"y{suffix}"))
        pairs = zip(self.names, labels, strict=True)
        return [hv.Dimension(name, label=label) for name, label in pairs]


def plot_map(counts: xr.Dataset) -> Any:
    """Plot where the selected pixels are, among the evaluated ones.

    Few selected cells are enlarged, so that a single pixel is visible in a whole scene.

    Parameters
    ----------
    counts : xarray.Dataset
        The result of `Dataset.render_map`.

    Returns
    -------
    holoviews.Overlay
        The shaded ``RGB`` and a hidden ``Image`` of ``selected_count``, in map coordinates.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 0, 0, 1]])
    >>> plot = plotting.plot_map(data.render_map(where="not correct", width=2, height=1))
    >>> plot.Counts.I["selected_count"].tolist()
    [0, 1]
    """
    if not isinstance(counts, xr.Dataset) or not {"bounds", "features"} <= counts.attrs.keys():
        raise InputError("Invalid counts: expected the result of `Dataset.render_map`.")
    axes = MapAxes(counts.attrs["features"], counts.attrs["unit"], counts.attrs["bounds"])
    counts = counts.sortby("y")
    evaluated, selected = counts.evaluated_count.values, counts.selected_count.values
    entry = LegendEntry("Evaluated", theme.FAINT)
    pixels = shading.shade_categories((evaluated > 0).astype(float), [1], [entry]).pixels
    shading.spread_pixels(pixels, shading.get_spread_radius(evaluated))
    highlight = shading.shade_selection(selected, shading.get_spread_radius(selected))
    pixels = shading.composite_images(pixels, highlight)
    hidden_style = {"bounds": axes.extent, "visible": False, "clim": (0, 1)}
    layers = [
        create_image_layer("Map", pixels, axes.extent, axes.dimensions),
        create_layer(
            hv.Image, "Counts", selected[::-1], axes.dimensions, "selected_count", **hidden_style
        ),
    ]
    return compose_map(layers, axes, axes.extent, [entry, shading.SELECTED_ENTRY])


def compose_map(
    layers: Sequence[Any],
    axes: MapAxes,
    bounds: Bounds,
    legend: Sequence[LegendEntry],
    has_axes: bool = True,
) -> Any:
    options: dict[str, Any]
    options = {"bgcolor": BACKGROUND} if has_axes else dict.fromkeys(("xaxis", "yaxis"))
    # The first layer is copied with the plot's options, which is slow for an RGB.
    frame = create_layer(hv.Curve, "Frame", [], *axes.dimensions, hooks=[_rotate_y_labels])
    return compose_plot(
        [frame, *layers],
        xlim=(bounds[0], bounds[2]),
        ylim=(bounds[1], bounds[3]),
        invert_yaxis=axes.is_y_down,
        data_aspect=axes.aspect,
        legend=legend,
        **options,
    )


def _rotate_y_labels(plot: Any, element: Any) -> None:
    """Vertical labels have a constant width, so that a zoom does not resize the frame."""
    plot.state.yaxis[0].major_label_orientation = "parallel"


def create_map_layers(
    pixels: np.ndarray, axes: MapAxes, bounds: Bounds, outlined: Selection
) -> list[Any]:
    """Return the image `pixels` over `bounds`, and the box or polygons of `outlined`."""
    limits = {name: (axes.extent[i], axes.extent[i + 2]) for i, name in enumerate(axes.names)}
    return [
        create_image_layer("Map", pixels, bounds, axes.dimensions),
        create_clause_outlines(outlined, axes.dimensions, limits, theme.HIGHLIGHT),
    ]


def create_scale_bar(
    axes: MapAxes, bounds: Bounds, size: tuple[int, int], metres_per_unit: float | None
) -> list[Any]:
    """Return a scale bar for the lower left corner of `bounds`, which spans `size` screen pixels.

    `metres_per_unit` is along x. If it is None, the length is in the unit of `axes`.
    """
    left, bottom, right, top = bounds
    if axes.is_y_down:
        bottom, top = top, bottom
    x_step, y_step = (right - left) / size[0], (top - bottom) / size[1]
    length_per_pixel = x_step * (metres_per_unit or 1)
    max_length = min(_MAX_SCALE_BAR_WIDTH, size[0] / 3) * length_per_pixel
    power = 10.0 ** math.floor(math.log10(max_length))
    length = power * next((factor for factor in (5, 2) if factor * power <= max_length), 1)
    text = format_length(length, "metre" if metres_per_unit else axes.unit)
    width = length / length_per_pixel
    # The background, then the bar, in screen pixels from the corner of the background.
    boxes = np.array([[0, 0, width + 6.5 * len(text) + 16, 17], [5, 7, width + 5, 10]])
    steps, origin = np.array([x_step, y_step]), np.array([left, bottom])
    corners = (origin + (boxes.reshape(-1, 2) + _SCALE_BAR_MARGIN) * steps).reshape(2, 4)
    x, y = origin + (np.array([width + 10, 8]) + _SCALE_BAR_MARGIN) * steps
    return [
        create_layer(
            hv.Rectangles,
            "ScaleBar",
            (*corners.T, [theme.PAPER, theme.INK]),
            [*axes.dimensions, "x_end", "y_end"],
            "colour",
            fill_color="colour",
            fill_alpha=0.85,
            line_color=None,
        ),
        create_layer(
            hv.Labels, "Scale", ([x], [y], [text]), axes.dimensions, "text", text_align="left"
        ),
    ]
