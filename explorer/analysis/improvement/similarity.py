"""Selects the samples whose embeddings are nearest to that of one sample."""

from numbers import Integral

import numpy as np

from explorer.core.errors import InputError, UnavailableError
from explorer.core.selection import RangePredicate, Selection
from explorer.engine.query_engine import QueryEngine
from explorer.features.embeddings import NO_EMBEDDINGS_REASON, create_distance_feature


def get_default_neighbour_count(vector_count: int) -> int:
    """Return 1% of `vector_count`, but at least 5 and at most 10,000."""
    return min(max(vector_count // 100, 5), 10_000)


def select_similar(
    engine: QueryEngine, tile: str, pixel: tuple[int, int] | None = None, count: int | None = None
) -> Selection:
    """Return a threshold on the distance to one sample's vector; see `Dataset.select_similar`."""
    if (embeddings := engine.source.embeddings) is None:
        raise UnavailableError(f"Similar samples are not available: {NO_EMBEDDINGS_REASON}.")
    if count is None:
        count = get_default_neighbour_count(embeddings.vector_count)
    if not isinstance(count, Integral) or count < 1:
        raise InputError(f"count must be an integer >= 1, not {count!r}.")
    height, width = engine.label_counts.shapes[engine.tile_reader.get_tile_index(tile)]
    if pixel is None and embeddings.placements:
        raise InputError("The embeddings vary within a tile, so give pixel=(row, column).")
    row, column = pixel or (0, 0)
    if not (0 <= row < height and 0 <= column < width):
        raise InputError(f"pixel={pixel} is outside {tile!r}, which is {height} × {width}.")
    if (feature := create_distance_feature(embeddings, tile, (row, column))) is None:
        raise UnavailableError(f"{tile!r} has no embedding{f' at {pixel}' * bool(pixel)}.")
    engine.registry.ensure_features([feature])
    # The pixels of one patch share a distance, so distinct distances count vectors.
    nearest = np.zeros(0, np.float32)
    for chunk in engine.iter_rows([feature.name]):
        distances = chunk[feature.name]
        limit = nearest[count] if len(nearest) > count else np.inf
        nearest = np.union1d(nearest, distances[distances < limit])[: count + 1]
    if len(nearest) <= count:
        return Selection((RangePredicate(feature.name, low=0),))
    threshold = _find_short_decimal(*nearest[-2:])
    return Selection((RangePredicate(feature.name, high=threshold, includes_high=True),))


def _find_short_decimal(low: np.float32, high: np.float32) -> float:
    """Return a number with few digits that is at least `low` and below `high` as float32."""
    candidates = (float(f"{(float(low) + float(high)) / 2:.{digits}g}") for digits in range(1, 10))
    return next((value for value in candidates if low <= np.float32(value) < high), float(low))
