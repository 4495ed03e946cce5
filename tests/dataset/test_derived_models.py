import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
from support import correction_oracles as oracles
from support.scenes import encode_labels, open_chips, open_scene, write_chip

import explorer
from explorer.analysis.improvement.corrections import sweeps
from explorer.analysis.improvement.corrections.counting import compute_corrected_matrix
from explorer.analysis.improvement.corrections.definition import Correction
from explorer.core.labels import NO_LABEL
from explorer.core.scene import Window

CODES = [0, 1, 2]
NAMES = ["Forest", "Water", "Mine"]


@pytest.fixture(scope="module")
def scene():
    """The truth, prediction and probabilities, with ties, ignored pixels and unpredicted ones."""
    truth, prob = oracles.simulate_tiles(np.random.default_rng(0), 1, side=70)
    truth, prob = truth[0, :61].astype(np.int32), (np.ceil(prob[0, :, :61] * 64) / 64)
    pred = prob.argmax(axis=0).astype(np.int32)
    truth[5:9], pred[28:35, 20:40] = NO_LABEL, NO_LABEL
    return truth, pred, prob


def open_scored_scene(scene, **options):
    truth, pred, prob = scene
    predictions = {"raw": encode_labels(pred)}
    return explorer.open_dataset(
        truth=encode_labels(truth), pred=predictions, prob=prob, classes=NAMES, **options
    )


def read_prediction(data, model):
    reader = data.model(model).scene_reader
    [scene] = reader.layout.scenes
    return reader.read_window(scene, Window(0, 0, *scene.shape))[1]


def count_matrix(truth, pred):
    cells = 4 * truth + np.where(pred == NO_LABEL, 3, pred)
    return np.bincount(cells[truth != NO_LABEL], minlength=12).reshape(3, 4)


@pytest.mark.parametrize("tile_size", [16, 23, 128])
def test_steps_equal_whole_scene_oracles(scene, tile_size):
    truth, pred, prob = scene
    data = open_scored_scene(scene, tile_size=tile_size)
    assert (len(data.tiles) > 1) == (tile_size < 70)
    weighted = oracles.apply_weights(pred, prob, [1, 0.5, 3])
    weights = {"class_weights": {"Mine": 3, 1: 0.5}}
    cases = [
        (weights, weighted),
        ({"majority_window_size": 3}, oracles.apply_majority(pred, CODES, 3)),
        ({"majority_window_size": 41}, oracles.apply_majority(pred, CODES, 41)),
        ({"min_object_size": 6}, oracles.apply_min_size(pred, CODES, 6)),
        ({"min_object_size": 400}, oracles.apply_min_size(pred, CODES, 400)),
        (
            weights | {"majority_window_size": 3, "min_object_size": 30},
            oracles.apply_min_size(oracles.apply_majority(weighted, CODES, 3), CODES, 30),
        ),
    ]
    for keywords, expected in cases:
        assert (expected != pred).any()
        data.derive_model("new", "raw", **keywords)
        np.testing.assert_array_equal(read_prediction(data, "new"), expected)
        np.testing.assert_array_equal(data.confusion("new").matrix, count_matrix(truth, expected))


@pytest.mark.parametrize("stride", [24, 17])
def test_adjoining_and_overlapping_chips_are_one_scene(scene, tmp_path, stride):
    truth, pred, _ = scene
    origins = [(row, column) for row in range(0, 61, stride) for column in range(0, 70, stride)]
    data = open_chips(tmp_path, truth, pred, [Window(*o, 24, 24).clip((61, 70)) for o in origins])
    data.derive_model("smooth", majority_window_size=5)
    data.derive_model("sieved", "smooth", min_object_size=50)
    expected = oracles.apply_min_size(oracles.apply_majority(pred, CODES, 5), CODES, 50)
    np.testing.assert_array_equal(data.confusion("sieved").matrix, count_matrix(truth, expected))

    source = data.model("sieved").source
    tile = source.tiles[5]
    unpickled = pickle.loads(pickle.dumps(source))
    np.testing.assert_array_equal(unpickled.open_tile(tile).pred, source.open_tile(tile).pred)

    output = data.export_predictions(tmp_path / "output", "sieved")
    exported = explorer.open_dataset(truth=tmp_path / "truth", pred=output / "pred")
    np.testing.assert_array_equal(exported.confusion().matrix, count_matrix(truth, expected))


def test_changed_neighbour_invalidates_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("explorer.index.shard._MIN_SHARD_PIXELS", 1)
    truth, pred = np.zeros((2, 8, 16), np.int32)
    truth[0, 0] = pred[2:5, 7] = 1
    windows = [Window(0, 0, 8, 8), Window(0, 8, 8, 8)]
    data = open_chips(tmp_path, truth, pred, windows)
    data.derive_model("smooth", "a", majority_window_size=3)
    data.derive_model("sieved", "a", min_object_size=5)
    assert data.confusion("smooth").matrix[:, 1].sum() == 0
    pred[:, 8:] = 1
    write_chip(tmp_path / "a" / "chip01.tif", pred, windows[1])
    assert data.refresh()
    smoothed = oracles.apply_majority(pred, [0, 1], 3)
    assert smoothed[3, 7] == 1
    assert data.confusion("smooth").matrix[:, 1].sum() == smoothed.sum()
    assert data.confusion("sieved").matrix[:, 1].sum() == pred.sum()


def test_derived_model_works_like_any_other(scene, tmp_path):
    truth, pred, prob = scene
    data = open_scored_scene(scene, tile_size=32)
    data.add_feature("height", np.indices(truth.shape)[0])
    original = copy(data)
    data.derive_model("new", class_weights={"Mine": 3})
    assert (data.models, original.models) == (["raw", "new"], ["raw"])
    expected = oracles.apply_weights(pred, prob, [1, 1, 3])
    matrix = count_matrix(truth[30:], expected[30:])
    np.testing.assert_array_equal(data.confusion("new", "height >= 30").matrix, matrix)
    np.testing.assert_array_equal(
        data.compare("raw", "new", "height >= 30").matrices["new"], matrix
    )
    errors = data.render_map("new", "not correct", width=5, height=5).selected_count.sum()
    assert errors == ((truth != expected) & (truth != NO_LABEL)).sum()
    tile = data.model("new").source.open_tile(data.tiles[0])
    np.testing.assert_allclose(tile.prob.sum(axis=0), 1, atol=1e-6)

    exported = explorer.open_dataset(data.export_predictions(tmp_path / "new", "new"))
    np.testing.assert_array_equal(exported.confusion().matrix, count_matrix(truth, expected))
    assert exported.legend == data.legend
    with pytest.raises(explorer.InputError, match="already exists"):
        data.export_predictions(tmp_path / "new", "new")
    data.derived_models = ()
    assert "versus_new" not in data.features


def test_slider_matrices_are_exact(scene):
    truth, pred, prob = scene
    data = open_scored_scene(scene, tile_size=32)
    data.add_feature("height", np.indices(truth.shape)[0])
    engine = data.model()
    scope = engine.resolve_selection("height >= 20")
    for weight in sweeps.WEIGHTS:
        expected = oracles.apply_weights(pred, prob, [1, weight, 2])
        actual = compute_corrected_matrix(engine, scope, Correction(((1, weight), (2, 2))), 1)
        np.testing.assert_array_equal(actual, count_matrix(truth[20:], expected[20:]))
    expected = oracles.apply_majority(oracles.apply_weights(pred, prob, [1, 1, 2]), CODES, 5)
    actual = compute_corrected_matrix(engine, scope, Correction(((2, 2),), None, 5), 2)
    np.testing.assert_array_equal(actual, count_matrix(truth[20:], expected[20:]))


def test_threshold_of_a_table(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 600)
    scores = (0.25 * truth + 0.35 * rng.random(600)).round(2).astype(np.float32)
    table = pd.DataFrame({"truth": truth, "pred": scores > 0.5, "prob_0": 1 - scores})
    table.assign(prob_1=scores).astype({"pred": int}).to_parquet(tmp_path / "raw.parquet")
    data = explorer.open_dataset(tmp_path / "raw.parquet")
    best = data.suggest_corrections().iloc[0]
    assert (best["method"], best["significant"]) == ("score_threshold", True)
    assert 0.24 <= best["parameters"]["score_threshold"] <= 0.35

    engine = data.model()
    data.derive_model("new", score_threshold=0.3)
    expected = count_matrix(truth, (scores > 0.3).astype(int))[:2, :3]
    np.testing.assert_array_equal(data.confusion("new").matrix, expected)
    preview = compute_corrected_matrix(engine, engine.get_scope(None), Correction((), 0.3))
    np.testing.assert_array_equal(preview, expected)
    output = data.export_predictions(tmp_path / "output", "new") / "predictions.parquet"
    np.testing.assert_array_equal(explorer.open_dataset(output).confusion().matrix, expected)
    with pytest.raises(explorer.InputError, match="no neighbours"):
        data.derive_model("smooth", "new", majority_window_size=3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"class_weights": {"Mines": 2}}, "Unknown class 'Mines'. Nearest: Mine"),
        ({"class_weights": {"Mine": -1}}, "finite number > 0"),
        ({"class_weights": {"Mine": 2, 2: 3}}, "listed twice"),
        ({"class_weights": [1, 1, 2]}, "expected a dict"),
        ({"class_weights": {2: 2}, "source_model": "smooth"}, "would undo"),
        ({"class_weights": {2: 2}, "score_threshold": 0.4}, "not both"),
        ({"score_threshold": 0.4}, "it has 3 classes"),
        ({"score_threshold": 40}, "between 0 and 1"),
        ({"majority_window_size": 4}, "odd integer"),
        ({"majority_window_size": 1001}, "odd integer"),
        ({"min_object_size": 0}, "integer >= 1"),
        ({"min_object_size": 2.5}, "integer >= 1"),
        ({"source_model": "rew"}, "Unknown model 'rew'"),
        ({"name": "raw", "source_model": "smooth"}, "already exists"),
        ({"name": " "}, "Invalid model name"),
    ],
)
def test_invalid_input_names_its_cause(scene, keywords, message):
    data = open_scored_scene(scene)
    data.derive_model("smooth", majority_window_size=3)
    with pytest.raises(explorer.InputError, match=message):
        data.derive_model(**{"name": "new", "source_model": "raw"} | keywords)
    assert data.models == ["raw", "smooth"]


def test_weights_need_probabilities(scene):
    data = open_scene(*scene[:2])
    with pytest.raises(explorer.InputError, match="no class probabilities"):
        data.derive_model("new", class_weights={2: 2})
    suggestions = data.suggest_corrections()
    assert set(suggestions["method"]) == {"majority_window_size", "min_object_size"}
    assert suggestions["dice_gain"].isna().all()
    assert suggestions.attrs["summary"].startswith("Too few blocks")


def test_suggested_gain_matches_fresh_tiles():
    rng = np.random.default_rng(1)
    data, fresh = (
        explorer.open_dataset(truth=truth, pred={"raw": prob.argmax(axis=1)}, prob=prob)
        for truth, prob in (oracles.simulate_tiles(rng, count, bias=2) for count in (40, 120))
    )
    suggestions = data.suggest_corrections()
    assert suggestions["dice_gain"].is_monotonic_decreasing
    weights = suggestions.set_index("method").loc["class_weights"]
    assert weights["significant"] and weights["parameters"]["class_weights"][2] > 1
    for row in suggestions.itertuples():
        fresh.derive_model("new", "raw", **row.parameters)
        gain = fresh.confusion("new").mean_dice - fresh.confusion("raw").mean_dice
        assert row.low < gain < row.high


def test_one_scene_is_cross_validated_in_squares():
    truth, prob = oracles.simulate_tiles(np.random.default_rng(3), 1, side=256, bias=2)
    data = explorer.open_dataset(truth=truth[0], pred={"raw": prob[0].argmax(axis=0)}, prob=prob[0])
    data.add_feature("height", np.indices((256, 256))[0])
    where = "height >= 40"
    suggestions = data.suggest_corrections(where=where)
    assert "squares cut from 1 tile" in suggestions.attrs["summary"]
    row = suggestions.set_index("method").loc["majority_window_size"]
    data.derive_model("new", **row["parameters"])
    # Every fold chooses the same window here, so the held-out gain equals the in-sample one.
    gain = data.compare("new", "raw", where).differences["mean_dice"]
    assert row["dice_gain"] == pytest.approx(float(gain.value))
    assert row["low"] < gain.low < gain.high < row["high"]


def test_gain_is_not_in_sample():
    """Each of two tiles needs a threshold that harms the other."""
    truth = np.tile(np.array([0, 0, 1, 1], np.uint8), (2, 4, 1))
    scores = np.float32([[0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.9, 0.9]])[:, None].repeat(4, axis=1)
    prob = np.stack([1 - scores, scores], axis=1)
    data = explorer.open_dataset(truth=truth, pred=(scores > 0.5).astype(np.uint8), prob=prob)
    row = data.suggest_corrections().set_index("method").loc["score_threshold"]
    data.derive_model("new", **row["parameters"])
    assert data.confusion("new").mean_dice == pytest.approx(11 / 15)  # from 0.5
    assert row["dice_gain"] == 0


def test_summary_says_when_nothing_helps():
    truth, _ = oracles.simulate_tiles(np.random.default_rng(2), 20)
    suggestions = explorer.open_dataset(truth=truth, pred=truth).suggest_corrections()
    assert not suggestions["significant"].any()
    assert suggestions.attrs["summary"].startswith("No correction helps")
