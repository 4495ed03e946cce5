import csv
import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
from PIL import Image
from rasterio import features, warp
from support.export_data import CODES, NAMES, write_rasters, write_sample, write_table

from explorer.core.errors import InputError
from explorer.export import data_files, pixels, tables
from explorer.state import State

WHERE = "truth == 3 and not correct and cloudy_dates >= 2"


def is_selected(truth, pred, cloudy):
    return (truth == 3) & (pred != 3) & (cloudy >= 2)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_exported_files_match_selection(sample, run_cli, tmp_path):
    output, masks = tmp_path / "new" / "out", sample.compute_masks(is_selected)
    result = run_cli("export", sample.directory, "--model", "net", "--where", WHERE, "-o", output)
    assert result.exit_code == 0, result.stderr

    matrix = pd.read_csv(output / "matrix.csv", index_col=0)
    assert matrix.index.name == "truth \\ predicted"
    assert matrix.to_numpy().tolist() == sample.compute_matrix(masks).tolist()
    assert json.loads((output / "matrix.json").read_text())["names"] == list(NAMES)
    assert pd.read_csv(output / "scores.csv").dice.isna().all()
    scope = sample.compute_matrix(sample.compute_masks(lambda truth, pred, cloudy: cloudy >= 2))
    dice = 2 * scope.diagonal() / (scope.sum(axis=1) + scope.sum(axis=0)[:-1])
    assert pd.read_csv(output / "scope_scores.csv").dice.tolist() == pytest.approx(dice)

    frame = pd.read_parquet(output / "pixels.parquet")
    tile_records = json.loads((output / "tiles.json").read_text())["tiles"]
    assert len(tile_records) == len(masks)
    assert len(frame) == sum(mask.sum() for mask in masks.values())
    for row, file in zip(tile_records, pd.read_csv(output / "tiles.csv")["mask"], strict=True):
        mask, tile = masks[row["tile"]], sample.tiles[row["tile"]]
        tile_pixels = frame[frame.tile == row["tile"]]
        assert row["selected"] == mask.sum()
        assert np.array_equal(np.asarray(Image.open(output / file)), 255 * mask)
        assert np.array_equal(tile_pixels[["row", "col"]], np.argwhere(mask))
        assert np.array_equal(tile_pixels.pred.fillna(-1), tile["pred"][mask])
        assert np.array_equal(tile_pixels.cloudy_dates, tile["clarity"].sum(axis=0)[mask])


def test_csv_formulas_are_escaped(sample, tmp_path):
    output = data_files.export_data_files(
        sample.create_state(), tmp_path / "out", pixels=False, masks=False
    )
    cells = {
        cell
        for path in output.glob("*.csv")
        for row in csv.reader(path.read_text("utf-8-sig").splitlines())
        for cell in row
    }
    assert {"'=SUM(A1)", "'=1+1", "Forêt"} <= cells
    assert not any(cell.startswith("=") for cell in cells)
    table = pd.DataFrame({"@a": ["+x", " -y", "-1", "\tz"], "b": [-1.5] * 4})
    rows = list(csv.reader(tables.encode_csv(table).decode().splitlines()))
    assert [row[0] for row in rows] == ["'@a", "'+x", "' -y", "-1", "'\tz"]
    assert rows[1][1] == "-1.5"


def test_masks_and_polygons_are_georeferenced(tmp_path):
    data, error_mask = write_rasters(tmp_path / "rasters")
    output = data_files.export_data_files(State(data, where="not correct"), tmp_path / "out")
    (path,) = (output / "masks").iterdir()
    with rasterio.open(path) as file, rasterio.open(tmp_path / "rasters/truth.tif") as truth:
        assert (file.crs, file.transform) == (truth.crs, truth.transform)
        assert np.array_equal(file.read(1), error_mask)
        (feature,) = json.loads((output / "selection.geojson").read_text())["features"]
        outline = warp.transform_geom("EPSG:4326", truth.crs, feature["geometry"])
        rasterized = features.rasterize([outline], error_mask.shape, transform=truth.transform)
        assert np.array_equal(rasterized, error_mask)
        first_pixel = pd.read_parquet(output / "pixels.parquet").iloc[0]
        assert (first_pixel.map_x, first_pixel.map_y) == truth.xy(10, 5)
    assert [feature["properties"][name] for name in ("truth", "pred", "pixels")] == [1, 2, 96]
    assert pyogrio.read_info(output / "selection.geojson")["features"] == 1


def test_single_label_images_have_rows_and_no_masks(tmp_path):
    state = State(write_table(tmp_path / "images"), where="not correct")
    output = data_files.export_data_files(state, tmp_path / "out")
    frame = pd.read_parquet(output / "pixels.parquet")
    assert set(frame.tile) == {f"{index}.png" for index in range(0, 60, 4) if index % 3}
    assert "row" not in frame
    assert not (output / "masks").exists()


def test_empty_selection_keeps_columns(sample, tmp_path):
    output = data_files.export_data_files(
        sample.create_state(where="cloudy_dates > 9"), tmp_path / "out", features="nir"
    )
    frame = pd.read_parquet(output / "pixels.parquet")
    assert (len(frame), frame.columns[-1]) == (0, "nir")


def test_pixel_table_over_memory_limit_is_rejected(sample, monkeypatch):
    engine = sample.create_engine()
    assert set(pixels.build_pixel_table(engine, "", []).truth) == set(CODES)
    monkeypatch.setattr(pixels, "MAX_VALUES_IN_MEMORY", 100)
    with pytest.raises(InputError, match="too many"):
        pixels.build_pixel_table(engine, "")


def test_only_unmodified_export_is_replaced(sample, tmp_path, monkeypatch):
    output = data_files.export_data_files(sample.create_state(), tmp_path / "out")
    data_files.export_data_files(sample.create_state(where="tile == 'tile_1'"), output)
    assert [path.name for path in (output / "masks").iterdir()] == ["tile_1.png"]

    def raise_disk_full(*arguments):
        raise OSError(28, "No space left on device")

    before = read_files(tmp_path)
    monkeypatch.setattr(data_files, "write_parquet", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        data_files.export_data_files(sample.create_state(), output)
    assert read_files(tmp_path) == before

    for name in ("thesis.txt", "scores.csv"):
        (output / name).write_text("mine")
        with pytest.raises(InputError, match="not an unmodified export"):
            data_files.export_data_files(sample.create_state(), output, pixels=False)
        (output / name).unlink()


def test_invalid_destination_is_rejected_and_inputs_are_unchanged(tmp_path, run_cli):
    data = write_sample(tmp_path / "data", 2).directory
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link.html").symlink_to(data / "net" / "tile_1.npz")
    before = read_files(tmp_path)
    for command, output, message in [
        ("export", data, "overlaps the input"),
        ("export", data / "net" / "out", "overlaps the input"),
        ("export", tmp_path, "overlaps the input"),
        ("export", tmp_path / "file", "is a file"),
        ("report", tmp_path / "file" / "x.html", "is not a directory"),
        ("report", tmp_path / "link.html", "among the input files"),
        ("report", tmp_path / "x.docx", "expected the suffix .html"),
    ]:
        result = run_cli(command, data, "-o", output)
        assert result.exit_code == 2, result.stderr
        assert message in result.stderr and str(output) in result.stderr
    assert read_files(tmp_path) == before
