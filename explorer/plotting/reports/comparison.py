"""Differences between models. Class or model `i` is at y = `i`."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.improvement.comparison import ModelComparison
from explorer.analysis.improvement.leaderboard import Leaderboard
from explorer.analysis.reporting import format_estimate
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.formatting import SCORE_NAMES, format_percentage_points
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.matrix import (
    MATRIX_DIMENSIONS,
    build_matrix_options,
    create_cell_labels,
    find_labelled_cells,
    format_cell_counts,
)
from explorer.plotting.reports.layers import (
    DESCRIPTION_TOOLTIP,
    create_coloured_segments,
    create_reference_line,
)
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_class_ticks
from explorer.stats.jackknife import Estimate
from explorer.stats.metrics import compute_ratio

_SIGN_WIDTH = 7
_MODEL_ROW_HEIGHT = 20


def plot_score_differences(
    comparison: ModelComparison,
    metric: str = "dice",
    *,
    legend: Legend | None = None,
    height: int = 280,
) -> Any:
    """Plot each class's difference in a score between two models, with its 95% interval.

    Parameters
    ----------
    comparison : ModelComparison
        The result of `Dataset.compare`. Its first model is A, and its second is B.
    metric : {"dice", "iou", "recall", "precision"}, default "dice"
        The score.
    legend : Legend, optional
        Class names. Defaults to the comparison's.
    height : int
        Height in pixels inside the axes, to which the labels are fitted.

    Returns
    -------
    holoviews.Overlay

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 1, 1]], pred={"a": [[0, 1, 1]], "b": [[0, 0, 1]]})
    >>> plot = plotting.plot_score_differences(data.compare("a", "b"), "recall")
    >>> plot.Differences.I["difference"].tolist()
    [0.0, 0.5]
    """
    if metric not in SCORE_NAMES:
        raise InputError(format_unknown_name("metric", metric, SCORE_NAMES))
    entries = [
        LegendEntry("A better", theme.BETTER, "dot"),
        LegendEntry("B better", theme.WORSE, "dot"),
        LegendEntry("Not significant, or too few blocks", theme.MUTED, "dot"),
    ]
    return _plot_differences(
        (legend or comparison.legend).labels,
        comparison.differences[metric],
        comparison.verdicts[metric],
        f"Δ {SCORE_NAMES[metric]} (A − B)",
        height,
        entries,
    )


def plot_leaderboard(leaderboard: Leaderboard) -> Any:
    """Plot each model's difference in mean Dice from the best model, with its 95% interval.

    Parameters
    ----------
    leaderboard : Leaderboard
        The result of `Dataset.leaderboard`.

    Returns
    -------
    holoviews.Overlay

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 1]], pred={"a": [[0, 1]], "b": [[1, 0]]})
    >>> plotting.plot_leaderboard(data.leaderboard()).Differences.I["difference"].tolist()
    [0.0, -1.0]
    """
    models = leaderboard.models
    label, height = f"Δ mean Dice from best ({models[0]})", _MODEL_ROW_HEIGHT * len(models)
    return _plot_differences(models, leaderboard.gap, leaderboard.verdicts, label, height)


def plot_matrix_difference(
    comparison: ModelComparison, *, legend: Legend | None = None, size: tuple[int, int] = (330, 250)
) -> Any:
    """Plot the first model's confusion matrix minus the second's, coloured by which is better.

    Parameters
    ----------
    comparison : ModelComparison
        The result of `Dataset.compare`.
    legend : Legend, optional
        Class names. Defaults to the comparison's.
    size : (int, int)
        Width and height in pixels inside the axes, to which the text is fitted.

    Returns
    -------
    holoviews.Overlay
        Its ``HeatMap`` has the count ``difference``, and a ``shade`` from -1 (worse) to 1: the
        signed square root of the change in the row's fraction, relative to the largest change.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 1, 1]], pred={"a": [[0, 1, 1]], "b": [[0, 0, 1]]})
    >>> plot = plotting.plot_matrix_difference(data.compare("a", "b"))
    >>> plot.Cells.I.dimension_values("difference", flat=False).tolist()
    [[0, 0], [-1, 1]]
    """
    legend = legend or comparison.legend
    rows, columns = (
        legend.labels,
        legend.predicted_labels[: len(legend) + has_unpredicted(comparison)],
    )
    cell_width, cell_height = size[0] / len(columns), size[1] / len(rows)
    differences = comparison.matrix_difference[:, : len(columns)]
    supports = comparison.matrices[comparison.first].sum(axis=1, keepdims=True)
    fractions = np.nan_to_num(compute_ratio(differences, supports))
    # An increase is better on the diagonal, and worse everywhere else.
    gains = np.where(np.eye(*differences.shape), fractions, -fractions)
    shades = np.sign(gains) * np.sqrt(abs(gains) / (abs(gains).max() or 1))
    descriptions = [
        f"{rows[row]} → {columns[column]}: {count:+,} "
        f"({format_percentage_points(fractions[row, column])} points of the row)"
        for (row, column), count in np.ndenumerate(differences)
    ]
    cells = create_layer(
        hv.HeatMap,
        "Cells",
        (
            np.arange(len(columns)),
            np.arange(len(rows)),
            shades,
            differences,
            np.array(descriptions, object).reshape(shades.shape),
        ),
        MATRIX_DIMENSIONS,
        ["shade", "difference", "description"],
        cmap=theme.map_hex_colours(theme.DIVERGING, np.linspace(0, 1, 255)),
        clim=(-1, 1),
        optimize_gridded=False,
        line_color=theme.PAPER,
        line_width=2 if min(cell_width, cell_height) > 14 else 0.5,
        hover_tooltips=DESCRIPTION_TOOLTIP,
    )
    is_labelled = find_labelled_cells(differences, cell_width, cell_height)
    signs = np.take(["−", "", "+"], np.sign(differences[is_labelled]) + 1).tolist()
    counts = format_cell_counts(abs(differences[is_labelled]), cell_width - _SIGN_WIDTH)
    texts = [sign + count for sign, count in zip(signs, counts, strict=True)]
    fills = theme.map_hex_colours(theme.DIVERGING, (1 + shades[is_labelled]) / 2)
    return compose_plot(
        [cells, create_cell_labels(is_labelled, texts, fills, cell_width)],
        legend=[LegendEntry("Worse", theme.DIVERGING, end="Better")],
        **build_matrix_options(rows, columns, size, abbreviate=False),
    )


def has_unpredicted(comparison: ModelComparison) -> bool:
    """Return whether either model has unpredicted samples."""
    return any(matrix[:, -1].any() for matrix in comparison.matrices.values())


def _plot_differences(
    labels: Sequence[str],
    difference: Estimate,
    significant_signs: np.ndarray,
    axis_label: str,
    height: int,
    entries: Sequence[LegendEntry] = (),
) -> Any:
    indices, ylim = np.arange(len(labels)), (-0.5, len(labels) - 0.5)
    limit = 1.1 * np.nanmax(np.abs([*difference.value, *difference.low, *difference.high, 0.01]))
    colours = np.take([theme.WORSE, theme.MUTED, theme.BETTER], significant_signs.astype(int) + 1)
    descriptions = [
        f"{label}: {format_estimate(difference[index], '+.3f')}"
        for index, label in enumerate(labels)
    ]
    kdims = [hv.Dimension("difference", label=axis_label), hv.Dimension("index")]
    ends = difference.low, indices, difference.high, indices
    layers = [
        create_reference_line("Zero", (0, 0), ylim, kdims, line_color=theme.FAINT),
        create_coloured_segments("Intervals", ends, colours),
        create_layer(
            hv.Points,
            "Differences",
            (difference.value, indices, colours, descriptions),
            kdims,
            ["colour", "description"],
            fill_color="colour",
            line_color=None,
            size=min(8, max(round(0.8 * height / len(labels)), 2)),
            hover_tooltips=DESCRIPTION_TOOLTIP,
        ),
    ]
    return compose_plot(
        layers,
        xlim=(-limit, limit),
        ylim=ylim,
        invert_yaxis=True,
        ylabel="",
        yticks=build_class_ticks(labels, height),
        grid="x",
        legend=entries,
    )
