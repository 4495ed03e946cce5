"""One model defines the options of Python, the command line and dataset.toml."""

import dataclasses
import inspect
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from support import formats

from explorer import InputError, open_dataset
from explorer.cli.inputs import parse_input_options
from explorer.io.config.loading import validate_options
from explorer.io.config.options import Options

LABELS = np.arange(48, dtype=np.uint8).reshape(6, 8) % 3
COLOURS = np.array([[0, 0, 0], [0, 128, 0], [255, 0, 0]])


def test_every_option_is_a_keyword_and_a_command_line_option(run_cli):
    keys = {field.name for field in dataclasses.fields(Options)}
    assert keys <= inspect.signature(open_dataset).parameters.keys()
    flags = set(run_cli("metrics", "--help").stdout.split())
    names = keys - {"paths", "version", "example", "cloud_mask"}
    assert {f"--{name.replace('_', '-')}" for name in names} | {"--cloud-mask-type"} <= flags


@pytest.mark.parametrize(
    ("name", "argument", "toml"),
    [
        ("classes", ["Dry,Open water"], '["Dry", "Open water"]'),
        ("classes", ["1=Dry", "5=Wet"], '{ 1 = "Dry", 5 = "Wet" }'),
        ("ignore", ["none"], "[]"),
        ("ignore", ["-1,255"], "[-1, 255]"),
        ("recode", ["pred:1=0,9=ignore"], '{ pred = { 1 = 0, 9 = "ignore" } }'),
        ("offset", ["-1000"], "-1000"),
        ("offset", ["2021-12-20=0,2022-03-01=-1000"], "{ 2021-12-20 = 0, 2022-03-01 = -1000 }"),
        ("scale", ["1e-4,2e-4"], "[1e-4, 2e-4]"),
        ("dates", ["2020-01-05,March"], '[2020-01-05, "mar"]'),
        ("groups", ["north=a,b*"], '{ north = ["a", "b*"] }'),
        ("image_nodata", "none", '"none"'),
        ("cloud_nodata", "0", "0"),
        ("cloud_mask", "SCL", '"scl"'),
        ("score_threshold", "0", "0.0"),
    ],
)
def test_command_line_text_equals_toml_value(name, argument, toml):
    expected = validate_options(tomllib.loads(f"{name} = {toml}"), "dataset.toml")
    assert validate_options(parse_input_options(**{name: argument}), "Options") == expected


def test_numpy_values_are_accepted():
    options = {"ignore": np.array([7]), "recode": {"pred": {np.int64(1): np.uint8(2)}}}
    assert validate_options(options, "") == {"ignore": (7,), "recode": {"pred": {1: 2}}}


def test_misspelt_recode_table_is_an_error(tmp_path):
    config = formats.write_text(tmp_path / "dataset.toml", "[recode.prediction]\n1 = 0")
    with pytest.raises(InputError, match=r"dataset\.toml: 'recode'.*'prediction'"):
        open_dataset(truth=LABELS, pred=LABELS, config=config)


def write_scenario(scenario, directory):
    """Return the arguments that open the files written."""
    truth, pred = directory / "truth.tif", directory / "pred.tif"
    arguments = ["--truth", truth, "--pred", pred]
    if scenario == "signed":
        formats.write_tif(truth, np.int16(LABELS % 2) * 2 - 1)
        formats.write_tif(pred, np.int16(LABELS > 0) * 2 - 1)
    elif scenario == "colours":
        formats.write_tif(truth, np.uint8(COLOURS[LABELS].transpose(2, 0, 1)), photometric="rgb")
        formats.write_tif(pred, np.uint8(COLOURS[LABELS % 2].transpose(2, 0, 1)), photometric="rgb")
    elif scenario == "vectors":
        boxes = [formats.make_pixel_box(0, 0, 3, 3), formats.make_pixel_box(3, 3, 6, 8)]
        arguments[1] = formats.write_vectors(directory / "a.gpkg", boxes, crop=["b", "c"])
        formats.write_tif(pred, LABELS)
        arguments += ["--classes", "a,b,c"]
    else:
        formats.write_tif(truth, LABELS % 2 * 255)
        formats.write_tif(pred, np.float32(LABELS > 0) * 0.5 + 0.2)
        arguments += ["--pred", formats.write_tif(directory / "other.tif", LABELS // 2)]
    return arguments


@pytest.mark.parametrize("scenario", ["signed", "colours", "vectors", "two_models"])
def test_inspect_toml_reproduces_metrics(run_cli, tmp_path, scenario):
    arguments = write_scenario(scenario, tmp_path)
    expected = run_cli("metrics", *arguments, "--json").json["models"]
    formats.write_text(
        tmp_path / "copy/dataset.toml", run_cli("inspect", *arguments, "--toml").stdout
    )
    assert run_cli("metrics", tmp_path / "copy", "--json").json["models"] == expected


def test_inspect_gives_the_origin_of_each_fact(run_cli, tmp_path):
    path = formats.write_tif(tmp_path / "a.tif", LABELS, nodata=2)
    config = formats.write_text(tmp_path / "dataset.toml", 'bands = ["nir"]')
    arguments = "--truth", path, "--pred", path, "--image", path, "--scale", "0.5"
    descriptions = run_cli("inspect", *arguments, "--json").json["models"]["a"]
    origins = {
        (d["role"], fact["name"]): fact["origin"] for d in descriptions for fact in d["facts"]
    }
    expected = {
        ("truth", "holds"): "values",
        ("truth", "no class"): "metadata",
        ("image", "bands"): str(config),
        ("image", "scale"): "Options",
        ("image", "dates"): "default",
    }
    assert origins.items() >= expected.items()
    assert f"bands: nir (from {config})" in run_cli("inspect", *arguments).stdout


def test_core_formats_need_no_geo_extra(tmp_path):
    formats.write_npz(tmp_path / "native/a.npz", gt=LABELS, pred=LABELS)
    formats.write_png(tmp_path / "a.png", LABELS)
    formats.write_text(tmp_path / "a.csv", "label,pred\n1,1\n")
    script = """
import sys
sys.modules.update(dict.fromkeys(["rasterio", "pyproj", "pyogrio", "shapely"]))
from explorer import open_dataset
masks = dict(truth="a.png", pred="a.png", image="a.png")
for inputs in (dict(data="native"), dict(data="a.csv"), masks, dict(truth=[[1]], pred=[[1]])):
    print(open_dataset(**inputs).confusion().accuracy)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["1.0"] * 4
