"""Errors by boundary distance, detections by object size, and accuracy by offset."""

import math
from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.reporting import format_estimate
from explorer.analysis.spatial.distance_profile import DistanceProfile
from explorer.analysis.spatial.object_detection import ObjectDetectionReport
from explorer.analysis.spatial.shift import MAX_OFFSET, ShiftReport
from explorer.core.formatting import format_compact_count, format_count, format_percent
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.reports.layers import (
    BOX_DIMENSIONS,
    DESCRIPTION_TOOLTIP,
    MAX_CURVES,
    create_bin_highlights,
    create_bin_tooltips,
    create_class_curves,
    create_confidence_band,
    create_fraction_bars,
    get_fraction_limits,
    get_index_edges,
)
from explorer.plotting.style import compose_plot, create_layer
from explorer.stats.metrics import compute_ratio

_MAX_DISTANCE_TICKS = 20
_BEST_OUTLINE = "#2fd6a0"
"""Lighter than `theme.BETTER`, because the best cell is the darkest."""


def plot_distance_profile(profile: DistanceProfile, *, selected_bins: Sequence[int] = ()) -> Any:
    """Plot the error rate, and the fraction of all errors, by distance to a true boundary.

    Parameters
    ----------
    profile : DistanceProfile
        The ``profile`` of `Dataset.edges`.
    selected_bins : sequence of int, optional
        The indices of the bins to shade.

    Returns
    -------
    holoviews.Overlay
        Distance bin `i` is at x = `i`.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 1, 1, 1]])
    >>> plotting.plot_distance_profile(data.edges().profile).Rates.I["error_rate"].tolist()
    [0.25]
    """
    bin_count = profile.axis.bin_count
    indices, edges, rate = (
        np.arange(bin_count),
        get_index_edges(bin_count),
        profile.error_rate[:bin_count],
    )
    fractions = np.nan_to_num(compute_ratio(profile.errors, profile.errors.sum()))[:bin_count]
    limit = 1.08 * np.nanmax([*rate.value, *rate.high, *fractions, 0.01])
    descriptions = [
        f"{label} px: error rate {format_estimate(rate[index], '.1%')} "
        f"of {profile.pixels[index]:,} pixels"
        for index, label in enumerate(profile.labels[:bin_count])
    ]
    x = hv.Dimension("distance_bin", label="Distance to the true boundary, from (px)")
    y, points = hv.Dimension("error_rate", label="Error rate"), (indices, rate.value)
    layers = [
        create_bin_highlights(edges, selected_bins, limit),
        create_fraction_bars("Errors", edges, fractions),
        create_confidence_band(indices, rate, x, theme.ERROR),
        create_layer(hv.Curve, "Trend", points, x, y, color=theme.ERROR, line_width=2),
        create_layer(hv.Scatter, "Rates", points, x, y, color=theme.ERROR, size=4),
        create_bin_tooltips(edges, descriptions, limit),
    ]
    ticks = [(index, f"{distance:g}") for index, distance in enumerate(profile.axis.values)]
    return compose_plot(
        layers,
        xlim=(edges[0], edges[-1]),
        ylim=(0, limit),
        xlabel=x.label,
        ylabel="",
        xticks=dict(ticks[:: math.ceil(bin_count / _MAX_DISTANCE_TICKS)]),
        y_format="percent",
        grid="y",
        legend=[
            LegendEntry("Error rate, 95% band", theme.ERROR, "line"),
            LegendEntry(f"% of {format_count(int(profile.errors.sum()), 'error')}", theme.FAINT),
        ],
    )


def plot_object_detection(
    report: ObjectDetectionReport,
    *,
    legend: Legend | None = None,
    selected_bins: Sequence[int] = (),
) -> Any:
    """Plot the detection rate by object size: overall, and by class if there are at most 8.

    Parameters
    ----------
    report : ObjectDetectionReport
        The ``objects`` of `Dataset.edges`.
    legend : Legend, optional
        Class names and colours. Defaults to the report's.
    selected_bins : sequence of int, optional
        The indices of the bins to shade.

    Returns
    -------
    holoviews.Overlay
        Size bin `i` is at x = `i`.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[1, 1, 1, 1]])
    >>> plot = plotting.plot_object_detection(data.edges().objects)
    >>> plot.Overall.I["detection_rate"][0].item()
    0.5
    """
    legend, size_labels = legend or report.region_table.legend, report.size_labels
    indices, edges = np.arange(len(size_labels)), get_index_edges(len(size_labels))
    classes = np.flatnonzero(report.counts.any(axis=1))
    classes = classes if len(classes) <= MAX_CURVES else classes[:0]
    labels, colours = ([names[row] for row in classes] for names in (legend.labels, legend.colours))
    rates = report.share_found.value[classes]
    descriptions = [
        f"{legend.labels[row]}, {label} px: {report.found[row, index]:,} of "
        f"{report.counts[row, index]:,} detected, "
        f"{format_estimate(report.share_found[row, index], '.0%')}"
        for row in classes
        for index, label in enumerate(size_labels)
    ]
    x = hv.Dimension("size_bin", label="Object size, from (px)")
    y = hv.Dimension("detection_rate", label="Detection rate (recall ≥ 50%)")
    overall, curves = (indices, report.share_by_size.value), [(indices, row) for row in rates]
    point_colours = [colour for colour in colours for _ in indices]
    layers = [
        create_bin_highlights(edges, selected_bins),
        create_confidence_band(indices, report.share_by_size, x, theme.INK, 0.08),
        create_layer(hv.Curve, "Trend", overall, x, y, color=theme.INK, line_width=2),
        create_layer(hv.Scatter, "Overall", overall, x, y, color=theme.INK, size=3),
        create_class_curves("Curves", [x, y], curves, labels, colours, line_width=1.2),
        create_layer(
            hv.Scatter,
            "Classes",
            (np.tile(indices, len(classes)), rates.ravel(), point_colours, descriptions),
            x,
            [y, "colour", "description"],
            fill_color="colour",
            line_color=None,
            size=6,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        ),
    ]
    ticks = {
        index: f"{format_compact_count(report.edges[index])}\nn={format_compact_count(count)}"
        for index, count in enumerate(report.counts.sum(axis=0).tolist())
    }
    entries = [LegendEntry(legend.labels[row], legend.colours[row], "dot") for row in classes]
    return compose_plot(
        layers,
        xlim=(edges[0], edges[-1]),
        ylim=get_fraction_limits(),
        xlabel=x.label,
        ylabel=y.label,
        xticks=ticks,
        y_format="percent",
        grid="y",
        legend=[LegendEntry("All, 95% band", theme.INK, "line"), *entries],
    )


def plot_shift(report: ShiftReport) -> Any:
    """Plot the accuracy at each offset of the prediction from the truth, as a heat map.

    Parameters
    ----------
    report : ShiftReport
        The ``shift`` of `Dataset.edges`.

    Returns
    -------
    holoviews.Overlay
        Its ``HeatMap`` has the offsets ``right`` and ``down``, in pixels, as key dimensions.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> from explorer import plotting
    >>> truth = np.random.default_rng(0).integers(2, size=(16, 16))
    >>> data = explorer.open_dataset(truth=truth, pred=np.roll(truth, 1, axis=1))
    >>> cells = plotting.plot_shift(data.edges().shift).Cells.I
    >>> cells.dframe().set_index(["right", "down"])["accuracy"][1, 0].item()
    1.0
    """
    accuracy, offsets = report.accuracy.ravel(), np.arange(-MAX_OFFSET, MAX_OFFSET + 1)
    x, y = (grid.ravel() for grid in np.meshgrid(offsets, offsets))
    low, high = np.nan_to_num([accuracy.min(), accuracy.max()]).tolist()
    fills = theme.map_hex_colours(theme.BLUES, compute_ratio(accuracy - low, high - low))
    descriptions = [
        f"{right:+} right, {down:+} down: accuracy {format_percent(value, 2)}"
        for right, down, value in zip(x, y, accuracy, strict=True)
    ]
    texts = [format_percent(value, 1).removesuffix("%") for value in accuracy]
    kdims = [
        hv.Dimension("right", label="Offset to the right (px)"),
        hv.Dimension("down", label="Offset down (px)"),
    ]
    best_cell = np.add([report.right, report.down] * 2, [-0.5, -0.5, 0.5, 0.5])
    layers = [
        create_layer(
            hv.HeatMap,
            "Cells",
            (
                offsets,
                offsets,
                report.accuracy,
                np.array(descriptions, object).reshape(-1, len(offsets)),
            ),
            kdims,
            ["accuracy", "description"],
            cmap=theme.map_hex_colours(theme.BLUES, np.linspace(0, 1, 256)),
            clim=(low, high if high > low else low + 1),
            clipping_colors={"NaN": theme.BLUES[0]},
            optimize_gridded=False,
            line_color=theme.PAPER,
            line_width=1,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        ),
        create_layer(
            hv.Labels,
            "Values",
            (x, y, texts, list(map(theme.get_text_colour, fills))),
            kdims,
            ["text", "colour"],
            text_color="colour",
            text_font_size="10px",
        ),
        create_layer(
            hv.Rectangles,
            "Best",
            tuple(best_cell[:, None]),
            BOX_DIMENSIONS,
            fill_color=None,
            line_color=_BEST_OUTLINE,
            line_width=3,
        ),
    ]
    ticks = {offset: str(offset).replace("-", "−") for offset in offsets.tolist()}
    limits = -MAX_OFFSET - 0.5, MAX_OFFSET + 0.5
    low_text, high_text = (format_percent(value, 1) for value in (accuracy.min(), accuracy.max()))
    entries = [
        LegendEntry(f"Accuracy {low_text}", theme.BLUES, end=high_text),
        LegendEntry("Best", _BEST_OUTLINE, "outline"),
    ]
    return compose_plot(
        layers,
        xlim=limits,
        ylim=limits,
        invert_yaxis=True,
        xticks=ticks,
        yticks=ticks,
        legend=entries,
    )
