"""Values over dates or bands: one pixel against its classes, and endmember spectra."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np

from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import Ticks

_MAX_TICK_COUNT = 12
_MAX_LABELLED_COUNT = 8
_TRANSPARENT = "#00000000"
_TOOLTIP = [("", "@description")]


@dataclass(frozen=True)
class ClassProfile:
    """The quartiles of one class at each position."""

    colour: str
    lower_quartile: np.ndarray
    median: np.ndarray
    upper_quartile: np.ndarray


def plot_pixel_profile(
    values: np.ndarray,
    sky_states: np.ndarray,
    labels: Sequence[str],
    profiles: Sequence[ClassProfile],
    y_label: str,
    use_initials: bool = False,
) -> Any:
    """Plot a pixel's `values` at the dates or bands `labels`, over its classes' `profiles`.

    A point is hollow unless its sky state is "clear". Clouds are so bright that they would flatten
    the rest, so a value beyond the clear ones is drawn as a labelled arrow at the edge.
    """
    x, is_clear = np.arange(len(labels)), sky_states == "clear"
    kdims = ["position", hv.Dimension("value", label=y_label)]
    bands = [_build_band(x, profile) for profile in profiles]
    visible = np.concatenate([values[is_clear], *(band["value"] for band in bands)])
    visible = visible[np.isfinite(visible)] if np.isfinite(visible).any() else np.nan_to_num(values)
    low, high = visible.min(), visible.max()
    margin = 0.14 * (high - low) or 0.01
    y = values.clip(low - 0.6 * margin, high + 0.6 * margin)
    is_clipped = (values != y) & ~np.isnan(values)
    lines = [{"position": x, "value": each.median, "colour": each.colour} for each in profiles]
    if is_clear.any():
        lines.append({"position": x[is_clear], "value": values[is_clear], "colour": theme.INK})
    # A clipped value keeps a transparent point for its tooltip.
    fills = np.where(is_clipped, _TRANSPARENT, np.where(is_clear, theme.INK, theme.PAPER))
    outlines = np.where(is_clipped, _TRANSPARENT, theme.INK)
    descriptions = [
        f"{label}: {value:.4g}" + ("" if state == "clear" else f" ({state})")
        for label, value, state in zip(labels, values, sky_states, strict=True)
    ]
    arrows = [
        _format_clipped_value(value, value > high, len(x) <= _MAX_LABELLED_COUNT)
        for value in values[is_clipped]
    ]
    bands = [band for band in bands if len(band["value"])]
    layers = [
        create_layer(
            hv.Polygons,
            "Quartiles",
            bands,
            kdims,
            "colour",
            fill_color="colour",
            fill_alpha=0.22,
            line_color=None,
        ),
        create_layer(hv.Contours, "Lines", lines, kdims, "colour", color="colour", line_width=1.5),
        create_layer(
            hv.Points,
            "Values",
            (x, y, values, fills, outlines, descriptions),
            kdims,
            ["unclipped_value", "fill", "outline", "description"],
            fill_color="fill",
            line_color="outline",
            line_width=1.5,
            size=5,
            hover_tooltips=_TOOLTIP,
        ),
        create_layer(
            hv.Labels,
            "Clipped",
            (x[is_clipped], y[is_clipped], arrows),
            kdims,
            "text",
            text_font_size="9px",
        ),
    ]
    if use_initials:
        ticks: Ticks = {index: label[0] for index, label in enumerate(labels)}
    else:
        ticks = _thin_ticks(labels, _MAX_TICK_COUNT if len(labels[0]) < 6 else 2)
    xlim, ylim = (-0.4, len(x) - 0.6), (low - margin, high + margin)
    return compose_plot(layers, xlim=xlim, ylim=ylim, xticks=ticks, xlabel="", grid="y")


def plot_spectra(
    spectra: np.ndarray, names: Sequence[str], colours: Sequence[str], bands: Sequence[str]
) -> Any:
    """Plot a line for each row of `spectra`, which has a column for each of `bands`."""
    x = np.arange(len(bands))
    kdims = ["band", hv.Dimension("value", label="Mean of clear dates")]
    lines = [
        {"band": x, "value": spectrum, "colour": colour}
        for spectrum, colour in zip(spectra, colours, strict=True)
    ]
    descriptions = [
        f"{name}, {band}: {value:.4g}"
        for name, spectrum in zip(names, spectra, strict=True)
        for band, value in zip(bands, spectrum, strict=True)
    ]
    points = np.tile(x, len(names)), spectra.ravel(), np.repeat(colours, len(x)), descriptions
    layers = [
        create_layer(hv.Contours, "Spectra", lines, kdims, "colour", color="colour", line_width=2),
        create_layer(
            hv.Points,
            "Values",
            points,
            kdims,
            ["colour", "description"],
            fill_color="colour",
            line_color=None,
            size=6,
            hover_tooltips=_TOOLTIP,
        ),
    ]
    return compose_plot(
        layers,
        xlim=(-0.4, len(x) - 0.6),
        ylim=(1.08 * min(0, spectra.min()), 1.08 * spectra.max()),
        xticks=_thin_ticks(bands, _MAX_TICK_COUNT),
        xlabel="",
        grid="y",
        legend=[LegendEntry(*pair, "line") for pair in zip(names, colours, strict=True)],
    )


def _build_band(x: np.ndarray, profile: ClassProfile) -> dict[str, Any]:
    lower, upper = profile.lower_quartile, profile.upper_quartile
    is_defined = ~np.isnan(lower + upper)
    return {
        "position": np.append(x[is_defined], x[is_defined][::-1]),
        "value": np.append(lower[is_defined], upper[is_defined][::-1]),
        "colour": profile.colour,
    }


def _format_clipped_value(value: float, is_above: bool, shows_value: bool) -> str:
    """Return three lines, with the arrow in the middle and the value on its inner side."""
    text = (f"{value:.2g}" if abs(value) < 10 else f"{value:.0f}") if shows_value else ""
    return f" \n△\n{text} " if is_above else f" {text}\n▽\n "


def _thin_ticks(labels: Sequence[str], max_count: int) -> Ticks:
    return dict(list(enumerate(labels))[:: math.ceil(len(labels) / max_count)])
