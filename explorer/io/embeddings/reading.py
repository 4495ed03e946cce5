"""Reads embeddings from arrays, tables, .npy and .npz files, with the names that they carry."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import compute_digest, get_file_signature
from explorer.core.limits import MAX_ARRAY_BYTES
from explorer.io.formats.ndarray import find_spatial_dimensions, load_npy
from explorer.io.formats.npz import Archive, list_members
from explorer.io.formats.rasters import TABLE_SUFFIXES
from explorer.io.storage import Storage, get_storage, is_path
from explorer.io.urls import is_url

_NAME_KEYS = ("names", "name", "tiles", "tile", "paths", "path", "ids")
_EXPECTED_COLUMNS = "'tile' or 'path', and one for each dimension"
_MAX_WATCHED_FILE_COUNT = 64


@dataclass
class StoredVectors:
    """An array of vectors for each of `names`, or one array if there are no names."""

    origin: str
    arrays: Any
    """An array, or a sequence of arrays with `shapes`."""
    names: list[str] | None = None
    shapes: list[tuple[int, ...]] | None = None
    is_channels_last: bool = False
    """Whether named dimensions have settled the order of the axes."""
    signature: str = ""
    watched_files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _LazyArrays:
    read_array: Callable[[str], np.ndarray]
    keys: Sequence[str]

    def __getitem__(self, index: int) -> np.ndarray:
        return self.read_array(self.keys[index])


def read_vectors(value: Any) -> StoredVectors:
    """Read a path, or a result of `copy_vectors`."""
    if is_path(value):
        return _read_path(value)
    stored, digest = _convert_value(value), hashlib.blake2b()
    for array in stored.arrays if stored.shapes else [stored.arrays]:
        _check_dtype(array, stored.origin)
        digest.update(repr((array.shape, array.dtype)).encode())
        for part in array if array.ndim > 2 else [array]:
            digest.update(np.ascontiguousarray(part).data)
    stored.signature = digest.hexdigest()
    return stored


def _check_dtype(array: np.ndarray, origin: str) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin}: holds {array.dtype} values, not numbers.")
    return array


def _convert_value(value: Any) -> StoredVectors:
    origin = "embeddings"
    if isinstance(value, Mapping):
        if not value:
            raise InputError("embeddings is an empty dict.")
        arrays, flags = zip(*map(_put_channels_last, value.values()), strict=True)
        return StoredVectors(origin, arrays, list(value), [a.shape for a in arrays], all(flags))
    if hasattr(value, "columns"):
        from explorer.io.formats.table import convert_data_frame

        value = value.rename(columns=str)
        if not _is_header(list(value.columns)):
            if value.index.tolist() == list(range(len(value))):
                return StoredVectors(origin, value.to_numpy())
            value = value.reset_index(names="tile")
        return _convert_table(convert_data_frame(value, origin, _is_header, _EXPECTED_COLUMNS))
    array, is_channels_last = _put_channels_last(value)
    names = None
    if hasattr(value, "dims") and value.ndim in (2, 4):
        index = value.indexes.get(value.dims[0])
        if index is not None and index.tolist() != list(range(len(index))):
            names = list(map(str, index))
    return StoredVectors(origin, array, names, is_channels_last=is_channels_last)


def _put_channels_last(value: Any) -> tuple[np.ndarray, bool]:
    """Return an array, and whether `value` is a DataArray whose spatial dimensions were found."""
    spatial = find_spatial_dimensions(value) if hasattr(value, "dims") else []
    if len(spatial) != 2 or value.ndim < 3:
        return np.asarray(value), False
    *leading, channel = (name for name in value.dims if name not in spatial)
    return value.transpose(*leading, *spatial, channel).values, True


def _read_path(path: str) -> StoredVectors:
    storage, suffix = get_storage(path), path.lower()
    is_local, paths = not is_url(path), [path]
    if is_directory := is_local and storage.is_directory(path):
        names = [name for name in storage.list_directory(path)[1] if name.lower().endswith(".npy")]
        paths += [storage.join(path, name) for name in names]
    elif not storage.is_file(path):
        raise InputError(f"'embeddings' names {path}, which does not exist.")
    signature = compute_digest(str(path), list(map(storage.get_signature, paths)))
    watched = {
        name: get_file_signature(name) for name in paths[:_MAX_WATCHED_FILE_COUNT] if is_local
    }
    if is_directory and names:
        shapes = [_check_dtype(load_npy(file), file).shape for file in paths[1:]]
        arrays = _LazyArrays(load_npy, paths[1:])
        stored = StoredVectors(path, arrays, [name[: -len(".npy")] for name in names], shapes)
    elif suffix.endswith(".npy") and is_local:
        stored = StoredVectors(path, _check_dtype(load_npy(path), path))
    elif suffix.endswith(".npz"):
        stored = _read_archive(storage, path)
    elif suffix.endswith(TABLE_SUFFIXES):
        from explorer.io.formats.table import read_table

        stored = _convert_table(read_table(storage, path, _is_header, _EXPECTED_COLUMNS))
    else:
        raise InputError(
            f"{path}: expected embeddings as an .npz file, a CSV or Parquet table, a local .npy "
            "file, or a local directory of <tile>.npy files."
        )
    stored.signature, stored.watched_files = signature, watched
    return stored


def _read_archive(storage: Storage, path: str) -> StoredVectors:
    keys = list(list_members(storage, path))
    name_key = next((key for key in _NAME_KEYS if key in keys and len(keys) > 1), None)
    keys = [key for key in keys if key != name_key]
    if "embeddings" in keys or keys == ["arr_0"] or (name_key and len(keys) == 1):
        key = "embeddings" if "embeddings" in keys else keys[0]
        archive = Archive(storage, path, (key,))
        if name_key is None and len(keys) == 1:
            return StoredVectors(path, archive.read(key))
        names = name_key and archive.read_metadata(name_key, MAX_ARRAY_BYTES)
        if not isinstance(names, np.ndarray) or names.ndim != 1:
            raise InputError(
                f"{path}: expected a list of text, not pickled, in the key 'names'. Save it as "
                f"names=np.array(names, dtype=str). The keys are {', '.join(archive.keys[:12])}."
            )
        return StoredVectors(path, archive.read(key), names.astype(str).tolist())
    if name_key or not keys:
        raise InputError(
            f"{path}: has no key 'embeddings'; it holds {', '.join(keys[:12]) or 'nothing'}."
        )
    archive = Archive(storage, path, tuple(keys))
    shapes = [archive.headers[key].shape for key in keys]
    return StoredVectors(path, _LazyArrays(archive.read, keys), keys, shapes)


def _is_header(cells: list[str]) -> bool:
    from explorer.io.formats.table import find_columns

    has_names = bool(find_columns(["tile", "path"], cells))
    return has_names and sum(bool(cell.strip()) for cell in cells) > 1


def _convert_table(table: Any) -> StoredVectors:
    """Every column is a dimension, except names, labels, predictions and an unnamed index."""
    from explorer.io.formats.table import to_text
    from explorer.io.interpretation.columns import is_scalar_column

    roles = table.find_columns(["tile", "path", "truth", "pred"])
    names = to_text(table.arrow[roles.get("tile", roles.get("path"))]).to_pylist()
    rows = [row for row, name in enumerate(names) if name]
    columns = []
    for index, title in enumerate(table.arrow.column_names):
        if index in roles.values() or re.match(r"Unnamed|__|\W*$", title):
            continue
        column = table.arrow[index].take(np.array(rows, np.intp))
        parse = (
            partial(table.parse_numbers, name=title) if is_scalar_column(column) else _stack_lists
        )
        try:
            columns.append(parse(column))
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{table.origin}: '{title}' must hold lists of numbers of one length."
            ) from error
    vectors = np.column_stack(columns) if columns else np.zeros((len(rows), 0))
    return StoredVectors(table.origin, vectors, [names[row] for row in rows])


def _stack_lists(column: Any) -> np.ndarray:
    return np.stack(column.to_numpy(), dtype=np.float32)
