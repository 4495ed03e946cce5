"""Confusion matrices stratified by a feature: per value, per group of bins, or by a brush."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from explorer.analysis.accuracy.confusion import ConfusionMatrix
from explorer.analysis.accuracy.intervals import (
    METRICS,
    Estimate,
    count_classes_by_block,
    estimate_score_differences,
    estimate_scores,
)
from explorer.analysis.reporting import stack_estimates, to_jsonable
from explorer.analysis.survey.weights import count_weighted
from explorer.core.errors import UnavailableError
from explorer.core.legend import UNPREDICTED
from explorer.core.selection import (
    Clause,
    MembershipPredicate,
    RangePredicate,
    Selection,
    SelectionLike,
    Value,
)
from explorer.engine.axis import Axis
from explorer.engine.query_engine import QueryEngine
from explorer.stats.multiple_testing import compute_significant_signs

_MISSING_VALUE_LABEL = "no value"
MAX_COMPARED_CATEGORIES = 6


@dataclass(frozen=True)
class Stratum:
    """The samples in one value or bin of a feature. `value` is None for missing values."""

    label: str
    value: Value | None
    confusion: ConfusionMatrix

    def as_json(self) -> dict[str, Any]:
        return to_jsonable(
            {
                "label": self.label,
                "value": self.value,
                "where": None if self.value is None else str(self.confusion.where),
                "matrix": self.confusion.matrix[:, :-1],
                UNPREDICTED: self.confusion.matrix[:, -1],
                **{name: self.confusion.compute_score(name) for name in METRICS},
            }
        )


def compute_strata(engine: QueryEngine, name: str, where: SelectionLike = None) -> list[Stratum]:
    """Return the non-empty strata of the feature `name`: its values or bins, then NaN."""
    selection = engine.resolve_selection(where)
    values, labels, clauses = _list_feature_levels(engine, name)
    # No expression selects NaN. The empty predicate only marks that stratum as filtered by `name`.
    levels = zip(
        [*labels, _MISSING_VALUE_LABEL],
        [*values, None],
        [*clauses, MembershipPredicate.from_values(name)],
        engine.count_matrix(selection, by=[name]),
        count_weighted(engine, [name, "truth", "pred"], selection),
        strict=False,  # Not every axis has an entry for missing values.
    )
    return [
        Stratum(label, value, ConfusionMatrix(engine, selection & clause, matrix, weighted))
        for label, value, clause, matrix, weighted in levels
        if matrix.any()
    ]


def _list_feature_levels(
    engine: QueryEngine, name: str
) -> tuple[list[Value], list[str], list[Clause]]:
    """Return the value, label and clause of each level or bin of the feature `name`."""
    values: list[Value]
    if name in ("truth", "pred"):
        codes: list[int | str] = [*engine.legend.codes, UNPREDICTED]
        values, labels = list(codes), [engine.legend.label(code) for code in codes]
    elif name in ("tile", "correct"):
        values = list(engine.tiles) if name == "tile" else [0, 1]
        labels = [str(value) for value in values]
    else:
        axis = engine.get_axis(name)
        clauses = [axis.create_clause(index, index) for index in range(axis.bin_count)]
        return list(axis.categories or axis.values), list(axis.labels), clauses
    return values, labels, [MembershipPredicate.from_values(name, value) for value in values]


@dataclass(frozen=True)
class StrataComparison:
    """Scores of disjoint groups of the scope. Each list has one item per group."""

    labels: list[str]
    matrices: list[np.ndarray]
    weighted_matrices: list[np.ndarray]
    scores: list[dict[str, Estimate]]
    differences: dict[str, Estimate]
    """The last group's scores minus the first's; empty if there is only one group."""
    significant_changes: dict[str, np.ndarray]
    """Per-class masks for "recall" and "dice", corrected jointly for multiple testing."""
    is_brushed: bool
    """If True, the groups are the samples outside and inside the brush."""
    missing_count: int
    """The number of samples in no group because the feature is NaN."""
    omitted_category_count: int = 0
    """The number of categories beyond `MAX_COMPARED_CATEGORIES`, which are in no group."""


def compare_strata(
    engine: QueryEngine, name: str, where: SelectionLike, group_count: int = 2
) -> StrataComparison:
    """Compare scores between groups of the feature `name`.

    If `where` has a clause on `name` (the brush), the groups are outside and inside it. Otherwise
    they are up to `group_count` ranges of about equal size. The other scope clauses apply; focus
    clauses do not. Categories have a group each: the selected ones, or without a clause all of
    them. A single selected category is compared with all the others.
    """
    if (feature := engine.registry.get_feature(name)).focus:
        raise UnavailableError(
            f"{feature.label} depends on the outcome, so scores on each side of it would mean "
            "nothing. Choose another feature for the histogram."
        )
    scope, axis = engine.get_scope(where), engine.get_axis(name)
    brush, base_scope = scope.select_clauses(name), scope.drop_clauses(name)
    bin_counts = engine.count([axis], base_scope)
    missing_count = int(bin_counts[-1])
    indices, omitted_count = select_categories(axis, bin_counts[:-1], brush)
    is_brushed = bool(brush) and len(indices) < 2
    if is_brushed:
        non_missing = (
            base_scope & RangePredicate(name, low=-np.inf) if missing_count else base_scope
        )
        selections = [non_missing, base_scope & brush]
        labels = ["Outside the brush", "Inside the brush"]
        if indices:
            labels = [f"not {axis.labels[indices[0]]}", axis.labels[indices[0]]]
    else:
        ranges = [(i, i) for i in indices] or partition_bins(bin_counts[:-1], group_count)
        selections = [base_scope & axis.create_clause(*bin_range) for bin_range in ranges]
        labels = [format_bin_range(axis, *bin_range) for bin_range in ranges]
    matrices = [engine.count_matrix(selection) for selection in selections]
    weighted = [count_weighted(engine, ["truth", "pred"], selection) for selection in selections]
    counts = [count_classes_by_block(engine, selection) for selection in selections]
    if is_brushed:
        # Outside the brush is the total minus the inside. Cached arrays must not be modified.
        matrices[0], counts[0] = matrices[0] - matrices[1], counts[0] - counts[1]
        weighted[0] = weighted[0] - weighted[1]
    differences, significant_changes = {}, {}
    if len(counts) > 1:
        differences = estimate_score_differences(engine, counts[-1], counts[0])
        tested = ("recall", "dice")
        signs = compute_significant_signs(stack_estimates(differences[metric] for metric in tested))
        significant_changes = dict(zip(tested, signs != 0, strict=True))
    return StrataComparison(
        labels=labels,
        matrices=matrices,
        weighted_matrices=weighted,
        scores=[estimate_scores(engine, per_tile) for per_tile in counts],
        differences=differences,
        significant_changes=significant_changes,
        is_brushed=bool(brush) and not indices,
        missing_count=missing_count,
        omitted_category_count=omitted_count,
    )


def select_categories(axis: Axis, counts: np.ndarray, brush: Selection) -> tuple[list[int], int]:
    """Return the ascending indices of the largest categories in `brush`, and how many are omitted.

    An empty `brush` stands for the categories with samples. A quantity has no categories.
    """
    if not axis.categories:
        return [], 0
    is_selected = axis.compute_bin_coverage(brush)[1] if brush else counts > 0
    by_size = sorted(np.flatnonzero(is_selected).tolist(), key=lambda index: -counts[index])
    indices = sorted(by_size[:MAX_COMPARED_CATEGORIES]) or ([] if brush else [0])
    return indices, len(by_size[MAX_COMPARED_CATEGORIES:])


def partition_bins(counts: np.ndarray, group_count: int) -> list[tuple[int, int]]:
    """Split a histogram into at most `group_count` non-empty ranges of about equal total count.

    Returns the first and last bin index of each range, both inclusive.
    """
    candidates = np.flatnonzero(counts)[:-1]
    if len(candidates) < group_count:
        ends = set(candidates.tolist())
    else:
        cumulative_fractions = np.cumsum(counts)[candidates] / counts.sum()
        ends = set()
        for step in range(1, group_count):
            order = np.argsort(np.abs(cumulative_fractions - step / group_count))
            ends.add(next(index for index in candidates[order].tolist() if index not in ends))
    bounds = [-1, *sorted(ends), len(counts) - 1]
    return [(previous_end + 1, end) for previous_end, end in pairwise(bounds)]


def format_bin_range(axis: Axis, first: int, last: int) -> str:
    """Return the label of the bins `first` to `last` of `axis`, both inclusive."""
    if first == last:
        return axis.labels[first]
    if axis.discrete:
        return f"{axis.labels[first]} to {axis.labels[last]}"
    if last == axis.bin_count - 1:
        return f"{axis.edge_labels[first]} and over" if first else "any value"
    high = axis.edge_labels[last + 1]
    return f"{axis.edge_labels[first]} to {high}" if first else f"under {high}"
