"""Queries on a feature with `wide_integers` agree with int64 arithmetic up to 2**53."""

import operator
from dataclasses import replace

import numpy as np
import pytest
from support.oracle import write_tiles

import explorer
from explorer.core.feature import Feature
from explorer.index import shard

TILE_COUNT, TILE_SHAPE = 6, (40, 36)
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class ParcelCase:
    """A dataset whose feature `parcel` has the values in `range(base, base + span)`, or NaN."""

    def __init__(self, directory, base, span):
        self.base, self.span = base, span
        self.dataset = explorer.open_dataset(write_tiles(directory, TILE_COUNT, shape=TILE_SHAPE))
        self.engine, tiles = self.dataset.model(), self.dataset.tiles
        rng = np.random.default_rng(0)
        self.ids = base + rng.integers(0, span, (TILE_COUNT, *TILE_SHAPE))
        values = np.where(rng.random(self.ids.shape) < 0.05, np.nan, self.ids)
        values[2] = np.nan
        rasters = dict(zip(tiles, values, strict=True)) | {tiles[2]: None}
        self.truth = np.array([np.load(directory / f"{tile}.npz")["gt"] for tile in tiles])
        self.has_value = (self.truth >= 0) & ~np.isnan(values)
        self.feature = Feature(
            "parcel", "Parcel", "Layers", lambda tile: rasters[tile.name], wide_integers=True
        )
        self.engine.registry.add_features(self.feature)

    def count(self, mask):
        return np.sum(mask & self.has_value)


@pytest.fixture(params=[(20240301, 10), (-(2**40), 300), (2**53 - 9, 10), (2**53 - 299, 300)])
def case(request, tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "_MIN_SHARD_PIXELS", 2000)
    return ParcelCase(tmp_path / "model", *request.param)


def test_comparisons_and_masks_are_exact(case):
    for symbol, compare in COMPARISONS.items():
        for value in (case.base, case.base + 3, case.base + case.span - 1):
            where, expected = f"parcel {symbol} {value}", compare(case.ids, value)
            assert case.dataset.count(where=where) == case.count(expected), where
            masks = case.engine.build_masks(case.dataset.tiles, where)
            np.testing.assert_array_equal(masks, expected & case.has_value)


def test_membership_is_exact(case):
    values = [case.base + offset for offset in (1, 2, 5, 9)]
    is_member = np.isin(case.ids, values)
    assert case.dataset.count(where=f"parcel in {values}") == case.count(is_member)
    where = f"parcel not in {values} and truth == 1"
    assert case.dataset.count(where=where) == case.count(~is_member & (case.truth == 1))


def test_bins_and_their_clauses_are_exact(case):
    axis, counts = case.engine.get_axis("parcel"), case.dataset.count(by="parcel").values
    assert axis.discrete == (case.span == 10) and str(int(axis.values[1])) in axis.labels[1]
    bins = np.digitize(case.ids[case.has_value], np.array(axis.values[1:], np.int64))
    np.testing.assert_array_equal(counts[:-1], np.bincount(bins, minlength=axis.bin_count))
    assert counts[-1] == np.sum((case.truth >= 0) & ~case.has_value)
    for index in range(axis.bin_count):
        assert case.engine.count([], str(axis.create_clause(index, index))) == counts[index]
    assert case.engine.prefix_sums.hit_count > 0


def test_explicit_bins_are_exact(case):
    edges = [case.base + offset for offset in (0, 1, 2, 7)]
    counts = case.dataset.count(by=["parcel", "truth"], bins={"parcel": edges})
    is_selected = (case.ids == case.base + 1) & (case.truth == 2)
    assert counts.sel(parcel=case.base + 1, truth=2) == case.count(is_selected)


def test_rows_are_exact(case):
    rows = case.engine.sample_rows(["parcel"], f"parcel > {case.base + 4}", per_class=10**6)
    assert len(rows["parcel"]) == case.count(case.ids > case.base + 4)
    expected = case.ids[rows["tile"], rows["row"], rows["col"]]
    np.testing.assert_array_equal(rows["parcel"].astype(np.int64), expected)


def test_density_is_exact(case):
    assert case.engine.get_extent("parcel") == (case.base, case.base + case.span - 1)
    x_range = (case.base + 1, case.base + 5)
    counts = case.engine.count_density("parcel", "truth", x_range, (0, 3), width=4, height=1)
    expected = [case.count(case.ids == case.base + offset) for offset in range(1, 6)]
    assert counts.tolist() == [[*expected[:3], expected[3] + expected[4]]]


def test_float32_column_is_not_reused_for_wide_integers(case):
    where, expected = f"parcel == {case.base + 3}", case.count(case.ids == case.base + 3)
    case.engine.registry.add_features(replace(case.feature, wide_integers=False))
    assert case.engine.count([], where) > expected
    case.engine.registry.add_features(case.feature)
    assert case.engine.count([], where) == expected
