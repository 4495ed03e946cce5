"""Merges connected components that were labelled tile by tile.

Each tile contributes only its pixels along the seams, so memory grows with the seams' length.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from explorer.core.graph import label_graph_components
from explorer.core.scene import Window

type GroupReducer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps (N,) group indices and (N, k) values to the reduced values of each row's group."""


class SeamComponents(NamedTuple):
    """The components of one tile that touch a seam."""

    labels: np.ndarray
    values: np.ndarray
    """(len(labels), k)."""
    pixels: np.ndarray
    """The scene row, scene column, code and index into `labels` of each seam pixel, as (4, N)."""


def extract_seam_components(
    codes: np.ndarray, labels: np.ndarray, values: np.ndarray, window: Window, seams: list[Window]
) -> SeamComponents:
    """Summarize the tile at `window` of its scene. `seams` is from `TiledScene.find_seams`.

    `labels` numbers the components of the (H, W) `codes`, and `values` has a row for each label.
    """
    positions = [np.mgrid[seam.slices].reshape(2, -1) for seam in seams]
    rows, columns = np.hstack([np.zeros((2, 0), np.int64), *positions])
    is_foreground = labels[rows, columns] != 0
    rows, columns = rows[is_foreground], columns[is_foreground]
    seam_labels, indices = np.unique(labels[rows, columns], return_inverse=True)
    pixels = [rows + window.row, columns + window.column, codes[rows, columns], indices]
    return SeamComponents(seam_labels, values[seam_labels], np.array(pixels, np.int32))


class MergedValues(NamedTuple):
    """The values of the whole components, for each tile's labels that touch a seam."""

    offsets: np.ndarray
    """The first row of each tile, followed by the row count."""
    labels: np.ndarray
    values: np.ndarray

    def update_values(self, tile_index: int, values: np.ndarray) -> np.ndarray:
        """Return a copy of one tile's `values` by label, with the merged ones substituted."""
        rows, values = slice(*self.offsets[tile_index : tile_index + 2]), values.copy()
        values[self.labels[rows]] = self.values[rows]
        return values


def merge_components(tiles: Sequence[SeamComponents], reduce: GroupReducer) -> MergedValues:
    """Join the components of a scene's `tiles` that have 8-connected pixels of equal code."""
    offsets = np.cumsum([0, *(len(tile.labels) for tile in tiles)])
    rows, columns, codes, nodes = np.hstack([tile.pixels for tile in tiles])
    nodes += np.repeat(offsets[:-1], [tile.pixels.shape[1] for tile in tiles])
    stride = int(columns.max(initial=0)) + 2  # an unused column separates the rows
    keys = rows.astype(np.int64) * stride + columns
    order = np.argsort(keys, kind="stable")
    keys, codes, nodes = keys[order], codes[order], nodes[order]
    edges = []
    for step in (1, stride - 1, stride, stride + 1):
        others = np.searchsorted(keys, keys + step).clip(max=len(keys) - 1)
        is_edge = (keys[others] == keys + step) & (codes[others] == codes)
        edges.append([nodes[is_edge], nodes[others[is_edge]]])
    groups = label_graph_components(offsets[-1], *np.hstack(edges))
    values = reduce(groups, np.concatenate([tile.values for tile in tiles]))
    return MergedValues(offsets, np.concatenate([tile.labels for tile in tiles]), values)


def sum_by_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A `GroupReducer` that sums each column."""
    totals = np.zeros_like(values)
    np.add.at(totals, groups, values)
    return totals[groups]


def find_minimum_by_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A `GroupReducer` that selects the lexicographically smallest row."""
    order = np.lexsort((*values.T[::-1], groups))
    return values[order[np.searchsorted(groups[order], groups)]]
