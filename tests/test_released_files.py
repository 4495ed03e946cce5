"""Files that users stored with version 0.3.0 open whole and give the results that they gave."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import explorer
from explorer.baselines import cnn


@pytest.fixture
def released(shared_data_directory, tmp_path):
    """A writable copy, because opening a review list takes a lock beside it."""
    directory = tmp_path / "released-0.3.0"
    shutil.copytree(
        shared_data_directory.parent / directory.name, directory, copy_function=shutil.copyfile
    )
    for path in (directory, *directory.rglob("*/")):
        path.chmod(0o755)
    return directory


@pytest.fixture
def expected(released):
    return json.loads((released / "expected.json").read_text())


def test_tiles_and_dataset_toml(released, expected):
    data = explorer.open_dataset(released / "data")
    assert data.confusion().counts.values.tolist() == expected["matrix"]
    assert data.legend.names == ("Forest", "Crops", "Mine")
    assert data.legend.colours[1] == "#e0b830"
    assert {"ndvi_jan", "ndvi_feb"} <= set(data.features)
    [source] = data.sources
    assert source.schema.pixel_size == 10
    groups = np.repeat(["north", "centre", "south"], 2)
    assert source.groups == {f"tile_{index}": group for index, group in enumerate(groups)}


def test_review_list(released, expected, run_cli, tmp_path):
    options = ("--review", released / "review.json", "--named", "cloudy mines")
    result = run_cli("export", released / "data", "-o", tmp_path / "export", *options)
    assert result.exit_code == 0, result.stderr
    pixels = pd.read_parquet(tmp_path / "export" / "pixels.parquet")
    assert len(pixels) == expected["named_selection_pixel_count"]
    marks = pd.read_csv(tmp_path / "export" / "review.csv").sort_values("tile")
    assert marks["tile"].tolist() == ["tile_1", "tile_3"]
    assert marks["note"].tolist() == ["whole tile", "Côte, 50 px"]
    assert marks["verdict"].tolist() == ["unsure", "label_error"]
    assert marks["pixels"].tolist()[1] == 50


@pytest.mark.parametrize("method", ["forest", "obia", "autocontext"])
def test_trained_forest(released, expected, run_cli, tmp_path, method):
    tile_path, output_directory = released / "data/unet/tile_0.npz", tmp_path / "predictions"
    result = run_cli("predict", released / method, tile_path, "--out", output_directory)
    assert result.exit_code == 0, result.stderr
    predicted = np.load(output_directory / "tile_0.npz")["pred"]
    assert np.bincount(predicted.ravel()).tolist() == expected["predicted_class_counts"][method]

    scores = json.loads((released / method / "model/scores.json").read_text())
    counts = explorer.open_dataset(released / method).confusion().counts
    assert counts.values.tolist() == scores["iterations"][-1]["spatial"]["matrix"]


@pytest.mark.parametrize("name", ["cnn-v1", "cnn-v2"])
def test_cnn_model(released, expected, name):
    prediction = cnn.load(released / name).predict(released / "patch.png")
    assert prediction.probabilities == pytest.approx(expected["cnn_probabilities"][name], abs=1e-6)


@pytest.mark.parametrize(("where", "row_count"), [("1 <= region <= 2", 3), ("split == 1", 4)])
def test_saved_selection_on_a_text_column(tmp_path, where, row_count):
    """Version 0.3.0 saved a brush on a text column as the indices of its sorted values."""
    regions = ["south", "North", "east", "east", "r10", "r2"]
    splits = ["val", "test", "val", "test", "val", "val"]
    table = pd.DataFrame({"label": 0, "pred": [0, 1] * 3, "region": regions, "split": splits})
    table.to_csv(tmp_path / "predictions.csv", index=False)
    assert explorer.open_dataset(tmp_path / "predictions.csv").count(where=where) == row_count
