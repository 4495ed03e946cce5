"""Each class's false negatives and false positives, by type of error."""

from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.reporting import format_estimate
from explorer.analysis.spatial.edges import ERROR_CATEGORIES, EdgeReport
from explorer.core.formatting import format_percent
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.reports.layers import (
    BOX_DIMENSIONS,
    DESCRIPTION_TOOLTIP,
    create_reference_line,
)
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_class_ticks
from explorer.stats.metrics import compute_ratio

_SIDE_NAMES = ("false negatives", "false positives")
_CATEGORY_LABELS = ("Boundary", "Extent", "Segment (whole object)")
# The hue is the side, and the lightness is the category.
_BAR_COLOURS = np.array(
    [("#d3c1fb", theme.FALSE_NEGATIVE, "#3d128f"), ("#b4f1fd", theme.FALSE_POSITIVE, "#08647a")]
)
_CATEGORY_GREYS = ("#d5dae0", "#8f99a5", "#39424e")
_TICK_STEPS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5)
_HALF_BAR_HEIGHT = 0.3


def compute_bar_extents(report: EdgeReport) -> tuple[np.ndarray, np.ndarray]:
    """Return the left and right ends of the bars, each of shape (sides, classes, categories)."""
    counts = np.array([-report.misses, report.false_alarms])
    fractions = np.nan_to_num(compute_ratio(counts, report.union[:, None]))
    ends = fractions.cumsum(axis=-1)
    return np.minimum(ends, ends - fractions), np.maximum(ends, ends - fractions)


def plot_error_types(
    report: EdgeReport,
    *,
    legend: Legend | None = None,
    selected_bars: np.ndarray | None = None,
    height: int = 220,
) -> Any:
    """Plot each class's false negatives leftwards and false positives rightwards, by error type.

    Parameters
    ----------
    report : EdgeReport
        The result of `Dataset.edges`.
    legend : Legend, optional
        Class names. Defaults to the report's.
    selected_bars : numpy.ndarray, optional
        Boolean mask of the bars to outline, of shape (2, classes, 3): false negatives come first,
        and the types are boundary, extent and segment.
    height : int
        Height in pixels inside the axes, to which the labels are fitted.

    Returns
    -------
    holoviews.Overlay
        Class `i` is at y = `i`, and x is the fraction of the class's union.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 1, 1, 1]])
    >>> bars = plotting.plot_error_types(data.edges()).Bars.I
    >>> bars.select(side="false positives")["count"].sum().item()
    1
    """
    labels = (legend or report.legend).labels
    starts, ends = compute_bar_extents(report)
    sides, rows, categories = np.indices(starts.shape).reshape(3, -1)
    counts = np.array([report.misses, report.false_alarms]).ravel()
    descriptions = [
        f"{labels[row]}, {ERROR_CATEGORIES[category]} errors: {count:,} {_SIDE_NAMES[side]}, "
        f"{format_percent(fraction, 1)} of the union. "
        f"Omission and commission cost {format_estimate(report.losses[row, category])} of IoU."
        for side, row, category, count, fraction in zip(
            sides, rows, categories, counts, (ends - starts).ravel(), strict=True
        )
    ]
    boxes = starts.ravel(), rows - _HALF_BAR_HEIGHT, ends.ravel(), rows + _HALF_BAR_HEIGHT
    selected = np.flatnonzero([] if selected_bars is None else selected_bars)
    names = np.take(_SIDE_NAMES, sides), np.take(ERROR_CATEGORIES, categories)
    ylim = -0.5, len(labels) - 0.5
    layers = [
        create_layer(
            hv.Rectangles,
            "Bars",
            (*boxes, counts, *names, _BAR_COLOURS[sides, categories], descriptions),
            BOX_DIMENSIONS,
            ["count", "side", "error_type", "colour", "description"],
            fill_color="colour",
            line_color=None,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        ),
        create_reference_line("Zero", (0, 0), ylim, BOX_DIMENSIONS, line_color=theme.INK),
        create_layer(
            hv.Rectangles,
            "Selection",
            tuple(column[selected] for column in boxes),
            BOX_DIMENSIONS,
            fill_color=None,
            line_color=theme.HIGHLIGHT,
            line_width=2.5,
        ),
    ]
    limit = 1.05 * max(-starts.min(), ends.max(), 0.01)
    step = next(step for step in _TICK_STEPS if limit <= 4 * step)
    return compose_plot(
        layers,
        xlim=(-limit, limit),
        ylim=ylim,
        invert_yaxis=True,
        xlabel="← Omission · % of union · Commission →",
        ylabel="",
        xticks={step * index: f"{abs(100 * step * index):g}%" for index in range(-4, 5)},
        yticks=build_class_ticks(labels, height),
        grid="x",
        legend=[
            LegendEntry("False negative (omission)", theme.FALSE_NEGATIVE),
            LegendEntry("False positive (commission)", theme.FALSE_POSITIVE),
            *map(LegendEntry, _CATEGORY_LABELS, _CATEGORY_GREYS, strict=True),
        ],
    )
