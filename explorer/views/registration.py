"""Turns a user's function into a view."""

from collections.abc import Callable
from typing import Any

import holoviews as hv

from explorer.core.errors import InputError
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View, add_view_type
from explorer.views.content import Content, Plot

_LAST_ROW = 99


def register_view(
    function: Callable[[StateSnapshot], Any],
    name: str | None = None,
    *,
    title: str | None = None,
    tab: str = "Custom",
) -> Callable[[StateSnapshot], Any]:
    """Add a view that is drawn by `function`, to every app displayed from now on.

    The view follows the state, works in `Explorer.view` and `Explorer.get_plot`, and is exported
    like any other. Registering a name again replaces that view.

    Parameters
    ----------
    function : callable
        Receives a snapshot of the state, with the attributes ``data`` (the `Dataset`), ``model``
        (its name), ``where`` (the selection) and ``scope`` (the selection without its clauses on
        the outcome). Returns a HoloViews element or overlay.
    name : str, optional
        Name of the view. Defaults to the function's.
    title : str, optional
        Heading of its card. Defaults to the name.
    tab : str, default "Custom"
        The tab to show it on.

    Returns
    -------
    callable
        `function`, so that this can be used as a decorator.
    """
    view_name = name or function.__name__

    class FunctionView(View):
        slug = view_name
        positions = (GridPosition(tab, row=_LAST_ROW),)

        def compute(self, snapshot: StateSnapshot) -> Any:
            element = function(snapshot)
            if not isinstance(element, hv.Element | hv.Overlay | hv.NdOverlay):
                raise InputError(
                    f"The view {view_name!r} returned {type(element).__name__}: expected a "
                    "HoloViews element or overlay."
                )
            return element

        def draw(self, result: Any) -> Content:
            return [Plot(view_name, result)]

    FunctionView.title = title or view_name.replace("_", " ").capitalize()
    add_view_type(FunctionView)
    return function
