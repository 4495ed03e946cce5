"""The page header: the dataset name, tabs, menus and selection bar."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from explorer.analysis.selection_labels import build_clause_labels
from explorer.core.formatting import format_count, format_percent
from explorer.core.presets import WEST_AFRICAN_NOTE
from explorer.dataset import Dataset
from explorer.state import State, StateSnapshot
from explorer.ui.components.box import Box
from explorer.ui.components.design import BareDesign
from explorer.ui.components.dropdown import Dropdown
from explorer.ui.components.markup import Markup
from explorer.ui.controls.bar import ControlBar
from explorer.views.common.html import Html, join_html, tag
from explorer.views.controls import Button, Choice, Entry

KEY_BINDINGS = {
    "/": ("focus:where", "Type a selection"),
    "Ctrl+Z": ("undo", "Undo"),
    "Ctrl+Shift+Z": ("redo", "Redo"),
    "Escape": ("clear", "Clear the selection"),
}
"""The (action, description) of each key that works on every tab."""
_STYLESHEET = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
_SELECTION_HINT = "Click a matrix cell, drag across the histogram, or box the scatter."
_SELECTION_PLACEHOLDER = "Type a selection, such as: not correct"
_MAX_INLINE_LABEL_LENGTH = 12
_KEY_LABELS = {
    "ArrowLeft": "←",
    "ArrowRight": "→",
    "ArrowUp": "↑",
    "ArrowDown": "↓",
    "Escape": "Esc",
}


@dataclass(frozen=True)
class Menu:
    """A dropdown menu. `sections` maps each heading to its (label, action) entries."""

    label: str
    sections: Mapping[str, Sequence[tuple[str, str]]]


class Header:
    """The two bars above the tabs' content. header.css lays them out by CSS class.

    `on_edit` receives the name and new value of a State parameter, and `on_action` an action.
    """

    def __init__(
        self,
        state: State,
        tabs: Sequence[str],
        on_edit: Callable[[str, Any], None],
        on_action: Callable[[str], None],
    ) -> None:
        self._state, self._tab_names = state, tabs

        def create_markup(kind: str) -> Markup:
            return Markup(on_action, kind=kind, sizing_mode=None, **_get_style_params(kind))

        def create_control_bar(kind: str) -> ControlBar:
            bar = ControlBar(state.param.__getitem__, on_edit, on_action)
            bar.panel.param.update(styles={}, **_get_style_params(kind))
            return bar

        def create_dropdown(label: str, *objects: Any) -> Dropdown:
            params = {"design": BareDesign, "margin": 0} | _get_style_params("dropdown")
            return Dropdown(label=label, objects=list(objects), **params)

        self._title, self._tabs, self._chips, self._count, self._message = map(
            create_markup, ("dataset", "tabs", "chips", "count", "alert")
        )
        self._notes, self._exports, self._shortcuts = map(create_markup, ["items"] * 3)
        self._model, self._palette, self._where, self._history = map(
            create_control_bar, ("model", "palette", "where", "history")
        )
        palettes = {name: name.capitalize() for name in state.param.palette.objects}
        self._palette.show([Choice("palette", "Class colours", palettes, state.palette)])
        self._notes_menu = create_dropdown("", self._notes)
        self._export_menu = create_dropdown("Export", self._exports)
        options_menu = create_dropdown("Options", self._palette.panel, self._shortcuts)
        menus = self._notes_menu, self._export_menu, options_menu
        selection = self._chips, self._count, self._where.panel, self._history.panel
        self.panel = _create_box(
            "header",
            _create_box("navigation-bar", self._title, self._model.panel, self._tabs, *menus),
            _create_box("selection-bar", *selection),
            self._message,
        )

    def show_menus(self, export_menu: Menu, key_bindings: Mapping[str, tuple[str, str]]) -> None:
        self._export_menu.label = export_menu.label
        self._exports.html = _render_menu_items(export_menu)
        self._shortcuts.html = _render_shortcuts(key_bindings)

    def show_state(self, count_text: str, typed_where: str | None) -> None:
        """Display the state. Unless it is None, `typed_where` is shown instead of `state.where`."""
        state, data = self._state, self._state.data
        badge = tag("span", "Synthetic data", class_="badge") if data.synthetic else ""
        self._title.html = join_html(tag("h1", data.name, title=data.name), badge)
        models = Choice("model", "Model", {name: name for name in data.models}, state.model)
        self._model.show([models] if data.models != [data.name] else [])
        self._tabs.html = _render_tabs(self._tab_names, state.tab)
        self._show_notes(data)
        self._chips.html = _render_chips(state.get_snapshot())
        self._count.html = tag("span", count_text, class_="strong", role="status")
        where = state.where if typed_where is None else typed_where
        self._where.show([Entry("where", "", where, _SELECTION_PLACEHOLDER)])
        self._history.show(
            [
                Button("Undo", "undo", state.can_undo),
                Button("Redo", "redo", state.can_redo),
                Button("Clear", "clear", bool(state.where)),
            ]
        )
        self._message.html = _render_message(state.message) if state.message else ""

    def _show_notes(self, data: Dataset) -> None:
        notes = data.notes
        is_warning = notes != [WEST_AFRICAN_NOTE]
        if not is_warning:
            label = "Class names assumed"
        elif skipped_count := sum(map(len, data.skipped.values())):
            label = f"{format_count(skipped_count, 'tile')} left out"
        else:
            label = format_count(len(notes), "note")
        self._notes.html = join_html(*(tag("p", note) for note in notes))
        css_classes = ["dropdown", "notes", *["warning"] * is_warning]
        self._notes_menu.param.update(label=label, visible=bool(notes), css_classes=css_classes)


def _get_style_params(kind: str) -> dict[str, Any]:
    return {"css_classes": [kind], "stylesheets": [_STYLESHEET]}


def _create_box(kind: str, *children: Any) -> Box:
    return Box(objects=list(children), **_get_style_params(kind))


def format_selection_count(snapshot: StateSnapshot) -> str:
    """Return the size of the selection, such as "1,200 pixels in 3 tiles (4.5%)"."""
    engine = snapshot.engine
    tile_counts = engine.count(["tile"], snapshot.where)
    count, total = int(tile_counts.sum()), int(engine.label_counts.evaluated.sum())
    text = format_count(count, engine.schema.unit)
    if engine.schema.spatial:
        text += f" in {format_count(int((tile_counts > 0).sum()), 'tile')}"
    return f"{text} ({format_percent(count / total, 1)} of all)" if snapshot.where else text


def _render_tabs(tabs: Sequence[str], open_tab: str) -> Html:
    buttons = (
        tag(
            "button",
            tab,
            role="tab",
            data_act=f"tab:{tab}",
            aria_selected=str(tab == open_tab).lower(),
        )
        for tab in tabs
    )
    return tag("nav", *buttons, role="tablist")


def _render_chips(snapshot: StateSnapshot) -> Html:
    chips = [
        tag(
            "button",
            tag("span", label),
            class_="chip focus" if snapshot.engine.get_focus(clauses) else "chip",
            data_act=f"remove:{clauses}",
            aria_label=f"Remove {label}",
            title=f"Remove {str(clauses)[:200]}",
        )
        for label, clauses in build_clause_labels(snapshot.engine, snapshot.where)
    ]
    return join_html(*chips or [tag("span", _SELECTION_HINT, class_="muted")])


def _render_message(message: str) -> Html:
    dismiss_button = tag("button", "×", data_act="dismiss", aria_label="Dismiss")
    return tag("div", tag("span", message), dismiss_button, class_="message", role="alert")


def _render_shortcuts(key_bindings: Mapping[str, tuple[str, str]]) -> Html:
    shortcuts = {"1 to 9": "Go to a tab"} | {
        _KEY_LABELS.get(key, key): description for key, (_, description) in key_bindings.items()
    }
    rows = (tag("p", tag("kbd", key), description) for key, description in shortcuts.items())
    return join_html(tag("h3", "Keys on this tab"), *rows)


def _render_menu_items(menu: Menu) -> Html:
    items = []
    for heading, entries in menu.sections.items():
        buttons = [tag("button", label, data_act=action) for label, action in entries]
        if all(len(label) <= _MAX_INLINE_LABEL_LENGTH for label, _ in entries):
            items.append(tag("div", tag("span", heading), *buttons, class_="line"))
        else:
            items += [tag("h3", heading), *buttons]
    return join_html(*items)
