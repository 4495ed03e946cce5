"""Images with one label, class by class: how many there are, and what they look like."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import param

from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count, format_percent
from explorer.core.legend import Legend
from explorer.core.selection import MembershipPredicate
from explorer.dataset import Dataset
from explorer.plotting.gallery import plot_examples
from explorer.plotting.images import build_mosaic, get_thumbnail
from explorer.plotting.ticks import abbreviate_labels
from explorer.state import StateSnapshot
from explorer.stats.metrics import compute_ratio
from explorer.views.base import GridPosition, View
from explorer.views.common.paging import Page
from explorer.views.content import Content, Item, Plot, Span, Table, Text
from explorer.views.controls import Choice, Control, build_pager

_OUTCOMES = {"all": "All", "right": "Correct", "wrong": "Misclassified"}
_SIDE, _GAP, _ROWS_PER_PAGE = 96, 8, 100


@dataclass(frozen=True)
class ExamplesResult:
    legend: Legend
    counts: np.ndarray
    """(classes, 2): the misclassified and correct images in scope."""
    class_index: int
    tiles: list[str]
    predictions: list[str]
    wrong: np.ndarray
    paging: Page
    mosaic: np.ndarray | None
    corners: np.ndarray


class Examples(View):
    slug = "examples"
    title = "Examples of each class"
    hint = "Click a class, then an image"
    positions = (GridPosition("Examples", height=560),)
    depends_on_size = True
    keys: ClassVar = {
        "ArrowLeft": ("previous", "Previous page of examples"),
        "ArrowRight": ("next", "Next page of examples"),
    }

    code = param.Integer(None, doc="The class shown; None for the first selected, or with images.")
    outcome = param.Selector(objects=list(_OUTCOMES))
    page = param.Integer(0)
    page_length = param.Integer(None, bounds=(1, None), doc="Images per page when it was turned.")

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return not data.sources[0].schema.spatial

    @param.depends("code", "outcome", watch=True)
    def _reset_page(self) -> None:
        self.page = 0

    def compute(self, snapshot: StateSnapshot) -> ExamplesResult:
        engine, legend = snapshot.engine, snapshot.legend
        counts = engine.count(["truth", "correct"], snapshot.scope)
        if not counts.any():
            raise UnavailableError("No image is in scope. Widen the selection.")
        present = counts.any(axis=1)
        selected = present & engine.get_selected_cells(snapshot.where).any(axis=1)
        first = int((selected if selected.any() else present).argmax())
        class_index = legend.codes.index(self.code) if self.code in legend.codes else first
        where = snapshot.scope & MembershipPredicate.from_values("truth", legend.codes[class_index])
        wrong, right = engine.count(["tile", "correct"], where).T
        matches = np.flatnonzero(
            {"all": wrong + right, "right": right, "wrong": wrong}[self.outcome]
        )
        width, height = self.sizes.get("examples", (900, 620))
        columns, rows = (max((length + _GAP) // (_SIDE + _GAP), 1) for length in (width, height))
        capacity = columns * rows if engine.schema.rgb else _ROWS_PER_PAGE
        page = Page(len(matches), capacity, self.page, self.page_length)
        indices = matches[page.start : page.stop]
        tiles = [engine.tiles[index] for index in indices]
        labels = legend.predicted_labels
        predictions = [
            labels[legend.get_indices(engine.tile_reader.read_tile(tile).pred).item()]
            for tile in tiles
        ]
        corners = np.column_stack(np.divmod(np.arange(len(tiles)), columns)[::-1]) * (_SIDE + _GAP)
        corners += _GAP // 4
        mosaic = None
        if engine.schema.rgb:
            thumbnails = [get_thumbnail(engine, tile, legend, "image", _SIDE) for tile in tiles]
            mosaic = build_mosaic((width, height), corners, thumbnails)
        is_error = wrong[indices] > 0
        return ExamplesResult(
            legend,
            counts,
            class_index,
            tiles,
            predictions,
            is_error,
            page,
            mosaic,
            corners,
        )

    def draw(self, result: ExamplesResult) -> Content:
        legend, (wrong, right) = result.legend, result.counts.T
        rows: list[list[Text]] = [
            [Span(label, swatch=colour), f"{total:,}", f"{errors:,}", format_percent(recall, 1)]
            for label, colour, total, errors, recall in zip(
                legend.labels,
                legend.colours,
                wrong + right,
                wrong,
                compute_ratio(right, wrong + right),
                strict=True,
            )
        ]
        actions = [f"class:{code}" for code in legend.codes]
        header = ["Class", "Images", "Errors", "Recall"]
        table = Table(header, rows, actions=actions, selected_row=result.class_index, weight=0.38)
        return [[table, _draw_examples(result)]]

    def get_controls(self, snapshot: StateSnapshot, result: ExamplesResult | None) -> list[Control]:
        page, page_count = (result.paging.index, result.paging.count) if result else (0, 1)
        return [
            Choice("outcome", "", _OUTCOMES, self.outcome, buttons=True),
            *build_pager("page", page, page_count),
        ]

    def on_action(self, action: str) -> None:
        if action.startswith("class:"):
            self.code = int(action.removeprefix("class:"))
        elif action in ("previous", "next") and self.result:
            page = replace(self.result.paging, requested_index=self.page, length=self.page_length)
            index = page.get_adjacent_index(1 if action == "next" else -1)
            self.param.update(page=index, page_length=page.capacity)
        else:
            super().on_action(action)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        for tile, (left, top) in zip(self.result.tiles, self.result.corners, strict=True):
            if left <= x < left + _SIDE and top <= y < top + _SIDE:
                self.state.open_tile(tile)


def _draw_examples(result: ExamplesResult) -> Item:
    page = result.paging
    size = (
        f"images {page.format_range()}"
        if page.count > 1
        else format_count(page.item_count, "image")
    )
    title = f"{result.legend.labels[result.class_index]}: {size}"
    if result.mosaic is None:
        rows: list[list[Text]] = [
            [tile, Span(prediction, "error" if wrong else "plain")]
            for tile, prediction, wrong in zip(
                result.tiles, result.predictions, result.wrong, strict=True
            )
        ]
        actions = [f"tile:{tile}" for tile in result.tiles]
        return Table(["Image", "Predicted"], rows, title=title, text_columns=2, actions=actions)
    labels = result.legend.predicted_labels
    abbreviations = dict(zip(labels, abbreviate_labels(labels, 14), strict=True))
    tooltips, errors = [], []
    for tile, prediction, is_error in zip(
        result.tiles, result.predictions, result.wrong, strict=True
    ):
        tooltips.append(f"{tile}: predicted {prediction}")
        errors.append(abbreviations[prediction] if is_error else "")
    element = plot_examples(result.mosaic, result.corners, _SIDE, tooltips, errors)
    return Plot("examples", element, title=title, tap=True)
