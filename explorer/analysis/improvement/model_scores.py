"""One score of every model and class, with its change from a baseline model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis import reporting
from explorer.analysis.accuracy.intervals import estimate_score_differences, estimate_scores
from explorer.analysis.improvement.common_samples import (
    build_metric_mask,
    count_common_classes,
    format_exclusion_notes,
    get_baseline_engine,
    get_comparison_feature_name,
)
from explorer.analysis.reporting import BaseReport, ReportTable, format_names
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.files import get_natural_sort_key
from explorer.core.formatting import SCORE_NAMES, format_count, format_score
from explorer.core.legend import Legend
from explorer.core.selection import MembershipPredicate, Selection, SelectionLike
from explorer.features.agreement import get_class_change_name
from explorer.stats.jackknife import Estimate
from explorer.stats.multiple_testing import compute_significant_signs

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine


@dataclass(frozen=True, repr=False)
class ModelScores(BaseReport):
    """A table of one score by model and class: the result of `Dataset.score_models`.

    Attributes
    ----------
    models : tuple of str
        Model names in natural order (``epoch_2`` before ``epoch_10``), including `baseline`.
    baseline, metric : str
        The names of the reference model and of the score.
    legend : Legend
        Class codes and names.
    estimates : Estimate
        The scores on the models' common samples, with shape (models, classes).
    differences : Estimate
        Each score minus the baseline's, with paired, uncorrected 95% intervals. The baseline's own
        row has no interval.
    notes : tuple of str
        The excluded tiles, the reasons for undefined scores, and how the intervals were computed.

    Examples
    --------
    >>> import explorer
    >>> predictions = {"epoch_10": [[0, 1, 1]], "epoch_2": [[0, 0, 1]]}
    >>> data = explorer.open_dataset(truth=[[0, 1, 1]], pred=predictions)
    >>> data.score_models("recall").scores()["recall"].unstack(sort=False)[1].to_dict()
    {'epoch_2': 0.5, 'epoch_10': 1.0}
    """

    models: tuple[str, ...]
    baseline: str
    metric: str
    legend: Legend
    estimates: Estimate
    differences: Estimate
    notes: tuple[str, ...]

    @property
    def verdicts(self) -> np.ndarray:
        """By model and class: 1 if significantly higher than the baseline, -1 if lower, else 0.

        Holm's method corrects for all cells of the table.
        """
        return compute_significant_signs(self.differences)

    def scores(self) -> pd.DataFrame:
        """Return a row for each model and class.

        Returns
        -------
        pandas.DataFrame
            Indexed by model name and class code. The columns are ``name``; the metric and
            ``difference``, each also with ``_low``, ``_high`` and ``_blocks``; and ``verdict``.
        """
        import pandas as pd

        index = pd.MultiIndex.from_product(
            [self.models, self.legend.codes], names=["model", "class"]
        )
        cells = tuple(np.indices(self.estimates.value.shape).reshape(2, -1))
        columns = {
            "name": self.legend.names * len(self.models),
            self.metric: self.estimates[cells],
            "difference": self.differences[cells],
            "verdict": self.verdicts[cells],
        }
        return reporting.build_dataframe(index, columns)

    def format_sentences(self) -> list[str]:
        if not (test_count := int(np.isfinite(self.differences.low).sum())):
            return list(self.notes)
        verdicts, score_name = self.verdicts, SCORE_NAMES[self.metric]
        sentences = [
            f"{score_name} is significantly {direction} than in {self.baseline} for {cells}."
            for sign, direction in ((-1, "lower"), (1, "higher"))
            if (cells := self._format_cell_names(verdicts == sign))
        ] or [f"No class's {score_name} differs significantly from that of {self.baseline}."]
        correction = f"Corrected for {format_count(test_count, 'comparison')}."
        return [*sentences, correction, *self.notes]

    def _format_cell_names(self, mask: np.ndarray) -> str:
        return format_names(
            f"{label} ({self.models[rows[0]] if len(rows) == 1 else f'{len(rows)} models'})"
            for label, column in zip(self.legend.labels, mask.T, strict=True)
            if len(rows := np.flatnonzero(column))
        )

    def build_tables(self) -> list[ReportTable]:
        values, marks = self.estimates.value, np.take([" -", "  ", " +"], self.verdicts + 1)
        rows = [
            (model, *(format_score(values[row, i]) + mark for i, mark in enumerate(marks[row])))
            for row, model in enumerate(self.models)
        ]
        title = f"{SCORE_NAMES[self.metric]}; + and - mark significant changes from {self.baseline}"
        return [ReportTable(title, ("Model", *self.legend.labels), rows)]

    def as_json(self) -> dict[str, Any]:
        return reporting.to_jsonable(
            {
                "models": self.models,
                "baseline": self.baseline,
                "metric": self.metric,
                "classes": self.legend.codes,
                "names": self.legend.names,
                "scores": self.estimates,
                "differences": self.differences,
                "verdicts": self.verdicts,
                "notes": self.notes,
            }
        )


def score_models(
    engine: QueryEngine,
    baseline: str,
    metric: str = "dice",
    where: SelectionLike = None,
    others: Sequence[QueryEngine] | None = None,
) -> ModelScores:
    """Score `engine` and `others`, by default every other model. One of them is `baseline`.

    `where` is evaluated in `engine`, whose resampling blocks are used.
    """
    if metric not in SCORE_NAMES:
        raise InputError(format_unknown_name("per-class metric", metric, SCORE_NAMES))
    if baseline != engine.name:
        get_baseline_engine(engine, baseline)
    others = list(engine.other_engines.values()) if others is None else others
    counts, mask = count_common_classes(engine, others, where), build_metric_mask(engine, where)
    models = tuple(sorted(counts, key=get_natural_sort_key))
    first, *rest = (counts[name] for name in models)
    stacked = first.map(lambda *arrays: np.stack(arrays, axis=1), *rest)
    baseline_counts = counts[baseline].map(lambda per_block: per_block[:, None])
    estimates = estimate_scores(engine, stacked, [metric])[metric]
    differences = estimate_score_differences(engine, stacked, baseline_counts, [metric])[metric]
    differences.low[models.index(baseline)] = differences.high[models.index(baseline)] = np.nan
    notes = [*format_exclusion_notes(engine, others)]
    if mask.valid_metrics is not None and metric not in mask.valid_metrics:
        notes += mask.notes
    elif not first.support.any():
        totals = first.map(lambda per_block: per_block.sum(axis=0))
        notes += reporting.format_absent_class_notes(engine, totals)
    else:
        accuracy = estimate_scores(engine, first, ["accuracy"])["accuracy"]
        notes += reporting.format_interval_notes(engine, accuracy)
    return ModelScores(
        models=models,
        baseline=baseline,
        metric=metric,
        legend=engine.legend,
        estimates=mask(metric, estimates),
        differences=mask(metric, differences),
        notes=tuple(notes),
    )


def select_changed_samples(engine: QueryEngine, scores: ModelScores, code: int) -> Selection:
    """Select the samples that change the score of class `code` from the baseline to `engine`."""
    baseline = get_baseline_engine(engine, scores.baseline)
    name = get_class_change_name(code, get_comparison_feature_name(engine, "versus", baseline))
    if scores.metric == "recall":
        clause = MembershipPredicate.from_values(name, "new_false_negative", "fixed_false_negative")
    else:
        clause = MembershipPredicate.from_values(name, "equal", negated=True)
    return Selection((clause,))
