"""Tile metadata and categorical layers, checked against NumPy."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.http_server import FileServer
from support.input_files import (
    change_working_directory,  # noqa: F401
    write_auxiliary_xml,
    write_raster,
    write_text,
)

import explorer
from explorer import InputError
from explorer.analysis.search.conditions import FeatureSplits
from explorer.analysis.strata import compare_strata
from explorer.analysis.tile_ranking import rank_tiles
from explorer.baselines.random_forest.folds import plan_folds
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.export.pixels import build_pixel_table

RANDOM = np.random.default_rng(0)
TRUTH, PRED = RANDOM.integers(0, 2, (2, 3, 32, 32), dtype="uint8")
DISTRICTS = np.repeat(np.uint8([101, 102, 105, 108]), 8)[None].repeat(32, 0)
ARGUMENTS = ("--truth", "truth", "--pred", "pred", "--tile-metadata", "tiles.csv")


def open_scenes(table=None, **options):
    """Open the scenes a, b and c, each cut into four tiles, with the CSV text `table`."""
    for name, truth, pred in zip("abc", TRUTH, PRED, strict=True):
        write_raster(f"truth/{name}.tif", truth, row=100 * ord(name))
        write_raster(f"pred/{name}.tif", pred, row=100 * ord(name))
    if table:
        write_text("tiles.csv", table)
        options["tile_metadata"] = "tiles.csv"
    return explorer.open_dataset(truth="truth", pred="pred", tile_size=16, **options)


def open_layer(name, values=DISTRICTS, colormap=None, **options):
    write_raster("truth.tif", TRUTH[0])
    write_raster("pred.tif", PRED[0])
    write_raster("layer.tif", values, colormap=colormap)
    layers = {name: "layer.tif"}
    return explorer.open_dataset(truth="truth.tif", pred="pred.tif", layers=layers, **options)


def count_by(data, name, where=None):
    return data.count(by=name, where=where).to_series().to_dict()


def is_category(data, name):
    return bool(data.model().get_axis(name).categories)


@pytest.mark.parametrize("name", ["North", "Côte d'Ivoire", 'a "b" <i>\\', "1st and 2nd", "北"])
def test_scene_row_applies_to_its_tiles_with_any_text(name):
    frame = pd.DataFrame({"tile": ["a", "b.tif", "c"], "region": [name, "South", name]})
    data = open_scenes(tile_metadata=frame)
    frame.loc[0, "region"] = "changed after opening"
    correct_counts = (TRUTH == PRED).sum(axis=(1, 2))
    expected = {name: correct_counts[[0, 2]].sum(), "South": correct_counts[1]}
    assert count_by(data, "region", "correct") == expected
    assert data.count(where=f"region == {name!r} and correct") == expected[name]
    assert str(data.confusion(where=f"region != {name!r}").where) == f"region != {name!r}"
    pixels = build_pixel_table(data.model(), "correct", "region")
    assert pixels["region"].value_counts().to_dict() == expected


def test_unmatched_duplicate_missing_and_overriding_rows_are_reported():
    data = open_scenes("tile;year\na;2020\na;2020\na_r0c1;2021\nb;2021\n;\nTotal;many\n")
    assert data.count(by="year").values.tolist() == [768, 1280, 1024]
    assert [note.removeprefix("Tile metadata: ") for note in data.notes] == [
        "Rows that match no tile: 1 (Total).",
        "Names with duplicate, identical rows: 1 (a).",
        "Tiles without a row, which have no value: 4 (c_r0c0, c_r0c1, c_r1c0 and 1 more).",
        "Tiles whose own row overrides their scene's: 1 (a_r0c1).",
    ]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("tile,region\na,North\na.tif,South", {}, "'a' has conflicting.*'North'.*'South'"),
        ("tile,year\na,2020\na,", {}, "'a' has conflicting rows: 'year'"),
        ("tile,region\nx,North", {}, "no row matches a tile.*'x'.*'a_r0c0'"),
        ("key,region\na,North", {}, "needs the columns 'tile'"),
        ("tile,Region,region\na,North,South", {}, "same name as another column"),
        ("tile,region\na,North", {"groups": "regoin"}, "'groups'.*Nearest: region"),
        ("tile,region\na,North", {"quantities": "region"}, "'North'.*not a number"),
        ("tile,x\na,1", {"quantities": "x", "categories": "x"}, "'categories' also lists"),
        (None, {"tile_metadata": "missing.csv"}, "missing.csv, which is not a file"),
        (None, {"tile_metadata": 3}, "tile_metadata cannot be read as a table"),
    ],
)
def test_invalid_metadata_is_rejected(table, options, message):
    with pytest.raises(InputError, match=message):
        open_scenes(table, **options)


@pytest.mark.parametrize("where", ["region > 0", "region == 0", "region == 'Nort'"])
def test_internal_levels_of_text_cannot_be_selected(where):
    with pytest.raises(InputError, match="North"):
        open_scenes("tile,region\na,North\nb,South").count(where=where)


def test_inconsistent_spelling_and_text_among_numbers_are_reported():
    notes = open_scenes("tile,split,slope\na,test,1\nb,TEST,2.5\nc,train,about 3").notes
    assert "both 'TEST' and 'test'" in notes[0]
    assert "'slope' holds 'about 3'" in notes[1]


def test_na_is_a_category_only_among_two_letter_codes():
    data = open_scenes("tile,continent,split\na,EU,test\nb,NA,NA\nc,EU,test")
    assert count_by(data, "continent") == {"EU": 2048, "NA": 1024}
    assert data.model().get_axis("split").labels == ("test",)


def test_gallery_highlights_errors_in_tiles_selected_by_metadata():
    ranking = rank_tiles(open_scenes("tile,region\na,North\nb,South").model(), "region == 'North'")
    assert len(ranking.order) == 4
    assert ranking.match_counts.sum() == np.count_nonzero(TRUTH[0] != PRED[0])


def test_table_at_signed_url_is_read_without_showing_its_query(tmp_path):
    write_text("tiles.csv", "tile,region\na,North\nb,South\nc,South\nd,South")
    with FileServer(tmp_path) as server:
        data = open_scenes(tile_metadata=f"{server.url}/tiles.csv?signature=secret")
        assert count_by(data, "region") == {"North": 1024, "South": 2048}
    source = data.sources[0]
    assert "secret" not in repr((data.notes, source.descriptions, source.declared_options))


def test_edited_table_replaces_cached_values():
    data = open_scenes("tile,region\na,North\nb,South\nc,South")
    assert count_by(data, "region") == {"North": 1024, "South": 2048}
    write_text("tiles.csv", "tile,region\na,North\nb,North\nc,South\n")
    assert count_by(data, "region") == {"North": 2048, "South": 1024}


def test_command_line_and_config_file_declare_the_same_metadata(run_cli):
    open_scenes("tile,region,district\na,North,101\nb,South,108\nc,South,108")
    strata = run_cli("metrics", *ARGUMENTS, "--by", "region", "--json").json["models"]["pred"]
    assert [(stratum["value"], stratum["where"]) for stratum in strata["strata"]] == [
        ("North", "region == 'North'"),
        ("South", "region == 'South'"),
    ]
    assert "district: categories: 101, 108 (from its name)" in run_cli("inspect", *ARGUMENTS).stdout
    options = ("--groups", "region", "--categories", "district")
    write_text("saved/dataset.toml", run_cli("inspect", *ARGUMENTS, *options, "--toml").stdout)
    paths = "[paths]\ntruth = '../truth'\npred = '../pred'"
    write_text("own/dataset.toml", f"tile_metadata = '../tiles.csv'\ngroups = 'region'\n{paths}")
    for directory in ("saved", "own"):
        groups = explorer.open_dataset(directory).sources[0].groups
        assert groups == {"a": "North", "b": "South", "c": "South"}


def test_group_column_defines_blocks_and_folds():
    data = open_scenes("tile,region\na,North\nb,South\nc,North", groups="region")
    folds = plan_folds(data.model(), ForestSettings("forest"))
    assert folds.description == "2 folds over 2 declared groups"
    scene_folds = {(tile[0], fold) for tile, fold in folds.fold_by_tile.items()}
    assert scene_folds in ({("a", 0), ("b", 1), ("c", 0)}, {("a", 1), ("b", 0), ("c", 1)})


def test_prediction_table_joins_metadata_and_groups_by_its_own_column():
    write_text("runs/net.csv", "path,label,pred,site\nx/1.png,0,0,7\nx/2.png,1,0,9\n3.png,1,1,9")
    write_text("runs/tiles.csv", "path,split\n3.png,test\nx\\1.png,train\nx/2.png,test")
    data = explorer.open_dataset("runs", tile_metadata="runs/tiles.csv", groups="site")
    assert count_by(data, "split") == {"test": 2, "train": 1}
    assert count_by(data, "site", "correct") == {7: 1, 9: 1}
    assert data.sources[0].groups == {"x/1.png": "7", "x/2.png": "9", "3.png": "9"}
    assert not [note for note in data.notes if "tiles.csv" in note]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("district", {}, True),
        ("counties", {}, True),
        ("site_id", {}, True),
        ("district", {"quantities": ["district"]}, False),
        ("district", {"values": DISTRICTS / np.float32(2)}, False),
        ("distance_to_district", {}, False),
        ("elevation", {}, False),
        ("soil", {"categories": ["soil"]}, True),
        ("soil", {"colormap": RANDOM.integers(0, 255, (256, 3))}, True),
    ],
)
def test_layer_type_follows_declaration_then_metadata_then_name(name, options, expected):
    assert is_category(open_layer(name, **options), name) == expected


def test_layer_codes_of_every_tile_are_named_by_file_and_declaration():
    values = DISTRICTS.copy()
    values[-1, -1] = 2
    names = "<Category/><Category/><Category>Peat</Category>"
    write_auxiliary_xml("layer.tif", f"<CategoryNames>{names}</CategoryNames>")
    data = open_layer("soil", values, tile_size=16, categories={"soil": {101: "Clay"}})
    assert count_by(data, "soil") == {"Peat": 1, "Clay": 256, 102: 256, 105: 256, 108: 255}
    assert data.count(where="soil in ('Peat', 101, 105)") == 513


def test_cf_flags_name_the_categories():
    attributes = {"flag_values": [101, 102, 105, 108], "flag_meanings": "sand clay peat loam"}
    layers = {"soil": xr.DataArray(DISTRICTS, dims=("y", "x"), attrs=attributes)}
    data = explorer.open_dataset(truth=TRUTH[0], pred=PRED[0], layers=layers)
    assert np.array_equal(data.mask(data.tiles[0], where="soil == 'peat'"), DISTRICTS == 105)


def test_layer_groups_use_the_most_frequent_category():
    values = np.where(np.arange(32) < 20, 101, 102).astype("uint8")[None].repeat(32, 0)
    data = open_layer("district", values, tile_size=16, groups="district")
    assert list(data.sources[0].groups.values()) == ["101", "102", "101", "102"]
    assert any("2 tiles with several values of 'district'" in note for note in data.notes)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (None, {"101": [101], "102": [102], "105": [105], "108": [108]}),
        ("district in (101, 108)", {"101": [101], "108": [108]}),
        ("district == 105", {"not 105": [101, 102, 108], "105": [105]}),
    ],
)
def test_each_selected_category_has_a_matrix(where, expected):
    strata = compare_strata(open_layer("district").model(), "district", where)
    assert strata.labels == list(expected)
    for matrix, codes in zip(strata.matrices, expected.values(), strict=True):
        cells = (2 * TRUTH[0] + PRED[0])[np.isin(DISTRICTS, codes)]
        assert matrix[:, :2].ravel().tolist() == np.bincount(cells).tolist()


def test_findings_name_each_category_with_low_recall():
    districts, random = 101 + np.arange(160) % 8, np.random.default_rng(1)
    error_rates = np.where(np.isin(districts, (101, 102)), 0.5, 0.1)
    truth = random.integers(0, 2, (160, 16, 16))
    pred = truth ^ ((random.random(truth.shape) < error_rates[:, None, None]) & (truth == 1))
    tiles = explorer.open_dataset(truth=truth, pred=pred).tiles
    metadata = pd.DataFrame({"tile": tiles, "district": districts})
    data = explorer.open_dataset(truth=truth, pred=pred, tile_metadata=metadata)
    findings = data.findings(features="district").query("significant")
    assert sorted(findings["condition"]) == ["district is 101", "district is 102"]
    assert sorted(findings["where"]) == ["district == 101", "district == 102"]


def test_condition_states_wide_integer_threshold_exactly():
    data = open_layer("acquired", 20_240_301 + np.arange(1024, dtype="int32").reshape(32, 32))
    condition = FeatureSplits(data.model(), "acquired").get_condition(0)
    assert str(condition.selection) == "acquired >= 20240350"
    assert condition.description == "acquired is at least 20,240,350"


def test_cloud_fraction_bins_of_raster_masks_are_labelled_as_fractions():
    paths = [f"clouds_2020-0{month}.tif" for month in range(1, 8)]
    for path in paths:
        write_raster(path, TRUTH[1])
    axis = open_layer("soil", clouds=paths).model().get_axis("cloud_fraction")
    assert axis.edge_labels[:3] == ("0/7", "1/7", "2/7")
    assert (*axis.labels[:2], axis.labels[-1]) == ("under 1/7", "1/7 to 2/7", "7/7")
