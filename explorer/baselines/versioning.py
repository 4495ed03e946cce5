"""Format versions and validation of the JSON documents that are stored with a model."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from explorer.core.errors import InputError


class VersionedDocument(BaseModel, extra="allow"):
    """A JSON object with a format version. Subclasses declare the keys that they read."""

    version: int


def check_format_version(path: Path, version: int, max_version: int) -> None:
    """Raise InputError if the file at `path` was written in a later format."""
    if version > max_version:
        raise InputError(
            f"{path}: has format version {version}, and this release reads up to {max_version}. "
            "Upgrade landcover-error-explorer."
        )


def parse_document[Document: VersionedDocument](
    document_type: type[Document], text: bytes, path: Path, max_version: int
) -> Document:
    """Parse and validate the JSON `text`, raising an InputError that names `path` and the key."""
    prefix = f"{path}: is damaged, or not from `lcexplore train`"
    try:
        # Pydantic's parser rejects the lone surrogates that represent undecodable file names.
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{prefix} (invalid JSON: {error}).") from error
    try:
        # The version is checked first, because a later format may have other keys.
        check_format_version(path, VersionedDocument.model_validate(content).version, max_version)
        return document_type.model_validate(content)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"])) or "top level"
        reason = detail["msg"].removeprefix("Value error, ").removesuffix(".")
        raise InputError(f"{prefix} ({key}: {reason}).") from error
