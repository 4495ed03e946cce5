"""Draws a HoloViews plot as SVG, with its Matplotlib backend. Sizes are in CSS pixels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from io import StringIO
from threading import Lock
from typing import Any

import holoviews as hv
import numpy as np
from matplotlib import font_manager, style
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, LogFormatterMathtext
from matplotlib.transforms import Bbox, BboxTransform

from explorer.core.errors import InputError
from explorer.plotting import theme
from explorer.plotting.hooks import AxisTheme, SecondaryAxis
from explorer.plotting.legend import EMBEDDED_RENDERER_NAME
from explorer.plotting.mpl.artists import to_printable
from explorer.plotting.mpl.options import translate_plot
from explorer.plotting.rendering import get_plot_options
from explorer.plotting.style import create_layer, get_layers, get_options, load_matplotlib_backend

PIXELS_PER_INCH = 96
_BUNDLED_FONT = "DejaVu Sans"
_LATIN_FONTS = ("Arial", "Liberation Sans", _BUNDLED_FONT)
_OTHER_FONTS = ("Arial Unicode MS", "Microsoft YaHei", "WenQuanYi Zen Hei", "Droid Sans Fallback")
_RC_PARAMS = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "text.color": theme.INK,
    "font.size": theme.SMALL_FONT_SIZE * 72 / PIXELS_PER_INCH,
    "axes.edgecolor": theme.FAINT,
    "axes.labelcolor": theme.MUTED,
    "xtick.color": theme.MUTED,
    "ytick.color": theme.MUTED,
}
_MIN_FRAME_SIDE = 10
_matplotlib_lock = Lock()
"""Matplotlib's settings and font cache are global."""


@dataclass(frozen=True)
class PlotImage:
    svg: str
    width: float
    height: float


@cache
def get_font_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in (*_LATIN_FONTS, *_OTHER_FONTS) if name in installed]


def get_font_scale() -> float:
    """Views fit their text to the page's font, and the bundled font is a tenth wider."""
    return 0.9 if get_font_families()[0] == _BUNDLED_FONT else 1


def measure_frame(plot: Any, width: float, height: float) -> tuple[int, int]:
    """Return the size inside the axes of `plot`, if it is drawn at `width` by `height`."""
    # An empty curve with the same axes is several times faster to draw.
    options = get_plot_options(plot)
    options = {name: value for name, value in options.items() if name.startswith(("x", "y"))}
    hooks = [hook for layer in get_layers(plot) for hook in get_options(layer).get("hooks", ())]
    hooks = [hook for hook in hooks if isinstance(hook, AxisTheme | SecondaryAxis)]
    curve = create_layer(hv.Curve, "Frame", [], "x", "y", hooks=hooks, **options)
    with _draw_plot(curve, width, height) as axes:
        frame = axes.get_position(original=True)
        return round(frame.width * width), round(frame.height * height)


def render_plot(plot: Any, width: float, height: float) -> PlotImage:
    """Draw `plot`. If it has a fixed aspect ratio, the image may be less high than `height`."""
    with _draw_plot(plot, width, height) as axes:
        axes.set_anchor("NW")
        unused = axes.get_position(original=True).height - axes.get_position().height
        for text in axes.texts:  # Matplotlib does not clip text.
            if text.get_transform().contains_branch(axes.transData):
                is_inside = axes.viewLim.contains(*text.get_unitless_position())
                text.set_visible(text.get_visible() and is_inside)
        bounds = Bbox([[0, unused * height], [width, height]])
        file = StringIO()
        axes.figure.savefig(
            file,
            format="svg",
            transparent=not get_plot_options(plot).get("bgcolor"),
            bbox_inches=Bbox(bounds.get_points() / PIXELS_PER_INCH) if unused > 0.002 else None,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    svg = file.getvalue()
    # The size has no unit, because the figure that nests this SVG is measured in points.
    svg = svg[svg.index("<svg") :].replace('pt"', '"', 2)
    return PlotImage(to_printable(svg), width, bounds.height)


@cache
def _get_renderer() -> Any:
    load_matplotlib_backend()
    renderer = type(hv.Store.renderers["matplotlib"]).instance(name=EMBEDDED_RENDERER_NAME)
    renderer.notebook_context = True  # Otherwise HoloViews turns off pyplot's interactive mode.
    return renderer


@contextmanager
def _draw_plot(plot: Any, width: float, height: float) -> Iterator[Any]:
    """Yield the axes of a new figure, which pyplot does not know of."""
    settings = _RC_PARAMS | {"font.family": [*get_font_families(), "sans-serif"]}
    with _matplotlib_lock, style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        # HoloViews merges the default styles of the current backend, which may set both.
        warnings.filterwarnings("ignore", "Setting the 'color' property will override")
        renderer = _get_renderer()

        figure = Figure((width / PIXELS_PER_INCH, height / PIXELS_PER_INCH), PIXELS_PER_INCH)
        FigureCanvasAgg(figure)
        axes = figure.add_axes((0.1, 0.1, 0.8, 0.8))
        try:
            renderer.get_plot(translate_plot(_drop_hidden_layers(plot)), fig=figure, axis=axes)
        except hv.core.options.SkipRendering as error:
            raise InputError(f"Matplotlib cannot draw this plot: {error}") from error
        _format_log_ticks(figure)
        if (scale := get_font_scale()) != 1:
            for text in figure.findobj(Text):
                text.set_fontsize(float(text.get_fontsize()) * scale)
        _fit_axes(axes)
        yield axes


def _drop_hidden_layers(plot: Any) -> Any:
    """Each layer takes several milliseconds. The first is kept for its axis options."""

    def is_visible(layer: Any) -> bool:
        options = get_options(layer)
        is_empty = isinstance(layer, hv.Dataset) and not len(layer)
        has_colour = options.get("fill_color", True) or options.get("line_color", True)
        return not is_empty and has_colour is not None and options.get("visible", True)

    if not isinstance(plot, hv.Overlay):
        return plot
    first, *others = plot.values()
    return plot.clone([first, *filter(is_visible, others)])


def _format_log_ticks(figure: Figure) -> None:
    """Matplotlib's default labels of a logarithmic axis are TeX, which is turned off."""
    for axis in figure.findobj(Axis):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(LogFormatter())


def _fit_axes(axes: Any) -> None:
    """Resize `axes` so that its labels and colour bars end at the edges of the figure."""
    figure, aspect = axes.figure, axes.get_aspect()
    axes.set_aspect("auto")
    for _ in range(2):  # The ticks depend on the size.
        frame = axes.bbox.frozen()
        boxes = [other.get_tightbbox(for_layout_only=True) for other in figure.axes]
        margins = Bbox.union([frame, *filter(None, boxes)]).get_points() - frame.get_points()
        lower, upper = figure.bbox.get_points() - margins * 1.02
        lower = np.minimum(lower, figure.bbox.size - _MIN_FRAME_SIDE)
        fitted = Bbox([lower, np.maximum(upper, lower + _MIN_FRAME_SIDE)])
        transform = BboxTransform(frame, fitted) + figure.transFigure.inverted()
        for other, box in [(other, other.bbox.frozen()) for other in figure.axes]:
            other.set_position(box.transformed(transform))
    axes.set_aspect(aspect)
