"""Which stored label values are classes, and which are nodata."""

import itertools
import unicodedata

import numpy as np
import pandas as pd
import pytest
from support import input_files as files
from support.input_files import (
    DATASET_SHAPE,
    OUTLIER_INDEX,
    change_working_directory,  # noqa: F401
    check_input_error,
    compute_matrix,
    count_cells,
    generate_labels,
    get_cells,
    get_matrix,
    write_inputs,
    write_tiles,
)

from explorer import open_dataset

CLASS_NAMES = {2: "Mangrove", 3: "Rice", 7: "Urban"}


@pytest.mark.parametrize(("truth_value", "pred_value"), [(255, 255), (255, 1), (1, 255)])
@pytest.mark.parametrize(
    ("container", "dtype"), [("png", "uint8"), ("tif", "int16"), ("array", "float32")]
)
def test_255_is_foreground_in_binary_masks(container, dtype, truth_value, pred_value):
    truth, pred = np.zeros((2, *DATASET_SHAPE), dtype)
    truth[OUTLIER_INDEX, 2:8] = pred[OUTLIER_INDEX, 3:11] = 1
    inputs = write_inputs(container, truth=truth * truth_value, pred=pred * pred_value)
    assert get_matrix(open_dataset(**inputs)) == compute_matrix(truth, pred)


@pytest.mark.parametrize("container", ["png", "tif", "array"])
@pytest.mark.parametrize("levels", [(0, 127, 255), (0, 85, 170, 255), (0, 64, 128, 191, 255)])
def test_evenly_spaced_grey_levels_are_classes(container, levels):
    truth, pred = generate_labels([0, 255], DATASET_SHAPE)
    truth[OUTLIER_INDEX], pred[OUTLIER_INDEX] = generate_labels(levels, files.TILE_SHAPE)
    inputs = write_inputs(container, truth=truth, pred=pred)
    with check_input_error("--ignore", required=False):
        assert get_matrix(open_dataset(**inputs)) == compute_matrix(truth, pred)


@pytest.mark.parametrize("bit_depth", [1, 2, 4])
def test_every_level_of_low_bit_depth_png_is_a_class(bit_depth):
    truth, pred = generate_labels(range(2**bit_depth), files.TILE_SHAPE)
    files.write_raster("truth.png", truth, nbits=bit_depth)
    files.write_raster("pred.png", pred, nbits=bit_depth)
    with check_input_error("--ignore", required=False):
        data = open_dataset(truth="truth.png", pred="pred.png")
        assert get_matrix(data) == compute_matrix(truth, pred)


@pytest.mark.parametrize("container", ["png", "tif", "npz", "array"])
@pytest.mark.parametrize("codes", [(0, 1, 255), (0, 1, 2, 3)])
def test_255_is_nodata_if_one_tile_has_small_codes(container, codes):
    truth, pred = generate_labels([0, 255], DATASET_SHAPE)
    truth[OUTLIER_INDEX], pred[OUTLIER_INDEX] = generate_labels(codes, files.TILE_SHAPE)
    data = open_dataset(**write_inputs(container, truth=truth, pred=pred))
    assert get_cells(data) == count_cells(truth, pred, truth != 255, pred != 255)


@pytest.mark.parametrize(
    ("container", "dtype"), [("tif", "int16"), ("npy", "int8"), ("array", "float64")]
)
def test_minus_one_and_plus_one_are_two_classes(container, dtype):
    truth, pred = generate_labels([-1, 1], dtype=dtype)
    data = open_dataset(**write_inputs(container, truth=truth, pred=pred))
    assert get_matrix(data) == compute_matrix(truth, pred)


@pytest.mark.parametrize(("container", "outlier_code"), [("tif", 0), ("array", 2), ("npz", 1)])
def test_minus_one_is_nodata_with_third_code_or_native_layout(container, outlier_code):
    truth, pred = generate_labels([-1, 1], DATASET_SHAPE, "int16")
    truth[OUTLIER_INDEX, 0] = outlier_code
    data = open_dataset(**write_inputs(container, truth=truth, pred=pred))
    assert get_cells(data) == count_cells(truth, pred, truth >= 0, pred >= 0)


@pytest.mark.parametrize("side", ["truth", "pred"])
@pytest.mark.parametrize(("container", "class_count"), [("png", 3), ("png", 5), ("tif", 4)])
def test_file_with_permuted_palette_is_compared_by_colour(container, class_count, side):
    colormap = np.random.default_rng(0).integers(0, 256, (class_count, 3))
    truth, pred = generate_labels(range(class_count), DATASET_SHAPE)
    stacks = {"truth": truth, "pred": pred}
    inputs = {
        role: write_tiles(container, role, stacks[role], colormap=colormap) for role in stacks
    }
    path = f"{side}/chip{OUTLIER_INDEX}.{container}"
    indices = (stacks[side][OUTLIER_INDEX] + 1) % class_count
    if container == "png":
        files.write_image(path, indices, np.roll(colormap, 1, axis=0))
    else:
        column = OUTLIER_INDEX * truth.shape[-1]
        files.write_raster(path, indices, column=column, colormap=np.roll(colormap, 1, axis=0))
    expected = np.array(compute_matrix(truth, pred))
    orders = itertools.permutations(range(class_count))
    with check_input_error(f"chip{OUTLIER_INDEX}", r"chip\d+\..*chip\d+\.", required=False):
        matrix = get_matrix(open_dataset(**inputs))
        assert any(matrix == expected[np.ix_(order, order)].tolist() for order in orders)


@pytest.mark.parametrize("side", ["truth", "pred"])
@pytest.mark.parametrize("source", ["trns", "palette_trns", "png_xml", "tif_xml", "fill_value"])
def test_nodata_metadata_is_applied(source, side):
    truth, pred = generate_labels([0, 1, 2, 9])
    stacks = {"truth": truth, "pred": pred}
    container, options = {
        "trns": ("png", {"transparency": 9}),
        "palette_trns": ("png", {"transparency": 9, "colormap": np.arange(30).reshape(10, 3)}),
        "png_xml": ("png", {}),
        "tif_xml": ("tif", {}),
        "fill_value": ("xarray", {"attrs": {"_FillValue": 9}}),
    }[source]
    inputs = write_inputs(container, **stacks)
    inputs[side] = write_tiles(container, side, stacks[side], **options)
    for index in range(len(truth) if source.endswith("xml") else 0):
        path = f"{side}/chip{index:02}.{container}"
        files.write_auxiliary_xml(path, "<NoDataValue>9</NoDataValue>")
    validity = {"is_labelled" if side == "truth" else "is_predicted": stacks[side] != 9}
    assert get_cells(open_dataset(**inputs)) == count_cells(truth, pred, **validity)


@pytest.mark.parametrize("container", ["png", "tif"])
def test_nodata_tag_applies_only_to_its_file(container):
    truth, pred = generate_labels([0, 1, 2], DATASET_SHAPE)
    inputs = write_inputs(container, truth=truth, pred=pred)
    path = f"truth/chip{OUTLIER_INDEX}.{container}"
    files.write_auxiliary_xml(path, "<NoDataValue>0</NoDataValue>")
    is_labelled = np.ones(DATASET_SHAPE, bool)
    is_labelled[OUTLIER_INDEX] = truth[OUTLIER_INDEX] != 0
    assert get_cells(open_dataset(**inputs)) == count_cells(truth, pred, is_labelled)


@pytest.mark.parametrize("ignore", [[], [4]], ids=["none", "4"])
@pytest.mark.parametrize(
    ("container", "options"),
    [
        ("tif", {"nodata": 0}),
        ("png", {"transparency": 0}),
        ("xarray", {"attrs": {"_FillValue": 0}}),
    ],
    ids=["tag", "trns", "fill_value"],
)
@pytest.mark.parametrize("side", ["truth", "pred"])
def test_ignore_replaces_default_rule_on_both_sides(container, options, ignore, side):
    truth, pred = generate_labels([0, 1, 4, 255])
    inputs = write_inputs(container, truth=truth, pred=pred)
    inputs[side] = write_tiles(container, side, truth if side == "truth" else pred, **options)
    data = open_dataset(**inputs, ignore=ignore)
    expected = count_cells(truth, pred, ~np.isin(truth, ignore), ~np.isin(pred, ignore))
    assert get_cells(data) == expected


@pytest.mark.parametrize("side", ["truth", "pred"])
@pytest.mark.parametrize(("container", "class_count"), [("png", 2), ("npz", 3), ("array", 6)])
def test_recoded_value_is_not_ignored_on_that_side(container, class_count, side):
    truth, pred = generate_labels(range(1, class_count + 1))
    stacks = {"truth": truth.copy(), "pred": pred.copy()}
    stacks[side] -= 1
    stacks["pred" if side == "truth" else "truth"][:, :2] = 0
    recode = {side: {code: code + 1 for code in range(class_count)}}
    data = open_dataset(**write_inputs(container, **stacks), ignore=[0], recode=recode)
    is_valid = np.arange(truth.shape[1])[:, None] >= 2
    validity = {"is_predicted" if side == "truth" else "is_labelled": is_valid}
    assert get_cells(data) == count_cells(truth, pred, **validity)


def format_class_names(source, names):
    """Return the sidecar XML that stores `names`, a dict by class code."""
    if source == "categories":
        items = [f"<Category>{names.get(code, '')}</Category>" for code in range(max(names) + 1)]
        return f"<CategoryNames>{''.join(items)}</CategoryNames>"
    # (name, GDALRATFieldType, GDALRATFieldUsage)
    fields = [("Value", 0, 5), ("Count", 1, 1), ("Class_name", 2, 2)]
    items = [
        f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{field_type}</Type>'
        f"<Usage>{usage}</Usage></FieldDefn>"
        for index, (name, field_type, usage) in enumerate(fields)
    ] + [
        f'<Row index="{index}"><F>{code}</F><F>100</F><F>{name}</F></Row>'
        for index, (code, name) in enumerate(names.items())
    ]
    return f"<GDALRasterAttributeTable>{''.join(items)}</GDALRasterAttributeTable>"


@pytest.mark.parametrize(
    ("container", "source"), [("png", "categories"), ("tif", "categories"), ("tif", "attributes")]
)
def test_class_names_are_merged_from_all_sidecars(container, source):
    truth, pred = generate_labels([2, 3], DATASET_SHAPE)
    truth[OUTLIER_INDEX, 0] = 7
    inputs = write_inputs(container, truth=truth, pred=pred)
    for index, tile in enumerate(truth):
        xml = format_class_names(source, {code: CLASS_NAMES[code] for code in np.unique(tile)})
        files.write_auxiliary_xml(f"truth/chip{index:02}.{container}", xml)
    assert open_dataset(**inputs).confusion().scores()["name"].to_dict() == CLASS_NAMES


@pytest.mark.parametrize("classes", [None, {2: "Swamp", 3: "Paddy", 7: "Town"}])
def test_flag_meanings_name_classes_unless_declared(classes):
    truth, pred = generate_labels([2, 3, 7])
    attributes = {"flag_values": [7, 2, 3], "flag_meanings": "Urban Mangrove Rice"}
    inputs = write_inputs("xarray", truth=truth, pred=pred)
    inputs["truth"].attrs = attributes
    scores = open_dataset(**inputs, classes=classes).confusion().scores()
    assert scores["name"].to_dict() == (classes or CLASS_NAMES)


@pytest.mark.parametrize("container", ["csv", "parquet", "dataframe"])
def test_text_is_compared_after_nfc_normalization(container):
    composed = "Várzea"
    decomposed = unicodedata.normalize("NFD", composed)
    table = pd.DataFrame({"label": [composed] * 30 + ["Campo"], "pred": composed})
    table["region"] = table["label"]
    table.loc[OUTLIER_INDEX, ["label", "region"]] = table.loc[2, "pred"] = decomposed
    if container != "dataframe":
        getattr(table, f"to_{container}")(f"net.{container}", index=False)
    data = open_dataset(table if container == "dataframe" else f"net.{container}")
    assert get_cells(data) == {(1, 1): 30, (0, 1): 1}
    for text in (composed, decomposed):
        assert files.count_selected(data, f"region == '{text}'") == 30


@pytest.mark.parametrize("number_format", ["{:.3e}", "{:.18e}", "{:.2E}", "{:.1f}"])
def test_floating_point_text_is_a_class_code(number_format):
    truth, pred = generate_labels([0, 1, 2, 10], (40,))
    rows = [f"{number_format.format(a)},{b}\n" for a, b in zip(truth, pred, strict=True)]
    data = open_dataset(files.write_text("net.csv", "label,pred\n" + "".join(rows)))
    assert get_cells(data) == count_cells(truth, pred)


def test_codes_beside_two_byte_bands_are_read_with_the_suggested_band():
    truth, pred = files.generate_labels([0, 1, 2], files.TILE_SHAPE)
    bands = np.stack([pred, files.fill_tile([60, 90]), files.fill_tile([5, 10, 20])])
    inputs = {
        "truth": files.write_raster("t.tif", truth),
        "pred": files.write_raster("p.tif", bands),
    }
    with files.check_input_error("--pred-band"):
        open_dataset(**inputs)
    assert files.get_cells(open_dataset(**inputs, pred_band=1)) == files.count_cells(truth, pred)


@pytest.mark.parametrize("spelling", ["Forest.", "Forest\0", "FOREST "])
def test_stray_final_character_makes_no_new_class(spelling):
    text = f"label,pred\n{spelling},Forest\nForest,River\nRiver,River\n"
    assert get_matrix(open_dataset(files.write_text("net.csv", text))) == [[1, 1], [0, 1]]
