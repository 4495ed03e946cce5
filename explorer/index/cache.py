"""Location, size limit and eviction of the cache directory."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from explorer.core.errors import InputError
from explorer.core.files import get_cache_root

_FORMAT_VERSION = 4
_DEFAULT_LIMIT_GB = 30.0
# The user may keep other files in the cache root, so only matching directories are touched.
_DIRECTORY_PATTERN = "lcexplore-*"


def get_index_directory() -> Path:
    return get_cache_root() / f"lcexplore-index-{_FORMAT_VERSION}"


def get_demo_directory(version: int) -> Path:
    return get_cache_root() / f"lcexplore-demo-{version}" / "demo"


def get_size_limit() -> int:
    """Return the cache's size limit in bytes."""
    text = os.environ.get("LCEXPLORE_CACHE_LIMIT_GB", _DEFAULT_LIMIT_GB)
    try:
        return int(float(text) * 1e9)
    except ValueError, OverflowError:
        raise InputError(
            f"Invalid LCEXPLORE_CACHE_LIMIT_GB: expected a number, got {text!r}."
        ) from None


def get_directory_size(directory: Path) -> int:
    total_bytes = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):  # another process may be clearing it
                total_bytes += Path(parent, name).stat().st_size
    return total_bytes


def get_cache_size() -> int:
    return sum(map(get_directory_size, get_cache_root().glob(_DIRECTORY_PATTERN)))


def clear_cache() -> None:
    for directory in get_cache_root().glob(_DIRECTORY_PATTERN):
        shutil.rmtree(directory, ignore_errors=True)


def trim_cache(in_use: Collection[Path]) -> None:
    """Evict the least recently opened indexes, except those `in_use`, down to the size limit."""
    indexes = {}
    for directory in get_cache_root().glob("lcexplore-index-*/*"):
        with suppress(OSError):
            indexes[directory] = (directory.stat().st_mtime_ns, get_directory_size(directory))
    excess_bytes = sum(size for _, size in indexes.values()) - get_size_limit()
    for directory in sorted(indexes, key=indexes.__getitem__):
        if excess_bytes > 0 and directory not in in_use:
            shutil.rmtree(directory, ignore_errors=True)
            excess_bytes -= indexes[directory][1]
