import shutil

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from support.app import wait_until

import explorer
from explorer.core.errors import InputError
from explorer.views.model.training import TrainingCurves, read_history
from explorer.views.model.upload import ClassifyImage


def test_model_tab_shows_curves_and_classifies_upload(launch_app, trained_run, tmp_path):
    app = launch_app(trained_run.directory, tab="Model")
    assert f"Epoch {trained_run.metrics['best_epoch']} was best" in app.get_text("training")
    plotted_values = [
        value
        for layer in ("Training", "Validation")
        for value in app.get_layer_column("accuracy", layer, "value")
    ]
    np.testing.assert_allclose(
        plotted_values, [*trained_run.history.accuracy, *trained_run.history.val_accuracy]
    )

    def upload_image(path, expected):
        app.get_card("classify").locator("input[type=file]").set_input_files(path)
        wait_until(lambda: expected in app.get_text("classify"))
        app.wait_until_idle()

    saved = pd.read_csv(trained_run.directory / "predictions.csv").iloc[-1]
    upload_image(shutil.copy(saved.path, tmp_path / "<b>x.jpg"), f"<b>x.jpg: {saved.pred}")
    expected = sorted(saved.filter(like="prob_"), reverse=True)
    np.testing.assert_allclose(
        app.get_layer_column("probabilities", "Probabilities", "right"), expected, atol=1e-5
    )
    (tmp_path / "bad.png").write_text("text")
    upload_image(tmp_path / "bad.png", "bad.png: not an image")


def test_pdf_report_includes_curves(trained_run, tmp_path):
    path = explorer.Explorer(trained_run.directory).save(tmp_path / "r.pdf")
    text = " ".join(page.extract_text() for page in PdfReader(path).pages)
    assert "Training curves" in text and "Cross-entropy" in text


def test_table_without_run_files_has_no_model_tab(trained_run, tmp_path):
    data = explorer.open_dataset(shutil.copy(trained_run.directory / "predictions.csv", tmp_path))
    assert not TrainingCurves.is_applicable(data)
    assert not ClassifyImage.is_applicable(data)


def test_best_epoch_skips_missing_values_and_breaks_ties_by_loss(tmp_path):
    path = tmp_path / "history.csv"
    header = "epoch,accuracy,loss,val_accuracy,val_loss\n"
    path.write_text(header + "0,.5,1,NA,\n1,.6,1,.9,.4\n2,.7,1,.9,.3\n3,.8,1,.8,.2\n")
    assert read_history(path).best_index == 2
    path.write_text(header + "0,high,1,.9,.4\n")
    with pytest.raises(InputError, match=r"history\.csv.*not a number"):
        read_history(path)
