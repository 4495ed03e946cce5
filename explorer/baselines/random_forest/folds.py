"""Spatial cross-validation: which fold holds out each pixel, and which pixels it trains on."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.spatial.blocks import MAX_BLOCKS, build_metadata_blocks
from explorer.baselines.random_forest.settings import DEFAULT_FOLD_COUNT, ForestSettings
from explorer.core.errors import InputError
from explorer.core.schema import Footprint
from explorer.stats.correlogram import BLOCK_TO_BUFFER_RATIO

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_MAX_FOLD_BLOCKS = 1_000_000


@dataclass(frozen=True)
class TileFolds:
    """Folds that hold out whole tiles."""

    count: int
    description: str
    fold_by_tile: dict[str, int]

    def get_fold_indices(self, tile: str, shape: tuple[int, ...]) -> np.ndarray:
        """Return the (H, W) index of the fold that holds out each pixel."""
        return np.full(shape, self.fold_by_tile[tile], np.int8)

    def get_training_mask(self, tile: str, shape: tuple[int, ...], fold: int) -> np.ndarray:
        """Return the (H, W) mask of the pixels whose labels `fold` may train on."""
        return np.full(shape, self.fold_by_tile[tile] != fold)


@dataclass(frozen=True)
class BlockFolds:
    """Folds that hold out square blocks, on a grid shared by tiles with known positions."""

    count: int
    description: str
    size: int
    buffer: int
    origins: dict[str, tuple[Hashable, int, int]]
    """Each tile's grid, and the row and column of its first pixel on it."""
    fold_by_block: dict[tuple[Hashable, int, int], int]

    def get_fold_indices(self, tile: str, shape: tuple[int, ...]) -> np.ndarray:
        folds, rows, columns = self._get_padded_folds(tile, shape)
        return folds[np.ix_(rows // self.size, columns // self.size)]

    def get_training_mask(self, tile: str, shape: tuple[int, ...], fold: int) -> np.ndarray:
        folds, rows, columns = self._get_padded_folds(tile, shape)
        excluded_mask = np.zeros(shape, np.bool_)
        # A buffer is no wider than a block, so these nine offsets reach every block within it.
        for row_offset, column_offset in product((-self.buffer, 0, self.buffer), repeat=2):
            block_rows = (rows + row_offset) // self.size
            block_columns = (columns + column_offset) // self.size
            excluded_mask |= (folds == fold)[block_rows][:, block_columns]
        return ~excluded_mask

    def _get_padded_folds(self, tile: str, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        """Return the folds of the tile's blocks, padded by one block (-1 where there is none).

        Also return the tile's pixel rows and columns, relative to the corner of the padding.
        """
        grid, top, left = self.origins[tile]
        block_rows = _get_block_range(top, shape[0], self.size, padding=1)
        block_columns = _get_block_range(left, shape[1], self.size, padding=1)
        folds = [
            [self.fold_by_block.get((grid, row, column), -1) for column in block_columns]
            for row in block_rows
        ]
        rows = np.arange(shape[0]) + top - block_rows[0] * self.size
        columns = np.arange(shape[1]) + left - block_columns[0] * self.size
        return np.array(folds, np.int8), rows, columns


Folds = TileFolds | BlockFolds


def plan_folds(engine: QueryEngine, settings: ForestSettings) -> Folds:
    """Assign blocks, groups or tiles to folds, as `settings.split` specifies."""
    if settings.block_size is not None:
        return _plan_block_folds(engine, settings, settings.block_size)
    has_groups = any(tile in engine.source.groups for tile in engine.tiles)
    if settings.split == "groups" and not has_groups:
        raise InputError(
            f"{engine.source.location}: declares no tile groups. Name them in dataset.toml, "
            "or use --split tiles."
        )
    units, unit_name, unit_description = (
        np.arange(len(engine.tiles)),
        "tile",
        f"{len(engine.tiles):,} tiles",
    )
    if settings.split != "tiles":
        # These blocks are independent of the predictions. Undeclared ones are used only if they
        # merge some tiles and there is at least one for each fold.
        blocks = build_metadata_blocks(engine).limit_block_count(MAX_BLOCKS)
        if has_groups or len(engine.tiles) > blocks.block_count >= (
            settings.folds or DEFAULT_FOLD_COUNT
        ):
            units, unit_name, unit_description = blocks.tile_to_block, "group", blocks.description
    unit_folds = _assign_folds(int(units.max()) + 1, unit_name, engine, settings)
    fold_count = int(unit_folds.max()) + 1
    fold_by_tile = dict(zip(engine.tiles, unit_folds[units].tolist(), strict=True))
    return TileFolds(fold_count, f"{fold_count} folds over {unit_description}", fold_by_tile)


def _plan_block_folds(engine: QueryEngine, settings: ForestSettings, size: int) -> BlockFolds:
    buffer = size // BLOCK_TO_BUFFER_RATIO if settings.buffer is None else settings.buffer
    if buffer > size:
        raise InputError(f"--buffer {buffer} is wider than --block-size {size}.")
    if engine.label_counts.shapes.prod(axis=1).sum() > _MAX_FOLD_BLOCKS * size**2:
        raise InputError(
            f"--block-size {size} gives over {_MAX_FOLD_BLOCKS:,} blocks. Increase it."
        )
    absolute_origins = {
        tile: _get_grid_origin(tile, engine.source.get_position(tile)) for tile in engine.tiles
    }
    corners: dict[Hashable, tuple[int, int]] = {}
    for grid, top, left in absolute_origins.values():
        corner = corners.get(grid, (top, left))
        corners[grid] = min(top, corner[0]), min(left, corner[1])
    origins = {
        tile: (grid, top - corners[grid][0], left - corners[grid][1])
        for tile, (grid, top, left) in absolute_origins.items()
    }
    blocks = dict.fromkeys(
        (grid, row, column)
        for (grid, top, left), shape in zip(
            origins.values(), engine.label_counts.shapes.tolist(), strict=True
        )
        for row, column in product(
            _get_block_range(top, shape[0], size), _get_block_range(left, shape[1], size)
        )
    )
    unit_folds = _assign_folds(len(blocks), "block", engine, settings)
    fold_count = int(unit_folds.max()) + 1
    description = (
        f"{fold_count} folds over {len(blocks):,} blocks of {size} px, with a {buffer} px buffer"
    )
    fold_by_block = dict(zip(blocks, unit_folds.tolist(), strict=True))
    return BlockFolds(fold_count, description, size, buffer, origins, fold_by_block)


def _get_grid_origin(tile: str, footprint: Footprint | None) -> tuple[Hashable, int, int]:
    """Return a key of the tile's pixel grid, and the row and column of its first pixel."""
    if footprint is None:
        return tile, 0, 0
    a, b, c, d, e, f = footprint.transform
    # The 0.25 px offset rounds adjacent tiles consistently on whole- and half-pixel origins.
    left, top = np.floor(np.linalg.solve([[a, b], [d, e]], [c, f]) + 0.25)
    return (footprint.crs, *(f"{step:.9g}" for step in (a, b, d, e))), int(top), int(left)


def _get_block_range(start: int, length: int, size: int, padding: int = 0) -> range:
    return range(start // size - padding, (start + length - 1) // size + 1 + padding)


def _assign_folds(
    unit_count: int, unit_name: str, engine: QueryEngine, settings: ForestSettings
) -> np.ndarray:
    """Return a random fold index for each unit, with fold sizes that differ by at most one."""
    fold_count = settings.folds or max(2, min(DEFAULT_FOLD_COUNT, unit_count))
    if unit_count < fold_count:
        action = f"Use --folds {unit_count}, or hold" if unit_count > 1 else "Hold"
        alternative = "smaller blocks" if unit_name == "block" else "blocks within tiles"
        raise InputError(
            f"{engine.source.location}: {unit_count} {unit_name}(s) are too few for {fold_count} "
            f"folds. {action} out {alternative} with --block-size."
        )
    return np.random.default_rng(settings.seed).permutation(unit_count) % fold_count
