"""Square resampling blocks for a small scene, which has too few tiles to use as blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from explorer.core.feature import Feature, FeatureContext
from explorer.core.files import compute_digest
from explorer.core.source import POLYGON_LAYER, Source
from explorer.core.tile import Tile

FEATURE_NAME = "resampling_block"
_MAX_TILE_COUNT = 16
# Larger blocks are less correlated, so use no more blocks than the search needs.
_TARGET_BLOCK_COUNT = 25
_MIN_BLOCK_COUNT = 9
_MIN_SIDE_LENGTH = 64


def create_features(context: FeatureContext) -> Iterator[Feature]:
    source, tiles = context.source, context.tiles
    if len(tiles) > _MAX_TILE_COUNT:
        return
    if not (source.tiled_from_scenes or any(map(source.get_footprint, tiles))):
        return
    row_count, column_count = get_block_grid_shape(source, len(tiles))
    block_count = len(tiles) * row_count * column_count
    if block_count >= _MIN_BLOCK_COUNT and min(source.schema.tile_shape) >= _MIN_SIDE_LENGTH:
        has_polygons = POLYGON_LAYER in source.schema.layers
        fingerprints = source.get_fingerprints(tiles) if has_polygons else None
        yield Feature(
            FEATURE_NAME,
            "Resampling block",
            "Geometry",
            _BlockGrid(source, tiles, row_count, column_count).assign_blocks,
            levels=tuple(range(block_count)),
            on_demand=True,
            version=compute_digest(1, tiles, row_count, column_count, fingerprints),
        )


def get_block_grid_shape(source: Source, tile_count: int) -> tuple[int, int]:
    """Return the number of rows and columns of blocks per tile."""
    height, width = source.schema.tile_shape
    side_length = sqrt(tile_count * height * width / _TARGET_BLOCK_COUNT)
    row_count = _limit_divisions(height, round(height / side_length))
    return row_count, _limit_divisions(width, round(width / side_length))


def _limit_divisions(length: int, division_count: int) -> int:
    return max(1, min(division_count, length // _MIN_SIDE_LENGTH))


@dataclass(eq=False)
class _BlockGrid:
    source: Source
    tiles: list[str]
    row_count: int
    column_count: int

    def assign_blocks(self, tile: Tile) -> np.ndarray:
        """Return each pixel's block index. A polygon takes the block of its first pixel."""
        blocks = self._compute_grid_indices(tile)
        if (ids := self._get_polygon_ids(tile)) is not None:
            sorted_ids, polygon_blocks = self._polygon_blocks
            in_polygon = np.isfinite(ids)
            blocks[in_polygon] = polygon_blocks[np.searchsorted(sorted_ids, ids[in_polygon])]
        return blocks

    def _compute_grid_indices(self, tile: Tile) -> np.ndarray:
        rows, columns = (
            np.arange(length) * _limit_divisions(length, division_count) // length
            for length, division_count in zip(
                tile.shape, (self.row_count, self.column_count), strict=True
            )
        )
        offset = self.tiles.index(tile.name) * self.row_count * self.column_count
        return offset + rows[:, None] * self.column_count + columns

    def _get_polygon_ids(self, tile: Tile) -> np.ndarray | None:
        return tile.get_layer(POLYGON_LAYER) if POLYGON_LAYER in self.source.schema.layers else None

    @cached_property
    def _polygon_blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """The polygon IDs in ascending order, and the block index of each."""
        ids, blocks = [], []
        for tile in map(self.source.open_tile, self.tiles):
            if (layer := self._get_polygon_ids(tile)) is not None:
                tile_ids, first_indices = np.unique(layer, return_index=True)
                ids.append(tile_ids)
                blocks.append(self._compute_grid_indices(tile).ravel()[first_indices])
        sorted_ids, first_indices = np.unique(np.concatenate(ids), return_index=True)
        return sorted_ids, np.concatenate(blocks)[first_indices]
