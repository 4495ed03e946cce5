"""One-vs-rest ROC and precision-recall curves, computed from every sample in scope."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.intervals import Estimate, estimate_statistic
from explorer.analysis.reporting import (
    BaseReport,
    ReportTable,
    build_table,
    format_estimate,
    format_names,
    stack_estimates,
    to_jsonable,
)
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.survey.weights import get_sample_weights
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count
from explorer.core.legend import Legend
from explorer.core.progress import track_progress
from explorer.core.selection import MembershipPredicate, RangePredicate, Selection, SelectionLike
from explorer.core.threads import map_in_threads
from explorer.features.probability import CLASS_PROBABILITIES, get_probability_feature_name
from explorer.stats import curves
from explorer.stats.curves import ThresholdCurve
from explorer.stats.stratified_blocks import POINT_FEATURE

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

MAX_CURVE_POINTS = 10_000
_MAX_SCORES_IN_MEMORY = 1 << 27
_JACKKNIFE_BIN_COUNT = 64
_MAX_JACKKNIFE_BLOCKS = 200


@dataclass(frozen=True, repr=False)
class CurveReport(BaseReport):
    """One-vs-rest ROC and precision-recall curves, and the areas under them.

    Attributes
    ----------
    legend : Legend
        Class codes and names.
    by_class : dict of int to ThresholdCurve
        Curves by class code, for the classes that have probabilities. Each has the arrays
        ``thresholds``, ``recall``, ``false_positive_rate`` and ``precision``.
    areas : dict of str to Estimate
        ``auc`` and ``average_precision``, with one entry per class of `legend`.
    notes : tuple of str
        The reasons for undefined curves, and the number of samples without probabilities.
    """

    legend: Legend
    by_class: dict[int, ThresholdCurve]
    areas: dict[str, Estimate]
    notes: tuple[str, ...]

    def format_sentences(self) -> list[str]:
        auc = self.areas["auc"]
        if np.isnan(auc.value).all():
            return list(self.notes)
        worst, best = (
            f"{format_estimate(auc[index])} for {self.legend.labels[index]}"
            for index in (np.nanargmin(auc.value), np.nanargmax(auc.value))
        )
        summary = f"AUC is {best}." if best == worst else f"AUC runs from {worst} to {best}."
        return [summary, *self.notes]

    def build_tables(self) -> list[ReportTable]:
        columns = {"AUC": self.areas["auc"], "Average precision": self.areas["average_precision"]}
        return [build_table("Each class against the rest", "Class", self.legend.labels, columns)]

    def as_json(self) -> dict[str, Any]:
        fields = ("thresholds", "recall", "false_positive_rate", "precision")
        points = {
            str(code): {field: getattr(curve, field) for field in fields}
            for code, curve in self.by_class.items()
        }
        return to_jsonable(self.areas | {"points": points, "notes": self.notes})


def compute_class_curves(
    engine: QueryEngine, where: SelectionLike = None, max_points: int = MAX_CURVE_POINTS
) -> CurveReport:
    """Compute each class's curves over the scope of `where`.

    `max_points` controls the subsampling of the stored points; the areas use every score. Raises
    UnavailableError if the model has no probability for any class of the legend.
    """
    scope, codes = engine.get_scope(where), _get_codes_with_probabilities(engine)
    engine.build_columns(map(get_probability_feature_name, codes))
    by_class, scored_count, sample = {}, 0, get_sample_weights(engine)
    undefined = Estimate(*np.array([np.nan, np.nan, np.nan, 0]))
    areas = dict.fromkeys(engine.legend.codes, (undefined, undefined))
    for code, positives, negatives in track_progress(
        "Ranking probabilities", _iter_sorted_scores(engine, scope, codes), len(codes)
    ):
        scored_count = len(positives) + len(negatives)
        if sample and scored_count:
            by_class[code] = _compute_weighted_curve(engine, scope, code, sample.weights)
        else:
            by_class[code] = curves.compute_threshold_curve(positives, negatives, max_points)
        if len(positives):
            thresholds = curves.select_thresholds(positives, negatives, _JACKKNIFE_BIN_COUNT)
            areas[code] = _estimate_areas(engine, scope, code, by_class[code], thresholds)
    auc, average_precision = map(stack_estimates, zip(*areas.values(), strict=True))
    return CurveReport(
        engine.legend,
        by_class,
        {"auc": auc, "average_precision": average_precision},
        tuple(_format_notes(engine, scope, by_class, scored_count)),
    )


def _compute_weighted_curve(
    engine: QueryEngine, scope: Selection, code: int, weights: np.ndarray
) -> ThresholdCurve:
    names = [get_probability_feature_name(code), "truth", POINT_FEATURE]
    chunks = list(engine.iter_rows(names, scope & RangePredicate(names[0], low=-np.inf)))
    scores, truth, points = (np.concatenate([chunk[name] for chunk in chunks]) for name in names)
    return curves.compute_weighted_curve(scores, truth == code, weights[points.astype(np.intp)])


def _get_codes_with_probabilities(engine: QueryEngine) -> list[int]:
    registry = engine.registry
    codes = [
        code
        for code in engine.legend.codes
        if get_probability_feature_name(code) in registry.features
    ]
    if not codes:
        reasons = (
            feature.reason
            for feature in registry.unavailable_features
            if CLASS_PROBABILITIES in feature.names
        )
        reason = next(reasons, "the probabilities are for other classes")
        raise UnavailableError(f"ROC and precision-recall curves are not available: {reason}.")
    return codes


def _format_notes(
    engine: QueryEngine, scope: Selection, by_class: dict[int, ThresholdCurve], scored_count: int
) -> Iterator[str]:
    legend = engine.legend
    if names := format_names(legend.label(code) for code in legend.codes if code not in by_class):
        yield f"Curves are undefined for {names}: the model gives no probability."
    if names := format_names(
        legend.label(code) for code, curve in by_class.items() if np.isnan(curve.auc)
    ):
        yield f"AUC is undefined for {names}: it needs both the class and the rest in scope."
    if missing_count := engine.count(["correct"], scope).sum() - scored_count:
        excluded = format_count(missing_count, engine.schema.unit)
        yield f"{excluded} without probabilities are left out of the curves."


def _iter_sorted_scores(
    engine: QueryEngine, scope: Selection, codes: list[int]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each class code with the sorted probabilities of its positives and its negatives.

    Classes are read in batches of at most `_MAX_SCORES_IN_MEMORY` scores, or one at a time.
    """
    support = dict(zip(engine.legend.codes, engine.count(["truth"], scope).tolist(), strict=True))
    total = sum(support.values())
    batch_size = max(1, _MAX_SCORES_IN_MEMORY // max(total, 1))
    for batch in batched(codes, batch_size, strict=False):
        names = {code: get_probability_feature_name(code) for code in batch}
        # Each buffer holds the positives in [0, support) and the negatives in [support, total).
        buffers = {code: np.empty(total, np.float32) for code in batch}
        offsets = {code: [0, support[code]] for code in batch}
        for chunk in engine.iter_rows(["truth", *names.values()], scope):
            for code, name in names.items():
                is_positive = chunk["truth"] == code
                for side, mask in enumerate((is_positive, ~is_positive)):
                    scores, start = chunk[name][mask], offsets[code][side]
                    buffers[code][start : start + len(scores)] = scores
                    offsets[code][side] += len(scores)
        arrays = [array for code in batch for array in np.split(buffers[code], [support[code]])]
        arrays = list(map_in_threads(_sort_and_drop_nan, arrays))
        yield from zip(batch, arrays[::2], arrays[1::2], strict=True)


def _sort_and_drop_nan(scores: np.ndarray) -> np.ndarray:
    """Sort `scores` in place, and return a view without the trailing NaNs."""
    scores.sort()
    return scores[: np.searchsorted(scores, np.float32(np.nan))]


def _estimate_areas(
    engine: QueryEngine, scope: Selection, code: int, curve: ThresholdCurve, thresholds: np.ndarray
) -> tuple[Estimate, Estimate]:
    """Return AUC and average precision, with intervals from scores binned at `thresholds`."""
    edges = np.unique(thresholds.clip(0, 1)).tolist()
    axis = engine.get_axis(get_probability_feature_name(code), (*edges, 2))
    histograms = [
        engine.count(
            [get_resampling_blocks(engine).axis, axis],
            scope & MembershipPredicate.from_values("truth", code, negated=negated),
            use_cache=False,
        )[:, :-1]
        for negated in (False, True)
    ]
    return (
        estimate_curve_area(engine, curve.auc, curves.compute_binned_auc, *histograms),
        estimate_curve_area(
            engine, curve.average_precision, curves.compute_binned_average_precision, *histograms
        ),
    )


def estimate_curve_area(
    engine: QueryEngine,
    exact_area: float,
    compute_binned_area: Callable[..., np.ndarray],
    positive_counts: np.ndarray,
    negative_counts: np.ndarray,
) -> Estimate:
    """Return `exact_area` with a jackknife interval whose variance comes from binned scores.

    `positive_counts` and `negative_counts` are (tiles, bins) histograms of the scores.
    """

    def compute_replicates(*counts: np.ndarray) -> np.ndarray:
        replicates = compute_binned_area(*counts)
        return replicates - replicates[0] + exact_area

    return estimate_statistic(
        engine,
        compute_replicates,
        positive_counts,
        negative_counts,
        weights=positive_counts.sum(axis=1),
        is_proportion=True,
        max_blocks=_MAX_JACKKNIFE_BLOCKS,
    )
