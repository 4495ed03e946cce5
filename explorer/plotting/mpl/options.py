"""Translates the Bokeh options of an element or overlay to Matplotlib options."""

from typing import Any

import holoviews as hv
from bokeh.model import Model
from holoviews.core.options import OptionTree
from holoviews.plotting.mpl import HeatMapPlot
from matplotlib.colors import is_color_like

from explorer.plotting.mpl.artists import POINTS_PER_PIXEL, style_artists, to_printable
from explorer.plotting.mpl.hooks import apply_hooks
from explorer.plotting.style import get_options

# Both backends have these options, with different values.
_INCOMPATIBLE_OPTIONS = frozenset(
    {"aspect", "backend_opts", "colorbar_opts", "fontsize", "gridstyle", "legend_opts", "hooks"}
)


def translate_plot(plot: Any) -> Any:
    """Return a copy of an element or overlay, styled for Matplotlib as it is for Bokeh.

    Matplotlib options that the user has set take precedence.
    """

    def translate_node(node: Any) -> Any:
        groups = translate_options(node)
        options, existing = groups["plot"] | groups["style"], get_options(node, "matplotlib")
        if style_artists not in (hooks := existing.get("hooks", [])):
            options |= existing | {"hooks": [*options["hooks"], *hooks]}
        return node.options(backend="matplotlib", **options)

    return plot.map(translate_node, [hv.Element, hv.Overlay, hv.NdOverlay])


def store_options(element: Any) -> None:
    """Set the Matplotlib options of all elements that have the id and type of `element`."""
    tree = OptionTree(groups=hv.Store.options("matplotlib").groups, backend="matplotlib")
    tree[type(element).__name__] = {
        group: hv.Options(**options) for group, options in translate_options(element).items()
    }
    hv.Store.custom_options(backend="matplotlib")[element.id] = tree


def translate_options(node: Any) -> dict[str, dict[str, Any]]:
    """Return the Matplotlib options of `node`, by option group. Those it lacks are dropped."""
    options = get_options(node)
    plot_class = hv.Store.renderers["matplotlib"].plotting_class(node)
    if isinstance(node, hv.HeatMap):
        plot_class = HeatMapPlot
        options["show_values"] = False
    plot = {
        name: value
        for name, value in options.items()
        if name in plot_class.param and name not in _INCOMPATIBLE_OPTIONS
        if not isinstance(value, Model)
        if name != "legend_position" or value in plot_class.param[name].objects
    }
    for axis in "xy":
        if label := plot.get(f"{axis}label"):
            plot[f"{axis}label"] = to_printable(label)
        if isinstance(ticks := plot.get(f"{axis}ticks"), list):
            plot[f"{axis}ticks"] = [
                (tick[0], to_printable(tick[1])) if isinstance(tick, tuple) else tick
                for tick in ticks
            ]
    plot["hooks"] = [style_artists, apply_hooks] if isinstance(node, hv.Element) else []
    if "aspect" in plot_class.param:
        plot["aspect"] = "equal" if options.get("aspect") == "equal" else "auto"
    if "width" in options and "height" in options:
        plot["fig_inches"] = [options[side] / 96 for side in ("width", "height")]
    style: dict[str, Any] = {"interpolation": "none"} if isinstance(node, hv.Raster) else {}
    style |= _translate_colour_mapping(node, options)
    if isinstance(size := options.get("size"), int | float):
        style["s"] = (size * POINTS_PER_PIXEL) ** 2  # Legends copy it before any hook runs.
    supported = getattr(plot_class, "style_opts", ())
    return {"plot": plot, "style": {name: style[name] for name in style if name in supported}}


def _translate_colour_mapping(node: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options of a colour map. `style_artists` applies literal colours."""
    style = {}
    if (colour_map := options.get("cmap")) is not None:
        style["cmap"] = list(colour_map) if isinstance(colour_map, tuple) else colour_map
    for value in map(options.get, ("fill_color", "color", "line_color", "text_color")):
        if isinstance(value, hv.Cycle):
            return style | {"color": value}
        if isinstance(value, str | hv.Dimension) and value in node.dimensions():
            value = hv.dim(value)
        if isinstance(value, hv.dim):
            values = value.apply(node)
            if len(values) and not (isinstance(values[0], str) and is_color_like(values[0])):
                return style | {"color": value}
        elif isinstance(value, str) and "cmap" in options and not is_color_like(value):
            return style | {"color": value}  # The empty element of `store_options`.
    return style
