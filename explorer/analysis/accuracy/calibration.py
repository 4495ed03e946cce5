"""Confidence calibration, and classification with a reject option."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.intervals import Estimate, estimate_statistic
from explorer.analysis.accuracy.proportions import estimate_proportion
from explorer.analysis.reporting import BaseReport, ReportTable, format_estimate, to_jsonable
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.survey.weights import count_weighted
from explorer.core.errors import InputError
from explorer.core.formatting import format_count, format_percent
from explorer.core.selection import RangePredicate, Selection, SelectionLike
from explorer.stats.metrics import compute_ratio

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

DEFAULT_REVIEW_THRESHOLD = 0.8
_BIN_EDGES = np.arange(11) / 10
_CURVE_THRESHOLDS = (*(step / 100 for step in range(100)), 0.995, 0.999, 1.0)
_REJECTION_METRIC_TITLES = {
    "sent": "Sent for review",
    "errors_caught": "Errors sent for review, of all their errors",
    "accuracy_kept": "Accuracy of the accepted samples",
    "accuracy_after": "Accuracy after correcting those sent",
}


@dataclass(frozen=True, repr=False)
class CalibrationReport(BaseReport):
    """Accuracy against confidence in ten equal-width bins (Guo et al. 2017).

    Attributes
    ----------
    edges : numpy.ndarray
        The 11 bin edges. A bin holds the samples with ``low < confidence <= high``.
    counts : numpy.ndarray
        Sample count per bin.
    confidence : numpy.ndarray
        Mean confidence per bin; NaN for an empty bin.
    accuracy : Estimate
        Accuracy per bin.
    error : Estimate
        Expected calibration error: the mean of ``abs(confidence - accuracy)``, weighted by
        `counts`.
    overconfidence : Estimate
        Mean confidence minus overall accuracy.
    notes : tuple of str
        The number of samples excluded for having no confidence, if any.
    """

    edges: np.ndarray
    counts: np.ndarray
    confidence: np.ndarray
    accuracy: Estimate
    error: Estimate
    overconfidence: Estimate
    notes: tuple[str, ...]

    def format_sentences(self) -> list[str]:
        summary = (
            f"Expected calibration error is {format_estimate(self.error)}, "
            f"over {format_count(int(self.counts.sum()), 'sample')}."
        )
        if self.overconfidence.significant:
            direction = "over" if self.overconfidence.value > 0 else "under"
            summary += (
                f" The model is {direction}confident on average: "
                f"confidence − accuracy is {format_estimate(self.overconfidence, '+.3f')}."
            )
        return [summary, *self.notes]

    def build_tables(self) -> list[ReportTable]:
        rows = [
            (
                f"{low:g} to {high:g}",
                f"{self.counts[index]:,}",
                f"{self.confidence[index]:.3f}",
                format_estimate(self.accuracy[index]),
            )
            for index, (low, high) in enumerate(pairwise(self.edges))
            if self.counts[index]
        ]
        header = ("Confidence", "Count", "Mean confidence", "Accuracy")
        return [ReportTable("Reliability", header, rows)]

    def as_json(self) -> dict[str, Any]:
        return to_jsonable(vars(self))


@dataclass(frozen=True, repr=False)
class RejectionReport(BaseReport):
    """The effect of rejecting samples with ``confidence < threshold`` for manual review.

    Attributes
    ----------
    threshold : float
        The confidence threshold.
    chosen : dict of str to Estimate
        The metrics at `threshold`: ``sent`` (fraction of samples rejected), ``errors_caught``
        (fraction of errors rejected), ``accuracy_kept`` (accuracy of the accepted samples) and
        ``accuracy_after`` (overall accuracy if every rejected sample is corrected).
    thresholds : numpy.ndarray
        Ascending thresholds from 0 to 1.
    curve : dict of str to numpy.ndarray
        The same metrics at each of `thresholds`, without intervals.
    unit : str
        The kind of sample: "pixel" or "image".
    sent_count : int
        Number of samples rejected at `threshold`.
    sample_count : int
        Number of samples in scope that have a confidence. Every metric is over these.
    missing_count : int
        Number of samples in scope that have no confidence.
    """

    threshold: float
    chosen: dict[str, Estimate]
    thresholds: np.ndarray
    curve: dict[str, np.ndarray]
    unit: str
    sent_count: int
    sample_count: int
    missing_count: int

    @property
    def clause(self) -> RangePredicate:
        """The predicate that selects the rejected samples."""
        return RangePredicate("confidence", high=self.threshold)

    def format_sentences(self) -> list[str]:
        formatted = {
            name: format_estimate(estimate, ".1%")
            for name, estimate in self.chosen.items()
            if not np.isnan(estimate.value)
        }
        if "sent" not in formatted:
            return ["The review is undefined: nothing here has a confidence."]
        summary = (
            f"A threshold of {self.threshold:g} sends {self.sent_count:,} for review: "
            f"{formatted['sent']} of {self._format_population()}"
        )
        if "errors_caught" in formatted:
            summary += f", with {formatted['errors_caught']} of their errors"
        if "accuracy_kept" in formatted:
            summary += f". Accuracy on the rest is {formatted['accuracy_kept']}"
        if not self.missing_count:
            return [f"{summary}."]
        total = self.sample_count + self.missing_count
        return [
            f"{summary}.",
            f"Counting the {self.missing_count:,} without a confidence, it sends "
            f"{format_percent(self.sent_count / total, 1)} of {format_count(total, self.unit)}.",
        ]

    def _format_population(self) -> str:
        qualifier = " with a confidence" if self.missing_count else ""
        return f"{format_count(self.sample_count, self.unit)}{qualifier}"

    def build_tables(self) -> list[ReportTable]:
        rows = [
            (_REJECTION_METRIC_TITLES[name], format_estimate(estimate, ".1%"))
            for name, estimate in self.chosen.items()
        ]
        title = f"Review below a confidence of {self.threshold:g}"
        return [ReportTable(title, ("", f"Of {self._format_population()}"), rows)]

    def as_json(self) -> dict[str, Any]:
        return to_jsonable(vars(self))


def compute_calibration(engine: QueryEngine, where: SelectionLike = None) -> CalibrationReport:
    """Compute the reliability diagram and calibration error over the scope of `where`."""
    scope = engine.get_scope(where)
    outcomes, confidence_sums = _bin_by_confidence(engine, scope)
    correct, counts = outcomes[..., 1], outcomes.sum(axis=-1)
    per_tile, weights = (confidence_sums - correct, counts), counts.sum(axis=1)
    blocks, notes = get_resampling_blocks(engine), []
    if missing_count := engine.count(["correct"], scope).sum() - counts.sum():
        excluded = format_count(missing_count, engine.schema.unit)
        notes.append(f"{excluded} without a confidence are excluded.")
    return CalibrationReport(
        edges=_BIN_EDGES,
        counts=counts.sum(axis=0),
        confidence=compute_ratio(
            *(blocks.sum_by_block(x).sum(axis=0) for x in (confidence_sums, counts))
        ),
        accuracy=estimate_proportion(engine, correct, counts),
        error=estimate_statistic(
            engine, _compute_mean_absolute_gap, *per_tile, weights=weights, limits=(0, 1)
        ),
        overconfidence=estimate_statistic(
            engine, _compute_mean_gap, *per_tile, weights=weights, limits=(-1, 1)
        ),
        notes=tuple(notes),
    )


def _bin_by_confidence(engine: QueryEngine, scope: Selection) -> tuple[np.ndarray, np.ndarray]:
    """Return (tiles, bins, 2) counts by `correct`, and (tiles, bins) sums of confidence."""
    bin_count = len(_BIN_EDGES) - 1
    inner_edges = _BIN_EDGES[1:-1].astype(np.float32)
    block_axis = get_resampling_blocks(engine).axis
    sums = np.zeros((len(engine.count([block_axis])), bin_count))
    outcomes = np.zeros((*sums.shape, 2), np.int64)
    # Every chunk already has the column "tile".
    names = ["confidence", "correct", *([] if block_axis == "tile" else [block_axis])]
    for chunk in engine.iter_rows(names, scope & RangePredicate("confidence", low=-np.inf)):
        confidence = chunk["confidence"]
        bin_indices = np.zeros(len(confidence), np.uint8)
        for edge in inner_edges:
            bin_indices += confidence > edge
        flat_indices = chunk[block_axis].astype(np.intp) * bin_count + bin_indices
        sums += np.bincount(flat_indices, confidence, sums.size).reshape(sums.shape)
        counts = np.bincount(flat_indices * 2 + chunk["correct"], minlength=outcomes.size)
        outcomes += counts.reshape(outcomes.shape)
    return outcomes, sums


def _compute_mean_gap(gap_sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return compute_ratio(gap_sums.sum(axis=-1), counts.sum(axis=-1))


def _compute_mean_absolute_gap(gap_sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return _compute_mean_gap(abs(gap_sums), counts)


def compute_rejection_report(
    engine: QueryEngine, where: SelectionLike = None, threshold: float = DEFAULT_REVIEW_THRESHOLD
) -> RejectionReport:
    """Compute the rejection metrics over the scope of `where`, at `threshold` and as a curve."""
    if not 0 <= threshold <= 1:
        raise InputError(
            f"Invalid threshold: expected a confidence from 0 to 1, got {threshold:g}."
        )
    scope = engine.get_scope(where)
    # The outer edges, -1 and 2, lie beyond every confidence.
    threshold_axis = engine.get_axis("confidence", (-1, threshold, 2))
    curve_axis = engine.get_axis("confidence", (-1, *_CURVE_THRESHOLDS, 2))
    per_tile = engine.count([get_resampling_blocks(engine).axis, threshold_axis, "correct"], scope)
    tile_ratios = _count_rejection_ratios(per_tile[:, 0], per_tile[:, 1])
    per_bin = count_weighted(engine, [curve_axis, "correct"], scope)[:-1]
    rejected = per_bin.cumsum(axis=0)[:-1]
    curve_ratios = _count_rejection_ratios(rejected, per_bin.sum(axis=0) - rejected)
    return RejectionReport(
        threshold,
        {name: estimate_proportion(engine, *counts) for name, counts in tile_ratios.items()},
        np.array(_CURVE_THRESHOLDS),
        {name: compute_ratio(*counts) for name, counts in curve_ratios.items()},
        unit=engine.schema.unit,
        sent_count=int(per_tile[:, 0].sum()),
        sample_count=int(per_tile[:, :2].sum()),
        missing_count=int(per_tile[:, 2].sum()),
    )


def _count_rejection_ratios(
    rejected: np.ndarray, accepted: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each metric's numerator and denominator, from (n, 2) counts by `correct`."""
    rejected_count, accepted_count = rejected.sum(axis=1), accepted.sum(axis=1)
    total = rejected_count + accepted_count
    return {
        "sent": (rejected_count, total),
        "errors_caught": (rejected[:, 0], rejected[:, 0] + accepted[:, 0]),
        "accuracy_kept": (accepted[:, 1], accepted_count),
        "accuracy_after": (rejected_count + accepted[:, 1], total),
    }
