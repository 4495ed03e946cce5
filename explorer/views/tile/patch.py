"""One image with one label: its truth, its top class and the probability of every class."""

from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from explorer.core.errors import InputError
from explorer.core.formatting import format_percent
from explorer.core.labels import NO_LABEL
from explorer.core.legend import UNPREDICTED, Legend
from explorer.core.tile import Tile
from explorer.dataset import Dataset
from explorer.plotting import theme
from explorer.plotting.tiles.bars import plot_probabilities
from explorer.plotting.tiles.maps import plot_tile_image
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.content import Content, Item, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Button, Control, build_pager

_MAX_BAR_COUNT = 50
_NO_IMAGE = "No image. Give --image the directory that the table's paths start from."


@dataclass(frozen=True)
class PatchResult:
    name: str
    legend: Legend
    truth: int
    pred: int
    image: np.ndarray | str
    """The pixels, or the reason that there are none."""
    prob: dict[int, float]
    """By class code, most probable first."""
    feature_values: dict[str, str]


class Patch(View):
    slug = "patch"
    title = "Image"
    hint = "← and → follow the gallery's order"
    positions = (GridPosition("Tile", 0, 0, height=560),)
    keys: ClassVar = {
        "ArrowLeft": ("previous", "Previous image"),
        "ArrowRight": ("next", "Next image"),
    }

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return not data.sources[0].schema.spatial

    def compute(self, snapshot: StateSnapshot) -> PatchResult:
        engine, tile = snapshot.engine, snapshot.engine.tile_reader.read_tile(snapshot.tile)
        prob = {}
        if tile.prob is not None:
            codes = engine.source.prob_classes or engine.legend.codes
            pairs = zip(codes, tile.prob.ravel().tolist(), strict=True)
            defined = [pair for pair in pairs if not np.isnan(pair[1])]
            prob = dict(sorted(defined, key=lambda pair: -pair[1]))
        feature_values = {}
        for name in ("confidence", "entropy", *engine.schema.layers, *engine.source.tile_columns):
            with suppress(InputError):
                feature, value = (
                    engine.registry.get_feature(name),
                    engine.tile_reader.read_feature_values(tile.name, name).item(),
                )
                if not np.isnan(value):
                    names = dict(zip(feature.levels or (), feature.level_names or (), strict=False))
                    feature_values[feature.label] = names.get(value, f"{value:.3g}")
        truth, pred = tile.truth.item(), tile.pred.item()
        return PatchResult(
            tile.name, snapshot.legend, truth, pred, _read_image(tile), prob, feature_values
        )

    def draw(self, result: PatchResult) -> Content:
        items: list[Item] = [_draw_image(result), _draw_probabilities(result)]
        if result.feature_values:
            items.append(
                Table(["Feature", "Value"], list(result.feature_values.items()), weight=0.45)
            )
        return [TextBlock([_format_outcome(result)]), items]

    def get_controls(self, snapshot: StateSnapshot, result: PatchResult | None) -> list[Control]:
        pager = build_pager("image", snapshot.tile_rank, len(snapshot.ranking.order), wraps=True)
        return [Button("Fit", "fit", title="Reset the zoom"), *pager]

    def on_action(self, action: str) -> None:
        if action == "fit":
            self.state.zoom = None
        else:
            self.state.step_tile(1 if action == "next" else -1)


def _read_image(tile: Tile) -> np.ndarray | str:
    try:
        if tile.rgb is not None:
            return tile.rgb
    except InputError as error:
        return str(error)
    return "This image's file is missing." if tile.schema.rgb else _NO_IMAGE


def _get_class_style(legend: Legend, code: int) -> tuple[str, str]:
    """Return the label and colour. A model may score a class that is not in `legend`."""
    if code not in legend.codes:
        return legend.label(UNPREDICTED) if code == NO_LABEL else f"Class {code}", theme.FAINT
    return legend.label(code), legend.colours[legend.codes.index(code)]


def _format_outcome(result: PatchResult) -> Text:
    def format_class(code: int) -> Span:
        name, colour = _get_class_style(result.legend, code)
        return Span(name, "strong", colour)

    if result.truth == NO_LABEL:
        truth, outcome = Span("none", "strong"), Span("Not evaluated", "muted")
    else:
        truth, is_correct = format_class(result.truth), result.truth == result.pred
        outcome = Span("Correct", "better") if is_correct else Span("Misclassified", "error")
    spans: list[str | Span] = [Span(result.name, "strong"), " · Truth ", truth]
    spans += [" · Predicted ", format_class(result.pred)]
    if result.pred in result.prob:
        spans.append(f" ({format_percent(result.prob[result.pred], 1)})")
        if (best := max(result.prob.values())) > result.prob[result.pred]:
            spans += [
                " · Top class ",
                format_class(next(iter(result.prob))),
                f" ({format_percent(best, 1)})",
            ]
    return [*spans, " · ", outcome]


def _draw_image(result: PatchResult) -> Item:
    if isinstance(result.image, str):
        return TextBlock([Span(result.image, "muted")], weight=0.6)
    return Plot(
        "patch", plot_tile_image(result.image), drag="pan", zoom="tile", subject=result.name
    )


def _draw_probabilities(result: PatchResult) -> Item:
    if not result.prob:
        return TextBlock([Span("No probabilities. They come from prob_<class> columns.", "muted")])
    codes = [
        code
        for rank, code in enumerate(result.prob)
        if rank < _MAX_BAR_COUNT or code == result.truth
    ]
    labels, colours = zip(*(_get_class_style(result.legend, code) for code in codes), strict=True)
    hidden_count = len(result.prob) - len(codes)
    element = plot_probabilities(
        [result.prob[code] for code in codes],
        labels,
        colours,
        codes.index(result.truth) if result.truth in codes else None,
        "Probability"
        + f" ({hidden_count} less probable classes are not shown)" * bool(hidden_count),
    )
    return Plot("patch_probabilities", element)
