"""The quality of the model's probabilities: ranking, calibration and rejection."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import param

from explorer.analysis.accuracy.calibration import (
    DEFAULT_REVIEW_THRESHOLD,
    CalibrationReport,
    RejectionReport,
    compute_calibration,
    compute_rejection_report,
)
from explorer.analysis.accuracy.curves import CurveReport, compute_class_curves
from explorer.core.legend import Legend
from explorer.core.selection import RangePredicate
from explorer.dataset import Dataset
from explorer.plotting.reports.probabilities import (
    plot_precision_recall_curves,
    plot_rejection_curves,
    plot_reliability,
    plot_roc_curves,
)
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.reports import build_footnote, convert_table
from explorer.views.content import Content, Plot, TextBlock
from explorer.views.controls import Button, Control, Number

_MAX_CURVE_POINTS = 150


@dataclass(frozen=True)
class CurvesResult:
    report: CurveReport
    legend: Legend
    selected_codes: list[int]


class RankingCurves(View):
    slug = "curves"
    title = "ROC and precision-recall"
    hint = "One class against the rest"
    positions = (GridPosition("Accuracy", 1, 0, height=270),)
    unavailable_reason = "no model has class probabilities"

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(source.schema.prob for source in data.sources)

    def compute(self, snapshot: StateSnapshot) -> CurvesResult:
        engine, scope, legend = snapshot.engine, snapshot.scope, snapshot.legend
        report = engine.result_cache.get_or_compute(
            ("curves", scope), lambda: compute_class_curves(engine, scope, _MAX_CURVE_POINTS)
        )
        is_selected = engine.get_selected_cells(snapshot.focus.select_clauses("truth")).any(axis=1)
        return CurvesResult(report, legend, np.compress(is_selected, legend.codes).tolist())

    def draw(self, result: CurvesResult) -> Content:
        report = result.report
        style: dict[str, Any] = {"legend": result.legend, "selected_codes": result.selected_codes}
        row = [
            Plot("roc", plot_roc_curves(report, **style)),
            Plot("precision_recall", plot_precision_recall_curves(report, **style)),
        ]
        table = convert_table(report.build_tables()[0], result.legend.colours, weight=1.2)
        return [[*row, table], build_footnote(report.format_sentences(), report.notes)]


class _ConfidenceView(View):
    unavailable_reason = "no model has a confidence"

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(source.schema.confidence or source.schema.prob for source in data.sources)


@dataclass(frozen=True)
class ReliabilityResult:
    report: CalibrationReport
    selected_bins: list[int]


class Reliability(_ConfidenceView):
    slug = "reliability"
    title = "Reliability"
    hint = "Click a bin to select it"
    positions = (GridPosition("Accuracy", 2, 0, height=270),)

    def compute(self, snapshot: StateSnapshot) -> ReliabilityResult:
        engine, scope = snapshot.engine, snapshot.scope.drop_clauses("confidence")
        report = engine.result_cache.get_or_compute(
            ("calibration", scope), lambda: compute_calibration(engine, scope)
        )
        selected_bins = [
            index
            for index in range(len(report.counts))
            if _create_bin_clause(report, index) in snapshot.where.clauses
        ]
        return ReliabilityResult(report, selected_bins)

    def draw(self, result: ReliabilityResult) -> Content:
        report = result.report
        element = plot_reliability(report, selected_bins=result.selected_bins)
        plot = Plot("reliability", element, tap=True, weight=2.2)
        return [[plot, build_footnote(report.format_sentences(), report.notes)]]

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        report, selected_bins = self.result.report, self.result.selected_bins
        if 0 <= (index := math.floor(x * len(report.counts))) < len(report.counts):
            clauses = [] if index in selected_bins else [_create_bin_clause(report, index)]
            self.state.set_selection(self.state.selection.replace_clauses(["confidence"], *clauses))


class ReviewThreshold(_ConfidenceView):
    slug = "review"
    title = "Review threshold"
    hint = "Click to set it"
    positions = (GridPosition("Accuracy", 2, 1, height=270),)

    threshold = param.Number(DEFAULT_REVIEW_THRESHOLD, bounds=(0, 1))

    def compute(self, snapshot: StateSnapshot) -> RejectionReport:
        return compute_rejection_report(
            snapshot.engine, snapshot.scope.drop_clauses("confidence"), self.threshold
        )

    def draw(self, result: RejectionReport) -> Content:
        plot = Plot("review", plot_rejection_curves(result), tap=True, weight=2.2)
        return [[plot, TextBlock(result.format_sentences())]]

    def get_controls(
        self, snapshot: StateSnapshot, result: RejectionReport | None
    ) -> list[Control]:
        if result is None:
            return []
        label = f"Confidence below {self.threshold:g}"
        slider = Number("threshold", label, self.threshold, 0, 1, 0.01, slider=True)
        return [slider, Button("Select these", "select")]

    def on_action(self, action: str) -> None:
        if self.result:
            self.state.set_selection(
                self.state.selection.replace_clauses(["confidence"], self.result.clause)
            )

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        nearest_index = np.nan_to_num(np.abs(self.result.curve["sent"] - x)).argmin()
        self.threshold = float(self.result.thresholds[nearest_index])


def _create_bin_clause(report: CalibrationReport, index: int) -> RangePredicate:
    low = float(report.edges[index]) if index else None
    high = float(report.edges[index + 1]) if index + 1 < len(report.counts) else None
    return RangePredicate("confidence", low, high, includes_low=False, includes_high=True)
