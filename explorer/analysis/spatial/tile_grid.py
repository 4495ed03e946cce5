"""Grid positions of tiles, and square blocks of adjacent tiles."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot

import numpy as np

from explorer.core.formatting import format_count
from explorer.core.schema import Footprint
from explorer.stats.grid import GridPoint, encode_keys, get_grid_cell
from explorer.stats.resampling_blocks import ResamplingBlocks
from explorer.stats.taper import Taper
from explorer.stats.variance_inflation import VarianceInflation

BLOCK_SIDES = (8, 6, 4, 3, 2)


def compute_tile_positions(footprints: Sequence[Footprint | None]) -> list[GridPoint | None]:
    """Return each tile's centre in units of tiles, from the top left corner of its CRS's tiles."""
    positions: list[GridPoint | None] = [None] * len(footprints)
    footprints_by_crs: dict[str, dict[int, Footprint]] = {}
    for index, footprint in enumerate(footprints):
        if footprint is not None:
            footprints_by_crs.setdefault(footprint.crs, {})[index] = footprint
    for crs, group in footprints_by_crs.items():
        centres = np.array([footprint.centre for footprint in group.values()])
        extents = np.array([_compute_extent(footprint) for footprint in group.values()])
        centres[:, 1] *= -1
        origin = (centres - extents / 2).min(axis=0)
        coordinates = (centres - origin) / np.median(extents, axis=0)
        for index, (x, y) in zip(group, coordinates.tolist(), strict=True):
            positions[index] = crs, x, y
    return positions


def assign_grid_cells(positions: Sequence[GridPoint | None], side: float) -> np.ndarray:
    """Return each tile's cell in a grid of `side` tiles. A tile without a position is a cell."""
    return encode_keys(position and get_grid_cell(position, side) for position in positions)


def select_block_side(positions: Sequence[GridPoint | None], min_block_count: int) -> int:
    """Return the largest block side that gives `min_block_count` blocks, or else the smallest."""
    for side in BLOCK_SIDES:
        if assign_grid_cells(positions, side).max() + 1 >= min_block_count:
            return side
    return BLOCK_SIDES[-1]


def build_grid_blocks(
    positions: Sequence[GridPoint | None], side: float, noun: str, size_description: str
) -> ResamplingBlocks:
    """Group tiles into tapered square blocks, described as "N `noun`s of up to ..."."""
    tile_to_block = assign_grid_cells(positions, side)
    description = f"{format_count(tile_to_block.max() + 1, noun)} of up to {size_description}"
    taper = Taper.from_positions(positions, side, tile_to_block)
    return ResamplingBlocks(
        tile_to_block, description, tile_positions=positions, side_length=side, taper=taper
    )


def add_variance_inflation(
    blocks: ResamplingBlocks, sample_counts: np.ndarray, max_block_count: int
) -> ResamplingBlocks:
    """Add subblocks of half the side, from which the correlation of neighbours is estimated.

    `sample_counts` is per tile. `blocks` is returned unchanged if blocks and subblocks together
    would exceed `max_block_count`: the blocks are then large enough to miss little correlation.
    """
    side = max(blocks.side_length // 2, 1)
    subblocks = ResamplingBlocks(assign_grid_cells(blocks.tile_positions, side), "")
    if blocks.block_count + subblocks.block_count > max_block_count:
        return blocks
    first_tiles = np.unique(subblocks.tile_to_block, return_index=True)[1]
    positions = [blocks.tile_positions[index] for index in first_tiles]
    cells = [position and get_grid_cell(position, side) for position in positions]
    taper = blocks.taper or Taper(blocks.tile_to_block[:, None], np.ones((len(sample_counts), 1)))
    deleted_counts = np.zeros((blocks.block_count, subblocks.block_count))
    np.add.at(
        deleted_counts,
        (taper.block_indices, subblocks.tile_to_block[:, None]),
        taper.weights * sample_counts[:, None],
    )
    subblock_counts = subblocks.sum_by_block(sample_counts)
    if inflation := VarianceInflation.from_positions(cells, subblock_counts, deleted_counts):
        return replace(blocks, subblocks=subblocks, variance_inflation=inflation)
    return blocks


def compute_subtile_positions(
    positions: Sequence[GridPoint | None], row_count: int, column_count: int
) -> list[GridPoint]:
    """Return the positions of each tile's subtiles in row-major order, in units of subtiles.

    A tile without a position is on a grid of its own.
    """
    cells = (get_grid_cell(position or (i, 0, 0), 1) for i, position in enumerate(positions))
    return [
        (grid, x * column_count + column, y * row_count + row)
        for grid, x, y in cells
        for row, column in np.ndindex(row_count, column_count)
    ]


def _compute_extent(footprint: Footprint) -> tuple[float, float]:
    """Return the width and height of `footprint` in CRS units."""
    a, b, _, d, e, _ = footprint.transform
    return hypot(a, d) * footprint.shape[1], hypot(b, e) * footprint.shape[0]
