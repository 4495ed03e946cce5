"""Corrections of the current model without retraining: sliders, and cross-validated suggestions."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import param

from explorer.analysis.improvement.comparison import ModelComparison
from explorer.analysis.improvement.corrections.counting import compute_corrected_matrix
from explorer.analysis.improvement.corrections.definition import (
    METHOD_TITLES,
    Correction,
    DerivedModel,
    get_class_planes,
    get_unavailable_reason,
    list_available_methods,
)
from explorer.analysis.improvement.corrections.suggestions import (
    SuggestionReport,
    suggest_corrections,
)
from explorer.analysis.improvement.corrections.sweeps import THRESHOLDS, WEIGHTS
from explorer.analysis.reporting import format_estimate
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_score
from explorer.core.legend import Legend
from explorer.dataset import Dataset
from explorer.engine.query_engine import QueryEngine
from explorer.plotting.matrix import plot_matrix
from explorer.plotting.reports.comparison import has_unpredicted, plot_matrix_difference
from explorer.state import State, StateSnapshot
from explorer.stats.metrics import compute_dice, compute_mean_dice
from explorer.views.base import GridPosition, View
from explorer.views.content import Content, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Button, Choice, Control, Entry, Number

_MAX_WINDOW_SIZE = 15
_MAX_OBJECT_SIZE = 256
_MAX_AUTOMATIC_SAMPLES = 10_000_000
"""With more, suggestions take long enough that the user must ask for them."""
_DEFAULT_MATRIX_SIZE = (260, 170)
_ROW, _HEIGHT = 9, 350


@dataclass(frozen=True)
class CorrectionPreview:
    correction: Correction
    original: np.ndarray
    corrected: np.ndarray
    snapshot: StateSnapshot


class _CorrectionView(View):
    app_only = True
    unavailable_reason = "each image has one label, and no class probabilities"

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(source.schema.spatial or source.schema.prob for source in data.sources)


class Corrections(_CorrectionView):
    slug = "corrections"
    title = "Try a correction"
    hint = "Move a slider"
    positions = (GridPosition("Compare", _ROW, 0, weight=70, height=_HEIGHT),)
    depends_on_size = True
    unshared_params = ("weight_step",)

    class_weights = param.Parameter((), doc="(class code, weight) pairs.")
    weighted_class = param.Integer(None, doc="Code of the class that the weight slider sets.")
    weight_step = param.Number(None, doc="Setting it gives that class this entry of `WEIGHTS`.")
    score_threshold = param.Number(None, bounds=(0, 1), inclusive_bounds=(False, False))
    majority_window_size = param.Number(1, bounds=(1, _MAX_WINDOW_SIZE))
    min_object_size = param.Number(1, bounds=(1, _MAX_OBJECT_SIZE))
    model_name = param.String("", doc="Name under which the result is kept; empty for a default.")

    def __init__(self, state: State, **settings: Any) -> None:
        super().__init__(state, **settings)
        self.param.watch(self._set_weight, "weight_step", onlychanged=False)

    @classmethod
    def validate_setting(cls, name: str, value: Any, snapshot: StateSnapshot) -> None:
        super().validate_setting(name, value, snapshot)
        if name == "class_weights":
            Correction(value)

    def _set_weight(self, event: param.parameterized.Event) -> None:
        code = self._get_weighted_class(self.state.get_snapshot().engine)
        weights = dict(self.class_weights) | {code: WEIGHTS[round(event.new)]}
        pairs = tuple(pair for pair in weights.items() if pair[1] != 1)
        self.param.update(weighted_class=code, class_weights=pairs)

    def _get_weighted_class(self, engine: QueryEngine) -> int | None:
        """Return `weighted_class`, or by default the class with the lowest Dice."""
        if "class_weights" not in list_available_methods(engine):
            return None
        planes = get_class_planes(engine)
        if self.weighted_class in planes:
            return self.weighted_class
        scores = np.nan_to_num(compute_dice(engine.count_matrix()), nan=1)
        return min(planes, key=lambda code: scores[engine.legend.codes.index(code)])

    def _get_correction(self, engine: QueryEngine) -> Correction:
        """Return the sliders' steps, without those that are off or that the model disallows."""
        planes, threshold = get_class_planes(engine), self.score_threshold
        window_size, object_size = int(self.majority_window_size) | 1, int(self.min_object_size)
        steps: dict[str, Any] = {
            "class_weights": tuple(pair for pair in self.class_weights if pair[0] in planes),
            "score_threshold": threshold and round(threshold, 6),
            "majority_window_size": window_size if window_size > 1 else None,
            "min_object_size": object_size if object_size > 1 else None,
        }
        return Correction(**{method: steps[method] for method in list_available_methods(engine)})

    def compute(self, snapshot: StateSnapshot) -> CorrectionPreview:
        engine, scope = snapshot.engine, snapshot.scope
        if not list_available_methods(engine):
            reason = get_unavailable_reason(engine, "class_weights")
            raise UnavailableError(f"No correction applies to {engine.name}: {reason}.")
        correction, code = self._get_correction(engine), self._get_weighted_class(engine)
        corrected = compute_corrected_matrix(engine, scope, correction, code)
        return CorrectionPreview(correction, engine.count_matrix(scope), corrected, snapshot)

    def draw(self, result: CorrectionPreview) -> Content:
        legend, engine = result.snapshot.legend, result.snapshot.engine
        matrices = {"corrected": result.corrected, "original": result.original}
        comparison = ModelComparison(
            "corrected", "original", legend, engine.schema.unit, matrices, {}, {}, {}, "", ()
        )
        matrix = plot_matrix(
            result.corrected,
            legend,
            show_unpredicted=has_unpredicted(comparison),
            size=self.sizes.get("corrected", _DEFAULT_MATRIX_SIZE),
        )
        size = self.sizes.get("change", _DEFAULT_MATRIX_SIZE)
        difference = plot_matrix_difference(comparison, size=size)
        note = " These scores are in sample, so they overstate the gain of tuned settings."
        description = f"{engine.name}: {result.correction.describe(legend)}."
        return [
            [
                Plot("corrected", matrix, title="Corrected", weight=5),
                Plot("change", difference, title="Corrected − original", weight=5),
                _build_dice_table(result, legend),
            ],
            TextBlock([[description, Span(note, "muted")]]),
        ]

    def get_controls(
        self, snapshot: StateSnapshot, result: CorrectionPreview | None
    ) -> list[Control]:
        engine, controls = snapshot.engine, list[Control]()
        methods, correction = list_available_methods(engine), self._get_correction(engine)
        if (code := self._get_weighted_class(engine)) is not None:
            labels = {code: snapshot.legend.label(code) for code in get_class_planes(engine)}
            weight = dict(correction.class_weights).get(code, 1)
            step = int(abs(np.log(WEIGHTS) - np.log(weight)).argmin())
            controls += [
                Choice("weighted_class", "Weight of", labels, code),
                Number("weight_step", f"× {weight:g}", step, 0, len(WEIGHTS) - 1, slider=True),
            ]
        if "score_threshold" in methods:
            value, limits = correction.score_threshold or 0.5, (THRESHOLDS[-1], THRESHOLDS[0])
            label = f"Threshold {value:g}"
            controls.append(Number("score_threshold", label, value, *limits, 0.01, slider=True))
        if "majority_window_size" in methods:
            side, size = correction.majority_window_size or 1, correction.min_object_size or 1
            label = f"Majority {side} × {side}" if side > 1 else "Majority off"
            controls.append(
                Number("majority_window_size", label, side, 1, _MAX_WINDOW_SIZE, 2, slider=True)
            )
            label = f"Min. object {size} px" if size > 1 else "Min. object off"
            controls.append(
                Number("min_object_size", label, size, 1, _MAX_OBJECT_SIZE, slider=True)
            )
        is_changed = bool(correction.methods)
        controls += [
            Button("Reset", "reset", is_changed),
            Entry("model_name", "", self.model_name, _create_default_name(snapshot)),
            Button("Keep as model", "keep", is_changed, "Add it to this browser tab and its link"),
        ]
        if any(model.name == engine.name for model in self.state.derived_models):
            controls.append(Button("Remove model", "remove", title=f"Remove {engine.name}"))
        return controls

    def on_action(self, action: str) -> None:
        state, snapshot = self.state, self.state.get_snapshot()
        if action == "keep":
            name = self.model_name.strip() or _create_default_name(snapshot)
            model = DerivedModel(name, snapshot.model, self._get_correction(snapshot.engine))
            state.derived_models = (*state.derived_models, model)
            self.param.update(_to_settings(Correction()), model_name="")
            state.update_view_settings("compare", {"against": model.source_model})
            state.model = name
        elif action == "remove":
            for model in state.derived_models:
                if model.name == snapshot.model:
                    state.derived_models = tuple(m for m in state.derived_models if m != model)
                    state.model = model.source_model
        elif action == "reset":
            self.param.update(_to_settings(Correction()))


class SuggestedCorrections(_CorrectionView):
    slug = "suggested_corrections"
    title = "Suggested corrections"
    hint = "Click a row to try it"
    positions = (GridPosition("Compare", _ROW, 1, weight=30, height=_HEIGHT),)
    follows_selection = False

    is_requested = param.Boolean(False, doc="Whether to compute them even for a large dataset.")

    def compute(self, snapshot: StateSnapshot) -> SuggestionReport:
        engine = snapshot.engine
        if not self._is_enabled(engine):
            raise UnavailableError("Suggestions take a pass over all the data. Click Suggest.")
        return engine.result_cache.get_or_compute(
            "suggestions", lambda: suggest_corrections(engine)
        )

    def _is_enabled(self, engine: QueryEngine) -> bool:
        return self.is_requested or engine.label_counts.evaluated.sum() <= _MAX_AUTOMATIC_SAMPLES

    def draw(self, result: SuggestionReport) -> Content:
        rows: list[list[Text]] = [
            [
                item.correction.describe(result.legend)
                if item.correction.methods
                else f"{METHOD_TITLES[item.method]}: no change",
                Span(
                    format_estimate(item.gain, "+.3f"), "better" if item.is_significant else "muted"
                ),
            ]
            for item in result.suggestions
        ]
        actions = [f"apply:{index}" for index in range(len(rows))]
        return [
            Table(("Correction", "Δ mean Dice"), rows, actions=actions),
            TextBlock([[result.format_summary(), Span(f" {result.format_note()}", "muted")]]),
        ]

    def get_controls(self, snapshot: StateSnapshot, result: object) -> list[Control]:
        return [] if self._is_enabled(snapshot.engine) else [Button("Suggest", "suggest")]

    def on_action(self, action: str) -> None:
        command, _, index = action.partition(":")
        if command == "suggest":
            self.is_requested = True
        elif command == "apply" and self.result:
            correction = self.result.suggestions[int(index)].correction
            self.state.update_view_settings(Corrections.slug, _to_settings(correction))


def _to_settings(correction: Correction) -> dict[str, Any]:
    """Return the Params of `Corrections` that show `correction`."""
    settings = {
        method: getattr(correction, method) or Corrections.param[method].default
        for method in METHOD_TITLES
    }
    if weights := correction.class_weights:
        settings["weighted_class"] = max(weights, key=lambda pair: abs(np.log(pair[1])))[0]
    return settings


def _create_default_name(snapshot: StateSnapshot) -> str:
    stem, models = f"{snapshot.model[:80]} corrected", snapshot.data.models
    names = (f"{stem} {number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in models)


def _build_dice_table(result: CorrectionPreview, legend: Legend) -> Table:
    labels = [Span("Mean", "strong")]
    labels += [Span(text, swatch=c) for text, c in zip(legend.labels, legend.colours, strict=True)]
    before, after = (
        np.append(compute_mean_dice(matrix), compute_dice(matrix))
        for matrix in (result.original, result.corrected)
    )
    changes = np.nan_to_num(after - before).round(3)
    rows: list[list[Text]] = [
        [label, format_score(score), f"{change:+.3f}".replace("-", "−") if change else ""]
        for label, score, change in zip(labels, after, changes, strict=True)
    ]
    return Table(("Class", "Dice", "Change"), rows, weight=4)
