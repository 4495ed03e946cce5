"""Computes the distances, objects and error types of a scene, one chunk at a time.

A first pass over the scene caches a summary of each chunk's border. Any chunk can then be computed
on its own, with the values that it has in the uncut scene.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from explorer.core.feature import SceneStore
from explorer.core.labels import NO_LABEL
from explorer.core.scene import Window
from explorer.core.scene_layout import TiledScene
from explorer.core.threads import map_in_threads
from explorer.core.tile import Tile
from explorer.imaging import seams
from explorer.imaging.boundary_errors import BoundaryErrorAnalysis, ComponentValues
from explorer.imaging.distance_transform import compute_boundary_distance
from explorer.imaging.morphology import dilate_square
from explorer.imaging.site_index import SiteIndex, find_outermost_sites

_MAX_EXACT_FLOAT32 = 1 << 24
# The error types need all of these, so they are summarized in one pass.
_ERROR_COMPONENT_NAMES = (
    "objects",
    "segments",
    "false_negative_candidates",
    "false_positive_candidates",
)


def compute_tile_values(
    store: SceneStore, width: int, version: str, name: str, tile: Tile
) -> np.ndarray:
    """Return the attribute `name` of `GeometryChunk` in the window of `tile`."""
    scene = store.reader.layout.get_scene(tile.name)
    window = scene.windows[tile.name]

    def create_chunks() -> list[GeometryChunk]:
        geometry = SceneGeometry(store, scene, width, version)
        if len(scene.windows) == 1:
            return [GeometryChunk(geometry, tile.name, (tile.truth, tile.pred))]
        return [GeometryChunk(geometry, key) for key in scene.partition.find_tiles(window)]

    chunks = tile.get_or_compute("geometry chunks", create_chunks)
    if chunks[0].window == window:
        return getattr(chunks[0], name)
    values = np.empty(window.shape)
    for chunk in chunks:
        common = window.intersect(chunk.window)
        part = getattr(chunk, name)[common.relative_to(chunk.window).slices]
        values[common.relative_to(window).slices] = part
    return values


@dataclass(frozen=True)
class SceneGeometry:
    """The summaries of one scene. Each is computed in a pass over the chunks, when first needed."""

    store: SceneStore
    scene: TiledScene
    width: int
    version: str

    def merge_values(self, key: str, name: str, values: np.ndarray) -> np.ndarray:
        """Given chunk `key`'s values for the components `name`, return those of the whole ones."""
        if len(self.scene.windows) == 1:
            return values
        names = _ERROR_COMPONENT_NAMES if name in _ERROR_COMPONENT_NAMES else (name,)
        arrays = self._get_summary(names[0], lambda: self._merge_components(names))
        merged = seams.MergedValues(
            *(arrays[f"{name} {field}"] for field in seams.MergedValues._fields)
        )
        return merged.update_values(self.scene.partition.get_tile_index(key), values)

    def get_site_index(self, name: str) -> SiteIndex:
        """Return the index of the attribute `name` of all chunks."""

        def build_index() -> dict[str, np.ndarray]:
            return SiteIndex.from_groups(self._map_chunks(attrgetter(name)))._asdict()

        return SiteIndex(**self._get_summary(name, build_index))

    def _get_summary(
        self, name: str, compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        return self.store.get_or_compute(self.scene, f"{name}:{self.version}:{self.width}", compute)

    def _merge_components(self, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        summaries = self._map_chunks(lambda chunk: list(map(chunk.extract_seams, names)))
        arrays: dict[str, np.ndarray] = {}
        for name, chunks in zip(names, zip(*summaries, strict=True), strict=True):
            reduce = seams.find_minimum_by_group if name == "peaks" else seams.sum_by_group
            merged = seams.merge_components(chunks, reduce)
            arrays |= {f"{name} {key}": array for key, array in merged._asdict().items()}
        return arrays

    def _map_chunks[Result](self, function: Callable[[GeometryChunk], Result]) -> list[Result]:
        keys = self.scene.partition.tiles
        return list(map_in_threads(lambda key: function(GeometryChunk(self, key)), keys))


class GeometryChunk:
    """The window `key` of `scene.partition`. Each geometry feature is an attribute of its name.

    `labels` is the truth and the prediction of a one-tile scene, which need not be read again.
    """

    def __init__(
        self, geometry: SceneGeometry, key: str, labels: tuple[np.ndarray, np.ndarray] | None = None
    ) -> None:
        self._geometry, self._scene, self._key, self._labels = geometry, geometry.scene, key, labels
        self.window = self._scene.partition.windows[key]

    @cached_property
    def boundary_distance(self) -> np.ndarray:
        distance = compute_boundary_distance(truth := self._analysis.truth)
        if len(self._scene.windows) > 1:
            sites = self._geometry.get_site_index("class_sites")
            sites.lower_distances(distance, truth, self.window)
        return distance

    @cached_property
    def edge_distance(self) -> np.ndarray:
        """The distance to the nearest pixel that is in no tile, minus 1."""
        rows, columns = (
            np.minimum(indices + 1, length - indices).astype(np.float32)
            for indices, length in zip(np.ogrid[self.window.slices], self._scene.shape, strict=True)
        )
        distance = np.minimum(rows, columns)
        if not self._scene.is_rectangle:
            is_covered = self._compute_coverage(self.window)
            if not is_covered.all():
                distance = np.fmin(distance, compute_boundary_distance(is_covered))
            sites = self._geometry.get_site_index("outline_sites")
            sites.lower_distances(distance, is_covered, self.window)
        return distance - 1

    @property
    def object_size(self) -> np.ndarray:
        sizes = self._analysis.get_totals("object_sizes")[:, 0]
        dtype = np.float32 if sizes.max() <= _MAX_EXACT_FLOAT32 else np.float64
        return self._map_object_values(sizes[1:], dtype)

    @property
    def object_recall(self) -> np.ndarray:
        true_positives, sizes = map(self._analysis.get_totals, ("objects", "object_sizes"))
        return self._map_object_values(true_positives[1:, 0] / sizes[1:, 0], np.float32)

    @property
    def object_centre(self) -> np.ndarray:
        """1 at the first pixel of each object that is farthest from its boundary and the edge."""
        peaks = self._find_peaks().values
        is_centre = (self._geometry.merge_values(self._key, "peaks", peaks) == peaks).all(axis=1)
        rows, columns = peaks[1:, 1:][is_centre[1:]].astype(np.int64).T
        centres = np.zeros(self.window.shape, np.uint8)
        centres[rows - self.window.row, columns - self.window.column] = 1
        return centres

    @property
    def error_type(self) -> np.ndarray:
        return self._analysis.classify_false_negatives()

    @property
    def false_alarm_type(self) -> np.ndarray:
        categories = self._analysis.classify_false_positives().astype(np.float32)
        categories[self._analysis.pred == NO_LABEL] = np.nan
        return categories

    @property
    def boundary_band(self) -> np.ndarray:
        truth_band, pred_band = self._analysis.compute_boundary_bands()
        return truth_band + pred_band * np.uint8(2)

    @property
    def class_sites(self) -> np.ndarray:
        return find_outermost_sites(self._analysis.truth, self.window)

    @property
    def outline_sites(self) -> np.ndarray:
        """The pixels in no tile that adjoin the chunk's covered pixels, as sites of code 0."""
        window = self.window.pad(1)
        is_covered = self._compute_coverage(window)
        rows, columns = np.nonzero(dilate_square(is_covered, 1) & ~is_covered)
        return np.column_stack([rows + window.row, columns + window.column, np.zeros_like(rows)])

    def extract_seams(self, name: str) -> seams.SeamComponents:
        codes, components, values = (
            self._find_peaks() if name == "peaks" else getattr(self._analysis, name)
        )
        chunk_seams = self._scene.partition.find_seams(self._key)
        return seams.extract_seam_components(
            codes, components.labels, values, self.window, chunk_seams
        )

    @cached_property
    def _analysis(self) -> BoundaryErrorAnalysis:
        geometry, labels, halo = self._geometry, self._labels, 0
        if labels is None:
            halo = BoundaryErrorAnalysis.get_halo(geometry.width)
            truth, pred = geometry.store.reader.read_window(self._scene, self.window.pad(halo))
        else:
            truth, pred = labels
        merge_values = partial(geometry.merge_values, self._key)
        return BoundaryErrorAnalysis(truth, pred, geometry.width, halo, merge_values)

    def _find_peaks(self) -> ComponentValues:
        """Return the objects with the negated depth and the scene position of the deepest pixel."""
        depth = np.fmin(self.boundary_distance, self.edge_distance + 1)
        objects = self._analysis.object_sizes
        indices = np.append(0, objects.components.find_peak_indices(depth))
        rows, columns = np.divmod(indices, self.window.width)
        peaks = -depth[rows, columns], rows + self.window.row, columns + self.window.column
        return objects._replace(values=np.column_stack(peaks))

    def _map_object_values(self, values: np.ndarray, dtype: type) -> np.ndarray:
        """Broadcast one value per object to its pixels, with NaN for the background."""
        components = self._analysis.object_sizes.components
        return components.map_values(np.append(np.nan, values).astype(dtype))

    def _compute_coverage(self, window: Window) -> np.ndarray:
        is_covered = np.zeros(window.shape, bool)
        for tile in self._scene.find_tiles(window):
            is_covered[self._scene.windows[tile].relative_to(window).clip(window.shape).slices] = 1
        return is_covered
