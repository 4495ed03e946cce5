"""The contract of every backend, checked on the same labels saved in every format."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import formats, stac_items
from support.cubes import write_cube
from support.http_server import FileServer

import explorer
from explorer.analysis.accuracy.data_summary import compute_pixel_coverage
from explorer.core.labels import NO_LABEL
from explorer.io import open_sources, storage
from explorer.io.backends import BACKENDS, batches
from explorer.io.request import Request

CODES = [0, 1, 2]
COLOURS = np.array([[0, 0, 0], [0, 128, 0], [255, 0, 0]], np.uint8)
_generator = np.random.default_rng(0)
TRUTH = _generator.choice([*CODES, 255], (3, 6, 8)).astype(np.uint8)
PRED = np.where(
    _generator.random(TRUTH.shape) < 0.7, TRUTH % 255, _generator.choice([*CODES, 255], TRUTH.shape)
)
PRED = PRED.astype(np.uint8)


def write_native(root, pred):
    for index in range(len(pred)):
        formats.write_npz(root / "model" / f"t{index}.npz", gt=TRUTH[index], pred=pred[index])
    return {"data": root}


def create_directory_writer(write, suffix, **options):
    def write_inputs(root, pred):
        for index in range(len(pred)):
            write(root / "truth" / f"T{index}_mask{suffix}", TRUTH[index])
            write(root / "model" / f"t{index}_pred{suffix}", pred[index])
        return {"truth": root / "truth", "pred": root / "model", **options}

    return write_inputs


def write_colour_mask(path, codes):
    formats.write_png(path, np.where(codes[..., None] == 255, 224, COLOURS[codes % 255]))


def write_scene(root, pred):
    def place_across_tiles(tiles):
        wide = np.full((6, 1600), 255, np.uint8)
        for index, tile in enumerate(tiles):
            wide[:, 508 + 512 * index : 516 + 512 * index] = tile
        return wide

    return {
        "truth": formats.write_tif(root / "truth.tif", place_across_tiles(TRUTH), driver="COG"),
        "pred": formats.write_tif(root / "model.tif", place_across_tiles(pred)),
    }


def create_vector_writer(suffix):
    def write_inputs(root, pred):
        truth = np.hstack(TRUTH)
        boxes = [formats.make_pixel_box(r, c, r + 1, c + 1) for r, c in np.argwhere(truth != 255)]
        if not (path := root / f"truth{suffix}").exists():
            formats.write_vectors(path, boxes, label=truth[truth != 255].astype(int))
        return {"truth": path, "pred": formats.write_tif(root / "model.tif", np.hstack(pred))}

    return write_inputs


def create_table_writer(suffix):
    def write_inputs(root, pred):
        frame = pd.DataFrame({"label": TRUTH.ravel(), "pred": pred.ravel()})
        frame.insert(0, "path", [f"{row}.jpg" for row in frame.index])
        getattr(frame, f"to_{suffix}")(root / f"model.{suffix}")
        return {"data": root / f"model.{suffix}"}

    return write_inputs


SERVERS = {}


@pytest.fixture(scope="module", autouse=True)
def serve_temporary_directories(tmp_path_factory):
    with (
        FileServer(tmp_path_factory.getbasetemp()) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(storage, "_LISTING_TTL_SECONDS", 0)
        SERVERS[tmp_path_factory.getbasetemp()] = server
        yield


def to_url(path):
    ((root, server),) = SERVERS.items()
    return f"{server.url}/{path.relative_to(root).as_posix()}"


def write_remote_scene(root, pred):
    return {role: to_url(path) for role, path in write_scene(root, pred).items()}


def write_stac_scene(root, pred):
    assets = {
        key: stac_items.write_asset(root, f"{key}.tif", TRUTH[0] % 7 + 4) for key in ("red", "scl")
    }
    item = stac_items.write_json(
        root / "item.json", stac_items.create_item("a", "2021-03-01", assets)
    )
    return write_scene(root, pred) | {"image": item}


def create_cube(pred):
    dimensions = ("tile", "y", "x")
    return xr.Dataset({"label": (dimensions, TRUTH), "prediction": (dimensions, pred)})


def create_cube_writer(name, **options):
    def write_inputs(root, pred):
        return {"data": write_cube(create_cube(pred).chunk(tile=1, x=5), root / name, **options)}

    return write_inputs


CLASSES = {code: {"colour": colour} for code, colour in enumerate(COLOURS.tolist())}
ON_DISK = {
    "npz": write_native,
    "geotiff chips": create_directory_writer(formats.write_tif, ".tif"),
    "geotiff scene": write_scene,
    "cog over http": write_remote_scene,
    "stac imagery": write_stac_scene,
    "grey png": create_directory_writer(formats.write_png, ".png"),
    "16-bit png": create_directory_writer(
        lambda path, codes: formats.write_png(path, codes, dtype=np.uint16), ".png"
    ),
    "palette png": create_directory_writer(
        lambda path, codes: formats.write_png(path, codes, np.resize(COLOURS, (256, 3))), ".png"
    ),
    "colour png": create_directory_writer(
        write_colour_mask, ".png", classes=CLASSES, ignore_colours=["#e0e0e0"]
    ),
    "npy": create_directory_writer(formats.write_npy, ".npy"),
    "geopackage": create_vector_writer(".gpkg"),
    "geojson": create_vector_writer(".geojson"),
    "shapefile": create_vector_writer(".shp"),
    "flatgeobuf": create_vector_writer(".fgb"),
    "bmp": create_directory_writer(formats.write_png, ".bmp"),
    "zarr 2": create_cube_writer("model.zarr", zarr_format=2),
    "zarr 3": create_cube_writer("model.zarr"),
    "netcdf": create_cube_writer("model.nc"),
    "csv": create_table_writer("csv"),
    "parquet": create_table_writer("parquet"),
}
IN_MEMORY = {
    "numpy": lambda root, pred: {"truth": TRUTH, "pred": pred},
    "xarray": lambda root, pred: {"truth": xr.DataArray(TRUTH), "pred": xr.DataArray(pred).T},
    "batches": lambda root, pred: {"data": [(TRUTH[:2], pred[:2]), (TRUTH[2:], pred[2:])]},
    "dataset": lambda root, pred: {"data": create_cube(pred)},
    "dask": lambda root, pred: {"truth": TRUTH, "pred": create_cube(pred).chunk(x=3).prediction},
    "one label an image": lambda root, pred: {"truth": TRUTH.ravel(), "pred": pred.ravel()},
}
READERS = ON_DISK | IN_MEMORY


@pytest.fixture(params=READERS)
def options(request, tmp_path):
    return READERS[request.param](tmp_path, PRED)


def test_every_backend_is_covered(tmp_path):
    used_backends = set()
    for name in ("npz", "npy", "csv", "netcdf", "batches", "numpy"):
        (tmp_path / name).mkdir()
        request = batches.store_batches(Request(**READERS[name](tmp_path / name, PRED)))
        used_backends.add(
            next(b for b in BACKENDS if b.can_open(request) and b.open_scenes(request))
        )
    assert used_backends == set(BACKENDS)


def test_counts_every_pixel_without_modifying_inputs(options, tmp_path):
    def list_files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before, data = list_files(), explorer.open_dataset(**options)
    assert formats.get_matrix(data) == formats.count_pairs(TRUTH, PRED, CODES)
    result = compute_pixel_coverage(data.model())
    assert result.unpredicted == ((TRUTH != 255) & (PRED == 255)).sum() > 0
    assert result.total == data.model().label_counts.shapes.prod(axis=1).sum() >= TRUTH.size
    assert result.evaluated == (TRUTH != 255).sum()
    assert list_files() == before


def test_threads_batches_and_pickling_give_equal_tiles(options):
    (source,) = open_sources(Request(**options))
    copy = pickle.loads(pickle.dumps(source))

    def read_labels(tile):
        assert tile.truth.dtype == tile.pred.dtype == np.int32
        assert tile.truth.shape == tile.pred.shape == tuple(tile.shape)
        return np.stack([tile.truth.ravel(), tile.pred.ravel()])

    sequential = np.hstack([read_labels(source.open_tile(name)) for name in source.tiles])
    with ThreadPoolExecutor(4) as pool:
        threaded = np.hstack(
            [*pool.map(lambda name: read_labels(copy.open_tile(name)), copy.tiles * 4)]
        )
    batched = np.hstack(
        [read_labels(source.open_batch(item)) for item in source.iter_batches(source.tiles)]
    )
    assert np.array_equal(np.tile(sequential, 4), threaded) and np.array_equal(sequential, batched)
    assert set(sequential.ravel()) == {*CODES, NO_LABEL}
    assert len(set(source.tiles)) == len(source.tiles)
    assert copy.get_fingerprints(source.tiles) == [
        source.get_fingerprint(name) for name in source.tiles
    ]


def test_options_change_the_values_and_the_identity(options):
    (plain,) = open_sources(Request(**options))
    explorer.open_dataset(**options).confusion()
    merged = explorer.open_dataset(**options, recode={"all": {2: 1}})
    expected = formats.count_pairs(
        *(np.where(item == 2, 1, item) for item in (TRUTH, PRED)), [0, 1]
    )
    assert [row[:2] for row in formats.get_matrix(merged)[:2]] == expected
    assert plain.identity is None or plain.identity != merged.sources[0].identity
    without = explorer.open_dataset(**options, ignore=[0, 255])
    assert compute_pixel_coverage(without.model()).evaluated == np.isin(TRUTH, [1, 2]).sum()


@pytest.mark.parametrize("name", ON_DISK)
def test_changed_file_is_reread(name, tmp_path):
    first = explorer.open_dataset(**ON_DISK[name](tmp_path, PRED))
    formats.get_matrix(first)
    (source,) = first.sources
    before = source.get_fingerprints(source.tiles)
    options = ON_DISK[name](tmp_path, PRED[::-1])
    for path in tmp_path.rglob("*"):
        os.utime(path, (1, 1))
    assert all(map(str.__ne__, before, source.get_fingerprints(source.tiles), strict=True))
    assert formats.get_matrix(explorer.open_dataset(**options)) == formats.count_pairs(
        TRUTH, PRED[::-1], CODES
    )


@pytest.mark.parametrize("name", ON_DISK)
@pytest.mark.parametrize("content", [b"", b"\x00\xffneither this format nor any other"])
def test_corrupt_file_is_named_in_error(name, content, tmp_path):
    options = ON_DISK[name](tmp_path, PRED)
    for path in filter(Path.is_file, tmp_path.rglob("*.*")):
        path.write_bytes(content)
    with pytest.raises(
        explorer.InputError, match=to_url(tmp_path) if "http" in name else str(tmp_path)
    ):
        explorer.open_dataset(**options).confusion()


@pytest.mark.parametrize("name", ["npz", "geotiff chips", "grey png", "colour png", "npy"])
def test_truncated_tile_is_skipped_and_hidden_files_are_ignored(name, tmp_path):
    options = ON_DISK[name](tmp_path, PRED)
    path = min((tmp_path / "model").iterdir())
    path.write_bytes(path.read_bytes()[:60])
    for ignored_name in (".DS_Store", f"._{path.name}", "notes.txt"):
        formats.write_text(path.with_name(ignored_name), "x")
    data = explorer.open_dataset(**options)
    assert formats.get_matrix(data) == formats.count_pairs(TRUTH[1:], PRED[1:], CODES)
    (reason,) = data.model().skipped.values()
    assert str(path) in reason
