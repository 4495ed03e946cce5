"""Agreement between truth and prediction under integer pixel offsets."""

import numpy as np
from numba import njit

from explorer.core.labels import NO_LABEL
from explorer.imaging.morphology import dilate_square


def encode_offset_matches(truth: np.ndarray, pred: np.ndarray, max_offset: int) -> np.ndarray:
    """Return float64 bit masks of the offsets at which each pixel of `truth` equals `pred`.

    `pred` has a halo of `max_offset` pixels. The bits are the offsets (down, right) in row-major
    order. The result is NaN unless the pixel has a prediction at every offset.
    """
    size, (height, width) = 2 * max_offset + 1, truth.shape
    planes = np.zeros((8, height, width), np.uint8)
    for bit, (row, column) in enumerate(np.ndindex(size, size)):
        matches = truth == pred[row : row + height, column : column + width]
        planes[bit // 8] |= matches.view(np.uint8) * np.uint8(1 << bit % 8)
    bits = np.stack(list(planes), axis=-1).view("<i8")[..., 0].astype(np.float64)
    interior = (slice(max_offset, -max_offset),) * 2
    bits[dilate_square(pred == NO_LABEL, max_offset)[interior]] = np.nan
    return bits


@njit(cache=True, nogil=True)
def add_bit_counts(counts: np.ndarray, groups: np.ndarray, bit_masks: np.ndarray) -> None:
    """Add to `counts[group, bit]` the number of the group's `bit_masks` that have that bit set."""
    for index in range(len(bit_masks)):
        bit_mask, group_counts = np.int64(bit_masks[index]), counts[groups[index]]
        for bit in range(len(group_counts)):
            group_counts[bit] += (bit_mask >> bit) & 1
