"""Annotates the open tile, or one of its regions, for review."""

import math
from dataclasses import astuple, dataclass
from typing import ClassVar

import numpy as np
import param

from explorer.core.formatting import format_count
from explorer.core.labels import NO_LABEL
from explorer.core.legend import UNPREDICTED
from explorer.imaging.connected_components import ConnectedComponents, label_components
from explorer.imaging.rendering import (
    apply_alpha_blend,
    find_inner_boundary,
    fit_shape,
    resize_image,
    resize_mask,
)
from explorer.plotting import theme
from explorer.plotting.images import render_background
from explorer.plotting.tiles.maps import plot_tile_image
from explorer.review.annotations import VERDICTS, Annotation, ReviewRegion
from explorer.review.store import get_review_file
from explorer.state import State, StateSnapshot
from explorer.views.base import Bounds, GridPosition, View
from explorer.views.common.regions import get_selected_region
from explorer.views.content import Content, Plot, Span, Text, TextBlock
from explorer.views.controls import Button, Control, Entry

_VERDICT_COLOURS = {"model_error": "#ff7a45", "label_error": "#38b6ff", "unsure": "#ffe14d"}
_SIDE = 320


@dataclass(frozen=True)
class MarkingResult:
    pixels: np.ndarray
    shape: tuple[int, ...]
    target: str
    annotation: Annotation | None
    annotation_count: int
    spatial: bool
    highlight_label: str
    """What the highlighted pixels are."""


class Marking(View):
    slug = "marking"
    title = "Mark for review"
    app_only = True
    reads_review_list = True
    positions = (GridPosition("Tile", 1, 9, weight=0.8, height=240),)
    keys: ClassVar = {
        "m": ("mark:model_error", "Mark as a model error"),
        "l": ("mark:label_error", "Mark as a label error"),
        "u": ("mark:unsure", "Mark as unsure"),
        "n": ("focus:note", "Write a note"),
        "x": ("unmark", "Remove the mark, or bring it back"),
        "r": ("step:1", "Next region of the selection or of the errors"),
        "R": ("step:-1", "Previous region"),
        "w": ("whole", "The whole tile"),
    }

    note = param.String(None, allow_None=True, doc="Setting it writes the selected region's note.")
    removed = param.Dict({}, doc="Removed annotations by region key, for undoing a removal.")

    unshared_params = ("note",)

    def __init__(self, state: State, **settings: object) -> None:
        super().__init__(state, **settings)
        self.param.watch(self._write_note, "note", onlychanged=False)

    def get_region(self, snapshot: StateSnapshot) -> ReviewRegion:
        """Return the region that a verdict applies to: the last one selected in any view."""
        if region := get_selected_region(snapshot):
            return region
        return (
            self._find_region(snapshot, snapshot.pixel)
            if snapshot.pixel
            else ReviewRegion.from_mask(snapshot.engine, snapshot.tile)
        )

    def _find_region(self, snapshot: StateSnapshot, pixel: tuple[int, ...]) -> ReviewRegion:
        """Return the annotated region at `pixel`, else the highlighted one, else any."""
        engine, name = snapshot.engine, snapshot.tile
        evaluated = engine.build_mask(name)
        if not all(0 <= index < size for index, size in zip(pixel, evaluated.shape, strict=True)):
            return ReviewRegion.from_mask(engine, name)
        regions = (mark.region for mark in get_review_file(self.state).read().annotations.values())
        tile_items = (
            region
            for region in regions
            if region.tile == name and region.runs and not region.describe_mismatch(engine)
        )
        if marked := [region for region in tile_items if region.to_mask(engine)[pixel]]:
            return min(marked, key=lambda region: region.count_pixels(engine))
        highlighted = engine.build_mask(name, snapshot.ranking.highlight)
        numbers = _label_regions(snapshot, highlighted if highlighted[pixel] else evaluated).labels
        return ReviewRegion.from_mask(
            engine, name, numbers == numbers[pixel] if numbers[pixel] else None
        )

    def _select_mask(self, snapshot: StateSnapshot, mask: np.ndarray | None = None) -> None:
        self.state.region = astuple(ReviewRegion.from_mask(snapshot.engine, snapshot.tile, mask))

    def compute(self, snapshot: StateSnapshot) -> MarkingResult:
        engine, region = snapshot.engine, self.get_region(snapshot)
        marks, tile = (
            get_review_file(self.state).read().annotations,
            engine.tile_reader.read_tile(snapshot.tile),
        )
        tile_items = [
            mark
            for mark in marks.values()
            if mark.region.tile == tile.name and not mark.region.describe_mismatch(engine)
        ]
        image = render_background(tile, snapshot.legend)
        shape = fit_shape(image.shape, _SIDE)
        pixels = resize_image(image, shape).copy()
        if engine.schema.spatial:
            highlighted = resize_mask(
                engine.build_mask(tile.name, snapshot.ranking.highlight), shape
            )
            pixels[highlighted] = apply_alpha_blend(
                pixels[highlighted], theme.to_rgb(theme.HIGHLIGHT_ON_IMAGE), 0.55
            )
            for mark in (mark for mark in tile_items if mark.region.runs):
                pixels[resize_mask(mark.region.to_mask(engine), shape)] = theme.to_rgb(
                    _VERDICT_COLOURS[mark.verdict]
                )
        if region.runs:
            inside = resize_mask(region.to_mask(engine), shape)
            pixels[~inside] = apply_alpha_blend(pixels[~inside], theme.to_rgb(theme.INK), 0.4)
            pixels[find_inner_boundary(~inside)] = theme.to_rgb(theme.PAPER)
        target = _describe_region(snapshot, region)
        return MarkingResult(
            pixels,
            tile.shape,
            target,
            marks.get(region.key),
            len(tile_items),
            engine.schema.spatial,
            "Selected" if snapshot.ranking.has_pixel_selection else "Errors",
        )

    def draw(self, result: MarkingResult) -> Content:
        element = plot_tile_image(result.pixels, result.shape if result.spatial else None)
        plot = Plot("marking", element, tap=result.spatial, drag="box" if result.spatial else None)
        paragraphs: list[Text] = [Span(result.target, "strong"), Span("Not marked.", "muted")]
        if mark := result.annotation:
            paragraphs[1:] = [
                Span(VERDICTS[mark.verdict], "strong", _VERDICT_COLOURS[mark.verdict]),
                mark.note,
            ]
        if result.spatial:
            paragraphs.append(
                [
                    Span(f"{result.highlight_label}. ", "muted", theme.HIGHLIGHT_ON_IMAGE),
                    Span(f"{format_count(result.annotation_count, 'mark')} here.", "muted"),
                ]
            )
            paragraphs.append(Span("Click a region, drag a box, or press r for the next.", "muted"))
        paragraphs.append(Span("Keys: m, l or u marks, n notes, x removes.", "muted"))
        return [[plot, TextBlock(paragraphs, weight=0.85)]]

    def get_controls(self, snapshot: StateSnapshot, result: MarkingResult | None) -> list[Control]:
        mark, region = result.annotation if result else None, self.get_region(snapshot)
        return [
            *(Button(label, f"mark:{verdict}") for verdict, label in VERDICTS.items()),
            Button("Unmark", "unmark", mark is not None),
            *[Button("Whole tile", "whole", bool(region.runs))] * snapshot.engine.schema.spatial,
            Entry("note", "Note", mark.note if mark else "", "Enter saves it", subject=region.key),
        ]

    def on_action(self, action: str) -> None:
        command, _, argument = action.partition(":")
        snapshot, file = self.state.get_snapshot(), get_review_file(self.state)
        region = self.get_region(snapshot)
        if command == "whole":
            self._select_mask(snapshot)
        elif command == "step" and snapshot.engine.schema.spatial:
            self._step_region(snapshot, region, -1 if argument == "-1" else 1)
        elif command == "mark":
            file.annotate_region(region, snapshot.engine.name, argument)
            self.state.review_changed = True
        elif command == "unmark" and region.key in file.read().annotations:
            before = file.apply_update(lambda review: review.drop_annotation(region.key))
            self.removed = self.removed | {
                key: mark for key, mark in before.annotations.items() if key == region.key
            }
            self.state.param.update(
                review_changed=True, message="Removed. Pressing x brings it back."
            )
        elif command == "unmark" and region.key in self.removed:
            file.apply_update(lambda review: review.merge_entries([self.removed[region.key]]))
            self.state.review_changed = True

    def _write_note(self, event: param.parameterized.Event) -> None:
        snapshot = self.state.get_snapshot()
        get_review_file(self.state).annotate_region(
            self.get_region(snapshot), snapshot.engine.name, note=event.new
        )
        self.state.review_changed = True

    def _step_region(self, snapshot: StateSnapshot, region: ReviewRegion, step: int) -> None:
        """Select the next region by descending size. The cycle includes the whole tile."""
        engine = snapshot.engine
        components = _label_regions(
            snapshot, engine.build_mask(region.tile, snapshot.ranking.highlight)
        )
        order = [0, *(1 + np.argsort(-components.sizes[1:], kind="stable")).tolist()]
        current = int(components.labels[region.to_mask(engine)].max()) if region.runs else 0
        number = order[(order.index(current) + step) % len(order)]
        self._select_mask(snapshot, components.labels == number if number else None)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        snapshot = self.state.get_snapshot()
        self.state.region = astuple(self._find_region(snapshot, (math.floor(y), math.floor(x))))

    def on_box(self, plot_name: str, x: Bounds, y: Bounds, is_final: bool) -> None:
        if not is_final:
            return
        snapshot = self.state.get_snapshot()
        mask = np.zeros_like(snapshot.engine.build_mask(snapshot.tile))
        mask[tuple(slice(max(round(low), 0), max(round(high), 0)) for low, high in (y, x))] = True
        self._select_mask(snapshot, mask if mask.any() else None)


def _label_regions(snapshot: StateSnapshot, within: np.ndarray) -> ConnectedComponents:
    """Label the connected pixels of `within` that have the same truth and prediction."""
    tile, legend = snapshot.engine.tile_reader.read_tile(snapshot.tile), snapshot.legend
    cells = legend.get_indices(tile.truth) * (len(legend) + 1) + legend.get_indices(tile.pred)
    return label_components(np.where(within, cells, NO_LABEL))


def _describe_region(snapshot: StateSnapshot, region: ReviewRegion) -> str:
    engine, legend = snapshot.engine, snapshot.legend
    if engine.schema.spatial and not region.runs:
        return f"All of {region.tile}"
    tile, mask = engine.tile_reader.read_tile(region.tile), region.to_mask(engine)
    subject = format_count(region.count_pixels(engine), "pixel") if region.runs else region.tile
    truth, pred = (
        np.unique(legend.get_indices(labels[mask])) for labels in (tile.truth, tile.pred)
    )
    if len(truth) > 1 or len(pred) > 1 or truth[0] == len(legend):
        return subject
    labels = (*legend.labels, legend.label(UNPREDICTED))
    return f"{subject}: {labels[truth[0]]} → {labels[pred[0]]}"
