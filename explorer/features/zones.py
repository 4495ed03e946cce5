"""The zone that contains each pixel's centre."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.tile import Tile
from explorer.core.zones import OVERLAP_FEATURE, ZONE_FEATURE, Zones

# A search counts each zone in each tile, in one dense array.
_MAX_SEARCHED_CELLS = 1 << 24


def create_features(context: FeatureContext) -> Iterator[Feature]:
    if (zones := context.source.zones) is None:
        return
    create = partial(Feature, family="Zones", version=zones.digest)
    levels = zones.codes or tuple(range(len(zones.names)))
    yield create(
        ZONE_FEATURE,
        "Zone",
        compute=partial(_compute_levels, zones, np.array([*levels, np.nan])),
        levels=levels,
        level_names=zones.names,
        category_type="codes" if zones.codes else "text",
        wide_integers=max(map(abs, levels)) > 1 << 24,
        on_demand=len(levels) * len(context.tiles) > _MAX_SEARCHED_CELLS,
    )
    if zones.has_overlaps:
        compute = partial(_find_overlaps, zones)
        yield create(
            OVERLAP_FEATURE, "In several zones", compute=compute, levels=(0, 1), on_demand=True
        )


def create_features_from_name(name: str, context: FeatureContext) -> Iterator[UnavailableFeature]:
    """Give the reason only when `zone` is named: most data has no zones."""
    if name == ZONE_FEATURE:
        yield UnavailableFeature((name,), "it needs polygons, from --zones, and the 'geo' extra")


def _compute_levels(zones: Zones, levels: np.ndarray, tile: Tile) -> np.ndarray | None:
    return levels[zones.rasterize(tile.footprint)] if tile.footprint else None


def _find_overlaps(zones: Zones, tile: Tile) -> np.ndarray:
    if tile.footprint is None:
        return np.zeros(tile.shape, bool)
    return zones.rasterize(tile.footprint) != zones.rasterize(tile.footprint, reverse=True)
