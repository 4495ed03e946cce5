"""Training curves, and the spatial autocorrelation of errors."""

from typing import Any

import holoviews as hv
import numpy as np

from explorer.core.formatting import format_score
from explorer.plotting import theme
from explorer.plotting.hooks import TickFormat
from explorer.plotting.legend import LegendEntry
from explorer.plotting.style import compose_plot, create_layer
from explorer.stats.correlogram import CORRELATION_THRESHOLD, Correlogram

_SPLIT_COLOURS = {"Training": theme.ACCENT, "Validation": theme.WORSE}
_MAX_EPOCH_TICKS = 10
_TOOLTIP = [("", "@description")]


def plot_training_curves(
    epochs: np.ndarray,
    curves: np.ndarray,
    best_epoch: float,
    label: str,
    limits: tuple[float, float],
    tick_format: TickFormat = "plain",
) -> Any:
    """Plot the training and validation rows of `curves`, and mark `best_epoch`."""
    x, y = hv.Dimension("epoch", label="Epoch"), hv.Dimension("value", label=label)
    value_format = ".2%" if tick_format == "percent" else ".4f"
    layers = []
    for (split, colour), values in zip(_SPLIT_COLOURS.items(), curves, strict=True):
        descriptions = [
            f"{split}, epoch {epoch:g}: {value:{value_format}}"
            for epoch, value in zip(epochs, values, strict=True)
        ]
        points = epochs, values, descriptions
        layers += [
            create_layer(hv.Curve, split, (epochs, values), x, y, color=colour, line_width=1.5),
            create_layer(
                hv.Scatter,
                f"{split}Epochs",
                points,
                x,
                [y, "description"],
                color=colour,
                size=3,
                hover_tooltips=_TOOLTIP,
            ),
        ]
    best_line = [best_epoch] * 2, list(limits)
    layers.append(
        create_layer(
            hv.Curve, "Best", best_line, x, y, color=theme.MUTED, line_width=1, line_dash=[4, 3]
        )
    )
    legend = [LegendEntry(split, colour, "line") for split, colour in _SPLIT_COLOURS.items()]
    ticks = {epoch: f"{epoch:g}" for epoch in epochs} if len(epochs) <= _MAX_EPOCH_TICKS else None
    margin = 0.5 + len(epochs) / 100
    return compose_plot(
        layers,
        xlim=(epochs[0] - margin, epochs[-1] + margin),
        ylim=limits,
        xticks=ticks,
        y_format=tick_format,
        grid="y",
        legend=[*legend, LegendEntry("Best epoch", theme.MUTED, "dashed")],
    )


def plot_correlogram(correlogram: Correlogram) -> Any:
    """Plot the correlation of errors against their distance, and mark its range."""
    lags, values = correlogram.lags, correlogram.correlation
    x = hv.Dimension("lag", label="Lag (px)")
    y = hv.Dimension("correlation", label="Correlation of errors")
    xlim = 0, 1.02 * lags[-1]
    ylim = np.nanmin([*values, 0]) - 0.02, 1.1 * np.nanmax([*values, 2 * CORRELATION_THRESHOLD])
    descriptions = [
        f"{lag} px apart: {format_score(value)}" for lag, value in zip(lags, values, strict=True)
    ]
    threshold_line = list(xlim), [CORRELATION_THRESHOLD] * 2
    range_line = [correlogram.correlation_range or np.nan] * 2, list(ylim)
    layers = [
        create_layer(
            hv.Curve,
            "Threshold",
            threshold_line,
            x,
            y,
            color=theme.MUTED,
            line_width=1,
            line_dash=[4, 3],
        ),
        create_layer(hv.Curve, "Range", range_line, x, y, color=theme.INK, line_width=1),
        create_layer(hv.Curve, "Correlation", (lags, values), x, y, color=theme.ACCENT),
        create_layer(
            hv.Scatter,
            "Lags",
            (lags, values, descriptions),
            x,
            [y, "description"],
            color=theme.ACCENT,
            size=4,
            hover_tooltips=_TOOLTIP,
        ),
    ]
    legend = [
        LegendEntry("Negligible", theme.MUTED, "dashed"),
        LegendEntry("Correlation range", theme.INK, "line"),
    ]
    return compose_plot(layers, xlim=xlim, ylim=ylim, grid="y", legend=legend)
