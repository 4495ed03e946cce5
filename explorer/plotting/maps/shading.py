"""Colours the map's layers. Images are (height, width, 4) uint8, in order of ascending y.

A layer is one lookup in a small palette, because a pan or zoom shades every screen pixel again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image

from explorer.analysis.maps.layers import AgreementLayer
from explorer.plotting import theme
from explorer.plotting.density import shade_counts
from explorer.plotting.legend import LegendEntry

CORRECT = "#39424e"
SELECTED_ENTRY = LegendEntry("Selected", theme.HIGHLIGHT_ON_IMAGE)
_CORRECT_ALPHA_ON_IMAGERY = 0.6
_ERROR_LEVEL_COUNT = 16
_MIN_ERROR_ALPHA = 0.3
_RAMP_LEVEL_COUNT = 255
_MAX_COUNT_LEVELS = 1024
_MAX_LEGEND_ENTRIES = 16
_EXCLUDED_ALPHA, _MIN_INCLUDED_ALPHA = 0.25, 0.5
# The radius in cells by which cells are spread, if they are at most this fraction of the image.
_SPREAD_RADII = ((0.0005, 3), (0.002, 2), (0.008, 1))


@dataclass(frozen=True, eq=False)
class ShadedLayer:
    pixels: np.ndarray
    legend: Sequence[LegendEntry] = ()


def shade_categories(
    values: np.ndarray, levels: Sequence[float], entries: Sequence[LegendEntry], opacity: float = 1
) -> ShadedLayer:
    """Colour each of the ascending `levels` as its entry. Any other value is transparent."""
    sorted_levels = np.array([*levels, np.nan], values.dtype)
    indices = np.searchsorted(sorted_levels, values)
    indices[sorted_levels.take(indices) != values] = len(levels)
    palette = _create_palette([theme.to_rgb(str(entry.colour)) for entry in entries], opacity)
    legend = entries if len(entries) <= _MAX_LEGEND_ENTRIES else ()
    return ShadedLayer(_apply_palette(palette, indices), legend)


def shade_values(
    values: np.ndarray, limits: tuple[float, float], ramp: tuple[str, ...], opacity: float = 1
) -> np.ndarray:
    """Map `limits` to the ends of `ramp`. NaN is transparent."""
    (low, high), last = limits, _RAMP_LEVEL_COUNT - 1
    indices = ((values - np.float32(low)) * np.float32(last / (high - low or 1))).clip(0, last)
    indices[np.isnan(indices)] = _RAMP_LEVEL_COUNT
    colours = theme.map_colours(ramp, np.linspace(0, 1, _RAMP_LEVEL_COUNT))
    return _apply_palette(_create_palette(colours, opacity), indices.astype(np.uint8))


def shade_agreement(layer: AgreementLayer, opacity: float = 1) -> ShadedLayer:
    """Blend a cell's commoner error over its commoner correct outcome, by its error fraction.

    One error is visible among any number of correct pixels. `opacity` applies to the latter.
    """
    fractions = layer.error_fraction
    indices = np.ceil(fractions * _ERROR_LEVEL_COUNT)
    if len(layer.counts) == 2:
        entries = [LegendEntry("Correct", CORRECT), LegendEntry("Error", theme.ERROR_ON_IMAGE)]
    else:
        entries = [
            LegendEntry("True negative", CORRECT),
            LegendEntry("True positive", theme.TRUE_POSITIVE),
            LegendEntry("False positive", theme.FALSE_POSITIVE),
            LegendEntry("False negative", theme.FALSE_NEGATIVE),
        ]
        true_negatives, true_positives, false_positives, false_negatives = layer.counts
        pairs = (true_positives > true_negatives) * np.uint8(2)
        pairs += false_negatives >= false_positives
        indices += pairs * np.uint8(_ERROR_LEVEL_COUNT + 1)
    palette = _create_agreement_palette(tuple(str(entry.colour) for entry in entries), opacity)
    indices[np.isnan(fractions)] = len(palette) - 1
    return ShadedLayer(_apply_palette(palette, indices.astype(np.uint8)), entries)


@lru_cache(maxsize=16)
def _create_agreement_palette(colours: tuple[str, ...], opacity: float) -> np.ndarray:
    """Return a ramp for each pair of a correct colour and an error colour, then transparency."""
    weights = np.append(0, np.linspace(_MIN_ERROR_ALPHA, 1, _ERROR_LEVEL_COUNT))[:, None]
    half, ramps = len(colours) // 2, []
    for correct, error in product(colours[:half], colours[half:]):
        alpha = opacity * (_CORRECT_ALPHA_ON_IMAGERY if correct == CORRECT and opacity < 1 else 1)
        start, end = [*theme.to_rgb(correct), 255 * alpha], [*theme.to_rgb(error), 255]
        ramps.append((1 - weights) * start + weights * end)
    return np.vstack([*ramps, np.zeros(4)]).round().astype(np.uint8)


def shade_selection(counts: np.ndarray, spread_radius: int) -> np.ndarray:
    """Highlight every cell with a count, more opaquely for a higher count."""
    max_count = max(int(counts.max()), 1)
    step = math.ceil(max_count / _MAX_COUNT_LEVELS)
    palette = _create_count_palette(math.ceil(max_count / step), is_opaque=spread_radius > 0)
    pixels = _apply_palette(palette, counts if step == 1 else -(-counts // step))
    spread_pixels(pixels, spread_radius)
    if spread_radius > 1:
        spread_pixels(pixels, 1, theme.PAPER)
    return pixels


@lru_cache(maxsize=64)
def _create_count_palette(max_count: int, is_opaque: bool) -> np.ndarray:
    """Shade each possible count once. Shading a whole image with Datashader is much slower."""
    counts, min_alpha = np.arange(max_count + 1)[None], 255 if is_opaque else 110
    style = {"cmap": theme.HIGHLIGHT_ON_IMAGE, "min_alpha": min_alpha, "span": (0, max_count)}
    palette = shade_counts(counts, **style)[0].copy()
    palette[0] = 0
    return palette


def get_spread_radius(counts: np.ndarray, cells_per_pixel: float = 0) -> int:
    """Return by how many cells to spread the nonzero `counts` so that they are easily seen."""
    fraction = np.count_nonzero(counts) / counts.size
    radius = next((radius for limit, radius in _SPREAD_RADII if 0 < fraction <= limit), 0)
    return max(radius - int(cells_per_pixel / 2), 0)


def spread_pixels(pixels: np.ndarray, radius: int, colour: str | None = None) -> None:
    """Fill the transparent cells within `radius` of a visible one, with `colour` or its colour.

    Datashader's `spread` compiles its kernels in every process, and visits every cell.
    """
    if not radius:
        return
    packed = pixels.view(np.uint32)[..., 0]
    rows, columns = np.nonzero(packed)
    values = packed[rows, columns]
    if colour:
        values[:] = _create_palette([theme.to_rgb(colour)], 1).view(np.uint32)[0, 0]
    offsets = product(range(-radius, radius + 1), repeat=2)
    for row, column in sorted(offsets, key=lambda offset: math.hypot(*offset)):
        if math.hypot(row, column) <= radius + 0.5:
            target_rows = (rows + row).clip(0, packed.shape[0] - 1)
            target_columns = (columns + column).clip(0, packed.shape[1] - 1)
            is_empty = packed[target_rows, target_columns] == 0
            packed[target_rows[is_empty], target_columns[is_empty]] = values[is_empty]


def dim_excluded(pixels: np.ndarray, included: np.ndarray, evaluated: np.ndarray) -> None:
    """Fade each cell by the fraction of its `evaluated` count that is not `included`."""
    factors = np.divide(included, np.maximum(evaluated, 1), dtype=np.float32)
    factors *= 1 - _MIN_INCLUDED_ALPHA
    factors += _MIN_INCLUDED_ALPHA
    factors[included == 0] = _EXCLUDED_ALPHA
    factors *= pixels[..., 3]
    pixels[..., 3] = factors


def composite_images(bottom: np.ndarray, top: np.ndarray) -> np.ndarray:
    return np.array(Image.alpha_composite(Image.fromarray(bottom), Image.fromarray(top)))


def _create_palette(colours: Sequence[np.ndarray] | np.ndarray, opacity: float) -> np.ndarray:
    """Return RGBA for the RGB `colours`, then transparency."""
    palette = np.zeros((len(colours) + 1, 4), np.uint8)
    palette[:-1, :3], palette[:-1, 3] = colours, round(255 * opacity)
    return palette


def _apply_palette(palette: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return palette.view(np.uint32)[:, 0].take(indices)[..., None].view(np.uint8)
