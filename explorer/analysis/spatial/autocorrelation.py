"""The correlogram of a model's errors."""

from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from explorer.core.progress import track_progress
from explorer.core.selection import MembershipPredicate, SelectionLike
from explorer.core.threads import map_in_threads
from explorer.stats.correlogram import Correlogram, count_lag_pairs, generate_lags

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_TILES_PER_BATCH = 16


def compute_error_correlogram(engine: QueryEngine, where: SelectionLike = None) -> Correlogram:
    """Correlate the errors of all pixel pairs in scope that share a row or column of a tile."""
    scope, lags = engine.get_scope(where), generate_lags(engine.schema.tile_shape)
    errors = scope & MembershipPredicate.from_values("correct", 0)
    engine.build_columns(scope.names)

    def count_batch(start: int) -> np.ndarray:
        tiles = engine.tiles[start : start + _TILES_PER_BATCH]
        masks = zip(
            engine.build_masks(tiles, errors), engine.build_masks(tiles, scope), strict=True
        )
        # Consecutive tiles of equal shape are counted as one (tiles, 2, H, W) array.
        stacks = (np.array(list(run)) for _, run in groupby(masks, lambda pair: pair[0].shape))
        return np.sum([count_lag_pairs(stack[:, 0], stack[:, 1], lags) for stack in stacks], 0)

    starts = range(0, len(engine.tiles), _TILES_PER_BATCH)
    counts = track_progress("Correlating errors", map_in_threads(count_batch, starts), len(starts))
    return Correlogram.from_pair_counts(lags, np.sum(list(counts), axis=0))
