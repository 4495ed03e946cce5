"""Tables and dataset.toml as spreadsheets and Windows save them: read correctly, or rejected."""

from contextlib import nullcontext

import pytest
from support import input_files as files
from support.input_files import (
    change_working_directory,  # noqa: F401
    check_input_error,
    get_cells,
    write_text,
)

from explorer import open_dataset

TABLE = "label,pred,height\nCafé,Café,1250.5\nCafé,Maïs,80\nMaïs,Maïs,2000\nMaïs,Maïs,\n"
SEMICOLON_TABLE = TABLE.replace(",", ";").replace(".", ",")
# Name: (text, encoding, whether an InputError is acceptable).
TABLE_VARIANTS = {
    "utf8_bom": (SEMICOLON_TABLE.replace("\n", "\r\n"), "utf-8-sig", False),
    "trailing_columns": (TABLE.replace("\n", ",,\r\n") + ",,,,\r\n", "utf-8", True),
    "all_quoted": ('"' + TABLE.replace(",", '","').replace("\n", '"\n"')[:-1], "utf-8", False),
    "ansi": (SEMICOLON_TABLE, "cp1252", True),
    "mac_roman": (TABLE.replace("\n", "\r"), "mac-roman", True),
    "unicode_text": (TABLE.replace(",", "\t").replace("\n", "\r\n"), "utf-16", True),
    "carriage_returns": (TABLE.replace("\n", "\r"), "utf-8", True),
    "dos_end_of_file": (TABLE + "\x1a", "utf-8", True),
    "padded_cells": (TABLE.replace("Café,Maïs", "Café\xa0, Maïs "), "utf-8", True),
    "repeated_header": (TABLE.replace("80\n", "80\nlabel,pred,height\n"), "utf-8", True),
    "dot_thousands": (
        SEMICOLON_TABLE.replace("1250", "1.250").replace("2000", "2.000"),
        "utf-8",
        True,
    ),
    "space_thousands": (SEMICOLON_TABLE.replace("1250", "1\u202f250"), "utf-8", True),
    "apostrophe_thousands": (TABLE.replace("1250", "1'250"), "utf-8", True),
    "scientific": (SEMICOLON_TABLE.replace("1250,5", "1,2505E+03"), "utf-8", True),
    "formula_error": (TABLE.replace(",\n", ",#DIV/0!\n"), "utf-8", True),
}
CONFIG = """\
ignore = [0]
[classes]
1 = "Café"
2 = "Maïs"
[paths]
truth = "reference/truth.tif"
pred = "runs/new.tif"
"""
CONFIG_VARIANTS = {
    "utf8_bom": (CONFIG.replace("\n", "\r\n"), "utf-8-sig", False),
    "literal_backslashes": (CONFIG.replace("/", "\\").replace('"', "'"), "utf-8", False),
    "escaped_backslashes": (CONFIG.replace("/", "\\\\"), "utf-8", False),
    # TOML parses the \t and \n in these paths as control characters.
    "unescaped_backslashes": (CONFIG.replace("/", "\\"), "utf-8", True),
    "utf16": (CONFIG.replace("\n", "\r\n"), "utf-16", True),
    "utf16_without_bom": (CONFIG, "utf-16-le", True),
    "ansi": (CONFIG, "cp1252", True),
    "typographic_quotes": (CONFIG.replace('"Café"', "“Café”"), "utf-8", True),
    "capitalized_key": (CONFIG.replace("ignore", "Ignore"), "utf-8", True),
    "key_after_table": (CONFIG.removeprefix("ignore = [0]") + "ignore = [0]", "utf-8", True),
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_saved_table_is_not_misread(variant):
    text, encoding, may_raise = TABLE_VARIANTS[variant]
    write_text("net.csv", text, encoding)
    with check_input_error(r"net\.csv|height", required=False) if may_raise else nullcontext():
        data = open_dataset("net.csv")
        assert data.confusion().scores()["name"].tolist() == ["Café", "Maïs"]
        assert get_cells(data) == {(0, 0): 1, (0, 1): 1, (1, 1): 2}
        assert get_cells(data, "height > 1250.25") == {(0, 0): 1, (1, 1): 1}


@pytest.mark.parametrize("text", ["#N/A", "#REF!", "#VALUE!"])
def test_formula_error_is_not_a_class(text):
    write_text("net.csv", f"label,pred\nCrop,Crop\nWater,Crop\nWater,{text}\n")
    with check_input_error(r"net\.csv", required=False):
        assert get_cells(open_dataset("net.csv")) == {(0, 0): 1, (1, 0): 1, (1, "unpredicted"): 1}


@pytest.mark.parametrize("rows", ["TRUE,TRUE\nFALSE,True\nFALSE,false", "TRUE,1\nFALSE,1\nFALSE,0"])
def test_boolean_cells_are_two_classes(rows):
    with check_input_error(r"net\.csv", required=False):
        data = open_dataset(write_text("net.csv", f"label,pred\n{rows}\n"))
        assert files.get_matrix(data) == [[1, 1], [0, 1]]


@pytest.mark.parametrize("variant", CONFIG_VARIANTS)
def test_saved_config_is_not_misread(variant):
    text, encoding, may_raise = CONFIG_VARIANTS[variant]
    truth, pred = files.generate_labels(range(3), files.TILE_SHAPE)
    files.write_raster("data/reference/truth.tif", truth)
    files.write_raster("data/runs/new.tif", pred)
    write_text("data/dataset.toml", text, encoding)
    with check_input_error(r"dataset\.toml", required=False) if may_raise else nullcontext():
        data = open_dataset("data")
        assert data.confusion().scores()["name"].to_dict() == {1: "Café", 2: "Maïs"}
        assert get_cells(data) == files.count_cells(truth, pred, truth != 0, pred != 0)
