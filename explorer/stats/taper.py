"""Overlapping, tapered blocks (the tapered jackknife of Künsch 1989).

Disjoint blocks omit the covariance of correlated tiles on opposite sides of a block boundary. With
a taper, a tile is fractionally deleted with each of its four nearest blocks. Its squared weights
sum to one, so the variance for independent tiles equals that of disjoint blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import cos, floor, pi

import numpy as np

from explorer.stats.grid import GridPoint, get_grid_cell

# Dyadic weights keep weighted sums of counts exact, so that an empty replicate is exactly 0.
_WEIGHT_DENOMINATOR = 1024


@dataclass(frozen=True, eq=False)
class Taper:
    """Each tile's four nearest blocks and its weight in each, both of shape (tiles, 4)."""

    block_indices: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_positions(
        cls, positions: Sequence[GridPoint | None], side_length: float, tile_to_block: np.ndarray
    ) -> Taper:
        """Build a cosine taper. A tile whose position is None has weight 1 in its block."""
        points = {tile: point for tile, point in enumerate(positions) if point}
        cell_to_block = {
            get_grid_cell(point, side_length): tile_to_block[tile] for tile, point in points.items()
        }
        block_indices = tile_to_block[:, None].repeat(4, axis=1)
        weights = np.zeros(block_indices.shape)
        weights[:, 0] = 1
        for tile, (grid, x, y) in points.items():
            corners = product(
                _get_cell_weights(x / side_length), _get_cell_weights(y / side_length)
            )
            for corner, ((column, x_weight), (row, y_weight)) in enumerate(corners):
                cell = grid, column, row
                block_indices[tile, corner] = cell_to_block.get(cell, tile_to_block[tile])
                weights[tile, corner] = x_weight * y_weight if cell in cell_to_block else 0
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        return cls(block_indices, np.round(weights * _WEIGHT_DENOMINATOR) / _WEIGHT_DENOMINATOR)

    def sum_by_block(self, tile_counts: np.ndarray) -> np.ndarray:
        """Reduce (tiles, ...) counts to weighted sums of shape (blocks, ...)."""
        flat = np.ascontiguousarray(tile_counts, np.float64).reshape(len(tile_counts), -1)
        sums = [weights @ flat.take(tiles, axis=0) for tiles, weights in self._block_members]
        return np.reshape(sums, (len(sums), *tile_counts.shape[1:]))

    @cached_property
    def degrees_of_freedom_fraction(self) -> float:
        """The fraction of degrees of freedom retained despite the overlap (Satterthwaite 1946)."""
        overlaps = np.zeros((len(self._block_members),) * 2)
        pairs = self.block_indices[:, :, None], self.block_indices[:, None]
        np.add.at(overlaps, pairs, self.weights[:, :, None] * self.weights[:, None])
        return float((overlaps.diagonal() ** 2).sum() / (overlaps**2).sum())

    @cached_property
    def _block_members(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The tile indices and weights of each block."""
        order = np.argsort(self.block_indices, axis=None, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(self.block_indices.flat[order])) + 1)
        return [(run // 4, self.weights.flat[run]) for run in runs]


def _get_cell_weights(coordinate: float) -> list[tuple[int, float]]:
    """Return (cell, weight) for the two cells whose centres bracket `coordinate`."""
    lower = floor(coordinate - 0.5)
    return [(cell, cos((coordinate - 0.5 - cell) * pi / 2)) for cell in (lower, lower + 1)]
