"""Writes a source's predictions in the format that is closest to its input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from explorer.core.files import create_output_directory
from explorer.core.labels import NO_LABEL
from explorer.core.legend import Legend
from explorer.core.progress import track_progress
from explorer.core.schema import Schema
from explorer.core.source import Source
from explorer.core.threads import map_in_threads
from explorer.io.writers.geotiff import MapWriter, is_georeferenced
from explorer.io.writers.native import save_settings, save_tile


def write_predictions(
    output_directory: Path, source: Source, tiles: Sequence[str], legend: Legend
) -> None:
    """Create `output_directory` atomically. It must be missing or empty."""
    with create_output_directory(output_directory) as directory:
        if not source.schema.spatial:
            _write_table(directory / "predictions.parquet", source, tiles, legend)
            return
        map_writer = None
        if source.tiled_from_scenes and is_georeferenced(source.original):
            map_writer = MapWriter(directory, source.original, legend)
        else:
            schema = Schema(pixel_size=source.schema.pixel_size)
            save_settings(directory, legend, schema, groups=source.groups)

        def write_tile(name: str) -> None:
            tile = source.open_tile(name)
            if map_writer:
                # Predictions at ignored pixels may have values that are not classes.
                is_class = np.isin(tile.pred, legend.codes)
                map_writer.write(name, np.where(is_class, tile.pred, NO_LABEL))
                return
            grid = tile.footprint
            save_tile(
                directory,
                name,
                gt=tile.truth,
                pred=tile.pred,
                crs=(grid and grid.crs) or None,
                transform=grid and grid.transform,
                compress=True,
            )

        list(track_progress("Writing predictions", map_in_threads(write_tile, tiles), len(tiles)))


def _write_table(path: Path, source: Source, tiles: Sequence[str], legend: Legend) -> None:
    import pandas as pd

    batches = map(source.open_batch, source.iter_batches(tiles))
    labels = np.hstack([[batch.truth.ravel(), batch.pred.ravel()] for batch in batches])
    has_names = legend.names != tuple(map(str, legend.codes))
    values = np.array([*(legend.names if has_names else legend.codes), None], object)
    truth, pred = values[legend.get_indices(labels)]
    table = pd.DataFrame({"id": tiles, "truth": truth, "pred": pred})
    table.convert_dtypes().to_parquet(path, index=False)
