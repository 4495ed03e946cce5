"""Counts of corrected predictions, computed tile by tile without building an index."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.improvement.corrections import sweeps
from explorer.analysis.improvement.corrections.definition import Correction, validate_correction
from explorer.analysis.improvement.corrections.source import create_derived_source
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.labels import NO_LABEL
from explorer.core.progress import track_progress
from explorer.core.selection import Selection
from explorer.core.threads import map_in_threads
from explorer.core.tile import Tile
from explorer.imaging.label_filters import count_changes
from explorer.stats.metrics import ClassCounts

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine


def compute_corrected_matrix(
    engine: QueryEngine, scope: Selection, correction: Correction, varied_code: int | None = None
) -> np.ndarray:
    """Return the (K, K + 1) confusion matrix of `scope` after `correction`.

    `varied_code` is the class whose weight is likely to differ in the next call, which is then a
    lookup.
    """
    if not correction.methods:
        return engine.count_matrix(scope)
    validate_correction(engine, correction)
    weight = dict(correction.class_weights).get(varied_code or 0, 1.0)
    is_weighting = correction.methods == ["class_weights"] and weight in sweeps.WEIGHTS
    if is_weighting and varied_code is not None:
        matrices = sweeps.get_weight_sweep(engine, scope, correction.class_weights, varied_code)
        return matrices[sweeps.WEIGHTS.index(weight)]
    threshold = correction.score_threshold
    if threshold in sweeps.THRESHOLDS and not replace(correction, score_threshold=None).methods:
        return sweeps.get_threshold_sweep(engine, scope)[sweeps.THRESHOLDS.index(threshold)]

    def count_matrix() -> np.ndarray:
        matrix = engine.count_matrix(scope).copy()
        for _, _, (_, truth, old, new, counts) in _iter_changes(engine, scope, [correction]):
            np.subtract.at(matrix, (truth, old), counts)
            np.add.at(matrix, (truth, new), counts)
        return matrix

    return engine.result_cache.get_or_compute(("corrected", scope, correction), count_matrix)


def count_corrected_classes(
    engine: QueryEngine, scope: Selection, corrections: Sequence[Correction]
) -> list[ClassCounts]:
    """Return `count_classes_by_block` after each of `corrections`, from one pass over the tiles."""
    axis = get_resampling_blocks(engine).axis
    baseline = engine.count_classes(scope, by=[axis])
    results = [
        ClassCounts(baseline.true_positives.copy(), baseline.support, baseline.predicted.copy())
        for _ in corrections
    ]
    get_blocks = None if axis == "tile" else engine.registry.get_feature(axis).compute
    for index, offset, changes in _iter_changes(engine, scope, corrections, get_blocks):
        groups, truth, old, new, counts = changes
        for pred, signed_counts in ((old, -counts), (new, counts)):
            is_class = pred < len(engine.legend)
            cells, values = (offset + groups[is_class], pred[is_class]), signed_counts[is_class]
            np.add.at(results[index].predicted, cells, values)
            np.add.at(results[index].true_positives, cells, values * (truth == pred)[is_class])
    return results


def _iter_changes(
    engine: QueryEngine,
    scope: Selection,
    corrections: Sequence[Correction],
    get_groups: Callable[[Tile], np.ndarray | None] | None = None,
) -> Iterator[tuple[int, int, tuple[np.ndarray, ...]]]:
    """Yield (correction index, group offset, changes) for each batch and correction.

    The changes are the columns (group, truth, old prediction, new prediction, count), with classes
    as legend indices. The groups are the tiles, unless `get_groups` is given.
    """
    sources = {
        index: create_derived_source(engine, engine.name, correction)
        for index, correction in enumerate(corrections)
        if correction.methods
    }
    source, legend = engine.source, engine.legend
    selected_counts = engine.count(["tile"], scope)

    def count_batch(names: tuple[str, ...]) -> list[tuple[int, int, tuple[np.ndarray, ...]]]:
        offset = engine.tile_reader.get_tile_index(names[0])
        is_selected = selected_counts[offset : offset + len(names), None] > 0
        if not is_selected.any():
            return []
        tile = source.open_batch(names) if names[1:] else engine.tile_reader.read_tile(names[0])
        if scope and engine.schema.spatial:
            is_selected = engine.build_mask(tile.name, scope)
        truth = np.where(is_selected, tile.truth, NO_LABEL)
        if get_groups:
            offset, groups = 0, np.asarray(get_groups(tile))
        else:
            groups = np.broadcast_to(np.arange(len(names))[:, None], tile.shape)
        groups, results = groups.astype(np.int32, order="C"), []
        for index, derived in sources.items():
            group, *codes, counts = count_changes(
                groups, truth, tile.pred, derived.correct_tile(tile).pred
            )
            results.append((index, offset, (group, *map(legend.get_indices, codes), counts)))
        return results

    batches = list(source.iter_batches(engine.tiles))
    results = map_in_threads(count_batch, batches)
    for batch_results in track_progress("Trying corrections", results, len(batches)):
        yield from batch_results
