"""Renders a HoloViews object once, and then updates only the layers that change.

HoloViews' own update makes Bokeh traverse the whole document, so it is used only when an option
other than the limits and hooks has changed.
"""

import math
from typing import Any

import holoviews as hv
import numpy as np
from bokeh import models
from bokeh.core.property.vectorization import Field
from bokeh.document import Document
from holoviews.plotting.bokeh import BokehRenderer

from explorer.plotting.layer_cache import is_equal
from explorer.plotting.legend import EMBEDDED_RENDERER_NAME
from explorer.plotting.style import copy_layer, get_layers, get_options

type Limits = tuple[float, float, float, float]
"""The start and end of the x range, then of the y range. An inverted axis descends."""

# WebGL is slower without a GPU, and a browser allows few contexts.
_RENDERER = BokehRenderer.instance(name=EMBEDDED_RENDERER_NAME, mode="server", webgl=False)
_DIRECTLY_UPDATED_OPTIONS = frozenset({"hooks", "xlim", "ylim"})
_UNUSED_GLYPHS = ("selection_glyph", "nonselection_glyph", "hover_glyph", "muted_glyph")
# Bokeh sends an array as two extra messages, which cost more than a short list.
_MAX_LIST_LENGTH = 256


def get_structure(plot: Any) -> tuple:
    """Return a key that is equal for two objects if one figure can show both."""
    return tuple(
        (type(layer), layer.group, layer.label, *(each.name for each in layer.dimensions()))
        for layer in get_layers(plot)
    )


def get_limits(plot: Any) -> Limits | None:
    """Return the `xlim` and `ylim` options of `plot`, or None unless both are set and finite."""
    options = get_plot_options(plot)
    x, y = options.get("xlim", [None]), options.get("ylim", [None])
    if not all(isinstance(bound, int | float) and math.isfinite(bound) for bound in (*x, *y)):
        return None
    x, y = (
        x[:: -1 if options.get("invert_xaxis") else 1],
        y[:: -1 if options.get("invert_yaxis") else 1],
    )
    return x[0], x[1], y[0], y[1]


def get_plot_options(plot: Any) -> dict[str, Any]:
    """Return the options of `plot`, with those that an overlay inherits from its first layer."""
    return get_options(get_layers(plot)[0]) | get_options(plot)


class RenderedPlot:
    """A Bokeh figure that fills its container and has no toolbar.

    If the object has `xlim` and `ylim`, later changes to them are left to the caller, which knows
    whether the user has zoomed. Each renderer is named after its layer's `group`.
    """

    def __init__(self, plot: Any) -> None:
        self._plot = _to_overlay(plot)
        # HoloViews does not update the plot of a static object.
        frames = hv.DynamicMap(lambda: self._plot)
        self._bokeh_plot = _RENDERER.get_plot(frames, doc=Document())
        self._subplots = list(self._bokeh_plot.subplots.values())
        self.figure = self._bokeh_plot.state
        self.figure.toolbar.tools = [
            tool for tool in self.figure.toolbar.tools if isinstance(tool, models.HoverTool)
        ]
        for tool in self.figure.toolbar.tools:
            tool.point_policy = "follow_mouse"
        for layer, subplot in zip(get_layers(self._plot), self._subplots, strict=False):
            if isinstance(renderer := subplot.handles.get("glyph_renderer"), models.GlyphRenderer):
                renderer.update(name=layer.group, **dict.fromkeys(_UNUSED_GLYPHS))
        self._fit_container()

    def update(self, plot: Any) -> None:
        """Show `plot`, whose `get_structure` must equal that of the current object."""
        old_plot, self._plot = self._plot, _to_overlay(plot)
        has_limits = get_limits(self._plot) is not None
        if not (has_limits and self._update_directly(old_plot)):
            self._bokeh_plot.apply_ranges = not has_limits
            for subplot in self._subplots:  # A copied layer has the id of its original.
                subplot.handles["previous_id"] = None
            toolbar = self.figure.toolbar
            active_drag = toolbar.active_drag
            self._bokeh_plot.update_frame((), element=self._plot)
            toolbar.active_drag = active_drag
            self._fit_container()

    def _fit_container(self) -> None:
        figure = self.figure
        figure.update(
            title=figure.title if figure.title and figure.title.text else None,
            toolbar_location=None,
            context_menu=None,
            sizing_mode="stretch_both",
            width=None,
            height=None,
            frame_width=None,
            frame_height=None,
            aspect_ratio=None,
            match_aspect=False,
            margin=0,
            lod_threshold=None,
            min_border_left=0,
            min_border_bottom=0,
            min_border_top=7 * figure.yaxis[0].visible,
            min_border_right=10 * figure.xaxis[0].visible,
        )

    def _update_directly(self, old_plot: Any) -> bool:
        """Assign the changed layers to their data sources. Return False if that cannot be done."""
        old_layers, layers = get_layers(old_plot), get_layers(self._plot)
        pairs = [(old_plot, self._plot), *zip(old_layers, layers, strict=True)]
        if len(layers) != len(self._subplots) or not all(_has_same_style(*pair) for pair in pairs):
            return False
        changes = []
        for subplot, old_layer, layer in zip(self._subplots, old_layers, layers, strict=True):
            if not _has_same_data(old_layer, layer):
                if (columns := _get_columns(subplot, layer)) is None:
                    return False
                changes.append((isinstance(layer, hv.RGB), subplot.handles["source"], columns))
        for subplot, old_layer, layer in zip(self._subplots, old_layers, layers, strict=True):
            for hook in get_options(layer).get("hooks", ()) if layer.id != old_layer.id else ():
                hook(subplot, layer)
        # Images last: the browser paints when one arrives, and again for whatever follows it.
        for _, source, columns in sorted(changes, key=lambda change: change[0]):
            source.data = columns
        return True


def _to_overlay(plot: Any) -> Any:
    """Return `plot` as an overlay. Without limits, its ranges follow the data of each update."""
    if get_limits(plot) is None:
        first, *others = get_layers(plot)
        first = copy_layer(first).opts(backend="bokeh", framewise=True, active_tools=[])
        return hv.Overlay([first, *others], id=plot.id if isinstance(plot, hv.Overlay) else None)
    return plot if isinstance(plot, hv.Overlay) else hv.Overlay(get_layers(plot))


def _has_same_style(old: Any, new: Any) -> bool:
    if old.id != new.id:
        old_options, options = get_options(old), get_options(new)
        names = (old_options.keys() | options.keys()) - _DIRECTLY_UPDATED_OPTIONS
        if not all(is_equal(old_options.get(name), options.get(name)) for name in names):
            return False
    return True


def _has_same_data(old: Any, new: Any) -> bool:
    if isinstance(new, hv.Image) and old.bounds.lbrt() != new.bounds.lbrt():
        return False
    return is_equal(old.data, new.data)


def _get_columns(subplot: Any, layer: Any) -> dict[str, Any] | None:
    """Return the data source columns of `layer`, or None if its glyph must also change."""
    style, options = dict(subplot.style[subplot.cyclic_index]), get_options(layer)
    has_colour_mapper = any("color_mapper" in name for name in subplot.handles)
    if "source" not in subplot.handles or (has_colour_mapper and "clim" not in options):
        return None
    if any(isinstance(value, hv.dim | hv.Dimension) for value in style.values()):
        return None
    if isinstance(layer, hv.RGB) and getattr(layer.data, "dtype", None) == np.uint8:
        columns = _pack_image(layer)
    else:
        subplot.static_source = False
        columns = dict(subplot.get_data(layer, subplot.current_ranges, style)[0])
    is_path, names = isinstance(layer, hv.Path), layer.dimensions(label="name")
    for name, value in style.items():
        if isinstance(value, str) and value in names:
            # HoloViews turns a style with one distinct value into a constant, and may leave the
            # previous column in the data source.
            if not _is_bound_to_column(subplot.handles["glyph"], name):
                return None
            columns[name] = layer.dimension_values(value, expanded=not is_path)
    lengths = {len(column) for column in columns.values()}
    if columns.keys() != subplot.handles["source"].data.keys() or len(lengths) > 1:
        return None
    return {name: _to_list_if_short(column) for name, column in columns.items()}


def _is_bound_to_column(glyph: Any, option: str) -> bool:
    name = f"line_{option}" if option in ("color", "alpha") else option
    return isinstance(glyph.lookup(name).get_value(glyph), Field)


def _pack_image(image: Any) -> dict[str, Any]:
    """Equivalent to HoloViews' `get_data`, without its passes for NaN and clipping."""
    rgba = np.ascontiguousarray(image.data[::-1])
    if rgba.shape[-1] == 3:
        rgba = np.dstack([rgba, np.full(rgba.shape[:2], 255, np.uint8)])
    left, bottom, right, top = map(float, image.bounds.lbrt())
    position = {"x": [left], "y": [bottom], "dw": [right - left], "dh": [top - bottom]}
    return {"image": [rgba.view(np.uint32)[..., 0]]} | position


def _to_list_if_short(column: Any) -> Any:
    if isinstance(column, np.ndarray) and column.ndim == 1 and len(column) < _MAX_LIST_LENGTH:
        return column.tolist() if column.dtype.kind in "iufbUO" else column
    return column
