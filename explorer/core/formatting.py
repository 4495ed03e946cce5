"""Formatting of numbers and lists for the app, reports and the terminal."""

import math
from collections.abc import Sequence

UNDEFINED_TEXT = "–"
SCORE_NAMES = {"dice": "Dice", "iou": "IoU", "recall": "Recall", "precision": "Precision"}


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural: "1 tile", "2,000 classes"."""
    plural_suffix = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural_suffix}"


def format_truncated_list(names: Sequence[str], max_items: int = 3) -> str:
    """Join the first `max_items` of `names`, and count the rest: "a, b, c and 2 more"."""
    suffix = f" and {len(names) - max_items:,} more" if len(names) > max_items else ""
    return ", ".join(names[:max_items]) + suffix


def format_score(value: float, digits: int = 3) -> str:
    return UNDEFINED_TEXT if math.isnan(value) else f"{value:.{digits}f}".replace("-", "−")


def format_percent(fraction: float, digits: int = 0) -> str:
    """Format `fraction` as a percentage. Only exactly 0 and 1 give 0% and 100%."""
    if math.isnan(fraction):
        return UNDEFINED_TEXT
    percent, resolution = 100 * fraction, 10.0**-digits
    if 0 < percent < resolution / 2:
        return f"<{resolution:.{digits}f}%"
    if 100 - resolution / 2 <= percent < 100:
        return f">{100 - resolution:.{digits}f}%"
    return f"{percent:.{digits}f}%".replace("-", "−")


def format_percentage_points(difference: float, digits: int = 1) -> str:
    """Format a difference of two fractions in signed percentage points."""
    if math.isnan(difference):
        return UNDEFINED_TEXT
    return f"{100 * difference:+.{digits}f}".replace("-", "−")


def format_length(length: float, unit: str) -> str:
    """Format `length` to three digits. `unit` is "metre", "pixel", "degree", another, or empty."""
    length, symbol = (
        float(f"{length:.3g}"),
        {"metre": " m", "pixel": " px", "degree": "°"}.get(unit),
    )
    if unit == "metre" and length >= 1000:
        length, symbol = length / 1000, " km"
    return f"{length:,.10g}{symbol or f' {unit}'}".strip()


def format_compact_count(count: float) -> str:
    """Format `count` in at most five characters: 9,876, 12.3k, 456M."""
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= max(scale * 0.9995, 10_000):
            return f"{count / scale:.3g}{suffix}"
    return f"{count:,.0f}"
