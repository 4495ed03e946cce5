import numpy as np
import pytest
import rasterio
from support.fields import TILE_SIZE, make_field_tile
from support.formats import UTM, make_transform, write_npz, write_tif

import explorer
from explorer.baselines.random_forest.prediction import predict_tiles
from explorer.core.presets import DEFAULT_BANDS

DATES = ("2024-01-05", "2024-02-05", "2024-03-05")
NEW_TILE = make_field_tile(99)


def get_planes(tile):
    return tile["spectral"].swapaxes(0, 1).reshape(-1, TILE_SIZE, TILE_SIZE)


def read_raster(directory, role, name):
    with rasterio.open(directory / role / f"{name}.tif") as file:
        return file.read()


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for index in range(3):
        tile, transform = make_field_tile(index), make_transform(west=500_000 + 5_000 * index)
        write_tif(root / f"truth/s{index}.tif", tile["gt"].astype("i2"), transform)
        write_tif(root / f"image/s{index}.tif", get_planes(tile), transform)
        write_tif(root / f"clouds/s{index}.tif", tile["clarity"].astype("u1"), transform)
    return {role: root / role for role in ("truth", "image", "clouds")}


@pytest.fixture(scope="module")
def training_result(inputs, tmp_path_factory):
    data = explorer.open_dataset(**inputs, bands=list(DEFAULT_BANDS))
    output_directory = tmp_path_factory.mktemp("trained") / "context"
    return explorer.train("autocontext", data, output_directory, trees=4, samples=400, iterations=1)


@pytest.fixture(scope="module")
def expected(training_result, tmp_path_factory):
    """The prediction for the same values in a native tile."""
    root = tmp_path_factory.mktemp("native")
    tile = write_npz(root / "new.npz", spectral=NEW_TILE["spectral"], clarity=NEW_TILE["clarity"])
    with np.load(
        predict_tiles(training_result.directory, [tile], root / "out") / "new.npz"
    ) as arrays:
        return dict(arrays)


def test_out_of_fold_maps_open_with_source_rasters(inputs, training_result):
    maps = training_result.directory / "maps"
    data = explorer.open_dataset(truth=inputs["truth"], pred=maps / "pred", prob=maps / "prob")
    np.testing.assert_array_equal(data.confusion().matrix, training_result.spatial_matrices[-1])
    assert data.accuracy().curves.areas["auc"].value.min() > 0.8
    standalone = explorer.open_dataset(training_result.directory)
    assert (standalone.models, standalone.notes) == (["context"], [])


def test_geotiff_prediction_matches_native_tile_and_preserves_grid(
    run_cli, training_result, expected, tmp_path
):
    transform, output_directory = make_transform(west=400_000), tmp_path / "out"
    scene = write_tif(tmp_path / "new.tif", get_planes(NEW_TILE), transform)
    mask = write_tif(
        tmp_path / "mask.tif", np.where(NEW_TILE["clarity"], 9, 4).astype("u1"), transform
    )
    result = run_cli(
        "predict",
        training_result.directory,
        scene,
        "--cloud-masks",
        mask,
        "--scl",
        "--out",
        output_directory,
    )
    assert (result.exit_code, result.stderr) == (0, "")
    with rasterio.open(output_directory / "pred/new.tif") as file:
        assert (file.transform, file.crs) == (transform, UTM)
        assert file.colormap(1)[4][:3] == tuple(
            bytes.fromhex(training_result.legend.colours[1][1:])
        )
        pred = file.read(1, masked=True).astype(int).filled(-1)
    np.testing.assert_array_equal(pred, expected["pred"])
    np.testing.assert_array_equal(read_raster(output_directory, "prob", "new"), expected["prob"])
    assert (pred == NEW_TILE["gt"]).mean() > 0.7


@pytest.mark.parametrize("band_name_source", ["descriptions", "option"])
def test_per_date_files_with_reordered_bands_match_native_tile(
    training_result, expected, band_name_source, tmp_path
):
    tags = {"descriptions": DEFAULT_BANDS[::-1]} if band_name_source == "descriptions" else {}
    for date, date_name in enumerate(DATES):
        write_tif(tmp_path / f"north/{date_name}.tif", NEW_TILE["spectral"][::-1, date], tags=tags)
        write_tif(tmp_path / f"masks/{date_name}.tif", NEW_TILE["clarity"][date].astype("u1"))
    options = {"clouds": [tmp_path / "masks"], "bands": None if tags else DEFAULT_BANDS[::-1]}
    output_directory = predict_tiles(
        training_result.directory, [tmp_path / "north"], tmp_path / "out", **options
    )
    np.testing.assert_array_equal(read_raster(output_directory, "prob", "north"), expected["prob"])


def test_large_scene_is_reassembled_from_tiles(training_result, expected, tmp_path, monkeypatch):
    for name in ("MAX_CHIP_SIZE", "DEFAULT_TILE_SIZE"):
        monkeypatch.setattr(f"explorer.core.scene.{name}", TILE_SIZE)
    values, prob = np.tile(get_planes(NEW_TILE), (2, 3)), np.tile(expected["prob"], (2, 3))
    values[:, :TILE_SIZE, -TILE_SIZE:] = prob[:, :TILE_SIZE, -TILE_SIZE:] = np.nan
    scene = write_tif(tmp_path / "wide.tif", values)
    mask = write_tif(tmp_path / "mask.tif", np.tile(NEW_TILE["clarity"], (2, 3)).astype("u1"))
    output_directory = predict_tiles(
        training_result.directory, [scene], tmp_path / "out", clouds=[mask]
    )
    np.testing.assert_array_equal(read_raster(output_directory, "prob", "wide"), prob)


def test_chips_are_paired_with_cloud_masks(training_result, inputs, tmp_path):
    chips, masks = inputs["image"], [inputs["clouds"]]
    batch_directory = predict_tiles(
        training_result.directory, [chips], tmp_path / "all", clouds=masks
    )
    single_directory = predict_tiles(
        training_result.directory, [chips / "s2.tif"], tmp_path / "one", clouds=masks
    )
    assert len(list(batch_directory.glob("pred/*"))) == 3
    np.testing.assert_array_equal(
        read_raster(batch_directory, "prob", "s2"), read_raster(single_directory, "prob", "s2")
    )


@pytest.mark.parametrize(
    ("values", "mask_transform", "options", "cause"),
    [
        (get_planes(NEW_TILE)[:12], make_transform(), (), "the model needs 6 band(s)"),
        (get_planes(NEW_TILE), make_transform(), ("--bands", "a,b,c,d,e,f"), "(a, b, c, d, e, f)"),
        (get_planes(NEW_TILE) * 10_000, make_transform(), (), "Set 'scale'"),
        (get_planes(NEW_TILE), None, (), "needs --cloud-masks"),
        (get_planes(NEW_TILE), make_transform(west=0), (), "does not overlap"),
    ],
)
def test_incompatible_scene_is_rejected(
    run_cli, training_result, values, mask_transform, options, cause, tmp_path
):
    if mask_transform:
        mask = write_tif(tmp_path / "in/mask.tif", NEW_TILE["clarity"].astype("u1"), mask_transform)
        options = (*options, "--cloud-masks", mask)
    scene = write_tif(tmp_path / "in/new.tif", values)
    result = run_cli(
        "predict", training_result.directory, scene, "--out", tmp_path / "out", *options
    )
    assert (result.exit_code, "new.tif" in result.stderr) == (2, True)
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
