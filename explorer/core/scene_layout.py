"""Which tiles form one scene, and each tile's window in it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from explorer.core.graph import label_graph_components
from explorer.core.scene import Window
from explorer.core.schema import Footprint
from explorer.core.source import Source

_TOLERANCE_PIXELS = 0.01


@dataclass(frozen=True, eq=False)
class TiledScene:
    """Tiles on one pixel grid: those cut from a raster, and chips that adjoin by coordinates.

    Chips need not fill `shape`. They may overlap; a pixel is then labelled in at most one.
    """

    name: str
    """The name of its first raster or chip."""
    shape: tuple[int, int]
    grid: Footprint | None
    windows: dict[str, Window]
    """Each tile's window in the scene."""

    @cached_property
    def tiles(self) -> list[str]:
        return list(self.windows)

    @cached_property
    def _boxes(self) -> np.ndarray:
        return np.array([window.box for window in self.windows.values()]).T.copy()

    @cached_property
    def _tile_indices(self) -> dict[str, int]:
        return {tile: index for index, tile in enumerate(self.windows)}

    def get_tile_index(self, tile: str) -> int:
        """Return the index of `tile` in `tiles`."""
        return self._tile_indices[tile]

    def find_tiles(self, window: Window) -> list[str]:
        """Return the tiles that intersect `window`."""
        return [self.tiles[index] for index in np.flatnonzero(window.intersects(*self._boxes))]

    def find_seams(self, tile: str) -> list[Window]:
        """Return the windows of `tile`, in its own coordinates, that adjoin or overlap others."""
        window = self.windows[tile]
        return [
            self.windows[other].pad(1).relative_to(window).clip(window.shape)
            for other in self.find_tiles(window.pad(1))
            if other != tile
        ]

    @property
    def partition(self) -> TiledScene:
        """Disjoint windows that cover the tiles: the tiles themselves, unless they overlap."""
        return self._overlap_partition or self

    @cached_property
    def _overlap_partition(self) -> TiledScene | None:
        if len(self.windows) == 1 or not any(iter_intersecting_boxes(self._boxes.T)):
            return None
        height, width = (self._boxes[2:] - self._boxes[:2]).max(axis=1).tolist()
        cells = {
            (row // height * height, column // width * width)
            for top, left, bottom, right in self._boxes.T.tolist()
            for row, column in product((top, bottom - 1), (left, right - 1))
        }
        windows = {
            str(cell): Window(*cell, height, width).clip(self.shape) for cell in sorted(cells)
        }
        return replace(self, windows=windows)

    @cached_property
    def is_rectangle(self) -> bool:
        """Whether the tiles are disjoint and fill `shape`."""
        pixel_count = sum(window.height * window.width for window in self.windows.values())
        return self.partition is self and pixel_count == self.shape[0] * self.shape[1]


@dataclass(frozen=True, eq=False)
class SceneLayout:
    """A partition of one model's tiles into scenes. An independent chip is a one-tile scene."""

    scenes: list[TiledScene]

    @classmethod
    def from_source(cls, source: Source, shapes: Mapping[str, Sequence[int]]) -> SceneLayout:
        """Group the tiles of `source` whose (height, width) is in `shapes`. No file is read."""
        windows: dict[str, dict[str, Window]] = defaultdict(dict)
        grids: dict[str, Footprint | None] = {}
        series: dict[str, Hashable] = {}
        for tile, shape in shapes.items():
            location = source.locate_tile(tile)
            windows[location.scene][tile] = Window(*location.offset, *shape)
            grids[location.scene], series[location.scene] = location.grid, location.series
        scenes, groups = [], defaultdict(list)
        for name, grid in grids.items():
            scene = TiledScene(
                name, grid.shape if grid else _compute_extent(windows[name]), grid, windows[name]
            )
            if grid:
                groups[series[name], grid.crs, _round_basis(grid)].append(scene)
            else:
                scenes.append(scene)
        scenes += [scene for group in groups.values() for scene in _merge_adjoining_scenes(group)]
        ranks = {name: rank for rank, name in enumerate(grids)}
        return cls(sorted(scenes, key=lambda scene: ranks[scene.name]))

    @cached_property
    def _scenes_by_tile(self) -> dict[str, TiledScene]:
        return {tile: scene for scene in self.scenes for tile in scene.windows}

    @cached_property
    def typical_shape(self) -> tuple[int, int]:
        """The shape of the scene that holds the median pixel, with the scenes sorted by size."""
        shapes = sorted(
            (scene.shape for scene in self.scenes), key=lambda shape: (prod(shape), shape)
        )
        totals = np.cumsum(list(map(prod, shapes)))
        return shapes[np.searchsorted(totals, totals[-1] / 2)]

    @cached_property
    def max_pixel_count(self) -> int:
        """The size of the largest scene."""
        return max(prod(scene.shape) for scene in self.scenes)

    def get_scene(self, tile: str) -> TiledScene:
        return self._scenes_by_tile[tile]

    def get_window(self, tile: str) -> Window:
        """Return the window of `tile` in its scene."""
        return self.get_scene(tile).windows[tile]

    def locate_tiles(self, tiles: Sequence[str]) -> np.ndarray:
        """Return each tile's index into `scenes` and its first row and column there, as (N, 3)."""
        origins = {
            tile: (index, window.row, window.column)
            for index, scene in enumerate(self.scenes)
            for tile, window in scene.windows.items()
        }
        return np.array([origins[tile] for tile in tiles])

    def find_neighbours(self, tile: str, halo: int) -> list[str]:
        """Return the tiles of the scene within `halo` pixels of `tile`, including itself."""
        return self.get_scene(tile).find_tiles(self.get_window(tile).pad(halo))


def iter_intersecting_boxes(boxes: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of (N, 4) `boxes`, as (min x, min y, max x, max y), that overlap."""
    order = np.argsort(boxes[:, 0], kind="stable")
    left, bottom, right, top = (boxes[order, side] for side in range(4))
    stops = np.searchsorted(left, right)
    for i in np.flatnonzero(stops > np.arange(len(order)) + 1).tolist():
        others = slice(i + 1, stops[i])
        for j in np.flatnonzero((bottom[others] < top[i]) & (top[others] > bottom[i])).tolist():
            yield order[i], order[i + 1 + j]


def _compute_extent(windows: Mapping[str, Window]) -> tuple[int, int]:
    _, _, bottoms, rights = zip(*(window.box for window in windows.values()), strict=True)
    return max(bottoms), max(rights)


def _round_basis(grid: Footprint) -> tuple[float, ...]:
    """Return the pixel's size and rotation, without the rounding errors of the file's writer."""
    a, b, _, d, e, _ = grid.transform
    scale = max(map(abs, (a, b, d, e))) or 1
    return float(f"{scale:.6g}"), *(round(value / scale, 6) for value in (a, b, d, e))


def _merge_adjoining_scenes(scenes: list[TiledScene]) -> list[TiledScene]:
    """Merge `scenes`, which have one pixel size, where they touch and their pixels line up."""
    matrices = np.array([scene.grid.matrix for scene in scenes if scene.grid])
    if len(scenes) == 1 or not np.linalg.det(matrices[0]):
        return scenes
    offsets = np.linalg.solve(matrices[0], matrices[:, :, 2].T)[1::-1].T  # (row, column)
    boxes = np.hstack([offsets - 0.25, offsets + [scene.shape for scene in scenes] + 0.25])
    pairs = np.array(list(iter_intersecting_boxes(boxes)), np.int64).reshape(-1, 2)
    steps = offsets[pairs[:, 0]] - offsets[pairs[:, 1]]
    pairs = pairs[(np.abs(steps - steps.round()) < _TOLERANCE_PIXELS).all(axis=1)]
    if not len(pairs):
        return scenes
    groups = defaultdict(list)
    for index, label in enumerate(label_graph_components(len(scenes), *pairs.T).tolist()):
        groups[label].append(index)
    return [
        _merge_scenes([scenes[index] for index in indices], offsets[indices])
        for indices in groups.values()
    ]


def _merge_scenes(scenes: list[TiledScene], offsets: np.ndarray) -> TiledScene:
    offsets = (offsets - offsets.min(axis=0)).round().astype(np.int64)
    windows = {
        tile: window.translate(*offset)
        for scene, offset in zip(scenes, offsets.tolist(), strict=True)
        for tile, window in scene.windows.items()
    }
    height, width = (offsets + [scene.shape for scene in scenes]).max(axis=0).tolist()
    first, (row, column) = scenes[0], offsets[0].tolist()
    grid = first.grid and first.grid.crop(-row, -column, height, width)
    return TiledScene(first.name, (height, width), grid, windows)
