"""Matching inputs by file name and by coordinates."""

import re
from contextlib import nullcontext

import numpy as np
import pytest
import rasterio.warp
import shapely
import xarray as xr
from support import input_files as files
from support.input_files import (
    change_working_directory,  # noqa: F401
    count_cells,
    generate_labels,
    get_cells,
)

from explorer import open_dataset


@pytest.mark.parametrize(
    ("truth_template", "pred_template"),
    [
        ("MSK_{}.png", "PRED_IMG_{}.png"),
        ("area{}_label_noBoundary.png", "area{}_RGB.bmp"),
        ("{}_gtFine_labelIds.png", "{}_leftImg8bit.png"),
        ("reference-{}.png", "unet-output-{}-final.png"),
    ],
)
@pytest.mark.parametrize("unpaired_count", [0, 1])
def test_names_are_paired_without_constant_words(truth_template, pred_template, unpaired_count):
    """With the first prediction absent, pairing by sort order would shift every pair."""
    truth, pred = generate_labels(range(4), (12, *files.TILE_SHAPE))
    for index in range(len(truth)):
        files.write_image(f"truth/{truth_template.format(index)}", truth[index])
        if index >= unpaired_count:
            files.write_image(f"pred/{pred_template.format(index)}", pred[index])
    # With an unpaired file the match is not one-to-one, so an error is also valid.
    with files.check_input_error("truth|pred", required=False) if unpaired_count else nullcontext():
        cells = get_cells(open_dataset(truth="truth", pred="pred"))
        assert cells == count_cells(truth[unpaired_count:], pred[unpaired_count:])


def test_names_without_common_identifier_are_not_paired_by_position():
    for truth_name, pred_name in [("lyon", "oslo"), ("rome", "turin")]:
        files.write_image(f"truth/MSK_{truth_name}.png", files.fill_tile([0, 1]))
        files.write_image(f"pred/PRED_{pred_name}.png", files.fill_tile([0, 1]))
    with files.check_input_error("truth|pred"):
        open_dataset(truth="truth", pred="pred").confusion()


@pytest.mark.parametrize("dimensions", [("y", "x"), ("lat", "lon"), ("latitude", "longitude")])
def test_xarray_inputs_are_aligned_by_coordinates(dimensions):
    truth, pred = generate_labels(range(3), (16, 16))
    coordinates = [46 - np.arange(16) / 100, 14 + np.arange(16) / 100]
    data = open_dataset(
        truth=xr.DataArray(truth, coordinates, ("y", "x")),
        pred=xr.DataArray(pred, coordinates, dimensions)[::-1].T,
    )
    assert get_cells(data) == count_cells(truth, pred)


@pytest.mark.parametrize(("extension", "radius"), [("gpkg", 0), ("geojson", 1e-5), ("shp", 1e-5)])
def test_distant_vector_features_are_excluded_and_counted(extension, radius):
    truth, pred = generate_labels([1, 2, 3], files.TILE_SHAPE)
    centres = files.compute_pixel_centres(*np.indices(truth.shape).reshape(2, -1))
    nearby = shapely.points(*rasterio.warp.transform(files.CRS, "EPSG:4326", *centres))
    # About 90 degrees from the central meridian, where the UTM projection is undefined.
    distant = shapely.points(np.linspace(-73, -72, 7), 0.5)
    geometries = np.concatenate([nearby, distant])
    geometries = shapely.buffer(geometries, radius, quad_segs=2) if radius else geometries
    labels = np.concatenate([truth.ravel(), np.ones(len(distant))]).astype("int32")
    path = files.write_vector(f"plots.{extension}", geometries, "EPSG:4326", label=labels)
    data = open_dataset(truth=path, pred=files.write_raster("map.tif", pred))
    assert get_cells(data) == count_cells(truth, pred)
    assert re.search(r"\b7\b", files.normalize_message(data.notes))
