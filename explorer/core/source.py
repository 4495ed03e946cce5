"""One model's tiles, however they are stored: all that the layers above `io` know of inputs."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from explorer.core.embeddings import Embeddings
from explorer.core.legend import ClassStyle
from explorer.core.schema import Footprint, Schema
from explorer.core.tile import Tile
from explorer.core.zones import Zones

POLYGON_LAYER = "polygon_id"
"""The layer that holds the id of the labelled polygon that a pixel belongs to."""


@dataclass(frozen=True)
class Fact:
    """One decision about how an input is read."""

    name: str
    value: str
    origin: str
    """The path of a dataset.toml, "Options", "metadata", "name", "values" or "default"."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keys of dataset.toml that would declare it."""

    @property
    def origin_label(self) -> str:
        labels = {
            "Options": "an option",
            "metadata": "the file's metadata",
            "name": "its name",
            "values": "the stored values",
            "default": "the default",
        }
        return labels.get(self.origin, self.origin)


@dataclass(frozen=True)
class InputDescription:
    """How one input was interpreted."""

    role: str
    path: str
    """One of its files, or the name of an array."""
    facts: tuple[Fact, ...]


@dataclass(frozen=True)
class TileColumn:
    """One column of the tile metadata table."""

    values: dict[str, float]
    """The value or category level of every tile; NaN where it has none."""
    keywords: dict[str, Any] | None
    """Keywords of `Feature`; None if it has too many categories to be a feature."""


@dataclass(frozen=True)
class TileLocation:
    """The raster or chip that a tile was cut from."""

    scene: str
    grid: Footprint | None
    """That of the whole raster."""
    offset: tuple[int, int] = (0, 0)
    """The tile's first (row, column) in it."""
    series: Hashable = None
    """Rasters are joined only within a series: two dates are separate observations."""


@dataclass(eq=False, kw_only=True)
class Source(ABC):
    """Thread-safe, and picklable for cluster workers."""

    model: str
    tiles: list[str]
    schema: Schema
    identity: str | None
    """The cache key: the files' location, and everything that changes what is read from them.
    None for data that cannot be recognised again, whose index ends with the process."""
    location: str = ""
    """The path to show to the user, which exports must not overwrite."""
    classes: dict[int, ClassStyle] = field(default_factory=dict)
    """Declared classes, which count even where absent."""
    class_names: dict[int, str] = field(default_factory=dict)
    """Names from the files' metadata, for whichever of these codes occur."""
    colours: dict[int, str] = field(default_factory=dict)
    """Colours from a palette, for whichever of these codes occur."""
    prob_classes: tuple[int, ...] | None = None
    """The code of each plane of `prob`; None for the dataset's classes in ascending order."""
    descriptions: list[InputDescription] = field(default_factory=list)
    declared_options: dict[str, Any] = field(default_factory=dict)
    """The keys that dataset.toml files and arguments set."""
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason for each tile that was left out of `tiles` before any was read."""
    groups: dict[str, str] = field(default_factory=dict)
    """The declared group of each tile, for resampling and cross-validation."""
    layer_metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Keywords of `Feature`, such as a label or levels, for any of `schema.layers`."""
    tile_columns: dict[str, TileColumn] = field(default_factory=dict)
    zones: Zones | None = None
    embeddings: Embeddings | None = None
    watched_files: dict[str, str] = field(default_factory=dict)
    """The signatures, when they were read, of files that no tile's fingerprint covers."""
    synthetic: bool = False
    tiled_from_scenes: bool = False
    """The tiles are windows of rasters or arrays, and not the user's own sampling units."""

    @property
    def original(self) -> Source:
        """The source that reads the files: this one, unless it is derived from another."""
        return self

    @abstractmethod
    def open_tile(self, tile: str) -> Tile:
        """Raise InputError if the tile is unusable; it is then skipped and counted."""

    @abstractmethod
    def get_fingerprint(self, tile: str) -> str:
        """Return text that changes whenever any of the tile's files does, as of this call."""

    def get_fingerprints(self, tiles: Sequence[str]) -> list[str]:
        return [self.get_fingerprint(tile) for tile in tiles]

    def iter_batches(self, tiles: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """Yield `tiles`, in order, in the groups that `open_batch` can read at once."""
        return ((tile,) for tile in tiles)

    def open_batch(self, tiles: tuple[str, ...]) -> Tile:
        return self.open_tile(tiles[0])

    def get_tile_shape(self, tile: str) -> tuple[int, ...] | None:
        """Return the shape of a tile, even a skipped one, from its header; None if unreadable."""
        return None

    def get_footprint(self, tile: str) -> Footprint | None:
        return None

    def locate_tile(self, tile: str) -> TileLocation:
        return TileLocation(tile, self.get_footprint(tile))

    def get_position(self, tile: str) -> Footprint | None:
        """Return the tile's footprint, or without coordinates its window in its scene."""
        return self.get_footprint(tile)

    def verify_codes(self, tiles: Sequence[str], cells: np.ndarray, ignored: np.ndarray) -> None:  # noqa: B027
        """Raise InterpretationError if the labels of all `tiles` contradict the interpretation.

        `cells` has a row of (tile index, truth code, predicted code) for each that occurs, and
        `ignored` is each tile's number of ignored pixels.
        """
