"""Opens a raster file of any supported format."""

from functools import lru_cache

from explorer.core.errors import InputError
from explorer.core.scene import Raster
from explorer.io.formats.ndarray import ArrayRaster, load_npy
from explorer.io.formats.sidecars import sign_file
from explorer.io.urls import Url, is_url

GDAL_SUFFIXES = (".tif", ".tiff", ".geotiff", ".jp2")
JPEG_SUFFIXES = (".jpg", ".jpeg")
RASTER_SUFFIXES = (*GDAL_SUFFIXES, *JPEG_SUFFIXES, ".png", ".bmp", ".gif", ".webp", ".npy")
VECTOR_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq")


def is_vector_file(path: object) -> bool:
    """A table given as truth holds points."""
    suffixes = (*VECTOR_SUFFIXES, *TABLE_SUFFIXES, ".json")
    return isinstance(path, str) and path.lower().endswith(suffixes)


def open_raster(path: str, expected_shape: tuple[int, int] | None = None) -> Raster:
    """`expected_shape` identifies the spatial axes of an .npy array."""
    if path.lower().endswith(".npy") and not is_url(path):
        return ArrayRaster(load_npy(path), path, expected_shape)
    return _open_cached(path, sign_file(path))


@lru_cache(maxsize=64)
def _open_cached(path: str, signature: str) -> Raster:
    if isinstance(path, Url):
        name = path.lower()
        if name.endswith(RASTER_SUFFIXES) and not name.endswith(GDAL_SUFFIXES):
            raise InputError(f"{path}: a raster at a URL must be a GeoTIFF, COG or JPEG 2000 file.")
        from explorer.io.formats.remote import RemoteRaster

        return RemoteRaster(path, signature)
    if not path.lower().endswith(RASTER_SUFFIXES):
        raise InputError(f"{path}: not a supported raster format ({' '.join(RASTER_SUFFIXES)}).")
    if not path.lower().endswith(GDAL_SUFFIXES):
        from explorer.io.formats.pillow import ImageRaster

        if not (image := ImageRaster(path)).needs_gdal:
            return image
    try:
        from explorer.io.formats.gdal import GdalRaster
    except InputError as error:
        kind = (
            "a georeferenced or 16-bit colour PNG" if path.lower().endswith(".png") else "a GeoTIFF"
        )
        raise InputError(f"{path}: is {kind}. {error}") from error
    return GdalRaster(path)
