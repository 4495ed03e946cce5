import json

import numpy as np
import pytest
import rasterio
import shapely
from rasterio import features, warp

import explorer
from explorer.core.schema import Footprint
from explorer.export.geo import extract_polygons
from explorer.export.review_files import encode_review_geojson
from explorer.review.annotations import Annotation, Review, ReviewRegion

SHAPE = (16, 16)
(UTM_X,), (UTM_Y,) = warp.transform("EPSG:4326", "EPSG:32760", [180], [-16.8])
GRIDS = {
    "UTM": ("EPSG:32760", (10, 0, UTM_X - 80, 0, -10, UTM_Y)),
    "Pacific Mercator": ("EPSG:3832", (1e4, 0, 3.26e6, 0, -1e4, 0)),
    "degrees across 180": ("EPSG:4326", (1, 0, 172, 0, -1, 10)),
    "degrees across -180": ("EPSG:4326", (1, 0, -188, 0, -1, 10)),
    "degrees beyond 180": ("EPSG:4326", (1, 0, 200, 0, -1, 10)),
    "degrees up to 180": ("EPSG:4326", (1, 0, 164, 0, -1, 10)),
    "global": ("EPSG:4326", (22.5, 0, -180, 0, -11.25, 90)),
    "global from 0": ("EPSG:4326", (22.5, 0, 0, 0, -11.25, 90)),
    "south pole inside": ("EPSG:3031", (1e3, 0, -8500, 0, -1e3, 8500)),
    "north pole inside": ("EPSG:3413", (1e3, 0, -8500, 0, -1e3, 8500)),
    "pole at corner": ("EPSG:3413", (1e3, 0, -16e3, 0, -1e3, 16e3)),
    "pole on edge": ("EPSG:3031", (1e3, 0, -8e3, 0, -1e3, 0)),
}


@pytest.mark.parametrize("has_hole", [False, True])
@pytest.mark.parametrize(("crs", "transform"), GRIDS.values(), ids=GRIDS)
def test_polygon_covers_exactly_its_pixels_within_longitude_range(crs, transform, has_hole):
    mask = np.ones(SHAPE, bool)
    mask[5:11, 5:11] = not has_hole
    [(geometry, value, pixel_count)] = extract_polygons(mask, Footprint(crs, transform, SHAPE))
    assert (value, pixel_count) == (1, mask.sum())
    shape = shapely.geometry.shape(geometry)
    assert shape.is_valid
    assert shapely.box(-180, -90, 180, 90).covers(shape)
    assert all(part.exterior.is_ccw for part in shapely.get_parts(shape))

    # Test pixel centres, with a margin of one pixel around the tile unless the tile is global.
    margin = 0 if transform[0] == 22.5 else 1
    rows, columns = np.indices(np.add(SHAPE, 2 * margin)) - margin + 0.51
    x, y = transform[0] * columns + transform[2], transform[4] * rows + transform[5]
    longitudes, latitudes = np.array(warp.transform(crs, "EPSG:4326", x.ravel(), y.ravel()))
    is_inside = shapely.intersects_xy(shape, (longitudes + 180) % 360 - 180, latitudes)
    assert np.array_equal(is_inside.reshape(x.shape), np.pad(mask, margin))


def test_annotated_tile_is_cut_at_antimeridian(tmp_path):
    crs, transform = GRIDS["UTM"][0], rasterio.Affine(*GRIDS["UTM"][1])
    path = tmp_path / "labels.tif"
    with rasterio.open(path, "w", "GTiff", *SHAPE, 1, crs, transform, "uint8") as file:
        file.write(np.ones(SHAPE, np.uint8), 1)
    engine = explorer.open_dataset(truth=path, pred=path).model()
    annotation = Annotation(ReviewRegion.from_mask(engine, engine.tiles[0]), "unsure")
    content = encode_review_geojson(Review().with_annotation(annotation), engine)
    (feature,) = json.loads(content)["features"]
    parts = shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
    longitude_ranges = np.sort(shapely.bounds(parts)[:, [0, 2]], axis=0)
    assert longitude_ranges == pytest.approx(np.array([[-180, -180], [180, 180]]), abs=1e-3)
    projected = warp.transform_geom("EPSG:4326", crs, feature["geometry"])
    assert features.rasterize([projected], SHAPE, transform=transform).all()
