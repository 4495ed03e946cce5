"""Exact confusion matrices for every position of a slider, from one pass over the samples.

As one class's weight rises, each sample changes its prediction at most once: from its best other
class to that class. Counting the samples by the step at which they change gives every matrix.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.improvement.corrections.definition import get_class_planes
from explorer.core.labels import find_run_starts
from explorer.core.legend import Legend
from explorer.core.selection import Selection
from explorer.features.probability import get_probability_feature_name
from explorer.imaging.label_filters import count_by_winning_weight

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

WEIGHTS = tuple(float(f"{2 ** (step / 4):.2g}") for step in range(-16, 17))
"""From 1/16 to 16 in ascending order, with four steps to each doubling."""
THRESHOLDS = tuple(step / 100 for step in range(99, 0, -1))
"""In descending order, so that each step favours the positive class, as with `WEIGHTS`."""


@dataclass(frozen=True)
class ScoredSamples:
    """Classes are indices into the legend; `len(legend)` means unpredicted."""

    truth: np.ndarray
    pred: np.ndarray
    prob: np.ndarray
    """(planes, N) float32."""
    plane_classes: np.ndarray
    class_count: int

    @classmethod
    def from_rows(cls, engine: QueryEngine, rows: Mapping[str, np.ndarray]) -> ScoredSamples:
        """`rows` has the columns `list_sample_columns(engine)`."""
        legend = engine.legend
        truth, pred, *planes = (rows[name] for name in list_sample_columns(engine))
        plane_classes = legend.get_indices(np.array(list(get_class_planes(engine))))
        labels = _index_runs(legend, truth), _index_runs(legend, pred)
        return cls(*labels, np.stack(planes), plane_classes, len(legend))

    def select(self, mask: np.ndarray) -> ScoredSamples:
        prob = self.prob.compress(mask, axis=1)
        labels = self.truth[mask], self.pred[mask]
        return ScoredSamples(*labels, prob, self.plane_classes, self.class_count)

    def sweep_weight(self, weights: np.ndarray, plane: int) -> np.ndarray:
        """Return a matrix for each of `WEIGHTS` in place of `weights[plane]`."""
        counts = np.zeros((len(WEIGHTS) + 1, self.class_count, self.class_count + 1), np.int64)
        samples = self.truth, self.pred, self.prob, self.plane_classes
        count_by_winning_weight(*samples, weights, plane, np.array(WEIGHTS), counts)
        return _accumulate_steps(counts, self.plane_classes[plane])

    def sweep_threshold(self) -> np.ndarray:
        """Return a matrix for each of `THRESHOLDS`."""
        scores, (negative_class, positive_class) = self.prob[1], self.plane_classes
        is_fixed = np.isnan(scores) | (self.pred == self.class_count)
        exceeded_counts = np.searchsorted(np.array(THRESHOLDS[::-1], np.float32), scores)
        steps = len(THRESHOLDS) - np.where(is_fixed, 0, exceeded_counts)
        shape = len(THRESHOLDS) + 1, self.class_count, self.class_count + 1
        cells = steps, self.truth, np.where(is_fixed, self.pred, negative_class)
        counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape))
        return _accumulate_steps(counts.reshape(shape), positive_class)


def list_sample_columns(engine: QueryEngine) -> list[str]:
    return ["truth", "pred", *map(get_probability_feature_name, get_class_planes(engine))]


def get_weight_sweep(
    engine: QueryEngine, scope: Selection, class_weights: Iterable[tuple[int, float]], code: int
) -> np.ndarray:
    """Return the cached matrices of `scope` as the weight of class `code` takes each of `WEIGHTS`.

    The other classes keep their `class_weights`.
    """
    codes, others = list(get_class_planes(engine)), dict(class_weights) | {code: 1.0}
    weights = tuple(others.get(other, 1.0) for other in codes)
    return _get_sweep(
        engine,
        scope,
        (weights, code),
        lambda samples: samples.sweep_weight(np.array(weights), codes.index(code)),
    )


def get_threshold_sweep(engine: QueryEngine, scope: Selection) -> np.ndarray:
    """Return the cached matrices of `scope` for each of `THRESHOLDS`."""
    return _get_sweep(engine, scope, (), ScoredSamples.sweep_threshold)


def _get_sweep(
    engine: QueryEngine, scope: Selection, key: tuple, sweep: Callable[[ScoredSamples], np.ndarray]
) -> np.ndarray:
    def sum_matrices() -> np.ndarray:
        names = list_sample_columns(engine)
        engine.build_columns(names)
        chunks = (ScoredSamples.from_rows(engine, rows) for rows in engine.iter_rows(names, scope))
        return sum(map(sweep, chunks), np.zeros((), np.int64))

    return engine.result_cache.get_or_compute(("sweep", scope, key), sum_matrices)


def _accumulate_steps(counts: np.ndarray, winning_class: int) -> np.ndarray:
    """Convert counts by (first winning step, truth, prediction until then) to matrices by step."""
    changed = counts[:-1].cumsum(axis=0)
    matrices = counts.sum(axis=0) - changed
    matrices[:, :, winning_class] += changed.sum(axis=2)
    return matrices


def _index_runs(legend: Legend, codes: np.ndarray) -> np.ndarray:
    """`legend.get_indices(codes)` as int32, which is faster for the engine's sorted rows."""
    starts = find_run_starts(codes)[: len(codes)]
    indices = legend.get_indices(codes[starts]).astype(np.int32)
    return indices.repeat(np.diff(starts, append=len(codes)))
