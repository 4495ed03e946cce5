"""The text that describes the pixel under the pointer."""

import math
from collections.abc import Sequence

from explorer.analysis.maps.readout import read_pixel_values
from explorer.analysis.selection_labels import format_feature_value
from explorer.core.formatting import UNDEFINED_TEXT
from explorer.core.zones import ZONE_FEATURE
from explorer.features.agreement import get_model_suffixes
from explorer.views.common.maps.base import MapResult
from explorer.views.common.maps.layers import Layer
from explorer.views.content import Span

_NO_CLASS_LABELS = {"truth": "unlabelled", "pred": "unpredicted"}


def describe_pixel(result: MapResult, layers: Sequence[Layer], x: float, y: float) -> list[Span]:
    """Return the coordinates, the labels, the values of `layers`, and the position in the tile."""
    engine, legend, window = result.snapshot.engine, result.snapshot.legend, result.window
    if (pixel := result.find_pixel(x, y)) is None:
        return [Span(_format_point(x, y, window.resolution[0]), "muted")]
    captions, suffixes = {"truth": "Truth", "pred": "Prediction"}, {}
    if engine.other_engines:
        suffixes = get_model_suffixes([engine.name, *engine.other_engines])
    for layer in layers:
        if layer.kind in ("agreement", "pred") and layer.source != engine.name:
            captions[f"pred_{suffixes[layer.source]}"] = layer.source
    class_names = set(captions)
    captions |= {layer.source: layer.label for layer in layers if layer.kind == "feature"}
    for name in ("confidence", ZONE_FEATURE):
        if name in engine.registry.features:
            captions[name] = engine.registry.get_feature(name).label
    spans = [Span(_format_point(pixel.x, pixel.y, window.zoom_limits.pixel_size / 2), "muted")]
    for name, value in read_pixel_values(engine, pixel, captions).items():
        if name in class_names and value in legend.codes:
            index = legend.codes.index(int(value))
            span = Span(legend.labels[index], "strong", legend.colours[index])
        elif name in class_names or math.isnan(value):
            span = Span(_NO_CLASS_LABELS.get(name, UNDEFINED_TEXT), "strong")
        else:
            span = Span(format_feature_value(engine.registry.get_feature(name), value), "strong")
        spans += [Span(f" · {captions[name]} ", "muted"), span]
    position = f", row {pixel.row}, column {pixel.column}" * engine.schema.spatial
    suffix = "" if pixel.is_evaluated else " (not evaluated)"
    return [*spans, Span(f" · {pixel.tile}{position}{suffix}", "muted")]


def _format_point(x: float, y: float, resolution: float) -> str:
    digits = max(-math.floor(math.log10(resolution)), 0)
    return f"{x:.{digits}f}, {y:.{digits}f}".replace("-", "−")
