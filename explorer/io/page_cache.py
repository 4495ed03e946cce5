"""Ranged reads of remote files, through one cache of pages that all threads share."""

import errno
import threading
from concurrent.futures import Future
from itertools import groupby

from cachetools import LRUCache

from explorer.core.errors import InputError
from explorer.io.urls import Url

PAGE_BYTES = 64 << 10
_CACHE_BYTES = 256 << 20

type _Key = tuple[Url, str, int]

_lock = threading.Lock()
_pages: LRUCache[_Key, bytes] = LRUCache(_CACHE_BYTES, len)
_pending: dict[_Key, Future[bytes]] = {}


class PagedFile:
    """The version of `url` that has `signature`."""

    def __init__(self, url: Url, signature: str) -> None:
        self.url, self._signature = url, signature
        if not (info := url.storage.get_info(url)):
            raise self._create_error("not found, or access is denied")
        if info.get("size") is None:
            raise self._create_error("the server does not state its size")
        self.size: int = info["size"]

    def read(self, start: int, stop: int) -> bytes:
        """A page that another thread is fetching is awaited, and not requested again."""
        if start >= (stop := min(stop, self.size)):
            return b""
        indices = range(start // PAGE_BYTES, -(-stop // PAGE_BYTES))
        pages: list[bytes | Future[bytes]] = []
        missing: dict[int, Future[bytes]] = {}
        with _lock:
            for index in indices:
                key = self.url, self._signature, index
                if (page := _pages.get(key) or _pending.get(key)) is None:
                    page = missing[index] = _pending[key] = Future()
                pages.append(page)
        if missing:
            self._fetch_pages(missing)
        content = b"".join(page if isinstance(page, bytes) else page.result() for page in pages)
        offset = indices.start * PAGE_BYTES
        return content[start - offset : stop - offset]

    def _fetch_pages(self, futures: dict[int, Future[bytes]]) -> None:
        try:
            for is_missing, run in groupby(
                range(min(futures), max(futures) + 1), futures.__contains__
            ):
                if is_missing:
                    indices = list(run)
                    pages = self._fetch_run(indices[0], indices[-1] + 1)
                    with _lock:
                        _pages.update({(self.url, self._signature, i): p for i, p in pages.items()})
                    for index in indices:
                        futures[index].set_result(pages[index])
        except BaseException as error:
            for future in futures.values():
                if not future.done():
                    future.set_exception(error)
            raise
        finally:
            with _lock:
                for index in futures:
                    del _pending[self.url, self._signature, index]

    def _fetch_run(self, start_index: int, stop_index: int) -> dict[int, bytes]:
        start, stop = start_index * PAGE_BYTES, min(stop_index * PAGE_BYTES, self.size)
        content = self.url.storage.read_range(self.url, start, stop)
        if len(content) != stop - start:
            if len(content) != self.size:
                raise self._create_error(f"expected {stop - start:,} bytes, got {len(content):,}")
            if self.size > _CACHE_BYTES // 2:
                raise self._create_error("the server does not support range requests")
            start_index = 0
        offsets = enumerate(range(0, len(content), PAGE_BYTES), start_index)
        return {index: content[offset : offset + PAGE_BYTES] for index, offset in offsets}

    def _create_error(self, reason: str) -> InputError:
        error = InputError(f"{self.url}: cannot be read ({reason}).")
        error.__cause__ = OSError(errno.EIO, reason)  # transient, so the index does not store it
        return error
