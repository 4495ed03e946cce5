"""An option that an error or a note suggests exists, and gives the correct result."""

import re

import numpy as np
import pytest
from support import input_files as files
from support.input_files import (
    TILE_SHAPE,
    change_working_directory,  # noqa: F401
    compute_matrix,
    fill_tile,
    generate_labels,
    write_raster,
)

TRUTH, PRED = generate_labels([0, 1], TILE_SHAPE)


@pytest.fixture
def run_metrics(run_cli):
    """Run `metrics --json` on truth.tif and pred.tif, which a test may overwrite."""
    write_raster("truth.tif", TRUTH)
    write_raster("pred.tif", PRED)
    return lambda *options: run_cli(
        "metrics", "--truth", "truth.tif", "--pred", "pred.tif", "--json", *options
    )


def get_result_matrix(result):
    (model,) = result.json["models"].values()
    return model["matrix"]


def get_error_message(run_cli, result):
    """Return the message of an input error, after verifying that each option it names exists."""
    assert result.exit_code == 2, f"Expected exit code 2, got {result.exit_code}"
    message = files.normalize_message(result.stderr)
    for option in re.findall(r"--[a-z][a-z-]+", message):
        assert "No such option" not in run_cli("metrics", option).stderr, message
    return message


@pytest.mark.parametrize("scale", [100, 255])
def test_each_suggested_pred_type_selects_its_reading(run_cli, run_metrics, scale):
    scores = fill_tile([value for value in range(scale - 1, 0, -2) if value != 50])
    write_raster("pred.tif", scores)
    message = get_error_message(run_cli, run_metrics())
    pred_types = re.findall(r"--pred-type[ =](labels|scores|colours)", message)
    assert "pred.tif" in message and "scores" in pred_types
    expected = {"scores": scores / scale > 0.5, "labels": scores}
    for pred_type in pred_types:
        matrix = get_result_matrix(run_metrics("--pred-type", pred_type))
        assert matrix == compute_matrix(TRUTH, expected[pred_type])


@pytest.mark.parametrize("levels", [(0, 128, 255), (0, 51, 102, 153, 204, 255)], ids=str)
def test_suggested_ignore_keeps_every_grey_level(run_cli, run_metrics, levels):
    truth, pred = generate_labels(levels, TILE_SHAPE)
    write_raster("truth.tif", truth)
    write_raster("pred.tif", pred)
    result = run_metrics()
    if result.exit_code != 0:
        assert "--ignore none" in get_error_message(run_cli, result)
        result = run_metrics("--ignore", "none")
    assert get_result_matrix(result) == compute_matrix(truth, pred)


@pytest.mark.parametrize("declared_type", [None, "qa60"])
@pytest.mark.parametrize(
    ("actual_type", "clear", "cloudy"),
    [("scl", [4, 5, 6], [3, 9]), ("landsat_qa", [21824], [22280]), ("hls_fmask", [64], [66, 200])],
)
def test_suggested_cloud_mask_types_fit(
    run_cli, run_metrics, declared_type, actual_type, clear, cloudy
):
    mask = fill_tile(clear + cloudy, "uint16")
    options = ["--cloud-masks", write_raster("qa.tif", mask), "--where", "cloudy_dates == 1"]
    declaration = ["--cloud-mask-type", declared_type] if declared_type else []
    result = run_metrics(*options, *declaration)
    is_cloudy = np.isin(mask, cloudy)
    expected = compute_matrix(TRUTH[is_cloudy], PRED[is_cloudy])
    if result.exit_code == 0 and not declared_type:  # The values may allow only one reading.
        assert get_result_matrix(result) == expected
        return
    message = get_error_message(run_cli, result)
    mask_types = set(re.findall(r"\b(?:scl|landsat_qa|hls_fmask)\b", message))
    assert "qa.tif" in message and actual_type in mask_types
    results = {name: run_metrics(*options, "--cloud-mask-type", name) for name in mask_types}
    assert {name: result.exit_code for name, result in results.items()} == dict.fromkeys(
        mask_types, 0
    )
    assert get_result_matrix(results[actual_type]) == expected


@pytest.mark.parametrize(("sensor", "nir_index"), [("landsat89", 1), ("sentinel2", 2)])
def test_suggested_sensor_gives_ndvi(run_cli, run_metrics, sensor, nir_index):
    bands = fill_tile([[500], [4000], [4000]], "uint16")
    bands[nir_index] = fill_tile([4000, 600, 600], "uint16")
    write_raster("image.tif", bands, names=["B04", "B05", "B08"])
    options = "--image", "image.tif", "--where", "ndvi > 0.5"
    assert "--sensor" in get_error_message(run_cli, run_metrics(*options))
    is_selected = bands[nir_index] == 4000
    expected = compute_matrix(TRUTH[is_selected], PRED[is_selected])
    assert get_result_matrix(run_metrics(*options, "--sensor", sensor)) == expected


@pytest.mark.parametrize("options", [(), ("--ignore", "0")], ids=["default", "ignore_0"])
@pytest.mark.parametrize("class_count", [3, 6])
def test_suggested_recode_aligns_class_codes(run_metrics, class_count, options):
    truth, pred = generate_labels(range(1, class_count + 1), (40, 40))
    write_raster("truth.tif", truth)
    write_raster("pred.tif", pred - 1)
    notes = " ".join(run_metrics(*options).json["notes"])
    suggestions = re.findall(r"--recode (\w+:[\d=,]*\d)", notes)
    assert suggestions, notes
    for suggestion in suggestions:
        result = run_metrics(*options, "--recode", suggestion)
        assert get_result_matrix(result) == compute_matrix(truth, pred)
