"""Cloud masks: the published encodings, and pixels without an observation."""

import numpy as np
import pytest
import xarray as xr
from rasterio import Affine
from support import input_files as files
from support.input_files import (
    DATASET_SHAPE,
    OUTLIER_INDEX,
    TILE_SHAPE,
    assert_feature_equal,
    change_working_directory,  # noqa: F401
    check_input_error,
    fill_tile,
    open_tile,
    write_raster,
)

from explorer import open_dataset

DATES = ["2022-06-03", "2022-06-13", "2022-06-23"]
# Mask type: (clear, cloudy, unobserved) stored values.
MASK_VALUES = {
    # 0 no data, 3 cloud shadow, 8 and 9 cloud, 10 cirrus, 11 snow.
    "scl": ([2, 4, 5, 6, 7, 11], [3, 8, 9, 10], [0]),
    # Bit 10 opaque cloud, bit 11 cirrus.
    "qa60": ([0], [1 << 10, 1 << 11], []),
    # Collection 2. Bits: 0 fill, 2 cirrus, 3 cloud, 4 shadow, 5 snow, 6 clear, 7 water, 8-15
    # confidences. Bit 6 is also set under cirrus (54596) and shadow (23888, 7504).
    "landsat_qa": (
        [21824, 21952, 30048, 5440, 5504],
        [22280, 55052, 54596, 23888, 5896, 7504],
        [1],
    ),
    # Version 2.0. Bits: 1 cloud, 3 shadow, 4 snow, 5 water, 6-7 aerosol level. 255 is fill.
    "hls_fmask": (
        [0, 0b01000000, 0b11000000, 0b01010000, 0b10100000],
        [0b00000010, 0b11000010, 0b01001000, 0b01101000],
        [255],
    ),
}


def write_masks(container, masks, **profile):
    """Store (dates, H, W) masks for the first dates of DATES."""
    if container == "array":
        return masks
    if container == "xarray":
        coordinates = {"time": np.array(DATES[: len(masks)], "datetime64[ns]")}
        return xr.DataArray(masks, coordinates, ("time", "y", "x"))
    for date, mask in zip(DATES, masks, strict=False):
        write_raster(f"clouds/{date}.tif", mask, **profile)
    return "clouds"


@pytest.mark.parametrize("mask_type", MASK_VALUES)
@pytest.mark.parametrize(
    ("container", "dtype"), [("tif", "uint16"), ("array", "int32"), ("xarray", "float32")]
)
def test_mask_type_follows_product_guide(container, dtype, mask_type):
    clear, cloudy, unobserved = MASK_VALUES[mask_type]
    masks = fill_tile([clear + cloudy + unobserved], dtype)
    data = open_tile(clouds=write_masks(container, masks), cloud_mask=mask_type)
    expected = np.where(np.isin(masks, unobserved), np.nan, np.isin(masks, cloudy))
    assert_feature_equal(data, "cloud_fraction", expected)


@pytest.mark.parametrize("container", ["tif", "array"])
@pytest.mark.parametrize(
    ("dtype", "values", "scale"),
    [
        ("float32", [[0, 0.39, 0.4, 1], [0.1, 0.2, 0.5, 0.9]], 1),
        ("uint8", [[0, 1, 1, 0], [39, 40, 41, 100]], 100),
        ("uint8", [[0, 39, 41, 100], [101, 102, 200, 255]], 255),
    ],
    ids=["fraction", "percent", "byte"],
)
def test_cloud_probability_has_one_scale_for_all_dates(container, dtype, values, scale):
    clouds = write_masks(container, fill_tile(values, dtype))
    data = open_tile(clouds=clouds, cloud_mask="probability", cloud_threshold=0.4)
    assert_feature_equal(data, "cloudy_dates", (fill_tile(values, float) / scale >= 0.4).sum(0))


@pytest.mark.parametrize(
    ("container", "cloudy_values"), [("tif", [2, 4]), ("array", [0]), ("xarray", [3, 255])]
)
def test_only_listed_values_are_cloudy(container, cloudy_values):
    masks = fill_tile([[0, 1, 2, 3, 4, *cloudy_values]])
    data = open_tile(clouds=write_masks(container, masks), cloudy_values=cloudy_values)
    assert_feature_equal(data, "cloud_fraction", np.isin(masks, cloudy_values))


@pytest.mark.parametrize("container", ["tif", "npy"])
@pytest.mark.parametrize(
    ("declared_type", "valid_value", "actual_type"),
    [(None, 0, "scl"), ("binary", 1, "qa60"), ("scl", 4, "landsat_qa"), ("qa60", 0, "hls_fmask")],
)
def test_one_mask_of_another_type_is_an_error(container, declared_type, valid_value, actual_type):
    truth, pred = files.generate_labels([0, 1], DATASET_SHAPE)
    masks = np.full(DATASET_SHAPE, valid_value, "uint16")
    masks[OUTLIER_INDEX] = fill_tile(MASK_VALUES[actual_type][1], "uint16")
    inputs = files.write_inputs(container, truth=truth, pred=pred, clouds=masks)
    with check_input_error(f"chip{OUTLIER_INDEX}", f"{actual_type}|cloudy.values"):
        open_dataset(**inputs, cloud_mask=declared_type).count(by="cloudy_dates")


@pytest.mark.parametrize(
    ("values", "dtype", "nodata", "options"),
    [
        pytest.param([0, 1, 255], "uint8", 255, {}, id="tag"),
        pytest.param([0, 1, np.nan], "float32", None, {}, id="nan"),
        pytest.param([0, 1, 7], "uint8", None, {"cloud_nodata": 7}, id="declared"),
        pytest.param([0, 1, -1], "int16", 0, {"cloud_nodata": -1}, id="declared_replaces_tag"),
        pytest.param([5, 8, 0], "uint8", None, {"cloud_mask": "scl"}, id="scl"),
        pytest.param([5440, 5896, 1], "uint16", None, {"cloud_mask": "landsat_qa"}, id="landsat"),
        pytest.param([64, 66, 255], "uint8", None, {"cloud_mask": "hls_fmask"}, id="hls"),
        pytest.param([1, 4, 9], "uint8", 9, {"cloudy_values": [4]}, id="cloudy_values"),
        pytest.param(
            [20, 90, 255],
            "uint8",
            255,
            {"cloud_mask": "probability", "cloud_threshold": 0.5},
            id="probability",
        ),
    ],
)
def test_unobserved_date_is_neither_clear_nor_cloudy(values, dtype, nodata, options):
    """`values` encodes (clear, cloudy, unobserved). All 27 sequences of three dates occur."""
    states = fill_tile(np.indices((3, 3, 3)).reshape(3, -1))
    is_clear, is_cloudy, is_observed = states == 0, states == 1, states != 2
    nir = np.array([0.1, 0.2, 0.6])[:, None, None]
    for date, value in zip(DATES, nir.ravel(), strict=True):
        write_raster(f"image/{date}.tif", fill_tile([[0.05], [value]], "float32"))
    clouds = write_masks("tif", np.array(values, dtype)[states], nodata=nodata)
    data = open_tile(clouds=clouds, image="image", bands=["red", "nir"], **options)
    with np.errstate(invalid="ignore"):
        expected_features = {
            "cloudy_dates": np.where(is_observed.any(axis=0), is_cloudy.sum(axis=0), np.nan),
            "cloud_fraction": is_cloudy.sum(axis=0) / is_observed.sum(axis=0),
            "cloudy_2022_06_13": np.where(is_observed[1], is_cloudy[1], np.nan),
            "nir": (nir * is_clear).sum(axis=0) / is_clear.sum(axis=0),
        }
    for name, expected in expected_features.items():
        assert_feature_equal(data, name, expected)
    assert files.count_selected(data, "not cloudy_2022_06_13") == is_clear[1].sum()


def test_masked_array_element_is_unobserved():
    masks = np.ma.masked_equal(fill_tile([[0, 1, 2, 2], [1, 1, 1, 2]]), 2)
    expected = fill_tile([0.5, 1, 1, np.nan], float)
    assert_feature_equal(open_tile(clouds=masks), "cloud_fraction", expected)


def test_cloud_nodata_none_disables_the_tag():
    masks = fill_tile([[0, 1, 0], [0, 1, 1]])
    data = open_tile(clouds=write_masks("tif", masks, nodata=0), cloud_nodata="none")
    assert_feature_equal(data, "cloud_fraction", masks.mean(axis=0))


@pytest.mark.parametrize("pixel_size", [10, 20])
@pytest.mark.parametrize(
    ("mask_type", "clear", "cloudy"), [("binary", 0, 1), ("scl", 4, 9), ("qa60", 0, 1024)]
)
def test_ground_beyond_mask_is_unobserved(mask_type, clear, cloudy, pixel_size):
    write_raster(f"clouds/{DATES[0]}.tif", np.full(TILE_SHAPE, cloudy, "uint16"))
    partial_mask = np.full((120 // pixel_size, 80 // pixel_size), clear, "uint16")
    transform = files.create_transform() @ Affine.scale(pixel_size / 10)
    write_raster(f"clouds/{DATES[1]}.tif", partial_mask, transform=transform)
    data = open_tile(clouds="clouds", cloud_mask=mask_type)
    assert_feature_equal(data, "cloud_fraction", np.where(np.arange(20) < 8, 0.5, 1))


@pytest.mark.parametrize(("role", "feature"), [("clouds", "cloudy_dates"), ("image", "band_1")])
@pytest.mark.parametrize(
    ("profile", "date_count"),
    [({"column": 20}, 1), ({"crs": "EPSG:32618"}, 1), ({"row": 5000}, 3)],
    ids=["adjacent", "other_utm_zone", "one_of_three_dates"],
)
def test_raster_disjoint_from_truth_is_an_error(profile, date_count, role, feature):
    for date in DATES[:date_count]:
        write_raster(f"{role}/{date}.tif", fill_tile([0, 1]))
    disjoint_date = DATES[date_count // 2]
    write_raster(f"{role}/{disjoint_date}.tif", fill_tile([0, 1]), **profile)
    with check_input_error(disjoint_date):
        open_tile(**{role: role}).count(by=feature)


@pytest.mark.parametrize("container", ["tif", "png", "array", "npz"])
@pytest.mark.parametrize("outlier_index", [0, OUTLIER_INDEX])
def test_one_binary_mask_with_255_among_masks_with_1_is_an_error(container, outlier_index):
    truth, pred = files.generate_labels([0, 1], DATASET_SHAPE)
    masks = files.generate_labels([0, 1], DATASET_SHAPE, seed=1)[0]
    masks[outlier_index] *= 255
    clouds = masks[:, None] if container == "npz" else masks
    inputs = files.write_inputs(container, truth=truth, pred=pred, clouds=clouds)
    with check_input_error("--cloud-nodata 255", "--cloudy-values 1,255"):
        open_dataset(**inputs).count(by="cloudy_dates")
    data = open_dataset(**inputs, cloud_nodata=255)
    assert_feature_equal(data, "cloud_fraction", np.where(masks == 255, np.nan, masks))
    data = open_dataset(**inputs, cloudy_values=[1, 255])
    assert_feature_equal(data, "cloud_fraction", masks > 0)


def test_native_tile_without_clarity_has_no_clear_date_mean():
    truth, pred = files.generate_labels([0, 1], DATASET_SHAPE)
    image = np.full((len(truth), 1, 2, *TILE_SHAPE), 0.25, "float32")
    clouds = np.zeros((len(truth), 2, *TILE_SHAPE), "uint8")
    inputs = files.write_inputs("npz", truth=truth, pred=pred, image=image, clouds=clouds)
    path = f"data/net/chip{OUTLIER_INDEX}.npz"
    np.savez(path, gt=truth[0], pred=pred[0], spectral=image[0])
    data, expected = open_dataset(**inputs), np.full(DATASET_SHAPE, 0.25)
    assert_feature_equal(data, "band_1_t1", expected)
    expected[OUTLIER_INDEX] = np.nan
    assert_feature_equal(data, "band_1", expected)


@pytest.mark.parametrize("container", ["npz", "array"])
def test_suggestion_for_one_mask_with_nan_leaves_it_unobserved(container):
    truth, pred = files.generate_labels([0, 1], DATASET_SHAPE)
    clouds, expected = list(truth[:, None]), truth.astype(float)
    clouds[OUTLIER_INDEX], expected[OUTLIER_INDEX] = np.full((1, *TILE_SHAPE), np.nan), np.nan
    inputs = files.write_inputs(container, truth=truth, pred=pred, clouds=clouds)
    with check_input_error("--cloud-nodata .* none"):
        open_dataset(**inputs).count(by="cloudy_dates")
    assert_feature_equal(open_dataset(**inputs, cloud_nodata="none"), "cloud_fraction", expected)


@pytest.mark.parametrize("container", ["tif", "array"])
def test_qa60_is_not_observed_beyond_the_swath(container):
    image = fill_tile([[900, 4000, 0]], "uint16")
    image = image if container == "array" else write_raster(f"image/{DATES[0]}.tif", image)
    clouds = write_masks(container, fill_tile([[0, 1024, 0]], "uint16"))
    data = open_tile(image=image, clouds=clouds, cloud_mask="qa60")
    assert_feature_equal(data, "cloudy_dates", fill_tile([0, 1, np.nan], float))
