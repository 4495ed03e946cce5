"""Bands and normalized difference indices, as clear-sky means or on a single date."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from explorer.core.cloud_masks import get_not_clear_mask
from explorer.core.dates import format_date_label
from explorer.core.errors import InputError
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.tile import Tile

SPECTRAL_INDICES = {
    "ndvi": ("nir", "red"),
    "ndmi": ("nir", "swir1"),
    "nbr": ("nir", "swir2"),
    "mndwi": ("green", "swir1"),
}
# Atmospheric correction leaves a few negative values over water; z-scores are half negative.
_MAX_NEGATIVE_FRACTION = 0.1


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    schema = context.source.schema
    if not schema.bands:
        yield UnavailableFeature(tuple(SPECTRAL_INDICES), "the tiles have no spectral bands")
        return
    names = list(schema.bands)
    unavailable_reason = get_non_reflectance_reason(context)
    for index, bands in SPECTRAL_INDICES.items():
        if index in schema.bands:
            continue
        if not set(bands) <= set(schema.bands):
            advice = "give --sensor for band numbers such as B08, or name them with --bands"
            reason = f"it needs bands named {bands[0]} and {bands[1]}; {advice}"
            yield UnavailableFeature((index,), reason)
        elif unavailable_reason:
            yield UnavailableFeature((index,), unavailable_reason)
        else:
            names.append(index)
    unit = "mean of clear dates" if schema.clouds else ""
    for name in names:
        yield Feature(
            name,
            format_band_label(name),
            "Spectral",
            partial(compute_band_or_index, name=name),
            unit,
        )
    for name in names:
        for date_index, date in enumerate(schema.dates):
            yield Feature(
                f"{name}_{date}",
                f"{format_band_label(name)} in {format_date_label(date)}",
                "Single dates",
                partial(compute_band_or_index, name=name, date=date_index),
                on_demand=True,
            )


def format_band_label(name: str) -> str:
    is_acronym = name in SPECTRAL_INDICES or name.startswith(("nir", "swir"))
    return name.upper() if is_acronym else name.replace("_", " ").capitalize()


def compute_band_or_index(tile: Tile, name: str, date: int | None = None) -> np.ndarray | None:
    """Compute the band or index `name`, or return None if `tile` has no bands.

    With a `date` index, use that date's values, cloudy or not. Otherwise use clear-sky means.
    """
    spectral = tile.spectral
    if spectral is None:
        return None
    if name not in tile.schema.bands:
        first, second = (compute_band_or_index(tile, band, date) for band in SPECTRAL_INDICES[name])
        assert first is not None and second is not None
        with np.errstate(all="ignore"):
            return (first - second) / (first + second)
    band = spectral[tile.schema.bands.index(name)]
    if date is not None:
        return band[date]
    from explorer.imaging.composite import compute_clear_sky_mean

    return tile.get_or_compute(
        ("clear mean", name), lambda: compute_clear_sky_mean(band, get_not_clear_mask(tile))
    )


def get_non_reflectance_reason(context: FeatureContext) -> str | None:
    """Return why the bands are not reflectance, or None, from a sample of three tiles."""
    negative_count = finite_count = 0
    for name in context.sample_tiles(3):
        with suppress(InputError):
            if (spectral := context.source.open_tile(name).spectral) is not None:
                subsample = spectral[..., ::3, ::3]
                negative_count += int(np.count_nonzero(subsample < 0))
                finite_count += int(np.count_nonzero(np.isfinite(subsample)))
    if negative_count <= _MAX_NEGATIVE_FRACTION * finite_count:
        return None
    return (
        f"{negative_count / finite_count:.0%} of the band values are negative, so they are not "
        "reflectance (were they normalised?); a scale and offset in dataset.toml can undo that"
    )
