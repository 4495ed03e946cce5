"""Zarr stores of format 2 and 3, with the conventions by which xarray writes them.

Importing zarr and xarray takes about as long as counting 100 million pixels, so the metadata and
plainly compressed local chunks are read here. zarr reads every other encoding, and remote chunks.
"""

import base64
import json
import math
import struct
from functools import cached_property
from typing import Any

import numpy as np

from explorer.core.errors import InputError, import_optional_dependency
from explorer.io.cubes.stores import LocalStore
from explorer.io.cubes.variable import (
    Cube,
    Region,
    Variable,
    compute_chunk_edges,
    get_shape,
    iter_chunk_indices,
)

_PLAIN_COMPRESSORS = ("zstd", "blosc", "gzip", "zlib", "lz4")
_MAX_CHUNKS_PER_AXIS = 1 << 20
_REMOTE_THREAD_COUNT = 8

type Metadata = dict[str, Any]
"""A node's zarr.json; in format 2 its .zarray, if any, with its .zattrs as "attributes"."""


class ZarrVariable(Variable):
    def __init__(self, store: LocalStore, path: str, metadata: Metadata) -> None:
        self._store, self._prefix, self._metadata = store, f"{path}/" * bool(path), metadata
        self._format, shape = metadata["zarr_format"], metadata["shape"]
        origin = f"{store.origin}#{path}".rstrip("#")
        attributes = dict(metadata.get("attributes") or {})
        names = metadata.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS")
        dimensions = [name or f"dim_{i}" for i, name in enumerate(names or [None] * len(shape))]
        if self._format == 2:
            self._parse_format_2(attributes)
        else:
            self._parse_format_3(attributes)
        if any(n > _MAX_CHUNKS_PER_AXIS * c for n, c in zip(shape, self._chunk_shape, strict=True)):
            raise InputError(f"{origin}: has more than {_MAX_CHUNKS_PER_AXIS:,} chunks on an axis.")
        self._object_edges = compute_chunk_edges(shape, self._object_shape)
        edges = compute_chunk_edges(shape, self._chunk_shape)
        dtype = self._stored_dtype.newbyteorder("=")
        super().__init__(origin, dimensions, shape, dtype, attributes, edges)
        self.thread_count = _REMOTE_THREAD_COUNT if store.is_remote else 1

    def _parse_format_2(self, attributes: dict[str, Any]) -> None:
        metadata = self._metadata
        self._stored_dtype = _parse_dtype(metadata["dtype"])
        self._object_shape = self._chunk_shape = metadata["chunks"]
        self._key_parts, self._separator = list[str](), metadata.get("dimension_separator") or "."
        self._compressors = [metadata["compressor"]["id"]] if metadata.get("compressor") else []
        self._is_plain = metadata["order"] == "C" and not metadata.get("filters")
        # Format 2 has one fill value, which xarray and GDAL take as nodata. But 0 is zarr's
        # default, so it means nothing in an array that lacks their dimension names.
        is_default = metadata["fill_value"] == 0 and "_ARRAY_DIMENSIONS" not in attributes
        if (
            metadata["fill_value"] is not None
            and self._stored_dtype.kind in "iuf"
            and not is_default
        ):
            attributes["_FillValue"] = float(metadata["fill_value"])

    def _parse_format_3(self, attributes: dict[str, Any]) -> None:
        metadata = self._metadata
        serializer, *compressors = map(_parse_extension, metadata["codecs"])
        byte_order: Any = ">" if serializer[1].get("endian") == "big" else "<"
        self._stored_dtype = _parse_dtype(metadata["data_type"]).newbyteorder(byte_order)
        self._object_shape = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        self._chunk_shape = serializer[1].get("chunk_shape", self._object_shape)  # within a shard
        name, configuration = _parse_extension(metadata["chunk_key_encoding"])
        self._key_parts = ["c"] * (name == "default")
        self._separator = configuration.get("separator", "/" if name == "default" else ".")
        self._compressors = [name for name, _ in compressors]
        self._is_plain = serializer[0] == "bytes" and not metadata.get("storage_transformers")
        if isinstance(text := attributes.get("_FillValue"), str) and self._stored_dtype.kind == "f":
            is_word = text.lower().lstrip("-") in ("nan", "inf", "infinity")
            value = float(text) if is_word else struct.unpack("<d", base64.b64decode(text))[0]
            attributes["_FillValue"] = value

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_array"}

    @cached_property
    def is_persistent(self) -> bool:  # type: ignore[override]
        return self._store.has_signatures(self._prefix)

    @cached_property
    def _array(self) -> Any:
        return self._store.open_array(self._prefix, self._format)

    def get_signature(self, region: Region) -> str:
        keys = [".zarray" if self._format == 2 else "zarr.json", *self._list_keys(region)]
        return ",".join(self._store.get_signature(self._prefix, key) for key in keys)

    def load(self, region: Region) -> np.ndarray:
        try:
            return self._load(region)
        except InputError:
            raise
        except Exception as error:  # codecs share no exception class
            raise InputError(f"{self.origin}: has a damaged chunk ({error}).") from error

    def _load(self, region: Region) -> np.ndarray:
        keys, fill_value = self._list_keys(region), self._metadata["fill_value"] or 0
        is_direct = (
            self._is_plain
            and not self._store.is_remote
            and self.dtype.kind in "biuf"
            and not str(fill_value).startswith("0x")
            and len(self._compressors) <= 1
            and set(self._compressors) <= set(_PLAIN_COMPRESSORS)
            and len(keys) == 1
        )
        if not is_direct:
            return np.asarray(self._array[region])
        if (content := self._store.read_bytes(self._prefix + keys[0])) is None:
            # Writers omit a chunk that holds only the fill value.
            return np.broadcast_to(np.array(fill_value).astype(self.dtype), get_shape(region))
        self._check_size(math.prod(self._chunk_shape), "has chunks of")
        for name in self._compressors:
            codec = import_optional_dependency("numcodecs", "geo").get_codec({"id": name})
            content = codec.decode(content)
        values = np.frombuffer(content, self._stored_dtype).reshape(self._chunk_shape)
        return values[tuple(map(slice, get_shape(region)))]

    def _list_keys(self, region: Region) -> list[str]:
        return [
            self._separator.join([*self._key_parts, *map(str, index)]) or "0"
            for index in iter_chunk_indices(self._object_edges, region)
        ]


def open_zarr(store: LocalStore, group: str) -> Cube:
    try:
        prefix = f"{group}/" * bool(group)
        root, members = _read_hierarchy(store, prefix)
        if "shape" in root:
            return Cube(store.origin, {"": ZarrVariable(store, group, root)}, {})
        variables = {
            name: ZarrVariable(store, prefix + name, metadata)
            for name, metadata in sorted(members.items())
            if "shape" in metadata and "/" not in name
        }
        return Cube(store.origin, variables, root.get("attributes") or {})
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, struct.error) as error:
        problem = f"{type(error).__name__}: {error}"
        raise InputError(f"{store.origin}: has invalid Zarr metadata ({problem}).") from error


def _read_hierarchy(store: LocalStore, prefix: str) -> tuple[Metadata, dict[str, Metadata]]:
    """Consolidated metadata may be outdated, so a local store is always listed."""
    if store.is_remote and (consolidated := _read_consolidated(store, prefix)):
        return consolidated
    if (root := _read_node(store, prefix)) is None:
        path = f"{store.origin}/{prefix}".rstrip("/")
        raise InputError(f"{path}: no such Zarr store; it has no zarr.json or .zgroup.")
    names = [] if "shape" in root else store.list_directories(prefix)
    return root, {name: _read_node(store, f"{prefix}{name}/") or {} for name in names}


def _read_consolidated(
    store: LocalStore, prefix: str
) -> tuple[Metadata, dict[str, Metadata]] | None:
    nodes: dict[str, Metadata] = {}
    try:
        root, error = _read_json(store, "zarr.json"), None
    except InputError as caught:  # without permission to list, S3 answers 403 for an absent key
        root, error = None, caught
    if root and root.get("consolidated_metadata"):
        nodes = {"": root, **root["consolidated_metadata"]["metadata"]}
    elif not root and (document := _read_json(store, ".zmetadata")):
        for key, content in document["metadata"].items():
            path, _, name = key.rpartition("/")
            nodes.setdefault(path, {}).update(
                {"attributes": content} if name == ".zattrs" else content
            )
    elif error:
        raise error
    if prefix.rstrip("/") not in nodes:
        return None
    members = {p.removeprefix(prefix): node for p, node in nodes.items() if p.startswith(prefix)}
    return nodes[prefix.rstrip("/")], members


def _read_node(store: LocalStore, prefix: str) -> Metadata | None:
    if metadata := _read_json(store, f"{prefix}zarr.json"):
        return metadata
    metadata = _read_json(store, f"{prefix}.zarray") or _read_json(store, f"{prefix}.zgroup")
    return metadata and metadata | {"attributes": _read_json(store, f"{prefix}.zattrs")}


def _read_json(store: LocalStore, key: str) -> Metadata | None:
    return None if (content := store.read_bytes(key)) is None else dict(json.loads(content))


def _parse_extension(value: Any) -> tuple[str, dict[str, Any]]:
    """The specification allows a bare name in place of an object without configuration."""
    return (
        (value, {}) if isinstance(value, str) else (value["name"], value.get("configuration", {}))
    )


def _parse_dtype(value: Any) -> np.dtype:
    """Return `object` for anything but numbers; zarr decodes such a coordinate itself."""
    try:
        dtype = np.dtype(value if isinstance(value, str) else object)
    except TypeError:
        return np.dtype(object)
    return dtype if dtype.kind in "biuf" else np.dtype(object)
