"""One truth raster under a folder of predicted chips, and scenes cut to a chosen size."""

import pickle

import numpy as np
import pytest
from support import formats

from explorer import InputError, open_dataset
from explorer.analysis.accuracy.data_summary import compute_pixel_coverage

CODES = [0, 1, 2]
TRUTH, PRED = np.random.default_rng(0).integers(0, 3, (2, 40, 60), np.uint8)
CORNERS = [(0, 0), (0, 20), (20, 0), (20, 40)]


def write_chip(path, values, top, left, side=20, **options):
    part = values[..., top : top + side, left : left + side]
    return formats.write_tif(
        path,
        part,
        formats.make_transform(formats.WEST + 10 * left, formats.NORTH - 10 * top),
        **options,
    )


@pytest.fixture
def inputs(tmp_path):
    for index, corner in enumerate(CORNERS):
        write_chip(tmp_path / "unet" / f"chip_{index}_pred.tif", PRED, *corner)
    return {"truth": formats.write_tif(tmp_path / "labels.tif", TRUTH), "pred": tmp_path / "unet"}


def compute_coverage(corners=CORNERS):
    mask = np.zeros(TRUTH.shape, bool)
    for top, left in corners:
        mask[top : top + 20, left : left + 20] = True
    return mask


@pytest.mark.parametrize("tile_size", [None, 16])
def test_truth_beyond_chips_is_outside(inputs, tile_size):
    data, inside = open_dataset(**inputs, tile_size=tile_size), compute_coverage()
    assert formats.get_matrix(data) == formats.count_pairs(TRUTH[inside], PRED[inside], CODES)
    result = compute_pixel_coverage(data.model())
    assert (result.outside, result.unpredicted, result.total) == (800, 0, TRUTH.size)
    copy, tile = pickle.loads(pickle.dumps(data.sources[0])), formats.read_first_tile(data)
    assert np.array_equal(copy.open_tile(tile.name).pred, tile.pred)


def test_overlapping_chips_use_last_valid_value(tmp_path):
    later = np.where(np.arange(60) < 15, 9, (PRED + 1) % 3).astype(np.uint8)
    write_chip(tmp_path / "unet" / "a.tif", PRED, 0, 0, nodata=9)
    write_chip(tmp_path / "unet" / "b.tif", later, 0, 10, nodata=9)
    data = open_dataset(
        truth=formats.write_tif(tmp_path / "labels.tif", TRUTH), pred=tmp_path / "unet"
    )
    merged = np.where(later == 9, PRED, later)
    assert formats.get_matrix(data) == formats.count_pairs(TRUTH[:20, :30], merged[:20, :30], CODES)


def test_finer_chips_of_class_scores(tmp_path):
    scores = (np.arange(3)[:, None, None] == PRED).astype(np.float32).repeat(2, 1).repeat(2, 2)
    for left in (0, 40):
        transform = formats.make_transform(formats.WEST + 10 * left, formats.NORTH, 5)
        formats.write_tif(
            tmp_path / "unet" / f"{left}.tif", scores[:, :40, 2 * left : 2 * left + 40], transform
        )
    data = open_dataset(
        truth=formats.write_tif(tmp_path / "labels.tif", TRUTH), pred=tmp_path / "unet"
    )
    inside = compute_coverage([(0, 0), (0, 40)])
    assert formats.get_matrix(data) == formats.count_pairs(TRUTH[inside], PRED[inside], CODES)
    assert "nearest neighbour" in " ".join(data.notes)


def test_other_roles_are_mosaicked_by_name(inputs, tmp_path):
    bands = {"red": TRUTH + np.uint16(100), "nir": PRED + np.uint16(200)}
    for index, corner in enumerate(CORNERS):
        write_chip(tmp_path / "sure" / f"chip_{index}_conf.tif", PRED / np.float32(2), *corner)
        for band, values in bands.items():
            write_chip(tmp_path / "s2" / f"chip_{index}_{band}.tif", values, *corner)
    data = open_dataset(**inputs, confidence=tmp_path / "sure", image=tmp_path / "s2")
    tile, inside = formats.read_first_tile(data), compute_coverage()
    assert np.array_equal(tile.confidence[inside], PRED[inside] / 2)
    for band, values in zip(tile.schema.bands, tile.spectral[:, 0], strict=True):
        assert np.array_equal(values[inside], bands[band][inside])


def test_corrupt_disjoint_and_changed_chips(inputs):
    damaged = formats.write_text(inputs["pred"] / "chip_0_pred.tif", "x")
    disjoint = formats.write_tif(inputs["pred"] / "far.tif", PRED, formats.make_transform(0, 0))
    data, inside = open_dataset(**inputs), compute_coverage(CORNERS[1:])
    assert formats.get_matrix(data) == formats.count_pairs(TRUTH[inside], PRED[inside], CODES)
    assert all(str(path) in " ".join(data.notes) for path in (damaged, disjoint))
    for index, corner in enumerate(CORNERS):
        write_chip(inputs["pred"] / f"chip_{index}_pred.tif", TRUTH, *corner)
    assert data.confusion().accuracy == 1 and data.confusion().matrix.sum() == 1600


def test_duplicate_extents_and_inconsistent_chips_are_rejected(inputs, tmp_path):
    for model in ("unet", "forest"):
        formats.write_tif(tmp_path / "maps" / f"{model}.tif", PRED)
    with pytest.raises(InputError, match="cover the same ground"):
        open_dataset(truth=inputs["truth"], pred=tmp_path / "maps")
    write_chip(inputs["pred"] / "odd.tif", PRED, 20, 20, nodata=0)
    with pytest.raises(InputError, match=r"odd\.tif and .* cannot be chips of one map"):
        open_dataset(**inputs)


def test_tile_size_from_keyword_option_and_config(run_cli, tmp_path):
    paths = [
        formats.write_tif(tmp_path / f"{name}.tif", item)
        for name, item in (("a", TRUTH), ("b", PRED))
    ]
    inputs, expected = (
        ("--truth", paths[0], "--pred", paths[1]),
        formats.count_pairs(TRUTH, PRED, CODES),
    )

    def tiles(*options):
        result = run_cli("metrics", *inputs, "--json", *options).json["models"]["b"]
        assert result["matrix"] == expected
        return result["tiles"]

    assert [tiles(), tiles("--tile-size", 20), tiles("--tile-size", 56), tiles()] == [1, 6, 1, 1]
    formats.write_text(tmp_path / "dataset.toml", "tile_size = 30")
    assert tiles() == 4
    data = open_dataset(truth=TRUTH, pred=PRED, tile_size=20)
    assert data.tiles[-1] == "tile_r1c2" and formats.get_matrix(data) == expected
    assert np.array_equal(data.mask("tile_r1c2", where="correct"), (TRUTH == PRED)[20:, 40:])
    result = run_cli("metrics", *inputs, "--tile-size", 0)
    assert (
        result.exit_code == 2 and "'tile_size' must be greater than or equal to 16" in result.stderr
    )
