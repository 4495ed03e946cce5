"""Jackknife blocks of a stratified point sample, which weight each point by its design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from explorer.stats.grid import encode_keys
from explorer.stats.metrics import compute_ratio
from explorer.stats.resampling_blocks import ResamplingBlocks

POINT_FEATURE = "sample_point"


@dataclass(frozen=True, eq=False)
class StratifiedBlocks(ResamplingBlocks):
    """Points, or random groups of one stratum's points. `tile_to_block` is indexed by point.

    A replicate moves weight from one block to the rest of its stratum, so the stratum sizes stay
    fixed. The variance of a total equals that of Olofsson et al. (2014).
    """

    weights: np.ndarray
    """The area that each point represents, with a mean of 1; 0 for a point that is left out."""
    strata: np.ndarray
    axis = POINT_FEATURE

    @classmethod
    def from_weights(
        cls, weights: np.ndarray, strata: np.ndarray, description: str, max_count: int
    ) -> StratifiedBlocks:
        """Group the points of each stratum round-robin, into about `max_count` blocks in all."""
        keys, is_used = np.zeros((len(weights), 2), np.int64), weights > 0
        for stratum in np.unique(strata[is_used]):
            points = np.flatnonzero(is_used & (strata == stratum))
            group_count = max(max_count * len(points) // int(is_used.sum()), 2)
            keys[points, 0], keys[points, 1] = stratum, np.arange(len(points)) % group_count
        keys[~is_used] = keys[is_used.argmax()]
        point_to_block = encode_keys(map(tuple, keys.tolist()))
        block_count = int(point_to_block.max()) + 1
        # This cancels the factor (blocks - 1) / blocks of the unstratified jackknife.
        factor = block_count / max(block_count - 1, 1)
        return cls(point_to_block, description, weights, keys[:, 0], variance_factor=factor)

    def match_counts(self, counts: np.ndarray) -> ResamplingBlocks:
        """Counts by tile cannot be weighted, so they get weight 0 and give undefined estimates."""
        if len(counts) == len(self.weights):
            return self
        return self.from_weights(np.zeros(len(counts)), np.zeros(len(counts)), self.description, 1)

    def limit_block_count(self, max_count: int) -> ResamplingBlocks:
        if self.block_count <= max_count:
            return self
        return self.from_weights(self.weights, self.strata, self.description, max_count)

    def sum_by_block(self, tile_counts: np.ndarray) -> np.ndarray:
        return super().sum_by_block((tile_counts.T * self.weights).T)

    def compute_deleted_counts(self, tile_counts: np.ndarray) -> np.ndarray:
        block_strata, fractions, scales = self._block_parameters
        sums = self.sum_by_block(tile_counts)
        totals = np.stack([sums[block_strata == h].sum(axis=0) for h in np.unique(block_strata)])
        return (scales * (sums.T - fractions * totals[block_strata].T)).T

    @cached_property
    def _block_parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each block's stratum index, its fraction of the stratum's weight, and its scale."""
        first_points = np.unique(self.tile_to_block, return_index=True)[1]
        _, strata, counts = np.unique(
            self.strata[first_points], return_inverse=True, return_counts=True
        )
        weights, counts = np.bincount(self.tile_to_block, self.weights), counts[strata]
        fractions = compute_ratio(weights, np.bincount(strata, weights)[strata])
        # A stratum's only block has no variance estimate. Deleting it whole is conservative.
        return strata, np.where(counts > 1, fractions, 0), np.sqrt(counts / (counts - 1).clip(1))
