"""Splits a batch of a validation loop into tiles, and checks it against the earlier batches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import is_ignored_filename
from explorer.io.formats.georeferencing import parse_transform, to_crs_text
from explorer.io.formats.ndarray import ArrayRaster
from explorer.io.formats.tensors import to_numpy
from explorer.io.names import to_identifier

_MAX_NAME_BYTES = 250


@dataclass(frozen=True)
class BatchTile:
    """One image of a batch. Its arrays may share memory with the caller's tensors."""

    name: str
    arrays: dict[str, np.ndarray]
    """By input name: (H, W) for `truth`, and otherwise (planes, dates, H, W). Masks are NaN."""
    is_rgb: bool
    crs: str
    transform: tuple[float, ...] | None


class BatchSplitter:
    """Keeps the tile names and the inputs of one loop."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._plane_counts: dict[str, tuple[int, ...]] | None = None

    def split(
        self,
        inputs: Mapping[str, Any],
        layers: Mapping[str, Any] | None = None,
        tile_names: Any = None,
        crs: Any = None,
        transforms: Any = None,
        channel_axis: int | None = None,
    ) -> list[BatchTile]:
        """Return the tiles of `inputs`, which maps names to batches or None. Then call `commit`."""
        if channel_axis not in (None, 1, -1):
            raise InputError(f"'channel_axis' must be 1 or -1, not {channel_axis!r}.")
        if crs is not None and transforms is None:
            raise InputError("'crs' needs 'transforms': one affine transform for each tile.")
        truth = _squeeze_truth(convert_input(inputs["truth"], "truth"))
        tile_count, shape = len(truth), truth.shape[1:]
        batches = {
            name: _check_length(convert_input(value, name), tile_count, name)
            for name, value in {**inputs, **_name_layers(layers)}.items()
            if value is not None and name != "truth"
        }
        names = self._get_names(tile_names, tile_count)
        is_per_tile = isinstance(crs, list | tuple) or getattr(crs, "ndim", 0) > 0
        systems = _to_list(crs, "crs") if is_per_tile else [crs] * tile_count
        _check_length(systems, tile_count, "crs")
        if transforms is not None:
            transforms = _check_length(
                convert_input(transforms, "transforms"), tile_count, "transforms"
            )
        tiles = []
        for index, name in enumerate(names):
            arrays, is_rgb = {"truth": truth[index]}, False
            for key, batch in batches.items():
                raster = _open_planes(batch[index], key, shape, channel_axis)
                arrays[key], is_rgb = raster.array, is_rgb or (key == "image" and raster.is_rgb)
            transform = None
            if transforms is not None:
                transform = parse_transform(transforms[index], f"'transforms' of {name!r}")
            crs_text = to_crs_text(systems[index], "'crs'")
            tiles.append(BatchTile(name, arrays, is_rgb, crs_text, transform))
        if tiles and self._plane_counts not in (None, counts := _count_planes(tiles[0])):
            raise InputError(
                f"Every batch must have the same inputs, but this one has {_format_inputs(counts)} "
                f"and the first had {_format_inputs(self._plane_counts or {})}."
            )
        return tiles

    def commit(self, tile: BatchTile) -> None:
        """Record that `tile` is stored."""
        self._names.add(tile.name.casefold())
        self._plane_counts = self._plane_counts or _count_planes(tile)

    def _get_names(self, tile_names: Any, tile_count: int) -> list[str]:
        start = len(self._names)
        names = [f"tile_{index:04}" for index in range(start, start + tile_count)]
        if tile_names is not None:
            items = _check_length(_to_list(tile_names, "tile_names"), tile_count, "tile_names")
            names = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in items]
        batch_names = set()
        for name in names:
            check_tile_name(name)
            # Some file systems ignore letter case, so one tile would replace the other.
            if (key := name.casefold()) in self._names or key in batch_names:
                raise InputError(f"Two tiles are named {name!r}. 'tile_names' must be unique.")
            batch_names.add(key)
        return names


def check_tile_name(name: str) -> None:
    is_too_long = len(name.encode(errors="replace")) > _MAX_NAME_BYTES
    if not name or is_ignored_filename(name) or {*"/\\\0"} & {*name} or is_too_long:
        raise InputError(f"{name!r} cannot name a tile: it must be a plain, visible file name.")


def convert_input(value: Any, name: str) -> np.ndarray:
    """Return the array or tensor `value` as numbers in a NumPy array, with NaN where masked."""
    if hasattr(value, "coords"):
        raise InputError(
            f"'{name}' is a DataArray, but a batch is matched by position. Pass its `values`."
        )
    try:
        array = to_numpy(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"'{name}' cannot be read as an array ({error}).") from error
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise InputError(f"'{name}' must be an array of numbers, not {value!r:.60}.")
    if np.ma.isMaskedArray(array):
        return np.ma.filled(array.astype(np.result_type(array.dtype, np.float16)), np.nan)
    return np.asarray(array)


def _to_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise InputError(f"'{name}' must have one item for each tile, not {values!r:.60}.")
    items = to_numpy(values).ravel().tolist() if hasattr(values, "shape") else values
    return [to_numpy(item).item() if hasattr(item, "shape") else item for item in items]


def _check_length(values: Any, tile_count: int, name: str) -> Any:
    if len(values) != tile_count:
        raise InputError(
            f"'{name}' has {len(values)} items along its first axis, but 'truth' has "
            f"{tile_count} tiles."
        )
    return values


def _squeeze_truth(truth: np.ndarray) -> np.ndarray:
    if truth.ndim == 4 and 1 in (truth.shape[1], truth.shape[3]):
        truth = truth[:, 0] if truth.shape[1] == 1 else truth[..., 0]
    if truth.ndim != 3 or 0 in truth.shape[1:]:
        raise InputError(
            f"'truth' has shape {truth.shape}, but a batch of codes is (tiles, height, width)."
        )
    return truth


def _name_layers(layers: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(layers, Mapping | None):
        raise InputError("'layers' must map each layer's name to its array.")
    named = {f"layer:{to_identifier(str(k), 'layer')}": v for k, v in (layers or {}).items()}
    if layers and len(named) < len(layers):
        raise InputError(f"Two of the 'layers' {list(layers)} have the same identifier.")
    return named


def _open_planes(
    values: np.ndarray, name: str, shape: tuple[int, ...], channel_axis: int | None
) -> ArrayRaster:
    stored_shape = values.shape
    if values.ndim == 3 and stored_shape[1:] == stored_shape[:2] == shape != (1, 1):
        if channel_axis is None:
            raise InputError(
                f"'{name}': in a tile of shape {stored_shape}, the first axis and the last could "
                "both be the classes or bands. Give channel_axis=1 or channel_axis=-1."
            )
        values = (values if channel_axis == 1 else np.moveaxis(values, 2, 0))[:, None]
    raster = ArrayRaster(values, f"A tile of '{name}'", shape)
    if raster.shape != shape or (name.startswith("layer:") and raster.count > 1):
        raise InputError(f"A tile of '{name}' has shape {stored_shape}, but 'truth' has {shape}.")
    return raster


def _count_planes(tile: BatchTile) -> dict[str, tuple[int, ...]]:
    counts = {name: array.shape[:-2] for name, array in tile.arrays.items()}
    return counts | ({"transforms": ()} if tile.transform else {})


def _format_inputs(plane_counts: Mapping[str, tuple[int, ...]]) -> str:
    return ", ".join(
        name + f" ({' × '.join(map(str, counts))} planes)" * (max(counts, default=1) > 1)
        for name, counts in plane_counts.items()
    )
