"""Aggregation of per-tile counts into jackknife blocks."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from explorer.stats.grid import GridPoint
from explorer.stats.jackknife import BlockDependence, compute_replicates
from explorer.stats.taper import Taper
from explorer.stats.variance_inflation import VarianceInflation


@dataclass(frozen=True, eq=False)
class ResamplingBlocks:
    """An assignment of tiles to blocks, with corrections for the dependence between blocks."""

    tile_to_block: np.ndarray
    """Each tile's block index, numbered from 0 in order of first appearance."""
    description: str
    """Completes "Intervals come from resampling ...", such as "48 tiles"."""
    _: KW_ONLY
    tile_positions: Sequence[GridPoint | None] = ()
    """Tile positions in units of tiles, if the blocks are square cells of a grid."""
    side_length: float = 1
    taper: Taper | None = None
    variance_inflation: VarianceInflation | None = None
    subblocks: ResamplingBlocks | None = None
    """The smaller cells that `variance_inflation` correlates; None if it uses the blocks."""
    variance_factor: float = 1
    degrees_of_freedom_fraction: float = 1
    """As in `BlockDependence`, before any reduction by `taper`."""
    axis = "tile"
    """The feature that must be the first axis of the counts passed to `sum_by_block`."""

    @cached_property
    def block_count(self) -> int:
        return int(self.tile_to_block.max(initial=-1)) + 1

    @cached_property
    def dependence(self) -> BlockDependence:
        fraction = self.taper.degrees_of_freedom_fraction if self.taper else 1
        fraction *= self.degrees_of_freedom_fraction
        return BlockDependence(fraction, self.variance_inflation, self.variance_factor)

    def match_counts(self, counts: np.ndarray) -> ResamplingBlocks:
        """Return the blocks for `counts`, whose first axis is either `axis` or the tiles."""
        return self

    def limit_block_count(self, max_count: int) -> ResamplingBlocks:
        """Merge blocks round-robin into at most `max_count`, which preserves independence."""
        if self.block_count <= max_count:
            return self
        description = f"{self.description}, dealt into {max_count:,} blocks"
        taper = self.taper and replace(
            self.taper, block_indices=self.taper.block_indices % max_count
        )
        return ResamplingBlocks(
            self.tile_to_block % max_count,
            description,
            taper=taper,
            variance_factor=self.variance_factor,
        )

    def compute_replicates(self, tile_counts: np.ndarray) -> np.ndarray:
        return compute_replicates(
            self.sum_by_block(tile_counts), self.compute_deleted_counts(tile_counts)
        )

    def compute_deleted_counts(self, tile_counts: np.ndarray) -> np.ndarray | None:
        """Return the counts deleted per block, then per subblock; None means `sum_by_block`."""
        tapered = self.taper.sum_by_block(tile_counts) if self.taper else None
        if not self.subblocks:
            return tapered
        block_counts = self.sum_by_block(tile_counts) if tapered is None else tapered
        return np.concatenate([block_counts, self.subblocks.sum_by_block(tile_counts)])

    def sum_by_block(self, tile_counts: np.ndarray) -> np.ndarray:
        """Reduce (tiles, ...) counts to sums of shape (blocks, ...)."""
        if self.block_count == len(tile_counts):
            return tile_counts
        if self._is_round_robin:
            stop = len(tile_counts) - len(tile_counts) % self.block_count
            rounds = tile_counts[:stop].reshape(-1, self.block_count, *tile_counts.shape[1:])
            sums = rounds.sum(axis=0)
            sums[: len(tile_counts) - stop] += tile_counts[stop:]
            return sums
        order, starts = self._block_runs
        return np.add.reduceat(tile_counts.take(order, axis=0), starts, axis=0)

    @cached_property
    def _is_round_robin(self) -> bool:
        return np.array_equal(
            self.tile_to_block, np.arange(len(self.tile_to_block)) % self.block_count
        )

    @cached_property
    def _block_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The tile indices sorted by block, and the start of each block among them."""
        order = np.argsort(self.tile_to_block, kind="stable")
        return order, np.searchsorted(self.tile_to_block[order], np.arange(self.block_count))
