"""Confidence, entropy and per-class probabilities."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from explorer.core.errors import InputError
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.tile import Tile

CLASS_PROBABILITIES = "class probabilities"
LABEL_PROBABILITY_FEATURE = "label_probability"
FRACTION_BIN_EDGES = tuple(step / 20 for step in range(21))


def get_probability_feature_name(code: int) -> str:
    return f"prob_{code}".replace("-", "minus_")


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    schema = context.source.schema
    if not (schema.prob or schema.confidence):
        yield UnavailableFeature(
            ("confidence", "entropy", CLASS_PROBABILITIES), "the model has no class probabilities"
        )
        return
    yield Feature(
        "confidence", "Confidence", "Model", lambda tile: tile.confidence, edges=FRACTION_BIN_EDGES
    )
    if not schema.prob:
        yield UnavailableFeature(
            ("entropy", CLASS_PROBABILITIES), "the model gives only its confidence"
        )
        return
    yield Feature("entropy", "Entropy", "Model", _compute_entropy, unit="bits")
    plane_count = _count_planes(context)
    codes = _infer_plane_codes(context, plane_count)
    if codes is None:
        reason = f"'prob' has {plane_count} planes for {len(context.legend)} classes"
        yield UnavailableFeature(
            (CLASS_PROBABILITIES,), f"{reason}; list the classes in dataset.toml"
        )
        return
    yield Feature(
        LABEL_PROBABILITY_FEATURE,
        "Probability of the label",
        "Class probabilities",
        partial(_compute_label_probability, codes=codes),
        edges=FRACTION_BIN_EDGES,
        focus=True,
        on_demand=True,
        version=f"1:{codes}",
    )
    for plane, code in enumerate(codes):
        if code in context.legend.codes:
            yield Feature(
                get_probability_feature_name(code),
                f"Probability of {context.legend.label(code)}",
                "Class probabilities",
                partial(_get_plane, plane=plane, plane_count=len(codes)),
                edges=FRACTION_BIN_EDGES,
                on_demand=True,
                version=f"1:{plane}/{len(codes)}",
            )


def find_plane_codes(context: FeatureContext) -> tuple[int, ...] | None:
    """Return the class code of each plane of `Tile.prob`, or None if that is ambiguous."""
    return context.source.prob_classes or _infer_plane_codes(context, _count_planes(context))


def _count_planes(context: FeatureContext) -> int:
    for name in context.sample_tiles(9):
        with suppress(InputError):
            if (prob := context.source.open_tile(name).prob) is not None:
                return len(prob)
    return len(context.legend)


def _infer_plane_codes(context: FeatureContext, plane_count: int) -> tuple[int, ...] | None:
    """Return the class code of each probability plane, or None if that is ambiguous."""
    codes = context.legend.codes
    if context.source.prob_classes is not None:
        return context.source.prob_classes
    if plane_count == len(codes):
        return codes
    # Assume codes 0, 1, 2, ... with some absent. Without class 0, they might start at 1 instead.
    return tuple(range(plane_count)) if codes[0] == 0 and codes[-1] < plane_count else None


def _get_plane(tile: Tile, plane: int, plane_count: int) -> np.ndarray | None:
    if tile.prob is None:
        return None
    if len(tile.prob) != plane_count:
        raise InputError(
            f"{tile.origin}: 'prob' has {len(tile.prob)} classes, "
            f"but other tiles have {plane_count}."
        )
    return tile.prob[plane]


def _compute_label_probability(tile: Tile, codes: tuple[int, ...]) -> np.ndarray:
    """The result is NaN for a label that has no plane: the model has no opinion on it."""
    values = np.full(tile.shape, np.nan, np.float32)
    for plane, code in enumerate(codes):
        if (probabilities := _get_plane(tile, plane, len(codes))) is not None:
            np.copyto(values, probabilities, where=tile.truth == code)
    return values


def _compute_entropy(tile: Tile) -> np.ndarray | None:
    if tile.prob is None:
        return None
    entropy = np.zeros(tile.shape, np.float32)
    for plane in tile.prob:
        entropy -= plane * np.log2(np.maximum(plane, np.finfo(np.float32).tiny))
    return entropy
