"""Comparison of a model with each other model. Values are NaN outside their common pixels."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product

import numpy as np

from explorer.core.errors import InputError, is_corrupt_data_error
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.labels import NO_LABEL
from explorer.core.source import Source
from explorer.core.tile import Tile

COMPARISON_OUTCOMES = ("both_right", "fixed", "broken", "both_wrong")
"""`fixed` is correct in this model and incorrect in the other; `broken` is the reverse."""
SUSPECT_LABEL_FEATURE = "suspect_label"
_CLASS_CHANGES = (
    "equal",
    "new_false_negative",
    "fixed_false_negative",
    "new_false_positive",
    "fixed_false_positive",
)


def get_model_suffixes(models: Iterable[str]) -> dict[str, str]:
    """Map each model name to a unique feature name suffix, such as `U-Net v2` to `U_Net_v2`."""
    identifiers = {name: re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") for name in models}
    suffixes: dict[str, str] = {}
    for name in sorted(identifiers, key=lambda name: (identifiers[name] != name, name)):
        stem = suffix = identifiers[name] or "model"
        copy_number = 1
        while suffix in suffixes.values():
            copy_number += 1
            suffix = f"{stem}_{copy_number}"
        suffixes[name] = suffix
    return suffixes


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    if not context.other_sources:
        yield UnavailableFeature(("agreement between models",), "there is only one model")
        return
    legend = context.legend
    suffixes = get_model_suffixes([context.source.model, *context.other_sources])
    other_models = {name: _OtherModel(source) for name, source in context.other_sources.items()}
    for name, other_model in other_models.items():
        create_feature = partial(Feature, family="Model", source_dependencies=(other_model.source,))
        yield create_feature(
            f"agrees_with_{suffixes[name]}",
            f"Agreement with {name}",
            compute=other_model.compute_agreement,
            levels=(0, 1),
            level_names=("differs", "agrees"),
        )
        yield create_feature(
            f"versus_{suffixes[name]}",
            f"Outcome against {name}",
            compute=other_model.compute_outcome,
            levels=tuple(range(len(COMPARISON_OUTCOMES))),
            level_names=COMPARISON_OUTCOMES,
            focus=True,
        )
        yield create_feature(
            f"pred_{suffixes[name]}",
            f"Prediction of {name}",
            compute=other_model.compute_prediction,
            levels=legend.codes,
            level_names=legend.labels,
            focus=True,
            on_demand=True,
        )
    yield Feature(
        SUSPECT_LABEL_FEATURE,
        "Suspected label error",
        "Model",
        partial(_detect_suspect_labels, other_models=list(other_models.values())),
        levels=(0, 1),
        level_names=("no", "yes"),
        focus=True,
        source_dependencies=tuple(context.other_sources.values()),
    )


def get_class_change_name(code: int, outcome_feature: str) -> str:
    """Return the name of the feature that refines `outcome_feature` for the class `code`."""
    return f"class_{code}_{outcome_feature}".replace("-", "minus_")


def create_features_from_name(name: str, context: FeatureContext) -> Iterator[Feature]:
    """Yield the feature that `get_class_change_name` names. There are too many to list."""
    suffixes = get_model_suffixes([context.source.model, *context.other_sources])
    for (model, source), code in product(context.other_sources.items(), context.legend.codes):
        if name == get_class_change_name(code, f"versus_{suffixes[model]}"):
            yield Feature(
                name,
                f"{context.legend.label(code)} against {model}",
                "Model",
                partial(_OtherModel(source).compute_class_change, code=code),
                levels=tuple(range(len(_CLASS_CHANGES))),
                level_names=_CLASS_CHANGES,
                focus=True,
                on_demand=True,
                source_dependencies=(source,),
            )


class _OtherModel:
    """Another model's predictions, aligned with the tiles of this model."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._tile_names = frozenset(source.tiles)

    def compute_agreement(self, tile: Tile) -> np.ndarray:
        is_common, pred = self._get_aligned(tile)
        return _mask_values(is_common, pred == tile.pred)

    def compute_outcome(self, tile: Tile) -> np.ndarray:
        is_common, pred = self._get_aligned(tile)
        outcomes = (pred != tile.truth) + np.uint8(2) * (tile.pred != tile.truth)
        return _mask_values(is_common, outcomes)

    def compute_class_change(self, tile: Tile, code: int) -> np.ndarray:
        """Return indices into `_CLASS_CHANGES`."""
        is_common, pred = self._get_aligned(tile)
        is_true, is_predicted = tile.truth == code, tile.pred == code
        changes = np.uint8(1) + (is_predicted == is_true) + np.uint8(2) * ~is_true
        return _mask_values(is_common, changes * (is_predicted != (pred == code)))

    def compute_prediction(self, tile: Tile) -> np.ndarray:
        is_common, pred = self._get_aligned(tile)
        return _mask_values(is_common & (pred != NO_LABEL), pred)

    def _get_aligned(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask of common pixels with the same truth, and the other prediction."""
        return tile.get_or_compute(
            ("aligned prediction", self.source.model), lambda: self._read_aligned(tile)
        )

    def _read_aligned(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        truth, pred = np.full((2, *tile.shape), NO_LABEL, np.int32)
        # A batch has one row per name; a single tile has one name for all its rows.
        rows = {name: row for row, name in enumerate(tile.names) if name in self._tile_names}
        shape = (tile.shape[0] // len(tile.names), tile.shape[1])
        for names in self.source.iter_batches(list(rows)):
            try:
                other = self.source.open_batch(names)
                if other.shape == (len(names) * shape[0], shape[1]):
                    indices = [rows[name] for name in names]
                    pred.reshape(-1, *shape)[indices] = other.pred.reshape(-1, *shape)
                    truth.reshape(-1, *shape)[indices] = other.truth.reshape(-1, *shape)
            except InputError as error:
                # A corrupt tile is excluded and reported by the model that it belongs to.
                if not is_corrupt_data_error(error):
                    raise
        is_common = np.logical_and(truth != NO_LABEL, tile.truth != NO_LABEL, order="C")
        # Exclude a whole tile if its two truths conflict, since any matches may be coincidental.
        tile_masks = is_common.reshape(len(tile.names), -1)
        conflicts = tile_masks & (truth != tile.truth).reshape(tile_masks.shape)
        tile_masks[conflicts.any(axis=1)] = False
        return is_common, pred


def _mask_values(is_common: np.ndarray, values: np.ndarray) -> np.ndarray:
    masked = values.astype(np.float32)
    masked[~is_common] = np.nan
    return masked


def _detect_suspect_labels(tile: Tile, other_models: list[_OtherModel]) -> np.ndarray:
    is_suspect = ((tile.pred != tile.truth) & (tile.pred != NO_LABEL)).astype(np.float32)
    for other_model in other_models:
        is_suspect *= other_model.compute_agreement(tile)
    return is_suspect
