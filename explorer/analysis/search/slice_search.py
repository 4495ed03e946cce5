"""The steps common to all searches: count by block, test the candidates, and build the table."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.reporting import format_names
from explorer.analysis.search.conditions import (
    DATE_SPAN_GROUP,
    FEATURE_PAIR_GROUP,
    Condition,
    FeatureSplits,
    is_date_span,
)
from explorer.analysis.search.targets import RECALL_TARGET, SearchTarget
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.unpredicted import HAS_PREDICTION_PREDICATE, format_unpredicted_notes
from explorer.core.errors import InputError
from explorer.core.feature import Feature
from explorer.core.formatting import format_percentage_points
from explorer.core.selection import MembershipPredicate, Selection, SelectionLike
from explorer.core.source import POLYGON_LAYER
from explorer.engine.plan import AxisLike
from explorer.features.clouds import UNOBSERVED_FEATURE
from explorer.stats.contrast import RecallCounts, compute_split_gain
from explorer.stats.jackknife import MIN_EFFECTIVE_BLOCKS, Estimate, format_insufficient_blocks
from explorer.stats.multiple_testing import SIGNIFICANCE_LEVEL, compute_bonferroni_factors
from explorer.stats.regression import compute_chi_square

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

# Tile and polygon identifiers are not quantities. cloudy_dates has the splits of cloud_fraction.
_EXCLUDED_FEATURES = ("tile", POLYGON_LAYER, "cloudy_dates")
_MAX_CELLS = 1 << 22
# The fraction of the significance level that is reserved for each of these test groups.
_RESERVED_ALPHA_FRACTIONS = {DATE_SPAN_GROUP: 0.2, FEATURE_PAIR_GROUP: 0.2}
_COLUMN_TYPES = {
    "where": str, "truth": int, "class_name": str, "condition": str, "inside": float,
    "outside": float, "difference": float, "low": float, "high": float, "significant": bool,
    "p": float, "blocks": float, "support": int, "excess_errors": float, "role": str,
    "goes_with": str, "reason": str, "sentence": str, "selection": str,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class SliceCandidate:
    """One class under one condition."""

    condition: Condition
    class_index: int
    """The index of the class in the legend."""
    counts: RecallCounts
    """The counts inside the condition, per block."""
    observed_counts: RecallCounts | None = None
    """If unobserved pixels are excluded from the comparison, the class's remaining counts."""


@dataclass(eq=False)
class SliceResult:
    """The test of a candidate's score against the class's score outside the condition."""

    candidate: SliceCandidate
    score_inside: float
    score_outside: float
    difference: Estimate
    p_value: float
    """Bonferroni-corrected for the whole search, and not clipped to 1."""
    explained_variance: float
    ranking_score: float
    """Chi-square minus a penalty for the size of the test group: twice a log posterior odds."""
    role: str = ""
    """If significant: "stands", "lesser", "symptom", or "explained"/"tied" by `related_result`."""
    related_result: SliceResult | None = None

    @property
    def significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def support(self) -> int:
        return int(self.candidate.counts.support.sum())

    @property
    def excess_errors(self) -> float:
        """The errors inside the condition, minus those expected from `score_outside`."""
        return self.support * (self.score_outside - self.score_inside)

    def get_sort_key(self) -> tuple[float, float]:
        """Return a key that sorts by descending `ranking_score`, with NaN (an empty side) last."""
        score = -np.inf if np.isnan(self.ranking_score) else self.ranking_score
        return -score, -self.explained_variance


class SliceSearch:
    """Counts and tests slices of one model within the selection `where`, for the score `target`.

    Attributes
    ----------
    scope : Selection
        The scope of `where`, without its unpredicted samples.
    notes : list of str
        The number of unpredicted samples that were excluded, if any.
    total_counts : RecallCounts
        Shape (blocks, classes); zero for the classes that `where` excludes.
    class_indices : list of int
        The legend indices of the classes that `where` selects.
    """

    def __init__(
        self, engine: QueryEngine, where: SelectionLike, target: SearchTarget = RECALL_TARGET
    ) -> None:
        self.engine, self.blocks, self.target = engine, get_resampling_blocks(engine), target
        self.scope, focus = engine.get_scope(where), engine.get_focus(where)
        if outcome_clauses := focus.drop_clauses(target.class_feature):
            raise InputError(
                f"{target.score_name.capitalize()} is undefined within '{outcome_clauses}', which "
                "picks by outcome. Search without that clause. For false positives, use the "
                "target 'precision'; for errors that another model avoids, 'regression'."
            )
        # A gap in coverage has zero recall, so any feature that locates it would be a finding.
        self.notes = format_unpredicted_notes(
            engine, self.scope & focus, "excluded from this search"
        )
        if self.notes:
            self.scope &= HAS_PREDICTION_PREDICATE
        self._where = self.scope & focus & target.population
        self.total_counts = self.count_outcomes(Selection())
        is_selected = np.ones(len(engine.legend))
        if focus:
            is_selected = engine.count([target.class_feature], focus)[: len(engine.legend)]
        self.class_indices: list[int] = np.flatnonzero(is_selected).tolist()

    def count_outcomes(
        self, selection: Selection, by: Sequence[AxisLike] = (), by_class: bool = True
    ) -> RecallCounts:
        """Return counts of shape (blocks, classes if `by_class`, *by) for `selection`, in scope."""
        target = self.target
        axes = [self.blocks.axis, *[target.class_feature] * by_class, *by, target.outcome_feature]
        counts = self.engine.count(axes, self._where & selection, use_cache=False)
        if by_class:
            counts = counts[:, : len(self.engine.legend)]  # without the unpredicted samples
        deleted = self.blocks.compute_deleted_counts(counts)
        deleted_counts = None if deleted is None else target.convert_outcomes(deleted)
        sums = target.convert_outcomes(self.blocks.sum_by_block(counts))
        return replace(sums, deleted_counts=deleted_counts)

    def count_splits(self, splits: FeatureSplits) -> RecallCounts:
        """Return counts of shape (blocks, classes, splits)."""
        class_count = len(self.engine.legend)
        if len(self.engine.tiles) * class_count * splits.axis.size <= _MAX_CELLS:
            bin_counts = self.count_outcomes(Selection(), [splits.axis])
        else:
            classes = (Selection((self.get_class_predicate(i),)) for i in range(class_count))
            bin_counts = RecallCounts.stack(
                [
                    self.count_outcomes(selection, [splits.axis], by_class=False)
                    for selection in classes
                ]
            )
        return bin_counts.map(lambda counts: splits.sum_inside(counts, 2))

    def build_candidate(self, condition: Condition, class_index: int) -> SliceCandidate:
        selection = condition.selection & self.get_class_predicate(class_index)
        return SliceCandidate(
            condition, class_index, self.count_outcomes(selection, by_class=False)
        )

    def get_class_predicate(self, class_index: int) -> MembershipPredicate:
        return MembershipPredicate.from_values(
            self.target.class_feature, self.engine.legend.codes[class_index]
        )

    def get_population_counts(self, candidates: Sequence[SliceCandidate]) -> RecallCounts:
        """Return the (blocks, candidates) counts of the pixels that each condition splits."""
        if not any(candidate.observed_counts for candidate in candidates):
            return self.total_counts[:, [candidate.class_index for candidate in candidates]]
        return RecallCounts.stack(
            [
                candidate.observed_counts or self.total_counts[:, candidate.class_index]
                for candidate in candidates
            ]
        )

    def evaluate_candidates(
        self, candidates: Sequence[SliceCandidate], test_counts: Mapping[str, float] | None = None
    ) -> list[SliceResult]:
        """Test each of `candidates`, with a Bonferroni correction.

        `test_counts` gives the number of two-sided tests in each test group that could have been
        reported. By default it is the number of testable `candidates` in the group.
        """
        if not candidates:
            return []
        inside = RecallCounts.stack([candidate.counts for candidate in candidates])
        total = self.get_population_counts(candidates)
        outside = total - inside
        contrast = self.target.compute_contrast(inside, outside, self.blocks.dependence)
        groups = [candidate.condition.test_group for candidate in candidates]
        test_counts = test_counts or Counter(compress(groups, np.isfinite(contrast.p_value)))
        group_factors = compute_bonferroni_factors(test_counts, _RESERVED_ALPHA_FRACTIONS)
        # A group without a testable candidate has no factor, but its candidates are still ranked.
        default_factor = np.median(list(group_factors.values()) or 1)
        factors = np.array([group_factors.get(group, default_factor) for group in groups])
        p_values = contrast.p_value * factors
        variances = np.abs(compute_split_gain(inside.sum_blocks(), outside.sum_blocks()))
        scores = compute_chi_square(inside, total) - 2 * np.log(factors)
        return [
            SliceResult(
                candidate,
                score_inside=contrast.inside[index],
                score_outside=contrast.outside[index],
                difference=contrast.difference[index],
                p_value=p_values[index],
                explained_variance=variances[index],
                ranking_score=scores[index],
            )
            for index, candidate in enumerate(candidates)
        ]

    def build_dataframe(self, results: Iterable[SliceResult], test_count: int) -> pd.DataFrame:
        """Return a row for each of `results`, with the attrs tests, method and target."""
        import pandas as pd

        rows = [self._build_row(result) for result in results]
        table = pd.DataFrame(rows, columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)
        method = (
            f"Significance is corrected for {test_count:,} comparisons. Intervals are 95%, "
            f"uncorrected, from resampling {self.blocks.description}."
        )
        table.attrs = {
            "tests": test_count,
            "method": method if test_count else "",
            "target": self.target.name,
        }
        return table

    def format_untestable_reason(self) -> str:
        """Explain why no condition could be tested."""
        if not self.total_counts.support.any():
            kind = "predicted" if self.notes else "labelled"
            return f"Undefined: the selection holds no {kind} {self.engine.schema.unit}s."
        return (
            f"Too few blocks: no condition has {MIN_EFFECTIVE_BLOCKS} effective blocks on both "
            f"sides, out of {self.blocks.description}."
        )

    def format_untested_classes(self, tested_classes: Container[int]) -> list[str]:
        """Return sentences on the selected classes whose index is not in `tested_classes`."""
        untested = [index for index in self.class_indices if index not in tested_classes]
        labels, support = self.engine.legend.labels, self.total_counts.sum_blocks().support
        sentences = []
        if present := [labels[index] for index in untested if support[index]]:
            sentences.append(f"Too few blocks to test {format_names(present)}.")
        if absent := [labels[index] for index in untested if not support[index]]:
            reason = (
                "no labelled and predicted samples" if self.notes else self.target.absence_reason
            )
            sentences.append(f"Undefined for {format_names(absent)}: {reason}.")
        return sentences

    def _build_row(self, result: SliceResult) -> dict[str, object]:
        candidate, difference, related = result.candidate, result.difference, result.related_result
        class_name = self.engine.legend.labels[candidate.class_index]
        reason = self._format_undefined_reason(result)
        where = self.scope & candidate.condition.selection
        class_selection = Selection((self.get_class_predicate(candidate.class_index),))
        return {
            "where": str(where),
            "truth": self.engine.legend.codes[candidate.class_index],
            "class_name": class_name,
            "condition": candidate.condition.description,
            "inside": result.score_inside,
            "outside": result.score_outside,
            "difference": float(difference.value),
            "low": float(difference.low),
            "high": float(difference.high),
            "significant": result.significant,
            "p": np.minimum(result.p_value, 1),
            "blocks": float(difference.blocks),
            "support": result.support,
            "excess_errors": result.excess_errors,
            "role": result.role,
            "goes_with": related.candidate.condition.description if related else "",
            "reason": reason,
            "sentence": _format_sentence(self.target, class_name, result, reason),
            "selection": str(class_selection & where & self.target.highlight),
        }

    def _format_undefined_reason(self, result: SliceResult) -> str:
        units = f"{self.engine.schema.unit}s"
        if np.isnan(result.score_inside) and np.isnan(result.score_outside):
            return f"the class has no {units} here"
        if np.isnan(result.difference.value):
            side = "inside" if np.isnan(result.score_inside) else "outside"
            return f"the class has no {units} {side} the condition"
        if np.isnan(result.p_value):
            return format_insufficient_blocks(float(result.difference.blocks))
        return ""


def get_searchable_features(
    engine: QueryEngine, names: Iterable[str] | str | None
) -> list[Feature]:
    """Return the features `names`, or the default features of a search if `names` is None.

    The defaults exclude agreement with another model, which is a proxy for the outcome if that
    model is accurate. They exclude the number of unobserved dates if it is 0 everywhere, so that it
    does not add to the number of tests.
    """
    if names is None:
        excluded = set(_EXCLUDED_FEATURES)
        has_feature = UNOBSERVED_FEATURE in engine.registry.features
        if has_feature and not engine.count([], f"{UNOBSERVED_FEATURE} > 0"):
            excluded.add(UNOBSERVED_FEATURE)
        return [
            feature
            for feature in engine.registry.features.values()
            if not (feature.focus or feature.source_dependencies)
            and feature.name not in excluded
            and (is_date_span(feature) or not feature.on_demand)
        ]
    unique_names = dict.fromkeys([names] if isinstance(names, str) else names)
    features = [engine.registry.get_feature(name) for name in unique_names]
    for feature in features:
        if feature.focus or feature.name == "tile":
            raise InputError(f"'{feature.name}' describes the outcome, so it cannot be searched.")
    return features


def _format_sentence(
    target: SearchTarget, class_name: str, result: SliceResult, reason: str
) -> str:
    condition, difference = result.candidate.condition.description, result.difference
    if np.isnan(difference.value):
        return f"{class_name} {target.score_name} cannot be compared where {condition}: {reason}."
    digits = 0 if abs(difference.value) >= 0.05 else 1
    scores = result.score_inside, result.score_outside
    comparison = target.format_comparison(class_name, condition, scores, digits)
    if result.candidate.observed_counts:
        comparison += ", excluding unobserved pixels"
    if reason:
        return f"{comparison} (not tested: {reason})."
    value, low, high = (
        format_percentage_points(float(number), digits)
        for number in (difference.value, difference.low, difference.high)
    )
    return f"{comparison} ({value} points, 95% interval {low} to {high})."
