"""The results of the searches for conditions under which a score is lower."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import holoviews as hv
import numpy as np

from explorer.analysis.search.report import format_significance
from explorer.core.dates import format_date_tick
from explorer.core.formatting import UNDEFINED_TEXT, format_percent, format_percentage_points
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.reports.layers import (
    BOX_DIMENSIONS,
    DESCRIPTION_TOOLTIP,
    create_coloured_segments,
    get_fraction_limits,
)
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_class_ticks

if TYPE_CHECKING:
    import pandas as pd

_MAX_PLOTTED_FINDINGS = 20
_MIN_COLOUR_LIMIT = 0.2
_MIN_LABELLED_CELL_SIZE = (26, 13)
_SCORE_DIMENSIONS = {
    "recall": hv.Dimension("recall", label="Recall"),
    "precision": hv.Dimension("precision", label="Precision"),
    "regression": hv.Dimension("change", label="Change in recall"),
}
_UNCONFOUNDED_ROLES = ("stands", "lesser", "tied")


def select_plotted_findings(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the first significant findings that are not symptoms."""
    is_plotted = findings.significant & (findings.role == "stands")
    return findings[is_plotted].head(_MAX_PLOTTED_FINDINGS)


def plot_findings(
    findings: pd.DataFrame,
    legend: Legend,
    *,
    selected_index: int | None = None,
    min_row_count: float = 1,
) -> Any:
    """Plot the score under the condition of each of the first 20 findings, and elsewhere.

    Parameters
    ----------
    findings : pandas.DataFrame
        The result of `Dataset.findings`. Symptoms and non-significant rows are omitted.
    legend : Legend
        The classes, such as `Dataset.legend`.
    selected_index : int, optional
        The finding to shade.
    min_row_count : float, default 1
        The minimum length of the y axis.

    Returns
    -------
    holoviews.Overlay
        Finding `i`, counted from 0, is at y = `i`. The x dimension is ``recall``, ``precision``
        or ``change``, by the search's target.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_demo()
    >>> plot = plotting.plot_findings(data.findings("unet"), data.legend)
    >>> bool(plot.Inside.I["recall"][0] < plot.Outside.I["recall"][0])
    True
    """
    table, target = select_plotted_findings(findings), findings.attrs.get("target", "recall")
    indices = np.arange(len(table))
    inside, outside = table.inside.to_numpy(float), table.outside.to_numpy(float)
    colours = [legend.colours[legend.codes.index(code)] for code in table.truth]
    kdims = [_SCORE_DIMENSIONS[target], hv.Dimension("finding", label="Finding")]
    xlim, selected = get_fraction_limits(), indices[indices == selected_index]
    format_value: Callable[[float], str] = format_percent
    if target == "regression":
        limit = 1.1 * np.abs([*inside, *outside, 0.1]).max()
        xlim, format_value = (-limit, limit), _format_change

    def create_points(name: str, scores: np.ndarray, texts: list[str], fill_color: str) -> Any:
        return create_layer(
            hv.Points,
            name,
            (scores, indices, colours, texts),
            kdims,
            ["colour", "description"],
            fill_color=fill_color,
            line_color="colour",
            line_width=1.5,
            size=9,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        )

    outside_texts = [f"{format_value(score)} elsewhere" for score in outside]
    layers = [
        create_layer(
            hv.Rectangles,
            "Selection",
            (0 * selected + xlim[0], selected - 0.5, 0 * selected + xlim[1], selected + 0.5),
            [*kdims, *BOX_DIMENSIONS[2:]],
            fill_color=theme.HIGHLIGHT,
            fill_alpha=0.08,
            line_color=None,
        ),
        create_coloured_segments("Differences", (inside, indices, outside, indices), colours),
        create_points("Outside", outside, outside_texts, theme.PAPER),
        create_points("Inside", inside, table.sentence.tolist(), "colour"),
    ]
    return compose_plot(
        layers,
        xlim=xlim,
        ylim=(-0.5, max(len(table), min_row_count) - 0.5),
        invert_yaxis=True,
        yticks={index: str(index + 1) for index in range(len(table))},
        x_format="percent",
        grid="x",
        legend=[
            LegendEntry("Under the condition", theme.MUTED, "dot"),
            LegendEntry("Elsewhere", theme.MUTED, "ring"),
        ],
    )


def plot_cloud_effects(
    table: pd.DataFrame,
    legend: Legend,
    dates: Sequence[str],
    *,
    selected_cells: Sequence[tuple[str, int]] = (),
    size: tuple[int, int] = (400, 220),
) -> Any:
    """Plot the change in each class's recall where a date is cloudy, as a heat map.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `Dataset.cloud_search`. Only the conditions on one date are plotted.
    legend : Legend
        The classes, such as `Dataset.legend`.
    dates : sequence of str
        The dates, from left to right.
    selected_cells : sequence of (str, int), optional
        The date and class code of each cell to outline.
    size : (int, int)
        Width and height in pixels inside the axes, to which the text is fitted.

    Returns
    -------
    holoviews.Overlay
        Its ``HeatMap`` is indexed by date and class. ``difference`` is the recall of cloudy pixels
        minus that of clear ones. ``shade`` equals it, but is 0 where it has no interval.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_demo()
    >>> dates = data.model("unet").schema.dates
    >>> plot = plotting.plot_cloud_effects(data.cloud_search("unet"), data.legend, dates)
    >>> bool(plot.Cells.I.dimension_values("difference", flat=False)[2, 3] < 0)  # Rubber, April
    True
    """
    cells = list(table[table.date.isin(dates)].itertuples())
    columns = np.array([dates.index(cell.date) for cell in cells], int)
    rows = np.array([legend.codes.index(cell.truth) for cell in cells], int)
    differences = np.full((len(legend), len(dates)), np.nan)
    differences[rows, columns] = [cell.difference for cell in cells]
    shades = np.zeros(differences.shape)
    # A cell without an interval has no colour, or a few pixels would look like a large effect.
    shades[rows, columns] = [0 if cell.reason else cell.difference for cell in cells]
    descriptions = np.full(differences.shape, "Not tested", object)
    descriptions[rows, columns] = [
        f"{cell.sentence} Result: {format_significance(cell)}." for cell in cells
    ]
    limit = max(math.ceil(10 * np.abs(shades).max()) / 10, _MIN_COLOUR_LIMIT)
    fills = theme.map_hex_colours(theme.DIVERGING, 0.5 + shades[rows, columns] / (2 * limit))
    text_colours = [
        theme.get_text_colour(fill) if cell.significant else theme.MUTED
        for cell, fill in zip(cells, fills, strict=True)
    ]
    has_labels = (np.divide(size, differences.shape[::-1]) >= _MIN_LABELLED_CELL_SIZE).all()
    texts = [_format_effect(cell) if has_labels else "" for cell in cells]
    kdims = [hv.Dimension("date", label="Cloudy date"), hv.Dimension("truth", label="Truth")]

    def create_outlines(name: str, mask: list[bool], colour: str, radius: float) -> Any:
        x, y = columns[np.array(mask, bool)], rows[np.array(mask, bool)]
        corners = x - radius, y - radius, x + radius, y + radius
        style = {"fill_color": None, "line_color": colour, "line_width": 2}
        return create_layer(hv.Rectangles, name, corners, BOX_DIMENSIONS, **style)

    is_significant = [cell.role in _UNCONFOUNDED_ROLES for cell in cells]
    is_selected = [(cell.date, cell.truth) in selected_cells for cell in cells]
    layers = [
        create_layer(
            hv.HeatMap,
            "Cells",
            (np.arange(len(dates)), np.arange(len(legend)), shades, differences, descriptions),
            kdims,
            ["shade", "difference", "description"],
            cmap=theme.map_hex_colours(theme.DIVERGING, np.linspace(0, 1, 255)),
            clim=(-limit, limit),
            optimize_gridded=False,
            line_color=theme.PAPER,
            line_width=2,
            hover_tooltips=DESCRIPTION_TOOLTIP,
        ),
        create_outlines("Significant", is_significant, theme.INK, 0.48),
        create_outlines("Selection", is_selected, theme.HIGHLIGHT, 0.42),
        create_layer(
            hv.Labels,
            "Values",
            (columns, rows, texts, text_colours),
            kdims,
            ["text", "colour"],
            text_color="colour",
        ),
    ]
    date_labels = list(map(format_date_tick, dates))
    tick_step = math.ceil(len(dates) * (7 * max(map(len, date_labels)) + 6) / size[0])
    low_label, high_label = (format_percentage_points(value, 0) for value in (-limit, limit))
    return compose_plot(
        layers,
        xlim=(-0.5, len(dates) - 0.5),
        ylim=(-0.5, len(legend) - 0.5),
        invert_yaxis=True,
        xticks=dict(list(enumerate(date_labels))[::tick_step]),
        yticks=build_class_ticks(legend.labels, size[1]),
        legend=[
            LegendEntry(low_label, theme.DIVERGING, end=f"{high_label} points"),
            LegendEntry("Significant", theme.INK, "outline"),
        ],
    )


def _format_change(change: float) -> str:
    return f"{format_percentage_points(change)} points"


def _format_effect(cell: Any) -> str:
    if cell.reason:
        return UNDEFINED_TEXT
    text = format_percentage_points(cell.difference, 0) if round(100 * cell.difference) else "0"
    return f"({text})" if cell.role == "explained" else text
