"""Prefix sums along the brushed axis, as in Falcon (Moritz, Howe and Heer 2019).

When a count is repeated with only one feature's clause changed, it is computed once with that
feature as an extra axis. Each later brush position is then a subtraction. A clause that splits a
bin is never answered this way, so the result stays exact.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from explorer.core.feature import Feature
from explorer.core.selection import PolygonPredicate, Selection
from explorer.engine.array_cache import ArrayCache
from explorer.engine.axis import Axis
from explorer.engine.cell_table import CellTable
from explorer.engine.plan import PAIR_AXIS, PAIR_NAMES, AxisLike, get_axis_size, match_pairs

_CACHE_BYTES = 384 << 20
_SMALL_CUBE_CELLS, _MAX_CUBE_CELLS = 1 << 16, 1 << 24
_MAX_BINS = 128


class _Brush(NamedTuple):
    """A selection, split into complete bins of one axis and the other clauses."""

    axis: AxisLike
    selected_bins: np.ndarray
    other_clauses: Selection
    scan_cost: float
    """The cost of counting the selection directly, as a fraction of a full scan."""


class PrefixSums:
    """A cache of cubes: counts that are cumulative along their first axis."""

    def __init__(
        self,
        table: CellTable,
        get_feature: Callable[[str], Feature],
        get_axis: Callable[[str], Axis],
        count_directly: Callable[[tuple[AxisLike, ...], Selection], np.ndarray],
    ) -> None:
        self._table, self._get_axis, self._count_directly = table, get_axis, count_directly
        self._get_feature = get_feature
        self._cubes = ArrayCache(_CACHE_BYTES)
        self._total_costs = ArrayCache(1 << 20)
        # A gesture's views count the same selection.
        self._get_brushes = lru_cache(maxsize=16)(lambda where: list(self._iter_brushes(where)))
        self.hit_count = 0

    def try_count(self, by: tuple[AxisLike, ...], where: Selection) -> np.ndarray | None:
        """Return the counts from a cube, or None if none is cached or worth building yet."""
        output_size = prod(get_axis_size(self._table, axis) for axis in by)
        pending = None
        for brush in self._get_brushes(where):
            key = (brush.axis, by, frozenset(brush.other_clauses))
            if (cube := self._cubes.get(key)) is not None:
                return self._sum_bins(cube, brush.selected_bins)
            cube_size = output_size * (len(brush.selected_bins) + 1)
            if cube_size <= _MAX_CUBE_CELLS:
                # Build once direct counts have cost about as much as building would. A large cube
                # also costs memory, so it is built only for a query that is itself expensive.
                total_cost = self._total_costs.setdefault(key, np.zeros(1))
                is_affordable = cube_size <= _SMALL_CUBE_CELLS or brush.scan_cost >= 0.2
                if total_cost[0] >= 0.5 and is_affordable:
                    pending = key, brush
                total_cost += brush.scan_cost
        if pending is None:
            return None
        key, brush = pending
        cube = self._cubes.setdefault(key, self._build_cube(brush, by))
        return self._sum_bins(cube, brush.selected_bins)

    def _build_cube(self, brush: _Brush, by: tuple[AxisLike, ...]) -> np.ndarray:
        counts = self._count_directly((brush.axis, *by), brush.other_clauses)
        dtype = np.uint32 if self._table.pixel_count < 2**32 else np.int64
        bin_count = len(brush.selected_bins)
        cube = np.zeros((bin_count + 1, *counts.shape[1:]), dtype)
        for index in range(bin_count):
            np.add(cube[index], counts[index], out=cube[index + 1, ...], casting="unsafe")
        return cube

    def _iter_brushes(self, where: Selection) -> Iterator[_Brush]:
        """Yield a brush for each axis of `where` that may be the one that is moving."""
        table = self._table
        candidates = where.filter_clauses(lambda clause: not isinstance(clause, PolygonPredicate))

        def exclude_clauses(excluded: Selection) -> Selection:
            return where.filter_clauses(lambda clause: clause not in excluded.clauses)

        if clauses := candidates.select_clauses(*PAIR_NAMES):
            selected = np.all([match_pairs(table, clause) for clause in clauses], axis=0)
            cost = table.pair_pixel_counts[selected].sum() / table.pixel_count
            yield _Brush(PAIR_AXIS, selected, exclude_clauses(clauses), cost)
        for name in candidates.names:
            # A coordinate has no column unless it is an axis.
            if name in (*PAIR_NAMES, "tile") or self._get_feature(name).coordinate:
                continue
            axis, clauses = self._get_axis(name), candidates.select_clauses(name)
            if axis.bin_count <= _MAX_BINS:
                contained, intersected = axis.compute_bin_coverage(clauses)
                if np.array_equal(contained, intersected):
                    yield _Brush(axis, contained, exclude_clauses(clauses), 1)

    def _sum_bins(self, cube: np.ndarray, selected_bins: np.ndarray) -> np.ndarray:
        self.hit_count += 1
        padded = np.concatenate([[False], selected_bins, [False]])
        ranges = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
        if len(ranges) == 1:
            start, stop = ranges[0]
            return np.subtract(cube[stop], cube[start], out=np.empty(cube.shape[1:], np.int64))
        total = np.zeros(cube.shape[1:], np.int64)
        for start, stop in ranges:
            total += cube[stop] - cube[start]
        return total
