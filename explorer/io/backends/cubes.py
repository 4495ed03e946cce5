"""Data cubes in any role: a Dataset, a DataArray, a Zarr store or a NetCDF file."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from explorer.core.errors import InputError
from explorer.io.backends.base import SceneSet
from explorer.io.config.options import ROLES
from explorer.io.cubes.paths import is_cube_path
from explorer.io.formats.ndarray import find_spatial_dimensions
from explorer.io.request import Request
from explorer.io.storage import is_path


def can_open(request: Request) -> bool:
    if request.data is not None:
        return is_cube_path(request.data) or _is_dataset(request.data)
    truth = request.truth
    inputs = [item for role in ROLES for item in _iter_items(getattr(request, role))]
    if any(is_cube_path(item) or _is_dataset(item) for item in inputs):
        if truth is None:
            raise InputError("Predictions need labels to be compared with: give --truth too.")
        return True
    if is_path(truth):
        return not str(truth).lower().endswith(".npy") and any(map(_is_data_array, inputs))
    # The `arrays` backend reads tiles in lists or dicts, and one label an image.
    if len(shape := getattr(truth, "shape", ())) < 2 or 1 in shape[-2:]:
        return False
    return _is_single_map(truth) or any(map(_is_lazy, inputs))


def open_scenes(request: Request) -> list[SceneSet]:
    from explorer.io.cubes.scenes import open_scene_sets

    return open_scene_sets(request)


def _iter_items(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping) and not _is_dataset(value):
        yield from value.values()
    elif isinstance(value, list | tuple):
        yield from value if value and is_path(value[0]) else value[:1]
    elif value is not None:
        yield value


def _is_dataset(value: Any) -> bool:
    # `import_module` waits if another thread is still importing it.
    return "xarray" in sys.modules and isinstance(value, import_module("xarray").Dataset)


def _is_data_array(value: Any) -> bool:
    return "xarray" in sys.modules and isinstance(value, import_module("xarray").DataArray)


def _is_lazy(value: Any) -> bool:
    if _is_data_array(value):
        return bool(value.chunks or value.encoding.keys() & {"source", "preferred_chunks"})
    return hasattr(value, "__dask_graph__")


def _is_single_map(truth: Any) -> bool:
    """Return whether `truth` is one DataArray whose coordinates or CRS locate it."""
    if not _is_data_array(truth) or len(spatial := find_spatial_dimensions(truth)) != 2:
        return False
    is_located = set(spatial) <= set(truth.coords) or "spatial_ref" in truth.coords
    others = {name for name, size in truth.sizes.items() if size > 1} - {*spatial, "band", "class"}
    return is_located and not others
