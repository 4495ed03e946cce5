import numpy as np
import pytest

import explorer


@pytest.mark.parametrize(
    ("months", "expected_length"),
    [("0001111", 2), ("1000001", 1), ("1110110", 3), ("1111111", 5), ("0000000", 0)],
)
def test_cloud_run_does_not_cross_gap_or_wrap(open_single_tile, months, expected_length):
    clarity = np.array([np.full((4, 4), int(flag)) for flag in months])
    assert (
        open_single_tile(clarity=clarity).count(where=f"longest_cloud_run == {expected_length}")
        == 16
    )


@pytest.mark.parametrize("cloudy_count", range(8))
def test_cloud_threshold_is_independent_of_float_precision(open_single_tile, cloudy_count):
    dataset = open_single_tile(
        clarity=np.array([np.full((4, 4), date < cloudy_count) for date in range(7)])
    )
    for threshold in (cloudy_count / 7, float(np.float32(cloudy_count / 7)), f"{cloudy_count}/7"):
        assert dataset.count(where=f"cloud_fraction >= {threshold}") == 16
        assert dataset.count(where=f"cloud_fraction > {threshold}") == 0


def test_cloud_feature_without_masks_raises(open_single_tile):
    with pytest.raises(explorer.InputError, match="no cloud masks"):
        open_single_tile(clarity=None).count(by="cloud_fraction")
