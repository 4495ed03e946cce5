"""The colours and font sizes of every page and figure."""

from functools import lru_cache

import numpy as np

INK = "#1d2733"
MUTED = "#5f6b79"
FAINT = "#c5ccd4"
RULE = "#e4e8ec"
PAPER = "#ffffff"
ACCENT = "#1f6690"
BETTER = "#177a63"
WORSE = "#c2571a"

# No class of either palette has the hue of the selection or of the errors.
HIGHLIGHT = "#e5169f"
HIGHLIGHT_ON_IMAGE = "#ff2ec4"
ERROR = "#6a2be2"
ERROR_ON_IMAGE = "#8f5bff"
FALSE_NEGATIVE = ERROR_ON_IMAGE
FALSE_POSITIVE = "#19dcff"
TRUE_POSITIVE = "#f2f4f6"

FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
SMALL_FONT_SIZE, FONT_SIZE = 11, 12
"""In CSS pixels."""

BLUES = ("#f4f7fa", "#bfd7e8", "#6aa5cb", "#2a6f9e", "#123c5e")
GREYS = ("#e3e7eb", "#8793a0")
ERROR_RAMP = ("#ebe4fb", "#bda3f5", ERROR_ON_IMAGE, "#5a1fc9", "#290a63")
DIVERGING = (WORSE, "#e8b694", "#f6f6f4", "#9ccbbd", BETTER)


def to_rgb(colour: str) -> np.ndarray:
    """Convert `#rrggbb` to three uint8 values."""
    return np.frombuffer(bytes.fromhex(colour[1:7]), np.uint8)


def map_colours(ramp: tuple[str, ...], fractions: np.ndarray) -> np.ndarray:
    """Return (..., 3) uint8 colours for `fractions` from 0 to 1. NaN maps to the first colour."""
    indices = (np.nan_to_num(fractions).clip(0, 1) * 255).astype(np.uint8)
    return _build_lookup_table(ramp).take(indices, axis=0)


@lru_cache(maxsize=64)
def _build_lookup_table(ramp: tuple[str, ...]) -> np.ndarray:
    channels, stops = np.array([to_rgb(colour) for colour in ramp]).T, np.linspace(0, 1, len(ramp))
    table = [np.interp(np.linspace(0, 1, 256), stops, channel) for channel in channels]
    return np.stack(table, axis=-1).round().astype(np.uint8)


def map_hex_colours(ramp: tuple[str, ...], fractions: np.ndarray) -> list[str]:
    """Return the result of `map_colours` as a flat list of `#rrggbb`."""
    digits = map_colours(ramp, np.ravel(fractions)).tobytes().hex()
    return ["#" + digits[start : start + 6] for start in range(0, len(digits), 6)]


def get_text_colour(background: str) -> str:
    red, green, blue = bytes.fromhex(background[1:7])
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else PAPER
