"""Simple non-iterative clustering (Achanta and Süsstrunk 2017).

Segments grow from a grid of seeds. A priority queue yields the pixel nearest to the centroid of an
adjacent segment, and centroids are updated online. One pass suffices, and segments are 4-connected.
"""

import numpy as np
from numba import njit


def segment_snic(image: np.ndarray, size: int, compactness: float) -> np.ndarray:
    """Segment a finite (H, W, channels) `image` into (H, W) int32 labels starting at 0.

    Seeds are about `size` pixels apart. A spatial distance of `size` has the same weight as a
    spectral distance of `compactness`.
    """
    height, width, channel_count = image.shape
    rows, columns = (_get_seed_coordinates(length, size) for length in (height, width))
    seeds = (rows[:, None] * width + columns).ravel()
    values = np.ascontiguousarray(image * (size / compactness), np.float32).reshape(
        -1, channel_count
    )
    return _grow_segments(values, width, seeds).reshape(height, width)


def _get_seed_coordinates(length: int, size: int) -> np.ndarray:
    count = max(1, round(length / size))
    return ((np.arange(count) + 0.5) * length / count).astype(np.int64)


@njit(cache=True, nogil=True, error_model="numpy")
def _grow_segments(values: np.ndarray, width: int, seeds: np.ndarray) -> np.ndarray:
    pixel_count, channel_count = values.shape
    labels = np.empty(pixel_count, np.int32)
    min_distances = np.full(pixel_count, np.inf, np.float32)  # -1 once assigned
    # Non-negative floats sort like their bit patterns, so a heap entry is distance << 32 | pixel.
    distance_bits = min_distances.view(np.int32)
    heap = np.empty(4 * pixel_count + 1, np.int64)
    centroids = np.zeros((len(seeds), channel_count + 2))
    segment_sizes = np.zeros(len(seeds), np.int64)
    heap_size = len(seeds)
    for segment, seed in enumerate(seeds):
        labels[seed], min_distances[seed], heap[segment] = segment, 0, seed
    while heap_size:
        pixel = _pop_min(heap, heap_size) & 0xFFFFFFFF
        heap_size -= 1
        if min_distances[pixel] < 0:
            continue
        min_distances[pixel] = -1
        segment, row, column = labels[pixel], pixel // width, pixel % width
        segment_sizes[segment] += 1
        weight = 1 / segment_sizes[segment]
        centroids[segment, 0] += weight * (row - centroids[segment, 0])
        centroids[segment, 1] += weight * (column - centroids[segment, 1])
        for channel in range(channel_count):
            delta = values[pixel, channel] - centroids[segment, channel + 2]
            centroids[segment, channel + 2] += weight * delta
        for dy, dx in ((0, -1), (0, 1), (-1, 0), (1, 0)):
            neighbour = pixel + dy * width + dx
            if (
                not (0 <= column + dx < width and 0 <= neighbour < pixel_count)
                or min_distances[neighbour] < 0
            ):
                continue
            distance = (row + dy - centroids[segment, 0]) ** 2
            distance += (column + dx - centroids[segment, 1]) ** 2
            for channel in range(channel_count):
                distance += (values[neighbour, channel] - centroids[segment, channel + 2]) ** 2
            distance = np.float32(distance if distance < 1e38 else 1e38)
            # Queue only improvements: a larger distance would be popped after the assignment.
            if distance < min_distances[neighbour]:
                min_distances[neighbour], labels[neighbour] = distance, segment
                _sift_up(heap, heap_size, np.int64(distance_bits[neighbour]) << 32 | neighbour)
                heap_size += 1
    return labels


@njit(cache=True, nogil=True, inline="always")
def _sift_up(heap: np.ndarray, index: int, entry: int) -> None:
    while index and entry < heap[(index - 1) >> 1]:
        heap[index] = heap[(index - 1) >> 1]
        index = (index - 1) >> 1
    heap[index] = entry


@njit(cache=True, nogil=True, inline="always")
def _pop_min(heap: np.ndarray, length: int) -> int:
    """Pop the minimum by bottom-up deletion, which has few unpredictable branches."""
    minimum, index, child = heap[0], 0, 1
    while child < length - 1:
        child += heap[child + 1] < heap[child]
        heap[index] = heap[child]
        index, child = child, 2 * child + 1
    _sift_up(heap, index, heap[length - 1])
    return minimum
