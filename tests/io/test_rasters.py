"""Label rasters: nodata, scores, limits and alignment."""

import struct
import zlib

import numpy as np
import pytest
import rasterio
from rasterio.warp import calculate_default_transform, reproject
from support import formats

from explorer import InputError, open_dataset
from explorer.analysis.accuracy.data_summary import compute_pixel_coverage
from explorer.io.pairing import alignment

LABELS = np.array([[0, 1, 2], [2, 1, 0]], np.uint8)


@pytest.fixture
def pair(tmp_path):
    return {role: formats.write_tif(tmp_path / f"{role}.tif", LABELS) for role in ("truth", "pred")}


def fill_bands(*values, dtype=np.uint16):
    return np.array(values, dtype)[:, None, None] * np.ones(LABELS.shape, dtype)


def has_note(data, words):
    return any(words in note for note in data.notes)


def test_nodata_masks_and_float_labels(tmp_path):
    truth = formats.write_tif(
        tmp_path / "a.tif",
        np.float32([[1, 2, np.nan, 9, 1, 1]]),
        nodata=9,
        mask=[[1, 1, 1, 1, 0, 1]],
    )
    pred = formats.write_tif(tmp_path / "b.tif", np.uint8([[1, 0, 1, 1, 1, 2]]), nodata=0)
    data = open_dataset(truth=truth, pred=pred)
    assert data.model().count_matrix().tolist() == [[1, 1, 0], [0, 0, 1]]
    assert data.model().schema.pixel_size == 10
    replaced = open_dataset(truth=truth, pred=pred, ignore=[])
    assert (
        replaced.legend.codes == (0, 1, 2, 9)
        and compute_pixel_coverage(replaced.model()).unpredicted == 0
    )


def test_colormap_sets_class_colours(tmp_path, pair):
    formats.write_tif(pair["truth"], LABELS, palette={0: (1, 2, 3), 1: (255, 0, 0), 2: (0, 0, 255)})
    assert open_dataset(**pair).legend.colours == ("#010203", "#ff0000", "#0000ff")


def test_extra_label_bands_are_features(pair):
    formats.write_tif(
        pair["truth"], np.stack([LABELS, LABELS + 50]), tags={"descriptions": ("class", "Votes")}
    )
    data = open_dataset(**pair)
    assert formats.get_matrix(data, where="votes > 51") == [[0, 0, 0], [0, 0, 0], [0, 0, 2]]
    assert open_dataset(**pair, truth_band=2).legend.codes[-3:] == (50, 51, 52)


@pytest.mark.parametrize("kind", ["one-hot", "probabilities", "percent", "logits"])
def test_class_scores_as_predictions(pair, kind):
    one_hot = np.arange(3)[:, None, None] == LABELS
    scores, confidence = {
        "one-hot": (one_hot.astype(np.uint8), 1),
        "probabilities": (np.where(one_hot, 0.8, 0.1), 0.8),
        "percent": (np.where(one_hot, 80, 10).astype(np.uint8), 0.8),
        "logits": (np.where(one_hot, np.log(8) - 3, -3), 0.8),
    }[kind]
    formats.write_tif(pair["pred"], scores)
    data = open_dataset(**pair)
    assert data.confusion().accuracy == 1
    np.testing.assert_allclose(formats.read_first_tile(data).confidence, confidence, rtol=1e-5)


def test_merged_classes_add_their_probabilities(tmp_path, pair):
    prob = formats.write_tif(tmp_path / "p.tif", fill_bands(0.4, 0.35, 0.25, dtype=np.float32))
    merge = {"recode": {"all": {2: 1}}, "prob": prob}
    tile = formats.read_first_tile(open_dataset(**pair, **merge, prob_classes=[0, 1, 2]))
    np.testing.assert_allclose(tile.prob[:, 0, 0], [0.4, 0.6])
    undeclared = open_dataset(**pair, **merge)
    assert formats.read_first_tile(undeclared).prob is None and has_note(undeclared, "prob_classes")


@pytest.mark.parametrize(
    ("values", "cause"),
    [(np.linspace(0, 1, 900), "continuous raster"), (np.arange(900), "limit is 255 classes")],
)
def test_continuous_raster_is_rejected_as_labels(tmp_path, values, cause):
    path = formats.write_tif(tmp_path / "elevation.tif", values.reshape(30, 30))
    with pytest.raises(InputError, match=f"elevation.tif.*{cause}"):
        open_dataset(truth=path, pred=path)


def test_class_limit_is_supported(tmp_path):
    path = formats.write_tif(tmp_path / "a.tif", np.arange(255, dtype=np.uint8).reshape(15, 17))
    assert formats.get_matrix(open_dataset(truth=path, pred=path)) == np.eye(255).tolist()


def test_oversized_input_is_rejected_from_header(tmp_path, pair):
    huge = tmp_path / "huge.tif"
    shape = {"width": 300_000, "height": 300_000, "count": 1, "dtype": "uint8"}
    blocks = {"tiled": True, "blockxsize": 8192, "blockysize": 8192, "sparse_ok": True}
    rasterio.open(
        huge, "w", transform=formats.make_transform(), bigtiff="yes", **shape, **blocks
    ).close()
    with pytest.raises(InputError, match=r"huge.tif.*past the limit"):
        open_dataset(truth=huge, pred=huge)
    content = bytearray(formats.write_png(tmp_path / "a.png", LABELS).read_bytes())
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=r"a.png.*past the limit"):
        open_dataset(truth=tmp_path / "a.png", pred=pair["pred"])
    with pytest.raises(InputError, match="513 bands"):
        open_dataset(**pair, image=formats.write_tif(tmp_path / "i.tif", fill_bands(*range(513))))


@pytest.mark.parametrize("max_cells", [1 << 25, 4000])
def test_tiled_warp_matches_gdal_warp_of_whole_map(tmp_path, monkeypatch, max_cells):
    monkeypatch.setattr(alignment, "_MAX_CELLS", max_cells)
    generator = np.random.default_rng(1)
    truth = generator.integers(1, 4, (20, 1100)).astype(np.uint8)
    bounds = (formats.WEST + 500, formats.NORTH - 200, formats.WEST + 9000, formats.NORTH)
    degrees, width, height = calculate_default_transform(formats.UTM, "EPSG:4326", 600, 14, *bounds)
    pred = generator.integers(1, 5, (height, width)).astype(np.uint8)
    warped = np.zeros_like(truth)
    reproject(
        pred,
        warped,
        degrees,
        src_crs="EPSG:4326",
        dst_transform=formats.make_transform(),
        dst_crs=formats.UTM,
    )
    data = open_dataset(
        truth=formats.write_tif(tmp_path / "a.tif", truth),
        pred=formats.write_tif(tmp_path / "b.tif", pred, degrees, "EPSG:4326", nodata=4),
    )
    result = compute_pixel_coverage(data.model())
    # Rows that are warped in pieces are approximated a little differently.
    tolerance = 0 if max_cells > truth.size else 30
    np.testing.assert_allclose(
        formats.get_matrix(data), formats.count_pairs(truth, warped, [1, 2, 3]), atol=tolerance
    )
    expected = [(warped == 0).sum(), (warped == 4).sum()]
    np.testing.assert_allclose([result.outside, result.unpredicted], expected, atol=tolerance)
    assert data.tiles == ["a_r0c0", "a_r0c1"] and has_note(data, "nearest neighbour")


def test_coarse_and_south_up_rasters_are_aligned(tmp_path, pair):
    south_up = rasterio.Affine(10, 0, formats.WEST, 0, 10, formats.NORTH - 20)
    formats.write_tif(pair["pred"], LABELS[::-1], south_up)
    coarse = formats.write_tif(
        tmp_path / "Height above sea.tif",
        np.int16([[100, -1]]),
        formats.make_transform(size=20),
        nodata=-1,
    )
    data = open_dataset(**pair, layers=[coarse])
    assert data.confusion().accuracy == 1
    heights = data.model().tile_reader.read_feature_values("truth", "height_above_sea")
    np.testing.assert_array_equal(heights, [[100, 100, np.nan]] * 2)


@pytest.mark.parametrize(
    "profile", [{"transform": formats.make_transform(west=0)}, {"crs": "EPSG:32629"}]
)
def test_rasters_that_do_not_overlap_are_rejected(pair, profile):
    formats.write_tif(pair["pred"], LABELS, **profile)
    with pytest.raises(InputError, match="does not overlap"):
        open_dataset(**pair)


def test_single_prediction_covers_many_truth_chips(tmp_path):
    for index in range(2):
        formats.write_tif(
            tmp_path / "chips" / f"c{index}.tif",
            LABELS + index,
            formats.make_transform(formats.WEST + 30 * index),
        )
    mosaic = formats.write_tif(tmp_path / "mosaic.tif", np.hstack([LABELS, LABELS + 1]))
    result = open_dataset(truth=tmp_path / "chips", pred=mosaic).confusion()
    assert (result.accuracy, result.counts.sum()) == (1, 12)
