"""Creates the sources' query engines, with a shared legend and notes on inconsistencies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from explorer.core import presets
from explorer.core.errors import InputError
from explorer.core.formatting import format_count, format_truncated_list
from explorer.core.legend import ClassStyle, Legend
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.core.source import Source
from explorer.engine.query_engine import QueryEngine
from explorer.index.label_counts import LabelCounts
from explorer.index.model_index import ModelIndex


@dataclass(frozen=True)
class LoadedModels:
    engines: dict[str, QueryEngine]
    legend: Legend
    notes: list[str]
    fingerprints: list[list[str]]
    """Those of each source's tiles, taken before they were read."""


def load_models(sources: list[Source], scheduler_address: str | None) -> LoadedModels:
    """Index the labels of `sources`. Each model is scored on its own tiles and its own truth.

    A model without evaluated pixels is skipped with a note; if all are, `InputError` is raised.
    """
    all_indexes = [ModelIndex(source, scheduler_address) for source in sources]
    indexes, skip_reasons = [], {}
    for index in all_indexes:
        if any(shard.row_count for shard in index.shards):
            _verify_codes(index)
            indexes.append(index)
        else:
            skip_reasons[index.source.model] = _describe_empty_index(index)
    if not indexes:
        raise InputError(next(iter(skip_reasons.values())))
    notes = [f"The model {name} was left out. {reason}" for name, reason in skip_reasons.items()]
    legend, legend_notes = _build_legend(indexes)
    notes += legend_notes
    engines: dict[str, QueryEngine] = {}
    for index in indexes:
        engines[index.source.model] = QueryEngine(index, legend, engines)
    for first, second in combinations(engines.values(), 2):
        notes += _iter_mismatch_notes(first, second)
    return LoadedModels(engines, legend, notes, [index.fingerprints for index in all_indexes])


def _verify_codes(index: ModelIndex) -> None:
    if index.source.schema.spatial:  # a table is verified when it is opened
        counts = LabelCounts.concatenate([shard.label_counts for shard in index.shards])
        indices = np.repeat(np.arange(len(counts.names)), counts.cell_counts)
        cells = np.column_stack([indices, counts.cells[:, :2]])
        index.source.verify_codes(counts.names, cells, counts.ignored_counts)


def _describe_empty_index(index: ModelIndex) -> str:
    location, errors = index.source.location or index.source.model, list(index.skipped.values())
    if index.shards or not errors:
        reason = f"{location}: no labelled pixels; all of the truth is ignored or missing."
        return f"{reason} {errors[0]}" if errors else reason
    return errors[0] + (f" None of the {len(errors):,} tiles can be read." if errors[1:] else "")


def _build_legend(indexes: list[ModelIndex]) -> tuple[Legend, list[str]]:
    """Return the legend of all observed and declared classes, and notes on its assumptions."""
    label_counts = [shard.label_counts for index in indexes for shard in index.shards]
    codes = set().union(*(counts.codes for counts in label_counts))
    sources = [index.source for index in indexes]
    styles = {code: style for source in reversed(sources) for code, style in source.classes.items()}
    if (class_count := len(codes | styles.keys())) > MAX_CLASSES:
        raise create_class_limit_error(sources[0].location, class_count)
    shapes = set().union(*(counts.distinct_shapes for counts in label_counts))
    notes = []
    if not styles and any(
        presets.matches_west_african_preset(source.schema, shapes, codes) for source in sources
    ):
        styles = dict(presets.WEST_AFRICAN_CLASSES)
        notes.append(presets.WEST_AFRICAN_NOTE)
    for source in sources:
        for code in source.colours.keys() & (codes | styles.keys()):
            style = styles.get(code, ClassStyle())
            styles[code] = replace(style, colour=style.colour or source.colours[code])
        for code in sorted(source.class_names.keys() & (codes | styles.keys())):
            style, name = styles.get(code, ClassStyle()), source.class_names[code]
            if name not in {other.name for other in styles.values()}:
                styles[code] = replace(style, name=style.name or name)
    return Legend.from_codes(codes, styles), notes


def match_tiles(engine: QueryEngine, other: QueryEngine) -> np.ndarray:
    """Return the index in `other` of each tile of `engine`, or -1 if it is absent."""
    if engine.tiles == other.tiles:
        return np.arange(len(engine.tiles))
    other_indices = {tile: index for index, tile in enumerate(other.tiles)}
    return np.array([other_indices.get(tile, -1) for tile in engine.tiles])


def find_missing_tiles(engine: QueryEngine, other: QueryEngine) -> list[str]:
    """Return the tiles of `engine` that `other` lacks."""
    return [engine.tiles[index] for index in np.flatnonzero(match_tiles(engine, other) < 0)]


def find_truth_mismatches(first: QueryEngine, second: QueryEngine) -> list[str]:
    """Return the sorted tiles that both models have, with a different truth."""
    forward = match_tiles(first, second)
    first_indices, second_indices = np.flatnonzero(forward >= 0), forward[forward >= 0]
    first_counts, second_counts = first.label_counts, second.label_counts
    differs = (
        first_counts.truth_checksums[first_indices] != second_counts.truth_checksums[second_indices]
    ) | (first_counts.shapes[first_indices] != second_counts.shapes[second_indices]).any(axis=1)
    return sorted(first.tiles[index] for index in first_indices[differs])


def _iter_mismatch_notes(first: QueryEngine, second: QueryEngine) -> Iterator[str]:
    """Yield notes on the tiles that only one model has, and on those whose truth differs."""
    for engine, other in ((first, second), (second, first)):
        if missing := find_missing_tiles(engine, other):
            yield (
                f"{format_count(len(missing), 'tile')} of {engine.name} missing from {other.name} "
                f"({format_truncated_list(missing)}). Each model is scored on its own tiles; "
                "comparisons use only those they share."
            )
    if tiles := find_truth_mismatches(first, second):
        yield (
            f"The truth differs between {first.name} and {second.name} in "
            f"{format_count(len(tiles), 'tile')} ({format_truncated_list(tiles)}). Each "
            "model is scored against its own truth; comparisons leave out what differs."
        )
