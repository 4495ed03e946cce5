"""Maps each control descriptor to a widget type and its settings."""

from collections import Counter
from html import escape
from pathlib import Path
from typing import Any

import param
from panel import widgets

from explorer.ui.components.design import BareDesign
from explorer.ui.components.markup import Markup
from explorer.ui.controls.custom_widgets import SearchSelect, TextEntry, UploadButton
from explorer.views.common.html import THEME_VARIABLES, tag
from explorer.views.controls import Button, Choice, Control, Entry, Number, Toggle, Upload

_STYLESHEET = THEME_VARIABLES + Path(__file__).with_suffix(".css").read_text(encoding="utf-8")


def get_widget_spec(control: Control) -> tuple[Any, dict[str, Any]]:
    """Return the widget type for `control`, and the values of its parameters."""
    if isinstance(control, str):
        return Markup, {"html": tag("span", control, class_="muted"), "sizing_mode": None}
    widget_type, settings = _get_specific_settings(control)
    defaults = {"label": control.label, "margin": 0, "width": None}
    defaults |= {"design": BareDesign, "stylesheets": [_STYLESHEET]}
    if not isinstance(control, Button | Upload):
        # An empty label is replaced by one that only screen readers see.
        defaults["label"] = control.label or control.name.replace("_", " ")
        defaults["css_classes"] = [f"control-{control.name}", *["unlabelled"] * (not control.label)]
    if "description" in widget_type.param:
        defaults["description"] = None
    return widget_type, defaults | settings


def _get_specific_settings(control: Control) -> tuple[Any, dict[str, Any]]:
    match control:
        case Choice(options=options, value=value, groups=groups) if groups:
            items = [[name, label, groups.get(name, "")] for name, label in options.items()]
            return SearchSelect, {"items": items, "value": value}
        case Choice(options=options, value=value, buttons=buttons):
            # Panel would assign the first option itself, which would count as an edit.
            value = value if value in options else next(iter(options), None)
            widget_type = widgets.RadioButtonGroup if buttons else widgets.Select
            return widget_type, {"options": _invert_options(control), "value": value}
        case Toggle(value=value):
            return widgets.Checkbox, {"value": bool(value)}
        case Number(value=value, low=low, high=high, step=step, slider=True):
            settings = {"start": low, "end": high, "step": step, "value": value}
            return widgets.FloatSlider, settings | {"show_value": False, "tooltips": False}
        case Number(value=value, low=low, high=high, step=step):
            number_type = int if step == int(step) else float
            settings = {"start": number_type(low), "end": number_type(high)}
            settings["step"] = number_type(step)
            settings["value"] = None if value is None else number_type(float(f"{value:g}"))
            widget_type = widgets.IntInput if number_type is int else widgets.FloatInput
            return widget_type, settings | {"placeholder": ""}
        case Entry():
            return TextEntry, {
                "value": control.value,
                "placeholder": control.placeholder,
                "requires_enter": control.requires_enter,
                "subject": control.subject,
                "draft_key": control.name,
            }
        case Button(enabled=enabled, title=title):
            return widgets.Button, {"disabled": not enabled, "description": escape(title) or None}
        case Upload(accept=accept):
            return UploadButton, {"accept": accept}
    raise TypeError(f"Expected a control descriptor, got {control!r}.")


def _invert_options(choice: Choice) -> dict[str, Any]:
    """Return {label: value}. Bokeh identifies an option by its label, so each is made unique."""
    label_counts = Counter(choice.options.values())
    return {
        label if label_counts[label] == 1 else f"{label} ({value})": value
        for value, label in choice.options.items()
    }


def is_defined_by(control: Control, parameter: param.Parameter) -> bool:
    """Return whether `parameter` accepts exactly the values that the widget can produce."""
    match control, parameter:
        case Choice(options=options, groups=None), param.Selector(objects=objects):
            return set(options) == set(objects)
        case Number(low=low, high=high, slider=slider), param.Number(bounds=bounds):
            return bounds == (low, high) and (slider or parameter.allow_None)
    return isinstance(control, Toggle) and isinstance(parameter, param.Boolean)
