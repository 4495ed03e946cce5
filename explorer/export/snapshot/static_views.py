"""The views that a snapshot shows for the saved selection only."""

from collections.abc import Iterator
from dataclasses import replace

from explorer.core.errors import InputError, SourceChangedError
from explorer.export.figures.captions import format_settings
from explorer.export.provenance import strip_input_directories
from explorer.export.snapshot.embedding import (
    FULL_WIDTH,
    HALF_WIDTH,
    render_caption,
    render_card,
    render_figure,
    render_notice,
)
from explorer.plotting.rendering import get_plot_options
from explorer.plotting.ticks import CHARACTER_WIDTH
from explorer.state import State
from explorer.views.base import View, get_view_types
from explorer.views.common.html import (
    Html,
    join_html,
    render_paragraphs_html,
    render_table_html,
    tag,
)
from explorer.views.content import Item, Plot, Table, Text, TextBlock, to_rows, to_spans

type Rows = list[list[Item]]

STATIC_VIEW_SIZES = {
    "scatter": (HALF_WIDTH, 380, 0),
    "scores": (HALF_WIDTH, 300, 14),
    "findings": (FULL_WIDTH, 340, 0),
    "compare": (FULL_WIDTH, 340, 44),
    "map": (FULL_WIDTH, 620, 0),
}
"""The width, the base height and the height for each class, by slug."""
_MAX_LEGIBLE_CLASSES = 24
_TEXT_ROW_HEIGHT, _CAPTION_HEIGHT, _AXIS_SIZE = 38, 20, 48


def render_static_views(state: State, max_bytes: float) -> Html:
    """Return a card for each applicable view. One that would exceed `max_bytes` has a notice."""
    view_types = {view_type.slug: view_type for view_type in get_view_types(state.data)}
    class_count = min(len(state.data.legend), _MAX_LEGIBLE_CLASSES)
    cards = []
    for slug, (width, base_height, class_height) in STATIC_VIEW_SIZES.items():
        if slug not in view_types:
            continue
        view = view_types[slug](state)
        try:
            content, settings = _render_view(view, width, base_height + class_count * class_height)
        except SourceChangedError:
            raise
        except InputError as error:
            content, settings = render_notice(strip_input_directories(str(error), state.data)), []
        if (size := len(content.encode(errors="replace"))) > max_bytes:
            content, size = render_notice("Too large for this snapshot."), 0
        max_bytes -= size
        hint = " · ".join(filter(None, [*settings, "As saved"]))
        css_class = "half" if width == HALF_WIDTH else "whole"
        cards.append(render_card(view.title, hint, content, id=f"saved-{slug}", class_=css_class))
    notice = "Below: the selection as it was saved. These views do not follow your clicks."
    return join_html(tag("p", notice, class_="whole divider"), *cards)


def _render_view(view: View, width: int, height: int) -> tuple[Html, list[str]]:
    """Return the content and the settings of `view`."""
    # An export doubles an image's resolution, at which a map would exceed the default size limit.
    snapshot, view.is_export = view.state.get_snapshot(), view.slug != "map"
    result = view.compute(snapshot)
    if view.depends_on_size:
        view.sizes = dict(_estimate_plot_sizes(to_rows(view.draw(result)), width, height))
        result = view.compute(snapshot)
    rows = to_rows(view.draw(result))
    style = f"min-height:{height}px" if any(map(_get_row_weight, rows)) else None
    content = tag(
        "div", *(_render_row(row, view.state) for row in rows), class_="body", style=style
    )
    return content, list(format_settings(view, snapshot, result))


def _get_row_weight(row: list[Item]) -> float:
    """Return the relative height of `row`, or 0 if it is text that takes its natural height."""
    is_text = len(row) == 1 and isinstance(row[0], TextBlock)
    return 0 if is_text else max(item.weight for item in row)


def _estimate_plot_sizes(
    rows: Rows, width: int, height: int
) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the name of each plot and its size inside the axes, which no browser has measured."""
    weights = list(map(_get_row_weight, rows))
    shared_height = height - _TEXT_ROW_HEIGHT * weights.count(0)
    for row, weight in zip(rows, weights, strict=True):
        for plot in (item for item in row if isinstance(item, Plot)):
            ticks = get_plot_options(plot.element).get("yticks")
            labels = [label for _, label in ticks] if isinstance(ticks, list) else []
            label_length = max(map(len, "\n".join(labels).split("\n")))
            outer_width = width * plot.weight / sum(item.weight for item in row)
            inner_width = outer_width - _AXIS_SIZE - CHARACTER_WIDTH * label_length
            inner_height = shared_height * weight / sum(weights) - _AXIS_SIZE - _CAPTION_HEIGHT
            yield plot.name, (max(round(inner_width), 60), max(round(inner_height), 60))


def _render_row(row: list[Item], state: State) -> Html:
    if not (weight := _get_row_weight(row)):
        return _render_item(row[0], state)
    items = (
        tag("div", _render_item(item, state), class_="item", style=f"flex-grow:{item.weight}")
        for item in row
    )
    return tag("div", *items, class_="row", style=f"flex-grow:{weight}")


def _render_item(item: Item, state: State) -> Html:
    def sanitize_text(text: Text) -> Text:
        return [
            replace(span, text=strip_input_directories(span.text, state.data), action=None)
            for span in to_spans(text)
        ]

    if isinstance(item, TextBlock):
        return render_paragraphs_html(TextBlock(list(map(sanitize_text, item.paragraphs))))
    if isinstance(item, Table):
        rows = [list(map(sanitize_text, row)) for row in item.rows]
        return render_table_html(replace(item, rows=rows, actions=None))
    return join_html(render_caption(item.element, item.title), render_figure(item.element))
