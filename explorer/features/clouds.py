"""Temporal summaries of each pixel's cloud mask."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from explorer.core.dates import format_date_label
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.schema import Schema

UNOBSERVED_FEATURE = "unobserved_dates"
_MAX_FRACTION_BINS = 1000


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    schema = context.source.schema
    if not schema.clouds:
        names = ("cloud_fraction", "cloudy_dates", "longest_cloud_run")
        yield UnavailableFeature(names, "the tiles have no cloud masks")
        return
    date_count = len(schema.dates)
    counts = tuple(range(date_count + 1))
    yield _create_fraction_feature(schema)
    yield _create_cloud_feature(
        "cloudy_dates", "Cloudy dates", _count_cloudy_dates, levels=counts, version="2"
    )
    if schema.may_be_unobserved:
        yield _create_cloud_feature(
            UNOBSERVED_FEATURE, "Unobserved dates", _count_unobserved_dates, levels=counts
        )
    max_run_length = int(np.diff([0, *schema.gaps, date_count]).max())
    yield _create_cloud_feature(
        "longest_cloud_run",
        "Longest cloud run",
        partial(compute_longest_run, gaps=schema.gaps),
        unit="dates",
        levels=counts[: max_run_length + 1],
        version=f"1:{schema.gaps}",
    )
    for index, date in enumerate(schema.dates):
        yield _create_cloud_feature(
            f"cloudy_{date}",
            f"Cloud in {format_date_label(date)}",
            partial(_select_date, index=index),
            levels=(0, 1),
            level_names=("clear", "cloudy"),
        )


def compute_longest_run(
    clouds: np.ndarray, unobserved: np.ndarray | None = None, *, gaps: tuple[int, ...]
) -> np.ndarray:
    """Return the longest run of cloudy dates. Runs neither cross `gaps` nor wrap around.

    An `unobserved` date neither ends nor lengthens a run. The result is NaN if no date is observed.
    """
    current = np.zeros(clouds.shape[1:], np.int16)
    longest = current.copy()
    for index, cloudy in enumerate(clouds):
        if index in gaps:
            current[:] = 0
        current = (current + cloudy) * (
            cloudy if unobserved is None else cloudy | unobserved[index]
        )
        np.maximum(longest, current, out=longest)
    return longest if unobserved is None else np.where(unobserved.all(axis=0), np.nan, longest)


def _create_fraction_feature(schema: Schema) -> Feature:
    date_count = len(schema.dates)
    options: dict[str, object]
    if schema.may_be_unobserved:
        # The denominator varies, so bin k holds k / dates <= value < (k + 1) / dates. Where every
        # date is observed, these bins have the same counts as the levels below.
        denominator = min(date_count, _MAX_FRACTION_BINS)
        edges = tuple(count / denominator for count in range(denominator + 2))
        names = (*(f"{count}/{denominator}" for count in range(denominator + 1)), "")
        options = {"unit": "of observed dates", "edges": edges, "edge_names": names}
    else:
        counts = range(date_count + 1)
        options = {
            "unit": "of dates",
            "levels": tuple(count / date_count for count in counts),
            "level_names": tuple(f"{count}/{date_count}" for count in counts),
        }
    return _create_cloud_feature("cloud_fraction", "Cloud fraction", _compute_fraction, **options)


def _compute_fraction(clouds: np.ndarray, unobserved: np.ndarray | None) -> np.ndarray:
    observed_counts = len(clouds) if unobserved is None else len(clouds) - unobserved.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return clouds.sum(axis=0) / observed_counts


def _count_cloudy_dates(clouds: np.ndarray, unobserved: np.ndarray | None) -> np.ndarray:
    """A pixel without an observed date has no count, because 0 would pass for clear."""
    counts = clouds.sum(axis=0)
    return counts if unobserved is None else np.where(unobserved.all(axis=0), np.nan, counts)


def _count_unobserved_dates(clouds: np.ndarray, unobserved: np.ndarray | None) -> np.ndarray:
    return np.zeros(clouds.shape[1:]) if unobserved is None else unobserved.sum(axis=0)


def _select_date(clouds: np.ndarray, unobserved: np.ndarray | None, index: int) -> np.ndarray:
    if unobserved is None:
        return clouds[index]
    return np.where(unobserved[index], np.nan, clouds[index])


def _create_cloud_feature(
    name: str,
    label: str,
    summarize: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
    **kwargs: object,
) -> Feature:
    return Feature(
        name,
        label,
        "Clouds",
        lambda tile: None if tile.clouds is None else summarize(tile.clouds, tile.unobserved),
        clouds_only=True,
        **kwargs,  # type: ignore[arg-type]
    )
