"""The figures that follow a snapshot's selection, with placeholder data that its script replaces.

Each function returns HTML, and the styles and positions that the script looks up.
"""

from typing import Any

import numpy as np

from explorer.analysis.histogram import FeatureHistogram, compute_bin_statistics
from explorer.analysis.strata import MAX_COMPARED_CATEGORIES
from explorer.export.snapshot.counts import SelectionParts
from explorer.export.snapshot.embedding import (
    THIRD_WIDTH,
    TWO_THIRDS_WIDTH,
    render_caption,
    render_figure,
    render_notice,
)
from explorer.plotting import histogram, matrix, theme
from explorer.plotting.gallery import CAPTION_HEIGHT, GAP, GalleryLayout, Thumbnail, plot_gallery
from explorer.plotting.images import NO_CLASS
from explorer.plotting.legend import LegendEntry, build_class_legend
from explorer.plotting.ticks import CHARACTER_WIDTH, abbreviate_labels, get_bin_edges
from explorer.state import StateSnapshot
from explorer.views.common.html import Html, join_html, render_caption_html, tag

type Styles = dict[str, Any]

_MAX_LEGIBLE_CLASSES = 24
_PIXEL_RATIO = 2
_GALLERY_WIDTH, _DIALOG_WIDTH = 900, 1340


def render_live_views(
    snapshot: StateSnapshot, parts: SelectionParts
) -> tuple[dict[str, Html], Styles]:
    """Return the HTML for each field of live.html, and the styles by the same names."""
    legend, is_spatial = snapshot.legend, snapshot.engine.schema.spatial
    height = max(230, 20 * min(len(legend), _MAX_LEGIBLE_CLASSES))
    side = 120 if is_spatial else 82
    column_count = _GALLERY_WIDTH // (side + GAP)
    row_count = round((height + 90) / (side + CAPTION_HEIGHT))
    if (tile_count := len(snapshot.engine.tiles)) < column_count:
        column_count, row_count = max(tile_count, 3), 1
    views = {
        "matrix": _render_matrix(snapshot, parts, height),
        "gallery": _render_mosaic(_GALLERY_WIDTH, column_count, row_count),
        "dialog": _render_mosaic(_DIALOG_WIDTH, 3 + is_spatial, 1),
    }
    if parts.axis is None:
        reason = "This data has only labels, so there is nothing to brush."
        if snapshot.feature:
            reason = f"'{snapshot.feature}' has too many categories for this snapshot's size limit."
        views["histogram"] = views["strata"] = render_notice(reason), {}
    else:
        views |= {"histogram": _render_histogram(parts), "strata": _render_strata(snapshot, parts)}
    class_entries = [*build_class_legend(legend), LegendEntry("No class", NO_CLASS)]
    fragments = {name: html for name, (html, _) in views.items()} | {
        "classes": render_caption_html("", class_entries),
        "errors": render_caption_html("", [LegendEntry("Errors", theme.ERROR_ON_IMAGE)]),
        "selected": render_caption_html(
            "", [LegendEntry("Selected pixels", theme.HIGHLIGHT_ON_IMAGE)]
        ),
    }
    fills = theme.map_hex_colours(theme.BLUES, np.linspace(0, 1, 256))
    dark_index = list(map(theme.get_text_colour, fills)).index(theme.PAPER)
    return fragments, {name: styles for name, (_, styles) in views.items()} | {
        "textColours": [theme.INK, theme.PAPER],
        "minDarkFraction": (dark_index / 255) ** 2,
        "classColours": [*legend.colours, NO_CLASS],
        "shortLabels": abbreviate_labels(legend.predicted_labels, 11),
        "errorColour": theme.ERROR_ON_IMAGE,
        "highlightColour": theme.HIGHLIGHT_ON_IMAGE,
    }


def _plot_matrix(
    snapshot: StateSnapshot, size: tuple[int, int], values: Any = "row", **options: Any
) -> Any:
    legend = snapshot.legend
    return matrix.plot_matrix(
        np.ones((len(legend), len(legend) + 1), int),
        legend,
        values,
        selected_cells=np.zeros((0, 0), bool),
        show_unpredicted=_has_unpredicted(snapshot),
        size=size,
        **options,
    )


def _has_unpredicted(snapshot: StateSnapshot) -> bool:
    return bool(snapshot.engine.count(["pred"])[-1])


def _get_row_label_width(snapshot: StateSnapshot) -> int:
    return round(CHARACTER_WIDTH * min(max(map(len, snapshot.legend.labels)), 16))


def _build_matrix_styles(
    snapshot: StateSnapshot, parts: SelectionParts, size: tuple[int, int]
) -> Styles:
    """Return the text formats that `plot_matrix` uses at `size` for the largest possible count."""
    counts = snapshot.engine.count_matrix(parts.scope)
    column_count = len(counts) + _has_unpredicted(snapshot)
    cell_width, cell_height = size[0] / column_count, size[1] / len(counts)
    is_labelled = matrix.find_labelled_cells(np.eye(len(counts) + 1)[1:], cell_width, cell_height)
    largest = counts.max(keepdims=True).ravel()
    outline = matrix.create_cell_outlines(np.ones((1, 1), bool), 1, cell_width)
    return {
        "columnCount": column_count,
        "hasLabels": bool(is_labelled.any()),
        "labelsZeros": bool(is_labelled.all()),
        "fitsCounts": matrix.format_cell_counts(largest, cell_width) == [f"{largest[0]:,}"],
        "compactDigits": 3 if cell_width >= matrix.MIN_THREE_DIGIT_WIDTH else 2,
        "percentDigits": int(cell_width > matrix.WIDE_CELL_WIDTH),
        "outline": outline.array()[0].tolist(),
    }


def _render_matrix(
    snapshot: StateSnapshot, parts: SelectionParts, height: int
) -> tuple[Html, Styles]:
    size = THIRD_WIDTH - 30 - _get_row_label_width(snapshot), height
    plots = {values: _plot_matrix(snapshot, size, values) for values in ("row", "column")}
    captions = (tag("div", render_caption(plot), data_if=name) for name, plot in plots.items())
    figure = render_figure(plots["row"], style=f"min-height:{height + 70}px")
    return join_html(*captions, figure), _build_matrix_styles(snapshot, parts, size)


def _render_strata(snapshot: StateSnapshot, parts: SelectionParts) -> tuple[Html, Styles]:
    axis, class_count = parts.axis, min(len(snapshot.legend), _MAX_LEGIBLE_CLASSES)
    assert axis
    if (feature := snapshot.engine.registry.get_feature(axis.name)).focus:
        return render_notice(f"{feature.label} depends on the outcome, so it has no strata."), {}
    count = min(max(len(axis.categories), 2), MAX_COMPARED_CATEGORIES)
    label_width = _get_row_label_width(snapshot)
    labelled_count = 2 if count == 2 else 1
    width = (TWO_THIRDS_WIDTH - labelled_count * label_width) // count - 24
    size = width, max(120, 20 * class_count)
    items = []
    for index in range(count):
        options: dict[str, Any] = {} if index < labelled_count else {"yticks": {}}
        plot = _plot_matrix(snapshot, size, abbreviate=True, xlabel="", ylabel="", **options)
        style = f"flex-basis:{label_width}px" if index < labelled_count else None
        items.append(tag("div", tag("h3"), render_figure(plot), class_="item", style=style))
    html = join_html(
        tag("div", *items, class_="row", style=f"min-height:{size[1] + 60}px"),
        tag("div", tag("table"), class_="scroll"),
        tag("p", class_="muted"),
    )
    return html, _build_matrix_styles(snapshot, parts, size) | {"maxCount": count}


def _render_histogram(parts: SelectionParts) -> tuple[Html, Styles]:
    engine, axis = parts.engine, parts.axis
    assert axis
    totals, error_rate = compute_bin_statistics(engine, axis, parts.scope)
    result = FeatureHistogram(
        axis=axis,
        label=engine.registry.get_feature(axis.name).axis_label,
        unit=engine.schema.unit,
        totals=totals[:-1],
        error_rate=error_rate,
        focus_counts=np.ones(axis.bin_count, int),
        brushed_bins=None,
        missing_count=int(totals[-1]),
    )
    plot = histogram.plot_histogram(result, width=THIRD_WIDTH - 110)
    return join_html(render_caption(plot), render_figure(plot, style="min-height:300px")), {
        "edges": get_bin_edges(axis).tolist(),
        "barColour": histogram.BAR_COLOUR,
        "brushColours": [histogram.UNBRUSHED_BAR_COLOUR, histogram.BRUSHED_BAR_COLOUR],
    }


def _render_mosaic(width: int, column_count: int, row_count: int) -> tuple[Html, Styles]:
    side, count = (width + GAP) // column_count - GAP, column_count * row_count
    layout = GalleryLayout((width, row_count * (side + CAPTION_HEIGHT)), column_count, side)
    thumbnails = [Thumbnail(np.zeros((1, 1, 3), np.uint8), "", "", "")] * count
    plot = plot_gallery(thumbnails, layout, pixel_ratio=_PIXEL_RATIO)
    styles = {
        "corners": layout.get_corners(count).tolist(),
        "side": side,
        "captionHeight": CAPTION_HEIGHT,
        "pixelRatio": _PIXEL_RATIO,
    }
    return render_figure(plot, style=f"aspect-ratio:{width}/{layout.size[1]}"), styles
