"""Captioned thumbnails, as one mosaic, so that an update sends one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np

from explorer.plotting import theme
from explorer.plotting.images import PIXEL_DIMENSIONS, build_mosaic, create_image_layer
from explorer.plotting.legend import LegendEntry
from explorer.plotting.style import compose_plot, create_layer

GAP, CAPTION_HEIGHT = 8, 32
"""In pixels."""
_BOX_DIMENSIONS = [*PIXEL_DIMENSIONS, "right", "bottom"]


@dataclass(frozen=True)
class Thumbnail:
    """An (H, W, 3) uint8 image, with two lines of caption and a tooltip."""

    pixels: np.ndarray
    title: str
    subtitle: str
    tooltip: str


@dataclass(frozen=True)
class GalleryLayout:
    """A grid of square cells, in pixels. `size` is the width and height of the whole."""

    size: tuple[int, int]
    column_count: int
    side: int

    def get_corners(self, count: int) -> np.ndarray:
        """Return the (left, top) of the first `count` cells."""
        rows, columns = np.divmod(np.arange(count), self.column_count)
        pitch = (self.size[0] - self.side) / max(self.column_count - 1, 1)
        lefts = columns * min(pitch, self.side + 3 * GAP)
        return np.column_stack([lefts, rows * (self.side + CAPTION_HEIGHT)]).astype(int)

    def find_cell(self, x: float, y: float, count: int) -> int | None:
        """Return the index of the cell or caption at (x, y), among the first `count`."""
        offsets = (x, y) - self.get_corners(count)
        is_hit = ((offsets >= 0) & (offsets < (self.side, self.side + CAPTION_HEIGHT))).all(axis=1)
        return int(is_hit.argmax()) if is_hit.any() else None


def plot_examples(
    mosaic: np.ndarray, corners: np.ndarray, side: int, tooltips: list[str], errors: list[str]
) -> Any:
    """Plot a mosaic of images at `corners`. Those with a label in `errors` are framed with it."""
    (height, width), (lefts, tops) = mosaic.shape[:2], corners.T
    is_error = np.array(list(map(bool, errors)), bool)
    left, bottom = lefts[is_error], tops[is_error] + side
    frames = left, bottom - side, left + side, bottom
    flags = left, bottom - 16, left + side, bottom
    labels = left + 3, bottom - 7, [f"→ {label}" for label in errors if label]
    layers = [
        _create_tooltip_layer(corners, side, tooltips),
        create_image_layer("Mosaic", mosaic, (0, 0, width, height)),
        create_layer(
            hv.Rectangles,
            "Frames",
            frames,
            _BOX_DIMENSIONS,
            fill_color=None,
            line_color=theme.ERROR,
            line_width=3,
        ),
        create_layer(
            hv.Rectangles, "Flags", flags, _BOX_DIMENSIONS, fill_color=theme.ERROR, line_color=None
        ),
        create_layer(
            hv.Labels,
            "Predictions",
            labels,
            PIXEL_DIMENSIONS,
            "text",
            text_align="left",
            text_color=theme.PAPER,
            text_font_size="10px",
        ),
    ]
    legend = [LegendEntry("Misclassified, with the predicted class", theme.ERROR, "outline")]
    return _compose_mosaic(layers, (width, height), legend)


def plot_gallery(
    thumbnails: Sequence[Thumbnail],
    layout: GalleryLayout,
    *,
    legend: Sequence[LegendEntry] = (),
    pixel_ratio: int = 1,
) -> Any:
    """Plot `thumbnails`, which have `pixel_ratio` image pixels for each pixel of `layout`."""
    (width, height), side = layout.size, layout.side
    corners = layout.get_corners(len(thumbnails))
    lefts, tops = corners.T
    images = [thumbnail.pixels for thumbnail in thumbnails]
    mosaic = build_mosaic(
        (width * pixel_ratio, height * pixel_ratio), corners * pixel_ratio, images
    )
    titles, subtitles, tooltips = (
        [getattr(thumbnail, name) for thumbnail in thumbnails]
        for name in ("title", "subtitle", "tooltip")
    )
    layers = [
        _create_tooltip_layer(corners, side, tooltips),
        create_image_layer("Mosaic", mosaic, (0, 0, width, height)),
        create_layer(
            hv.Labels,
            "Titles",
            (lefts, tops + side + 9, titles),
            PIXEL_DIMENSIONS,
            "text",
            text_align="left",
        ),
        create_layer(
            hv.Labels,
            "Subtitles",
            (lefts, tops + side + 22, subtitles),
            PIXEL_DIMENSIONS,
            "text",
            text_align="left",
            text_color=theme.MUTED,
            text_font_size="10px",
        ),
    ]
    return _compose_mosaic(layers, layout.size, legend)


def _create_tooltip_layer(corners: np.ndarray, side: int, tooltips: list[str]) -> Any:
    return create_layer(
        hv.Rectangles,
        "Thumbnails",
        (*corners.T, *(corners + side).T, tooltips),
        _BOX_DIMENSIONS,
        "description",
        fill_color=None,
        line_color=None,
        hover_tooltips=[("", "@description")],
    )


def _compose_mosaic(layers: list[Any], size: tuple[int, int], legend: Sequence[LegendEntry]) -> Any:
    width, height = size
    return compose_plot(
        layers,
        xlim=(0, width),
        ylim=(0, height),
        invert_yaxis=True,
        xaxis=None,
        yaxis=None,
        width=width + 40,
        height=height + 30,
        legend=legend,
    )
