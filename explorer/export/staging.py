"""Atomic output that recovers from a killed process.

An export is built in a hidden staging directory beside its target. Its process holds a lock on a
sibling lock file from before that directory is created until after it is deleted. The operating
system releases the lock when the process dies, so a free lock identifies abandoned files.
"""

import os
import platform
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from explorer.core.errors import InputError
from explorer.core.files import compute_digest

_LOCK_NAME_PATTERN = re.compile(r"\.lcexplore-(?P<host>[0-9a-f]{8})-[0-9a-f]{12}\.lock")
_OTHER_HOST_MIN_AGE_SECONDS = 24 * 3600
"""Some network file systems keep locks per host, so another host's lock may only appear free."""


@contextmanager
def stage_output(target: Path) -> Iterator[Path]:
    """Yield a temporary path to write as a file or directory, and then move it to `target`.

    An existing `target` is replaced, even a non-empty directory, and is unchanged on failure.
    Missing parent directories are created, and killed exports' files beside `target` are deleted.
    """
    lock_path = target.parent / f".lcexplore-{_get_host_id()}-{uuid4().hex[:12]}.lock"
    staging, lock = lock_path.with_suffix(".part"), FileLock(lock_path)
    temporary, backup = staging / "new" / target.name, staging / "old" / target.name
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _clean_abandoned_exports(target.parent)
        try:
            lock.acquire()
        except OSError:  # Locks are unsupported. Without a lock file, no other process cleans up.
            lock_path.unlink(missing_ok=True)
        temporary.parent.mkdir(parents=True)
        yield temporary
        if temporary.is_dir() and target.is_dir():  # One rename cannot replace a directory.
            backup.parent.mkdir()
            target.rename(backup)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror or error}).") from error
    finally:
        _clean_staging_directory(staging, lock)


def write_bytes(target: Path, content: bytes) -> Path:
    """Write `content` to `target` atomically, and return `target`."""
    with stage_output(target) as temporary:
        temporary.write_bytes(content)
    return target


def _get_host_id() -> str:
    return compute_digest(platform.node())[:8]


def _clean_abandoned_exports(directory: Path) -> None:
    for lock_path in list(directory.glob(".lcexplore-*.lock")):
        if not (match := _LOCK_NAME_PATTERN.fullmatch(lock_path.name)):
            continue
        with suppress(OSError):  # This includes filelock's Timeout, if the process is alive.
            age = time.time() - lock_path.stat().st_mtime
            if match["host"] == _get_host_id() or age > _OTHER_HOST_MIN_AGE_SECONDS:
                lock = FileLock(lock_path)
                lock.acquire(blocking=False)
                _clean_staging_directory(lock_path.with_suffix(".part"), lock)


def _clean_staging_directory(staging: Path, lock: FileLock) -> None:
    """Delete `staging`, and release and delete `lock`. On failure the next export retries."""
    with suppress(OSError):
        try:
            if staging.is_dir(follow_symlinks=False):
                _restore_backup(staging)
                shutil.rmtree(staging)
        finally:
            lock.release()
        Path(lock.lock_file).unlink()


def _restore_backup(staging: Path) -> None:
    """Move the previous export back if it was moved aside and its replacement never arrived."""
    for backup in list(staging.glob("old/*")):
        if (staging / "new" / backup.name).exists():
            target = staging.with_name(backup.name)
            if os.path.lexists(target):
                target = target.with_name(f"{target.name}-{uuid4().hex[:12]}")
            backup.rename(target)
