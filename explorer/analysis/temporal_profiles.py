"""The quartiles of a class's band values on each date."""

import warnings
from dataclasses import dataclass
from math import ceil

import numpy as np

from explorer.core.cloud_masks import get_not_clear_mask
from explorer.core.errors import InputError
from explorer.core.selection import MembershipPredicate
from explorer.core.threads import map_in_threads
from explorer.engine.query_engine import QueryEngine

_MAX_TILES = 16
_MAX_PIXELS_PER_TILE = 300


@dataclass(frozen=True)
class TemporalProfile:
    """Quartiles of shape (bands, dates) over a systematic sample of clear observations."""

    lower_quartile: np.ndarray
    median: np.ndarray
    upper_quartile: np.ndarray
    tile_count: int


def compute_temporal_profile(engine: QueryEngine, code: int) -> TemporalProfile | None:
    """Return the cached profile of the true class `code`, or None if it has no imagery."""
    key = ("temporal profile", code)
    return engine.result_cache.get_or_compute(key, lambda: _compute_quartiles(engine, code))


def _compute_quartiles(engine: QueryEngine, code: int) -> TemporalProfile | None:
    pixel_counts = engine.count(["tile"], MembershipPredicate.from_values("truth", code))
    names = [engine.tiles[i] for i in _subsample_evenly(np.flatnonzero(pixel_counts), _MAX_TILES)]
    results = map_in_threads(lambda name: _sample_clear_values(engine, name, code), names)
    samples = [sample for sample in results if sample is not None]
    if not samples:
        return None
    # nanpercentile warns about a date on which no pixel is clear.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        values = np.concatenate(samples, axis=-1)
        lower, median, upper = np.nanpercentile(values, (25, 50, 75), axis=-1)
    return TemporalProfile(lower, median, upper, len(samples))


def _sample_clear_values(engine: QueryEngine, name: str, code: int) -> np.ndarray | None:
    """Return (bands, dates, pixels) values, NaN unless clear; None without readable imagery."""
    tile = engine.tile_reader.read_tile(name)
    try:
        if tile.spectral is None:
            return None
        rows, columns = _subsample_evenly(np.argwhere(tile.truth == code), _MAX_PIXELS_PER_TILE).T
        values = tile.spectral[..., rows, columns]
        if (not_clear := get_not_clear_mask(tile)) is None:
            return values
        return np.where(not_clear[:, rows, columns], np.nan, values)
    except InputError:
        return None


def _subsample_evenly(items: np.ndarray, max_count: int) -> np.ndarray:
    return items[:: ceil(len(items) / max_count) or 1]
