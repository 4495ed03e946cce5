"""The data model of the input layer: a scene is a grid with lazily read, labelled rasters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from explorer.core.errors import InputError
from explorer.core.limits import MAX_ARRAY_BYTES
from explorer.core.schema import Footprint
from explorer.core.source import Fact

MAX_SCENE_PIXELS = 1 << 36
MAX_CHIP_SIZE = 1024
DEFAULT_TILE_SIZE = 512
_MAX_TILE_COUNT = 1 << 20


class Window(NamedTuple):
    """A rectangle of pixels."""

    row: int
    column: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.height), slice(self.column, self.column + self.width)

    @property
    def box(self) -> tuple[int, int, int, int]:
        """(top, left, bottom, right), the last two exclusive."""
        return self.row, self.column, self.row + self.height, self.column + self.width

    def pad(self, halo: int) -> Window:
        """Return the window with `halo` more pixels on each side."""
        return Window(
            self.row - halo, self.column - halo, self.height + 2 * halo, self.width + 2 * halo
        )

    def intersects(self, top: Any, left: Any, bottom: Any, right: Any) -> Any:
        """Return whether it shares a pixel with a `box`, whose sides may be arrays."""
        row, column, row_stop, column_stop = self.box
        return (top < row_stop) & (bottom > row) & (left < column_stop) & (right > column)

    def intersect(self, other: Window) -> Window:
        """Return the intersection with `other`, which may be empty."""
        return self.relative_to(other).clip(other.shape).translate(other.row, other.column)

    def relative_to(self, other: Window) -> Window:
        """Return the window in the pixel coordinates of `other`."""
        return self.translate(-other.row, -other.column)

    def translate(self, rows: int, columns: int) -> Window:
        return Window(self.row + rows, self.column + columns, *self.shape)

    def clip(self, shape: tuple[int, int]) -> Window:
        """Return the intersection with a raster of `shape`, which may be empty."""
        row, column = max(self.row, 0), max(self.column, 0)
        height = min(self.row + self.height, shape[0]) - row
        width = min(self.column + self.width, shape[1]) - column
        return Window(row, column, max(height, 0), max(width, 0))


@dataclass(frozen=True)
class Block:
    """The stored values of one window."""

    values: np.ndarray
    """(planes, H, W)."""
    masked: np.ndarray | None = None
    """(H, W) bool; True where the file's mask hides the pixel, or `outside` is True."""
    outside: np.ndarray | None = None
    """(H, W) bool; True beyond the raster's extent."""


class Raster(ABC):
    """Planes of stored values with their metadata. The constructor reads only the header."""

    origin: str
    """The path or argument to name in messages."""
    shape: tuple[int, int]
    count: int
    dtype: np.dtype
    grid: Footprint | None = None
    nodata: float | None = None
    band_names: Sequence[str | None] = ()
    """One for each plane, or empty."""
    date_count = 1
    """The planes are all the dates of each band in turn."""
    date_names: Sequence[str] = ()
    """One for each date, from a time coordinate; or empty."""
    scales: Sequence[float] = ()
    offsets: Sequence[float] = ()
    has_mask = False
    """Whether it stores a mask besides its values."""
    is_rgb = False
    """The format labels the first three planes red, green and blue."""
    has_alpha = False
    """The format labels the fourth plane alpha. `Block.masked` does not include it."""
    is_image_file = False
    """PNG and the like. In other formats `is_rgb` and `has_alpha` are often a writer's default."""
    grey_level_count: int | None = None
    """4 or 16 for an image of 2 or 4 bits, whose values are stretched over 0 to 255."""
    lossy_compression: str | None = None
    sensor: str | None = None
    cloud_mask_type: str | None = None
    """As the options `sensor` and `cloud_mask` name them, if a catalogue states them."""
    facts: Sequence[Fact] = ()
    """Further metadata to show with the interpretation."""
    vector_layer: Any = None
    """The features, if it is rasterized from them."""

    @abstractmethod
    def read(self, window: Window) -> Block:
        """Read `window`, which must lie inside the raster."""

    @property
    def palette(self) -> Mapping[int, int]:
        """The colour of each stored value, as 0xRRGGBB."""
        return {}

    @property
    def class_names(self) -> Mapping[int, str]:
        """The name of each stored value."""
        return {}

    def check_read_size(self, window: Window) -> None:
        if self.count * window.height * window.width * self.dtype.itemsize > MAX_ARRAY_BYTES:
            raise InputError(
                f"{self.origin}: {self.count:,} bands of {window.height:,}×{window.width:,} exceed "
                f"the limit of {MAX_ARRAY_BYTES >> 30} GiB uncompressed."
            )


type Layers = Mapping[str, Sequence[Raster]]
"""Rasters by role: truth, pred, image, rgb, clouds, prob, confidence or `layer:<name>`."""


class Scene(ABC):
    """The rasters of one location. The truth defines the grid. Scenes must be picklable."""

    name: str
    roles: Collection[str]
    """The roles that it may have, known without opening a file."""

    @abstractmethod
    def open_layers(self) -> Layers:
        """Open the rasters, at the latest on lookup. Raises InputError for an unreadable file."""

    @abstractmethod
    def get_signature(self, window: Window | None, sign_file: Callable[[str], str]) -> str:
        """Return text that changes with any file that `window` (None: the scene) depends on.

        `sign_file` returns the signature of a local path and its sidecar files.
        """

    def get_paths(self, role: str) -> Sequence[str]:
        """Return the role's separate files, whose names may hold dates."""
        return ()

    def open_base(self) -> Raster:
        """Open the raster that defines the grid."""
        return self.open_layers()["truth"][0]

    def read_grid(self) -> Footprint | None:
        return self.open_base().grid


def iter_tile_windows(raster: Raster, tile_size: int | None = None) -> Iterator[tuple[str, Window]]:
    """Yield each tile's name suffix and window. A chip is one tile, with an empty suffix."""
    height, width = raster.shape
    if height * width > MAX_SCENE_PIXELS:
        raise InputError(
            f"{raster.origin}: {height:,}×{width:,} is past the limit of {MAX_SCENE_PIXELS:,} "
            "pixels in one scene."
        )
    if is_chip(raster.shape, tile_size):
        yield "", Window(0, 0, height, width)
        return
    rows, columns = _split_axis(height, tile_size), _split_axis(width, tile_size)
    if len(rows) * len(columns) > _MAX_TILE_COUNT:
        raise InputError(
            f"{raster.origin}: would be cut into {len(rows) * len(columns):,} tiles, and the "
            f"limit is {_MAX_TILE_COUNT:,}. Choose a larger --tile-size."
        )
    for row, (top, bottom) in enumerate(rows):
        for column, (left, right) in enumerate(columns):
            yield f"_r{row}c{column}", Window(top, left, bottom - top, right - left)


def is_chip(shape: tuple[int, int], tile_size: int | None) -> bool:
    """Return whether a raster of `shape` is a single tile."""
    if tile_size:
        return len(_split_axis(max(shape), tile_size)) == 1
    return max(shape) <= MAX_CHIP_SIZE


def _split_axis(length: int, tile_size: int | None) -> list[tuple[int, int]]:
    """Return (start, stop) pairs. A remainder below a quarter of a tile joins the last tile."""
    step = tile_size or DEFAULT_TILE_SIZE
    return list(pairwise([0, *range(step, length - step // 4 + 1, step), length]))
