"""Counts of cloudy dates within spans of consecutive dates, such as March to May."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from explorer.core.dates import format_date_label
from explorer.core.feature import Feature, FeatureContext
from explorer.core.schema import Schema
from explorer.core.tile import Tile

FAMILY = "Cloud spans"
_MAX_EXHAUSTIVE_DATE_COUNT = 12
_COARSE_INTERVAL_COUNT = 6


def create_features(context: FeatureContext) -> Iterator[Feature]:
    schema = context.source.schema
    if not schema.clouds:
        return
    for start, stop in _iter_spans(schema):
        first, last = schema.dates[start], schema.dates[stop - 1]
        yield Feature(
            f"cloudy_{first}_to_{last}",
            f"Cloudy dates from {format_date_label(first)} to {format_date_label(last)}",
            FAMILY,
            partial(_count_cloudy_dates, span=slice(start, stop)),
            levels=tuple(range(stop - start + 1)),
            clouds_only=True,
            on_demand=True,
        )


def _iter_spans(schema: Schema) -> Iterator[tuple[int, int]]:
    """Yield the (start, stop) date indices of spans that do not cross a gap.

    For a long series, the endpoints are limited to those of `_COARSE_INTERVAL_COUNT` intervals.
    """
    date_count = len(schema.dates)
    interval_count = (
        date_count if date_count <= _MAX_EXHAUSTIVE_DATE_COUNT else _COARSE_INTERVAL_COUNT
    )
    breakpoints = {index * date_count // interval_count for index in range(interval_count + 1)}
    for begin, end in pairwise((0, *schema.gaps, date_count)):
        endpoints = sorted({begin, end, *(index for index in breakpoints if begin < index < end)})
        yield from (
            span for span in combinations(endpoints, 2) if 1 < span[1] - span[0] < date_count
        )


def _count_cloudy_dates(tile: Tile, span: slice) -> np.ndarray | None:
    """Count the cloudy dates in `span`. The count is unknown (NaN) if any is unobserved."""
    if tile.clouds is None:
        return None
    counts = tile.clouds[span].sum(axis=0)
    if tile.unobserved is None:
        return counts
    return np.where(tile.unobserved[span].any(axis=0), np.nan, counts)
