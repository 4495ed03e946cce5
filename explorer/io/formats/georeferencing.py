"""Validates a CRS and an affine transform that are given as plain values."""

from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.schema import Footprint, is_utm_code

_IDENTITY = (1, 0, 0, 0, 1, 0)


def parse_transform(values: np.ndarray, origin: str) -> tuple[float, ...]:
    """Return Affine's (a, b, c, d, e, f), from those six numbers or the whole 3 × 3 matrix."""
    numbers = values.astype(float).ravel().tolist() if values.dtype.kind in "iuf" else []
    numbers = numbers[:6] if numbers[6:] == [0, 0, 1] else numbers
    if len(numbers) != 6 or not np.isfinite(numbers).all():
        raise InputError(
            f"{origin}: expected six finite numbers (a, b, c, d, e, f) in Affine's order, got "
            f"{values.tolist()!r:.80}."
        )
    a, b, c, d, e, _ = numbers
    if a and b and not c and not e:
        raise InputError(
            f"{origin}: {numbers} is in GDAL's order. Convert it with Affine.from_gdal(*transform)."
        )
    if a * e == b * d:
        raise InputError(f"{origin}: {numbers} gives pixels an area of 0.")
    return tuple(numbers)


def to_crs_text(crs: Any, origin: str) -> str:
    """Convert text, an EPSG code, or a CRS of rasterio, pyproj or odc-geo. None gives ""."""
    if hasattr(crs, "to_wkt"):
        return str(crs.to_wkt())
    if isinstance(crs, int | np.integer):
        return f"EPSG:{crs}"
    if isinstance(crs, bytes):
        return crs.decode(errors="replace")
    if not isinstance(crs, str | None):
        raise InputError(f"{origin}: expected text such as 'EPSG:32630', got {crs!r:.80}.")
    return str(crs or "")


def create_grid(
    crs: str, transform: tuple[float, ...], shape: tuple[int, int], origin: str
) -> Footprint | None:
    """Return None for the identity, which rasterio reports for a file without coordinates."""
    if transform == _IDENTITY:
        return None
    if is_utm_code(crs):
        return Footprint(crs, transform, shape)  # type: ignore[arg-type]
    from explorer.io.formats.gdal import GDAL_ERRORS

    try:
        return Footprint(crs and _to_wkt(crs), transform, shape)  # type: ignore[arg-type]
    except (*GDAL_ERRORS, ValueError) as error:
        raise InputError(f"{origin}: {crs!r:.80} is not a valid CRS ({error}).") from None


def encode_georeferencing(
    crs: str, transform: tuple[float, ...], origin: str
) -> dict[str, np.ndarray]:
    """Return the keys `crs` and `transform` of a native tile."""
    if find_spec("rasterio"):  # a training machine need not have the `geo` extra
        create_grid(crs, transform, (1, 1), f"{origin}: 'crs'")
    return {"transform": np.array(transform)} | ({"crs": np.array(crs)} if crs else {})


@lru_cache(maxsize=128)
def _to_wkt(text: str) -> str:
    from rasterio.crs import CRS

    # `CRS.from_user_input` would also open a path or URL that a tile names.
    authority, separator, code = text.strip().partition(":")
    if separator and authority.isalpha() and code.isalnum():
        return str(CRS.from_authority(authority.upper(), code).to_wkt())
    return str((CRS.from_proj4 if text.lstrip().startswith("+") else CRS.from_wkt)(text).to_wkt())
