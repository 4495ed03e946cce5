"""GeoTIFF, COG and JPEG 2000 files at a URL.

GDAL reads them through a Python opener, and not through /vsicurl/. So it never sees a credential,
all inputs share fsspec's options, and a failed transfer is detected even where GDAL would go on
with an empty block.
"""

import contextvars
import io
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, override
from uuid import uuid4

from explorer.io.formats.gdal import GDAL_ERRORS, GdalRaster, rasterio
from explorer.io.page_cache import PagedFile
from explorer.io.urls import Url

_MAX_IDLE_HANDLES = 4
_ANCHOR_NAME = "anchor.tif"
_registration_lock = threading.RLock()  # a finalizer may run while it is held
_handles: weakref.WeakValueDictionary[str, _Handle] = weakref.WeakValueDictionary()


class _Handle:
    """One GDAL dataset, with the exceptions that its reads could not raise through GDAL."""

    def __init__(self, file: PagedFile) -> None:
        self.file, self.name = file, uuid4().hex
        self.errors: list[BaseException] = []
        self.dataset: Any = None
        _handles[self.name] = self


class _Stream(io.RawIOBase):
    def __init__(self, handle: _Handle) -> None:
        self._file, self._errors, self._position = handle.file, handle.errors, 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        if self._errors:
            return b""
        try:
            stop = self._file.size if size < 0 else self._position + size
            content = self._file.read(self._position, stop)
        except BaseException as error:
            self._errors.append(error)
            return b""
        self._position += len(content)
        return content


@cache
def _register_opener() -> tuple[str, contextvars.Context]:
    """Return the path prefix of the opener, and the context in which Rasterio finds it.

    Rasterio installs a GDAL file system for each `open(opener=...)` and removes it on closing,
    which is not safe while other threads use GDAL. So one small dataset keeps one installed.
    """
    with rasterio.MemoryFile() as memory:
        transform = rasterio.Affine.scale(2)
        memory.open("GTiff", 1, 1, 1, dtype="uint8", transform=transform).close()
        content = memory.read()

    def open_stream(path: str, mode: str = "rb") -> io.IOBase:
        if path == _ANCHOR_NAME:
            return io.BytesIO(content)
        if (handle := _handles.get(path)) is None:
            raise FileNotFoundError(path)  # a sidecar file
        return _Stream(handle)

    context = contextvars.Context()
    anchor = context.run(rasterio.open, _ANCHOR_NAME, opener=open_stream)
    weakref.finalize(open_stream, context.run, anchor.close)  # at exit, after the other datasets
    return anchor.name.removesuffix(_ANCHOR_NAME), context


@contextmanager
def _use_opener() -> Iterator[str]:
    """Make the opener visible in the calling thread, and yield its path prefix."""
    with _registration_lock:
        prefix, context = _register_opener()
    with ExitStack() as stack:
        for variable, value in context.items():
            stack.enter_context(variable.set(value))
        yield prefix


def _close_handles(handles: list[_Handle]) -> None:
    with _use_opener():
        for handle in handles:
            if handle.dataset is not None:
                handle.dataset.close()


class RemoteRaster(GdalRaster):
    def __init__(self, url: Url, signature: str) -> None:
        self._file = PagedFile(url, signature)
        self._handles: list[_Handle] = []
        with _use_opener():
            weakref.finalize(self, _close_handles, self._handles)
        super().__init__(url)

    @override
    @contextmanager
    def _acquire_handle(self) -> Iterator[Any]:
        try:
            handle = self._handles.pop()
        except IndexError:
            handle = _Handle(self._file)
        is_reusable = False
        with _use_opener() as prefix:
            try:
                if handle.dataset is None:
                    handle.dataset = self._open_handle(prefix + handle.name)
                yield handle.dataset
                is_reusable = not handle.errors and len(self._handles) < _MAX_IDLE_HANDLES
            except GDAL_ERRORS as error:
                reason = str(error.__cause__ or error).replace(prefix, "")
                raise self._create_corrupt_error(reason.replace(handle.name, "the file")) from error
            finally:
                if is_reusable:
                    self._handles.append(handle)
                else:
                    _close_handles([handle])
                if handle.errors:  # the cause of whatever GDAL returned or raised
                    raise handle.errors[0]
