"""One score of many models. Model `i`, in natural order, is at x = `i`."""

from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.improvement.model_scores import ModelScores
from explorer.analysis.reporting import format_estimate
from explorer.core.formatting import SCORE_NAMES, format_score
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry, build_class_legend
from explorer.plotting.matrix import create_cell_labels, create_cell_outlines
from explorer.plotting.reports.layers import (
    DESCRIPTION_TOOLTIP,
    MAX_CURVES,
    create_class_curves,
    create_reference_line,
)
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import (
    CHARACTER_WIDTH,
    LINE_HEIGHT,
    abbreviate_distinctly,
    build_class_ticks,
    build_column_ticks,
)

_MIN_SHADE, _MAX_SHADE = 0.3, 0.9
_MAX_TICK_LENGTH = 24
_MARKS = np.array(["↓", "", "↑"])


def plot_model_scores(
    scores: ModelScores,
    *,
    legend: Legend | None = None,
    selected_cells: np.ndarray | None = None,
    size: tuple[int, int] = (400, 260),
) -> Any:
    """Plot a table of scores by model and class, coloured where the change is significant.

    Parameters
    ----------
    scores : ModelScores
        The result of `Dataset.score_models`.
    legend : Legend, optional
        Class names. Defaults to that of `scores`.
    selected_cells : numpy.ndarray, optional
        The (classes, models) mask of the cells to outline.
    size : (int, int)
        Width and height in pixels inside the axes, to which the text is fitted.

    Returns
    -------
    holoviews.Overlay
        Its ``HeatMap`` has the ``score``, its ``difference`` from the baseline, and a ``shade``
        from -1 (lower) to 1, which is 0 unless the difference is significant.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 1, 1]], pred={"a": [[0, 1, 1]], "b": [[0, 0, 1]]})
    >>> plot = plotting.plot_model_scores(data.score_models("recall"))
    >>> plot.Cells.I.dimension_values("score", flat=False).tolist()
    [[1.0, 1.0], [1.0, 0.5]]
    """
    legend = legend or scores.legend
    values, differences, signs = (
        array.T for array in (scores.estimates.value, scores.differences.value, scores.verdicts)
    )
    cell_width, cell_height = size[0] / len(scores.models), size[1] / len(legend)
    magnitudes = np.where(signs, abs(differences), 0)
    shades = signs * np.interp(magnitudes, (0, magnitudes.max() or 1), (_MIN_SHADE, _MAX_SHADE))
    indices = np.arange(len(scores.models)), np.arange(len(legend))
    cells = create_layer(
        hv.HeatMap,
        "Cells",
        (*indices, shades, values, differences, _describe_cells(scores, legend).T),
        [hv.Dimension("model", label="Model"), hv.Dimension("truth", label="Class")],
        ["shade", "score", "difference", "description"],
        cmap=theme.map_hex_colours(theme.DIVERGING, np.linspace(0, 1, 255)),
        clim=(-1, 1),
        optimize_gridded=False,
        line_color=theme.PAPER,
        line_width=2 if min(cell_width, cell_height) > 14 else 0.5,
        hover_tooltips=DESCRIPTION_TOOLTIP,
    )
    is_labelled = np.full(values.shape, cell_height >= LINE_HEIGHT)
    max_length = int(cell_width / CHARACTER_WIDTH) - 1
    texts = [
        _format_cell(*cell, max_length)
        for cell in zip(
            values[is_labelled], differences[is_labelled], signs[is_labelled], strict=True
        )
    ]
    fills = theme.map_hex_colours(theme.DIVERGING, (1 + shades[is_labelled]) / 2)
    layers = [
        cells,
        create_cell_labels(is_labelled, texts, fills, cell_width),
        create_cell_outlines(selected_cells, len(scores.models), cell_width),
    ]
    return compose_plot(
        layers,
        ylim=(-0.5, len(legend) - 0.5),
        invert_yaxis=True,
        ylabel="",
        yticks=build_class_ticks(legend.labels, size[1]),
        legend=[
            LegendEntry(f"Significantly below {scores.baseline}", theme.WORSE),
            LegendEntry("Significantly above", theme.BETTER),
        ],
        **_build_model_axis(scores, size[0]),
    )


def plot_score_curves(
    scores: ModelScores, *, legend: Legend | None = None, width: int = 400
) -> Any:
    """Plot each class's score as a curve over the models, such as a run's checkpoints.

    Parameters
    ----------
    scores : ModelScores
        The result of `Dataset.score_models`.
    legend : Legend, optional
        Class names and colours. Defaults to that of `scores`.
    width : int
        Width in pixels inside the axes, to which the labels are fitted.

    Returns
    -------
    holoviews.Overlay
        A marker is filled where the score differs significantly from the baseline's.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 1, 1]], pred={"a": [[0, 1, 1]], "b": [[0, 0, 1]]})
    >>> plotting.plot_score_curves(data.score_models("recall")).Scores.I["score"].tolist()
    [1.0, 1.0, 1.0, 0.5]
    """
    legend, values = legend or scores.legend, scores.estimates.value
    model_indices, class_indices = np.indices(values.shape).reshape(2, -1)
    colours = np.take(legend.colours, class_indices)
    fills = np.where(scores.verdicts.ravel(), colours, theme.PAPER)
    descriptions = _describe_cells(scores, legend).ravel()
    kdims = [hv.Dimension("model"), hv.Dimension("score", label=SCORE_NAMES[scores.metric])]
    defined_values = values[np.isfinite(values)] if np.isfinite(values).any() else np.arange(2)
    margin = max(np.ptp(defined_values) / 12, 0.005)
    ylim = defined_values.min() - margin, defined_values.max() + margin
    curves = [(np.arange(len(values)), column) for column in values.T]
    layers = [
        create_reference_line("Baseline", [scores.models.index(scores.baseline)] * 2, ylim, kdims),
        create_class_curves("Curves", kdims, curves, legend.labels, legend.colours),
        create_layer(
            hv.Points,
            "Scores",
            (model_indices, values.ravel(), colours, fills, descriptions),
            kdims,
            ["colour", "fill", "description"],
            fill_color="fill",
            line_color="colour",
            size=7,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        ),
    ]
    entries = build_class_legend(legend) if len(legend) <= MAX_CURVES else []
    entries.append(LegendEntry("Significant change", theme.MUTED, "dot"))
    return compose_plot(
        layers, ylim=ylim, grid="y", legend=entries, **_build_model_axis(scores, width)
    )


def _build_model_axis(scores: ModelScores, width: int) -> dict[str, Any]:
    ticks, rotation = build_column_ticks(
        abbreviate_distinctly(scores.models, _MAX_TICK_LENGTH), width
    )
    xlim = -0.5, len(scores.models) - 0.5
    return {"xlim": xlim, "xticks": ticks, "xrotation": rotation, "xlabel": ""}


def _format_cell(value: float, difference: float, sign: int, max_length: int) -> str:
    """Return the most detailed text of at most `max_length` characters."""
    mark = str(_MARKS[sign + 1])
    texts = [f"{format_score(value)}{mark}", f"{format_score(value, 2).removeprefix('0')}{mark}"]
    if sign:
        texts.insert(0, f"{format_score(value)} ({mark}{abs(difference):.3f})")
    return next((text for text in texts if len(text) <= max_length), mark)


def _describe_cells(scores: ModelScores, legend: Legend) -> np.ndarray:
    """Return the (models, classes) tooltips."""
    descriptions = np.empty(scores.estimates.value.shape, object)
    for cell, sign in np.ndenumerate(scores.verdicts):
        model = scores.models[cell[0]]
        change = format_estimate(scores.differences[cell], "+.3f")
        comparison = f"Change from {scores.baseline}: {change}, {'' if sign else 'not '}significant"
        descriptions[cell] = (
            f"{model}, {legend.labels[cell[1]]}: {format_estimate(scores.estimates[cell])}. "
            f"{'The baseline' if model == scores.baseline else comparison}."
        )
    return descriptions
