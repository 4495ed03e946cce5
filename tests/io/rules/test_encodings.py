"""Property: a random dataset has the same counts in every supported encoding."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio.warp
import shapely
import xarray as xr
from support import input_files as files
from support.input_files import (
    change_working_directory,  # noqa: F401
    write_inputs,
    write_raster,
    write_tiles,
)

from explorer import TileWriter, open_dataset


@dataclass
class RandomDataset:
    """`truth` and `pred` are (tiles, H, W) masked arrays of the values in `codes`."""

    codes: list[int]
    truth: np.ma.MaskedArray
    pred: np.ma.MaskedArray

    def fill_labels(self, fill_value=255, dtype="uint8"):
        sides = {"truth": self.truth, "pred": self.pred}
        return {role: labels.astype(dtype).filled(fill_value) for role, labels in sides.items()}


def generate_dataset(seed):
    generator = np.random.default_rng(seed)
    codes = sorted(generator.choice(60, 2 + seed % 6, replace=False).tolist())
    shape = (generator.integers(2, 5), generator.integers(9, 14), generator.integers(14, 20))
    truth, pred = (
        np.ma.array(labels, mask=generator.random(shape) < 0.1)
        for labels in files.generate_labels(codes, shape, seed=seed)
    )
    return RandomDataset(codes, truth, pred)


def encode_codes(container, dtype, fill_value, dataset, **options):
    stacks = dataset.fill_labels(fill_value, dtype)
    if container == "npz":
        return write_inputs(container, **stacks)
    return {role: write_tiles(container, role, stacks[role], **options) for role in stacks}


def encode_colours(container, dataset):
    colormap = np.random.default_rng(0).integers(0, 256, (256, 3), "uint8")
    channel_axis = 1 if container == "tif" else -1
    stacks = {
        role: np.moveaxis(colormap[labels], -1, channel_axis)
        for role, labels in dataset.fill_labels().items()
    }
    return write_inputs(container, **stacks) | {
        "classes": {code: {"colour": colormap[code].tolist()} for code in dataset.codes},
        "ignore_colours": [f"#{colormap[255].tobytes().hex()}"],
    }


def encode_scores(container, transform, dataset):
    scores = transform(files.generate_probabilities(dataset.pred.data, dataset.codes))
    scores = np.where(dataset.pred.mask[:, None], np.nan, scores).astype("float32")
    return write_inputs(container, truth=dataset.truth.filled(255), pred=scores)


def encode_integer_scores(scale, dtype, dataset):
    scores = files.generate_probabilities(np.hstack(dataset.pred.data), dataset.codes)
    is_predicted = ~np.hstack(dataset.pred.mask)
    return {
        "truth": write_raster("truth.tif", np.hstack(dataset.truth.filled(255))),
        "pred": write_raster("pred.tif", (scores * scale).astype(dtype), mask=is_predicted),
    }


def encode_scene(dataset, **options):
    """Write a truth scene, and a south-up prediction at twice its resolution."""
    truth, pred = map(np.hstack, dataset.fill_labels().values())
    transform = files.create_transform(row=len(pred)) @ rasterio.Affine.scale(0.5, -0.5)
    pred = pred[::-1].repeat(2, axis=0).repeat(2, axis=1)
    write_raster("pred.tif", pred, transform=transform)
    return {"truth": write_raster("truth.tif", truth), "pred": "pred.tif", **options}


def encode_vector(extension, dataset):
    truth, pred = map(np.hstack, dataset.fill_labels().values())
    labels, path = truth[truth != 255].astype("int32"), f"truth.{extension}"
    centres = files.compute_pixel_centres(*np.nonzero(truth != 255))
    if extension == "csv":
        lon, lat = rasterio.warp.transform(files.CRS, "EPSG:4326", *centres)
        pd.DataFrame({"longitude": lon, "latitude": lat, "label": labels}).to_csv(path, index=False)
    else:
        squares = shapely.buffer(shapely.points(*centres), 5, cap_style="square")
        files.write_vector(path, squares, label=labels)
    return {"truth": path, "pred": write_raster("pred.tif", pred)}


def encode_table(extension, dataset, **options):
    truth, pred = dataset.fill_labels(np.nan, float).values()
    table = pd.DataFrame({"label": truth.ravel(), "pred": pred.ravel()})
    if extension is None:
        return {"data": table}
    writer = table.to_parquet if extension == "parquet" else table.to_csv
    writer(f"net.{extension}", index=False, **options)
    return {"data": f"net.{extension}"}


def encode_cube(extension, dataset, **options):
    stacks = dict(zip(("label", "prediction"), dataset.fill_labels(99).values(), strict=True))
    variables = {
        k: (("tile", "y", "x"), v, {"_FillValue": np.uint8(99)}) for k, v in stacks.items()
    }
    cube = xr.Dataset(variables)
    if extension is None:
        return {"data": cube.chunk(tile=1, x=5)}
    (cube.to_netcdf if extension == "nc" else cube.to_zarr)(f"cube.{extension}", **options)
    return {"data": f"cube.{extension}"}


def encode_mosaic(dataset):
    truth, pred = dataset.fill_labels().values()
    pred = write_tiles("tif", "pred", pred)
    return {"truth": write_raster("truth.tif", np.hstack(truth)), "pred": pred}


def encode_stack(dataset):
    for role, labels in dataset.fill_labels().items():
        np.save(role, labels)
    return {"truth": "truth.npy", "pred": "pred.npy"}


def encode_jpeg_2000(dataset):
    options = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
    stacks = dataset.fill_labels().items()
    return {role: write_raster(f"{role}.jp2", np.hstack(v), **options) for role, v in stacks}


def encode_with_writer(dataset):
    with TileWriter("runs/net", compress=True) as writer:
        writer.write_batch(dataset.truth, dataset.pred)
    return {"data": "runs"}


def encode_urls(dataset):
    return {role: Path(path).absolute().as_uri() for role, path in encode_scene(dataset).items()}


ENCODERS = {
    "native": partial(encode_codes, "npz", "int16", -1),
    "geotiff_tag": partial(encode_codes, "tif", "uint16", 999, nodata=999),
    "geotiff_float": partial(encode_codes, "tif", "float32", np.nan),
    "geotiff_colours": partial(encode_colours, "tif"),
    "geotiff_scene": encode_scene,
    "geotiff_tiled_scene": partial(encode_scene, tile_size=16),
    "png": partial(encode_codes, "png", "uint8", 255),
    "png_16_bit": partial(encode_codes, "png", "uint16", 255),
    "png_trns": partial(encode_codes, "png", "uint8", 99, transparency=99),
    "png_palette": partial(
        encode_codes, "png", "uint8", 255, colormap=np.arange(256)[:, None] * [1, 3, 7] % 256
    ),
    "png_colours": partial(encode_colours, "png"),
    "bmp": partial(encode_codes, "bmp", "uint8", 255),
    "gif": partial(encode_codes, "gif", "uint8", 255, optimize=False),
    "npy": partial(encode_codes, "npy", "int64", -100),
    "array": partial(encode_codes, "array", "int8", -1),
    "masked_array": lambda dataset: {"truth": dataset.truth, "pred": dataset.pred},
    "batches": lambda dataset: {
        role: np.split(labels, [1]) for role, labels in dataset.fill_labels().items()
    },
    "xarray": partial(encode_codes, "xarray", "uint8", 99, attrs={"_FillValue": 99}),
    "generator": lambda dataset: {"data": iter([(dataset.truth, dataset.pred)])},
    "tile_writer": encode_with_writer,
    "npy_stack": encode_stack,
    "jpeg_2000": encode_jpeg_2000,
    "mosaic": encode_mosaic,
    "url": encode_urls,
    "dask": partial(encode_cube, None),
    "netcdf": partial(encode_cube, "nc"),
    "zarr_2": partial(encode_cube, "zarr", zarr_format=2, consolidated=False),
    "zarr_3": partial(encode_cube, "zarr", zarr_format=3, consolidated=False),
    "probabilities": partial(encode_scores, "tif", np.positive),
    "percentages": partial(encode_scores, "npy", lambda scores: scores * 100),
    "logits": partial(encode_scores, "array", np.log),
    "one_hot": partial(encode_scores, "xarray", np.rint),
    "byte_scores": partial(encode_integer_scores, 255, "uint8"),
    "16_bit_scores": partial(encode_integer_scores, 10_000, "uint16"),
    "geopackage": partial(encode_vector, "gpkg"),
    "geojson": partial(encode_vector, "geojson"),
    "shapefile": partial(encode_vector, "shp"),
    "flatgeobuf": partial(encode_vector, "fgb"),
    "point_table": partial(encode_vector, "csv"),
    "csv": partial(encode_table, "csv", float_format="%.3e"),
    "csv_decimal_comma": partial(encode_table, "csv", sep=";", decimal=","),
    "tsv": partial(encode_table, "tsv", sep="\t", float_format="%d"),
    "parquet": partial(encode_table, "parquet"),
    "dataframe": partial(encode_table, None),
}


@pytest.mark.parametrize("seed", [0, 2, 5])
@pytest.mark.parametrize("encoding", ENCODERS)
def test_counts_do_not_depend_on_encoding(encoding, seed):
    dataset = generate_dataset(seed)
    truth, pred = dataset.truth, dataset.pred
    data = open_dataset(**ENCODERS[encoding](dataset))
    assert files.get_cells(data) == files.count_cells(
        truth.data, pred.data, ~truth.mask, ~pred.mask
    )
