"""Wraps a user's function as a feature."""

import keyword
import unicodedata
from annotationlib import Format
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, signature
from operator import attrgetter
from typing import Any

import numpy as np

from explorer.core.cloud_masks import get_unobserved_mask
from explorer.core.errors import InputError, UnavailableError
from explorer.core.feature import Feature
from explorer.core.tile import Tile
from explorer.engine.feature_registry import FeatureRegistry
from explorer.io.interpretation.values import has_wide_integers

_SAMPLE_TILE_COUNT = 3

# Parameter names that receive an array of the tile; `gt` and `clarity` are the .npz keys.
_TILE_ATTRIBUTES = {
    "spectral": "spectral",
    "clouds": "clouds",
    "clarity": "clouds",
    "unobserved": "unobserved",
    "rgb": "rgb",
    "prob": "prob",
    "truth": "truth",
    "gt": "truth",
    "pred": "pred",
}


def create_custom_feature(
    registry: FeatureRegistry,
    name: str,
    function: Callable[..., Any],
    *,
    label: str | None,
    unit: str | None,
    family: str | None,
    focus: bool | None,
    wide_integers: bool | None = None,
) -> Feature:
    """Return `function` as a feature; see `Dataset.add_feature` for the parameters.

    If `wide_integers` is None, it is inferred from the function's results on a few tiles.
    """
    is_identifier = name.isidentifier() and name == unicodedata.normalize("NFKC", name)
    if not is_identifier or keyword.iskeyword(name):
        raise InputError(f"A feature's name must be an identifier such as my_index, not {name!r}.")
    parameters = signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    required = [parameter.name for parameter in parameters if parameter.default is Parameter.empty]
    features = registry.features
    input_names = {*_TILE_ATTRIBUTES, *features} - {"tile"}
    takes_tile = len(required) == 1 and required[0] not in input_names
    getters = [_create_getter(registry, key) for key in (["tile"] if takes_tile else required)]

    def call_function(tile: Tile) -> np.ndarray | None:
        arguments = [get_input(tile) for get_input in getters]
        if any(argument is None for argument in arguments):
            return None
        # Copied because `function` may change its arguments in place.
        copies = [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]
        try:
            with np.errstate(all="ignore"):
                values = function(*copies)
                return None if values is None else _to_numbers(values)
        except InputError:
            raise
        except Exception as error:
            raise UnavailableError(
                f"The feature '{name}' failed on the tile {tile.name!r}: "
                f"{type(error).__name__}: {error}"
            ) from error

    if wide_integers is None:
        wide_integers = _infer_wide_integers(registry, call_function)

    def compute_values(tile: Tile) -> np.ndarray | None:
        if (values := call_function(tile)) is None:
            return None
        with np.errstate(over="ignore"):
            floats = np.ma.filled(values.astype("f8" if wide_integers else "f4"), np.nan)
        may_be_rounded = not (wide_integers or np.can_cast(values.dtype, np.float32))
        if (
            may_be_rounded
            and has_wide_integers(np.ma.compressed(values))
            and np.ma.any(floats != values)
        ):
            raise UnavailableError(
                f"The feature '{name}' returned integers above 2**24 on the tile {tile.name!r}, "
                "but not on the sampled tiles. Return an int64 array for every tile."
            )
        return floats

    if focus is None:
        attribute_names = getattr(getattr(function, "__code__", None), "co_names", ())
        focus = any(features[key].focus for key in required if key in features)
        focus |= "gt" in required or (takes_tile and "pred" in attribute_names)
    if family is None:
        cloud_inputs = {"clouds", "clarity", "unobserved"}
        cloud_inputs |= {key for key, feature in features.items() if feature.clouds_only}
        family = "Clouds" if required and set(required) <= cloud_inputs else "Yours"
    return Feature(
        name,
        label or name,
        family,
        compute_values,
        unit=unit or "",
        focus=focus,
        version=None,
        wide_integers=wide_integers,
    )


def _to_numbers(values: Any) -> np.ndarray:
    array = np.ma.asarray(values)
    return array if array.dtype.kind in "biuf" else array.astype(np.float64)


def _infer_wide_integers(
    registry: FeatureRegistry, function: Callable[[Tile], np.ndarray | None]
) -> bool:
    """Return whether `function` may return integers that float32 would round."""
    context, samples = registry.context, []
    for name in context.sample_tiles(_SAMPLE_TILE_COUNT):
        with suppress(InputError):  # reported when the feature is indexed
            if (values := function(context.source.open_tile(name))) is not None:
                samples.append(np.ma.compressed(values))
    # Integers with NaN for missing values are float64, and any other tile may hold larger ones.
    is_wide_type = not all(np.can_cast(sample.dtype, np.float32) for sample in samples)
    has_fractions = any((sample[np.isfinite(sample)] % 1).any() for sample in samples)
    return not samples or (is_wide_type and not has_fractions)


def _create_getter(registry: FeatureRegistry, name: str) -> Callable[[Tile], Any]:
    if name == "tile":
        return lambda tile: tile
    if name == "unobserved":
        return get_unobserved_mask
    if _TILE_ATTRIBUTES.get(name) == "clouds":
        return _get_masked_clouds
    if name in _TILE_ATTRIBUTES:
        return attrgetter(_TILE_ATTRIBUTES[name])
    return registry.get_feature(name).compute


def _get_masked_clouds(tile: Tile) -> np.ndarray | None:
    """Return `tile.clouds` with unobserved dates masked, so that `~clouds` does not count them."""
    if tile.clouds is None or tile.unobserved is None or not tile.unobserved.any():
        return tile.clouds
    return np.ma.masked_array(tile.clouds, tile.unobserved)
