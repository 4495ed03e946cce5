import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from support.native_datasets import open_models, read_labelled_pixels
from support.oracle import compute_average_precision

import explorer
from explorer.analysis.accuracy.curves import compute_class_curves
from explorer.analysis.accuracy.report import build_accuracy_report


def assert_scores_match_sklearn(report, truth, pred):
    options = {"average": None, "labels": list(report.legend.codes), "zero_division": np.nan}
    expected = metrics.precision_recall_fscore_support(truth, pred, **options)
    for name, values in zip(("users", "producers", "f1"), expected, strict=False):
        np.testing.assert_allclose(report.per_class[name].value, values)
    overall = {name: float(estimate.value) for name, estimate in report.overall.items()}
    assert overall["accuracy"] == pytest.approx(metrics.accuracy_score(truth, pred))
    assert overall["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, pred))
    assert overall["accuracy"] + overall["quantity"] + overall["allocation"] == pytest.approx(1)


def assert_curve_areas_match_sklearn(curves, truth, prob):
    assert len(prob) == len(curves.legend) > 1
    for index, scores in enumerate(prob):
        auc, precision = (area[index] for area in curves.areas.values())
        assert auc.value == pytest.approx(metrics.roc_auc_score(truth == index, scores), abs=1e-12)
        expected = compute_average_precision(truth == index, scores)
        assert precision.value == pytest.approx(expected, abs=1e-12)
        assert auc.low < auc.value <= auc.high


def generate_tiles(count=8, size=12, class_count=3):
    """Yield (truth, pred, prob) tiles whose class separation varies by tile."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        truth = rng.integers(class_count, size=(size, size))
        one_hot = truth == np.arange(class_count)[:, None, None]
        odds = np.exp(rng.normal(one_hot * rng.uniform(0.5, 2.5)))
        yield truth, odds.argmax(axis=0), (odds / odds.sum(axis=0)).astype(np.float32)


@pytest.mark.parametrize("name", ["flanders-s2", "slovenia-s2", "north-carolina-landsat"])
def test_real_tiles_match_sklearn(shared_data_directory, name):
    directory = shared_data_directory / name / "data" / "random_forest"
    report = explorer.open_dataset(directory).accuracy()
    assert_scores_match_sklearn(
        report, read_labelled_pixels(directory, "gt"), read_labelled_pixels(directory, "pred")
    )
    assert report.curves is None
    assert "no class probabilities" in repr(report)


@pytest.mark.parametrize("model", ["random_forest", "logistic_regression"])
def test_eurosat_matches_sklearn(shared_data_directory, model):
    path = shared_data_directory / "eurosat" / "predictions" / f"{model}.csv"
    report, table = explorer.open_dataset(path).accuracy(), pd.read_csv(path)
    names = list(report.legend.names)
    truth, pred = (table[column].map(names.index).to_numpy() for column in ("label", "pred"))
    prob = table[[f"prob_{name}" for name in names]].to_numpy().T
    assert_scores_match_sklearn(report, truth, pred)
    assert_curve_areas_match_sklearn(report.curves, truth, prob)
    assert len(report.curves.by_class) == len(names) == 10
    for index, curve in enumerate(report.curves.by_class.values()):
        fpr, tpr, thresholds = metrics.roc_curve(
            truth == index, prob[index], drop_intermediate=False
        )
        np.testing.assert_allclose(
            [curve.false_positive_rate, curve.recall, curve.thresholds],
            [fpr[1:], tpr[1:], thresholds[1:]],
            rtol=1e-6,
        )
        precision = metrics.precision_recall_curve(truth == index, prob[index])[0]
        np.testing.assert_allclose(curve.precision, precision[-2::-1])

    is_correct, confidence = truth == pred, prob.max(axis=0)
    accuracy, mean_confidence = calibration_curve(
        is_correct, confidence, n_bins=10, strategy="uniform"
    )
    nonempty = report.calibration.counts > 0
    np.testing.assert_allclose(report.calibration.accuracy.value[nonempty], accuracy)
    np.testing.assert_allclose(report.calibration.confidence[nonempty], mean_confidence, rtol=1e-6)
    error = np.average(abs(accuracy - mean_confidence), weights=report.calibration.counts[nonempty])
    assert report.calibration.error.value == pytest.approx(error, abs=1e-7)

    review = report.review
    assert len(review.thresholds) == 103
    for index, threshold in enumerate(review.thresholds):
        rejected = confidence < threshold
        assert review.curve["sent"][index] == rejected.mean()
        assert review.curve["accuracy_after"][index] == (is_correct | rejected).mean()
    rejected = confidence < review.threshold
    assert review.chosen["accuracy_kept"].value == is_correct[~rejected].mean()
    assert review.chosen["errors_caught"].value == rejected[~is_correct].mean()
    assert "5,400 images" in repr(report)


def test_all_sections_use_scope(tmp_path, monkeypatch):
    monkeypatch.setattr("explorer.analysis.accuracy.curves._MAX_SCORES_IN_MEMORY", 1000)
    tiles = list(generate_tiles())
    report = build_accuracy_report(
        open_models(tmp_path, a=tiles).model(), "edge_distance >= 2", 0.55
    )
    truth, pred, prob = (
        np.concatenate(
            [array[..., 2:-2, 2:-2].reshape(*array.shape[:-2], -1) for array in arrays], axis=-1
        )
        for arrays in zip(*tiles, strict=True)
    )
    assert_scores_match_sklearn(report, truth, pred)
    assert_curve_areas_match_sklearn(report.curves, truth, prob)
    assert report.calibration.counts.sum() == truth.size
    assert report.review.chosen["sent"].value == (prob.max(axis=0) < 0.55).mean()
    assert list(report.scores().index) == [0, 1, 2]


def test_auc_interval_width_matches_exact_jackknife(tmp_path):
    tiles = list(generate_tiles(count=12))
    auc = compute_class_curves(open_models(tmp_path, a=tiles).model()).areas["auc"][0]
    is_positive = np.array([truth.ravel() == 0 for truth, _, _ in tiles])
    scores = np.array([prob[0].ravel() for _, _, prob in tiles])
    replicates = [
        metrics.roc_auc_score(
            np.delete(is_positive, index, 0).ravel(), np.delete(scores, index, 0).ravel()
        )
        for index in range(12)
    ]
    standard_error = np.std(replicates) * np.sqrt(11)
    t_quantile = 2.201  # 97.5%, with 11 degrees of freedom
    assert (auc.high - auc.low) / 2 == pytest.approx(t_quantile * standard_error, rel=0.05)


def test_entropy_is_in_bits(tmp_path):
    prob = np.array([[[0.5, 1.0]], [[0.5, 0.0]]], np.float32)
    engine = open_models(tmp_path, a=[([0, 1], [0, 0], prob)]).model()
    assert engine.tile_reader.read_feature_values("t0", "entropy").tolist() == [[1, 0]]
    assert engine.tile_reader.read_feature_values("t0", "confidence").tolist() == [[0.5, 1]]


def test_tiles_without_probabilities_are_excluded_and_reported(tmp_path):
    tiles = list(generate_tiles())
    report = open_models(tmp_path, a=[*tiles, tiles[0][:2]]).accuracy()
    truth = np.concatenate([tile[0].ravel() for tile in tiles])
    assert_curve_areas_match_sklearn(
        report.curves, truth, np.hstack([tile[2].reshape(3, -1) for tile in tiles])
    )
    assert "144 pixels without probabilities" in repr(report)
    assert "144 pixels without a confidence" in repr(report)


def test_logits_are_calibrated_as_their_softmax(tmp_path):
    tiles = list(generate_tiles())
    logits = [(truth, pred, np.log(prob) + 3) for truth, pred, prob in tiles]
    data = open_models(tmp_path, a=tiles, b=logits)
    expected, actual = (data.accuracy(model).calibration for model in "ab")
    assert repr(actual) == repr(expected) and expected is not None


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        ("tile == 't0'", "Intervals are undefined: only 1 effective block"),
        ("edge_distance > 99", "Every score is undefined: no labelled pixel matches"),
        ("tile == 'uniform'", "undefined for Class 1, Class 2: neither labelled nor predicted"),
        ("tile == 'uniform'", "Kappa is undefined"),
        ("tile == 'uniform'", "AUC is undefined for Class 0, Class 1, Class 2"),
        ("truth == 1", "filters on the outcome"),
    ],
)
def test_undefined_scores_report_reason(tmp_path, where, reason):
    tiles = {f"t{index}": tile for index, tile in enumerate(generate_tiles())}
    tiles["uniform"] = (np.zeros((12, 12), int), np.zeros((12, 12), int), tiles["t0"][2])
    report = open_models(tmp_path, a=tiles).accuracy(where=where)
    assert reason in repr(report)
    content = json.loads(json.dumps(report.as_json(), allow_nan=False))
    assert content["overall"]["kappa"]["low"] is None
    assert np.isnan(report.overall["kappa"].low)


def test_truth_filter_preserves_only_producers_accuracy(tmp_path):
    data = open_models(tmp_path, a=list(generate_tiles()))
    unfiltered, filtered = data.accuracy().scores(), data.accuracy(where="truth == 1").scores()
    assert filtered.loc[1, "producers"] == unfiltered.loc[1, "producers"]
    assert filtered[["users", "f1", "quantity"]].isna().all(axis=None)
