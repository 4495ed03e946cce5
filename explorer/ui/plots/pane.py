"""The one pane that shows every plot of the page."""

import time
from collections import deque
from collections.abc import Hashable
from functools import partial
from typing import Any

from bokeh import models

from explorer.plotting.rendering import RenderedPlot, get_structure
from explorer.ui.components.document_scheduler import hold_document
from explorer.ui.plots.gestures import GestureBinding, GestureHandler
from explorer.ui.plots.pointer import watch_pointer
from explorer.ui.plots.ranges import RangeController, TileZoom
from explorer.views.content import Plot

_SIZE_PROPERTIES = ("inner_width", "inner_height", "outer_width", "outer_height")
_MIN_FRAME_SIZE = 8
_OSCILLATION_REPORT_COUNT, _OSCILLATION_SECONDS = 6, 20


def get_pane_key(plot: Plot) -> Hashable:
    """Return a key that is equal for two plots if one pane can show both."""
    gestures: tuple = plot.tap, plot.zoom, plot.drag is None, plot.brush is None
    gestures += plot.zoom_limits, plot.readout
    return plot.name, gestures, get_structure(plot.element)


class PlotPane:
    """Shows `plot`, and later plots with the same `get_pane_key`.

    `on_gesture` also receives "on_resize" and "on_pointer_move".
    If `linked` is given, its ranges are shared.
    """

    def __init__(
        self, plot: Plot, on_gesture: GestureHandler, linked: PlotPane | None = None
    ) -> None:
        self._plot, self._on_gesture = plot, on_gesture
        self._sizes: dict[str, int] = {}
        self._reported_sizes: set[tuple[int, int]] = set()
        self._reports: deque[tuple[float, tuple[int, int]]] = deque(
            maxlen=_OSCILLATION_REPORT_COUNT
        )
        self._rendered = RenderedPlot(plot.element)
        self.figure = figure = self._rendered.figure
        self._gestures = GestureBinding(figure, plot, on_gesture)
        self._ranges = None if linked else RangeController(figure, plot, on_gesture)
        if linked:
            figure.update(x_range=linked.figure.x_range, y_range=linked.figure.y_range)
        wheel = models.WheelZoomTool(zoom_on_axis=False) if plot.zoom else None
        figure.toolbar.update(
            tools=[*figure.toolbar.tools, *filter(None, [wheel])], active_scroll=wheel
        )
        if plot.readout:
            watch_pointer(figure, partial(on_gesture, "on_pointer_move", plot.name))
        for name in _SIZE_PROPERTIES:
            figure.on_change(name, self._on_resize)

    def update(self, plot: Plot, zoom: TileZoom | None) -> None:
        if plot.element is not self._plot.element:
            self._rendered.update(plot.element)
        self._plot = plot
        self._gestures.update(plot)
        self.set_zoom(zoom)

    def set_zoom(self, zoom: TileZoom | None) -> None:
        if self._ranges:
            self._ranges.update(self._plot, zoom)

    def _is_oscillating(self, size: tuple[int, int]) -> bool:
        """Return whether the recent reports alternate between `size` and one other size.

        A size can change a control's text, which wraps the heading and so changes the size again.
        """
        start = time.monotonic() - _OSCILLATION_SECONDS
        sizes = [reported for report_time, reported in self._reports if report_time > start]
        return len(sizes) == _OSCILLATION_REPORT_COUNT and len({*sizes, size}) <= 2

    def _on_resize(self, name: str, old: Any, new: Any) -> None:
        self._sizes[name] = new
        if name.startswith("outer"):
            self._reported_sizes.clear()
        size = self._sizes.get("inner_width", 0), self._sizes.get("inner_height", 0)
        # Labels that are fitted to one size can cause another, so each is reported only once.
        if min(size) > _MIN_FRAME_SIZE and size not in self._reported_sizes:
            self._reported_sizes.add(size)
            if self._is_oscillating(size):
                return
            self._reports.append((time.monotonic(), size))
            # A notebook receives only changes made under a hold, and Panel has released its own.
            with hold_document(self.figure.document):
                self._on_gesture("on_resize", self._plot.name, size)
