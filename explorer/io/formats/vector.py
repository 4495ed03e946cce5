"""Polygons and points, from a vector file or a table of coordinates, and their rasterization."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np

from explorer.core.errors import InputError, format_unknown_name, import_optional_dependency
from explorer.core.files import get_natural_sort_key
from explorer.core.labels import NO_LABEL, find_run_starts
from explorer.core.rasterization import rasterize_geometries
from explorer.core.scene import Block, Raster, Window
from explorer.core.schema import Footprint
from explorer.core.source import POLYGON_LAYER
from explorer.io.formats.gdal import format_crs, parse_crs
from explorer.io.formats.rasters import TABLE_SUFFIXES
from explorer.io.formats.sidecars import parse_attribute_table
from explorer.io.names import MISSING_TEXTS, fold_name, split_words

pyogrio = import_optional_dependency("pyogrio", "geo")
shapely = import_optional_dependency("shapely", "geo")

MAX_FEATURES = 5_000_000
OGR_ERRORS = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError)


class VectorLayer:
    """The geometries, feature ids and attribute columns of one layer.

    `layer_option` is the option that chooses `layer`. `content` replaces the file at `path`.
    """

    def __init__(
        self,
        path: str,
        layer: str | None,
        layer_option: str = "--truth-layer",
        content: bytes | None = None,
    ) -> None:
        self.path, self._lock = path, threading.Lock()
        self._trees: dict[str, Any] = {}
        if path.lower().endswith(TABLE_SUFFIXES):
            from explorer.io.formats.table import read_points

            coordinates, self.crs, self.fields = read_points(path)
            self.geometries = shapely.points(coordinates)
            self.geometries[~np.isfinite(coordinates).all(axis=1)] = None
            self.fids = np.arange(1, len(coordinates) + 1)
        else:
            metadata, self.fids, geometries, columns = _read_layer(
                path, layer, layer_option, content
            )
            if geometries is None or not len(geometries):
                raise InputError(f"{path}: holds no polygons or points.")
            self.crs = metadata["crs"] or ""
            self.geometries = shapely.from_wkb(geometries, on_invalid="ignore")
            self.fields = dict(zip(metadata["fields"], columns, strict=True))

    def find_field(self, name: str) -> str | None:
        """Return the field called `name`, ignoring letter case and punctuation if need be."""
        key = "".join(split_words(name))
        similar = (field for field in self.fields if "".join(split_words(field)) == key)
        return name if name in self.fields else next(similar, None)

    @property
    def has_only_points(self) -> bool:
        """Whether no feature is a line or a polygon."""
        return bool((shapely.get_dimensions(self.geometries) <= 0).all())

    def get_texts(self, field: str) -> list[str | None]:
        """Return the values of `field` as trimmed text, with None for a missing value."""
        texts = ("" if value is None else str(value).strip() for value in self.fields[field])
        return [None if text.lower() in MISSING_TEXTS else text for text in texts]

    def encode_field(self, field: str) -> np.ndarray:
        """Return a distinct integer for each value of `field`, and -1 for a missing value."""
        numbers, keys = {"": -1}, (fold_name(text or "") for text in self.get_texts(field))
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    def get_ids(self, field: str | None) -> np.ndarray:
        """Return integer ids unchanged; number any others from 1 in their own order."""
        column = self.fids if field is None else self.fields[field]
        if column.dtype.kind in "iuf" and np.all((column % 1 == 0) & (np.abs(column) <= 2**53)):
            return column
        # A feature without an id is a group of its own.
        texts = [
            f"\0{fid}" if value is None or value != value else str(value)
            for value, fid in zip(column, self.fids, strict=True)
        ]
        ordered = sorted(set(texts), key=get_natural_sort_key)
        numbers = {text: number for number, text in enumerate(ordered, start=1)}
        return np.array([numbers[text] for text in texts])

    def get_tree(self, crs: str) -> Any:
        """Return a spatial index of the geometries in `crs`."""
        with self._lock:
            if crs not in self._trees:
                geometries = project_geometries(self.geometries, self.crs, crs, self.path)
                self._trees[crs] = shapely.STRtree(geometries)
            return self._trees[crs]

    def find_intersecting(self, grid: Footprint) -> np.ndarray:
        """Return the indices of the features whose bounds intersect the grid's, in file order."""
        return np.sort(self.get_tree(grid.crs).query(shapely.box(*grid.bounds)))


def project_geometries(geometries: np.ndarray, source_crs: str, crs: str, path: str) -> np.ndarray:
    """Transform the vertices to `crs`. Geometries outside its domain become None."""
    if not (crs and source_crs) or parse_crs(crs) == parse_crs(source_crs):
        return geometries
    pyproj = import_optional_dependency("pyproj", "geo")
    try:
        transformer = pyproj.Transformer.from_crs(source_crs, crs, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"{path}: cannot be transformed from {format_crs(source_crs)} to "
            f"{format_crs(crs)} ({error}). Check its CRS."
        ) from error
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    projected = np.column_stack(transformer.transform(*points.T))
    # Far from its domain, a projection gives infinities or values that it cannot invert.
    restored = np.column_stack(transformer.transform(*projected.T, direction="INVERSE"))
    is_geographic = parse_crs(source_crs).is_geographic
    with np.errstate(invalid="ignore"):
        errors = (restored - points + 180) % 360 - 180 if is_geographic else restored - points
    is_valid = (np.abs(errors) < (0.01 if is_geographic else 1000)).all(axis=1)
    projected[~is_valid] = 0
    geometries = shapely.set_coordinates(geometries.copy(), projected)
    geometries[owners[~is_valid]] = None
    return geometries


@lru_cache(maxsize=8)
def open_vector_layer(path: str, layer: str | None, _signature: str) -> VectorLayer:
    return VectorLayer(path, layer)


def _read_layer(
    path: str,
    layer: str | None,
    layer_option: str = "",
    content: bytes | None = None,
    needs_geometry: bool = True,
) -> Any:
    # pyogrio parses any path as a URI, and would open the remainder.
    if content is None and pyogrio.util.vsi_path(path) not in (path, f"/vsizip/{path}"):
        raise InputError(f"{path}: vectors cannot be read from a path with '!' or ';'. Rename it.")
    source = path if content is None else content
    try:
        # Layers are opened by index, because those of `content` may get a random name each time.
        layers = {
            name: index
            for index, (name, kind) in enumerate(pyogrio.list_layers(source))
            if kind or not needs_geometry
        }
        if layer is None and len(layers) > 1:
            raise InputError(
                f"{path}: has the layers {', '.join(layers)}. Choose one with {layer_option}."
            )
        if layer not in (None, *layers):
            raise InputError(f"{path}: {format_unknown_name('layer', layer, layers)}")
        index = layers[layer] if layer else next(iter(layers.values()), None)
        # Unless forced, the count is -1 for a file whose header does not hold it.
        count = pyogrio.read_info(source, layer=index, force_feature_count=True)["features"]
        if count > MAX_FEATURES:
            raise InputError(f"{path}: has {count:,} features; the limit is {MAX_FEATURES:,}.")
        return pyogrio.raw.read(source, layer=index, force_2d=True, return_fids=True)
    except OGR_ERRORS as error:
        raise InputError(f"{path}: cannot be read as vectors ({error}).") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: its attributes are not in the encoding that it states ({error.encoding})."
        ) from error


def read_attribute_table(path: str) -> dict[int, str]:
    """Return the class names in an Esri `.vat.dbf` raster attribute table."""
    metadata, _, _, columns = _read_layer(path, None, needs_geometry=False)
    fields = [
        (name, "2" if column.dtype == object else "0", None)
        for name, column in zip(metadata["fields"], columns, strict=True)
    ]
    names = parse_attribute_table(fields, [list(row) for row in zip(*columns, strict=True)])
    return {code: name for code, name in names.items() if name}


class RasterizedVector(Raster):
    """Two planes: the class and the id. A pixel belongs to the last polygon over its centre.

    `table` is (2, 1 + features): the background's class and id, then each feature's.
    """

    count, band_names = 2, (None, POLYGON_LAYER)
    grid: Footprint

    def __init__(self, layer: VectorLayer, table: np.ndarray, base: Raster) -> None:
        if base.grid is None:
            raise InputError(
                f"{base.origin}: is not georeferenced, so {layer.path} cannot be placed on it."
            )
        self.vector_layer, self._table, self.dtype = layer, table, table.dtype
        self.origin, self.shape, self.grid, self.nodata = (
            layer.path,
            base.shape,
            base.grid,
            NO_LABEL,
        )

    def read(self, window: Window) -> Block:
        grid = self.grid.crop(*window)
        features = self.vector_layer.find_intersecting(grid)
        geometries = self.vector_layer.get_tree(grid.crs).geometries[features]
        indices = rasterize_geometries(geometries, features + 1, grid, fill=0)
        # Polygons give long runs, so the table is indexed once for each run.
        flat = indices.ravel()
        starts = find_run_starts(flat)
        planes = self._table.take(flat[starts], axis=1).repeat(np.diff(starts, append=flat.size), 1)
        planes = planes.reshape(-1, *window.shape)
        return Block(planes, planes[0] == NO_LABEL)
