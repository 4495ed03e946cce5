"""Train a classical baseline, and write its out-of-fold predictions as a model directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.baselines.random_forest import persistence
from explorer.baselines.random_forest.cross_validation import CrossValidation
from explorer.baselines.random_forest.results import TrainingResult
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.files import (
    SYNTHETIC_MARKER_FILENAME,
    create_output_directory,
    require_empty_directory,
)
from explorer.core.labels import NO_LABEL
from explorer.core.progress import track_progress
from explorer.core.threads import map_in_threads
from explorer.dataset import Dataset, open_dataset
from explorer.io.writers.geotiff import MapWriter, is_georeferenced
from explorer.io.writers.native import save_settings
from explorer.stats.correlogram import Correlogram, count_lag_pairs, generate_lags

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine


def train(
    method: str,
    data: Dataset | str | Path,
    out: str | Path,
    *,
    model: str | None = None,
    split: str | None = None,
    folds: int | None = None,
    block_size: int | None = None,
    buffer: int | None = None,
    iterations: int | None = None,
    segment_size: int | None = None,
    compactness: float | None = None,
    trees: int = ForestSettings.trees,
    samples: int = ForestSettings.samples,
    seed: int = ForestSettings.seed,
) -> TrainingResult:
    """Train a random forest baseline with spatial cross-validation.

    The out-of-fold predictions are written to `out` as a model directory, together with forests
    fitted on all the data for `lcexplore predict`. Requires the `baselines` extra.

    Parameters
    ----------
    method : {"forest", "obia", "autocontext"}
        A forest over pixels, a forest over SNIC objects, or a chain of forests that also take
        the class histogram of each pixel's SLIC segment [1]_.
    data : Dataset, str or pathlib.Path
        The labels and imagery, or a path for `open_dataset`.
    out : str or pathlib.Path
        The output directory, which must be new or empty. It appears only when complete.
    model : str, optional
        The model whose labels and imagery are read. By default, the one with spectral bands and
        the most tiles.
    split : {"tiles", "groups", "blocks"}, optional
        The unit that is held out. By default: blocks if `block_size` is set, else the declared
        groups, else squares of adjacent tiles if there are enough, else tiles.
    folds : int, optional
        The number of folds, from 2 to 20. By default 5, or the number of units if that is lower.
    block_size : int, optional
        The side of a held-out block, in pixels.
    buffer : int, optional
        The width in pixels of the margin around a held-out block that is excluded from training.
        At most `block_size`, and by default a quarter of it.
    iterations : int, optional
        For "autocontext", the number of forests after the first, from 1 to 10. By default 3.
    segment_size : int, optional
        The distance between superpixel seeds, in pixels. By default 6 for "obia" and 10 for
        "autocontext".
    compactness : float, optional
        For "obia" and "autocontext": higher values give squarer superpixels. By default 1.
    trees : int, default 50
        The number of trees in each forest.
    samples : int, default 20000
        The number of labelled pixels sampled for each forest. A class with under 1% of that
        number is sampled up to 1%.
    seed : int, default 0
        The seed of the folds, the samples and the forests.

    Returns
    -------
    TrainingResult
        The scores under the spatial split and under a random split of pixels.

    Raises
    ------
    InputError
        If an option is out of range or does not apply to `method`, `out` is not empty, or the
        data has no spectral bands, fewer than two classes or fewer units than folds.

    References
    ----------
    .. [1] Derksen, Inglada and Michel (2020).

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import explorer
    >>> truth = np.indices((32, 32))[1] // 4 % 2
    >>> image = np.stack([0.1 + 0.2 * truth, 0.5 - 0.2 * truth])
    >>> data = explorer.open_dataset(truth=truth, pred=truth, image=image, bands=["red", "nir"])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     result = explorer.train("forest", data, directory, block_size=8, folds=2, trees=5)
    >>> result.split_description
    '2 folds over 16 blocks of 8 px, with a 2 px buffer'
    >>> result.accuracy
    1.0
    """
    settings = ForestSettings.from_options(
        method,
        split=split,
        folds=folds,
        block_size=block_size,
        buffer=buffer,
        iterations=iterations,
        segment_size=segment_size,
        compactness=compactness,
        trees=trees,
        samples=samples,
        seed=seed,
    )
    output_directory = Path(out)
    import_optional_dependency("sklearn", "baselines")
    require_empty_directory(output_directory)
    engine = _select_engine(data if isinstance(data, Dataset) else open_dataset(data), model)
    source = engine.source
    if source.location and Path(source.location).resolve() in output_directory.resolve().parents:
        raise InputError(
            f"{output_directory}: is inside the directory of the model '{engine.name}'. "
            "Choose a path beside that directory."
        )
    validation = CrossValidation(engine, settings)
    with create_output_directory(output_directory) as directory:
        groups = {tile: source.groups[tile] for tile in engine.tiles if tile in source.groups}
        save_settings(directory, engine.legend, engine.schema, groups=groups)
        if source.synthetic:
            (directory / SYNTHETIC_MARKER_FILENAME).write_text("Trained on synthetic tiles.\n")
        validation.fit_chains()
        spatial_matrices, random_matrices, correlogram, magnitude = _predict_out_of_fold(
            validation, directory
        )
        persistence.SavedModel(
            settings, engine.schema, engine.legend, magnitude, validation.final_chain
        ).save(directory)
        result = TrainingResult(
            output_directory,
            method,
            engine.legend,
            validation.folds.description,
            spatial_matrices,
            random_matrices,
            correlogram,
            validation.skipped,
        )
        persistence.save_json(directory / persistence.SCORES_PATH, result.to_json())
    return result


def _select_engine(data: Dataset, model: str | None) -> QueryEngine:
    if model is not None:
        return data.model(model)
    engines = map(data.model, data.models)
    return max(engines, key=lambda engine: (bool(engine.schema.bands), len(engine.tiles)))


def _predict_out_of_fold(
    validation: CrossValidation, directory: Path
) -> tuple[np.ndarray, np.ndarray, Correlogram, float]:
    """Save every tile's prediction in `directory`.

    Return the spatial and random matrices, the correlogram of errors and the band magnitude.
    """
    engine, tiles = validation.engine, validation.tiles
    lags = generate_lags(engine.schema.tile_shape)
    maps = None
    if is_georeferenced(engine.source):
        maps = MapWriter(directory / persistence.MAPS_DIRECTORY, engine.source, engine.legend)
    segments_directory = directory / persistence.SEGMENTS_DIRECTORY
    if validation.settings.superpixels:
        segments_directory.mkdir(parents=True)

    def process_tile(name: str) -> tuple[list[np.ndarray], float]:
        tile = engine.tile_reader.read_tile(name)
        result = validation.predict_tile(tile)
        prediction = result.prediction
        persistence.save_prediction(directory, tile, prediction, engine.source.get_footprint(name))
        if maps:
            maps.write(name, prediction.pred, prediction.prob)
        if result.segments is not None:
            np.savez_compressed(segments_directory / f"{name}.npz", segments=result.segments)
        pair_counts = count_lag_pairs(prediction.pred != tile.truth, tile.truth != NO_LABEL, lags)
        counts = [result.spatial_matrices, result.random_matrices, pair_counts]
        return counts, persistence.compute_magnitude(tile)

    totals: list[Any] = [0, 0, 0]
    magnitudes = []
    tasks = map_in_threads(process_tile, tiles)
    for counts, magnitude in track_progress("Predicting", tasks, len(tiles)):
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        magnitudes.append(magnitude)
    spatial_matrices, random_matrices, pair_counts = totals
    correlogram = Correlogram.from_pair_counts(lags, pair_counts)
    return spatial_matrices, random_matrices, correlogram, float(np.nanmedian(magnitudes))
