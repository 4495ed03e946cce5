"""The map's layers and readout, against the arrays that were written."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
from support import oracle
from support.maps import GRIDS, IGNORED, UTM, generate_scene, translate_grid, write_scenes

from explorer import InputError, open_dataset
from explorer.analysis.maps import layers, pyramids
from explorer.analysis.maps.counts import count_for_display
from explorer.analysis.maps.frame import get_map_frame
from explorer.analysis.maps.readout import find_pixel, read_pixel_values
from explorer.engine.tile_reader import TileReader


def to_float(labels):
    return np.where(labels == IGNORED, np.nan, labels)


def create_viewport(engine, width, height, bounds=None):
    return get_map_frame(engine).create_viewport(bounds, width, height)


@pytest.mark.parametrize("grid", GRIDS)
def test_zoomed_in_pixels_fill_their_squares(tmp_path, grid):
    rng, (crs, transform) = np.random.default_rng(0), GRIDS[grid]
    scene = generate_scene(rng, (45, 90))
    engine = write_scenes(tmp_path, [(scene, crs, transform)], tile_size=32)[0].model()
    left, bottom, right, top = get_map_frame(engine).bounds
    bounds = left + 0.1013 * (right - left), bottom - 0.0517 * (top - bottom), right, top
    viewport = create_viewport(engine, 401, 307, bounds)
    xs, ys = np.meshgrid(*viewport.centres)
    columns, rows = np.floor(~rasterio.Affine(*transform) @ (xs, ys)).astype(int)
    is_inside = (rows >= 0) & (rows < 45) & (columns >= 0) & (columns < 90)
    expected = {
        name: np.where(is_inside, to_float(values)[rows % 45, columns % 90], np.nan)
        for name, values in scene.items()
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(layers.sample_feature(engine, viewport, name), values)
    truth, pred = expected["truth"], expected["pred"]
    selected = count_for_display(engine, viewport, "truth == 1 and height < 0.5")
    np.testing.assert_array_equal(selected, (truth == 1) & (expected["height"] < 0.5))
    agreement = layers.count_agreement(engine, viewport, 1)
    conditions = [np.isnan(truth), (truth == 1) & (pred == 1), pred == 1, truth == 1]
    np.testing.assert_array_equal(agreement.outcomes, np.select(conditions, [-1, 1, 2, 3], 0))
    assert agreement.names[1:] == ("true_positive", "false_positive", "false_negative")

    for cell in zip(rng.integers(307, size=30), rng.integers(401, size=30), strict=True):
        pixel = find_pixel(engine, xs[cell], ys[cell])
        assert (pixel is not None) == is_inside[cell]
        if pixel:
            window = engine.scene_layout.get_window(pixel.tile)
            assert (window.row + pixel.row, window.column + pixel.column) == (
                rows[cell],
                columns[cell],
            )
            assert pixel.is_evaluated == np.isfinite(truth[cell])
            np.testing.assert_equal(
                read_pixel_values(engine, pixel, [*scene, "map_x"]),
                {name: values[cell] for name, values in expected.items()} | {"map_x": pixel.x},
            )


@pytest.mark.parametrize("overview_texels", [100, 10**6])
def test_zoomed_out_layers_reduce_pixels_and_read_tiles_once(monkeypatch, overview_texels):
    monkeypatch.setattr(pyramids, "_MAX_OVERVIEW_TEXELS", overview_texels)
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 3, (8, 16))
    truth = blocks.repeat(8, axis=0).repeat(8, axis=1)
    pred, height = truth.copy(), rng.random(truth.shape, np.float32)
    pred[40, 77] = (truth[40, 77] + 1) % 3
    engine = open_dataset(truth=truth, pred=pred, layers={"height": height}, tile_size=32).model()
    viewport = create_viewport(engine, 16, 8)
    np.testing.assert_array_equal(layers.sample_feature(engine, viewport, "pred"), blocks)
    means = height.reshape(8, 8, 16, 8).mean(axis=(1, 3))
    np.testing.assert_allclose(layers.sample_feature(engine, viewport, "height"), means, 1e-6)
    agreement = layers.count_agreement(engine, viewport)
    assert np.argwhere(agreement.outcomes == agreement.names.index("error")).tolist() == [[5, 9]]
    assert agreement.error_fraction.sum() == 1 / 64
    monkeypatch.delattr(TileReader, "read_tile")
    panned = layers.sample_feature(engine, create_viewport(engine, 16, 8, (8, 0, 136, 64)), "pred")
    np.testing.assert_array_equal(panned, np.column_stack([blocks[:, 1:], np.full(8, np.nan)]))


def test_sparse_labels_stay_visible_when_zoomed_out():
    rng = np.random.default_rng(0)
    truth = np.where(rng.random((300, 410)) < 0.001, 1, -1)
    data = open_dataset(truth=truth, pred=np.ones_like(truth), tile_size=100, ignore=[-1])
    for width, height in ((57, 41), (130, 110), (3, 2)):
        values = layers.sample_feature(
            data.model(), create_viewport(data.model(), width, height), "truth"
        )
        is_evaluated = data.render_map(width=width, height=height).evaluated_count.values > 0
        assert (values[is_evaluated] == 1).all()


def test_overlapping_chips_show_the_one_that_evaluates_the_pixel(tmp_path):
    crs, transform = GRIDS["north-up"]
    chips = [
        ({"truth": ones, "pred": code * ones, "height": ones}, crs, translate_grid(transform, 0, x))
        for code, x in ((1, 0), (0, 5))
        for ones in [np.ones((10, 10), np.uint8)]
    ]
    engine = write_scenes(tmp_path, chips, pred_type="labels")[0].model()
    values = layers.sample_feature(engine, create_viewport(engine, 15, 10), "pred")
    assert (values == [1] * 10 + [0] * 5).all()
    pixel = find_pixel(engine, 500_072, 3_999_999)
    assert (pixel.tile, pixel.row, pixel.column) == (engine.tiles[0], 0, 7)
    assert find_pixel(engine, 500_170, 3_999_995, tolerance=20) is None
    assert find_pixel(engine, 500_170, 3_999_995, tolerance=30).column == 9


def test_imagery_has_one_stretch_for_all_tiles():
    rng = np.random.default_rng(0)
    ramp = np.linspace(0.02, 0.3, 96, dtype=np.float32) * rng.uniform(0.9, 1, (3, 64, 96))
    ramp[:, :4, :4] = np.nan
    labels, images = np.zeros((64, 96), np.uint8), []
    for tile_size in (32, 128):
        options = {"image": ramp, "bands": ["blue", "green", "red"], "tile_size": tile_size}
        engine = open_dataset(truth=labels, pred=labels, **options).model()
        images.append(layers.sample_imagery(engine, create_viewport(engine, 96, 64)))
    np.testing.assert_allclose(*images, atol=1)
    assert (images[0][..., 3] == 255 * np.isfinite(ramp[0])).all()
    assert np.corrcoef(images[0][4:, :, 0].ravel(), ramp[2, 4:].ravel())[0, 1] > 0.99
    overview = layers.sample_imagery(engine, create_viewport(engine, 24, 16))
    np.testing.assert_allclose(overview, images[1].reshape(16, 4, 24, 4, 4).mean((1, 3)), atol=1)


def test_dates_clouds_and_another_model(tmp_path):
    for model in ("first", "second"):
        oracle.write_tiles(tmp_path / model, count=1)
    tile = dict(np.load(path := tmp_path / "second" / "tile_000.npz"))
    np.savez(path, **tile | {"pred": (tile["pred"] + 1) % 4})
    engine = open_dataset(tmp_path).model("first")
    viewport = create_viewport(engine, 20, 24)
    clouds = layers.sample_feature(engine, viewport, f"cloudy_{engine.schema.dates[2]}")
    np.testing.assert_array_equal(clouds, tile["clarity"][2])
    expected = np.where(tile["gt"] >= 0, (tile["pred"] + 1) % 4, np.nan)
    np.testing.assert_array_equal(layers.sample_prediction(engine, viewport, "second"), expected)
    red = tile["spectral"][engine.schema.bands.index("red"), 2]
    image, is_valid = layers.sample_imagery(engine, viewport, date=2), np.isfinite(red)
    assert np.corrcoef(image[is_valid, 0], red[is_valid])[0, 1] > 0.95
    with pytest.raises(InputError, match="Invalid date"):
        layers.sample_imagery(engine, viewport, date=7)


def test_points_have_layers_and_a_readout():
    columns = {"label": [0, 1, 1], "pred": [0, 0, 1], "x": [0.5, 1.2, 1.7], "y": [0.5] * 3}
    engine = open_dataset(pd.DataFrame(columns | {"depth": [1.5, 2.5, 4.5]})).model()
    viewport = create_viewport(engine, 3, 1, (0, 0, 3, 1))
    np.testing.assert_equal(layers.sample_feature(engine, viewport, "depth"), [[1.5, 3.5, np.nan]])
    assert layers.count_agreement(engine, viewport).outcomes.tolist() == [[0, 1, -1]]
    pixel = find_pixel(engine, 1.3, 0.5, tolerance=0.2)
    assert read_pixel_values(engine, pixel, ["truth", "pred"]) == {"truth": 1, "pred": 0}
    assert find_pixel(engine, 2.3, 0.5, tolerance=0.2) is None


@pytest.mark.parametrize(
    ("crs", "point", "unit", "expected"),
    [
        (UTM, (500_000, 4e6), "metre", (1 / 0.9996,) * 2),
        ("EPSG:4326", (10, 60), "degree", (55_800, 111_412)),  # the lengths of a degree at 60°
        ("EPSG:3857", (0, 8_399_738), "metre", (55_800 / 111_319.5, 111_412 / 2 / 111_319.5)),
    ],
)
def test_ground_length_of_a_map_unit(tmp_path, crs, point, unit, expected):
    scene = generate_scene(np.random.default_rng(0), (20, 90))
    data, _ = write_scenes(tmp_path, [(scene, crs, (0.01, 0, point[0], 0, -0.01, point[1]))])
    frame = get_map_frame(data.model())
    assert frame.unit == unit and pyproj.CRS(frame.crs) == pyproj.CRS(crs)
    assert frame.compute_metres_per_unit(*point) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("pixel_size", "expected"), [(None, None), (10, (10, 10))])
def test_ground_length_of_a_pixel_position(pixel_size, expected):
    engine = open_dataset(truth=[[0, 1]], pred=[[0, 1]], pixel_size=pixel_size).model()
    frame = get_map_frame(engine)
    assert (frame.unit, frame.compute_metres_per_unit(0, 0)) == ("pixel", expected)
