"""Maps of one tile, in pixel coordinates with row 0 at the top."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np
from bokeh import models

from explorer.imaging.superpixels import extract_boundary_lines
from explorer.plotting import theme
from explorer.plotting.images import NO_CLASS, PIXEL_DIMENSIONS, create_image_layer
from explorer.plotting.legend import LegendEntry
from explorer.plotting.style import compose_plot, create_layer

type Outline = tuple[np.ndarray, np.ndarray]
"""The x and y of polylines, separated by NaN."""
type LabelMaps = Mapping[str, tuple[np.ndarray, Sequence[str]]]
"""For each tooltip row, a map of indices and the name of each index."""

NO_OUTLINE: Outline = np.empty(0), np.empty(0)


def plot_tile_image(
    pixels: np.ndarray,
    shape: tuple[int, ...] | None = None,
    layers: Sequence[Any] = (),
    legend: Sequence[LegendEntry] = (),
) -> Any:
    """Plot uint8 `pixels` under `layers`, stretched over a tile of `shape`; by default its own."""
    height, width = shape or pixels.shape[:2]
    image = create_image_layer("Pixels", pixels, (0, 0, width, height))
    return _compose_map([image, *layers], (height, width), legend)


def plot_tile_panel(
    pixels: np.ndarray,
    shape: tuple[int, ...],
    label_maps: LabelMaps,
    outline: Outline,
    pixel: tuple[int, int] | None,
    legend: Sequence[LegendEntry],
) -> Any:
    """Plot a tile with the tooltips of `label_maps`, and mark `outline` and `pixel`."""
    paths = [outline]
    if pixel:
        # An enlarged marker would be mistaken for part of the outline.
        radius = 0.5 if len(outline[0]) else max(max(shape) / 90, 0.5)
        offsets = radius * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
        paths.append((pixel[1] + 0.5 + offsets[0], pixel[0] + 0.5 + offsets[1]))
    layers = [
        _create_label_layer(label_maps, shape),
        create_outline_layer("Halo", paths, line_color=theme.INK, line_width=4),
        create_outline_layer("Outline", paths, line_color=theme.PAPER, line_width=1.8),
    ]
    return plot_tile_image(pixels, shape, layers, legend)


def plot_segments(
    pixels: np.ndarray, segment_labels: np.ndarray, selected: int, line_colour: str
) -> Any:
    """Plot the boundaries of `segment_labels` over `pixels`, and outline the segment `selected`."""
    boundaries = extract_boundary_lines(segment_labels)
    outline = trace_outline(segment_labels == selected)
    layers = [
        create_outline_layer(
            "Boundaries", [boundaries], line_color=line_colour, line_width=0.7, line_alpha=0.6
        ),
        create_outline_layer(
            "Selection", [outline], line_color=theme.HIGHLIGHT_ON_IMAGE, line_width=2.5
        ),
    ]
    return plot_tile_image(pixels, segment_labels.shape, layers)


def plot_value_map(
    values: np.ndarray, shape: tuple[int, ...], ramp: tuple[str, ...], limit: float | None = None
) -> Any:
    """Plot fractions, or values from 0 to `limit`, over a tile of `shape`."""
    image = create_layer(
        hv.Image,
        "Values",
        values[::-1].astype(np.float32),
        PIXEL_DIMENSIONS,
        "value",
        bounds=(0, 0, shape[1], shape[0]),
        cmap=theme.map_hex_colours(ramp, np.linspace(0, 1, 256)),
        clim=(0, limit or 1),
        clipping_colors={"NaN": NO_CLASS},
        hover_tooltips=[("Value", "@image{0%}" if limit is None else "@image")],
    )
    legend = [LegendEntry("0", ramp, end="100%" if limit is None else f"{limit:.2g}")]
    if limit is not None and np.isnan(values).any():
        legend.append(LegendEntry("No value", NO_CLASS))
    return _compose_map([image], shape, legend)


def trace_outline(mask: np.ndarray) -> Outline:
    """Return the boundary of `mask`, which is closed along the edge of the tile."""
    x, y = extract_boundary_lines(np.pad(mask, 1))
    return x - 1, y - 1


def create_outline_layer(name: str, outlines: Sequence[Outline], **options: Any) -> Any:
    paths = [np.column_stack(outline) for outline in outlines if len(outline[0])]
    return create_layer(hv.Path, name, paths, PIXEL_DIMENSIONS, **options)


def _compose_map(layers: list[Any], shape: tuple[int, ...], legend: Sequence[LegendEntry]) -> Any:
    return compose_plot(
        layers,
        xlim=(0, shape[1]),
        ylim=(0, shape[0]),
        invert_yaxis=True,
        data_aspect=1,
        xaxis=None,
        yaxis=None,
        legend=legend,
    )


def _create_label_layer(label_maps: LabelMaps, shape: tuple[int, ...]) -> Any:
    """Return a transparent image whose tooltip names the labels under the pointer."""
    names = [caption.lower() for caption in label_maps]
    fields = ["@image", *(f"@{{{name}}}" for name in names[1:])]  # HoloViews renames the first.
    return create_layer(
        hv.Image,
        "Labels",
        np.dstack([indices[::-1] for indices, _ in label_maps.values()]),
        PIXEL_DIMENSIONS,
        names,
        bounds=(0, 0, shape[1], shape[0]),
        alpha=0,
        clim=(0, 1),
        hover_tooltips=[
            (caption, f"{field}{{{index}}}")
            for index, (caption, field) in enumerate(zip(label_maps, fields, strict=True))
        ],
        hooks=[_IndexNames(tuple(fields), tuple(tuple(each) for _, each in label_maps.values()))],
    )


@dataclass(frozen=True)
class _IndexNames:
    """A plot hook that makes the tooltip `field{i}` show `names[i][value]`."""

    fields: tuple[str, ...]
    names: tuple[tuple[str, ...], ...]

    def __call__(self, plot: Any, element: Any) -> None:
        if plot.handles.get("index_names") != self:
            plot.handles["index_names"] = self
            code = "return names[format][value] ?? ''"
            formatter = models.CustomJSHover(args={"names": self.names}, code=code)
            plot.handles["hover"].formatters = dict.fromkeys(self.fields, formatter)
