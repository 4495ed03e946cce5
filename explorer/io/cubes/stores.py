"""The keys of a Zarr store, in a directory or at a URL."""

import threading
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.files import get_file_signature
from explorer.io.storage import LOCAL, get_validator
from explorer.io.urls import Url

LISTING_TTL_SECONDS = 30.0
_listing_lock = threading.Lock()


class LocalStore:
    """A `prefix` is the path of an array or a group with a trailing slash, or empty."""

    is_remote = False

    def __init__(self, path: str) -> None:
        self.origin = path

    def read_bytes(self, key: str) -> bytes | None:
        """Return None if `key` does not exist. Any other failure raises InputError."""
        path = f"{self.origin}/{key}"
        with LOCAL.translate_errors(path, "read"):
            try:
                return Path(path).read_bytes()
            except FileNotFoundError, NotADirectoryError:
                return None

    def list_directories(self, prefix: str) -> list[str]:
        return LOCAL.list_directory(f"{self.origin}/{prefix}")[0]

    def has_signatures(self, prefix: str) -> bool:
        return True

    def get_signature(self, prefix: str, key: str) -> str:
        return get_file_signature(f"{self.origin}/{prefix}{key}")

    def open_array(self, prefix: str, zarr_format: int) -> Any:
        zarr = import_optional_dependency("zarr", "geo")
        return zarr.open_array(Path(self.origin, prefix), mode="r", zarr_format=zarr_format)


class RemoteStore(LocalStore):
    """The URL's storage holds its credentials, and retries transient failures."""

    is_remote = True

    def __init__(self, url: Url) -> None:
        self.origin, self._storage = str(url).rstrip("/"), url.storage
        self._listings: dict[str, tuple[float, dict[str, str] | None]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_listings": {}}

    def read_bytes(self, key: str) -> bytes | None:
        try:
            return self._storage.read_bytes(f"{self.origin}/{key}")
        except FileNotFoundError:
            return None

    def read_slice(self, key: str, part: slice) -> bytes | None:
        path = f"{self.origin}/{key}"
        # `get_info` is also empty if access is denied, which must not pass for an absent chunk.
        if (size := self._storage.get_info(path).get("size")) is None:
            return None if (whole := self.read_bytes(key)) is None else whole[part]
        content = self._storage.read_range(path, *part.indices(size)[:2])
        return content[part] if len(content) == size else content

    def list_directories(self, prefix: str) -> list[str]:
        if not (names := self._storage.list_directory(f"{self.origin}/{prefix}".rstrip("/"))[0]):
            raise InputError(
                f"{self.origin}: has no consolidated metadata, and its server lists no "
                "variables. Add the metadata with zarr.consolidate_metadata."
            )
        return names

    def has_signatures(self, prefix: str) -> bool:
        return self._get_listing(prefix) is not None

    def get_signature(self, prefix: str, key: str) -> str:
        listing = self._get_listing(prefix)
        return "unknown" if listing is None else listing.get(key, "missing")

    def open_array(self, prefix: str, zarr_format: int) -> Any:
        zarr = import_optional_dependency("zarr", "geo")
        from explorer.io.cubes.zarr_adapter import StoreAdapter

        store = StoreAdapter(self)
        return zarr.open_array(store, path=prefix.rstrip("/"), mode="r", zarr_format=zarr_format)

    def _get_listing(self, prefix: str) -> dict[str, str] | None:
        """Return each object's validator; None over HTTP, where each would take a request."""
        if self.origin.lower().startswith("http"):
            return None
        with _listing_lock:
            listed_at, listing = self._listings.get(prefix, (None, None))
            if listed_at is None or time.monotonic() - listed_at >= LISTING_TTL_SECONDS:
                listing = self._list_validators(f"{self.origin}/{prefix}")
                self._listings[prefix] = time.monotonic(), listing
            return listing

    def _list_validators(self, url: str) -> dict[str, str] | None:
        with self._storage.translate_errors(url, "listed"):
            try:
                infos = self._storage.get_filesystem().find(self._storage.to_href(url), detail=True)
            except PermissionError:
                return None
        directory = url.partition("://")[2]
        return {
            name.partition(directory)[2]: str(get_validator(info) or uuid4())
            for name, info in infos.items()
            if directory in name
        } or None
