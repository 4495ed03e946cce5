"""HoloViews plot hooks for what its options cannot express.

HoloViews calls a hook after every update, so each must be cheap when nothing has changed.
"""

from dataclasses import dataclass
from typing import Any, Literal

from bokeh import models

from explorer.plotting import theme

type TickFormat = Literal["plain", "percent", "count"]

_FORMATTER_CODE = {
    "plain": "return String(+tick.toPrecision(8)).replace('-', '−')",
    "percent": "return `${+(100 * tick).toPrecision(6)}%`.replace('-', '−')",
    "count": "return tick.toLocaleString('en', tick < 1e4 ? {} : "
    "{notation: 'compact', maximumSignificantDigits: 3}).replace('K', 'k').replace('B', 'G')",
}
_AXIS_STYLE = {
    "axis_line_color": None,
    "major_tick_line_color": None,
    "minor_tick_line_color": None,
    "major_tick_out": 0,
    "major_tick_in": 0,
    "minor_tick_out": 0,
    "major_label_standoff": 5,
    "major_label_text_color": theme.MUTED,
    "major_label_text_font": theme.FONT,
    "major_label_text_line_height": 1.0,
    "axis_label_standoff": 4,
    "axis_label_text_color": theme.MUTED,
    "axis_label_text_font": theme.FONT,
    "axis_label_text_font_style": "normal",
}
_SECONDARY_RANGE = "secondary"


def _style_axis(axis: Any, tick_format: TickFormat) -> None:
    axis.update(**_AXIS_STYLE)
    if type(axis.ticker) is models.BasicTicker:
        axis.ticker.update(desired_num_ticks=4, num_minor_ticks=0)
    # A formatter that the user set through `xformatter` or `yformatter` is kept.
    if type(axis.formatter) is models.BasicTickFormatter:
        axis.formatter = models.CustomJSTickFormatter(tags=[__name__])
    if axis.formatter.tags == [__name__]:
        axis.formatter.code = _FORMATTER_CODE[tick_format]


@dataclass(frozen=True)
class AxisTheme:
    """Styles the axes, formats their ticks, and shows the grid lines of the axes in `grid`."""

    x_format: TickFormat
    y_format: TickFormat
    grid: str

    def __call__(self, plot: Any, element: Any) -> None:
        if plot.handles.get("axis_theme") == self:
            return
        plot.handles["axis_theme"], figure = self, plot.state
        _style_axis(figure.xaxis[0], self.x_format)
        _style_axis(figure.yaxis[0], self.y_format)
        figure.xgrid[0].update(visible="x" in self.grid, grid_line_color=theme.RULE)
        figure.ygrid[0].update(visible="y" in self.grid, grid_line_color=theme.RULE)


@dataclass(frozen=True)
class SecondaryAxis:
    """Plots a layer against a y axis on the right, which runs from 0 to `limit`."""

    label: str
    limit: float
    tick_format: TickFormat = "percent"

    def __call__(self, plot: Any, element: Any) -> None:
        figure, font_size = plot.state, f"{theme.SMALL_FONT_SIZE}px"
        if _SECONDARY_RANGE not in figure.extra_y_ranges:
            figure.extra_y_ranges = {_SECONDARY_RANGE: models.Range1d()}
            axis = models.LinearAxis(
                y_range_name=_SECONDARY_RANGE,
                axis_label=self.label,
                axis_label_text_font_size=font_size,
                major_label_text_font_size=font_size,
            )
            _style_axis(axis, self.tick_format)
            figure.add_layout(axis, "right")
        figure.extra_y_ranges[_SECONDARY_RANGE].update(end=self.limit, reset_end=self.limit)
        plot.handles["glyph_renderer"].y_range_name = _SECONDARY_RANGE


@dataclass(frozen=True)
class PixelOffset:
    """Shifts a layer of labels right and down by screen pixels."""

    x: float = 0
    y: float = 0

    def __call__(self, plot: Any, element: Any) -> None:
        plot.handles["glyph"].update(x_offset=self.x, y_offset=self.y)
