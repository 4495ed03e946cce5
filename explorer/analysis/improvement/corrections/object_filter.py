"""Merges objects below a minimum size into their surroundings, across tile seams.

A scene of several tiles takes two passes before any tile can be computed alone. The first sums
the sizes of the objects that touch a seam, and the second sums the votes of the small ones.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from explorer.core.feature import SceneStore
from explorer.core.labels import NO_LABEL
from explorer.core.legend import Legend
from explorer.core.scene_layout import TiledScene
from explorer.core.scene_reader import SceneReader
from explorer.core.threads import map_in_threads
from explorer.core.tile import Tile
from explorer.imaging.connected_components import label_components
from explorer.imaging.label_filters import count_neighbour_votes, get_component_codes
from explorer.imaging.seams import (
    MergedValues,
    SeamComponents,
    extract_seam_components,
    merge_components,
    sum_by_group,
)


@dataclass(frozen=True, eq=False)
class ObjectFilter:
    """A `window_name` is that of one of the disjoint windows of `scene.partition`."""

    reader: SceneReader
    store: SceneStore
    input_key: str
    """Identifies, in `store`, the predictions that `reader` returns."""
    legend: Legend
    min_size: int

    def predict(self, tile: Tile) -> np.ndarray:
        scene = self.reader.layout.get_scene(tile.name)
        if len(scene.windows) == 1:
            return self._filter_window(scene, tile.name, tile.pred)
        window, partition = scene.windows[tile.name], scene.partition
        result = np.full(window.shape, NO_LABEL, np.int32)
        for name in partition.find_tiles(window):
            part = self._filter_window(scene, name, self._read_pred(scene, name))
            common = window.intersect(partition.windows[name])
            part = part[common.relative_to(partition.windows[name]).slices]
            result[common.relative_to(window).slices] = part
        return result

    def _read_pred(self, scene: TiledScene, window_name: str) -> np.ndarray:
        return self.reader.read_window(scene, scene.partition.windows[window_name])[1]

    def _filter_window(self, scene: TiledScene, window_name: str, pred: np.ndarray) -> np.ndarray:
        labels, votes = self._count_votes(scene, window_name, pred)
        if len(scene.windows) > 1:
            merged = MergedValues(**self._get_merged_votes(scene))
            votes = merged.update_values(scene.partition.get_tile_index(window_name), votes)
        codes = np.array(self.legend.codes, np.int32)[votes.argmax(axis=1)]
        codes[~votes.any(axis=1)] = NO_LABEL
        result, pixels = pred.copy(), np.flatnonzero(labels != 0)
        new_codes = codes[labels.ravel()[pixels]]
        result.ravel()[pixels[new_codes != NO_LABEL]] = new_codes[new_codes != NO_LABEL]
        return result

    def _count_votes(
        self, scene: TiledScene, window_name: str, pred: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (H, W) labels of the small objects, and each label's votes by class."""
        components, class_count = label_components(pred), len(self.legend)
        partition, sizes = scene.partition, components.sizes
        window = partition.windows[window_name].pad(1)
        voters = np.full(window.shape, class_count, np.int32)
        if len(scene.windows) > 1:
            summary = self._get_merged_sizes(scene)
            merged = MergedValues(summary["offsets"], summary["labels"], summary["values"])
            sizes = merged.update_values(partition.get_tile_index(window_name), sizes[:, None])
            sizes = sizes[:, 0]
            for index in map(partition.get_tile_index, partition.find_tiles(window)):
                pixels = summary["pixels"][:, slice(*summary["pixel_offsets"][index : index + 2])]
                rows, columns, codes, nodes = pixels
                is_voter = window.intersects(rows, columns, rows + 1, columns + 1)
                is_voter &= merged.values[merged.offsets[index] + nodes, 0] >= self.min_size
                positions = rows[is_voter] - window.row, columns[is_voter] - window.column
                voters[positions] = self.legend.get_indices(codes[is_voter])
        classes = self.legend.get_indices(get_component_codes(components.labels, pred, len(sizes)))
        is_small = (sizes < self.min_size) & (classes < class_count)
        voters[1:-1, 1:-1] = components.map_values(
            np.where(is_small, class_count, classes).astype(np.int32)
        )
        labels = components.map_values((is_small.cumsum() * is_small).astype(np.int32))
        return labels, count_neighbour_votes(labels, voters, is_small.sum() + 1, class_count)

    def _get_merged_sizes(self, scene: TiledScene) -> dict[str, np.ndarray]:
        def label_window(name: str, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            components = label_components(pred)
            return components.labels, components.sizes[:, None]

        def compute_summary() -> dict[str, np.ndarray]:
            parts = self._extract_seams(scene, label_window)
            return merge_components(parts, sum_by_group)._asdict() | {
                "pixels": np.hstack([part.pixels for part in parts]),
                "pixel_offsets": np.cumsum([0, *(part.pixels.shape[1] for part in parts)]),
            }

        key = f"object sizes:{self.input_key}"
        return self.store.get_or_compute(scene, key, compute_summary)

    def _get_merged_votes(self, scene: TiledScene) -> dict[str, np.ndarray]:
        def compute_summary() -> dict[str, np.ndarray]:
            parts = self._extract_seams(scene, lambda *args: self._count_votes(scene, *args))
            return merge_components(parts, sum_by_group)._asdict()

        key = f"object votes:{self.min_size}:{self.input_key}"
        return self.store.get_or_compute(scene, key, compute_summary)

    def _extract_seams(
        self,
        scene: TiledScene,
        label_window: Callable[[str, np.ndarray], tuple[np.ndarray, np.ndarray]],
    ) -> list[SeamComponents]:
        def extract_window(name: str) -> SeamComponents:
            pred, window = self._read_pred(scene, name), scene.partition.windows[name]
            labels, values = label_window(name, pred)
            seams = scene.partition.find_seams(name)
            return extract_seam_components(pred, labels, values, window, seams)

        return list(map_in_threads(extract_window, scene.partition.tiles))
