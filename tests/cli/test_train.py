import numpy as np
from support import formats
from support.fields import make_field_tile, write_fields

FAST_OPTIONS = ("--trees", "4", "--samples", "300")


def test_train_compare_and_predict(run_cli, tmp_path):
    data = write_fields(tmp_path / "data")
    output_directory = data / "context"
    result = run_cli(
        "train",
        "autocontext",
        data,
        "--out",
        output_directory,
        "--iterations",
        "1",
        *FAST_OPTIONS,
        "--json",
    )
    assert (result.exit_code, len(result.json["iterations"])) == (0, 2)
    metrics = run_cli("metrics", data, "--json").json["models"]["context"]
    assert metrics["matrix"] == result.json["iterations"][-1]["spatial"]["matrix"]
    assert run_cli("compare", data).exit_code == 0

    tile = make_field_tile(7)
    np.savez(tmp_path / "new.npz", spectral=tile["spectral"], clarity=tile["clarity"])
    assert (
        run_cli(
            "predict", output_directory, tmp_path / "new.npz", "--out", tmp_path / "new"
        ).exit_code
        == 0
    )
    assert (np.load(tmp_path / "new/new.npz")["pred"] == tile["gt"]).mean() > 0.7


def test_training_without_predictions_prints_no_note(run_cli, tmp_path):
    tile = make_field_tile(0)
    truth = formats.write_tif(tmp_path / "truth.tif", tile["gt"].astype(np.uint8))
    image = formats.write_tif(tmp_path / "image.tif", tile["spectral"][:, 0])
    arguments = (
        "--truth",
        truth,
        "--image",
        image,
        "--out",
        tmp_path / "out",
        "--block-size",
        "12",
    )
    result = run_cli("train", "forest", *arguments, *FAST_OPTIONS)
    assert (result.exit_code, "No predictions" in result.stderr) == (0, False)
    assert "No predictions" in run_cli("metrics", "--truth", truth).stderr


def test_output_reports_both_splits_and_block_size(run_cli, tmp_path):
    data, output_directory = write_fields(tmp_path / "data", 1), tmp_path / "out"
    failed_result = run_cli("train", "forest", data, "--out", output_directory)
    assert (failed_result.exit_code, "--block-size" in failed_result.stderr) == (2, True)
    report = run_cli(
        "train", "forest", data, "--out", output_directory, "--block-size", "12", *FAST_OPTIONS
    ).stdout
    assert "5 folds over 9 blocks of 12 px, with a 3 px buffer" in report
    assert "A random split of pixels" in report
    assert "Hold out" in report
