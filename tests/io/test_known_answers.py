"""Bugs that users of other tools have reported, each with its expected result."""

import numpy as np
import pytest
from support import formats

import explorer
from explorer.analysis.tile_ranking import rank_tiles
from explorer.stats.disagreement import compute_kappa


@pytest.fixture(params=["npz", "tif", "png", "npy", "csv", "memory"])
def open_labels(request, tmp_path):
    def open_arrays(truth, pred, dtype=np.uint8, **options):
        truth, pred = (np.atleast_2d(np.asarray(item, dtype)) for item in (truth, pred))
        if request.param == "npz":
            options["data"] = formats.write_npz(
                tmp_path / "m" / "t.npz", gt=truth, pred=pred
            ).parent
        elif request.param == "csv":
            rows = "".join(f"{a},{b}\n" for a, b in zip(truth.flat, pred.flat, strict=True))
            options["data"] = formats.write_text(tmp_path / "m.csv", "label,pred\n" + rows)
        elif request.param == "memory":
            options |= {"truth": truth, "pred": pred}
        else:
            write = getattr(formats, f"write_{request.param}")
            options["truth"] = write(tmp_path / f"a.{request.param}", truth)
            options["pred"] = write(tmp_path / f"b.{request.param}", pred)
        return explorer.open_dataset(**options)

    return open_arrays


def test_255_means_unlabelled(open_labels):
    result = open_labels([0, 1, 2, 0, 255], [0, 1, 1, 0, 2]).confusion()
    assert (result.counts.sum(), result.accuracy) == (4, 0.75)
    assert result.compute_score("iou").tolist() == [1, 0.5, 0]


def test_declared_255_is_a_class(open_labels):
    data = open_labels([0, 255, 255], [0, 0, 255], classes={0: "dry", 255: "wet"})
    assert formats.get_matrix(data) == [[1, 0], [1, 1]]


def test_0_is_a_class(open_labels):
    assert formats.get_matrix(open_labels([0, 0, 1, 255], [0, 1, 1, 0])) == [[1, 1], [0, 1]]


def test_missing_prediction_is_false_negative(open_labels):
    result = open_labels([1, 1, 1, 1], [1, 255, 255, 255]).confusion()
    assert result.compute_score("recall").tolist() == [0.25]
    assert result.counts.sel(pred="unpredicted").sum() == 3


def test_absent_declared_class_has_undefined_score(open_labels):
    result = open_labels([0, 0, 1, 1], [0, 0, 1, 0], classes=["a", "b", "c"]).confusion()
    np.testing.assert_allclose(result.compute_score("iou"), [2 / 3, 1 / 2, np.nan])
    assert result.compute_score("mean_iou") == pytest.approx(0.5833, abs=1e-4)


def test_kappa_of_narrow_integers():
    assert compute_kappa(np.array([[40000, 10000], [10000, 40000]], np.int32)) == pytest.approx(0.6)


def test_narrow_integers_do_not_wrap(open_labels):
    codes = np.arange(0, 255, 6)
    truth, pred = np.repeat(codes, len(codes)), np.tile(codes, len(codes))
    assert (
        formats.get_matrix(open_labels(truth, pred)) == np.ones((len(codes), len(codes))).tolist()
    )


def test_rows_are_truth(open_labels):
    assert open_labels([0, 0, 1], [1, 1, 1]).confusion().counts.values.tolist() == [[0, 2], [0, 1]]


def test_rows_are_truth_on_the_command_line(run_cli, tmp_path):
    truth, pred = (
        formats.write_png(tmp_path / "a.png", [[0, 0, 1]]),
        formats.write_png(tmp_path / "b.png", [[1, 1, 1]]),
    )
    result = run_cli("metrics", "--truth", truth, "--pred", f"net={pred}", "--json").json
    assert result["models"]["net"]["matrix"] == [[0, 2], [0, 1]]


def test_palette_gives_colours_and_not_codes(tmp_path):
    palette = [[9, 9, 200], [0, 0, 0], [255, 255, 255], [10, 200, 10]]
    truth = formats.write_png(tmp_path / "a.png", [[0, 1, 2, 3]], palette)
    pred = formats.write_png(tmp_path / "b.png", [[0, 1, 2, 3]], palette)
    data = explorer.open_dataset(truth=truth, pred=pred)
    assert data.legend.codes == (0, 1, 2, 3) and data.confusion().accuracy == 1
    assert data.legend.colours == ("#0909c8", "#000000", "#ffffff", "#0ac80a")


@pytest.mark.parametrize("name", ["mask.jpg", "disguised.png", "compressed.tif"])
@pytest.mark.parametrize("side", ["--truth", "--pred"])
def test_jpeg_masks_are_rejected_by_format(run_cli, tmp_path, name, side):
    zeros = np.zeros((16, 16), np.uint8)
    if name.endswith(".tif"):
        formats.write_tif(tmp_path / name, zeros, compress="jpeg")
    else:
        formats.write_png(tmp_path / name, zeros, format="JPEG")
    other = "--pred" if side == "--truth" else "--truth"
    result = run_cli(
        "metrics", side, tmp_path / name, other, formats.write_png(tmp_path / "fine.png", zeros)
    )
    assert (
        result.exit_code == 2
        and name in result.stderr
        and "JPEG cannot hold labels" in result.stderr
    )


def test_scores_are_pooled_and_not_averaged_over_tiles():
    truth = {"a": np.ones((1, 4), int), "b": np.ones((1, 96), int)}
    data = explorer.open_dataset(truth=truth, pred={"a": [[1, 0, 0, 0]], "b": truth["b"]})
    assert data.confusion().compute_score("iou")[1] == pytest.approx(0.97)
    item = [data.confusion(where=f"tile == '{tile}'").compute_score("iou")[-1] for tile in "ab"]
    assert np.mean(item) == 0.625


def test_per_tile_scores_are_independent():
    truth = np.array([[[0, 1]], [[0, 1]]])
    model = explorer.open_dataset(truth=truth, pred=np.array([[[0, 1]], [[1, 0]]])).model()
    for score in ("accuracy", "dice"):
        assert rank_tiles(model, None, score).score.tolist() == [1, 0]


@pytest.mark.parametrize("layout", ["npz", "tif"])
@pytest.mark.parametrize(
    ("declared", "ndvi"),
    [("offset = -1000", 0.75), ("offset = -1000\nscale = 1e-4", 0.75), ("", 0.5)],
)
def test_sentinel_2_offset_applies_only_when_declared(tmp_path, layout, declared, ndvi):
    bands, labels = np.array([1500, 4500], np.uint16).reshape(2, 1, 1, 1), np.ones((1, 1), np.uint8)
    settings = f'bands = ["red", "nir"]\n{declared}\n'
    if layout == "npz":
        formats.write_npz(tmp_path / "m" / "t.npz", gt=labels, pred=labels, spectral=bands)
    else:
        formats.write_tif(tmp_path / "t.tif", labels), formats.write_tif(tmp_path / "s2.tif", bands)
        settings += '[paths]\ntruth = "t.tif"\npred = "t.tif"\nimage = "s2.tif"'
    formats.write_text(tmp_path / "dataset.toml", settings)
    assert explorer.open_dataset(tmp_path).model().tile_reader.read_feature_values(
        "t", "ndvi"
    ).item() == pytest.approx(ndvi)


def test_rasters_are_matched_by_coordinates(tmp_path):
    stripes = np.tile(np.arange(8, dtype=np.uint8), (4, 1))
    truth = formats.write_tif(tmp_path / "truth.tif", stripes)
    pred = formats.write_tif(
        tmp_path / "pred.tif", stripes + 2, formats.make_transform(west=formats.WEST + 20)
    )
    data = explorer.open_dataset(truth=truth, pred=pred)
    assert data.confusion().accuracy == 1 and data.confusion().counts.sum() == 24
    assert data.model().label_counts.outside.sum() == 8


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_cloud_thresholds_are_exact(precision):
    clouds = np.arange(7)[:, None, None] < np.arange(8)[None, None, :]
    labels = np.zeros((1, 8), int)
    data = explorer.open_dataset(truth=labels, pred=labels, clouds=clouds)
    for cloudy in range(8):
        threshold = float(precision(cloudy) / precision(7))
        assert data.confusion(where=f"cloud_fraction >= {threshold!r}").counts.sum() == 8 - cloudy
