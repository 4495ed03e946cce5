"""The text of a figure that replaces the page's menus and chips."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from explorer.analysis.search.conditions import is_cloud_summary
from explorer.analysis.selection_labels import describe_selection
from explorer.export.provenance import format_dataset_name, strip_input_directories
from explorer.state import StateSnapshot
from explorer.views.base import View
from explorer.views.controls import Choice, Number

_GESTURE_CONTROLS = ("tool",)


def format_caption(snapshot: StateSnapshot, view: View | None = None) -> str:
    """Return a line that names the dataset, the model, and the selection if `view` follows it."""
    names = [format_dataset_name(snapshot)]
    if snapshot.engine.name != snapshot.data.name:
        names.append(snapshot.engine.name)
    if snapshot.where and (view is None or view.follows_selection):
        names.append(f"Selection: {describe_selection(snapshot.engine, snapshot.where)}")
    return strip_input_directories(" · ".join(names), snapshot.data)


def format_settings(view: View, snapshot: StateSnapshot, result: Any) -> Iterator[str]:
    """Yield the settings of `view` that its content does not show."""
    if view.shows_one_tile:
        yield snapshot.tile
    for control, following in pairwise([*view.get_controls(snapshot, result), None]):
        if isinstance(control, Choice):
            option = control.options.get(control.value, "")
            if isinstance(following, Number) and not following.label:  # Such as "Acc. <" and 0.8.
                if following.value is not None:
                    yield f"{option} {following.value:g}"
            elif not control.groups and control.name not in _GESTURE_CONTROLS:
                yield f"{control.label}: {option}" if control.label else option
        elif (
            isinstance(control, Number)
            and control.label
            and control.value is not None
            and not control.slider
        ):
            yield f"{control.label}: {control.value:g}"
    yield from view.get_caption_notes(snapshot)
    features = map(snapshot.engine.registry.get_feature, snapshot.scope.names)
    if view.ignores_cloud_clauses and any(map(is_cloud_summary, features)):
        yield "Without the selection's clauses on clouds"
