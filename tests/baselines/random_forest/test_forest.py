import warnings
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from explorer.baselines.random_forest.forest import Forest, fit_forest, suppress_parallel_warnings
from explorer.core.errors import InputError
from explorer.core.threads import map_in_threads


@pytest.fixture(scope="module")
def training_data():
    rng = np.random.default_rng(0)
    # Neighbouring float32 values, so that a threshold rounded the wrong way is detected.
    rows = 1 + rng.integers(40, size=(5003, 5)).astype(np.float32) * np.finfo(np.float32).eps * 3
    labels = np.where(rows[:, 0] > rows[:, 1], 8, rng.choice([-2, 3], len(rows)))
    rows[:, :3][rng.random((len(rows), 3)) < 0.2] = np.nan
    return rows, labels


@pytest.fixture(scope="module")
def forest(training_data):
    return fit_forest(*training_data, tree_count=3, seed=0)[0]


def test_saved_forest_matches_scikit_learn(training_data, tmp_path):
    rows, labels = training_data
    estimator = RandomForestClassifier(7, min_samples_leaf=2, random_state=0).fit(rows, labels)
    Forest.from_estimator(estimator).save(tmp_path / "forest.npz")
    loaded = Forest.load(tmp_path / "forest.npz", 5)
    for query_rows in (rows, rows[:, ::-1], rows[:1]):
        np.testing.assert_allclose(
            loaded.predict_proba(query_rows), estimator.predict_proba(query_rows), atol=1e-6
        )
    assert loaded.classes.tolist() == [-2, 3, 8]


def test_out_of_bag_accuracy_is_chance_on_random_labels():
    rng = np.random.default_rng(0)
    rows, labels = rng.random((1000, 4), np.float32), rng.integers(2, size=1000)
    forest, out_of_bag_mask = fit_forest(rows, labels, tree_count=20, seed=0)
    assert (forest.predict_proba(rows).argmax(axis=1) == labels).mean() > 0.7
    assert (forest.predict_proba(rows, out_of_bag_mask).argmax(axis=1) == labels).mean() < 0.56


@pytest.mark.parametrize(
    "corrupt_arrays",
    [
        lambda forest: {"children": forest.children * np.uint32(0)},
        lambda forest: {"children": forest.children + np.uint32(1)},
        lambda forest: {"children": np.r_[np.uint32([[1, 0, 1]]), forest.children[1:]]},
        lambda forest: {"feature": forest.feature + np.uint32(5)},
        lambda forest: {"votes": forest.votes[:-1]},
        lambda forest: {"threshold": forest.threshold[:-1]},
        lambda forest: {"roots": forest.roots.astype(float)},
        lambda forest: {"roots": forest.roots.astype(object)},
    ],
)
def test_invalid_or_pickled_arrays_are_rejected(forest, tmp_path, corrupt_arrays):
    replace(forest, **corrupt_arrays(forest)).save(tmp_path / "forest.npz")
    with pytest.raises(InputError, match=r"forest\.npz: is damaged"):
        Forest.load(tmp_path / "forest.npz", 5)


def test_threaded_fitting_preserves_warning_filters(training_data, recwarn):
    rows, labels = (array[:200] for array in training_data)
    before = list(warnings.filters)
    with suppress_parallel_warnings():
        warnings.warn("unrelated warning", stacklevel=1)
        list(map_in_threads(lambda seed: fit_forest(rows, labels, 20, seed), range(20)))
    assert warnings.filters == before
    assert [str(warning.message) for warning in recwarn] == ["unrelated warning"]


def test_newer_or_truncated_file_is_rejected(forest, tmp_path):
    path = tmp_path / "forest.npz"
    np.savez(path, version=2)
    with pytest.raises(InputError, match="format version 2"):
        Forest.load(path, 5)
    forest.save(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="is damaged"):
        Forest.load(path, 5)
