"""Paired comparison of two models, on the samples that both evaluate against the same truth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis import reporting
from explorer.analysis.accuracy.intervals import (
    Estimate,
    estimate_score_differences,
    estimate_scores,
)
from explorer.analysis.improvement.common_samples import (
    build_metric_mask,
    count_common_classes,
    format_exclusion_notes,
    get_comparison_feature_name,
    select_common_samples,
)
from explorer.analysis.reporting import (
    BaseReport,
    ReportTable,
    format_estimate,
    format_names,
)
from explorer.core.errors import InputError
from explorer.core.formatting import SCORE_NAMES, format_count
from explorer.core.legend import Legend
from explorer.core.selection import MembershipPredicate, SelectionLike
from explorer.features.agreement import COMPARISON_OUTCOMES
from explorer.stats.metrics import PER_CLASS_METRICS
from explorer.stats.multiple_testing import compute_significant_signs

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

OVERALL_METRIC_TITLES = {
    "mean_dice": f"Mean {SCORE_NAMES['dice']}",
    "mean_iou": f"Mean {SCORE_NAMES['iou']}",
    "accuracy": "Accuracy",
}
OUTCOME_TITLES = {
    "both_right": "Both correct",
    "fixed": "Corrected",
    "broken": "Introduced",
    "both_wrong": "Both incorrect",
}


@dataclass(frozen=True, repr=False)
class ModelComparison(BaseReport):
    """A paired comparison of two models: the result of `Dataset.compare`.

    The metrics are ``dice``, ``iou``, ``recall`` and ``precision`` (per class), and ``accuracy``,
    ``mean_dice`` and ``mean_iou`` (overall).

    Attributes
    ----------
    first, second : str
        Names of the evaluated model and of the baseline.
    legend : Legend
        Class codes and names, in the order of every per-class array.
    unit : str
        The kind of sample: "pixel" or "image".
    matrices : dict of str to numpy.ndarray
        Confusion matrices by model name, with shape (classes, classes + 1). Rows are true classes;
        the last column holds unpredicted samples.
    estimates : dict of str to dict of str to Estimate
        Scores by model name, then by metric.
    differences : dict of str to Estimate
        `first` minus `second` by metric, with paired, uncorrected 95% intervals.
    outcomes : dict of str to numpy.ndarray
        Sample counts per true class for ``both_right``, ``fixed`` (only `first` is correct),
        ``broken`` (only `second` is correct) and ``both_wrong``.
    feature : str
        Name of the feature of `first` that holds each sample's outcome.
    notes : tuple of str
        The excluded tiles, the reasons for undefined metrics, and how the intervals were computed.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> truth = np.array([[0, 0, 1, 1]])
    >>> data = explorer.open_dataset(truth=truth, pred={"new": truth, "old": truth * 0})
    >>> comparison = data.compare("new", "old")
    >>> float(comparison.differences["accuracy"].value)
    0.5
    >>> comparison.selections["fixed"]
    "versus_old == 'fixed'"
    """

    first: str
    second: str
    legend: Legend
    unit: str
    matrices: dict[str, np.ndarray]
    estimates: dict[str, dict[str, Estimate]]
    differences: dict[str, Estimate]
    outcomes: dict[str, np.ndarray]
    feature: str
    notes: tuple[str, ...]

    @property
    def matrix_difference(self) -> np.ndarray:
        """The confusion matrix of `first` minus that of `second`."""
        return self.matrices[self.first] - self.matrices[self.second]

    @property
    def verdicts(self) -> dict[str, np.ndarray]:
        """By metric: 1 where `first` is significantly better, -1 where `second` is, else 0.

        Holm's method corrects for the number of classes within each metric.
        """
        return {
            metric: compute_significant_signs(difference)
            for metric, difference in self.differences.items()
        }

    @property
    def selections(self) -> dict[str, str]:
        """By outcome, the `where` expression that selects its samples in the model `first`."""
        return {
            outcome: str(MembershipPredicate.from_values(self.feature, outcome))
            for outcome in COMPARISON_OUTCOMES
        }

    def scores(self) -> pd.DataFrame:
        """Return the per-class comparison as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by class code. The columns are ``name``; for each per-class metric,
            ``<metric>_first``, ``<metric>_second``, ``<metric>_difference`` (also with ``_low``,
            ``_high`` and ``_blocks``) and ``<metric>_verdict``; and the keys of `outcomes`.
        """
        columns: dict[str, Any] = {}
        verdicts = self.verdicts
        for metric in PER_CLASS_METRICS:
            columns[f"{metric}_first"] = self.estimates[self.first][metric].value
            columns[f"{metric}_second"] = self.estimates[self.second][metric].value
            columns[f"{metric}_difference"] = self.differences[metric]
            columns[f"{metric}_verdict"] = verdicts[metric]
        return reporting.build_class_dataframe(self.legend, columns | self.outcomes)

    def format_sentences(self) -> list[str]:
        sentences, difference, verdicts = [], self.differences["mean_dice"], self.verdicts
        if not np.isnan(difference.value):
            if difference.get_undefined_reason():
                conclusion = "Too few blocks to test"
            elif sign := verdicts["mean_dice"]:
                conclusion = f"{self.first if sign > 0 else self.second} is significantly better"
            else:
                conclusion = "No significant difference"
            sentences.append(
                f"{conclusion}: the difference in mean Dice ({self.first} − {self.second}) is "
                f"{format_estimate(difference, '+.3f')}."
            )
        signs, labels = verdicts["dice"], np.array(self.legend.labels)
        for model, is_better in ((self.first, signs > 0), (self.second, signs < 0)):
            if is_better.any():
                sentences.append(
                    f"{model} has significantly higher Dice for {format_names(labels[is_better])}."
                )
        # Classes that are significant only before the multiple-testing correction.
        if names := format_names(labels[self.differences["dice"].significant & (signs == 0)]):
            sentences.append(
                f"Not significant after correcting for {len(labels)} classes: {names}."
            )
        totals = {outcome: int(counts.sum()) for outcome, counts in self.outcomes.items()}
        if any(totals.values()):
            sentences.append(
                f"Of {format_count(sum(totals.values()), self.unit)}, {self.first} corrects "
                f"{totals['fixed']:,} errors of {self.second} and introduces "
                f"{totals['broken']:,}; both misclassify {totals['both_wrong']:,}."
            )
        return [*sentences, *self.notes]

    def build_tables(self) -> list[ReportTable]:
        def format_cells(metric: str, *index: int) -> list[str]:
            cells = [format_estimate(scores[metric][index]) for scores in self.estimates.values()]
            return [*cells, format_estimate(self.differences[metric][index], "+.3f")]

        header, labels = (self.first, self.second, "Difference"), self.legend.labels
        overall_rows = [
            (title, *format_cells(metric)) for metric, title in OVERALL_METRIC_TITLES.items()
        ]
        dice_rows = [(label, *format_cells("dice", index)) for index, label in enumerate(labels)]
        outcomes = {OUTCOME_TITLES[outcome]: counts for outcome, counts in self.outcomes.items()}
        return [
            ReportTable(f"{self.first} against {self.second}", ("Score", *header), overall_rows),
            ReportTable(SCORE_NAMES["dice"], ("Class", *header), dice_rows),
            reporting.build_table(f"{self.unit.capitalize()}s", "Truth", labels, outcomes),
        ]

    def as_json(self) -> dict[str, Any]:
        models = {
            name: {"matrix": matrix[:, :-1], "unpredicted": matrix[:, -1], **self.estimates[name]}
            for name, matrix in self.matrices.items()
        }
        return reporting.to_jsonable(
            {
                "first": self.first,
                "second": self.second,
                "models": models,
                "classes": self.legend.codes,
                "names": self.legend.names,
                "differences": self.differences,
                "verdicts": self.verdicts,
                "outcomes": self.outcomes,
                "selections": self.selections,
                "notes": self.notes,
            }
        )


def compare_models(
    first: QueryEngine, second: QueryEngine, where: SelectionLike = None
) -> ModelComparison:
    """Compare two models. `where` is evaluated in `first`, so both use the same samples."""
    if first is second:
        raise InputError(f"Expected two different models to compare, got {first.name!r} twice.")
    common, mask = select_common_samples(first, [second], where), build_metric_mask(first, where)
    counts = count_common_classes(first, [second], where)
    differences = mask.apply_to_all(
        estimate_score_differences(first, counts[first.name], counts[second.name])
    )
    outcome_feature = get_comparison_feature_name(first, "versus", second)
    pred_feature = get_comparison_feature_name(first, "pred", second)
    outcome_counts = first.count([outcome_feature, "truth"], common)[:-1]
    notes = (
        *format_exclusion_notes(first, [second]),
        *(mask.notes or reporting.format_absent_class_notes(first, first.count_classes(common))),
        *reporting.format_interval_notes(first, differences["accuracy"]),
    )
    return ModelComparison(
        first=first.name,
        second=second.name,
        legend=first.legend,
        unit=first.schema.unit,
        matrices={
            first.name: first.count_matrix(common),
            second.name: first.count(["truth", pred_feature], common),
        },
        estimates={
            name: mask.apply_to_all(estimate_scores(first, per_tile))
            for name, per_tile in counts.items()
        },
        differences=differences,
        outcomes=dict(zip(COMPARISON_OUTCOMES, outcome_counts, strict=True)),
        feature=outcome_feature,
        notes=notes,
    )
