"""Classify a tile with a chain of forests. Only auto-context has more than one stage.

Auto-context (Derksen, Inglada and Michel 2020): each forest after the first also takes the class
histogram of the pixel's superpixel, computed from the previous forest's predictions.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from explorer.baselines.random_forest.forest import Forest
from explorer.baselines.random_forest.inputs import TileInputs
from explorer.core.labels import NO_LABEL
from explorer.core.legend import Legend
from explorer.stats.metrics import compute_ratio
from explorer.stats.segment_statistics import compute_class_histograms


def compute_class_proportions(
    segments: np.ndarray, probabilities: np.ndarray, voter_mask: np.ndarray
) -> np.ndarray:
    """Return the (rows, classes) predicted class proportions of each row's segment.

    Only the rows in `voter_mask` are counted.
    """
    class_count = probabilities.shape[1]
    counts = compute_class_histograms(
        segments, np.where(voter_mask, probabilities.argmax(axis=1), class_count), class_count
    )
    return compute_ratio(counts, counts.sum(axis=1, keepdims=True)).astype(np.float32)[segments]


def iter_stage_probabilities(
    chain: Sequence[Forest], inputs: TileInputs, pixels: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield each forest's (pixels, classes) probabilities at the flat indices `pixels`."""
    if len(chain) == 1:
        row_indices, inverse = np.unique(inputs.row_indices[pixels], return_inverse=True)
        yield chain[0].predict_proba(inputs.rows[row_indices])[inverse]
        return
    assert inputs.segments is not None
    segments = inputs.segments.ravel()
    context_pixels = np.flatnonzero(np.isin(segments, segments[pixels]) & inputs.observed_mask)
    rows, positions = inputs.rows[context_pixels], np.searchsorted(context_pixels, pixels)
    probabilities = chain[0].predict_proba(rows)
    yield probabilities[positions]
    for forest in chain[1:]:
        proportions = compute_class_proportions(
            segments[context_pixels], probabilities, inputs.observed_mask[context_pixels]
        )
        probabilities = forest.predict_proba(np.hstack([rows, proportions]))
        yield probabilities[positions]


class TilePrediction:
    """A tile's classes and probabilities, filled in by one or more chains."""

    def __init__(self, shape: tuple[int, ...], legend: Legend) -> None:
        self.legend = legend
        self.pred = np.full(shape, NO_LABEL, np.int32)
        self.prob = np.full((len(legend), *shape), np.nan, np.float32)

    def set_probabilities(
        self, pixels: np.ndarray, probabilities: np.ndarray, classes: np.ndarray
    ) -> None:
        """Store (pixels, classes) `probabilities`, whose columns have the codes `classes`."""
        planes = self.prob.reshape(len(self.legend), -1)
        planes[:, pixels] = 0
        planes[self.legend.get_indices(classes)[:, None], pixels] = probabilities.T
        self.pred.ravel()[pixels] = classes[probabilities.argmax(axis=1)]
