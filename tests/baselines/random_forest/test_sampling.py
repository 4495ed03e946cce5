import numpy as np

from explorer.baselines.random_forest.sampling import ReservoirSample, select_lowest_keys


def test_reservoir_retains_lowest_keys_and_rare_classes_in_any_order():
    rng = np.random.default_rng(0)
    keys, training_mask = rng.random((9, 4000)), rng.random((9, 4000)) < 0.7
    labels = rng.choice(3, keys.shape, p=[0.7, 0.299, 0.001])
    rare_keys = np.sort(keys[training_mask & (labels == 2)])[:5]
    expected = np.union1d(np.sort(keys[training_mask])[:500], rare_keys)
    for order in (range(9), range(8, -1, -1)):
        sample = ReservoirSample(500)
        for tile in order:
            sample.add_candidates(tile, training_mask[tile], keys[tile], labels[tile])
        np.testing.assert_array_equal(sample.records["key"], expected)
        records_by_tile = sample.group_by_tile()
        assert list(records_by_tile) == list(range(9))
        for tile, records in records_by_tile.items():
            np.testing.assert_array_equal(records["label"], labels[tile, records["pixel"]])


def test_select_lowest_keys_per_segment():
    selected_mask = select_lowest_keys(
        np.array([5, 1, 5, 5, 1]), np.array([0.9, 0.8, 0.1, 0.5, 0.7]), 2
    )
    assert selected_mask.tolist() == [False, True, True, True, True]
