"""dataset.toml, `save_tile`, `save_settings`, and imagery shared between native models."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import formats

from explorer import InputError, open_dataset, save_settings, save_tile
from explorer.core import presets
from explorer.core.labels import NO_LABEL
from explorer.core.legend import ClassStyle, Legend
from explorer.io import NoDataFoundError

EXAMPLE = Path(__file__).parents[2] / "data" / "dataset.toml"
LABELS = np.array([[0, 1, 2, 3]])
IMAGERY = {"spectral": np.ones((2, 3, 1, 4)), "clarity": np.eye(3, 4).reshape(3, 1, 4)}


@pytest.fixture
def root(tmp_path):
    for name in ("north_1", "south_1"):
        save_tile(tmp_path / "net", name, gt=LABELS, pred=LABELS[:, ::-1], **IMAGERY)
    return tmp_path


def test_config_keys_are_applied(root):
    formats.write_text(
        root / "dataset.toml",
        """\ufeffbands = ["Red", "Red edge"]
        dates = ["January", "feb", "Apr"]
        scale = [2, 3]
        offset = 1
        pixel_size = 20
        boundary_width = 2
        ignore = [0]
        classes = { 1 = "Trees", 2 = { name = "Mine", color = [255, 0, 0] } }
        recode = { all = { 3 = 2 }, net = { 1 = "ignore" } }
        groups = { north = "north_*", south = ["south_1"] }""",
    )
    for data in (open_dataset(root), open_dataset(root / "net")):
        (source,) = data.sources
        schema, tile = source.schema, source.open_tile("north_1")
        assert (schema.bands, schema.dates) == (("red", "red_edge"), ("jan", "feb", "apr"))
        assert (schema.gaps, schema.pixel_size, schema.boundary_width) == ((2,), 20, 2)
        assert (data.legend.names, data.legend.colours[1]) == (("Trees", "Mine"), "#ff0000")
        assert tile.truth.tolist() == [[NO_LABEL, 1, 2, 2]]
        assert tile.pred.tolist() == [[2, 2, NO_LABEL, NO_LABEL]]
        assert tile.spectral[:, 0, 0, 0].tolist() == [4, 6]
        assert source.groups == {"north_1": "north", "south_1": "south"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("clases = []", "'clases' is not a setting.*classes"),
        ("version = 2\nnovelty = 1", "'version' is newer"),
        ("bands = [", "not valid TOML"),
        ("bands = ['a']", "'bands' names 1 bands, but .* has 2"),
        ("bands = ['a', 'A']", "'bands' holds 'a' twice"),
        ("dates = [2020-01-01]", "'dates' names 1"),
        ("gaps = ['jun']", "'gaps'"),
        ("scale = '0.1'", "'scale' must be a valid number"),
        ("scale = [1, 2, 3]", "'scale' has 3 values"),
        ("scale = 0.0001\noffset = -0.1", "'offset'.*write -1000"),
        ("pixel_size = 0", "'pixel_size' must be greater than 0"),
        ("ignore = [1.5]", "'ignore' must be a valid integer"),
        ("[classes]\nforest = 1", "'classes.forest' must be a class code"),
        ("[classes]\n1 = 'a'\nscale = 2", r"Move 'scale' above \[classes\]"),
        ("[classes]\n1 = { colour = 'greenish' }", "'classes.1.colour' must be a colour"),
        ("[recode]\n1 = 2", "'recode.1' must be a table"),
        ("[groups]\na = '*'\nb = 'north_1'", "'groups' puts 'north_1' in both"),
        ("[paths]\ntruths = 'a'", "'paths.truths'"),
    ],
)
def test_errors_name_the_file_and_the_key(root, content, cause):
    formats.write_text(root / "dataset.toml", content)
    with pytest.raises(InputError, match=f"dataset.toml: .*{cause}"):
        open_dataset(root)


@pytest.mark.parametrize(
    ("side", "top", "named"), [(224, 3, True), (224, 4, False), (32, 3, False)]
)
def test_example_names_only_west_african_data(tmp_path, side, top, named):
    shutil.copy(EXAMPLE, tmp_path)
    labels = np.arange(side * side).reshape(side, side) % (top + 1)
    spectral = np.zeros((6, 7, side, side))
    save_tile(tmp_path / "net", "a", gt=labels, pred=labels, spectral=spectral, compress=True)
    data = open_dataset(tmp_path)
    assert ("Rubber" in data.legend.names) == (presets.WEST_AFRICAN_NOTE in data.notes) == named


def test_example_config_applies_only_after_editing(root):
    shutil.copy(EXAMPLE, root)
    assert "is not applied" in open_dataset(root).notes[-1]
    lines = EXAMPLE.read_text().splitlines()
    formats.write_text(
        root / "dataset.toml", "\n".join(x for x in lines if not x.startswith(("bands", "dates")))
    )
    edited = open_dataset(root)
    assert edited.legend.names[2] == "Rubber" and "edited copy" in edited.notes[-1]


def test_shipped_data_directory_has_no_data(tmp_path):
    for name in ("dataset.toml", "README.md"):
        shutil.copy(EXAMPLE.with_name(name), tmp_path)
    with pytest.raises(NoDataFoundError):
        open_dataset(tmp_path)


def test_saved_results_are_not_recoded_or_scaled_twice(root):
    formats.write_text(
        root / "dataset.toml", "ignore = [0]\nscale = 2\n[recode.all]\n1 = 2\n2 = 3\n3 = 1"
    )
    first = open_dataset(root)
    for name in first.tiles:
        tile = first.model().tile_reader.read_tile(name)
        save_tile(root / "copy", name, gt=tile.truth, pred=tile.pred)
    legend = Legend.from_codes(first.legend.codes, {1: ClassStyle('A "b"\n\\ é')})
    save_settings(root / "copy", legend, first.model().schema, groups={"north_1": "n"})
    both = open_dataset(root)
    assert (
        formats.get_matrix(both, "copy")
        == formats.get_matrix(both, "net")
        == formats.get_matrix(first)
    )
    assert both.legend.names[0] == 'A "b"\n\\ é' and both.sources[0].groups == {"north_1": "n"}
    assert (both.model("copy").tile_reader.read_tile("north_1").spectral == 2).all()


def test_label_only_model_uses_sibling_imagery(root):
    for name in ("north_1", "own"):
        save_tile(root / "bare", name, gt=LABELS, pred=LABELS)
    for data in (open_dataset(root), open_dataset(root / "bare")):
        assert data.confusion("bare", "cloudy_dates == 1").counts.sum() == 3
    save_tile(
        root / "net", "north_1", gt=LABELS, pred=LABELS, clarity=np.ones((3, 1, 4)), overwrite=True
    )
    assert open_dataset(root).confusion("bare", "cloudy_dates == 3").counts.sum() == 4


def test_unrelated_sibling_imagery_is_not_used(root):
    save_tile(root / "unrelated", "north_1", gt=LABELS + 1, pred=LABELS)
    assert not open_dataset(root / "unrelated").sources[0].schema.clouds


def test_save_tile_validates_and_does_not_overwrite(tmp_path):
    path = save_tile(tmp_path, "a", gt=np.ma.masked_equal([[7, 40000]], 7), pred=[[np.nan, 1]])
    saved = dict(np.load(path))
    assert (saved["gt"].tolist(), saved["pred"].tolist()) == ([[-1, 40000]], [[-1, 1]])
    for name, pred, cause in (
        ("a", LABELS, "exists"),
        ("b", LABELS.T, "shape"),
        ("../c", LABELS, "plain"),
    ):
        with pytest.raises(InputError, match=cause):
            save_tile(tmp_path, name, gt=LABELS, pred=pred)
    assert list(tmp_path.iterdir()) == [path]
