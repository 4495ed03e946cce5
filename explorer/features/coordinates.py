"""The coordinates of each pixel's centre."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from explorer.core.coordinates import Coordinate, PixelLocator
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.files import get_natural_sort_key
from explorer.core.tile import Tile

MAP_NAMES = ("map_x", "map_y")
GEOGRAPHIC_NAMES = ("lon", "lat")
POSITION_NAMES = ("position_x", "position_y")
_GRID_ASPECT_RATIO = 1.4
_GRID_GAP_FRACTION = 0.04


def create_features(context: FeatureContext) -> Iterator[Feature]:
    source = context.source
    if not source.schema.spatial or not any(map(source.get_footprint, context.tiles)):
        return
    locations = list(map(source.locate_tile, context.tiles))
    grids = [location.grid for location in locations]
    locator = PixelLocator(
        np.array([grid.transform if grid else [np.nan] * 6 for grid in grids], np.float64),
        np.hstack([[location.offset for location in locations], context.shapes], dtype=np.int64),
    )
    features = _create_pair(context, locator, MAP_NAMES, ("Map x", "Map y"), version="2")
    if any(crs_names := [grid.crs if grid else "" for grid in grids]) and find_spec("pyproj"):
        locator, labels = replace(locator, source_crs=crs_names), ("Longitude", "Latitude")
        features += _create_pair(context, locator, GEOGRAPHIC_NAMES, labels, unit="°", version="2")
    yield from (feature for feature in features if feature.name not in source.schema.layers)


def create_features_from_name(
    name: str, context: FeatureContext
) -> Iterator[Feature | UnavailableFeature]:
    """Create positions, or give a reason, only when they are named: most data needs neither."""
    if name in (*MAP_NAMES, *GEOGRAPHIC_NAMES):
        missing = "coordinates" if name in MAP_NAMES else "coordinate reference system"
        has_crs = any(
            grid and grid.crs for grid in map(context.source.get_footprint, context.tiles)
        )
        reason = "it needs the 'geo' extra" if has_crs else f"the truth has no {missing}"
        yield UnavailableFeature((name,), reason)
    elif name in POSITION_NAMES and not context.source.schema.spatial:
        yield UnavailableFeature((name,), "each sample is a whole image")
    elif name in POSITION_NAMES:
        # No version: a position depends on the other tiles, so its column must not persist.
        locator, labels = _arrange_scenes(context), ("Position x", "Position y")
        yield from _create_pair(context, locator, POSITION_NAMES, labels, unit="px", version=None)


def _create_pair(
    context: FeatureContext,
    locator: PixelLocator,
    names: tuple[str, str],
    labels: tuple[str, str],
    **keywords: Any,
) -> list[Feature]:
    tile_indices = {tile: index for index, tile in enumerate(context.tiles)}
    return [
        Feature(
            names[axis],
            labels[axis],
            "Coordinates",
            partial(_compute_coordinate, locator, axis, tile_indices),
            on_demand=True,
            wide_integers=True,  # in float32, a UTM northing has steps of 0.5 m
            coordinate=Coordinate(locator, axis),
            **keywords,
        )
        for axis in (0, 1)
    ]


def _compute_coordinate(
    locator: PixelLocator, axis: int, tile_indices: dict[str, int], tile: Tile
) -> np.ndarray:
    rows, columns = np.ogrid[: tile.shape[0], : tile.shape[1]]
    locate_pixels = partial(locator.locate_pixels, tile_indices[tile.name], rows, columns)
    return tile.get_or_compute(locator, locate_pixels)[axis]


def _arrange_scenes(context: FeatureContext) -> PixelLocator:
    """Lay the scenes out in a grid, in pixels, with y increasing downwards like the rows."""
    layout, own_tiles = context.get_scene_store().reader.layout, set(context.tiles)
    # A scene that only other models have also gets a slot, so that all models agree on positions.
    names = {scene.name for scene in layout.scenes} | {
        source.locate_tile(tile).scene
        for source in (context.source, *context.other_sources.values())
        for tile in source.tiles
        if tile not in own_tiles
    }
    slots = {name: slot for slot, name in enumerate(sorted(names, key=get_natural_sort_key))}
    max_shape = np.max([scene.shape for scene in layout.scenes], axis=0)
    height, width = (max_shape + math.ceil(_GRID_GAP_FRACTION * max_shape.min())).tolist()
    column_count = math.ceil(math.sqrt(len(slots) * _GRID_ASPECT_RATIO * height / width))
    positions = (divmod(slots[layout.get_scene(tile).name], column_count) for tile in context.tiles)
    return PixelLocator(
        np.array([(1, 0, column * width, 0, 1, row * height) for row, column in positions], float),
        np.array(list(map(layout.get_window, context.tiles)), np.int64),
    )
