"""The table of models, the regression gate and its command."""

import json

import numpy as np
import pytest
from sklearn import metrics
from support.native_datasets import open_models, write_models

import explorer

TILE_COUNT, CODES = 30, [0, 1, 2]


@pytest.fixture(scope="module")
def labels():
    """`epoch_10` loses a third of class 2, and `epoch_2` is as accurate as `epoch_1`."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=(TILE_COUNT, 16, 16))
    names = ("epoch_1", "epoch_10", "epoch_2")
    predictions = {name: (truth + (rng.random(truth.shape) < 0.1)) % 3 for name in names}
    predictions["epoch_10"][(truth == 2) & (rng.random(truth.shape) < 1 / 3)] = 0
    return truth, predictions


@pytest.fixture(scope="module")
def directory(labels, tmp_path_factory):
    truth, predictions = labels
    models = {name: list(zip(truth, pred, strict=True)) for name, pred in predictions.items()}
    return write_models(tmp_path_factory.mktemp("checkpoints"), **models)


@pytest.fixture(scope="module")
def data(directory):
    return explorer.open_dataset(directory, classes=["Other", "Palm", "Mining"])


def compute_dice(truth, pred):
    return metrics.f1_score(truth.ravel(), pred.ravel(), labels=CODES, average=None)


def test_to_dict_matches_sklearn(data, labels):
    truth, pred = labels[0], labels[1]["epoch_10"]
    scores = data.confusion("epoch_10").to_dict()
    assert len(scores) == 3 + 4 * len(CODES) and {*map(type, scores.values())} == {float}
    assert scores["accuracy"] == pytest.approx((truth == pred).mean())
    assert scores["dice/Mining"] == pytest.approx(compute_dice(truth, pred)[2])


def test_table_is_in_natural_order_and_matches_paired_comparison(data, labels):
    table = data.score_models()
    assert table.models == ("epoch_1", "epoch_2", "epoch_10") and table.baseline == "epoch_1"
    expected = [compute_dice(labels[0], labels[1][name]) for name in table.models]
    np.testing.assert_allclose(table.estimates.value, expected)
    paired = data.compare("epoch_10", "epoch_1", "tile != 't0' and truth >= 0").differences[
        "recall"
    ]
    scoped = data.score_models("recall", "tile != 't0'").differences[2]
    np.testing.assert_allclose([scoped.low, scoped.high], [paired.low, paired.high])
    assert table.verdicts.tolist() == [[0, 0, 0], [0, 0, 0], [-1, 0, -1]]
    assert table.scores().loc[("epoch_10", 2), "dice"] == pytest.approx(expected[2][2])
    assert "lower than in epoch_1 for Other (epoch_10), Mining (epoch_10)" in repr(table)
    assert json.dumps(table.as_json(), allow_nan=False)


@pytest.mark.parametrize("has_other_truth", [False, True])
def test_table_uses_only_common_samples(labels, tmp_path, has_other_truth):
    truth, (old, new, _) = labels[0], labels[1].values()
    new_tiles = {f"t{i}": (truth[i], new[i]) for i in range(1 + (not has_other_truth), TILE_COUNT)}
    if has_other_truth:
        new_tiles["t1"] = (truth[1] + 1) % 3, new[1]
    data = open_models(tmp_path, old=list(zip(truth, old, strict=True)), new=new_tiles)
    table = data.score_models(baseline="old")
    expected = [compute_dice(truth[2:], pred[2:]) for pred in (new, old)]
    np.testing.assert_allclose(table.estimates.value, expected)
    assert sum(note.startswith("Left out") for note in table.notes) == 1 + has_other_truth


def test_class_change_feature_matches_numpy(data, labels):
    truth, new, old = labels[0], labels[1]["epoch_10"], labels[1]["epoch_1"]
    counts = data.count("class_2_versus_epoch_1", "epoch_10").values.tolist()
    lost, gained = (old == 2) & (new != 2), (old != 2) & (new == 2)
    masks = lost & (truth == 2), gained & (truth == 2), gained & (truth != 2), lost & (truth != 2)
    assert counts == [(~lost & ~gained).sum(), *map(np.sum, masks)]


@pytest.mark.parametrize(
    ("model", "options", "expected_results"),
    [
        ("epoch_10", {}, ["regression", "ok", "regression"]),
        ("epoch_10", {"metric": "recall"}, ["ok", "ok", "regression"]),
        ("epoch_10", {"tolerance": 0.3}, ["ok", "ok", "ok"]),
        ("epoch_10", {"classes": "Palm"}, ["ok"]),
        ("epoch_10", {"classes": ["2", 1]}, ["ok", "regression"]),
        ("epoch_2", {"tolerance": 0}, ["ok", "ok", "ok"]),
    ],
)
def test_regression_must_be_significant_and_exceed_tolerance(
    data, model, options, expected_results
):
    check = data.check_regression(model, baseline="epoch_1", **options)
    assert check.scores()["result"].replace("not significant", "ok").tolist() == expected_results
    assert check.passed is bool(check) is ("regression" not in expected_results)


def test_untestable_drop_is_inconclusive(labels, tmp_path):
    truth = labels[0].copy()
    truth[0, 0] = 3
    old, new = ([(tile, tile.clip(max=code)) for tile in truth] for code in (3, 2))
    data = open_models(tmp_path, old=old, new=new)
    for metric in ("recall", "precision"):
        check = data.check_regression("new", baseline="old", metric=metric)
        assert (check.status, check.results[3]) == ("inconclusive", "inconclusive")
    assert data.check_regression("old", baseline="new").passed


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_text"),
    [
        (("--model", "epoch_2"), 0, "PASSED"),
        (("--class", "1"), 0, "PASSED"),
        ((), 1, "REGRESSION"),
        (("--where", "tile == 't0'"), 2, "INCONCLUSIVE"),
        (("--baseline", "epoch_3"), 2, "Unknown baseline 'epoch_3'"),
        (("--baseline", "epoch_10"), 2, "a baseline other than the model"),
        (("--metric", "f2"), 2, "Unknown per-class metric"),
        (("--class", "Water"), 2, "Unknown class"),
        (("--tolerance", "nan"), 2, "Invalid tolerance"),
    ],
)
def test_check_exit_code(run_cli, directory, arguments, exit_code, expected_text):
    result = run_cli("check", directory, "--model", "epoch_10", "--baseline", "epoch_1", *arguments)
    assert result.exit_code == exit_code and expected_text in result.stdout + result.stderr


def test_check_prints_json_on_failure(run_cli, directory):
    result = run_cli("check", directory, "--model", "epoch_10", "--baseline", "epoch_1", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"]) == (1, False)
    assert report["scores"]["regression"] == [True, False, True]
