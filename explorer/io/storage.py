"""File access on the local disk, or through fsspec for a URL."""

import errno
import io
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO
from urllib.parse import quote, unquote
from uuid import uuid4

from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.files import (
    compute_digest,
    get_file_signature,
    get_natural_sort_key,
    is_ignored_filename,
)
from explorer.io.urls import SCHEME, Url, is_url, redact_urls, split_url

_LISTING_TTL_SECONDS = 5.0
_BLOCK_BYTES = 256 << 10
_VALIDATORS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "created")
_RETRY_WAIT_SECONDS = 0.5
_URL_CHARACTERS = "%/:@!$&'()*+,;="
_S3_PROTOCOLS = ("s3", "s3a")
_S3_OPTIONS = ("anon", "key", "secret", "token", "profile", "endpoint_url", "requester_pays")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def get_validator(info: Mapping[str, Any]) -> object:
    """Return the ETag or modification time in fsspec's description of a file, if it has one."""
    return next((info[key] for key in _VALIDATORS if info.get(key)), None)


def get_storage(path: Any, options: Mapping[str, Any] | None = None) -> Storage:
    if isinstance(path, Url):
        return path.storage
    return RemoteStorage(path, options or {}) if is_url(path) else LOCAL


def hide_secrets(value: Any, options: Mapping[str, Any] | None) -> Any:
    """Replace each URL in `value` (text, `NAME=URL`, a list or a dict) with a `Url`."""
    if isinstance(value, dict) and any(map(is_path, value.values())):
        return {key: hide_secrets(item, options) for key, item in value.items()}
    if type(value) in (list, tuple) and any(map(is_path, value[:1])):
        return type(value)(hide_secrets(item, options) for item in value)
    if not isinstance(value, str) or isinstance(value, Url):
        return value
    if not (match := re.search(SCHEME, value)):
        return value
    name, url = value[: match.start()], value[match.start() :]
    return Url(name + split_url(url).public_text, RemoteStorage(url, options or {}))


class Storage:
    """The local disk. Paths are strings, because thousands of Path objects are slow to create."""

    is_file, is_directory = staticmethod(os.path.isfile), staticmethod(os.path.isdir)

    def to_absolute(self, path: Any) -> str:
        return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111

    def join(self, directory: str, name: str) -> str:
        return f"{directory.rstrip(os.sep)}{os.sep}{name}"

    def split(self, path: str) -> tuple[str, str]:
        return os.path.split(path)

    def get_signature(self, path: str) -> str:
        return get_file_signature(path)

    def list_directory(self, directory: str) -> tuple[list[str], list[str]]:
        """Return the names of the subdirectories and of the files, in natural order."""
        entries = self._list_entries(directory)
        names = sorted((n for n in entries if not is_ignored_filename(n)), key=get_natural_sort_key)
        return [name for name in names if entries[name]], [n for n in names if not entries[n]]

    @contextmanager
    def open_file(self, path: str) -> Iterator[BinaryIO]:
        with self.translate_errors(path, "read"), open(path, "rb") as file:  # noqa: PTH123
            yield file

    def read_text(self, path: str, max_bytes: int) -> str:
        with self.open_file(path) as file:
            if file.seek(0, os.SEEK_END) > max_bytes:
                raise InputError(f"{path}: larger than the limit of {max_bytes >> 20:,} MiB.")
            file.seek(0)
            content = file.read()
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from error

    @contextmanager
    def translate_errors(self, path: str, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{path}: cannot be {action} ({error.strerror or error}).") from error

    def _list_entries(self, directory: str) -> dict[str, bool]:
        with self.translate_errors(directory, "listed"), os.scandir(directory) as entries:
            return {entry.name: entry.is_dir() for entry in entries}


LOCAL = Storage()


class RemoteStorage(Storage):
    """An fsspec file system, with the credentials of the URL that the user gave.

    Metadata is reused for a few seconds. fsspec and botocore retry transient failures.
    """

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._parts, self.options = split_url(url), dict(options)
        self._protocol = self._parts.scheme.removesuffix("://").lower()
        self._is_http, self._is_anonymous = self._protocol in ("http", "https"), False
        self._root = f"{self._parts.scheme}{self._parts.location}".rstrip("/")
        self._token = uuid4().hex
        self._metadata: dict[tuple[str, str], tuple[float, dict[str, Any]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_metadata": {}}

    def has_access(self, other: RemoteStorage) -> bool:
        """Return whether `other` has the same credentials, query and options."""
        first, second = ((s._parts.user_info, s._parts.query, s.options) for s in (self, other))
        return first == second

    def to_absolute(self, path: Any) -> str:
        text = split_url(path).public_text if is_url(path) else str(path)
        return Url(text.rstrip("/"), self)

    def to_href(self, path: str) -> str:
        """Return `path` with its secrets, for fsspec only."""
        scheme, user_info, _, query, _ = self._parts
        location = path.partition("://")[2]
        if self._is_http:  # sent as given, because normalising an escape invalidates a signature
            host, slash, rest = location.partition("/")
            location = host + slash + quote(rest, _URL_CHARACTERS)
            user_info, query = quote(user_info, "%:"), quote(query, f"{_URL_CHARACTERS}?[]")
        user_info = "" if self._protocol in _S3_PROTOCOLS else user_info
        return f"{scheme}{user_info and f'{user_info}@'}{location}{query and f'?{query}'}"

    def resolve_link(self, href: str) -> str:
        """Return the `Url` of a link in this storage's document. Headers stay on their host."""
        parts, options = split_url(href), self.options
        origins = {(p.scheme, p.location.partition("/")[0]) for p in (parts, self._parts)}
        if self._is_http and len(origins) > 1 and self._select_options():
            options = {key: value for key, value in options.items() if key == "s3"}
        return RemoteStorage(href, options).to_absolute(href)

    def join(self, directory: str, name: str) -> str:
        return Url(f"{directory}/{name}", self)

    def split(self, path: str) -> tuple[str, str]:
        directory, _, name = path.rpartition("/")
        return Url(path if directory.endswith(":/") else directory, self), name

    def is_file(self, path: str) -> bool:  # type: ignore[override]
        return self.get_info(path).get("type") == "file"

    def is_directory(self, path: str) -> bool:  # type: ignore[override]
        if self._is_http:
            return self.get_info(path).get("type") == "directory"
        return not self.is_file(path) and bool(self._get_listing(path))

    def get_signature(self, path: str) -> str:
        if not (info := self.get_info(path)):
            return "missing"
        # Without a validator, nothing that was read before this storage was created is reused.
        validator = get_validator(info) or self._token
        selectors = self._parts.selectors
        return f"{info.get('size')}:{validator}" + f":{compute_digest(selectors)}" * bool(selectors)

    def get_info(self, path: str) -> dict[str, Any]:
        """Return fsspec's description of `path`; empty if it does not exist."""
        directory, name = self.split(path)
        if not (self._is_http or path == self._root or directory == path):
            with _suppress_access_denied():  # access is often granted to one prefix only
                return self._get_listing(directory).get(name, {})
        if path == self._root and self._is_http:
            return self._get_cached(self._fetch_info, path)
        with _suppress_access_denied():  # how S3 answers for a key that does not exist
            return self._get_cached(self._fetch_info, path)
        return {}

    @contextmanager
    def open_file(self, path: str) -> Iterator[BinaryIO]:
        size = self.get_info(path).get("size")
        if size is None:  # a chunked or compressed response cannot be read by range
            with super().translate_errors(path, "read"):
                content = self.read_bytes(path)
            yield io.BytesIO(content)
            return
        with self.translate_errors(path, "read"):
            file = self._call("open", path, mode="rb", block_size=_BLOCK_BYTES, size=size)
        with file:
            yield _RemoteFile(file, self, path)  # type: ignore[misc]

    def read_bytes(self, path: str) -> bytes:
        """Return a whole file. Raises FileNotFoundError if it does not exist."""
        with self.translate_errors(path, "read"), suppress(FileNotFoundError):
            return self._call("cat_file", path)
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))

    def read_range(self, path: str, start: int, stop: int) -> bytes:
        """Return those bytes, or the whole file if an HTTP server does not support ranges."""
        with self.translate_errors(path, "read"):
            if not self._is_http:
                return self._call("cat_file", path, start=start, end=stop)
            headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
            headers |= self._select_options().get("headers", {})
            return self._call("cat_file", path, headers=headers)

    @contextmanager
    def translate_errors(self, path: str, action: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # fsspec's implementations share no exception class
            status = getattr(error, "status", None)
            reason = f"HTTP status {status}" if status else str(error) or type(error).__name__
            reason = "not found" if isinstance(error, FileNotFoundError) else reason
            reason = redact_urls(reason).rstrip(".")
            for secret in filter(None, (self._parts.user_info, self._parts.query)):
                reason = reason.replace(secret, "...")
            # An errno marks the failure as transient, so that the index does not store it.
            is_denied = isinstance(error, PermissionError) or status in (401, 403)
            cause = OSError(errno.EACCES if is_denied else errno.EIO, reason)
            raise InputError(f"{path}: cannot be {action} ({reason}).") from cause

    def get_filesystem(self) -> Any:
        import fsspec

        options: dict[str, Any] = {"use_listings_cache": False} | self._select_options()
        if self._is_http:
            aiohttp = import_optional_dependency("aiohttp", "geo")
            logging.getLogger("fsspec.http").addFilter(_redact_log_record)
            timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
            options = {"encoded": True, "retry_wait": _RETRY_WAIT_SECONDS} | options
            options["client_kwargs"] = {"timeout": timeout} | options.get("client_kwargs", {})
        elif self._protocol in _S3_PROTOCOLS:
            import_optional_dependency("s3fs", "cluster")
            key, _, secret = map(unquote, self._parts.user_info.partition(":"))
            options |= {"key": key, "secret": secret} if secret else {}
            options = {"anon": self._is_anonymous} | options
        with self.translate_errors(self._root, "opened"):
            return fsspec.url_to_fs(self.to_href(self._root), **options)[0]

    def _select_options(self) -> dict[str, Any]:
        """Inputs may mix protocols, whose file systems reject each other's options."""
        options = self.options
        if not options.keys().isdisjoint(("http", "https", "s3", self._protocol)):
            return dict(options.get(self._protocol, {}))
        if self._is_http:
            return options if options.keys().isdisjoint(_S3_OPTIONS) else {}
        return {key: value for key, value in options.items() if key != "headers"}

    def _call(self, method: str, path: str, **arguments: Any) -> Any:
        was_anonymous = self._is_anonymous
        try:
            return getattr(self.get_filesystem(), method)(self.to_href(path), **arguments)
        except Exception as error:
            if type(error).__name__ != "NoCredentialsError" or was_anonymous:
                raise
        self._is_anonymous = True  # a public bucket needs no credentials
        return self._call(method, path, **arguments)

    def _list_entries(self, directory: str) -> dict[str, bool]:
        listing = self._get_listing(directory)
        return {name: info["type"] == "directory" for name, info in listing.items()}

    def _get_listing(self, directory: str) -> dict[str, Any]:
        return self._get_cached(self._fetch_listing, directory)

    def _get_cached(self, fetch: Callable[[str], dict[str, Any]], path: str) -> dict[str, Any]:
        entry = self._metadata.get(key := (fetch.__name__, path))
        if entry is None or time.monotonic() - entry[0] >= _LISTING_TTL_SECONDS:
            value = fetch(path)
            entry = self._metadata[key] = time.monotonic(), value
        return entry[1]

    def _fetch_info(self, path: str) -> dict[str, Any]:
        with self.translate_errors(path, "read"):
            try:
                info = self._call("info", path)
            except FileNotFoundError as error:
                cause = error.__cause__  # over HTTP, fsspec reports every failure as not found
                if self._is_http and cause and getattr(cause, "status", None) not in (404, 410):
                    raise cause from None
                return {}
        is_index_page = info.get("mimetype") == "text/html" and (
            info.get("url", "").partition("?")[0].endswith("/") or "." not in self.split(path)[1]
        )
        return info | {"type": "directory"} if is_index_page else info

    def _fetch_listing(self, directory: str) -> dict[str, Any]:
        infos = []
        with self.translate_errors(directory, "listed"), suppress(FileNotFoundError):
            if self._is_http:  # fsspec appends each name to the URL, so it must have no query
                href, _, query = self.to_href(f"{directory}/").partition("?")
                infos = self.get_filesystem().ls(href, detail=True, params=query or None)
                infos = [info | {"name": info["name"].partition("?")[0]} for info in infos]
            else:
                infos = self._call("ls", directory, detail=True)
        return {info["name"].rstrip("/").rpartition("/")[2]: info for info in infos}


@contextmanager
def _suppress_access_denied() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not isinstance(error.__cause__, PermissionError):
            raise


def _redact_log_record(record: logging.LogRecord) -> bool:
    """fsspec logs each retry with its URL, and an exception that holds the request's headers."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            type(a).__name__ if isinstance(a, Exception) else a for a in record.args
        )
    record.msg, record.args, record.exc_info = redact_urls(record.getMessage()), (), None
    return True


class _RemoteFile:
    """Raises InputError for a failed transfer, so that it is not taken for corrupt content."""

    def __init__(self, file: Any, storage: Storage, path: str) -> None:
        self._file, self._storage, self._path = file, storage, path

    def read(self, size: int = -1) -> bytes:
        with self._storage.translate_errors(self._path, "read"):
            return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
