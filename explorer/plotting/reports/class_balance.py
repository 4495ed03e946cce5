"""The true and the predicted fraction of each class."""

from typing import Any

import holoviews as hv
import numpy as np

from explorer.core.formatting import format_percent
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.reports.layers import DESCRIPTION_TOOLTIP
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_class_ticks


def plot_class_balance(
    true_fractions: np.ndarray, predicted_fractions: np.ndarray, legend: Legend, height: int = 280
) -> Any:
    """Plot a pair of bars for each class of `legend`. Class `i` is at y = `i`."""
    indices, zeros = np.arange(len(legend)), np.zeros(len(legend))
    half_height = min(0.4, len(legend) / 20)
    descriptions = [
        f"{label}: {format_percent(true, 1)} true, {format_percent(predicted, 1)} predicted"
        for label, true, predicted in zip(
            legend.labels, true_fractions, predicted_fractions, strict=True
        )
    ]

    def create_bars(name: str, fractions: np.ndarray, top: float, bottom: float, fill: str) -> Any:
        tops, bottoms = indices + top * half_height, indices + bottom * half_height
        return create_layer(
            hv.Rectangles,
            name,
            (zeros, tops, fractions, bottoms, legend.labels, legend.colours, descriptions),
            ["start", "top", "fraction", "bottom"],
            ["class_name", "colour", "description"],
            fill_color=fill,
            line_color=None,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        )

    return compose_plot(
        [
            create_bars("Truth", true_fractions, -1, 0.4, "colour"),
            create_bars("Predicted", predicted_fractions, 0.55, 1, theme.INK),
        ],
        xlim=(0, 1.05 * np.nanmax([*true_fractions, *predicted_fractions, 0.01])),
        ylim=(-0.5, len(legend) - 0.5),
        invert_yaxis=True,
        xlabel="Fraction of evaluated samples",
        ylabel="",
        yticks=build_class_ticks(legend.labels, height),
        x_format="percent",
        grid="x",
        legend=[
            LegendEntry("True (class colour)", theme.FAINT),
            LegendEntry("Predicted", theme.INK, "line"),
        ],
    )
