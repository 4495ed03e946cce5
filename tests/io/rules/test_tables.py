"""Numbers, coordinates and image paths in tables."""

import numpy as np
import pandas as pd
import pytest
import rasterio.warp
from support import input_files as files
from support.input_files import (
    change_working_directory,  # noqa: F401
    check_input_error,
    count_selected,
    write_text,
)

from explorer import open_dataset


@pytest.mark.parametrize("other_text", ["875", "12.5", '"2,500"'])
@pytest.mark.parametrize(
    ("text", "expected"), [("1,200", 1200), ("1,073.5", 1073.5), ("-3,400,000", -3_400_000)]
)
def test_comma_in_quoted_number_separates_thousands(text, expected, other_text):
    rows = [f"0,1,{other_text}"] * 300 + [f'1,1,"{text}"']
    write_text("net.csv", "\n".join(["label,pred,rainfall", *rows]))
    with check_input_error("rainfall", required=False):
        assert files.get_cells(open_dataset("net.csv"), f"rainfall == {expected}") == {(1, 1): 1}


@pytest.mark.parametrize("container", ["csv", "parquet", "dataframe", "raster"])
@pytest.mark.parametrize("base", [2**24, 20_240_301, 830_001_234_567])
def test_large_integers_are_compared_exactly(container, base):
    parcels = base + np.arange(240)
    table = pd.DataFrame({"label": parcels % 2, "pred": 0, "parcel": parcels})
    if container == "raster":
        layer = files.write_raster("parcel.tif", parcels.reshape(files.TILE_SHAPE))
        data = files.open_tile(layers={"parcel": layer})
    elif container == "dataframe":
        data = open_dataset(table)
    else:
        getattr(table, f"to_{container}")(f"net.{container}", index=False)
        data = open_dataset(f"net.{container}")
    counts = [
        count_selected(data, f"parcel {operator} {base + 5}") for operator in ("==", "<", ">")
    ]
    assert counts == [1, 5, 234]


@pytest.mark.parametrize(
    ("container", "longitude_name", "latitude_name"),
    [("csv", "lon", "lat"), ("csv", "Longitude", "Latitude"), ("parquet", "longitude", "latitude")],
)
def test_table_with_coordinates_is_point_truth(container, longitude_name, latitude_name):
    truth, pred = files.generate_labels([1, 2, 5], files.TILE_SHAPE)
    is_sampled = np.random.default_rng(3).random(truth.shape) < 0.2
    centres = files.compute_pixel_centres(*np.nonzero(is_sampled))
    longitudes, latitudes = rasterio.warp.transform(files.CRS, "EPSG:4326", *centres)
    columns = {latitude_name: latitudes, "label": truth[is_sampled], longitude_name: longitudes}
    getattr(pd.DataFrame(columns), f"to_{container}")(f"points.{container}", index=False)
    data = open_dataset(truth=f"points.{container}", pred=files.write_raster("map.tif", pred))
    assert files.get_cells(data) == files.count_cells(truth, pred, is_sampled)


@pytest.mark.parametrize(
    "template",
    ["/content/drive/images/{}/{}", r"C:\Users\Ana Silva\data\{}\{}", r"\\server\share\{}\{}"],
    ids=["posix", "windows", "unc"],
)
def test_foreign_absolute_path_resolves_by_longest_suffix(template):
    rows = ["path,label,pred"]
    files.write_image("images/0.png", np.full((8, 8, 3), 128, "uint8"))  # A shorter suffix.
    for code, (directory, brightness) in enumerate({"dark": 20, "light": 235}.items()):
        for name in ("0.png", "1.png"):
            files.write_image(f"images/{directory}/{name}", np.full((8, 8, 3), brightness, "uint8"))
            rows.append(f"{template.format(directory, name)},{code},0")
    data = open_dataset(write_text("net.csv", "\n".join(rows)), image="images")
    assert files.get_cells(data, "brightness < 0.2") == {(0, 0): 2}
    assert files.get_cells(data, "brightness > 0.8") == {(1, 0): 2}
