"""Class scores: their scale, and the class of each plane."""

import numpy as np
import pandas as pd
import pytest
import rasterio.warp
from support import input_files as files
from support.input_files import (
    DATASET_SHAPE,
    OUTLIER_INDEX,
    assert_feature_equal,
    change_working_directory,  # noqa: F401
    check_input_error,
    count_cells,
    generate_labels,
    generate_probabilities,
    get_cells,
    write_inputs,
    write_tiles,
)

from explorer import open_dataset


def write_named_bands(container, stack, names):
    if container == "tif":
        return write_tiles("tif", "pred", stack, names=names)
    return write_tiles("xarray", "pred", stack, coords={"band": names})


@pytest.mark.parametrize(("container", "class_count"), [("tif", 3), ("tif", 4), ("array", 9)])
@pytest.mark.parametrize(
    ("scale", "dtype", "quantize"),
    [
        (1, "float32", np.positive),
        (100, "uint8", np.trunc),
        (100, "float64", np.positive),
        (255, "uint8", np.rint),
        (255, "uint8", np.trunc),
        (255, "float32", np.positive),
        (10_000, "int16", np.trunc),
    ],
)
def test_scores_with_constant_sum_are_probabilities(container, class_count, scale, dtype, quantize):
    truth, pred = generate_labels(range(class_count))
    probabilities = generate_probabilities(pred, range(class_count))
    scores = quantize(probabilities * scale).astype(dtype)
    data = open_dataset(**write_inputs(container, truth=truth, pred=scores))
    assert get_cells(data) == count_cells(truth, pred)
    # Truncation loses up to 1 / scale in each plane, which renormalization redistributes.
    tolerance = class_count / scale if scores.dtype.kind in "iu" else 1e-3
    assert_feature_equal(data, "confidence", probabilities.max(axis=1), tolerance)


@pytest.mark.parametrize("side", ["truth", "pred"])
@pytest.mark.parametrize("hot_value", [1, 255])
@pytest.mark.parametrize(("container", "class_count"), [("tif", 3), ("tif", 4), ("npy", 4)])
def test_one_hot_bytes_are_not_colours_or_alpha(container, class_count, hot_value, side):
    truth, pred = generate_labels(range(class_count))
    stacks = {"truth": truth, "pred": pred}
    planes = [stacks[side] == code for code in range(class_count)]
    stacks[side] = np.stack(planes, axis=1).astype("uint8") * hot_value
    assert get_cells(open_dataset(**write_inputs(container, **stacks))) == count_cells(truth, pred)


@pytest.mark.parametrize("container", ["tif", "xarray"])
@pytest.mark.parametrize(("class_count", "label_index"), [(2, 2), (3, 0), (9, 9)])
def test_label_band_is_the_prediction(container, class_count, label_index):
    truth, pred = generate_labels(range(class_count))
    probabilities = generate_probabilities(pred, range(class_count))
    pred[:, 0] = truth[:, 0]  # The label band takes precedence where the argmax differs from it.
    names = [f"cover_{letter}" for letter in "abcdefghi"[:class_count]]
    names.insert(label_index, "label")
    bands = np.insert(probabilities, label_index, pred, axis=1).astype("float32")
    data = open_dataset(
        truth=write_tiles(container, "truth", truth),
        pred=write_named_bands(container, bands, names),
    )
    assert get_cells(data) == count_cells(truth, pred)
    assert_feature_equal(data, "prob_1", probabilities[:, 1])


@pytest.mark.parametrize("options", [{}, {"score_threshold": 0.2}], ids=["default", "0.2"])
@pytest.mark.parametrize(
    ("container", "dtype", "codes"),
    [("tif", "float32", (0, 1)), ("npy", "float16", (0, 255)), ("array", "float64", (1, 2))],
)
def test_single_band_is_positive_class_probability(container, dtype, codes, options):
    truth, scores = generate_labels([0, 1], DATASET_SHAPE)
    scores = scores.astype(dtype)
    scores[OUTLIER_INDEX] = files.fill_tile([0.1, 0.3, 0.45, 0.55, 0.9], dtype)
    inputs = write_inputs(container, truth=np.array(codes, "uint8")[truth], pred=scores)
    data = open_dataset(**inputs, **options)
    pred = scores > options.get("score_threshold", 0.5)
    assert files.get_matrix(data) == files.compute_matrix(truth, pred)
    if not options:
        assert_feature_equal(data, "confidence", np.maximum(scores, 1 - scores))


@pytest.mark.parametrize("scale", [100, 255])
@pytest.mark.parametrize(
    ("container", "dtype"), [("png", "uint8"), ("tif", "uint16"), ("array", "int64")]
)
def test_integer_score_band_requires_pred_type(container, dtype, scale):
    """Only one tile has more than two values, or any value above 100."""
    truth, scores = generate_labels([0, 1], DATASET_SHAPE, dtype)
    scores[OUTLIER_INDEX] = files.fill_tile(range(scale, 0, -1), dtype)
    scores[scores * 2 == scale] = 0  # A tie with the threshold is unspecified.
    inputs = write_inputs(container, truth=truth, pred=scores)
    with check_input_error("--pred-type"):
        open_dataset(**inputs).confusion()
    data = open_dataset(**inputs, pred_type="scores")
    assert get_cells(data) == count_cells(truth, scores / scale > 0.5)


@pytest.mark.parametrize("container", ["tif", "xarray"])
@pytest.mark.parametrize("matched_by", ["name", "declaration"])
def test_planes_are_matched_by_declaration_then_name(container, matched_by):
    classes, plane_codes = {10: "Trees", 40: "Crops", 50: "Built", 80: "Water"}, [50, 10, 80, 40]
    truth, pred = generate_labels(list(classes))
    scores = generate_probabilities(pred, plane_codes).astype("float32")
    names = [classes[code] for code in (plane_codes if matched_by == "name" else classes)]
    data = open_dataset(
        truth=write_tiles(container, "truth", truth),
        pred=write_named_bands(container, scores, names),
        classes=classes,
        prob_classes=plane_codes if matched_by == "declaration" else None,
    )
    assert get_cells(data) == count_cells(truth, pred)
    assert_feature_equal(data, "prob_80", scores[:, 2])


@pytest.mark.parametrize("container", ["tif", "npy", "array"])
@pytest.mark.parametrize(("codes", "rare_code"), [((1, 2, 3), 3), ((10, 20, 30, 60, 95), 20)])
def test_planes_follow_ascending_codes_of_all_tiles(container, codes, rare_code):
    truth, pred = generate_labels([code for code in codes if code != rare_code], DATASET_SHAPE)
    truth[OUTLIER_INDEX, :3] = pred[OUTLIER_INDEX, 1:5] = rare_code
    scores = generate_probabilities(pred, codes).astype("float32")
    data = open_dataset(**write_inputs(container, truth=truth, pred=scores))
    assert get_cells(data) == count_cells(truth, pred)


def write_probability_inputs(container, truth, pred, prob):
    if container != "csv":
        return write_inputs(container, truth=truth, pred=pred, prob=prob.astype("float32"))
    columns = {f"prob_{index}": prob[:, index].ravel() for index in range(prob.shape[1])}
    table = pd.DataFrame({"label": truth.ravel(), "pred": pred.ravel(), **columns})
    table.to_csv("net.csv", index=False)
    return {"data": "net.csv"}


@pytest.mark.parametrize("container", ["tif", "npz", "array", "csv"])
@pytest.mark.parametrize("plane_codes", [[1, 0], [2, 0, 3, 1]], ids=str)
def test_plane_order_that_contradicts_pred_is_an_error(container, plane_codes):
    truth, pred = generate_labels(plane_codes)
    prob = generate_probabilities(pred, plane_codes)
    inputs = write_probability_inputs(container, truth, pred, prob)
    with check_input_error("classes"):
        files.count_selected(open_dataset(**inputs), "prob_0 > 0.5")
    data = open_dataset(**inputs, prob_classes=plane_codes)
    assert get_cells(data, "prob_0 > 0.5") == count_cells(truth, pred, pred == 0)


@pytest.mark.parametrize("container", ["tif", "npz", "csv"])
@pytest.mark.parametrize("postprocessing", ["smoothed", "thresholded"])
def test_postprocessed_prediction_is_accepted(container, postprocessing):
    truth, argmax = generate_labels([0, 1])
    prob = generate_probabilities(argmax, [0, 1])
    pred = truth if postprocessing == "smoothed" else (prob[:, 1] > 0.8).astype("uint8")
    data = open_dataset(**write_probability_inputs(container, truth, pred, prob))
    assert get_cells(data, "prob_1 > 0.5") == count_cells(truth, pred, argmax == 1)


@pytest.mark.parametrize(("crs", "class_count"), [("EPSG:4326", 5), ("EPSG:32634", 2)])
def test_warped_probabilities_and_prediction_share_source_pixel(crs, class_count):
    truth, _ = generate_labels(range(class_count), (8, 3000))
    bounds = rasterio.transform.array_bounds(*truth.shape, files.create_transform())
    west, south, east, north = rasterio.warp.transform_bounds(files.CRS, crs, *bounds)
    size = (east - west) / 2300
    pred, _ = generate_labels(range(class_count), (int((north - south) / size) + 5, 2304))
    transform = rasterio.Affine(size, 0, west - 2 * size, 0, -size, north + 2 * size)
    prob = generate_probabilities(pred, range(class_count)).astype("float32")
    data = open_dataset(
        truth=files.write_raster("truth.tif", truth),
        pred=files.write_raster("pred.tif", pred, crs=crs, transform=transform),
        prob=files.write_raster("prob.tif", prob, crs=crs, transform=transform),
    )
    clauses = [f"pred == {code} and prob_{code} > 0.5" for code in range(class_count)]
    assert sum(files.count_selected(data, where) for where in clauses) == truth.size


@pytest.mark.parametrize(
    ("encode_scores", "first_value"),
    [
        pytest.param(lambda p: np.log(p / (1 - p)).astype("float32"), 2.5, id="positive_logits"),
        pytest.param(lambda p: (p * 10_000).astype("uint16"), 150, id="ten_thousand"),
    ],
)
def test_scale_of_one_band_is_not_decided_by_the_first_tile(encode_scores, first_value):
    truth, pred = files.generate_labels([0, 1], files.DATASET_SHAPE)
    scores = encode_scores(files.generate_probabilities(pred, [0, 1])[:, 1])
    scores[0], pred[0] = first_value, scores.dtype.kind == "f"
    data = open_dataset(**files.write_inputs("tif", truth=truth, pred=scores), pred_type="scores")
    assert files.get_cells(data) == files.count_cells(truth, pred)


@pytest.mark.parametrize("scale", [100, 255])
@pytest.mark.parametrize(
    ("role", "options"),
    [("pred", {"pred_type": "scores"}), ("clouds", {"cloud_mask": "probability"})],
)
def test_one_file_of_fractions_among_integer_scores_is_an_error(role, options, scale):
    truth, pred = files.generate_labels([0, 1], files.DATASET_SHAPE)
    fractions = files.generate_probabilities(pred, [0, 1])[:, 1]
    stacks = {"truth": truth, "pred": pred, role: (fractions * scale).astype("uint8")}
    inputs, index = files.write_inputs("tif", **stacks), files.OUTLIER_INDEX
    column = index * truth.shape[-1]
    files.write_raster(f"{role}/chip{index}.tif", fractions[index], column=column)
    with files.check_input_error(f"chip{index}", "one scale"):
        open_dataset(**inputs, **options).confusion()


@pytest.mark.parametrize("container", ["tif", "array"])
def test_tie_of_negative_logits_is_a_prediction(container):
    truth, pred = files.generate_labels([0, 1])
    logits = np.log(files.generate_probabilities(pred, [0, 1])).astype("float32")
    logits[:, :, 0], pred[:, 0] = np.log(0.5), 0
    logits[:, :, 1] = -9999
    is_predicted = np.arange(truth.shape[1])[:, None] != 1
    data = open_dataset(**files.write_inputs(container, truth=truth, pred=logits))
    assert files.get_cells(data) == files.count_cells(truth, pred, is_predicted=is_predicted)
