"""Writes sample points for labelling in a GIS or a spreadsheet."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from explorer.core.errors import InputError, WriteError, import_optional_dependency
from explorer.core.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

WGS84 = "EPSG:4326"
_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf", ".csv": None}


def check_points_path(path: Path, overwrite: bool) -> None:
    """Raise InputError unless `write_points` may write to `path`."""
    if path.suffix.lower() not in _DRIVERS:
        raise InputError(f"{path}: expected a name that ends in {', '.join(_DRIVERS)}.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path}: exists, and may hold labels. Choose another name, or give --overwrite."
        )


def transform_points(coordinates: np.ndarray, source_crs: str, target_crs: str) -> np.ndarray:
    """Transform rows of (x, y)."""
    pyproj = import_optional_dependency("pyproj", "geo")
    try:
        transformer = pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)
        return np.column_stack(transformer.transform(*coordinates.T, errcheck=True))
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"The points cannot be transformed to {target_crs} ({error}).") from error


def write_points(path: Path, points: pd.DataFrame, crs: str, overwrite: bool) -> None:
    """Write the columns id and stratum, an empty text field `truth`, and x and y as geometry."""
    from explorer.io.formats.vector import OGR_ERRORS, pyogrio, shapely

    check_points_path(path, overwrite)
    driver, coordinates = _DRIVERS[path.suffix.lower()], points[["x", "y"]].to_numpy()
    if crs and driver in ("GeoJSON", None):
        coordinates, crs = transform_points(coordinates, crs, WGS84), WGS84
    fields = {name: points[name].to_numpy(np.int32) for name in ("id", "stratum")}
    fields["truth"] = np.full(len(points), None)  # text, so that it takes a class name or a code
    with write_atomically(path) as temporary:
        if driver is None:
            names = ("longitude", "latitude") if crs else ("x", "y")
            columns = fields | dict(zip(names, coordinates.T, strict=True))
            points[[]].assign(**columns).to_csv(temporary, index=False)
            return
        try:
            pyogrio.raw.write(
                str(temporary),
                shapely.to_wkb(shapely.points(coordinates)),
                list(fields.values()),
                list(fields),
                layer="points",
                driver=driver,
                geometry_type="Point",
                crs=crs or None,
            )
        except OGR_ERRORS as error:
            raise WriteError(f"{path}: cannot be written ({error}).") from error
