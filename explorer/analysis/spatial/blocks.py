"""Assign tiles to the blocks that the jackknife resamples."""

from dataclasses import dataclass, replace
from math import ceil
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from explorer.analysis.spatial.recovered_layout import get_recovered_layout
from explorer.analysis.spatial.tile_grid import (
    BLOCK_SIDES,
    add_variance_inflation,
    assign_grid_cells,
    build_grid_blocks,
    compute_subtile_positions,
    compute_tile_positions,
    select_block_side,
)
from explorer.analysis.survey.weights import get_sample_weights
from explorer.core.formatting import format_count
from explorer.core.source import POLYGON_LAYER
from explorer.features import resampling_blocks
from explorer.index.storage import CacheError
from explorer.stats.grid import GridPoint, encode_keys
from explorer.stats.jackknife import MIN_EFFECTIVE_BLOCKS, compute_effective_blocks
from explorer.stats.resampling_blocks import ResamplingBlocks
from explorer.stats.serial_correlation import infer_row_length, rank_residual_error_rates
from explorer.stats.tile_layout import TileLayout, compute_variance_factor
from explorer.stats.variance_inflation import VarianceInflation

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

MAX_BLOCKS = 1000
"""More blocks would take longer without narrowing an interval."""
_TARGET_BLOCK_COUNT = 25
# Tiles with correlated errors get blocks of 16 tiles, provided that at least 16 blocks remain.
_CORRELATED_TILES_PER_BLOCK = 16
_MIN_CORRELATED_BLOCK_COUNT = 16
_MIN_TILES_TO_TEST_CORRELATION = 64
_RECOVERED_BLOCK_COUNT_FRACTION = 0.75
# With fewer squares, a recovered layout uses single tiles, with minimal degrees of freedom.
_MIN_RECOVERED_BLOCK_COUNT = 6

_blocks_cache: WeakKeyDictionary[QueryEngine, ResamplingBlocks] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class _SubtileBlocks(ResamplingBlocks):
    """Square parts of tiles. Counts that exist only per tile fall back to `tile_blocks`."""

    tile_blocks: ResamplingBlocks
    axis = resampling_blocks.FEATURE_NAME

    def match_counts(self, counts: np.ndarray) -> ResamplingBlocks:
        return self.tile_blocks if len(counts) == len(self.tile_blocks.tile_to_block) else self

    def sum_by_block(self, per_tile: np.ndarray) -> np.ndarray:
        return per_tile[:-1]  # the missing-value entry is empty: every pixel is in a square


def get_resampling_blocks(engine: QueryEngine) -> ResamplingBlocks:
    """Return the cached blocks of the model.

    They are those of `build_metadata_blocks`, or larger ones if the errors of adjacent tiles are
    correlated, or if tiles without coordinates adjoin. A scene with too few blocks is divided into
    squares smaller than its tiles.
    """
    if engine not in _blocks_cache:
        _blocks_cache[engine] = _build_resampling_blocks(engine)
    return _blocks_cache[engine]


def is_single_tile_block(engine: QueryEngine) -> bool:
    """Return whether the data is one tile that could not be divided, so cannot be resampled."""
    return len(engine.tiles) == get_resampling_blocks(engine).block_count == 1


def build_metadata_blocks(
    engine: QueryEngine, min_block_count: int = _TARGET_BLOCK_COUNT
) -> ResamplingBlocks:
    """Build blocks that do not depend on the predictions.

    They are the declared groups, else the largest squares of georeferenced tiles that give
    `min_block_count` blocks, else single tiles. Blocks that share a labelled polygon are merged.
    """
    unit = "tile" if engine.schema.spatial else "image"
    tiles, groups = engine.tiles, engine.source.groups
    blocks = ResamplingBlocks(np.arange(len(tiles)), format_count(len(tiles), unit))
    if groups and any(tile in groups for tile in tiles):
        tile_to_block = encode_keys(groups.get(tile) for tile in tiles)
        ungrouped_count = sum(tile not in groups for tile in tiles)
        description = format_count(tile_to_block.max() + 1 - ungrouped_count, "declared group")
        if ungrouped_count:
            description += f" and {format_count(ungrouped_count, unit)} in no group"
        blocks = ResamplingBlocks(tile_to_block, description)
    elif engine.schema.spatial and any(positions := _get_tile_positions(engine)):
        side = select_block_side(positions, min_block_count)
        grid_blocks = build_grid_blocks(positions, side, "spatial block", f"{side} × {side} tiles")
        if grid_blocks.block_count < len(tiles):
            blocks = grid_blocks
    if POLYGON_LAYER in engine.schema.layers:
        return _merge_blocks_by_polygon(blocks, engine.label_counts.polygons)
    return blocks


def _build_resampling_blocks(engine: QueryEngine) -> ResamplingBlocks:
    if sample := get_sample_weights(engine):
        return sample.build_blocks(MAX_BLOCKS)
    if layout := get_recovered_layout(engine):
        return _build_recovered_blocks(engine, layout)
    blocks = _build_correlated_blocks(engine) or build_metadata_blocks(engine)
    if blocks.block_count < MIN_EFFECTIVE_BLOCKS and not engine.source.groups:
        blocks = _build_subtile_blocks(engine, blocks) or blocks
    elif blocks.tile_positions:
        blocks = add_variance_inflation(blocks, engine.count(["tile"]), MAX_BLOCKS)
    return blocks.limit_block_count(MAX_BLOCKS)


def _build_recovered_blocks(engine: QueryEngine, layout: TileLayout) -> ResamplingBlocks:
    positions: list[GridPoint] = [(grid, x + 0.5, y + 0.5) for grid, x, y in layout.cells.tolist()]
    sample_counts, tile_count = engine.count(["tile"]), len(engine.tiles)
    # Tiles that match no other would satisfy a plain count of blocks, however large the rest are.
    min_count = _RECOVERED_BLOCK_COUNT_FRACTION * _get_correlated_block_count(tile_count)
    for side in BLOCK_SIDES:
        block_sizes = np.bincount(assign_grid_cells(positions, side), sample_counts)
        if (block_count := compute_effective_blocks(block_sizes)) >= min_count:
            break
    if block_count >= _MIN_RECOVERED_BLOCK_COUNT:
        blocks = build_grid_blocks(positions, side, "block", f"{side} × {side} tiles")
    else:
        description = format_count(tile_count, "tile")
        blocks = ResamplingBlocks(
            np.arange(tile_count),
            description,
            tile_positions=positions,
            degrees_of_freedom_fraction=0,
        )
    error_counts = engine.count(["tile", "correct"])[:, 0]
    residuals = error_counts - sample_counts * (error_counts.sum() / sample_counts.sum())
    factor = compute_variance_factor(layout, residuals)
    description = (
        f"{blocks.description} whose borders match, with the variance multiplied by {factor:.2f} "
        "for errors in that layout"
    )
    blocks = replace(blocks, description=description, variance_factor=factor)
    if POLYGON_LAYER in engine.schema.layers:
        blocks = _merge_blocks_by_polygon(blocks, engine.label_counts.polygons)
    return add_variance_inflation(blocks, sample_counts, MAX_BLOCKS).limit_block_count(MAX_BLOCKS)


def _build_subtile_blocks(
    engine: QueryEngine, tile_blocks: ResamplingBlocks
) -> ResamplingBlocks | None:
    feature_name = resampling_blocks.FEATURE_NAME
    # Native tiles that are adjacent by their coordinates are windows of a scene too.
    is_scene = engine.source.tiled_from_scenes or tile_blocks.tile_positions
    if not is_scene or feature_name not in engine.registry.features:
        return None
    try:
        pixel_counts = engine.count([feature_name])[:-1]
    except CacheError:  # the scores must remain available without a cache
        return None
    squares = format_count(int(np.count_nonzero(pixel_counts)), "square")
    description = f"{squares} cut from {format_count(len(engine.tiles), 'tile')}"
    if POLYGON_LAYER in engine.schema.layers:
        description += ", with no polygon split"
    grid_shape = resampling_blocks.get_block_grid_shape(engine.source, len(engine.tiles))
    positions = compute_subtile_positions(_get_tile_positions(engine), *grid_shape)
    inflation = VarianceInflation.from_positions(positions, pixel_counts, np.diag(pixel_counts))
    return _SubtileBlocks(
        np.arange(len(pixel_counts)), description, tile_blocks, variance_inflation=inflation
    )


def _build_correlated_blocks(engine: QueryEngine) -> ResamplingBlocks | None:
    """Return larger blocks if the tiles' error rates are serially correlated, else None.

    Tiles without coordinates are assumed to be adjacent in the order of their names.
    """
    tile_count = len(engine.tiles)
    if tile_count < _MIN_TILES_TO_TEST_CORRELATION or not engine.schema.spatial:
        return None
    if any(tile in engine.source.groups for tile in engine.tiles):
        return None
    counts = engine.count_classes(by=["tile"])
    ranks = rank_residual_error_rates(counts.support - counts.true_positives, counts.support)
    row_length = infer_row_length(ranks)
    if row_length is None:
        return None
    block_count = _get_correlated_block_count(tile_count)
    if POLYGON_LAYER in engine.schema.layers or any(map(engine.source.get_position, engine.tiles)):
        return build_metadata_blocks(engine, block_count)
    cells = (divmod(index, row_length or tile_count) for index in range(tile_count))
    positions: list[GridPoint] = [("", column + 0.5, row + 0.5) for row, column in cells]
    if row_length == 0:  # a single row
        size = f"{ceil(tile_count / block_count)} consecutive tiles, whose errors are alike"
        return build_grid_blocks(positions, tile_count / block_count, "block", size)
    side = select_block_side(positions, block_count)
    size = f"{side} × {side} tiles that seem to adjoin, in rows of {row_length}"
    return build_grid_blocks(positions, side, "block", size)


def _get_correlated_block_count(tile_count: int) -> int:
    block_count = max(tile_count // _CORRELATED_TILES_PER_BLOCK, _MIN_CORRELATED_BLOCK_COUNT)
    return min(block_count, _TARGET_BLOCK_COUNT)


def _get_tile_positions(engine: QueryEngine) -> list[GridPoint | None]:
    return compute_tile_positions(list(map(engine.source.get_position, engine.tiles)))


def _merge_blocks_by_polygon(
    blocks: ResamplingBlocks, tile_polygon_pairs: np.ndarray
) -> ResamplingBlocks:
    """Merge blocks that share a polygon, given (N, 2) rows of tile index and polygon id."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    tile_indices, polygon_ids = tile_polygon_pairs.T
    block_indices = blocks.tile_to_block[tile_indices]
    # Connect each block to the first block of each of its polygons.
    _, first_rows, inverse = np.unique(polygon_ids, return_index=True, return_inverse=True)
    edges = block_indices, block_indices[first_rows[inverse]]
    graph = coo_array((np.ones(len(inverse)), edges), shape=(blocks.block_count,) * 2)
    block_count, components = connected_components(graph, directed=False)
    description = blocks.description
    if block_count < blocks.block_count:
        description += f", joined into {block_count:,} so that no polygon is split"
    tile_to_block = encode_keys(components[blocks.tile_to_block].tolist())
    # A taper would give different weights to the tiles of one polygon.
    return replace(blocks, tile_to_block=tile_to_block, description=description, taper=None)
