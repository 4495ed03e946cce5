"""The offsets at which the prediction matches a pixel's truth, for the misregistration check."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from explorer.core.feature import Feature, FeatureContext
from explorer.core.labels import NO_LABEL
from explorer.core.scene_reader import SceneReader
from explorer.core.tile import Tile

OFFSET_MATCH_FEATURE = "offset_match_bits"
MAX_OFFSET = 3
"""Its 49 offsets have one bit each, and a float64 holds 53."""


def create_features(context: FeatureContext) -> Iterator[Feature]:
    if context.source.schema.spatial:
        yield Feature(
            OFFSET_MATCH_FEATURE,
            "Matches by offset",
            "Geometry",
            partial(_compute_match_bits, context.get_scene_store().reader),
            focus=True,
            on_demand=True,
            halo=MAX_OFFSET,
            internal=True,
            wide_integers=True,
        )


def _compute_match_bits(reader: SceneReader, tile: Tile) -> np.ndarray:
    from explorer.imaging.registration import encode_offset_matches  # it imports Numba

    if len(reader.layout.get_scene(tile.name).windows) == 1:
        truth, pred = tile.truth, np.pad(tile.pred, MAX_OFFSET, constant_values=NO_LABEL)
    else:
        truth, pred = reader.read_with_halo(tile.name, MAX_OFFSET)
        truth = truth[MAX_OFFSET:-MAX_OFFSET, MAX_OFFSET:-MAX_OFFSET]
    return encode_offset_matches(truth, pred, MAX_OFFSET)
