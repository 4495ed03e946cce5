"""Connected-component labelling of a multi-class image."""

from dataclasses import dataclass

import cc3d
import numpy as np
from numba import njit

from explorer.core.labels import NO_LABEL


@dataclass(frozen=True)
class ConnectedComponents:
    """8-connected regions of equal code, labelled from 1 in row-major order; 0 is background."""

    labels: np.ndarray
    sizes: np.ndarray
    """The pixel count for each label; 0 for the background."""

    def count_pixels(self, mask: np.ndarray) -> np.ndarray:
        """Count the True pixels of `mask` for each label."""
        return _count_by_label(self.labels.ravel(), mask.ravel(), len(self.sizes))

    def map_values(self, values: np.ndarray) -> np.ndarray:
        """Return the image `values[labels]`."""
        return _take_by_label(self.labels.ravel(), values).reshape(self.labels.shape)

    def find_peak_indices(self, values: np.ndarray) -> np.ndarray:
        """Return the flat index of the first maximum of `values` for labels 1, 2, ..."""
        return _find_argmax_by_label(self.labels.ravel(), values.ravel(), len(self.sizes))[1:]


def label_components(codes: np.ndarray) -> ConnectedComponents:
    """Label the components of all classes in (H, W) `codes`. NO_LABEL is the background."""
    # cc3d labels in memory order and takes 0 as the background; XOR maps only NO_LABEL to 0.
    image = (np.ascontiguousarray(codes, np.int32) ^ NO_LABEL).view(np.uint32)
    labels, component_count = cc3d.connected_components(
        image, connectivity=8, return_N=True, out_dtype=np.uint32
    )
    labels = labels.view(np.int32)
    sizes = _count_by_label(labels.ravel(), labels.ravel() != 0, component_count + 1)
    return ConnectedComponents(labels, sizes)


# The NumPy equivalents of these kernels (bincount, take, maximum.at) copy the labels to int64, and
# make indexing the geometry features about 15% slower.
@njit(cache=True, nogil=True)
def _take_by_label(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    result = np.empty(labels.size, values.dtype)
    for index in range(labels.size):
        result[index] = values[np.uint32(labels[index])]  # unsigned: no wraparound check
    return result


@njit(cache=True, nogil=True)
def _count_by_label(labels: np.ndarray, mask: np.ndarray, label_count: int) -> np.ndarray:
    counts = np.zeros(label_count, np.int64)
    # Accumulating each run in a register avoids a store-to-load dependency at every pixel.
    label = run_total = 0
    for index in range(labels.size):
        if labels[index] != label:
            counts[label] += run_total
            label, run_total = labels[index], 0
        run_total += mask[index]
    counts[label] += run_total
    return counts


@njit(cache=True, nogil=True)
def _find_argmax_by_label(labels: np.ndarray, values: np.ndarray, label_count: int) -> np.ndarray:
    indices = np.full(label_count, -1, np.int64)
    for index in range(labels.size):
        label = labels[index]
        if indices[label] < 0 or values[index] > values[indices[label]]:
            indices[label] = index
    return indices
