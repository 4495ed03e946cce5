"""Legends. HoloViews lists labelled layers only, and not the colours within a layer or an image."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from bokeh import models

from explorer.core.legend import Legend
from explorer.plotting import theme

EMBEDDED_RENDERER_NAME = "embedded"
"""The name of a renderer whose host draws the legend as HTML, which can wrap."""
_MAX_LINE_LENGTH = 60


@dataclass(frozen=True)
class LegendEntry:
    """One entry. A tuple of colours is a ramp, with `label` at its start and `end` at its end."""

    label: str
    colour: str | tuple[str, ...]
    shape: Literal["box", "line", "dashed", "dot", "ring", "outline"] = "box"
    end: str = ""


def build_class_legend(legend: Legend, indices: Any = None) -> list[LegendEntry]:
    """Return an entry for each class, or for those at `indices`."""
    indices = range(len(legend)) if indices is None else indices[indices < len(legend)]
    return [LegendEntry(legend.labels[index], legend.colours[index]) for index in indices]


@dataclass(frozen=True)
class LegendHook:
    """A plot hook that draws `entries` as a Bokeh legend above the plot."""

    entries: tuple[LegendEntry, ...]

    def __call__(self, plot: Any, element: Any) -> None:
        if plot.renderer.name == EMBEDDED_RENDERER_NAME or plot.handles.get("entries") == self:
            return
        figure, handles = plot.state, plot.handles
        if "entries" not in handles:
            handles["entry_legend"] = models.Legend(
                location="top_left",
                orientation="horizontal",
                border_line_color=None,
                label_text_color=theme.MUTED,
                label_text_font=theme.FONT,
                label_text_font_size=f"{theme.SMALL_FONT_SIZE}px",
                glyph_width=14,
                glyph_height=14,
                label_height=14,
                padding=0,
                margin=2,
                spacing=6,
            )
            figure.add_layout(handles["entry_legend"], "above")
        handles["entries"], legend = self, handles["entry_legend"]
        old_renderers = [item.renderers[0] for item in legend.items]
        figure.renderers = [each for each in figure.renderers if each not in old_renderers]
        entries = [part for entry in self.entries for part in split_ramp(entry)]
        legend.items = [
            models.LegendItem(label={"value": entry.label}, renderers=[_add_sample(figure, entry)])
            for entry in entries
        ]
        length = sum(len(entry.label) + 4 for entry in entries)
        legend.nrows = max(math.ceil(length / _MAX_LINE_LENGTH), 1)


def split_ramp(entry: LegendEntry) -> list[LegendEntry]:
    """Return an entry for each end of a ramp, or else `entry` alone."""
    if isinstance(entry.colour, str):
        return [entry]
    return [LegendEntry(entry.label, entry.colour[0]), LegendEntry(entry.end, entry.colour[-1])]


def _add_sample(figure: Any, entry: LegendEntry) -> Any:
    """Add a renderer that draws nothing in the plot, for the legend to take its style from."""
    position = [math.nan], [math.nan]
    if entry.shape in ("line", "dashed"):
        dash = "solid" if entry.shape == "line" else "dashed"
        return figure.line(*position, color=entry.colour, line_width=2, line_dash=dash)
    return figure.scatter(
        *position,
        marker="circle" if entry.shape in ("dot", "ring") else "square",
        size=10,
        line_color=entry.colour,
        fill_color=None if entry.shape in ("ring", "outline") else entry.colour,
    )
