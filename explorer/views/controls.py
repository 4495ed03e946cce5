"""Descriptors of a view's controls, from which `explorer.ui.controls` creates Panel widgets.

`name` is a Param of the view, or else of the state. A descriptor adds its label, and the options
and displayed value where those depend on the data.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from explorer.state import StateSnapshot


@dataclass(frozen=True)
class Choice:
    name: str
    label: str
    options: Mapping[Any, str]
    value: Any
    groups: Mapping[Any, str] | None = None
    """The group of each option, for a searchable menu. The options must then be strings."""
    buttons: bool = False
    """Whether to show a button group instead of a menu."""


@dataclass(frozen=True)
class Toggle:
    name: str
    label: str
    value: bool


@dataclass(frozen=True)
class Number:
    """A numeric input or slider. An empty input sets None, if the Param allows it."""

    name: str
    label: str
    value: float | None
    low: float
    high: float
    step: float = 1
    slider: bool = False


@dataclass(frozen=True)
class Entry:
    name: str
    label: str
    value: str
    placeholder: str = ""
    requires_enter: bool = False
    """If False, the text is also submitted when the input loses focus."""
    subject: str | None = None
    """Identifies what the text is about. If set, unsaved text is submitted after a reconnection."""


@dataclass(frozen=True)
class Button:
    label: str
    action: str
    enabled: bool = True
    title: str = ""


@dataclass(frozen=True)
class Upload:
    """A file chooser, which calls `View.on_upload`."""

    label: str
    accept: str = ""


Control = Choice | Toggle | Number | Entry | Button | Upload | str


def build_pager(noun: str, index: int | None, count: int, wraps: bool = False) -> list[Control]:
    """Return buttons for the actions `previous` and `next`. `index` is None outside the series."""
    has_previous, has_next = (count > 0,) * 2 if wraps else (index != 0, index != count - 1)
    return [
        Button("‹", "previous", has_previous, f"Previous {noun}"),
        "not in the gallery" if index is None else f"{index + 1:,} / {count:,}",
        Button("›", "next", has_next, f"Next {noun}"),
    ]


def build_feature_choice(
    name: str, label: str, snapshot: StateSnapshot, value: str | None
) -> Choice:
    features = snapshot.quantitative_features if name in ("x", "y") else snapshot.plottable_features
    registry = snapshot.engine.registry
    families = {feature: registry.get_feature(feature).family for feature in features}
    return Choice(name, label, features, value, families)
