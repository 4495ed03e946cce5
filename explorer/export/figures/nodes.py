"""Builds the JSON nodes that document.typ lays out. Sizes are in CSS pixels."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from explorer.core.formatting import format_count
from explorer.plotting import theme
from explorer.plotting.mpl.artists import to_printable
from explorer.plotting.style import get_legend_entries
from explorer.plotting.ticks import truncate_label
from explorer.views.content import Plot, Span, Table, Text, to_spans

type Node = dict[str, Any]

_TONE_COLOURS = {
    "muted": theme.MUTED,
    "better": theme.BETTER,
    "worse": theme.WORSE,
    "error": theme.ERROR,
    "highlight": theme.HIGHLIGHT,
}
_MIN_ROW_HEIGHT = 15
_MAX_TITLE_LENGTH = 160


def build_span(span: Span, size: float = theme.FONT_SIZE) -> Node:
    return {
        "text": re.sub(r"\s+", " ", to_printable(span.text)),
        "size": size,
        "colour": _TONE_COLOURS.get(span.tone, theme.INK),
        "bold": span.tone not in ("plain", "muted"),
        "swatch": span.swatch,
    }


def build_note(text: str) -> Node:
    return build_span(Span(text, "muted"), theme.SMALL_FONT_SIZE)


def build_text(paragraphs: Sequence[Text], size: float = theme.FONT_SIZE, gap: float = 2) -> Node:
    spans = [[build_span(span, size) for span in to_spans(text)] for text in paragraphs]
    return {"kind": "text", "paragraphs": spans, "gap": gap}


def build_heading(title: str, detail: str = "", size: float = 14) -> Node:
    spans = [
        build_span(Span(title, "strong"), size),
        build_span(Span(truncate_label(detail, _MAX_TITLE_LENGTH), "muted")) | {"indent": 10},
    ]
    spans = [span for span in spans if span["text"]]
    return {"kind": "text", "paragraphs": [spans] if spans else [], "gap": 0}


def build_legend(plot: Plot) -> Node:
    """Return the title of `plot`, followed by its legend."""
    entries = [
        vars(entry) | {"label": build_note(entry.label), "end": build_note(entry.end)}
        for entry in get_legend_entries(plot.element)
    ]
    title = build_span(Span(truncate_label(plot.title, _MAX_TITLE_LENGTH), "strong"))
    return {"kind": "legend", "title": title, "entries": entries, "note": build_note("")}


def build_table(table: Table, max_height: float | None = None) -> Node:
    """Rows beyond `max_height` are omitted and counted. Without it, the table spans pages."""
    rows = table.rows[: max(int(max_height // _MIN_ROW_HEIGHT), 1) if max_height else None]
    omitted_counts = [len(table.rows) - count for count in range(len(rows) + 1) if max_height]
    return {
        "kind": "table",
        "title": build_span(Span(table.title, "strong")),
        "header": [[build_note(heading)] for heading in table.header],
        "rows": [build_text(row)["paragraphs"] for row in rows],
        "row_count": len(table.rows),
        "notes": [build_note(f"and {format_count(count, 'more row')}") for count in omitted_counts],
        "text_columns": table.text_columns,
        "max_height": max_height,
    }


def build_column(children: Iterable[Node], gap: float) -> Node:
    return {"kind": "column", "children": list(children), "gap": gap}


def build_row(children: Iterable[Node], widths: Sequence[float], gap: float) -> Node:
    return {"kind": "row", "children": list(children), "widths": widths, "gap": gap}


def split_width(weights: Sequence[float], width: float, gap: float) -> list[float]:
    """Return widths in proportion to `weights`, which fill `width` if they are `gap` apart."""
    return [(width - gap * (len(weights) - 1)) * weight / sum(weights) for weight in weights]
