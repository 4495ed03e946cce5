"""The samples that several models evaluate against the same truth, and their counts."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.accuracy.intervals import count_classes_by_block
from explorer.analysis.reporting import MetricMask, format_names
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.formatting import format_count
from explorer.core.selection import MembershipPredicate, RangePredicate, Selection, SelectionLike
from explorer.engine.loading import find_missing_tiles, find_truth_mismatches, match_tiles
from explorer.features.agreement import get_model_suffixes
from explorer.stats.metrics import ClassCounts

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine


def get_baseline_engine(engine: QueryEngine, baseline: str) -> QueryEngine:
    """Return the engine of the model `baseline`, which must be another model than `engine`."""
    others = engine.other_engines
    if baseline == engine.name:
        raise InputError(f"Expected a baseline other than the model, got {baseline!r} for both.")
    if not others:
        raise InputError(f"Unknown baseline {baseline!r}: there is only one model, {engine.name}.")
    if baseline not in others:
        raise InputError(format_unknown_name("baseline", baseline, others))
    return others[baseline]


def get_comparison_feature_name(engine: QueryEngine, kind: str, other: QueryEngine) -> str:
    """Return the name of the feature of `engine` that refers to `other`.

    `kind` is "versus", "agrees_with" or "pred".
    """
    return f"{kind}_{get_model_suffixes([engine.name, *engine.other_engines])[other.name]}"


def build_metric_mask(engine: QueryEngine, where: SelectionLike) -> MetricMask:
    """Return the mask of the metrics that `where` biases in a comparison of models."""
    if engine.get_focus(where).names != ("pred",):
        return MetricMask.from_selection(engine, where)
    note = (
        "Every score is undefined: filtering by one model's prediction does not treat both alike."
    )
    return MetricMask(frozenset(), (note,))


def select_common_samples(
    engine: QueryEngine, others: Sequence[QueryEngine], where: SelectionLike = None
) -> Selection:
    """Restrict `where` to the samples that all of `others` evaluate against the same truth."""
    engine.build_columns(
        get_comparison_feature_name(engine, kind, other)
        for other in others
        for kind in ("versus", "pred")
    )
    clauses = tuple(
        RangePredicate(get_comparison_feature_name(engine, "versus", other), low=0)
        for other in others
    )
    return engine.resolve_selection(where) & Selection(clauses)


def count_common_classes(
    engine: QueryEngine, others: Sequence[QueryEngine], where: SelectionLike = None
) -> dict[str, ClassCounts]:
    """Return each model's class counts on the common samples, in the blocks of `engine`."""
    engines = [engine, *others]
    if (
        engine.resolve_selection(where)
        or get_resampling_blocks(engine).axis != "tile"
        or any(find_truth_mismatches(engine, other) for other in others)
    ):
        common = select_common_samples(engine, others, where)
        return {other.name: _count_model_classes(engine, other, common) for other in engines}
    # The common samples are whole tiles, so each model's label counts suffice: no pixel is read.
    tile_indices = np.array([match_tiles(engine, other) for other in engines])
    is_common = (tile_indices >= 0).all(axis=0)[:, None]

    def align_counts(other: QueryEngine, indices: np.ndarray) -> ClassCounts:
        counts = other.count_classes(by=["tile"])
        return counts.map(lambda per_tile: per_tile.take(indices, axis=0) * is_common)

    return {
        other.name: align_counts(other, indices)
        for other, indices in zip(engines, tile_indices, strict=True)
    }


def _count_model_classes(engine: QueryEngine, other: QueryEngine, common: Selection) -> ClassCounts:
    """Return the class counts of the model `other` in the resampling blocks of `engine`."""
    counts = count_classes_by_block(engine, common)
    if other is engine:
        return counts
    block_axis = get_resampling_blocks(engine).axis
    other_is_correct = MembershipPredicate.from_values(
        get_comparison_feature_name(engine, "versus", other), "both_right", "broken"
    )
    pred_feature = get_comparison_feature_name(engine, "pred", other)
    return ClassCounts(
        true_positives=engine.count([block_axis, "truth"], common & other_is_correct),
        support=counts.support,
        predicted=engine.count([block_axis, pred_feature], common)[:, :-1],
    )


def format_exclusion_notes(engine: QueryEngine, others: Sequence[QueryEngine]) -> Iterator[str]:
    """Yield notes on the tiles that one model lacks, and on those whose truth differs."""
    is_spatial = engine.schema.spatial
    noun = "tile" if is_spatial else "image"
    for other in others:
        for source, target in ((engine, other), (other, engine)):
            if missing := find_missing_tiles(source, target):
                yield (
                    f"Left out: {format_count(len(missing), noun)} of {source.name} "
                    f"that {target.name} lacks ({format_names(missing)})."
                )
        if find_truth_mismatches(engine, other) and (
            excluded := _count_excluded_samples(engine, other)
        ):
            pixels = f"{format_count(sum(excluded.values()), 'pixel')} in " if is_spatial else ""
            yield (
                f"Left out: {pixels}{format_count(len(excluded), noun)} where the truth differs "
                f"between {engine.name} and {other.name} ({format_names(excluded)})."
            )


def _count_excluded_samples(engine: QueryEngine, other: QueryEngine) -> dict[str, int]:
    """Return the excluded sample count of each tile whose truth differs between the models."""
    counts = engine.label_counts.evaluated.tolist()
    other_counts = dict(zip(other.tiles, other.label_counts.evaluated.tolist(), strict=True))
    common_counts = engine.count(["tile"], select_common_samples(engine, [other])).tolist()
    return {
        tile: max(count, other_counts[tile]) - common_count
        for tile, count, common_count in zip(engine.tiles, counts, common_counts, strict=True)
        if tile in other_counts and not count == common_count == other_counts[tile]
    }
