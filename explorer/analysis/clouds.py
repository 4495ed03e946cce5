"""Test whether cloud cover is associated with recall, and whether that differs between classes."""

from collections.abc import Iterable
from math import comb
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.accuracy.proportions import estimate_proportion
from explorer.analysis.search.conditions import (
    Condition,
    FeatureSplits,
    get_cloud_feature_name,
    is_cloud_summary,
)
from explorer.analysis.search.pruning import assign_roles
from explorer.analysis.search.slice_search import (
    SliceCandidate,
    SliceResult,
    SliceSearch,
    get_searchable_features,
)
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.dates import format_date_label
from explorer.core.errors import UnavailableError
from explorer.core.progress import track_progress
from explorer.core.selection import RangePredicate, Selection, SelectionLike
from explorer.stats import jackknife, prevalence
from explorer.stats.contrast import RecallCounts
from explorer.stats.jackknife import Estimate
from explorer.stats.metrics import ClassCounts, to_class_counts
from explorer.stats.multiple_testing import (
    SIGNIFICANCE_LEVEL,
    apply_bonferroni_correction,
    compute_p_value,
)

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

_ROLE_ORDER = ("stands", "lesser", "tied", "explained", "")


def search_cloud_conditions(
    engine: QueryEngine, where: SelectionLike = None, *, also: Iterable[str] | str = ()
) -> pd.DataFrame:
    """Test each class's recall at every threshold of every cloud summary.

    Pixels whose summary has no value because of unobserved dates are on neither side of a test.

    Parameters
    ----------
    engine : QueryEngine
        The model, from `Dataset.model`.
    where : str or Selection, optional
        The scope of the search. A clause on ``truth`` restricts the classes.
    also : str or iterable of str
        Further features to treat as cloud summaries.

    Returns
    -------
    pandas.DataFrame
        A row for each class and condition, significant rows first. docs/statistics.md lists the
        columns. ``attrs["summary"]`` is a list of sentences.

    Raises
    ------
    InputError
        If there are no cloud masks, or `where` or `also` depends on the prediction.
    """
    search = SliceSearch(engine, where)
    candidates, inside, outside = _build_candidates(search, also)
    results = search.evaluate_candidates(candidates)
    assign_roles(search, results)
    test_count = sum(not np.isnan(result.p_value) for result in results)
    table = search.build_dataframe(results, test_count)

    class_count = len(search.class_indices)
    divergence = _estimate_divergence(search, results, (len(inside.support), class_count))
    for column, values in divergence.items():
        table[column] = np.repeat(values, class_count)
    table["simpson"] = np.repeat(prevalence.detect_simpson_reversal(inside, outside), class_count)
    only_prevalence = prevalence.detect_prevalence_effect(inside, outside)
    table["only_prevalence"] = only_prevalence[:, search.class_indices].ravel()
    table["date"] = [_get_single_date(engine, candidate.condition) for candidate in candidates]

    order = sorted(range(len(results)), key=lambda index: _get_sort_key(results[index]))
    table = table.iloc[order].reset_index(drop=True)
    table["rank_in_class"] = table.groupby("truth").cumcount() + 1
    table.attrs["summary"] = (
        _format_summary(search, table) if test_count else [search.format_untestable_reason()]
    )
    return table


def by_divergence(table: pd.DataFrame) -> pd.DataFrame:
    """Rank cloud conditions by how differently they affect the classes.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `Dataset.cloud_search`.

    Returns
    -------
    pandas.DataFrame
        A row for each condition, with the columns ``where``, ``condition``, ``most_hurt``,
        ``least_hurt``, ``simpson``, ``divergence``, ``divergence_low``, ``divergence_high`` and
        ``diverges``. Significant rows come first, then rows by descending ``divergence_low``.

    Examples
    --------
    >>> import explorer
    >>> table = explorer.open_demo().cloud_search(model="unet")
    >>> by_divergence(table).loc[0, ["where", "most_hurt"]].tolist()
    ['cloudy_apr == 1', 'Rubber']
    """
    columns = ["where", "condition", "most_hurt", "least_hurt", "simpson"]
    columns += [column for column in table.columns if column.startswith("diverge")]
    ranked = table[columns].drop_duplicates("where")
    return ranked.sort_values(["diverges", "divergence_low"], ascending=False, ignore_index=True)


def estimate_recall_by_bin(engine: QueryEngine, name: str, where: SelectionLike = None) -> Estimate:
    """Estimate recall of shape (bins, classes) for the feature `name`, in the scope of `where`."""
    axis = engine.get_axis(name)
    block_axis, scope = get_resampling_blocks(engine).axis, engine.get_scope(where)
    counts = engine.count([block_axis, axis, "truth", "correct"], scope)[:, : axis.bin_count]
    return estimate_proportion(engine, counts[..., 1], counts[..., 0] + counts[..., 1])


def _build_candidates(
    search: SliceSearch, also: Iterable[str] | str
) -> tuple[list[SliceCandidate], ClassCounts, ClassCounts]:
    """Return the candidates, and (conditions, classes) counts inside and outside each condition.

    The candidates are in row-major order of (conditions, `search.class_indices`).
    """
    engine = search.engine
    features = [
        *filter(is_cloud_summary, get_searchable_features(engine, None)),
        *get_searchable_features(engine, also),
    ]
    names = list(dict.fromkeys(feature.name for feature in features))
    engine.build_columns(names)
    candidates: list[SliceCandidate] = []
    inside_matrices, outside_matrices = [], []
    for name in track_progress("Trying cloud summaries", names, len(names)):
        splits = FeatureSplits(engine, name)
        split_counts = search.count_splits(splits)
        bin_matrices = engine.count([splits.axis, "truth", "pred"], search.scope, use_cache=False)
        split_matrices = splits.sum_inside(bin_matrices, 0)
        total_matrix, observed_counts = bin_matrices.sum(axis=0), None
        if engine.schema.may_be_unobserved and bin_matrices[-1].any():
            # An unobserved pixel has no value. It is not clear, so it belongs to neither side.
            total_matrix -= bin_matrices[-1]
            has_value = Selection((RangePredicate(name, low=-np.inf),))
            observed_counts = search.count_outcomes(has_value)
        # A lower tail is the complement of an upper tail, so it would repeat that comparison.
        for index in np.flatnonzero(splits.sides != "low").tolist():
            condition = splits.get_condition(index)
            candidates += [
                SliceCandidate(
                    condition,
                    class_index,
                    split_counts[:, class_index, index],
                    observed_counts and observed_counts[:, class_index],
                )
                for class_index in search.class_indices
            ]
            inside_matrices.append(split_matrices[index])
            outside_matrices.append(total_matrix - split_matrices[index])
    if not inside_matrices:
        raise UnavailableError("There is nothing to search: the tiles have no cloud masks.")
    inside, outside = np.array(inside_matrices), np.array(outside_matrices)
    return candidates, to_class_counts(inside), to_class_counts(outside)


def _estimate_divergence(
    search: SliceSearch, results: list[SliceResult], shape: tuple[int, int]
) -> dict[str, np.ndarray]:
    """Return columns on the range of the classes' recall differences under each condition.

    `results` is the row-major flattening of `shape`, which is (conditions, classes).
    """
    p_values = np.reshape([result.p_value for result in results], shape)
    differences = np.reshape([result.difference.value for result in results], shape)
    is_tested = ~np.isnan(p_values)
    max_columns = np.where(is_tested, differences, -np.inf).argmax(axis=1)
    min_columns = np.where(is_tested, differences, np.inf).argmin(axis=1)
    is_comparable = is_tested.sum(axis=1) > 1

    replicates, block_counts, min_variances = [], [], []
    for columns in (max_columns, min_columns):
        extremes = [results[row * shape[1] + column] for row, column in enumerate(columns)]
        inside = RecallCounts.stack([result.candidate.counts for result in extremes])
        outside = search.get_population_counts([result.candidate for result in extremes]) - inside
        replicates.append(inside.compute_recall_replicates() - outside.compute_recall_replicates())
        block_counts.append([result.difference.blocks for result in extremes])
        min_variances += [side.sum_blocks().compute_min_variance() for side in (inside, outside)]
    divergence = np.where(is_comparable, replicates[0] - replicates[1], np.nan)
    variance = jackknife.compute_variance(divergence, search.blocks.dependence)
    variance = np.maximum(variance, sum(min_variances))
    effective_blocks = np.min(block_counts, axis=0)
    estimate = jackknife.compute_t_interval(divergence[0], variance, effective_blocks, (-2, 2))
    test_count = sum(comb(count, 2) for count in is_tested.sum(axis=1))
    p_value = compute_p_value(divergence[0], variance, effective_blocks)
    is_significant = apply_bonferroni_correction(p_value, test_count) < SIGNIFICANCE_LEVEL
    labels = np.array(search.engine.legend.labels)[search.class_indices]
    return {
        "divergence": estimate.value,
        "divergence_low": estimate.low,
        "divergence_high": estimate.high,
        # Requiring a significant class keeps the search's false-positive rate unchanged.
        "diverges": is_significant & (p_values < SIGNIFICANCE_LEVEL).any(axis=1),
        "most_hurt": np.where(is_comparable, labels[min_columns], ""),
        "least_hurt": np.where(is_comparable, labels[max_columns], ""),
    }


def _get_single_date(engine: QueryEngine, condition: Condition) -> str:
    """Return the date if `condition` is on that date's cloud mask alone, else ""."""
    names, dates = condition.selection.names, engine.schema.dates
    return next((date for date in dates if names == (get_cloud_feature_name(date),)), "")


def _get_sort_key(result: SliceResult) -> tuple[float, ...]:
    if result.significant:
        return _ROLE_ORDER.index(result.role), -result.explained_variance
    return _ROLE_ORDER.index(""), *result.get_sort_key()


def _format_summary(search: SliceSearch, table: pd.DataFrame) -> list[str]:
    findings = table[table.role == "stands"]
    if findings.empty:
        sentences = ["No class's recall is significantly associated with clouds."]
    else:
        sentences = [_format_divergence(table)]
    for row in findings.itertuples():
        sentences.append(row.sentence)
        related = table[(table.truth == row.truth) & (table.goes_with == row.condition)]
        if tied := related.condition[related.role == "tied"].tolist():
            sentences.append(f"The data cannot tell that from where {tied[0]}.")
        confounded = set(related.date[related.role == "explained"])
        if dates := [date for date in search.engine.schema.dates if date in confounded]:
            labels = ", ".join(map(format_date_label, dates))
            sentences.append(f"Cloud in {labels} only goes with that, and adds little beyond it.")
    tested_classes = search.engine.legend.get_indices(table.truth[table.p.notna()].unique())
    sentences += search.format_untested_classes(tested_classes)
    # Some of the many conditions are flagged by chance, so only the findings' flags are reported.
    reported = table[table["where"].isin(findings["where"])]
    for condition in reported.condition[reported.simpson].unique():
        sentences.append(
            f"Simpson's reversal where {condition}: overall accuracy moves against the classes' "
            "recalls, because the mix of classes differs."
        )
    for row in reported[reported.only_prevalence].itertuples():
        sentences.append(
            f"The Dice of {row.class_name} differs where {row.condition} only because the class "
            "is rarer or commoner there."
        )
    return sentences


def _format_divergence(table: pd.DataFrame) -> str:
    divergent = table[table.diverges]
    if divergent.empty:
        return "Clouds are associated with recall, with no clear difference between the classes."
    row = divergent.iloc[0]
    return (
        f"Clouds are not associated with all classes equally: where {row.condition}, the change "
        f"in recall is {100 * row.divergence:.0f} points worse for {row.most_hurt} than for "
        f"{row.least_hurt} (95% interval {100 * row.divergence_low:.0f} to "
        f"{100 * row.divergence_high:.0f})."
    )
