"""Image masks, and the pairing of files by name."""

import os

import numpy as np
import pytest
from support import formats

from explorer import InputError, open_dataset
from explorer.analysis.accuracy.data_summary import compute_pixel_coverage

LABELS = np.array([[0, 1, 2], [2, 1, 0]], np.uint8)


@pytest.fixture
def pair(tmp_path):
    return {role: formats.write_tif(tmp_path / f"{role}.tif", LABELS) for role in ("truth", "pred")}


def has_note(data, words):
    return any(words in note for note in data.notes)


def test_unpaired_and_duplicate_files_are_reported(tmp_path):
    for name in ("t/A_mask", "t/b_gt", "t/c_gt", "p/a_PRED", "p/c", "p/c_pred", "p/d_pred"):
        formats.write_png(tmp_path / f"{name}.png", LABELS)
    data = open_dataset(truth=tmp_path / "t", pred=tmp_path / "p")
    skipped = data.model().skipped
    assert data.tiles == ["A"] and "no prediction" in skipped["b"] and "c_pred.png" in skipped["c"]
    assert (
        has_note(data, "d_pred.png")
        and compute_pixel_coverage(data.model()).skipped == 2 * LABELS.size
    )
    formats.write_png(tmp_path / "other" / "z.png", LABELS)
    with pytest.raises(InputError, match="pairs up by name"):
        open_dataset(truth=tmp_path / "t", pred=tmp_path / "other")


@pytest.mark.parametrize(
    "names",
    [
        ("{}_mask.png", "{}_pred_mask.png", "{}.png"),
        ("masks/{}.png", "preds/net/{}.png", "images/{}.png"),
        ("labels/{}/1.png", "predictions/{}/1.png", "images/{}/1.png"),
        ("{}/label.png", "{}/pred.png", "{}/image.png"),
    ],
)
def test_conventional_layouts_open_as_data(tmp_path, names):
    formats.write_text(tmp_path / "class_dict.csv", "name,r,g,b\n")
    for chip, value in (("a", 10), ("b", 20)):
        image = np.full((*LABELS.shape, 3), value)
        for name, values in zip(names, (LABELS, LABELS % 2, image), strict=True):
            formats.write_png(tmp_path / name.format(chip), values)
    data = open_dataset(tmp_path)
    assert formats.get_matrix(data) == [[4, 0, 0], [0, 4, 0], [4, 0, 0]]
    assert [data.model().tile_reader.read_tile(tile).rgb[0, 0, 0] for tile in data.tiles] == [
        10,
        20,
    ]


def test_colour_masks_share_codes_without_options(tmp_path):
    black, red, blue = [0, 0, 0], [255, 0, 0], [0, 0, 255]
    for index in range(40):
        formats.write_png(tmp_path / "t" / f"{index}.png", [[black, red if index == 38 else black]])
        formats.write_png(tmp_path / "p" / f"{index}.png", [[blue if index == 1 else black, black]])
    data = open_dataset(truth=tmp_path / "t", pred=tmp_path / "p")
    assert data.legend.colours == ("#000000", "#0000ff", "#ff0000")
    assert formats.get_matrix(data) == [[78, 1, 0], [0, 0, 0], [1, 0, 0]]


def test_colours_that_cannot_be_matched_are_rejected(tmp_path):
    truth = formats.write_png(tmp_path / "a.png", [[[0, 0, 0], [255, 0, 0]]])
    pred = formats.write_png(tmp_path / "b.png", [[0, 1]])
    with pytest.raises(InputError, match="colour-coded"):
        open_dataset(truth=truth, pred=pred)
    with pytest.raises(InputError, match="#ff0000 is no class"):
        open_dataset(truth=truth, pred=pred, classes={0: {"colour": "black"}}).confusion()
    classes = {0: {"colour": "black"}, 1: {"colour": "red"}}
    assert open_dataset(truth=truth, pred=pred, classes=classes).confusion().accuracy == 1


def test_grey_saved_as_colour_is_codes_and_transparency_is_no_label(tmp_path):
    truth = formats.write_png(tmp_path / "a.png", np.dstack([LABELS] * 3 + [255 * (LABELS != 1)]))
    data = open_dataset(truth=truth, pred=formats.write_png(tmp_path / "b.png", LABELS))
    assert data.legend.codes == (0, 2) and formats.get_matrix(data) == [[2, 0], [0, 2]]


def test_binary_mask_has_classes_0_and_255(run_cli, tmp_path):
    mask = formats.write_png(tmp_path / "a.png", [[0, 255]])
    for options, classes in (
        ([], [0, 255]),
        (["--ignore", "none"], [0, 255]),
        (["--ignore", "255"], [0]),
    ):
        result = run_cli("metrics", "--truth", mask, "--pred", mask, *options, "--json").json
        assert result["models"]["a"]["classes"] == classes


def test_mask_shape_mismatch_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"b.png is 3×2.*a.png is 2×3"):
        open_dataset(
            truth=formats.write_png(tmp_path / "a.png", LABELS),
            pred=formats.write_png(tmp_path / "b.png", LABELS.T),
        )


def test_pickled_arrays_are_never_loaded(tmp_path, pair):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="pickled"):
        open_dataset(
            truth=pair["truth"], pred=formats.write_npy(tmp_path / "b.npy", np.array([[Payload()]]))
        )
    assert not (tmp_path / "ran").exists()


def test_models_with_equal_stems_are_named_by_directory(run_cli, tmp_path, pair):
    runs = [
        formats.write_tif(tmp_path / run / "pred.tif", LABELS + shift)
        for run, shift in (("a", 0), ("b", 1))
    ]
    inputs = ["--truth", pair["truth"], "--pred", runs[0], "--pred", runs[1]]
    result = run_cli("metrics", *inputs, "--recode", "b:1=0,2=1,3=2", "--json").json["models"]
    assert {name: item["accuracy"] for name, item in result.items()} == {"a": 1, "b": 1}
