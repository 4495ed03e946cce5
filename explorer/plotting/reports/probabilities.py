"""ROC, precision-recall, reliability and rejection curves."""

import math
from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.accuracy.calibration import CalibrationReport, RejectionReport
from explorer.analysis.accuracy.curves import CurveReport
from explorer.analysis.reporting import format_estimate
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.reports.layers import (
    BOX_DIMENSIONS,
    DESCRIPTION_TOOLTIP,
    build_fraction_axes,
    create_bin_highlights,
    create_bin_tooltips,
    create_class_curves,
    create_fraction_bars,
    create_reference_line,
    get_fraction_limits,
)
from explorer.plotting.style import compose_plot, create_layer
from explorer.stats.metrics import compute_ratio

_RECALL = hv.Dimension("recall", label="Recall")
_ACCURACY = hv.Dimension("accuracy", label="Accuracy")
_DIMMED_ALPHA = 0.2
# The layer name, label and colour of each metric.
_REJECTION_CURVES = {
    "accuracy_kept": ("Accepted", "Accuracy of the rest", theme.BLUES[4]),
    "accuracy_after": ("Corrected", "Accuracy after correction", theme.BLUES[2]),
}


def plot_roc_curves(
    report: CurveReport, *, legend: Legend | None = None, selected_codes: Sequence[int] = ()
) -> Any:
    """Plot the one-vs-rest ROC curve of each class.

    Parameters
    ----------
    report : CurveReport
        The ``curves`` of `Dataset.accuracy`.
    legend : Legend, optional
        Class names and colours. Defaults to the report's.
    selected_codes : sequence of int, optional
        If given, the curves of other classes are dimmed.

    Returns
    -------
    holoviews.Overlay

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[0, 1], pred=[[0.9, 0.1], [0.2, 0.8]])
    >>> plotting.plot_roc_curves(data.accuracy().curves).Curves.I.range("recall")[1].item()
    1.0
    """
    kdims = [hv.Dimension("false_positive_rate", label="False-positive rate"), _RECALL]
    points = [
        (np.append(0, curve.false_positive_rate), np.append(0, curve.recall))
        for curve in report.by_class.values()
    ]
    layers = [
        create_reference_line("Chance", (0, 1), (0, 1), kdims),
        _create_curve_layer(report, legend, selected_codes, kdims, points),
    ]
    return compose_plot(layers, **build_fraction_axes(*kdims))


def plot_precision_recall_curves(
    report: CurveReport, *, legend: Legend | None = None, selected_codes: Sequence[int] = ()
) -> Any:
    """Plot the one-vs-rest precision-recall curve of each class.

    Parameters
    ----------
    report : CurveReport
        The ``curves`` of `Dataset.accuracy`.
    legend : Legend, optional
        Class names and colours. Defaults to the report's.
    selected_codes : sequence of int, optional
        If given, the curves of other classes are dimmed.

    Returns
    -------
    holoviews.Overlay

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[0, 1], pred=[[0.9, 0.1], [0.2, 0.8]])
    >>> plot = plotting.plot_precision_recall_curves(data.accuracy().curves)
    >>> plot.Curves.I.range("precision")[0].item()
    0.5
    """
    kdims = [_RECALL, hv.Dimension("precision", label="Precision")]
    # Each curve is extended horizontally to zero recall.
    points = [
        (
            np.append(0 * curve.recall[:1], curve.recall),
            np.append(curve.precision[:1], curve.precision),
        )
        for curve in report.by_class.values()
    ]
    layer = _create_curve_layer(report, legend, selected_codes, kdims, points)
    return compose_plot([layer], **build_fraction_axes(*kdims))


def plot_reliability(report: CalibrationReport, *, selected_bins: Sequence[int] = ()) -> Any:
    """Plot a reliability diagram: accuracy against mean confidence in each bin.

    Parameters
    ----------
    report : CalibrationReport
        The ``calibration`` of `Dataset.accuracy`.
    selected_bins : sequence of int, optional
        The indices of the bins to shade.

    Returns
    -------
    holoviews.Overlay

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[0, 1], pred=[[0.75, 0.25], [0.75, 0.25]])
    >>> plotting.plot_reliability(data.accuracy().calibration).Bins.I["accuracy"][7].item()
    0.5
    """
    x, edges, accuracy = (
        hv.Dimension("confidence", label="Confidence"),
        report.edges,
        report.accuracy,
    )
    fractions = np.nan_to_num(compute_ratio(report.counts, report.counts.sum()))
    descriptions = [
        f"{edges[index]:g} to {edges[index + 1]:g}: "
        f"accuracy {format_estimate(accuracy[index], '.1%')} on {count:,}"
        for index, count in enumerate(report.counts)
    ]
    points = report.confidence, accuracy.value
    layers = [
        create_bin_highlights(edges, selected_bins),
        create_fraction_bars("Samples", edges, fractions),
        create_reference_line("Calibrated", (0, 1), (0, 1), [x, _ACCURACY]),
        create_layer(hv.Curve, "Trend", points, x, _ACCURACY, color=theme.ACCENT, line_width=1.5),
        create_layer(
            hv.Segments,
            "Intervals",
            (report.confidence, accuracy.low, report.confidence, accuracy.high),
            BOX_DIMENSIONS,
            line_color=theme.ACCENT,
            line_width=1.2,
        ),
        create_layer(hv.Scatter, "Bins", points, x, _ACCURACY, color=theme.ACCENT, size=5),
        create_bin_tooltips(edges, descriptions),
    ]
    entries = [
        LegendEntry("Accuracy, 95% interval", theme.ACCENT, "dot"),
        LegendEntry("Calibrated", theme.MUTED, "dashed"),
        LegendEntry("Fraction of samples", theme.FAINT),
    ]
    return compose_plot(layers, legend=entries, **build_fraction_axes(x, _ACCURACY))


def plot_rejection_curves(report: RejectionReport) -> Any:
    """Plot accuracy against the fraction of least confident samples that is sent for review.

    Parameters
    ----------
    report : RejectionReport
        The ``review`` of `Dataset.accuracy`. Its threshold is marked.

    Returns
    -------
    holoviews.Overlay

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[0, 1], pred=[[0.9, 0.1], [0.6, 0.4]])
    >>> plotting.plot_rejection_curves(data.accuracy().review).Estimates.I["sent"].tolist()
    [0.5, 0.5]
    """
    x = hv.Dimension("sent", label=f"Sent for review, of {report.unit}s with a confidence")
    sent_fraction = float(report.chosen["sent"].value)
    layers = [create_reference_line("Threshold", [sent_fraction] * 2, (0, 1), [x, _ACCURACY])]
    points, entries = [], []
    for metric, (name, label, colour) in _REJECTION_CURVES.items():
        curve, estimate = (report.curve["sent"], report.curve[metric]), report.chosen[metric]
        layers.append(create_layer(hv.Curve, name, curve, x, _ACCURACY, color=colour, line_width=2))
        description = f"{label}: {format_estimate(estimate, '.1%')}"
        points.append((sent_fraction, float(estimate.value), colour, description))
        entries.append(LegendEntry(label, colour, "line"))
    layers.append(
        create_layer(
            hv.Scatter,
            "Estimates",
            tuple(map(list, zip(*points, strict=True))),
            x,
            [_ACCURACY, "colour", "description"],
            fill_color="colour",
            line_color=None,
            size=8,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        )
    )
    accuracies = np.hstack([0.99, *(report.curve[metric] for metric in _REJECTION_CURVES)])
    options = build_fraction_axes(x, _ACCURACY)
    options["ylim"] = get_fraction_limits(math.floor(np.nanmin(accuracies) * 100) / 100)
    return compose_plot(layers, legend=entries, **options)


def _create_curve_layer(
    report: CurveReport,
    legend: Legend | None,
    selected_codes: Sequence[int],
    kdims: list[hv.Dimension],
    points: list[tuple[np.ndarray, np.ndarray]],
) -> Any:
    legend, codes = legend or report.legend, list(report.by_class)
    colours = [legend.colours[legend.codes.index(code)] for code in codes]
    alphas = np.where(np.isin(codes, selected_codes) | (len(selected_codes) == 0), 1, _DIMMED_ALPHA)
    labels = list(map(legend.label, codes))
    return create_class_curves("Curves", kdims, points, labels, colours, alphas)
