"""Singleton axes, batches and overlapping chips: every pixel is counted exactly once."""

import itertools

import numpy as np
import pytest
from support import input_files as files
from support.input_files import (
    TILE_SHAPE,
    assert_feature_equal,
    change_working_directory,  # noqa: F401
    count_cells,
    generate_labels,
    generate_probabilities,
    get_cells,
    write_inputs,
    write_raster,
)

from explorer import open_dataset


@pytest.mark.parametrize("container", ["array", "list", "npy"])
@pytest.mark.parametrize(("truth_axis", "pred_axis"), [(1, 1), (-1, -1), ((), 1)])
def test_singleton_axis_is_dropped(container, truth_axis, pred_axis):
    truth, pred = generate_labels(range(3), dtype="int64")
    stacks = {"truth": np.expand_dims(truth, truth_axis), "pred": np.expand_dims(pred, pred_axis)}
    if container == "list":
        data = open_dataset(**{role: list(stack) for role, stack in stacks.items()})
    else:
        data = open_dataset(**write_inputs(container, **stacks))
    assert get_cells(data) == count_cells(truth, pred)
    assert [data.mask(tile, where="correct").shape for tile in data.tiles] == [TILE_SHAPE] * 3


@pytest.mark.parametrize("container", ["array", "npy"])
@pytest.mark.parametrize("axis", [0, -1])
def test_scene_with_singleton_axis_is_one_tile(container, axis):
    truth, pred = generate_labels(range(5), TILE_SHAPE)
    inputs = {"truth": np.expand_dims(truth, axis), "pred": np.expand_dims(pred, axis)}
    if container == "npy":
        for role, labels in inputs.items():
            np.save(f"{role}.npy", labels)
        inputs = {role: f"{role}.npy" for role in inputs}
    data = open_dataset(**inputs)
    masks = [data.mask(tile, where="correct").tolist() for tile in data.tiles]
    assert masks == [(truth == pred).tolist()]


@pytest.mark.parametrize("pred_type", ["labels", "scores"])
@pytest.mark.parametrize("batch_sizes", [(4, 4), (5, 5, 2), (3, 3, 1)], ids=str)
def test_every_image_of_every_batch_is_a_tile(batch_sizes, pred_type):
    truth, pred = generate_labels(range(3), (sum(batch_sizes), *TILE_SHAPE), "int64")
    outputs = pred if pred_type == "labels" else np.log(generate_probabilities(pred, range(3)))
    splits = np.cumsum(batch_sizes)[:-1]
    data = open_dataset(truth=np.split(truth, splits), pred=np.split(outputs, splits))
    assert len(data.tiles) == sum(batch_sizes)
    assert get_cells(data) == count_cells(truth, pred)


@pytest.mark.parametrize("pred_layout", ["mosaic", "chips"])
@pytest.mark.parametrize(
    ("rows", "columns"),
    [((0, 8, 16), (0, 8, 16)), ((0,), (*range(0, 208, 16), 203))],
    ids=["half_stride", "last_chip_only"],
)
def test_overlapping_truth_chips_count_each_pixel_once(rows, columns, pred_layout):
    truth, pred = generate_labels(range(4), (rows[-1] + 16, columns[-1] + 16))
    for row, column in itertools.product(rows, columns):
        window = np.s_[row : row + 16, column : column + 16]
        write_raster(f"truth/r{row}c{column}.tif", truth[window], row, column)
        write_raster(f"chips/r{row}c{column}.tif", pred[window], row, column)
    pred_path = "chips" if pred_layout == "chips" else write_raster("mosaic.tif", pred)
    assert get_cells(open_dataset(truth="truth", pred=pred_path)) == count_cells(truth, pred)


@pytest.mark.parametrize("side", ["truth", "pred"])
@pytest.mark.parametrize(
    ("dtype", "fill_value", "nodata"),
    [("uint8", 255, None), ("uint8", 9, 9), ("int16", -1, None), ("float32", np.nan, None)],
)
def test_missing_value_in_overlap_does_not_replace_valid_value(dtype, fill_value, nodata, side):
    truth, pred = generate_labels(range(3), (16, 32), dtype)
    scenes = {"truth": truth, "pred": pred}
    inputs = {role: write_raster(f"{role}.tif", scene) for role, scene in scenes.items()}
    west, east = scenes[side][:, :20].copy(), scenes[side][:, 12:].copy()
    west[:, -3:] = east[:, :3] = fill_value
    write_raster("chips/a.tif", west, nodata=nodata)
    write_raster("chips/b.tif", east, column=12, nodata=nodata)
    assert get_cells(open_dataset(**inputs | {side: "chips"})) == count_cells(truth, pred)


def test_missing_scores_in_overlap_do_not_replace_valid_scores():
    truth, pred = generate_labels(range(5), (16, 32))
    scores = generate_probabilities(pred, range(5)).astype("float32")
    west, east = scores[..., :20].copy(), scores[..., 12:].copy()
    west[..., -3:] = east[..., :3] = np.nan
    write_raster("chips/a.tif", west)
    write_raster("chips/b.tif", east, column=12)
    data = open_dataset(truth=write_raster("truth.tif", truth), pred="chips")
    assert get_cells(data) == count_cells(truth, pred)
    assert_feature_equal(data, "confidence", scores.max(axis=0))


def test_one_scene_past_the_tile_limit_among_chips_is_cut():
    truth, pred = files.generate_labels([0, 1], (40, *files.TILE_SHAPE))
    inputs = files.write_inputs("tif", truth=truth, pred=pred)
    scene = np.zeros((4100, 4100), "uint8")
    for role in inputs:
        files.write_raster(f"{role}/chip13.tif", scene, row=100, compress="deflate")
    data = open_dataset(**inputs)
    assert data.confusion().counts.sum() == scene.size + truth[1:].size
