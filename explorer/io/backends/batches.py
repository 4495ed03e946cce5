"""Generators of batches. They are consumed once, into a temporary file that is read by tile."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from explorer.core.errors import InputError, WriteError, format_unknown_name
from explorer.core.files import get_cache_root
from explorer.core.scene import Layers, Raster, Scene, Window
from explorer.core.schema import Footprint
from explorer.io.backends.base import LazyLayers, SceneSet
from explorer.io.config.loading import ARGUMENTS
from explorer.io.config.options import ROLES
from explorer.io.formats.batch import BatchSplitter
from explorer.io.formats.georeferencing import create_grid
from explorer.io.formats.ndarray import ArrayRaster
from explorer.io.request import Request

_OPTION_KEYS = ("layers", "tile_names", "crs", "transforms", "channel_axis")
_BATCH_KEYS = ("truth", "pred", "scores", "image", "clouds", *_OPTION_KEYS)
_DEFAULT_MODEL = "model"


class _Record(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class _StoredTile(NamedTuple):
    records: dict[str, _Record]
    grid: Footprint | None
    is_rgb: bool


class BatchStore:
    """The tiles of `batches`. The file is deleted even if the process is killed."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self.tiles: dict[str, _StoredTile] = {}
        self._create_file()
        splitter, batch_index = BatchSplitter(), 0
        for batch in batches:  # `enumerate` would keep a reference to the previous batch
            try:
                self._append_batch(batch, splitter)
            except InputError as error:
                raise InputError(f"Batch {batch_index}: {error}") from error
            except OSError as error:
                raise _create_write_error(error) from error
            batch_index += 1  # noqa: SIM113
            del batch
        if not self.tiles:
            raise InputError("The generator yielded no tiles. Was it already consumed?")

    def __getstate__(self) -> tuple[dict[str, _StoredTile], bytes]:
        with self._lock:
            self._file.seek(0)
            return self.tiles, self._file.read()

    def __setstate__(self, state: tuple[dict[str, _StoredTile], bytes]) -> None:
        self.tiles, content = state
        self._create_file()
        self._file.write(content)

    def _create_file(self) -> None:
        self._lock = Lock()
        directory = get_cache_root()  # the default temporary directory may be in memory
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        except OSError as error:
            raise _create_write_error(error) from error
        weakref.finalize(self, self._file.close)

    def read_array(self, record: _Record) -> np.ndarray:
        array = np.empty(record.shape, record.dtype)
        with self._lock:
            self._file.seek(record.offset)
            self._file.readinto(array.data)
        return array

    def _append_batch(self, batch: Any, splitter: BatchSplitter) -> None:
        inputs, options = _parse_batch(batch)
        for tile in splitter.split(inputs, **options):
            shape, records = tile.arrays["truth"].shape, {}
            grid = create_grid(tile.crs, tile.transform, shape, "'crs'") if tile.transform else None
            for name, array in tile.arrays.items():
                records[name] = _Record(self._file.seek(0, os.SEEK_END), array.shape, array.dtype)
                self._file.write(np.ascontiguousarray(array).data)
            self.tiles[tile.name] = _StoredTile(records, grid, tile.is_rgb)
            splitter.commit(tile)
        self._file.flush()


@dataclass(frozen=True)
class _BatchScene(Scene):
    name: str
    store: BatchStore
    roles: dict[str, str]
    """The name of each role's record."""

    def open_layers(self) -> Layers:
        tile = self.store.tiles[self.name]

        def open_role(role: str) -> list[Raster]:
            array = self.store.read_array(tile.records[self.roles[role]])
            raster = ArrayRaster(array, f"{role} of {self.name!r}", array.shape[-2:])
            raster.grid, raster.is_rgb = tile.grid, tile.is_rgb and role == "image"
            return [raster]

        return LazyLayers(self.roles, open_role)

    def read_grid(self) -> Footprint | None:
        return self.store.tiles[self.name].grid

    def get_signature(self, window: Window | None, sign_file: Callable[[str], str]) -> str:
        return "memory"


def store_batches(request: Request) -> Request:
    """Return `request` with its generators consumed, so that it can be opened more than once."""
    data = request.data
    is_batched = isinstance(data, Iterator) or isinstance(request.truth, Iterator)
    if isinstance(data, list) and data and isinstance(data[0], Mapping | tuple):
        items = data[0].values() if isinstance(data[0], Mapping) else data[0]
        is_batched = any(getattr(item, "ndim", 0) > 2 for item in items)
    if not is_batched:
        return request
    request.reject_roles(("confidence",) if data is None else ROLES, "batches")
    store = BatchStore(_zip_roles(request) if data is None else data)
    return request.replace(**dict.fromkeys(ROLES), data=store)


def can_open(request: Request) -> bool:
    return isinstance(request.data, BatchStore)


def open_scenes(request: Request) -> list[SceneSet]:
    config, store = request.load_config(), request.data
    assert isinstance(store, BatchStore)
    names = next(iter(store.tiles.values())).records
    shared = {name: name for name in names if not name.startswith(("pred:", "scores:"))}
    scene_sets = []
    for model in dict.fromkeys(name.partition(":")[2] for name in names if name not in shared):
        pred, scores, model_config = f"pred:{model}", f"scores:{model}", config
        roles = {"pred": pred, "prob": scores} if pred in names else {"pred": scores}
        if pred not in names:
            origins = config.origins | {"pred_type": ARGUMENTS}
            model_config = replace(config, pred_type="scores", origins=origins)
        roles = shared | {role: name for role, name in roles.items() if name in names}
        scenes = {name: _BatchScene(name, store, roles) for name in store.tiles}
        scene_sets.append(SceneSet(model, scenes, model_config, has_separate_predictions=True))
    return scene_sets


def _parse_batch(batch: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arrays by name, and the other arguments of `BatchSplitter.split`."""
    if isinstance(batch, tuple | list) and len(batch) == 2:
        batch = {"truth": batch[0], "pred": batch[1]}
    if not isinstance(batch, Mapping):
        raise InputError(
            "expected a (truth, pred) pair, or a dict with the keywords of TileWriter.write_batch, "
            f"but got {type(batch).__name__}."
        )
    for key in batch.keys() - _BATCH_KEYS:
        raise InputError(format_unknown_name("key", key, _BATCH_KEYS))
    inputs = {key: batch.get(key) for key in ("truth", "image", "clouds")}
    predictions = {
        f"{key}:{model}": values
        for key in ("pred", "scores")
        for model, values in _split_models(batch.get(key)).items()
        if values is not None
    }
    if inputs["truth"] is None or not predictions:
        raise InputError("expected 'truth', and 'pred' or 'scores'.")
    return inputs | predictions, {key: batch.get(key) for key in _OPTION_KEYS}


def _split_models(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {_DEFAULT_MODEL: value}


def _zip_roles(request: Request) -> Iterator[dict[str, Any]]:
    """Yield batches from one iterable for each role, model and layer, advanced in lockstep."""
    if not isinstance(request.layers, Mapping | None):
        raise InputError("'layers' must map each layer's name to its batches.")
    groups: dict[str, Mapping[Any, Any]] = {
        key: {None: getattr(request, key)} for key in ("truth", "image", "clouds")
    }
    groups |= {"pred": _split_models(request.pred), "scores": _split_models(request.prob)}
    iterables = {
        (key, name): batches
        for key, group in (groups | {"layers": request.layers or {}}).items()
        for name, batches in group.items()
        if batches is not None
    }
    for (key, _), batches in iterables.items():
        if isinstance(batches, str) or not isinstance(batches, Iterable):
            raise InputError(f"'truth' is a generator, so '{key}' must also yield batches.")
    for items in zip_longest(*iterables.values()):
        batch: dict[str, Any] = {}
        for (key, name), item in zip(iterables, items, strict=True):
            if item is None:
                raise InputError(f"'{key}' yields fewer batches than the other inputs.")
            batch[key] = item if name is None else batch.get(key, {}) | {name: item}
        yield batch


def _create_write_error(error: OSError) -> WriteError:
    return WriteError(
        f"{get_cache_root()}: the batches cannot be stored ({error.strerror or error}). Free some "
        "disk space, or set LCEXPLORE_CACHE to another directory."
    )
