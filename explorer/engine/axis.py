"""The axes of a count: bins of a feature, or a uniform grid for a density."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from explorer.core.errors import InputError
from explorer.core.feature import Feature
from explorer.core.selection import (
    Clause,
    MembershipPredicate,
    PolygonPredicate,
    RangePredicate,
    Selection,
    Value,
)
from explorer.engine.intervals import (
    INFINITY,
    as_floats,
    get_previous_float,
    intersects_intervals,
    is_within_intervals,
    to_intervals,
)
from explorer.index.model_index import Column

_TARGET_BIN_COUNT = 40
_MAX_BINS = 1_024
_RANGE_QUANTILES = (0.001, 0.999)


@dataclass(frozen=True)
class Axis:
    """Bins of one feature. A count along it has one extra slot, for missing values.

    A continuous bin holds `left <= value < right`; the outer bins also count values beyond them.
    """

    name: str
    values: tuple[float, ...]
    """Each bin's level, or its left edge."""
    edges: tuple[float, ...]
    labels: tuple[str, ...]
    discrete: bool
    dtype: type = np.float32
    """The `dtype` of the feature, to which the edges are rounded."""
    categories: tuple[Value, ...] = ()
    """The literal of each bin, if the bins are unordered categories."""
    edge_labels: tuple[str, ...] = ()
    """The text of each edge of a continuous axis."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.values, self.discrete))

    @classmethod
    def from_levels(
        cls,
        name: str,
        levels: Sequence[float],
        names: Sequence[str] | None,
        dtype: type = np.float32,
        categories: tuple[Value, ...] = (),
    ) -> Axis:
        step = min((right - left for left, right in pairwise(levels)), default=1)
        midpoints = [(left + right) / 2 for left, right in pairwise(levels)]
        edges = (levels[0] - step / 2, *midpoints, levels[-1] + step / 2)
        labels = names or [_format_value(level, dtype) for level in levels]
        return cls(name, tuple(levels), edges, tuple(labels), True, dtype, categories)

    @classmethod
    def from_edges(
        cls,
        name: str,
        edges: Sequence[float],
        dtype: type = np.float32,
        edge_names: Sequence[str] | None = None,
    ) -> Axis:
        edges = tuple(map(float, edges))
        if not 2 <= len(edges) <= _MAX_BINS + 1 or not (np.diff(as_floats(edges, dtype)) > 0).all():
            raise InputError(
                f"Invalid bins for {name!r}: expected 2 to {_MAX_BINS + 1} strictly ascending "
                f"edges, got {reprlib.repr(edges)}."
            )
        texts = tuple(edge_names or (_format_value(edge, dtype) for edge in edges))
        labels = [f"{left} to {right}" for left, right in pairwise(texts)]
        if len(labels) > 1:
            labels[0], labels[-1] = f"under {texts[1]}", texts[-2] + " and over" * bool(texts[-1])
        return cls(name, edges[:-1], edges, tuple(labels), False, dtype, edge_labels=texts)

    @property
    def bin_count(self) -> int:
        return len(self.values)

    @property
    def size(self) -> int:
        return self.bin_count + 1

    @cached_property
    def inner_edges(self) -> np.ndarray:
        """The edges between bins. A value's bin index is the number of edges <= the value."""
        return as_floats(self.values[1:], self.dtype)

    def get_bin_indices(self, values: np.ndarray) -> np.ndarray:
        """Return the bin index of each of `values`, or `bin_count` for NaN."""
        return np.where(
            np.isnan(values), self.bin_count, np.searchsorted(self.inner_edges, values, "right")
        )

    def create_clause(self, first: int, last: int) -> Clause:
        """Return a clause that selects exactly the bins `first` to `last`, inclusive."""
        if self.categories:
            return self.create_category_clause(range(first, last + 1))
        includes_last_bin = last == self.bin_count - 1
        if self.discrete and first == last:
            return MembershipPredicate.from_values(self.name, self._get_literal(first))
        if first == 0 and includes_last_bin and not self.discrete:
            return RangePredicate(self.name, low=-math.inf)
        low = self.values[first] if first > 0 or includes_last_bin else None
        if includes_last_bin:
            return RangePredicate(self.name, low)
        high = self.values[last] if self.discrete else self.values[last + 1]
        return RangePredicate(self.name, low, high, includes_high=self.discrete)

    def create_category_clause(self, indices: Iterable[int]) -> Clause:
        """Return a clause that selects the categories at `indices`."""
        return MembershipPredicate.from_values(self.name, *(self.categories[i] for i in indices))

    def _get_literal(self, index: int) -> Value:
        use_label = self.labels[index].isidentifier() and self.bin_count > 2
        return self.labels[index] if use_label else self.values[index]

    @cached_property
    def _bin_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The minimum and maximum value of each bin."""
        if self.discrete:
            levels = as_floats(self.values, self.dtype)
            return levels, levels
        lows = np.append(-INFINITY, self.inner_edges)
        return lows, np.append(get_previous_float(self.inner_edges), INFINITY)

    def compute_bin_coverage(self, clauses: Selection) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the bins that all `clauses` contain, and that all intersect."""
        contained, intersected = np.ones(self.bin_count, bool), np.ones(self.bin_count, bool)
        for clause in clauses:
            if isinstance(clause, PolygonPredicate):  # with this feature as both x and y
                contained[:] = False
                continue
            intervals = to_intervals(clause, self.dtype)
            contained &= is_within_intervals(intervals, *self._bin_bounds)
            intersected &= intersects_intervals(intervals, *self._bin_bounds)
        return contained, intersected


def _format_value(value: float, dtype: type) -> str:
    is_exact = dtype is np.float64 or (value % 1 == 0 and abs(value) <= 2**24)
    return f"{value:.16g}" if is_exact else f"{value:g}"


@dataclass(frozen=True)
class GridAxis:
    """`size` equal bins over [`low`, `high`], as in Datashader. Other values are not counted."""

    name: str
    low: float
    high: float
    size: int

    @classmethod
    def from_bounds(cls, name: str, bounds: Sequence[float], size: int) -> GridAxis:
        return cls(name, float(bounds[0]), float(bounds[1]), int(size))

    def __post_init__(self) -> None:
        if self.name == "tile":
            raise InputError("Invalid axis 'tile': expected a numeric feature.")
        if not (self.low < self.high and math.isfinite(self.high - self.low) and self.size > 0):
            raise InputError(
                f"Invalid axis {self.name!r}: expected a finite, ascending range and size > 0, "
                f"got low={self.low}, high={self.high}, size={self.size}."
            )

    @property
    def scale(self) -> float:
        return self.size / (self.high - self.low)

    @property
    def inner_edges(self) -> np.ndarray:
        return self.low + np.arange(1, self.size) / self.scale

    @property
    def centres(self) -> np.ndarray:
        return (np.arange(self.size) + 0.5 + self.low * self.scale) / self.scale


def fit_axis(feature: Feature, column: Column) -> Axis:
    """Return one bin per integer if there are few, or else round edges that exclude outliers."""
    minimum, maximum = column.extent
    is_integer = all(partition.is_integer for partition in column.partitions)
    max_exact_integer = 2**53 if feature.wide_integers else 2**24 - 1
    if (
        is_integer
        and 0 <= maximum - minimum <= _TARGET_BIN_COUNT
        and max(maximum, -minimum) <= max_exact_integer
    ):
        levels = range(int(minimum), int(maximum) + 1)
        return Axis.from_levels(feature.name, levels, None, feature.dtype)
    sample = np.concatenate([partition.sample for partition in column.partitions]).astype(
        np.float64
    )
    low, high = np.quantile(sample, _RANGE_QUANTILES).tolist() if sample.size else (0.0, 0.0)
    if low == high and math.isfinite(maximum - minimum):
        low, high = minimum, maximum
    if feature.wide_integers and is_integer:
        return Axis.from_edges(feature.name, _fit_integer_edges(low, high), feature.dtype)
    # The span must be wide enough for the edges to be distinct in the feature's dtype.
    min_span = max(abs(low), abs(high)) * (1e-7 if feature.wide_integers else 1e-4)
    span = max(high - low, min_span, 1e-30) if high > low else abs(low) or 1
    step = max(round_up_step(span / _TARGET_BIN_COUNT), int(is_integer))
    first, last = math.floor(low / step), math.floor(high / step) + 1
    edges = [float(f"{index * step:.10g}") for index in range(first, last + 1)]
    return Axis.from_edges(feature.name, edges, feature.dtype)


def _fit_integer_edges(low: float, high: float) -> range:
    """Return round integer edges that cover [`low`, `high`] and are distinct in float64."""
    resolution = math.ulp(max(abs(low), abs(high)))
    step = round(round_up_step(max((high - low) / _TARGET_BIN_COUNT, resolution, 1)))
    return range(math.floor(low) // step * step, math.floor(high) + step + 1, step)


def round_up_step(min_step: float) -> float:
    """Round `min_step` up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step * 0.999)
