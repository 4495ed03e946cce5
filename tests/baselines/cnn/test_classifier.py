import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from explorer.baselines import cnn
from explorer.core.errors import InputError


def test_saved_model_reproduces_saved_probabilities(trained_run, classifier):
    table = pd.read_csv(trained_run.directory / "predictions.csv")
    predictions = classifier.classify_images(
        [cnn.read_image(path, classifier.image_size) for path in table.path]
    )
    assert [prediction.label for prediction in predictions] == list(table.pred)
    assert classifier.classes == ["Forest", "Industrial", "River"]
    for name in classifier.classes:
        probabilities = [prediction.probabilities[name] for prediction in predictions]
        np.testing.assert_allclose(probabilities, table[f"prob_{name}"], atol=1e-5)


def test_prediction_is_invariant_to_flips_and_rotations(classifier, image_directory):
    image = cnn.read_image(image_directory / "River" / "River_1.jpg", classifier.image_size)
    predictions = classifier.predict_proba(np.stack([image, np.rot90(image), image[::-1]]))
    np.testing.assert_allclose(predictions, predictions[[0, 0, 0]], atol=1e-5)


def test_keras_model_resizes_and_scales_input(classifier, image_directory, tmp_path):
    with Image.open(image_directory / "River" / "River_2.jpg") as image:
        large = image.resize((150, 90))
    large.save(tmp_path / "large.png")
    probabilities = classifier.predict(tmp_path / "large.png").probabilities
    keras_probabilities = np.asarray(classifier.model(np.asarray(large)[None]))[0]
    np.testing.assert_allclose(
        keras_probabilities, [probabilities[name] for name in classifier.classes], atol=0.03
    )


def test_low_confidence_is_flagged_for_review(classifier, image_directory):
    path = image_directory / "River" / "River_3.jpg"
    confidence = classifier.predict(path).confidence
    assert classifier.predict(path, review_below=(1 + confidence) / 2).needs_review
    assert not classifier.predict(path, review_below=confidence / 2).needs_review


def test_model_with_embedded_code_is_rejected(tmp_path):
    from explorer.baselines.cnn.backend import keras

    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Lambda(lambda x: x + 1)])
    cnn.Classifier(model, ["a", "b"], 8).save(tmp_path / "model.keras")
    with pytest.raises(InputError, match="safe mode"):
        cnn.load(tmp_path)


def test_model_from_newer_keras_reports_its_version(tmp_path):
    with ZipFile(tmp_path / "model.keras", "w") as archive:
        description = {"version": 1, "classes": ["a", "b"], "image_size": 8}
        archive.writestr("assets/lcexplore.json", json.dumps(description))
        archive.writestr("metadata.json", json.dumps({"keras_version": "3.100.0"}))
    with pytest.raises(InputError, match=r"saved by Keras 3\.100\.0.*Upgrade Keras"):
        cnn.load(tmp_path)


def test_missing_damaged_or_newer_model_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no \.keras model"):
        cnn.load(tmp_path)
    (tmp_path / "model.keras").write_text("not a model")
    with pytest.raises(InputError, match="damaged"):
        cnn.load(tmp_path)
    with ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("assets/lcexplore.json", json.dumps({"version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        cnn.load(tmp_path)


def test_invalid_description_names_the_key(tmp_path):
    with ZipFile(tmp_path / "model.keras", "w") as archive:
        description = {"version": 2, "classes": ["a", "b"], "image_size": 0}
        archive.writestr("assets/lcexplore.json", json.dumps(description))
    with pytest.raises(InputError, match=r"model\.keras: is damaged.*image_size: "):
        cnn.load(tmp_path)
