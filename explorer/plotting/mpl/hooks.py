"""The Matplotlib equivalents of the Bokeh plot hooks."""

from functools import singledispatch
from typing import Any

from matplotlib import ticker
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from explorer.core.formatting import format_compact_count
from explorer.plotting import theme
from explorer.plotting.hooks import AxisTheme, PixelOffset, SecondaryAxis, TickFormat
from explorer.plotting.legend import EMBEDDED_RENDERER_NAME, LegendEntry, LegendHook, split_ramp
from explorer.plotting.mpl.artists import POINTS_PER_PIXEL, to_printable
from explorer.plotting.style import get_options

FONT_POINTS = theme.SMALL_FONT_SIZE * POINTS_PER_PIXEL
_TICK_FORMATTERS = {
    "plain": lambda tick: f"{tick:.8g}",
    "percent": lambda tick: f"{100 * tick:.6g}%",
    "count": format_compact_count,
}
_SECONDARY_LABEL = "secondary"


def apply_hooks(plot: Any, element: Any) -> None:
    """A plot hook that applies the equivalent of each Bokeh hook of `element`."""
    for hook in get_options(element).get("hooks", ()):
        apply_hook(hook, plot)


@singledispatch
def apply_hook(hook: object, plot: Any) -> None:
    """Ignore a hook that has no equivalent, such as a user's function of Bokeh models."""


def _style_axis(axis: Any, tick_format: TickFormat) -> None:
    axis.set_tick_params(length=0, pad=4, labelsize=FONT_POINTS, labelcolor=theme.MUTED)
    axis.label.set(fontsize=FONT_POINTS, color=theme.MUTED, parse_math=False)
    if type(axis.get_major_locator()) is ticker.AutoLocator:
        is_count = tick_format == "count"
        axis.set_major_locator(
            ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=is_count, min_n_ticks=3)
        )
    if type(axis.get_major_formatter()) is ticker.ScalarFormatter:
        format_tick = _TICK_FORMATTERS[tick_format]
        axis.set_major_formatter(lambda tick, _: format_tick(tick + 0.0).replace("-", "−"))
    elif axis.get_scale() == "linear":
        for label in axis.get_ticklabels():
            label.set(parse_math=False, linespacing=1)


@apply_hook.register
def _apply_axis_theme(hook: AxisTheme, plot: Any) -> None:
    axes = plot.handles["axis"]
    axes.spines[:].set_visible(False)
    for name, tick_format in (("x", hook.x_format), ("y", hook.y_format)):
        axis = getattr(axes, f"{name}axis")
        _style_axis(axis, tick_format)
        axis.grid(color=theme.RULE, linewidth=POINTS_PER_PIXEL)
        axis.grid(name in hook.grid)
        axis.set_zorder(-1)  # Below the first layer.


@apply_hook.register
def _apply_secondary_axis(hook: SecondaryAxis, plot: Any) -> None:
    axes, artist = plot.handles["axis"], plot.handles["artist"]
    siblings = axes.get_shared_x_axes().get_siblings(axes)
    twin = next((other for other in siblings if other.get_label() == _SECONDARY_LABEL), None)
    if twin is None:
        twin = axes.twinx()
        twin.set(label=_SECONDARY_LABEL, ylabel=hook.label, ylim=(0, hook.limit), frame_on=False)
        _style_axis(twin.yaxis, hook.tick_format)
    if isinstance(artist, PathCollection):
        artist.set_offset_transform(twin.transData)
    else:
        artist.set_transform(twin.transData)


@apply_hook.register
def _apply_pixel_offset(hook: PixelOffset, plot: Any) -> None:
    axes, x, y = plot.handles["axis"], hook.x * POINTS_PER_PIXEL, -hook.y * POINTS_PER_PIXEL
    for text in plot.handles["artist"]:
        text.set_transform(offset_copy(axes.transData, axes.figure, x, y, units="points"))


@apply_hook.register
def _apply_legend(hook: LegendHook, plot: Any) -> None:
    if plot.renderer.name == EMBEDDED_RENDERER_NAME or not hook.entries:
        return
    legend = plot.handles["axis"].legend(
        handles=[_create_sample(part) for entry in hook.entries for part in split_ramp(entry)],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize=FONT_POINTS,
        labelcolor=theme.MUTED,
        borderaxespad=0,
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    plot.handles["bbox_extra_artists"].append(legend)


def _create_sample(entry: LegendEntry) -> Line2D:
    shape, colour = entry.shape, str(entry.colour)
    return Line2D(
        [],
        [],
        label=to_printable(entry.label),
        color=colour,
        linestyle="-" if shape == "line" else "--" if shape == "dashed" else "",
        marker={"box": "s", "outline": "s", "dot": "o", "ring": "o"}.get(shape, ""),
        markerfacecolor="none" if shape in ("ring", "outline") else colour,
    )
