"""Two simulated models with known failure modes, against which findings can be verified."""

import numpy as np

from explorer.core.presets import WEST_AFRICAN_CLASSES
from explorer.demo.imagery import APRIL_INDEX
from explorer.demo.landscape import MINING, OIL_PALM, OTHER, RUBBER, Landscape
from explorer.demo.noise import WINDOW_SIZE, LandscapeWindow

_CLASS_COUNT = len(WEST_AFRICAN_CLASSES)
_CONFUSED_CLASS = np.array([OIL_PALM, OTHER, OIL_PALM, OTHER], np.int16)


def simulate_unet_prediction(
    window: LandscapeWindow, landscape: Landscape, clouds: np.ndarray
) -> np.ndarray:
    """Confuse rubber with oil palm under April cloud, omit small mines and jitter boundaries."""
    pred = landscape.classes
    pred[landscape.small_mines] = OTHER
    noise = window.generate_field(8, 3)
    pred[(pred == RUBBER) & (noise > np.where(clouds[APRIL_INDEX], -0.1, 1.6))] = OIL_PALM
    pred[(landscape.classes == OIL_PALM) & (noise < -1.8)] = RUBBER
    pred[(pred != MINING) & (window.generate_field(6, 2) > 2.0)] = OTHER
    is_commission = window.generate_field(6, 2) > 2.5
    pred[(pred == OTHER) & ~landscape.small_mines & is_commission] = OIL_PALM
    rows, columns = (
        indices + np.rint(1.3 * window.generate_field(3.5)).astype(int)
        for indices in np.indices(pred.shape)
    )
    return pred[rows.clip(0, WINDOW_SIZE - 1), columns.clip(0, WINDOW_SIZE - 1)]


def simulate_forest_prediction(
    window: LandscapeWindow, landscape: Landscape, clouds: np.ndarray
) -> np.ndarray:
    """Simulate a per-pixel classifier: exact boundaries, no cloud effect, but speckle noise."""
    pred = landscape.classes
    noise = 0.85 * window.generate_field(1.1) + 0.5 * window.generate_field(12)
    is_confused = noise > np.array([0.85, 0.7, 0.95, 0.6], np.float32)[pred]
    return np.where(is_confused, _CONFUSED_CLASS[pred], pred)


def simulate_probabilities(
    window: LandscapeWindow, landscape: Landscape, pred: np.ndarray
) -> np.ndarray:
    """Simulate probabilities. Errors have lower confidence, and the true class ranks second."""
    is_error = pred != landscape.classes
    margin = np.where(is_error, 0.2, 2.2) + 1.2 * window.generate_field(5, 1.5)
    confidence = np.rint((0.5 + 0.5 / (1 + np.exp(-margin))) * 255 + 0.5).clip(0, 255) / 256
    runner_up = np.where(is_error, landscape.classes, _CONFUSED_CLASS[pred])
    classes = np.arange(_CLASS_COUNT)[:, None, None]
    other_probabilities = (1 - confidence) * np.where(
        classes == runner_up, 0.75, 0.25 / (_CLASS_COUNT - 2)
    )
    return np.where(classes == pred, confidence, other_probabilities).astype(np.float32)


DEFAULT_MODEL = "unet"
"""The model displayed first, because its errors are systematic."""
MODEL_SIMULATORS = {"unet": simulate_unet_prediction, "forest": simulate_forest_prediction}
