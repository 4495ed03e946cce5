"""A changed option, file, sidecar, URL or array never gives a stale result."""

import os
import subprocess
import sys
import threading
import zlib
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import shapely
from rasterio.crs import CRS
from support import input_files as files
from support.input_files import (
    TILE_SHAPE,
    change_working_directory,  # noqa: F401
    count_cells,
    fill_tile,
    generate_labels,
    get_cells,
    write_raster,
    write_text,
)

import explorer
from explorer import open_dataset


def write_point_truth(path, **fields):
    """Write one point at the centre of each pixel of the tile."""
    centres = files.compute_pixel_centres(*np.indices(TILE_SHAPE).reshape(2, -1))
    fields = {name: values.ravel() for name, values in fields.items()}
    return files.write_vector(path, shapely.points(*centres), **fields)


@pytest.mark.parametrize(
    ("option", "values", "feature", "expected_values"),
    [
        ("cloud_mask", ["scl", "hls_fmask"], "cloudy_dates", [[0, 1], [1, 1]]),
        ("cloudy_values", [[2], [8]], "cloudy_dates", [[1, 0], [0, 1]]),
        ("cloud_threshold", [0.05, 0.5], "cloudy_dates", [[0, 1], [0, 0]]),
        ("cloud_nodata", ["none", 2], "cloud_fraction", [[0, 1], [np.nan, 1]]),
        ("image_nodata", ["none", 40], "nir", [[40, 41], [np.nan, 41]]),
        ("sensor", ["landsat457", "landsat89"], "red", [[30, 31], [40, 41]]),
        ("offset", [0, -10], "nir", [[40, 41], [30, 31]]),
        ("scale", [1, 0.5], "nir", [[40, 41], [20, 20.5]]),
        ("bands", [["red", "nir"], ["nir", "red"]], "nir", [[40, 41], [30, 31]]),
    ],
)
def test_changed_option_invalidates_feature(option, values, feature, expected_values):
    labels = write_raster("labels.tif", fill_tile([0, 1]))
    if "cloud" in feature:
        inputs = {"clouds": write_raster("clouds.tif", fill_tile([2, 8]))}
        mask_types = {"cloud_threshold": "probability", "cloud_nodata": "scl"}
        inputs["cloud_mask"] = mask_types.get(option)
    else:
        names = {"sensor": ["B3", "B4"], "bands": None}.get(option, ["red", "nir"])
        inputs = {"image": write_raster("image.tif", fill_tile([[30, 31], [40, 41]]), names=names)}
    for value, expected in zip(values, expected_values, strict=True):
        data = open_dataset(truth=labels, pred=labels, **inputs | {option: value})
        expected = fill_tile(expected, float)
        for threshold in np.unique(np.nan_to_num(expected_values)):
            count = files.count_selected(data, f"{feature} >= {threshold}")
            assert count == np.sum(expected >= threshold), f"{option}={value}"


def test_changed_score_threshold_invalidates_counts():
    truth, scores = fill_tile([0, 1]), fill_tile([0.1, 0.4, 0.9], "float32")
    inputs = {"truth": write_raster("truth.tif", truth), "pred": write_raster("pred.tif", scores)}
    for threshold in (0.3, 0.6):
        data = open_dataset(**inputs, score_threshold=threshold)
        assert get_cells(data) == count_cells(truth, scores > threshold)


@pytest.mark.parametrize("extension", ["gpkg", "shp"])
def test_edited_class_codes_invalidate_vector_truth(extension):
    truth, pred = generate_labels([0, 1], TILE_SHAPE)
    path = write_point_truth(f"plots.{extension}", label=np.array(["Oak", "Pine"], object)[truth])
    write_raster("map.tif", pred)
    for classes, expected in [(["Oak", "Pine"], truth), (["Pine", "Oak"], 1 - truth)]:
        write_text("dataset.toml", f"classes = {classes}")
        assert get_cells(open_dataset(truth=path, pred="map.tif")) == count_cells(expected, pred)


@pytest.mark.parametrize("container", ["tif", "png"])
def test_added_edited_or_removed_sidecar_invalidates_counts(container):
    truth, pred = generate_labels(range(3), files.DATASET_SHAPE)
    inputs = files.write_inputs(container, truth=truth, pred=pred)
    path = f"truth/chip{files.OUTLIER_INDEX}.{container}"
    for nodata in (None, 1, 2, None):
        Path(f"{path}.aux.xml").unlink(missing_ok=True)
        if nodata is not None:
            files.write_auxiliary_xml(path, f"<NoDataValue>{nodata}</NoDataValue>")
        is_labelled = np.ones(truth.shape, bool)
        is_labelled[files.OUTLIER_INDEX] = truth[files.OUTLIER_INDEX] != nodata
        assert get_cells(open_dataset(**inputs)) == count_cells(truth, pred, is_labelled)


@pytest.mark.parametrize("extension", ["tfw", "wld"])
def test_edited_world_file_invalidates_counts(extension):
    truth, pred = generate_labels(range(3), (12, 24))
    files.write_image("truth.tif", truth[:, :20])
    write_raster("pred.tif", pred)
    for column in (0, 3):
        x, y = files.compute_pixel_centres(0, column)
        write_text(f"truth.{extension}", "\n".join(map(str, [10, 0, 0, -10, x, y, ""])))
        expected = count_cells(truth[:, :20], pred[:, column : column + 20])
        assert get_cells(open_dataset(truth="truth.tif", pred="pred.tif")) == expected


@pytest.mark.parametrize("sidecar", ["dbf", "prj"])
def test_edited_shapefile_sidecar_invalidates_counts(sidecar):
    truth, pred = generate_labels([0, 1], TILE_SHAPE, "int32")
    inputs = {"truth": write_point_truth("plots.shp", label=truth)}
    inputs["pred"] = write_raster("map.tif", np.vstack([pred, 1 - pred]))
    assert get_cells(open_dataset(**inputs)) == count_cells(truth, pred)
    if sidecar == "dbf":
        write_point_truth("edited/plots.shp", label=1 - truth)
        Path("edited/plots.dbf").replace("plots.dbf")
        expected = count_cells(1 - truth, pred)
    else:  # The default CRS with a false northing that moves every point 12 rows south.
        shifted = "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=500000 +y_0=120 +datum=WGS84"
        write_text("plots.prj", CRS.from_proj4(shifted).to_wkt(version="WKT1_ESRI"))
        expected = count_cells(truth, 1 - pred)
    assert get_cells(open_dataset(**inputs)) == expected


class TableHandler(BaseHTTPRequestHandler):
    """Serves `server.content` at /net.csv, with only the validator named by `server.validator`."""

    def do_HEAD(self):
        content = {"/": b'<a href="net.csv">net.csv</a>', "/net.csv": self.server.content}.get(
            self.path
        )
        if content is None:
            self.send_error(404)
            return
        checksum = zlib.crc32(content)
        validators = {
            "ETag": f'"{checksum}"',
            "Last-Modified": formatdate(checksum // 4, usegmt=True),
        }
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        if self.server.validator:
            self.send_header(self.server.validator, validators[self.server.validator])
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_GET = do_HEAD


@pytest.fixture
def table_server():
    with HTTPServer(("127.0.0.1", 0), TableHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
def test_changed_url_of_equal_size_invalidates_counts(table_server, validator):
    url = f"http://127.0.0.1:{table_server.server_port}/net.csv"
    table_server.validator, table_server.content = validator, b"label,pred\n0,0\n1,1\n1,1\n"
    if validator:
        assert get_cells(open_dataset(url)) == {(0, 0): 1, (1, 1): 2}
    else:  # Without a validator, only reuse across processes is forbidden.
        environment = os.environ | {"PYTHONPATH": str(Path(explorer.__file__).parents[1])}
        command = [sys.executable, "-m", "explorer", "metrics", url]
        subprocess.run(command, env=environment, check=True, timeout=300)
    table_server.content = b"label,pred\n0,1\n1,0\n1,1\n"
    assert get_cells(open_dataset(url)) == {(0, 1): 1, (1, 0): 1, (1, 1): 1}


@pytest.mark.parametrize("container", ["array", "xarray"])
@pytest.mark.parametrize("role", ["truth", "pred", "slope"])
@pytest.mark.parametrize("tile_index", [slice(None), files.OUTLIER_INDEX], ids=["all", "one"])
def test_mutated_array_gives_consistent_results(container, role, tile_index):
    truth, pred = generate_labels([0, 1], files.DATASET_SHAPE)
    arrays = {"truth": truth, "pred": pred, "slope": (truth * pred).astype("float32")}

    def compute_expected():
        is_correct, is_steep = truth == pred, arrays["slope"] > 0.5
        return [is_correct.sum()] * 3 + [is_steep.sum()] * 2

    inputs = files.write_inputs(container, **arrays)
    data = open_dataset(layers={"slope": inputs.pop("slope")}, **inputs)
    original = compute_expected()
    assert files.count_selected(data, "slope > 0.5") == original[-1]
    arrays[role][tile_index] = 1 - arrays[role][tile_index]
    results = [
        np.trace(files.get_matrix(data)),
        files.count_selected(data, "error_type == 'correct'"),
        sum(data.mask(tile, where="correct").sum() for tile in data.tiles),
        files.count_selected(data, "slope > 0.5"),
        sum(data.mask(tile, where="slope > 0.5").sum() for tile in data.tiles),
    ]
    assert results in (original, compute_expected())
