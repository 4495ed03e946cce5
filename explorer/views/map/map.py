"""The map, at any zoom from all the data to single pixels."""

from typing import Any

import param

from explorer.analysis.maps.frame import get_map_frame
from explorer.analysis.maps.layers import sample_imagery
from explorer.analysis.maps.viewport import Viewport
from explorer.core.dates import format_date_label
from explorer.dataset import Dataset
from explorer.imaging.rendering import select_display_bands
from explorer.plotting.maps.shading import composite_images
from explorer.state import StateSnapshot
from explorer.views.base import Bounds, GridPosition
from explorer.views.common.maps.base import (
    BaseMapView,
    MapResult,
    apply_selection,
    has_map,
    plot_result,
)
from explorer.views.common.maps.layers import (
    DEFAULT_LAYER,
    Layer,
    has_imagery,
    list_layers,
    render_layer,
)
from explorer.views.common.maps.readout import describe_pixel
from explorer.views.common.maps.window import create_window
from explorer.views.content import Content, Plot, Text
from explorer.views.controls import Button, Choice, Control, Number, Toggle

_TOOLS = {"pan": "Pan", "box": "Box", "lasso": "Lasso"}
_DEFAULT_SIZE = 700, 500
_DEFAULT_OPACITY = 0.8
_MAX_PIXELS_FOR_DEFAULT_IMAGERY = 20_000_000
"""The first view of the imagery reads all of it, so larger data starts with an opaque layer."""


class Map(BaseMapView):
    slug = "map"
    title = "Map"
    hint = "Scroll to zoom"
    unavailable_reason = "the table has no coordinates"
    positions = (GridPosition("Map", 0, 0, weight=56, height=560),)

    tool = param.Selector(objects=list(_TOOLS))
    layer = param.String(
        DEFAULT_LAYER,
        doc="""One of "agreement", "truth", "pred", "imagery", "feature:NAME", "pred:MODEL" and
        "agreement:MODEL".""",
    )
    swipe_layer = param.String("", doc="The layer to the right of the swipe; empty for no swipe.")
    swipe = param.Number(0.5, bounds=(0, 1), doc="The fraction of the width that `layer` covers.")
    opacity = param.Number(None, bounds=(0, 1), doc="Of the layers, over the imagery.")
    errors_of = param.Integer(None, doc="The class code of the agreement; None for all classes.")
    date = param.Integer(None, doc="The index of the imagery's date; None for the clear composite.")
    false_colour = param.Boolean(False)
    bounds = param.Tuple(None, length=4, doc="The (min x, min y, max x, max y); None for all.")

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return has_map(data)

    @classmethod
    def validate_setting(cls, name: str, value: Any, snapshot: StateSnapshot) -> None:
        super().validate_setting(name, value, snapshot)
        layers = list(list_layers(snapshot.engine))
        options: dict[str, Any] = {
            "layer": layers,
            "swipe_layer": ["", *layers],
            "date": range(len(snapshot.engine.schema.dates)),
            "errors_of": snapshot.legend.codes,
        }
        if name in options and value not in options[name]:
            raise ValueError(f"Invalid {name} {value!r}: expected one of {list(options[name])}.")
        if name == "bounds":
            Viewport.from_bounds(value, 1, 1)

    def _get_layer_keys(self, layers: dict[str, Layer]) -> list[str]:
        """Return the key of each side. After a change of model, a feature may be missing."""
        first = self.layer if self.layer in layers else DEFAULT_LAYER
        return [first, self.swipe_layer] if self.swipe_layer in layers else [first]

    def _get_layers(self, snapshot: StateSnapshot) -> list[Layer]:
        layers = list_layers(snapshot.engine)
        return [layers[key] for key in self._get_layer_keys(layers)]

    def _get_class_code(self, snapshot: StateSnapshot) -> int | None:
        """Of two classes the last is the default, since its outcomes cover every error."""
        codes = snapshot.legend.codes
        return self.errors_of if self.errors_of in codes else codes[-1] if len(codes) == 2 else None

    def _get_opacity(self, snapshot: StateSnapshot) -> float:
        if not has_imagery(snapshot.engine):
            return 1
        if self.opacity is not None:
            return self.opacity
        pixel_count = snapshot.engine.label_counts.shapes.prod(axis=1).sum()
        return _DEFAULT_OPACITY if pixel_count <= _MAX_PIXELS_FOR_DEFAULT_IMAGERY else 1

    def _shows_imagery(self, snapshot: StateSnapshot) -> bool:
        kinds = [layer.kind for layer in self._get_layers(snapshot)]
        return "imagery" in kinds or self._get_opacity(snapshot) < 1

    def compute(self, snapshot: StateSnapshot) -> MapResult:
        engine, size = snapshot.engine, self.sizes.get("map", _DEFAULT_SIZE)
        window = create_window(get_map_frame(engine), self.bounds, size, self.pixel_ratio)
        viewport, layers = window.viewport, self._get_layers(snapshot)
        settings = snapshot, viewport, self._get_class_code(snapshot), self._get_opacity(snapshot)
        images = [render_layer(layer, *settings) for layer in layers]
        pixels, split = images[0].pixels, round(self.swipe * viewport.width)
        if len(images) > 1:
            pixels[:, split:] = images[1].pixels[:, split:]
        if self._shows_imagery(snapshot):
            date = self.date if self.date in range(len(engine.schema.dates)) else None
            imagery = sample_imagery(engine, viewport, date, self.false_colour)
            pixels = composite_images(imagery, pixels)
        pixels, selection_entries = apply_selection(pixels, snapshot, window)
        if len(images) > 1:
            pixels[:, max(split - self.pixel_ratio, 0) : split + self.pixel_ratio] = 255
        entries = dict.fromkeys(entry for image in images for entry in image.legend)
        titles = [self._format_title(layer, snapshot) for layer in layers]
        title = "Left: {}. Right: {}".format(*titles) if len(titles) > 1 else titles[0]
        return MapResult(snapshot, window, pixels, [*entries, *selection_entries], title)

    def _format_title(self, layer: Layer, snapshot: StateSnapshot) -> str:
        if layer.kind not in ("agreement", "pred") or not snapshot.engine.other_engines:
            return layer.label
        return f"{'Agreement' if layer.kind == 'agreement' else 'Prediction'} of {layer.source}"

    def draw(self, result: MapResult) -> Content:
        unit = result.snapshot.engine.schema.unit
        plot = Plot(
            "map",
            plot_result(result, has_axes=True),
            title=result.title,
            tap=True,
            drag=self.tool,
            zoom="recompute",
            zoom_limits=result.window.zoom_limits,
            readout=f"Point at any {unit} to read it, and click to open it on the Tile tab.",
        )
        return [plot]

    def get_controls(self, snapshot: StateSnapshot, result: MapResult | None) -> list[Control]:
        layers, schema = list_layers(snapshot.engine), snapshot.engine.schema
        keys, legend = self._get_layer_keys(layers), snapshot.legend
        labels = {key: layer.label for key, layer in layers.items()}
        groups = {key: layer.group for key, layer in layers.items()}
        controls: list[Control] = [
            Choice("tool", "Tool", _TOOLS, self.tool, buttons=True),
            Button("Fit", "fit", title="Show all the data"),
            Choice("layer", "Layer", labels, keys[0], groups),
            Choice("swipe_layer", "Swipe", {"": "None"} | labels, "".join(keys[1:]), groups),
        ]
        if len(keys) > 1:
            controls.append(Number("swipe", "Divider", self.swipe, 0, 1, 0.01, slider=True))
        if any(layers[key].kind == "agreement" for key in keys):
            classes: dict[int | None, str] = {} if len(legend) == 2 else {None: "All classes"}
            classes.update(zip(legend.codes, legend.labels, strict=True))
            controls.append(Choice("errors_of", "Class", classes, self._get_class_code(snapshot)))
        if has_imagery(snapshot.engine):
            opacity = self._get_opacity(snapshot)
            controls.append(Number("opacity", "Opacity", opacity, 0.05, 1, 0.05, slider=True))
        if self._shows_imagery(snapshot):
            if len(schema.dates) > 1:
                dates: dict[int | None, str] = {None: "Composite"}
                dates.update(enumerate(format_date_label(d).capitalize() for d in schema.dates))
                controls.append(Choice("date", "Date", dates, self.date))
            if select_display_bands(schema, True) != select_display_bands(schema, False):
                controls.append(Toggle("false_colour", "False colour", self.false_colour))
        return controls

    def get_caption_notes(self, snapshot: StateSnapshot) -> list[str]:
        crs = get_map_frame(snapshot.engine).crs
        notes = [crs] * crs.startswith("EPSG:")
        return notes + ["False colour"] * (self.false_colour and self._shows_imagery(snapshot))

    def describe_point(self, plot_name: str, x: float, y: float) -> Text:
        result = self.result
        return describe_pixel(result, self._get_layers(result.snapshot), x, y)

    def on_action(self, action: str) -> None:
        self.bounds = None

    def on_zoom(self, plot_name: str, x: Bounds, y: Bounds) -> None:
        self.bounds = x[0], y[0], x[1], y[1]
