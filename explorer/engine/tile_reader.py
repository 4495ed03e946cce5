"""Reads a model's source tiles, verified against the index."""

import numpy as np

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.tile import Tile
from explorer.engine.cell_table import CellTable
from explorer.engine.feature_registry import FeatureRegistry
from explorer.index.columns import compute_feature_values


class TileReader:
    """Access by name to the tiles that `table` indexes."""

    def __init__(self, table: CellTable, registry: FeatureRegistry) -> None:
        self._table, self._registry = table, registry
        self._model_index = table.model_index

    def get_tile_index(self, tile: str) -> int:
        """Return the position of `tile` on the tile axis of every count."""
        if reason := self._model_index.skipped.get(tile):
            raise InputError(f"The tile {tile!r} was skipped. {reason}")
        if tile not in self._table.tile_indices:
            kind = f"tile of {self._model_index.source.model}"
            raise InputError(format_unknown_name(kind, tile, self._table.tiles))
        return self._table.tile_indices[tile]

    def read_tile(self, tile: str) -> Tile:
        """Open `tile`, raising `SourceChangedError` if its files differ from those indexed."""
        source = self._model_index.source
        shard_index, position = self._table.locate_tile(self.get_tile_index(tile))
        shard = self._model_index.shards[shard_index]
        shard.verify_fingerprints(source, slice(position, position + 1))
        return source.open_tile(tile)

    def read_truth(self, tile: str) -> np.ndarray:
        return self.read_tile(tile).truth

    def read_feature_values(self, tile: str, name: str) -> np.ndarray:
        """Return the (H, W) values of the feature `name` in `tile`."""
        return compute_feature_values(self._registry.get_feature(name), self.read_tile(tile))
