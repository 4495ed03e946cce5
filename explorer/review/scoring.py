"""Scores with and without the regions annotated as label errors."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from explorer.analysis.accuracy.intervals import Estimate, estimate_scores
from explorer.core.selection import Selection, SelectionLike
from explorer.engine.query_engine import QueryEngine
from explorer.review.annotations import Review, ReviewRegion
from explorer.stats.metrics import ClassCounts, to_class_counts


@dataclass(frozen=True)
class FilteredScores:
    """Scores by metric name, before and after the label errors are excluded."""

    unfiltered: dict[str, Estimate]
    filtered: dict[str, Estimate]
    annotation_count: int
    excluded_count: int
    """The number of in-scope pixels in the union of the annotated regions."""


def score_without_label_errors(
    engine: QueryEngine, review: Review, where: SelectionLike = None
) -> FilteredScores:
    """Score the scope of `where`. Annotations of labels that have since changed are ignored."""
    scope, regions_by_tile = engine.get_scope(where), defaultdict(list)
    for annotation in review.annotations.values():
        if annotation.verdict == "label_error" and not annotation.region.describe_mismatch(engine):
            regions_by_tile[annotation.region.tile].append(annotation.region)
    total = engine.count_classes(scope, by=["tile"])
    excluded = total.map(np.zeros_like)
    for tile, regions in regions_by_tile.items():
        index = engine.tile_reader.get_tile_index(tile)
        is_partial = all(region.runs for region in regions)
        partial = _count_classes_in_regions(engine, regions, scope) if is_partial else None
        for name, counts in vars(excluded).items():
            counts[index] = getattr(partial, name) if partial else getattr(total, name)[index]
    return FilteredScores(
        unfiltered=estimate_scores(engine, total),
        filtered=estimate_scores(engine, total - excluded),
        annotation_count=sum(map(len, regions_by_tile.values())),
        excluded_count=int(excluded.support.sum()),
    )


def _count_classes_in_regions(
    engine: QueryEngine, regions: list[ReviewRegion], scope: Selection
) -> ClassCounts:
    """Count the in-scope pixels in the union of `regions`, which all belong to one tile."""
    tile, legend = engine.tile_reader.read_tile(regions[0].tile), engine.legend
    mask = np.zeros(tile.shape, bool)
    for region in regions:
        mask |= region.to_mask(engine)
    mask &= engine.build_mask(tile.name, scope)
    shape = len(legend), len(legend) + 1
    cells = legend.get_indices(tile.truth[mask]) * shape[1] + legend.get_indices(tile.pred[mask])
    return to_class_counts(np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape))
