"""A row of Panel widgets that follows a list of control descriptors."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import param
from panel.reactive import Reactive

from explorer.ui.components.box import create_row
from explorer.ui.controls.widgets import get_widget_spec, is_defined_by
from explorer.views.controls import Button, Choice, Control, Entry, Number, Toggle, Upload


class ControlBar:
    """Creates each widget once, and afterwards assigns only the settings that changed.

    A control that its Param fully defines is linked to it by `from_param`. Any other displays
    the descriptor's value, which may be a resolved default, and passes edits to `on_edit`.

    Parameters
    ----------
    find_parameter : callable
        Returns the Param that holds the value of the named control, or None if there is none.
    on_edit, on_action, on_upload : callable
        Called with (name, value), (action) and (file name, content), respectively.
    """

    def __init__(
        self,
        find_parameter: Callable[[str], param.Parameter | None],
        on_edit: Callable[[str, Any], None],
        on_action: Callable[[str], None],
        on_upload: Callable[[str, bytes | None], None] = lambda name, content: None,
    ) -> None:
        self._find_parameter = find_parameter
        self._on_edit, self._on_action, self._on_upload = on_edit, on_action, on_upload
        self._controls: Sequence[Control] = ()
        self._widgets: dict[Hashable, Reactive] = {}
        self._is_updating = False
        self.panel = create_row(
            flex="0 1 auto", gap="2px 6px", flex_wrap="wrap", align_items="center"
        )

    def show(self, controls: Sequence[Control]) -> None:
        self._controls, self._is_updating = controls, True
        try:
            widgets: list[Reactive] = []
            for control in controls:
                widgets.append(self._update_widget(control, widgets))
        finally:
            self._is_updating = False
        if widgets != self.panel.objects:
            self.panel.objects = widgets

    def revert_edits(self) -> None:
        """Display the last descriptors again, after an edit was rejected."""
        self.show(self._controls)

    def _update_widget(self, control: Control, used_widgets: list[Reactive]) -> Reactive:
        widget_type, settings = get_widget_spec(control)
        parameter = None
        if isinstance(control, Choice | Toggle | Number):
            parameter = self._find_parameter(control.name)
        if parameter is not None and is_defined_by(control, parameter):
            del settings["value"]
        else:
            parameter = None
        identifier = getattr(control, "name", None) or getattr(control, "action", None)
        key: Hashable = widget_type, identifier, parameter is None
        while self._widgets.get(key) in used_widgets:  # text and uploads have no identifier
            key = (key,)
        if (widget := self._widgets.get(key)) is None:
            if parameter is None:
                widget = widget_type(**settings)
                self._connect_widget(widget, control)
            else:
                widget = widget_type.from_param(parameter, throttled=True, **settings)
            self._widgets[key] = widget
        elif changes := {
            name: value
            for name, value in settings.items()
            if not _is_same(getattr(widget, name), value)
        }:
            widget.param.update(changes)
        return widget

    def _connect_widget(self, widget: Any, control: Control) -> None:
        match control:
            case Button(action=action):
                widget.on_click(lambda event: self._on_action(action))
            case Upload():
                widget.on_upload = self._on_upload
            case Entry(name=name):
                widget.on_submit = partial(self._on_edit, name)
            case Choice(name=name) | Toggle(name=name) | Number(name=name):
                attribute = "value_throttled" if getattr(control, "slider", False) else "value"
                widget.param.watch(partial(self._on_value_change, name), attribute)

    def _on_value_change(self, name: str, event: param.parameterized.Event) -> None:
        if not self._is_updating:
            self._on_edit(name, event.new)


def _is_same(first: Any, second: Any) -> bool:
    """Like `==`, except that the order of a dict's items matters."""
    if isinstance(first, dict) and isinstance(second, dict):
        return list(first.items()) == list(second.items())
    return bool(first == second)
