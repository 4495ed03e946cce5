"""A variable's coordinates and CRS, by the CF conventions and those of rioxarray, odc and GDAL."""

import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.schema import Footprint
from explorer.io.cubes.variable import Cube, Variable
from explorer.io.formats.ndarray import SPATIAL_DIMENSIONS, TIME_DIMENSIONS

_STANDARD_NAMES = (
    ("projection_y_coordinate", "latitude", "grid_latitude"),
    ("projection_x_coordinate", "longitude", "grid_longitude"),
)
_DEGREE_UNITS = ("degrees_north", "degrees_east")
_METRES_BY_UNIT = {"km": 1000.0, "kilometre": 1000.0, "kilometer": 1000.0}
_CRS_KEYS = ("crs_wkt", "spatial_ref", "proj:wkt2", "proj:code", "proj:epsg", "_CRS", "crs")
_CRS_TEXT = re.compile(r"\s*(?:\w+\s*\[|\+\w|\{|(?:\w+:)*[\w.+]+$)")
_TOLERANCE_PIXELS = 0.01


def get_coordinate(cube: Cube, dimension: str) -> Variable | None:
    variable = cube.variables.get(dimension)
    return variable if variable and variable.dimensions == (dimension,) else None


def _get_attributes(cube: Cube, dimension: str) -> Mapping[str, Any]:
    return coordinate.attributes if (coordinate := get_coordinate(cube, dimension)) else {}


def find_spatial_dimensions(cube: Cube, variable: Variable) -> tuple[str, str] | None:
    """Return the (y, x) dimensions, identified by their names or CF attributes."""
    matches = [
        [
            dimension
            for dimension in variable.dimensions
            if dimension.lower() in SPATIAL_DIMENSIONS[axis]
            or (attributes := _get_attributes(cube, dimension)).get("axis") == "YX"[axis]
            or attributes.get("standard_name") in _STANDARD_NAMES[axis]
            or attributes.get("units") == _DEGREE_UNITS[axis]
        ]
        for axis in range(2)
    ]
    return (matches[0][0], matches[1][0]) if list(map(len, matches)) == [1, 1] else None


def is_time(cube: Cube, name: str) -> bool:
    variable = cube.variables.get(name)
    return name.lower() in TIME_DIMENSIONS or bool(
        variable and (variable.dtype.kind == "M" or " since " in _get_units(variable))
    )


def _get_units(variable: Variable) -> str:
    return str(variable.attributes.get("units", ""))


def read_values(variable: Variable) -> np.ndarray:
    """Return a coordinate's values, with CF times and packing decoded."""
    values, attributes = variable.read_all(), variable.attributes
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "replace")
    if values.dtype.kind in "iuf" and attributes.keys() & {"scale_factor", "add_offset"}:
        values = values * float(attributes.get("scale_factor", 1)) + attributes.get("add_offset", 0)
    if values.dtype.kind not in "iuf" or " since " not in _get_units(variable):
        return values
    import xarray

    encoding = {key: attributes[key] for key in ("units", "calendar") if key in attributes}
    try:
        dataset = xarray.decode_cf(xarray.Dataset({"times": ("index", values.ravel(), encoding)}))
        return np.reshape(dataset["times"].values, values.shape)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{variable.origin}: cannot decode times in {encoding}.") from error


def read_labels(cube: Cube, dimension: str) -> np.ndarray | None:
    return read_values(coordinate) if (coordinate := get_coordinate(cube, dimension)) else None


def read_axis(cube: Cube, dimension: str) -> np.ndarray | None:
    """Return the cell centres along a spatial dimension."""
    values = read_labels(cube, dimension)
    return values if values is not None and values.dtype.kind in "iuf" else None


def _find_grid_mapping(cube: Cube, variable: Variable) -> Mapping[str, Any]:
    # The extended form is "name: x y".
    declared = str(variable.attributes.get("grid_mapping", "")).partition(":")[0].strip()
    names = [name for name in (declared, "spatial_ref", "crs") if name and name in cube.variables]
    return cube.variables[names[0]].attributes if names else {}


def read_crs(cube: Cube, variable: Variable, dimensions: tuple[str, str]) -> str:
    """Return WKT or an authority string; empty if the cube states no CRS."""
    mapping, x_attributes = _find_grid_mapping(cube, variable), _get_attributes(cube, dimensions[1])
    for attributes in (mapping, variable.attributes, x_attributes, cube.attributes):
        value = next((attributes[key] for key in _CRS_KEYS if attributes.get(key)), None)
        value = value.get("wkt") or value.get("url") if isinstance(value, Mapping) else value
        if isinstance(value, str) and "/def/crs/EPSG/" in value and "[" not in value:
            value = value.rpartition("/")[2]
        if value or "grid_mapping_name" in attributes:
            return _parse_crs(value, attributes, variable.origin)
    is_geographic = (
        dimensions[1].lower() in ("lon", "longitude")
        or x_attributes.get("units") == _DEGREE_UNITS[1]
    )
    # Without the geo extra, such arrays still open, with coordinates but no CRS.
    return "EPSG:4326" if is_geographic and find_spec("rasterio") else ""


def _parse_crs(value: Any, attributes: Mapping[str, Any], origin: str) -> str:
    from explorer.io.formats.gdal import GDAL_ERRORS, parse_crs

    pyproj = None if value else import_optional_dependency("pyproj", "geo")
    try:
        value = pyproj.CRS.from_cf(dict(attributes)).to_wkt() if pyproj else str(value)
        if not _CRS_TEXT.match(value):  # GDAL would also take a URL or a path, and open it
            raise ValueError(f"expected WKT, a PROJ string or an authority code, got {value!r:.60}")
        return str(parse_crs(f"EPSG:{value}" if value.isdigit() else value).to_wkt())
    except (*GDAL_ERRORS, RuntimeError, KeyError, ValueError) as error:
        raise InputError(f"{origin}: has an invalid CRS ({error}).") from error


def _read_stored_transform(cube: Cube, variable: Variable) -> Sequence[float] | None:
    try:
        if text := _find_grid_mapping(cube, variable).get("GeoTransform"):
            c, a, b, f, d, e = map(float, text.split() if isinstance(text, str) else text)
            return a, b, c, d, e, f
        for attributes in (variable.attributes, cube.attributes):
            for key in attributes.keys() & {"spatial:transform", "proj:transform"}:
                a, b, c, d, e, f = map(float, attributes[key][:6])
                return a, b, c, d, e, f
    except (ValueError, TypeError) as error:
        raise InputError(f"{variable.origin}: has an invalid transform ({error}).") from error
    return None


def read_grid(
    cube: Cube, variable: Variable, dimensions: tuple[str, str], axes: Sequence[np.ndarray | None]
) -> Footprint | None:
    """Return the grid in stored order; None without evenly spaced coordinates or a transform.

    The coordinates take precedence, because slicing a cube does not update its stored transform.
    """
    crs, stored = read_crs(cube, variable, dimensions), _read_stored_transform(cube, variable)
    shape = variable.sizes[dimensions[0]], variable.sizes[dimensions[1]]
    if axes[0] is None or axes[1] is None:
        if stored is None or stored[0] * stored[4] == stored[1] * stored[3]:
            return None
        return Footprint(crs, tuple(stored), shape)  # type: ignore[arg-type]
    hints = [(stored[4], stored[5]), (stored[0], stored[2])] if stored else [None, None]
    y_fit, x_fit = map(_fit_axis, (axes[0], axes[1]), hints, strict=True)
    if y_fit is None or x_fit is None:
        return None
    (e, f), (a, c) = y_fit, x_fit
    factor = _METRES_BY_UNIT.get(str(_get_attributes(cube, dimensions[1]).get("units")), 1.0)
    if factor != 1:  # CF allows kilometres in a CRS whose unit is the metre
        pyproj = import_optional_dependency("pyproj", "geo")
        factor = factor / pyproj.CRS(crs).axis_info[0].unit_conversion_factor if crs else 1.0
    return Footprint(crs, (a * factor, 0.0, c * factor, 0.0, e * factor, f * factor), shape)


def _fit_axis(centres: np.ndarray, hint: tuple[float, float] | None) -> tuple[float, float] | None:
    """Return the (step, outer edge) that reproduce `centres`, preferring the stored `hint`."""
    values, candidates = centres.astype(np.float64), [hint] if hint else []
    if len(values) > 1 or hint:
        step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else hint[0]  # type: ignore[index]
        candidates.append((float(step), float(values[0] - step / 2)))
    rounding = float(np.spacing(np.abs(centres).max())) if centres.dtype.kind == "f" else 0.0
    for index, (step, edge) in enumerate(candidates):
        error = np.abs(edge + (np.arange(len(values)) + 0.5) * step - values).max()
        fraction = _TOLERANCE_PIXELS if index == len(candidates) - 1 else 1e-6
        if step and error <= max(abs(step) * fraction, rounding):
            return step, edge
    return None
