"""Conversion of the query engine's count arrays to labelled xarray objects."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from explorer.core.legend import UNPREDICTED
from explorer.engine.axis import Axis, GridAxis
from explorer.engine.plan import AxisLike
from explorer.engine.query_engine import QueryEngine


def to_data_array(engine: QueryEngine, by: Sequence[AxisLike], counts: np.ndarray) -> xr.DataArray:
    """Label `counts`, the result of `engine.count(by, ...)`, with dimensions and coordinates.

    The last entry of an axis (unpredicted, or NaN) is dropped unless the model has such samples,
    so the shape does not depend on the selection. The coordinate of a bin is its left edge.
    """
    axes = tuple(by)
    # Building the coordinates takes longer than most counts, so a template is cached and copied.
    template = engine.result_cache.get_or_compute(
        ("data_array_template", axes), lambda: _build_template(engine, axes)
    )
    slices: Any = (*map(slice, template.shape), ...)
    return template.copy(deep=False, data=np.require(counts[slices], requirements=["C", "W"]))


def _build_template(engine: QueryEngine, axes: tuple[AxisLike, ...]) -> xr.DataArray:
    names = [axis if isinstance(axis, str) else axis.name for axis in axes]
    dims = names.copy()
    grid_indices = [index for index, axis in enumerate(axes) if isinstance(axis, GridAxis)]
    if grid_indices and dims[grid_indices[0]] == dims[grid_indices[1]]:
        dims[grid_indices[0]] += "_y"  # A feature against itself needs two dimension names.
    coordinates = [_build_coordinate(engine, axis) for axis in axes]
    zeros = np.broadcast_to(np.int64(0), [len(coordinate) for coordinate in coordinates])
    template = xr.DataArray(zeros, dict(zip(dims, coordinates, strict=True)), dims, name="count")
    for index in grid_indices:
        feature = engine.registry.features.get(names[index])
        template[dims[index]].attrs["long_name"] = feature.axis_label if feature else names[index]
    return template


def _build_coordinate(engine: QueryEngine, axis: AxisLike) -> pd.Index:
    if isinstance(axis, GridAxis):
        return _build_grid_coordinate(axis)
    if axis == "tile":
        return pd.Index(engine.tiles, dtype=object)
    if axis == "correct":
        return pd.Index([False, True])
    if axis == "pred" and engine.count(["pred"])[-1]:
        return pd.Index([*engine.legend.codes, UNPREDICTED], dtype=object)
    if axis in ("truth", "pred"):
        return pd.Index(engine.legend.codes)
    bins = axis if isinstance(axis, Axis) else engine.get_axis(axis)
    values = [str(v) if isinstance(v, str) else v for v in bins.categories or bins.values]
    values += [np.nan] * engine.has_missing_values(bins.name)
    return pd.Index(values, dtype=object if bins.categories else None)


@lru_cache(maxsize=16)
def _build_grid_coordinate(axis: GridAxis) -> pd.Index:
    return pd.Index(axis.centres)
