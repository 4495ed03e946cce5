"""One module per feature family.

Each module defines `create_features(context)`, which yields `Feature` and `UnavailableFeature`.
A family with parameterized features may also define `create_features_from_name(name, context)`.
"""

from explorer.core.discovery import discover_modules
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature

_FIRST_FAMILIES = ("Outcome", "Clouds", "Spectral", "Geometry", "Model", "Context")


def discover_features(
    context: FeatureContext,
) -> tuple[dict[str, Feature], list[UnavailableFeature]]:
    """Return the available features by name, in menu order, and the unavailable features."""
    results = _call_families("create_features", context)
    features: dict[str, Feature] = {}
    unavailable = [result for result in results if isinstance(result, UnavailableFeature)]
    available = [result for result in results if isinstance(result, Feature)]
    for feature in sorted(available, key=_get_menu_order):
        if features.setdefault(feature.name, feature) is not feature:
            reason = f"another feature has the name '{feature.name}'; rename this one"
            unavailable.append(UnavailableFeature((feature.label,), reason))
    return features, unavailable


def create_features_from_name(
    name: str, context: FeatureContext
) -> list[Feature | UnavailableFeature]:
    """Recreate the features whose parameters are encoded in an unregistered `name`, as in a URL.

    The result is empty if no family recognizes the format of `name`.
    """
    return _call_families("create_features_from_name", name, context)


def _call_families(function_name: str, *args: object) -> list[Feature | UnavailableFeature]:
    """Concatenate the results of `function_name` from each family module that defines it."""
    modules = (module for module in discover_modules(__name__) if hasattr(module, function_name))
    return [result for module in modules for result in getattr(module, function_name)(*args)]


def _get_menu_order(feature: Feature) -> tuple[bool, int]:
    order = (*_FIRST_FAMILIES, feature.family)
    return feature.on_demand, order.index(feature.family)
