import json

import numpy as np
import pytest
from scipy import ndimage
from support import boundary_oracle as oracle
from support.boundary_oracle import make_box_labels, make_random_labels
from support.native_datasets import open_models

import explorer

SQUARE = make_box_labels((8, 18), (8, 18))
CORNER, WIDER = make_box_labels((0, 10), (0, 10)), make_box_labels((0, 10), (0, 11))


def pad_unlabelled(labels):
    return np.pad(labels, ((3, 0), (3, 0)), constant_values=-1)


@pytest.mark.parametrize(
    ("truth", "pred", "expected"),
    [
        (SQUARE, make_box_labels((8, 18), (9, 19)), 18 / 54),
        (CORNER, WIDER, 10 / 29),
        (pad_unlabelled(CORNER), np.pad(WIDER, ((3, 0), (3, 0))), 10 / 29),
    ],
)
def test_boundary_iou_matches_worked_examples(tmp_path, truth, pred, expected):
    report = open_models(tmp_path, a=[(truth, pred)]).edges()
    assert report.width == 1
    assert report.boundary_iou.value[1] == expected
    assert "Intervals are undefined: only 1 effective block" in repr(report)


def test_error_types_use_declared_width_and_are_selectable(tmp_path):
    tiles = [(make_box_labels((8, 18), (4, 28)), make_box_labels((8, 18), (4, 16)))]
    assert open_models(tmp_path, a=tiles).edges().misses[1].tolist() == [8, 112, 0]
    data = open_models(tmp_path, {"boundary_width": 2}, a=tiles)
    assert data.edges().misses[1].tolist() == [30, 90, 0]
    assert data.mask("t0", where="truth == 1 and error_type == 'boundary'").sum() == 30
    assert not data.model().get_scope("error_type == 'extent'")


@pytest.mark.parametrize("classes", [2, 50])
def test_report_matches_scipy_within_scope(tmp_path, classes):
    tiles = [make_random_labels(seed, classes) for seed in range(3)]
    data = open_models(tmp_path, a=tiles)
    report = data.edges(where="edge_distance >= 2")
    truth, pred = np.array(tiles).swapaxes(0, 1)
    scope = np.pad(np.ones((3, 33, 25), bool), ((0, 0), (2, 2), (2, 2))) & (truth >= 0)
    misses, false_alarms = np.array(
        [oracle.classify_error_types(*tile, 1) for tile in tiles]
    ).swapaxes(0, 1)
    distance = np.zeros(truth.shape)
    for index, code in enumerate(data.classes):
        for actual, error_types, codes in (
            (report.misses, misses, truth),
            (report.false_alarms, false_alarms, pred),
        ):
            expected = np.bincount(error_types[scope & (codes == code)], minlength=4)[1:]
            assert actual[index].tolist() == expected.tolist()
        true, predicted = (
            scope
            & [oracle.compute_boundary_band(tile[side] == code, tile[0] >= 0, 1) for tile in tiles]
            for side in range(2)
        )
        if union := (true | predicted).sum():
            assert report.boundary_iou.value[index] == (true & predicted).sum() / union
        for tile_distance, labels in zip(distance, truth, strict=True):
            tile_distance += (labels == code) * oracle.compute_distance_to(
                (labels != code) & (labels >= 0)
            )
    is_error = truth != pred
    assert report.profile.error_rate.value[0] == is_error[scope & (distance < 2)].mean()
    assert report.profile.near_and_far.value[0] == is_error[scope & (distance < 1.5)].mean()
    assert report.profile.pixels.sum() == scope.sum()
    total = report.iou.value + report.losses.value.sum(axis=1)
    np.testing.assert_allclose(total, np.where(report.union > 0, 1, np.nan))
    decoded = json.loads(json.dumps(report.as_json(), allow_nan=False))
    assert decoded["misses"] == report.misses.tolist()


def test_objects_match_scipy_labelling(tmp_path):
    tiles = [make_random_labels(seed) for seed in range(3)]
    data = open_models(tmp_path, a=tiles)
    expected = []
    for tile_index, (truth, pred) in enumerate(tiles):
        for code in data.classes:
            components, count = ndimage.label(truth == code, oracle.EIGHT_CONNECTIVITY)
            for mask in (components == index + 1 for index in range(count)):
                expected.append(
                    [f"t{tile_index}", code, mask.sum(), (pred[mask] == code).mean() >= 0.5]
                )
    objects = data.edges().objects
    table = objects.frame()
    assert sorted(table[["tile", "truth", "pixels", "found"]].to_numpy().tolist()) == sorted(
        expected
    )
    assert table["pixels"].is_monotonic_decreasing
    assert all(
        tiles[int(row.tile[1])][0][row.row, row.col] == row.truth for row in table.itertuples()
    )
    assert objects.found.sum() == table["found"].sum() == len(table) - len(objects.missed)
    assert (
        len(data.edges(where="tile == 't1'").objects.region_table) == (table["tile"] == "t1").sum()
    )


def test_undefined_scores_have_a_reason(tmp_path):
    data = open_models(tmp_path, a=[(SQUARE * 0, SQUARE * 0), (SQUARE, SQUARE)])
    uniform = data.edges(where="tile == 't0'")
    assert uniform.profile.pixels[-1] == SQUARE.size
    assert "Boundary IoU is undefined for Class 0" in repr(uniform)
    assert "undefined for Class 1: neither labelled nor predicted" in repr(uniform)
    empty = data.edges(where="edge_distance > 99")
    assert "Every score is undefined" in repr(empty)
    assert "The shift is undefined" in repr(empty)
    assert json.loads(json.dumps(empty.as_json(), allow_nan=False))["union"] == [0, 0]
    assert np.isnan(data.edges(where="truth == 1").boundary_iou.value).all()


def test_edges_raises_for_image_classification(tmp_path):
    (tmp_path / "a.csv").write_text("path,label,pred\nx.jpg,a,b\ny.jpg,b,b\n")
    with pytest.raises(explorer.InputError, match="each image has one label"):
        explorer.open_dataset(tmp_path / "a.csv").edges()
