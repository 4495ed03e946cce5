"""The histogram of a feature, with the error rate of each bin on a second axis."""

import math
from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.histogram import FeatureHistogram
from explorer.core.formatting import format_compact_count, format_percent
from explorer.engine.axis import round_up_step
from explorer.plotting import theme
from explorer.plotting.hooks import SecondaryAxis
from explorer.plotting.legend import LegendEntry
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_bin_ticks, get_bin_edges

BAR_COLOUR, BRUSHED_BAR_COLOUR, UNBRUSHED_BAR_COLOUR = "#b4c2cf", "#7fa9c6", "#dde2e7"
_HEADROOM = 1.06
_ERROR_RATE = hv.Dimension("error_rate", label="Error rate")


def plot_histogram(histogram: FeatureHistogram, *, width: int = 340) -> Any:
    """Plot the sample count and the error rate of each bin of a feature.

    Parameters
    ----------
    histogram : FeatureHistogram
        The result of `Dataset.histogram`.
    width : int
        Width in pixels inside the axes, to which the tick labels are fitted.

    Returns
    -------
    holoviews.Overlay
        x is the feature's value. Categories and non-uniform bins are placed by their index.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> plot = plotting.plot_histogram(explorer.open_demo().histogram("cloudy_dates", "unet"))
    >>> plot.Counts.I.kdims[0].name
    'cloudy_dates'
    """
    axis, totals = histogram.axis, histogram.totals
    edges, count_limit = get_bin_edges(axis), _HEADROOM * max(totals.max(), 1)
    # HoloViews links the axes of equal dimensions, so indices need a name of their own.
    is_indexed = not np.array_equal(edges, axis.edges)
    x = hv.Dimension(axis.name + "_bin" * is_indexed, label=histogram.label)
    y = hv.Dimension("count", label=f"{histogram.unit.capitalize()}s")
    brushed = histogram.brushed_bins
    colours = (
        np.full(len(totals), BAR_COLOUR)
        if brushed is None
        else np.where(brushed, BRUSHED_BAR_COLOUR, UNBRUSHED_BAR_COLOUR)
    )
    selected = np.zeros(len(totals)) if histogram.focus_counts is None else histogram.focus_counts
    # The minimum height keeps a few selected pixels visible among millions.
    heights = np.maximum(selected, (selected > 0) * count_limit / 200)
    box = [x, y, "x_end", "y_end"]
    layers = [
        create_layer(
            hv.Histogram,
            "Counts",
            (edges, totals, colours),
            x,
            [y, "colour"],
            fill_color="colour",
            line_color=None,
        ),
        create_layer(
            hv.Segments,
            "Gaps",
            (edges[1:-1], 0 * totals[1:], edges[1:-1], np.maximum(totals[:-1], totals[1:])),
            box,
            line_color=theme.PAPER,
            line_width=4 if len(totals) < 15 else 1,
        ),
        create_layer(
            hv.Rectangles,
            "Selection",
            (*_build_bar_columns(edges, heights), selected),
            box,
            "selected_count",
            fill_color=theme.HIGHLIGHT,
            line_color=None,
        ),
        create_brush_layer(edges, brushed, count_limit, box),
        *_create_rate_layers(histogram, edges, x),
        create_layer(
            hv.Rectangles,
            "Tooltips",
            (edges[:-1], 0, edges[1:], count_limit, axis.labels, totals, _format_rates(histogram)),
            box,
            ["bin", "total", "rate"],
            fill_color=None,
            line_color=None,
            hover_tooltips=[("Bin", "@bin"), ("Count", "@total{0,0}"), ("Error rate", "@rate")],
        ),
    ]
    legend = [LegendEntry("Error rate, 95% interval", theme.ERROR, "line")]
    if histogram.focus_counts is not None:
        legend.append(LegendEntry("Selected", theme.HIGHLIGHT))
    if histogram.missing_count:
        missing_text = f"{format_compact_count(histogram.missing_count)} with no value"
        legend.append(LegendEntry(missing_text, theme.PAPER))
    ticks, rotation = build_bin_ticks(axis, width)
    return compose_plot(
        layers,
        xlim=(edges[0], edges[-1]),
        ylim=(0, count_limit),
        xticks=ticks,
        xrotation=rotation,
        y_format="count",
        grid="y",
        legend=legend,
    )


def create_brush_layer(
    edges: np.ndarray, is_brushed: np.ndarray | None, height: float, kdims: list[Any]
) -> Any:
    """Return a translucent box over each run of bins in the mask `is_brushed`."""
    mask = np.concatenate([[False], [] if is_brushed is None else is_brushed, [False]])
    starts, stops = edges[np.flatnonzero(np.diff(mask))].reshape(-1, 2).T
    columns = starts, np.zeros(len(starts)), stops, np.full(len(starts), height)
    style = {"fill_color": theme.ACCENT, "fill_alpha": 0.07, "line_color": theme.ACCENT}
    return create_layer(hv.Rectangles, "Brush", columns, kdims, **style)


def _build_bar_columns(edges: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, ...]:
    inset = 0.05 * np.diff(edges)
    return edges[:-1] + inset, np.zeros(len(heights)), edges[1:] - inset, heights


def _format_rates(histogram: FeatureHistogram) -> list[str]:
    return [format_percent(rate, 1) for rate in histogram.error_rate.value.tolist()]


def _create_rate_layers(histogram: FeatureHistogram, edges: np.ndarray, x: Any) -> list[Any]:
    rate, centres = histogram.error_rate, (edges[:-1] + edges[1:]) / 2
    highest = np.nanmax([0.01, *rate.value, *np.minimum(rate.high, 1.5 * rate.value)])
    step = round_up_step(highest / 4)
    limit = min(math.ceil(highest / step) * step, 1) * _HEADROOM
    style = {"hooks": [SecondaryAxis(_ERROR_RATE.label, limit)], "line_color": theme.ERROR}
    # A line would suggest that categories have an order.
    joined = slice(0 if histogram.axis.categories else None)
    # A point is hollow if its bin has too few blocks for an interval.
    fills = np.where(np.isnan(rate.low), theme.PAPER, theme.ERROR)
    return [
        create_layer(
            hv.Segments,
            "Intervals",
            (centres, rate.low, centres, rate.high),
            [x, "low", "x_end", "high"],
            line_width=1.2,
            line_alpha=0.55,
            **style,
        ),
        create_layer(
            hv.Curve,
            "Trend",
            (centres[joined], rate.value[joined]),
            x,
            _ERROR_RATE,
            line_width=1.5,
            **style,
        ),
        create_layer(
            hv.Scatter,
            "Rates",
            (centres, rate.value, fills),
            x,
            [_ERROR_RATE, "colour"],
            fill_color="colour",
            size=5 if len(centres) < 20 else 3,
            line_width=1.5,
            **style,
        ),
    ]
