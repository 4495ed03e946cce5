"""File names, file signatures and atomic writes."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

from explorer.core.errors import InputError, WriteError

SYNTHETIC_MARKER_FILENAME = "SYNTHETIC.txt"
"""A file of this name, in or next to a model's directory, marks its data as synthetic."""


def get_cache_root() -> Path:
    """Return `LCEXPLORE_CACHE`, or else the platform's user cache directory."""
    override = os.environ.get("LCEXPLORE_CACHE")
    return Path(override).expanduser().absolute() if override else user_cache_path("lcexplore")


def compute_digest(*parts: object) -> str:
    """Return a 24-digit hexadecimal hash of the `repr` of `parts`."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def is_ignored_filename(name: str) -> bool:
    """Return whether `name` is a hidden file, or metadata of an archiver or file manager."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a key that sorts ``tile_2`` before ``tile_10``."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def get_file_signature(path: str | Path) -> str:
    """Return text that changes whenever the file at `path` does."""
    try:
        status = os.stat(path)  # noqa: PTH116 - called for every tile, and Path() doubles its cost
    except OSError:
        return "missing"
    return format_file_signature(status)


def format_file_signature(status: os.stat_result) -> str:
    """Return a file's size, mtime and ctime. The ctime detects copies that keep the mtime."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def sanitize_file_stem(name: str) -> str:
    """Convert `name` to at most 150 bytes that are safe within a file name."""
    stem = "".join(char if char.isalnum() or char in "-_." else "_" for char in name)
    return stem.lstrip(".-").encode()[:150].decode(errors="ignore") or "_"


@contextmanager
def write_atomically(path: str | Path, keep_finished: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write as a file or directory, and rename it to `path`.

    Missing parent directories are created. If the process is killed, the next write to `path`
    deletes its temporary files.

    Parameters
    ----------
    path : str or Path
        The destination.
    keep_finished : bool
        If True, a complete result that cannot be renamed to `path` is kept under the name that
        the error gives. Otherwise the temporary path is always deleted.

    Raises
    ------
    WriteError
        If writing or renaming raises `OSError`.
    """
    target = Path(path)
    with _reserve_temporary_path(target) as temporary:
        must_keep = False
        try:
            yield temporary
            must_keep = keep_finished
            if temporary.is_dir() and target.is_dir():
                target.rmdir()  # Windows cannot rename over a directory, even an empty one
            temporary.replace(target)
        except OSError as error:
            message = f"{target}: cannot be written ({error.strerror or error})."
            if must_keep:
                fallback = target.with_stem(f"{target.stem}-{uuid4().hex[:12]}")
                with suppress(OSError):
                    temporary = temporary.rename(fallback)
                message += f" The finished result is in {temporary}."
            raise WriteError(message) from error
        finally:
            if not must_keep:
                _remove_path(temporary)


def require_empty_directory(path: Path) -> None:
    """Raise InputError unless `path` is absent or an empty directory."""
    if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path}: already exists. Choose a new or empty directory, or remove it.")


@contextmanager
def create_output_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory that is renamed to `output_directory` on success."""
    require_empty_directory(output_directory)
    with write_atomically(output_directory.resolve(), keep_finished=True) as temporary_directory:
        temporary_directory.mkdir(parents=True)
        yield temporary_directory


@contextmanager
def _reserve_temporary_path(target: Path) -> Iterator[Path]:
    """Yield a sibling of `target` that does not exist and that no other writer uses.

    Its name depends only on `target` and is guarded by a lock, which the operating system
    releases when a process dies. So anything at that path was left by a killed writer.
    """
    from filelock import FileLock

    digest = compute_digest(target.name)[:12]
    temporary = target.parent / f".{digest}.part{target.suffix}"
    lock = FileLock(target.parent / f".{digest}.lock", blocking=False)
    try:
        lock.acquire()
        _remove_path(temporary)
    except OSError:  # another writer holds the lock, or the caller's write is about to fail too
        is_reserved = False
    else:
        is_reserved = not os.path.lexists(temporary)
    try:
        yield temporary if is_reserved else target.parent / f".{uuid4().hex}.part{target.suffix}"
    finally:
        if lock.is_locked:
            with suppress(OSError):  # on Windows, `release` deletes it
                Path(lock.lock_file).unlink()
            lock.release()


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        path.unlink()
