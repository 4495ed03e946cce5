"""Computes a view's content for a fixed size, and converts it to nodes for Typst."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from explorer.core.errors import InputError, SourceChangedError
from explorer.export.figures import nodes
from explorer.export.figures.captions import format_settings
from explorer.export.figures.plots import measure_frame, render_plot
from explorer.export.figures.typesetting import measure_heights
from explorer.export.provenance import strip_input_directories
from explorer.plotting.rendering import get_limits
from explorer.plotting.style import add_options, get_layers
from explorer.state import State
from explorer.views.base import View
from explorer.views.content import Item, Plot, Span, Table, TextBlock, to_rows, to_spans

type Rows = list[list[Item]]

FULL_WIDTH_SLUGS = ("strata",)
"""Views of several matrices, whose cells need the whole width to show their numbers."""
_COLUMN_GAP, _ROW_GAP, _LEGEND_GAP = 14, 7, 3
_MIN_ROW_HEIGHT, _MIN_PLOT_HEIGHT = 150, 40
_HEIGHT_PER_CLASS = {"matrix": 36, "scores": 20, "strata": 24, "compare": 54}
_BASE_HEIGHTS = {"strata": 300}
_MAX_LEGIBLE_CLASSES = 24


@dataclass(frozen=True)
class ViewLayout:
    """The content of a view, fitted to `width` by `height` pixels."""

    title: str
    settings: str
    """The values of the view's controls, without which a figure may be ambiguous."""
    rows: Rows
    width: float
    height: float
    available: bool = True


@dataclass(frozen=True)
class _RowSize:
    widths: list[float]
    height: float
    legend_height: float
    """Shared by the plots of a row, so that they are aligned."""

    @property
    def plot_height(self) -> float:
        return max(self.height - self.legend_height, _MIN_PLOT_HEIGHT)


def build_view_layout(view: View, width: float, height: float) -> ViewLayout:
    """Draw `view`. As on the page, one that depends on its plots' sizes is drawn twice."""
    state, view.is_export = view.state, True
    snapshot = state.get_snapshot()
    result = view.compute(snapshot)
    rows = to_rows(view.draw(result))
    if view.depends_on_size:
        view.sizes = {
            item.name: measure_frame(item.element, item_width, size.plot_height)
            for row, size in zip(rows, _compute_row_sizes(rows, width, height), strict=True)
            for item, item_width in zip(row, size.widths, strict=True)
            if isinstance(item, Plot)
        }
        result = view.compute(snapshot)
        rows = to_rows(view.draw(result))
    settings = list(format_settings(view, snapshot, result))
    zoomed_limits = (_get_zoomed_limits(item, state) for item in chain(*rows))
    if limits := next(filter(None, zoomed_limits), None):
        left, right, top, bottom = map(round, limits)
        settings.append(f"Zoomed to rows {top} to {bottom}, columns {left} to {right}")
    rows = [[_prepare_item(item, state) for item in row] for row in rows]
    return ViewLayout(view.title, " · ".join(settings), rows, width, height)


def build_layout_or_placeholder(view: View, width: float, height: float) -> ViewLayout:
    """As `build_view_layout`, but an unavailable view shows the reason."""
    try:
        return build_view_layout(view, width, height)
    except SourceChangedError:
        raise
    except InputError as error:
        reason = Span(strip_input_directories(str(error), view.state.data), "muted")
        return ViewLayout(view.title, "", [[TextBlock([reason])]], width, height, available=False)


def compute_min_height(view_type: type[View], state: State) -> int:
    """Return the height at which a view with a row for each class is legible."""
    class_count, slug = min(len(state.data.legend), _MAX_LEGIBLE_CLASSES), view_type.slug
    return _BASE_HEIGHTS.get(slug, 140) + _HEIGHT_PER_CLASS.get(slug, 0) * class_count


def build_content_node(layout: ViewLayout, max_height: float) -> nodes.Node:
    """Render the plots of `layout`. Its tables may increase its height up to `max_height`."""
    sizes = _compute_row_sizes(layout.rows, layout.width, layout.height)
    table_row_count = sum(any(isinstance(item, Table) for item in row) for row in layout.rows)
    used_height = sum(size.height + _ROW_GAP for size in sizes) - _ROW_GAP
    extra_height = max(max_height - used_height, 0) / max(table_row_count, 1)

    def build_item_nodes(row: list[Item], size: _RowSize) -> Iterator[nodes.Node]:
        for item, width in zip(row, size.widths, strict=True):
            if isinstance(item, TextBlock):
                yield nodes.build_text(item.paragraphs)
            elif isinstance(item, Table):
                yield nodes.build_table(item, size.height + extra_height)
            else:
                legend = {"legend": nodes.build_legend(item), "legend_height": size.legend_height}
                image = render_plot(item.element, width, size.plot_height)
                yield {"kind": "plot"} | legend | vars(image)

    row_nodes = [
        nodes.build_row(build_item_nodes(row, size), size.widths, _COLUMN_GAP)
        for row, size in zip(layout.rows, sizes, strict=True)
    ]
    return nodes.build_column(row_nodes, _ROW_GAP)


def _compute_row_sizes(rows: Rows, width: float, height: float) -> list[_RowSize]:
    """A row of text alone has its natural height. The others share the rest by weight."""
    widths = [nodes.split_width([item.weight for item in row], width, _COLUMN_GAP) for row in rows]
    weights = [
        0 if len(row) == 1 and isinstance(row[0], TextBlock) else max(item.weight for item in row)
        for row in rows
    ]
    row_nodes = [
        nodes.build_row([_build_fixed_node(item, len(row)) for item in row], row_widths, 0)
        for row, row_widths in zip(rows, widths, strict=True)
    ]
    heights = measure_heights([(node, width) for node in row_nodes])
    text_height = sum(heights[index] for index, weight in enumerate(weights) if not weight)
    shared_height = height - text_height - _ROW_GAP * (len(rows) - 1)
    min_height = min(_MIN_ROW_HEIGHT, height / max(len(rows), 1))
    return [
        _RowSize(
            row_widths,
            max(shared_height * weight / sum(weights), min_height) if weight else node_height,
            node_height + _LEGEND_GAP * bool(node_height),
        )
        for row_widths, weight, node_height in zip(widths, weights, heights, strict=True)
    ]


def _build_fixed_node(item: Item, row_length: int) -> nodes.Node:
    """Return the part of `item` whose height does not depend on the row's."""
    if isinstance(item, Plot):
        return nodes.build_legend(item)
    return nodes.build_text(
        item.paragraphs if isinstance(item, TextBlock) and row_length == 1 else []
    )


def _get_zoomed_limits(item: Item, state: State) -> tuple[float, ...] | None:
    """Return the (left, right, top, bottom) of `state.zoom`, if it overlaps the tile map `item`."""
    zoom = state.zoom
    if not (zoom and isinstance(item, Plot) and item.zoom == "tile" and item.subject == zoom[0]):
        return None
    x0, x1, y0, y1 = get_limits(item.element) or zoom[1:]
    # The browser pads the ranges beyond the tile.
    left, right = max(zoom[1], x0), min(zoom[2], x1)
    top, bottom = max(zoom[3], min(y0, y1)), min(zoom[4], max(y0, y1))
    return (left, right, top, bottom) if left < right and top < bottom else None


def _prepare_item(item: Item, state: State) -> Item:
    """Apply the zoom, and remove the input directories and any column of buttons."""
    if isinstance(item, TextBlock):
        paragraphs = [
            [replace(span, text=strip_input_directories(span.text, state.data)) for span in spans]
            for spans in map(to_spans, item.paragraphs)
        ]
        return replace(item, paragraphs=paragraphs)
    if isinstance(item, Table):
        last_spans = [span for row in item.rows for span in to_spans(row[-1])]
        if last_spans and not item.header[-1] and all(span.action for span in last_spans):
            return replace(item, header=item.header[:-1], rows=[row[:-1] for row in item.rows])
    elif limits := _get_zoomed_limits(item, state):
        first, *others = get_layers(item.element)
        first = add_options(first, xlim=limits[:2], ylim=limits[2:])
        return replace(item, element=item.element.clone([first, *others]))
    return item
