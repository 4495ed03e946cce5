"""Search for conditions on two features.

Counting every pair over all pixels would take minutes. All splits of all pairs are therefore
screened on a systematic sample of each class, and only the best are counted and tested exactly.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod

import numpy as np

from explorer.analysis.search.conditions import FeatureSplits
from explorer.analysis.search.slice_search import SliceCandidate, SliceSearch
from explorer.analysis.search.targets import SearchTarget
from explorer.core.progress import track_progress
from explorer.stats.contrast import compute_split_gain

_SAMPLES_PER_CLASS = 20_000
_CANDIDATES_PER_CLASS = 3
# A pair's gain must exceed that of either feature alone by this factor.
_MIN_GAIN_RATIO = 1.25


def count_pair_conditions(features: Sequence[FeatureSplits]) -> int:
    """Return the number of two-feature conditions per class."""
    return sum(len(first) * len(second) for first, second in combinations(features, 2))


def iter_pair_candidates(
    search: SliceSearch, features: Sequence[FeatureSplits], class_indices: Sequence[int]
) -> Iterator[SliceCandidate]:
    """Yield the two-feature conditions with the highest sample gain for each class."""
    target = search.target
    names = [*(splits.feature.name for splits in features), target.outcome_feature]
    for class_index in track_progress(
        "Trying pairs of features", class_indices, len(class_indices)
    ):
        where = search.scope & search.get_class_predicate(class_index) & target.population
        sample = search.engine.sample_rows(names, where, _SAMPLES_PER_CLASS, is_uniform=True)
        outcomes = _SampledOutcomes(target, sample[target.outcome_feature].astype(np.intp))
        if np.count_nonzero(outcomes.level_counts) < 2:
            continue
        sampled = [
            _SampledFeature(splits, sample[splits.feature.name], outcomes) for splits in features
        ]
        screened = []
        for first, second in combinations(sampled, 2):
            gain, first_index, second_index = _find_best_split_pair(first, second, outcomes)
            if gain > _MIN_GAIN_RATIO * max(first.max_gain, second.max_gain, 0):
                screened.append((gain, (first.splits, first_index), (second.splits, second_index)))
        screened.sort(key=lambda pair: -pair[0])
        for _, *operands in screened[:_CANDIDATES_PER_CLASS]:
            left, right = (splits.get_condition(index) for splits, index in operands)
            yield search.build_candidate(left & right, class_index)


class _SampledOutcomes:
    """The level of the target's outcome feature at each row of one class's sample."""

    def __init__(self, target: SearchTarget, levels: np.ndarray) -> None:
        self._target, self.levels = target, levels
        self.level_counts = np.bincount(levels, minlength=target.outcome_level_count)

    def count_by_cell(self, cells: np.ndarray, *shape: int) -> np.ndarray:
        """Return (levels, *shape) counts, given each row's flat index `cells` into `shape`."""
        level_count, cell_count = len(self.level_counts), prod(shape)
        counts = np.bincount(self.levels * cell_count + cells, minlength=level_count * cell_count)
        return counts.reshape(level_count, *shape).astype(np.float64)

    def compute_gains(self, inside_counts: np.ndarray) -> np.ndarray:
        """Return the gain of each split from its (levels, ...) counts."""
        inside = self._target.convert_outcomes(np.moveaxis(inside_counts, 0, -1))
        return compute_split_gain(inside, self._target.convert_outcomes(self.level_counts) - inside)


class _SampledFeature:
    """One feature over one class's sample, without splits that partition the sample equally."""

    def __init__(
        self, splits: FeatureSplits, values: np.ndarray, outcomes: _SampledOutcomes
    ) -> None:
        bins, self.bin_indices = np.unique(splits.axis.get_bin_indices(values), return_inverse=True)
        membership = (splits.first_bins[:, None] <= bins) & (bins <= splits.last_bins[:, None])
        membership, self.split_indices = np.unique(membership, axis=0, return_index=True)
        self.splits, self.bin_count = splits, len(bins)
        self.membership = membership.astype(np.float64)  # (distinct splits, non-empty bins)
        counts = outcomes.count_by_cell(self.bin_indices, self.bin_count)
        self.max_gain = outcomes.compute_gains(counts @ self.membership.T).max()


def _find_best_split_pair(
    first: _SampledFeature, second: _SampledFeature, outcomes: _SampledOutcomes
) -> tuple[float, int, int]:
    """Return the highest gain of a conjunction, and the index of each feature's split."""
    cells = first.bin_indices * second.bin_count + second.bin_indices
    counts = outcomes.count_by_cell(cells, first.bin_count, second.bin_count)
    gains = outcomes.compute_gains(first.membership @ counts @ second.membership.T)
    row, column = np.unravel_index(gains.argmax(), gains.shape)
    return gains[row, column], first.split_indices[row], second.split_indices[column]
