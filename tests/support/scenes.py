"""One scene, opened as a whole raster or as georeferenced chips."""

import numpy as np

import explorer
from explorer.core.labels import NO_LABEL


def encode_labels(labels):
    return np.where(labels == NO_LABEL, 255, labels).astype(np.uint8)


def open_scene(truth, pred, **options):
    return explorer.open_dataset(truth=encode_labels(truth), pred=encode_labels(pred), **options)


def write_chip(path, labels, window):
    """Write `window` of `labels` as a GeoTIFF with 10 m pixels."""
    import rasterio

    path.parent.mkdir(parents=True, exist_ok=True)
    transform = rasterio.Affine(
        10, 0, 500_000 + 10 * window.column, 0, -10, 4_000_000 - 10 * window.row
    )
    profile = {"count": 1, "dtype": "uint8", "crs": "EPSG:32630", "transform": transform}
    with rasterio.open(path, "w", "GTiff", window.width, window.height, **profile) as file:
        file.write(encode_labels(labels[window.slices]), 1)


def open_chips(directory, truth, pred, windows, models=("a",), **options):
    """Write a chip for each of `windows`, and open them. All `models` have the same `pred`."""
    for index, window in enumerate(windows):
        for name, labels in {"truth": truth, **dict.fromkeys(models, pred)}.items():
            write_chip(directory / name / f"chip{index:02}.tif", labels, window)
    predictions = {model: directory / model for model in models}
    return explorer.open_dataset(truth=directory / "truth", pred=predictions, **options)
