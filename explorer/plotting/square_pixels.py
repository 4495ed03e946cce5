"""Keeps the pixels of a figure square, whatever the size of its container."""

from typing import Any

from bokeh import models

from explorer.plotting.rendering import Limits

# Only the browser knows the frame's size, so it pads the ranges to keep the pixels square.
_FIT_RANGES = """
const [x0, x1, y0, y1, is_echo, full_width, full_height] = plot.tags, {properties} = plot
if (is_echo && skips_echo) return
if (properties.inner_width.is_unset || properties.inner_height.is_unset) return
const width = plot.inner_width, height = plot.inner_height / aspect
if (!(width > 0 && height > 0)) return
const getScale = (x_span, y_span) => Math.max(Math.abs(x_span) / width, Math.abs(y_span) / height)
const scale = getScale(x1 - x0, y1 - y0)
const axes = [[plot.x_range, x0, x1, width], [plot.y_range, y0, y1, height]]
for (const [range, start, end, length] of axes) {
  const centre = (start + end) / 2, half = Math.sign(end - start) * scale * length / 2
  if (full_width) {
    const max_interval = 1.001 * getScale(full_width, full_height) * length
    const min_interval = Math.min(length / max_magnification, max_interval)
    range.setv({max_interval, min_interval}, {sync: false})
  }
  range.setv({start: centre - half, end: centre + half})
}
"""


def keep_pixels_square(figure: Any, aspect: float, max_magnification: float = 1) -> None:
    """Make the browser pad the limits that `set_square_limits` gives to `figure`.

    `aspect` is the plot's `data_aspect`. `max_magnification`, in screen pixels for each unit,
    applies only with a `full_size`.
    """
    for name in ("inner_width", "inner_height", "tags"):
        arguments = {
            "plot": figure,
            "skips_echo": name == "tags",
            "max_magnification": max_magnification,
            "aspect": aspect,
        }
        figure.js_on_change(name, models.CustomJS(args=arguments, code=_FIT_RANGES))


def set_square_limits(
    figure: Any,
    limits: Limits,
    *,
    is_echo: bool = False,
    full_size: tuple[float, float] = (0, 0),
    subject: str = "",
) -> None:
    """Show `limits`, unless `is_echo` says that the browser already does.

    A non-zero `full_size` limits zooming out. A new `subject` applies equal limits again.
    """
    figure.tags = [*limits, is_echo, *full_size, subject]
