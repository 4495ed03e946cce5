"""The detection rate of ground-truth objects, by class and size."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis import reporting
from explorer.analysis.accuracy.intervals import Estimate
from explorer.analysis.accuracy.proportions import estimate_proportion
from explorer.analysis.reporting import DEFAULT_MAX_ROWS, BaseReport, ReportTable, format_estimate
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.spatial.region_table import MAX_JSON_ROWS, RegionTable, merge_chunks
from explorer.core.formatting import format_count
from explorer.core.selection import MembershipPredicate, RangePredicate, SelectionLike

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

OBJECT_FEATURES = ("object_centre", "object_size", "object_recall")
MIN_DETECTION_RECALL = 0.5
MISSED_OBJECT_PREDICATE = RangePredicate("object_recall", high=MIN_DETECTION_RECALL)
_SIZE_BIN_RATIO = 4


@dataclass(frozen=True, repr=False)
class ObjectDetectionReport(BaseReport):
    """Objects and detections. The field names are the keys of `as_json`.

    An object is detected if at least `MIN_DETECTION_RECALL` of it is predicted as its class.
    """

    region_table: RegionTable
    edges: tuple[int, ...]
    """The edges of the size bins, in pixels: `low <= size < high`."""
    counts: np.ndarray
    """Shape (classes, size bins), like `found` and `share_found`."""
    found: np.ndarray
    share_found: Estimate
    share_by_size: Estimate
    share_by_class: Estimate

    @property
    def size_labels(self) -> list[str]:
        return [f"{low:,}–{high - 1:,}" for low, high in pairwise(self.edges)]

    @property
    def missed(self) -> RegionTable:
        return self.region_table[self.region_table.columns["recall"] < MIN_DETECTION_RECALL]

    def frame(self) -> pd.DataFrame:
        """Return a DataFrame with a row for each object, by descending size."""
        return self.region_table.to_dataframe().assign(
            found=lambda table: table["recall"] >= MIN_DETECTION_RECALL
        )

    def format_sentences(self) -> list[str]:
        if not self.counts.any():
            return ["The detection rate is undefined: no object has its innermost pixel in scope."]
        text = f"{self.found.sum():,} of {format_count(self.counts.sum(), 'object')} are detected."
        if self.counts.sum() > self.found.sum():
            missed, rates = self.counts - self.found, self.share_by_class
            worst = int(np.nanargmin(rates.value))
            text += (
                f" The rate is lowest for {self.region_table.legend.labels[worst]}, "
                f"{format_estimate(rates[worst], '.0%')}, whose misses are most often "
                f"{self.size_labels[missed[worst].argmax()]} pixels in size."
            )
        return [text]

    def build_tables(self, max_rows: int = DEFAULT_MAX_ROWS) -> list[ReportTable]:
        counts = self.counts.sum(axis=0)
        columns: dict[str, Any] = {
            "Objects": counts,
            "Detected": self.found.sum(axis=0),
            "Detection rate": self.share_by_size,
        }
        size_table = reporting.build_table(
            "Objects by size", "Pixels", self.size_labels, columns, ".0%"
        )
        rows = [
            (
                region["tile"],
                self.region_table.legend.label(region["truth"]),
                f"{region['pixels']:,}",
                f"{int(region['recall'] * 100 + 1e-4)}%",
                f"{region['row']}, {region['col']}",
            )
            for region in self.missed[:max_rows]
        ]
        non_empty_rows = [row for row, count in zip(size_table.rows, counts, strict=True) if count]
        return [
            ReportTable(size_table.title, size_table.header, non_empty_rows),
            ReportTable(
                "Missed objects", ("Tile", "Class", "Pixels", "Recall", "Row, column"), rows
            ),
        ]

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "region_table"}
        return reporting.to_jsonable(fields | {"largest_missed": list(self.missed[:MAX_JSON_ROWS])})


def evaluate_object_detection(
    engine: QueryEngine, where: SelectionLike = None
) -> ObjectDetectionReport:
    """Evaluate the objects whose innermost pixel is in scope and whose class `where` selects."""
    engine.build_columns(OBJECT_FEATURES)
    selection = (
        engine.get_scope(where)
        & engine.get_focus(where).select_clauses("truth")
        & MembershipPredicate.from_values("object_centre", 1)
    )
    block_axis = get_resampling_blocks(engine).axis
    names = [block_axis, "truth", "object_size", "object_recall"]
    columns = merge_chunks(engine.iter_rows(names, selection))
    blocks = (columns["tile"] if block_axis == "tile" else columns.pop(block_axis)).astype(np.int64)
    columns["pixels"] = columns.pop("object_size").astype(np.int64)
    columns["recall"] = columns.pop("object_recall")
    edges = [1]
    while edges[-1] <= engine.scene_layout.max_pixel_count:
        edges.append(edges[-1] * _SIZE_BIN_RATIO)
    size_bins = np.searchsorted(edges, columns["pixels"], "right") - 1
    cells = blocks, engine.legend.get_indices(columns["truth"]), size_bins
    counts, detections = np.zeros(
        (2, len(engine.count([block_axis])), len(engine.legend), len(edges) - 1), np.int64
    )
    np.add.at(counts, cells, 1)
    np.add.at(detections, cells, (columns["recall"] >= MIN_DETECTION_RECALL).astype(np.int64))

    def estimate_rate(*summed_axes: int) -> Estimate:
        return estimate_proportion(engine, detections.sum(summed_axes), counts.sum(summed_axes))

    return ObjectDetectionReport(
        RegionTable.from_columns(engine, columns),
        edges=tuple(edges),
        counts=counts.sum(axis=0),
        found=detections.sum(axis=0),
        share_found=estimate_rate(),
        share_by_size=estimate_rate(1),
        share_by_class=estimate_rate(2),
    )
