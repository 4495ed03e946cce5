"""The arrays of an .npz file: shapes without reading values, and values without unpickling.

`np.load` cannot read a header alone, or inflate with ISA-L. docs/performance.md measures the
gain on compressed tiles.
"""

import io
import math
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from operator import attrgetter
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from isal import isal_zlib

from explorer.core.errors import InputError
from explorer.core.limits import MAX_ARRAY_BYTES
from explorer.io.storage import Storage

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MAX_HEADER_BYTES = 1024
_MAX_METADATA_BYTES = 256 << 10
# Any, because the stubs of ISA-L declare its error as an instance.
_CORRUPTION_ERRORS: Any = (
    zipfile.BadZipFile, isal_zlib.error, struct.error, EOFError, NotImplementedError, ValueError,
    TokenError,
)  # fmt: skip


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype
    length: int

    def to_array(self, content: bytes) -> np.ndarray:
        values = np.frombuffer(content, self.dtype, math.prod(self.shape), self.length)
        return values.reshape(self.shape, order="F" if self.fortran_order else "C")


class _Member(NamedTuple):
    header_offset: int
    compress_type: int
    compress_size: int
    file_size: int
    CRC: int


class Archive:
    """`keys` lists every member; `headers` describes `requested_keys` and those with `prefixes`."""

    def __init__(
        self,
        storage: Storage,
        path: str,
        requested_keys: tuple[str, ...],
        prefixes: tuple[str, ...] = (),
    ) -> None:
        self._storage, self.path = storage, path
        self._members = list_members(storage, path)
        self.keys = list(self._members)
        requested_keys += tuple(key for key in self.keys if key.startswith(prefixes))
        with _open_archive(storage, path) as file:
            self.headers = {k: self._read_header(file, k) for k in requested_keys if k in self.keys}

    def read(self, key: str) -> np.ndarray:
        header = self.headers[key]
        with _open_archive(self._storage, self.path) as file:
            content = self._read_verified(file, key)
        return np.ascontiguousarray(header.to_array(content), dtype=header.dtype.newbyteorder("="))

    def read_metadata(self, key: str, max_bytes: int = _MAX_METADATA_BYTES) -> np.ndarray | None:
        """Return a small array, which may hold text; None if it is pickled or too large."""
        if self._members[key].file_size > max_bytes:
            return None
        with _open_archive(self._storage, self.path) as file:
            content = self._read_verified(file, key)
            header = _parse_header(content[: content.find(b"\n", 10) + 1])
            is_readable = header.dtype.itemsize and not header.dtype.hasobject
            return header.to_array(content) if is_readable else None

    def _read_verified(self, file: BinaryIO, key: str) -> bytes:
        info = self._members[key]
        content = _read_member(file, info, info.file_size)
        if isal_zlib.crc32(content) != info.CRC or len(content) != info.file_size:
            raise zipfile.BadZipFile(f"'{key}' fails its checksum")
        return content

    def _read_header(self, file: BinaryIO, key: str) -> Header:
        info = self._members[key]
        start = _read_member(file, info, min(info.file_size, _MAX_HEADER_BYTES))
        header = _parse_header(start[: start.find(b"\n", 10) + 1])
        byte_count = math.prod(header.shape) * header.dtype.itemsize
        if header.dtype.hasobject:
            raise InputError(
                f"{self.path}: '{key}' holds pickled objects, which are never loaded. "
                "Save it as an array of numbers."
            )
        if header.dtype.kind not in "biuf":
            raise InputError(f"{self.path}: '{key}' holds {header.dtype} values, not numbers.")
        if byte_count > MAX_ARRAY_BYTES:
            raise InputError(
                f"{self.path}: '{key}' of shape {header.shape} unpacks to more than the limit of "
                f"{MAX_ARRAY_BYTES >> 30} GiB. Cut the scene into smaller tiles."
            )
        if header.length + byte_count != info.file_size:
            raise zipfile.BadZipFile(f"'{key}' is not as long as its header says")
        return header


def list_members(storage: Storage, path: str) -> dict[str, _Member]:
    return _list_members(storage, path, storage.get_signature(path))


@lru_cache(maxsize=8192)  # each tile is listed on opening, and again when it is indexed
def _list_members(storage: Storage, path: str, _signature: str) -> dict[str, _Member]:
    get_fields = attrgetter(*_Member._fields)
    with _open_archive(storage, path) as file, zipfile.ZipFile(file) as archive:
        return {i.filename.removesuffix(".npy"): _Member(*get_fields(i)) for i in archive.filelist}


@contextmanager
def _open_archive(storage: Storage, path: str) -> Iterator[BinaryIO]:
    try:
        with storage.open_file(path) as file:
            if not file.seek(0, io.SEEK_END):
                raise InputError(f"{path}: the file is empty.")
            yield file
    except InputError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path}: truncated, damaged or not an .npz file ({error}).") from error


def _read_member(file: BinaryIO, info: _Member, byte_count: int) -> bytes:
    file.seek(info.header_offset)
    signature, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    if signature != b"PK\x03\x04" or byte_count == 0:
        raise zipfile.BadZipFile("a member has no header")
    file.seek(name_length + extra_length, io.SEEK_CUR)
    if info.compress_type == zipfile.ZIP_STORED:
        return file.read(byte_count)
    if info.compress_type != zipfile.ZIP_DEFLATED:
        raise NotImplementedError("NumPy does not write this kind of compression")
    compressed = file.read(min(info.compress_size, 2 * byte_count + _MAX_HEADER_BYTES))
    return isal_zlib.decompressobj(-isal_zlib.MAX_WBITS).decompress(compressed, byte_count)


@lru_cache(maxsize=256)
def _parse_header(content: bytes) -> Header:
    stream, npy = io.BytesIO(content), np.lib.format
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    return Header(*read_header(stream), length=len(content))
