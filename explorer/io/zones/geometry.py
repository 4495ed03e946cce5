"""Repair, reprojection and overlaps of zone polygons."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.core.errors import import_optional_dependency
from explorer.core.schema import Footprint
from explorer.io.formats.vector import project_geometries, shapely

pyproj = import_optional_dependency("pyproj", "geo")

_METRES_PER_RADIAN = 6_378_137
_MAX_SEGMENT_METRES = 1_000
_MAX_ADDED_VERTICES = 2_000_000
_CLIP_MARGIN_METRES = 500_000


def to_valid_polygons(geometries: np.ndarray) -> np.ndarray:
    """Return the area of each geometry as a valid MultiPolygon, or None if it has none."""
    valid = shapely.make_valid(geometries, method="structure", keep_collapsed=False)
    members, owners = shapely.get_parts(valid, return_index=True)
    parts, member_indices = shapely.get_parts(members, return_index=True)  # of a collection
    is_polygon = shapely.area(parts) > 0
    result = np.full(len(geometries), None, object)
    if is_polygon.any():
        indices = owners[member_indices[is_polygon]]
        shapely.multipolygons(parts[is_polygon], indices=indices, out=result)
    return result


def densify_edges(geometries: np.ndarray, crs: str) -> np.ndarray:
    """Add vertices, because an edge that is straight in `crs` is curved in another CRS."""
    step = _MAX_SEGMENT_METRES / _get_unit_metres(pyproj.CRS(crs))
    total_length = np.nansum(shapely.length(geometries))
    return shapely.segmentize(geometries, max(step, total_length / _MAX_ADDED_VERTICES))


def project_zones(
    geometries: np.ndarray, crs: str, grids: Sequence[Footprint], path: str
) -> np.ndarray:
    """Return `geometries` in the CRS that `grids` share. Distant parts may be cut off."""
    target = grids[0].crs
    if not (crs and target) or pyproj.CRS(crs).equals(target, ignore_axis_order=True):
        return geometries
    if (region := _compute_clip_region(crs, grids)) is not None:
        geometries, is_cut = geometries.copy(), ~shapely.contains(region, geometries)
        geometries[is_cut] = to_valid_polygons(shapely.intersection(geometries[is_cut], region))
    return to_valid_polygons(project_geometries(densify_edges(geometries, crs), crs, target, path))


def _compute_clip_region(crs: str, grids: Sequence[Footprint]) -> Any:
    """Return the surroundings of `grids` in `crs`, or None if `crs` is not a worldwide one.

    A projection such as UTM cannot represent a continent, and distorts distant polygons.
    """
    system = pyproj.CRS(crs)
    area = system.area_of_use
    if not (system.is_geographic or (area and area.east - area.west > 180)):
        return None
    bounds = np.array([grid.bounds for grid in grids])
    try:
        transformer = pyproj.Transformer.from_crs(grids[0].crs, system, always_xy=True)
        box = transformer.transform_bounds(*bounds.min(axis=0)[:2], *bounds.max(axis=0)[2:])
    except pyproj.exceptions.ProjError:
        return None  # `project_geometries` reports the cause
    if not np.isfinite(box).all():
        return None
    left, bottom, right, top = box
    spans = [(left, right)] if left <= right else [(left, right + 360), (left - 360, right)]
    if system.is_geographic:  # a file may use longitudes from 0° to 360°
        spans += [(west + 360, east + 360) for west, east in spans]
    margin = _CLIP_MARGIN_METRES / _get_unit_metres(system)
    boxes = [shapely.box(w - margin, bottom - margin, e + margin, top + margin) for w, e in spans]
    return shapely.union_all(boxes)


def _get_unit_metres(system: Any) -> float:
    factor = system.axis_info[0].unit_conversion_factor
    return factor * (_METRES_PER_RADIAN if system.is_geographic else 1)


def find_overlapping_pairs(geometries: np.ndarray, min_area: float) -> np.ndarray:
    """Return the (pairs, 2) indices of the geometries that share more than `min_area`."""
    pairs = shapely.STRtree(geometries).query(geometries, predicate="intersects").T
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return pairs[shapely.area(shapely.intersection(*geometries[pairs.T])) > min_area]
