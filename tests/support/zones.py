"""Zone files, and a point-in-polygon oracle for the 10 m grid of `support.scenes`."""

import numpy as np
import pyogrio.raw
import pyproj
import shapely

UTM = "EPSG:32630"


def create_pixel_box(row, column, height, width):
    left, top = 500_000 + 10 * column, 4_000_000 - 10 * row
    return shapely.box(left, top - 10 * height, left + 10 * width, top)


def transform_geometry(geometry, source_crs, target_crs):
    transformer = pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)
    return shapely.transform(geometry, transformer.transform, interleaved=False)


def write_zones(path, geometries, crs=UTM, layer=None, **fields):
    columns = [np.array(values) for values in fields.values()]
    columns = [column.astype(object) if column.dtype.kind == "U" else column for column in columns]
    wkb = shapely.to_wkb(np.array(geometries, object))
    pyogrio.raw.write(
        path, wkb, columns, list(fields), layer=layer, crs=crs, geometry_type="Unknown"
    )
    return path


def find_pixels_inside(geometry, shape, crs=UTM, pixel_size=10):
    """Test each pixel's centre in the CRS of `geometry`, which is not reprojected."""
    rows, columns = (np.indices(shape) + 0.5) * pixel_size
    transformer = pyproj.Transformer.from_crs(UTM, crs, always_xy=True)
    return shapely.contains_xy(geometry, *transformer.transform(500_000 + columns, 4e6 - rows))
