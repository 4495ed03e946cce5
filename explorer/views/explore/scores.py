"""Scores of the scope with their intervals, and a summary in words."""

from dataclasses import dataclass

import numpy as np
import param

from explorer.analysis.accuracy.background import format_background_bias
from explorer.analysis.accuracy.confusion import ConfusionMatrix, compute_confusion_matrix
from explorer.analysis.accuracy.matrix_summary import MatrixSummary, count_errors, summarize_matrix
from explorer.analysis.spatial.blocks import get_resampling_blocks, is_single_tile_block
from explorer.core.formatting import (
    SCORE_NAMES,
    format_count,
    format_percent,
    format_score,
    format_truncated_list,
)
from explorer.core.legend import UNPREDICTED, Legend
from explorer.core.selection import MembershipPredicate, Selection, Value
from explorer.dataset import Dataset
from explorer.engine.plan import PAIR_NAMES
from explorer.plotting.scores import plot_scores
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.maps.base import has_map
from explorer.views.common.matrices import toggle_cells
from explorer.views.content import Content, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Choice, Control

_FEW_CLASSES, _MANY_CLASSES = 5, 12
# In pixels. The bars and the summary share `_SHORT_WINDOW_HEIGHT` in a short window.
_SHORT_WINDOW_HEIGHT, _MIN_BAR_HEIGHT, _AXIS_HEIGHT, _LINE_HEIGHT = 226, 12, 34, 17


@dataclass(frozen=True)
class ScoresResult:
    confusion: ConfusionMatrix
    summary: MatrixSummary
    legend: Legend
    where: Selection
    block_description: str
    is_single_block: bool


class Scores(View):
    slug = "scores"
    title = "Scores"
    hint = "95% intervals"
    positions = (GridPosition("Explore", 0, 1, weight=25, height=320),)
    depends_on_size = True

    measure = param.Selector(objects=list(SCORE_NAMES))

    def compute(self, snapshot: StateSnapshot) -> ScoresResult:
        engine, scope = snapshot.engine, snapshot.scope
        confusion, summary = engine.result_cache.get_or_compute(
            ("scores", scope),
            lambda: (compute_confusion_matrix(engine, scope), summarize_matrix(engine, scope)),
        )
        # The Accuracy tab shows the whole description.
        blocks = get_resampling_blocks(engine).description.partition(", ")[0]
        return ScoresResult(
            confusion,
            summary,
            snapshot.legend,
            snapshot.where,
            blocks,
            is_single_tile_block(engine),
        )

    def draw(self, result: ScoresResult) -> Content:
        overall_scores = [
            _format_overall_score("Accuracy", result.confusion, "accuracy"),
            _format_overall_score("Mean Dice", result.confusion, "mean_dice"),
        ]
        class_count = len(result.legend)
        # Each bar is labelled with its value, so the x axis can give way to more bars.
        has_axis = class_count <= _FEW_CLASSES or self.is_export
        element = plot_scores(
            result.confusion,
            self.measure,
            legend=result.legend,
            size=self.sizes.get("scores", (200, 130)),
            xlabel="",
            xaxis="bottom" if has_axis else None,
        )
        text_height = _SHORT_WINDOW_HEIGHT - _MIN_BAR_HEIGHT * class_count - _AXIS_HEIGHT * has_axis
        summary = TextBlock(
            _format_summary(result),
            lines=5 if class_count > _MANY_CLASSES else None,
            max_lines_in_short_window=max(text_height // _LINE_HEIGHT, 4),
        )
        return [TextBlock(overall_scores, lines=2), Plot("scores", element, tap=True), summary]

    def get_controls(self, snapshot: StateSnapshot, result: ScoresResult | None) -> list[Control]:
        return [Choice("measure", "", SCORE_NAMES, self.measure)]

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        toggle_cells(self.state, -1, y, is_additive)


class MapScores(Scores):
    """Not a second position of `Scores`, which would give a Map tab to data without a map."""

    slug = "map_scores"
    hint = "Of the scope"
    positions = (GridPosition("Map", 0, 1, weight=21, height=560),)
    app_only = True

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return has_map(data)

    def draw(self, result: ScoresResult) -> Content:
        matrix, legend = result.confusion.matrix, result.legend
        true_positives = np.diagonal(matrix)
        false_negatives = matrix.sum(axis=1) - true_positives
        false_positives = matrix.sum(axis=0)[: len(legend)] - true_positives
        columns = legend.labels, legend.colours, false_positives, false_negatives
        rows: list[list[Text]] = [
            [Span(label, swatch=colour), *(f"{count:,}" for count in counts)]
            for label, colour, *counts in zip(*columns, strict=True)
        ]
        return [*super().draw(result), Table(["Class", "False pos.", "False neg."], rows)]


def _format_overall_score(title: str, confusion: ConfusionMatrix, name: str) -> Text:
    estimate = confusion.intervals[name]
    bounds = (
        "" if estimate.get_undefined_reason() else f" {estimate.low:.3f} to {estimate.high:.3f}"
    )
    return [f"{title} ", Span(format_score(float(estimate.value)), "strong"), Span(bounds, "muted")]


def _format_summary(result: ScoresResult) -> list[Text]:
    summary, confusion, labels = result.summary, result.confusion, result.legend.labels
    if summary.best_class is None or summary.worst_class is None:
        return ["Nothing is in scope."]
    dice = confusion.compute_score("dice")
    ranking = f"Dice is highest for {labels[summary.best_class]} ({dice[summary.best_class]:.2f})"
    if dice[summary.worst_class] < dice[summary.best_class]:
        ranking += (
            f" and lowest for {labels[summary.worst_class]} ({dice[summary.worst_class]:.2f})"
        )
    overall = confusion.intervals["accuracy"]
    method = f"Resampled: {result.block_description}; {overall.blocks:.0f} effective blocks."
    caveat = (
        f"No intervals: {overall.get_undefined_reason()}."
        if overall.get_undefined_reason()
        else method
    )
    if result.is_single_block:
        caveat = "No intervals: one tile is too few. See Findings."
    if summary.rare_classes:
        rare_names = format_truncated_list([labels[index] for index in summary.rare_classes], 2)
        caveat = f"Too rare here to rank: {rare_names}. {caveat}"
    conclusion, evidence = format_background_bias(
        summary.background, result.legend, summary.relative_bias
    )
    if confusion.matrix[:, -1].any():
        evidence += ", excluding unpredicted samples"
    return [
        [Span(f"{conclusion}:", "strong"), f" {evidence}."],
        [f"{ranking}. ", *_format_confusions(result), _format_over_prediction(result)],
        Span(caveat, "muted"),
    ]


def _format_confusions(result: ScoresResult) -> list[str | Span]:
    matrix, legend = result.confusion.weighted_matrix, result.legend
    codes: list[Value] = [*legend.codes, UNPREDICTED]
    spans: list[str | Span] = []
    for row, column in result.summary.confusions:
        cell = (
            MembershipPredicate.from_values("truth", codes[row]),
            MembershipPredicate.from_values("pred", codes[column]),
        )
        link = Span(
            f"{format_percent(matrix[row, column] / matrix[row].sum())} of {legend.labels[row]}",
            action=f"where:{result.where.replace_clauses(PAIR_NAMES, *cell)}",
        )
        outcome = f"predicted as {legend.labels[column]}" if column < len(legend) else "unpredicted"
        # One span with its punctuation, so that a figure does not wrap between them.
        ending = ". " if (row, column) == result.summary.confusions[-1] else ", and "
        spans += [link, f" is {outcome}{ending}"]
    if spans:
        return spans
    return ["There are no errors. "] if np.trace(matrix) == matrix.sum() else []


def _format_over_prediction(result: ScoresResult) -> str:
    summary, labels = result.summary, result.legend.labels
    if summary.top_false_positive_class is None:
        return ""
    text = (
        f"{format_percent(summary.top_false_positive_fraction)} of "
        f"{format_count(count_errors(result.confusion.matrix), 'error')} are predicted as "
        f"{labels[summary.top_false_positive_class]}"
    )
    index = summary.over_predicted_class
    # The background class has its own sentence.
    if index is None or index == summary.background.index:
        return f"{text}."
    bias = summary.relative_bias[index]
    if np.isnan(bias.value):
        return f"{text}; {labels[index]} is predicted but has no support."
    caveat = "" if bias.significant or bias.get_undefined_reason() else " (not significant)"
    return (
        f"{text}; {labels[index]} is over-predicted by {format_percent(float(bias.value))} of its "
        f"support{caveat}."
    )
