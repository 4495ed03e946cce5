"""GeoTIFF, COG, JPEG 2000 and georeferenced or 16-bit colour PNG files, read by window."""

import math
import os
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.limits import MAX_ARRAY_BYTES
from explorer.core.scene import Block, Raster, Window
from explorer.core.schema import Footprint
from explorer.io.formats import sidecars
from explorer.io.formats.geokeys import read_geo_tags
from explorer.io.storage import LOCAL
from explorer.io.urls import is_url

rasterio = import_optional_dependency("rasterio", "geo")
# Rasterio raises GDAL's own errors, whose base class it does not export.
GDAL_ERRORS = (
    rasterio.errors.RasterioError,
    rasterio.errors.CRSError,
    rasterio._err.CPLE_BaseError,
)
_DRIVERS = {"jp2": "JP2OpenJPEG", "png": "PNG"}
_MAX_PALETTE_PADDING = 4096
_MAX_IDLE_HANDLES = 2  # for each cached file; some systems allow a process only 256 in all
_crs_by_keys: dict[tuple[bytes, ...], str] = {}
"""GDAL's CRS for each set of keys with which it also took the tie point as stored."""

if "GDAL_CACHEMAX" not in os.environ:
    # GDAL's default is 5% of the machine's memory, which one pass over a scene would fill.
    rasterio.env.set_gdal_config("GDAL_CACHEMAX", 256 << 20)


class GdalRaster(Raster):
    def __init__(self, path: str) -> None:
        self.origin, self.is_image_file = path, path.lower().endswith(".png")
        self._idle_handles: list[Any] = []
        # GDAL logs through Python on closing, which fails once the interpreter is shutting down.
        weakref.finalize(self, _close_handles, self._idle_handles)
        self._has_sidecars = bool(sidecars.find_sidecars(path))
        tags = None if self._has_sidecars or is_url(path) else read_geo_tags(path)
        if tags and tags.keys in _crs_by_keys:
            self.grid = Footprint(_crs_by_keys[tags.keys], tags.transform, tags.shape)
        with self._acquire_handle() as file:
            self.shape, self.count, self.nodata = file.shape, file.count, file.nodata
            if not file.count or "complex" in file.dtypes[0]:
                raise InputError(f"{path}: holds no bands of real numbers.")
            self.dtype = np.dtype(file.dtypes[0])
            if math.prod(file.block_shapes[0]) * self.dtype.itemsize > MAX_ARRAY_BYTES:
                raise InputError(f"{path}: is stored in blocks too large to read. Save it tiled.")
            self.scales, self.offsets = file.scales, file.offsets
            self.band_names = file.descriptions
            channels = [channel.name for channel in file.colorinterp]
            self.is_rgb = channels[:3] == ["red", "green", "blue"]
            self._has_palette = channels[0] == "palette"
            self.lossy_compression = _get_lossy_name(file.tags(ns="IMAGE_STRUCTURE"), self.dtype)
            flags = {flag.name for flag in file.mask_flag_enums[0]}
            self.has_alpha = self.count == 4 and "alpha" in flags
            self.has_mask = "per_dataset" in flags and not self.has_alpha
            if not (self.grid or file.transform.is_identity or file.transform.is_degenerate):
                crs = file.crs.to_wkt() if file.crs else ""
                self.grid = Footprint(crs, tuple(file.transform)[:6], file.shape)
                if crs and tags and tags.transform == self.grid.transform:
                    _crs_by_keys[tags.keys] = crs

    def read(self, window: Window) -> Block:
        self.check_read_size(window)
        area = rasterio.windows.Window(window.column, window.row, window.width, window.height)
        with self._acquire_handle() as file:
            masked = file.read_masks(1, window=area) == 0 if self.has_mask else None
            return Block(file.read(window=area), masked)

    @cached_property
    def palette(self) -> dict[int, int]:
        if not self._has_palette:
            return {}
        with self._acquire_handle() as file:
            entries = file.colormap(1)
        return {
            value: red << 16 | green << 8 | blue
            for value, (red, green, blue, _) in entries.items()
            if value < _MAX_PALETTE_PADDING or red or green or blue
        }

    @property
    def class_names(self) -> dict[int, str]:
        names = sidecars.read_auxiliary_metadata(self.origin).class_names
        if not names and (path := f"{self.origin}.vat.dbf") in sidecars.find_sidecars(self.origin):
            from explorer.io.formats.vector import read_attribute_table

            return read_attribute_table(path)
        return names

    @contextmanager
    def _acquire_handle(self) -> Iterator[Any]:
        """Yield a handle that no other thread is using. It is kept, with its block cache."""
        try:
            try:
                file = self._idle_handles.pop()
            except IndexError:
                file = self._open_handle(self.origin)
            yield file
            if len(self._idle_handles) < _MAX_IDLE_HANDLES:
                self._idle_handles.append(file)
        except GDAL_ERRORS as error:
            with LOCAL.open_file(self.origin):
                pass  # reports an inaccessible file as such, and not as corrupt
            raise self._create_corrupt_error(error.__cause__ or error) from error

    def _create_corrupt_error(self, reason: object) -> InputError:
        return InputError(f"{self.origin}: truncated, damaged or not a GeoTIFF ({reason}).")

    def _open_handle(self, path: str) -> Any:
        # A plain TIFF is a valid mask. `catch_warnings` is not thread-safe.
        category = rasterio.errors.NotGeoreferencedWarning
        if not warnings.filters or warnings.filters[0][2] is not category:
            warnings.filterwarnings("ignore", category=category)
        # The driver is named so that a file cannot be a VRT that points elsewhere.
        driver = _DRIVERS.get(self.origin.rpartition(".")[2].lower(), "GTiff")
        options = {"GEOREF_SOURCES": "NONE"} if self.grid and driver == "GTiff" else {}
        # By default GDAL lists the whole directory for every chip in it.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
            return rasterio.DatasetReader(path, driver=driver, sharing=False, **options)


def _close_handles(handles: list[Any]) -> None:
    while handles:
        handles.pop().close()


def read_cached_grid(path: str) -> Footprint | None:
    """Return the grid from the tags alone, if GDAL has already resolved a file with equal keys."""
    tags = None if sidecars.find_sidecars(path) else read_geo_tags(path)
    crs = tags and _crs_by_keys.get(tags.keys)
    return Footprint(crs, tags.transform, tags.shape) if tags and crs else None


def _get_lossy_name(structure: dict[str, str], dtype: np.dtype) -> str | None:
    name = structure.get("COMPRESSION", "JPEG 2000")
    if "COMPRESSION" in structure and "JPEG" in name:
        return "JPEG"
    # LERC preserves integers while its maximum error is below 1.
    is_lossy = dtype.kind != "f" and float(structure.get("MAX_Z_ERROR", 0)) >= 1
    is_lossy |= structure.get("COMPRESSION_REVERSIBILITY", "").startswith("LOSSY")
    return f"lossy {name}" if is_lossy else None


@lru_cache(maxsize=128)
def parse_crs(text: str) -> Any:
    return rasterio.crs.CRS.from_user_input(text)


def format_crs(text: str) -> str:
    return ":".join(parse_crs(text).to_authority() or ("an unnamed CRS",)) if text else "no CRS"
