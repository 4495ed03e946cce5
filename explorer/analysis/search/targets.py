"""The scores that a search compares inside and outside a condition.

Each is a ratio of sums over one class's samples, so they share the correction and the pruning.
"""

from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.improvement.common_samples import (
    format_exclusion_notes,
    get_baseline_engine,
    get_comparison_feature_name,
    select_common_samples,
)
from explorer.analysis.improvement.model_scores import score_models
from explorer.analysis.reporting import format_names
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.feature import Feature
from explorer.core.formatting import format_percent, format_percentage_points
from explorer.core.selection import MembershipPredicate, Selection, SelectionLike
from explorer.features.agreement import COMPARISON_OUTCOMES
from explorer.stats.contrast import RecallCounts, compute_change_contrast, compute_recall_contrast

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

SYMPTOM_FAMILIES = ("Model", "Class probabilities")
"""Low confidence accompanies errors of any cause, so adjusting for it would mask every cause."""


class SearchTarget:
    """Recall: the fraction of a true class's samples that is correct."""

    name = score_name = "recall"
    effect = "lower recall"
    class_feature, outcome_feature, outcome_level_count = "truth", "correct", 2
    population = Selection()
    """The samples that have an outcome."""
    highlight = Selection()
    """The clauses that a finding's selection has besides its class and its condition."""
    max_score_inside = np.inf
    """A condition can be a finding only if the score inside it is below this."""
    absence_reason, bias_reason = "not labelled here", ""
    compute_contrast = staticmethod(compute_recall_contrast)

    def convert_outcomes(self, counts: np.ndarray) -> RecallCounts:
        """Convert `counts`, whose last axis is `outcome_feature`, to the terms of the ratio."""
        return RecallCounts(counts[..., 1], counts[..., 0] + counts[..., 1])

    def is_biased_by(self, feature: Feature) -> bool:
        """Return whether `feature` is associated with the score by construction."""
        return False

    def format_comparison(
        self, class_name: str, condition: str, scores: tuple[float, float], digits: int
    ) -> str:
        """Describe `scores`, which are those inside and outside `condition`."""
        inside, outside = (format_percent(score, digits) for score in scores)
        score = f"{class_name} {self.score_name}"
        return f"{score} is {inside} where {condition} and {outside} elsewhere"

    def format_notes(self, engine: QueryEngine, where: SelectionLike) -> list[str]:
        return []


class _PrecisionTarget(SearchTarget):
    """Precision: the fraction of a predicted class's samples that is correct."""

    name = score_name = "precision"
    effect, class_feature, absence_reason = "lower precision", "pred", "never predicted here"
    bias_reason = "at a false positive, it describes an object of another class"

    def is_biased_by(self, feature: Feature) -> bool:
        return feature.name in ("object_size", "boundary_distance")


class _RegressionTarget(SearchTarget):
    """The change in recall from a baseline model: corrected minus introduced errors, per sample.

    Introduced errors alone would not do: two equally good models disagree most where both are weak.
    """

    name, score_name = "regression", "change in recall"
    outcome_level_count, max_score_inside = len(COMPARISON_OUTCOMES), 0
    bias_reason = "it is an output of the model, so it favours one side of the comparison"
    compute_contrast = staticmethod(compute_change_contrast)

    def __init__(self, engine: QueryEngine, baseline: QueryEngine) -> None:
        self._model_name, self._baseline = engine.name, baseline
        self.effect = f"a loss of recall from {baseline.name}"
        self.outcome_feature = get_comparison_feature_name(engine, "versus", baseline)
        self.population = select_common_samples(engine, [baseline])
        is_broken = MembershipPredicate.from_values(self.outcome_feature, "broken")
        self.highlight = Selection((is_broken,))

    def convert_outcomes(self, counts: np.ndarray) -> RecallCounts:
        fixed, broken = (counts[..., COMPARISON_OUTCOMES.index(n)] for n in ("fixed", "broken"))
        return RecallCounts(fixed - broken, counts.sum(axis=-1))

    def is_biased_by(self, feature: Feature) -> bool:
        return feature.family in SYMPTOM_FAMILIES

    def format_comparison(
        self, class_name: str, condition: str, scores: tuple[float, float], digits: int
    ) -> str:
        inside, outside = (format_percentage_points(score, digits) for score in scores)
        model, baseline = self._model_name, self._baseline.name
        subject = (
            f"{model} loses {class_name} that {baseline} found"
            if scores[0] < 0
            else f"{model} loses no {class_name} recall against {baseline}"
        )
        change = f"recall changes by {inside} points there and {outside} elsewhere"
        return f"{subject} where {condition}: {change}"

    def format_notes(self, engine: QueryEngine, where: SelectionLike) -> list[str]:
        """Name the classes with lower overall recall, since a uniform loss has no condition."""
        baseline = self._baseline
        table = score_models(engine, baseline.name, "recall", where, [baseline])
        is_lower = table.verdicts[table.models.index(engine.name)] < 0
        notes = list(format_exclusion_notes(engine, [baseline]))
        if names := format_names(np.array(engine.legend.labels)[is_lower]):
            notes.insert(0, f"Overall recall is significantly lower for {names}.")
        return notes


RECALL_TARGET = SearchTarget()
_SINGLE_MODEL_TARGETS = {target.name: target for target in (RECALL_TARGET, _PrecisionTarget())}


def create_search_target(engine: QueryEngine, name: str, baseline: str | None) -> SearchTarget:
    """Return the target `name`. Only "regression" takes a `baseline`, and it requires one."""
    if name == "regression":
        if baseline is None:
            raise InputError("The target 'regression' requires a baseline: another model's name.")
        return _RegressionTarget(engine, get_baseline_engine(engine, baseline))
    if name not in _SINGLE_MODEL_TARGETS:
        names = [*_SINGLE_MODEL_TARGETS, "regression"]
        raise InputError(format_unknown_name("target", name, names))
    if baseline is not None:
        raise InputError(f"The baseline {baseline!r} needs the target 'regression', got {name!r}.")
    return _SINGLE_MODEL_TARGETS[name]
