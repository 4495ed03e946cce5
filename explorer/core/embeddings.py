"""Vectors for each image, tile, patch or pixel, which are read in bounded batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from explorer.core.files import compute_digest
from explorer.core.tile import Tile

_BATCH_VALUE_COUNT = 1 << 21


class GridPlacement(NamedTuple):
    """Where a tile lies in a grid of vectors, which is stretched over a tile or a scene."""

    is_channels_first: bool
    grid_shape: tuple[int, ...]
    extent: tuple[int, ...]
    """The (height, width) in pixels that the grid covers."""
    offset: tuple[int, int]
    """The tile's first pixel in that extent."""

    def find_cells(self, axis: int, pixels: np.ndarray) -> np.ndarray:
        """Return the grid index along `axis` that holds the centre of each of a tile's `pixels`."""
        centres = 2 * (pixels + self.offset[axis]) + 1
        return centres * self.grid_shape[axis] // (2 * self.extent[axis])


@dataclass(frozen=True, eq=False)
class Embeddings:
    """One set of vectors, matched to tiles. A vector with a NaN or infinite value is missing."""

    arrays: Sequence[np.ndarray] | np.ndarray
    """A (count, dimensions) matrix, or 3-D grids if there are `placements`."""
    indices: dict[str, int]
    """The index in `arrays` of each tile that has one."""
    placements: dict[str, GridPlacement]
    dimension_count: int
    signature: str
    """Changes whenever the stored vectors do."""

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.signature, self.indices, self.placements)

    @cached_property
    def _tiles_by_index(self) -> dict[int, str]:
        """One tile for each array in use, in order of name, whatever the order of `arrays`."""
        return {self.indices[tile]: tile for tile in sorted(self.indices)}

    @cached_property
    def _vector_offsets(self) -> np.ndarray:
        tiles = self._tiles_by_index.values()
        if not self.placements:
            return np.arange(len(tiles) + 1)
        return np.cumsum([0, *(np.prod(self.placements[tile].grid_shape) for tile in tiles)])

    @property
    def vector_count(self) -> int:
        return int(self._vector_offsets[-1])

    def _read_grid(self, tile: str) -> np.ndarray:
        grid = self.arrays[self.indices[tile]]
        return np.moveaxis(grid, 0, 2) if self.placements[tile].is_channels_first else grid

    def read_vector(self, tile: str, pixel: tuple[int, int]) -> np.ndarray | None:
        """Return the float64 vector at the (row, column) `pixel`, or None if it is missing."""
        if tile not in self.indices:
            return None
        if placement := self.placements.get(tile):
            row, column = (placement.find_cells(axis, np.array(pixel[axis])) for axis in (0, 1))
            vector = self._read_grid(tile)[row, column]
        else:
            vector = self.arrays[self.indices[tile]]
        return np.array(vector, np.float64) if np.isfinite(vector).all() else None

    def sample_vectors(self, max_count: int) -> np.ndarray:
        """Return a seeded uniform sample of at most `max_count` finite vectors, as float64."""
        count, offsets = self.vector_count, self._vector_offsets
        rng = np.random.default_rng(0)
        positions = np.sort(rng.choice(count, min(count, max_count), replace=False))
        if self.placements:
            parts, spans = [], pairwise(np.searchsorted(positions, offsets))
            for tile, offset, (start, stop) in zip(
                self._tiles_by_index.values(), offsets[:-1], spans, strict=True
            ):
                if stop > start:
                    grid = self._read_grid(tile)
                    parts.append(grid[np.divmod(positions[start:stop] - offset, grid.shape[1])])
            sample = np.concatenate(parts)
        else:
            sample = np.asarray(self.arrays)[np.array(list(self._tiles_by_index))[positions]]
        return sample[np.isfinite(sample).all(axis=1)].astype(np.float64)

    def map_vectors(
        self, tile: Tile, function: Callable[[np.ndarray], np.ndarray], output_count: int
    ) -> np.ndarray:
        """Return (H, W, `output_count`) float32 values of `function`, NaN without a vector.

        `function` maps finite float64 (n, dimensions) vectors to (n, `output_count`) values.
        """
        if placement := self.placements.get(tile.name):
            grid = self._read_grid(tile.name)
            rows, columns = (placement.find_cells(i, np.arange(tile.shape[i])) for i in (0, 1))
            window = grid[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            values = _map_batches(window, np.arange(len(window)), function, output_count)
            return values[np.ix_(rows - rows[0], columns - columns[0])]
        # A batch of images has one name for each row.
        indices = np.array([self.indices.get(name, -1) for name in tile.names])
        values = np.full((len(indices), 1, output_count), np.nan, np.float32)
        if (has_vector := indices >= 0).any():
            matrix = np.asarray(self.arrays)[:, None]
            values[has_vector] = _map_batches(matrix, indices[has_vector], function, output_count)
        return np.broadcast_to(values, (*tile.shape, output_count))


def _map_batches(
    grid: np.ndarray,
    rows: np.ndarray,
    function: Callable[[np.ndarray], np.ndarray],
    output_count: int,
) -> np.ndarray:
    """Apply `function` to the finite vectors of ``grid[rows]``, a few rows at a time."""
    values = np.full((len(rows), grid.shape[1], output_count), np.nan, np.float32)
    step = max(_BATCH_VALUE_COUNT // grid[0].size, 1)
    for start in range(0, len(rows), step):
        batch = grid[rows[start : start + step]]
        if (is_finite := np.isfinite(batch).all(axis=2)).any():
            values[start : start + step][is_finite] = function(batch[is_finite].astype(np.float64))
    return values
