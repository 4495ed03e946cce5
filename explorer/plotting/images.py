"""Image layers, and the images of tiles: imagery, class maps, thumbnails and mosaics."""

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import holoviews as hv
import numpy as np

from explorer.core.errors import InputError, SourceChangedError
from explorer.core.legend import Legend
from explorer.core.tile import Tile
from explorer.engine.array_cache import ArrayCache
from explorer.engine.query_engine import QueryEngine
from explorer.imaging.rendering import apply_alpha_blend, fit_shape, render_rgb, resize_image
from explorer.plotting import theme
from explorer.plotting.style import create_layer

NO_CLASS = "#23272d"
PIXEL_DIMENSIONS = [hv.Dimension("column", label="Column"), hv.Dimension("row", label="Row")]
_CHANNELS = [hv.Dimension(name, range=(0, 255)) for name in "RGBA"]
_THUMBNAIL_CACHE_BYTES = 96 << 20
_thumbnail_caches: WeakKeyDictionary[QueryEngine, ArrayCache] = WeakKeyDictionary()


def create_image_layer(
    name: str,
    pixels: np.ndarray,
    bounds: tuple[float, float, float, float],
    kdims: list[Any] = PIXEL_DIMENSIONS,
    **options: Any,
) -> Any:
    """Return an `hv.RGB` of (H, W, 3 or 4) uint8 `pixels` over `bounds`, (x0, y0, x1, y1).

    Row 0 lies at y0, which is the top if the plot has `invert_yaxis`.
    """
    channels = _CHANNELS[: pixels.shape[-1]]
    return create_layer(hv.RGB, name, pixels[::-1], kdims, channels, bounds=bounds, **options)


def render_class_map(labels: np.ndarray, legend: Legend) -> np.ndarray:
    palette = np.array([theme.to_rgb(colour) for colour in (*legend.colours, NO_CLASS)])
    return palette.take(legend.get_indices(labels), axis=0)


def render_background(
    tile: Tile, legend: Legend, date: int | None = None, false_colour: bool = False
) -> np.ndarray:
    """Render the imagery or, if it is missing or unreadable, the truth in muted colours."""
    with suppress(InputError):
        if (pixels := render_rgb(tile, date, false_colour)) is not None:
            return pixels
    return apply_alpha_blend(render_class_map(tile.truth, legend), theme.to_rgb(NO_CLASS), 0.45)


def build_mosaic(
    size: tuple[int, int], corners: np.ndarray, images: list[np.ndarray]
) -> np.ndarray:
    """Return a transparent image of `size` (width, height), with `images` at their (left, top)."""
    mosaic = np.zeros((size[1], size[0], 4), np.uint8)
    for (left, top), pixels in zip(corners, images, strict=True):
        window = mosaic[top : top + len(pixels), left : left + pixels.shape[1]]
        window[..., :3], window[..., 3] = pixels[: len(window), : window.shape[1]], 255
    return mosaic


def get_thumbnail(
    engine: QueryEngine, name: str, legend: Legend, layer: str, side: int
) -> np.ndarray:
    """Return the cached thumbnail of the tile `name`. `layer` is "image", "truth" or "pred"."""
    cache = _thumbnail_caches.setdefault(engine, ArrayCache(_THUMBNAIL_CACHE_BYTES))
    key = (name, legend.colours, layer, side)
    if (cached := cache.get(key)) is not None:
        return cached
    try:
        tile = engine.tile_reader.read_tile(name)
        if layer == "image":
            pixels = render_background(tile, legend)
        else:
            pixels = render_class_map(getattr(tile, layer), legend)
    except SourceChangedError:
        raise
    except InputError:
        tile_shape = engine.label_counts.shapes[engine.tile_reader.get_tile_index(name)]
        return np.broadcast_to(theme.to_rgb(NO_CLASS), (*fit_shape(tuple(tile_shape), side), 3))
    thumbnail = resize_image(pixels, fit_shape(pixels.shape, side), smooth=layer == "image")
    return cache.setdefault(key, thumbnail)
