import numpy as np
import pytest
from support.boundary_oracle import make_random_labels
from support.native_datasets import open_models

from explorer.analysis.spatial.shift import estimate_shift


@pytest.mark.parametrize(
    ("count", "down", "right", "expected_text"),
    [
        (8, 2, -1, "displaced 2 pixels down and 1 pixel left"),
        (8, 0, 0, "No constant shift"),
        (2, 0, 1, "No verdict on a shift (only 1.9 effective blocks"),
    ],
)
def test_constant_shift_is_detected(tmp_path, count, down, right, expected_text):
    truths = [make_random_labels(seed)[0] for seed in range(count)]
    tiles = [(truth, np.roll(truth.clip(0), (down, right), (0, 1))) for truth in truths]
    report = estimate_shift(open_models(tmp_path, a=tiles).model())
    assert (report.down, report.right) == (down, right)
    assert report.significant == expected_text.startswith("displaced")
    assert expected_text in repr(report)


def test_inconsistent_shifts_are_not_significant(tmp_path):
    offsets = [(2, 0), (-2, 0), (0, 2), (0, -2)] * 3
    truths = [make_random_labels(seed)[0].clip(0) for seed in range(len(offsets))]
    tiles = [
        (truth, np.roll(truth, offset, (0, 1)))
        for truth, offset in zip(truths, offsets, strict=True)
    ]
    assert not estimate_shift(open_models(tmp_path, a=tiles).model()).significant
