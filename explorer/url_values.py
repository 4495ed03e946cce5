"""Converts values to and from the text of URL query parameters."""

import base64
import json
import zlib
from typing import Any

from explorer.core.limits import MAX_UPLOAD_BYTES

MAX_VALUE_LENGTH = 4_000
"""Proxies commonly reject a request line over 8 kB."""
OMITTED_VALUE = "~"
"""Replaces a value that exceeds `MAX_VALUE_LENGTH` even when compressed."""
_COMPRESSED_PREFIX = "~z"
_MAX_UNCOMPRESSED_LENGTH = 200


def encode_value(value: Any) -> str:
    """Return `value` as JSON, which is compressed if it is long, or else `OMITTED_VALUE`."""
    text = json.dumps(value, separators=(",", ":"), default=lambda scalar: scalar.item())
    if len(text) <= _MAX_UNCOMPRESSED_LENGTH:
        return text
    if len(text) > MAX_UPLOAD_BYTES:
        return OMITTED_VALUE
    text = _COMPRESSED_PREFIX + base64.urlsafe_b64encode(zlib.compress(text.encode())).decode()
    return text if len(text) <= MAX_VALUE_LENGTH else OMITTED_VALUE


def decode_value(text: str, value_type: Any) -> Any:
    """Invert `encode_value`. Raise ValueError unless the result is a valid `value_type`."""
    from pydantic import ConfigDict, TypeAdapter

    content = text.encode()
    if text.startswith(_COMPRESSED_PREFIX):
        compressed = base64.urlsafe_b64decode(text.removeprefix(_COMPRESSED_PREFIX))
        try:
            content = zlib.decompressobj().decompress(compressed, MAX_UPLOAD_BYTES)
        except zlib.error as error:
            raise ValueError(f"Invalid compressed value: {error}") from error
    adapter = TypeAdapter(value_type, config=ConfigDict(allow_inf_nan=False))
    return adapter.validate_json(content, strict=True)


def describe_invalid_value(key: str, text: str) -> str:
    if text == OMITTED_VALUE:
        return f"'{key}' was too large for a link; set it again."
    return f"{text[:40]!r} is no value for '{key}'."
