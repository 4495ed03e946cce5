"""Points on named grids, and the square cells that contain them."""

from collections.abc import Hashable, Iterable

import numpy as np

GridPoint = tuple[Hashable, float, float]
"""A grid identifier, and the x and y coordinates of a tile's centre on that grid."""


def get_grid_cell(point: GridPoint, side_length: float) -> GridPoint:
    grid, x, y = point
    return grid, x // side_length, y // side_length


def encode_keys(keys: Iterable[Hashable]) -> np.ndarray:
    """Encode `keys` as integers in order of first appearance. Every None gets a distinct code."""
    codes: dict[Hashable, int] = {}
    unique_nones = (object() if key is None else key for key in keys)
    return np.array([codes.setdefault(key, len(codes)) for key in unique_nones])
