"""Separate conditions with an independent effect from confounded ones, by stepwise selection.

For each class, forward selection adds the best-fitting condition while any still has a significant
effect after adjusting for those already selected. Each step may replace an earlier choice. Backward
elimination then removes the conditions that the others account for.
"""

from collections.abc import Sequence

import numpy as np

from explorer.analysis.search.slice_search import SliceResult, SliceSearch
from explorer.core.progress import track_progress
from explorer.stats.contrast import RecallCounts
from explorer.stats.metrics import compute_ratio
from explorer.stats.multiple_testing import SIGNIFICANCE_LEVEL, apply_bonferroni_correction
from explorer.stats.regression import AdjustedEffects, estimate_adjusted_effects
from explorer.stats.resampling_blocks import ResamplingBlocks

# With enough tiles almost every condition is significant, so one that explains less than this
# fraction of the variance that the class's strongest condition explains is not considered.
_MIN_RELATIVE_VARIANCE = 0.02
_MAX_SELECTED = 5
_MAX_BLOCKS = 250
_MAX_SIMPLE_ALTERNATIVES = 3
_MAX_REPLACEMENTS = 8
# Thresholds on retention: a condition's adjusted effect as a fraction of its marginal effect.
# The entry threshold is low because the first condition selected may be a mixture of two causes,
# and so partly mask each of them.
_RETENTION_TO_ENTER = 0.25
_RETENTION_TO_STAY = 0.5
_RETENTION_TO_SKIP_REPLACEMENT = 0.8


def assign_roles(search: SliceSearch, results: Sequence[SliceResult]) -> None:
    """Set `role` and `related_result` on the significant `results`.

    If a class's best condition narrowly fails the multiple-testing correction but supersedes the
    best significant one, it inherits that one's p-value. This never gives a significant result to
    a class that has none.
    """
    class_indices = sorted(
        {result.candidate.class_index for result in results if result.significant}
    )
    for class_index in track_progress(
        "Telling conditions apart", class_indices, len(class_indices)
    ):
        tested = [
            result
            for result in results
            if result.candidate.class_index == class_index
            and not np.isnan(result.p_value)
            and result.score_inside < search.target.max_score_inside
        ]
        significant = [result for result in tested if result.significant]
        best = min(tested, key=SliceResult.get_sort_key)
        if not best.significant:
            runner_up = min(significant, key=SliceResult.get_sort_key)
            if _StepwiseSelector(search, [best, runner_up]).is_superseded(runner_up, by=best):
                # Otherwise a proxy would be reported only because its test group is smaller.
                best.p_value = runner_up.p_value
                significant.append(best)
        for result in significant:
            result.role = "lesser"
        max_variance = max(result.explained_variance for result in significant)
        threshold = _MIN_RELATIVE_VARIANCE * max_variance
        strong = [result for result in significant if result.explained_variance >= threshold]
        _StepwiseSelector(search, strong).assign_roles()


class _StepwiseSelector:
    """Selects among one class's conditions. Each overlap needs a scan, so is counted on demand."""

    def __init__(self, search: SliceSearch, results: list[SliceResult]) -> None:
        self._search, self._class_index = search, results[0].candidate.class_index
        self._results = sorted(results, key=SliceResult.get_sort_key)
        blocks = ResamplingBlocks(np.arange(search.blocks.block_count), "")
        self._blocks = blocks.limit_block_count(_MAX_BLOCKS)
        self._total = self._merge_blocks(search.total_counts[:, self._class_index])
        self._counts = {result: self._merge_blocks(result.candidate.counts) for result in results}
        self._overlaps = {frozenset([result]): self._counts[result].support for result in results}
        marginal_effects = self._estimate_effects(results, []).difference
        self._marginal_effects = dict(zip(results, marginal_effects, strict=True))

    def assign_roles(self) -> None:
        selected, remaining = self._select_forward()
        selected = self._eliminate_backward(selected)
        for result in self._results:
            if result in selected or result in remaining:
                result.role = "stands" if result in selected else "lesser"
                continue
            counted = [other for other in selected if frozenset((other, result)) in self._overlaps]
            confounder = max(
                counted or selected, key=lambda other: self._compute_confounding(other, result)
            )
            result.related_result = confounder
            result.role = (
                "explained" if self._compute_retention(confounder, [result]) > 0 else "tied"
            )

    def is_superseded(self, result: SliceResult, by: SliceResult) -> bool:
        """Return whether `by` is significant and accounts for `result`, but not vice versa."""
        retention, superseding_retention = (
            self._estimate_effects([target], [covariate]).difference[0]
            / self._marginal_effects[target]
            for target, covariate in ((result, by), (by, result))
        )
        return bool(
            by.difference.significant and retention < _RETENTION_TO_STAY <= superseding_retention
        )

    def _select_forward(self) -> tuple[list[SliceResult], list[SliceResult]]:
        """Return the selected conditions, and those that could still enter."""
        selected: list[SliceResult] = []
        remaining = self._results
        while remaining and len(selected) < _MAX_SELECTED:
            selected.append(self._select_best(remaining, selected))
            for index in range(len(selected) - 1):
                covariates = selected[:index] + selected[index + 1 :]
                selected[index] = self._find_replacement(selected[index], covariates)
            remaining = self._rank_entrants(remaining, selected)
        return selected, remaining

    def _find_replacement(self, result: SliceResult, covariates: list[SliceResult]) -> SliceResult:
        """Return `result`, or a better simple condition if it may be a mixture of causes."""
        if self._compute_retention(result, covariates) >= _RETENTION_TO_SKIP_REPLACEMENT:
            return result
        alternatives = _filter_simple(self._results)[:_MAX_REPLACEMENTS]
        entrants = self._rank_entrants(list(dict.fromkeys([result, *alternatives])), covariates)
        return self._select_best(entrants, covariates) if entrants else result

    def _rank_entrants(
        self, results: list[SliceResult], covariates: list[SliceResult]
    ) -> list[SliceResult]:
        """Return the `results` that meet the entry threshold, by descending explained variance."""
        results = [result for result in results if result not in covariates]
        if not results:
            return []
        effects = self._estimate_effects(results, covariates)
        can_enter = self._compute_retentions(results, effects) >= _RETENTION_TO_ENTER
        order = np.argsort(-effects.explained_variance, kind="stable")
        return [results[index] for index in order if can_enter[index]]

    def _select_best(self, ranked: list[SliceResult], covariates: list[SliceResult]) -> SliceResult:
        """Return the first of `ranked`, unless it is compound and a simple one accounts for it."""
        best = ranked[0]
        if best.candidate.condition.is_compound:
            for alternative in _filter_simple(ranked)[:_MAX_SIMPLE_ALTERNATIVES]:
                if self._compute_retention(best, [alternative, *covariates]) < _RETENTION_TO_STAY:
                    return alternative
        return best

    def _eliminate_backward(self, selected: list[SliceResult]) -> list[SliceResult]:
        while len(selected) > 1:
            retentions = [
                self._compute_retention(result, selected[:index] + selected[index + 1 :])
                for index, result in enumerate(selected)
            ]
            if min(retentions) >= _RETENTION_TO_STAY:
                break
            del selected[int(np.argmin(retentions))]
        return selected

    def _compute_retention(self, result: SliceResult, covariates: list[SliceResult]) -> float:
        effects = self._estimate_effects([result], covariates)
        return float(self._compute_retentions([result], effects)[0])

    def _compute_retentions(
        self, results: list[SliceResult], effects: AdjustedEffects
    ) -> np.ndarray:
        """Return adjusted / marginal effects; 0 where the adjusted effect is not significant."""
        marginal_effects = [self._marginal_effects[result] for result in results]
        p_values = apply_bonferroni_correction(effects.p_value, len(results))
        retentions = compute_ratio(effects.difference, marginal_effects)
        return np.where(p_values < SIGNIFICANCE_LEVEL, retentions, 0)

    def _estimate_effects(
        self, results: list[SliceResult], covariates: list[SliceResult]
    ) -> AdjustedEffects:
        """Estimate the effect of each of `results` on recall, adjusted for `covariates`."""
        fixed = RecallCounts.stack([self._total, *(self._counts[result] for result in covariates)])
        gram_matrix = np.concatenate(
            [fixed.support[:, None], self._count_overlaps(covariates, covariates)], axis=1
        )
        counts = RecallCounts.stack([self._counts[result] for result in results])
        overlaps = self._count_overlaps(results, covariates)
        return estimate_adjusted_effects(fixed, gram_matrix, counts, overlaps)

    def _count_overlaps(
        self, results: list[SliceResult], covariates: list[SliceResult]
    ) -> np.ndarray:
        """Return (blocks, results, 1 + covariates) overlaps; the first is with the whole class."""
        overlaps = [
            [self._count_overlap(result, other) for other in (result, *covariates)]
            for result in results
        ]
        shape = (len(results), 1 + len(covariates), self._blocks.block_count)
        return np.moveaxis(np.reshape(overlaps, shape), -1, 0)

    def _count_overlap(self, first: SliceResult, second: SliceResult) -> np.ndarray:
        key = frozenset((first, second))
        if key not in self._overlaps:
            condition = first.candidate.condition & second.candidate.condition
            counts = self._search.build_candidate(condition, self._class_index).counts
            self._overlaps[key] = self._blocks.sum_by_block(counts.support)
        return self._overlaps[key]

    def _merge_blocks(self, counts: RecallCounts) -> RecallCounts:
        return RecallCounts(
            self._blocks.sum_by_block(counts.true_positives),
            self._blocks.sum_by_block(counts.support),
        )

    def _compute_confounding(self, confounder: SliceResult, result: SliceResult) -> float:
        """Return the fraction of the effect of `result` that `confounder` alone would produce."""
        overlap, total = self._count_overlap(confounder, result).sum(), self._total.support.sum()
        lift = overlap / result.support - (confounder.support - overlap) / (total - result.support)
        return float(lift * confounder.difference.value / result.difference.value)


def _filter_simple(results: list[SliceResult]) -> list[SliceResult]:
    return [result for result in results if not result.candidate.condition.is_compound]
