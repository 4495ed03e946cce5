"""What a model's tiles hold besides labels, and where they lie."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Schema:
    bands: tuple[str, ...] = ()
    """Identifiers such as `nir`; empty without imagery."""
    dates: tuple[str, ...] = ()
    """Suffixes of feature names, such as `apr`; empty without imagery or cloud masks."""
    gaps: tuple[int, ...] = ()
    """Indices of the dates that do not follow the previous one, which ends a cloud run."""
    clouds: bool = False
    rgb: bool = False
    prob: bool = False
    confidence: bool = False
    layers: tuple[str, ...] = ()
    """Further per-pixel values, each of which becomes a feature of that name."""
    spatial: bool = True
    """False where a tile is one sample, so that neighbourhoods mean nothing."""
    tile_shape: tuple[int, int] = (1, 1)
    """The usual (height, width); single tiles may differ."""
    pixel_size: float | None = None
    """In metres."""
    boundary_width: int | None = None
    """The maximum distance in pixels of a boundary error; None derives it from the scene's size."""
    may_be_unobserved: bool = False
    """Whether `Tile.unobserved` can be anything but None."""

    @property
    def unit(self) -> str:
        return "pixel" if self.spatial else "image"


def is_utm_code(crs: str) -> bool:
    """Return whether `crs` is the EPSG code of a WGS 84 UTM zone, whose unit is the metre.

    Such a CRS needs no lookup in PROJ's database, and so no `geo` extra.
    """
    return re.fullmatch(r"EPSG:32[67](0[1-9]|[1-5][0-9]|60)", crs) is not None


def locate_pixel_centres(
    transform: Iterable[Any], rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return float64 (x, y). Each of the six affine coefficients may be an array."""
    a, b, c, d, e, f = transform
    rows, columns = rows + 0.5, columns + 0.5
    return a * columns + b * rows + c, d * columns + e * rows + f


@dataclass(frozen=True)
class Footprint:
    """A grid of pixels in a coordinate reference system."""

    crs: str
    """WKT, or an authority string such as `EPSG:32630`."""
    transform: tuple[float, float, float, float, float, float]
    """Affine (a, b, c, d, e, f): x = a * column + b * row + c, y = d * column + e * row + f."""
    shape: tuple[int, int]

    @property
    def centre(self) -> tuple[float, float]:
        a, b, c, d, e, f = self.transform
        row, column = self.shape[0] / 2, self.shape[1] / 2
        return a * column + b * row + c, d * column + e * row + f

    @property
    def matrix(self) -> np.ndarray:
        """The 3 × 3 matrix that maps (column, row, 1) to (x, y, 1)."""
        return np.reshape([*self.transform, 0, 0, 1], (3, 3))

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """(left, bottom, right, top)."""
        (a, b, c, d, e, f), (height, width) = self.transform, self.shape
        xs = c, c + a * width, c + b * height, c + a * width + b * height
        ys = f, f + d * width, f + e * height, f + d * width + e * height
        return min(xs), min(ys), max(xs), max(ys)

    def crop(self, row: int, column: int, height: int, width: int) -> Footprint:
        a, b, c, d, e, f = self.transform
        x, y = a * column + b * row + c, d * column + e * row + f
        return Footprint(self.crs, (a, b, x, d, e, y), (height, width))
