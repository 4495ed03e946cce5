"""Compiled loops that arrange a tile's pixels in a shard's row order."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def encode_cloud_patterns(flags: np.ndarray, base: int) -> np.ndarray:
    """Pack (dates, pixels) `flags` into one integer per pixel, with a digit in `base` per date."""
    patterns = np.zeros(flags.shape[1], np.uint16)
    for date in range(flags.shape[0]):
        is_set, weight = flags[date], np.uint16(base**date)
        for pixel in range(len(patterns)):
            patterns[pixel] += weight if is_set[pixel] else np.uint16(0)
    return patterns


@njit(cache=True, nogil=True)
def sort_pixels(
    truth: np.ndarray,
    pred: np.ndarray,
    patterns: np.ndarray,
    pattern_ranks: np.ndarray,
    cells: np.ndarray,
    tile_cell_offsets: np.ndarray,
    no_label: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position in its tile, and the (cell, pattern, length) of each run.

    `truth`, `pred` and `patterns` have shape (tiles, pixels). Adjacent pixels usually have equal
    keys, so segments of equal pixels are sorted instead: by pattern rank, then stably by cell.
    """
    tile_count, tile_size = truth.shape
    segments = np.empty((truth.size, 4), np.int32)  # cell, pattern, first position, length
    segment_count = 0
    for tile in range(tile_count):
        pairs = cells[tile_cell_offsets[tile] : tile_cell_offsets[tile + 1]]
        keys = (pairs[:, 0] << 32) + pairs[:, 1]
        tile_truth, tile_pred, tile_patterns = truth[tile], pred[tile], patterns[tile]
        first = 0
        for end in range(1, tile_size + 1):
            if end < tile_size and (
                (tile_truth[end] == tile_truth[first])
                & (tile_pred[end] == tile_pred[first])
                & (tile_patterns[end] == tile_patterns[first])
            ):
                continue
            if tile_truth[first] != no_label:
                key = (np.int64(tile_truth[first]) << 32) + tile_pred[first]
                cell_index = min(np.searchsorted(keys, key), len(keys) - 1)
                segments[segment_count, 0] = tile_cell_offsets[tile] + max(cell_index, 0)
                segments[segment_count, 1] = tile_patterns[first]
                segments[segment_count, 2] = first
                segments[segment_count, 3] = end - first
                segment_count += 1
            first = end
    segments = segments[:segment_count]
    by_pattern = _sort_by_key(
        np.arange(segment_count).astype(np.int32), pattern_ranks[segments[:, 1]]
    )
    positions = np.empty(truth.size, np.uint32)
    runs = np.empty((segment_count, 3), np.int32)
    row, run = 0, -1
    for segment in _sort_by_key(by_pattern, segments[:, 0]):
        cell, pattern = segments[segment, 0], segments[segment, 1]
        first, length = segments[segment, 2], segments[segment, 3]
        if run < 0 or runs[run, 0] != cell or runs[run, 1] != pattern:
            run += 1
            runs[run, 0], runs[run, 1], runs[run, 2] = cell, pattern, 0
        runs[run, 2] += length
        for offset in range(length):
            positions[np.uint64(row + offset)] = first + offset
        row += length
    return positions[:row], runs[: run + 1].copy()


@njit(cache=True, nogil=True)
def _sort_by_key(items: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Sort `items` by `keys[item]` with a stable counting sort."""
    if len(items) == 0:
        return items
    offsets = np.zeros(keys.max() + 2, np.int64)
    for item in items:
        offsets[keys[item] + 1] += 1
    offsets = np.cumsum(offsets)
    sorted_items = np.empty_like(items)
    for item in items:
        sorted_items[offsets[keys[item]]] = item
        offsets[keys[item]] += 1
    return sorted_items


@njit(cache=True, nogil=True)
def gather_values(
    values: np.ndarray, positions: np.ndarray, zones: np.ndarray, first_row: int, block_size: int
) -> tuple[np.ndarray, bool]:
    """Return `values[positions]`, and whether all of them are integers or NaN.

    The result becomes the rows from `first_row` on. The (min, max, has NaN) of each block that
    those rows overlap is updated in `zones`.
    """
    gathered = np.empty(len(positions), np.float32)
    last_position = np.uint64(len(values) - 1)
    for start in range(-(first_row % block_size), len(positions), block_size):
        zone = zones[(first_row + start) // block_size]
        minimum, maximum, has_nan = zone[0], zone[1], zone[2] != 0
        for row in range(
            np.uint64(max(start, 0)), np.uint64(min(start + block_size, len(positions)))
        ):
            value = values[min(np.uint64(positions[row]), last_position)]
            gathered[row] = value
            minimum = value if value < minimum else minimum
            maximum = value if value > maximum else maximum
            has_nan |= value != value
        zone[0], zone[1], zone[2] = minimum, maximum, has_nan
    for value in gathered:
        if value != np.floor(value) and value == value:
            return gathered, False
    return gathered, True


@njit(cache=True, nogil=True)
def encode_run_masks(
    positions: np.ndarray, run_lengths: np.ndarray, tile_row_offsets: np.ndarray, shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the entries of `RunMasks`, and their count in each run. A run's positions ascend."""
    entries = np.empty((len(positions), 3), np.uint32)
    run_entry_counts = np.zeros(len(run_lengths), np.int32)
    entry_count, row, tile = 0, 0, 0
    for run in range(len(run_lengths)):
        while row >= tile_row_offsets[tile + 1]:
            tile += 1
        height, width, run_stop = shapes[tile, 0], shapes[tile, 1], row + run_lengths[run]
        while row < run_stop:
            pixel_row = np.int64(positions[row] // np.uint32(width))
            word_column = (positions[row] - pixel_row * width) >> 6
            first_position = pixel_row * width + 64 * word_column
            stop_position = min(first_position + 64, (pixel_row + 1) * width)
            mask = np.uint64(0)
            while row < run_stop and positions[np.uint64(row)] < stop_position:
                mask |= np.uint64(1) << np.uint64(positions[np.uint64(row)] - first_position)
                row += 1
            entries[entry_count, 0] = word_column * height + pixel_row
            entries[entry_count, 1], entries[entry_count, 2] = mask, mask >> np.uint64(32)
            entry_count += 1
            run_entry_counts[run] += 1
    return entries[:entry_count], run_entry_counts
