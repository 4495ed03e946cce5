"""Inference of tile adjacency from the serial correlation of error rates in listing order."""

import numpy as np

from explorer.stats.metrics import compute_ratio

_MIN_AUTOCORRELATION = 0.1
# Critical values in standard errors. Both are liberal: unnecessary blocking only costs some power,
# whereas undetected dependence costs coverage.
_LAG_ONE_CRITICAL_VALUE = 1.645
_ROW_LAG_CRITICAL_VALUE = 2.3


def infer_row_length(error_ranks: np.ndarray) -> int | None:
    """Infer the number of tiles per scene row from the result of `rank_residual_error_rates`.

    Return None if the lag-1 autocorrelation is not significant, and 0 if it is significant but no
    row period is detected.
    """
    correlation = _compute_autocorrelation(error_ranks)
    standard_error = 1 / np.sqrt(len(error_ranks))
    threshold = max(_MIN_AUTOCORRELATION, _LAG_ONE_CRITICAL_VALUE * standard_error)
    if len(correlation) < 2 or not correlation[1] > threshold:
        return None
    # The autocorrelation decays along a row, then peaks again at the lag of the tile below.
    peaks = np.where(np.minimum.accumulate(correlation) < correlation / 2, correlation, 0)
    lag = int(peaks.argmax())
    peak_threshold = max(correlation[1] / 2, _ROW_LAG_CRITICAL_VALUE * standard_error)
    return lag if peaks[lag] > peak_threshold else 0


def rank_residual_error_rates(errors: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Return each tile's midrank by error rate in excess of that expected from its classes.

    `errors` and `support` are counts of shape (tiles, classes).
    """
    class_rates = np.nan_to_num(compute_ratio(errors.sum(axis=0), support.sum(axis=0)))
    residuals = (errors.sum(axis=1) - support @ class_rates) / np.maximum(support.sum(axis=1), 1)
    _, inverse, tie_counts = np.unique(residuals.round(9), return_inverse=True, return_counts=True)
    return (tie_counts.cumsum() - tie_counts / 2)[inverse]


def _compute_autocorrelation(series: np.ndarray) -> np.ndarray:
    """Return the autocorrelation at lags 0 to `len(series) // 3`; NaN for a constant series."""
    spectrum = np.fft.rfft(series - series.mean(), 2 * len(series))
    autocovariance = np.fft.irfft(np.abs(spectrum) ** 2)[: len(series) // 3 + 1]
    return compute_ratio(autocovariance, autocovariance[0])
