"""Export of each scene's agreement map, as a Cloud Optimized GeoTIFF."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from explorer.core.errors import WriteError
from explorer.core.legend import Legend
from explorer.core.progress import track_progress
from explorer.core.scene import Window
from explorer.core.scene_layout import TiledScene
from explorer.core.selection import Selection
from explorer.engine.query_engine import QueryEngine
from explorer.export.masks import create_unique_stems
from explorer.io.formats.gdal import GDAL_ERRORS, rasterio
from explorer.plotting import theme

_BLOCK_SIZE = 512


def write_agreement_maps(engine: QueryEngine, scope: Selection, directory: Path) -> None:
    """Write a map for each georeferenced scene with a pixel in `scope`.

    A pixel's value is 1 + its flat index in the (K, K + 1) confusion matrix, or 0 (nodata).
    """
    scenes = [scene for scene in engine.scene_layout.scenes if scene.grid]
    stems = create_unique_stems([scene.name for scene in scenes])
    tiles = {engine.tiles[index] for index in np.flatnonzero(engine.count(["tile"], scope))}
    categories = _list_categories(engine.legend)
    for scene in track_progress("Writing agreement maps", scenes, len(scenes)):
        if tiles.isdisjoint(scene.tiles):
            continue
        path = f"agreement/agreement_{stems[scene.name]}.tif" if scenes[1:] else "agreement.tif"
        (directory / path).parent.mkdir(exist_ok=True)
        try:
            _write_cog(
                directory / path, scene, _iter_blocks(engine, scene, scope, tiles), categories
            )
        except GDAL_ERRORS as error:
            raise WriteError(f"{path}: cannot be written ({error}).") from error
        _write_category_names(directory / f"{path}.aux.xml", categories)


def _list_categories(legend: Legend) -> list[tuple[str, tuple[int, ...]]]:
    """Return the name and RGBA colour of each pixel value.

    A correct pixel is a pale tint of its class. An error is mostly the predicted class's colour.
    """
    categories: list[tuple[str, tuple[int, ...]]] = [("Not evaluated", (0, 0, 0, 0))]
    colours = np.array([theme.to_rgb(colour) for colour in (*legend.colours, theme.INK)], float)
    labels = legend.predicted_labels
    for truth, pred in np.ndindex(len(legend), len(labels)):
        if truth == pred:
            name, colour = f"{labels[truth]} (correct)", 0.25 * colours[truth] + 0.75 * 255
        else:
            name = f"{labels[truth]} → {labels[pred]}"
            colour = 0.7 * colours[pred] + 0.2 * colours[truth]
        categories.append((name, (*map(round, colour), 255)))
    return categories


def _iter_blocks(
    engine: QueryEngine, scene: TiledScene, scope: Selection, tiles: set[str]
) -> Iterator[tuple[Window, np.ndarray]]:
    """Yield the values of each block of the file that intersects any of `tiles`."""
    boxes = (scene.windows[tile].box for tile in scene.tiles if tile in tiles)
    corners = {
        corner
        for top, left, bottom, right in boxes
        for corner in product(
            range(top - top % _BLOCK_SIZE, bottom, _BLOCK_SIZE),
            range(left - left % _BLOCK_SIZE, right, _BLOCK_SIZE),
        )
    }
    class_count = len(engine.legend)
    for corner in sorted(corners):
        window = Window(*corner, _BLOCK_SIZE, _BLOCK_SIZE).clip(scene.shape)
        truth, pred = engine.legend.get_indices(engine.scene_reader.read_window(scene, window))
        mask = _build_window_mask(engine, scene, window, scope) if scope else truth < class_count
        yield window, (truth * (class_count + 1) + pred + 1) * mask


def _build_window_mask(
    engine: QueryEngine, scene: TiledScene, window: Window, scope: Selection
) -> np.ndarray:
    mask, tiles = np.zeros(window.shape, bool), scene.find_tiles(window)
    for tile, tile_mask in zip(tiles, engine.build_masks(tiles, scope), strict=True):
        common = window.intersect(scene.windows[tile])
        part = tile_mask[common.relative_to(scene.windows[tile]).slices]
        mask[common.relative_to(window).slices] |= part
    return mask


def _write_cog(
    path: Path,
    scene: TiledScene,
    blocks: Iterator[tuple[Window, np.ndarray]],
    categories: list[tuple[str, tuple[int, ...]]],
) -> None:
    from rasterio.shutil import copy as copy_raster

    assert scene.grid
    dtype = np.min_scalar_type(len(categories) - 1)
    profile = {
        "height": scene.shape[0],
        "width": scene.shape[1],
        "count": 1,
        "dtype": dtype,
        "nodata": 0,
        "crs": scene.grid.crs or None,
        "transform": rasterio.Affine(*scene.grid.transform),
        "tiled": True,
        "blockxsize": _BLOCK_SIZE,
        "blockysize": _BLOCK_SIZE,
    }
    options = {"compress": "deflate", "sparse_ok": True, "bigtiff": "if_safer"}
    # The COG driver can only copy a finished raster, which would not fit in memory.
    temporary_path = path.with_suffix(".part")
    with rasterio.open(temporary_path, "w", "GTiff", zlevel=1, **profile, **options) as file:
        file.write_colormap(1, {value: colour for value, (_, colour) in enumerate(categories)})
        file.set_band_description(1, "Truth → prediction")
        for window, values in blocks:
            area = rasterio.windows.Window(window.column, window.row, window.width, window.height)
            file.write(values.astype(dtype), 1, window=area)
    copy_raster(temporary_path, path, driver="COG", resampling="nearest", **options)
    temporary_path.unlink()


def _write_category_names(path: Path, categories: list[tuple[str, tuple[int, ...]]]) -> None:
    """Write GDAL's sidecar file, because a GeoTIFF has no tag for category names."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    names = ElementTree.SubElement(band, "CategoryNames")
    for name, _ in categories:
        ElementTree.SubElement(names, "Category").text = name
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=False)
