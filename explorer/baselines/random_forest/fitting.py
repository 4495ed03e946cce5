"""Fit a chain of forests from one sample of labelled pixels."""

from dataclasses import dataclass

import numpy as np

from explorer.baselines.random_forest.chain import compute_class_proportions
from explorer.baselines.random_forest.forest import Forest, fit_forest
from explorer.baselines.random_forest.inputs import TileInputs
from explorer.baselines.random_forest.sampling import select_lowest_keys
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.stats.segment_statistics import compute_class_histograms, find_majority_class

_MAX_CONTEXT_BYTES = 800 << 20
_MIN_VOTERS_PER_SEGMENT = 4


@dataclass(frozen=True)
class TrainingSubset:
    """The rows of one tile's inputs that training needs, without labels."""

    pixels: np.ndarray
    """Flat pixel indices, ascending."""
    rows: np.ndarray
    segments: np.ndarray
    voter_mask: np.ndarray
    """Whether each pixel counts in its segment's class histogram."""

    @classmethod
    def from_inputs(
        cls, inputs: TileInputs, sampled_pixels: np.ndarray, keys: np.ndarray, max_voters: int
    ) -> TrainingSubset:
        """Select `sampled_pixels` and up to `max_voters` pixels of each of their segments."""
        segments = inputs.row_indices if inputs.segments is None else inputs.segments.ravel()
        voter_mask = np.zeros(len(keys), np.bool_)
        if max_voters:
            candidates = np.flatnonzero(
                np.isin(segments, segments[sampled_pixels]) & inputs.observed_mask
            )
            voter_mask[candidates] = select_lowest_keys(
                segments[candidates], keys[candidates], max_voters
            )
        pixels = np.union1d(sampled_pixels, np.flatnonzero(voter_mask)).astype(np.int32)
        return cls(
            pixels, inputs.rows[inputs.row_indices[pixels]], segments[pixels], voter_mask[pixels]
        )


def compute_voters_per_segment(
    settings: ForestSettings, feature_count: int, pixel_count: int, fold_count: int
) -> int:
    """Return the maximum number of pixels from which a segment's class histogram is computed.

    There is no effective limit if all pixels fit in memory. Without auto-context it is 0.
    """
    if settings.stage_count == 1 or settings.superpixels is None:
        return 0
    max_pixels = _MAX_CONTEXT_BYTES // (4 * feature_count + 9)
    if pixel_count <= max_pixels:
        return pixel_count
    # The folds' samples mostly coincide, since they use the same keys.
    sampled_count = settings.samples * fold_count / (fold_count - 1)
    segment_count = min(sampled_count, pixel_count / settings.superpixels.size**2)
    return max(_MIN_VOTERS_PER_SEGMENT, int(max_pixels / segment_count))


def fit_chain(
    sample: dict[int, np.ndarray],
    subset_by_tile: dict[int, TrainingSubset],
    settings: ForestSettings,
) -> list[Forest]:
    """Fit one forest for each stage.

    `sample` maps a tile index to its `ReservoirSample` records. It is the only source of labels,
    and of the chain's list of classes.
    """
    subsets, row_indices, labels = [], [], []
    for tile_index, records in sample.items():
        subset = subset_by_tile[tile_index]
        indices, tile_labels = np.searchsorted(subset.pixels, records["pixel"]), records["label"]
        if settings.method == "obia":
            indices, tile_labels = _aggregate_by_object(subset, indices, tile_labels)
        subsets.append(subset)
        row_indices.append(indices)
        labels.append(tile_labels)
    tile_ends = np.cumsum([len(indices) for indices in row_indices])
    contexts = [np.empty((len(subset.pixels), 0), np.float32) for subset in subsets]
    chain = []
    for stage in range(settings.stage_count):
        rows = np.concatenate(
            [
                np.hstack([subset.rows[indices], context[indices]])
                for subset, indices, context in zip(subsets, row_indices, contexts, strict=True)
            ]
        )
        forest, out_of_bag_mask = fit_forest(
            rows, np.concatenate(labels), settings.trees, settings.seed
        )
        chain.append(forest)
        if stage + 1 == settings.stage_count:
            break
        # A forest overfits its training pixels. They take out-of-bag probabilities, or the next
        # forest would overestimate the reliability of the histograms.
        out_of_bag = np.split(forest.predict_proba(rows, out_of_bag_mask), tile_ends[:-1])
        for position, (subset, indices) in enumerate(zip(subsets, row_indices, strict=True)):
            neighbour_mask = np.isin(subset.segments, subset.segments[indices])
            neighbour_mask[indices] = False
            probabilities = np.zeros((len(neighbour_mask), len(forest.classes)), np.float32)
            probabilities[neighbour_mask] = forest.predict_proba(
                np.hstack([subset.rows[neighbour_mask], contexts[position][neighbour_mask]])
            )
            probabilities[indices] = out_of_bag[position]
            contexts[position] = compute_class_proportions(
                subset.segments, probabilities, subset.voter_mask
            )
    return chain


def _aggregate_by_object(
    subset: TrainingSubset, row_indices: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return one row index for each object, and the majority label of its sampled pixels."""
    _, first_indices, object_indices = np.unique(
        subset.segments[row_indices], return_index=True, return_inverse=True
    )
    codes, class_indices = np.unique(labels, return_inverse=True)
    histograms = compute_class_histograms(object_indices, class_indices, len(codes))
    return row_indices[first_indices], codes[find_majority_class(histograms)]
