"""Boundary IoU, and the decomposition of errors into boundary, extent and segment errors."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis import reporting
from explorer.analysis.accuracy.intervals import Estimate
from explorer.analysis.accuracy.proportions import estimate_proportion
from explorer.analysis.reporting import BaseReport, MetricMask, ReportTable, format_estimate
from explorer.analysis.spatial import object_detection
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.spatial.distance_profile import DistanceProfile, compute_distance_profile
from explorer.analysis.spatial.object_detection import ObjectDetectionReport
from explorer.analysis.spatial.shift import ShiftReport, estimate_shift
from explorer.analysis.unpredicted import format_unpredicted_notes
from explorer.core.formatting import format_count
from explorer.core.legend import Legend
from explorer.core.selection import MembershipPredicate, Selection, SelectionLike
from explorer.features.geometry import ERROR_TYPES, get_boundary_width
from explorer.features.offset_matches import OFFSET_MATCH_FEATURE

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

ERROR_CATEGORIES = ERROR_TYPES[1:]
# Indexed in one pass, because they share most of their intermediate results.
EDGE_FEATURES = (
    "boundary_distance",
    "error_type",
    "false_alarm_type",
    "boundary_band",
    OFFSET_MATCH_FEATURE,
    *object_detection.OBJECT_FEATURES,
)
_ERROR_DESCRIPTIONS = {
    "boundary": "a slightly displaced boundary",
    "extent": "part of an otherwise detected object",
    "segment": "an entirely missed object",
}


@dataclass(frozen=True, repr=False)
class EdgeReport(BaseReport):
    """The result of `Dataset.edges`. The field names are the keys of `as_json`."""

    model: str
    legend: Legend
    width: int
    """The tolerance, in pixels, of the error types and of Boundary IoU."""
    union: np.ndarray
    """Pixels labelled or predicted as each class."""
    misses: np.ndarray
    """Pixel counts of shape (classes, `ERROR_CATEGORIES`), like `false_alarms`."""
    false_alarms: np.ndarray
    kind_shares: Estimate
    """The fraction of all errors in each category, with errors classified as misses."""
    losses: Estimate
    """(`misses` + `false_alarms`) / `union`. A class's losses and its IoU sum to 1."""
    iou: Estimate
    boundary_iou: Estimate
    notes: tuple[str, ...]
    profile: DistanceProfile | None = None
    objects: ObjectDetectionReport | None = None
    shift: ShiftReport | None = None

    @property
    def _sections(self) -> dict[str, BaseReport]:
        sections = {"profile": self.profile, "objects": self.objects, "shift": self.shift}
        return {name: section for name, section in sections.items() if section is not None}

    def scores(self) -> pd.DataFrame:
        """Return a DataFrame of each class's IoU, Boundary IoU, and errors by category."""
        columns: dict[str, Any] = {"iou": self.iou, "boundary_iou": self.boundary_iou}
        for index, category in enumerate(ERROR_CATEGORIES):
            columns[f"{category}_misses"] = self.misses[:, index]
            columns[f"{category}_false_alarms"] = self.false_alarms[:, index]
            columns[f"{category}_loss"] = self.losses[:, index]
        return reporting.build_class_dataframe(self.legend, columns)

    def format_sentences(self) -> list[str]:
        sentences = []
        if not np.isnan(self.kind_shares.value).any():
            index = int(self.kind_shares.value.argmax())
            category = ERROR_CATEGORIES[index]
            sentences.append(
                f"The most frequent type is the {category} error, {_ERROR_DESCRIPTIONS[category]}: "
                f"{format_estimate(self.kind_shares[index], '.0%')} of "
                f"{format_count(int(self.misses.sum()), 'error')}."
            )
        for section in self._sections.values():
            sentences += section.format_sentences()
        return [*sentences, *self.notes]

    def build_tables(self) -> list[ReportTable]:
        labels = self.legend.labels
        overlap = {"IoU": self.iou, "Boundary IoU": self.boundary_iou}
        category_tables = [
            reporting.build_table(
                title, "Class", labels, dict(zip(ERROR_CATEGORIES, counts.T, strict=True))
            )
            for title, counts in (
                ("False negatives (omission)", self.misses),
                ("False positives (commission)", self.false_alarms),
            )
        ]
        return [
            reporting.build_table(f"Overlap scores of {self.model}", "Class", labels, overlap),
            *category_tables,
            *(table for section in self._sections.values() for table in section.build_tables()),
        ]

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "classes": self.legend.codes,
            "names": self.legend.names,
            "kinds": ERROR_CATEGORIES,
        }
        fields |= {name: value for name, value in vars(self).items() if name != "legend"}
        fields |= {name: section.as_json() for name, section in self._sections.items()}
        return reporting.to_jsonable(fields)


def build_edge_report(engine: QueryEngine, where: SelectionLike = None) -> EdgeReport:
    """Return the report with its distance profile, object detection and shift sections."""
    return replace(
        compute_boundary_errors(engine, where),
        profile=compute_distance_profile(engine, where),
        objects=object_detection.evaluate_object_detection(engine, where),
        shift=estimate_shift(engine, where),
    )


def compute_boundary_errors(engine: QueryEngine, where: SelectionLike = None) -> EdgeReport:
    """Return the error categories and Boundary IoU, without the report's optional sections."""
    engine.build_columns(EDGE_FEATURES)
    selection, block_axis = engine.resolve_selection(where), get_resampling_blocks(engine).axis
    metric_mask = MetricMask.from_selection(engine, where)

    def estimate_metric(metric: str, numerator: np.ndarray, denominator: np.ndarray) -> Estimate:
        return metric_mask(metric, estimate_proportion(engine, numerator, denominator))

    # Level 0 of both features is "correct", and the last entry of an axis counts missing values.
    truth_counts = engine.count([block_axis, "truth", "error_type"], selection)
    pred_counts = engine.count([block_axis, "pred", "false_alarm_type"], selection)
    true_positives, misses = truth_counts[..., 0], truth_counts[..., 1:-1]
    false_alarms = pred_counts[:, :-1, 1:-1]
    union = true_positives + (misses + false_alarms).sum(axis=-1)
    correct_counts, error_counts = true_positives.sum(axis=1), misses.sum(axis=(1, 2))
    band_intersection, band_union = count_boundary_overlap(engine, selection)

    accuracy = estimate_metric("accuracy", correct_counts, correct_counts + error_counts)
    notes = list(
        metric_mask.notes
        or reporting.format_absent_class_notes(engine, engine.count_classes(selection))
    )
    notes += format_unpredicted_notes(engine, selection, "counted as false negatives")
    notes += reporting.format_interval_notes(engine, accuracy)
    has_no_boundary = union.any(axis=0) & ~band_union.any(axis=0)
    if names := reporting.format_names(np.array(engine.legend.labels)[has_no_boundary]):
        notes.append(f"Boundary IoU is undefined for {names}: no boundary is in scope.")
    return EdgeReport(
        model=engine.name,
        legend=engine.legend,
        width=get_boundary_width(engine.scene_reader),
        union=union.sum(axis=0),
        misses=misses.sum(axis=0),
        false_alarms=false_alarms.sum(axis=0),
        kind_shares=estimate_metric("recall", misses.sum(axis=1), error_counts[:, None]),
        losses=estimate_metric("iou", misses + false_alarms, union[..., None]),
        iou=estimate_metric("iou", true_positives, union),
        boundary_iou=estimate_metric("iou", band_intersection, band_union),
        notes=tuple(notes),
    )


def count_boundary_overlap(engine: QueryEngine, where: Selection) -> tuple[np.ndarray, np.ndarray]:
    """Return the (tiles, classes) intersection and union of the true and predicted inner bands."""
    block_axis = get_resampling_blocks(engine).axis

    def count_in_bands(class_axis: str, selection: Selection, *bands: str) -> np.ndarray:
        selection &= MembershipPredicate.from_values("boundary_band", *bands)
        return engine.count([block_axis, class_axis], selection)[:, : len(engine.legend)]

    correct = where & MembershipPredicate.from_values("correct", 1)
    intersection = count_in_bands("truth", correct, "both")
    truth_counts = count_in_bands("truth", where, "truth", "both")
    pred_counts = count_in_bands("pred", where, "prediction", "both")
    return intersection, truth_counts + pred_counts - intersection
