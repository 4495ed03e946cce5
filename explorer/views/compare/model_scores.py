"""One score of every model and class, with the significant changes from a baseline."""

from dataclasses import dataclass

import numpy as np
import param

from explorer.analysis.improvement.model_scores import (
    ModelScores,
    score_models,
    select_changed_samples,
)
from explorer.core.formatting import SCORE_NAMES
from explorer.core.legend import Legend
from explorer.plotting.reports.model_scores import plot_model_scores, plot_score_curves
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.reports import ModelsView, build_footnote, is_focus, toggle_focus
from explorer.views.content import Content, Plot
from explorer.views.controls import Choice, Control, Toggle

_DEFAULT_SIZE = (600, 150)


@dataclass(frozen=True)
class ModelScoresResult:
    scores: ModelScores
    legend: Legend
    selected_cells: np.ndarray
    """Shape (classes, models)."""


class ModelScoresView(ModelsView):
    slug = "model_scores"
    title = "Models by class"
    hint = "Click a score to select the samples that changed"
    positions = (GridPosition("Compare", -1, 0, height=270),)
    depends_on_size = True

    baseline = param.String(None, doc="None for the dataset's first model.")
    score = param.Selector(objects=list(SCORE_NAMES))
    curves = param.Boolean(False)

    def _get_baseline(self, snapshot: StateSnapshot) -> str:
        models = snapshot.data.models
        return self.baseline if self.baseline in models else models[0]

    def compute(self, snapshot: StateSnapshot) -> ModelScoresResult:
        baseline, scope, metric = self._get_baseline(snapshot), snapshot.scope, self.score
        # A click changes the current model, which must not change the blocks. A scope, however,
        # may name features that only the current model has.
        engine = snapshot.engine if scope else snapshot.data.model(baseline)
        scores = engine.result_cache.get_or_compute(
            ("model scores", baseline, metric, scope),
            lambda: score_models(engine, baseline, metric, scope),
        )
        is_selected = np.zeros(scores.estimates.value.T.shape, bool)
        if snapshot.focus and snapshot.model != baseline:
            is_selected[:, scores.models.index(snapshot.model)] = [
                _is_cell_selected(snapshot, scores, code) for code in scores.legend.codes
            ]
        return ModelScoresResult(scores, snapshot.legend, is_selected)

    def draw(self, result: ModelScoresResult) -> Content:
        scores, legend = result.scores, result.legend
        size = self.sizes.get("scores", _DEFAULT_SIZE)
        table = plot_model_scores(
            scores, legend=legend, selected_cells=result.selected_cells, size=size
        )
        plots = [Plot("scores", table, tap=True, weight=3)]
        if self.curves:
            width = self.sizes.get("curves", _DEFAULT_SIZE)[0]
            curves = plot_score_curves(scores, legend=legend, width=width)
            plots.append(Plot("curves", curves, tap=True, weight=2))
        return [plots, build_footnote(scores.format_sentences(), scores.notes)]

    def get_controls(
        self, snapshot: StateSnapshot, result: ModelScoresResult | None
    ) -> list[Control]:
        models = {name: name for name in (result.scores if result else snapshot.data).models}
        return [
            Choice("baseline", "Baseline", models, self._get_baseline(snapshot)),
            Choice("score", "", SCORE_NAMES, self.score, buttons=True),
            Toggle("curves", "Curves", self.curves),
        ]

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        scores, model_index, class_index = self.result.scores, round(x), round(y)
        if not 0 <= model_index < len(scores.models):
            return
        if plot_name == "curves":
            distances = abs(scores.estimates.value[model_index] - y)
            class_index = int(np.nan_to_num(distances, nan=np.inf).argmin())
        if not 0 <= class_index < len(scores.legend):
            return
        model, state = scores.models[model_index], self.state
        if model == scores.baseline:
            state.message = f"{model} is the baseline. Click another model to select its changes."
            return
        if model != state.model:
            # Otherwise the same clauses would be deselected, although the model is another.
            state.set_selection(state.get_snapshot().scope, final=False)
            state.model = model
        code = scores.legend.codes[class_index]
        toggle_focus(state, select_changed_samples(state.get_snapshot().engine, scores, code))
        for slug in ("compare", "tile"):
            state.update_view_settings(slug, {"against": scores.baseline})


def _is_cell_selected(snapshot: StateSnapshot, scores: ModelScores, code: int) -> bool:
    selection = select_changed_samples(snapshot.engine, scores, code)
    # Resolving a name registers its feature, so compare the names first.
    return selection.names == snapshot.focus.names and is_focus(snapshot, selection)
