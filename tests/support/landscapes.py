"""Continuous scenes with spatially correlated errors, and their tiles."""

import numpy as np
from scipy.ndimage import gaussian_filter

from explorer.core.labels import NO_LABEL

CLASS_OFFSETS = np.array([0.5, 0.1, 0, -0.4])


def generate_field(rng, size, sigma):
    """Return a stationary (size, size) Gaussian field with unit variance."""
    step = max(1, int(sigma // 4))  # a smooth field is generated coarsely, for speed
    margin = round(4 * sigma / step)
    noise = rng.standard_normal((size // step + 1 + 2 * margin,) * 2, np.float32)
    field = gaussian_filter(noise, sigma / step)[margin:-margin, margin:-margin]
    field *= 2 * np.sqrt(np.pi) * sigma / step
    return field.repeat(step, axis=0).repeat(step, axis=1)[:size, :size]


def generate_scene(rng, size, patch_sigma=3, difficulty_sigma=16):
    """Return truth and prediction. The error rate varies over `difficulty_sigma` pixels."""
    scores = [generate_field(rng, size, patch_sigma) + offset for offset in CLASS_OFFSETS]
    truth = np.argmax(scores, axis=0)
    is_error = 0.5 * generate_field(rng, size, difficulty_sigma) + generate_field(rng, size, 1) > 1
    wrong = (truth + rng.integers(1, len(scores), truth.shape)) % len(scores)
    return truth.astype(np.int32), np.where(is_error, wrong, truth).astype(np.int32)


def read_quadrants(directory):
    """Return the truth and prediction of a real scene that is stored as 2 × 2 native tiles."""
    quadrants = [dict(np.load(path)) for path in sorted(directory.glob("*.npz"))]
    rows = quadrants[:2], quadrants[2:]
    scene = (np.block([[tile[key] for tile in row] for row in rows]) for key in ("gt", "pred"))
    return [np.where(labels < 0, NO_LABEL, labels.astype(np.int32)) for labels in scene]


def cut_tiles(labels, tile_size):
    """Return the whole tiles of `labels` in row-major order, with shape (tiles, size, size)."""
    row_count, column_count = (length // tile_size for length in labels.shape)
    cropped = labels[: row_count * tile_size, : column_count * tile_size]
    tiles = cropped.reshape(row_count, tile_size, column_count, tile_size).swapaxes(1, 2)
    return tiles.reshape(-1, tile_size, tile_size)


def score_adjacent_pairs(pairs, order, column_count):
    """Return the fraction of shared edges in `pairs`, and the fraction of `pairs` that is false.

    `order` is the row-major index of each shuffled tile.
    """
    rows, columns = np.divmod(order[pairs], column_count)
    is_true = abs(rows[0] - rows[1]) + abs(columns[0] - columns[1]) == 1
    edge_count = 2 * len(order) - column_count - len(order) // column_count
    return is_true.sum() / edge_count, 1 - is_true.mean()
