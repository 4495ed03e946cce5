"""Features: named per-pixel values that selections and counts refer to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from explorer.core.coordinates import Coordinate
from explorer.core.legend import Legend
from explorer.core.scene_layout import TiledScene
from explorer.core.scene_reader import SceneReader
from explorer.core.selection import CategoryName, Value
from explorer.core.source import Source
from explorer.core.tile import Tile

OUTCOME_NAMES = ("truth", "pred", "correct", "tile")


@dataclass(frozen=True, eq=False)
class Feature:
    """A named value for every pixel.

    Attributes
    ----------
    name : str
        The identifier used in selections.
    label, family, unit : str
        The display name, the group that it is listed in, and the unit of its values.
    compute : callable
        Maps a `Tile` to an (H, W) array with NaN for missing values, or to None if the whole
        tile is missing. Values are stored and compared as float32.
    levels : tuple of float, optional
        All possible values in ascending order, for a discrete feature.
    level_names : tuple of str, optional
        The name of each level. A selection may use a name in place of its value.
    edges : tuple of float, optional
        Histogram bin edges, where uniform bins fitted to the data would mislead. The first and
        last bins also count the values beyond them.
    clouds_only : bool
        `compute` is an elementwise function of `tile.clouds` and `tile.unobserved`, so the engine
        can tabulate it.
    focus : bool
        The value depends on the outcome, so filtering by it would invalidate scores.
    on_demand : bool
        Index and search it only when it is named: it is expensive, or one of many variants.
    version : str or None
        Part of the cache key; change it when the values change. If None, the values are cached
        only for the lifetime of the process.
    source_dependencies : tuple of Source
        Other models whose files `compute` reads. Their fingerprints are part of the cache key.
    halo : float
        How many pixels beyond its tile `compute` looks; `math.inf` for the whole scene. The
        fingerprints of the tiles within that distance are part of the cache key.
    internal : bool
        An analysis counts it, but it is not listed: its values mean nothing to a user.
    wide_integers : bool
        float32 would round the values: integers that may exceed 2**24, or coordinates. They are
        also stored as float64, so that counts and rows are exact up to 2**53. A polygon clause
        uses these values if both of its features have them.
    category_type : {"text", "codes"}, optional
        Set if the levels are unordered categories, which requires `level_names`. The levels of
        "codes" are the user's stored values; those of "text" are internal and never shown.
    edge_names : tuple of str, optional
        The text of each of `edges`. An empty last name means that the last bin is a single value.
    coordinate : Coordinate, optional
        Set if the value is a coordinate of the pixel's centre. Its clauses then need no column.
    """

    name: str
    label: str
    family: str
    compute: Callable[[Tile], np.ndarray | None]
    unit: str = ""
    levels: tuple[float, ...] | None = None
    level_names: tuple[str, ...] | None = None
    edges: tuple[float, ...] | None = None
    clouds_only: bool = False
    focus: bool = False
    on_demand: bool = False
    version: str | None = "1"
    source_dependencies: tuple[Source, ...] = ()
    halo: float = 0
    internal: bool = False
    wide_integers: bool = False
    category_type: Literal["text", "codes"] | None = None
    edge_names: tuple[str, ...] | None = None
    coordinate: Coordinate | None = None

    @cached_property
    def categories(self) -> tuple[Value, ...]:
        """The literal of each category: its name, or its code if it has none. Else empty."""
        if self.category_type is None:
            return ()
        return tuple(
            int(level)
            if self.category_type == "codes" and name == str(level)
            else CategoryName.from_level(name, level)
            for level, name in zip(self.levels or (), self.level_names or (), strict=True)
        )

    @property
    def dtype(self) -> type[np.floating]:
        """The type in which values are compared."""
        return np.float64 if self.wide_integers else np.float32

    @property
    def axis_label(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


@dataclass(frozen=True)
class UnavailableFeature:
    """The names of features that the data does not support, with the reason."""

    names: tuple[str, ...]
    reason: str


class SceneStore(Protocol):
    """What a feature with a halo needs of a model's scenes. It is picklable."""

    reader: SceneReader

    def get_or_compute(
        self, scene: TiledScene, key: str, compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """Return the arrays cached under `key`, calling `compute` if a tile of `scene` changed."""


@dataclass(frozen=True)
class FeatureContext:
    """The inputs from which a feature family determines which features to create."""

    source: Source
    other_sources: Mapping[str, Source]
    legend: Legend
    tiles: list[str]
    """The source's readable tiles."""
    shapes: np.ndarray
    """The (height, width) of each of `tiles`."""
    get_scene_store: Callable[[], SceneStore]
    """A function, because most queries do not need the tiles to be grouped into scenes."""

    def sample_tiles(self, count: int) -> list[str]:
        """Return up to `count` evenly spaced tiles."""
        return self.tiles[:: -(-len(self.tiles) // count)]
