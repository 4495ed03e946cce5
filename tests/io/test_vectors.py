"""Vector truth."""

import numpy as np
import pytest
import shapely
from rasterio.warp import transform
from support import formats

from explorer import InputError, open_dataset
from explorer.core.labels import NO_LABEL

LABELS = np.array([[0, 1, 2], [2, 1, 0]], np.uint8)


@pytest.fixture
def pair(tmp_path):
    return {role: formats.write_tif(tmp_path / f"{role}.tif", LABELS) for role in ("truth", "pred")}


def has_note(data, words):
    return any(words in note for note in data.notes)


@pytest.mark.parametrize("name", ["new!plots.gpkg", "plots.gpkg;2.gpkg"])
def test_vector_path_with_uri_syntax_is_rejected(tmp_path, pair, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    other = formats.write_vectors(
        tmp_path / "plots.gpkg", [formats.make_pixel_box(0, 0, 2, 1)], label=[0]
    )
    (tmp_path / name).write_bytes(other.read_bytes())
    with pytest.raises(InputError, match="path with '!' or ';'"):
        open_dataset(truth=tmp_path / name, pred=pair["pred"])


def test_polygons_keep_their_ids_and_names_need_codes(tmp_path, pair):
    boxes = [
        formats.make_pixel_box(0, 0, 2, 1),
        formats.make_pixel_box(0, 1, 1, 3),
        formats.make_pixel_box(50, 50, 51, 51),
    ]
    to_lon_lat = lambda xy: np.column_stack(transform(formats.UTM, "EPSG:4326", *xy.T))  # noqa: E731
    shapes = shapely.transform(boxes, to_lon_lat)
    fields = {"id": [70, 80, 90], "crop": ["Palm", "rubber", "palm"], "owner": list("abc")}
    truth = formats.write_vectors(tmp_path / "plots.geojson", shapes, "EPSG:4326", **fields)
    with pytest.raises(InputError, match="--truth-field"):
        open_dataset(truth=truth, pred=pair["pred"])
    with pytest.raises(InputError, match=r"'Palm'.*\[classes\]"):
        open_dataset(truth=truth, pred=pair["pred"], truth_field="crop")
    data = open_dataset(
        truth=truth, pred=pair["pred"], truth_field="crop", classes=["palm", "rubber"]
    )
    tile = formats.read_first_tile(data)
    assert tile.truth.tolist() == [[0, 1, 1], [0, NO_LABEL, NO_LABEL]]
    np.testing.assert_array_equal(
        tile.get_layer("polygon_id"), [[70, 80, 80], [70, np.nan, np.nan]]
    )
    assert data.confusion(where="polygon_id == 80").counts.sum() == 2
    assert has_note(data, "1 of its 3 features lie outside")


def test_points_label_their_pixels(tmp_path, pair):
    points = shapely.points(
        [(formats.WEST + 11, formats.NORTH - 1), (formats.WEST + 29, formats.NORTH - 19)]
    )
    truth = formats.write_vectors(tmp_path / "a.gpkg", points, label=[1, 2])
    assert formats.get_matrix(open_dataset(truth=truth, pred=pair["pred"])) == [
        [0, 0, 0],
        [0, 1, 0],
        [1, 0, 0],
    ]
    with_background = open_dataset(truth=truth, pred=pair["pred"], background=0)
    assert with_background.confusion().counts.sum() == LABELS.size


def test_disjoint_or_multilayer_vectors_raise_input_error(tmp_path, pair):
    truth = formats.write_vectors(
        tmp_path / "a.gpkg", [shapely.box(0, 0, 1, 1)], layer="far", label=[1]
    )
    with pytest.raises(InputError, match="Check its CRS"):
        open_dataset(truth=truth, pred=pair["pred"])
    formats.write_vectors(truth, [formats.make_pixel_box(0, 1, 2, 2)], layer="near", label=[1])
    with pytest.raises(InputError, match="far, near"):
        open_dataset(truth=truth, pred=pair["pred"])
    assert formats.get_matrix(open_dataset(truth=truth, pred=pair["pred"], truth_layer="near")) == [
        [2]
    ]
