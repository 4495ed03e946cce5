"""`lcexplore inspect`: its JSON is valid, and its TOML reproduces the interpretation."""

import json
import re
import tomllib

import numpy as np
import pytest
import rasterio.warp
from support import input_files as files
from support.input_files import (
    change_working_directory,  # noqa: F401
    compute_matrix,
    generate_labels,
    write_raster,
    write_text,
    write_tiles,
)

TRUTH, PRED = generate_labels([0, 1])
RASTER_ARGUMENTS = ["--truth", "truth.tif", "--pred", "pred.tif"]


def write_scenario(scenario):
    """Return (input arguments, selection, expected matrix) after writing the input files."""
    expected = compute_matrix(TRUTH, PRED)
    match scenario:
        case "binary_masks":
            write_tiles("png", "data/masks", TRUTH * 255)
            write_tiles("png", "data/preds", PRED)
            return ["data"], "", expected
        case "native_recoded":
            files.write_inputs("npz", truth=TRUTH + 1, pred=PRED)
            return ["data", "--ignore", "0", "--recode", "pred:0=1,1=2"], "", expected
        case "table":
            names = np.array(['"Bare ""soil"" \\ rock"', "Forêt"])
            rows = map(",".join, zip(names[TRUTH.ravel()], names[PRED.ravel()], strict=True))
            write_text("data/predictions.csv", "\n".join(["label,pred", *rows]))
            return ["data"], "", expected
    truth, pred = TRUTH[0], PRED[0]
    expected = compute_matrix(truth, pred)
    match scenario:
        case "ignore_none":
            write_raster("truth.tif", truth, nodata=0)
            write_raster("pred.tif", pred, nodata=0)
            return [*RASTER_ARGUMENTS, "--ignore", "none"], "", expected
        case "nodata_on_one_side":
            write_raster("truth.tif", np.vstack([truth, np.full_like(truth, 2)]), nodata=2)
            write_raster("pred.tif", np.vstack([pred * 2, pred]))
            return RASTER_ARGUMENTS, "", compute_matrix(truth, pred * 2)
        case "score_threshold":
            write_raster("truth.tif", truth)
            write_raster("pred.tif", np.float32(0.1 + 0.3 * pred), nodata=np.nan)
            return [*RASTER_ARGUMENTS, "--score-threshold", "0.25"], "", expected
    write_raster("truth.tif", truth)
    write_raster("pred.tif", pred)
    mask, nir = files.fill_tile([4, 9, 0]), files.fill_tile([3000, 600], "uint16")
    write_raster("scl/2022-06-03.tif", mask)
    write_raster("s2/2022-06-03.tif", np.stack([np.full_like(nir, 500), nir]), names=["B4", "B8"])
    options = "--cloud-masks scl --cloud-mask-type scl --image s2 --sensor sentinel2"
    is_selected = (mask == 4) & (nir == 3000)
    expected = compute_matrix(truth[is_selected], pred[is_selected])
    return RASTER_ARGUMENTS + options.split(), "cloud_fraction == 0 and ndvi > 0.5", expected


SCENARIOS = [
    "binary_masks",
    "native_recoded",
    "table",
    "ignore_none",
    "nodata_on_one_side",
    "score_threshold",
    "clouds_and_sensor",
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_printed_toml_reproduces_counts_without_options(run_cli, scenario):
    arguments, where, expected = write_scenario(scenario)
    (original,) = run_cli("metrics", *arguments, "--where", where, "--json").json["models"].values()
    assert original["matrix"] == expected
    result = run_cli("inspect", *arguments, "--toml")
    assert result.exit_code == 0, result.stderr
    assert tomllib.loads(result.stdout)
    directory = "data" if arguments[0] == "data" else "."
    write_text(f"{directory}/dataset.toml", result.stdout)
    (reopened,) = run_cli("metrics", directory, "--where", where, "--json").json["models"].values()
    for key in ("classes", "names", "matrix", "unpredicted", "ignored"):
        assert reopened[key] == original[key], key


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_printed_json_is_strictly_valid(run_cli, scenario):
    arguments, _, _ = write_scenario(scenario)
    result = run_cli("inspect", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    non_finite_constants = []
    assert json.loads(result.stdout, parse_constant=non_finite_constants.append)
    assert non_finite_constants == []


@pytest.mark.parametrize(
    ("crs", "width", "height"),
    [
        ("EPSG:3857", 20, 20),
        ("+proj=merc +lon_0=7 +datum=WGS84", 20, 20),
        ("+proj=merc +lat_ts=60 +datum=WGS84", 10, 10),
        ("EPSG:4087", 20, 10),
        ("EPSG:4326", 10 / 55_800, 10 / 111_412),
    ],
)
def test_pixel_size_is_measured_on_the_ground(run_cli, crs, width, height):
    """At 60 degrees north, a pixel of `width` by `height` CRS units is 10 m square."""
    (x,), (y,) = rasterio.warp.transform("EPSG:4326", crs, [15], [60])
    transform = rasterio.Affine(width, 0, x, 0, -height, y)
    for role in ("truth", "pred"):
        write_raster(f"{role}.tif", TRUTH[0], crs=crs, transform=transform)
    report = json.dumps(run_cli("inspect", *RASTER_ARGUMENTS, "--json").json)
    match = re.search(r'pixel.size"\D*(\d+\.?\d*)', report, re.IGNORECASE)
    assert match, report
    assert float(match[1]) == pytest.approx(10, rel=0.01)
