"""A view's plot as a DynamicMap that follows the state, and whose gestures set it."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
from bokeh import events

from explorer.core.errors import InputError, UnavailableError, format_unknown_name
from explorer.plotting import theme
from explorer.plotting.style import compose_plot, copy_layer, create_layer, get_layers, get_options
from explorer.ui.plots.gestures import GestureBinding
from explorer.views.base import View
from explorer.views.content import Plot, to_rows

_IGNORED_PARAMETERS = ("name", "tab", "message", "history_changed", "view_settings", "zoom")
_TOOL_NAMES = {"box": "box_select", "lasso": "lasso_select", "pan": "pan"}


def create_dynamic_plot(view: View, plot_name: str | None = None) -> Any:
    """Return a DynamicMap of the plot `plot_name` of `view`, or of its first plot."""

    def draw_frame(**_: Any) -> Any:
        try:
            return _connect_gestures(view, _find_plot(_draw_plots(view), plot_name))
        except InputError as error:
            view.result = None
            return _plot_notice(str(error))

    _find_plot(_draw_plots(view), plot_name)  # Raise now, and not when it is displayed.
    state_names = [name for name in view.state.param if name not in _IGNORED_PARAMETERS]
    trigger = hv.streams.Counter()
    view.state.param.watch(lambda *events: trigger.event(), state_names)
    view.param.watch(lambda *events: trigger.event(), list(view.param))
    return hv.DynamicMap(draw_frame, streams=[trigger])


def _draw_plots(view: View) -> list[Plot]:
    view.result = view.compute(view.state.get_snapshot())
    rows = to_rows(view.draw(view.result))
    return [item for row in rows for item in row if isinstance(item, Plot)]


def _find_plot(plots: Sequence[Plot], name: str | None) -> Plot:
    if not plots:
        raise UnavailableError("This view has only text and tables. Display it with `view`.")
    for plot in plots:
        if name in (None, plot.name):
            return plot
    raise InputError(format_unknown_name("plot", name, [plot.name for plot in plots]))


def _connect_gestures(view: View, plot: Plot) -> Any:
    def on_gesture(method_name: str, *arguments: Any) -> None:
        if view.result is not None:
            view.handle_gesture(method_name, *arguments)

    def report_zoom(event: Any) -> None:
        x, y = (tuple(sorted(pair)) for pair in ((event.x0, event.x1), (event.y0, event.y1)))
        on_gesture("on_zoom", plot.name, x, y)

    def bind_gestures(bokeh_plot: Any, element: Any) -> None:
        if binding := bokeh_plot.handles.get("gestures"):
            return binding.update(plot)
        bokeh_plot.handles["gestures"] = GestureBinding(bokeh_plot.state, plot, on_gesture)
        if plot.zoom == "recompute":
            bokeh_plot.state.on_event(events.RangesUpdate, report_zoom)

    first, *others = get_layers(plot.element)
    options = {
        "hooks": [*get_options(first).get("hooks", ()), bind_gestures],
        "active_tools": [_TOOL_NAMES[plot.drag]] if plot.drag else [],
        "framewise": True,
        "title": plot.title.replace("{", "{{").replace("}", "}}"),
    }
    return hv.Overlay([copy_layer(first).opts(backend="bokeh", **options), *others])


def _plot_notice(text: str) -> Any:
    label = create_layer(
        hv.Labels, "Notice", ([0], [0], [text]), ["x", "y"], "text", text_color=theme.MUTED
    )
    return compose_plot([label], xlim=(-1, 1), ylim=(-1, 1), xaxis=None, yaxis=None)
