"""`render_map` and clauses on coordinates, against NumPy on every pixel's coordinates."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import rasterio
from support import oracle
from support.formats import write_tif
from support.maps import GRIDS, IGNORED, UTM, generate_scene, translate_grid, write_scenes

from explorer import InputError, open_dataset
from explorer.analysis.maps import counts as map_counts
from explorer.analysis.maps.frame import get_map_frame
from explorer.engine.bitmaps import regions, store


@pytest.fixture(autouse=True)
def use_threads_and_batches(monkeypatch):
    monkeypatch.setattr(map_counts, "_MIN_PIXELS_FOR_THREADS", 5_000)
    monkeypatch.setattr(store, "_MIN_WORDS_FOR_THREADS", 100)
    monkeypatch.setattr(store, "_BATCH_WORDS", 150)


def draw_coordinates(rng, values, count):
    """Return ascending values, each either that of a pixel's centre or arbitrary."""
    arbitrary = values.min() + np.ptp(values) * rng.uniform(-0.2, 1.2, count)
    return np.sort(np.where(rng.random(count) < 0.5, rng.choice(values, count), arbitrary)).tolist()


def draw_region(rng, pixels, names):
    """Return a clause on the coordinates `names`, and its mask."""
    x, y = names[:: rng.choice([1, -1])]
    xs, ys = pixels[x], pixels[y]
    (left, right), (bottom, top) = draw_coordinates(rng, xs, 2), draw_coordinates(rng, ys, 2)
    if (kind := rng.integers(5)) == 0:
        mask = (left <= xs) & (xs < right) & (bottom < ys) & (ys <= top)
        return f"{left!r} <= {x} < {right!r} and {bottom!r} < {y} <= {top!r}", mask
    if kind == 1:
        return f"{x} not in ({left!r}, {right!r}) and {y} > {bottom!r}", (
            (xs != left) & (xs != right) & (ys > bottom)
        )
    if kind == 2:
        vertices = [(left, bottom), (right, bottom), (right, top), (left, top)]
    else:  # self-intersecting, with vertices on pixel centres and beyond the data
        indices = rng.integers(len(xs), size=rng.integers(2, 8))
        vertices = [*zip(xs[indices].tolist(), ys[indices].tolist(), strict=True), (left, top)]
    return f"inside(({x}, {y}), {vertices})", oracle.is_inside_polygon(xs, ys, vertices)


def draw_selection(rng, pixels, name_pairs):
    truth, pred = pixels["truth"], pixels["pred"]
    candidates = [
        ("truth == 1 and pred == 2", (truth == 1) & (pred == 2)),
        ("not correct", truth != pred),
        ("pred != 0", pred != 0),
        ("height < 0.6", pixels["height"] < np.float32(0.6)),
        *(draw_region(rng, pixels, names) for names in name_pairs for _ in range(2)),
    ]
    clauses, masks = zip(*(candidates[i] for i in rng.permutation(len(candidates))), strict=True)
    count = rng.integers(1, 4)
    return " and ".join(clauses[:count]), np.all(masks[:count], axis=0)


def draw_viewport(rng, xs, ys):
    width, height = rng.choice([1, 2, 7, 40, 150, 400], 2).tolist()
    (left, right), (bottom, top) = draw_coordinates(rng, xs, 2), draw_coordinates(rng, ys, 2)
    if rng.random() < 0.4:  # every cell edge is on pixel centres, up to rounding
        x_step, y_step = (np.diff(np.unique(values)).max() for values in (xs, ys))
        right, top = left + 2 * width * x_step, bottom + 3 * height * y_step
    is_valid = left < right and bottom < top and rng.random() < 0.8
    return ((left, bottom, right, top) if is_valid else None), width, height


def check_random_queries(rng, data, pixels, name_pairs, query_count=25):
    xs, ys = (pixels[name] for name in name_pairs[0])
    for _ in range(query_count):
        where, mask = draw_selection(rng, pixels, name_pairs)
        bounds, width, height = draw_viewport(rng, xs, ys)
        result = data.render_map(None, where, bounds, width, height).sortby("y")
        left, bottom, right, top = bounds or result.attrs["bounds"]
        grid = (height, width), ((bottom, top), (left, right))
        expected, y_edges, x_edges = np.histogram2d(ys[mask], xs[mask], *grid)
        np.testing.assert_array_equal(result.selected_count, expected, where)
        # The second use of a selection takes the cached path.
        assert data.render_map(None, where, None, 3, 4).selected_count.sum() == mask.sum()
        np.testing.assert_array_equal(result.evaluated_count, np.histogram2d(ys, xs, *grid)[0])
        np.testing.assert_allclose(result.x, (x_edges[1:] + x_edges[:-1]) / 2, 1e-14, 1e-11)
        np.testing.assert_allclose(result.y, (y_edges[1:] + y_edges[:-1]) / 2, 1e-14, 1e-11)
        assert bounds or result.evaluated_count.sum() == len(xs)
        counts = data.count(by="truth", where=where)
        assert counts.values.tolist() == np.bincount(pixels["truth"][mask], minlength=3).tolist()
    assert result.attrs["features"] == name_pairs[0]
    assert result.selected_count.dtype == result.evaluated_count.dtype == np.int64
    assert result.selected_count.dims == ("y", "x")
    assert not any(feature.coordinate for feature in data.model()._model_index._columns)


@pytest.mark.parametrize(("seed", "grid"), list(enumerate(GRIDS)))
def test_counts_equal_histogram_of_pixel_centres(tmp_path, seed, grid):
    rng, (crs, transform) = np.random.default_rng(seed), GRIDS[grid]
    scenes = [
        (generate_scene(rng, (70, 210)), crs, transform),
        (generate_scene(rng, (31, 64)), crs, translate_grid(transform, 80.25, -20)),
    ]
    data, pixels = write_scenes(tmp_path, scenes, tile_size=[32, 100, 2048][seed % 3])
    check_random_queries(rng, data, pixels, [("map_x", "map_y"), ("lon", "lat")])


@pytest.mark.parametrize(
    "grids",
    [
        [(UTM, (300, 0, 700_000, 0, -300, 5e6)), ("EPSG:32632", (200, 0, 280_000, 0, -200, 5e6))],
        [("EPSG:32760", (90, 0, 815_000, 0, -90, 8.1e6)), ("EPSG:32701", (9, 0, 2e5, 0, -9, 8e6))],
        [("EPSG:3413", (500, 0, -20_000, 0, -500, 9_000)), GRIDS["geographic"]],
    ],
    ids=["adjacent zones", "antimeridian", "pole"],
)
def test_chips_in_different_crs_are_mapped_in_longitude_and_latitude(tmp_path, grids):
    rng = np.random.default_rng(0)
    data, pixels = write_scenes(tmp_path, [(generate_scene(rng, (40, 90)), *g) for g in grids])
    assert data.render_map().attrs["crs"] == "EPSG:4326"
    check_random_queries(rng, data, pixels, [("lon", "lat")], 15)


def test_overlapping_chips_count_each_ground_pixel_once(tmp_path):
    rng, (crs, transform) = np.random.default_rng(0), GRIDS["north-up"]
    scene = generate_scene(rng, (60, 130))
    _, pixels = write_scenes(tmp_path / "whole", [(scene, crs, transform)])
    chips = [
        (
            {role: values[row : row + 40, column : column + 80] for role, values in scene.items()},
            crs,
            translate_grid(transform, row, column),
        )
        for row in (0, 20)
        for column in (0, 50)
    ]
    data, _ = write_scenes(tmp_path / "chips", chips)
    check_random_queries(rng, data, pixels, [("map_x", "map_y")])


def test_scene_without_coordinates_keeps_its_pixel_positions():
    rng = np.random.default_rng(0)
    scene = generate_scene(rng, (70, 210))
    labels = {role: scene[role] for role in ("truth", "pred")}
    data = open_dataset(**labels, layers={"height": scene["height"]}, tile_size=32, ignore=[255])
    rows, columns = np.nonzero(is_evaluated := scene["truth"] != IGNORED)
    pixels = {role: values[is_evaluated] for role, values in scene.items()}
    pixels |= {"position_x": columns + 0.5, "position_y": rows + 0.5}
    check_random_queries(rng, data, pixels, [("position_x", "position_y")])
    np.testing.assert_array_equal(
        data.render_map(width=210, height=70).evaluated_count, is_evaluated
    )


def test_north_is_the_first_row(tmp_path):
    scene = generate_scene(np.random.default_rng(0), (30, 90))
    data, _ = write_scenes(tmp_path, [(scene, *GRIDS["north-up"])])
    result = data.render_map(where="truth == 1", width=90, height=30)
    np.testing.assert_array_equal(result.selected_count, scene["truth"] == 1)


def test_independent_tiles_form_a_grid_that_all_models_share(tmp_path):
    for model in ("full", "partial"):
        oracle.write_tiles(tmp_path / model, count=5, unpredicted=True)
    (tmp_path / "partial" / "tile_001.npz").unlink()
    data = open_dataset(tmp_path)
    bounds = _, _, width, height = tuple(map(int, data.render_map("full").attrs["bounds"]))
    assert data.render_map("full", None, bounds, width, height).evaluated_count.max() == 1
    for tile in data.model("partial").tiles:
        where = f"tile == '{tile}' and cloudy_dates >= 2 and ndvi > 0 and pred != 1"
        full, partial = (data.render_map(m, where, bounds, width, height) for m in data.models)
        np.testing.assert_array_equal(full.selected_count, partial.selected_count)
        mask = data.mask(tile, "full", where)
        offsets = np.argwhere(full.selected_count.values) - np.argwhere(mask)
        assert len(offsets) and (offsets == offsets[0]).all()
        (top, left), (rows, columns) = offsets[0], mask.shape
        box = get_map_frame(data.model("full")).create_box_selection(
            (left + columns, top + rows, left, top + 3)
        )
        assert data.count(model="full", where=box) == data.mask(tile, "full")[3:].sum()


def test_region_is_a_scope_clause_in_masks_and_histograms(tmp_path):
    scene = generate_scene(np.random.default_rng(1), (30, 90))
    data, pixels = write_scenes(tmp_path, [(scene, *GRIDS["rotated"])])
    vertices = [(500_010, 3_999_900), (500_700, 4_000_100), (500_500, 4_000_500)]
    lasso = get_map_frame(data.model()).create_lasso_selection(vertices)
    expected = oracle.is_inside_polygon(pixels["map_x"], pixels["map_y"], vertices)
    assert data.model().get_scope(lasso) == lasso and 0 < expected.mean() < 1
    np.testing.assert_array_equal(
        data.mask(data.tiles[0], where=lasso)[data.mask(data.tiles[0])], expected
    )
    counts = data.count(by="height", where=lasso, bins={"height": [0, 0.5, 1]})
    assert counts.values.tolist() == np.bincount(pixels["height"][expected] >= 0.5).tolist()
    assert data.count(by="map_x", where=lasso).sum() == expected.sum()


def test_edge_through_more_pixel_centres_than_one_batch():
    labels = np.zeros((600, 600), np.uint8)
    data = open_dataset(truth=labels, pred=labels, tile_size=64)
    values = ", ".join(str(column + 0.5) for column in range(500))
    assert regions._BATCH_PIXELS < 500 * 600
    assert data.count(where=f"position_x in ({values})") == 500 * 600


@pytest.mark.parametrize(
    ("names", "crs"), [(("Longitude", "Latitude"), "EPSG:4326"), (("x", "y"), "")]
)
def test_table_rows_are_points(names, crs):
    rng = np.random.default_rng(0)
    xs, ys = rng.integers(0, 640, (2, 300)) / 64
    xs[:7] = np.nan
    truth, pred = rng.integers(0, 3, (2, 300))
    data = open_dataset(pd.DataFrame({"label": truth, "pred": pred, names[0]: xs, names[1]: ys}))
    result = data.render_map(where="not correct", bounds=(1, 2, 9, 8), width=8, height=3)
    errors = truth != pred
    expected, _, _ = np.histogram2d(ys[errors], xs[errors], (3, 8), ((2, 8), (1, 9)))
    np.testing.assert_array_equal(result.selected_count, expected[::-1])
    assert (result.attrs["crs"], result.attrs["unlocated_count"]) == (crs, 7)
    assert data.render_map().evaluated_count.sum() == 293
    box = get_map_frame(data.model()).create_box_selection((1, 2, 9, 8))
    assert data.count(where=box) == ((xs >= 1) & (xs < 9) & (ys >= 2) & (ys < 8)).sum()


@pytest.mark.parametrize("origin", ["images", "tile metadata"])
def test_one_label_images_are_points(tmp_path, origin):
    paths, lons = ["a.tif", "b.tif", "c.tif"], [10.5, 12.5, 12.75]
    for path, lon in zip(paths, lons, strict=True):
        transform = rasterio.Affine(0.01, 0, lon - 0.04, 0, -0.01, 50.04)
        image = np.ones((8, 8), np.uint8)
        write_tif(tmp_path / path, image, origin == "images" and transform, "EPSG:4326")
    table = pd.DataFrame({"path": paths, "label": [0, 1, 1], "pred": [0, 0, 1]})
    table.to_csv(tmp_path / "net.csv", index=False)
    metadata = pd.DataFrame({"tile": paths, "lon": lons, "lat": 50.0})
    data = open_dataset(
        tmp_path / "net.csv", tile_metadata=None if origin == "images" else metadata
    )
    result = data.render_map(where="lon > 12.6", bounds=(10, 49, 13, 51), width=3, height=1)
    assert result.evaluated_count.values.tolist() == [[1, 0, 2]]
    assert result.selected_count.values.tolist() == [[0, 0, 1]]


def test_layer_named_like_a_coordinate_does_not_move_the_map(tmp_path):
    scene = generate_scene(np.random.default_rng(0), (30, 90))
    data, pixels = write_scenes(tmp_path, [(scene, *GRIDS["north-up"])])
    data.add_feature("map_y", scene["height"])
    check_random_queries(np.random.default_rng(0), data, pixels, [("lon", "lat")], 3)


def test_concurrent_sessions_fill_the_same_bitmaps():
    truth, pred = np.random.default_rng(0).integers(0, 3, (2, 256, 512))
    data = open_dataset(truth=truth, pred=pred, tile_size=32)

    def check_window(index):
        code, left = index // 8, 32 * (index % 8)
        where = f"pred != {code} and position_y > 10"
        result = data.render_map(None, where, (left, 10, left + 200, 256), 200, 246)
        np.testing.assert_array_equal(result.selected_count, pred[10:, left : left + 200] != code)

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(check_window, range(24)))) == 24


def test_truncated_run_masks_are_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("LCEXPLORE_CACHE", str(tmp_path / "cache"))
    data = open_dataset(oracle.write_tiles(tmp_path / "model"))
    data.render_map()
    [path] = (tmp_path / "cache").rglob("run_masks.bin")
    os.truncate(path, 16)
    expected = (oracle.read_pixels(tmp_path / "model")["truth"] == 1).sum()
    assert data.render_map(where="truth == 1").selected_count.sum() == expected


def test_table_without_coordinates_has_no_map():
    with pytest.raises(InputError, match="the table has no coordinates"):
        open_dataset(pd.DataFrame({"label": [0, 1], "pred": [1, 1]})).render_map()


@pytest.mark.parametrize(
    "arguments",
    [
        *({"bounds": bounds} for bounds in [(0, 0, 0, 1), (0, 2, 1, 1), (0, 0, np.nan, 1), (0, 1)]),
        *({"width": width} for width in (0, -1, 2.5, 10**9)),
    ],
)
def test_invalid_viewport_is_refused(arguments):
    with pytest.raises(InputError, match=f"Invalid .*{next(iter(arguments))}"):
        open_dataset(truth=[[0, 1]], pred=[[0, 1]]).render_map(**arguments)


def test_replaced_feature_is_not_served_from_the_cache():
    data = open_dataset(truth=[[0, 1]], pred=[[0, 1]])
    for values in ([[1, 0]], [[0, 1]]):
        data.add_feature("flag", np.array(values))
        result = data.render_map(where="flag > 0", width=2, height=1)
        assert result.selected_count.values.tolist() == values
