"""Imagery: nodata, band names, sensors and offsets."""

import numpy as np
import pytest
import xarray as xr
from support import input_files as files
from support.input_files import (
    assert_feature_equal,
    change_working_directory,  # noqa: F401
    check_input_error,
    fill_tile,
    open_tile,
    write_raster,
)

from explorer import open_dataset

RED, NIR, OTHER = 800, 4200, 1900
NDVI = (NIR - RED) / (NIR + RED)


def write_bands(container, names, red_name, nir_name, prefix=""):
    values = [[{red_name: RED, nir_name: NIR}.get(name, OTHER)] for name in names]
    bands = fill_tile(values, "uint16")
    if container == "xarray":
        return xr.DataArray(bands, {"band": names}, ("band", "y", "x"))
    if container == "descriptions":
        return write_raster("image.tif", bands, names=names)
    for name, band in zip(names, bands, strict=True):
        write_raster(f"image/{prefix}{name}.tif", band)
    return "image"


@pytest.mark.parametrize(
    ("dtype", "fill_value", "nodata", "options"),
    [
        ("uint16", 65535, 65535, {}),
        ("float32", -9999, -9999, {}),
        ("int16", -28672, None, {"image_nodata": -28672}),
        ("uint16", 0, None, {}),
        ("int32", 0, None, {}),
    ],
)
def test_image_nodata_is_nan_before_offset(dtype, fill_value, nodata, options):
    first_date = fill_tile([[1400, 1400, fill_value], [3000, 3000, fill_value]], dtype)
    second_date = fill_tile([[1400, fill_value, fill_value], [5000, fill_value, fill_value]], dtype)
    write_raster("image/2023-04-02.tif", first_date, nodata=nodata)
    write_raster("image/2023-04-12.tif", second_date, nodata=nodata)
    data = open_tile(image="image", bands=["red", "nir"], offset=-1000, scale=1e-4, **options)
    assert_feature_equal(data, "nir", fill_tile([0.3, 0.2, np.nan], float))
    assert_feature_equal(data, "nir_2023_04_12", fill_tile([0.4, np.nan, np.nan], float))


@pytest.mark.parametrize("container", ["tif", "array"])
@pytest.mark.parametrize(
    ("dtype", "options", "expected"),
    [("uint16", {}, np.nan), ("uint16", {"image_nodata": "none"}, 0), ("float32", {}, 0)],
)
def test_zero_is_nodata_only_in_every_integer_band(container, dtype, options, expected):
    bands = fill_tile([[0, 0, 5], [0, 7, 7]], dtype)
    image = bands if container == "array" else write_raster("image.tif", bands)
    data = open_tile(image=image, bands=["red", "nir"], **options)
    assert_feature_equal(data, "red", fill_tile([expected, 0, 5], float))


@pytest.mark.parametrize("container", ["descriptions", "files", "xarray"])
@pytest.mark.parametrize("template", ["B{:02}", "b{}", "SR_B{}"])
def test_band_numbers_without_sensor_give_no_ndvi(container, template):
    names = [template.format(number) for number in (2, 3, 4, 5, 8)]
    data = open_tile(image=write_bands(container, names, names[2], names[3]))
    assert not {"red", "nir", "ndvi"} & set(data.features)
    with check_input_error("--sensor"):
        data.count(by="ndvi")


@pytest.mark.parametrize("container", ["descriptions", "files", "xarray"])
@pytest.mark.parametrize(
    ("sensor", "names", "red_name", "nir_name"),
    [
        ("sentinel2", "B2 B3 B4 B8", "B4", "B8"),
        ("landsat457", "SR_B1 SR_B2 SR_B3 SR_B4 SR_B5", "SR_B3", "SR_B4"),
        ("landsat89", "b3 b4 b5 b8 b10", "b4", "b5"),
        ("landsat89", "nir08 green red", "red", "nir08"),
        ("hls_l30", "B03 B04 B05 B06", "B04", "B05"),
        ("hls_s30", "B04 B05 B8A B11", "B04", "B8A"),
        (None, "B03 B04 B05 B8A", "B04", "B8A"),
        (None, "swir2 nir red blue green swir1", "red", "nir"),
    ],
)
def test_ndvi_uses_bands_of_the_sensor(container, sensor, names, red_name, nir_name):
    image = write_bands(container, names.split(), red_name, nir_name)
    assert_feature_equal(open_tile(image=image, sensor=sensor), "ndvi", NDVI)


@pytest.mark.parametrize(
    ("prefix", "red_name", "nir_name"),
    [
        ("LC09_L2SP_190028_20230612_20230614_02_T1_SR_", "B4", "B5"),
        ("LE07_L2SP_190028_20010615_20200917_02_T1_SR_", "B3", "B4"),
        ("LT05_L2SP_190028_19950615_20200912_02_T1_SR_", "B3", "B4"),
        ("HLS.L30.T33TVM.2023163T094512.v2.0.", "B04", "B05"),
        ("S2B_MSIL2A_20230612T100559_N0509_R022_T33TVM_", "B04", "B08"),
    ],
)
def test_product_name_identifies_sensor(prefix, red_name, nir_name):
    third_band = "B02" if len(red_name) == 3 else "B2"
    image = write_bands("files", [third_band, red_name, nir_name], red_name, nir_name, prefix)
    assert_feature_equal(open_tile(image=image, offset=0, scale=1e-4), "ndvi", NDVI)


@pytest.mark.parametrize("source", ["keywords", "toml"])
def test_offset_and_scale_are_matched_by_date(source):
    for date, values in {"20211105": [800, 4200], "20220204": [1400, 3100]}.items():
        write_raster(f"image/s2_{date}.tif", fill_tile(np.array(values)[:, None], "uint16"))
    options = {
        "offset": {"2022-02-04": -1000, "2021-11-05": 0},
        "scale": {"2022-02-04": 2e-4, "2021-11-05": 1e-4},
    }
    if source == "toml":
        text = "offset = {2022-02-04 = -1000, 2021-11-05 = 0}\n"
        text += "scale = {2022-02-04 = 2e-4, 2021-11-05 = 1e-4}\n"
        options = {"config": files.write_text("options.toml", text)}
    data = open_tile(image="image", bands=["red", "nir"], **options)
    for name, expected in {"red_2021_11_05": 0.08, "red_2022_02_04": 0.08, "nir": 0.42}.items():
        assert_feature_equal(data, name, expected)


@pytest.mark.parametrize(
    ("container", "band_count", "date_count", "expected"),
    [
        ("npz", 6, 7, {"nir", "cloudy_nov"}),
        ("npz", 6, 2, {"nir"}),
        ("npz", 5, 7, set()),
        ("npy", 6, 7, set()),
        ("array", 6, 7, set()),
        ("tif", 6, 1, set()),
    ],
)
def test_only_native_layout_has_positional_names(container, band_count, date_count, expected):
    truth, pred = files.generate_labels([0, 1])
    image = np.full((len(truth), band_count, date_count, *files.TILE_SHAPE), 0.3, "float32")
    clouds = np.zeros_like(image[:, 0], "uint8")
    inputs = files.write_inputs(container, truth=truth, pred=pred, image=image, clouds=clouds)
    assert {"nir", "cloudy_nov"} & set(open_dataset(**inputs).features) == expected


@pytest.mark.parametrize("names", [["nir"], ["nir", "red", "green"]], ids=["grey", "rgb"])
def test_16_bit_png_imagery_keeps_low_bytes(names):
    labels = files.write_image("labels.png", fill_tile([0, 1]))
    bands = fill_tile([[1, 255, 257, 40_001]] * len(names), "uint16")
    write_raster("image.png", bands)
    with check_input_error(r"image\.png", "16", required=False):
        data = open_dataset(truth=labels, pred=labels, image="image.png", bands=names)
        assert_feature_equal(data, "nir", bands[0], tolerance=0.2)


def test_layer_bands_are_matched_by_description_in_every_file():
    truth, pred = files.generate_labels([0, 1], files.DATASET_SHAPE)
    terrain = np.stack([truth + 100, truth + 5], axis=1)
    files.write_tiles("tif", "terrain", terrain, names=["height", "slope"])
    index = files.OUTLIER_INDEX
    path, column = f"terrain/chip{index}.tif", index * truth.shape[-1]
    files.write_raster(path, terrain[index, ::-1], column=column, names=["slope", "height"])
    data = open_dataset(**files.write_inputs("tif", truth=truth, pred=pred), layers="terrain")
    files.assert_feature_equal(data, "terrain_slope", terrain[:, 1])
