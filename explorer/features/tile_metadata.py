"""The columns of the tile metadata table, each of which is constant within a tile."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from explorer.core.feature import Feature, FeatureContext
from explorer.core.files import compute_digest
from explorer.core.tile import Tile


def create_features(context: FeatureContext) -> Iterator[Feature]:
    for name, column in context.source.tile_columns.items():
        if column.keywords is not None:
            yield Feature(
                name,
                family="Tile metadata",
                compute=partial(_broadcast_values, column.values),
                version=compute_digest(1, list(column.values.items())),
                **column.keywords,
            )


def _broadcast_values(values: Mapping[str, float], tile: Tile) -> np.ndarray:
    # A batch of images has one name for each row.
    return np.broadcast_to([[values[name]] for name in tile.names], tile.shape)
