import numpy as np
import pytest
from support import formats

from explorer import open_dataset
from explorer.analysis.accuracy.data_summary import (
    PixelCoverage,
    compute_class_distribution,
    compute_pixel_coverage,
    detect_class_code_mismatch,
)

TRUTH = np.repeat([0, 1, 2], [50, 30, 20]).reshape(10, 10)


def test_coverage_counts_partition_pixels(tmp_path):
    formats.write_tif(tmp_path / "t/a.tif", np.uint8([[1, 1, 255, 1, 1, 255]]))
    formats.write_tif(tmp_path / "p/a.tif", np.uint8([[1, 255, 1]]))
    formats.write_tif(tmp_path / "t/b.tif", np.full((2, 5), 2.0**40))
    formats.write_tif(tmp_path / "p/b.tif", TRUTH)
    formats.write_tif(tmp_path / "t/c.tif", TRUTH)
    formats.write_text(tmp_path / "t/d.tif", "damaged")
    engine = open_dataset(truth=tmp_path / "t", pred=tmp_path / "p").model()
    coverage = compute_pixel_coverage(engine)
    assert coverage == PixelCoverage(
        predicted=1, unpredicted=1, ignored=2, outside=2, skipped=110, unreadable_tile_count=1
    )
    assert coverage.total == 116


def test_coverage_includes_skipped_native_tiles(tmp_path):
    formats.write_npz(tmp_path / "a.npz", gt=TRUTH, pred=TRUTH)
    formats.write_npz(tmp_path / "b.npz", gt=TRUTH[:2])
    assert compute_pixel_coverage(open_dataset(tmp_path).model()) == PixelCoverage(
        predicted=100, unpredicted=0, ignored=0, outside=0, skipped=20, unreadable_tile_count=0
    )


def test_class_distribution_counts_pixels_and_tiles():
    truth = np.stack([TRUTH, TRUTH * 0])
    engine = open_dataset(truth=truth, pred=truth.clip(0, 1)).model()
    distribution = compute_class_distribution(engine)
    assert distribution.truth.tolist() == [150, 30, 20]
    assert distribution.pred.tolist() == [150, 50, 0]
    assert distribution.tile_counts.tolist() == [2, 1, 1]


@pytest.mark.parametrize(
    ("pred", "message"),
    [
        (TRUTH + 1, "pred:1=0,2=1,3=2"),
        (2 - TRUTH, "pred:0=2,2=0"),
        (np.where(TRUTH == 2, 7, TRUTH), "Only the predictions have 7, and only the truth has 2"),
    ],
)
def test_code_mismatch_is_detected(pred, message):
    assert message in detect_class_code_mismatch(open_dataset(truth=TRUTH, pred=pred).model())


@pytest.mark.parametrize("pred", [TRUTH, TRUTH * 0, TRUTH.clip(0, 1), TRUTH.T, TRUTH * 0 - 1])
def test_low_accuracy_is_not_reported_as_code_mismatch(pred):
    assert detect_class_code_mismatch(open_dataset(truth=TRUTH, pred=pred).model()) is None
