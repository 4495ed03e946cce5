"""Fit the forests of every fold, and predict each pixel with the fold that held it out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from explorer.baselines.random_forest.chain import TilePrediction, iter_stage_probabilities
from explorer.baselines.random_forest.fitting import (
    TrainingSubset,
    compute_voters_per_segment,
    fit_chain,
)
from explorer.baselines.random_forest.folds import plan_folds
from explorer.baselines.random_forest.forest import Forest, suppress_parallel_warnings
from explorer.baselines.random_forest.inputs import (
    TileInputs,
    build_inputs,
    compute_observed_mask,
    get_feature_names,
)
from explorer.baselines.random_forest.sampling import ReservoirSample, generate_pixel_keys
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.core.errors import InputError
from explorer.core.labels import NO_LABEL
from explorer.core.progress import track_progress
from explorer.core.threads import map_in_threads
from explorer.core.tile import Tile
from explorer.stats.segment_statistics import compute_class_histograms

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_MAX_TRAINING_VALUES = 200_000_000
# Indices of the two chains that follow those of the spatial folds.
_RANDOM_SPLIT_INDEX, _FINAL_INDEX = -2, -1


@dataclass(frozen=True)
class OutOfFoldResult:
    """One tile's out-of-fold prediction, with its (stages, K, K + 1) matrices under each split."""

    prediction: TilePrediction
    segments: np.ndarray | None
    spatial_matrices: np.ndarray
    random_matrices: np.ndarray


class CrossValidation:
    """A chain of forests for each spatial fold, one for a random split, and one on all pixels."""

    def __init__(self, engine: QueryEngine, settings: ForestSettings) -> None:
        self.engine, self.settings = engine, settings
        self.feature_count = len(get_feature_names(engine.schema, settings.method))
        self.skipped: dict[str, str] = dict(engine.skipped)
        self._location = engine.source.location or engine.name
        self._validate_schema()
        self.folds = plan_folds(engine, settings)
        self._chains: list[list[Forest]] = []

    @property
    def tiles(self) -> list[str]:
        return [tile for tile in self.engine.tiles if tile not in self.skipped]

    @property
    def final_chain(self) -> list[Forest]:
        return self._chains[_FINAL_INDEX]

    def fit_chains(self) -> None:
        reservoirs = self._sample_pixels()
        self._validate_samples(reservoirs)
        samples = [reservoir.group_by_tile() for reservoir in reservoirs]
        subsets = self._read_subsets(samples)
        chains = map_in_threads(lambda sample: fit_chain(sample, subsets, self.settings), samples)
        with suppress_parallel_warnings():
            self._chains = list(track_progress("Growing forests", chains, len(samples)))

    def predict_tile(self, tile: Tile) -> OutOfFoldResult:
        inputs = build_inputs(tile, self.settings)
        fold_indices = self.folds.get_fold_indices(tile.name, tile.shape).ravel()
        prediction = TilePrediction(tile.shape, self.engine.legend)
        spatial_codes = np.full((self.settings.stage_count, fold_indices.size), NO_LABEL, np.int32)
        random_codes = spatial_codes.copy()
        for fold in np.unique(fold_indices[inputs.observed_mask]):
            chain = self._chains[fold]
            pixels = np.flatnonzero((fold_indices == fold) & inputs.observed_mask)
            probabilities = _predict_stages(chain, inputs, pixels, spatial_codes)
            prediction.set_probabilities(pixels, probabilities, chain[-1].classes)
        labelled_mask = tile.truth.ravel() != NO_LABEL
        test_mask = labelled_mask & self._get_random_test_mask(tile)
        test_pixels = np.flatnonzero(test_mask & inputs.observed_mask)
        _predict_stages(self._chains[_RANDOM_SPLIT_INDEX], inputs, test_pixels, random_codes)
        return OutOfFoldResult(
            prediction,
            inputs.segments,
            self._compute_matrices(tile, spatial_codes, labelled_mask),
            self._compute_matrices(tile, random_codes, test_mask),
        )

    def _compute_matrices(
        self, tile: Tile, stage_codes: np.ndarray, mask: np.ndarray
    ) -> np.ndarray:
        """Compute each stage's confusion matrix over the pixels in `mask`."""
        legend = self.engine.legend
        truth = legend.get_indices(tile.truth.ravel()[mask])
        matrices = np.zeros((len(stage_codes), len(legend), len(legend) + 1), np.int64)
        for matrix, codes in zip(matrices, stage_codes[:, mask], strict=True):
            counts = compute_class_histograms(truth, legend.get_indices(codes), len(legend) + 1)
            matrix[: len(counts)] = counts
        return matrices

    def _validate_schema(self) -> None:
        if not self.engine.schema.spatial:
            raise InputError(
                f"{self._location}: has one label per image. Use `lcexplore train cnn`."
            )
        if not self.engine.schema.bands:
            raise InputError(
                f"{self._location}: has no spectral bands to train on. Add 'spectral' to the "
                "tiles, or pass the imagery with --image."
            )
        max_samples = _MAX_TRAINING_VALUES // self.feature_count
        if self.settings.samples > max_samples:
            raise InputError(
                f"{self._location}: with {self.feature_count:,} features per pixel, --samples "
                f"must be at most {max_samples}, not {self.settings.samples}."
            )

    def _get_random_test_mask(self, tile: Tile) -> np.ndarray:
        """Return a random mask over the fraction of pixels that one spatial fold holds out."""
        keys = generate_pixel_keys(self.settings.seed, tile.name, tile.truth.size, stream=1)
        return keys < 1 / self.folds.count

    def _sample_pixels(self) -> list[ReservoirSample]:
        """Sample the training pixels of every chain in one pass over the tiles."""
        reservoirs = [ReservoirSample(self.settings.samples) for _ in range(self.folds.count + 2)]

        def sample_tile(tile_index: int) -> None:
            name = self.engine.tiles[tile_index]
            try:
                tile = self.engine.tile_reader.read_tile(name)
                valid_mask = compute_observed_mask(tile) & (tile.truth.ravel() != NO_LABEL)
                _ = tile.clouds  # An invalid cloud mask skips the tile before training starts.
            except InputError as error:
                self.skipped[name] = str(error)
                return
            keys = generate_pixel_keys(self.settings.seed, name, valid_mask.size)
            training_masks = [
                valid_mask & self.folds.get_training_mask(name, tile.shape, fold).ravel()
                for fold in range(self.folds.count)
            ]
            training_masks += [valid_mask & ~self._get_random_test_mask(tile), valid_mask]
            for reservoir, mask in zip(reservoirs, training_masks, strict=True):
                reservoir.add_candidates(tile_index, mask, keys, tile.truth.ravel())

        tile_count = len(self.engine.tiles)
        tasks = map_in_threads(sample_tile, range(tile_count))
        list(track_progress("Drawing training pixels", tasks, tile_count))
        return reservoirs

    def _validate_samples(self, reservoirs: list[ReservoirSample]) -> None:
        classes = np.unique(reservoirs[_FINAL_INDEX].records["label"])
        if not classes.size:
            cause = next(iter(self.skipped.values()), "")
            raise InputError(
                f"{self._location}: no labelled pixel has band values. {cause}".strip()
            )
        if classes.size == 1:
            raise InputError(
                f"{self._location}: every labelled pixel with band values is "
                f"'{self.engine.legend.label(classes[0])}'. Training needs at least two classes."
            )
        if not all(reservoir.records.size for reservoir in reservoirs):
            raise InputError(
                f"{self._location}: with {self.folds.description}, one fold has no labelled pixel "
                "left to train on. Use more folds, a smaller --buffer, or another --block-size."
            )

    def _read_subsets(self, samples: list[dict[int, np.ndarray]]) -> dict[int, TrainingSubset]:
        """Read the features that any of `samples` needs, keyed by tile index."""
        pixel_count = int(self.engine.label_counts.shapes.prod(axis=1).sum())
        max_voters = compute_voters_per_segment(
            self.settings, self.feature_count, pixel_count, self.folds.count
        )

        def read_subset(tile_index: int) -> TrainingSubset:
            name = self.engine.tiles[tile_index]
            inputs = build_inputs(self.engine.tile_reader.read_tile(name), self.settings)
            pixels = np.concatenate(
                [sample[tile_index]["pixel"] for sample in samples if tile_index in sample]
            )
            keys = generate_pixel_keys(self.settings.seed, name, inputs.observed_mask.size)
            return TrainingSubset.from_inputs(inputs, pixels, keys, max_voters)

        indices = sorted(set().union(*samples))
        subsets = track_progress(
            "Reading features", map_in_threads(read_subset, indices), len(indices)
        )
        return dict(zip(indices, subsets, strict=True))


def _predict_stages(
    chain: list[Forest], inputs: TileInputs, pixels: np.ndarray, stage_codes: np.ndarray
) -> np.ndarray:
    """Write each stage's class codes to `stage_codes`, and return the last probabilities."""
    for stage, probabilities in enumerate(iter_stage_probabilities(chain, inputs, pixels)):
        stage_codes[stage, pixels] = chain[stage].classes[probabilities.argmax(axis=1)]
    return probabilities
