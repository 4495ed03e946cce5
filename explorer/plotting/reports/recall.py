"""The recall of each class in each bin of a feature."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.reporting import format_estimate
from explorer.core.legend import Legend
from explorer.engine.axis import Axis
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.reports.layers import (
    DESCRIPTION_TOOLTIP,
    create_bin_highlights,
    create_class_curves,
    create_coloured_segments,
    get_fraction_limits,
)
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_bin_ticks, get_bin_edges
from explorer.stats.jackknife import Estimate, format_effective_blocks

_RECALL = hv.Dimension("recall", label="Recall")


def plot_recall_curves(
    recall: Estimate,
    axis: Axis,
    axis_label: str,
    legend: Legend,
    *,
    class_indices: Sequence[int],
    band_indices: Sequence[int],
    selected_bins: Sequence[int] = (),
    width: int = 600,
) -> Any:
    """Plot the columns `class_indices` of the (bins, classes) `recall`, at `get_bin_edges(axis)`.

    The classes at `band_indices` get a confidence band. On a categorical axis, where a line would
    suggest an order, every point gets an interval instead.
    """
    edges = get_bin_edges(axis)
    centres, x = (edges[:-1] + edges[1:]) / 2, hv.Dimension("value", label=axis_label)
    classes = np.asarray(class_indices, int)
    positions, bins = np.nonzero(~np.isnan(recall.value[:, classes].T))
    point_classes = classes[positions]
    points, point_x = recall[bins, point_classes], centres[bins]
    colours = np.take(legend.colours, point_classes)
    # A point is hollow, and is not joined to the others, if it has no interval.
    fills = np.where(np.isnan(points.low), theme.PAPER, colours)
    joined_values = np.where(np.isnan(recall.low), np.nan, recall.value)
    descriptions = [
        f"{legend.labels[class_index]} at {axis.labels[bin_index]}: "
        f"{format_estimate(points[index], '.0%')}, "
        f"{format_effective_blocks(float(points.blocks[index]))} effective blocks"
        for index, (class_index, bin_index) in enumerate(zip(point_classes, bins, strict=True))
    ]
    joined = [] if axis.categories else list(class_indices)
    bands = [
        _build_band(centres, recall[:, index]) | {"colour": legend.colours[index]}
        for index in joined
        if index in band_indices and not np.isnan(recall.low[:, index]).all()
    ]
    with_interval = slice(None if axis.categories else 0)
    ends = [column[with_interval] for column in (point_x, points.low, point_x, points.high)]
    layers = [
        create_bin_highlights(edges, selected_bins),
        create_layer(
            hv.Polygons,
            "Bands",
            bands,
            [x, _RECALL],
            "colour",
            fill_color="colour",
            fill_alpha=0.18,
            line_color=None,
        ),
        create_class_curves(
            "Curves",
            [x, _RECALL],
            [(centres, joined_values[:, index]) for index in joined],
            [legend.labels[index] for index in joined],
            [legend.colours[index] for index in joined],
            line_width=2,
        ),
        create_coloured_segments("Intervals", ends, colours[with_interval], 1.5),
        create_layer(
            hv.Scatter,
            "Recalls",
            (point_x, points.value, point_classes, colours, fills, descriptions),
            x,
            [_RECALL, "class_index", "colour", "fill", "description"],
            fill_color="fill",
            line_color="colour",
            line_width=1.5,
            size=6,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        ),
    ]
    entries = [
        LegendEntry(legend.labels[index], legend.colours[index], "line") for index in classes
    ]
    ticks, rotation = build_bin_ticks(axis, width)
    return compose_plot(
        layers,
        xlim=(edges[0], edges[-1]),
        ylim=get_fraction_limits(),
        xlabel=x.label,
        ylabel=_RECALL.label,
        xticks=ticks,
        xrotation=rotation,
        y_format="percent",
        grid="y",
        legend=[*entries, LegendEntry("Too few blocks", theme.MUTED, "ring")],
    )


def _build_band(x: np.ndarray, estimate: Estimate) -> dict[str, Any]:
    """Return the vertices of the polygon between the confidence limits, where they are defined."""
    is_defined = ~np.isnan(estimate.low + estimate.high)
    x, low, high = x[is_defined], estimate.low[is_defined], estimate.high[is_defined]
    return {"value": np.append(x, x[::-1]), "recall": np.append(low, high[::-1])}
