"""STAC as imagery and cloud masks."""

import json

import numpy as np
import pystac
import pytest
import rasterio
import xarray as xr
from rasterio.warp import reproject
from support import formats
from support.http_server import FileServer
from support.stac_items import create_item, write_asset, write_item_collection, write_json

from explorer import InputError, open_dataset

SHAPE = (4, 6)


@pytest.fixture
def open_stac(tmp_path):
    """`open_stac(items)` opens them as the imagery of a 4 × 6 truth."""
    truth = formats.write_tif(tmp_path / "truth.tif", np.resize(np.uint8([0, 1]), SHAPE))

    def open_items(items=None, **options):
        if items is not None:
            options.setdefault("image", write_item_collection(tmp_path / "items.json", items))
        return open_dataset(truth=truth, pred=truth, **options)

    return open_items


def write_band(root, name, value, offset=0, shape=SHAPE, transform=None, common_name="red"):
    fields = {
        "eo:bands": [{"common_name": common_name}],
        "raster:bands": [{"nodata": 0, "scale": 1e-4, "offset": offset}],
    }
    return write_asset(root, name, np.full(shape, value, np.uint16), transform, **fields)


def get_facts(data, role):
    (description,) = (item for item in data.sources[0].descriptions if item.role == role)
    return {fact.name: (fact.value, fact.origin) for fact in description.facts}


def test_each_item_has_its_own_offset_and_one_day_is_mosaicked(open_stac, tmp_path):
    east = formats.make_transform(formats.WEST + 20)
    far = formats.make_transform(formats.WEST + 90_000)
    bands = {
        ("b", "2022-03-01"): write_band(tmp_path, "b.tif", 4000, -0.1, (4, 3), east),
        ("a", "2022-03-01"): write_band(tmp_path, "a.tif", [1000, 0, 0, 1000], 0, (4, 4)),
        ("c", "2021-12-20"): write_band(tmp_path, "c.tif", 2000),
        ("d", "2020-01-01"): write_band(tmp_path, "d.tif", 1, transform=far) | {"href": "no.tif"},
    }
    items = [
        create_item(*key, {"B04": band}, platform="sentinel-2a") for key, band in bands.items()
    ]
    data = open_stac(items)
    assert data.model().schema.dates == ("2021_12_20", "2022_03_01")
    expected = [[0.2] * 6, [0.1, np.nan, 0.3, 0.1, 0.3, np.nan]]
    np.testing.assert_allclose(formats.read_first_tile(data).spectral[0, :, 0], expected, 1e-6)
    facts = get_facts(data, "image")
    assert facts["sensor"] == ("sentinel2", "metadata") and facts["bands"][0] == "red"
    assert facts["offset by item"][0] == "0 on 2021_12_20, 2022_03_01; -0.1 on 2022_03_01"
    assert any("1 STAC item " in note for note in data.notes)

    declared = open_stac(items, scale=0.5, image_nodata="none")
    expected = [500, 0, 0, 500, 2000, np.nan]
    np.testing.assert_allclose(formats.read_first_tile(declared).spectral[0, 1, 0], expected)


def test_changed_metadata_or_asset_invalidates_the_index(open_stac, tmp_path):
    for value, offset, expected_count in ((3000, 0, 24), (3000, -0.1, 0), (4000, -0.1, 24)):
        if (value, offset) != (3000, -0.1):
            band = write_band(tmp_path, "a.tif", value)
        band["raster:bands"][0]["offset"] = offset
        data = open_stac([create_item("a", "2022-03-01", {"red": band})])
        assert np.sum(formats.get_matrix(data, where="red > 0.25")) == expected_count


def test_band_metadata_of_each_style(open_stac, tmp_path):
    def write_plain(name, value, **fields):
        return write_asset(tmp_path, f"{name}.tif", np.full(SHAPE, value, np.uint16), **fields)

    def describe(name, common_name):
        return {"eo:bands": [{"name": name, "common_name": common_name}]}

    unread = {"href": "absent.tif"}
    by_baseline = {
        "B04": write_plain("B04", 2000, **describe("B04", "red")),
        "B05": write_plain("B05", 1100, **describe("B05", "rededge")),
        "B06": write_plain("B06", 1200, **describe("B06", "rededge")),
        "B08": write_plain("B08", 4000, **describe("B08", "nir")),
    }
    by_baseline |= {
        "B04-jp2": by_baseline["B04"] | {"href": "absent.jp2", "type": "image/jp2"},
        "visual": by_baseline["B04"] | unread,
        "AOT": write_plain("AOT", 1) | unread,
    }
    planes = np.uint16([10, 1, 2, 30])[:, None, None] * np.ones(SHAPE, np.uint16)
    bands = [{"eo:common_name": "red"}, {"name": "B05"}, {"name": "B06"}, {"name": "B08"}]
    stack = write_asset(tmp_path, "stack.tif", planes, bands=bands, **{"raster:scale": 0.01})
    data = open_stac(
        [
            create_item(
                "S2B_30NWN_20220301_0_L2A",
                "2022-03-01",
                by_baseline,
                **{"s2:processing_baseline": "04.00"},
            ),
            create_item("S2B_30NWN_20220401_0_L2A", "2022-04-01", {"data": stack})
            | {"stac_version": "1.1.0"},
        ]
    )
    assert data.model().schema.bands == ("red", "b05", "b06", "nir")
    expected = [[0.1, 0.1], [0.01, 0.01], [0.02, 0.02], [0.3, 0.3]]
    np.testing.assert_allclose(formats.read_first_tile(data).spectral[..., 0, 0], expected, 1e-5)


def test_other_crs_equals_gdal_warp(open_stac, tmp_path):
    values = np.arange(1, 401, dtype=np.uint16).reshape(20, 20)
    (west,), (north,) = rasterio.warp.transform(
        formats.UTM, "EPSG:3857", [formats.WEST - 33], [formats.NORTH + 33]
    )
    transform, expected = formats.make_transform(west, north, 7), np.zeros(SHAPE, np.uint16)
    source = {"src_transform": transform, "src_crs": "EPSG:3857"}
    reproject(
        values, expected, **source, dst_transform=formats.make_transform(), dst_crs=formats.UTM
    )
    asset = write_asset(tmp_path, "a.tif", values, transform, "EPSG:3857")
    data = open_stac([create_item("a", "2022-03-01", {"red": asset})])
    assert np.array_equal(formats.read_first_tile(data).spectral[0, 0], expected)


@pytest.mark.parametrize(
    ("key", "mask_type", "clear_cloudy_fill"),
    [
        ("SCL", "scl", [4, 9, 0]),
        ("qa_pixel", "landsat_qa", [21824, 22280, 1]),
        ("Fmask", "hls_fmask", [64, 66, 255]),
    ],
)
def test_masks_are_recognised_and_mosaicked(open_stac, tmp_path, key, mask_type, clear_cloudy_fill):
    def create_masked_item(name, indices):
        values = np.resize(np.uint16(clear_cloudy_fill)[indices], SHAPE)
        assets = {"red": write_band(tmp_path, "red.tif", 1)}
        return create_item(name, "2022-03-01", assets | {key: write_asset(tmp_path, name, values)})

    items = [
        create_masked_item("a.tif", [0, 1, 2, 2, 2, 0]),
        create_masked_item("b.tif", [1, 0, 0, 1, 2, 2]),
    ]
    for data in (open_stac(items), open_stac(clouds=tmp_path / f"items.json#{key}")):
        tile = formats.read_first_tile(data)
        assert tile.clouds[0, 0].tolist() == [0, 1, 0, 1, 0, 0]
        assert tile.unobserved[0, 0].tolist() == [0, 0, 0, 0, 1, 0]
        assert get_facts(data, "clouds")["mask type"] == (mask_type, "metadata")


def test_one_pass_across_midnight_utc_is_one_day(open_stac, tmp_path):
    geometry = {"type": "Point", "coordinates": [170, -45]}
    items = [
        create_item(time, "", {"red": write_band(tmp_path, "a.tif", 1)}, datetime=time)
        | {"geometry": geometry, "bbox": [170, -45, 170, -45]}
        for time in ("2022-02-28T23:59:50Z", "2022-03-01T00:00:10Z")
    ]
    assert open_stac(items).model().schema.dates == ("2022_03_01",)


def test_catalogue_reads_only_children_items_and_assets(open_stac, tmp_path):
    def create_catalogue(**links):
        links = {"root": "/root.json", "parent": "/root.json", "license": "/license"} | links
        return {"type": "Catalog", "links": [{"rel": k, "href": v} for k, v in links.items()]}

    band = write_band(tmp_path / "www/s2/a", "B04.tif", 2000)
    item_assets = {"B04": {key: band.pop(key) for key in ("eo:bands", "raster:bands")}}
    assets = {
        "B04": band,
        "thumbnail": {"href": "a.png", "type": "image/png", "roles": ["thumbnail"]},
    }
    write_json(tmp_path / "www/s2/a/item.json", create_item("a", "2022-03-01", assets))
    collection = create_catalogue(item="./a/item.json", child="../catalog.json")
    write_json(tmp_path / "www/s2/collection.json", collection | {"item_assets": item_assets})
    write_json(tmp_path / "www/catalog.json", create_catalogue(child="s2/collection.json"))
    with FileServer(tmp_path / "www") as server:
        for root in (server.url, tmp_path / "www"):
            data = open_stac(image=f"{root}/catalog.json")
            assert np.sum(formats.get_matrix(data, where="red > 0.19 and red < 0.21")) == 24
    expected_paths = {"/catalog.json", "/s2/collection.json", "/s2/a/item.json", "/s2/a/B04.tif"}
    assert {path for _, path in server.requests} == expected_paths


def test_remote_item_gets_no_local_file_and_other_hosts_get_no_headers(open_stac, tmp_path):
    band, tokens = write_band(tmp_path, "a.tif", 2000), []
    with FileServer(tmp_path) as catalogue, FileServer(tmp_path) as other:
        other.get_failure = lambda handler: tokens.append(handler.headers["X-Token"])
        catalogue.get_failure = lambda handler: None if handler.headers["X-Token"] else 401

        def open_item(href):
            item = create_item("a", "2022-03-01", {"red": band | {"href": href}})
            write_json(tmp_path / "item.json", item)
            options = {"headers": {"X-Token": "dummy"}}
            return open_stac(image=f"{catalogue.url}/item.json", storage_options=options)

        for href in ("a.tif", f"{other.url}/a.tif"):
            assert formats.read_first_tile(open_item(href)).spectral.max() == pytest.approx(0.2)
        assert set(tokens) == {None}
        with pytest.raises(InputError, match="not a network URL"):
            open_item((tmp_path / "a.tif").as_uri())


def test_pystac_objects_and_selected_assets(open_stac, tmp_path):
    assets = {
        name: write_band(tmp_path, f"{name}.tif", 1, common_name=name) for name in ("red", "nir")
    }
    path = write_json(tmp_path / "item.json", create_item("a", "2022-03-01", assets))
    item = pystac.Item.from_file(path)
    for image in (item, [item], pystac.ItemCollection([item]), path):
        assert open_stac(image=image).model().schema.bands == ("red", "nir")
    assert open_stac(image=f"{path}#nir").model().schema.bands == ("nir",)


def test_cube_truth_with_remote_prediction_and_stac(tmp_path):
    labels = np.resize(np.uint8([0, 1]), SHAPE)
    coordinates = {
        "y": formats.NORTH - 5.0 - 10 * np.arange(4),
        "x": formats.WEST + 5.0 + 10 * np.arange(6),
    }
    label = xr.DataArray(labels, coordinates, attrs={"crs": formats.UTM})
    label.to_dataset(name="label").to_netcdf(tmp_path / "cube.nc")
    formats.write_tif(tmp_path / "map.tif", labels)
    assets = {"scl": write_asset(tmp_path, "scl.tif", labels * 5 + 4)}
    assets["red"] = write_band(tmp_path, "red.tif", 2000)
    path = write_json(tmp_path / "item.json", create_item("a", "2022-03-01", assets))
    with FileServer(tmp_path) as server:
        data = open_dataset(
            truth=f"{tmp_path}/cube.nc#label", pred=f"{server.url}/map.tif", image=path
        )
        assert formats.get_matrix(data, where="cloudy_dates == 1") == [[0, 0], [0, 12]]


def test_bad_input_is_named(open_stac, tmp_path):
    band = write_band(tmp_path, "a.tif", 1)
    far = write_band(tmp_path, "far.tif", 1, transform=formats.make_transform(0))
    item, path = create_item("a", "2022-03-01", {"red": band}), tmp_path / "items.json"
    next_page = {"links": [{"rel": "next", "href": "page2.json"}], "features": [item]}
    for content, suffix, role, message in (
        ([], "", "image", "not a STAC item"),
        ({"type": "FeatureCollection", "features": []}, "", "image", "holds no STAC items"),
        ({"type": "FeatureCollection"} | next_page, "", "image", "one page of a longer result"),
        (item | {"properties": {}}, "", "image", "'a' is not valid"),
        (item, "#rad", "image", "Unknown raster asset 'rad'. Nearest: red"),
        (item, "", "clouds", "no asset is recognised as 'clouds'"),
        (create_item("a", "2022-03-01", {"red": far}), "", "image", "no STAC item overlaps"),
    ):
        write_json(path, content)
        with pytest.raises(InputError, match=f"items.json: .*{message}"):
            open_stac(**{role: f"{path}{suffix}"})
    with pytest.raises(InputError, match=r"absent\.tif: cannot be read"):
        open_stac([create_item("a", "2022-03-01", {"red": band | {"href": "absent.tif"}})])
    with pytest.raises(InputError, match="has no CRS"):
        open_dataset(truth=np.eye(2, dtype=int), pred=np.eye(2, dtype=int), image=path)


MODELS = ("logistic_regression", "random_forest")
BANDS = ("blue", "green", "red", "nir", "swir16", "swir22")


def rewrite_as_cogs(directory, root):
    """Write each native tile as COGs at a position of its own, and as one STAC item a date."""
    days = [f"2019-{month:02}-15" for month in range(1, 8)]
    items = []
    for index, path in enumerate(sorted((directory / "data" / MODELS[0]).iterdir())):
        tile, name = dict(np.load(path)), path.stem
        transform = formats.make_transform(formats.WEST + 3000 * index)
        write_asset(root, f"truth/{name}.tif", tile["gt"], transform)
        for model in MODELS:
            pred = np.load(directory / "data" / model / path.name)["pred"]
            write_asset(root, f"{model}/{name}.tif", pred, transform)
        for date, day in enumerate(days[: tile["spectral"].shape[1]]):
            bands = {"eo:bands": [{"common_name": band} for band in BANDS]}
            image = tile["spectral"][:, date]
            assets = {
                "data": write_asset(root, f"image/{name}/{day}.tif", image, transform, **bands)
            }
            if "clarity" in tile:
                scl = np.where(tile["clarity"][date], 9, 4).astype(np.uint8)
                assets["scl"] = write_asset(root, f"scl/{name}/{day}.tif", scl, transform)
            items.append(create_item(f"{name}_{day}", day, assets))
    write_item_collection(root / "items.json", items)


@pytest.mark.parametrize("layout", ["cogs", "stac"])
@pytest.mark.parametrize("name", ["flanders-s2", "north-carolina-landsat"])
def test_real_data_over_http(shared_data_directory, tmp_path, name, layout):
    directory = shared_data_directory / name
    rewrite_as_cogs(directory, tmp_path)
    native, has_clouds = open_dataset(directory / "data"), (tmp_path / "scl").exists()
    expected_metrics = json.loads((directory / "expected_metrics.json").read_text())
    with FileServer(tmp_path) as server:
        server.has_listing, options = True, {"image": f"{server.url}/items.json"}
        if layout == "cogs":
            options = {
                "image": f"{server.url}/image",
                "bands": native.model(MODELS[0]).schema.bands,
            }
            options |= {"clouds": f"{server.url}/scl", "cloud_mask": "scl"} if has_clouds else {}
        pred = [f"{server.url}/{model}" for model in MODELS]
        data = open_dataset(truth=f"{server.url}/truth", pred=pred, **options)
        for model in MODELS:
            assert formats.get_matrix(data, model) == expected_metrics[model]["confusion"]
        for where in ["ndvi > 0.3", *(f"cloudy_dates == {n}" for n in range(8) if has_clouds)]:
            assert formats.get_matrix(data, MODELS[0], where) == formats.get_matrix(
                native, MODELS[0], where
            )
