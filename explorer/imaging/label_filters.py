"""Compiled loops that correct a label image, and that count the effect of a correction."""

import numpy as np
from numba import njit

from explorer.core.labels import NO_LABEL

_BLOCK_SIZE = 512
_PREVIOUS_FLOAT_FACTOR = 1 - 2.0**-53
"""Multiplying a positive, normal float64 by this gives the next lower one."""


def find_weighted_argmax(
    prob: np.ndarray, pred: np.ndarray, planes: np.ndarray, weights: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Return `codes[argmax(prob[planes] * weights)]`, with float64 products.

    The first plane wins a tie. `pred` is kept where it is NO_LABEL, or no probability is above 0.
    """
    flat_prob = np.ascontiguousarray(prob).reshape(len(prob), -1)
    result = _find_weighted_argmax(flat_prob, pred.flatten(), planes, weights, codes)
    return result.reshape(pred.shape)


@njit(cache=True, nogil=True)
def _find_weighted_argmax(
    prob: np.ndarray, pred: np.ndarray, planes: np.ndarray, weights: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    best_scores = np.zeros(len(pred))
    for index in range(len(planes)):
        plane, weight, code = prob[planes[index]], weights[index], codes[index]
        for pixel in range(len(pred)):
            score = plane[pixel] * weight
            is_better = (score > best_scores[pixel]) & (pred[pixel] != NO_LABEL)
            best_scores[pixel] = score if is_better else best_scores[pixel]
            pred[pixel] = code if is_better else pred[pixel]
    return pred


@njit(cache=True, nogil=True)
def count_by_winning_weight(
    truth: np.ndarray,
    pred: np.ndarray,
    prob: np.ndarray,
    plane_classes: np.ndarray,
    weights: np.ndarray,
    plane: int,
    candidates: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each sample to `counts[step, truth, its class without plane]`.

    `step` indexes the first of the ascending `candidates` for `weights[plane]` at which
    `find_weighted_argmax` selects `plane`; it is `len(candidates)` if there is none.
    """
    unpredicted = counts.shape[2] - 1
    limits, steps = np.empty(_BLOCK_SIZE), np.empty(_BLOCK_SIZE, np.int64)
    best_planes = np.empty(_BLOCK_SIZE, np.int64)
    # Branch-free loops over a block are vectorized, and so beat a binary search of `candidates`.
    for start in range(0, len(truth), _BLOCK_SIZE):
        size = min(_BLOCK_SIZE, len(truth) - start)
        limits[:], best_planes[:], steps[:] = 0, -1, len(candidates)
        for other in range(len(prob)):
            if other != plane:
                values, weight = prob[other, start:], weights[other]
                for index in range(size):
                    score = values[index] * weight
                    is_better = score > limits[index]
                    best_planes[index] = other if is_better else best_planes[index]
                    limits[index] = score if is_better else limits[index]
        for index in range(size):  # `plane` wins a tie with a later plane
            limits[index] *= _PREVIOUS_FLOAT_FACTOR if plane < best_planes[index] else 1.0
        values = prob[plane, start:]
        for weight in candidates:
            for index in range(size):
                steps[index] -= values[index] * weight > limits[index]
        for index in range(size):
            fallback, step = pred[start + index], steps[index]
            if fallback == unpredicted:
                step = len(candidates)
            elif best_planes[index] >= 0:
                fallback = plane_classes[best_planes[index]]
            counts[step, truth[start + index], fallback] += 1


@njit(cache=True, nogil=True)
def apply_majority_filter(padded: np.ndarray, codes: np.ndarray, window_size: int) -> np.ndarray:
    """Return the most frequent of `codes` in each square window of `padded`, without the padding.

    A tie goes to the centre pixel's code if that is tied, and otherwise to the first of `codes`.
    Other values do not vote, and are kept. `window_size` is odd and at most 181, to fit uint16.
    """
    halo = window_size // 2
    height, width = padded.shape[0] - 2 * halo, padded.shape[1] - 2 * halo
    centres = padded[halo : halo + height, halo : halo + width].copy()
    result = centres.copy()
    best_scores, has_class = (
        np.zeros((height, width), np.uint16),
        np.zeros((height, width), np.uint8),
    )
    column_sums, sums = np.empty(padded.shape[1], np.uint16), np.empty(width, np.uint16)
    for code in codes:
        column_sums[:] = 0
        for row in range(-2 * halo, height):
            entering = padded[row + 2 * halo]
            for column in range(len(column_sums)):
                column_sums[column] += entering[column] == code
            if row < 0:
                continue
            if column_sums.max():
                sums[:] = 0
                for shift in range(window_size):
                    shifted = column_sums[shift:]
                    for column in range(width):
                        sums[column] += shifted[column]
                centre, best, output = centres[row], best_scores[row], result[row]
                is_class = has_class[row]
                for column in range(width):
                    is_centre = centre[column] == code
                    score = np.uint16(2 * sums[column] + is_centre)
                    is_class[column] |= is_centre
                    output[column] = code if score > best[column] else output[column]
                    best[column] = max(best[column], score)
            leaving = padded[row]
            for column in range(len(column_sums)):
                column_sums[column] -= leaving[column] == code
    for row in range(height):
        centre, output, is_class = centres[row], result[row], has_class[row]
        for column in range(width):
            output[column] = output[column] if is_class[column] else centre[column]
    return result


@njit(cache=True, nogil=True)
def get_component_codes(labels: np.ndarray, codes: np.ndarray, label_count: int) -> np.ndarray:
    """Return the code of each label's pixels, or NO_LABEL if it has none."""
    result = np.full(label_count, NO_LABEL, np.int32)
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            result[np.uint32(labels[row, column])] = codes[row, column]
    return result


@njit(cache=True, nogil=True)
def count_neighbour_votes(
    labels: np.ndarray, voters: np.ndarray, label_count: int, class_count: int
) -> np.ndarray:
    """Count, for each label above 0, the classes among the 8 neighbours of each of its pixels.

    `voters` has one more pixel on each side than `labels`, and is `class_count` for no vote.
    """
    votes = np.zeros((label_count, class_count), np.int32)
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            label = labels[row, column]
            if label:
                for voter_row in range(row, row + 3):
                    for voter_column in range(column, column + 3):
                        voter = voters[voter_row, voter_column]
                        if voter < class_count:
                            votes[label, voter] += 1
    return votes


def count_changes(
    groups: np.ndarray, truth: np.ndarray, old: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return the rows (group, truth, old, new, length) of the runs of changed, labelled pixels."""
    pixels = np.flatnonzero((old != new) & (truth != NO_LABEL))
    values = np.stack([array.ravel()[pixels] for array in (groups, truth, old, new)])
    is_start = np.ones(len(pixels), bool)
    is_start[1:] = (values[:, 1:] != values[:, :-1]).any(axis=0)
    starts = np.flatnonzero(is_start)
    return np.vstack([values[:, starts], np.diff(starts, append=len(pixels))])
