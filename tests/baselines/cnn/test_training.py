import shutil
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import explorer
from explorer.baselines import cnn
from explorer.core.errors import InputError


def test_training_reduces_loss_and_reaches_accuracy(trained_run):
    assert trained_run.metrics["test"]["accuracy"] > 0.8
    assert trained_run.history.loss.iloc[-1] < trained_run.history.loss.iloc[0] / 2


def test_splits_are_disjoint_and_only_test_split_is_predicted(trained_run, image_directory):
    split = pd.read_csv(trained_run.directory / "split.csv")
    assert split.path.is_unique
    assert split.split.value_counts().to_dict() == {"train": 210, "validation": 45, "test": 45}
    table = pd.read_csv(trained_run.directory / "predictions.csv")
    test = split[split.split == "test"]
    assert list(table.path) == [str(image_directory / path) for path in test.path]
    assert list(table.label) == list(test.label)


def test_run_opens_with_its_last_hidden_layer_as_embeddings(trained_run):
    data = explorer.open_dataset(trained_run.directory)
    assert data.count(where="embedding_x > -1e9") == 45
    classifier, path = cnn.load(trained_run.directory), data.tiles[-1]
    network = classifier.model.get_layer("network")
    vector = data.sources[0].embeddings.read_vector(path, (0, 0))
    expected = network(classifier.read_image(path)[None].astype(np.float32))
    np.testing.assert_allclose(network.layers[-1](vector[None]), expected, atol=1e-5)


def test_scores_match_scikit_learn(trained_run):
    table = pd.read_csv(trained_run.directory / "predictions.csv")
    assert (
        trained_run.metrics["test"]["matrix"] == confusion_matrix(table.label, table.pred).tolist()
    )
    expected = np.transpose(precision_recall_fscore_support(table.label, table.pred, average=None))
    np.testing.assert_allclose(trained_run.scores(), expected)


def test_run_records_settings_and_curves(trained_run, fast_settings):
    assert trained_run.record["settings"] == asdict(fast_settings) | {"filters": [32, 64, 128]}
    assert list(trained_run.history.index) == list(range(1, fast_settings.epochs + 1))
    with Image.open(trained_run.directory / "curves.png") as figure:
        assert figure.width > 500


def test_invalid_record_is_rejected(image_directory, fast_settings, tmp_path):
    (tmp_path / "run.json").write_text('{"version": 1, "settings": [], "fingerprint": ""}')
    with pytest.raises(InputError, match=r"run\.json: is damaged.*settings: "):
        cnn.train(image_directory, tmp_path, fast_settings)


def test_epoch_contains_each_image_once_under_eight_symmetries():
    from explorer.baselines.cnn.batches import AugmentedBatches

    pixels = np.random.default_rng(0).integers(256, size=(200, 4, 4, 3), dtype=np.uint8)
    rows = np.arange(0, 200, 2)
    epoch = AugmentedBatches(pixels, np.arange(200), rows, 33, (0, 1))
    visited_rows, symmetry_indices = [], set()
    for index in range(len(epoch)):
        for image, row in zip(*epoch[index], strict=True):
            variants = [
                np.rot90(view, rotation_count)
                for view in (pixels[row], pixels[row, ::-1])
                for rotation_count in range(4)
            ]
            symmetry_indices.add(
                [np.array_equal(image, variant) for variant in variants].index(True)
            )
            visited_rows.append(row)
    assert sorted(visited_rows) == list(rows) != visited_rows
    assert len(symmetry_indices) == 8


def test_interrupted_run_resumes_to_same_result(
    trained_run, image_directory, fast_settings, tmp_path
):
    def interrupt_after_third_epoch(message):
        if message.startswith("Epoch 3/"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cnn.train(image_directory, tmp_path, fast_settings, interrupt_after_third_epoch)
    assert not (tmp_path / "predictions.csv").exists()
    with pytest.raises(InputError, match="not finished"):
        cnn.load(tmp_path)
    messages = []
    cnn.train(image_directory, tmp_path, fast_settings, messages.append)
    assert messages[0] == "Resuming after epoch 3."
    assert messages[1].startswith("Epoch 4/")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "predictions.csv"),
        pd.read_csv(trained_run.directory / "predictions.csv"),
        atol=1e-4,
    )


def test_best_validation_weights_are_retained(image_directory, fast_settings, tmp_path):
    # With wrong validation labels, validation accuracy falls and an early epoch is the best.
    from explorer.baselines.cnn.fitting import fit_network
    from explorer.baselines.cnn.network import build_network

    patches = cnn.load_patches(image_directory, 8)
    splits = cnn.split(patches.labels)
    labels = np.where(splits == "validation", (patches.labels + 1) % 3, patches.labels)
    settings = replace(fast_settings, epochs=3, image_size=8)
    state = fit_network(
        replace(patches, labels=labels), splits, settings, "float32", tmp_path / "c.npz", print
    )
    assert state.best_record["epoch"] < settings.epochs
    network = build_network(settings, 3)
    network.set_weights(state.best_weights)
    probabilities = np.asarray(network(patches.pixels[splits == "validation"]))
    loss = -np.log(
        probabilities[np.arange(len(probabilities)), labels[splits == "validation"]]
    ).mean()
    assert loss == pytest.approx(state.best_record["val_loss"], rel=1e-3)


def test_finished_run_is_not_rewritten(trained_run, image_directory, fast_settings, tmp_path):
    def get_modification_times():
        return {path.name: path.stat().st_mtime_ns for path in trained_run.directory.glob("[!.]*")}

    before = get_modification_times()
    cnn.train(image_directory, trained_run.directory, fast_settings)
    with pytest.raises(InputError, match="seed = 0"):
        cnn.train(image_directory, trained_run.directory, replace(fast_settings, seed=1))
    modified_directory = shutil.copytree(image_directory, tmp_path / "other")
    shutil.copy(
        modified_directory / "River" / "River_1.jpg", modified_directory / "River" / "River_2.jpg"
    )
    with pytest.raises(InputError, match="other images"):
        cnn.train(modified_directory, trained_run.directory, fast_settings)
    assert get_modification_times() == before


def test_locked_or_unrelated_output_directory_is_rejected(image_directory, fast_settings, tmp_path):
    with cnn.Run(tmp_path).lock_directory(), pytest.raises(InputError, match="another training"):
        cnn.train(image_directory, tmp_path, fast_settings)
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(InputError, match="contains other files"):
        cnn.train(image_directory, tmp_path, fast_settings)
    assert (tmp_path / "predictions.csv").read_text() == "mine"
    with pytest.raises(InputError, match="inside the image directory"):
        cnn.train(image_directory, image_directory / "run", fast_settings)
