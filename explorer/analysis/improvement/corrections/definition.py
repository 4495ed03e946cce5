"""The parameters of a correction, and which of them a model allows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from explorer.core.errors import InputError
from explorer.core.legend import Legend

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

MAX_WINDOW_SIZE = 101
MAX_NAME_LENGTH = 100
METHOD_TITLES = {
    "class_weights": "Class weights",
    "score_threshold": "Score threshold",
    "majority_window_size": "Majority filter",
    "min_object_size": "Minimum object size",
}


@dataclass(frozen=True)
class Correction:
    """The steps, in the order in which they are applied. Invalid values raise InputError."""

    class_weights: tuple[tuple[int, float], ...] = ()
    """(class code, weight) pairs."""
    score_threshold: float | None = None
    majority_window_size: int | None = None
    min_object_size: int | None = None

    def __post_init__(self) -> None:
        weights, threshold = self.class_weights, self.score_threshold
        window_size, object_size = self.majority_window_size, self.min_object_size
        for code, weight in weights:
            if not (_is_number(weight, Real) and 0 < weight < math.inf):
                raise InputError(
                    f"Invalid class_weights: expected a finite number > 0 for class {code}, "
                    f"got {weight!r}."
                )
        if len(dict(weights)) < len(weights):
            raise InputError("Invalid class_weights: a class is listed twice.")
        if threshold is not None and not (_is_number(threshold, Real) and 0 < threshold < 1):
            raise InputError(
                f"Invalid score_threshold: expected a number between 0 and 1, got {threshold!r}."
            )
        if weights and threshold is not None:
            raise InputError("Give class_weights or score_threshold, not both.")
        if window_size is not None and not (
            _is_number(window_size, Integral) and window_size in range(1, MAX_WINDOW_SIZE + 1, 2)
        ):
            raise InputError(
                "Invalid majority_window_size: expected an odd integer from 1 to "
                f"{MAX_WINDOW_SIZE}, got {window_size!r}."
            )
        if object_size is not None and not (_is_number(object_size, Integral) and object_size > 0):
            raise InputError(
                f"Invalid min_object_size: expected an integer >= 1 (pixels), got {object_size!r}."
            )
        # Built-in numbers, so that equal corrections have the same repr, which is a cache key.
        vars(self).update(
            class_weights=tuple(sorted((int(code), float(weight)) for code, weight in weights)),
            score_threshold=threshold and float(threshold),
            majority_window_size=window_size and int(window_size),
            min_object_size=object_size and int(object_size),
        )

    @classmethod
    def from_keywords(
        cls, legend: Legend, class_weights: Any = None, **keywords: Any
    ) -> Correction:
        """Create it from the keywords of `Dataset.derive_model`."""
        class_weights = {} if class_weights is None else class_weights
        if not hasattr(class_weights, "items"):
            raise InputError(
                "Invalid class_weights: expected a dict by class name or code, such as "
                f"{{{legend.codes[-1]}: 2.0}}, got {type(class_weights).__name__}."
            )
        weights = tuple((legend.get_code(name), weight) for name, weight in class_weights.items())
        return cls(weights, **keywords)

    @property
    def methods(self) -> list[str]:
        """The names of the steps that are on."""
        return [field.name for field in fields(self) if getattr(self, field.name)]

    def to_keywords(self, legend: Legend) -> dict[str, Any]:
        """Invert `from_keywords`. A class is given by its name, if that is unique."""
        keywords = {method: getattr(self, method) for method in self.methods}
        if self.class_weights:
            keys: Mapping[int, int | str] = {
                code: name if name != str(code) and legend.names.count(name) == 1 else code
                for code, name in zip(legend.codes, legend.names, strict=True)
            }
            keywords["class_weights"] = {keys[code]: weight for code, weight in self.class_weights}
        return keywords

    def describe(self, legend: Legend) -> str:
        parts = [f"{legend.label(code)} × {weight:g}" for code, weight in self.class_weights]
        if self.score_threshold:
            parts.append(f"threshold {self.score_threshold:g}")
        if size := self.majority_window_size:
            parts.append(f"{size} × {size} majority filter")
        if self.min_object_size:
            parts.append(f"objects ≥ {self.min_object_size:,} px")
        return ", ".join(parts) or "no change"


@dataclass(frozen=True)
class DerivedModel:
    """The definition of the model `name`: `correction` applied to `source_model`."""

    name: str
    source_model: str
    correction: Correction

    def __post_init__(self) -> None:
        name = self.name
        is_text = isinstance(name, str) and name.strip() and name.isprintable()
        if not is_text or len(name) > MAX_NAME_LENGTH:
            raise InputError(
                f"Invalid model name {name!r:.120}: expected 1 to {MAX_NAME_LENGTH} printable "
                "characters."
            )


def _is_number(value: object, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)


def get_class_planes(engine: QueryEngine) -> dict[int, int]:
    """Return the index in `Tile.prob` of each class that has a plane, by code, in plane order."""
    from explorer.features.probability import find_plane_codes

    def find_planes() -> dict[int, int]:
        codes = find_plane_codes(engine.registry.context) if engine.schema.prob else None
        return {
            code: plane for plane, code in enumerate(codes or ()) if code in engine.legend.codes
        }

    return engine.result_cache.get_or_compute("class planes", find_planes)


def get_unavailable_reason(engine: QueryEngine, method: str) -> str | None:
    """Return why `method` cannot be applied to the model, or None if it can."""
    from explorer.analysis.improvement.corrections.source import DerivedSource
    from explorer.io.sources.points import find_point_layer

    source = engine.source
    if engine.result_cache.get_or_compute("has points", lambda: bool(find_point_layer(source))):
        return "the truth is a sample of points, whose design belongs to the original map"
    if method in ("majority_window_size", "min_object_size"):
        return None if engine.schema.spatial else "each image has one label, and no neighbours"
    if not engine.schema.prob:
        return "the model has no class probabilities"
    if (plane_count := len(get_class_planes(engine))) < 2:
        return "its probabilities do not match the classes; list prob_classes in dataset.toml"
    if isinstance(source, DerivedSource) and not source.follows_probabilities:
        return "that would undo its own correction; derive from the original, with all the steps"
    if method == "score_threshold" and plane_count > 2:
        return f"it has {plane_count} classes, and a threshold needs 2; use class_weights"
    return None


def list_available_methods(engine: QueryEngine) -> list[str]:
    """Return the methods worth trying. With two classes, weights are equivalent to a threshold."""
    methods = [method for method in METHOD_TITLES if not get_unavailable_reason(engine, method)]
    return methods[1:] if "score_threshold" in methods else methods


def validate_correction(engine: QueryEngine, correction: Correction) -> None:
    """Raise InputError unless `correction` can be applied to the model."""
    for method in correction.methods:
        if reason := get_unavailable_reason(engine, method):
            raise InputError(f"Cannot apply {method} to {engine.name}: {reason}.")
    for code, _ in correction.class_weights:
        if engine.legend.get_code(code) not in get_class_planes(engine):
            label = engine.legend.label(code)
            raise InputError(f"Invalid class_weights: {engine.name} has no probability of {label}.")
