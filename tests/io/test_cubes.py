"""Datasets, DataArrays, Zarr stores and NetCDF files, checked against NumPy."""

import json

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from support import formats
from support.cubes import LEFT, TOP, create_cube, georeference, write_cube

from explorer import InputError, open_dataset
from explorer.core.labels import NO_LABEL
from explorer.engine import execution
from explorer.io.cubes.zarr_cubes import ZarrVariable

CUBE = create_cube()
TRUTH, PRED = CUBE.label.values, CUBE.prediction.values
EXPECTED = formats.count_pairs(TRUTH, PRED, [0, 1, 2])
CONTAINERS = {
    "dataset": lambda cube, root: cube,
    "dask": lambda cube, root: cube.chunk(y=7, x=(20, 3, 27)),
    "zarr 2": lambda cube, root: write_cube(cube.chunk(y=16), root / "c.zarr", zarr_format=2),
    "zarr 3": lambda cube, root: write_cube(cube.chunk(x=16), root / "c.zarr", consolidated=False),
    "netcdf": lambda cube, root: write_cube(cube, root / "c.nc"),
    "decoded": lambda cube, root: xr.open_dataset(write_cube(cube, root / "c.nc")),
}


def write_tif(path, values, row=0, column=0):
    import rasterio

    transform = rasterio.Affine(10, 0, LEFT + 10 * column, 0, -10, TOP - 10 * row)
    path.parent.mkdir(exist_ok=True)
    profile = {"crs": "EPSG:32631", "transform": transform, "count": 1, "dtype": "uint8"}
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], **profile) as file:
        file.write(values, 1)
    return path


@pytest.mark.parametrize("container", CONTAINERS)
def test_metadata_is_read_in_any_order_and_direction(container, tmp_path):
    generator, cube = np.random.default_rng(1), CUBE.copy(deep=True)
    stored = generator.integers(1, 3000, (2, 3, *TRUTH.shape), np.int16)
    stored[:, 0, :3] = -9
    calibration = {"scale_factor": 1e-4, "add_offset": 0.05, "_FillValue": -9}
    cube["image"] = ("band", "time", "y", "x"), stored, calibration
    cube["cloud_mask"] = ("time", "y", "x"), (stored[0] > 2000).astype("u1")
    cube["elevation"] = ("y", "x"), stored[1, 1].astype("f4"), {"_FillValue": stored[1, 1, 0, 0]}
    times = pd.to_datetime(["2021-06-01", "2021-04-11", "2021-05-20"])
    cube = cube.assign_coords(band=["nir", "red"], time=times)
    cube.label.attrs |= {"flag_values": [0, 1, 2], "flag_meanings": "water crop urban"}
    cube.label.attrs["_FillValue"] = 1
    cube = cube.isel(y=slice(None, None, -1), x=slice(None, None, -1))
    cube = cube.transpose("x", "time", "y", "band")
    data = open_dataset(CONTAINERS[container](cube, tmp_path))
    tile = formats.read_first_tile(data)
    assert data.legend.names == ("water", "crop", "urban")
    assert tile.footprint.transform == (10, 0, LEFT, 0, -10, TOP)
    assert tile.schema.pixel_size == 10 and tile.schema.bands == ("nir", "red")
    assert tile.schema.dates == ("2021_04_11", "2021_05_20", "2021_06_01")
    assert np.array_equal(tile.truth, np.where(TRUTH == 1, NO_LABEL, TRUTH.astype(int)))
    assert np.array_equal(tile.pred, PRED)
    reflectance = np.where(stored == -9, np.nan, stored * 1e-4 + 0.05)[:, [1, 2, 0]]
    np.testing.assert_allclose(tile.spectral, reflectance, rtol=1e-6)
    assert np.array_equal(tile.clouds, stored[0, [1, 2, 0]] > 2000)
    elevation = np.where(stored[1, 1] == stored[1, 1, 0, 0], np.nan, stored[1, 1])
    np.testing.assert_array_equal(tile.get_layer("elevation"), elevation)


@pytest.mark.parametrize("name", ["cube.zarr", "cube.nc"])
@pytest.mark.parametrize("dataset", ["flanders-s2", "north-carolina-landsat"])
def test_real_data_gives_expected_metrics(shared_data_directory, tmp_path, dataset, name):
    directory, models = shared_data_directory / dataset, ("logistic_regression", "random_forest")
    expected = json.loads((directory / "expected_metrics.json").read_text())

    def join_tiles(model, key):
        paths = sorted((directory / "data" / model).glob("*.npz"))
        return np.concatenate([np.load(path)[key] for path in paths], axis=-1)

    native = open_dataset(directory / "data")
    schema = native.model(models[0]).schema
    variables = {f"pred_{model}": (("y", "x"), join_tiles(model, "pred")) for model in models}
    variables["label"] = ("y", "x"), join_tiles(models[0], "gt"), {"_FillValue": -1}
    variables["image"] = ("band", "time", "y", "x"), join_tiles(models[0], "spectral")
    if schema.clouds:
        variables["clouds"] = ("time", "y", "x"), join_tiles(models[0], "clarity")
    cube = georeference(xr.Dataset(variables, {"band": list(schema.bands)}))
    data = open_dataset(write_cube(cube.chunk(x=100), tmp_path / name))
    assert schema.clouds == (dataset == "flanders-s2") and tuple(data.models) == models
    for model in models:
        assert formats.get_matrix(data, model) == expected[model]["confusion"]
    for where in ["ndvi > 0.3", *(f"cloudy_dates == {n}" for n in range(8 * schema.clouds))]:
        assert formats.get_matrix(data, models[0], where) == formats.get_matrix(
            native, models[0], where
        )


@pytest.mark.parametrize(
    ("zarr_format", "options"),
    [
        (3, {"compressors": None, "chunk_key_encoding": {"name": "v2", "separator": "."}}),
        (
            3,
            {
                "compressors": zarr.codecs.GzipCodec(),
                "serializer": {"name": "bytes", "configuration": {"endian": "big"}},
            },
        ),
        (3, {"compressors": zarr.codecs.BloscCodec(), "fill_value": 2}),
        (3, {"compressors": [zarr.codecs.ZstdCodec(), zarr.codecs.Crc32cCodec()]}),
        (3, {"filters": zarr.codecs.TransposeCodec(order=(1, 0))}),
        (3, {"shards": (32, 32), "fill_value": 2}),
        (2, {"order": "F", "fill_value": None}),
        (2, {}),  # the default fill value, 0, is a class
        (2, {"compressors": {"id": "lz4"}, "dtype": ">i2", "fill_value": None}),
        (
            2,
            {
                "compressors": {"id": "zlib"},
                "chunk_key_encoding": {"name": "v2", "separator": "/"},
                "fill_value": None,
            },
        ),
    ],
)
def test_zarr_encodings_and_rewritten_chunks(tmp_path, zarr_format, options):
    options = {"dtype": "int16", "chunks": (16, 16), "zarr_format": zarr_format} | options
    array = zarr.create_array(tmp_path / "pred.zarr", shape=PRED.shape, **options)
    inputs = {"truth": write_tif(tmp_path / "truth.tif", TRUTH), "pred": tmp_path / "pred.zarr"}
    array[:] = pred = PRED.copy()
    assert formats.get_matrix(open_dataset(**inputs)) == EXPECTED
    array[16:32, 32:48] = pred[16:32, 32:48] = 2  # an absent chunk, where that is the fill value
    assert np.array_equal(formats.read_first_tile(open_dataset(**inputs)).pred, pred)
    assert formats.get_matrix(open_dataset(**inputs)) == formats.count_pairs(TRUTH, pred, [0, 1, 2])


def test_index_persists_and_only_rewritten_tiles_change(tmp_path, monkeypatch):
    path = write_cube(CUBE.chunk(y=32, x=32), tmp_path / "cube.zarr")
    data = open_dataset(path, tile_size=16)
    assert formats.get_matrix(data) == EXPECTED
    reopened, (source,) = open_dataset(path, tile_size=16), data.sources
    assert reopened.sources
    with monkeypatch.context() as patch:
        patch.setattr(ZarrVariable, "read", lambda *_: pytest.fail("a chunk was read"))
        assert formats.get_matrix(reopened) == EXPECTED
    before = source.get_fingerprints(source.tiles)
    zarr.open_array(path / "prediction")[39, 49] = 7
    is_changed = np.not_equal(before, source.get_fingerprints(source.tiles))
    assert np.array(source.tiles)[is_changed].tolist() == ["cube_r2c2"]


def test_damaged_chunk_skips_its_tile(tmp_path):
    path = write_cube(CUBE.chunk(y=16, x=16), tmp_path / "cube.zarr")
    (path / "prediction/c/1/1").write_bytes(b"damaged")
    data, truth = open_dataset(path, tile_size=16), TRUTH.copy()
    truth[16:32, 16:32] = 255
    assert formats.get_matrix(data) == formats.count_pairs(truth, PRED, [0, 1, 2])
    assert "cube.zarr#prediction" in data.model().skipped["cube_r1c1"]


def test_truncated_classic_netcdf_is_refused(tmp_path):
    cube = CUBE.drop_vars("spatial_ref").astype("int16")
    path = write_cube(cube, tmp_path / "cube.nc", format="NETCDF3_CLASSIC")
    assert formats.get_matrix(open_dataset(path)) == EXPECTED
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"cube\.nc: truncated"):
        open_dataset(path).confusion()


@pytest.mark.parametrize("is_labelled", [True, False])
def test_dask_chunks_are_computed_on_demand_and_once(is_labelled):
    loaded = []

    def record_chunk(block, block_id=None):
        loaded.append(block_id)
        return block

    lazy = dask.array.from_array(PRED, chunks=(32, 16))
    lazy = lazy.map_blocks(record_chunk, meta=PRED[:0, :0])
    pred = CUBE.prediction.copy(data=lazy) if is_labelled else lazy
    data = open_dataset(truth=CUBE.label if is_labelled else TRUTH, pred=pred, tile_size=16)
    assert data.sources and len(loaded) < lazy.npartitions
    assert formats.get_matrix(data) == EXPECTED
    assert len(loaded) == len(set(loaded)) == lazy.npartitions


def test_cubes_mix_with_files_and_arrays(tmp_path, run_cli):
    path = write_cube(CUBE.rename(prediction="unet").sortby("y"), tmp_path / "cube.nc")
    for column in (0, 25):
        for name, values in (("truth", TRUTH), ("pred", PRED)):
            chip = values[:, column : column + 25]
            write_tif(tmp_path / name / f"{column}.tif", chip, column=column)
    for truth, pred in [
        (f"{path}#label", tmp_path / "pred"),
        (path, write_tif(tmp_path / "map.tif", PRED)),
        (tmp_path / "truth", f"{path}#unet"),
        (tmp_path / "truth", CUBE.prediction),
        (f"{path}#label", PRED[::-1]),  # a plain array has the truth's stored order
    ]:
        assert formats.get_matrix(open_dataset(truth=truth, pred=pred)) == EXPECTED
    arguments = "--truth", path, "--pred", f"{path}#unet", "--pred", f"same={path}#label"
    models = run_cli("metrics", *arguments, "--json").json["models"]
    assert list(models) == ["unet", "same"] and models["unet"]["matrix"] == EXPECTED


def test_band_variables_scores_and_model_dimension():
    scores = np.stack([np.eye(3, dtype="f4")[codes] * 0.7 + 0.1 for codes in (PRED, TRUTH)])
    cube = CUBE.drop_vars("prediction").assign(
        scores=(("model", "y", "x", "class"), scores[..., ::-1]),
        red=(("time", "y", "x"), np.stack([TRUTH + 1.0, TRUTH + 2.0])),
        nir=(("y", "x", "time"), np.dstack([PRED + 3.0, PRED + 4.0])),
    )
    data = open_dataset(cube.assign_coords({"model": ["a", "b"], "class": [2, 1, 0]}))
    assert formats.get_matrix(data, "a") == EXPECTED and data.confusion("b").accuracy == 1
    tile = formats.read_first_tile(data)
    assert tile.schema.bands == ("red", "nir")
    assert np.array_equal(tile.spectral, [[TRUTH + 1, TRUTH + 2], [PRED + 3, PRED + 4]])


@pytest.mark.parametrize(
    ("meanings", "cloudy", "unobserved"),
    [("cloudy not_cloudy cloud_free", [0], []), ("no_data clear cloud_shadow", [2], [0])],
)
def test_cloud_flags_define_the_mask(meanings, cloudy, unobserved):
    flags = {"flag_values": [0, 1, 2], "flag_meanings": meanings}
    tile = formats.read_first_tile(open_dataset(CUBE.assign(clouds=(("y", "x"), PRED, flags))))
    assert np.array_equal(tile.clouds[0], np.isin(PRED, cloudy))
    assert np.array_equal(tile.unobserved[0], np.isin(PRED, unobserved))


def test_each_date_of_the_truth_is_counted():
    times = pd.Index(pd.to_datetime(["2020-01-01", "2021-01-01"]), name="time")
    cube = xr.concat([CUBE, CUBE.assign(prediction=CUBE.label)], times).chunk()
    data = open_dataset(truth=cube.label, pred=cube.prediction[::-1, ::-1])
    assert data.tiles == ["2020-01-01", "2021-01-01"]
    assert formats.get_matrix(data, where="tile == '2020-01-01'") == EXPECTED
    assert data.count() == 2 * TRUTH.size
    with pytest.raises(InputError, match="2 entries along 'time'"):
        open_dataset(truth=CUBE.label, pred=cube.prediction)


def test_other_grid_is_resampled_only_with_a_crs():
    coarse = georeference(CUBE.isel(y=slice(20), x=slice(25)), pixel_size=20).prediction
    expected = formats.count_pairs(TRUTH, coarse.values.repeat(2, 0).repeat(2, 1), [0, 1, 2])
    assert formats.get_matrix(open_dataset(truth=CUBE.label, pred=coarse)) == expected
    with pytest.raises(InputError, match="different 'y' coordinates"):
        open_dataset(truth=CUBE.label, pred=coarse.drop_vars("spatial_ref"))
    with pytest.raises(InputError, match="pred does not overlap truth"):
        open_dataset(truth=CUBE.label, pred=coarse.assign_coords(x=coarse.x + 9000))


def test_errors_name_the_variable_or_path(tmp_path):
    path = write_cube(CUBE.rename(prediction="unet"), tmp_path / "cube.zarr")
    for inputs, message in [
        ({"data": path}, "no variable is named as the pred. Its variables are: label, unet"),
        ({"truth": path, "pred": f"{path}#unte"}, "has no variable 'unte'"),
        ({"truth": path, "pred": f"{path}#x"}, "#x: expected numbers with a y and an x"),
        ({"data": tmp_path / "absent.nc"}, "absent.nc: no such file"),
        ({"data": CUBE.assign(truth=CUBE.label)}, "both 'label' and 'truth' could be the truth"),
    ]:
        with pytest.raises(InputError, match=message):
            open_dataset(**inputs)


def test_releasing_mapped_pages_keeps_counts(monkeypatch):
    monkeypatch.setattr(execution, "_MAX_RESIDENT_PIXELS", 300)
    data = open_dataset(CUBE, tile_size=16)
    with data.model().limit_resident_memory():
        matrix = formats.get_matrix(data, where="map_x < 500200")
    assert matrix == formats.count_pairs(TRUTH[:, :20], PRED[:, :20], [0, 1, 2])
