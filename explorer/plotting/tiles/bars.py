"""A horizontal bar for each class: probabilities of one image, and counts in one segment."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np

from explorer.core.formatting import format_percent
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.hooks import PixelOffset
from explorer.plotting.legend import LegendEntry
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_class_ticks


def plot_probabilities(
    probabilities: Sequence[float],
    labels: Sequence[str],
    colours: Sequence[str],
    truth_index: int | None = None,
    x_label: str = "Probability",
) -> Any:
    """Plot one sample's `probabilities` from top to bottom, and mark the bar `truth_index`."""
    y, half_height = np.arange(len(labels)), min(0.36, len(labels) / 36)
    texts = [
        format_percent(value, 1) + " · truth" * (index == truth_index)
        for index, value in enumerate(probabilities)
    ]
    layers = [
        create_layer(
            hv.Rectangles,
            "Probabilities",
            (0 * y, y - half_height, probabilities, y + half_height, labels, colours),
            ["start", "top", "probability", "bottom"],
            ["class_name", "colour"],
            fill_color="colour",
            line_color=None,
        ),
        create_layer(
            hv.Labels,
            "Values",
            (probabilities, y, texts),
            ["probability", "rank"],
            "text",
            text_align="left",
            hooks=[PixelOffset(5)],
        ),
    ]
    return compose_plot(
        layers,
        xlim=(0, 1.1 if truth_index is None else 1.28),
        ylim=(-0.5, len(labels) - 0.5),
        invert_yaxis=True,
        xlabel=x_label,
        ylabel="",
        xticks={step / 4: format_percent(step / 4) for step in range(5)},
        yticks=build_class_ticks(labels, 24 * len(labels)),
        grid="x",
    )


def plot_class_counts(
    pred_counts: np.ndarray, truth_counts: np.ndarray, legend: Legend, height: int = 300
) -> Any:
    """Plot the predicted and true pixels of each class, on a y axis of `height` pixels."""
    y = np.arange(len(legend))
    descriptions = [
        f"{label}: {pred:,} predicted, {truth:,} true"
        for label, pred, truth in zip(legend.labels, pred_counts, truth_counts, strict=True)
    ]

    def create_bars(name: str, counts: np.ndarray, top: float, bottom: float, **style: Any) -> Any:
        widths = np.where(counts > 0, counts, np.nan)  # An empty bar would show its outline.
        return create_layer(
            hv.Rectangles,
            name,
            (0 * y, y + top, widths, y + bottom, legend.colours, descriptions),
            ["start", "top", "count", "bottom"],
            ["colour", "description"],
            fill_color="colour",
            line_color="colour",
            hover_tooltips=[("", "@description")],
            **style,
        )

    return compose_plot(
        [
            create_bars("Predicted", pred_counts, -0.3, 0),
            create_bars("Truth", truth_counts, 0.04, 0.3, fill_alpha=0.15),
        ],
        xlim=(0, 1.05 * max(pred_counts.max(), truth_counts.max(), 1)),
        ylim=(-0.5, len(legend) - 0.5),
        invert_yaxis=True,
        xlabel="Pixels",
        ylabel="",
        yticks=build_class_ticks(legend.labels, height),
        grid="x",
        legend=[LegendEntry("Predicted", theme.MUTED), LegendEntry("True", theme.MUTED, "outline")],
    )
