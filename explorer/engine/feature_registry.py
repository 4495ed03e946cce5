"""The features of one model, by name."""

from collections.abc import Callable, Iterable
from functools import cached_property
from threading import Lock

from explorer.core.errors import InputError, SelectionError, UnavailableError, format_unknown_name
from explorer.core.feature import OUTCOME_NAMES, Feature, FeatureContext, UnavailableFeature
from explorer.features import create_features_from_name, discover_features, outcome

type FeatureFactory = Callable[[FeatureContext], Iterable[Feature | UnavailableFeature]]


class FeatureRegistry:
    """Built-in features, discovered on first use, and those that were added since.

    Parameters
    ----------
    get_context : callable
        Returns the model's `FeatureContext`. It is called late, when all models are loaded.
    on_replace : callable
        Called with each feature that is replaced, to invalidate what was computed from it.
    """

    def __init__(
        self, get_context: Callable[[], FeatureContext], on_replace: Callable[[Feature], None]
    ) -> None:
        self._get_context, self._on_replace = get_context, on_replace
        self._added: dict[str, Feature] = {}
        self._lock = Lock()

    @property
    def context(self) -> FeatureContext:
        return self._get_context()

    @cached_property
    def _outcomes(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in outcome.create_features(self.context)}

    @cached_property
    def _built_in(self) -> tuple[dict[str, Feature], list[UnavailableFeature]]:
        features, unavailable = discover_features(self.context)
        return features | self._outcomes, unavailable

    @cached_property
    def _listed(self) -> dict[str, Feature]:
        return {
            name: feature for name, feature in self._built_in[0].items() if not feature.internal
        }

    @property
    def features(self) -> dict[str, Feature]:
        """Every available feature that is not `internal`, by name."""
        return self._listed | self._added

    @property
    def unavailable_features(self) -> list[UnavailableFeature]:
        """The built-in features that this model's data cannot support, with the reasons."""
        return self._built_in[1]

    def get_feature(self, name: str) -> Feature:
        """Return the feature `name`, creating it if the name encodes a feature's parameters.

        Raises
        ------
        UnavailableError
            If the data cannot support that feature.
        SelectionError
            If no feature has that name.
        """
        # Outcomes are looked up first, so that a plain confusion matrix imports no other family.
        feature = self._outcomes.get(name) or self._added.get(name) or self._built_in[0].get(name)
        if feature:
            return feature
        for unavailable in self.unavailable_features:
            if name in unavailable.names:
                reason = unavailable.reason.rstrip(".")
                raise UnavailableError(f"'{name}' is not available: {reason}.")
        if parameterized := create_features_from_name(name, self.context):
            self.ensure_features(parameterized)
            return self._added[name]
        raise SelectionError(format_unknown_name("name", name, self.features))

    def add_features(self, features: Feature | FeatureFactory) -> None:
        """Add one feature or a factory's features, replacing any with the same name."""
        for feature in [features] if isinstance(features, Feature) else [*features(self.context)]:
            if isinstance(feature, UnavailableFeature):
                raise UnavailableError(f"{', '.join(feature.names)}: {feature.reason}.")
            if feature.name in OUTCOME_NAMES:
                raise InputError(f"'{feature.name}' cannot be replaced.")
            previous = self.features.get(feature.name)
            self._added = self._added | {feature.name: feature}
            if previous and previous is not feature:
                self._on_replace(previous)

    def copy_added_features(self, other: FeatureRegistry) -> None:
        """Start with the features that were added to `other`, without discovering any."""
        self._added = other._added

    def ensure_features(self, features: Iterable[Feature | UnavailableFeature]) -> None:
        """Add the `features` whose names are new. Several sessions may call this at once."""
        with self._lock:
            new_features = [
                feature
                for feature in features
                if isinstance(feature, UnavailableFeature) or feature.name not in self.features
            ]
            self.add_features(lambda context: new_features)
