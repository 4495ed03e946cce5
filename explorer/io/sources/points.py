"""A map that is to be sampled, and the points that sample it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.scene import Raster
from explorer.core.source import POLYGON_LAYER, Source
from explorer.core.tile import Tile
from explorer.io.backends.base import RasterScene, SceneSet
from explorer.io.formats.rasters import open_raster
from explorer.io.names import STRATUM_FIELDS
from explorer.io.pairing.file_names import has_repeated_names, list_files
from explorer.io.pairing.ground_area import compute_pixel_areas
from explorer.io.request import Request, parse_named_paths
from explorer.io.sources.scenes import SceneSource, SceneTile, build_scene_sources
from explorer.io.urls import is_url

if TYPE_CHECKING:
    from explorer.io.formats.vector import VectorLayer


def open_map(pred: Any, **options: Any) -> SceneSource:
    """Open one model's georeferenced predictions without a truth, by the usual rules."""
    from explorer.io.sources.unlabelled import EmptyLabels

    request = Request(pred=pred, **options)
    if len(models := parse_named_paths(request.pred, "model")) != 1:
        raise InputError(f"Invalid pred: expected one map, got {len(models)}.")
    [(model, path)] = models.items()
    files = list_files(path, "pred")
    is_repeated, scenes = has_repeated_names(files), {}
    for file in files:
        if (raster := open_raster(file.path)).grid is None:
            raise InputError(f"{file.path}: is not georeferenced, so no point can be placed on it.")
        name = file.get_name(is_repeated)
        references: dict[str, list[str | Raster]] = {"truth": [EmptyLabels(raster)]}
        scenes[name] = RasterScene(name, references | {"pred": [file.path]})
    directories = [] if is_url(files[0].path) else [str(Path(files[0].path).parent)]
    # A seed must select the same pixels whatever tile size is configured.
    config = request.load_config(*directories)
    config = replace(config, tile_size=None, truth_band=None, truth_type="labels")
    return build_scene_sources([SceneSet(model, scenes, config, str(path))])[0]


def find_point_layer(source: Source) -> VectorLayer | None:
    """Return the truth if it is a file of points, with no background class around them."""
    if not isinstance(source, SceneSource) or POLYGON_LAYER not in source.schema.layers:
        return None
    truth = next((item.path for item in source.descriptions if item.role == "truth"), None)
    scenes = [scene for scene in source.scenes.values() if truth in scene.get_paths("truth")]
    layer = scenes[0].open_layers()["truth"][0].vector_layer if scenes else None
    if layer is None or "background" in source.declared_options or not layer.has_only_points:
        return None
    if len(scenes) < len(source.scenes) and find_stratum_field(layer):
        raise InputError(
            f"{layer.path}: a stratified sample must be one file for all scenes, to be weighted. "
            "Merge the files of points."
        )
    return layer if len(scenes) == len(source.scenes) else None


def find_stratum_field(layer: VectorLayer) -> str | None:
    return next(filter(None, map(layer.find_field, STRATUM_FIELDS)), None)


def read_point_indices(tile: Tile) -> np.ndarray:
    """Return the index of the point that gives each pixel its truth, or -1."""
    from explorer.io.formats.vector import RasterizedVector

    assert isinstance(tile, SceneTile)
    base = tile.reader.base
    table = np.arange(-1, len(base.vector_layer.geometries), dtype=np.int32)[None]
    return RasterizedVector(base.vector_layer, table, base).read(tile.reader.window).values[0]


def read_pixel_areas(source: SceneSource, tile: SceneTile) -> np.ndarray:
    """Return the ground area of `tile`'s pixels in square metres, as `compute_pixel_areas` does."""
    if "pixel_size" in source.declared_options and source.schema.pixel_size:
        return np.array(source.schema.pixel_size**2)
    return compute_pixel_areas(source.grids[tile.reader.scene.name], tile.reader.window)
