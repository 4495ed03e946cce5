"""Matrices outside and inside the brush, or for groups, with what changes for each class."""

from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np
import param

from explorer.analysis.strata import StrataComparison, compare_strata
from explorer.core.errors import UnavailableError
from explorer.core.formatting import (
    SCORE_NAMES,
    UNDEFINED_TEXT,
    format_compact_count,
    format_percent,
    format_percentage_points,
    format_score,
    format_truncated_list,
)
from explorer.core.legend import Legend
from explorer.plotting.matrix import plot_matrix
from explorer.state import StateSnapshot
from explorer.stats.prevalence import detect_prevalence_effect, detect_simpson_reversal
from explorer.views.base import GridPosition, View
from explorer.views.common.matrices import VALUE_LABELS, get_focused_cells, toggle_cells
from explorer.views.content import Content, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Choice, Control, Toggle

_GROUP_LABELS = {count: f"{count} groups" for count in (2, 3, 4)}
_MAX_COMBINED_CLASSES = 5


@dataclass(frozen=True)
class StrataResult:
    feature: str
    comparison: StrataComparison
    legend: Legend
    selected_cells: np.ndarray
    has_unpredicted: bool
    is_categorical: bool


class Strata(View):
    slug = "strata"
    title = "Side by side"
    hint = "Follows the brush"
    positions = (
        GridPosition("Explore", 1, 1, 42, height=296),
        GridPosition("Conditions", 0, 1, 62, height=325),
    )
    depends_on_size = True

    groups = param.Selector(objects=list(_GROUP_LABELS))
    shown = param.Selector(objects=list(VALUE_LABELS), default="row")
    matrices = param.Boolean(False, doc="Show the matrices if only they or the table fit.")

    def compute(self, snapshot: StateSnapshot) -> StrataResult:
        if snapshot.feature is None:
            raise UnavailableError("This data has only labels, so there is nothing to split by.")
        engine, name, groups = snapshot.engine, snapshot.feature, self.groups
        where = snapshot.scope
        comparison = engine.result_cache.get_or_compute(
            ("split", name, where, groups), lambda: compare_strata(engine, name, where, groups)
        )
        unpredicted = bool(engine.count(["pred"])[-1])
        return StrataResult(
            engine.registry.get_feature(name).label,
            comparison,
            snapshot.legend,
            get_focused_cells(snapshot),
            unpredicted,
            bool(engine.get_axis(name).categories),
        )

    def draw(self, result: StrataResult) -> Content:
        has_long_footnote = result.comparison.missing_count or result.is_categorical
        footnote = TextBlock([_format_footnote(result)], lines=2 if has_long_footnote else 1)
        group_count = len(result.comparison.matrices)
        if not (_has_room_for_both(result.legend, group_count) or self.matrices):
            table = replace(_build_table(result), title=_format_table_title(result))
            return [table, TextBlock(footnote.paragraphs)]
        plots = self._draw_matrices(result)
        if _has_room_for_both(result.legend, group_count):
            # In a figure, the table takes the height that it needs, whatever its weight.
            return [
                plots,
                replace(_build_table(result), weight=0.7 if self.is_export else 1.14),
                footnote,
            ]
        note = f"By {result.feature}.{_format_missing(result)}"
        return [
            *batched(plots, _get_row_length(result), strict=False),
            TextBlock([Span(note, "muted")]),
        ]

    def _draw_matrices(self, result: StrataResult) -> list[Plot]:
        matrices = result.comparison.matrices
        names = [f"stratum {index}" for index in range(len(matrices))]
        # One size for all, so that their numbers and labels have the same format.
        size = min(self.sizes.get(name, (180, 90)) for name in names)
        has_long_labels = max(map(len, result.legend.labels)) > 16
        # The first matrix of a row is wider by its row labels.
        if self.is_export:
            first_weight = 1 + (0.15 if has_long_labels else 0.09) * len(matrices)
        else:
            first_weight = 1 + (0.7 if has_long_labels else 0.42) * (
                1.5 if len(matrices) == 3 else 1
            )
        plots = []
        for index, title in enumerate(_format_titles(result, len(matrices) <= 2)):
            starts_row = index % _get_row_length(result) == 0
            options: dict[str, Any] = {} if starts_row else {"ylabel": "", "yticks": {}}
            if not self.is_export:  # The large matrix above labels the axes.
                options |= {"xlabel": "", "ylabel": ""}
            element = plot_matrix(
                matrices[index],
                result.legend,
                self.shown,
                weighted_counts=result.comparison.weighted_matrices[index],
                selected_cells=result.selected_cells,
                show_unpredicted=result.has_unpredicted,
                show_legend=False,
                size=size,
                abbreviate=not self.is_export,
                **options,
            )
            weight = first_weight if starts_row else 1
            plots.append(Plot(names[index], element, title=title, tap=True, weight=weight))
        return plots

    def get_controls(self, snapshot: StateSnapshot, result: StrataResult | None) -> list[Control]:
        has_fixed_groups = result and (result.comparison.is_brushed or result.is_categorical)
        controls: list[Control] = (
            [] if has_fixed_groups else [Choice("groups", "", _GROUP_LABELS, self.groups)]
        )
        values = Choice("shown", "", VALUE_LABELS, self.shown)
        if _has_room_for_both(snapshot.legend, len(result.comparison.matrices) if result else 2):
            return [*controls, values]
        return [*controls, *[values] * self.matrices, Toggle("matrices", "Matrices", self.matrices)]

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        toggle_cells(self.state, x, y, is_additive)


def _get_row_length(result: StrataResult) -> int:
    group_count = len(result.comparison.matrices)
    return 2 if group_count == 4 else group_count


def _has_room_for_both(legend: Legend, group_count: int) -> bool:
    """Return whether the card fits both the matrices and the table."""
    return len(legend) <= _MAX_COMBINED_CLASSES and group_count <= 2


def _format_titles(result: StrataResult, includes_feature: bool) -> list[str]:
    comparison = result.comparison
    includes_feature &= not (comparison.is_brushed or result.is_categorical)
    prefix = f"{result.feature} " * includes_feature
    return [
        f"{prefix}{label} · {format_compact_count(matrix.sum())}"
        for label, matrix in zip(comparison.labels, comparison.matrices, strict=True)
    ]


def _format_table_title(result: StrataResult) -> str:
    prefix = "" if result.comparison.is_brushed else f"{result.feature}: "
    return prefix + ", ".join(_format_titles(result, includes_feature=False))


def _build_table(result: StrataResult) -> Table:
    comparison, legend = result.comparison, result.legend
    group_names = ["outside", "inside"] if comparison.is_brushed else comparison.labels
    header = ["Class"]
    rows: list[list[Text]] = [
        [Span(label, swatch=colour)]
        for label, colour in zip(legend.labels, legend.colours, strict=True)
    ]
    for score in ("recall", "dice"):
        header += [f"{SCORE_NAMES[score]}: {group_names[0]}", *group_names[1:], "Δ, points"]
        for index, row in enumerate(rows):
            values = [scores[score].value[index] for scores in comparison.scores]
            row += [
                format_percent(value) if score == "recall" else format_score(value, 2)
                for value in values
            ]
            row.append(_format_change(comparison, score, index))
    return Table(header, rows)


def _format_change(comparison: StrataComparison, score: str, index: int) -> Text:
    if not comparison.differences:
        return UNDEFINED_TEXT
    change = comparison.differences[score][index]
    text = format_percentage_points(float(change.value))
    if change.get_undefined_reason():
        return Span(text, "muted")
    margin = Span(f" ±{50 * (change.high - change.low):.1f}", "muted")
    if not comparison.significant_changes[score][index]:
        return [text, margin]
    return [Span(text, "better" if change.value > 0 else "worse"), margin]


def _format_missing(result: StrataResult) -> str:
    count = result.comparison.missing_count
    text = f" {format_compact_count(count)} with no value are in no group." if count else ""
    omitted_count = result.comparison.omitted_category_count
    return text + f" Smaller categories not shown: {omitted_count:,}." * bool(omitted_count)


def _format_footnote(result: StrataResult) -> Text:
    comparison, missing_note = result.comparison, _format_missing(result)
    if result.is_categorical and len(comparison.labels) > 2:
        missing_note += f" Δ is {comparison.labels[-1]} − {comparison.labels[0]}."
    if not comparison.differences:
        return Span(
            f"{result.feature} has one value here: nothing to compare.{missing_note}", "muted"
        )
    if reason := comparison.differences["accuracy"].get_undefined_reason():
        return Span(f"Not tested: {reason}.{missing_note}", "muted")
    end_matrices = comparison.matrices[-1], comparison.matrices[0]
    if detect_simpson_reversal(*end_matrices):
        return Span(
            f"Simpson's paradox: accuracy moves against recall as prevalence changes."
            f"{missing_note}",
            "worse",
        )
    if names := [
        result.legend.labels[index]
        for index in np.flatnonzero(detect_prevalence_effect(*end_matrices))
    ]:
        return Span(
            f"Dice of {format_truncated_list(names, 2)} differs only by prevalence.{missing_note}",
            "worse",
        )
    if all(
        np.isnan(comparison.differences[score].low).all()
        for score in comparison.significant_changes
    ):
        return Span(f"Not tested: every class has too few blocks.{missing_note}", "muted")
    blocks = float(comparison.differences["accuracy"].blocks)
    return Span(
        f"±95%, {blocks:.0f} effective blocks. Coloured if significant (p < 0.05, corrected)."
        f"{missing_note}",
        "muted",
    )
