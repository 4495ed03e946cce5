"""Compiles axes and a selection into output offsets and arguments for the scan kernel."""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from explorer.core.errors import InputError
from explorer.core.feature import Feature
from explorer.core.legend import UNPREDICTED
from explorer.core.limits import MAX_CELLS
from explorer.core.selection import (
    Clause,
    MembershipPredicate,
    PolygonPredicate,
    RangePredicate,
    Selection,
)
from explorer.engine.axis import Axis, GridAxis
from explorer.engine.cell_table import CellTable, RunTable
from explorer.engine.intervals import (
    as_floats,
    get_next_float,
    get_previous_float,
    is_within_intervals,
    to_intervals,
)

AxisLike = str | Axis | GridAxis
"""A string is one of `OUTCOME_NAMES`, or `PAIR_AXIS`."""

PAIR_AXIS = "truth and pred"
PAIR_NAMES = ("truth", "pred", "correct")
EXCLUDED_OFFSET = -(1 << 40)


class ScanOutput(IntEnum):
    """What the scan kernel writes about the matching pixels."""

    COUNTS = 0  # along the query's axes, after the reserved slots
    RUN_COUNTS = 1  # one count for each run
    ROWS = 2  # their number in the first slot, and their row indices after the reserved slots


class OutputOffsets(NamedTuple):
    """A run's output index is the sum of its three offsets. A negative sum excludes the run."""

    tile: np.ndarray
    pair: np.ndarray
    pattern: np.ndarray


class KernelArguments(NamedTuple):
    """The per-pixel part of a query. A column is identified by its row in `addresses`."""

    row_mask: np.ndarray  # the rows that satisfy the region clauses; empty if there are none
    addresses: np.ndarray  # shape (columns, shards)
    axis_column_count: int  # the axes' columns come first
    filters: np.ndarray  # rows of (column, start, stop), which slice `intervals`
    intervals: np.ndarray  # rows of (low, high), both inclusive
    clause_filter_count: int  # the remaining filters are the ranges of `grid_axes`
    binned_axes: np.ndarray  # rows of (column, stride, NaN bin, start, stop), slicing `bin_edges`
    bin_edges: np.ndarray
    grid_axes: np.ndarray  # rows of (column, stride, size)
    grid_transforms: np.ndarray  # rows of (scale, shift)
    # For features with `wide_integers`. These columns are rows of `exact_addresses`.
    exact_addresses: np.ndarray
    exact_filters: np.ndarray  # rows of (column, start, stop), which slice `exact_filter_edges`
    exact_filter_edges: np.ndarray  # a value matches if an odd number of edges are <= it
    exact_axes: np.ndarray  # like `binned_axes`
    exact_bin_edges: np.ndarray
    polygon_columns: np.ndarray  # rows of (x column, y column, whether they are exact columns)
    # The results of `rasterize_polygon`, concatenated over the polygons:
    polygon_transforms: np.ndarray
    polygon_rasters: np.ndarray
    polygon_edge_offsets: np.ndarray
    polygon_edges: np.ndarray


def get_axis_size(table: CellTable, axis: AxisLike) -> int:
    if not isinstance(axis, str):
        return axis.size
    class_count = len(table.legend)
    return {
        "tile": len(table.tiles),
        "truth": class_count,
        "pred": class_count + 1,
        "correct": 2,
        PAIR_AXIS: table.pair_count,
    }[axis]


def match_pairs(table: CellTable, clause: Clause) -> np.ndarray:
    """Return whether each (truth, prediction) pair satisfies a clause on `PAIR_NAMES`."""
    codes = table.legend.codes
    if isinstance(clause, RangePredicate):
        values = np.array([0, 1] if clause.name == "correct" else [*codes, np.nan])
        matches = ~np.isnan(values)
        if clause.low is not None:
            matches &= values >= clause.low if clause.includes_low else values > clause.low
        if clause.high is not None:
            matches &= values <= clause.high if clause.includes_high else values < clause.high
        return matches[table.pair_indices[clause.name]]
    assert isinstance(clause, MembershipPredicate)
    class_indices = {code: index for index, code in enumerate((*codes, UNPREDICTED))}
    is_member = np.zeros([get_axis_size(table, name) for name in clause.names], bool)
    for row in clause.rows:
        indices = (
            int(value) if name == "correct" else class_indices[value]
            for name, value in zip(clause.names, row, strict=True)
        )
        is_member[tuple(indices)] = True
    return is_member[tuple(table.pair_indices[name] for name in clause.names)] != clause.negated


def is_region_clause(clause: Clause, get_feature: Callable[[str], Feature]) -> bool:
    """Return whether `clause` is on one coordinate or on an (x, y) pair, and so needs no column."""
    first, *others = (get_feature(name).coordinate for name in clause.names)
    return first is not None and others in ([], [(first.locator, 1 - first.axis)])


class QueryPlan:
    """The plan for counting the pixels that match `where` along the axes `by`.

    Axes and clauses that are constant within a run become `output_offsets`; the others are
    evaluated per pixel. Per-pixel axes come last in the flat output, for locality of writes.
    """

    def __init__(
        self,
        table: CellTable,
        get_feature: Callable[[str], Feature],
        by: tuple[AxisLike, ...],
        where: Selection,
        get_row_mask: Callable[[Selection], np.ndarray],
    ) -> None:
        self.table, self._get_feature, self._get_row_mask = table, get_feature, get_row_mask
        self.output_offsets = OutputOffsets(
            np.zeros(len(table.tiles), np.int64),
            np.zeros(table.pair_count, np.int64),
            np.zeros(table.pattern_count, np.int64),
        )
        self.where, self.needs_runs = where, False
        self.pixel_clauses: list[Clause] = []
        self.pixel_axes: list[tuple[Axis | GridAxis, int]] = []
        self._axis_order = sorted(range(len(by)), key=lambda index: self._is_pixel_axis(by[index]))
        self._shape = [get_axis_size(table, by[index]) for index in self._axis_order]
        self.size = math.prod(self._shape)
        if self.size > MAX_CELLS:
            raise InputError(
                f"The count would have {self.size:,} cells, and the limit is {MAX_CELLS:,}. "
                "Use fewer axes or fewer bins."
            )
        for dimension, index in enumerate(self._axis_order):
            self._add_axis(by[index], stride=math.prod(self._shape[dimension + 1 :]))
        for clause in where:
            self._add_clause(clause)

    @property
    def reads_pixels(self) -> bool:
        return bool(self.pixel_clauses or self.pixel_axes)

    @cached_property
    def can_merge_runs(self) -> bool:
        """Whether the query depends on a cloud pattern only through its number of cloudy dates."""
        offsets = self.output_offsets.pattern
        return bool((offsets == offsets[self.table.merged_patterns]).all())

    @cached_property
    def run_table(self) -> RunTable:
        """The table with the fewest runs that is sufficient."""
        if not self.output_offsets.pattern.any():
            return self.table.cell_run_table
        return self.table.merged_run_table if self.can_merge_runs else self.table.run_table

    def reshape_output(self, flat_counts: np.ndarray) -> np.ndarray:
        """Return a view of `flat_counts` whose dimensions are in the order of `by`."""
        return flat_counts.reshape(self._shape).transpose(np.argsort(self._axis_order).tolist())

    def _is_pixel_axis(self, axis: AxisLike) -> bool:
        if isinstance(axis, Axis):
            return not self.table.is_pattern_feature(self._get_feature(axis.name))
        return isinstance(axis, GridAxis)

    def _add_axis(self, axis: AxisLike, stride: int) -> None:
        tile_offsets, pair_offsets, pattern_offsets = self.output_offsets
        if axis == "tile":
            tile_offsets += np.arange(len(tile_offsets)) * stride
        elif axis == PAIR_AXIS:
            pair_offsets += np.arange(len(pair_offsets)) * stride
        elif isinstance(axis, str):
            pair_offsets += self.table.pair_indices[axis] * stride
        elif isinstance(axis, GridAxis) or self._is_pixel_axis(axis):
            self.pixel_axes.append((axis, stride))
            if isinstance(axis, GridAxis) and self._get_feature(axis.name).wide_integers:
                bounds = RangePredicate(axis.name, axis.low, axis.high, includes_high=True)
                self.pixel_clauses.append(bounds)
        else:
            values = self.table.get_pattern_values(self._get_feature(axis.name))
            pattern_offsets += axis.get_bin_indices(values) * stride
        self.needs_runs |= not isinstance(axis, str)

    def _add_clause(self, clause: Clause) -> None:
        tile_offsets, pair_offsets, pattern_offsets = self.output_offsets
        name = clause.names[0]
        if isinstance(clause, PolygonPredicate):
            self.pixel_clauses.append(clause)
        elif isinstance(clause, MembershipPredicate) and name == "tile":
            indices = self.table.tile_indices
            is_member = np.zeros(len(tile_offsets), bool)
            is_member[[indices[str(tile)] for (tile,) in clause.rows if tile in indices]] = True
            tile_offsets[is_member == clause.negated] = EXCLUDED_OFFSET
        elif name in PAIR_NAMES:
            pair_offsets[~match_pairs(self.table, clause)] = EXCLUDED_OFFSET
        elif self.table.is_pattern_feature(feature := self._get_feature(name)):
            values = self.table.get_pattern_values(feature)
            matches = is_within_intervals(to_intervals(clause, feature.dtype), values, values)
            pattern_offsets[~matches] = EXCLUDED_OFFSET
            self.needs_runs = True
        else:
            self.pixel_clauses.append(clause)
        self.needs_runs |= bool(self.pixel_clauses)

    def build_kernel_arguments(self) -> KernelArguments:
        """Build the kernel's arguments, indexing any missing column.

        The column addresses are valid as long as this plan is referenced.
        """
        regions = [c for c in self.pixel_clauses if is_region_clause(c, self._get_feature)]
        column_clauses = [clause for clause in self.pixel_clauses if clause not in regions]
        axis_names = list(dict.fromkeys(axis.name for axis, _ in self.pixel_axes))
        names = [name for clause in column_clauses for name in clause.names]
        names = list(dict.fromkeys(axis_names + names))
        model_index, get_column_index = self.table.model_index, names.index
        features = list(map(self._get_feature, names))
        self._columns = model_index.get_columns(features)
        exact_names = [feature.name for feature in features if feature.wide_integers]
        exact_columns = [self._columns[get_column_index(name)] for name in exact_names]

        filters: list[tuple[list[int], np.ndarray]] = []
        exact_filters, polygons, polygon_columns = [], [], []
        for clause in column_clauses:
            if isinstance(clause, PolygonPredicate):
                polygons.append(clause)
                is_exact = set(clause.names) <= set(exact_names)
                indices = map((exact_names if is_exact else names).index, clause.names)
                polygon_columns.append([*indices, is_exact])
                for name, values in zip(clause.names, np.array(clause.vertices).T, strict=True):
                    bounds = values.min(), values.max()
                    bounding_interval = (
                        as_floats(np.array([bounds])) if is_exact else _to_inner_interval(*bounds)
                    )
                    filters.append(([get_column_index(name)], bounding_interval))
            else:
                name = clause.names[0]
                intervals = to_intervals(clause, self._get_feature(name).dtype)
                # Rounding is monotonic, so the float32 filter passes every exact match.
                filters.append(([get_column_index(name)], as_floats(intervals)))
                if name in exact_names:
                    edges = np.column_stack([intervals[:, 0], get_next_float(intervals[:, 1])])
                    exact_filters.append(([exact_names.index(name)], edges.ravel()))
        clause_filter_count = len(filters)

        binned_axes, exact_axes, grid_axes, grid_transforms = [], [], [], []
        for axis, stride in self.pixel_axes:
            column = get_column_index(axis.name)
            if axis.name in exact_names:
                header = [exact_names.index(axis.name), stride, axis.size - 1]
                exact_axes.append((header, axis.inner_edges))
            elif isinstance(axis, GridAxis):
                window = _to_inner_interval(axis.low, axis.high)
                if not any(  # a clause may already imply the window
                    header == [column] and is_within_intervals(window, *intervals.T).all()
                    for header, intervals in filters
                ):
                    filters.append(([column], window))
                grid_axes.append([column, stride, axis.size])
                grid_transforms.append([axis.scale, -axis.low * axis.scale])
            else:
                edges = np.append(axis.inner_edges, [np.nan] * (-len(axis.inner_edges) % 4))
                binned_axes.append(([column, stride, axis.bin_count], edges))

        shard_count = len(model_index.shards)
        return KernelArguments(
            self._get_row_mask(Selection(tuple(regions))),
            _stack_rows([column.addresses for column in self._columns], shard_count),
            len(axis_names),
            *_pack_ragged(filters, 3, np.empty((0, 2), np.float32)),
            clause_filter_count,
            *_pack_ragged(binned_axes, 5, np.empty(0, np.float32)),
            _stack_rows(grid_axes, 3),
            _stack_rows(grid_transforms, 2, np.float64),
            _stack_rows([column.exact_addresses for column in exact_columns], shard_count),
            *_pack_ragged(exact_filters, 3, np.empty(0)),
            *_pack_ragged(exact_axes, 5, np.empty(0)),
            _stack_rows(polygon_columns, 3),
            *_rasterize_polygons(polygons),
        )


def _to_inner_interval(low: float, high: float) -> np.ndarray:
    """Return the (1, 2) interval of the float32 values within the float64 range [low, high]."""
    first, last = as_floats(low), as_floats(high)
    first = get_next_float(first) if float(first) < low else first
    last = get_previous_float(last) if float(last) > high else last
    return np.array([[first, last]], np.float32)


def _stack_rows(rows: list, width: int, dtype: type = np.int64) -> np.ndarray:
    return np.array(rows, dtype).reshape(len(rows), width)


def _pack_ragged(
    items: list[tuple[list[int], np.ndarray]], width: int, empty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pack (header, array) items into rows of (*header, start, stop) and one concatenated array.

    `width` is the length of a row, and `empty` has the array's dtype and trailing shape.
    """
    rows, stop = [], 0
    for header, array in items:
        start, stop = stop, stop + len(array)
        rows.append([*header, start, stop])
    values = np.concatenate([empty, *(array for _, array in items)], dtype=empty.dtype)
    return _stack_rows(rows, width), np.ascontiguousarray(values)


def _rasterize_polygons(
    polygons: list[PolygonPredicate],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    from explorer.engine.polygon import RASTER_SIZE, rasterize_polygon

    transforms, rasters, edge_offsets, all_edges = [], [], [], np.empty((0, 4))
    for polygon in polygons:
        vertices = np.array(polygon.vertices, np.float64)
        transform, raster, offsets, edges = rasterize_polygon(vertices)
        transforms.append(transform)
        rasters.append(raster)
        edge_offsets.append(offsets + len(all_edges))
        all_edges = np.concatenate([all_edges, edges])
    return (
        _stack_rows(transforms, 4, np.float64),
        _stack_rows(rasters, RASTER_SIZE * RASTER_SIZE, np.uint8).ravel(),
        _stack_rows(edge_offsets, RASTER_SIZE + 1),
        all_edges,
    )
