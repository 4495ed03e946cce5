import zipfile
from io import BytesIO
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyogrio.raw
import pytest
import rasterio
import rasterio.shutil
import shapely
from support.scenes import open_chips, open_scene, write_chip
from support.zones import create_pixel_box, write_zones

import explorer
from explorer.core.labels import NO_LABEL
from explorer.core.scene import Window
from explorer.export.data_files import export_data_files
from explorer.state import State
from explorer.ui.export_menu import ExportMenu
from explorer.ui.update_scheduler import UpdateScheduler

CLASSES = {2: "Forêt & <bush>", 5: "Water", 9: "Mine"}
SHAPE = (530, 600)
TRUTH, PRED = np.random.default_rng(0).choice([*CLASSES, NO_LABEL], (2, *SHAPE))


def export_data(data, directory, **state):
    return export_data_files(State(data, **state), directory, pixels=False, masks=False)


def read_category_names(path):
    """Rasterio has no accessor for them, but GDAL lists them in a VRT."""
    rasterio.shutil.copy(path, path.with_suffix(".vrt"), driver="VRT")
    return np.array(
        [item.text for item in ElementTree.parse(path.with_suffix(".vrt")).iter("Category")]
    )


def read_zone_fields(path):
    metadata, _, geometries, columns = pyogrio.raw.read(path)
    table = pd.DataFrame(dict(zip(metadata["fields"], columns, strict=True)))
    return table.assign(geometry=shapely.from_wkb(geometries)).set_index("zone"), metadata["crs"]


def format_category(truth, pred):
    if truth == NO_LABEL:
        return "Not evaluated"
    return CLASSES[truth] + (
        " (correct)" if truth == pred else f" → {CLASSES.get(pred, 'Unpredicted')}"
    )


def test_command_writes_a_cog_with_names_and_colours(tmp_path, run_cli):
    for name, labels in {"truth": TRUTH, "pred": PRED}.items():
        write_chip(tmp_path / f"{name}.tif", labels, Window(0, 0, *SHAPE))
    arguments = [f"--{name}={tmp_path / name}.tif" for name in ("truth", "pred")]
    arguments += [f"--classes={code}={name}" for code, name in CLASSES.items()]
    arguments += ["--tile-size=200", "--no-pixels", "--no-masks", "-o", tmp_path / "out"]
    assert run_cli("export", *arguments, "--no-gis").exit_code == 0
    assert not list(tmp_path.glob("out/agreement*"))
    assert run_cli("export", *arguments).exit_code == 0
    with rasterio.open(path := tmp_path / "out/agreement.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and file.overviews(1) == [2]
        assert file.crs.to_epsg() == 32630 and file.transform[:6] == (10, 0, 5e5, 0, -10, 4e6)
        values, colours = file.read(1, masked=True), file.colormap(1)
    np.testing.assert_array_equal(values.mask, TRUTH == NO_LABEL)
    expected = np.vectorize(format_category)(TRUTH, PRED)
    np.testing.assert_array_equal(read_category_names(path)[values.data], expected)
    assert len({colours[value] for value in range(13)}) == 13 and colours[0][3] == 0


def test_adjoining_chips_share_a_map_of_the_scope(tmp_path):
    windows = [Window(0, 0, 20, 30), Window(10, 20, 20, 30), Window(100, 100, 9, 9)]
    data = open_chips(tmp_path, TRUTH, PRED, windows, classes=CLASSES)
    output = export_data(data, tmp_path / "out", where="map_x > 500050 and truth == 2")
    paths = sorted(output.glob("agreement/*.tif"))
    assert [path.name for path in paths] == ["agreement_chip00.tif", "agreement_chip02.tif"]
    is_evaluated = np.zeros(SHAPE, bool)
    for window in windows:
        is_evaluated[window.slices] = True
    is_evaluated[:, :5] = False
    for path, window in zip(paths, [Window(0, 0, 30, 50), windows[2]], strict=True):
        truth = np.where(is_evaluated, TRUTH, NO_LABEL)[window.slices]
        with rasterio.open(path) as file:
            assert shapely.box(*file.bounds).equals(create_pixel_box(*window))
            names = read_category_names(path)[file.read(1)]
        np.testing.assert_array_equal(
            names, np.vectorize(format_category)(truth, PRED[window.slices])
        )


def test_many_classes_fit_the_map_and_the_geopackage(tmp_path):
    truth, pred = np.random.default_rng(0).integers(150, size=(2, 40, 40))
    zones = write_zones(tmp_path / "z.gpkg", [create_pixel_box(0, 0, 40, 40)], name=["all"])
    data = open_chips(
        tmp_path, truth, pred, [Window(0, 0, 40, 40)], zones=zones, pred_type="labels"
    )
    output = export_data(data, tmp_path / "out")
    with rasterio.open(output / "agreement.tif") as file:
        np.testing.assert_array_equal(file.read(1), 1 + truth * 151 + pred)
        assert file.colormap(1)[150 * 151][3] == 255
    table, _ = read_zone_fields(output / "zones.gpkg")
    assert table["true_ha_149"]["all"] == pytest.approx(np.sum(truth == 149) / 100)


def test_data_without_coordinates_has_no_map(tmp_path):
    output = export_data(open_scene(TRUTH[:9, :9], PRED[:9, :9]), tmp_path / "out")
    assert not list(output.glob("agreement*"))


def test_zone_files_hold_scores_and_areas(tmp_path):
    boxes = {"=North": Window(0, 0, 10, 40), "South": Window(15, 0, 25, 40)}
    geometries = [create_pixel_box(*window) for window in boxes.values()]
    zones = write_zones(tmp_path / "z.gpkg", geometries, name=list(boxes))
    data = open_chips(tmp_path, TRUTH, PRED, [Window(0, 0, 40, 40)], zones=zones, tile_size=16)
    output = export_data(data, tmp_path / "out", where="truth == 5")
    table, crs = read_zone_fields(output / "zones.gpkg")
    assert crs == "EPSG:32630" and shapely.equals(table["geometry"], geometries).all()
    for name, window in boxes.items():
        is_labelled = TRUTH[window.slices] != NO_LABEL
        truth, pred = TRUTH[window.slices][is_labelled], PRED[window.slices][is_labelled]
        expected = {
            "selected": np.sum(truth == 5),
            "accuracy": np.mean(truth == pred),
            "precision_9": np.mean(truth[pred == 9] == 9),
            "evaluated_ha": len(truth) / 100,
            "predicted_ha_2": np.sum(pred == 2) / 100,
        }
        assert table.loc[name, list(expected)].to_dict() == pytest.approx(expected)
    csv_table = pd.read_csv(output / "zones.csv")
    assert csv_table["zone"].tolist() == ["'=North", "South", "(no zone)"]
    assert csv_table["in_scope"].sum() == np.sum(TRUTH[:40, :40] != NO_LABEL)

    state, downloads = State(data), {}
    menu = ExportMenu(
        state, SimpleNamespace(download_file=downloads.__setitem__), UpdateScheduler(state)
    )
    menu.start_export("gis.zip")
    file_names = zipfile.ZipFile(BytesIO(downloads["a-gis.zip"])).namelist()
    assert {"agreement.tif", "agreement.tif.aux.xml", "zones.gpkg"} <= set(file_names)


def test_areas_in_degrees_match_the_ellipsoid(tmp_path):
    def compute_band_hectares(south, north, degrees):
        """Snyder (1987), equation 3-12: the authalic q of WGS 84."""
        eccentricity, sines = 0.0818191908426215, np.sin(np.radians([south, north]))
        q = (
            sines / (1 - (eccentricity * sines) ** 2)
            + np.arctanh(eccentricity * sines) / eccentricity
        )
        return 6_378_137**2 * (1 - eccentricity**2) * np.diff(q)[0] * np.radians(degrees) / 2e4

    transform = rasterio.Affine(0.1, 0, 10, 0, -0.1, 70)
    profile = {"count": 1, "dtype": "uint8", "crs": "EPSG:4326", "transform": transform}
    with rasterio.open(path := tmp_path / "map.tif", "w", "GTiff", 50, 200, **profile) as file:
        file.write(np.repeat(np.uint8([1, 2]), 5000).reshape(200, 50), 1)
    zones = write_zones(tmp_path / "z.gpkg", [shapely.box(10, 50, 13, 70)], "EPSG:4326", name=["a"])
    data = explorer.open_dataset(truth=path, pred=path, zones=zones, tile_size=64)
    table, _ = read_zone_fields(export_data(data, tmp_path / "out") / "zones.gpkg")
    expected = [compute_band_hectares(*band, 3) for band in ((50, 70), (50, 70), (60, 70))]
    actual = table.loc["a", ["area_ha", "evaluated_ha", "true_ha_1"]].tolist()
    assert actual == pytest.approx(expected, rel=1e-5)
