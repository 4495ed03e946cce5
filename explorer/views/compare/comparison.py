"""A paired comparison of the current model (A) with another (B)."""

from dataclasses import dataclass

import numpy as np
import param

from explorer.analysis.improvement.common_samples import get_comparison_feature_name
from explorer.analysis.improvement.comparison import (
    OUTCOME_TITLES,
    ModelComparison,
    compare_models,
)
from explorer.analysis.spatial.blocks import is_single_tile_block
from explorer.core.errors import UnavailableError
from explorer.core.formatting import SCORE_NAMES, format_truncated_list
from explorer.core.legend import Legend
from explorer.core.selection import MembershipPredicate, Selection
from explorer.engine.plan import PAIR_NAMES
from explorer.plotting.matrix import plot_matrix
from explorer.plotting.reports.comparison import (
    has_unpredicted,
    plot_matrix_difference,
    plot_score_differences,
)
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.matrices import toggle_cells
from explorer.views.common.reports import ModelsView, is_focus, toggle_focus
from explorer.views.content import Content, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Button, Choice, Control

_MODEL_LETTERS = {"first": "A", "second": "B"}
_OUTCOMES = {name: OUTCOME_TITLES[name] for name in ("fixed", "broken", "both_wrong")}
_DEFAULT_MATRIX_SIZE = (340, 160)


@dataclass(frozen=True)
class ComparisonResult:
    comparison: ModelComparison
    snapshot: StateSnapshot

    @property
    def legend(self) -> Legend:
        return self.snapshot.legend

    def build_outcome_selection(self, outcome: str, row: int | None) -> Selection:
        """Select `outcome` in the true class at index `row`, or in all classes if that is None."""
        clause = MembershipPredicate.from_values(self.comparison.feature, outcome)
        if row is None:
            return Selection((clause,))
        return Selection((MembershipPredicate.from_values("truth", self.legend.codes[row]), clause))

    def build_cell_selection(self, row: int, column: int) -> Selection:
        """Select a cell of the second model's matrix."""
        engine, codes = self.snapshot.engine, self.legend.codes
        other_engine = engine.other_engines[self.comparison.second]
        pred_name = get_comparison_feature_name(engine, "pred", other_engine)
        return Selection(
            (
                MembershipPredicate.from_values("truth", codes[row]),
                MembershipPredicate.from_values(pred_name, codes[column]),
            )
        )

    def get_selected_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask of the selected cells of each model's matrix."""
        focus = self.snapshot.focus
        cells = self.snapshot.engine.get_selected_cells(focus)
        second = np.zeros_like(cells)
        for row, column in np.argwhere(cells[:, :-1]) if len(focus) == 2 else ():
            second[row, column] = is_focus(self.snapshot, self.build_cell_selection(row, column))
        return cells & (len(focus.select_clauses(*PAIR_NAMES)) == len(focus)), second


class Comparison(ModelsView):
    slug = "compare"
    title = "Two models"
    hint = "Click a cell or a count to select it"
    positions = (GridPosition("Compare", 0, 0, height=580),)
    depends_on_size = True

    against = param.String(None)
    score = param.Selector(objects=list(SCORE_NAMES))

    def compute(self, snapshot: StateSnapshot) -> ComparisonResult:
        engine, scope = snapshot.engine, snapshot.scope
        if not (other_engines := engine.other_engines):
            raise UnavailableError("There is only one usable model.")
        other_engine = other_engines.get(self.against) or next(iter(other_engines.values()))
        comparison = engine.result_cache.get_or_compute(
            ("compare", other_engine, scope), lambda: compare_models(engine, other_engine, scope)
        )
        return ComparisonResult(comparison, snapshot)

    def draw(self, result: ComparisonResult) -> Content:
        comparison, legend, matrices = result.comparison, result.legend, []
        for (name, letter), (model, counts), cells in zip(
            _MODEL_LETTERS.items(),
            comparison.matrices.items(),
            result.get_selected_cells(),
            strict=True,
        ):
            element = plot_matrix(
                counts,
                legend,
                selected_cells=cells if cells.any() else None,
                show_unpredicted=has_unpredicted(comparison),
                size=self.sizes.get(name, _DEFAULT_MATRIX_SIZE),
            )
            matrices.append(Plot(name, element, title=f"{letter}: {model}", tap=True, weight=5))
        size = self.sizes.get("difference", _DEFAULT_MATRIX_SIZE)
        element = plot_matrix_difference(comparison, legend=legend, size=size)
        matrices.append(Plot("difference", element, title="Difference (A − B)", weight=5))

        height = self.sizes.get("changes", (0, 130))[1]
        element = plot_score_differences(comparison, self.score, legend=legend, height=height)
        sentences = [
            Span(sentence, "muted" if sentence in comparison.notes else "plain")
            for sentence in comparison.format_sentences()
        ]
        if is_single_tile_block(result.snapshot.engine):
            sentences[1:1] = _describe_single_tile(result, self.score)
        table, text = _build_outcome_table(result), TextBlock(sentences, weight=4)
        return [matrices, [Plot("changes", element, weight=4), table, text]]

    def get_controls(
        self, snapshot: StateSnapshot, result: ComparisonResult | None
    ) -> list[Control]:
        models = {name: name for name in snapshot.engine.other_engines}
        second_model = result.comparison.second if result else self.against
        return [
            Choice("against", "Against", models, second_model),
            Choice("score", "", SCORE_NAMES, self.score, buttons=True),
            Button("Show in gallery", "gallery", enabled=bool(snapshot.focus)),
        ]

    def on_action(self, action: str) -> None:
        outcome, _, row = action.partition(":")
        if action == "gallery":
            self.state.tab = "Explore"
        elif self.result and outcome in _OUTCOMES:
            focus = self.result.build_outcome_selection(outcome, int(row) if row else None)
            toggle_focus(self.state, focus)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        class_count, row, column = len(self.result.legend), round(y), round(x)
        if plot_name == "first":
            toggle_cells(self.state, x, y, is_additive)
        elif 0 <= row < class_count and 0 <= column < class_count:
            toggle_focus(self.state, self.result.build_cell_selection(row, column))


def _describe_single_tile(result: ComparisonResult, metric: str) -> list[Span]:
    """State which model scores higher in each class, since one tile allows no significance test."""
    comparison, labels = result.comparison, result.legend.labels
    differences = comparison.differences[metric].value.round(3)
    sentences = []
    for model, gains in ((comparison.first, differences), (comparison.second, -differences)):
        order = np.argsort(-gains)
        if classes := [f"{labels[row]} (+{gains[row]:.3f})" for row in order if gains[row] > 0]:
            text = f"the higher {SCORE_NAMES[metric]} in {format_truncated_list(classes)}"
            sentences.append(Span(f"On this one tile, {model} has {text}."))
    return sentences


def _build_outcome_table(result: ComparisonResult) -> Table:
    comparison, legend = result.comparison, result.legend

    def create_link(outcome: str, row: int | None) -> Span:
        counts = comparison.outcomes[outcome]
        count = counts.sum() if row is None else counts[row]
        is_selected = is_focus(result.snapshot, result.build_outcome_selection(outcome, row))
        action = f"{outcome}:{'' if row is None else row}"
        return Span(f"{count:,}", "highlight" if is_selected else "plain", action=action)

    rows: list[list[Text]] = [
        [Span("All", "strong"), *(create_link(name, None) for name in _OUTCOMES)]
    ]
    for row, (label, colour) in enumerate(zip(legend.labels, legend.colours, strict=True)):
        rows.append([Span(label, swatch=colour), *(create_link(name, row) for name in _OUTCOMES)])
    title = f"Errors that {comparison.first} corrects and introduces"
    return Table(("Truth", *_OUTCOMES.values()), rows, title=title, weight=4)
