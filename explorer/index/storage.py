"""Cache files: written atomically, verified by a checksum, and memory-mapped if large."""

import io
import mmap
import os
import struct
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import DTypeLike

from explorer.core.errors import InputError, WriteError
from explorer.core.files import format_file_signature, get_file_signature, write_atomically

_FOOTER = struct.Struct("<4sQI")
"""The end of every cache file: `_MAGIC`, and the length and CRC-32 of the preceding content."""
_MAGIC = b"LCEX"

# `MemoryMappedArray` keeps the file open, so `mmap` need not duplicate the descriptor.
_MMAP_OPTIONS: dict[str, Any] = {} if sys.platform == "win32" else {"trackfd": False}


class CacheError(InputError):
    """The cache cannot be written."""


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its inter-process lock. I/O errors become `CacheError`."""
    from filelock import FileLock

    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / "lock"):
            yield
    except (OSError, WriteError) as error:
        cause = error.__cause__ if isinstance(error, WriteError) else error
        reason = getattr(cause, "strerror", None) or cause
        raise CacheError(
            f"{directory}: the cache cannot be written ({reason}). Free some disk space, "
            "or set LCEXPLORE_CACHE to another directory."
        ) from cause


def get_writable_path(path: Path) -> Path:
    """Delete `path` and return it, or return a numbered sibling if it cannot be deleted.

    Windows neither deletes nor replaces a file that any process has mapped.
    """
    candidate, generation = path, 0
    while True:
        try:
            candidate.unlink(missing_ok=True)
            return candidate
        except PermissionError:
            if not candidate.exists():  # the directory is inaccessible, so every name would fail
                raise
            generation += 1
            candidate = path.with_stem(f"{path.stem}-{generation}")


def save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write `arrays` as an .npz archive with a footer. ZIP checksums do not cover the headers."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    with _open_checksummed(path) as writer:
        writer.write(archive.getbuffer())


def load_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """Return the arrays that `save_arrays` wrote, or None if `path` is missing or corrupt."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    if not _has_valid_checksum(content):
        return None
    with np.load(io.BytesIO(content)) as archive:  # ZIP readers ignore the trailing footer
        return dict(archive)


class ChecksumWriter:
    """Writes to `file`, updating a CRC-32 of the content."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.checksum = file, 0

    def write(self, content: memoryview) -> None:
        self._file.write(content)
        self.checksum = isal_zlib.crc32(content, self.checksum)


@contextmanager
def _open_checksummed(path: Path) -> Iterator[ChecksumWriter]:
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        writer = ChecksumWriter(file)
        yield writer
        file.write(_FOOTER.pack(_MAGIC, file.tell(), writer.checksum))


def _has_valid_checksum(content: bytes | mmap.mmap) -> bool:
    if (length := len(content) - _FOOTER.size) < 0:
        return False
    checksum = isal_zlib.crc32(memoryview(content)[:length])
    return content[length:] == _FOOTER.pack(_MAGIC, length, checksum)


@contextmanager
def open_array_file(path: Path) -> Iterator[ChecksumWriter]:
    """Yield a writer for the raw values of a `MemoryMappedArray`."""
    with _open_checksummed(path) as writer:
        yield writer
    _mark_verified(path, get_file_signature(path))


def _get_signature_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.verified")


def _mark_verified(path: Path, signature: str) -> None:
    # This write may fail or be incomplete: the only cost is another checksum.
    with suppress(OSError):
        _get_signature_path(path).write_bytes(signature.encode())


def _is_verified(path: Path, signature: str) -> bool:
    try:
        return _get_signature_path(path).read_bytes() == signature.encode()
    except OSError:
        return False


class MemoryMappedArray:
    """A read-only `array` backed by a file that `open_array_file` wrote."""

    def __init__(self, path: Path, dtype: DTypeLike) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._status = os.fstat(self._descriptor)
        self._memory = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ, **_MMAP_OPTIONS)
        count = max(len(self._memory) - _FOOTER.size, 0) // np.dtype(dtype).itemsize
        self.array = np.frombuffer(self._memory, dtype, count)

    @classmethod
    def from_file(cls, path: Path, dtype: DTypeLike) -> MemoryMappedArray | None:
        """Map `path`, or return None if it is missing or corrupt.

        The checksum is computed only if the file's size, mtime or ctime has changed since it was
        written or last verified, so that reopening a large index does not read it.
        """
        try:
            file = cls(path, dtype)
        except FileNotFoundError, NotADirectoryError, ValueError:  # ValueError if it is empty
            return None
        if not file._memory[-_FOOTER.size :].startswith(_MAGIC):  # unflushed at a power failure
            return None
        signature = format_file_signature(file._status)
        if not _is_verified(path, signature):
            if not _has_valid_checksum(file._memory):
                return None
            _mark_verified(path, signature)
        return file

    def release_pages(self) -> None:
        """Remove the pages from this process's resident set. They stay in the system's cache."""
        if sys.platform != "win32":
            self._memory.madvise(mmap.MADV_DONTNEED)

    @property
    def is_intact(self) -> bool:
        """False once the file is modified. Reading a truncated `array` would raise SIGBUS."""
        # The ctime is ignored, because deleting the file changes it but leaves the mapping valid.
        before, now = self._status, os.fstat(self._descriptor)
        return now.st_size == before.st_size and now.st_mtime_ns == before.st_mtime_ns


def raise_open_file_limit() -> None:
    """Raise the soft limit, often as low as 256, because each mapping holds a file descriptor."""
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        for limit in (65_536, 10_240):
            new_limit = limit if hard_limit == resource.RLIM_INFINITY else min(limit, hard_limit)
            with suppress(ValueError, OSError):
                if 0 <= soft_limit < new_limit:
                    resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
                return
