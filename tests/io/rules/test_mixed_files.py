"""One file that is encoded unlike the others gives the right result or an error, in any order."""

import numpy as np
import pytest
from rasterio import Affine
from support import input_files as files
from support.input_files import (
    DATASET_SHAPE,
    OUTLIER_INDEX,
    TILE_SHAPE,
    assert_feature_equal,
    change_working_directory,  # noqa: F401
    check_input_error,
    count_cells,
    fill_tile,
    generate_labels,
    get_cells,
    write_inputs,
)

from explorer import open_dataset

TRUTH, PRED = generate_labels([0, 1], DATASET_SHAPE)
PROBABILITIES = files.generate_probabilities(PRED, [0, 1])[:, 1]
each_position = pytest.mark.parametrize("index", [0, OUTLIER_INDEX])


def replace_tile(stack, index, tile):
    return [tile if position == index else values for position, values in enumerate(stack)]


def write_mixed(container, index, role, usual, outlier):
    """Write `usual` for `role`, except that the tile at `index` comes from `outlier`."""
    stacks = {"truth": TRUTH, "pred": PRED, role: replace_tile(usual, index, outlier[index])}
    return write_inputs(container, **stacks)


@each_position
@pytest.mark.parametrize("role", ["truth", "pred"])
@pytest.mark.parametrize(
    ("container", "usual", "outlier"), [("png", 255, 1), ("tif", 1, 255), ("npz", 255, 1)]
)
def test_foreground_stored_as_both_1_and_255_is_an_error(container, usual, outlier, role, index):
    labels = TRUTH if role == "truth" else PRED
    inputs = write_mixed(container, index, role, labels * usual, labels * outlier)
    with check_input_error(f"chip{index:02}", "--recode all:255=1", "--ignore 255"):
        open_dataset(**inputs).confusion()
    assert get_cells(open_dataset(**inputs, recode={"all": {255: 1}})) == count_cells(TRUTH, PRED)
    stored = np.array(replace_tile(labels * usual, index, labels[index] * outlier))
    validity = {"is_labelled" if role == "truth" else "is_predicted": stored != 255}
    assert get_cells(open_dataset(**inputs, ignore=255)) == count_cells(TRUTH, PRED, **validity)


@each_position
def test_background_stored_as_both_0_and_minus_1_is_an_error(index):
    inputs = write_mixed("npy", index, "truth", TRUTH.astype("int8") * 2 - 1, TRUTH)
    with check_input_error(f"chip{index:02}", "--recode all:-1=0", "--ignore -1"):
        open_dataset(**inputs).confusion()
    assert get_cells(open_dataset(**inputs, recode={"all": {-1: 0}})) == count_cells(TRUTH, PRED)


@pytest.mark.parametrize("container", ["png", "array"])
@pytest.mark.parametrize("case", ["background_predicted", "nodata_on_both_sides", "beside_1"])
def test_255_is_ignored_in_tiles_that_hold_only_0_and_255(container, case):
    truth, pred = np.zeros((2, *DATASET_SHAPE), "uint8")
    truth[:, :3], pred[:, :3] = 255, {"background_predicted": 0, "beside_1": 1}.get(case, 255)
    truth[OUTLIER_INDEX], pred[OUTLIER_INDEX] = TRUTH[0], PRED[0]
    if case == "beside_1":
        truth[OUTLIER_INDEX, 0] = 255
    data = open_dataset(**write_inputs(container, truth=truth, pred=pred))
    assert get_cells(data) == count_cells(truth, pred, truth != 255, pred != 255)


@each_position
@pytest.mark.parametrize(
    ("container", "mask_type", "values"),
    [("tif", "scl", [4, 9]), ("npy", "scl", [4, 9]), ("tif", "landsat_qa", [21824, 22280])],
)
def test_binary_cloud_mask_among_product_masks_is_an_error(container, mask_type, values, index):
    masks = np.array(values, "uint16")[PRED]
    inputs = write_mixed(container, index, "clouds", masks, PRED) | {"cloud_mask": mask_type}
    with check_input_error(rf"chip{index:02}.*chip\d\d", "--cloud-nodata 1"):
        open_dataset(**inputs).count(by="cloudy_dates")
    expected = replace_tile(PRED, index, np.full(TILE_SHAPE, np.nan))
    assert_feature_equal(open_dataset(**inputs, cloud_nodata=1), "cloudy_dates", expected)


def test_scl_tile_of_nodata_and_a_defective_pixel_is_not_observed():
    outlier = np.zeros_like(PRED)
    outlier[:, 0, 0] = 1
    inputs = write_mixed("tif", OUTLIER_INDEX, "clouds", PRED * 5 + 4, outlier)
    data = open_dataset(**inputs, cloud_mask="scl")
    expected = np.array(replace_tile(PRED, OUTLIER_INDEX, np.full(TILE_SHAPE, np.nan)))
    assert files.count_selected(data, "cloudy_dates == 0") == np.sum(expected == 0)


REFLECTANCE = np.broadcast_to(fill_tile([[0.2, 0.3], [0.5, 0.4]], "f4"), (24, 2, *TILE_SHAPE))
IMAGERY = {
    "fractions": REFLECTANCE,
    "integers": np.rint(REFLECTANCE * 10_000).astype("uint16"),
    "whole_floats": np.rint(REFLECTANCE * 10_000),
    "bytes": (REFLECTANCE * 255).astype("uint8"),
}


@each_position
@pytest.mark.parametrize(
    ("container", "usual", "outlier"),
    [
        ("tif", "integers", "fractions"),
        ("tif", "fractions", "integers"),
        ("npy", "fractions", "whole_floats"),
        ("tif", "integers", "bytes"),
    ],
)
def test_imagery_on_two_scales_is_an_error(container, usual, outlier, index):
    inputs = write_mixed(container, index, "image", IMAGERY[usual], IMAGERY[outlier])
    for _ in range(2):  # the second time, some tiles are cached
        with check_input_error(f"chip{index:02}", r"chip\d\d.*chip\d\d", "one scale"):
            open_dataset(**inputs, bands=["red", "nir"]).count(where="nir > 0")


@each_position
def test_float_imagery_on_the_scale_of_the_integers_is_read(index):
    inputs = write_mixed("tif", index, "image", IMAGERY["integers"], IMAGERY["whole_floats"])
    data = open_dataset(**inputs, bands=["red", "nir"], scale=1e-4)
    assert_feature_equal(data, "nir", REFLECTANCE[:, 1])


def test_dates_on_two_scales_need_a_scale_for_each():
    files.write_raster("image/2021-03-01.tif", IMAGERY["integers"][0])
    files.write_raster("image/2021-04-01.tif", IMAGERY["fractions"][0])
    with check_input_error("2021-03-01", "2021-04-01", "--scale"):
        files.open_tile(image="image", bands=["red", "nir"]).count(where="nir > 0")
    scale = {"2021-03-01": 1e-4, "2021-04-01": 1}
    data = files.open_tile(image="image", bands=["red", "nir"], scale=scale)
    assert_feature_equal(data, "nir", REFLECTANCE[0, 1])


@each_position
@pytest.mark.parametrize(
    ("usual", "outlier", "dtype"),
    [(100, 255, "uint8"), (255, 100, "uint8"), (10_000, 255, "uint16"), (100, 1, "float32")],
)
def test_one_band_of_scores_on_two_scales_is_an_error(usual, outlier, dtype, index):
    stacks = [(PROBABILITIES * (scale - 0.001)).astype(dtype) for scale in (usual, outlier)]
    inputs = write_mixed("tif", index, "pred", *stacks) | {"pred_type": "scores"}
    with check_input_error(f"chip{index:02}", r"chip\d\d.*chip\d\d", "one scale"):
        open_dataset(**inputs).confusion()
    scale, stored = max(usual, outlier), np.array(replace_tile(stacks[0], index, stacks[1][index]))
    data = open_dataset(**inputs, score_scale=scale)
    assert get_cells(data) == count_cells(TRUTH, stored > scale / 2)


def test_tile_of_low_scores_keeps_the_scale_of_the_others():
    scores = (PROBABILITIES * 255).astype("uint8")
    scores[OUTLIER_INDEX] = fill_tile(range(95))
    data = open_dataset(**write_inputs("png", truth=TRUTH, pred=scores), pred_type="scores")
    assert get_cells(data) == count_cells(TRUTH, scores > 127)


@each_position
def test_cloud_percentages_among_bytes_are_an_error(index):
    usual, outlier = (np.broadcast_to(fill_tile(range(n, 0, -1)), PRED.shape) for n in (255, 100))
    inputs = write_mixed("tif", index, "clouds", usual, outlier) | {"cloud_mask": "probability"}
    with check_input_error(f"chip{index:02}", "--cloud-scale 255"):
        open_dataset(**inputs).count(by="cloudy_dates")
    expected = np.array(replace_tile(usual, index, outlier[index])) >= 128
    assert_feature_equal(open_dataset(**inputs, cloud_scale=255), "cloudy_dates", expected)


@each_position
@pytest.mark.parametrize("role", ["pred", "prob"])
@pytest.mark.parametrize("is_outlier_logits", [True, False])
def test_one_band_of_logits_beside_probabilities_is_an_error(is_outlier_logits, role, index):
    stacks = [PROBABILITIES, np.log(PROBABILITIES / (1 - PROBABILITIES))]
    stacks = stacks if is_outlier_logits else stacks[::-1]
    inputs = write_mixed("tif", index, role, *stacks)
    inputs |= {"pred_type": "scores"} if role == "pred" else {}
    with check_input_error(r"chip\d\d.*chip\d\d", "--score-type logits"):
        open_dataset(**inputs).count(where="confidence > 0.7")
    logits = np.array(replace_tile(stacks[0], index, stacks[1][index]))
    data = open_dataset(**inputs, score_type="logits")
    assert_feature_equal(data, "confidence", 1 / (1 + np.exp(-np.abs(logits))))


@pytest.mark.parametrize(
    ("key", "shape", "feature"),
    [
        ("clarity", (1,), "cloudy_dates"),
        ("spectral", (1, 1), "band_1"),
        ("prob", (1,), "prob_1"),
        ("layer_slope", (), "slope"),
    ],
)
def test_optional_key_of_one_native_tile_is_read(key, shape, feature):
    inputs = write_inputs("npz", truth=TRUTH, pred=PRED)
    values = PRED[OUTLIER_INDEX].reshape(*shape, *TILE_SHAPE).astype("float32")
    arrays = {"gt": TRUTH[OUTLIER_INDEX], "pred": PRED[OUTLIER_INDEX], key: values}
    assert feature not in open_dataset(**inputs).model().registry.features
    np.savez(f"data/net/chip{OUTLIER_INDEX}.npz", **arrays)
    expected = replace_tile(np.full(DATASET_SHAPE, np.nan), OUTLIER_INDEX, PRED[OUTLIER_INDEX])
    assert_feature_equal(open_dataset(**inputs), feature, expected)


@pytest.mark.parametrize(("dtype", "is_error"), [("float64", False), ("uint8", True)])
def test_wide_integers_in_one_file_of_a_layer_are_never_rounded(dtype, is_error):
    ids = replace_tile(TRUTH.astype(dtype), OUTLIER_INDEX, TRUTH[OUTLIER_INDEX] + 2.0**24)
    inputs = write_inputs("tif", truth=TRUTH, pred=PRED)
    data = open_dataset(**inputs, layers={"plot": files.write_tiles("tif", "plot", ids)})
    with check_input_error(f"chip{OUTLIER_INDEX}", "float64", required=is_error):
        assert data.count(where=f"plot == {2**24 + 1}") == TRUTH[OUTLIER_INDEX].sum()


def write_class_names(path, *names):
    categories = "".join(f"<Category>{name}</Category>" for name in names)
    files.write_auxiliary_xml(path, f"<CategoryNames>{categories}</CategoryNames>")


def test_files_that_name_one_code_differently_are_an_error():
    inputs = write_inputs("png", truth=TRUTH, pred=PRED)
    write_class_names("truth/chip02.png", "Land", "Water")
    write_class_names(f"truth/chip{OUTLIER_INDEX}.png", "Water", "Land")
    with check_input_error("chip02", f"chip{OUTLIER_INDEX}", r"\[classes\]"):
        open_dataset(**inputs)
    assert get_cells(open_dataset(**inputs, classes=["Land", "Water"])) == count_cells(TRUTH, PRED)


def test_sides_that_give_one_name_different_codes_are_an_error():
    inputs = write_inputs("png", truth=TRUTH, pred=1 - PRED)
    write_class_names("truth/chip02.png", "Land", "Water")
    write_class_names("pred/chip02.png", "Water", "Land")
    with check_input_error("--recode pred:0=1,1=0", "--pred-type labels"):
        open_dataset(**inputs)
    data = open_dataset(**inputs, recode={"pred": {0: 1, 1: 0}})
    assert get_cells(data) == count_cells(TRUTH, PRED)
    assert get_cells(open_dataset(**inputs, pred_type="labels")) == count_cells(TRUTH, 1 - PRED)


def test_named_bands_of_one_file_are_matched_to_the_declared_names():
    inputs = write_inputs("tif", truth=TRUTH, pred=PRED, image=REFLECTANCE)
    path, column = f"image/chip{OUTLIER_INDEX}.tif", OUTLIER_INDEX * TILE_SHAPE[1]
    files.write_raster(path, REFLECTANCE[0, ::-1], column=column, names=["nir", "red"])
    assert_feature_equal(open_dataset(**inputs, bands=["red", "nir"]), "nir", REFLECTANCE[:, 1])


def test_band_that_is_no_reflectance_may_vary_widely_between_tiles():
    slopes = replace_tile(REFLECTANCE[:, :1] * 111, OUTLIER_INDEX, REFLECTANCE[0, :1])
    data = open_dataset(
        **write_inputs("tif", truth=TRUTH, pred=PRED, image=slopes), bands=["slope"]
    )
    assert_feature_equal(data, "slope", np.concatenate(slopes))


def test_one_chip_of_another_resolution_leaves_the_pixel_size_unknown():
    inputs = write_inputs("tif", truth=TRUTH, pred=PRED)
    assert open_dataset(**inputs).sources[0].schema.pixel_size == 10
    transform = files.create_transform(column=OUTLIER_INDEX * TILE_SHAPE[1])
    transform = transform @ Affine.translation(0, TILE_SHAPE[0] / 4) @ Affine.scale(0.5)
    for role, labels in (("truth", TRUTH), ("pred", PRED)):
        files.write_raster(f"{role}/chip{OUTLIER_INDEX}.tif", labels[0], transform=transform)
    assert open_dataset(**inputs).sources[0].schema.pixel_size is None
