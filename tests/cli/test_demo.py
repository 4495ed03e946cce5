import json
import subprocess
import sys

import numpy as np
import pytest
import shapely

from explorer.demo import write_demo
from explorer.demo.imagery import simulate_clouds, simulate_reflectance
from explorer.demo.landscape import MINING, generate_landscape
from explorer.demo.models import MODEL_SIMULATORS
from explorer.demo.noise import HALO, TILE_SIZE, LandscapeWindow


def test_demo_is_reproducible_and_does_not_overwrite(run_cli, tmp_path):
    for name in "ab":
        assert run_cli("demo", tmp_path / name, "--tiles", 1, "--seed", 3).exit_code == 0
    first, second = (np.load(tmp_path / name / "unet" / "tile_0000.npz") for name in "ab")
    assert all(
        np.array_equal(first[key], second[key]) for key in ("gt", "pred", "spectral", "prob")
    )
    assert first["spectral"].shape == (6, 7, 224, 224) and first["spectral"].dtype == np.float32
    assert np.array_equal(first["prob"].argmax(axis=0), first["pred"])
    result = run_cli("demo", tmp_path / "a")
    assert result.exit_code == 2 and "already holds" in result.stderr


def test_demo_unet_recall_drops_under_april_clouds(demo):
    def get_rubber_recall(model, cloudy):
        return demo.confusion(model, f"cloudy_apr == {cloudy}").scores().loc[2, "recall"]

    assert demo.synthetic and demo.model("unet").label_counts.ignored.sum() > 0
    assert get_rubber_recall("unet", 0) - get_rubber_recall("unet", 1) > 0.3
    assert abs(get_rubber_recall("forest", 0) - get_rubber_recall("forest", 1)) < 0.06


@pytest.mark.parametrize(("neighbour", "axis"), [((2, 2), -2), ((1, 3), -1)])
def test_adjacent_windows_agree_across_their_seam(neighbour, axis):
    def simulate_layers(row, column):
        window = LandscapeWindow(0, row, column)
        landscape, clouds = generate_landscape(window, True), simulate_clouds(window)
        layers = [landscape.labels, clouds, simulate_reflectance(window, landscape, clouds)]
        return layers + [model(window, landscape, clouds) for model in MODEL_SIMULATORS.values()]

    strip = np.arange(HALO - 3, HALO + 3)
    for first, second in zip(simulate_layers(1, 2), simulate_layers(*neighbour), strict=True):
        np.testing.assert_array_equal(first.take(strip + TILE_SIZE, axis), second.take(strip, axis))


def test_districts_partition_the_tiles(demo_directory, demo):
    features = json.loads((demo_directory / "districts.geojson").read_text())["features"]
    districts = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    footprints = map(demo.model("unet").source.get_footprint, demo.tiles)
    landscape = shapely.union_all([shapely.box(*footprint.bounds) for footprint in footprints])
    assert landscape.equals(shapely.box(560_000, 706_560, 573_440, 720_000))
    assert shapely.is_valid(districts).all() and shapely.coverage_is_valid(districts)
    assert shapely.union_all(districts).equals(landscape)


def test_weighting_mining_probability_raises_its_dice(demo_directory):
    tiles = [np.load(path) for path in (demo_directory / "unet").glob("*.npz")]
    truth, prob = (np.stack([tile[key] for tile in tiles]) for key in ("gt", "prob"))

    def compute_mining_dice(weight):
        pred = (prob * np.float32([1, 1, 1, weight])[:, None, None]).argmax(axis=1)
        is_predicted, is_true = (pred == MINING) & (truth >= 0), truth == MINING
        return 2 * np.sum(is_predicted & is_true) / (is_predicted.sum() + is_true.sum())

    assert compute_mining_dice(4) > compute_mining_dice(1) + 0.03


def test_demo_with_few_tiles_has_intervals(run_cli, tmp_path):
    directory = write_demo(tmp_path / "demo", tile_count=4)
    scores = run_cli("metrics", directory, "--model", "unet", "--json").json["models"]["unet"]
    interval = scores["intervals"]["accuracy"]
    assert interval["low"] < scores["accuracy"] < interval["high"]


WITHOUT_GEO_SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["rasterio", "pyproj", "shapely", "pyogrio", "odc"]))
import explorer
from explorer.analysis.maps.frame import get_map_frame
from explorer.demo import write_demo
from explorer.export.data_files import export_data_files
from explorer.state import State

data = explorer.open_dataset(write_demo("demo", tile_count=2))
export_data_files(State(data, model="unet", where="truth == 3"), "export")
engine = data.model("unet")
east_count = int(data.count(model="unet", where="map_x > 562240"))
print(east_count, engine.schema.pixel_size, get_map_frame(engine).crs)
"""


def test_demo_works_without_geo_extra(tmp_path):
    command = [sys.executable, "-c", WITHOUT_GEO_SCRIPT]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    east_count = np.sum(np.load(tmp_path / "demo/unet/tile_0001.npz")["gt"] >= 0)
    assert output.split() == [str(east_count), "10.0", "EPSG:32630"]
    assert list(tmp_path.glob("export/masks/*.png"))


def test_demo_models_differ_significantly(demo):
    assert demo.compare("unet", "forest").differences["mean_dice"].low > 0
