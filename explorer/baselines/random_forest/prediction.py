"""Classify new tiles or scenes with a saved forest, OBIA or auto-context model."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from explorer.baselines.random_forest.chain import TilePrediction, iter_stage_probabilities
from explorer.baselines.random_forest.inputs import build_inputs
from explorer.baselines.random_forest.persistence import (
    SavedModel,
    compute_magnitude,
    save_prediction,
)
from explorer.core.errors import InputError
from explorer.core.files import create_output_directory
from explorer.core.progress import track_progress
from explorer.core.threads import map_in_threads
from explorer.core.tile import Tile
from explorer.io.sources import unlabelled
from explorer.io.writers.geotiff import MapWriter
from explorer.io.writers.native import save_settings

DEFAULT_OUTPUT_DIRECTORY = Path("predictions")
# Scenes differ by a factor of a few; reflectance and digital numbers by a factor of hundreds.
_MAX_MAGNITUDE_RATIO = 50
_MAGNITUDE_SAMPLE_SIZE = 9

PredictionJob = tuple[Callable[[], Tile], Callable[[Tile, TilePrediction], None]]
"""A function that opens one tile, and a function that saves its prediction."""


def predict_tiles(
    model_directory: str | Path,
    inputs: Sequence[str | Path],
    output_directory: str | Path | None = None,
    *,
    clouds: Sequence[str] = (),
    config: str | None = None,
    bands: Sequence[str] | None = None,
    cloud_mask: str | None = None,
    sensor: str | None = None,
) -> Path:
    """Classify the files or directories `inputs`, and return the new `output_directory`.

    For .npz tiles the output is a model directory. For rasters it has GeoTIFFs in `pred/` and
    `prob/`, and `clouds` are their cloud masks. `config` is the path of a dataset.toml, whose
    keys `bands`, `cloud_mask` and `sensor` are overridden by the parameters of the same names.
    """
    options = {"config": config, "bands": bands, "cloud_mask": cloud_mask, "sensor": sensor}
    model, output_directory = (
        SavedModel.load(Path(model_directory)),
        Path(output_directory or DEFAULT_OUTPUT_DIRECTORY),
    )
    paths = [Path(path) for path in inputs]
    has_native_tiles = any(map(unlabelled.is_native_input, paths))
    if has_native_tiles and clouds:
        raise InputError("--cloud-masks is for rasters. An .npz tile stores them in 'clarity'.")
    with create_output_directory(output_directory) as temporary_directory:
        if has_native_tiles:
            save_settings(temporary_directory, model.legend, model.schema)
            scenes = unlabelled.find_native_scenes(paths, model.schema)
        else:
            scenes = unlabelled.find_raster_scenes(paths, clouds, model.schema)
        jobs: list[PredictionJob] = []
        for scene in scenes:
            source = unlabelled.open_unlabelled(scene, model.schema, model.legend.codes, options)
            save_result = partial(
                save_prediction, temporary_directory, footprint=source.grids.get(scene.name)
            )
            if not has_native_tiles:
                save_result = partial(
                    _write_maps, MapWriter(temporary_directory, source, model.legend)
                )
            jobs += [(partial(source.open_tile, name), save_result) for name in source.tiles]
        _run_jobs(model, jobs)
    return output_directory


def predict_tile(model: SavedModel, tile: Tile) -> TilePrediction:
    inputs = build_inputs(tile, model.settings)
    prediction = TilePrediction(tile.shape, model.legend)
    pixels = np.flatnonzero(inputs.observed_mask)
    *_, probabilities = iter_stage_probabilities(model.chain, inputs, pixels)
    prediction.set_probabilities(pixels, probabilities, model.chain[-1].classes)
    return prediction


def _write_maps(writer: MapWriter, tile: Tile, prediction: TilePrediction) -> None:
    writer.write(tile.name, prediction.pred, prediction.prob)


def _run_jobs(model: SavedModel, jobs: Sequence[PredictionJob]) -> None:
    if not jobs:
        raise InputError("No tiles or scenes to classify: `inputs` is empty.")
    sampled_jobs = jobs[:: -(-len(jobs) // _MAGNITUDE_SAMPLE_SIZE)]
    _check_magnitude(model, [open_tile() for open_tile, _ in sampled_jobs])

    def run_job(job: PredictionJob) -> None:
        open_tile, save_result = job
        tile = open_tile()
        save_result(tile, predict_tile(model, tile))

    list(track_progress("Predicting", map_in_threads(run_job, jobs), len(jobs)))


def _check_magnitude(model: SavedModel, tiles: list[Tile]) -> None:
    """Raise InputError if the median magnitude of `tiles` implies other units than training."""
    magnitudes = [
        (magnitude, tile.origin) for tile in tiles if (magnitude := compute_magnitude(tile)) > 0
    ]
    if magnitudes and model.magnitude > 0:
        magnitude, origin = sorted(magnitudes)[len(magnitudes) // 2]
        if not 1 / _MAX_MAGNITUDE_RATIO < magnitude / model.magnitude < _MAX_MAGNITUDE_RATIO:
            raise InputError(
                f"{origin}: its band values reach {magnitude:.3g}, but the model was trained on "
                f"values up to {model.magnitude:.3g}. Set 'scale' in a dataset.toml beside it."
            )
