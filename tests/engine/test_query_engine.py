"""Every query path agrees with NumPy, and `density` agrees with Datashader."""

import operator

import datashader
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import (
    MONTHS,
    UNPREDICTED,
    compute_expected_matrix,
    compute_tile_features,
    is_inside_polygon,
    read_pixels,
    write_tiles,
)

import explorer
from explorer.engine import execution, kernel
from explorer.index import shard

CODES = (1, 2, 8, 300)
TILE_COUNT = 7
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}

# Multiples of 1/64 coincide exactly with stored values and polygon edges.
numbers = st.integers(-8, 72).map(lambda step: step / 64) | st.floats(-0.5, 1.2).map(
    lambda x: round(x, 3)
)
continuous_features = st.sampled_from(["ndvi", "swir1", "red"])


@st.composite
def clauses(draw):
    """Draw a clause's text, and a function that computes its mask from the pixel columns."""
    kind = draw(
        st.sampled_from(
            [
                "class",
                "pairs",
                "correct",
                "tile",
                "cloud",
                "compare",
                "between",
                "membership",
                "polygon",
            ]
        )
    )
    if kind == "class":
        name = draw(st.sampled_from(["truth", "pred"]))
        codes, negated = (
            draw(st.lists(st.sampled_from(CODES), min_size=1, max_size=3)),
            draw(st.booleans()),
        )
        return (
            f"{name} {'not ' * negated}in {codes}",
            lambda pixels: np.isin(pixels[name], codes) != negated,
        )
    if kind == "pairs":
        pairs = draw(st.lists(st.tuples(*[st.sampled_from(CODES)] * 2), min_size=1, max_size=3))
        return f"(truth, pred) in {pairs}", lambda pixels: np.any(
            [(pixels["truth"] == truth) & (pixels["pred"] == pred) for truth, pred in pairs], axis=0
        )
    if kind == "correct":
        is_correct = draw(st.booleans())
        return (
            "correct" if is_correct else "not correct",
            lambda pixels: pixels["correct"] == is_correct,
        )
    if kind == "tile":
        names = [
            f"tile_{tile_index:03d}"
            for tile_index in draw(st.sets(st.integers(0, TILE_COUNT - 1), min_size=1))
        ]
        return f"tile in {names}", lambda pixels: np.isin(pixels["tile"], names)
    if kind == "membership":
        name, values = draw(continuous_features), draw(st.lists(numbers, min_size=1, max_size=3))
        return (
            f"{name} not in {values}",
            lambda pixels: ~np.isin(pixels[name], np.float32(values)) & ~np.isnan(pixels[name]),
        )
    if kind == "between":
        name, low, high = draw(continuous_features), draw(numbers), draw(numbers)
        return (
            f"{low} <= {name} < {high}",
            lambda pixels: (low <= pixels[name]) & (pixels[name] < high),
        )
    if kind == "polygon":
        vertices = draw(st.lists(st.tuples(numbers, numbers), min_size=3, max_size=9))
        return f"inside((red, swir1), {vertices})", lambda pixels: is_inside_polygon(
            pixels["red"], pixels["swir1"], vertices
        )
    symbol = draw(st.sampled_from(list(COMPARISONS)))
    name, value = draw(continuous_features), draw(numbers)
    if kind == "cloud":
        name, value = draw(
            st.tuples(st.just("cloudy_dates"), st.integers(0, 7))
            | st.tuples(st.just("cloud_fraction"), st.integers(0, 7).map(lambda count: count / 7))
        )
    return f"{name} {symbol} {value}", lambda pixels: COMPARISONS[symbol](pixels[name], value)


selections = st.lists(clauses(), max_size=3)


def format_selection(selection):
    return " and ".join(text for text, _ in selection)


def compute_expected_mask(selection, pixels):
    return np.all(
        [pixels["valid"], *(compute_mask(pixels) for _, compute_mask in selection)], axis=0
    )


@pytest.fixture(scope="module", params=[7, 14], ids=["cloud patterns", "cloud columns"])
def case(request, tmp_path_factory):
    """Yield a small dataset that uses several shards and threads, its pixels and its directory."""
    directory = tmp_path_factory.mktemp("oracle") / "model"
    write_tiles(
        directory, TILE_COUNT, shape=(52, 60), codes=CODES, dates=request.param, unpredicted=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shard, "_MIN_SHARD_PIXELS", 6000)
        patch.setattr(execution, "_MIN_PIXELS_FOR_THREADS", 0)
        patch.setattr(execution, "_MIN_RUNS_FOR_THREADS", 0)
        yield explorer.open_dataset(directory), read_pixels(directory), directory


@given(
    selections,
    st.lists(
        st.sampled_from(["truth", "pred", "correct", "tile", "cloudy_dates", "ndvi"]),
        max_size=3,
        unique=True,
    ),
)
@settings(max_examples=150)
def test_count_matches_numpy(case, selection, by):
    dataset, pixels, _ = case
    counts = dataset.count(by=by, where=format_selection(selection))
    mask, indices = compute_expected_mask(selection, pixels), []
    for name in by:
        values = pixels[name][mask]
        labels = [
            UNPREDICTED if label == "unpredicted" else label
            for label in counts[name].values.tolist()
        ]
        if name == "ndvi":
            bins = np.digitize(values, np.float32(labels[1:-1]))
            indices.append(np.where(np.isnan(values), len(labels) - 1, bins))
        else:
            indices.append(pd.Index(labels).get_indexer(values))
    expected = np.zeros(counts.shape, np.int64)
    np.add.at(expected, tuple(indices), 1 if by else mask.sum())
    assert counts.dims == tuple(by) and counts.dtype == np.int64
    np.testing.assert_array_equal(counts, expected)


@given(selections, st.integers(0, TILE_COUNT - 1))
@settings(max_examples=60)
def test_mask_matches_numpy(case, selection, tile_index):
    dataset, _, directory = case
    name = f"tile_{tile_index:03d}"
    expected = compute_expected_mask(selection, compute_tile_features(directory / f"{name}.npz"))
    np.testing.assert_array_equal(dataset.mask(name, where=format_selection(selection)), expected)


@given(selections, numbers, numbers, st.sampled_from([0.1, 0.5, 1, 1.7]), st.integers(1, 70))
@settings(max_examples=60)
def test_density_matches_datashader(case, selection, left, bottom, span, width):
    dataset, pixels, _ = case
    ranges = {"x_range": (left, left + span), "y_range": (bottom, bottom + span)}
    actual = dataset.density(
        "red", "swir1", where=format_selection(selection), width=width, height=32, **ranges
    )
    points = pd.DataFrame({name: pixels[name] for name in ("red", "swir1")})[
        compute_expected_mask(selection, pixels)
    ]
    expected = datashader.Canvas(width, 32, **ranges).points(points, "red", "swir1")
    np.testing.assert_array_equal(actual, expected)
    assert actual.dims == expected.dims
    np.testing.assert_allclose(actual["red"], expected["red"], atol=1e-12)


@given(selections)
@settings(max_examples=30)
def test_rows_match_numpy(case, selection):
    dataset, pixels, _ = case
    chunks = list(dataset.model().iter_rows(["truth", "swir1"], format_selection(selection)))
    actual = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    order = np.lexsort([actual["col"], actual["row"], actual["tile"]])
    mask = compute_expected_mask(selection, pixels)
    for name in ("truth", "swir1"):
        np.testing.assert_array_equal(actual[name][order], pixels[name][mask])


def test_sample_rows_is_systematic_within_each_class(case):
    dataset, pixels, _ = case
    sample = dataset.model().sample_rows(["truth"], None, per_class=100)
    for code in CODES:
        total = np.sum(pixels["truth"] == code)
        assert np.sum(sample["truth"] == code) == len(range(0, total, -(-total // 100)))
    assert len(set(zip(sample["tile"], sample["row"], sample["col"], strict=True))) == len(
        sample["row"]
    )


@pytest.mark.parametrize("name", ["cloudy_dates", "swir1"])
def test_moving_brush_uses_prefix_sums(case, name):
    dataset, pixels, _ = case
    engine = dataset.model()
    axis, initial_hit_count = engine.get_axis(name), engine.prefix_sums.hit_count
    for first in range(1, 6):
        low, high = axis.values[first], axis.values[first + 2]
        counts = dataset.confusion(where=f"{low} <= {name} < {high} and red > 0.3").matrix
        mask = (low <= pixels[name]) & (pixels[name] < high) & (pixels["red"] > 0.3)
        np.testing.assert_array_equal(counts[:, :-1], compute_expected_matrix(pixels, CODES, mask))
    assert engine.prefix_sums.hit_count - initial_hit_count == 4


def test_brush_that_splits_a_bin_bypasses_prefix_sums(case):
    dataset, pixels, _ = case
    engine = dataset.model()
    for low in (*engine.get_axis("red").values[3:6], 0.4137):
        initial_hit_count = engine.prefix_sums.hit_count
        assert dataset.count(where=f"red >= {low}") == np.sum(pixels["red"] >= low)
    assert engine.prefix_sums.hit_count == initial_hit_count


def test_repeated_cell_selections_use_prefix_sums(case):
    dataset, pixels, _ = case
    initial_hit_count = dataset.model().prefix_sums.hit_count
    for truth in CODES:
        for pred in CODES:
            counts = dataset.count(
                by="cloudy_dates", where=f"truth == {truth} and pred == {pred} and red < 0.9"
            )
            mask = (pixels["truth"] == truth) & (pixels["pred"] == pred) & (pixels["red"] < 0.9)
            np.testing.assert_array_equal(
                counts, np.bincount(pixels["cloudy_dates"][mask], minlength=len(counts))
            )
    assert dataset.model().prefix_sums.hit_count > initial_hit_count


def test_counts_of_one_selection_share_one_scan(case, monkeypatch):
    dataset, pixels, _ = case
    scans, scan_cells = [], kernel.scan_cells
    engine = dataset.model()
    where, mask = "red > 0.3172 and truth != 2", (pixels["red"] > 0.3172) & (pixels["truth"] != 2)
    assert engine.count([], where) == mask.sum()
    monkeypatch.setattr(kernel, "scan_cells", lambda *args: scans.append(scan_cells(*args)))
    for name in ("tile", "correct"):
        _, indices = np.unique(pixels[name], return_inverse=True)
        np.testing.assert_array_equal(engine.count([name], where), np.bincount(indices[mask]))
    assert scans == []


@pytest.mark.parametrize("by", ["cloudy_dates", f"cloudy_{MONTHS[0]}"])
@pytest.mark.parametrize("name", ["cloudy_dates", f"cloudy_{MONTHS[1]}"])
def test_merged_runs_keep_dates_distinct(tmp_path, by, name):
    directory = write_tiles(tmp_path / "model", 2)
    engine, pixels = explorer.open_dataset(directory).model(), read_pixels(directory)
    for where, mask in {"": True, " and red > 0.3": pixels["red"] > 0.3}.items():
        counts = engine.count([by], f"{name} == 1{where}")
        expected = np.bincount(pixels[by][mask & (pixels[name] == 1)], minlength=len(counts))
        np.testing.assert_array_equal(counts, expected)


def test_create_clause_selects_exactly_its_bins(case):
    engine = case[0].model()
    for name in ("cloud_fraction", "ndvi"):
        axis, counts = engine.get_axis(name), engine.count([name])
        last_bin = axis.bin_count - 1
        for first, last in (
            (0, 0),
            (0, 2),
            (1, 1),
            (2, 4),
            (3, last_bin),
            (last_bin, last_bin),
            (0, last_bin),
        ):
            assert (
                engine.count([], str(axis.create_clause(first, last)))
                == counts[first : last + 1].sum()
            )
