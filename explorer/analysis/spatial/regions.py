"""Connected regions of pixels, which may span the tiles of a scene."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from explorer.analysis.spatial.region_table import merge_chunks
from explorer.core.labels import NO_LABEL
from explorer.core.legend import Legend
from explorer.core.scene_layout import SceneLayout, TiledScene
from explorer.core.selection import SelectionLike
from explorer.imaging import seams
from explorer.imaging.morphology import dilate_square

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_FIXED_POINT_SCALE = float(1 << 24)
"""Values are summed as integers, so that rounding does not depend on how a scene is tiled."""


class RegionMerger:
    """Reduces the values of each tile's regions over the whole regions that they are part of.

    Call `add_tile` for every tile that has a region, and then `merge_values`.
    """

    def __init__(self, layout: SceneLayout, reduce: seams.GroupReducer) -> None:
        self._layout, self._reduce = layout, reduce
        self._tiles: dict[TiledScene, dict[str, seams.SeamComponents]] = defaultdict(dict)
        self._merged: dict[str, tuple[seams.MergedValues, int]] = {}

    def add_tile(
        self, tile: str, codes: np.ndarray, labels: np.ndarray, values: np.ndarray
    ) -> None:
        """`labels` numbers the regions of the (H, W) `codes`; `values` has a row for each label."""
        scene = self._layout.get_scene(tile)
        if len(scene.windows) > 1:
            self._tiles[scene][tile] = seams.extract_seam_components(
                codes, labels, values, scene.windows[tile], scene.find_seams(tile)
            )

    def merge_values(self, tile: str, values: np.ndarray) -> np.ndarray:
        """Return the reduced values, given the `values` that were added for `tile`."""
        if tiles := self._tiles.pop(self._layout.get_scene(tile), None):
            merged = seams.merge_components(list(tiles.values()), self._reduce)
            self._merged |= {name: (merged, index) for index, name in enumerate(tiles)}
        if tile not in self._merged:
            return values
        merged, index = self._merged[tile]
        return merged.update_values(index, values)


def find_regions(
    engine: QueryEngine,
    iter_chunks: Callable[[], Iterable[dict[str, np.ndarray]]],
    summed_names: Sequence[str] = (),
) -> dict[str, np.ndarray]:
    """Find the 8-connected regions of one truth and one prediction among some pixels.

    `iter_chunks` yields the pixels as `QueryEngine.iter_rows` does, with ``truth``, ``pred`` and
    `summed_names`, whose values are from 0 to 1. The result has each region's size, ``pixels``, its
    sum of each of `summed_names`, and the ``tile`` (an index), ``row``, ``col``, ``truth`` and
    ``pred`` of its first pixel that is nearest to its centroid.
    """
    from explorer.imaging.connected_components import ConnectedComponents

    layout = engine.scene_layout
    moments = RegionMerger(layout, seams.sum_by_group)
    if len(layout.scenes) < len(engine.tiles):
        for part in _iter_tile_regions(engine, iter_chunks(), summed_names):
            moments.add_tile(part.tile, part.codes, part.labels, part.moments)
    nearest, candidates = RegionMerger(layout, seams.find_minimum_by_group), []
    for part in _iter_tile_regions(engine, iter_chunks(), summed_names):
        totals = moments.merge_values(part.tile, part.moments)
        labels = part.labels[part.pixels["row"], part.pixels["col"]]
        sizes, *sums = totals[labels, :3].T
        # Integer numerators, so that ties do not depend on the scene's origin.
        distances = np.hypot(*(part.positions * sizes - sums))
        indices = ConnectedComponents(labels, totals[:, 0]).find_peak_indices(-distances)
        indices = np.append(0, indices)  # a row for the background label
        keys = np.vstack([distances[indices], part.positions[:, indices]]).T
        nearest.add_tile(part.tile, part.codes, part.labels, keys)
        columns = {name: column[indices] for name, column in part.pixels.items()}
        columns |= dict(zip(summed_names, totals[:, 3:].T / _FIXED_POINT_SCALE, strict=True))
        candidates.append((part.tile, keys, columns | {"pixels": totals[:, 0]}))
    regions = [
        dict.fromkeys(("tile", "row", "col", "truth", "pred"), np.zeros(0, np.int32))
        | {"pixels": np.zeros(0, np.int64)}
        | dict.fromkeys(summed_names, np.zeros(0))
    ]
    for tile, keys, columns in candidates:
        is_nearest = (nearest.merge_values(tile, keys) == keys).all(axis=1)
        regions.append({name: column[1:][is_nearest[1:]] for name, column in columns.items()})
    return merge_chunks(regions)


class _TileRegions(NamedTuple):
    tile: str
    pixels: dict[str, np.ndarray]
    """The tile's rows from `QueryEngine.iter_rows`."""
    positions: np.ndarray
    """Their scene rows and columns, as (2, N)."""
    codes: np.ndarray
    labels: np.ndarray
    moments: np.ndarray
    """For each label: the pixel count, the sums of `positions`, then the fixed-point sums."""


def _iter_tile_regions(
    engine: QueryEngine, chunks: Iterable[dict[str, np.ndarray]], summed_names: Sequence[str]
) -> Iterator[_TileRegions]:
    from explorer.imaging.connected_components import label_components

    for chunk in chunks:
        pairs = _encode_pairs(engine.legend, chunk["truth"], chunk["pred"])
        tile_starts = np.flatnonzero(np.diff(chunk["tile"], prepend=-1)).tolist()
        for start, stop in pairwise([*tile_starts, len(pairs)]):
            tile = engine.tiles[chunk["tile"][start]]
            window = engine.scene_layout.get_window(tile)
            rows, columns = chunk["row"][start:stop], chunk["col"][start:stop]
            codes = np.full(window.shape, NO_LABEL, np.int32)
            codes[rows, columns] = pairs[start:stop]
            components = label_components(codes)
            # Rows are sorted by cloud pattern too, but ties must go to the first in the image.
            order = np.argsort(rows * window.width + columns, kind="stable")
            pixels = {name: column[start:stop][order] for name, column in chunk.items()}
            positions = np.array(
                [rows[order] + window.row, columns[order] + window.column], np.int64
            )
            labels = components.labels[pixels["row"], pixels["col"]]
            summands = [
                *positions,
                *(np.rint(pixels[name] * _FIXED_POINT_SCALE) for name in summed_names),
            ]
            sums = [np.bincount(labels, values).astype(np.int64) for values in summands]
            moments = np.column_stack([components.sizes, *sums])
            yield _TileRegions(tile, pixels, positions, codes, components.labels, moments)


def _encode_pairs(legend: Legend, truth: np.ndarray, pred: np.ndarray) -> np.ndarray:
    pairs = legend.get_indices(truth) * (len(legend) + 1) + legend.get_indices(pred)
    return pairs.astype(np.int32)


def read_selected_pairs(engine: QueryEngine, tile: str, where: SelectionLike) -> np.ndarray:
    """Return each pixel's flat index in the confusion matrix; NO_LABEL unless `where` matches."""
    labels = engine.tile_reader.read_tile(tile)
    pairs = _encode_pairs(engine.legend, labels.truth, labels.pred)
    return np.where(engine.build_mask(tile, where), pairs, np.int32(NO_LABEL))


def build_region_mask(
    layout: SceneLayout, tile: str, pixel: tuple[int, int], read_codes: Callable[[str], np.ndarray]
) -> np.ndarray | None:
    """Return the pixels of `tile` in the region of equal code at its (row, column) `pixel`.

    They include the parts that are connected only through other tiles. `read_codes` returns a
    tile's (H, W) codes. The result is None if the code at `pixel` is NO_LABEL.
    """
    from explorer.imaging.connected_components import label_components

    if (code := read_codes(tile)[pixel]) == NO_LABEL:
        return None

    @lru_cache(maxsize=9)
    def label_tile(name: str) -> np.ndarray:
        return label_components(np.where(read_codes(name) == code, code, NO_LABEL)).labels

    # A flood fill by components, which reads only the tiles that the region touches.
    scene, reached = layout.get_scene(tile), defaultdict[str, list[int]](list)
    seeds = {tile: np.zeros(scene.windows[tile].shape, bool)}
    seeds[tile][pixel] = True
    while seeds:
        labels = label_tile(name := next(iter(seeds)))
        new_labels = np.setdiff1d(labels[seeds.pop(name)], [0, *reached[name]])
        reached[name] += new_labels.tolist()
        window = scene.windows[name].pad(1)
        grown = dilate_square(np.pad(np.isin(labels, new_labels), 1), 1)
        for other in scene.find_tiles(window):
            other_window = scene.windows[other]
            common = window.intersect(other_window)
            if other != name and (part := grown[common.relative_to(window).slices]).any():
                other_seeds = seeds.setdefault(other, np.zeros(other_window.shape, bool))
                other_seeds[common.relative_to(other_window).slices] |= part
    return np.isin(label_tile(tile), reached[tile])
