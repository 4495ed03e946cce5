"""The body of a card: the plots, tables and text that a view draws."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from explorer.plotting.style import get_legend_entries
from explorer.ui.components.box import create_column, create_row, get_flex_styles
from explorer.ui.components.markup import Markup
from explorer.ui.plots.gestures import GestureHandler
from explorer.ui.plots.pane import PlotPane, get_pane_key
from explorer.ui.plots.ranges import TileZoom
from explorer.views.common.html import (
    render_caption_html,
    render_paragraphs_html,
    render_table_html,
    render_text_html,
    tag,
)
from explorer.views.content import Item, Plot, Span, Text, TextBlock

# A caption renders asynchronously. A plot shown before it would be drawn again at a new size.
_HIDE_UNTIL_CAPTION_CSS = ":not([data-shown]) + .bk-Figure { display: none }"


class CardBody:
    """Displays rows of items, and rebuilds its components only if their structure changes."""

    def __init__(self, on_gesture: GestureHandler, on_action: Callable[[str], None]) -> None:
        self._on_gesture, self._on_action = on_gesture, on_action
        self._slots: list[_Slot] = []
        self._structure: object = None
        self.panel = create_column(gap="4px")

    def show_items(self, rows: list[list[Item]], zoom: TileZoom | None) -> None:
        structure = [[(_get_slot_key(item), item.weight) for item in items] for items in rows]
        panels = self._build_rows(rows) if structure != self._structure else None
        self._structure = structure
        for slot, item in zip(self._slots, chain(*rows), strict=True):
            slot.show_item(item, zoom)
        if panels is not None:
            self.panel.objects = panels

    def set_zoom(self, zoom: TileZoom | None) -> None:
        for slot in self._slots:
            if slot.pane:
                slot.pane.set_zoom(zoom)

    def show_readout(self, plot_name: str, text: Text) -> None:
        for slot in self._slots:
            if slot.pane and slot.pane.figure.name == plot_name:
                slot.show_readout(text)

    def _build_rows(self, rows: list[list[Item]]) -> list[Any]:
        self._slots, panels = [], []
        first_tile_pane: PlotPane | None = None
        for items in rows:
            children = []
            for item in items:
                pane = None
                if isinstance(item, Plot) and item.zoom == "tile":
                    pane = PlotPane(item, self._on_gesture, first_tile_pane)
                    first_tile_pane = first_tile_pane or pane
                elif isinstance(item, Plot):
                    pane = PlotPane(item, self._on_gesture)
                self._slots.append(_Slot(item, pane, self._on_action, fills_row=len(items) == 1))
                children.append(self._slots[-1].panel)
            if len(children) == 1:
                panels += children
            else:
                weight = max(item.weight for item in items)
                panels.append(create_row(*children, weight=weight, gap="10px"))
        return panels


class _Slot:
    """The components that display one item. `pane` is None unless it is a Plot."""

    def __init__(
        self, item: Item, pane: PlotPane | None, on_action: Callable[[str], None], fills_row: bool
    ) -> None:
        self.pane = pane
        self.panel: Any
        if pane:
            # Plots with shared ranges need equal sizes, so their captions have a fixed height.
            kind = "level" if getattr(item, "zoom", None) == "tile" else ""
            self._markup = Markup(on_action, kind=kind, styles={"flex": "0 0 auto"})
            pane.figure.styles = get_flex_styles()
            children = [self._markup, pane.figure]
            if isinstance(item, Plot) and item.readout:
                self._readout, self._placeholder = Markup(styles={"flex": "0 0 auto"}), item.readout
                self.show_readout("")
                children.append(self._readout)
            self.panel = create_column(*children, weight=item.weight)
            self.panel.stylesheets = [*self.panel.stylesheets, _HIDE_UNTIL_CAPTION_CSS]
        elif isinstance(item, TextBlock) and fills_row:
            self.panel = self._markup = Markup(on_action)
        else:
            self._markup = Markup(on_action, sizing_mode="stretch_both", styles=get_flex_styles())
            self.panel = create_column(self._markup, weight=item.weight, position="relative")

    def show_readout(self, text: Text) -> None:
        content = render_text_html(text or Span(self._placeholder, "muted"))
        self._readout.html = tag("div", content, class_="readout")

    def show_item(self, item: Item, zoom: TileZoom | None) -> None:
        if isinstance(item, Plot):
            assert self.pane
            self.pane.update(item, zoom)
            self._markup.html = render_caption_html(item.title, get_legend_entries(item.element))
        elif isinstance(item, TextBlock):
            self._markup.html = render_paragraphs_html(item)
        else:
            self._markup.html = render_table_html(item)


def _get_slot_key(item: Item) -> object:
    return get_pane_key(item) if isinstance(item, Plot) else type(item)
