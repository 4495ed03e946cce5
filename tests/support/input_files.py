"""Input writers, NumPy oracles and assertions for black-box tests of the input rules."""

import re
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
import xarray as xr
from PIL import Image

from explorer import InputError, open_dataset

CRS = "EPSG:32633"
ORIGIN_X, ORIGIN_Y = 420_000, 5_100_000
TILE_SHAPE = (12, 20)
DATASET_SHAPE = (24, *TILE_SHAPE)
# Neither among the first nine tiles nor among nine evenly spaced ones, so that sampling misses it.
OUTLIER_INDEX = 13


@pytest.fixture(autouse=True)
def change_working_directory(tmp_path, monkeypatch):
    """Resolve relative paths against `tmp_path` in each module that imports this fixture."""
    monkeypatch.chdir(tmp_path)


def generate_labels(codes, shape=(3, *TILE_SHAPE), dtype="uint8", seed=0):
    """Return (truth, pred) drawn from `codes`. A quarter of `pred` is drawn independently."""
    generator = np.random.default_rng(seed)
    truth, independent = generator.choice(np.array(codes, dtype), (2, *shape))
    return truth, np.where(generator.random(shape) < 0.25, independent, truth)


def generate_probabilities(pred, codes):
    """Return (..., len(codes), H, W) probabilities whose maximum, at `pred`, is 0.62 or 0.87."""
    maximum = np.random.default_rng(1).choice([0.62, 0.87], pred.shape)
    remainder = (1 - maximum) / (len(codes) - 1)
    return np.stack([np.where(pred == code, maximum, remainder) for code in codes], axis=-3)


def fill_tile(values, dtype="uint8"):
    """Repeat the last axis of `values` in row-major order to fill (..., *TILE_SHAPE)."""
    values = np.asarray(values, dtype)
    return values[..., np.resize(np.arange(values.shape[-1]), TILE_SHAPE)]


def create_transform(row=0, column=0):
    """Return the transform of a 10 m grid that starts at (`row`, `column`) of the default grid."""
    return rasterio.Affine(10, 0, ORIGIN_X + 10 * column, 0, -10, ORIGIN_Y - 10 * row)


def prepare_path(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return str(path)


def write_raster(path, values, row=0, column=0, names=None, colormap=None, mask=None, **profile):
    """Write (H, W) or (bands, H, W) with GDAL's defaults. Only a .tif is georeferenced."""
    bands = values.reshape(-1, *values.shape[-2:])
    defaults = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2]}
    if path.endswith(".tif"):
        defaults |= {"crs": CRS, "transform": create_transform(row, column)}
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(prepare_path(path), "w", dtype=bands.dtype, **defaults | profile) as raster,
    ):
        if colormap is not None:
            raster.write_colormap(1, dict(enumerate(map(tuple, colormap.tolist()))))
        raster.write(bands)
        if names is not None:
            raster.descriptions = tuple(names)
        if mask is not None:
            raster.write_mask(mask)
    return path


def write_image(path, values, colormap=None, **options):
    """Write (H, W) or (H, W, channels) with Pillow."""
    image = Image.fromarray(values)
    if colormap is not None:
        image.putpalette(colormap.astype(np.uint8).tobytes())
    image.save(prepare_path(path), **options)
    return path


def write_text(path, text, encoding="utf-8"):
    Path(prepare_path(path)).write_bytes(text.encode(encoding))
    return path


def write_auxiliary_xml(path, band_xml):
    """Write GDAL's sidecar for the raster at `path`, with `band_xml` as the metadata of band 1."""
    xml = f'<PAMDataset><PAMRasterBand band="1">{band_xml}</PAMRasterBand></PAMDataset>'
    write_text(f"{path}.aux.xml", xml)


def write_vector(path, geometries, crs=CRS, **fields):
    pyogrio.raw.write(
        prepare_path(path),
        shapely.to_wkb(geometries),
        [np.asarray(values) for values in fields.values()],
        list(fields),
        geometry_type=geometries[0].geom_type,
        crs=crs,
    )
    return path


def compute_pixel_centres(rows, columns):
    return create_transform() @ (np.asarray(columns) + 0.5, np.asarray(rows) + 0.5)


def write_tiles(container, directory, stack, **options):
    """Store (tiles, [bands,] H, W) in `container` and return the argument for `open_dataset`."""
    if container == "array":
        return stack
    if container == "xarray":
        dimensions = ("tile", "y", "x") if stack.ndim == 3 else ("tile", "band", "y", "x")
        return xr.DataArray(stack, dims=dimensions, **options)
    for index, values in enumerate(stack):
        path = f"{directory}/chip{index:02}.{container}"
        if container == "tif":
            write_raster(path, values, column=index * values.shape[-1], **options)
        elif container == "npy":
            np.save(prepare_path(path), values)
        else:
            write_image(path, values, **options)
    return directory


def write_inputs(container, **stacks):
    """Return the arguments of `open_dataset` for `stacks`, which are keyed by input role."""
    if container != "npz":
        return {role: write_tiles(container, role, stack) for role, stack in stacks.items()}
    keys = {"truth": "gt", "image": "spectral", "clouds": "clarity"}
    for index in range(len(stacks["truth"])):
        arrays = {keys.get(role, role): stack[index] for role, stack in stacks.items()}
        np.savez(prepare_path(f"data/net/chip{index:02}.npz"), **arrays)
    return {"data": "data"}


def open_tile(**options):
    """Open one fully labelled tile with `options`: in GeoTIFFs, unless an option is an array."""
    truth, pred = generate_labels([0, 1], TILE_SHAPE)
    if any(isinstance(value, xr.DataArray) for value in options.values()):
        truth, pred = (xr.DataArray(labels, dims=("y", "x")) for labels in (truth, pred))
    elif not any(isinstance(value, np.ndarray) for value in options.values()):
        truth, pred = write_raster("truth.tif", truth), write_raster("pred.tif", pred)
    return open_dataset(truth=truth, pred=pred, **options)


def count_cells(truth, pred, is_labelled=True, is_predicted=True):
    """The oracle: a Counter of (truth code, predicted code or "unpredicted")."""
    truth, pred, is_labelled, is_predicted = np.broadcast_arrays(
        truth, pred, is_labelled, is_predicted
    )
    pred = np.where(is_predicted, pred.astype(object), "unpredicted")
    return Counter(zip(truth[is_labelled].tolist(), pred[is_labelled].tolist(), strict=True))


def get_cells(data, where=None):
    """Return the confusion matrix in the form of `count_cells`."""
    return +Counter(data.confusion(where=where).counts.to_series().to_dict())


def get_matrix(data):
    """Return the confusion matrix without its codes, for rules that fix only their order."""
    return data.confusion().counts.values.tolist()


def compute_matrix(truth, pred):
    """The oracle for `get_matrix`."""
    cells, codes = count_cells(truth, pred), np.union1d(truth, pred).tolist()
    return [[cells[row, column] for column in codes] for row in codes]


def count_selected(data, where):
    return int(data.count(by="truth", where=where).sum())


def assert_feature_equal(data, name, expected, tolerance=1e-3):
    """Compare feature `name` at every pixel with `expected`, where NaN means no value."""

    def select_pixels(where):
        return np.stack([data.mask(tile, where=where) for tile in data.tiles])

    # A pixel whose value is not near any expected value is reported as inf.
    actual = np.where(select_pixels(f"{name} > -1000000"), np.inf, np.nan)
    expected = np.broadcast_to(np.round(np.asarray(expected, float), 5), actual.shape)
    for value in np.unique(expected[~np.isnan(expected)]):
        actual[select_pixels(f"{value - tolerance:f} <= {name} <= {value + tolerance:f}")] = value
    np.testing.assert_allclose(actual, expected, atol=2 * tolerance, err_msg=f"feature {name}")


def normalize_message(message):
    """Undo line wrapping, and remove the working directory, whose name contains the test's name."""
    return " ".join(str(message).replace(str(Path.cwd()), "").split())


@contextmanager
def check_input_error(*patterns, required=True):
    """Expect an InputError matching all `patterns`. With `required=False` the block may pass."""
    try:
        yield
    except InputError as error:
        message = normalize_message(error)
        unmatched = [pattern for pattern in patterns if not re.search(pattern, message)]
        assert not unmatched, f"Patterns {unmatched} do not match the InputError {message!r}"
    else:
        assert not required, f"Expected an InputError matching {patterns}, but none was raised"
