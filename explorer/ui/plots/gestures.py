"""Translates a Bokeh figure's events into calls of a view's `on_*` methods.

HoloViews' streams are not used: `Tap` has no modifier keys, and `BoundsX` reports neither the
steps of a drag nor the move of an existing brush.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from bokeh import events, models

from explorer.plotting import theme
from explorer.views.content import Plot

type GestureHandler = Callable[..., None]
"""Receives the name of a `View` method, and its arguments."""

_HANDLE_WIDTH = 6
"""The distance in pixels from a brush's edge within which a drag resizes it."""
_MIN_SEPARATE_CLICK_DISTANCE = 8
_OVERLAY_STYLE = {
    "fill_color": theme.ACCENT,
    "fill_alpha": 0.08,
    "line_color": theme.ACCENT,
    "line_width": 1,
    "line_dash": "solid",
}
# No stylesheet of the figure reaches the element that receives pointer events. Bokeh also treats
# a pause of 0.3 s before a drag as a long press, and then ignores the drag.
_SET_CURSOR = """
const view = cb_context.index.get_one(cb_obj.origin), {events_el, ui_event_bus} = view.canvas_view
if (ui_event_bus?.ui_gestures) ui_event_bus.ui_gestures._pointer_timeout = () => {}
events_el.dataset.styled ??= events_el.appendChild(Object.assign(document.createElement("style"), {
  textContent: `.bk-events, .bk-events * {
    outline: none !important; cursor: var(--pointer) !important }`,
}))
const [left, right] = view.model.toolbar.tags.map((x) => view.frame.x_scale.compute(x) - cb_obj.sx)
const isOnHandle = Math.min(Math.abs(left), Math.abs(right)) <= handle_width
const isInside = left < 0 && right > 0
events_el.style.setProperty("--pointer", isOnHandle ? "ew-resize" : isInside ? "grab" : cursor)
"""


@dataclass(frozen=True)
class _BrushDrag:
    """A drag that began at bin `start_bin`. It moves `moved_bins`, or else spans from `anchor`."""

    start_bin: int
    anchor: int
    moved_bins: tuple[int, int] | None = None


class GestureBinding:
    """The tools and event handlers of one figure. Call `update` with each later `Plot`."""

    def __init__(self, figure: Any, plot: Plot, on_gesture: GestureHandler) -> None:
        self._figure, self._on_gesture = figure, on_gesture
        self._drag_tools: dict[str, Any] = {}
        self._drag: _BrushDrag | None = None
        self._dragged_bins: tuple[int, int] | None = None
        self._last_tap = (math.inf, math.inf)
        figure.name = plot.name
        if plot.tap:
            figure.on_event(events.Tap, self._on_tap)
            figure.on_event(events.DoubleTap, self._on_double_tap)
        if plot.brush:
            figure.on_event(events.PanStart, self._on_drag_start)
            figure.on_event(events.Pan, self._on_drag)
            figure.on_event(events.PanEnd, self._on_drag)
        elif plot.drag:
            figure.on_event(events.SelectionGeometry, self._on_selection)
        cursor = "crosshair" if plot.drag or plot.brush else "pointer" if plot.tap else "default"
        arguments = {"cursor": cursor, "handle_width": _HANDLE_WIDTH}
        event = events.MouseMove if plot.brush else events.MouseEnter
        figure.js_on_event(event, models.CustomJS(args=arguments, code=_SET_CURSOR))
        figure.toolbar.update(active_drag=None, active_tap=None)
        self.update(plot)

    def update(self, plot: Plot) -> None:
        self._plot, toolbar = plot, self._figure.toolbar
        if plot.drag:
            if plot.drag not in self._drag_tools:
                self._drag_tools[plot.drag] = _create_drag_tool(plot.drag)
                toolbar.tools = [self._drag_tools[plot.drag], *toolbar.tools]
            toolbar.active_drag = self._drag_tools[plot.drag]
        if plot.brush:
            toolbar.tags = plot.brush.get_interval()  # For `_SET_CURSOR`.

    def _on_tap(self, event: Any) -> None:
        self._last_tap, modifiers = (event.sx, event.sy), event.modifiers or {}
        if event.x is not None and event.y is not None:
            is_additive = any(modifiers.get(key) for key in ("shift", "ctrl"))
            self._on_gesture("on_tap", self._plot.name, event.x, event.y, is_additive)

    def _on_double_tap(self, event: Any) -> None:
        """Bokeh reports any click within 300 ms of another as a double tap."""
        if math.dist(self._last_tap, (event.sx, event.sy)) >= _MIN_SEPARATE_CLICK_DISTANCE:
            self._on_tap(event)

    def _on_selection(self, event: Any) -> None:
        shape, name = event.geometry, self._plot.name
        if shape["type"] == "poly":
            xs, ys = (_to_floats(shape[axis]) for axis in "xy")
            self._on_gesture("on_lasso", name, list(zip(xs, ys, strict=True)))
        elif shape["type"] == "rect":
            x, y = (tuple(sorted([shape[f"{axis}0"], shape[f"{axis}1"]])) for axis in "xy")
            self._on_gesture("on_box", name, x, y, event.final)

    def _on_drag_start(self, event: Any) -> None:
        brush = self._plot.brush
        assert brush
        index = brush.find_nearest_bin(event.x)
        self._drag, self._dragged_bins = _BrushDrag(index, index), None
        if brush.bins:
            left, right = brush.get_interval()
            pixel_size = (brush.edges[-1] - brush.edges[0]) / _get_frame_width(self._figure)
            # A third of a narrow brush is left for moving it.
            handle_width = min(_HANDLE_WIDTH * pixel_size, (right - left) / 3)
            if abs(event.x - left) <= handle_width:
                self._drag = _BrushDrag(index, brush.bins[1])
            elif abs(event.x - right) <= handle_width:
                self._drag = _BrushDrag(index, brush.bins[0])
            elif left < event.x < right:
                self._drag = _BrushDrag(index, index, brush.bins)

    def _on_drag(self, event: Any) -> None:
        brush, drag = self._plot.brush, self._drag
        if not (brush and drag):
            return
        index, is_final = brush.find_nearest_bin(event.x), isinstance(event, events.PanEnd)
        if drag.moved_bins:
            first, last = drag.moved_bins
            offset = min(max(index - drag.start_bin, -first), len(brush.edges) - 2 - last)
            bins = first + offset, last + offset
        else:
            bins = min(index, drag.anchor), max(index, drag.anchor)
        if is_final or bins != self._dragged_bins:
            self._drag, self._dragged_bins = None if is_final else drag, bins
            self._on_gesture("on_brush", self._plot.name, *bins, is_final)


def _get_frame_width(figure: Any) -> int:
    """Return the width inside the axes, or a typical one until the browser has reported it."""
    values = figure.properties_with_values(include_defaults=False, include_undefined=True)
    return values.get("inner_width") or 300


def _create_drag_tool(name: str) -> Any:
    if name == "pan":
        return models.PanTool()
    tool_type = models.LassoSelectTool if name == "lasso" else models.BoxSelectTool
    tool = tool_type(continuous=name == "box", renderers=[])
    tool.overlay.update(**_OVERLAY_STYLE)
    return tool


def _to_floats(values: Any) -> list[float]:
    """A typed array from the browser arrives as a dict in a notebook."""
    return np.asarray(list(values.values()) if isinstance(values, dict) else values, float).tolist()
