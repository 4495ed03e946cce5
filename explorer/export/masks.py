"""Export of a selection as one mask per tile, and as polygons."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from explorer.analysis.spatial.regions import read_selected_pairs
from explorer.core.files import sanitize_file_stem
from explorer.core.legend import UNPREDICTED
from explorer.core.progress import track_progress
from explorer.core.selection import SelectionLike
from explorer.core.threads import map_in_threads
from explorer.engine.query_engine import QueryEngine
from explorer.export import geo


def write_masks(engine: QueryEngine, where: SelectionLike, directory: Path) -> dict[str, str]:
    """Write ``masks/`` and, for georeferenced tiles, ``selection.geojson`` in `directory`.

    Returns the relative path of the mask of each tile that has selected pixels, by tile name.
    """
    tiles = [engine.tiles[index] for index in np.flatnonzero(engine.count(["tile"], where))]
    has_rasterio = find_spec("rasterio") is not None
    stems = create_unique_stems(tiles)
    (directory / "masks").mkdir()

    def write_mask(tile: str) -> str:
        mask, footprint = engine.build_mask(tile, where), engine.source.get_footprint(tile)
        if footprint and has_rasterio:
            path = f"masks/{stems[tile]}.tif"
            geo.write_geotiff(directory / path, mask, footprint)
        else:
            path = f"masks/{stems[tile]}.png"
            Image.fromarray(mask * np.uint8(255)).save(directory / path, compress_level=3)
        return path

    paths = list(track_progress("Writing masks", map_in_threads(write_mask, tiles), len(tiles)))
    georeferenced_tiles = [
        tile for tile in tiles if geo.is_georeferenced(engine.source.get_footprint(tile))
    ]
    if georeferenced_tiles:
        with (directory / "selection.geojson").open("wb") as file:
            geo.write_geojson(file, _iter_polygon_features(engine, where, georeferenced_tiles))
    return dict(zip(tiles, paths, strict=True))


def create_unique_stems(tiles: list[str]) -> dict[str, str]:
    """Return a file stem for each tile that is unique on case-insensitive file systems too."""
    stems, used_stems = {}, set()
    for index, tile in enumerate(tiles):
        stem = sanitize_file_stem(tile)
        while stem.casefold() in used_stems:
            stem = f"{stem}~{index}"
        used_stems.add(stem.casefold())
        stems[tile] = stem
    return stems


def _iter_polygon_features(
    engine: QueryEngine, where: SelectionLike, tiles: list[str]
) -> Iterator[tuple[geo.Geometry, dict[str, Any]]]:
    """Yield a feature for each connected region of selected pixels with one (truth, pred)."""
    legend = engine.legend
    codes, class_names = [*legend.codes, None], [*legend.names, UNPREDICTED]
    layout = engine.scene_layout
    tiles = [tiles[index] for index in np.argsort(layout.locate_tiles(tiles)[:, 0], kind="stable")]
    progress = track_progress("Tracing polygons", tiles, len(tiles))
    for scene, names in groupby(progress, layout.get_scene):
        # 0 means not selected.
        values = ((name, read_selected_pairs(engine, name, where).clip(-1) + 1) for name in names)
        for name, geometry, value, pixel_count in geo.iter_scene_polygons(scene, values):
            truth, pred = divmod(value - 1, len(codes))
            properties = {
                "tile": name,
                "truth": codes[truth],
                "pred": codes[pred],
                "truth_name": class_names[truth],
                "pred_name": class_names[pred],
                "pixels": pixel_count,
            }
            yield geometry, properties
