"""Paths that name a cube, or with `#` one of its variables."""

import os
import re

_CUBE_PATH = re.compile(r"\.(?:nc4?|cdf|zarr(?:[/\\].*)?)$", re.I)
_ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")


def is_cube_path(value: object) -> bool:
    if not isinstance(value, str | os.PathLike):
        return False
    path = split_variable(value)[0]
    if os.path.isdir(path):  # noqa: PTH112
        return path.lower().endswith(".zarr") or has_zarr_metadata(path)
    return _CUBE_PATH.search(path) is not None


def has_zarr_metadata(directory: str) -> bool:
    return any(os.path.isfile(f"{directory}/{name}") for name in _ZARR_MARKERS)  # noqa: PTH113


def split_variable(value: str | os.PathLike[str]) -> tuple[str, str]:
    """Split `cube.nc#label` into the path and the variable's name, which may be empty."""
    text = os.path.expanduser(value)  # noqa: PTH111
    path, separator, name = text.rpartition("#")
    return (path, name) if separator and not os.path.exists(text) else (text, "")  # noqa: PTH110
