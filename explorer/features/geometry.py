"""A pixel's position within its object and its scene, and its error category."""

from collections.abc import Iterator
from functools import partial
from math import hypot, inf
from typing import Any

import numpy as np

from explorer.core.feature import Feature, FeatureContext, SceneStore, UnavailableFeature
from explorer.core.scene_reader import SceneReader
from explorer.core.tile import Tile

ERROR_TYPES = ("correct", "boundary", "extent", "segment")
BOUNDARY_BAND_NAMES = ("neither", "truth", "prediction", "both")
_VERSION = "3"
_WIDTH_TO_DIAGONAL_RATIO = 0.01
_MAX_DEFAULT_WIDTH = 3


def get_boundary_width(reader: SceneReader) -> int:
    """Return the declared tolerance in pixels, or else 1% of the scene's diagonal, from 1 to 3."""
    width = round(_WIDTH_TO_DIAGONAL_RATIO * hypot(*reader.layout.typical_shape))
    return reader.source.schema.boundary_width or min(max(width, 1), _MAX_DEFAULT_WIDTH)


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    if not context.source.schema.spatial:
        names = ("boundary_distance", "object_size", "edge_distance", "error_type")
        yield UnavailableFeature(names, "each image has one label, so there are no boundaries")
        return
    store = context.get_scene_store()
    layout, width = store.reader.layout, get_boundary_width(store.reader)

    def create_feature(name: str, label: str, **keywords: Any) -> Feature:
        compute = partial(_compute_values, store, width, name)
        keywords = {"version": _VERSION, "halo": inf, **keywords}
        return Feature(name, label, "Geometry", compute, **keywords)

    yield create_feature(
        "boundary_distance",
        "Distance to true boundary",
        unit="px",
        edges=_generate_distance_edges(max(layout.typical_shape) // 4),
    )
    yield create_feature(
        "object_size",
        "True object size",
        unit="px",
        edges=tuple(2**power for power in range(layout.max_pixel_count.bit_length() + 1)),
        wide_integers=layout.max_pixel_count > 2**24,
    )
    yield create_feature(
        "edge_distance",
        "Distance to scene edge",
        unit="px",
        edges=(0, *_generate_distance_edges(min(layout.typical_shape) // 2)),
    )
    create_outcome = partial(create_feature, focus=True, version=f"{_VERSION}:{width}")
    create_error_type = partial(
        create_outcome, levels=tuple(range(len(ERROR_TYPES))), level_names=ERROR_TYPES
    )
    yield create_error_type("error_type", "Error type")
    yield create_error_type("false_alarm_type", "False positive type")
    yield create_outcome("object_recall", "Recall of true object", on_demand=True)
    yield create_outcome(
        "boundary_band",
        "Boundary band",
        levels=tuple(range(len(BOUNDARY_BAND_NAMES))),
        level_names=BOUNDARY_BAND_NAMES,
        halo=width,
        on_demand=True,
    )
    yield create_feature(
        "object_centre", "Innermost pixel of object", levels=(0, 1), on_demand=True
    )


def _generate_distance_edges(max_distance: int) -> tuple[int, ...]:
    """Return bin edges up to `max_distance`: unit bins near a boundary, then wider ones."""
    edges = [1, 2]
    while edges[-1] < max_distance:
        edges.append(edges[-1] + 2 ** max(0, edges[-1].bit_length() - 3))
    return tuple(edges)


def _compute_values(store: SceneStore, width: int, name: str, tile: Tile) -> np.ndarray:
    from explorer.features._scene_geometry import compute_tile_values  # it imports Numba

    return compute_tile_values(store, width, _VERSION, name, tile)
