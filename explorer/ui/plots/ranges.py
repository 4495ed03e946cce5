"""Sets a figure's ranges from its plot's limits and the state's zoom, and reports wheel zooms."""

from collections import deque
from typing import Any

from bokeh import events

from explorer.plotting.rendering import Limits, get_limits, get_plot_options
from explorer.plotting.square_pixels import keep_pixels_square, set_square_limits
from explorer.ui.plots.gestures import GestureHandler
from explorer.views.content import MAX_MAGNIFICATION, Plot

type TileZoom = tuple[str, float, float, float, float]
"""As `State.zoom`."""

_WHEEL_DELAY_MS = 30
"""Bokeh reports a zoom once the wheel has been still this long; by default for 500 ms."""
_MAX_PENDING_REPORTS = 32


class RangeController:
    """Controls the ranges of `figure`, which other figures may share."""

    def __init__(self, figure: Any, plot: Plot, on_gesture: GestureHandler) -> None:
        self._figure, self._on_gesture = figure, on_gesture
        self._applied: object = None
        self._reported: deque[Limits] = deque(maxlen=_MAX_PENDING_REPORTS)
        aspect = get_plot_options(plot.element).get("data_aspect")
        self._has_square_pixels = aspect is not None
        pixel_size = plot.zoom_limits.pixel_size if plot.zoom_limits else 1
        if plot.zoom == "recompute":
            figure.update(lod_interval=_WHEEL_DELAY_MS, lod_timeout=_WHEEL_DELAY_MS)
        if plot.zoom in ("tile", "recompute"):
            figure.on_event(events.RangesUpdate, self._on_ranges_update)
        if aspect is not None:
            keep_pixels_square(figure, aspect, MAX_MAGNIFICATION / pixel_size)

    def update(self, plot: Plot, zoom: TileZoom | None) -> None:
        """Apply `zoom` if `plot` shows that tile, and otherwise the limits of `plot`."""
        self._plot = plot
        if (full_limits := get_limits(plot.element)) is None:
            return
        limits = full_limits
        if zoom and plot.zoom == "tile" and zoom[0] == plot.subject:
            limits = zoom[1], zoom[2], zoom[4], zoom[3]
        if (limits, plot.subject) == self._applied:
            return
        # Sending back the ranges that the browser reported would undo later wheel steps.
        is_echo, self._applied = limits in self._reported, (limits, plot.subject)
        while self._reported and self._reported[0] != limits:
            self._reported.popleft()
        if self._has_square_pixels:
            x0, x1, y0, y1 = full_limits
            full_size = (0, 0) if plot.zoom == "recompute" else (x1 - x0, y1 - y0)
            if plot.zoom_limits and plot.zoom:
                full_size = plot.zoom_limits.width, plot.zoom_limits.height
            set_square_limits(
                self._figure, limits, is_echo=is_echo, full_size=full_size, subject=plot.subject
            )
        elif not is_echo:
            self._figure.x_range.update(start=limits[0], end=limits[1])
            self._figure.y_range.update(start=limits[2], end=limits[3])

    def _on_ranges_update(self, event: Any) -> None:
        x0, x1, y0, y1 = map(float, (event.x0, event.x1, event.y0, event.y1))
        if self._plot.zoom == "tile":
            x0, x1, y0, y1 = (round(bound, 2) for bound in (x0, x1, y0, y1))
        if x0 == x1 or y0 == y1:
            return
        self._reported.append((x0, x1, y0, y1))
        x, y = (min(x0, x1), max(x0, x1)), (min(y0, y1), max(y0, y1))
        if self._plot.zoom == "tile":
            self._on_gesture("on_tile_zoom", (self._plot.subject, *x, *y))
        else:
            self._on_gesture("on_zoom", self._plot.name, x, y)
