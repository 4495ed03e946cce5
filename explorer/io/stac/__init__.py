"""STAC as imagery and cloud masks, added to the scenes of any backend."""

from typing import Any

from explorer.io.request import Request
from explorer.io.storage import is_path
from explorer.io.urls import Url


def split_stac_inputs(request: Request) -> tuple[Request, dict[str, list[Any]]]:
    """Return `request` without its STAC inputs, and those by role."""
    inputs = {}
    for role in ("image", "clouds"):
        value = getattr(request, role)
        values = list(value) if isinstance(value, list | tuple) else [value]
        if values and all(map(_is_stac, values)):
            inputs[role] = values
    return request.replace(**dict.fromkeys(inputs)), inputs


def _is_stac(value: Any) -> bool:
    if not is_path(value):
        return any(base.__module__.startswith("pystac.") for base in type(value).__mro__)
    path = str(value).rsplit("#", 1)[0]
    if any(text.lower().endswith((".json", ".geojson")) for text in (path, str(value))):
        return True
    if not isinstance(value, Url) or "*" in path or path.lower().endswith((".tif", ".zarr")):
        return False
    # The URLs of a STAC API have no suffix.
    return "json" in value.storage.get_info(value.storage.to_absolute(path)).get("mimetype", "")
