import numpy as np
import pandas as pd
import pytest
from support import formats

from explorer import InputError, open_dataset
from explorer.io.formats.table import read_columns

CLEAN = (
    "path,label,pred,prob_River,prob_Forest\n"
    "a/1.png,Forest,Forest,0.25,0.75\n"
    "a/2.png,Forest,River,0.5,0.5\n"
    "b/1.png,River,River,1,0\n"
)
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.", "0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "header case": CLEAN.replace("path,label,pred,prob", "Path, LABEL ,Prediction,Prob"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "title": "Results, first run\n,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "windows paths": CLEAN.replace("/", "\\"),
    "total row": CLEAN + "Total,,,1.75,1.25\n",
    "header spelling": CLEAN.replace("prob_River", "PROB RI_VER"),
    "percentages": CLEAN.replace("0.25,0.75", "25%,75%"),
    "class case": CLEAN.replace("River,River", "river,RIVER"),
    "index column": "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_spreadsheet_variants_give_same_result(tmp_path, variant):
    data = open_dataset(formats.write_text(tmp_path / "net.csv", VARIANTS[variant]))
    assert data.models == ["net"] and sorted(data.tiles) == ["a/1.png", "a/2.png", "b/1.png"]
    assert data.legend.names == ("Forest", "River") and formats.get_matrix(data) == [[1, 1], [0, 1]]
    assert data.sources[0].prob_classes == (1, 0) and data.sources[0].schema.layers == ()
    assert data.model().tile_reader.read_tile("a/1.png").prob.ravel().tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("path,class,guess\na,1,1\n", "needs the columns 'label' and 'pred'"),
        ("path,label,pred\n", "no rows"),
        ("path,label,pred\na,1,1\na,1,0\n", "'a' is in 2 rows"),
        ("path,label,pred\na,1\n", "has 2 cells"),
        ("label,pred,Pred\n1,1,0\n", "two columns"),
        ("label,pred\nForest,1\n", "mix of names"),
        ("label,pred\n1,1.7\n", "fractions"),
        ("label,prob_0,prob_1\n1,high,0\n", "'high' in data row 1"),
        ("label,pred\n" + "".join(f"c{n},c0\n" for n in range(300)), "limit is 255"),
        ("label,pred\nForêt,Forêt\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_invalid_table_error_names_cause(run_cli, tmp_path, content, cause):
    (tmp_path / "net.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = run_cli("metrics", tmp_path / "net.csv")
    assert result.exit_code == 2 and "net.csv" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("first", [0, 1])
def test_numbered_labels_take_their_names_from_the_probability_columns(tmp_path, first):
    rows = f"{first},{first},.9,.1\n{first},{first + 1},.2,.8\n"
    data = open_dataset(
        formats.write_text(tmp_path / "m.csv", "label,pred,prob_Sea,prob_Land\n" + rows)
    )
    assert (data.legend.codes, data.legend.names) == ((first, first + 1), ("Sea", "Land"))


def test_empty_cells_and_a_missing_pred_column(tmp_path):
    content = "path,label,prob_a,prob_b\n1,a,.1,.9\n2,,.9,.1\n3,b,,\n"
    model = open_dataset(formats.write_text(tmp_path / "m.csv", content)).model()
    assert (
        model.count_matrix().tolist() == [[0, 1, 0], [0, 0, 1]]
        and model.label_counts.ignored.sum() == 1
    )


def test_image_files_give_rgb_and_statistics(tmp_path):
    formats.write_png(tmp_path / "images/a/1.png", np.full((4, 4, 3), [0, 255, 0]))
    formats.write_png(tmp_path / "images/a/2.png", np.tile([0, 255], (4, 2)))
    formats.write_text(tmp_path / "images/b/1.png", "damaged")
    table = formats.write_text(tmp_path / "net.csv", CLEAN)
    assert "--image" in open_dataset(table).notes[0]
    data = open_dataset(table, image=tmp_path / "images")
    model, names = data.model(), ("brightness", "contrast", "texture", "saturation", "greenness")
    assert model.tile_reader.read_tile("a/1.png").rgb[0, 0].tolist() == [0, 255, 0]
    for tile, expected in (("a/1.png", [1 / 3, 0, 0, 1, 2]), ("a/2.png", [0.5, 0.5, 0.5, 0, 0])):
        result = [model.tile_reader.read_feature_values(tile, name).item() for name in names]
        assert result == pytest.approx(expected, abs=1e-6)
    assert data.confusion().counts.sum() == 3
    assert data.confusion(where="brightness >= 0").counts.sum() == 2
    beside = open_dataset(formats.write_text(tmp_path / "images" / "net.csv", CLEAN))
    assert beside.model().tile_reader.read_tile("a/2.png").rgb.shape == (4, 4, 3)


def test_other_columns_are_features_and_groups():
    columns = {"label": [0, 1, 1], "pred": [0, 1, 0], "Sun angle": [1.5, 2.5, None]}
    frame = pd.DataFrame(columns | {"region": ["north", "south", "south"], "group": list("xxy")})
    data = open_dataset(frame)
    assert formats.get_matrix(data, where="sun_angle > 2") == [[0, 0], [0, 1]]
    assert formats.get_matrix(data, where="region == 'south'") == [[0, 0], [1, 1]]
    assert list(data.sources[0].groups.values()) == list("xxy")


def test_run_is_one_model_and_several_tables_share_their_codes(tmp_path):
    formats.write_text(tmp_path / "run" / "predictions.csv", CLEAN)
    formats.write_text(tmp_path / "run" / "validation.csv", CLEAN)
    formats.write_text(tmp_path / "history.csv", "epoch,loss\n1,2\n")
    formats.write_text(tmp_path / "other.csv", "path,label,pred\nb/1.png,River,Crop\n")
    assert open_dataset(tmp_path / "run").models == ["run"]
    data = open_dataset(tmp_path)
    assert sorted(data.models) == ["other", "run"]
    assert data.legend.names == ("Crop", "Forest", "River")
    assert formats.get_matrix(data, "other")[2] == [1, 0, 0] and formats.get_matrix(data, "run")[
        2
    ] == [0, 0, 1]
    assert any("history.csv" in note for note in data.notes)


def test_declared_classes_set_the_codes(tmp_path):
    table = formats.write_text(tmp_path / "m.csv", CLEAN)
    assert formats.get_matrix(open_dataset(table, classes={5: "river", 7: "forest"})) == [
        [1, 0],
        [1, 1],
    ]
    with pytest.raises(InputError, match="Unknown class 'Forest'"):
        open_dataset(table, classes={5: "river", 7: "forests"})


def test_read_columns_skips_title_and_blank_rows(tmp_path):
    path = formats.write_text(tmp_path / "s.csv", "Strata\nStratum;Pixels\n a ;1\n;\nb;\n")
    assert read_columns(path, ["stratum", "pixels"]) == {
        "stratum": ["a", "b"],
        "pixels": ["1", None],
    }


def test_unicode_forms_are_one_class(tmp_path):
    path = formats.write_text(tmp_path / "m.csv", "label,pred\nFor\u00eat,Fore\u0302t\nEau,Eau\n")
    assert formats.get_matrix(open_dataset(path)) == [[1, 0], [0, 1]]
