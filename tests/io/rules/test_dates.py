"""Dates from file names, band descriptions and coordinates."""

import numpy as np
import pytest
import xarray as xr
from support import input_files as files
from support.input_files import (
    assert_feature_equal,
    change_working_directory,  # noqa: F401
    fill_tile,
    open_tile,
    write_raster,
)

# (dates, H, W) in time order, with all 16 cloud sequences of four dates.
MASKS = fill_tile(np.indices((2, 2, 2, 2)).reshape(4, -1))


def compute_longest_run(masks):
    """Return the length of the longest window of dates that is cloudy throughout."""
    windows = [masks[start:stop] for stop in range(len(masks) + 1) for start in range(stop)]
    return np.max([len(window) * window.all(axis=0) for window in windows], axis=0)


def write_masks(container, names):
    if container == "descriptions":
        return write_raster("clouds.tif", MASKS.astype("uint16"), names=names)
    for name, mask in zip(names, MASKS, strict=True):
        write_raster(f"clouds/{name}.tif" if container == "files" else f"clouds/{name}/m.tif", mask)
    return "clouds"


@pytest.mark.parametrize("container", ["files", "directories", "descriptions"])
@pytest.mark.parametrize(
    ("names", "gap_index"),
    [
        ("nov_2018 dec_2018 jan_2019 feb_2019", None),
        ("December_2020 January_2021 December_2021 January_2022", 2),
        ("2020-12 2021-01 2021-02 2021-06", 3),
        ("2019-05 2020-06 2020-07 2020-08", 1),
        ("S2B_20201221 S2A_20201231 S2B_20210110 S2A_20210120", None),
    ],
)
def test_cloud_runs_follow_time_order_and_end_at_gaps(container, names, gap_index):
    data = open_tile(clouds=write_masks(container, names.split()))
    segments = np.split(MASKS, [gap_index] if gap_index else [])
    expected = np.max([compute_longest_run(segment) for segment in segments], axis=0)
    assert_feature_equal(data, "longest_cloud_run", expected)


@pytest.mark.parametrize("container", ["files", "directories"])
def test_day_of_year_is_a_calendar_date(container):
    dates = {
        "2023365": "2023_12_31",
        "2024001": "2024_01_01",
        "2024060": "2024_02_29",
        "2024366": "2024_12_31",
    }
    data = open_tile(clouds=write_masks(container, [f"T33TVM.{day}T100559" for day in dates]))
    for date, mask in zip(dates.values(), MASKS, strict=True):
        assert_feature_equal(data, f"cloudy_{date}", mask)


@pytest.mark.parametrize("container", ["files", "directories"])
@pytest.mark.parametrize("dates", ["oct nov dec jan", "dec jan feb mar", "wet dry harvest burn"])
def test_declared_dates_match_files_by_name(container, dates):
    data = open_tile(clouds=write_masks(container, dates.split()), dates=dates.split())
    for date, mask in zip(dates.split(), MASKS, strict=True):
        assert_feature_equal(data, f"cloudy_{date}", mask)
    assert_feature_equal(data, "longest_cloud_run", compute_longest_run(MASKS))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]], ids=["sorted", "shuffled"])
@pytest.mark.parametrize("dimensions", [("time", "y", "x"), ("y", "x", "time")], ids="_".join)
def test_time_coordinate_orders_and_aligns_dates(dimensions, order):
    times = np.array(["2020-12-20", "2020-12-30", "2021-01-09", "2021-01-19"], "datetime64[ns]")
    clouds = xr.DataArray(MASKS, {"time": times}, ("time", "y", "x"))
    nir = np.array([0.1, 0.2, 0.4, 0.8])[:, None, None] * np.ones(MASKS.shape)
    image = clouds.copy(data=nir).expand_dims(band=["nir"])
    data = open_tile(clouds=clouds.isel(time=order).transpose(*dimensions), image=image)
    assert_feature_equal(data, "cloudy_2020_12_30", MASKS[1])
    assert_feature_equal(data, "longest_cloud_run", compute_longest_run(MASKS))
    assert_feature_equal(data, "nir", np.ma.array(nir, mask=MASKS).mean(axis=0).filled(np.nan))


def write_series(image_names, mask_names):
    """Write two-band images and their masks. Only the first mask is cloudy."""
    for index, (image, mask) in enumerate(zip(image_names, mask_names, strict=True)):
        files.write_raster(f"image/{image}.tif", files.fill_tile([[1], [2]]))
        files.write_raster(f"clouds/{mask}.tif", files.fill_tile([index == 0]))
    return {"image": "image", "clouds": "clouds"}


@pytest.mark.parametrize(
    ("image_names", "mask_names"),
    [
        (["S2A_20200311", "S2B_20200306"], ["S2A", "S2B"]),
        (["1_nov", "2_dec", "3_jan"], ["cloud_1", "cloud_2", "cloud_3"]),
        (["20200301", "20200311"], ["first", "20200311"]),
        (["20200301", "20200311"], ["20200301_a", "20200301_b"]),
    ],
    ids=["satellites", "numbered_months", "partly_dated", "repeated_date"],
)
def test_masks_in_an_ambiguous_order_are_an_error(image_names, mask_names):
    with files.check_input_error("Name"):
        files.open_tile(**write_series(image_names, mask_names))


def test_numbered_masks_follow_the_time_order_of_the_imagery():
    data = files.open_tile(**write_series(["jan", "feb", "mar"], ["c_1", "c_2", "c_10"]))
    files.assert_feature_equal(data, "cloudy_jan", 1)
    files.assert_feature_equal(data, "cloudy_dates", 1)
