"""The candidate conditions of a search, each with its selection and its description."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from explorer.core.dates import format_date_label
from explorer.core.feature import Feature
from explorer.core.selection import Selection
from explorer.features import cloud_spans
from explorer.features.clouds import UNOBSERVED_FEATURE

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

DATE_SPAN_GROUP, FEATURE_PAIR_GROUP = "spans of dates", "pairs of features"
_MAX_CATEGORIES = 32


@dataclass(frozen=True)
class Condition:
    """A selection whose recall is compared with that of its complement."""

    selection: Selection
    description: str
    """A clause that follows "where", such as "April is cloudy"."""
    test_group: str
    """The family of tests that shares a false-positive budget: the feature's name,
    `DATE_SPAN_GROUP` or `FEATURE_PAIR_GROUP`."""

    @property
    def is_compound(self) -> bool:
        """Whether it combines several dates or features, and so must outperform each of them."""
        return self.test_group in (DATE_SPAN_GROUP, FEATURE_PAIR_GROUP)

    def __and__(self, other: Condition) -> Condition:
        description = f"{self.description} and {other.description}"
        return Condition(self.selection & other.selection, description, FEATURE_PAIR_GROUP)


class FeatureSplits:
    """All binary splits of one feature's bins.

    Split ``i`` selects the bins from ``first_bins[i]`` to ``last_bins[i]`` inclusive.
    ``sides[i]`` is "high" for an upper tail, "low" for a lower tail, and "single" for one interior
    level or any category. No split selects pixels without a value.
    """

    def __init__(self, engine: QueryEngine, name: str) -> None:
        self.feature, self.axis = engine.registry.get_feature(name), engine.get_axis(name)
        self.test_group = DATE_SPAN_GROUP if is_date_span(self.feature) else name
        self._dates = engine.schema.dates
        last_bin = self.axis.bin_count - 1
        splits = [("high", first, last_bin) for first in range(1, last_bin + 1)]
        splits += [("low", 0, last) for last in range(last_bin)]
        if self.axis.categories:
            splits = [("single", index, index) for index in range(last_bin + 1) if last_bin]
        elif (
            self.axis.discrete and last_bin < _MAX_CATEGORIES and not is_cloud_summary(self.feature)
        ):
            splits += [("single", index, index) for index in range(1, last_bin)]
        self.sides = np.array([split[0] for split in splits], dtype=str)
        bin_ranges = np.array([split[1:] for split in splits], dtype=int).reshape(-1, 2)
        self.first_bins, self.last_bins = bin_ranges.T

    def __len__(self) -> int:
        return len(self.sides)

    def sum_inside(self, counts: np.ndarray, axis: int) -> np.ndarray:
        """Convert `counts` per bin along `axis` to counts inside each split."""
        cumulative = np.insert(counts.cumsum(axis), 0, 0, axis)
        return cumulative.take(self.last_bins + 1, axis) - cumulative.take(self.first_bins, axis)

    def get_condition(self, index: int) -> Condition:
        """Return the condition of split `index`."""
        first, last = int(self.first_bins[index]), int(self.last_bins[index])
        description = self._format_description(str(self.sides[index]), first, last)
        selection = Selection((self.axis.create_clause(first, last),))
        return Condition(selection, description, self.test_group)

    def _format_description(self, side: str, first: int, last: int) -> str:
        feature, axis = self.feature, self.axis
        date = feature.name.removeprefix("cloudy_")
        if feature.name == get_cloud_feature_name(date) and date in self._dates:
            return f"{format_date_label(date)} is {axis.labels[first]}"
        if is_date_span(feature) and axis.bin_count == 3:
            start, end = feature.label.removeprefix("Cloudy dates from ").split(" to ")
            state = "cloudy" if side == "high" else "clear"
            if first == last:
                return f"{start} and {end} are both {state}"
            return f"{start} or {end} is {state}"
        if is_date_span(feature):
            noun = feature.label.removeprefix("Cloudy ")
            return _format_cloudy_date_range(first, last, axis.bin_count - 1, noun)
        if feature.name == "cloud_fraction" and self._dates and not axis.discrete:
            return _format_observed_fraction(first, last, axis.bin_count - 1)
        if feature.name in ("cloud_fraction", "cloudy_dates") and self._dates:
            return _format_cloudy_date_range(first, last, axis.bin_count - 1, "dates")
        if axis.discrete:
            bound = "" if first == last else "at least " if side == "high" else "at most "
            value = axis.labels[last if side == "low" else first]
        else:
            bound = "at least " if side == "high" else "below "
            edge = axis.values[first if side == "high" else last + 1]
            value = f"{edge:,.0f}" if edge % 1 == 0 and abs(edge) <= 2**53 else f"{edge:,.6g}"
        unit = f" {feature.unit}" if feature.unit and " " not in feature.unit else ""
        if value == "1":
            unit = unit.removesuffix("s")
        return f"{_decapitalize_label(feature.label)} is {bound}{value}{unit}"


def _format_cloudy_date_range(first: int, last: int, date_count: int, noun: str) -> str:
    if first == date_count:
        return f"all {date_count} {noun} are cloudy"
    if last == 0:
        return f"none of the {date_count} {noun} is cloudy"
    bound, count = ("at least", first) if first else ("at most", last)
    return f"{bound} {count} of the {date_count} {noun} {'is' if count == 1 else 'are'} cloudy"


def _format_observed_fraction(first: int, last: int, denominator: int) -> str:
    if first == denominator:
        return "all observed dates are cloudy"
    if last == denominator - 1:
        return "some observed date is clear"
    bound, numerator = ("at least", first) if first else ("less than", last + 1)
    return f"{bound} {numerator}/{denominator} of the observed dates are cloudy"


def _decapitalize_label(label: str) -> str:
    """Lowercase the first letter, unless `label` starts with an acronym such as NDVI."""
    return label[0].lower() + label[1:] if label[1:2].islower() else label


def is_cloud_summary(feature: Feature) -> bool:
    reads_cloud_mask = feature.clouds_only or feature.family == "Clouds"
    return reads_cloud_mask and feature.name != UNOBSERVED_FEATURE


def get_cloud_feature_name(date: str) -> str:
    return f"cloudy_{date}"


def is_date_span(feature: Feature) -> bool:
    return feature.family == cloud_spans.FAMILY
