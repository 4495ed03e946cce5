"""Validation of output paths, so that an export never overwrites an input."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from PIL import Image

from explorer.core.errors import InputError
from explorer.core.version import PRODUCT_NAME
from explorer.dataset import Dataset
from explorer.io.request import Request

FIGURE_FORMATS = ("png", "svg", "pdf")
_INPUT_KEYWORDS = (
    "data", "truth", "pred", "image", "clouds", "prob", "confidence", "layers", "config",
    "embeddings",
)  # fmt: skip
_OUTPUT_ONLY_SUFFIXES = (".html", ".htm", ".pdf", ".svg")


def get_request_inputs(request: Request) -> dict[str, Any]:
    """Return the inputs that were passed to `open_dataset`, by keyword."""
    inputs = {keyword: getattr(request, keyword) for keyword in _INPUT_KEYWORDS}
    return {keyword: value for keyword, value in inputs.items() if value is not None}


def get_input_paths(data: Dataset) -> set[Path]:
    """Return the resolved local files and directories from which `data` is read."""
    inputs = [
        get_request_inputs(data.request.with_declared_paths()),
        get_request_inputs(data.request),
        *([source.location, *source.watched_files] for source in data.sources),
    ]
    paths = {_truncate_at_wildcard(text) for text in _iter_path_strings(inputs) if text}
    return {path.resolve() for path in paths if os.path.lexists(path)}


def _iter_path_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
        yield str(value).partition("=")[2]  # NAME=PATH
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iter_path_strings(item)


def _truncate_at_wildcard(pattern: str) -> Path:
    return Path(*takewhile(lambda part: "*" not in part, Path(pattern).expanduser().parts))


def validate_output_file(path: str | Path, data: Dataset) -> Path:
    """Return `path` resolved, or raise `InputError` if it is unwritable or may be an input.

    Symbolic links are resolved first, so that an input cannot be overwritten through one.
    """
    target = _resolve_writable_path(path)
    if target.is_dir():
        raise InputError(f"{path}: is a directory. Specify a file name.")
    if target.exists():
        if not target.is_file():
            raise InputError(f"{path}: is not a regular file.")
        inputs = get_input_paths(data)
        # Siblings of an input file may be read too: a table's images, a raster's sidecar files.
        directories = {item if item.is_dir() else item.parent for item in inputs}
        is_readable_format = target.suffix.lower() not in _OUTPUT_ONLY_SUFFIXES
        may_be_input = is_readable_format and not directories.isdisjoint(target.parents)
        if target in inputs or (may_be_input and not _is_exported_figure(target)):
            raise InputError(f"{path}: is among the input files, so it is not overwritten.")
    return target


def _is_exported_figure(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return str(image.info.get("Software")).startswith(PRODUCT_NAME)
    return False


def validate_output_directory(path: str | Path, data: Dataset) -> Path:
    """Return `path` resolved, or raise `InputError` if it is unwritable or overlaps an input."""
    target = _resolve_writable_path(path)
    for input_path in get_input_paths(data):
        if input_path.is_relative_to(target) or target.is_relative_to(input_path):
            raise InputError(
                f"{path}: overlaps the input {input_path}. Specify a directory outside it."
            )
    if target.exists() and not target.is_dir():
        raise InputError(f"{path}: is a file. Specify a directory.")
    return target


def _resolve_writable_path(path: str | Path) -> Path:
    try:
        target = Path(path).expanduser().resolve()
        ancestor = next(parent for parent in target.parents or [target] if parent.exists())
    except (OSError, RuntimeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be written ({reason}).") from error
    if not ancestor.is_dir():
        raise InputError(f"{path}: cannot be written ({ancestor} is not a directory).")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise InputError(f"{path}: cannot be written (no write permission for {ancestor}).")
    return target
