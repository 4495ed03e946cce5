"""Applies a layer's Bokeh style to its Matplotlib artists.

Style options cannot do this: they have one alpha for fill and line, and most take no array.
"""

import re
from typing import Any

import holoviews as hv
import numpy as np
from holoviews.plotting.mpl.util import polygons_to_path_patches
from matplotlib.artist import Artist
from matplotlib.cbook import flatten
from matplotlib.collections import Collection, LineCollection, PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Patch
from matplotlib.text import Text

from explorer.plotting.style import get_options

POINTS_PER_PIXEL = 0.75
_POINTS_PER_UNIT = {"px": POINTS_PER_PIXEL, "em": 13 * POINTS_PER_PIXEL}
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_DASHES = {"dashed": [6, 6], "dotted": [2, 4], "dotdash": [2, 4, 6, 4], "dashdot": [6, 4, 2, 4]}
_MARKERS = {
    "square": "s",
    "triangle": "^",
    "inverted_triangle": "v",
    "diamond": "d",
    "cross": "+",
    "plus": "P",
    "x": "x",
    "star": "*",
    "hex": "H",
    "dash": "_",
}
_BASELINES = {"top": "top", "hanging": "top", "bottom": "bottom", "alphabetic": "baseline"}
_LINE_TYPES = (hv.Curve, hv.Segments, hv.element.Annotation)
_COLOUR_OPTIONS = frozenset({"c", "color", "facecolor", "facecolors"})


def to_printable(text: object) -> str:
    """Replace the characters that XML forbids with spaces, and undo `escape_tex`."""
    return _UNPRINTABLE.sub(" ", str(text)).replace("\u200b", "")


class _Style:
    """The Bokeh style of `element`, with each value as an array of one item or one per shape."""

    def __init__(self, element: Any) -> None:
        self.element, self.options = element, get_options(element)
        # HoloViews has already applied a colour map, or a colour set for Matplotlib.
        self.is_coloured = not _COLOUR_OPTIONS.isdisjoint(get_options(element, "matplotlib"))

    def has_option(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    def get_values(self, *names: str, default: Any = None) -> np.ndarray:
        """Return the values of the first option in `names` that is set."""
        element = self.element
        value = next((self.options[name] for name in names if name in self.options), default)
        if isinstance(value, str | hv.Dimension) and value in element.dimensions():
            values = element.dimension_values(value, expanded=not isinstance(element, hv.Path))
        elif isinstance(value, hv.dim):
            values = np.atleast_1d(value.apply(element))
        else:
            return np.fromiter([value], object)
        if isinstance(element, hv.Polygons):  # A multi-polygon has a patch for each part.
            return values.repeat(list(map(len, polygons_to_path_patches(element))))
        return values

    def get_colours(self, prefix: str, current: Any) -> np.ndarray:
        """Return RGBA rows for `prefix`, "fill", "line" or "text", which default to `current`."""
        colours, names = to_rgba_array(current), (f"{prefix}_color", "color")
        # Some elements, such as Spread, are translucent by default.
        default_alpha = colours[:, 3].max(initial=0) or 1
        if self.has_option(*names):
            values = self.get_values(*names).tolist()
            is_constant = len(values) == 1 and isinstance(values[0], str | None)
            is_outline = prefix == "line" and not isinstance(self.element, _LINE_TYPES)
            if not self.is_coloured or (is_outline and is_constant and names[0] in self.options):
                colours = to_rgba_array([_to_colour(value) for value in values])
                if not self.has_option(f"{prefix}_alpha", "alpha"):
                    colours[:, 3] *= default_alpha
        alphas = self.get_values(f"{prefix}_alpha", "alpha", default=1).astype(float)
        if not len(colours):
            return np.zeros((1, 4))
        return colours * np.column_stack([np.ones((len(alphas), 3)), alphas.clip(0, 1)])

    def get_line_widths(self, current: Any) -> np.ndarray:
        if not self.has_option("line_width", "line_color"):
            return np.atleast_1d(current)
        default = 2 if isinstance(self.element, hv.Curve) else 1
        return self.get_values("line_width", default=default).astype(float) * POINTS_PER_PIXEL

    def get_line_style(self, width: float) -> Any:
        dash = self.get_values("line_dash", default="solid")[0]
        if isinstance(dash, str):
            dash = _DASHES.get(dash) or re.findall(r"\d+", dash)
        # Matplotlib multiplies the lengths by the line width.
        lengths = [float(length) * POINTS_PER_PIXEL / (width or 1) for length in dash or ()]
        return (0, lengths * 2) if lengths else "-"


def _to_colour(value: Any) -> Any:
    if isinstance(value, tuple) and max(value[:3]) > 1:
        return (*(channel / 255 for channel in value[:3]), *value[3:])
    return "none" if not value or value == "transparent" else value


def style_artists(plot: Any, element: Any) -> None:
    """A plot hook that styles the artists of `element`."""
    if isinstance(element, hv.Dataset) and not len(element):
        return
    handles = [plot.handles.get(name) for name in ("artist", "annotations", "verts")]
    artists = [artist for artist in flatten(handles) if isinstance(artist, Artist)]
    style = _Style(element)
    if texts := [artist for artist in artists if isinstance(artist, Text)]:
        _style_texts(texts, style)
    for index, artist in enumerate(artists):
        if isinstance(artist, AxesImage):
            _style_image(artist, style)
        elif isinstance(artist, Collection):
            _style_collection(artist, style)
        elif isinstance(artist, Line2D | Patch):
            _style_shape(artist, style, index)
        if style.options.get("visible") is False:
            artist.set_visible(False)


def _get_item(values: np.ndarray, index: int) -> Any:
    return values[index % len(values)]


def _style_image(image: Any, style: _Style) -> None:
    image.set_alpha(style.options.get("alpha"))
    pixels = image.get_array()
    if pixels.shape[2:] == (4,):
        # PDF viewers blend the colour of a transparent pixel into its neighbours.
        white = np.array([1, 1, 1, 0], pixels.dtype) * (255 if pixels.dtype == np.uint8 else 1)
        image.set_data(np.where(pixels[..., 3:] == 0, white, pixels))


def _style_collection(collection: Any, style: _Style) -> None:
    is_line = isinstance(collection, LineCollection)
    if not style.is_coloured and style.has_option(
        "color", "line_color" if is_line else "fill_color"
    ):
        collection.set_array(None)
    if collection.get_array() is not None:
        collection.set_alpha(style.options.get("fill_alpha", style.options.get("alpha")))
    elif not is_line and style.has_option("color", "fill_color", "alpha", "fill_alpha"):
        colours = style.get_colours("fill", collection.get_facecolor())
        if isinstance(element := style.element, hv.Rectangles):
            x0, y0, x1, y1 = map(element.dimension_values, range(4))
            # PDF viewers draw a rectangle without area as a hairline.
            colours = np.where(((x0 == x1) | (y0 == y1))[:, None], 0, colours)
        collection.set(alpha=None, facecolor=colours)
    is_mapped_line = is_line and collection.get_array() is not None
    if style.has_option("color", "line_color", "alpha", "line_alpha") and not is_mapped_line:
        collection.set_edgecolor(style.get_colours("line", collection.get_edgecolor()))
    if len(widths := style.get_line_widths(collection.get_linewidth())):
        collection.set(linewidth=widths, joinstyle="round" if is_line else "miter")
        collection.set_linestyle([style.get_line_style(widths[0])])
    if isinstance(collection, PathCollection):
        if style.has_option("size"):
            collection.set_sizes((style.get_values("size").astype(float) * POINTS_PER_PIXEL) ** 2)
        if style.has_option("marker"):
            markers = (MarkerStyle(_MARKERS.get(name, "o")) for name in style.get_values("marker"))
            collection.set_paths(
                [marker.get_path().transformed(marker.get_transform()) for marker in markers]
            )


def _style_shape(shape: Any, style: _Style, index: int) -> None:
    width = _get_item(style.get_line_widths(shape.get_linewidth()), index)
    shape.set(linewidth=width, linestyle=style.get_line_style(width))
    if isinstance(shape, Line2D):
        shape.set(color=tuple(style.get_colours("line", shape.get_color())[0]))
        shape.set_solid_capstyle("butt")
    else:
        fill = _get_item(style.get_colours("fill", shape.get_facecolor()), index)
        line = _get_item(style.get_colours("line", shape.get_edgecolor()), index)
        shape.set(alpha=None, facecolor=tuple(fill), edgecolor=tuple(line))


def _style_texts(texts: list[Any], style: _Style) -> None:
    colours = style.get_colours("text", [text.get_color() for text in texts])
    sizes = style.get_values("text_font_size", default="13px")
    alignments = style.get_values("text_align", default="center")
    baselines, weights = style.get_values("text_baseline"), style.get_values("text_font_style")
    angles = style.get_values("angle", default=texts[0].get_rotation())
    for index, text in enumerate(texts):
        size, unit = re.findall(r"([\d.]+)(\w*)", str(_get_item(sizes, index)))[0]
        text.set(
            text=to_printable(text.get_text()),
            parse_math=False,
            in_layout=False,
            color=tuple(_get_item(colours, index)),
            fontsize=float(size) * _POINTS_PER_UNIT.get(unit, 1),
            fontweight="bold" if "bold" in str(_get_item(weights, index)) else "normal",
            horizontalalignment=_get_item(alignments, index),
            verticalalignment=_BASELINES.get(_get_item(baselines, index), "center"),
            rotation=_get_item(angles, index),
            rotation_mode="anchor",
        )
