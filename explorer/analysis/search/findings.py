"""Search every feature and pair of features for slices in which a class has a lower score."""

from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse, product
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.reporting import format_names
from explorer.analysis.search.conditions import FEATURE_PAIR_GROUP, FeatureSplits, is_date_span
from explorer.analysis.search.feature_pairs import count_pair_conditions, iter_pair_candidates
from explorer.analysis.search.pruning import assign_roles
from explorer.analysis.search.slice_search import (
    SliceCandidate,
    SliceResult,
    SliceSearch,
    get_searchable_features,
)
from explorer.analysis.search.targets import SYMPTOM_FAMILIES, create_search_target
from explorer.core.errors import InputError
from explorer.core.formatting import format_count
from explorer.core.limits import MAX_CATEGORIES
from explorer.core.progress import track_progress
from explorer.core.selection import SelectionLike
from explorer.stats.contrast import compute_min_effective_blocks, compute_split_gain
from explorer.stats.jackknife import has_sufficient_blocks

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

# Thresholds on one side are nested, but categories are disjoint, so several can be findings.
_MAX_CATEGORY_CANDIDATES = 5


def search_error_slices(
    engine: QueryEngine,
    where: SelectionLike = None,
    *,
    target: str = "recall",
    baseline: str | None = None,
    features: Iterable[str] | str | None = None,
    also: Iterable[str] | str = (),
    pairs: bool = True,
) -> pd.DataFrame:
    """Find the conditions under which a class's score is lower.

    Parameters
    ----------
    engine : QueryEngine
        The model to analyse.
    where : str or Selection, optional
        The scope of the search. A clause on ``truth`` (for precision, ``pred``) restricts
        the classes.
    target : {"recall", "precision", "regression"}
        The score. That of "regression" is the change in recall from the model `baseline`.
    baseline : str, optional
        The reference model of "regression".
    features : str or iterable of str, optional
        The features to search instead of the default ones.
    also : str or iterable of str
        Features to search in addition.
    pairs : bool
        Whether to search conditions on two features.

    Returns
    -------
    pandas.DataFrame
        The findings by descending excess errors, then the symptoms, then the best candidate of
        each class without a finding, with ``significant`` False. docs/statistics.md lists the
        columns. ``attrs["summary"]`` is a list of sentences.
    """
    search = SliceSearch(engine, where, create_search_target(engine, target, baseline))
    names = _select_feature_names(search, features, also)
    engine.build_columns(names)
    all_splits = [splits for name in names if len(splits := FeatureSplits(engine, name))]
    causes = [splits for splits in all_splits if splits.feature.family not in SYMPTOM_FAMILIES]

    test_counts: Counter[str] = Counter()
    is_tested = np.zeros(len(engine.legend), bool)
    candidates: list[SliceCandidate] = []
    symptoms: list[SliceCandidate] = []
    for splits in track_progress("Trying each feature", all_splits, len(all_splits)):
        best_splits, testable_counts = _find_best_splits(search, splits)
        (candidates if splits in causes else symptoms).extend(best_splits)
        test_counts[splits.test_group] += int(testable_counts.sum())
        is_tested |= testable_counts > 0
    tested_classes = np.flatnonzero(is_tested).tolist()
    # Screening pairs takes time that is quadratic in a feature's number of categories.
    pairable = [
        splits
        for splits in causes
        if pairs
        and not is_date_span(splits.feature)
        and len(splits.axis.categories) <= MAX_CATEGORIES
    ]
    test_counts[FEATURE_PAIR_GROUP] = count_pair_conditions(pairable) * len(tested_classes)
    pair_candidates = []
    if test_counts[FEATURE_PAIR_GROUP]:
        pair_candidates = list(iter_pair_candidates(search, pairable, tested_classes))

    # Only a lower score is reported, so each test counts as half of a two-sided test.
    two_sided_counts = {group: count / 2 for group, count in test_counts.items()}
    results = search.evaluate_candidates(candidates, two_sided_counts)
    results += [
        result
        for result in search.evaluate_candidates(pair_candidates, two_sided_counts)
        if result.significant and result.excess_errors > 0
    ]
    assign_roles(search, results)

    symptom_results = search.evaluate_candidates(symptoms, two_sided_counts)
    table = search.build_dataframe(_rank_results(results, symptom_results), test_counts.total())
    table.attrs["summary"] = (
        _format_summary(search, results, tested_classes)
        if causes
        else ["Nothing to search: the data has no features beyond the model's own output."]
    ) + [*search.notes, *search.target.format_notes(engine, where)]
    return table


def _select_feature_names(
    search: SliceSearch, features: Iterable[str] | str | None, also: Iterable[str] | str
) -> list[str]:
    engine, target = search.engine, search.target
    named = [
        feature
        for names in (() if features is None else features, also)
        for feature in get_searchable_features(engine, names)
    ]
    for feature in filter(target.is_biased_by, named):
        raise InputError(
            f"'{feature.name}' cannot be searched for {target.name}: {target.bias_reason}."
        )
    defaults = get_searchable_features(engine, None) if features is None else []
    searched = filterfalse(target.is_biased_by, [*defaults, *named])
    return list(dict.fromkeys(feature.name for feature in searched))


def _find_best_splits(
    search: SliceSearch, splits: FeatureSplits
) -> tuple[list[SliceCandidate], np.ndarray]:
    """Return the best splits per class and side, and the number of testable splits per class."""
    inside, total = search.count_splits(splits), search.total_counts[:, :, None]
    testable = has_sufficient_blocks(
        compute_min_effective_blocks(inside.support, total.support - inside.support)
    )
    pooled = inside.sum_blocks()
    gain = compute_split_gain(pooled, total.sum_blocks() - pooled)
    candidates = []
    for side, class_index in product(np.unique(splits.sides), search.class_indices):
        if indices := np.flatnonzero((splits.sides == side) & (gain[class_index] > 0)).tolist():
            # An untestable split is selected only if none is testable, to report the reason.
            indices.sort(key=lambda i: (not testable[class_index, i], -gain[class_index, i]))
            for best in indices[: _MAX_CATEGORY_CANDIDATES if splits.axis.categories else 1]:
                counts = inside[:, class_index, best].map(np.copy)
                candidates.append(SliceCandidate(splits.get_condition(best), class_index, counts))
    return candidates, testable.sum(axis=1)


def _rank_results(
    results: list[SliceResult], symptom_results: list[SliceResult]
) -> list[SliceResult]:
    """Return the rows of the table in order, linking each finding to its strongest tie."""
    findings = [result for result in results if result.role == "stands"]
    by_variance = attrgetter("explained_variance")
    for result in sorted(results, key=by_variance):
        if result.role == "tied" and result.related_result:
            result.related_result.related_result = result
    strongest_symptoms = {
        result.candidate.class_index: result
        for result in sorted(symptom_results, key=by_variance)
        if result.significant
    }
    for result in strongest_symptoms.values():
        result.role = "symptom"
    classes_with_findings = {result.candidate.class_index for result in findings}
    best_candidates: dict[int, SliceResult] = {}
    for result in sorted(results, key=SliceResult.get_sort_key):
        if result.candidate.class_index not in classes_with_findings:
            best_candidates.setdefault(result.candidate.class_index, result)
    by_excess_errors = attrgetter("excess_errors")
    return [
        *sorted(findings, key=by_excess_errors, reverse=True),
        *sorted(strongest_symptoms.values(), key=by_excess_errors, reverse=True),
        *best_candidates.values(),
    ]


def _format_summary(
    search: SliceSearch, results: list[SliceResult], tested_classes: list[int]
) -> list[str]:
    if not tested_classes:
        return [search.format_untestable_reason()]
    untested = search.format_untested_classes(tested_classes)
    excess = [result.excess_errors for result in results if result.role == "stands"]
    association = f"associated with {search.target.effect}"
    if not excess:
        headline = f"Nothing significant. No condition is clearly {association}."
        return [headline, *untested]
    verb = "is" if len(excess) == 1 else "are"
    sentences = [f"{format_count(len(excess), 'condition')} {verb} {association}."]
    omitted_classes = {
        result.candidate.class_index
        for result in results
        if result.role == "lesser" and result.excess_errors > min(excess)
    }
    if omitted_classes:
        names = format_names(search.engine.legend.labels[i] for i in sorted(omitted_classes))
        sentences.append(f"Weaker associations are omitted for {names}.")
    return [*sentences, *untested]
