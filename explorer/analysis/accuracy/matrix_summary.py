"""Summary statistics of a confusion matrix: best and worst classes, top confusions and bias."""

from dataclasses import dataclass

import numpy as np

from explorer.analysis.accuracy.background import (
    MIN_RELATIVE_BIAS,
    BackgroundClass,
    find_background_class,
)
from explorer.analysis.accuracy.intervals import (
    Estimate,
    count_classes_by_block,
    estimate_statistic,
)
from explorer.analysis.survey.weights import count_weighted
from explorer.analysis.unpredicted import count_unpredicted_by_block
from explorer.core.selection import SelectionLike
from explorer.engine.query_engine import QueryEngine
from explorer.stats import metrics

_MIN_SUPPORT = 20


@dataclass(frozen=True)
class CorrectionEffect:
    """The effect on the scope's mean Dice of correcting the selected errors."""

    error_count: int
    scope_error_count: int
    total_error_count: int
    """The errors of the whole dataset, in scope or not."""
    mean_dice_before: float
    mean_dice_after: float


def count_errors(matrix: np.ndarray) -> int:
    return int(matrix.sum() - np.trace(matrix))


def compute_correction_effect(engine: QueryEngine, where: SelectionLike) -> CorrectionEffect:
    """Compute the effect of replacing the predictions selected by `where` with the truth."""
    matrix, selected = engine.count_matrix(engine.get_scope(where)), engine.count_matrix(where)
    before = count_weighted(engine, ["truth", "pred"], engine.get_scope(where))
    moved = count_weighted(engine, ["truth", "pred"], where)
    corrected = before - moved
    corrected[np.diag_indices(len(matrix))] += moved.sum(axis=1)
    return CorrectionEffect(
        error_count=count_errors(selected),
        scope_error_count=count_errors(matrix),
        total_error_count=count_errors(engine.count_matrix()),
        mean_dice_before=float(metrics.compute_mean_dice(before)),
        mean_dice_after=float(metrics.compute_mean_dice(corrected)),
    )


def find_largest_confusions(matrix: np.ndarray, normalize: bool = False) -> list[tuple[int, int]]:
    """Return the (row, column) of each non-zero off-diagonal cell, largest first.

    If `normalize` is True, cells are ranked by their fraction of the row total.
    """
    errors = np.where(np.eye(*matrix.shape, dtype=np.bool_), 0, matrix)
    row_totals = matrix.sum(axis=1, keepdims=True)
    sizes = errors / (row_totals + (row_totals == 0)) if normalize else errors
    order = np.argsort(-sizes, axis=None, kind="stable")[: np.count_nonzero(errors)]
    return [divmod(index, matrix.shape[1]) for index in order.tolist()]


@dataclass(frozen=True)
class MatrixSummary:
    """Notable classes of a confusion matrix, as legend indices; None if no class qualifies."""

    best_class: int | None
    worst_class: int | None
    confusions: list[tuple[int, int]]
    over_predicted_class: int | None
    """The class with the largest surplus, among those with `relative_bias` of at least 0.5%."""
    relative_bias: Estimate
    """Per class, `predicted / support - 1`, over the samples that have a prediction."""
    background: BackgroundClass
    top_false_positive_class: int | None
    """The class with the most false positives."""
    top_false_positive_fraction: float
    """That class's false positives as a fraction of the errors in the matrix."""
    rare_classes: list[int]
    """Classes whose support is too small for them to be ranked or their rates reported."""


def summarize_matrix(engine: QueryEngine, where: SelectionLike = None) -> MatrixSummary:
    """Summarize the confusion matrix of `where`."""
    matrix = count_weighted(engine, ["truth", "pred"], where)
    per_tile, totals = count_classes_by_block(engine, where), metrics.to_class_counts(matrix)
    sample_counts = engine.count_matrix(where).sum(axis=1)
    is_present = sample_counts > 0
    # The largest class is always ranked, even if its support is below the minimum.
    is_ranked = is_present & (sample_counts >= min(_MIN_SUPPORT, sample_counts.max()))
    is_rare = is_present & ~is_ranked
    dice = np.where(is_ranked, metrics.compute_dice(matrix), np.nan)
    # Unpredicted samples would make every class look under-predicted.
    block_support = per_tile.support - count_unpredicted_by_block(engine, where)
    support = matrix[:, :-1].sum(axis=1)
    surplus = totals.predicted - support
    surplus = np.where(~is_rare & (surplus >= MIN_RELATIVE_BIAS * support), surplus, 0)
    false_positives = totals.predicted - totals.true_positives
    error_count = matrix.sum() - totals.true_positives.sum()
    return MatrixSummary(
        best_class=int(np.nanargmax(dice)) if is_ranked.any() else None,
        worst_class=int(np.nanargmin(dice)) if is_ranked.any() else None,
        confusions=find_largest_confusions(matrix * is_ranked[:, None], normalize=True)[:2],
        over_predicted_class=int(surplus.argmax()) if surplus.max() > 0 else None,
        relative_bias=estimate_statistic(
            engine,
            lambda predicted, support: metrics.compute_ratio(predicted, support) - 1,
            per_tile.predicted,
            block_support,
            weights=block_support,
        ),
        background=find_background_class(engine),
        top_false_positive_class=int(false_positives.argmax()) if false_positives.any() else None,
        top_false_positive_fraction=float(
            metrics.compute_ratio(false_positives.max(), error_count)
        ),
        rare_classes=np.flatnonzero(is_rare).tolist(),
    )
