"""Creates styled HoloViews elements, and overlays them.

Options are those of HoloViews' Bokeh backend. `Element.opts` takes about 2 ms, and a gesture
redraws dozens of layers, so each distinct set of options is applied once and its id is reused.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from threading import Lock
from typing import Any, Literal

import holoviews as hv
import holoviews.plotting.bokeh
import numpy as np
from cachetools import LRUCache

from explorer.plotting import theme
from explorer.plotting.hooks import AxisTheme, TickFormat
from explorer.plotting.layer_cache import get_or_create_layer
from explorer.plotting.legend import LegendEntry, LegendHook

type DimensionLike = str | tuple[str, str] | hv.Dimension
type Dimensions = DimensionLike | list[Any]

_PLOT_DEFAULTS = {
    "width": 460,
    "height": 340,
    "title": "",
    "show_frame": False,
    "shared_axes": False,
    "axiswise": True,
    "framewise": True,
    "active_tools": [],
    "fontsize": dict.fromkeys(("labels", "ticks"), f"{theme.SMALL_FONT_SIZE}px"),
}
_LABEL_DEFAULTS = {
    "text_color": theme.INK,
    "text_font": {"value": theme.FONT},
    "text_font_size": f"{theme.SMALL_FONT_SIZE}px",
}
# Bokeh would parse the text between these delimiters as TeX.
_TEX_DELIMITERS = ("$$", "\\(", "\\[")


_templates: LRUCache[Hashable, Any] = LRUCache(1024)
"""An empty element for each style. HoloViews deletes an id's options when no element has it."""
_templates_lock = Lock()


def create_layer(
    element_type: Any,
    name: str,
    data: Any,
    kdims: Dimensions,
    vdims: Dimensions | None = None,
    **options: Any,
) -> Any:
    """Return `element_type(data, kdims, vdims, group=name).opts(**options)`.

    A style option may name a dimension. If it is colour-mapped, also set `clim`. `bounds` is
    passed to the constructor. Hooks must be hashable.
    """
    arguments = {"bounds": options.pop("bounds")} if "bounds" in options else {}
    if element_type is hv.Labels:
        options = _LABEL_DEFAULTS | options
    if issubclass(element_type, hv.HeatMap):
        arguments["datatype"] = ["grid", *element_type.datatype]
    elif element_type.datatype[0] == "dataframe":
        # Building a DataFrame takes longer than the rest of the constructor.
        arguments["datatype"] = ["dictionary", *element_type.datatype]
    template = _get_template(element_type, None, options)
    arguments |= {"kdims": kdims, "vdims": vdims or [], "group": name, "id": template.id}
    labels = [_describe_dimensions(dimensions) for dimensions in (kdims, vdims or [])]
    if isinstance(data, tuple) and not np.size(data[0]):
        # An empty list would become a float array, which BokehJS rejects as a column of colours.
        colour_names = [value for name, value in options.items() if "color" in name]
        data = tuple(
            np.array([], object) if label in colour_names else column
            for label, column in zip(chain(*labels), data, strict=False)
        )
    settings = template.id, arguments.get("bounds"), labels
    return get_or_create_layer(name, settings, data, lambda: element_type(data, **arguments))


def add_options(layer: Any, **options: Any) -> Any:
    """Return a copy of `layer` with `options` added. `hooks` are appended to its own."""
    template = _get_template(type(layer), layer.id, options)
    return get_or_create_layer("", template.id, layer, lambda: copy_layer(layer, template.id))


def copy_layer(layer: Any, options_id: int | None = None) -> Any:
    """Return a copy of `layer` that shares its data and, by default, its options.

    A linked clone would keep the `id()` of `layer`, which a later element can reuse. HoloViews
    would then take that element for the same one, and not update the plot.
    """
    return layer.clone(link=False, id=layer.id if options_id is None else options_id)


def compose_plot(
    layers: Sequence[Any],
    *,
    xlim: tuple[float, float],
    ylim: tuple[float, float],
    grid: Literal["", "x", "y", "xy"] = "",
    x_format: TickFormat = "plain",
    y_format: TickFormat = "plain",
    legend: Sequence[LegendEntry] = (),
    **options: Any,
) -> Any:
    """Return the overlay of `layers`, in the theme. The first layer's dimensions label the axes.

    `options` are plot options, such as `invert_yaxis`, `yaxis` or `data_aspect`; `xticks` and
    `yticks` map positions to labels. They are set on a copy of the first layer, because an
    overlay loses its own options when it is combined with `*`.
    """
    for name, dimension in zip(("xlabel", "ylabel"), layers[0].dimensions(), strict=False):
        options[name] = escape_tex(options.get(name, dimension.pprint_label))
    for name in ("xticks", "yticks"):
        if isinstance(ticks := options.get(name), Mapping):
            # HoloViews rejects an empty list, and Bokeh does not draw a tick outside the limits.
            ticks = ticks or {1 + 2 * max(map(abs, xlim + ylim)): ""}
            options[name] = [(float(tick), escape_tex(text)) for tick, text in ticks.items()]
    limits = {"xlim": _to_limits(xlim), "ylim": _to_limits(ylim)}
    hooks = [AxisTheme(x_format, y_format, grid), LegendHook(tuple(legend))]
    options = _PLOT_DEFAULTS | limits | {"show_grid": bool(grid), "hooks": hooks} | options
    return hv.Overlay([add_options(layers[0], **options), *layers[1:]])


def get_layers(plot: Any) -> list[Any]:
    """Return the elements of an overlay, or a list of the single element `plot`."""
    return plot.values() if isinstance(plot, hv.Overlay | hv.NdOverlay) else [plot]


def get_options(element: Any, backend: str = "bokeh") -> dict[str, Any]:
    """Return the options that were set on `element`."""
    return {
        name: value
        for group in ("plot", "style")
        for name, value in hv.Store.lookup_options(backend, element, group, False).kwargs.items()
    }


def get_legend_entries(plot: Any) -> tuple[LegendEntry, ...]:
    """Return the `legend` that was passed to `compose_plot`."""
    hooks = get_options(get_layers(plot)[0]).get("hooks", ())
    return next((hook.entries for hook in hooks if isinstance(hook, LegendHook)), ())


def escape_tex(text: str) -> str:
    """Break TeX delimiters with a zero-width space, so that an axis shows `text` literally."""
    for delimiter in _TEX_DELIMITERS:
        while delimiter in text:
            text = text.replace(delimiter, "\u200b".join(delimiter))
    return text


def _describe_dimensions(dimensions: Dimensions) -> list[Any]:
    return [
        (dimension.name, dimension.label) if isinstance(dimension, hv.Dimension) else dimension
        for dimension in (dimensions if isinstance(dimensions, list) else [dimensions])
    ]


def _to_limits(limits: tuple[float, float]) -> tuple[float, float]:
    low, high = map(float, limits)
    return (low, high) if low < high else (low - 0.5, low + 0.5)


def _get_template(element_type: Any, base_id: int | None, options: dict[str, Any]) -> Any:
    key = element_type, base_id, _to_hashable(options)
    with _templates_lock:
        if (element := _templates.get(key)) is None:
            element = element_type([], id=base_id)
            if "hooks" in options:
                options["hooks"] = [*get_options(element).get("hooks", ()), *options["hooks"]]
            element.opts(backend="bokeh", **{"show_legend": False} | options)
            if "matplotlib" in hv.Store.renderers:
                _store_matplotlib_options([element])
            _templates[key] = element
        return element


def load_matplotlib_backend() -> None:
    """Style existing and future layers for Matplotlib too. The current backend is unchanged."""
    with _templates_lock:
        _store_matplotlib_options(list(_templates.values()))


def _store_matplotlib_options(templates: list[Any]) -> None:
    from explorer.plotting.mpl.options import store_options

    for template in templates:
        store_options(template)


hv.extension.register_backend_callback("matplotlib", load_matplotlib_backend)


def _to_hashable(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return tuple((name, _to_hashable(item)) for name, item in value.items())
    if isinstance(value, list | np.ndarray):
        return tuple(map(_to_hashable, value))
    return value
