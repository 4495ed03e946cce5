"""Every sample on two features, as a 2-D histogram that Datashader shades."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import datashader.transfer_functions
import holoviews as hv
import numpy as np
import xarray as xr

from explorer.core.errors import InputError
from explorer.core.formatting import format_compact_count
from explorer.core.legend import Legend
from explorer.core.selection import PolygonPredicate, RangePredicate, Selection
from explorer.plotting import theme
from explorer.plotting.images import create_image_layer
from explorer.plotting.layer_cache import get_or_create_layer
from explorer.plotting.legend import LegendEntry, build_class_legend
from explorer.plotting.style import compose_plot, create_layer
from explorer.stats.metrics import compute_ratio

type Bounds = tuple[float, float]

_DENSITY_RAMP = ("#cfe0ec", *theme.BLUES[2:])
_SELECTED_RAMP = ("#f7a8dc", theme.HIGHLIGHT, "#8a0a5e")
_SPARSE_BIN_COUNT = 10


def plot_density(density: xr.DataArray, selected: xr.DataArray | None = None) -> Any:
    """Plot a 2-D histogram on a logarithmic colour scale.

    Parameters
    ----------
    density : xarray.DataArray
        The result of `Dataset.density`.
    selected : xarray.DataArray, optional
        The counts of a selection on the same bins, to highlight.

    Returns
    -------
    holoviews.Overlay
        The shaded ``RGB`` over an ``Image`` of the counts, with the features as key dimensions.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_demo()
    >>> plot = plotting.plot_density(data.density("ndvi", "swir1", model="unet"))
    >>> [dimension.name for dimension in plot.Counts.I.dimensions()]
    ['ndvi', 'swir1', 'count']
    """
    if density.ndim != 2 or (selected is not None and selected.shape != density.shape):
        raise InputError(
            f"Invalid density of shape {density.shape}: expected (y, x), as `selected` must be."
        )
    coordinates = [density[name] for name in reversed(density.dims)]
    kdims = [(str(each.name), each.attrs.get("long_name", str(each.name))) for each in coordinates]
    x_bounds, y_bounds = (_get_bounds(coordinate.values) for coordinate in coordinates)
    selected_counts = None if selected is None else selected.values
    return plot_binned_counts(density.values[None], kdims, x_bounds, y_bounds, selected_counts)


def plot_binned_counts(
    counts: np.ndarray,
    axes: list[tuple[str, str]],
    x_bounds: Bounds,
    y_bounds: Bounds,
    selected_counts: np.ndarray | None = None,
    *,
    colouring: str = "density",
    legend: Legend | None = None,
    outlined: Selection | None = None,
    notes: Sequence[str] = (),
) -> Any:
    """Plot `counts` of shape (categories, rows, columns), whose row 0 has the lowest y.

    `axes` holds the (name, label) of x and y. The categories are the classes of `legend` if
    `colouring` is "truth" or "pred", and (wrong, correct) if it is "correct". The clauses of
    `outlined` are drawn as a box or a polygon.
    """
    (x_name, x_label), (y_name, y_label) = axes
    if x_label == y_label:  # HoloViews identifies a dimension by its name and by its label.
        y_name, y_label = f"{y_name}_y", f"{y_label} (y)"
    kdims = [hv.Dimension(x_name, label=x_label), hv.Dimension(y_name, label=y_label)]
    totals = counts.sum(axis=0)
    if colouring == "density":
        ramp: tuple[str, ...] = _DENSITY_RAMP if selected_counts is None else theme.GREYS
        shade_totals = partial(shade_counts, totals, cmap=list(ramp))
        # A click on a cell changes only `selected_counts`.
        pixels = get_or_create_layer("Shading", ramp, totals, shade_totals).copy()
        entries = [LegendEntry("1", ramp, end=f"{format_compact_count(totals.max())} a bin")]
    elif legend is None or colouring == "correct":
        rates = compute_ratio(counts[0], totals)
        pixels = shade_counts(rates, cmap=list(theme.ERROR_RAMP), how="linear", span=(0, 1))
        pixels[..., 3] = np.where(totals >= _SPARSE_BIN_COUNT, 255, 70 * (totals > 0))
        end_label = f"100% errors; faint under {_SPARSE_BIN_COUNT}"
        entries = [LegendEntry("0", theme.ERROR_RAMP, end=end_label)]
    else:
        colours = [*legend.colours, theme.INK][: len(counts)]
        pixels = shade_counts(counts.transpose(1, 2, 0), color_key=colours, min_alpha=110)
        entries = build_class_legend(legend)
    if selected_counts is not None:
        # Without the palest colour, isolated samples stay visible.
        ramp = _SELECTED_RAMP[int(selected_counts.max() < _SPARSE_BIN_COUNT) :]
        is_selected = selected_counts > 0
        pixels[is_selected] = shade_counts(selected_counts, cmap=list(ramp))[is_selected]
        entries.append(LegendEntry("Selected", theme.HIGHLIGHT))
    bounds = x_bounds[0], y_bounds[0], x_bounds[1], y_bounds[1]
    limits = {kdims[0].name: x_bounds, kdims[1].name: y_bounds}
    layers = [
        create_layer(
            hv.Image,
            "Counts",
            totals[::-1],
            kdims,
            "count",
            bounds=bounds,
            visible=False,
            clim=(0, 1),
        ),
        create_image_layer("Density", pixels, bounds, kdims),
        create_clause_outlines(outlined or Selection(), kdims, limits),
    ]
    entries += [LegendEntry(note, theme.PAPER) for note in notes]
    return compose_plot(layers, xlim=x_bounds, ylim=y_bounds, grid="xy", legend=entries)


def create_clause_outlines(
    selection: Selection, kdims: list[Any], limits: dict[str, Bounds], colour: str = theme.INK
) -> Any:
    """Return the polygons and the box of `selection`. An unbounded side is drawn at `limits`."""
    x_name, y_name = (dimension.name for dimension in kdims)
    paths, sides = [], {name: list(bounds) for name, bounds in limits.items()}
    for clause in selection:
        if isinstance(clause, PolygonPredicate):
            vertices = np.array([*clause.vertices, clause.vertices[0]])
            paths.append(vertices if clause.names[0] == x_name else vertices[:, ::-1])
        elif isinstance(clause, RangePredicate):
            for side, bound in enumerate((clause.low, clause.high)):
                if bound is not None and math.isfinite(bound):
                    sides[clause.name][side] = bound
    if any(isinstance(clause, RangePredicate) for clause in selection):
        (left, right), (bottom, top) = sides[x_name], sides[y_name]
        paths.append(
            np.array([[left, right, right, left, left], [bottom, bottom, top, top, bottom]]).T
        )
    return create_layer(hv.Path, "Selection", paths, kdims, line_color=colour, line_width=1.5)


def _get_bounds(centres: np.ndarray) -> Bounds:
    half_step = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
    return float(centres[0] - half_step), float(centres[-1] + half_step)


def shade_counts(counts: np.ndarray, **style: Any) -> np.ndarray:
    """Return (rows, columns, 4) uint8 pixels, which are transparent in empty bins."""
    if counts.dtype.kind == "i":
        if not counts.any():
            return np.zeros((*counts.shape[:2], 4), np.uint8)
        counts = counts.clip(max=2**32 - 1).astype(np.uint32)
    names = ("y", "x", "class")[: counts.ndim]
    coordinates = {name: np.arange(size) for name, size in zip(names, counts.shape, strict=True)}
    array = xr.DataArray(counts, coordinates, names)
    image = datashader.transfer_functions.shade(array, **{"how": "log"} | style)
    return np.ascontiguousarray(image.values).view(np.uint8).reshape(*image.shape, 4)
