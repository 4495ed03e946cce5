"""A pass or fail test of a model against a baseline, for continuous integration."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis import reporting
from explorer.analysis.improvement.common_samples import get_baseline_engine
from explorer.analysis.improvement.model_scores import score_models
from explorer.analysis.reporting import BaseReport, ReportTable, format_estimate
from explorer.core.errors import InputError
from explorer.core.formatting import SCORE_NAMES, format_count, format_score
from explorer.core.legend import Legend
from explorer.core.selection import SelectionLike
from explorer.stats.jackknife import Estimate
from explorer.stats.multiple_testing import compute_significant_signs

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

# A drop that equals the tolerance must not exceed it through rounding: 0.9 - 0.89 > 0.01.
_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True, repr=False)
class RegressionCheck(BaseReport):
    """Whether a model is worse than a baseline: the result of `Dataset.check_regression`.

    A regression is a drop in a class's score that exceeds `tolerance`, and that is significant
    after Holm's correction for the checked classes. The object is true if `passed` is.

    Attributes
    ----------
    model, baseline, metric : str
        The names of the checked model, the reference model and the score.
    tolerance : float
        The largest accepted drop.
    legend : Legend
        The checked classes, in the order of every array.
    model_scores, baseline_scores : numpy.ndarray
        The scores on the two models' common samples.
    differences : Estimate
        `model` minus `baseline`, with paired, uncorrected 95% intervals.
    notes : tuple of str
        The excluded tiles, and how the intervals were computed.

    Examples
    --------
    >>> import explorer
    >>> check = explorer.open_demo().check_regression("forest", baseline="unet")
    >>> check.passed, check.scores().loc[1, "result"]
    (False, 'regression')
    """

    model: str
    baseline: str
    metric: str
    tolerance: float
    legend: Legend
    model_scores: np.ndarray
    baseline_scores: np.ndarray
    differences: Estimate
    notes: tuple[str, ...]

    @property
    def results(self) -> np.ndarray:
        """The result of each class.

        ``"regression"``, ``"not significant"`` and ``"inconclusive"`` (untestable) describe a
        drop above the tolerance. The others are ``"improved"``, ``"ok"`` and ``"undefined"``.
        """
        signs = compute_significant_signs(self.differences)
        # A score that became undefined, such as the precision of a lost class, counts as a drop.
        drops = self.baseline_scores - np.nan_to_num(self.model_scores)
        exceeds_tolerance = drops > self.tolerance + _ROUNDING_ERROR
        conditions = {
            "regression": exceeds_tolerance & (signs < 0),
            "inconclusive": exceeds_tolerance & np.isnan(self.differences.low),
            "not significant": exceeds_tolerance,
            "improved": signs > 0,
            "undefined": np.isnan(self.differences.value),
        }
        return np.select(list(conditions.values()), list(conditions), "ok")

    @property
    def status(self) -> str:
        """One of ``"passed"``, ``"failed"`` (a class regressed) and ``"inconclusive"``.

        It is inconclusive if no class can be tested, or a drop above the tolerance cannot.
        """
        results = self.results
        if "regression" in results:
            return "failed"
        is_untestable = np.isnan(self.differences.low).all()
        return "inconclusive" if is_untestable or "inconclusive" in results else "passed"

    @property
    def passed(self) -> bool:
        """Whether there is no regression, and enough data to detect one."""
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def scores(self) -> pd.DataFrame:
        """Return a row for each checked class.

        Returns
        -------
        pandas.DataFrame
            Indexed by class code. The columns are ``name``, the scores ``baseline`` and ``model``,
            ``difference`` (also with ``_low``, ``_high`` and ``_blocks``), ``result`` (see
            `results`) and the boolean ``regression``.
        """
        return reporting.build_class_dataframe(self.legend, self._build_columns())

    def _build_columns(self) -> dict[str, Any]:
        results = self.results
        return {
            "baseline": self.baseline_scores,
            "model": self.model_scores,
            "difference": self.differences,
            "result": results,
            "regression": results == "regression",
        }

    def format_sentences(self) -> list[str]:
        results, labels, status = self.results, np.array(self.legend.labels), self.status
        score_name, is_untestable = SCORE_NAMES[self.metric], np.isnan(self.differences.low)
        drop = (
            f"significant drop in {score_name} above {self.tolerance:g} "
            f"from {self.baseline} to {self.model}"
        )
        if status == "failed":
            summary = f"a {drop} for {', '.join(labels[results == 'regression'])}."
        elif status == "passed":
            summary = f"no {drop}."
        else:
            summary = f"there is too little data to test {self.model} against {self.baseline}."
        sentences = [f"{status.upper()}: {summary}"]
        sentences += [
            f"{labels[index]} is not tested: {self._get_untested_reason(index)}."
            for index in np.flatnonzero(is_untestable & (results != "undefined")).tolist()
        ]
        if test_count := int((~is_untestable).sum()):
            sentences.append(f"Significance is corrected for {format_count(test_count, 'class')}.")
        return [*sentences, *self.notes]

    def _get_untested_reason(self, index: int) -> str | None:
        if np.isnan(self.model_scores[index]):
            return f"{self.model} never predicts it"
        return self.differences.get_undefined_reason(index)

    def build_tables(self) -> list[ReportTable]:
        rows = [
            (
                self.legend.labels[index],
                format_score(self.baseline_scores[index]),
                format_score(self.model_scores[index]),
                # ASCII, which every CI log can show.
                format_estimate(self.differences[index], "+.3f").replace("−", "-"),
                result.upper() if result in ("regression", "inconclusive") else result,
            )
            for index, result in enumerate(self.results.tolist())
        ]
        title = f"{SCORE_NAMES[self.metric]} of {self.model} against the baseline {self.baseline}"
        return [ReportTable(title, ("Class", "Baseline", "Model", "Difference", "Result"), rows)]

    def as_json(self) -> dict[str, Any]:
        return reporting.to_jsonable(
            {
                "passed": self.passed,
                "status": self.status,
                "model": self.model,
                "baseline": self.baseline,
                "metric": self.metric,
                "tolerance": self.tolerance,
                "classes": self.legend.codes,
                "names": self.legend.names,
                "scores": self._build_columns(),
                "notes": self.notes,
            }
        )


def check_regression(
    engine: QueryEngine,
    baseline: str,
    metric: str,
    tolerance: float,
    classes: Iterable[int | str] | int | str | None = None,
    where: SelectionLike = None,
) -> RegressionCheck:
    """Test `engine` against the model `baseline`. `where` is evaluated in `engine`."""
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise InputError(f"Invalid tolerance {tolerance!r}: expected 0 <= tolerance < 1.")
    legend = engine.legend
    indices = _get_class_indices(legend, classes)
    table = score_models(engine, baseline, metric, where, [get_baseline_engine(engine, baseline)])
    model_row, baseline_row = map(table.models.index, (engine.name, baseline))
    return RegressionCheck(
        model=engine.name,
        baseline=baseline,
        metric=metric,
        tolerance=float(tolerance),
        legend=Legend(*(tuple(field[index] for index in indices) for field in astuple(legend))),
        model_scores=table.estimates.value[model_row, indices],
        baseline_scores=table.estimates.value[baseline_row, indices],
        differences=table.differences[model_row, indices],
        notes=table.notes,
    )


def _get_class_indices(
    legend: Legend, classes: Iterable[int | str] | int | str | None
) -> list[int]:
    if classes is None:
        return list(range(len(legend)))
    values = [classes] if isinstance(classes, str) or not isinstance(classes, Iterable) else classes
    # A command line gives codes as text. A class's name takes precedence.
    code_texts = {str(code): code for code in legend.codes if str(code) not in legend.names}
    codes = {legend.get_code(code_texts.get(str(value), value)) for value in values}
    if not codes:
        raise InputError("Invalid classes: expected at least one class, or None for all.")
    return sorted(map(legend.codes.index, codes))
