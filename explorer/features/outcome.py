"""Truth, prediction, correctness and tile. The engine counts these without reading pixels."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from explorer.core.feature import Feature, FeatureContext
from explorer.core.labels import NO_LABEL
from explorer.core.tile import Tile


def create_features(context: FeatureContext) -> Iterator[Feature]:
    legend = context.legend
    for name, label in (("truth", "Truth"), ("pred", "Prediction")):
        yield Feature(
            name,
            label,
            "Outcome",
            partial(_get_codes, attribute=name),
            levels=legend.codes,
            level_names=legend.labels,
            focus=True,
        )
    yield Feature(
        "correct",
        "Correct",
        "Outcome",
        lambda tile: tile.truth == tile.pred,
        levels=(0, 1),
        level_names=("wrong", "correct"),
        focus=True,
    )
    yield Feature("tile", "Tile", "Outcome", lambda tile: None)


def _get_codes(tile: Tile, attribute: str) -> np.ndarray:
    labels = getattr(tile, attribute)
    return np.where(labels == NO_LABEL, np.nan, labels)
