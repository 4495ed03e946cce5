import pickle
import shutil
import zipfile

import numpy as np
import pytest
import rasterio
import shapely
from support.http_server import FileServer
from support.scenes import open_scene, write_chip
from support.zones import UTM, create_pixel_box, find_pixels_inside, transform_geometry, write_zones

import explorer
from explorer.core.scene import Window

SHAPE = (96, 128)
TRUTH, PRED = np.random.default_rng(0).integers(3, size=(2, *SHAPE))
WEST, EAST = create_pixel_box(0, 0, 96, 50), create_pixel_box(0, 50, 96, 78)


@pytest.fixture
def inputs(tmp_path):
    for name, labels in {"truth": TRUTH, "pred": PRED}.items():
        write_chip(tmp_path / f"{name}.tif", labels, Window(0, 0, *SHAPE))
    return {name: tmp_path / f"{name}.tif" for name in ("truth", "pred")}


@pytest.fixture
def open_zones(inputs, tmp_path):
    def open_data(geometries, options=(), file_name="zones.gpkg", **keywords):
        path = write_zones(tmp_path / file_name, geometries, **keywords)
        return explorer.open_dataset(**inputs, zones=path, **dict(options))

    return open_data


def count_by_zone(data):
    return data.zone_scores()["count"].to_dict()


def write_grid(path, crs, transform, shape):
    profile = {"count": 1, "dtype": "uint8", "crs": crs, "transform": rasterio.Affine(*transform)}
    with rasterio.open(path, "w", "GTiff", shape[1], shape[0], **profile) as file:
        file.write(np.ones(shape, np.uint8), 1)
    return path


@pytest.mark.parametrize(
    ("crs", "file_name", "tile_size"),
    [
        (UTM, "a.shp", 32),
        ("EPSG:4326", "a.geojson", 48),
        ("EPSG:3857", "a.fgb", None),
        ("EPSG:32631", "a.gpkg", 32),
    ],
)
def test_membership_matches_point_in_polygon(open_zones, crs, file_name, tile_size):
    disc = shapely.Point(500_403, 3_999_511).buffer(333)
    rings = [disc.difference(disc.buffer(-150)), EAST.buffer(77).difference(disc)]
    geometries = transform_geometry(rings, UTM, crs)
    names = ["Côte d'Or", 'The "East"']
    data = open_zones(geometries, {"tile_size": tile_size}, file_name, crs=crs, name=names)
    counts, table = data.count(by=["zone", "truth", "pred"]), data.zone_scores()
    for name, geometry in zip(names, geometries, strict=True):
        mask = find_pixels_inside(geometry, SHAPE, crs)
        expected = np.bincount((3 * TRUTH + PRED)[mask]).reshape(3, 3)
        np.testing.assert_array_equal(counts.sel(zone=name), expected)
        np.testing.assert_array_equal(data.confusion(where=table["where"][name]).counts, expected)
    assert counts.sum() == table["count"].sum() == TRUTH.size
    assert table.index[-1] == "(no zone)" and not data.notes
    assert table["outline"][names[0]].hausdorff_distance(rings[0]) < 0.1


def test_long_edges_follow_their_own_crs(tmp_path):
    path = write_grid(tmp_path / "map.tif", UTM, (500, 0, 5e5, 0, -500, 4e6), SHAPE)
    hemisphere, antipode = shapely.box(-180, -90, 180, 35.9), shapely.box(170, 36, 180, 80)
    zones = write_zones(
        tmp_path / "z.gpkg", [hemisphere, antipode], "EPSG:4326", name=["South", "Far"]
    )
    data = explorer.open_dataset(truth=path, pred=path, zones=zones)
    expected = find_pixels_inside(hemisphere, SHAPE, "EPSG:4326", pixel_size=500)
    np.testing.assert_array_equal(data.mask(data.tiles[0], where="zone == 'South'"), expected)
    assert 0 < expected.sum() < expected.size and count_by_zone(data)["Far"] == 0


def test_zones_on_both_sides_of_the_antimeridian(tmp_path):
    path = write_grid(tmp_path / "map.tif", "EPSG:32760", (100, 0, 814e3, 0, -100, 8.12e6), SHAPE)
    halves = [shapely.box(170, -30, 180, 0), shapely.box(-180, -30, -170, 0)]
    zones = write_zones(tmp_path / "z.gpkg", halves, "EPSG:4326", name=["West", "East"])
    data = explorer.open_dataset(truth=path, pred=path, zones=zones)
    west_count = int(data.count(where="lon > 0"))
    assert count_by_zone(data) == {"West": west_count, "East": TRUTH.size - west_count}
    assert 0 < west_count < TRUTH.size


@pytest.mark.parametrize("step", [1, -1])
def test_overlap_belongs_to_smaller_zone_in_any_file_order(open_zones, step):
    park = create_pixel_box(10, 40, 20, 30)
    data = open_zones([WEST, EAST, park][::step], name=["West", "East", "Park"][::step])
    table = data.zone_scores()
    assert table["count"].to_dict() == {"East": 96 * 78 - 400, "Park": 600, "West": 4800 - 200}
    assert table["overlap_count"].tolist() == [0, 600, 0]
    assert "overlapping pairs" in data.notes[0] and "Park and West" in data.notes[0]


def test_shared_border_through_pixel_centres_loses_no_pixel(open_zones):
    boxes = [(0, 0, 40.5, 64.5), (0, 64.5, 40.5, 63.5), (40.5, 0, 55.5, 128)]
    geometries = [create_pixel_box(*box) for box in boxes]
    results = [
        count_by_zone(open_zones(geometries, {"tile_size": size}, name=list("abc")))
        for size in (32, 40, 128)
    ]
    assert list(results[0]) == list("abc") and results[0] == results[1] == results[2]


def test_duplicate_missing_and_unusable_features(open_zones):
    strips = [create_pixel_box(0, 10 * index, 10, 10) for index in range(4)]
    corners = shapely.get_coordinates(create_pixel_box(50, 0, 21, 40))
    bow_tie = shapely.Polygon(corners[[0, 1, 3, 2]])
    geometries = [*strips, bow_tie, WEST.centroid, None, create_pixel_box(900, 0, 5, 5)]
    data = open_zones(geometries, name=["A", " A ", None, "", "Bow", "Point", "Null", "Far"])
    counts = count_by_zone(data)
    del counts["(no zone)"]
    bow_count = find_pixels_inside(shapely.make_valid(bow_tie), SHAPE).sum()
    unnamed = {"Unnamed feature 3": 100, "Unnamed feature 4": 100}
    assert counts == {"A": 200, "Bow": bow_count, "Far": 0, **unnamed}
    notes = " ".join(data.notes)
    for text in ("left out: 2 (6, 7)", "merged: 1 (A)", "no 'name'", "outside the data: 1 (Far)"):
        assert text in notes


@pytest.mark.parametrize("codes", [[12, -3], [2**40 + 1, 2**40], [12.0, 3.0]])
def test_integer_names_are_codes(open_zones, codes):
    data = open_zones([WEST, EAST], district=codes)
    assert data.count(where=f"zone == {int(codes[0])}") == 4800
    assert count_by_zone(data) == {str(int(codes[0])): 4800, str(int(codes[1])): 96 * 78}


def test_thousands_of_zones(open_zones):
    cells = list(np.ndindex(60, 64))  # 12 of the rows are outside the data
    names = [f"cell {row}-{column}" for row, column in cells]
    geometries = [create_pixel_box(2 * row + 0.1, 2 * column, 2, 2) for row, column in cells]
    data = open_zones(geometries, {"tile_size": 16}, name=names)
    table = data.zone_scores()
    assert table.index.tolist() == names[: 48 * 64]
    expected = (TRUTH == PRED).reshape(48, 2, 64, 2).mean(axis=(1, 3))
    np.testing.assert_array_equal(table["accuracy"], expected.ravel())
    assert "outside the data, which are left out: 768" in data.notes[0]
    assert not data.findings()["significant"].any()


def test_config_command_line_and_zip_agree(inputs, tmp_path, run_cli):
    write_zones(tmp_path / "z.shp", [WEST, EAST], NAME_1=["w", "e"], NAME_0=["x", "x"])
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        for suffix in ("shp", "shx", "dbf", "prj"):
            archive.write(tmp_path / f"z.{suffix}", f"z.{suffix}")
    config = tmp_path / "dataset.toml"
    paths = '[paths]\ntruth = "truth.tif"\npred = "pred.tif"\n'
    config.write_text(f'zones = "z.zip"\nzone_field = "name_1"\n{paths}')
    flags = [f"--{role}={path}" for role, path in inputs.items()]
    flags += ["--zones", tmp_path / "z.shp", "--zone-field", "NAME_1"]
    (tmp_path / "inspected.toml").write_text(run_cli("inspect", *flags, "--toml").stdout)
    for arguments in ([config], flags, [tmp_path / "inspected.toml"]):
        strata = run_cli("metrics", *arguments, "--by=zone", "--json").json["models"]["pred"][
            "strata"
        ]
        assert {row["label"]: np.sum(row["matrix"]) for row in strata} == {"w": 4800, "e": 7488}
    # Another file does not inherit the declared field.
    other = write_zones(tmp_path / "other.gpkg", [WEST], title=["Only"])
    assert count_by_zone(explorer.open_dataset(config, zones=other))["Only"] == 4800


def test_remote_kml(inputs, tmp_path):
    ring = transform_geometry(WEST, UTM, "EPSG:4326").exterior
    coordinates = " ".join(f"{lon},{lat}" for lon, lat in ring.coords)
    (tmp_path / "z.kml").write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Placemark><name>w</name><Polygon>'
        f"<outerBoundaryIs><LinearRing><coordinates>{coordinates}</coordinates></LinearRing>"
        "</outerBoundaryIs></Polygon></Placemark></Document></kml>"
    )
    with FileServer(tmp_path) as server:
        data = explorer.open_dataset(**inputs, zones=f"{server.url}/z.kml?token=secret")
        assert count_by_zone(data)["w"] == 4800
    assert "secret" not in repr(data.sources[0].descriptions)


def test_changed_file_is_not_served_from_the_cache(inputs, open_zones, tmp_path):
    data = open_zones([WEST, EAST], name=["a", "b"], other=["b", "a"])
    assert count_by_zone(data)["a"] == 4800
    path = tmp_path / "zones.gpkg"
    assert (
        count_by_zone(explorer.open_dataset(**inputs, zones=path, zone_field="other"))["b"] == 4800
    )
    shutil.move(write_zones(tmp_path / "new.gpkg", [EAST, WEST], name=["a", "b"]), path)
    assert count_by_zone(data)["b"] == 4800


def test_tiles_in_two_crss(tmp_path):
    (tmp_path / "maps").mkdir()
    for name, crs in {"a": UTM, "b": "EPSG:32631"}.items():
        write_grid(tmp_path / "maps" / f"{name}.tif", crs, (10, 0, 5e5, 0, -10, 4e6), SHAPE)
    boxes = [shapely.box(-4, 35, 0, 37), shapely.box(0, 35, 4, 37)]
    zones = write_zones(tmp_path / "z.gpkg", boxes, "EPSG:4326", name=["w", "e"])
    data = explorer.open_dataset(truth=tmp_path / "maps", pred=tmp_path / "maps", zones=zones)
    table = data.zone_scores()
    assert table["count"].tolist() == [TRUTH.size] * 2
    assert table.attrs["crs"] == "EPSG:4326" and table["outline"]["w"].equals(boxes[0])


def test_zones_are_picklable_groups(open_zones):
    data = open_zones([WEST, EAST], {"tile_size": 32, "groups": "zone"}, name=["w", "e"])
    source = pickle.loads(pickle.dumps(data.sources[0]))
    assert [source.groups[tile] for tile in source.tiles[:4]] == list("wwee")
    assert (source.zones.rasterize(source.get_footprint(source.tiles[0])) == 1).all()


def test_layer_is_chosen_by_name(inputs, tmp_path):
    for layer, geometry in {"west": WEST, "east": EAST}.items():
        path = write_zones(tmp_path / "z.gpkg", [geometry], layer=layer, name=["a"])
    with pytest.raises(explorer.InputError, match="Choose one with --zone-layer"):
        explorer.open_dataset(**inputs, zones=path)
    assert (
        count_by_zone(explorer.open_dataset(**inputs, zones=path, zone_layer="west"))["a"] == 4800
    )


@pytest.mark.parametrize(
    ("geometry", "keywords", "message"),
    [
        (WEST, {"a": ["x"], "b": ["y"]}, "--zone-field. It has a, b"),
        (WEST, {"name": ["x"], "options": {"zone_field": "nam"}}, "Nearest: name"),
        (WEST.centroid, {"name": ["x"]}, "holds no polygons"),
        (WEST, {"name": ["x"], "crs": "EPSG:4326"}, "no zone overlaps the data. Check its CRS"),
        (WEST, {"name": ["x"], "crs": "EPSG:32610"}, "no zone overlaps the data"),
    ],
)
def test_invalid_zones_are_rejected(open_zones, geometry, keywords, message):
    with pytest.raises(explorer.InputError, match=message):
        open_zones([geometry], **keywords)


def test_invalid_options_are_rejected(inputs, tmp_path):
    path = write_zones(tmp_path / "z.gpkg", [WEST], name=["a"])
    with pytest.raises(explorer.InputError, match="needs data with coordinates"):
        open_scene(TRUTH, PRED, zones=path)
    with pytest.raises(explorer.InputError, match="has no zones"):
        open_scene(TRUTH, PRED).zone_scores()
    (tmp_path / "bad.geojson").write_text("{")
    for options, message in [
        ({"zones": tmp_path / "absent.gpkg"}, "is not a file"),
        ({"zones": tmp_path / "bad.geojson"}, "cannot be read as vectors"),
        ({"zones": inputs["truth"]}, "expected zones in one of"),
        ({"zones": [WEST]}, "must be a file's path"),
        ({"zone_field": "name"}, "needs 'zones'"),
        ({"zones": path, "layers": {"zone": inputs["pred"]}}, "Rename that one"),
    ]:
        with pytest.raises(explorer.InputError, match=message):
            explorer.open_dataset(**inputs, **options)
