import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.boundary_oracle import make_random_labels
from support.native_datasets import open_models, read_labelled_pixels

import explorer
from explorer.analysis.improvement.label_errors import find_label_errors
from explorer.features.agreement import get_model_suffixes


def assert_comparison_matches_sklearn(comparison, truth, first, second):
    codes = list(comparison.legend.codes)
    for name, pred in ((comparison.first, first), (comparison.second, second)):
        expected = metrics.confusion_matrix(truth, pred, labels=[*codes, -1])[:-1]
        np.testing.assert_array_equal(comparison.matrices[name], expected)
    dice = [
        metrics.f1_score(truth, pred, labels=codes, average=None, zero_division=np.nan)
        for pred in (first, second)
    ]
    np.testing.assert_allclose(comparison.differences["dice"].value, dice[0] - dice[1], atol=1e-12)
    first_correct, second_correct = first == truth, second == truth
    expected = {
        "both_right": (first_correct & second_correct).sum(),
        "fixed": (first_correct & ~second_correct).sum(),
        "broken": (~first_correct & second_correct).sum(),
        "both_wrong": (~first_correct & ~second_correct).sum(),
    }
    assert {name: counts.sum() for name, counts in comparison.outcomes.items()} == expected
    content = json.loads(json.dumps(comparison.as_json(), allow_nan=False))
    assert {name: sum(counts) for name, counts in content["outcomes"].items()} == expected


def make_model_pair(count=6, class_count=3):
    """Return the tiles of two models. The second's predictions are shifted by two rows."""
    tiles = [make_random_labels(seed, class_count) for seed in range(count)]
    return tiles, [(truth, np.roll(pred, 2, axis=0)) for truth, pred in tiles]


def test_real_tiles_match_sklearn(shared_data_directory):
    directory = shared_data_directory / "slovenia-s2" / "data"
    names = ("random_forest", "logistic_regression")
    comparison = explorer.open_dataset(directory).compare(*names)
    predictions = [read_labelled_pixels(directory / name, "pred") for name in names]
    assert_comparison_matches_sklearn(
        comparison, read_labelled_pixels(directory / names[0], "gt"), *predictions
    )


def test_images_are_matched_by_name(shared_data_directory, tmp_path):
    directory = shared_data_directory / "eurosat" / "predictions"
    first, second = (pd.read_csv(path).iloc[:, :3] for path in sorted(directory.glob("*.csv")))
    second = second.iloc[100:].sample(frac=1, random_state=0)
    relabelled = second.index[second["label"] == "River"][:2]
    second.loc[relabelled, "label"] = "Forest"
    first.to_csv(tmp_path / "a.csv", index=False)
    second.to_csv(tmp_path / "b.csv", index=False)
    data = explorer.open_dataset(tmp_path)
    comparison = data.compare("a", "b")
    merged = first.merge(second, on=["path", "label"])
    code_by_name = dict(zip(data.legend.names, data.legend.codes, strict=True))
    assert_comparison_matches_sklearn(
        comparison,
        *(merged[name].map(code_by_name).to_numpy() for name in ("label", "pred_x", "pred_y")),
    )
    assert "100 images of a that b lacks" in repr(comparison)
    assert "2 images where the truth differs" in repr(comparison)
    is_suspect = (merged["pred_x"] == merged["pred_y"]) & (merged["pred_x"] != merged["label"])
    assert len(find_label_errors(data.model("a")).regions) == is_suspect.sum() > 0


@pytest.mark.parametrize("class_count", [2, 50])
def test_outcome_selections_match_pixel_masks(tmp_path, class_count):
    first_tiles, second_tiles = make_model_pair(class_count=class_count)
    data = open_models(tmp_path, **{"new one": first_tiles, "U-Net <2>": second_tiles})
    comparison = data.compare("new one", "U-Net <2>")
    predictions = [
        read_labelled_pixels(tmp_path / name, "pred") for name in ("new one", "U-Net <2>")
    ]
    assert_comparison_matches_sklearn(
        comparison, read_labelled_pixels(tmp_path / "new one", "gt"), *predictions
    )
    assert comparison.selections["fixed"] == "versus_U_Net_2 == 'fixed'"
    (truth, pred), other = first_tiles[0], second_tiles[0][1]
    mask = data.mask("t0", model="new one", where=comparison.selections["fixed"])
    np.testing.assert_array_equal(mask, (truth >= 0) & (pred == truth) & (other != truth))
    assert not data.model("new one").get_scope(comparison.selections["fixed"])


def test_colliding_model_suffixes_are_unique():
    suffixes = get_model_suffixes(["a b", "a_b", "a-b", "模型", "2"])
    assert suffixes == {"a_b": "a_b", "a b": "a_b_2", "a-b": "a_b_3", "模型": "model", "2": "2"}


def test_missing_and_conflicting_tiles_are_excluded_and_reported(tmp_path):
    first_tiles, second_tiles = (
        {f"t{index}": tile for index, tile in enumerate(tiles)} for tiles in make_model_pair()
    )
    del first_tiles["t0"], second_tiles["t1"]
    second_tiles["t2"] = (
        np.where(second_tiles["t2"][0] == 3, 0, second_tiles["t2"][0]),
        second_tiles["t2"][1],
    )
    second_tiles["t3"] = tuple(labels[:10] for labels in second_tiles["t3"])
    data = open_models(tmp_path, a=first_tiles, b=second_tiles)
    comparison = data.compare("a", "b")
    truth, first, second = (
        np.concatenate(
            [tiles[name][side][first_tiles[name][0] >= 0] for name in ("t4", "t5")]
        ).clip(-1)
        for tiles, side in ((first_tiles, 0), (first_tiles, 1), (second_tiles, 1))
    )
    assert_comparison_matches_sklearn(comparison, truth, first, second)
    np.testing.assert_array_equal(
        data.compare("b", "a").matrix_difference, -comparison.matrix_difference
    )
    for result in (comparison, data.leaderboard()):
        assert "1 tile of a that b lacks (t1)" in repr(result)
        assert "1 tile of b that a lacks (t0)" in repr(result)
        assert "2 tiles where the truth differs between a and b (t2, t3)" in repr(result)
    assert data.leaderboard().pixel_count == truth.size


def test_model_specific_scope_selects_same_pixels_in_both_models(tmp_path):
    first_tiles, second_tiles = make_model_pair()
    data = open_models(tmp_path, a=first_tiles, b=second_tiles)
    data.add_feature("predicts_zero", lambda tile: tile.pred == 0, focus=False)
    first, second = data.compare("a", "b", "predicts_zero == 1").matrices.values()
    assert first.sum() == first[:, 0].sum() > 0
    assert first.sum(axis=1).tolist() == second.sum(axis=1).tolist()
    assert np.isnan(data.compare("a", "b", "pred == 0").differences["precision"].value).all()


def test_leaderboard_ranks_by_mean_dice_with_paired_gaps(tmp_path):
    aligned, shifted = make_model_pair(count=8)
    perfect = [(truth, truth) for truth, _ in aligned]
    data = open_models(tmp_path, a=shifted, b=perfect, c=aligned, d=perfect)
    leaderboard = data.leaderboard()
    assert leaderboard.models == ("b", "d", "c", "a")
    assert leaderboard.gap.significant.tolist() == [False, False, True, True]
    assert leaderboard.verdicts.tolist() == [0, 0, -1, -1]
    expected = {name: data.confusion(name).mean_dice for name in "abcd"}
    assert leaderboard.scores()["mean_dice"].to_dict() == pytest.approx(expected)
    assert "not shown to be ahead of d" in repr(leaderboard)


def test_verdicts_control_family_wise_error_rate(tmp_path):
    rng = np.random.default_rng(0)
    truths = rng.integers(40, size=(30, 40, 40))

    def simulate_predictions(truth):
        error_rates = rng.uniform(0.1, 0.6, 40)
        return (truth + (rng.random(truth.shape) < error_rates[truth])) % 40

    models = {name: [(truth, simulate_predictions(truth)) for truth in truths] for name in "abcdef"}
    better = [(truth, np.where(truth == 0, 0, pred)) for truth, pred in models["a"]]
    data = open_models(tmp_path, **models, better=better)
    comparisons = [data.compare(*pair) for pair in combinations(models, 2)]
    assert sum("may be chance" in repr(pair) for pair in comparisons) >= 10
    assert sum(pair.scores()["dice_verdict"].any() for pair in comparisons) <= 2
    assert data.compare("a", "better").as_json()["verdicts"]["recall"] == [-1] + [0] * 39


def test_too_few_common_tiles_give_no_verdict(tmp_path):
    first_tiles, second_tiles = make_model_pair(count=1)
    data = open_models(tmp_path, a=first_tiles, b=second_tiles, c={"unshared": first_tiles[0]})
    assert "There is no verdict" in repr(data.compare("a", "b"))
    assert "only 1 effective block" in repr(data.compare("a", "b"))
    for result in (data.compare("a", "c"), data.leaderboard()):
        assert "Every score is undefined" in repr(result)
    assert find_label_errors(data.model("a")).regions.empty
    with pytest.raises(explorer.InputError, match="two different models"):
        data.compare("a", "a")
