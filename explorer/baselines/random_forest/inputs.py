"""The input features of the forests, computed from a tile without reading its labels."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from explorer.baselines.random_forest.settings import ForestSettings
from explorer.core.cloud_masks import get_not_clear_mask
from explorer.core.errors import InputError
from explorer.core.schema import Schema
from explorer.core.tile import Tile
from explorer.features.spectral import SPECTRAL_INDICES
from explorer.features.superpixels import compute_segments
from explorer.stats.segment_statistics import compute_segment_moments, compute_shape_metrics

_SHAPE_FEATURES = ("area", "perimeter", "squareness", "elongation")
# scikit-learn rejects infinities, and detects them with a sum that must not overflow.
_MAX_ABSOLUTE_VALUE = 1e30


@dataclass(frozen=True)
class TileInputs:
    rows: np.ndarray
    """(units, features) float32. A unit is a pixel, or an object for `obia`."""
    row_indices: np.ndarray
    """(pixels,) each pixel's index into `rows`."""
    observed_mask: np.ndarray
    """(pixels,) whether any band is finite on any date. Other pixels are not predicted."""
    segments: np.ndarray | None
    """(H, W), for the methods that use them."""


def get_feature_names(schema: Schema, method: str) -> list[str]:
    names = [*schema.bands, *_get_index_bands(schema)]
    if len(schema.dates) > 1:
        names += [f"{name}_{date}" for name in names for date in schema.dates]
    if method != "obia":
        return names
    return [
        *(f"{name}_{statistic}" for name in names for statistic in ("mean", "sd")),
        *_SHAPE_FEATURES,
    ]


def compute_observed_mask(tile: Tile) -> np.ndarray:
    if tile.spectral is None:
        raise InputError(f"{tile.origin}: has no spectral bands, which this model needs.")
    return np.isfinite(tile.spectral).any(axis=(0, 1)).ravel()


def build_inputs(tile: Tile, settings: ForestSettings) -> TileInputs:
    observed_mask = compute_observed_mask(tile)
    assert tile.spectral is not None
    planes = _compute_feature_planes(tile.spectral, get_not_clear_mask(tile), tile.schema)
    segments = compute_segments(tile, settings.superpixels) if settings.superpixels else None
    if settings.method != "obia":
        return TileInputs(
            np.ascontiguousarray(planes.T), np.arange(observed_mask.size), observed_mask, segments
        )
    assert segments is not None
    row_indices, shape_metrics = segments.ravel(), compute_shape_metrics(segments)
    columns = [
        statistic for plane in planes for statistic in compute_segment_moments(row_indices, plane)
    ]
    columns += [shape_metrics[name] for name in _SHAPE_FEATURES]
    return TileInputs(
        np.column_stack(columns).astype(np.float32), row_indices, observed_mask, segments
    )


def _get_index_bands(schema: Schema) -> dict[str, list[int]]:
    """Return the two band positions of each spectral index that must be computed."""
    return {
        name: [schema.bands.index(band) for band in pair]
        for name, pair in SPECTRAL_INDICES.items()
        if name not in schema.bands and set(pair) <= set(schema.bands)
    }


def _compute_feature_planes(
    spectral: np.ndarray, not_clear: np.ndarray | None, schema: Schema
) -> np.ndarray:
    """Return (features, pixels) bands and indices: of the clear-date means, then of each date."""
    series = np.array(spectral, np.float32, order="C").reshape(*spectral.shape[:2], -1)
    if not_clear is not None:
        np.copyto(series, np.nan, where=not_clear.reshape(len(not_clear), -1))
    means = np.array([fill_gaps(band) for band in series])
    plane_groups = []
    for bands in (means, series) if series.shape[1] > 1 else (means,):
        plane_groups.append(bands.reshape(-1, bands.shape[-1]))
        for first, second in _get_index_bands(schema).values():
            with np.errstate(all="ignore"):
                index = (bands[first] - bands[second]) / (bands[first] + bands[second])
            plane_groups.append(index.reshape(-1, bands.shape[-1]))
    planes = np.concatenate(plane_groups)
    planes[np.abs(planes) > _MAX_ABSOLUTE_VALUE] = np.nan
    return planes


@njit(cache=True, nogil=True)
def fill_gaps(series: np.ndarray) -> np.ndarray:
    """Interpolate (dates, pixels) in place between finite dates, and return the finite dates' mean.

    Unfilled gaps would let the forest learn a pixel's location from the outlines of clouds. The
    ends repeat the nearest finite value, and a pixel with no finite value stays NaN.
    """
    date_count, pixel_count = series.shape
    means = np.empty(pixel_count, np.float32)
    for pixel in range(pixel_count):
        last_date, total, count = -1, 0.0, 0
        for date in range(date_count):
            value = series[date, pixel]
            if np.isfinite(value):
                start_value = value if last_date < 0 else series[last_date, pixel]
                for gap in range(last_date + 1, date):
                    series[gap, pixel] = start_value + (value - start_value) * (gap - last_date) / (
                        date - last_date
                    )
                last_date, total, count = date, total + value, count + 1
        for gap in range(last_date + 1, date_count):
            series[gap, pixel] = series[last_date, pixel] if count else np.nan
        means[pixel] = total / count if count else np.nan
    return means
