"""Extracts the pixels that match a query, as masks or as rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from explorer.core.feature import OUTCOME_NAMES, Feature
from explorer.core.labels import NO_LABEL
from explorer.engine.array_cache import ArrayCache
from explorer.engine.execution import iter_matching_rows
from explorer.engine.plan import QueryPlan


def build_masks(
    plan: QueryPlan, bitmask_cache: ArrayCache, tile_indices: list[int]
) -> list[np.ndarray]:
    """Return the (H, W) mask of the matching pixels of each tile."""
    table = plan.table
    layouts, masks = table.model_index.get_layouts(), []
    spans = [range(index, index + 1) for index in table.tile_to_storage_index[tile_indices]]
    tile_rows = iter_matching_rows(plan, bitmask_cache, spans)
    for tile_index, rows in zip(tile_indices, tile_rows, strict=True):
        shard_index, _ = table.locate_tile(tile_index)
        mask = np.zeros(table.label_counts.shapes[tile_index], bool)
        mask.ravel()[layouts[shard_index].order.array.take(rows)] = True
        masks.append(mask)
    return masks


def iter_row_chunks(
    plan: QueryPlan,
    bitmask_cache: ArrayCache,
    features: Sequence[Feature],
    class_strides: np.ndarray | None = None,
) -> Iterator[dict[str, np.ndarray]]:
    """Yield each shard's matching pixels as columns: ``tile``, ``row``, ``col`` and `features`.

    If `class_strides` is given, only every ``class_strides[k]``-th match of true class k is kept.
    """
    table = plan.table
    column_features = [feature for feature in features if feature.name not in OUTCOME_NAMES]
    columns = table.model_index.get_columns(column_features)
    layouts = table.model_index.get_layouts()
    codes = np.array([*table.legend.codes, NO_LABEL], np.int32)
    pair_values = {
        name: indices == 1 if name == "correct" else codes[indices]
        for name, indices in table.pair_indices.items()
        if any(feature.name == name for feature in features)
    }
    tile_widths = table.label_counts.shapes[:, 1].astype(np.int32)
    class_totals = np.zeros(len(table.legend), np.int64)
    spans = map(range, table.shard_tile_offsets[:-1], table.shard_tile_offsets[1:], strict=True)
    shard_cell_offsets = table.tile_cell_offsets[table.shard_tile_offsets]
    for shard_index, rows in enumerate(iter_matching_rows(plan, bitmask_cache, spans)):
        start, stop = shard_cell_offsets[shard_index : shard_index + 2]
        cell_pairs = table.cell_pair[start:stop]
        row_offsets = table.cell_row_offsets[start : stop + 1] - table.cell_row_offsets[start]
        match_counts = np.diff(np.searchsorted(rows, row_offsets.astype(np.uint32)))
        if class_strides is not None:
            cell_classes = table.pair_indices["truth"][cell_pairs]
            sample, match_counts = _sample_matches(
                match_counts, cell_classes, class_strides, class_totals
            )
            rows = rows[sample]
        tiles = np.repeat(table.cell_tile[start:stop], match_counts)
        rows = rows.astype(np.intp)  # once, instead of in each gather
        positions = layouts[shard_index].order.array[rows].astype(np.int32)
        row, col = np.divmod(positions, tile_widths[tiles])
        chunk = {"tile": tiles, "row": row, "col": col}
        for name, values in pair_values.items():
            chunk[name] = np.repeat(values[cell_pairs], match_counts)
        for feature, column in zip(column_features, columns, strict=True):
            chunk[feature.name] = column.partitions[shard_index].values[rows]
        yield chunk


def _sample_matches(
    match_counts: np.ndarray,
    cell_classes: np.ndarray,
    class_strides: np.ndarray,
    class_totals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of a systematic sample of the matches, and its size in each cell.

    `class_totals` counts each class's matches in earlier shards, and is updated in place.
    """
    preceding_counts = np.zeros_like(match_counts)
    for class_index in np.unique(cell_classes[match_counts > 0]):
        is_in_class = cell_classes == class_index
        counts = match_counts[is_in_class]
        preceding_counts[is_in_class] = class_totals[class_index] + np.cumsum(counts) - counts
        class_totals[class_index] += counts.sum()
    strides = class_strides[cell_classes]
    skip_counts = -preceding_counts % strides
    sizes = np.maximum(-((skip_counts - match_counts) // strides), 0)
    index_in_cell = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    first_indices = np.cumsum(match_counts) - match_counts + skip_counts
    return np.repeat(first_indices, sizes) + index_in_cell * np.repeat(strides, sizes), sizes
