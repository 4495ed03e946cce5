"""Renders tables, text and legends as HTML. All text is escaped here."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.views.content import Span, Table, Text, TextBlock, to_spans

_THEME_NAMES = (
    "ink",
    "muted",
    "faint",
    "rule",
    "paper",
    "accent",
    "highlight",
    "error",
    "worse",
    "better",
    "font",
)
_MAX_FITTED_ROWS = 16
_VARIABLES = "".join(f"--{name}:{getattr(theme, name.upper())};" for name in _THEME_NAMES)
_RULES = Path(__file__).with_name("markup.css").read_text(encoding="utf-8")
THEME_VARIABLES = f":host, :root {{{_VARIABLES}}}"
STYLE = f"{THEME_VARIABLES}\n{_RULES}"


class Html(str):
    """A string of HTML, which is not escaped again."""


def tag(name: str, *children: object, **attributes: object) -> Html:
    """Return an element, escaping `children` other than Html. `data_act` becomes `data-act`."""
    attribute_text = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape("" if value is True else str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{attribute_text}>{join_html(*children)}</{name}>")


def join_html(*children: object) -> Html:
    """Concatenate `children`, escaping those that are not Html."""
    parts = (child if isinstance(child, Html) else escape(str(child)) for child in children)
    return Html("".join(parts))


def render_text_html(text: Text) -> Html:
    return join_html(*map(_render_span, to_spans(text)))


def _render_span(span: Span) -> Html:
    swatch = [tag("i", class_="swatch box", style=f"--c:{span.swatch}")] if span.swatch else []
    if span.action:
        return tag("button", *swatch, span.text, class_=f"link {span.tone}", data_act=span.action)
    if span.tone == "plain":
        return join_html(*swatch, span.text)
    return tag("span", *swatch, span.text, class_=span.tone)


def render_paragraphs_html(prose: TextBlock) -> Html:
    heights = {"height": prose.lines, "--when-low": prose.max_lines_in_short_window}
    style = ";".join(f"{name}:{17 * lines}px" for name, lines in heights.items() if lines)
    paragraphs = (tag("p", render_text_html(text)) for text in prose.paragraphs)
    return tag("div", *paragraphs, class_="prose", style=style or None)


def render_table_html(table: Table) -> Html:
    def render_cells(name: str, texts: Sequence[Text]) -> list[Html]:
        return [
            tag(name, render_text_html(text), class_="text" if index < table.text_columns else None)
            for index, text in enumerate(texts)
        ]

    rows = [
        tag(
            "tr",
            *render_cells("td", row),
            class_="chosen" if index == table.selected_row else None,
            data_act=(action := table.actions[index] if table.actions else None),
            tabindex=0 if action else None,
        )
        for index, row in enumerate(table.rows)
    ]
    head = tag("thead", tag("tr", *render_cells("th", table.header)))
    body = tag("div", tag("table", head, tag("tbody", *rows)), class_="scroll")
    caption = render_caption_html(table.title, ())
    if len(rows) > _MAX_FITTED_ROWS:
        return tag("div", caption, body, class_="table")
    lines = f"--lines:{len(rows) + 1 + bool(table.title)}"
    return tag("div", caption, body, class_="table fitted", style=lines)


def render_caption_html(title: str, key: Sequence[LegendEntry]) -> Html:
    heading = [tag("h3", title, title=title)] if title else []
    return (
        tag("div", *heading, *map(_render_legend_entry, key), class_="caption")
        if title or key
        else Html()
    )


def _render_legend_entry(entry: LegendEntry) -> Html:
    if isinstance(entry.colour, str):
        border = " bordered" * (entry.colour == theme.TRUE_POSITIVE)  # nearly the card's colour
        swatch = tag("i", class_=f"swatch {entry.shape}{border}", style=f"--c:{entry.colour}")
        return tag("span", swatch, entry.label, class_="entry")
    gradient = f"background:linear-gradient(90deg,{','.join(entry.colour)})"
    swatch = tag("i", class_="swatch ramp", style=gradient)
    return tag("span", entry.label, swatch, entry.end, class_="entry")
