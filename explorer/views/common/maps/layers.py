"""The layers that the Map tab offers, by key, and their images."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from explorer.analysis.maps.frame import get_map_frame
from explorer.analysis.maps.layers import count_agreement, sample_feature, sample_prediction
from explorer.analysis.maps.viewport import Viewport
from explorer.core.errors import UnavailableError
from explorer.core.legend import Legend
from explorer.engine.query_engine import QueryEngine
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry, build_class_legend
from explorer.plotting.maps import shading
from explorer.plotting.maps.shading import ShadedLayer
from explorer.state import StateSnapshot

DEFAULT_LAYER = "agreement"
_OWN_LAYER_FEATURES = ("tile", "truth", "pred", "correct")
_CATEGORY_COLOURS = Legend.from_codes(range(16), {}).colours


@dataclass(frozen=True)
class Layer:
    kind: Literal["imagery", "truth", "pred", "agreement", "feature"]
    label: str
    group: str
    source: str = ""
    """The name of the model, or of the feature."""


def has_imagery(engine: QueryEngine) -> bool:
    return engine.schema.spatial and bool(engine.schema.bands or engine.schema.rgb)


def list_layers(engine: QueryEngine) -> dict[str, Layer]:
    """Return the layers by key. One without a model's name follows the current model."""
    layers = {
        "agreement": Layer("agreement", "Agreement", "Map", engine.name),
        "truth": Layer("truth", "Truth", "Map"),
        "pred": Layer("pred", "Prediction", "Map", engine.name),
    }
    if has_imagery(engine):
        layers["imagery"] = Layer("imagery", "Imagery", "Map")
    for model in sorted([engine.name, *engine.other_engines]) if engine.other_engines else ():
        layers[f"agreement:{model}"] = Layer("agreement", f"Agreement: {model}", "Models", model)
        layers[f"pred:{model}"] = Layer("pred", f"Prediction: {model}", "Models", model)
    for name, feature in list(engine.registry.features.items()):
        if not (feature.internal or feature.coordinate or name in _OWN_LAYER_FEATURES):
            layers[f"feature:{name}"] = Layer("feature", feature.label, feature.family, name)
    return layers


def render_layer(
    layer: Layer,
    snapshot: StateSnapshot,
    viewport: Viewport,
    class_code: int | None,
    opacity: float,
) -> ShadedLayer:
    """Return the image of `layer`. That of the imagery is transparent: it lies under any layer."""
    engine, legend = snapshot.engine, snapshot.legend
    match layer.kind:
        case "imagery":
            return ShadedLayer(np.zeros((*viewport.shape, 4), np.uint8))
        case "agreement":
            counts = count_agreement(_get_engine(engine, layer.source), viewport, class_code)
            return shading.shade_agreement(counts, opacity)
        case "feature":
            return _render_feature(snapshot, viewport, layer.source, opacity)
        case "truth":
            codes = sample_feature(engine, viewport, "truth")
        case "pred":
            codes = sample_prediction(engine, viewport, layer.source)
    return shading.shade_categories(codes, legend.codes, build_class_legend(legend), opacity)


def _get_engine(engine: QueryEngine, model: str) -> QueryEngine:
    """Return the engine of `model`, if it has the map coordinates of `engine`."""
    other = engine if model == engine.name else engine.other_engines[model]
    frame, other_frame = get_map_frame(engine), get_map_frame(other)
    if (frame.crs, frame.feature_names) != (other_frame.crs, other_frame.feature_names):
        raise UnavailableError(
            f"{model} and {engine.name} are mapped in different coordinates. "
            f"Choose the layer 'Prediction: {model}'."
        )
    return other


def _render_feature(
    snapshot: StateSnapshot, viewport: Viewport, name: str, opacity: float
) -> ShadedLayer:
    engine, legend = snapshot.engine, snapshot.legend
    feature, values = engine.registry.get_feature(name), sample_feature(engine, viewport, name)
    if feature.levels and feature.level_names:
        class_colours = dict(zip(legend.labels, legend.colours, strict=True))
        colours = theme.BLUES[1::2] if len(feature.levels) == 2 else _CATEGORY_COLOURS
        entries = [
            LegendEntry(label, class_colours.get(label, colours[index % len(colours)]))
            for index, label in enumerate(feature.level_names)
        ]
        return shading.shade_categories(values, feature.levels, entries, opacity)
    # The limits are those of the histogram, so that a colour means the same at every zoom.
    edges = feature.levels or engine.get_axis(name).edges
    pixels = shading.shade_values(values, (edges[0], edges[-1]), theme.BLUES, opacity)
    end = f"{edges[-1]:.3g} {feature.unit}".strip()
    return ShadedLayer(pixels, [LegendEntry(f"{edges[0]:.3g}", theme.BLUES, end=end)])
