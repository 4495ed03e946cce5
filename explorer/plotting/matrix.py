"""Confusion matrices. Cell (row, column) is centred on x = column, y = row."""

from typing import Any, Literal

import holoviews as hv
import numpy as np

from explorer.analysis.accuracy.confusion import ConfusionMatrix
from explorer.core.formatting import format_compact_count, format_percent
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_class_ticks, build_column_ticks
from explorer.stats.metrics import compute_ratio

type MatrixValues = Literal["counts", "row", "column"]

MATRIX_DIMENSIONS = [hv.Dimension("pred", label="Predicted"), hv.Dimension("truth", label="Truth")]
_CELL_DIMENSIONS = [
    hv.Dimension(name) for name in ("fraction", "count", "truth_name", "pred_name", "description")
]
_BOX_DIMENSIONS = [*MATRIX_DIMENSIONS, hv.Dimension("pred_end"), hv.Dimension("truth_end")]
# The square root keeps a confusion of a few percent visible beside a diagonal of 90%.
_COLOUR_MAP = tuple(theme.map_hex_colours(theme.BLUES, np.sqrt(np.linspace(0, 1, 1024))))
_MAX_DESCRIBED_CELLS = 3000
_DIGIT_WIDTH = 6.6
_NARROW_WIDTH = 400
WIDE_CELL_WIDTH, MIN_THREE_DIGIT_WIDTH = 52, 30


def plot_confusion_matrix(
    confusion: ConfusionMatrix, values: MatrixValues = "counts", **options: Any
) -> Any:
    """Plot a confusion matrix as a labelled heat map.

    Parameters
    ----------
    confusion : ConfusionMatrix
        The result of `Dataset.confusion`.
    values : {"counts", "row", "column"}, default "counts"
        Print the counts, or percentages of each row or column.
    **options
        Keywords of `plot_matrix`.

    Returns
    -------
    holoviews.Overlay
        Its ``HeatMap`` has the class indices ``pred`` and ``truth`` as key dimensions, and the
        values ``fraction``, ``count``, ``truth_name`` and ``pred_name``.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 1, 1, 1]])
    >>> plot = plotting.plot_confusion_matrix(data.confusion())
    >>> plot.Cells.I.dimension_values("count", flat=False).tolist()
    [[1, 1], [0, 2]]
    """
    options = {"weighted_counts": confusion.weighted_matrix} | options
    return plot_matrix(confusion.matrix, confusion.engine.legend, values, **options)


def plot_matrix(
    counts: np.ndarray,
    legend: Legend,
    values: MatrixValues = "counts",
    *,
    weighted_counts: np.ndarray | None = None,
    selected_cells: np.ndarray | None = None,
    show_unpredicted: bool | None = None,
    show_legend: bool = True,
    size: tuple[int, int] = (330, 250),
    abbreviate: bool = False,
    **options: Any,
) -> Any:
    """Plot an array of counts as `plot_confusion_matrix` does.

    Parameters
    ----------
    counts : numpy.ndarray
        Shape (classes, classes + 1). The last column holds unpredicted samples.
    legend : Legend
        The classes.
    values : {"counts", "row", "column"}, default "counts"
        What to print in the cells.
    weighted_counts : numpy.ndarray, optional
        For a stratified sample, the counts from which colours and percentages are computed.
    selected_cells : numpy.ndarray, optional
        Boolean mask of the cells to outline.
    show_unpredicted : bool, optional
        Whether to draw the last column. By default, it is drawn unless it is empty.
    show_legend : bool, default True
        Whether to explain the colours.
    size : (int, int)
        Width and height in pixels inside the axes, to which the text is fitted.
    abbreviate : bool, default False
        Whether to prefer abbreviated column labels to rotated ones.
    **options
        HoloViews plot options.

    Returns
    -------
    holoviews.Overlay
    """
    if show_unpredicted is None:
        show_unpredicted = bool(counts[:, -1].any())
    rows, columns = legend.labels, legend.predicted_labels[: len(legend) + show_unpredicted]
    weighted_counts = counts if weighted_counts is None else weighted_counts
    counts, weighted_counts = counts[:, : len(columns)], weighted_counts[:, : len(columns)]
    cell_width, cell_height = size[0] / len(columns), size[1] / len(rows)
    of_column, of_row = (
        compute_ratio(weighted_counts, weighted_counts.sum(axis, keepdims=True)) for axis in (0, 1)
    )
    fractions = of_column if values == "column" else of_row
    cells = create_layer(
        hv.HeatMap,
        "Cells",
        (
            np.arange(len(columns)),
            np.arange(len(rows)),
            fractions,
            counts,
            *np.meshgrid(np.array(rows, object), np.array(columns, object), indexing="ij"),
            _describe_cells(counts, of_row, of_column),
        ),
        MATRIX_DIMENSIONS,
        _CELL_DIMENSIONS,
        cmap=_COLOUR_MAP,
        clim=(0, 1),
        clipping_colors={"NaN": theme.BLUES[0]},
        optimize_gridded=False,
        line_color=theme.PAPER,
        line_width=2 if min(cell_width, cell_height) > 14 else 0.5,
        hover_tooltips=[
            ("Truth", "@truth_name"),
            ("Predicted", "@pred_name"),
            ("Count", "@description"),
        ],
    )
    is_labelled = find_labelled_cells(counts, cell_width, cell_height)
    if values == "counts":
        texts = format_cell_counts(counts[is_labelled], cell_width)
    else:
        texts = [
            format_percent(value, int(cell_width > WIDE_CELL_WIDTH))
            for value in fractions[is_labelled]
        ]
    fills = theme.map_hex_colours(theme.BLUES, np.sqrt(fractions[is_labelled]))
    labels = create_cell_labels(is_labelled, texts, fills, cell_width)
    outlines = create_cell_outlines(selected_cells, len(columns), cell_width)
    entries = [
        LegendEntry(
            f"Of the {'column' if values == 'column' else 'row'}: 0", theme.BLUES, end="100%"
        )
    ]
    if selected_cells is not None:
        entries.append(LegendEntry("Selected", theme.HIGHLIGHT, "outline"))
    options = build_matrix_options(rows, columns, size, abbreviate) | options
    return compose_plot([cells, labels, outlines], legend=entries * show_legend, **options)


def find_labelled_cells(counts: np.ndarray, cell_width: float, cell_height: float) -> np.ndarray:
    """Return the mask of the cells that show their value. A large matrix omits its zeros."""
    return ((counts != 0) | (len(counts) <= 6)) & (cell_width >= 21 and cell_height >= 11)


def create_cell_labels(
    is_labelled: np.ndarray, texts: list[str], fills: list[str], cell_width: float
) -> Any:
    """Return `texts` on the cells of the mask `is_labelled`, legible over `fills`."""
    rows, columns = np.nonzero(is_labelled)
    colours = list(map(theme.get_text_colour, fills))
    font_size = (
        theme.FONT_SIZE
        if cell_width > WIDE_CELL_WIDTH
        else theme.SMALL_FONT_SIZE
        if cell_width > 36
        else 9
    )
    return create_layer(
        hv.Labels,
        "Values",
        (columns, rows, texts, colours),
        MATRIX_DIMENSIONS,
        ["text", "colour"],
        text_color="colour",
        text_font_size=f"{font_size}px",
    )


def create_cell_outlines(cells: np.ndarray | None, column_count: int, cell_width: float) -> Any:
    """Return the outlines of the cells in the mask `cells`."""
    rows, columns = np.nonzero(np.zeros((0, 0)) if cells is None else cells[:, :column_count])
    return create_layer(
        hv.Rectangles,
        "Selection",
        (columns - 0.47, rows - 0.46, columns + 0.47, rows + 0.46),
        _BOX_DIMENSIONS,
        fill_color=None,
        line_color=theme.HIGHLIGHT,
        line_width=1 if cell_width <= 20 else 2.5 if cell_width > 32 else 1.5,
    )


def build_matrix_options(
    rows: tuple[str, ...], columns: tuple[str, ...], size: tuple[int, int], abbreviate: bool
) -> dict[str, Any]:
    """Return the axis options of a matrix with these labels, for `compose_plot`."""
    column_ticks, rotation = build_column_ticks(columns, size[0], abbreviate)
    options = {
        "xlim": (-0.5, len(columns) - 0.5),
        "ylim": (-0.5, len(rows) - 0.5),
        "invert_yaxis": True,
        "xticks": column_ticks,
        "xrotation": rotation,
        "yticks": build_class_ticks(rows, size[1]),
    }
    # Under long rotated labels, an axis label would take height that a small matrix needs.
    if rotation and size[0] < _NARROW_WIDTH and max(map(len, rows)) > 14 and not abbreviate:
        options |= {"xlabel": "", "ylabel": "Truth (predicted across)"}
    return options


def format_cell_counts(counts: np.ndarray, cell_width: float) -> list[str]:
    """Format `counts` with as many digits as fit in `cell_width` pixels."""
    texts = [f"{count:,}" for count in counts.tolist()]
    if max(map(len, texts), default=0) * _DIGIT_WIDTH <= cell_width - 3:
        return texts
    format_count = (
        format_compact_count if cell_width >= MIN_THREE_DIGIT_WIDTH else _format_two_digits
    )
    return list(map(format_count, counts.tolist()))


def _format_two_digits(count: int) -> str:
    if count < 1000:
        return str(count)
    rounded = float(f"{count:.2g}")
    return f"{rounded / 1000:g}k" if rounded < 10_000 else format_compact_count(rounded)


def _describe_cells(counts: np.ndarray, of_row: np.ndarray, of_column: np.ndarray) -> np.ndarray:
    descriptions = [f"{count:,}" for count in counts.ravel().tolist()]
    if counts.size <= _MAX_DESCRIBED_CELLS:
        fractions = of_row.ravel().tolist(), of_column.ravel().tolist()
        descriptions = [
            f"{count} ({format_percent(row, 1)} of the row, "
            f"{format_percent(column, 1)} of the column)"
            for count, row, column in zip(descriptions, *fractions, strict=True)
        ]
    return np.array(descriptions, object).reshape(counts.shape)
