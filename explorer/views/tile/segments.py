"""The open tile's superpixels, and the contents of one of them."""

from dataclasses import dataclass

import numpy as np
import param

from explorer.analysis.segments import TileSegments, tile_segments
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count, format_score
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.images import render_background, render_class_map
from explorer.plotting.tiles.bars import plot_class_counts
from explorer.plotting.tiles.maps import plot_segments
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.context import SuperpixelView, get_display_stride
from explorer.views.content import Content, Plot, Table
from explorer.views.controls import Choice, Control

_MAX_SEGMENT_COUNT = 30_000


@dataclass(frozen=True)
class SegmentsResult:
    tile: str
    segments: TileSegments
    number: int
    backdrop: np.ndarray
    legend: Legend


class Segments(SuperpixelView):
    slug = "segments"
    title = "Superpixels"
    hint = "Click a segment"
    positions = (GridPosition("Tile", 3, 0, height=420),)
    depends_on_size = True
    follows_selection = False
    shows_one_tile = True

    backdrop = param.Selector(objects=["image", "truth", "pred"])

    def compute(self, snapshot: StateSnapshot) -> SegmentsResult:
        engine, name, settings = snapshot.engine, snapshot.tile, self.superpixels
        segments, tile, legend = (
            tile_segments(engine, name, settings),
            engine.tile_reader.read_tile(name),
            snapshot.legend,
        )
        if (count := len(segments.truth_counts)) > _MAX_SEGMENT_COUNT:
            raise UnavailableError(f"{count:,} segments are too many to draw. Raise the size.")
        if snapshot.pixel:
            number = segments.segment_labels[snapshot.pixel]
        else:  # The segment whose predicted counts differ most from its true counts.
            number = np.abs(segments.pred_counts - segments.truth_counts).sum(axis=1).argmax()
        background, stride = self.backdrop, get_display_stride(tile.shape)
        pixels = (
            render_background(tile, legend)
            if background == "image"
            else render_class_map(getattr(tile, background), legend)
        )
        return SegmentsResult(name, segments, int(number), pixels[::stride, ::stride], legend)

    def draw(self, result: SegmentsResult) -> Content:
        segments, number, legend = result.segments, result.number, result.legend
        line_colour = theme.PAPER if self.backdrop == "image" else theme.INK
        segment_map = Plot(
            "segments",
            plot_segments(result.backdrop, segments.segment_labels, number, line_colour),
            title=format_count(len(segments.truth_counts), "segment"),
            tap=True,
            drag="pan",
            zoom="tile",
            subject=result.tile,
            weight=1.2,
        )
        height = self.sizes.get("segment_classes", (0, 300))[1]
        bars = plot_class_counts(
            segments.pred_counts[number], segments.truth_counts[number], legend, height
        )
        shape = {name: column[number] for name, column in segments.shape_metrics.items()}
        rows = [
            *(
                [name, *_format_moments(*moments)]
                for name, *moments in segments.get_spectrum(number)
            ),
            ["Area (px)", f"{shape['area']:,}", ""],
            ["Perimeter (px)", f"{shape['perimeter']:,}", ""],
            *(
                [name.capitalize(), f"{shape[name]:.2f}", ""]
                for name in ("squareness", "elongation")
            ),
        ]
        table = Table([f"Segment {number}", "Mean", "SD"], rows, weight=0.8)
        return [[segment_map, Plot("segment_classes", bars, title="Classes in the segment"), table]]

    def get_controls(self, snapshot: StateSnapshot, result: SegmentsResult | None) -> list[Control]:
        options = {"image": "Image", "truth": "Truth", "pred": "Prediction"}
        background = Choice("backdrop", "", options, self.backdrop, buttons=True)
        return [background, *super().get_controls(snapshot, result)]

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        height, width = self.result.segments.segment_labels.shape
        if 0 <= y < height and 0 <= x < width:
            self.state.pixel = (self.result.tile, int(y), int(x))


def _format_moments(mean: float, deviation: float) -> list[str]:
    return [format_score(value, 3 if abs(mean) < 10 else 1) for value in (mean, deviation)]
