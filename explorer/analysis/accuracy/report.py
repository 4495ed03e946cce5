"""The accuracy report, with the metrics that are conventional in remote sensing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis import reporting
from explorer.analysis.accuracy.calibration import (
    DEFAULT_REVIEW_THRESHOLD,
    CalibrationReport,
    RejectionReport,
    compute_calibration,
    compute_rejection_report,
)
from explorer.analysis.accuracy.curves import CurveReport, compute_class_curves
from explorer.analysis.accuracy.intervals import (
    Estimate,
    count_classes_by_block,
    estimate_scores,
    estimate_statistic,
)
from explorer.analysis.reporting import BaseReport, MetricMask, ReportTable, format_estimate
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count, format_percent
from explorer.core.legend import Legend
from explorer.core.selection import SelectionLike
from explorer.stats import disagreement
from explorer.stats.metrics import ClassCounts

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

_METRIC_TITLES = {
    "accuracy": "Overall accuracy",
    "mean_f1": "Mean F1",
    "kappa": "Kappa",
    "quantity": "Quantity disagreement",
    "allocation": "Allocation disagreement",
    "producers": "Producer's",
    "users": "User's",
    "f1": "F1",
}


@dataclass(frozen=True, repr=False)
class AccuracyReport(BaseReport):
    """Accuracy metrics with 95% confidence intervals: the result of `Dataset.accuracy`.

    Attributes
    ----------
    model : str
        Name of the model.
    legend : Legend
        Class codes and names, in the order of every per-class array.
    unit : str
        The kind of sample: "pixel" or "image".
    matrix : numpy.ndarray
        Confusion matrix with shape (classes, classes + 1). Rows are true classes; the last column
        holds unpredicted samples.
    overall : dict of str to Estimate
        ``accuracy``, ``mean_f1``, Cohen's ``kappa``, and the ``quantity`` and ``allocation``
        disagreement of Pontius and Millones (2011).
    per_class : dict of str to Estimate
        ``producers`` (recall), ``users`` (precision), ``f1``, ``quantity`` and ``allocation``.
    notes : tuple of str
        The reasons for undefined metrics, and how the intervals were computed.
    curves : CurveReport or None
        ROC and precision-recall curves; None without class probabilities.
    calibration : CalibrationReport or None
        Reliability diagram and calibration error; None without a confidence.
    review : RejectionReport or None
        The effect of reviewing low-confidence samples; None without a confidence. `curves`,
        `calibration` and `review` are also None if the selection filters on the outcome.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> data = explorer.open_dataset(truth=np.array([[0, 0, 1, 1]]), pred=np.array([[0, 1, 1, 1]]))
    >>> report = data.accuracy()
    >>> float(report.overall["kappa"].value)
    0.5
    >>> report.scores()["producers"].tolist()
    [0.5, 1.0]
    """

    model: str
    legend: Legend
    unit: str
    matrix: np.ndarray
    overall: dict[str, Estimate]
    per_class: dict[str, Estimate]
    notes: tuple[str, ...]
    curves: CurveReport | None = None
    calibration: CalibrationReport | None = None
    review: RejectionReport | None = None

    @property
    def _sections(self) -> dict[str, BaseReport]:
        sections = {"curves": self.curves, "calibration": self.calibration, "review": self.review}
        return {name: section for name, section in sections.items() if section is not None}

    def scores(self) -> pd.DataFrame:
        """Return the per-class metrics as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by class code. The columns are ``name``, ``support``, the keys of `per_class`
            and, with `curves`, ``auc`` and ``average_precision``. Each metric also has
            ``<metric>_low``, ``<metric>_high`` and ``<metric>_blocks``.
        """
        areas = self.curves.areas if self.curves else {}
        support = {"support": self.matrix.sum(axis=1)}
        return reporting.build_class_dataframe(self.legend, support | self.per_class | areas)

    def format_sentences(self) -> list[str]:
        sentences = []
        quantity = float(self.overall["quantity"].value)
        allocation = float(self.overall["allocation"].value)
        if not np.isnan(quantity):
            sentences.append(
                f"{self.model} is right on {format_estimate(self.overall['accuracy'], '.1%')} of "
                f"{format_count(self.matrix.sum(), self.unit)}. "
                f"{format_percent(quantity, 1)} are wrong through the amount of each class, and "
                f"{format_percent(allocation, 1)} through its placing."
            )
        for section in self._sections.values():
            sentences += section.format_sentences()
        return list(dict.fromkeys([*sentences, *self.notes]))

    def build_tables(self) -> list[ReportTable]:
        rows = [
            (_METRIC_TITLES[name], format_estimate(estimate))
            for name, estimate in self.overall.items()
        ]
        columns: dict[str, Any] = {
            f"{self.unit.capitalize()}s": self.matrix.sum(axis=1),
            **{_METRIC_TITLES[name]: self.per_class[name] for name in ("producers", "users", "f1")},
            "Blocks": np.floor(self.per_class["producers"].blocks + 1e-6),
        }
        return [
            ReportTable(f"Accuracy of {self.model}", ("Score", "Value"), rows),
            reporting.build_table("Accuracy by class", "Class", self.legend.labels, columns),
            *(table for section in self._sections.values() for table in section.build_tables()),
        ]

    def as_json(self) -> dict[str, Any]:
        content = {
            "classes": self.legend.codes,
            "names": self.legend.names,
            "matrix": self.matrix[:, :-1],
            "unpredicted": self.matrix[:, -1],
            "overall": self.overall,
            "per_class": self.per_class,
            "notes": self.notes,
        }
        sections = {name: section.as_json() for name, section in self._sections.items()}
        return reporting.to_jsonable(content) | sections


def build_accuracy_report(
    engine: QueryEngine, where: SelectionLike = None, threshold: float = DEFAULT_REVIEW_THRESHOLD
) -> AccuracyReport:
    """Build the report, with every section that the model's probabilities support.

    Samples with `confidence < threshold` count as rejected in the `review` section.
    """
    report = compute_label_accuracy(engine, where)
    if engine.get_focus(where):
        return report
    try:
        # A model with a confidence but no class probabilities keeps these two sections.
        review = compute_rejection_report(engine, where, threshold)
        report = replace(report, review=review, calibration=compute_calibration(engine, where))
        return replace(report, curves=compute_class_curves(engine, where))
    except UnavailableError as error:
        return replace(report, notes=(*report.notes, str(error)))


def compute_label_accuracy(engine: QueryEngine, where: SelectionLike = None) -> AccuracyReport:
    """Compute the part of the report that needs no probabilities."""
    per_tile = count_classes_by_block(engine, where)
    mask = MetricMask.from_selection(engine, where)
    scores = mask.apply_to_all(
        estimate_scores(engine, per_tile) | estimate_disagreement(engine, per_tile)
    )
    overall = {
        "accuracy": scores["accuracy"],
        "mean_f1": scores["mean_dice"],
        "kappa": scores["kappa"],
        "quantity": scores["quantity"],
        "allocation": scores["allocation"],
    }
    per_class = {
        "producers": scores["recall"],
        "users": scores["precision"],
        "f1": scores["dice"],
        "quantity": scores["class_quantity"],
        "allocation": scores["class_allocation"],
    }
    notes = [
        *(mask.notes or reporting.format_absent_class_notes(engine, engine.count_classes(where))),
        *reporting.format_interval_notes(engine, overall["accuracy"]),
    ]
    if np.isnan(overall["kappa"].value) and not np.isnan(overall["accuracy"].value):
        notes.append("Kappa is undefined: with one class, all agreement is expected by chance.")
    matrix = engine.count_matrix(where)
    return AccuracyReport(
        engine.name, engine.legend, engine.schema.unit, matrix, overall, per_class, tuple(notes)
    )


def estimate_disagreement(engine: QueryEngine, per_tile: ClassCounts) -> dict[str, Estimate]:
    """Estimate kappa, and quantity and allocation disagreement both overall and per class."""
    sample_counts = per_tile.support.sum(axis=1)
    union = per_tile.support + per_tile.predicted - per_tile.true_positives

    def estimate_metric(
        metric: Callable[[ClassCounts], np.ndarray], weights: np.ndarray, lower_limit: int = 0
    ) -> Estimate:
        return estimate_statistic(
            engine,
            lambda *sums: metric(ClassCounts(*sums)),
            per_tile.true_positives,
            per_tile.support,
            per_tile.predicted,
            weights=weights,
            limits=(lower_limit, 1),
        )

    return {
        "kappa": estimate_metric(disagreement.compute_kappa, sample_counts, lower_limit=-1),
        "quantity": estimate_metric(disagreement.compute_quantity_disagreement, sample_counts),
        "allocation": estimate_metric(disagreement.compute_allocation_disagreement, sample_counts),
        "class_quantity": estimate_metric(disagreement.compute_class_quantity_disagreement, union),
        "class_allocation": estimate_metric(
            disagreement.compute_class_allocation_disagreement, union
        ),
    }
