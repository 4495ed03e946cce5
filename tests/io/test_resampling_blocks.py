"""A scene of one tile or few is resampled in squares, and keeps its tiles."""

from dataclasses import replace

import numpy as np
import pytest
from support import formats

from explorer import open_dataset
from explorer.analysis.spatial.blocks import _blocks_cache, get_resampling_blocks
from explorer.stats.variance_inflation import VarianceInflation

SIDE, SQUARE = 400, 80
_generator = np.random.default_rng(0)
TRUTH = _generator.integers(0, 3, (SIDE // 8,) * 2, np.uint8).repeat(8, 0).repeat(8, 1)
SLOPE = _generator.random((SIDE // 16,) * 2).repeat(16, 0).repeat(16, 1)
PRED = np.where(_generator.random(TRUTH.shape) < np.where(SLOPE > 0.7, 0.5, 0.1), 0, TRUTH)
PROB = np.where(np.arange(3)[:, None, None] == PRED, 0.6, 0.2)


def to_tiles(values):
    parts = values.reshape(*values.shape[:-2], -1, SQUARE, SIDE // SQUARE, SQUARE)
    parts = np.moveaxis(parts, (-4, -2), (0, 1))
    return parts.reshape(-1, *parts.shape[2:])


@pytest.fixture(scope="module")
def datasets():
    """The scene whole, and cut by hand into the same squares, with the same neighbours."""
    scene, tiles = [
        open_dataset(
            truth=split(TRUTH),
            pred={"a": split(PRED), "b": split(PRED.T)},
            prob={"a": split(PROB)},
            layers={"slope": split(SLOPE)},
        )
        for split in (np.asarray, to_tiles)
    ]
    positions = [("", x, y) for y, x in np.ndindex(5, 5)]
    neighbours = VarianceInflation.from_positions(positions, np.ones(25), np.eye(25))
    for model in map(tiles.model, "ab"):
        _blocks_cache[model] = replace(get_resampling_blocks(model), variance_inflation=neighbours)
    return scene, tiles


def test_resampling_blocks_do_not_split_tile(datasets):
    data = datasets[0]
    assert data.tiles == ["tile"] and data.mask("tile", "a").shape == TRUTH.shape
    assert get_resampling_blocks(data.model("a")).description == "25 squares cut from 1 tile"


@pytest.mark.parametrize("where", [None, "slope > 0.3"])
def test_intervals_are_those_of_tiles_of_that_size(datasets, where):
    scene, tiles = (data.confusion("a", where).scores().drop(columns="name") for data in datasets)
    assert np.isfinite(scene.to_numpy()).all()
    np.testing.assert_allclose(scene, tiles)


def test_reports_match_those_of_equal_tiles(datasets):
    for report in (lambda data: data.accuracy("a"), lambda data: data.compare("a", "b")):
        scene, tiles = ([table.rows for table in report(data).build_tables()] for data in datasets)
        assert scene == tiles
    assert "too few" not in str(datasets[0].edges("a").build_tables()[0])


def test_errors_in_patches_larger_than_a_square_widen_the_interval():
    def compute_interval_width(order):
        rates = np.linspace(0.05, 0.4, 25)[order].reshape(5, 5).repeat(SQUARE, 0).repeat(SQUARE, 1)
        is_error = np.random.default_rng(0).random(TRUTH.shape) < rates
        low, high = (
            open_dataset(truth=TRUTH, pred=(TRUTH + is_error) % 3)
            .confusion()
            .get_interval_bounds("accuracy")
        )
        return high - low

    assert compute_interval_width(np.arange(25)) > 2 * compute_interval_width(
        np.arange(25) * 13 % 25
    )


def test_tiles_of_one_array_are_neighbours():
    split = open_dataset(truth=TRUTH, pred=PRED, tile_size=70).model()
    assert get_resampling_blocks(split).description == "9 spatial blocks of up to 2 × 2 tiles"
    assert get_resampling_blocks(split).variance_inflation.adjacent_pairs.shape == (2, 60)
    chips = open_dataset(truth=to_tiles(TRUTH), pred=to_tiles(PRED)).model()
    assert (
        get_resampling_blocks(chips).description,
        get_resampling_blocks(chips).variance_inflation,
    ) == ("25 tiles", None)


def test_injected_error_cause_is_significant(datasets):
    result = datasets[0].findings("a", features=["slope"])
    assert set(result.truth[result.significant]) == {1, 2}


def test_no_polygon_is_split(tmp_path):
    boxes = [
        formats.make_pixel_box(r, c, r + 90, c + 170)
        for r in (0, 100, 200)
        for c in range(0, 1200, 200)
    ]
    truth = formats.write_vectors(tmp_path / "plots.gpkg", boxes, label=np.arange(len(boxes)) % 3)
    data = open_dataset(truth=truth, pred=formats.write_tif(tmp_path / "map.tif", np.tile(PRED, 3)))
    edges = {"polygon_id": np.arange(len(boxes) + 1) + 0.5}
    counts = data.count(["polygon_id", "resampling_block"], bins=edges).values
    assert len(data.tiles) == 3 and ((counts > 0).sum(axis=1) == 1).all()
    assert np.isfinite(data.confusion().get_interval_bounds("accuracy")).all()


def test_groups_tiny_scenes_and_a_missing_cache_get_no_squares(tmp_path, monkeypatch):
    def has_intervals(**options):
        confusion = open_dataset(**{"truth": TRUTH, "pred": PRED} | options).confusion()
        return np.isfinite(confusion.get_interval_bounds("accuracy")).all()

    assert has_intervals() and not has_intervals(groups={"north": ["tile"]})
    assert not has_intervals(truth=TRUTH[:150, :150], pred=PRED[:150, :150])
    monkeypatch.setenv("LCEXPLORE_CACHE", str(formats.write_text(tmp_path / "file", "x")))
    assert not has_intervals()
