"""The ranked tiles, with the selected pixels highlighted."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import param

from explorer.analysis.tile_ranking import SORT_LABELS, THRESHOLD_LABELS, TileRanking
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_compact_count, format_count, format_score
from explorer.imaging.rendering import resize_mask
from explorer.plotting import theme
from explorer.plotting.gallery import CAPTION_HEIGHT, GAP, GalleryLayout, Thumbnail, plot_gallery
from explorer.plotting.images import get_thumbnail
from explorer.plotting.legend import LegendEntry, build_class_legend
from explorer.plotting.ticks import abbreviate_distinctly, abbreviate_labels
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.paging import Page
from explorer.views.content import Content, Plot
from explorer.views.controls import Choice, Control, Number, build_pager

_LAYER_LABELS = {"image": "Image", "truth": "Truth", "pred": "Prediction"}
_METRIC_LABELS = {"accuracy": "acc.", "error_rate": "error", "dice": "Dice"}
_MIN_TILE_SIDE, _MIN_IMAGE_SIDE, _MIN_EXPORT_SIDE = 92, 68, 16


@dataclass(frozen=True)
class GalleryResult:
    tiles: list[str]
    thumbnails: list[Thumbnail]
    layout: GalleryLayout
    legend: list[LegendEntry]
    paging: Page
    ranking_key: object

    @property
    def page(self) -> int:
        return self.paging.index


class Gallery(View):
    slug = "gallery"
    title = "Tiles"
    hint = "Click to open"
    positions = (GridPosition("Explore", 0, 2, weight=42, height=320),)
    depends_on_size = True
    keys: ClassVar = {
        "ArrowLeft": ("previous", "Previous page of tiles"),
        "ArrowRight": ("next", "Next page of tiles"),
        "Enter": ("open", "Open the first tile shown"),
    }

    layer = param.Selector(objects=list(_LAYER_LABELS))
    turned = param.Tuple((None, 0), doc="The key of a ranking, and the index of its open page.")
    page_length = param.Integer(None, bounds=(1, None), doc="Tiles per page when it was turned.")

    def compute(self, snapshot: StateSnapshot) -> GalleryResult:
        engine, ranking = snapshot.engine, snapshot.ranking
        if not (tile_count := len(ranking.order)):
            raise UnavailableError("Nothing matches. Widen the selection, or empty the threshold.")
        ranking_key = snapshot.ranking_key
        is_turned = self.turned[0] == ranking_key
        # A figure has the same tiles as the screen, at whatever size they then fit.
        fixed_length = self.page_length if self.is_export and is_turned else None
        min_side = _MIN_TILE_SIDE if engine.schema.spatial else _MIN_IMAGE_SIDE
        layout, capacity = _fit_layout(
            self.sizes.get("gallery", (620, 330)),
            fixed_length or tile_count,
            _MIN_EXPORT_SIDE if fixed_length else min_side,
        )
        page = Page(tile_count, capacity, self.turned[1] if is_turned else 0, self.page_length)
        indices = ranking.order[page.start : page.stop]
        tiles = [engine.tiles[index] for index in indices]
        side = layout.side * self.pixel_ratio
        images = [get_thumbnail(engine, tile, snapshot.legend, self.layer, side) for tile in tiles]
        legend = [] if self.layer == "image" else build_class_legend(snapshot.legend)
        if engine.schema.spatial:
            entry = LegendEntry("Errors", theme.ERROR_ON_IMAGE)
            if ranking.has_pixel_selection:
                entry = LegendEntry("Selected pixels", theme.HIGHLIGHT_ON_IMAGE)
            masks = engine.build_masks(tiles, ranking.highlight)
            images = [
                _highlight_pixels(*pair, str(entry.colour))
                for pair in zip(images, masks, strict=True)
            ]
            captions = _format_tile_captions(tiles, ranking, indices, layout.side)
            legend.insert(0, entry)
            notes = ["Scores are over each tile's pixels in scope"] * bool(
                snapshot.scope.drop_clauses("tile")
            )
        else:
            captions = _format_image_captions(snapshot, tiles, layout.side)
            notes = [f"{format_count(tile_count, 'image')}: truth → prediction"]
        notes += [f"Ranks {page.format_range()}"] * self.is_export
        legend += [LegendEntry(note, theme.PAPER) for note in notes]
        thumbnails = list(map(Thumbnail, images, *captions, strict=True))
        return GalleryResult(tiles, thumbnails, layout, legend, page, ranking_key)

    def draw(self, result: GalleryResult) -> Content:
        element = plot_gallery(
            result.thumbnails, result.layout, legend=result.legend, pixel_ratio=self.pixel_ratio
        )
        return [Plot("gallery", element, tap=True)]

    def get_controls(self, snapshot: StateSnapshot, result: GalleryResult | None) -> list[Control]:
        page, page_count = (result.page, result.paging.count) if result else (0, 1)
        return [
            Choice("sort", "Sort", SORT_LABELS, snapshot.sort),
            Choice("threshold_metric", "", THRESHOLD_LABELS, snapshot.threshold_metric),
            Number(
                "worse_than",
                "",
                snapshot.worse_than,
                0,
                1,
                0.01,
            ),
            Choice("layer", "", _LAYER_LABELS, self.layer),
            *build_pager("page", page, page_count),
        ]

    def on_action(self, action: str) -> None:
        if (result := self.result) is None:
            return
        if action == "open":
            self.state.open_tile(result.tiles[0])
        else:
            # After a quick series of keys, the Params are ahead of `result`.
            index = self.turned[1] if self.turned[0] == result.ranking_key else 0
            page = replace(result.paging, requested_index=index, length=self.page_length)
            index = page.get_adjacent_index(1 if action == "next" else -1)
            self.param.update(turned=(result.ranking_key, index), page_length=page.capacity)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        tiles = self.result.tiles
        if (index := self.result.layout.find_cell(x, y, len(tiles))) is not None:
            self.state.open_tile(tiles[index])


def _fit_layout(size: tuple[int, int], count: int, min_side: int) -> tuple[GalleryLayout, int]:
    """Return the largest cells that show `count` tiles or are `min_side` wide, and their number."""
    width, height = size
    min_row_limit = 2 if height >= 2 * (_MIN_IMAGE_SIDE + CAPTION_HEIGHT) else 1
    for row_count in range(1, max(min_row_limit, height // (min_side + CAPTION_HEIGHT)) + 1):
        max_side = max(height // row_count - CAPTION_HEIGHT, _MIN_EXPORT_SIDE)
        column_count = max(1, round((width + GAP) / (max_side + GAP) + 0.2))
        if column_count * row_count >= count:
            break
    side = max(min(max_side, (width + GAP) // column_count - GAP), 1)
    single_row_side = min(height - CAPTION_HEIGHT, (width + GAP) // count - GAP)
    if single_row_side > side:
        return GalleryLayout(size, count, single_row_side), count
    return GalleryLayout(size, column_count, side), min(column_count * row_count, count)


def _highlight_pixels(pixels: np.ndarray, mask: np.ndarray, colour: str) -> np.ndarray:
    dimmed = pixels - (pixels >> 3)
    dimmed[resize_mask(mask, pixels.shape[:2])] = theme.to_rgb(colour)
    return dimmed


def _format_tile_captions(
    tiles: list[str], ranking: TileRanking, indices: np.ndarray, side: int
) -> tuple[list[str], ...]:
    """Return the titles, subtitles and tooltips of tiles that are `side` pixels wide."""
    scores = [
        f"{format_compact_count(ranking.match_counts[index])} px · "
        f"{_METRIC_LABELS[ranking.metric]} {format_score(ranking.score[index], 2)}"
        for index in indices
    ]
    subtitles, max_length = scores, side // 5
    if max(map(len, subtitles)) > max_length:
        subtitles = [text.replace(" px", "") for text in scores]
    if max(map(len, subtitles)) > max_length:
        subtitles = [text.partition(" · ")[0] for text in scores]
    tooltips = [f"{tile}: {text}" for tile, text in zip(tiles, scores, strict=True)]
    return abbreviate_distinctly(tiles, int((side + GAP) / 7.8)), subtitles, tooltips


def _format_image_captions(
    snapshot: StateSnapshot, tiles: list[str], side: int
) -> tuple[list[str], ...]:
    """Return the truth, the prediction and the tooltip of images that have one label."""
    legend, labels, width = snapshot.legend, snapshot.legend.predicted_labels, side + GAP
    titles, subtitles = (
        abbreviate_labels(labels, length) for length in (int(width / 6.6), width // 6 - 2)
    )
    pairs = [
        (legend.get_indices(tile.truth).item(), legend.get_indices(tile.pred).item())
        for tile in map(snapshot.engine.tile_reader.read_tile, tiles)
    ]
    return (
        [titles[truth] for truth, _ in pairs],
        [f"→ {subtitles[pred]}" for _, pred in pairs],
        [
            f"{tile}: {labels[truth]} → {labels[pred]}"
            for tile, (truth, pred) in zip(tiles, pairs, strict=True)
        ],
    )
