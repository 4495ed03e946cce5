"""One view on the page: its heading, its controls and its content."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import param

from explorer.core.errors import InputError
from explorer.core.limits import MAX_UPLOAD_BYTES
from explorer.plotting import theme
from explorer.ui.components.box import create_column, create_row, get_flex_styles
from explorer.ui.components.card_body import CardBody
from explorer.ui.components.markup import Markup
from explorer.ui.controls.bar import ControlBar
from explorer.views.base import View
from explorer.views.common.html import join_html, tag
from explorer.views.content import Text, to_rows
from explorer.views.controls import Choice, Control

_CARD_STYLES = {
    "background": theme.PAPER,
    "border": f"1px solid {theme.RULE}",
    "border-radius": "8px",
    "padding": "8px 12px",
    "overflow": "hidden",
}
_HINT_CHARACTER_WIDTH, _MIN_HINT_WIDTH, _MAX_HINT_WIDTH = 5.9, 60, 120
# A leading button group stays beside the title when the other controls wrap.
_UNGROUPED_CSS = ":host(.ungrouped) { display: contents }"
_last_sizes: dict[object, dict[str, tuple[int, int]]] = defaultdict(dict)
"""Plot sizes by (view, weight). A new session starts with them, which usually saves a redraw."""


@dataclass(frozen=True)
class Outcome:
    """A view's result, content and controls. A `notice` is displayed instead of the content."""

    result: Any
    content: Any
    controls: Sequence[Control]
    notice: str = ""


class Card:
    """Displays `view`, and forwards gestures to it through `schedule_callback`."""

    def __init__(
        self,
        view: View,
        weight: float,
        schedule_callback: Callable[[Callable[[], None]], None],
        on_resize: Callable[[Card], None],
        run_in_background: Callable[..., None],
    ) -> None:
        self._run_in_background, self._readout_count = run_in_background, 0
        self.view, self._schedule_callback, self._on_resize = view, schedule_callback, on_resize
        self._last_sizes = _last_sizes[view.slug, weight]
        view.sizes |= self._last_sizes
        self._status = ""
        self._title = Markup(kind="title", sizing_mode=None, styles={"flex": "1 1 auto"})
        self._control_bar = ControlBar(
            self._find_parameter, self._on_edit, self.run_action, self._on_upload
        )
        self._control_bar.panel.stylesheets = [*self._control_bar.panel.stylesheets, _UNGROUPED_CSS]
        heading = create_row(
            self._title,
            self._control_bar.panel,
            flex="none",
            flex_wrap="wrap",
            align_items="center",
            gap="2px 6px",
            padding_bottom="4px",
        )
        heading.css_classes = ["heading"]
        self._notice = Markup(
            sizing_mode="stretch_both", styles=get_flex_styles(), html=_render_notice("Loading…")
        )
        self._body = CardBody(self._on_gesture, self.run_action)
        self._body.panel.css_classes = ["hidden"]
        children = heading, self._notice, self._body.panel
        self.panel = create_column(*children, weight=weight, **_CARD_STYLES)
        self.panel.css_classes = ["card", f"view-{view.slug}"]
        self._show_title()

    def show(self, outcome: Outcome) -> None:
        self.view.result, self._status = outcome.result, ""
        self._show_controls(outcome.controls)
        self._show_title()
        if outcome.notice:
            self._notice.html = _render_notice(outcome.notice)
        else:
            self._body.show_items(to_rows(outcome.content), self.view.state.zoom)
        self._notice.visible = bool(outcome.notice)
        self._body.panel.css_classes = ["hidden"] if outcome.notice else []

    def show_zoom(self) -> None:
        """Apply `state.zoom` to the maps of its tile."""
        self._body.set_zoom(self.view.state.zoom)

    def show_status(self, status: str) -> None:
        self._status = status
        self._show_title()
        if self._notice.visible:
            self._notice.html = _render_notice(status)

    def _show_title(self) -> None:
        hint = self._status or self.view.hint
        # The width ignores the status, so that the controls do not move while the view computes.
        width = max(
            min(len(self.view.hint) * _HINT_CHARACTER_WIDTH, _MAX_HINT_WIDTH), _MIN_HINT_WIDTH
        )
        css_class = "hint busy" if self._status else "hint"
        self._title.html = join_html(
            tag("h2", self.view.title),
            tag("span", hint, class_=css_class, title=hint, style=f"width:{width:.0f}px"),
        )

    def _show_controls(self, controls: Sequence[Control]) -> None:
        self._control_bar.show(controls)
        is_ungrouped = not controls or (isinstance(controls[0], Choice) and controls[0].buttons)
        self._control_bar.panel.css_classes = ["ungrouped"] if is_ungrouped else []

    def _on_gesture(self, name: str, *arguments: Any) -> None:
        if name == "on_resize":
            plot_name, size = arguments
            if self.view.sizes.get(plot_name) != size:
                self.view.sizes[plot_name] = self._last_sizes[plot_name] = size
                self._on_resize(self)
        elif name == "on_pointer_move":
            self._schedule_callback(partial(self._update_readout, *arguments))
        elif name == "on_tile_zoom":
            self._schedule_callback(lambda: self.view.state.param.update(zoom=arguments[0]))
        elif self.view.result is not None or name in ("on_action", "on_upload"):
            self._schedule_callback(lambda: self.view.handle_gesture(name, *arguments))

    def _update_readout(self, plot_name: str, point: tuple[float, ...]) -> None:
        """Describe `point` without computing the view again. Only the last request is shown."""
        self._readout_count = count = self._readout_count + 1

        def describe_point() -> Text:
            has_point = point and self.view.result is not None
            return self.view.describe_point(plot_name, *point) if has_point else ""

        def on_done(future: Future[Text]) -> None:
            if count == self._readout_count:
                error = future.exception()
                self._body.show_readout(plot_name, str(error) if error else future.result())

        self._run_in_background(describe_point, on_done, blocks_idle=True)

    def run_action(self, action: str) -> None:
        self._on_gesture("on_action", action)

    def _on_upload(self, name: str, content: bytes | None) -> None:
        if content is None:
            limit = f"{MAX_UPLOAD_BYTES / 1e6:g} MB"
            self.view.state.message = f"{name}: larger than the limit of {limit}."
        else:
            self._on_gesture("on_upload", name, content)

    def _get_owner(self, name: str) -> param.Parameterized:
        return self.view if name in self.view.param else self.view.state

    def _find_parameter(self, name: str) -> param.Parameter | None:
        """Return None for an unshared Param, which is a command and holds no current value."""
        return None if name in self.view.unshared_params else self._get_owner(name).param[name]

    def _on_edit(self, name: str, value: object) -> None:
        self._schedule_callback(partial(self._set_parameter, name, value))

    def _set_parameter(self, name: str, value: object) -> None:
        owner, state = self._get_owner(name), self.view.state
        state.message = ""
        # An input that was emptied displays the current or default value again.
        if value is None and (getattr(owner, name) is None or not owner.param[name].allow_None):
            return self._control_bar.revert_edits()
        try:
            setattr(owner, name, value)
        except InputError as error:
            state.message = str(error)
            self._control_bar.revert_edits()


def _render_notice(text: str) -> str:
    return tag("div", text, class_="notice")
