"""Turns the features of a vector file into named zones."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.files import compute_digest, get_file_signature, get_natural_sort_key
from explorer.core.formatting import format_count, format_truncated_list
from explorer.core.limits import MAX_CATEGORIES, MAX_ZONES
from explorer.core.schema import Footprint
from explorer.core.source import Fact, InputDescription
from explorer.core.zones import Zones
from explorer.io.config.options import Config
from explorer.io.formats.rasters import VECTOR_SUFFIXES
from explorer.io.formats.sidecars import find_sidecars
from explorer.io.formats.vector import VectorLayer, shapely
from explorer.io.storage import get_storage
from explorer.io.urls import Url
from explorer.io.zones.geometry import find_overlapping_pairs, project_zones, to_valid_polygons

_SUFFIXES = (*VECTOR_SUFFIXES, ".json", ".kml", ".zip")
_NAME_FIELDS = ("zone", "zone name", "name")
_VERSION = 1


@dataclass(frozen=True)
class ZoneFile:
    zones: Zones
    description: InputDescription
    notes: list[str]
    signatures: dict[str, str]
    """Those of the local files, from before they were read."""


def read_zones(path: str, config: Config, grids: Sequence[Footprint]) -> ZoneFile:
    """Read the zones in `path`, and project them to the CRS of each of `grids`."""
    layer, signatures = _open_layer(path, config)
    polygons = to_valid_polygons(layer.geometries)
    rows = np.flatnonzero(~shapely.is_missing(polygons)).tolist()
    if not rows:
        raise InputError(f"{path}: holds no polygons, which zones must be.")
    field = _find_name_field(layer, config)
    values = layer.fields[field] if field else layer.fids
    rows_by_name, unnamed = defaultdict(list), []
    for row in rows:
        if not (name := _format_name(values[row])):
            unnamed.append(name := f"Unnamed feature {layer.fids[row]}")
        rows_by_name[name].append(row)
    is_coded = not unnamed and all(_is_code(values[row]) for row in rows)
    names = np.array(sorted(rows_by_name, key=int if is_coded else get_natural_sort_key), object)
    geometries = np.array([_merge_polygons(polygons[rows_by_name[name]]) for name in names])

    projected, is_on_data = _project_to_grids(geometries, layer, grids)
    is_kept = is_on_data | (len(names) <= MAX_CATEGORIES)
    overlaps = {
        (names[first], names[second]): None
        for first, second in _iter_overlaps(projected, is_on_data, grids)
    }
    problems = {
        "features that are not polygons, and are left out": [
            str(fid) for fid in layer.fids[shapely.is_missing(polygons)]
        ],
        f"features with no '{field}', each of which is a zone": unnamed,
        "names of several features, which are merged": [
            name for name in names if len(rows_by_name[name]) > 1
        ],
        "zones outside the data" + ", which are left out" * (not is_kept.all()): list(
            names[~is_on_data]
        ),
        "overlapping pairs, whose shared pixels count only in the smaller zone": [
            f"{first} and {second}" for first, second in overlaps
        ],
    }
    notes = [
        f"{problem}: {len(items):,} ({format_truncated_list(items)})."
        for problem, items in problems.items()
        if items
    ]
    if not (layer.crs and all(projected)):
        notes.append("the zones or the tiles state no CRS, so they are taken to share one.")

    names, geometries = names[is_kept], geometries[is_kept]
    geometry_digest = hashlib.sha256(b"".join(shapely.to_wkb(geometries))).hexdigest()
    zones = Zones(
        names=tuple(names),
        codes=tuple(map(int, names)) if is_coded else None,
        crs=layer.crs or grids[0].crs,
        geometries=geometries,
        trees={crs: shapely.STRtree(items[is_kept]) for crs, items in projected.items()},
        precedence=np.argsort(np.argsort(-shapely.area(geometries), kind="stable")),
        has_overlaps=bool(overlaps),
        digest=compute_digest(_VERSION, list(names), is_coded, layer.crs, geometry_digest),
    )
    origin = config.origins.get("zone_field", "metadata")
    facts = (
        Fact("name field", field or "the feature id", origin, {"zone_field": field}),
        Fact("zones", f"{len(names):,}: {format_truncated_list(list(names), 8)}", "values"),
    )
    return ZoneFile(zones, InputDescription("zones", path, facts), notes, signatures)


def _open_layer(path: str, config: Config) -> tuple[VectorLayer, dict[str, str]]:
    storage = get_storage(path)
    if not storage.is_file(path):
        raise config.create_error("zones", f"names {path}, which is not a file.")
    if not path.lower().endswith(_SUFFIXES):
        raise InputError(f"{path}: expected zones in one of {', '.join(_SUFFIXES)}.")
    if isinstance(path, Url):
        content, signatures = path.storage.read_bytes(path), {}
    else:
        content = None
        signatures = {file: get_file_signature(file) for file in (path, *find_sidecars(path))}
    return VectorLayer(path, config.zone_layer, "--zone-layer", content), signatures


def _find_name_field(layer: VectorLayer, config: Config) -> str | None:
    """Return the field of the zones' names, or None if the layer has no fields."""
    if config.zone_field:
        if (field := layer.find_field(config.zone_field)) is None:
            problem = format_unknown_name("field", config.zone_field, layer.fields)
            raise InputError(f"{layer.path}: 'zone_field' is wrong. {problem}")
        return field
    candidates = (
        list(filter(None, map(layer.find_field, _NAME_FIELDS)))
        or [field for field, column in layer.fields.items() if column.dtype == object]
        or list(layer.fields)
    )
    if len(candidates) > 1:
        raise InputError(
            f"{layer.path}: say which field names the zones, with --zone-field. "
            f"It has {format_truncated_list(list(layer.fields), 20)}."
        )
    return next(iter(candidates), None)


def _is_code(value: Any) -> bool:
    return isinstance(value, np.number) and float(value).is_integer() and abs(int(value)) <= 2**53


def _format_name(value: Any) -> str:
    """Return "" for a null. OGR reads an integer field that has nulls as floats."""
    if value is None or value != value:
        return ""
    text = str(int(value) if _is_code(value) else value)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _merge_polygons(polygons: np.ndarray) -> Any:
    return polygons[0] if len(polygons) == 1 else shapely.union_all(polygons)


def _project_to_grids(
    geometries: np.ndarray, layer: VectorLayer, grids: Sequence[Footprint]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return `geometries` in each CRS of `grids`, and whether each intersects any of them."""
    projected, is_on_data = {}, np.zeros(len(geometries), bool)
    for crs in dict.fromkeys(grid.crs for grid in grids):
        members = [grid for grid in grids if grid.crs == crs]
        projected[crs] = project_zones(geometries, layer.crs, members, layer.path)
        tree = shapely.STRtree(shapely.box(*np.transpose([grid.bounds for grid in members])))
        is_on_data[tree.query(projected[crs], predicate="intersects")[0]] = True
    if not is_on_data.any():
        extents = (
            ", ".join(f"{value:.7g}" for value in bounds)
            for bounds in (shapely.total_bounds(geometries), grids[0].bounds)
        )
        raise InputError(
            f"{layer.path}: no zone overlaps the data. Check its CRS: the zones' bounds are "
            "({}), and the first tile's are ({}).".format(*extents)
        )
    if is_on_data.sum() > MAX_ZONES:
        raise InputError(
            f"{layer.path}: {format_count(int(is_on_data.sum()), 'zone')} overlap the data, and "
            f"the limit is {MAX_ZONES:,}. Choose a coarser --zone-field."
        )
    return projected, is_on_data


def _iter_overlaps(
    projected: dict[str, np.ndarray], is_on_data: np.ndarray, grids: Sequence[Footprint]
) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of zones that share half a pixel or more, so not rounding slivers."""
    for crs, geometries in projected.items():
        pixel_area = abs(np.linalg.det(next(grid for grid in grids if grid.crs == crs).matrix))
        candidates = np.where(is_on_data, geometries, np.array(None))
        yield from find_overlapping_pairs(candidates, pixel_area / 2)
