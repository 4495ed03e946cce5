"""Format details where the input layer replaces or checks GDAL, Pillow or Arrow."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from support import formats

from explorer import InputError, open_dataset
from explorer.io.formats.gdal import GdalRaster, read_cached_grid
from explorer.io.interpretation import colours as colour_masks

LABELS = (np.arange(64 * 64).reshape(64, 64) % 3).astype(np.uint8)
SIDECAR_XML = """<PAMDataset><GeoTransform>7, 2, 0, 9, 0, -2</GeoTransform>
<PAMRasterBand band="1"><NoDataValue>2</NoDataValue></PAMRasterBand></PAMDataset>"""


def test_cached_grid_matches_gdal(tmp_path):
    profiles = [
        {},
        {"transform": formats.make_transform(123.456, -7e6, 0.3), "nodata": 1},
        {"crs": "EPSG:32631"},
        {"crs": "EPSG:4326", "transform": formats.make_transform(-1.25, 6.5, 1 / 12_000)},
        {"crs": "+proj=laea +lat_0=5 +lon_0=20"},
        {"crs": "+proj=laea +lat_0=5 +lon_0=21"},
        {"crs": None},
        {"transform": rasterio.Affine(10, 1, 5, 1, -10, 5)},
        {"transform": rasterio.Affine(10, 0, 5, 0, 10, 5)},
        {"bigtiff": "yes"},
        {"endianness": "big"},
        {"driver": "COG"},
        {"tags": {"scales": [0.5], "descriptions": ["height"]}},
    ]
    paths = [
        formats.write_tif(tmp_path / f"{n}.tif", LABELS, **item)
        for n, item in enumerate([*profiles, {}, {}])
    ]
    with rasterio.open(paths[-2], "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
    formats.write_text(tmp_path / f"{paths[-1].name}.aux.xml", SIDECAR_XML)
    for path in paths * 2:
        raster = GdalRaster(str(path))
        with rasterio.open(path) as file:
            assert raster.grid.transform == tuple(file.transform)[:6], path
            assert raster.grid.crs == (file.crs.to_wkt() if file.crs else ""), path
            assert (raster.nodata, raster.scales) == (file.nodata, file.scales), path
            assert raster.band_names == file.descriptions
    assert read_cached_grid(str(paths[1])) == GdalRaster(str(paths[1])).grid


@pytest.mark.parametrize(
    ("name", "lossy", "exact"),
    [
        ("a.tif", {"compress": "webp"}, {"compress": "webp", "webp_lossless": True}),
        ("a.tif", {"compress": "lerc", "max_z_error": 1}, {"compress": "lerc"}),
        ("a.jp2", {}, {"reversible": "yes", "quality": 100}),
    ],
)
def test_lossy_compression_is_rejected_as_labels(name, lossy, exact, tmp_path):
    def write_raster(directory, options):
        (path := tmp_path / directory / name).parent.mkdir()
        form = {
            "count": 3,
            "dtype": "uint8",
            "transform": formats.make_transform(),
            "crs": formats.UTM,
        }
        with rasterio.open(path, "w", None, 64, 64, **form, **options) as file:
            file.write(np.stack([LABELS] * 3))
        return path

    truth = formats.write_tif(tmp_path / "truth.tif", LABELS)
    assert open_dataset(truth=truth, pred=write_raster("exact", exact)).confusion().accuracy == 1
    with pytest.raises(InputError, match=f"{name}: lossy .* cannot hold labels"):
        open_dataset(truth=truth, pred=write_raster("lossy", lossy))


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize("channels", [2, 3])
def test_16_bit_channels_are_not_read_as_zeros(channels, tmp_path):
    with rasterio.open(tmp_path / "a.png", "w", "PNG", 64, 64, channels, dtype="uint16") as file:
        file.write(np.stack([LABELS] * channels).astype(np.uint16))
    if channels == 3:  # the second of two channels is alpha, which hides class 0
        data = open_dataset(truth=tmp_path / "a.png", pred=tmp_path / "a.png")
        assert formats.get_matrix(data) == formats.count_pairs(LABELS, LABELS, [0, 1, 2])
    labels = formats.write_png(tmp_path / "b.png", LABELS)
    as_imagery = open_dataset(truth=labels, pred=labels, image=tmp_path / "a.png")
    np.testing.assert_array_equal(
        np.nan_to_num(formats.read_first_tile(as_imagery).spectral[0, 0]), LABELS
    )


def test_truncated_png_and_wrong_encoding_are_named_in_error(tmp_path):
    path = formats.write_png(tmp_path / "a.png", LABELS)
    path.write_bytes(path.read_bytes().replace(b"\rIHDR", b"\5IHDR"))
    with pytest.raises(InputError, match=r"a\.png: truncated"):
        open_dataset(truth=path, pred=path)
    shapes = formats.write_vectors(
        tmp_path / "a.shp", [formats.make_pixel_box(0, 0, 9, 9)], label=[1], nom=["forêt"]
    )
    table = shapes.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace("ê".encode(), b"\xea "))
    with pytest.raises(InputError, match=r"a\.shp: its attributes are not in the encoding"):
        open_dataset(truth=shapes, pred=formats.write_tif(tmp_path / "pred.tif", LABELS))


def test_value_scan_is_repeated_only_after_a_change(tmp_path, monkeypatch):
    colours = np.array([[0, 0, 0], [0, 128, 0], [255, 0, 0]], np.uint8)
    for index in range(20):
        formats.write_png(tmp_path / "masks" / f"{index}.png", colours[LABELS % 2])
    inputs = {"truth": tmp_path / "masks", "pred": tmp_path / "masks"}
    assert open_dataset(**inputs).classes == [0, 1]
    scanned_paths, read_colours = set(), colour_masks.read_colours

    def record_scan(raster, block):
        scanned_paths.add(raster.origin)
        return read_colours(raster, block)

    monkeypatch.setattr(colour_masks, "read_colours", record_scan)
    assert open_dataset(**inputs).classes == [0, 1] and len(scanned_paths) == 4
    formats.write_png(tmp_path / "masks" / "15.png", colours[LABELS])
    assert open_dataset(**inputs).classes == [0, 1, 2] and len(scanned_paths) == 20


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("note", ["plain", "two\nlines"])
def test_table_with_many_chunks_and_batches(form, note, tmp_path):
    generator, rows = np.random.default_rng(0), 40_000
    truth, pred = generator.integers(0, 3, (2, rows))
    names = np.array(["Crop", "Forest", "Water"])
    paths = [f"images\\{row}.jpg" for row in range(rows)]
    frame = pd.DataFrame({"path": paths, "label": names[truth], "pred": names[pred], "note": note})
    options = {"row_group_size": 7_000} if form == "parquet" else {}
    for model, order in (("a", slice(None)), ("b", generator.permutation(rows))):
        getattr(frame.iloc[order], f"to_{form}")(tmp_path / f"{model}.{form}", **options)
    for data in (open_dataset(tmp_path), open_dataset(tmp_path)):
        assert (
            formats.get_matrix(data, "a")
            == formats.get_matrix(data, "b")
            == formats.count_pairs(truth, pred, [0, 1, 2])
        )
    assert data.model("a").tiles[-1] == "images/39999.jpg"
    assert data.count(model="a", where="agrees_with_b == 1") == rows
