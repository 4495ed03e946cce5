"""Tunes each correction method, and estimates its gain by cross-validation over spatial blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.accuracy.intervals import count_classes_by_block, estimate_score_differences
from explorer.analysis.improvement.corrections import sweeps
from explorer.analysis.improvement.corrections.counting import count_corrected_classes
from explorer.analysis.improvement.corrections.definition import (
    Correction,
    get_class_planes,
    get_unavailable_reason,
    list_available_methods,
)
from explorer.analysis.reporting import format_estimate
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count
from explorer.core.legend import Legend
from explorer.core.selection import Selection, SelectionLike
from explorer.stats.jackknife import Estimate
from explorer.stats.metrics import ClassCounts, compute_dice, compute_mean_dice
from explorer.stats.multiple_testing import widen_interval

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

FOLD_COUNT = 5
_SPATIAL_CANDIDATES = {
    "majority_window_size": (
        *(Correction(majority_window_size=size) for size in (3, 5, 7, 9, 13)),
    ),
    "min_object_size": (*(Correction(min_object_size=size) for size in (4, 8, 16, 32, 64, 128)),),
}
_TUNING_SAMPLE_SIZE = 200_000
_MAX_WEIGHT_ROUNDS = 8
_MAX_TRIED_CLASSES = 12
"""Each round tries only this many classes, those with the lowest Dice."""
_MIN_ROUND_GAIN = 0.0005


@dataclass(frozen=True)
class Suggestion:
    method: str
    correction: Correction
    """Tuned on all blocks."""
    gain: Estimate
    """The out-of-fold change in mean Dice, with an interval corrected for the methods tried."""

    @property
    def is_significant(self) -> bool:
        return bool(self.gain.low > 0 and self.correction.methods)


@dataclass(frozen=True)
class SuggestionReport:
    suggestions: list[Suggestion]
    """The highest gain first."""
    legend: Legend
    block_description: str

    def format_summary(self) -> str:
        if best := next((item for item in self.suggestions if item.is_significant), None):
            return (
                f"Best correction: {best.correction.describe(self.legend)}. On held-out blocks it "
                f"changes mean Dice by {format_estimate(best.gain, '+.3f')}."
            )
        if all(np.isnan(item.gain.low) for item in self.suggestions):
            return f"Too few blocks to tell whether a correction helps: {self.block_description}."
        return "No correction helps: none raises mean Dice significantly on held-out blocks."

    def format_note(self) -> str:
        return (
            f"Gains are cross-validated over {self.block_description}. The 95% intervals are "
            f"corrected for {format_count(len(self.suggestions), 'method')}."
        )

    def to_dataframe(self) -> pd.DataFrame:
        import pandas as pd

        table = pd.DataFrame(
            {
                "method": item.method,
                "parameters": item.correction.to_keywords(self.legend),
                "dice_gain": float(item.gain.value),
                "low": float(item.gain.low),
                "high": float(item.gain.high),
                "significant": item.is_significant,
            }
            for item in self.suggestions
        )
        table.attrs["summary"] = f"{self.format_summary()} {self.format_note()}"
        return table


def suggest_corrections(engine: QueryEngine, where: SelectionLike = None) -> SuggestionReport:
    """Tune and evaluate every method that the model allows, within the scope of `where`."""
    if not (methods := list_available_methods(engine)):
        reasons = (get_unavailable_reason(engine, m) for m in ("class_weights", "min_object_size"))
        causes = ", and ".join(dict.fromkeys(filter(None, reasons)))
        raise UnavailableError(f"No correction applies to {engine.name}: {causes}.")
    scope, blocks = engine.get_scope(where), get_resampling_blocks(engine)
    baseline = count_classes_by_block(engine, scope)
    if not baseline.support.any():
        raise UnavailableError(f"No {engine.schema.unit} matches the selection.")
    folds = _assign_folds(blocks.tile_to_block, baseline.support.sum(axis=1))
    # The last mask tunes the reported parameters.
    training_masks = [folds != fold for fold in range(folds.max() + 2)]

    candidates: dict[str, Sequence[Correction]] = {
        method: _SPATIAL_CANDIDATES.get(method)
        or _tune_on_samples(engine, scope, method, training_masks)
        for method in methods
    }
    corrections = list(dict.fromkeys(item for items in candidates.values() for item in items))
    counts = dict(
        zip(corrections, count_corrected_classes(engine, scope, corrections), strict=True)
    )
    suggestions = []
    for method, tuned in candidates.items():
        if method in _SPATIAL_CANDIDATES:
            tuned = [
                max(tuned, key=partial(_score_correction, counts, mask)) for mask in training_masks
            ]
        held_out = counts[tuned[0]].map(
            lambda *arrays: np.choose(folds[:, None], arrays), *(counts[c] for c in tuned[1:-1])
        )
        gain = estimate_score_differences(engine, held_out, baseline)["mean_dice"]
        if not folds.any():  # one block leaves none to tune on
            gain = replace(gain, value=np.array(np.nan))
        suggestions.append(Suggestion(method, tuned[-1], widen_interval(gain, len(methods))))
    suggestions.sort(key=lambda item: -np.nan_to_num(item.gain.value))
    return SuggestionReport(suggestions, engine.legend, blocks.description)


def _assign_folds(blocks: np.ndarray, sample_counts: np.ndarray) -> np.ndarray:
    """Return the fold of each entry of `sample_counts`. Non-empty blocks are dealt round-robin."""
    folds, is_used = np.zeros(len(sample_counts), np.int64), sample_counts > 0
    ranks = np.unique(blocks[is_used[: len(blocks)]], return_inverse=True)[1]
    folds[is_used] = ranks % FOLD_COUNT
    return folds


def _score_correction(
    counts: dict[Correction, ClassCounts], mask: np.ndarray, correction: Correction
) -> float:
    return float(compute_mean_dice(counts[correction].map(lambda array: array[mask].sum(axis=0))))


def _tune_on_samples(
    engine: QueryEngine, scope: Selection, method: str, training_masks: Sequence[np.ndarray]
) -> list[Correction]:
    """Tune `method` once for each mask over the blocks' axis, on a sample stratified by class."""
    axis, names = get_resampling_blocks(engine).axis, sweeps.list_sample_columns(engine)
    engine.build_columns(names)
    columns = names if axis == "tile" else [*names, axis]
    rows = engine.sample_rows(columns, scope, -(-_TUNING_SAMPLE_SIZE // len(engine.legend)))
    samples, groups = sweeps.ScoredSamples.from_rows(engine, rows), rows[axis].astype(np.int64)
    sample_counts = np.bincount(samples.truth, minlength=len(engine.legend))
    row_weights = (engine.count(["truth"], scope) / np.maximum(sample_counts, 1))[:, None]
    tune: Callable[[sweeps.ScoredSamples, np.ndarray], Correction] = _tune_threshold
    if method == "class_weights":
        tune = partial(_tune_weights, list(get_class_planes(engine)))
    return [tune(samples.select(mask[groups]), row_weights) for mask in training_masks]


def _tune_threshold(samples: sweeps.ScoredSamples, row_weights: np.ndarray) -> Correction:
    scores = compute_mean_dice(samples.sweep_threshold() * row_weights)
    step = _find_best_step(scores, sweeps.THRESHOLDS.index(0.5))
    return Correction(score_threshold=sweeps.THRESHOLDS[step])


def _tune_weights(
    codes: Sequence[int], samples: sweeps.ScoredSamples, row_weights: np.ndarray
) -> Correction:
    """Greedy coordinate ascent: each round changes the one weight that raises mean Dice most."""
    weights, neutral_step = np.ones(len(codes)), sweeps.WEIGHTS.index(1)
    matrix = samples.sweep_weight(weights, 0)[neutral_step] * row_weights
    for _ in range(_MAX_WEIGHT_ROUNDS):
        moves = []
        for plane in np.argsort(compute_dice(matrix)[samples.plane_classes])[:_MAX_TRIED_CLASSES]:
            matrices = samples.sweep_weight(weights, plane) * row_weights
            scores = compute_mean_dice(matrices)
            step = _find_best_step(scores, neutral_step)
            moves.append((scores[step], plane, step, matrices[step].copy()))
        score, plane, step, new_matrix = max(moves, key=lambda move: move[0])
        if not score >= compute_mean_dice(matrix) + _MIN_ROUND_GAIN:
            break
        weights[plane], matrix = sweeps.WEIGHTS[step], new_matrix
    return Correction(tuple(pair for pair in zip(codes, weights, strict=True) if pair[1] != 1))


def _find_best_step(scores: np.ndarray, neutral_step: int) -> int:
    """Return the index of the highest score; of several, the nearest to `neutral_step`."""
    distances = abs(np.arange(len(scores)) - neutral_step)
    return int(np.lexsort((distances, -np.nan_to_num(scores)))[0])
