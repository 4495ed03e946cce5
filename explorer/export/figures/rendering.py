"""Renders a view as a PNG, SVG or PDF figure, without a browser."""

from dataclasses import replace
from pathlib import Path

from explorer.core.errors import InputError
from explorer.export import provenance
from explorer.export.destination import FIGURE_FORMATS, validate_output_file
from explorer.export.figures import nodes
from explorer.export.figures.captions import format_caption
from explorer.export.figures.layout import (
    FULL_WIDTH_SLUGS,
    build_content_node,
    build_view_layout,
    compute_min_height,
)
from explorer.export.figures.plots import PIXELS_PER_INCH
from explorer.export.figures.typesetting import compile_document, measure_heights
from explorer.export.staging import write_bytes
from explorer.plotting import theme
from explorer.plotting.ticks import truncate_label
from explorer.views.base import View, get_view_types
from explorer.views.content import Plot, Span

_MARGIN, _GAP = 14, 5
_PAGE_WIDTH = 1400
_MIN_DEFAULT_WIDTH, _MAX_DEFAULT_WIDTH, _MIN_DEFAULT_HEIGHT = 560, 1120, 400
_MAX_TABLE_HEIGHT = 1000
_MAX_PNG_PIXELS = 200_000_000
_MAX_CAPTION_LENGTH = 600


def compute_default_size(view: View) -> tuple[int, int]:
    """Return about the size of `view` on the page, within the default limits."""
    position = max(view.positions, key=lambda position: position.height)
    row = {position} | {
        other
        for view_type in get_view_types(view.state.data)
        for other in view_type.positions
        if (other.tab, other.row) == (position.tab, position.row)
    }
    fraction = position.weight / sum(other.weight for other in row)
    width = _PAGE_WIDTH * (1 if view.slug in FULL_WIDTH_SLUGS else fraction)
    height = max(position.height, _MIN_DEFAULT_HEIGHT, compute_min_height(type(view), view.state))
    return round(min(max(width, _MIN_DEFAULT_WIDTH), _MAX_DEFAULT_WIDTH)), height


def render_figure(
    view: View,
    suffix: str,
    size: tuple[float, float] | None = None,
    dpi: float = 300,
    titled: bool = True,
) -> bytes:
    """Return the content of a figure of `view`. The arguments are those of `Explorer.figure`."""
    width, height = size or compute_default_size(view)
    if not (160 <= min(width, height) <= max(width, height) <= 5000 and 10 <= dpi <= 2400):
        raise InputError("A figure's size is 160 to 5,000 pixels of 1/96 inch, at 10 to 2,400 dpi.")
    _validate_pixel_count(suffix, width, height if size else 0, dpi)
    snapshot, inner_width = view.state.get_snapshot(), width - 2 * _MARGIN
    caption = format_caption(snapshot, view)
    footer_span = Span(truncate_label(caption, _MAX_CAPTION_LENGTH), "muted")
    footer = nodes.build_text([footer_span], theme.SMALL_FONT_SIZE - 1)

    def compute_content_height(settings: str) -> float:
        margins = nodes.build_column([nodes.build_heading(view.title, settings), footer], 2 * _GAP)
        return height - 2 * _MARGIN - titled * measure_heights([(margins, inner_width)])[0]

    clone = provenance.clone_view(view, view.state)
    layout = build_view_layout(clone, inner_width, compute_content_height(""))
    if size:  # The settings may wrap.
        layout = replace(layout, height=compute_content_height(layout.settings))
    has_plot = any(isinstance(item, Plot) for row in layout.rows for item in row)
    max_height = layout.height if size else 1.4 * layout.height if has_plot else _MAX_TABLE_HEIGHT
    body = build_content_node(layout, max_height)
    if titled:
        heading = nodes.build_heading(layout.title, layout.settings)
        body = nodes.build_column([heading, body, footer], _GAP)
    if suffix == "png" and not size:
        [body_height] = measure_heights([(body, inner_width)])
        _validate_pixel_count(suffix, width, body_height + 2 * _MARGIN, dpi)
    document = {
        "mode": "figure",
        "page": {"width": width, "height": height if size else 0, "margin": _MARGIN},
        "body": body,
        "title": view.title,
        "description": f"{caption}. Selection: {str(snapshot.where)!a}. "
        f"Data: {snapshot.engine.fingerprint}.",
    }
    return compile_document(document, suffix, dpi)


def save_view(
    view: View,
    path: str | Path,
    size: tuple[float, float] | None = None,
    dpi: float = 300,
    titled: bool = True,
) -> Path:
    """Write `render_figure` to `path`, in the format of its suffix."""
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in FIGURE_FORMATS:
        raise InputError(f"{path}: end a figure's name in .png, .svg or .pdf.")
    target = validate_output_file(path, view.state.data)
    return write_bytes(target, render_figure(view, suffix, size, dpi, titled))


def _validate_pixel_count(suffix: str, width: float, height: float, dpi: float) -> None:
    if suffix == "png" and width * height * (dpi / PIXELS_PER_INCH) ** 2 > _MAX_PNG_PIXELS:
        raise InputError("That PNG would be too large. Lower the dpi, or save an SVG or PDF.")
