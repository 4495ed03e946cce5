"""Layers and axes that several report plots have in common."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np

from explorer.plotting import theme
from explorer.plotting.style import DimensionLike, create_layer
from explorer.stats.jackknife import Estimate

DESCRIPTION_TOOLTIP = f'<div style="font: 12px {theme.FONT}; max-width: 260px">@description</div>'
"""Wraps long sentences. Bokeh inserts the value as text, not as HTML."""
MAX_CURVES = 8
"""The number of classes above which their curves cannot be told apart."""
BOX_DIMENSIONS = ["x", "y", "x_end", "y_end"]


def get_fraction_limits(low: float = 0) -> tuple[float, float]:
    """Return the limits of an axis from `low` to 1, with a margin for a marker at either end."""
    margin = (1 - low) / 50
    return low - margin, 1 + margin


def build_fraction_axes(x: hv.Dimension, y: hv.Dimension) -> dict[str, Any]:
    """Return the options of `compose_plot` for two axes from 0 to 100%."""
    return {
        "xlim": get_fraction_limits(),
        "ylim": get_fraction_limits(),
        "xlabel": x.label,
        "ylabel": y.label,
        "x_format": "percent",
        "y_format": "percent",
        "grid": "xy",
    }


def create_reference_line(
    name: str, x: Sequence[float], y: Sequence[float], kdims: Sequence[DimensionLike], **style: Any
) -> Any:
    """Return a thin line through the points `x`, `y`, which is dashed unless `style` is given."""
    style = style or {"line_color": theme.MUTED, "line_dash": "3 3"}
    columns = np.array(x, float), np.array(y, float)
    return create_layer(hv.Curve, name, columns, kdims[0], kdims[1], line_width=1, **style)


def create_class_curves(
    name: str,
    kdims: list[hv.Dimension],
    points: Sequence[tuple[np.ndarray, np.ndarray]],
    labels: Sequence[str],
    colours: Sequence[str],
    alphas: Any = 1.0,
    line_width: float = 1.5,
) -> Any:
    """Return a line for each (x, y) of `points`. NaN breaks a line."""
    x, y = (dimension.name for dimension in kdims)
    styles = zip(labels, colours, np.broadcast_to(alphas, len(points)).tolist(), strict=True)
    paths = [
        {x: xs, y: ys, "class_name": label, "colour": colour, "opacity": alpha}
        for (xs, ys), (label, colour, alpha) in zip(points, styles, strict=True)
        if len(xs)
    ]
    # Unlike a Path, a Contours has one value for each line, and is not split into segments.
    return create_layer(
        hv.Contours,
        name,
        paths,
        kdims,
        ["class_name", "colour", "opacity"],
        color="colour",  # With `line_color`, HoloViews would also colour-map the first value.
        line_alpha="opacity",
        line_width=line_width,
    )


def create_confidence_band(
    x: np.ndarray, estimate: Estimate, kdim: hv.Dimension, colour: str, alpha: float = 0.18
) -> Any:
    """Return the area between the confidence limits, over the points where they are defined."""
    is_defined = ~np.isnan(estimate.low + estimate.high)
    columns = x[is_defined], estimate.low[is_defined], estimate.high[is_defined]
    style = {"fill_color": colour, "fill_alpha": alpha, "line_alpha": 0}
    return create_layer(hv.Area, "Band", columns, kdim, ["low", "high"], **style)


def create_fraction_bars(name: str, edges: np.ndarray, fractions: np.ndarray) -> Any:
    """Return a grey bar in each bin. White outlines on an `hv.Histogram` would hide low bars."""
    inset = 0.07 * np.diff(edges)
    columns = edges[:-1] + inset, np.zeros(len(fractions)), edges[1:] - inset, fractions
    style = {"fill_color": theme.FAINT, "fill_alpha": 0.65, "line_color": None}
    return create_layer(hv.Rectangles, name, columns, ["x", "y", "x_end", "fraction"], **style)


def create_bin_highlights(edges: np.ndarray, indices: Sequence[int], top: float = 1) -> Any:
    """Return a translucent box from y = 0 to `top` over each of the bins at `indices`."""
    bins = np.asarray(indices, int)
    columns = edges[bins], np.zeros(len(bins)), edges[bins + 1], np.full(len(bins), top)
    style = {"fill_color": theme.ACCENT, "fill_alpha": 0.12, "line_color": None}
    return create_layer(hv.Rectangles, "Selection", columns, BOX_DIMENSIONS, **style)


def create_bin_tooltips(edges: np.ndarray, descriptions: list[str], top: float = 1) -> Any:
    """Return an invisible box over each bin, which shows its description on hover."""
    zeros = np.zeros(len(descriptions))
    return create_layer(
        hv.Rectangles,
        "Tooltips",
        (edges[:-1], zeros, edges[1:], zeros + top, descriptions),
        BOX_DIMENSIONS,
        "description",
        fill_color=None,
        line_color=None,
        hover_tooltips=DESCRIPTION_TOOLTIP,
    )


def create_coloured_segments(
    name: str, ends: Sequence[Any], colours: Any, line_width: float = 1.2
) -> Any:
    """Return line segments, whose `ends` are the columns (x, y, x_end, y_end)."""
    style = {"line_color": "colour", "line_width": line_width}
    return create_layer(hv.Segments, name, (*ends, colours), BOX_DIMENSIONS, "colour", **style)


def get_index_edges(bin_count: int) -> np.ndarray:
    """Return the edges of bins that are centred on their indices."""
    return np.arange(bin_count + 1) - 0.5
