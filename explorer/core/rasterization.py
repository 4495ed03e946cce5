"""Rasterization of Shapely geometries with GDAL. It needs the `geo` extra."""

import json
from threading import Lock

import numpy as np

from explorer.core.schema import Footprint

# Rasterio hides a spurious warning with `warnings.catch_warnings`, which is not thread-safe.
_RASTERIZE_LOCK = Lock()


def rasterize_geometries(
    geometries: np.ndarray, values: np.ndarray, grid: Footprint, fill: int
) -> np.ndarray:
    """Return the int32 value of the last geometry over each pixel's centre, or `fill`."""
    import shapely
    from rasterio import Affine
    from rasterio.features import rasterize

    result = np.full(grid.shape, fill, np.int32)
    if len(geometries):
        # Several times faster than the __geo_interface__ that rasterio would request.
        shapes = zip(map(json.loads, shapely.to_geojson(geometries)), values.tolist(), strict=True)
        with _RASTERIZE_LOCK:
            rasterize(shapes, out=result, transform=Affine(*grid.transform))
    return result
