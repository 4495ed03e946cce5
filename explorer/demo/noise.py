"""Smooth Gaussian random fields, which are continuous from one window to the next."""

from functools import lru_cache
from typing import Any

import numpy as np

from explorer.core.presets import DEFAULT_TILE_SHAPE

TILE_SIZE = DEFAULT_TILE_SHAPE[0]
HALO = 16
"""Pixels simulated around a tile: enough for a small mine's radius plus the boundary jitter."""
WINDOW_SIZE = TILE_SIZE + 2 * HALO
_TABLE_SIZE = 2048


class LandscapeWindow:
    """One tile of an unbounded landscape, with its halo.

    The nth call of `generate_field` on each window of one `seed` samples the same field, so the
    sequence of calls must not depend on the window.
    """

    def __init__(self, seed: int, tile_row: int, tile_column: int) -> None:
        self.seed, self.tile_row, self.tile_column = seed, tile_row, tile_column
        self.top, self.left = tile_row * TILE_SIZE - HALO, tile_column * TILE_SIZE - HALO
        self.rows = np.arange(self.top, self.top + WINDOW_SIZE, dtype=np.float32)[:, None]
        self.columns = np.arange(self.left, self.left + WINDOW_SIZE, dtype=np.float32)
        self.shared_rng = np.random.default_rng([seed, 0])
        """Yields the same sequence in every window."""

    def generate_field(self, *scales: float) -> np.ndarray:
        """Sample a standard normal field: a sum over length `scales`, with decreasing weights."""
        field = np.zeros((WINDOW_SIZE, WINDOW_SIZE), np.float32)
        amplitudes = 0.45 ** np.arange(len(scales))
        for scale, amplitude in zip(scales, amplitudes / np.linalg.norm(amplitudes), strict=True):
            row_offset, column_offset = self.shared_rng.integers(_TABLE_SIZE, size=2)
            knot_rows, row_kernel = _build_kernel(scale, self.top)
            knot_columns, column_kernel = _build_kernel(scale, self.left)
            knots = _generate_noise_table(self.seed)[
                (knot_rows[:, None] + row_offset) % _TABLE_SIZE,
                (knot_columns + column_offset) % _TABLE_SIZE,
            ]
            field += np.float32(amplitude) * (column_kernel @ (row_kernel @ knots).T).T
        return field

    def list_neighbourhood(self) -> list[tuple[int, int]]:
        """Return the row and column of this tile and its 8 neighbours, in row-major order."""
        return [(self.tile_row + i - 1, self.tile_column + j - 1) for i, j in np.ndindex(3, 3)]

    def create_tile_rng(self, stream: int, tile_row: int, tile_column: int) -> np.random.Generator:
        """Return the generator of the objects that are centred in a tile. Indices start at -1."""
        return np.random.default_rng([self.seed, 2 + stream, tile_row + 1, tile_column + 1])


def crop_halo(array: np.ndarray) -> np.ndarray:
    return array[..., HALO:-HALO, HALO:-HALO]


@lru_cache(maxsize=1)
def _generate_noise_table(seed: int) -> np.ndarray:
    return np.random.default_rng([seed, 1]).standard_normal((_TABLE_SIZE,) * 2, np.float32)


@lru_cache(maxsize=1024)
def _build_kernel(scale: float, start: int) -> tuple[np.ndarray, Any]:
    """Return the indices of the knots near the pixels from `start`, and their Gaussian weights.

    The matrix is sparse, which also avoids nested BLAS threads.
    """
    from scipy.sparse import csr_array

    knots = np.arange(int(start // scale) - 4, int((start + WINDOW_SIZE) // scale) + 5)
    weights = np.exp(-((np.arange(start, start + WINDOW_SIZE)[:, None] / scale - knots) ** 2))
    weights[weights < 1e-4] = 0
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return knots, csr_array(weights, dtype=np.float32)
