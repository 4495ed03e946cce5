"""`map_x`, `map_y`, `lon` and `lat`, against rasterio's pixel centres and reprojection."""

import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely

from explorer import InputError, open_dataset

# Pixels of 0.3 m, where float32 has steps of 1 m.
TRANSFORM = rasterio.Affine(0.3, 0.02, 612_345.6, 0.01, -0.3, 9_123_456.7)
CRS, SHAPE = "EPSG:32736", (40, 50)
XS, YS = map(np.array, rasterio.transform.xy(TRANSFORM, *np.indices(SHAPE).reshape(2, -1)))
LONS, LATS = map(np.array, rasterio.warp.transform(CRS, "EPSG:4326", XS, YS))
EXPECTED = {"map_x": XS, "map_y": YS, "lon": LONS, "lat": LATS}


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "map.tif"
    with rasterio.open(path, "w", "GTiff", *SHAPE[::-1], 1, CRS, TRANSFORM, "uint8") as file:
        file.write(np.indices(SHAPE).sum(axis=0).astype("uint8") % 3, 1)
    return open_dataset(truth=path, pred=path, tile_size=32)


@pytest.mark.parametrize("name", EXPECTED)
def test_ranges_and_histograms_resolve_single_pixels(data, name):
    values = EXPECTED[name]
    for fraction in (0.31371, 0.50173, 0.77797):
        threshold = float(values.min() + fraction * np.ptp(values))
        assert data.count(where=f"{name} < {threshold!r}") == (values < threshold).sum()
    counts = data.count(by=name)
    assert counts.sum() == values.size and np.count_nonzero(counts) >= 10
    assert data.model().registry.features[name].on_demand


@pytest.mark.parametrize("names", [("map_x", "map_y"), ("lon", "lat")])
def test_polygon_resolves_single_pixels(data, names):
    points = np.column_stack([EXPECTED[name] for name in names])
    corners = np.array([[0.1113, 0.2171], [0.9317, 0.3731], [0.4271, 0.8713]])
    vertices = points.min(axis=0) + corners * np.ptp(points, axis=0)
    expected = shapely.contains_xy(shapely.Polygon(vertices), *points.T).sum()
    where = f"inside(({', '.join(names)}), {list(map(tuple, vertices.tolist()))})"
    assert data.count(where=where) == expected > 0


def test_data_without_coordinates_gives_the_reason():
    with pytest.raises(InputError, match="the truth has no coordinates"):
        open_dataset(truth=np.eye(4, dtype=int), pred=np.eye(4, dtype=int)).count(where="map_x > 0")
