"""Imagery and cloud masks in raster files."""

import numpy as np
import pytest
from support import formats

from explorer import InputError, open_dataset

LABELS = np.array([[0, 1, 2], [2, 1, 0]], np.uint8)


@pytest.fixture
def pair(tmp_path):
    return {role: formats.write_tif(tmp_path / f"{role}.tif", LABELS) for role in ("truth", "pred")}


def fill_bands(*values, dtype=np.uint16):
    return np.array(values, dtype)[:, None, None] * np.ones(LABELS.shape, dtype)


def has_note(data, words):
    return any(words in note for note in data.notes)


def test_jpeg_2000_imagery(tmp_path, pair):
    lossless = {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}
    for band, value in (("B04", 1000), ("B08", 3000)):
        formats.write_tif(
            tmp_path / "s2" / f"T30NWN_20200301T102021_{band}_10m.jp2",
            fill_bands(value),
            **lossless,
        )
    model = open_dataset(**pair, image=tmp_path / "s2").model()
    np.testing.assert_allclose(model.tile_reader.read_feature_values("truth", "ndvi"), 0.5)


def test_band_descriptions_scale_and_offset(tmp_path, pair):
    tags = {"descriptions": ("NIR", "Red"), "scales": (1e-4, 1e-4), "offsets": (-0.1, -0.1)}
    image = formats.write_tif(tmp_path / "i.tif", fill_bands(4500, 1500), tags=tags, nodata=0)
    model = open_dataset(**pair, image=image).model()
    np.testing.assert_allclose(
        model.tile_reader.read_feature_values("truth", "ndvi"), 0.75, rtol=1e-5
    )
    np.testing.assert_allclose(
        model.tile_reader.read_feature_values("truth", "red"), 0.05, rtol=1e-5
    )


@pytest.mark.parametrize(
    "files",
    [
        {"x_20200301_B04": 1, "x_20200301_B08": 2, "a_20200401_B08": 4, "a_20200401_B04": 3},
        {"2020-03-01/red": 1, "2020-03-01/nir": 2, "2020-04-01/red": 3, "2020-04-01/nir": 4},
        {"s2_march": (1, 2), "s2_april": (3, 4)},
        {"red": (1, 3), "nir": (2, 4)},
        {"all": (1, 2, 3, 4)},
    ],
)
def test_imagery_by_band_or_by_date(tmp_path, pair, files):
    for name, values in files.items():
        formats.write_tif(tmp_path / "s2" / f"{name}.tif", fill_bands(*np.atleast_1d(values)))
    tile = formats.read_first_tile(
        open_dataset(**pair, image=tmp_path / "s2", bands=["red", "nir"])
    )
    assert tile.spectral[..., 0, 0].tolist() == [[1, 3], [2, 4]]


def test_band_files_pair_with_chips_and_missing_image_is_reported(tmp_path):
    for chip in (1, 10, 11):
        formats.write_tif(tmp_path / "labels" / f"chip_{chip}.tif", LABELS)
        for band in ("B04", "B08") * (chip < 11):
            formats.write_tif(
                tmp_path / "images" / f"chip_{chip}_{band}.tif", fill_bands(chip * int(band[1:]))
            )
    data = open_dataset(
        truth=tmp_path / "labels",
        pred=tmp_path / "labels",
        image=tmp_path / "images",
        sensor="sentinel2",
    )
    assert [
        data.model().tile_reader.read_feature_values(f"chip_{chip}", "nir")[0, 0]
        for chip in (1, 10)
    ] == [8, 80]
    assert data.model().tile_reader.read_tile("chip_11").spectral is None and has_note(
        data, "No image file"
    )


def test_scl_is_a_cloud_mask_only_when_declared(run_cli, tmp_path, pair):
    scl = formats.write_tif(tmp_path / "scl.tif", np.uint8([[3, 4, 8], [9, 10, 11]]))
    inputs = ["--truth", pair["truth"], "--pred", pair["pred"], "--cloud-masks", scl]
    result = run_cli("metrics", *inputs, "--scl", "--where", "cloudy_dates == 1", "--json").json
    assert np.sum(result["models"]["pred"]["matrix"]) == 4
    with pytest.raises(InputError, match="--cloud-mask-type scl"):
        formats.read_first_tile(open_dataset(**pair, clouds=scl)).read_clouds()


def test_cloud_masks_must_have_the_dates_of_the_images(tmp_path, pair):
    for directory, days in (("i", "12"), ("c", "13")):
        for day in days:
            formats.write_tif(tmp_path / directory / f"2020-01-0{day}.tif", fill_bands(1))
    with pytest.raises(InputError, match="2020_01_03, but no image"):
        open_dataset(**pair, image=tmp_path / "i", clouds=tmp_path / "c")
