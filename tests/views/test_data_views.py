"""The Data tab and the views of images with one label."""

import json

import numpy as np
import pandas as pd
import pytest
from support import formats
from support.views import render_texts

from explorer import open_dataset
from explorer.state import State
from explorer.views.data.summary import ClassBalance, DataNotes, DataSummary, FeatureList
from explorer.views.examples.examples import Examples
from explorer.views.tile.patch import Patch


@pytest.fixture
def chips(tmp_path):
    """Three chips from west to east, with 0, 1 and 2 of their 4 pixels wrong."""
    for index in range(3):
        transform = formats.make_transform(formats.WEST + 20 * index)
        formats.write_tif(tmp_path / f"labels/c{index}.tif", np.uint8([[0, 0], [1, 1]]), transform)
        formats.write_tif(
            tmp_path / f"preds/c{index}.tif", np.uint8([[index > 0, 0], [1, index < 2]]), transform
        )
    return tmp_path


def test_data_tab_views(chips):
    formats.write_text(chips / "labels/lone.tif", "")
    state = State(open_dataset(chips, recode={"pred": {0: 1, 1: 0}}))
    summary = "\n".join(render_texts(DataSummary(state)))
    assert "seem to use different codes" in summary and "3 tiles of 2×2, at 10 m" in summary
    assert "with a prediction | 12 | 100.0%" in summary and "1 tile of unknown size" in summary
    assert any(text.startswith("lone | ") for text in render_texts(DataNotes(state)))
    assert any(
        "cloud_fraction" in text and "no cloud masks" in text
        for text in render_texts(FeatureList(state))
    )
    balance = ClassBalance(state)
    assert "Class 1 | 1 | 6 | 50.0% | 41.7% | 3" in render_texts(balance)
    balance.on_tap("class_balance", 0.1, 1, False)
    assert state.where == "truth == 1"


@pytest.mark.parametrize("class_count", [2, 50, 255])
@pytest.mark.parametrize("has_images", [False, True])
def test_views_of_single_label_images(class_count, has_images):
    truth = np.repeat(np.arange(class_count), 2)
    pred = np.roll(truth, 1)
    scores = np.where(np.eye(class_count, dtype=bool)[pred], 0.75, 0.25 / (class_count - 1))
    images = np.zeros((len(truth), 4, 4, 3), np.uint8) if has_images else None
    state = State(open_dataset(truth=truth, pred=scores, image=images))
    examples = Examples(state, outcome="wrong")
    examples.on_action("class:1")
    assert "Class 1 | 2 | 1 | 50.0%" in render_texts(examples) and examples.result.tiles == [
        "row_3"
    ]
    examples.on_tap("examples", 10, 10, False)
    texts = render_texts(Patch(state))
    assert texts[0] == "row_3 · Truth Class 1 · Predicted Class 0 (75.0%) · Misclassified"
    assert sum(text.endswith("· truth") for text in texts) == 1
    assert len(render_texts(ClassBalance(state))) == 3 * class_count


def test_eurosat_brushing_in_browser(launch_app, shared_data_directory):
    table = shared_data_directory / "eurosat" / "predictions" / "random_forest.csv"
    expected_metrics = json.loads(
        (shared_data_directory / "eurosat" / "expected_metrics.json").read_text()
    )
    frame = pd.read_csv(table).set_index("path")
    highway, river = (expected_metrics["labels"].index(name) for name in ("Highway", "River"))
    app = launch_app(table)
    app.click_chart("matrix", river, highway)
    gallery_paths = [
        tip.partition(":")[0]
        for tip in app.get_layer_column("gallery", "Thumbnails", "description")
    ]
    assert {tuple(frame.loc[path, ["label", "pred"]]) for path in gallery_paths} == {
        ("Highway", "River")
    }
    assert (
        f"{expected_metrics['random_forest']['confusion'][highway][river]} images"
        in app.get_text("gallery")
    )

    app.drag_chart("histogram", (0.42, 100), (0.68, 100))
    clause = next(part for part in app.where.split(" and ") if "confidence" in part)
    brushed = frame.assign(confidence=frame.filter(like="prob_").max(axis=1).round(5)).query(clause)
    cell = brushed.query("label == 'Highway' and pred == 'River'")
    assert 0 < len(cell) < 75 and f"{len(cell)} images" in app.get_text("gallery")

    app.open_tab("Tile")
    path = app.get_text("patch").partition(" · ")[0].split()[-1]
    expected = sorted(cell.filter(like="prob_").loc[path], reverse=True)
    assert app.get_layer_column("patch_probabilities", "Probabilities", "right") == pytest.approx(
        expected
    )
