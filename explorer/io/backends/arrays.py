"""Arrays in memory (NumPy, xarray or anything with `__array__`), and stacks saved as .npy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.scene import Raster
from explorer.io.backends.base import RasterScene, SceneSet
from explorer.io.backends.tables import PredictionTable
from explorer.io.formats.ndarray import (
    ArrayRaster,
    DataArrayRaster,
    find_spatial_dimensions,
    load_npy,
)
from explorer.io.formats.tensors import to_numpy
from explorer.io.request import Request, parse_named_paths
from explorer.io.storage import is_path
from explorer.io.urls import is_url

_MAX_CHANNELS = 4


def can_open(request: Request) -> bool:
    truth = request.truth
    if not is_path(truth):
        return truth is not None and _is_in_memory(truth)
    if not str(truth).lower().endswith(".npy") or "*" in str(truth) or is_url(truth):
        return False
    # A file of many tiles, or of one label an image, and not of one map.
    shape = load_npy(str(truth)).shape
    is_stack = len(shape) == 3 and shape[0] > 1 and shape[2] > _MAX_CHANNELS
    return len(shape) in (1, 4) or is_stack


def open_scenes(request: Request) -> list[Any]:
    if request.pred is None:
        raise InputError("Give the predictions too, as 'pred'.")
    if request.layers is not None and not isinstance(request.layers, Mapping):
        raise InputError("'layers' must map each layer's name to its array.")
    truth, config = load_array(request.truth), request.load_config()
    models = _split_models(request.pred, truth)
    if getattr(truth, "ndim", 0) == 1 or (_is_array(truth) and truth.shape[1:] == (1,)):
        request.reject_roles(
            ("clouds", "prob", "confidence"), "one label an image; give scores as 'pred'"
        )
        return [
            PredictionTable.from_arrays(model, truth, pred, request, config)
            for model, pred in models.items()
        ]
    tiling = Tiling(truth, next(iter(models.values())))
    shared = {"image": request.image, "clouds": request.clouds}
    shared |= {f"layer:{name}": array for name, array in (request.layers or {}).items()}
    layers = {"truth": tiling.bases}
    layers |= {role: tiling.split(v, role.removeprefix("layer:")) for role, v in shared.items()}
    scene_sets = []
    for model, pred in models.items():
        layers["pred"] = tiling.split(pred, f"pred of '{model}'")
        for role in ("prob", "confidence"):
            layers[role] = tiling.split(_select_model(request, role, model, models, truth), role)
        scenes = {
            name: RasterScene(
                name, {role: (rasters[name],) for role, rasters in layers.items() if rasters}
            )
            for name in tiling.bases
        }
        scene_sets.append(SceneSet(model, scenes, config))
    return scene_sets


class Tiling:
    """How the truth divides into tiles; `split` divides any other input in the same way."""

    def __init__(self, truth: Any, pred: Any = None) -> None:
        self._truth, self._is_stacked, self._is_batched = truth, True, False
        if isinstance(truth, Mapping | list | tuple):
            items = list(map(load_array, truth.values() if isinstance(truth, Mapping) else truth))
            others = list(pred.values()) if isinstance(pred, Mapping) else pred
            is_pred_flat = isinstance(others, list | tuple) and others and np.ndim(others[0]) == 2
            self._is_batched = not is_pred_flat and any(map(_is_batch, items))
            if isinstance(truth, Mapping):
                self._tiles = self._flatten(truth)
            else:
                items = [tile for batch in items for tile in batch] if self._is_batched else items
                self._tiles = {f"tile_{index:04}": tile for index, tile in enumerate(items)}
        elif truth.ndim == 2 or (truth.ndim == 3 and len(truth) > 1 and not _is_batch(truth)):
            self._tiles, self._is_stacked = {"tile": truth}, False
        elif truth.ndim in (3, 4):
            index = truth.indexes.get(truth.dims[0]) if hasattr(truth, "dims") else None
            is_named = (
                index is not None and index.is_unique and all(isinstance(n, str) for n in index)
            )
            names: Any = (
                index if is_named else [f"tile_{number:04}" for number in range(len(truth))]
            )
            self._tiles = dict(zip(names, truth, strict=True))
        else:
            raise InputError(
                f"truth has shape {truth.shape}, not (height, width), (tiles, height, width) "
                "or (images,)."
            )
        if not self._tiles:
            raise InputError("truth holds no tiles.")
        self._tiles = {name: _put_spatial_last(tile) for name, tile in self._tiles.items()}
        self.bases = {name: to_raster(tile, "truth") for name, tile in self._tiles.items()}

    def split(self, value: Any, title: str) -> dict[str, Raster]:
        """Return a raster for each tile; none if `value` is None."""
        if value is None:
            return {}
        value = load_array(value)
        if isinstance(value, Mapping):
            parts = self._flatten(value)
            for name in sorted(parts.keys() ^ self._tiles.keys()):
                raise InputError(f"Only one of truth and {title} has the tile {name!r}.")
        else:
            parts = dict(zip(self._tiles, self._unstack(value, title), strict=True))
        return {
            name: to_raster(
                _align_coordinates(part, self._tiles[name], title), title, self.bases[name].shape
            )
            for name, part in parts.items()
        }

    def _flatten(self, arrays: Mapping[Any, Any]) -> dict[str, Any]:
        if not self._is_batched:
            return {str(name): load_array(array) for name, array in arrays.items()}
        return {f"{k}_{i}": tile for k, v in arrays.items() for i, tile in enumerate(load_array(v))}

    def _unstack(self, value: Any, title: str) -> Any:
        if isinstance(value, list | tuple):
            value = list(map(load_array, value))
            value = [tile for batch in value for tile in batch] if self._is_batched else value
        elif self._is_stacked and getattr(self._truth, "dims", [None])[0] in getattr(
            value, "dims", ()
        ):
            value = _align_coordinates(value, self._truth, title).transpose(
                self._truth.dims[0], ...
            )
        count = len(value) if getattr(value, "ndim", 1) else 0
        if not self._is_stacked or (len(self._tiles) == 1 and _is_array(value) and count != 1):
            return [value]
        if count != len(self._tiles):
            raise InputError(
                f"{title} has {count} tiles along its first axis, but truth has {len(self._tiles)}."
            )
        return value


def load_array(value: Any) -> Any:
    """Convert a path, a tensor or nested lists to an array. Collections and xarray pass through."""
    if is_path(value):
        return load_npy(str(value))
    is_nested_list = isinstance(value, list | tuple) and value and _count_dimensions(value[0]) < 2
    if not is_nested_list and (isinstance(value, Mapping | list | tuple) or hasattr(value, "dims")):
        return value
    try:
        return to_numpy(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"An input cannot be read as an array ({error}).") from error


def to_raster(array: Any, title: str, expected_shape: tuple[int, ...] | None = None) -> Raster:
    """The array is copied, so that changing it later cannot contradict an earlier result."""
    if hasattr(array, "dims") and expected_shape in (None, array.shape[-2:]) and array.ndim >= 2:
        return DataArrayRaster(array.copy(), title)
    array = np.asanyarray(array)
    is_read_only_file = isinstance(array, np.memmap) and not array.flags.writeable
    return ArrayRaster(array if is_read_only_file else array.copy(), title, expected_shape)


def _count_dimensions(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + (_count_dimensions(value[0]) if value else 0)
    return value.ndim if hasattr(value, "ndim") else np.ndim(value)


def _is_array(value: Any) -> bool:
    return hasattr(value, "ndim")


def _is_batch(labels: Any) -> bool:
    """Return whether the first axis counts images, and not classes, rows or channels."""
    if getattr(labels, "ndim", 0) != 3:
        return getattr(labels, "ndim", 0) > 3
    count, height, width = labels.shape
    if count == 1 or width == 1 or (width <= _MAX_CHANNELS and min(count, height) > 8):
        return False
    if labels.dtype.kind not in "biuf" or min(height, width) < 8 or np.max(labels[0]) > 1:
        return True
    values = np.asarray(labels)
    # One-hot classes. One row settles it for most stacks, without reading the rest.
    return not any(
        all(np.all(v.sum(axis) == 1) for v in (values[:, :1], values)) for axis in (0, 2)
    )


def _is_in_memory(value: Any) -> bool:
    # A list of plain words holds class names.
    is_list = isinstance(value, list | tuple) and len(value) > 0
    is_path_list = is_list and all(is_path(item) and {".", "/"} & set(str(item)) for item in value)
    return not (is_path(value) or is_path_list)


def _split_models(value: Any, truth: Any) -> dict[str, Any]:
    if not _is_in_memory(value):
        value = parse_named_paths(value, "model")
    if not isinstance(value, Mapping) or (
        isinstance(truth, Mapping) and value.keys() & truth.keys()
    ):
        return {"model": load_array(value)}
    if not value:
        raise InputError("'pred' names no model.")
    return {str(model): load_array(array) for model, array in value.items()}


def _select_model(
    request: Request, role: str, model: str, models: Mapping[str, Any], truth: Any
) -> Any:
    if getattr(request, role) is None:
        return None
    arrays = _split_models(getattr(request, role), truth)
    if len(arrays) == len(models) == 1:
        return next(iter(arrays.values()))
    if not arrays.keys() <= models.keys():
        raise InputError(f"With several models, '{role}' must map their names to arrays.")
    return arrays.get(model)


def _put_spatial_last(tile: Any) -> Any:
    if not hasattr(tile, "dims") or tile.ndim != 3:
        return tile
    spatial = find_spatial_dimensions(tile)
    if len(spatial) == 2:
        return tile.transpose(..., *(dimension for dimension in tile.dims if dimension in spatial))
    return tile.transpose(tile.dims[2], ...) if tile.shape[2] < tile.shape[0] else tile


def _align_coordinates(array: Any, truth: Any, title: str) -> Any:
    """Put a DataArray's dimensions and coordinates in the order of the truth's."""
    if not hasattr(array, "dims"):
        return array
    if not hasattr(truth, "dims"):
        spatial = find_spatial_dimensions(array)
        in_order = [dimension for dimension in array.dims if dimension in spatial]
        return array.transpose(..., *in_order) if len(spatial) == 2 else array
    names = find_spatial_dimensions(array), find_spatial_dimensions(truth)
    if len(names[0]) == len(names[1]) == 2:
        array = array.rename({old: new for old, new in zip(*names, strict=True) if old != new})
    dimensions = [d for d in truth.dims if d in array.dims and d not in ("band", "class")]
    if not set(truth.dims[-2:]) <= set(dimensions):
        if any(dimension in array.indexes for dimension in array.dims[-2:]) and truth.indexes:
            raise InputError(
                f"{title} has the dimensions {array.dims}, but truth has {truth.dims}. "
                "Give them the same names, so that their coordinates can be matched."
            )
        return array
    for dimension in dimensions:
        index, expected = array.indexes.get(dimension), truth.indexes.get(dimension)
        if index is not None and expected is not None and not index.equals(expected):
            is_float = index.dtype.kind == expected.dtype.kind == "f" and len(expected) > 1
            tolerance = np.abs(np.diff(expected)).min() / 100 if is_float else None
            try:
                method = "nearest" if is_float else None
                array = array.sel({dimension: expected.values}, method, tolerance)
            except KeyError, ValueError:
                raise InputError(
                    f"{title} and truth have different '{dimension}' coordinates. Put them on one "
                    "grid first, or open the GeoTIFFs themselves."
                ) from None
    return array.transpose(..., *truth.dims[-2:])
