"""Auxiliary per-pixel layers, such as elevation, region or a table's other columns."""

from collections.abc import Iterator
from operator import methodcaller
from typing import Any

from explorer.core.feature import Feature, FeatureContext


def create_features(context: FeatureContext) -> Iterator[Feature]:
    for name in context.source.schema.layers:
        defaults = {"label": name.replace("_", " ").capitalize(), "family": "Layers"}
        kwargs: dict[str, Any] = defaults | context.source.layer_metadata.get(name, {})
        yield Feature(name, compute=methodcaller("get_layer", name), **kwargs)
