"""One model's shards as a single table of cells and runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from explorer.core.feature import Feature
from explorer.core.legend import Legend
from explorer.core.schema import Schema
from explorer.core.tile import Tile
from explorer.index.columns import compute_feature_values, count_blocks
from explorer.index.label_counts import LabelCounts
from explorer.index.layout import (
    CLOUDY,
    UNOBSERVED,
    count_cloudy_dates,
    count_pattern_dates,
    count_patterns,
    decode_patterns,
)
from explorer.index.model_index import ModelIndex
from explorer.index.shard import compute_offsets


class RunTable(NamedTuple):
    """The cells and runs that the scan kernel iterates over. Rows are relative to the shard."""

    cell_tile: np.ndarray
    cell_pair: np.ndarray
    cell_shard: np.ndarray
    cell_first_row: np.ndarray
    cell_run_offsets: np.ndarray
    run_pattern: np.ndarray
    run_length: np.ndarray
    shard_block_offsets: np.ndarray


@dataclass(frozen=True)
class TileLabelCounts:
    """Label statistics of each tile, in the order of the tile axis."""

    shapes: np.ndarray
    evaluated: np.ndarray
    ignored: np.ndarray
    outside: np.ndarray
    truth_checksums: np.ndarray
    polygons: np.ndarray
    """(tile, polygon id), with a row for each polygon that has evaluated pixels in a tile."""
    borders: np.ndarray
    """The labels along each tile's borders; empty if any tile has a position."""


class CellTable:
    """The cells of all shards, in storage order.

    A cell is the pixels of one tile that have the same pair. With K classes, a pair is
    ``truth_index * (K + 1) + pred_index``. The tile axis follows the source's order, which may
    differ from storage order.
    """

    def __init__(self, model_index: ModelIndex, legend: Legend) -> None:
        self.model_index, self.legend = model_index, legend
        counts = LabelCounts.concatenate([shard.label_counts for shard in model_index.shards])
        self.tiles = counts.names
        identity = np.arange(len(self.tiles), dtype=np.int32)
        self.storage_to_tile_index = self.tile_to_storage_index = identity
        order: np.ndarray | slice = slice(None)
        if counts.names != model_index.source.tiles:  # some are unreadable or were added later
            indexed_tiles = set(counts.names)
            self.tiles = [tile for tile in model_index.source.tiles if tile in indexed_tiles]
            indices = np.array([self.tile_indices[name] for name in counts.names], np.int32)
            self.storage_to_tile_index = indices
            self.tile_to_storage_index = order = np.argsort(indices).astype(np.int32)
        self.label_counts = TileLabelCounts(
            counts.shapes[order],
            counts.evaluated_counts[order],
            counts.ignored_counts[order],
            counts.outside_counts[order],
            counts.truth_checksums[order],
            np.column_stack(
                [self.storage_to_tile_index.repeat(counts.polygon_counts), counts.polygons]
            ),
            counts.borders[order] if len(counts.borders) == len(self.tiles) else counts.borders[:0],
        )
        self.tile_cell_offsets = compute_offsets(counts.cell_counts)
        self.shard_tile_offsets = compute_offsets(
            np.array([len(shard.tiles) for shard in model_index.shards])
        )
        self.cell_tile = np.repeat(self.storage_to_tile_index, counts.cell_counts)
        truth, pred = (legend.get_indices(counts.cells[:, column]) for column in (0, 1))
        self.cell_pair = (truth * (len(legend) + 1) + pred).astype(np.int32)
        self.cell_pixel_counts = np.ascontiguousarray(counts.cells[:, 2])
        self.cell_row_offsets = compute_offsets(self.cell_pixel_counts)
        self.pixel_count = int(self.cell_row_offsets[-1])
        self.pair_count = len(legend) * (len(legend) + 1)
        self.pair_pixel_counts = np.bincount(
            self.cell_pair, self.cell_pixel_counts, self.pair_count
        )
        truth_of_pair, pred_of_pair = np.divmod(np.arange(self.pair_count), len(legend) + 1)
        self.pair_indices = {
            "truth": truth_of_pair,
            "pred": pred_of_pair,
            "correct": (truth_of_pair == pred_of_pair).astype(np.int64),
        }
        self._pattern_date_count = count_pattern_dates(model_index.source.schema)
        self.pattern_count = count_patterns(model_index.source.schema) + 1
        self._pattern_values: dict[Feature, np.ndarray] = {}

    @cached_property
    def tile_indices(self) -> dict[str, int]:
        return {tile: index for index, tile in enumerate(self.tiles)}

    @cached_property
    def run_table(self) -> RunTable:
        layouts, shards = self.model_index.get_layouts(), self.model_index.shards
        shard_row_counts = np.array([shard.row_count for shard in shards], np.int64)
        cell_shard = np.repeat(
            np.arange(len(shards)), [len(shard.label_counts.cells) for shard in shards]
        )
        return RunTable(
            self.cell_tile,
            self.cell_pair,
            cell_shard,
            self.cell_row_offsets[:-1] - compute_offsets(shard_row_counts)[cell_shard],
            compute_offsets(np.concatenate([layout.cell_run_counts for layout in layouts])),
            np.concatenate([layout.run_patterns for layout in layouts]),
            np.concatenate([layout.run_lengths for layout in layouts]),
            compute_offsets(np.array([count_blocks(shard.row_count) for shard in shards])),
        )

    @cached_property
    def cell_run_table(self) -> RunTable:
        """A table with one run per cell, for queries that do not involve cloud patterns."""
        return self.run_table._replace(
            cell_run_offsets=np.arange(len(self.cell_pixel_counts) + 1),
            run_pattern=np.zeros(len(self.cell_pixel_counts), np.uint16),
            run_length=self.cell_pixel_counts.astype(np.int32),
        )

    @cached_property
    def merged_patterns(self) -> np.ndarray:
        """For each pattern, the first one that has the same number of cloudy dates."""
        cloudy_counts = count_cloudy_dates(self.model_index.source.schema)
        _, first, inverse = np.unique(cloudy_counts, return_index=True, return_inverse=True)
        return first[inverse].astype(np.uint16)

    @cached_property
    def merged_run_table(self) -> RunTable:
        """A table in which a cell's runs with the same number of cloudy dates are one run."""
        runs = self.run_table
        patterns = self.merged_patterns[runs.run_pattern]
        is_start = np.append(True, patterns[1:] != patterns[:-1])[: len(patterns)]
        is_start[runs.cell_run_offsets[:-1]] = True
        starts = np.flatnonzero(is_start)
        return runs._replace(
            cell_run_offsets=np.searchsorted(starts, runs.cell_run_offsets),
            run_pattern=patterns[starts],
            run_length=np.add.reduceat(runs.run_length, starts, dtype=np.int32),
        )

    def locate_tile(self, tile_index: int) -> tuple[int, int]:
        """Return the index of a tile's shard, and the tile's index in that shard."""
        storage_index = int(self.tile_to_storage_index[tile_index])
        shard_index = int(np.searchsorted(self.shard_tile_offsets, storage_index, "right")) - 1
        return shard_index, storage_index - int(self.shard_tile_offsets[shard_index])

    def is_pattern_feature(self, feature: Feature) -> bool:
        """Return whether `feature` is tabulated by cloud pattern, so that it needs no column."""
        return feature.clouds_only and self._pattern_date_count > 0

    def get_pattern_values(self, feature: Feature) -> np.ndarray:
        """Return the value of `feature` for each cloud pattern, then NaN for a missing mask."""
        if feature not in self._pattern_values:
            values = compute_feature_values(
                feature, _AllPatternsTile(self.model_index.source.schema)
            )
            self._pattern_values[feature] = np.append(values.ravel(), np.float32(np.nan))
        return self._pattern_values[feature]


class _AllPatternsTile(Tile):
    """A synthetic tile with one pixel for each cloud pattern."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(("cloud patterns",), schema)

    def read_truth(self) -> np.ndarray:
        return np.zeros((1, count_patterns(self.schema)), np.int32)

    def read_pred(self) -> np.ndarray:
        return self.truth

    def read_clouds(self) -> np.ndarray:
        return decode_patterns(self.schema)[:, None] == CLOUDY

    def read_unobserved(self) -> np.ndarray | None:
        if not self.schema.may_be_unobserved:
            return None
        return decode_patterns(self.schema)[:, None] == UNOBSERVED
