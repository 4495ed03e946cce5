"""Georeferenced masks, as GeoTIFF and as GeoJSON polygons."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import repeat
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.scene import Window
from explorer.core.scene_layout import TiledScene
from explorer.core.schema import Footprint
from explorer.plotting import theme

type Geometry = dict[str, Any]
"""A GeoJSON geometry object."""

_MAX_SEGMENT_PIXELS = 64
_DECIMALS = 9


def write_geotiff(path: Path, mask: np.ndarray, footprint: Footprint) -> None:
    """Write a boolean `mask` as uint8. 0 is tagged as nodata, so a GIS draws it transparent."""
    rasterio = import_optional_dependency("rasterio", "geo")
    profile = {
        "height": mask.shape[0],
        "width": mask.shape[1],
        "count": 1,
        "dtype": "uint8",
        "crs": footprint.crs or None,
        "transform": rasterio.Affine(*footprint.transform),
    }
    with rasterio.open(path, "w", "GTiff", nodata=0, compress="deflate", **profile) as file:
        file.write_colormap(1, {0: (0, 0, 0, 0), 1: (*theme.to_rgb(theme.HIGHLIGHT).tolist(), 255)})
        file.write(mask.astype(np.uint8), 1)


def is_georeferenced(footprint: Footprint | None) -> bool:
    """Return whether the CRS of `footprint` can be transformed to longitude and latitude."""
    if footprint is None or not footprint.crs or not find_spec("rasterio"):
        return False
    crs = import_optional_dependency("rasterio.crs", "geo").CRS.from_user_input(footprint.crs)
    return bool(crs.is_geographic or crs.is_projected)


def extract_polygons(values: np.ndarray, footprint: Footprint) -> list[tuple[Geometry, int, int]]:
    """Return (geometry, value, pixel count) for each 4-connected region of one positive value.

    `values` is an (H, W) integer array. The geometries are as for `project_polygons`.
    """
    scene = TiledScene("", footprint.shape, footprint, {"": Window(0, 0, *values.shape)})
    return [region[1:] for region in iter_scene_polygons(scene, [("", values)])]


def iter_scene_polygons(
    scene: TiledScene, tile_values: Iterable[tuple[str, np.ndarray]]
) -> Iterator[tuple[str, Geometry, int, int]]:
    """Like `extract_polygons` for the uncut `scene`, given the values of its tiles.

    Each result starts with a tile that holds part of the region. Only the outlines that touch a
    seam are kept in memory.
    """
    shapely = import_optional_dependency("shapely", "geo")
    grid = scene.grid
    assert grid

    def iter_regions(
        tiles: Iterable[str], polygons: np.ndarray, values: Iterable[int]
    ) -> Iterator[tuple[str, Geometry, int, int]]:
        # The canonical form has no vertex where a straight edge crosses a seam.
        polygons = shapely.simplify(shapely.normalize(polygons), 0, preserve_topology=False)
        polygons = shapely.normalize(polygons)  # the order of the holes depends on their vertices
        pixel_counts = shapely.area(polygons).round().astype(int).tolist()
        return zip(tiles, project_polygons(polygons, grid), values, pixel_counts, strict=False)

    seam_parts: dict[int, list[tuple[str, Any]]] = defaultdict(list)
    for tile, tile_array in tile_values:
        window = scene.windows[tile]
        polygons, values = _trace_polygons(tile_array, window)
        left, top, right, bottom = shapely.bounds(polygons).T
        is_on_seam = np.zeros(len(polygons), bool)
        for seam in scene.find_seams(tile):
            is_on_seam |= seam.translate(window.row, window.column).intersects(
                top, left, bottom, right
            )
        for polygon, value in zip(polygons[is_on_seam], values[is_on_seam].tolist(), strict=True):
            seam_parts[value].append((tile, polygon))
        yield from iter_regions(repeat(tile), polygons[~is_on_seam], values[~is_on_seam].tolist())
    for value, parts in seam_parts.items():
        tiles, polygons = np.array(parts, object).T
        merged = shapely.get_parts(shapely.union_all(polygons))
        pairs = shapely.STRtree(shapely.point_on_surface(polygons)).query(merged, "contains")
        first_parts = np.minimum.reduceat(pairs[1], np.unique(pairs[0], return_index=True)[1])
        yield from iter_regions(tiles[first_parts], merged, repeat(value))


def _trace_polygons(values: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Return the regions as Shapely polygons in scene pixel coordinates, and their values."""
    shapely = import_optional_dependency("shapely", "geo")
    rasterio = import_optional_dependency("rasterio", "geo")
    features = import_optional_dependency("rasterio.features", "geo")
    transform = rasterio.Affine.translation(window.column, window.row)
    regions = list(features.shapes(values.astype(np.int32), values > 0, transform=transform))
    polygons = np.array([shapely.geometry.shape(geometry) for geometry, _ in regions], object)
    return polygons, np.array([value for _, value in regions], np.int64)


def project_polygons(pixel_polygons: np.ndarray, footprint: Footprint) -> list[Geometry]:
    """Convert Shapely polygons from the pixel coordinates of `footprint` to GeoJSON.

    Geometries follow RFC 7946: WGS 84 longitude and latitude, with counterclockwise exterior
    rings. A region is a Polygon, or a MultiPolygon if it is cut at the antimeridian.
    """
    shapely = import_optional_dependency("shapely", "geo")
    warp = import_optional_dependency("rasterio.warp", "geo")
    if not len(pixel_polygons):
        return []

    def transform_to_wgs84(vertices: np.ndarray) -> np.ndarray:
        matrix = np.reshape(footprint.transform, (2, 3))
        x, y = matrix[:, :2] @ vertices.T + matrix[:, 2:]
        try:
            coordinates = warp.transform(footprint.crs, "EPSG:4326", x, y)
        except Exception as error:  # GDAL's errors have no public base class.
            raise InputError(f"A tile's coordinates are invalid in its CRS ({error}).") from error
        return np.column_stack(coordinates).round(_DECIMALS)

    # Densify first: an edge that is straight on the grid is curved in degrees.
    densified = shapely.segmentize(pixel_polygons, _MAX_SEGMENT_PIXELS)
    polygons = shapely.transform(densified, transform_to_wgs84)
    west, south, east, north = shapely.bounds(polygons).T
    may_cross = (east - west > 180) | (west < -180) | (east > 180) | (south == -90) | (north == 90)
    for index in np.flatnonzero(may_cross):
        # With a vertex at every pixel corner, only a crossing makes the longitude jump.
        outline = shapely.transform(
            shapely.segmentize(pixel_polygons[index], 1), transform_to_wgs84
        )
        if _crosses_antimeridian(outline):
            polygons[index] = _cut_at_antimeridian(outline)
    return [polygon.__geo_interface__ for polygon in shapely.orient_polygons(polygons)]


def _crosses_antimeridian(polygon: Any) -> bool:
    """Return whether a ring leaves [-180, 180], wraps around, or has a pole as one vertex."""
    for ring in (polygon.exterior, *polygon.interiors):
        longitudes, latitudes = np.asarray(ring.coords).T
        wraps = np.abs(longitudes).max() > 180 or np.abs(np.diff(longitudes)).max() > 180
        if wraps or np.count_nonzero(np.abs(latitudes[:-1]) == 90) == 1:
            return True
    return False


def _cut_at_antimeridian(polygon: Any) -> Any:
    """Return the Shapely `polygon` in parts within [-180, 180] (RFC 7946, section 3.1.9)."""
    shapely = import_optional_dependency("shapely", "geo")
    holes = shapely.union_all(list(map(_fill_ring, polygon.interiors)))
    return _fill_ring(polygon.exterior).difference(holes)


def _fill_ring(ring: Any) -> Any:
    """Return the area that `ring` encloses, with all longitudes in [-180, 180]."""
    shapely = import_optional_dependency("shapely", "geo")
    vertices = np.array(ring.coords)
    pole_indices = np.flatnonzero(np.abs(vertices[:-1, 1]) == 90)
    has_pole_vertex = len(pole_indices) == 1
    if has_pole_vertex:  # Its longitude is arbitrary, so open the ring there.
        vertices = np.roll(vertices[:-1], -pole_indices[0], axis=0)[1:]
    vertices[:, 0] = np.unwrap(vertices[:, 0], period=360)
    start, end = vertices[[0, -1], 0]
    if has_pole_vertex or abs(end - start) > 180:  # The latter encircles a pole.
        pole = np.copysign(90, vertices[:, 1].mean())
        vertices = np.vstack([vertices, [end, pole], [start, pole]])
    area = shapely.make_valid(shapely.Polygon(vertices), method="structure", keep_collapsed=False)
    west, _, east, _ = area.bounds
    parts = []
    for offset in 360 * np.arange((west + 180) // 360, (east + 180) // 360 + 1):
        clipped = area.intersection(shapely.box(offset - 180, -90, offset + 180, 90))
        parts.extend(shapely.get_parts(shapely.affinity.translate(clipped, -offset)))
    return shapely.union_all([part for part in parts if part.area], grid_size=10**-_DECIMALS)


def write_geojson(
    file: BinaryIO, features: Iterable[tuple[Geometry | None, dict[str, Any]]]
) -> None:
    """Stream (geometry, properties) pairs to `file` as a FeatureCollection."""
    file.write(b'{"type": "FeatureCollection", "features": [')
    for index, (geometry, properties) in enumerate(features):
        feature = {"type": "Feature", "geometry": geometry, "properties": properties}
        file.write((b",\n" if index else b"\n") + json.dumps(feature).encode())
    file.write(b"\n]}\n")
