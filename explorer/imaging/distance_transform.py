"""Exact Euclidean distance to the nearest pixel of another class, for all classes at once.

This is the two-pass transform of Felzenszwalb and Huttenlocher (2012). The row pass stops at the
first pixel of another class on either side, because no pixel beyond it can be nearer.

`scipy.ndimage.distance_transform_edt` is binary and needs one call per class, which takes about
7 times as long for four classes.
"""

import numpy as np
from numba import njit

from explorer.core.labels import NO_LABEL

_INFINITY = 1 << 29


def compute_boundary_distance(codes: np.ndarray) -> np.ndarray:
    """Compute distances between pixel centres, which are 1 on either side of a boundary.

    Neither the image border nor a NO_LABEL area is a boundary. The result is NaN at NO_LABEL
    pixels, and everywhere if (H, W) `codes` has only one class.
    """
    codes = np.require(codes, np.int32, ["C", "W"])
    return _scan_rows(codes, *_scan_columns(codes))


@njit(cache=True, nogil=True)
def _scan_columns(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nearest class in each pixel's column, its distance, and the next class's."""
    height, width = codes.shape
    nearest_code = np.empty((height, width), np.int32)
    first_distance = np.empty((height, width), np.int32)
    second_distance = np.empty((height, width), np.int32)
    for upward in (False, True):
        last_code = np.full(width, NO_LABEL, np.int32)
        last_distance = np.full(width, _INFINITY, np.int32)
        other_distance = np.full(width, _INFINITY, np.int32)
        for step in range(height):
            row = height - 1 - step if upward else step
            for column in range(width):
                code, previous_code = codes[row, column], last_code[column]
                labelled = code != NO_LABEL
                changed = labelled & (code != previous_code)
                other_distance[column] = (
                    last_distance[column] if changed else other_distance[column]
                ) + 1
                last_distance[column] = 0 if labelled else last_distance[column] + 1
                last_code[column] = code if labelled else previous_code
            if not upward:
                for column in range(width):
                    nearest_code[row, column] = last_code[column]
                    first_distance[row, column] = last_distance[column]
                    second_distance[row, column] = other_distance[column]
                continue
            for column in range(width):
                above, below = first_distance[row, column], last_distance[column]
                other = min(second_distance[row, column], other_distance[column])
                codes_differ = nearest_code[row, column] != last_code[column]
                second_distance[row, column] = (
                    min(other, max(above, below)) if codes_differ else other
                )
                nearest_code[row, column] = (
                    last_code[column] if below < above else nearest_code[row, column]
                )
                first_distance[row, column] = min(above, below)
    return nearest_code, first_distance, second_distance


@njit(cache=True, nogil=True)
def _scan_rows(
    codes: np.ndarray,
    nearest_code: np.ndarray,
    first_distance: np.ndarray,
    second_distance: np.ndarray,
) -> np.ndarray:
    height, width = codes.shape
    distance = np.full((height, width), np.nan, np.float32)
    # The lower envelope of parabolas: each vertex column, and each value at column 0.
    vertices = np.empty(width, np.int64)
    intercepts = np.empty(width, np.int64)
    for row in range(height):
        start = left = 0
        while start < width:
            code = codes[row, start]
            if code == NO_LABEL:
                start += 1
                continue
            stop = last = start
            while stop < width and (codes[row, stop] == code or codes[row, stop] == NO_LABEL):
                last = stop if codes[row, stop] == code else last
                stop += 1
            top = -1
            for column in range(left, min(stop + 1, width)):
                is_same_class = nearest_code[row, column] == code
                dy = np.int64(
                    second_distance[row, column] if is_same_class else first_distance[row, column]
                )
                if dy >= _INFINITY:
                    continue
                intercept = dy * dy + column * column
                while top > 0 and (
                    (intercept - intercepts[top]) * (vertices[top] - vertices[top - 1])
                    <= (intercepts[top] - intercepts[top - 1]) * (column - vertices[top])
                ):
                    top -= 1
                top += 1
                vertices[top], intercepts[top] = column, intercept
            index = 0
            for column in range(start, last + 1 if top >= 0 else start):
                while index < top and (
                    intercepts[index + 1] - intercepts[index]
                    <= 2 * column * (vertices[index + 1] - vertices[index])
                ):
                    index += 1
                if codes[row, column] == code:
                    squared = intercepts[index] + column * (column - 2 * vertices[index])
                    distance[row, column] = np.sqrt(np.float32(squared))
            start, left = stop, last
    return distance
