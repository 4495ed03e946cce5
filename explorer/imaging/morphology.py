"""Dilation by bitwise OR, of a boolean mask or of eight class masks packed into a uint8 image.

`scipy.ndimage` has no bitwise dilation, so it needs one call per class. With it, indexing the
geometry features takes about 3 times the CPU time.
"""

from math import isqrt

import numpy as np


def dilate_disc(image: np.ndarray, radius: int) -> np.ndarray:
    """Dilate by the offsets whose Euclidean length, rounded to an integer, is at most `radius`."""
    half_widths = [isqrt(radius * (radius + 1) - offset**2) for offset in range(radius + 1)]
    return _dilate_rows(image, half_widths)


def dilate_square(image: np.ndarray, radius: int) -> np.ndarray:
    """Dilate by a square of side `2 * radius + 1`."""
    return _dilate_rows(image, [radius] * (radius + 1))


def _dilate_rows(image: np.ndarray, half_widths: list[int]) -> np.ndarray:
    """Dilate by a footprint whose half-width is `half_widths[n]` at `n` rows from its centre."""
    height, width = image.shape
    # Zero padding between the rows makes every shift one pass over contiguous memory.
    stride = width + half_widths[0]
    padded = np.zeros((height, stride), image.dtype)
    padded[:, :width] = image
    flat = padded.ravel()
    row_dilation, result, half_width = flat.copy(), np.zeros_like(flat), 0
    for row_offset in reversed(range(min(len(half_widths), height))):
        for shift in range(half_width + 1, half_widths[row_offset] + 1):
            _merge_shifted(row_dilation, flat, shift)
        half_width = half_widths[row_offset]
        _merge_shifted(result, row_dilation, row_offset * stride)
    return result.reshape(height, stride)[:, :width]


def _merge_shifted(target: np.ndarray, source: np.ndarray, shift: int) -> None:
    """OR `source`, shifted in both directions, into `target`."""
    length = len(source) - shift
    target[shift:] |= source[:length]
    target[:length] |= source[shift:]
