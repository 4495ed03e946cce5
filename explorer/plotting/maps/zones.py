"""A choropleth of the zones' scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np

from explorer.core.formatting import format_score
from explorer.plotting import theme
from explorer.plotting.legend import LegendEntry
from explorer.plotting.maps.scene import MapAxes, compose_map
from explorer.plotting.style import create_layer

_SCORE_RAMP = theme.ERROR_RAMP[-2::-1]
_MAX_OUTLINED_PARTS = 300
_MAX_POLYGON_PARTS = 1000
"""HoloViews processes each polygon separately, so more parts are drawn as points."""


@dataclass(frozen=True, eq=False)
class ZonePart:
    """One polygon of the zone at `index`. `rings` are its exterior, then its holes."""

    index: int
    rings: list[np.ndarray]
    centre: tuple[float, float]


def plot_zone_scores(
    parts: Sequence[ZonePart],
    axes: MapAxes,
    names: Sequence[str],
    scores: np.ndarray,
    descriptions: Sequence[str],
    selected_indices: Sequence[int],
) -> Any:
    """Draw `parts` in order, coloured by `scores`. The other sequences are also by zone."""
    is_defined = np.isfinite(scores)
    low, high = (scores[is_defined].min(), scores[is_defined].max()) if any(is_defined) else (0, 1)
    fractions = (scores - low) / (high - low) if low < high else scores
    colours = np.where(is_defined, theme.map_hex_colours(_SCORE_RAMP, fractions), theme.RULE)
    columns = {"colour": colours.tolist(), "zone_name": names, "description": descriptions}
    tooltips = [("Zone", "@zone_name"), ("Score", "@description")]
    style: dict[str, Any] = {"fill_color": "colour", "hover_tooltips": tooltips}
    data: Any
    if len(parts) > _MAX_POLYGON_PARTS:
        values = ([column[part.index] for part in parts] for column in columns.values())
        element_type, data = hv.Points, (*np.array([part.centre for part in parts]).T, *values)
        style |= {"size": 4, "line_color": None}
    else:
        element_type = hv.Polygons
        data = [
            dict(zip(axes.names, part.rings[0].T, strict=True))
            | {"holes": [part.rings[1:]]}
            | {name: column[part.index] for name, column in columns.items()}
            for part in parts
        ]
        style |= {"line_color": theme.PAPER, "line_width": 0.8}
    selected = set(selected_indices)
    outlined = [part for part in parts if part.index in selected][:_MAX_OUTLINED_PARTS]
    rings = [ring for part in outlined for ring in part.rings]
    outline_style = {"line_color": theme.HIGHLIGHT, "line_width": 2.5}
    layers = [
        create_layer(element_type, "Zones", data, axes.dimensions, list(columns), **style),
        create_layer(hv.Path, "Selection", rings, axes.dimensions, **outline_style),
    ]
    if low == high:
        low, high = 0, 1
    legend = [LegendEntry(format_score(low), _SCORE_RAMP, end=format_score(high))]
    legend += [LegendEntry("No score", theme.RULE)] * (not is_defined.all())
    return compose_map(layers, axes, axes.extent, legend, has_axes=False)
