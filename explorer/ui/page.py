"""One display of the app: the header, and the tabs with their cards."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any
from urllib.parse import parse_qsl

from explorer.core.errors import InputError
from explorer.core.parsing import parse_selection
from explorer.state import State
from explorer.ui import header
from explorer.ui.browser import BrowserBridge
from explorer.ui.components.box import Box, create_column, create_root, create_row
from explorer.ui.components.card import Card
from explorer.ui.export_menu import ExportMenu
from explorer.ui.link import PageLink
from explorer.ui.session_monitor import SessionMonitor
from explorer.ui.update_scheduler import UpdateScheduler
from explorer.views.base import (
    GridPosition,
    View,
    get_position_sort_key,
    get_view_types,
    watch_weakly,
)

# How long a new page or tab blocks, so that its cards are sent to the browser already filled.
INITIAL_RENDER_TIMEOUT_SECONDS = 0.6
_TAB_RENDER_TIMEOUT_SECONDS = 0.25
_MIN_ROW_WIDTH = 950
"""In CSS pixels. The cards of a narrower row wrap, as they do beside JupyterLab's file browser."""
_NOTEBOOK_HEIGHT = "clamp(720px, 100vh - 140px, 900px)"  # JupyterLab's toolbars take 140 px
# Unlike `display: none`, this preserves a hidden tab's layout, so reopening it needs no redraw.
_TAB_CSS = """
:host { position: absolute; inset: 0; display: flex; flex-direction: column; gap: 8px;
  padding: 8px; overflow-y: auto }
:host(.inactive) { visibility: hidden; content-visibility: hidden }
"""

type _GridCell = tuple[GridPosition, type[View]]


class Page:
    """The layout of the app. A tab is built when first opened, and computes only while open.

    `owns_window` is True on a server, where the page fills the window and controls the URL.
    `query` is the parsed query of a link, to which the state is set first.
    """

    def __init__(
        self, state: State, owns_window: bool, query: Mapping[str, str] | None = None
    ) -> None:
        self._link = PageLink(state, get_view_types(state.data, include_app_only=True))
        if query:
            self._link.restore_from_query(query)
            state.clear_history()
        self.state, self.scheduler = state, UpdateScheduler(state)
        self._cells_by_tab = _group_cells_by_tab(state)
        self._navigation_count, self._is_url_update_scheduled = 0, False
        self._cards_by_tab: dict[str, list[Card]] = {}
        self._containers = {tab: Box(stylesheets=[_TAB_CSS]) for tab in self._cells_by_tab}
        self._count_text, self._is_counting = "", False
        self._typed_where: str | None = None
        """Text typed in the selection input, which stays there if it is invalid."""
        self.browser = BrowserBridge(
            self._defer_handler(self._on_key),
            self._defer_handler(self._on_navigation),
            owns_page=owns_window,
        )
        self._export_menu = ExportMenu(state, self.browser, self.scheduler)
        self._header = header.Header(
            state,
            list(self._cells_by_tab),
            self._defer_handler(self._on_header_edit),
            self._defer_handler(self._on_header_action),
        )
        body = create_column(*self._containers.values(), position="relative")
        self.panel = create_root(
            create_column(self._header.panel, body, self.browser, SessionMonitor(self.scheduler)),
            sizing_mode="stretch_both" if owns_window else "stretch_width",
            styles={
                "background": "#f3f5f7",
                "height": "100vh" if owns_window else _NOTEBOOK_HEIGHT,
            },
        )
        self._open_tab(INITIAL_RENDER_TIMEOUT_SECONDS)
        self._on_state_change()
        names = [name for name in state.param if name not in ("view_settings", "zoom")]
        watch_weakly(state, self._on_state_change, names)
        if owns_window:
            self._update_url()
            watch_weakly(state, self._schedule_url_update, state.param)
        self.scheduler.root = self.panel

    @property
    def cards(self) -> list[Card]:
        """The cards on the open tab."""
        return self._cards_by_tab.get(self.state.tab, [])

    def _defer_handler(self, handler: Callable[..., None]) -> Callable[..., None]:
        """Wrap `handler` so that it runs under the document lock."""
        return lambda *arguments: self.scheduler.schedule_callback(partial(handler, *arguments))

    def _open_tab(self, timeout: float) -> None:
        """Show `state.tab`. If it is new, block for up to `timeout` seconds for its results."""
        if self.state.tab not in self._cells_by_tab:
            self.state.tab = next(iter(self._cells_by_tab))
        tab = self.state.tab
        if tab in self._cards_by_tab:
            self.scheduler.show_cards(self.cards)
        else:
            self._cards_by_tab[tab] = []
            cells_by_row = groupby(self._cells_by_tab[tab], lambda cell: cell[0].row)
            rows = [self._build_row(tab, list(cells)) for _, cells in cells_by_row]
            self.scheduler.show_cards(self.cards, timeout)
            self._containers[tab].objects = rows
        for name, container in self._containers.items():
            container.css_classes = [] if name == tab else ["inactive"]
        bindings = self._get_key_bindings()
        self._header.show_menus(self._export_menu.build_menu(self.cards), bindings)
        self.browser.keys = [*bindings, *"123456789"]
        self.browser.focus_targets = {
            key: action.removeprefix("focus:")
            for key, (action, _) in bindings.items()
            if action.startswith("focus:")
        }

    def _build_row(self, tab: str, cells: list[_GridCell]) -> Box:
        height = max(position.height for position, _ in cells)
        total_weight = sum(position.weight for position, _ in cells)
        panels = []
        for position, view_type in cells:
            card = self.scheduler.create_card(view_type(self.state), position.weight)
            card.panel.styles = card.panel.styles | {
                "min-width": f"min(100%, {_MIN_ROW_WIDTH * position.weight / total_weight:.0f}px)",
                "min-height": f"{height}px",
                "height": "auto",
                "contain": "size",
            }
            self._cards_by_tab[tab].append(card)
            panels.append(card.panel)
        return create_row(
            *panels, weight=height, gap="8px", flex_wrap="wrap", min_height="min-content"
        )

    def _get_key_bindings(self) -> dict[str, tuple[str, str]]:
        bindings = {key: binding for card in self.cards for key, binding in card.view.keys.items()}
        return bindings | header.KEY_BINDINGS

    def _on_state_change(self, *events: Any) -> None:
        changed = {event.name for event in events}
        if "data_changed" in changed:
            self._update_view_types()
        if "tab" in changed:
            self._open_tab(_TAB_RENDER_TIMEOUT_SECONDS)
        elif changed & {"model", "data_changed"}:
            menu = self._export_menu.build_menu(self.cards)
            self._header.show_menus(menu, self._get_key_bindings())
        if changed & {"where", "tab"}:
            self._typed_where = None
        self._update_header()
        self._update_selection_count()

    def _update_view_types(self) -> None:
        """Rebuild each tab whose views have changed, as when a second model is derived."""
        for tab, cells in _group_cells_by_tab(self.state).items():
            if cells != self._cells_by_tab.get(tab, cells):
                self._link = PageLink(
                    self.state, get_view_types(self.state.data, include_app_only=True)
                )
                self._cells_by_tab[tab] = cells
                self._cards_by_tab.pop(tab, None)
        if self.state.tab not in self._cards_by_tab:
            self._open_tab(_TAB_RENDER_TIMEOUT_SECONDS)

    def _schedule_url_update(self, *events: Any) -> None:
        """Defer the update, so that a gesture that sets several values is one history entry."""
        if not self._is_url_update_scheduled:
            self._is_url_update_scheduled = True
            self.scheduler.schedule_callback(self._update_url)

    def _update_url(self) -> None:
        self._is_url_update_scheduled = False
        if not self.state.is_dragging:
            self.browser.location = [self._link.to_query_string(), self._navigation_count]

    def _on_navigation(self, message: dict[str, Any]) -> None:
        """Handle the browser's Back and Forward buttons."""
        self._navigation_count = int(message["navigation_count"])
        self._link.restore_from_query(dict(parse_qsl(str(message["query"]))))
        self._schedule_url_update()

    def _update_header(self) -> None:
        self._header.show_state(self._count_text, self._typed_where)

    def _update_selection_count(self) -> None:
        """Count the selection in the background, and again if the state changes meanwhile."""
        if self._is_counting:
            return
        self._is_counting, snapshot = True, self.state.get_snapshot()

        def on_done(future: Future[str]) -> None:
            self._is_counting = False
            self._count_text = "" if future.exception() else future.result()
            if snapshot is self.state.get_snapshot():
                self._update_header()
            else:
                self._update_selection_count()

        count_selection = partial(header.format_selection_count, snapshot)
        self.scheduler.run_in_background(count_selection, on_done, blocks_idle=True)

    def _on_key(self, key: str) -> None:
        tabs = list(self._cells_by_tab)
        if key in header.KEY_BINDINGS:
            self._on_header_action(header.KEY_BINDINGS[key][0])
        elif key.isdecimal() and 0 < int(key) <= len(tabs):
            self.state.tab = tabs[int(key) - 1]
        for card in self.cards:
            if key in card.view.keys:
                card.run_action(card.view.keys[key][0])

    def _on_header_edit(self, name: str, value: str) -> None:
        with self._report_input_errors():
            if name == "where":
                self._typed_where = value
                self.state.set_selection(value)
            else:
                setattr(self.state, name, value)

    def _on_header_action(self, action: str) -> None:
        with self._report_input_errors():
            self._handle_action(action)

    @contextmanager
    def _report_input_errors(self) -> Iterator[None]:
        self.state.message = ""
        try:
            yield
        except InputError as error:
            self.state.message = str(error)

    def _handle_action(self, action: str) -> None:
        state = self.state
        command, _, argument = action.partition(":")
        if command == "tab":
            state.tab = argument
        elif command == "export":
            self._export_menu.start_export(argument)
        elif command == "remove":
            removed = state.get_snapshot().engine.resolve_selection(parse_selection(argument))
            state.set_selection(
                state.selection.filter_clauses(lambda clause: clause not in removed.clauses)
            )
        elif command in ("undo", "redo", "clear"):
            self._typed_where = None
            getattr(state, command)()
            self._update_header()


def _group_cells_by_tab(state: State) -> dict[str, list[_GridCell]]:
    cells = [
        (position, view_type)
        for view_type in get_view_types(state.data, include_app_only=True)
        for position in view_type.positions
    ]
    cells.sort(key=lambda cell: get_position_sort_key(cell[0]))
    return {tab: list(group) for tab, group in groupby(cells, lambda cell: cell[0].tab)}
