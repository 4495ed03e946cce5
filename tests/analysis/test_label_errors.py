import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from support.boundary_oracle import EIGHT_CONNECTIVITY, make_box_labels
from support.native_datasets import open_models

import explorer
from explorer.analysis.improvement.label_errors import find_label_errors
from explorer.core.errors import UnavailableError

MISLABELLED_TILES = ["tile_0004", "tile_0013", "tile_0022", "tile_0031"]


def assert_mislabelled_blocks_are_first(report):
    regions = report.regions
    assert sorted(regions["tile"][:4]) == MISLABELLED_TILES
    assert regions[["truth", "pred", "explained_by"]][:4].to_numpy().tolist() == [[0, 1, ""]] * 4
    # By size alone, the model's planted fault would be first.
    largest = regions.loc[regions["pixels"].idxmax()]
    assert (largest["truth"], largest["explained_by"]) == (2, "April is cloudy")


def test_one_model_ranks_mislabelled_blocks_first(demo_directory):
    data = explorer.open_dataset(demo_directory / "unet")
    assert_mislabelled_blocks_are_first(data.suspected_label_errors())


def test_checkpoints_with_shared_fault_rank_mislabelled_blocks_first(demo_directory, tmp_path):
    (tmp_path / "epoch_5").symlink_to(demo_directory / "unet")
    rng = np.random.default_rng(0)
    for path in sorted((demo_directory / "unet").glob("*.npz")):
        with np.load(path) as tile:
            truth, pred = tile["gt"], tile["pred"]
        for epoch in range(1, 5):
            noisy = np.where(rng.random(pred.shape) < 0.05 / epoch, (pred + 1) % 4, pred)
            (tmp_path / f"epoch_{epoch}").mkdir(exist_ok=True)
            np.savez(tmp_path / f"epoch_{epoch}" / path.name, gt=truth, pred=noisy)
    report = explorer.open_dataset(tmp_path).suspected_label_errors("epoch_5")
    assert report.model_count == 5
    assert_mislabelled_blocks_are_first(report)


def test_flipped_image_labels_are_first(shared_data_directory):
    table = pd.read_csv(shared_data_directory / "eurosat" / "predictions" / "random_forest.csv")
    classes, labels = np.unique(table["label"], return_inverse=True)
    rng = np.random.default_rng(0)
    flipped = rng.choice(len(table), 108, replace=False)
    labels[flipped] = (labels[flipped] + rng.integers(1, 10, 108)) % 10
    report = explorer.open_dataset(table.assign(label=classes[labels])).suspected_label_errors()
    assert report.regions["tile"][:54].isin(table["path"][flipped]).mean() >= 0.9

    probabilities = table[[f"prob_{name}" for name in classes]].to_numpy()
    pred = np.searchsorted(classes, table["pred"])
    thresholds = np.array([probabilities[labels == code, code].mean() for code in range(10)])
    is_confident = probabilities.max(axis=1) >= thresholds[pred]
    expected = ((pred != labels)[is_confident].sum() + 1) / (is_confident.sum() + 2)
    assert report.noise_rate == pytest.approx(expected)
    assert len(report.regions) == (pred != labels).sum()


def test_scores_do_not_depend_on_tile_size():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, (5, 5)).repeat(9, axis=0).repeat(9, axis=1)
    logits = ndimage.gaussian_filter(rng.normal(0, 20, (3, 45, 45)), (0, 3, 3))
    prob = (np.exp(logits) / np.exp(logits).sum(axis=0)).astype(np.float32)
    whole, tiled = (
        explorer.open_dataset(truth=truth, pred=prob, tile_size=size).suspected_label_errors()
        for size in (None, 16)
    )
    columns = ["truth", "pred", "pixels", "score", "label_probability"]
    pd.testing.assert_frame_equal(whole.regions[columns], tiled.regions[columns], check_exact=True)
    first = whole.regions.iloc[0]
    is_pair = (truth == first["truth"]) & (prob.argmax(axis=0) == first["pred"])
    components = ndimage.label(is_pair, EIGHT_CONNECTIVITY)[0]
    expected = prob[first["truth"]][components == components[first["row"], first["col"]]].mean()
    assert first["label_probability"] == pytest.approx(expected, abs=1e-6)


def test_one_model_without_probabilities_states_the_cause():
    data = explorer.open_dataset(truth=[[0, 1]], pred=[[1, 1]])
    with pytest.raises(UnavailableError, match="only model and has no class probabilities"):
        data.suspected_label_errors()


def test_no_errors_give_an_empty_list():
    prob = np.array([[[0.9, 0.2, 0.2]], [[0.1, 0.8, 0.8]]])
    report = explorer.open_dataset(truth=[[0, 1, 1]], pred=prob).suspected_label_errors()
    assert report.regions.empty and "disagrees with the truth nowhere" in repr(report)


def test_images_are_sorted_by_descending_score(shared_data_directory):
    data = explorer.open_dataset(shared_data_directory / "eurosat" / "predictions")
    regions = data.suspected_label_errors("random_forest").regions
    assert len(regions) == data.count([], "random_forest", "suspect_label == 1") > 0
    assert regions["score"].is_monotonic_decreasing


def test_regions_require_unanimous_incorrect_prediction(tmp_path):
    truth = make_box_labels((0, 4), (0, 4))
    common = truth + make_box_labels((10, 15), (10, 15)) + make_box_labels((20, 21), (20, 23)) * 2
    disputed = make_box_labels((28, 30), (0, 2))
    predictions = {"a": common + disputed, "b": common + disputed, "c": common + disputed * 2}
    for pred in predictions.values():
        pred[31] = -1
    data = open_models(tmp_path, **{name: [(truth, pred)] for name, pred in predictions.items()})
    regions = find_label_errors(data.model("a")).regions
    columns = ["tile", "row", "col", "truth", "pred", "pixels"]
    assert regions[columns].to_numpy().tolist() == [
        ["t0", 12, 12, 0, 1, 25],
        ["t0", 20, 21, 0, 2, 3],
    ]
    assert ndimage.label(data.mask("t0", "a", "suspect_label == 1"), EIGHT_CONNECTIVITY)[1] == 2
