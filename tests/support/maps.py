"""Synthetic scenes with the coordinates of every pixel, as an oracle for the map."""

import numpy as np
import pyproj
import rasterio
from support.formats import write_tif

from explorer import open_dataset

IGNORED, UTM = 255, "EPSG:32631"
GRIDS = {
    "north-up": (UTM, (10, 0, 500_000, 0, -10, 4_000_000)),
    "south-up": (UTM, (0.3, 0, 612_345.6, 0, 0.3, 9_123_456.7)),
    "mirrored": (UTM, (-2, 0, 500_000, 0, -3, 4_000_000)),
    "rotated": (UTM, (8, 6, 500_000, 6, -8, 4_000_000)),
    "transposed": (UTM, (0, 10, 500_000, 10, 0, 4_000_000)),
    "geographic": ("EPSG:4326", (1 / 3600, 0, -97.1, 0, -1 / 3600, 30.7)),
}


def generate_scene(rng, shape):
    """Return patchy truth, a noisy prediction and a layer. Some pixels are ignored in each."""
    patches = rng.choice([0, 1, 1, 2, IGNORED], (shape[0] // 9 + 1, shape[1] // 40 + 1))
    truth = patches.repeat(9, axis=0).repeat(40, axis=1)[: shape[0], : shape[1]].astype(np.uint8)
    noise = rng.choice([0, 1, 2, IGNORED], shape).astype(np.uint8)
    pred = np.where(rng.random(shape) < np.linspace(-0.5, 0.5, shape[1]), noise, truth)
    return {"truth": truth, "pred": pred, "height": rng.random(shape, np.float32)}


def write_scenes(directory, scenes, **options):
    """Write (arrays, CRS, transform) items. Return the dataset, and its evaluated pixels."""
    parts = []
    for index, (arrays, crs, transform) in enumerate(scenes):
        for role, values in arrays.items():
            nodata = None if role == "height" else IGNORED
            path = directory / role / f"scene{'abcdef'[index]}.tif"
            write_tif(path, values, rasterio.Affine(*transform), crs, nodata=nodata)
        rows, columns = np.nonzero(is_evaluated := arrays["truth"] != IGNORED)
        a, b, c, d, e, f = transform
        x = a * (columns + 0.5) + b * (rows + 0.5) + c
        y = d * (columns + 0.5) + e * (rows + 0.5) + f
        lon, lat = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)
        columns = {role: values[is_evaluated] for role, values in arrays.items()}
        parts.append(columns | {"map_x": x, "map_y": y, "lon": lon, "lat": lat})
    roles = {role: directory / role for role in ("truth", "pred")}
    data = open_dataset(**roles, layers={"height": directory / "height"}, **options)
    return data, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def translate_grid(transform, rows, columns):
    a, b, c, d, e, f = transform
    return a, b, a * columns + b * rows + c, d, e, d * columns + e * rows + f
