import json

import numpy as np
import pytest
from sklearn import metrics
from support.oracle import compute_expected_matrix, make_random_tile, read_pixels, write_tiles

import explorer
from explorer.features.spectral import compute_band_or_index

CODES = (0, 1, 2, 3)


@pytest.mark.parametrize("name", ["flanders-s2", "slovenia-s2", "north-carolina-landsat"])
def test_real_datasets_match_expected_metrics(shared_data_directory, run_cli, name):
    expected = json.loads((shared_data_directory / name / "expected_metrics.json").read_text())
    data = explorer.open_dataset(shared_data_directory / name / "data")
    printed_models = run_cli("metrics", shared_data_directory / name / "data", "--json").json[
        "models"
    ]
    assert data.models == list(printed_models) == ["logistic_regression", "random_forest"]
    assert data.legend.names == tuple(map(str, expected["labels"]))
    for model, actual in printed_models.items():
        expected_scores = expected[model]
        assert (actual["matrix"], actual["ignored"]) == (
            expected_scores["confusion"],
            expected_scores["ignored"],
        )
        for score in ("accuracy", "dice", "iou"):
            assert actual[score] == pytest.approx(expected_scores[score])
        for dates, stratum in expected_scores.get("by_cloudy_dates", {}).items():
            counts = data.count(by="correct", model=model, where=f"cloudy_dates == {dates}")
            assert (counts.sum(), counts[1]) == (stratum["pixels"], stratum["correct"])


def test_scores_agree_with_scikit_learn(tmp_path):
    directory = write_tiles(tmp_path / "model")
    pixels = read_pixels(directory)
    truth, pred = (pixels[name][pixels["cloudy_dates"] > 1] for name in ("truth", "pred"))
    table = explorer.open_dataset(directory).confusion(where="cloudy_dates > 1").scores()
    oracles = {"dice": metrics.f1_score, "iou": metrics.jaccard_score}
    oracles |= {"recall": metrics.recall_score, "precision": metrics.precision_score}
    for name, oracle in oracles.items():
        np.testing.assert_allclose(table[name], oracle(truth, pred, average=None))


def test_outcome_filter_leaves_biased_scores_undefined(tmp_path):
    data = explorer.open_dataset(write_tiles(tmp_path / "model"))
    one_class = data.confusion(where="truth == 2")
    assert one_class.scores().loc[2, "recall"] == data.confusion().scores().loc[2, "recall"]
    assert one_class.scores()[["dice", "iou", "precision"]].isna().all(axis=None)
    assert np.isnan(one_class.mean_dice) and "truth == 2" in one_class.undefined
    assert np.isnan(data.confusion(where="not correct").accuracy)


def test_unpredicted_entry_requires_unpredicted_pixels(tmp_path):
    write_tiles(tmp_path / "complete")
    write_tiles(tmp_path / "partial", unpredicted=True)
    data = explorer.open_dataset(tmp_path)
    assert data.confusion("complete").counts["pred"].values.tolist() == [*CODES]
    assert data.confusion("partial", "correct").counts["pred"].values.tolist() == [
        *CODES,
        "unpredicted",
    ]
    assert data.count(model="partial", where="pred == 'unpredicted'") == np.sum(
        read_pixels(tmp_path / "partial")["pred"] < 0
    )


def test_models_with_different_tiles_or_truth_are_reported_and_scored_separately(tmp_path):
    write_tiles(tmp_path / "a", 4)
    write_tiles(tmp_path / "b", 3)
    np.savez(tmp_path / "b" / "tile_001.npz", **make_random_tile(np.random.default_rng(9)))
    data = explorer.open_dataset(tmp_path)
    missing, differing = data.notes
    assert "missing from b" in missing and "tile_003" in missing
    assert "truth differs" in differing and "tile_001" in differing
    for model in "ab":
        np.testing.assert_array_equal(
            data.confusion(model).counts,
            compute_expected_matrix(read_pixels(tmp_path / model), CODES),
        )


def test_west_african_preset_requires_matching_schema(demo, tmp_path):
    assert demo.legend.names == ("Everything else", "Oil palm", "Rubber", "Mining")
    assert any("West African" in note for note in demo.notes)
    assert demo.count(model="unet", where="truth == 'Mining'") == demo.count(
        model="unet", where="truth == 3"
    )
    assert explorer.open_dataset(write_tiles(tmp_path / "small")).legend.names == (
        "0",
        "1",
        "2",
        "3",
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.confusion(), "forest, unet"),
        (lambda data: data.confusion("unit"), "Nearest: unet"),
        (lambda data: data.confusion("unet", "cloud_fracton > 0"), "Nearest: cloud_fraction"),
        (lambda data: data.confusion("unet", "truth == 'Minning'"), "Nearest: Mining"),
        (lambda data: data.confusion("unet", "truth == 9"), "Unknown class 9"),
        (lambda data: data.mask("tile_1", "unet"), "Nearest: tile_00"),
        (lambda data: data.density("ndvi", "red", "unet", x_range=(1, 0)), "ascending range"),
        (lambda data: data.density("ndvi", "red", "unet", width=10**6, height=10**6), "limit"),
    ],
)
def test_invalid_argument_error_suggests_alternatives(demo, call, message):
    with pytest.raises(explorer.InputError, match=message):
        call(demo)


def test_custom_feature_can_be_queried_and_replaced(tmp_path):
    directory = write_tiles(tmp_path / "model")
    data, pixels = explorer.open_dataset(directory), read_pixels(directory)
    data.add_feature("gap", lambda nir, red: nir - red)
    data.add_feature("early", lambda tile: tile.clouds[:2].sum(axis=0))
    assert data.count(where="gap > 0.1") == np.sum(pixels["nir"] - pixels["red"] > 0.1)
    early = pixels["cloudy_jan"].astype(int) + pixels["cloudy_feb"]
    np.testing.assert_array_equal(data.count(by="early"), np.bincount(early))
    assert data.density("gap", "early").sum() == np.sum(~np.isnan(pixels["red"]))
    data.add_feature("gap", lambda nir, red: red - nir)
    assert data.count(where="gap > 0.1") == np.sum(pixels["red"] - pixels["nir"] > 0.1)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda tile: 1 / 0, "ZeroDivisionError"), (lambda tile: np.zeros(3), "shape")],
)
def test_custom_feature_error_names_the_tile(tmp_path, function, message):
    data = explorer.open_dataset(write_tiles(tmp_path / "model"))
    data.add_feature("broken", function)
    with pytest.raises(explorer.InputError, match=message) as error:
        data.count(by="broken")
    assert "tile_000" in str(error.value)


def test_mutating_a_result_does_not_affect_later_results(tmp_path):
    data = explorer.open_dataset(write_tiles(tmp_path / "model"))
    first = data.count(by="truth")
    total = int(first.sum())
    first *= 0
    first.attrs["modified"] = True
    assert data.count(by="truth").sum() == total and not data.count(by="truth").attrs


def test_fully_ignored_tile_has_no_evaluated_pixels(tmp_path):
    directory = write_tiles(tmp_path / "model", 1)
    np.savez(
        directory / "ignored.npz",
        **make_random_tile(np.random.default_rng(0)) | {"gt": np.full((24, 20), -1)},
    )
    data = explorer.open_dataset(directory)
    assert data.count(by="tile", where="red > -1").sel(tile="ignored") == 0
    assert not data.mask("ignored").any()


def test_in_place_mutation_does_not_affect_other_features(tmp_path):
    def overwrite_band(tile):
        compute_band_or_index(tile, "nir")[:] = 0
        return tile.truth

    directory = write_tiles(tmp_path / "model")
    data = explorer.open_dataset(directory)
    data.add_feature("mutating", overwrite_band)
    data.index(["mutating", "ndvi"])
    assert explorer.open_dataset(directory).count(where="ndvi > 0") == np.sum(
        read_pixels(directory)["ndvi"] > 0
    )


def test_feature_that_reads_predictions_is_focus(tmp_path):
    data = explorer.open_dataset(write_tiles(tmp_path / "model"))
    data.add_feature("is_correct", lambda tile: tile.pred == tile.truth)
    assert np.isnan(data.confusion(where="is_correct").mean_dice)


@pytest.mark.parametrize("count", [3, 60])
def test_open_dataset_detects_changed_predictions(tmp_path, count):
    directory = write_tiles(tmp_path / "model", count, shape=(8, 8))
    data = explorer.open_dataset(directory)
    data.confusion()
    for tiles, seed in ((count, 1), (count + 1, 1)):
        write_tiles(directory, tiles, seed, shape=(8, 8))
        np.testing.assert_array_equal(
            data.confusion().counts, compute_expected_matrix(read_pixels(directory), CODES)
        )
