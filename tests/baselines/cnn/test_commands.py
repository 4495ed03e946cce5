import pandas as pd
import pytest


def test_train_forwards_options(run_cli, trained_run, image_directory, fast_settings):
    options = (
        "--epochs",
        fast_settings.epochs,
        "--batch-size",
        fast_settings.batch_size,
        "--image-size",
        fast_settings.image_size,
    )
    result = run_cli("train", "cnn", image_directory, "--out", trained_run.directory, *options)
    assert result.exit_code == 0
    assert "already finished" in result.stderr
    assert (
        f"Test accuracy {trained_run.metrics['test']['accuracy']:.2%} on 45 images" in result.stdout
    )


def test_train_rejects_flat_directory(run_cli, image_directory, tmp_path):
    result = run_cli("train", "cnn", image_directory / "River", "--out", tmp_path)
    assert result.exit_code == 2
    assert "one subdirectory of images per class" in result.stderr


def test_predict_reproduces_saved_probabilities(run_cli, trained_run):
    table = pd.read_csv(trained_run.directory / "predictions.csv")
    result = run_cli("predict", trained_run.directory, *table.path, "--json")
    assert result.exit_code == 0
    for image, row in zip(result.json["images"], table.to_dict("records"), strict=True):
        saved = {
            name.removeprefix("prob_"): value
            for name, value in row.items()
            if name.startswith("prob_")
        }
        assert (image["path"], image["pred"]) == (row["path"], row["pred"])
        assert image["probabilities"] == pytest.approx(saved, abs=1e-5)
        assert image["needs_review"] == (max(saved.values()) < 0.8)


def test_predict_reports_unreadable_image_and_classifies_others(
    run_cli, trained_run, image_directory, tmp_path
):
    (tmp_path / "bad.jpg").write_text("text")
    images = tmp_path / "bad.jpg", image_directory / "River" / "River_1.jpg"
    result = run_cli("predict", trained_run.directory, *images, "--review-below", 1)
    assert result.exit_code == 2
    assert "bad.jpg: not an image" in result.stderr
    assert all(
        text in result.stdout
        for text in ("River_1.jpg", "Forest", "Industrial", "uncertain: review")
    )


def test_metrics_command_reads_run(run_cli, trained_run):
    [model] = run_cli("metrics", trained_run.directory, "--json").json["models"].values()
    assert model["matrix"] == trained_run.metrics["test"]["matrix"]
