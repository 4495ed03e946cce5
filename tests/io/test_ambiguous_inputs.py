"""Inputs close to the boundary between two readings, and the option that selects each."""

import numpy as np
import pyogrio.raw
import pytest
import rasterio.warp
from support import formats

from explorer import InputError, open_dataset, save_settings, save_tile

_generator = np.random.default_rng(0)
TRUTH, _noise = _generator.integers(0, 3, (2, 12, 20), np.uint8)
PRED = np.where(_generator.random(TRUTH.shape) < 0.2, _noise, TRUTH)
EXPECTED = formats.count_pairs(TRUTH, PRED, range(3))
BINARY_TRUTH, BINARY_PRED = TRUTH % 2, PRED % 2
BINARY_EXPECTED = formats.count_pairs(BINARY_TRUTH, BINARY_PRED, range(2))


@pytest.fixture
def pair(tmp_path):
    labels = {"truth": TRUTH, "pred": PRED}
    return {role: formats.write_tif(tmp_path / f"{role}.tif", labels[role]) for role in labels}


@pytest.mark.parametrize(
    "colours",
    [
        [[0, 0, 255], [0, 255, 0], [255, 0, 0]],
        [[0, 0, 0], [0, 128, 128], [128, 128, 0]],
        [[0, 0, 0], [0, 100, 0], [100, 0, 0]],
    ],
    ids=["primaries", "pascal_voc", "sum_100"],
)
def test_colour_masks_with_constant_sum_are_colours(tmp_path, colours):
    truth = formats.write_png(tmp_path / "a.png", np.array(colours)[TRUTH])
    data = open_dataset(
        truth=truth, pred=formats.write_png(tmp_path / "b.png", np.array(colours)[PRED])
    )
    assert data.legend.colours == tuple("#" + bytes(colour).hex() for colour in colours)
    assert formats.get_matrix(data) == EXPECTED


def test_0_and_255_against_truth_with_unlabelled_255_needs_an_option():
    truth = np.vstack([BINARY_TRUTH, np.full((1, 20), 255, np.uint8)])
    pred = np.vstack([BINARY_PRED, BINARY_PRED[:1]]) * 255
    with pytest.raises(InputError, match=r"--recode pred:255=1.*--ignore 255"):
        open_dataset(truth=truth, pred=pred)
    data = open_dataset(truth=truth, pred=pred, recode={"pred": {255: 1}})
    assert formats.get_matrix(data) == BINARY_EXPECTED
    data = open_dataset(truth=truth, pred=pred, ignore=[255])
    assert data.model().count_matrix()[:, -1].sum() == BINARY_PRED.sum()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_2_bit_png_matches_8_bit_indices(tmp_path):
    with rasterio.open(tmp_path / "a.png", "w", "PNG", 20, 12, 1, dtype="uint8", nbits=2) as file:
        file.write(TRUTH, 1)
    data = open_dataset(truth=tmp_path / "a.png", pred=formats.write_png(tmp_path / "b.png", PRED))
    assert [row[:3] for row in formats.get_matrix(data)[:3]] == EXPECTED


def test_planes_from_1_with_an_absent_class_need_prob_classes():
    scores = np.eye(4)[PRED].transpose(2, 0, 1) * 0.6 + 0.1
    with pytest.raises(InputError, match="--prob-classes 1,2,3,4, which agrees far better"):
        open_dataset(truth=TRUTH + 1, pred=scores)
    data = open_dataset(truth=TRUTH + 1, pred=scores, prob_classes=[1, 2, 3, 4])
    assert formats.get_matrix(data) == EXPECTED


def test_confidence_band_before_class_band_needs_pred_band(pair):
    formats.write_tif(pair["pred"], np.float32([np.full(PRED.shape, 0.7), PRED]))
    with pytest.raises(InputError, match="--pred-band 2"):
        open_dataset(**pair)
    assert formats.get_matrix(open_dataset(**pair, pred_band=2)) == EXPECTED


def test_single_band_of_logits_needs_pred_type():
    logits = np.where(BINARY_PRED, 1.5, -0.25)
    with pytest.raises(InputError, match="--pred-type scores"):
        open_dataset(truth=BINARY_TRUTH, pred=logits)
    data = open_dataset(truth=BINARY_TRUTH, pred=logits, pred_type="scores")
    assert formats.get_matrix(data) == BINARY_EXPECTED
    np.testing.assert_allclose(
        formats.read_first_tile(data).prob[1], 1 / (1 + np.exp(-logits)), 1e-6
    )


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_column_of_probabilities_with_one_label_an_image(shape):
    probability = np.where(BINARY_PRED, 0.8, 0.3)
    data = open_dataset(truth=BINARY_TRUTH.reshape(shape), pred=probability.reshape(shape))
    assert formats.get_matrix(data) == BINARY_EXPECTED and len(data.tiles) == TRUTH.size


def test_more_score_columns_than_label_names_need_classes():
    names, scores = np.array(["a", "b", "c"]), np.eye(4)[PRED.ravel() + 1]
    with pytest.raises(InputError, match="--classes"):
        open_dataset(truth=names[TRUTH.ravel()], pred=scores)
    data = open_dataset(truth=names[TRUTH.ravel()], pred=scores, classes=["rare", *names])
    assert [row[1:] for row in formats.get_matrix(data)[1:]] == EXPECTED


def test_fourth_byte_band_is_not_alpha_in_masks_or_named_imagery(tmp_path, pair):
    planes = np.stack([BINARY_TRUTH, BINARY_PRED, 1 - BINARY_TRUTH, 1 - BINARY_PRED])
    path = formats.write_tif(tmp_path / "four.tif", planes, photometric="rgb", alpha="yes")
    tile = formats.read_first_tile(open_dataset(**pair, clouds=path))
    np.testing.assert_array_equal(tile.clouds, planes)
    assert not tile.unobserved.any()
    tile = formats.read_first_tile(
        open_dataset(**pair, image=path, bands=["red", "green", "blue", "nir"])
    )
    np.testing.assert_array_equal(tile.spectral[:, 0], planes)


@pytest.mark.parametrize(
    ("values", "nodata", "options", "cloudy", "unobserved"),
    [
        ([0, 1, 0], 0, {"cloud_nodata": "none"}, [0, 1, 0], [0, 0, 0]),
        ([0, 1, 0], 0, {"cloud_nodata": 0}, [0, 1, 0], [1, 0, 1]),
        ([0, 1, 255], None, {"cloud_nodata": 255}, [0, 1, 0], [0, 0, 1]),
        ([0, 1, 255], None, {"cloudy_values": [1, 255]}, [0, 1, 1], [0, 0, 0]),
    ],
)
def test_ambiguous_binary_cloud_mask_needs_an_option(
    tmp_path, pair, values, nodata, options, cloudy, unobserved
):
    clouds = formats.write_tif(tmp_path / "clouds.tif", np.uint8(values)[TRUTH], nodata=nodata)
    with pytest.raises(InputError, match=r"clouds\.tif.*--cloud-nodata"):
        open_dataset(**pair, clouds=clouds).count("cloudy_dates")
    tile = formats.read_first_tile(open_dataset(**pair, clouds=clouds, **options))
    np.testing.assert_array_equal(tile.clouds[0], np.take(cloudy, TRUTH))
    np.testing.assert_array_equal(tile.unobserved[0], np.take(unobserved, TRUTH))


@pytest.mark.parametrize(
    ("dates_by_chip", "expected_dates", "expected_cloudy"),
    [
        (
            {"a": "2020-01 2020-02 2020-03", "b": "2020-01 2020-03"},
            "2020_01 2020_02 2020_03",
            [0, None, 1],
        ),
        ({"a": "20200101 20200106", "b": "20200103 20200108"}, "t1 t2", [0, 1]),
        ({"chip_1": "march april", "chip_2001": "march april"}, "mar apr", [0, 1]),
    ],
    ids=["missing_date", "disjoint_dates", "id_like_a_year"],
)
def test_chips_share_dates_by_name_or_by_order(
    tmp_path, dates_by_chip, expected_dates, expected_cloudy
):
    for chip, dates in dates_by_chip.items():
        formats.write_png(tmp_path / "labels" / f"{chip}.png", TRUTH)
        for index, date in enumerate(dates.split()):
            formats.write_png(
                tmp_path / "clouds" / f"{chip}_{date}.png", np.full_like(TRUTH, index > 0)
            )
    labels = tmp_path / "labels"
    (source,) = open_dataset(truth=labels, pred=labels, clouds=tmp_path / "clouds").sources
    tile = source.open_tile(source.tiles[-1])
    assert source.schema.dates == tuple(expected_dates.split())
    assert np.where(tile.unobserved, None, tile.clouds)[:, 0, 0].tolist() == expected_cloudy


@pytest.mark.parametrize(
    ("names", "columns", "has_chip_predictions", "column_count"),
    [
        (["a", "b"], [0, 0], True, 24),
        (["a", "b"], [0, 0], False, 12),
        (["a_20200101", "b_20210101"], [0, 8], False, 24),
        (["a_20200101", "b_20200101"], [0, 8], False, 20),
    ],
)
def test_repeated_observations_of_the_same_ground_count(
    tmp_path, pair, names, columns, has_chip_predictions, column_count
):
    for name, column in zip(names, columns, strict=True):
        transform = formats.make_transform(formats.WEST + 10 * column)
        formats.write_tif(
            tmp_path / "chips" / f"{name}.tif", TRUTH[:, column : column + 12], transform
        )
    pred = tmp_path / "chips" if has_chip_predictions else pair["truth"]
    confusion = open_dataset(truth=tmp_path / "chips", pred=pred).confusion()
    assert (confusion.accuracy, confusion.counts.sum()) == (1, 12 * column_count)


def test_chips_that_overlap_across_utm_zones_count_once(tmp_path):
    for name, crs, side in (("a", "EPSG:32630", 40), ("b", "EPSG:32631", 20)):
        (x,), (y,) = rasterio.warp.transform("EPSG:4326", crs, [0], [6])
        transform = formats.make_transform(x - 5 * side, y + 5 * side)
        formats.write_tif(tmp_path / f"{name}.tif", np.ones((side, side), np.uint8), transform, crs)
    assert open_dataset(truth=tmp_path, pred=tmp_path).confusion().counts.sum() == 40 * 40


def test_vector_truth_under_overlapping_predictions_counts_once(tmp_path):
    truth = formats.write_vectors(
        tmp_path / "a.gpkg", [formats.make_pixel_box(0, 0, 12, 20)], label=[1]
    )
    for column in (0, 8):
        transform = formats.make_transform(formats.WEST + 10 * column)
        formats.write_tif(
            tmp_path / "pred" / f"{column}.tif", PRED[:, column : column + 12], transform
        )
    matrix = formats.get_matrix(open_dataset(truth=truth, pred=tmp_path / "pred"))
    assert matrix[1] == np.bincount(PRED.ravel()).tolist()


def test_mosaic_of_chips_with_different_palettes(tmp_path, pair):
    colours = [(10, 10, 200), (0, 128, 0), (255, 0, 0)]
    formats.write_tif(pair["truth"], TRUTH, palette=dict(enumerate(colours)))
    for shift, column in enumerate((0, 10)):
        palette = {(code + shift) % 3: colour for code, colour in enumerate(colours)}
        indices, transform = (
            (PRED[:, column : column + 10] + shift) % 3,
            formats.make_transform(formats.WEST + 10 * column),
        )
        formats.write_tif(tmp_path / "chips" / f"{column}.tif", indices, transform, palette=palette)
    inputs = {"truth": pair["truth"], "pred": tmp_path / "chips"}
    with pytest.raises(InputError, match="--pred-type colours"):
        open_dataset(**inputs).confusion()
    assert formats.get_matrix(open_dataset(**inputs, pred_type="colours")) == EXPECTED


def test_esri_attribute_table_names_classes(tmp_path, pair):
    columns = [np.arange(3), np.array(["Water", "Forest", "Crops"], object)]
    pyogrio.raw.write(
        tmp_path / "table.dbf", None, columns, ["Value", "Class_Name"], driver="ESRI Shapefile"
    )
    (tmp_path / "table.dbf").rename(tmp_path / "truth.tif.vat.dbf")
    assert open_dataset(**pair).legend.names == ("Water", "Forest", "Crops")


def test_saved_tiles_ignore_storage_options_of_parent_directory(tmp_path):
    formats.write_text(
        tmp_path / "dataset.toml", 'cloudy_values = [4]\ncloud_nodata = 0\npred_type = "scores"'
    )
    save_tile(tmp_path / "net", "a", gt=TRUTH, pred=PRED, clarity=BINARY_TRUTH[None])
    save_settings(tmp_path / "net", open_dataset(truth=TRUTH, pred=PRED).legend)
    data = open_dataset(tmp_path)
    assert formats.get_matrix(data) == EXPECTED
    assert data.count(where="cloudy_dates == 1") == BINARY_TRUTH.sum()


@pytest.mark.parametrize("text", ["-3", "−3", "(3)", "3-"])
def test_spreadsheet_negative_numbers(tmp_path, text):
    table = formats.write_text(tmp_path / "net.csv", f"label,pred,height\n0,0,{text}\n1,1,5\n")
    assert open_dataset(table).count(where="height == -3") == 1


def test_suggested_recode_includes_the_recoding_in_effect(run_cli, tmp_path, pair):
    shifted = formats.write_tif(tmp_path / "shifted.tif", np.uint8([9, 2, 3])[PRED])
    arguments = ["--truth", pair["truth"], "--pred", pair["pred"], "--pred", shifted, "--json"]
    notes = " ".join(run_cli("metrics", *arguments, "--recode", "shifted:9=1").json["notes"])
    suggestion = notes.partition("--recode ")[2].split()[0]
    models = run_cli("metrics", *arguments, "--recode", suggestion).json["models"]
    assert [model["matrix"] for model in models.values()] == [EXPECTED] * 2


@pytest.mark.parametrize("values", [[322, 480], [2720, 2800]], ids=["pixel_qa", "bqa"])
def test_landsat_collection_1_is_not_read_as_collection_2(values):
    clouds = np.uint16(values)[BINARY_TRUTH]
    with pytest.raises(InputError, match="--cloudy-values"):
        open_dataset(truth=TRUTH, pred=PRED, clouds=clouds, cloud_mask="landsat_qa").count(
            "cloudy_dates"
        )


@pytest.mark.parametrize(
    ("directory", "numbers", "has_ndvi"),
    [
        ("a", [2, 3, 4, 8, 11, 12], True),
        ("a", range(1, 13), False),
        ("S2A_vs_L8", [4, 5, 8], False),
    ],
)
def test_sentinel_2_is_identified_only_by_proof(tmp_path, pair, directory, numbers, has_ndvi):
    tags = {"descriptions": [f"b{number}" for number in numbers]}
    image = formats.write_tif(
        tmp_path / directory / "i.tif", np.stack([TRUTH] * len(numbers)), tags=tags
    )
    assert ("ndvi" in open_dataset(**pair, image=image).features) == has_ndvi


def test_chips_with_a_placeholder_transform_all_count(tmp_path):
    for name, width in (("a", 20), ("b", 15)):
        formats.write_tif(tmp_path / f"{name}.tif", TRUTH[:, :width])
    assert open_dataset(truth=tmp_path, pred=tmp_path).confusion().counts.sum() == 12 * 35
