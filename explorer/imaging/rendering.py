"""Rendering of tiles as RGB images, and image resizing and blending."""

import numpy as np
from PIL import Image

from explorer.core.cloud_masks import get_not_clear_mask
from explorer.core.schema import Schema
from explorer.core.tile import Tile

_TRUE_COLOUR = ("red", "green", "blue")
_FALSE_COLOURS = (("swir1", "nir", "red"), ("nir", "red", "green"))
_NODATA_GREY = 60

type Stretch = tuple[np.ndarray | np.floating, np.ndarray | np.floating]
"""The value that becomes black and the range up to white, for all bands or for each."""


def select_display_bands(schema: Schema, false_colour: bool) -> tuple[str, ...]:
    """Return the names of the bands to display as red, green and blue."""
    composites = (*_FALSE_COLOURS, _TRUE_COLOUR) if false_colour else (_TRUE_COLOUR,)
    for composite in composites:
        if set(composite) <= set(schema.bands):
            return composite
    return schema.bands[:3] if len(schema.bands) >= 3 else schema.bands[:1] * 3


def render_rgb(
    tile: Tile, date: int | None = None, false_colour: bool = False
) -> np.ndarray | None:
    """Render `tile` as an (H, W, 3) uint8 image, or return None if it has no imagery.

    If `date` is None, use the stored RGB image (for true colour) or else the clear-sky mean.
    """
    if date is None and not false_colour and tile.rgb is not None:
        return tile.rgb
    if tile.spectral is None:
        return tile.rgb
    image, samples = read_display_bands(tile, date, false_colour)
    if not len(samples):
        return np.full(image.shape, _NODATA_GREY, np.uint8)
    return apply_stretch(image, fit_stretch(samples, tile.schema, false_colour))


def read_display_bands(
    tile: Tile, date: int | None, false_colour: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (H, W, 3) values of a date or the clear-sky mean, and samples for the stretch."""
    from explorer.imaging.composite import compute_clear_sky_mean

    assert tile.spectral is not None
    names = select_display_bands(tile.schema, false_colour)
    bands = [tile.spectral[tile.schema.bands.index(name)] for name in names]
    not_clear = None if tile.clouds is None else get_not_clear_mask(tile)
    clear_sky = np.stack([compute_clear_sky_mean(band, not_clear) for band in bands], axis=-1)
    image = clear_sky if date is None else np.stack([band[date] for band in bands], axis=-1)
    # All dates use the clear-sky contrast stretch: including clouds would darken the surface.
    samples = clear_sky[::2, ::2][np.isfinite(clear_sky[::2, ::2]).all(axis=-1)]
    return image, samples if len(samples) else image[np.isfinite(image).all(axis=-1)]


def fit_stretch(samples: np.ndarray, schema: Schema, false_colour: bool) -> Stretch:
    """Fit a contrast stretch to (n, 3) `samples`. True colour keeps the bands' balance."""
    is_true_colour = select_display_bands(schema, false_colour) == _TRUE_COLOUR
    low, high = np.percentile(samples, (1, 99), axis=None if is_true_colour else 0)
    low = low - 0.15 * (high - low)
    return low, np.maximum(1.1 * (high - low), 1e-12)


def apply_stretch(image: np.ndarray, stretch: Stretch) -> np.ndarray:
    scaled = ((image - stretch[0]) / stretch[1]).clip(0, 1) ** 0.85
    return np.nan_to_num(255 * scaled, nan=_NODATA_GREY).astype(np.uint8)


def fit_shape(shape: tuple[int, ...], side_length: int) -> tuple[int, int]:
    """Scale `shape` to fit a square of `side_length`, preserving the aspect ratio."""
    scale = side_length / max(shape[:2])
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def resize_image(pixels: np.ndarray, shape: tuple[int, int], smooth: bool = True) -> np.ndarray:
    """Resize by nearest neighbour, or by box filter if `smooth` and downsampling."""
    smooth &= shape[0] < pixels.shape[0]
    method = Image.Resampling.BOX if smooth else Image.Resampling.NEAREST
    return np.asarray(Image.fromarray(pixels).resize(shape[::-1], method))


def resize_mask(mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize `mask`. Downsampling uses max pooling, so that isolated pixels remain visible."""
    if shape[0] >= mask.shape[0] and shape[1] >= mask.shape[1]:
        return resize_image(mask.view(np.uint8), shape).view(bool)
    rows, columns = np.divmod(np.flatnonzero(mask).astype(np.int64), mask.shape[1])
    resized = np.zeros(shape, bool)
    target_rows = np.arange(mask.shape[0]) * shape[0] // mask.shape[0]
    target_columns = np.arange(mask.shape[1]) * shape[1] // mask.shape[1]
    resized[target_rows[rows], target_columns[columns]] = True
    return resized


def apply_alpha_blend(background: np.ndarray, foreground: np.ndarray, opacity: float) -> np.ndarray:
    weight = round(256 * opacity)
    blended = background.astype(np.uint16) * (256 - weight) + foreground.astype(np.uint16) * weight
    return (blended >> 8).astype(np.uint8)


def find_inner_boundary(mask: np.ndarray) -> np.ndarray:
    """Return the pixels of `mask` that have a False 4-neighbour within the image."""
    padded = np.pad(mask, 1, "edge")
    interior = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return mask & ~interior
