"""Temporal compositing of a band."""

import numpy as np
from numba import njit


def compute_clear_sky_mean(band: np.ndarray, clouds: np.ndarray | None) -> np.ndarray:
    """Average a (dates, H, W) `band` over each pixel's clear, finite dates; NaN if none."""
    cloudy = np.zeros(band.shape, np.bool_) if clouds is None else clouds
    means = _compute_masked_mean(
        _flatten_read_only(band, np.float32), _flatten_read_only(cloudy, np.bool_)
    )
    return means.reshape(band.shape[1:])


def _flatten_read_only(stack: np.ndarray, dtype: type) -> np.ndarray:
    flat: np.ndarray = np.ascontiguousarray(stack, dtype).reshape(len(stack), -1)
    flat.flags.writeable = False  # Numba compiles writable and read-only arrays separately
    return flat


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_masked_mean(band: np.ndarray, cloudy: np.ndarray) -> np.ndarray:
    sums = np.zeros(band.shape[1], np.float64)
    date_counts = np.zeros(band.shape[1], np.int32)
    for date in range(band.shape[0]):
        values, is_cloudy = band[date], cloudy[date]
        for pixel in range(len(values)):
            is_valid = (not is_cloudy[pixel]) & (abs(values[pixel]) < np.inf)
            sums[pixel] += values[pixel] if is_valid else np.float32(0)
            date_counts[pixel] += is_valid
    means = np.empty(len(sums), np.float32)
    for pixel in range(len(sums)):
        means[pixel] = sums[pixel] / date_counts[pixel]
    return means
