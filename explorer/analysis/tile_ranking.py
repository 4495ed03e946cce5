"""Ranking of tiles by their number of selected pixels or by a score."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from explorer.core.formatting import SCORE_NAMES
from explorer.core.selection import MembershipPredicate, Selection, SelectionLike
from explorer.engine.query_engine import QueryEngine
from explorer.features.coverage import HAS_PREDICTION_FEATURE
from explorer.stats import metrics

SORT_LABELS = {
    "matches": "Matches",
    "error_rate": "Error rate",
    "accuracy": "Accuracy",
    "dice": SCORE_NAMES["dice"],
}
ERROR_PREDICATE = MembershipPredicate.from_values("correct", 0)

THRESHOLD_LABELS = {"accuracy": "Acc. <", "error_rate": "Error >", "dice": "Dice <"}
_SIGNS = {"accuracy": -1, "error_rate": 1, "dice": -1}
"""A larger `sign * score` is worse."""


@dataclass(frozen=True)
class TileRanking:
    """Ranked tiles. `match_counts` and `score` are indexed by tile index, not by rank."""

    order: np.ndarray
    """Tile indices, worst first."""
    highlight: Selection
    """The selection, restricted to errors if it selects only by tile or by `has_prediction`."""
    has_pixel_selection: bool
    match_counts: np.ndarray
    """The number of pixels that match `highlight`."""
    metric: str
    score: np.ndarray
    """`metric` over each tile's pixels in scope."""


def rank_tiles(
    engine: QueryEngine,
    where: SelectionLike,
    sort: str = "matches",
    worse_than: float | None = None,
    threshold_metric: str = "accuracy",
) -> TileRanking:
    """Rank the tiles that have pixels in scope by `sort`, a key of `SORT_LABELS`.

    `worse_than` is a threshold on `threshold_metric`, whatever `sort` is.
    """
    selection, scope = engine.resolve_selection(where), engine.get_scope(where)
    tile_features = ("tile", *(engine.source.tile_columns if engine.schema.spatial else ()))
    has_pixel_selection = bool(
        selection.drop_clauses(*tile_features).drop_clauses(HAS_PREDICTION_FEATURE)
    )
    highlight = selection if has_pixel_selection else selection & ERROR_PREDICATE
    match_counts = engine.count(["tile"], highlight)
    errors, correct = engine.count(["tile", "correct"], scope).T
    totals = errors + correct
    metric = "accuracy" if sort == "matches" else sort

    @cache
    def compute_scores(name: str) -> np.ndarray:
        if name == "dice":
            return metrics.compute_mean_dice(engine.count_classes(scope, by=["tile"]))
        return metrics.compute_ratio(errors if name == "error_rate" else correct, totals)

    score = compute_scores(metric)
    is_included = totals > 0
    if has_pixel_selection and not engine.schema.spatial:
        is_included = match_counts > 0  # An image is one sample, so it cannot match partially.
    if worse_than is not None:
        sign = _SIGNS[threshold_metric]
        is_included &= sign * compute_scores(threshold_metric) > sign * worse_than
    indices = np.flatnonzero(is_included)
    sort_keys = (match_counts if sort == "matches" else _SIGNS[metric] * score)[indices]
    order = indices[np.argsort(-sort_keys, kind="stable")]
    return TileRanking(order, highlight, has_pixel_selection, match_counts, metric, score)
