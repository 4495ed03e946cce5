"""Spatial autocorrelation of errors as a function of lag."""

from dataclasses import dataclass

import numpy as np

from explorer.stats.metrics import compute_ratio

CORRELATION_THRESHOLD = 0.05
BLOCK_TO_BUFFER_RATIO = 4
"""At this ratio of block size to buffer width, most pixels of other blocks remain for training."""


def generate_lags(shape: tuple[int, ...]) -> np.ndarray:
    """Return log-spaced lags in pixels, from 1 to half the longest side of `shape`."""
    return np.unique(np.geomspace(1, max(1, max(shape) // 2), 24).round().astype(np.int64))


def count_lag_pairs(is_error: np.ndarray, is_labelled: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Count pairs of labelled pixels at each lag along rows and columns.

    The masks have shape (H, W) or (tiles, H, W). The result has shape (lags, 3) and is additive
    over tiles. Its columns count pairs, errors among their endpoints, and pairs of two errors.
    """
    counts = np.zeros((len(lags), 3), np.int64)
    is_error = is_error & is_labelled
    for axis in (-2, -1):
        errors, labelled = _pack_bits(is_error, axis), _pack_bits(is_labelled, axis)
        for index, lag in enumerate(lags):
            counts[index] += (
                _count_set_bits(labelled[lag:] & labelled[:-lag]),
                _count_set_bits(errors[lag:] & labelled[:-lag])
                + _count_set_bits(labelled[lag:] & errors[:-lag]),
                _count_set_bits(errors[lag:] & errors[:-lag]),
            )
    return counts


def _pack_bits(mask: np.ndarray, axis: int) -> np.ndarray:
    """Move `axis` to the front and pack the other axes into 64-bit words."""
    packed = np.packbits(np.moveaxis(mask, axis, 0).reshape(mask.shape[axis], -1), axis=1)
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view(np.uint64)


def _count_set_bits(words: np.ndarray) -> int:
    return int(np.bitwise_count(words).sum(dtype=np.int64))


@dataclass(frozen=True)
class Correlogram:
    """Autocorrelation of the error indicator by lag.

    Attributes
    ----------
    lags : numpy.ndarray
        Distances in pixels, in ascending order.
    correlation : numpy.ndarray
        Pearson correlation at each lag; NaN where undefined.

    Examples
    --------
    >>> correlogram = Correlogram(np.array([1, 2, 4]), np.array([0.6, 0.2, 0.01]))
    >>> correlogram.correlation_range, correlogram.block_size
    (4, 16)
    """

    lags: np.ndarray
    correlation: np.ndarray

    @classmethod
    def from_pair_counts(cls, lags: np.ndarray, counts: np.ndarray) -> Correlogram:
        """Build a correlogram from the result of `count_lag_pairs`."""
        pair_counts, endpoint_errors, joint_errors = counts.T
        error_rate = compute_ratio(endpoint_errors, 2 * pair_counts)
        covariance = compute_ratio(joint_errors, pair_counts) - error_rate**2
        return cls(lags, compute_ratio(covariance, error_rate * (1 - error_rate)))

    @property
    def correlation_range(self) -> int | None:
        """The first lag with a correlation below `CORRELATION_THRESHOLD`, or None."""
        uncorrelated_lags = self.lags[self.correlation < CORRELATION_THRESHOLD]
        return int(uncorrelated_lags[0]) if uncorrelated_lags.size else None

    @property
    def block_size(self) -> int | None:
        """The recommended side of a held-out block in pixels, or None."""
        if self.correlation_range is None:
            return None
        return BLOCK_TO_BUFFER_RATIO * self.correlation_range

    @property
    def advice(self) -> str:
        """A recommendation of block size and buffer width for spatial cross-validation."""
        defined = np.flatnonzero(np.isfinite(self.correlation))
        if not defined.size:
            return "There is no correlogram: it needs neighbouring pixels, both right and wrong."
        if self.correlation_range is None:
            return (
                f"Errors are still correlated ({self.correlation[defined[-1]]:.2f}) at "
                f"{self.lags[defined[-1]]} px, the farthest measured. Hold out whole tiles, or "
                "groups of neighbouring tiles."
            )
        return (
            f"The correlation of errors falls below {CORRELATION_THRESHOLD} "
            f"at {self.correlation_range} px. Hold out "
            f"blocks of at least {self.block_size} px with a buffer of {self.correlation_range} px."
        )
