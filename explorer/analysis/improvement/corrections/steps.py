"""The steps of a correction that look at one pixel or one window. All are picklable."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.labels import NO_LABEL
from explorer.core.scene_reader import SceneReader
from explorer.core.tile import Tile
from explorer.imaging.label_filters import apply_majority_filter, find_weighted_argmax


class Step(Protocol):
    def predict(self, tile: Tile) -> np.ndarray:
        """Return the corrected (H, W) codes, given the tile as the previous step leaves it."""


@dataclass(frozen=True, eq=False)
class ClassWeighting:
    """The three arrays have an entry for each class that has a plane in `Tile.prob`."""

    codes: np.ndarray
    planes: np.ndarray
    weights: np.ndarray

    def predict(self, tile: Tile) -> np.ndarray:
        if (prob := _read_probabilities(tile, self.planes.max())) is None:
            return tile.pred
        return find_weighted_argmax(prob, tile.pred, self.planes, self.weights, self.codes)

    def weight_probabilities(self, prob: np.ndarray) -> np.ndarray:
        """Return `prob` multiplied by the weights, and normalized."""
        weighted = np.zeros(prob.shape)
        weighted[self.planes] = prob[self.planes] * self.weights[:, None, None]
        totals = np.nansum(weighted, axis=0)
        return (weighted / np.where(totals > 0, totals, 1)).astype(np.float32)


@dataclass(frozen=True)
class Thresholding:
    negative_code: int
    positive_code: int
    positive_plane: int
    threshold: float

    def predict(self, tile: Tile) -> np.ndarray:
        if (prob := _read_probabilities(tile, self.positive_plane)) is None:
            return tile.pred
        scores, positive = prob[self.positive_plane], np.int32(self.positive_code)
        pred = np.where(scores > self.threshold, positive, np.int32(self.negative_code))
        return np.where(np.isnan(scores) | (tile.pred == NO_LABEL), tile.pred, pred)


@dataclass(frozen=True, eq=False)
class MajorityFilter:
    reader: SceneReader
    codes: np.ndarray
    window_size: int

    def predict(self, tile: Tile) -> np.ndarray:
        halo = self.window_size // 2
        if len(self.reader.layout.get_scene(tile.name).windows) == 1:
            height, width = tile.pred.shape
            padded = np.full((height + 2 * halo, width + 2 * halo), NO_LABEL, np.int32)
            padded[halo : halo + height, halo : halo + width] = tile.pred
        else:
            padded = self.reader.read_with_halo(tile.name, halo)[1]
        return apply_majority_filter(padded, self.codes, self.window_size)


def _read_probabilities(tile: Tile, max_plane: int) -> np.ndarray | None:
    # An InputError would only skip the tile, and change the predictions of its neighbours.
    try:
        prob = tile.prob
    except InputError as error:
        raise InterpretationError(str(error)) from error
    if prob is not None and len(prob) <= max_plane:
        raise InterpretationError(
            f"{tile.origin}: 'prob' has {len(prob)} classes, fewer than the other tiles."
        )
    return prob
