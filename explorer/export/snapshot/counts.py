"""Exact counts over the whole dataset, serialized for a snapshot's matrix and histogram."""

import json
import zlib
from base64 import b64encode
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from explorer.analysis.accuracy.intervals import estimate_score_differences
from explorer.analysis.reporting import stack_estimates, to_jsonable
from explorer.analysis.selection_labels import describe_selection
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.strata import (
    compare_strata,
    format_bin_range,
    partition_bins,
    select_categories,
)
from explorer.core.selection import PolygonPredicate, Selection
from explorer.engine.axis import Axis
from explorer.engine.plan import PAIR_NAMES
from explorer.engine.query_engine import QueryEngine
from explorer.state import StateSnapshot
from explorer.stats.jackknife import Estimate
from explorer.stats.multiple_testing import compute_significant_signs

IN_BRUSH, IN_FOCUS, IN_SCOPE = 1, 2, 4
_MAX_CUBE_CELLS = 3_000_000
_MAX_BINS = 128
_MAX_INTERVALS = 4_000
_MAX_RESAMPLED_VALUES = 2_000_000


@dataclass(frozen=True)
class SelectionParts:
    """A selection split into editable (`cells`, `brush`) and fixed (`scope`, `focus`) clauses."""

    engine: QueryEngine
    axis: Axis | None
    cells: Selection
    brush: Selection
    scope: Selection
    focus: Selection

    @classmethod
    def from_snapshot(cls, snapshot: StateSnapshot) -> SelectionParts:
        engine, where, feature = snapshot.engine, snapshot.where, snapshot.feature
        editable = where.filter_clauses(lambda clause: not isinstance(clause, PolygonPredicate))
        cells = editable.select_clauses(*PAIR_NAMES)
        brush = editable.select_clauses(feature) if feature else Selection()
        fixed = where.filter_clauses(lambda clause: clause not in (cells & brush).clauses)
        axis = engine.get_axis(feature) if feature else None
        return cls(engine, axis, cells, brush, engine.get_scope(fixed), engine.get_focus(fixed))

    def merge_adjacent_bins(self) -> SelectionParts:
        """Return a copy whose axis has half as many bins. The counts remain exact.

        Categories cannot be merged, so their axis is dropped and the brush becomes fixed.
        """
        assert self.axis
        if self.axis.categories:
            return replace(self, axis=None, brush=Selection(), scope=self.scope & self.brush)
        edges = (*self.axis.edges[:-1:2], self.axis.edges[-1])
        return replace(self, axis=self.engine.get_axis(self.axis.name, edges))


def pack_array(counts: np.ndarray) -> dict[str, str]:
    """Return `counts` as base64 zlib data, with the smallest JavaScript typed array that fits.

    Counts beyond 32 bits use Float64Array, which is exact below 2**53.
    """
    bits = 8 * np.min_scalar_type(int(counts.max(initial=0))).itemsize
    type_name, dtype = (f"Uint{bits}", f"<u{bits // 8}") if bits < 64 else ("Float64", "<f8")
    return {"type": f"{type_name}Array", "bytes": pack_bytes(counts.astype(dtype).tobytes(), 4)}


def pack_json(content: Any) -> str:
    return pack_bytes(encode_script_json(content).encode())


def pack_bytes(content: bytes, level: int = 6) -> str:
    """Return `content` as base64 zlib data, for the browser's DecompressionStream."""
    return b64encode(zlib.compress(content, level)).decode()


def measure_json_size(content: Any) -> int:
    return len(encode_script_json(content))


def encode_script_json(content: Any) -> str:
    """Return JSON with "<" escaped, so that it cannot close the enclosing script element."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def build_count_cubes(
    parts: SelectionParts, max_bytes: float
) -> tuple[SelectionParts, dict[int, dict[str, str]]]:
    """Count by (bin, truth, prediction), merging bins until the result fits in `max_bytes`.

    Returns `parts` with the final axis, and one packed cube for each combination of the flags
    `IN_BRUSH` and `IN_FOCUS`. Merging stops at 2 bins, even if the result is still too large.
    """
    class_count = len(parts.engine.legend)
    matrix_size = class_count * (class_count + 1)
    while True:
        bin_count = parts.axis.bin_count if parts.axis else 1
        if bin_count <= 2:
            return parts, _pack_cubes(parts)
        is_categorical = bool(parts.axis and parts.axis.categories)
        if (
            is_categorical or bin_count <= _MAX_BINS
        ) and bin_count * matrix_size <= _MAX_CUBE_CELLS:
            cubes = _pack_cubes(parts)
            if measure_json_size(cubes) <= max_bytes:
                return parts, cubes
        parts = parts.merge_adjacent_bins()


def _pack_cubes(parts: SelectionParts) -> dict[int, dict[str, str]]:
    selections = {0: parts.scope}
    for flag, clauses in ((IN_BRUSH, parts.brush), (IN_FOCUS, parts.focus)):
        if clauses:
            selections |= {flags | flag: where & clauses for flags, where in selections.items()}
    by = [parts.axis] if parts.axis else []
    return {
        flags: pack_array(parts.engine.count_matrix(where, by))
        for flags, where in selections.items()
    }


def serialize_selection(parts: SelectionParts) -> dict[str, Any]:
    """Return the text and label of each part, and the flat indices of the selected cells."""
    engine = parts.engine
    content = {
        name: _describe_clauses(engine, where) if (where := getattr(parts, name)) else None
        for name in ("cells", "brush", "scope", "focus")
    }
    cell_indices = np.flatnonzero(engine.get_selected_cells(parts.cells)).tolist()
    return content | {"cellIndices": cell_indices}


def _describe_clauses(engine: QueryEngine, where: Selection) -> dict[str, str]:
    return {"text": str(where), "label": describe_selection(engine, where)}


def serialize_axis(parts: SelectionParts) -> dict[str, Any] | None:
    """Return the lookup tables of the histogram, or None if it has no feature.

    "clauses" has the key "FIRST-LAST" for every range of bins or single category.
    """
    engine, axis = parts.engine, parts.axis
    if axis is None:
        return None
    feature = engine.registry.get_feature(axis.name)
    bin_counts = engine.count([axis], parts.scope)[:-1]
    indices = select_categories(axis, bin_counts, Selection())[0]
    groups = [(index, index) for index in indices] or partition_bins(bin_counts, 2)
    clauses = {
        f"{first}-{last}": _describe_clauses(engine, Selection((axis.create_clause(first, last),)))
        for first, last in np.transpose(_list_bin_ranges(axis)).tolist()
    }
    return {
        "name": axis.name,
        "label": feature.label,
        "isFocus": feature.focus,
        "labels": axis.labels,
        "categories": [repr(category) for category in axis.categories] or None,
        "savedBins": np.flatnonzero(axis.compute_bin_coverage(parts.brush)[1]).tolist(),
        "groups": [[*span, format_bin_range(axis, *span)] for span in groups],
        "clauses": clauses,
        "intervals": {} if feature.focus else _compute_intervals(parts, axis, groups),
    }


def _list_bin_ranges(axis: Axis) -> tuple[np.ndarray, ...]:
    """Return the first and the last bin of each possible brush."""
    return (np.diag_indices if axis.categories else np.triu_indices)(axis.bin_count)


def _compute_intervals(
    parts: SelectionParts, axis: Axis, groups: list[tuple[int, int]]
) -> dict[str, Any]:
    """Return confidence intervals of the differences in recall and Dice between strata.

    The keys are "groups", "saved" (the saved brush) and, within the size limits, "FIRST-LAST"
    for every range of bins or single category.
    """
    engine, intervals = parts.engine, {}
    blocks = get_resampling_blocks(engine)
    if len(groups) > 1:
        low_group, high_group = (
            engine.count_classes(parts.scope & axis.create_clause(*span), [blocks.axis])
            for span in (groups[0], groups[-1])
        )
        differences = estimate_score_differences(engine, high_group, low_group)
        intervals["groups"] = _serialize_intervals(differences)
    if parts.brush:
        differences = compare_strata(engine, axis.name, parts.scope & parts.brush).differences
        intervals["saved"] = _serialize_intervals(differences)
    first_bins, last_bins = _list_bin_ranges(axis)
    interval_count = len(first_bins) * len(engine.legend)
    resampled_count = interval_count * len(blocks.tile_to_block)
    if interval_count <= _MAX_INTERVALS and resampled_count <= _MAX_RESAMPLED_VALUES:
        by_bin = engine.count_classes(parts.scope, by=[blocks.axis, axis])
        prefix_sums = by_bin.map(lambda counts: np.cumsum(counts, axis=1) - counts)
        inside = prefix_sums.map(lambda sums: sums[:, last_bins + 1] - sums[:, first_bins])
        outside = prefix_sums.map(lambda sums: sums[:, -1:]) - inside
        differences = estimate_score_differences(engine, inside, outside)
        for index, (first, last) in enumerate(zip(first_bins, last_bins, strict=True)):
            intervals[f"{first}-{last}"] = _serialize_intervals(differences, index)
    return intervals


def _serialize_intervals(differences: dict[str, Estimate], index: Any = ...) -> dict[str, Any]:
    """Return [low, high, significant] per score, corrected for all the tests displayed together."""
    estimates = {name: differences[name][index] for name in ("recall", "dice")}
    significant = (compute_significant_signs(stack_estimates(estimates.values())) != 0).astype(int)
    return {
        name: [*to_jsonable(np.round([estimate.low, estimate.high], 5)), flags.tolist()]
        for (name, estimate), flags in zip(estimates.items(), significant, strict=True)
    }
