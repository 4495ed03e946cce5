"""One tile: its image, truth, one or two predictions and their errors, under one zoom."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import param

from explorer.core.dates import format_date_label
from explorer.core.errors import InputError
from explorer.core.labels import NO_LABEL
from explorer.core.legend import Legend
from explorer.core.tile import Tile
from explorer.dataset import Dataset
from explorer.engine.query_engine import QueryEngine
from explorer.imaging.rendering import (
    apply_alpha_blend,
    find_inner_boundary,
    fit_shape,
    resize_image,
    resize_mask,
    select_display_bands,
)
from explorer.plotting import theme
from explorer.plotting.images import (
    NO_CLASS,
    render_background,
    render_class_map,
)
from explorer.plotting.legend import LegendEntry, build_class_legend
from explorer.plotting.tiles.maps import (
    NO_OUTLINE,
    LabelMaps,
    Outline,
    plot_tile_panel,
    trace_outline,
)
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.regions import get_selected_region
from explorer.views.content import Content, Plot, Span, TextBlock
from explorer.views.controls import Button, Choice, Control, Number, Toggle, build_pager

_MAX_SIDE = 1024
_MAX_CLASSES_IN_CAPTION = 5
"""With more classes, their legend goes under the panes, where it has the whole width."""
_CLOUD = "#4cf0e0"
_COLOUR_LABELS = {False: "True colour", True: "False colour"}
_TOOLTIP_LABELS = {"truth": "Truth", "pred": "Prediction", "other": "Other"}

type _Layers = dict[str, tuple[np.ndarray, str]]
"""The mask and the colour of each legend label."""


@dataclass(frozen=True)
class Pane:
    name: str
    title: str
    pixels: np.ndarray
    entries: list[LegendEntry]


@dataclass(frozen=True)
class TileResult:
    tile: str
    shape: tuple[int, ...]
    panes: list[Pane]
    label_maps: LabelMaps
    pixel: tuple[int, int] | None
    shared_entries: list[LegendEntry]
    region_outline: Outline


class TilePanes(View):
    slug = "tile"
    title = "Tile"
    hint = "Scroll to zoom, drag to pan, click a pixel"
    positions = (GridPosition("Tile", 0, 0, height=390),)
    keys: ClassVar = {
        "ArrowLeft": ("previous", "Previous tile"),
        "ArrowRight": ("next", "Next tile"),
    }

    date = param.Integer(None, doc="None for the clear composite.")
    false_colour = param.Boolean(False)
    cloud_mask = param.Boolean(True)
    opacity = param.Number(0.8, bounds=(0, 1))
    errors_of = param.Integer(None, doc="A class's code; None for all errors.")
    against = param.String(None, doc="A second model to show beside the current one.")

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return data.sources[0].schema.spatial

    @classmethod
    def validate_setting(cls, name: str, value: Any, snapshot: StateSnapshot) -> None:
        super().validate_setting(name, value, snapshot)
        options = {
            "date": range(len(snapshot.engine.schema.dates)),
            "errors_of": snapshot.legend.codes,
        }
        if name in options and value not in options[name]:
            raise ValueError(f"Invalid {name} {value!r}: expected one of {list(options[name])}.")

    def compute(self, snapshot: StateSnapshot) -> TileResult:
        engine, legend, name = snapshot.engine, snapshot.legend, snapshot.tile
        tile = engine.tile_reader.read_tile(name)
        shape = fit_shape(tile.shape, min(max(tile.shape), _MAX_SIDE))
        date = self.date if self.date in range(len(engine.schema.dates)) else None
        image = resize_image(render_background(tile, legend, None, self.false_colour), shape)
        dated_image = (
            image
            if date is None
            else resize_image(render_background(tile, legend, date, self.false_colour), shape)
        )
        class_maps = {"truth": ("Truth", tile.truth), "pred": ("Prediction", tile.pred)}
        error_title, layers = _build_error_layers(tile, legend, self.errors_of)
        if other := engine.other_engines.get(self.against):
            other_pred = _read_other_prediction(other, tile)
            class_maps["pred"] = f"A: {engine.name}", tile.pred
            if other_pred is None:
                class_maps["other"] = (
                    f"B: {other.name} lacks this tile",
                    np.full(tile.shape, NO_LABEL),
                )
            else:
                class_maps["other"] = f"B: {other.name}", other_pred
                layers = _build_change_layers(tile, other_pred, legend, self.errors_of)
        in_scope = engine.build_mask(name, snapshot.scope)
        # Unlabelled pixels are out of every scope, but only a brush dims them.
        dimmed = ~resize_mask(in_scope, shape) if snapshot.scope else np.zeros(shape, bool)
        class_panes = [
            self._build_class_pane(pane_name, title, image, labels, legend)
            for pane_name, (title, labels) in class_maps.items()
        ]
        panes = [
            self._build_image_pane(tile, dated_image, date),
            *class_panes,
            _build_error_pane(snapshot, error_title, layers, image, in_scope),
        ]
        for pane in panes:
            pane.pixels[dimmed] = apply_alpha_blend(
                pane.pixels[dimmed], theme.to_rgb(NO_CLASS), 0.62
            )
        if snapshot.scope:
            panes[0].entries.append(LegendEntry("Dark: out of scope", NO_CLASS))
        label_maps = {
            _TOOLTIP_LABELS[pane_name]: (
                resize_image(legend.get_indices(labels).astype(np.uint8), shape, False),
                (*legend.labels, _get_no_label_text(pane_name)),
            )
            for pane_name, (_, labels) in class_maps.items()
        }
        shared_entries = []
        if len(legend) > _MAX_CLASSES_IN_CAPTION or other:
            shared_entries = list(dict.fromkeys(e for pane in class_panes for e in pane.entries))
            for pane in class_panes:
                pane.entries.clear()
        region = get_selected_region(snapshot)
        outline = trace_outline(region.to_mask(engine)) if region and region.runs else NO_OUTLINE
        return TileResult(
            name, tile.shape, panes, label_maps, snapshot.pixel, shared_entries, outline
        )

    def _build_image_pane(self, tile: Tile, image: np.ndarray, date: int | None) -> Pane:
        pixels, entries, schema = image.copy(), [], tile.schema
        if self.false_colour and schema.bands:
            entries.append(
                LegendEntry(
                    ", ".join(select_display_bands(schema, True)).upper() + " as RGB", theme.PAPER
                )
            )
        with suppress(InputError):  # The header reports an unreadable mask.
            if date is not None and self.cloud_mask and tile.clouds is not None:
                overlays = [("Cloud mask", tile.clouds[date], _CLOUD)]
                if tile.unobserved is not None and tile.unobserved[date].any():
                    overlays.append(("Not observed", tile.unobserved[date], theme.MUTED))
                for label, mask, colour in overlays:
                    resized = resize_mask(mask, pixels.shape[:2])
                    pixels[resized] = apply_alpha_blend(pixels[resized], theme.to_rgb(colour), 0.2)
                    pixels[find_inner_boundary(resized)] = theme.to_rgb(colour)
                    entries.append(
                        LegendEntry(f"{label}, {mask.mean():.0%} of tile", colour, "outline")
                    )
        date_suffix = "" if date is None else f" · {format_date_label(schema.dates[date])}"
        return Pane("image", f"{tile.name}{date_suffix}", pixels, entries)

    def _build_class_pane(
        self, name: str, title: str, image: np.ndarray, labels: np.ndarray, legend: Legend
    ) -> Pane:
        colours = resize_image(render_class_map(labels, legend), image.shape[:2], False)
        present = np.flatnonzero(np.bincount(legend.get_indices(labels).ravel()))
        entries = build_class_legend(legend, present)
        if len(legend) in present:
            entries.append(LegendEntry(_get_no_label_text(name), NO_CLASS))
        return Pane(name, title, apply_alpha_blend(image, colours, self.opacity), entries)

    def draw(self, result: TileResult) -> Content:
        plots = [
            Plot(
                f"tile {pane.name}",
                plot_tile_panel(
                    pane.pixels,
                    result.shape,
                    result.label_maps,
                    result.region_outline,
                    result.pixel,
                    pane.entries,
                ),
                title=pane.title,
                tap=True,
                drag="pan",
                zoom="tile",
                subject=result.tile,
            )
            for pane in result.panes
        ]
        legend = [
            Span(f"{entry.label}\u2003", "muted", str(entry.colour))
            for entry in result.shared_entries
        ]
        return [plots, *[TextBlock([legend])] * bool(legend)]

    def get_controls(self, snapshot: StateSnapshot, result: TileResult | None) -> list[Control]:
        schema, legend = snapshot.engine.schema, snapshot.legend
        dates = {None: "Composite"} | {
            index: format_date_label(date).capitalize() for index, date in enumerate(schema.dates)
        }
        classes = {None: "All classes"} | dict(zip(legend.codes, legend.labels, strict=True))
        controls: list[Control] = []
        if len(schema.dates) > 1 or schema.clouds:
            controls.append(Choice("date", "Date", dates, self.date))
        if select_display_bands(schema, True) != select_display_bands(schema, False):
            controls.append(Choice("false_colour", "", _COLOUR_LABELS, self.false_colour))
        if schema.clouds and self.date is not None:
            controls.append(Toggle("cloud_mask", "Cloud mask", self.cloud_mask))
        if others := snapshot.engine.other_engines:
            models = {None: "No other model"} | {name: name for name in others}
            against = self.against if self.against in others else None
            controls.append(Choice("against", "Against", models, against))
        return [
            *controls,
            Number("opacity", "Overlay", self.opacity, 0, 1, 0.05, slider=True),
            Choice("errors_of", "Errors of", classes, self.errors_of),
            Button("Fit", "fit", title="Reset the zoom"),
            *build_pager("tile", snapshot.tile_rank, len(snapshot.ranking.order), wraps=True),
        ]

    def on_action(self, action: str) -> None:
        if action == "fit":
            self.state.zoom = None
        else:
            self.state.step_tile(1 if action == "next" else -1)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        row, column = math.floor(y), math.floor(x)
        if 0 <= row < self.result.shape[0] and 0 <= column < self.result.shape[1]:
            self.state.param.update(pixel=(self.result.tile, row, column), region=None)


def _get_no_label_text(pane_name: str) -> str:
    return "Unlabelled" if pane_name == "truth" else "Unpredicted"


def _read_other_prediction(other: QueryEngine, tile: Tile) -> np.ndarray | None:
    """Return the prediction of `other`, or None if it has no tile of that name and shape."""
    if tile.name not in other.tiles:
        return None
    pred = other.tile_reader.read_tile(tile.name).pred
    return pred if pred.shape == tile.shape else None


def _build_error_layers(tile: Tile, legend: Legend, code: int | None) -> tuple[str, _Layers]:
    """Return the title and the layers of the errors of class `code`, or of all classes."""
    labelled = tile.truth != NO_LABEL
    if code not in legend.codes:
        is_error = labelled & (tile.truth != tile.pred)
        return "Errors", {"Misclassified": (is_error, theme.ERROR_ON_IMAGE)}
    is_true, is_predicted = tile.truth == code, labelled & (tile.pred == code)
    return legend.label(code), {
        "True positive": (is_true & is_predicted, theme.TRUE_POSITIVE),
        "False negative": (is_true & ~is_predicted, theme.FALSE_NEGATIVE),
        "False positive": (is_predicted & ~is_true, theme.FALSE_POSITIVE),
    }


def _build_change_layers(
    tile: Tile, other_pred: np.ndarray, legend: Legend, code: int | None
) -> _Layers:
    """Return the layers of two models' errors of class `code`, or of all classes."""
    labelled = tile.truth != NO_LABEL
    first, second = (
        labelled
        & ((pred == code) != (tile.truth == code) if code in legend.codes else pred != tile.truth)
        for pred in (tile.pred, other_pred)
    )
    return {
        "Only A": (first & ~second, theme.WORSE),
        "Only B": (second & ~first, theme.BETTER),
        "Both": (first & second, theme.ERROR_ON_IMAGE),
    }


def _build_error_pane(
    snapshot: StateSnapshot, title: str, layers: _Layers, image: np.ndarray, in_scope: np.ndarray
) -> Pane:
    if snapshot.focus:
        is_selected = snapshot.engine.build_mask(snapshot.tile, snapshot.where)
        layers = layers | {"Selected": (is_selected, theme.HIGHLIGHT_ON_IMAGE)}
    grey = image.mean(axis=-1, keepdims=True).astype(np.uint8).repeat(3, axis=-1)
    pixels = apply_alpha_blend(grey, theme.to_rgb(theme.MUTED), 0.4)
    for mask, colour in layers.values():
        pixels[resize_mask(mask, image.shape[:2])] = theme.to_rgb(colour)
    entries = [
        LegendEntry(f"{label} {int((mask & in_scope).sum()):,}", colour)
        for label, (mask, colour) in layers.items()
    ]
    return Pane("errors", f"{title}, in scope" if snapshot.scope else title, pixels, entries)
