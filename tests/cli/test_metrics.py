import subprocess
import sys

import numpy as np
import pytest
from support.oracle import compute_expected_matrix, read_pixels, write_tiles


@pytest.mark.parametrize("name", ["cloudy_dates", "tile", "correct", "pred"])
def test_strata_match_oracle(run_cli, tmp_path, name):
    directory = write_tiles(tmp_path / "model")
    pixels = read_pixels(directory)
    result = run_cli("metrics", directory, "--by", name, "--where", "red > 0.4", "--json")
    strata = result.json["models"]["model"]["strata"]
    selected_mask = pixels["red"] > 0.4
    assert [stratum["value"] for stratum in strata] == np.unique(
        pixels[name][selected_mask]
    ).tolist()
    for stratum in strata:
        mask = selected_mask & (pixels[name] == stratum["value"])
        assert stratum["matrix"] == compute_expected_matrix(pixels, range(4), mask).tolist()


def test_continuous_strata_sum_to_overall_matrix(run_cli, tmp_path):
    result = run_cli("metrics", write_tiles(tmp_path / "model"), "--by", "ndvi", "--json")
    metrics = result.json["models"]["model"]
    assert (
        np.sum([stratum["matrix"] for stratum in metrics["strata"]], axis=0).tolist()
        == metrics["matrix"]
    )
    assert metrics["strata"][-1]["label"] == "no value"


def test_table_labels_axes_and_includes_intervals(run_cli, demo_directory, demo):
    stdout = run_cli("metrics", demo_directory, "--model", "unet", "--by", "cloudy_apr").stdout
    confusion = demo.confusion("unet")
    assert "truth \\ predicted" in stdout and "(synthetic)" in stdout and "95% intervals" in stdout
    assert f"{confusion.matrix[2, 1]:,}" in stdout and f"{confusion.accuracy:.3f} [" in stdout


def test_metrics_imports_no_heavy_library(tmp_path):
    script = "import sys, explorer.cli\ntry: explorer.cli.main()\nfinally: print(*sys.modules)"
    directory = write_tiles(tmp_path / "model")
    process = subprocess.run(
        [sys.executable, "-c", script, "metrics", directory],
        capture_output=True,
        text=True,
        check=True,
    )
    heavy_modules = {
        "numba",
        "pandas",
        "xarray",
        "scipy",
        "panel",
        "bokeh",
        "matplotlib",
        "keras",
        "rasterio",
        "sklearn",
    }
    assert "Accuracy" in process.stdout and not heavy_modules & set(process.stdout.split())


def test_metrics_without_options_imports_neither_pydantic_nor_pandas(tmp_path):
    (tmp_path / "net.csv").write_text("label,pred\n0,0\n1,0\n")
    command = [sys.executable, "-X", "importtime", "-m", "explorer", "metrics", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert {line.rpartition("|")[2].strip() for line in imports.splitlines()} & {
        "pyarrow", "pydantic", "pandas"
    } == {"pyarrow"}  # fmt: skip
