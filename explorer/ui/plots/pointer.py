"""Reports the pointer's position over a figure, at a limited rate."""

from collections.abc import Callable
from typing import Any

from bokeh import events, models

_REPORT_INTERVAL_MS = 60
# `MouseMove` in Python would be a message for each frame. The last position is always reported.
_REPORT_POSITION = """
const isInside = cb_obj.event_name == "mousemove" && Number.isFinite(cb_obj.x + cb_obj.y)
  && cb_context.index.get_one(cb_obj.origin).frame.bbox.contains(cb_obj.sx, cb_obj.sy)
position.pending = isInside ? [cb_obj.x, cb_obj.y] : []
position.timer ??= setTimeout(() => {
  position.timer = null
  position.tags = position.pending
}, interval)
"""


def watch_pointer(figure: Any, callback: Callable[[tuple[float, ...]], None]) -> None:
    """Call `callback` with the pointer's (x, y), or with () when it leaves the frame."""
    position = models.Range1d()  # Any model can carry `tags` to Python.
    arguments = {"position": position, "interval": _REPORT_INTERVAL_MS}
    script = models.CustomJS(args=arguments, code=_REPORT_POSITION)
    for event in (events.MouseMove, events.MouseLeave):
        figure.js_on_event(event, script)
    position.on_change("tags", lambda attr, old, new: callback(tuple(map(float, new))))
