"""One pass over a map, tile by tile: the size of each class, and the pixels under its points."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from explorer.core.errors import InputError
from explorer.core.labels import NO_LABEL
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.core.progress import track_progress
from explorer.core.source import Source
from explorer.core.threads import map_in_threads
from explorer.index.label_counts import factorize_labels
from explorer.io.sources.points import read_pixel_areas, read_point_indices
from explorer.io.sources.scenes import SceneSource, SceneTile


@dataclass(frozen=True)
class MapScan:
    """The map's classes, and the points that lie on them. Areas are in m², or NaN if unknown."""

    codes: np.ndarray
    """The map's classes in ascending order."""
    pixel_counts: np.ndarray
    """Shape (tiles, classes)."""
    areas: np.ndarray
    point_indices: np.ndarray
    """The position of each point in its file. The remaining arrays are in the same order."""
    point_truth: np.ndarray
    point_pred: np.ndarray
    point_areas: np.ndarray

    @property
    def has_areas(self) -> bool:
        return bool(np.isfinite(self.areas).all())

    @property
    def proportions(self) -> np.ndarray:
        """Each class's fraction of the ground area, or else of the pixels."""
        sizes = self.areas if self.has_areas else self.pixel_counts.sum(axis=0)
        return sizes / sizes.sum()


def map_tiles[Result](
    task: str, function: Callable[[SceneTile], Result], source: SceneSource, tiles: Sequence[str]
) -> Iterator[Result]:
    """Yield `function` of each of `tiles`, with one tile in memory for each thread."""
    results = map_in_threads(lambda name: function(source.open_tile(name)), tiles)
    return track_progress(task, results, len(tiles))


def scan_map(source: Source, has_points: bool) -> MapScan:
    """Measure the predicted classes. Raises InputError if any part of the map is unreadable."""
    assert isinstance(source, SceneSource)
    for reason in source.skipped.values():
        raise InputError(f"{reason} The sizes of the strata need the whole map.")
    if len(set(source.grids.values())) < len(source.grids):
        raise InputError(
            f"{source.location}: has several files on one grid, so it is not one map. Give each "
            "as its own --pred."
        )

    def scan_tile(tile: SceneTile) -> tuple[np.ndarray, ...]:
        pred, pixel_areas = tile.read_exclusive_pred(), read_pixel_areas(source, tile)
        codes, indices = factorize_labels(pred.ravel())
        counts = np.bincount(indices, minlength=len(codes))
        if pixel_areas.ndim:
            areas = np.bincount(indices, pixel_areas.ravel(), len(codes))
        else:
            areas = counts * pixel_areas
        if (is_class := (counts > 0) & (codes != NO_LABEL)).sum() > MAX_CLASSES:
            raise create_class_limit_error(tile.origin, int(is_class.sum()))
        points = read_point_indices(tile) if has_points else np.full((1, 1), -1)
        pixels = np.flatnonzero(points >= 0)
        pixels = pixels[pred.flat[pixels] != NO_LABEL]
        truth = tile.truth if len(pixels) else pred  # most tiles need not rasterize the truth
        layers = points, truth, pred, np.broadcast_to(pixel_areas, pred.shape)
        classes = codes[is_class], counts[is_class], areas[is_class]
        return *classes, *(layer.flat[pixels] for layer in layers)

    parts = list(map_tiles(f"Measuring {source.model}", scan_tile, source, source.tiles))
    tile_codes, counts, areas, *point_columns = map(np.concatenate, zip(*parts, strict=True))
    codes, columns = np.unique(tile_codes, return_inverse=True)
    if len(codes) > MAX_CLASSES:
        raise create_class_limit_error(source.location, len(codes))
    if not len(codes):
        raise InputError(f"{source.location}: has no classified pixel; all of it is nodata.")
    pixel_counts = np.zeros((len(parts), len(codes)), np.int64)
    pixel_counts[np.arange(len(parts)).repeat([len(part[0]) for part in parts]), columns] = counts
    order = np.unique(point_columns[0], return_index=True)[1]
    return MapScan(
        codes, pixel_counts, np.bincount(columns, areas), *(item[order] for item in point_columns)
    )


def get_class_names(source: Source, codes: Sequence[int]) -> list[str]:
    """Return the distinct name of each of `codes`: declared, from metadata, or else the code."""
    declared = {code: style.name for code, style in source.classes.items() if style.name}
    names = [(source.class_names | declared).get(code) or str(code) for code in codes]
    return [
        name if names.count(name) == 1 else f"{name} ({code})"
        for code, name in zip(codes, names, strict=True)
    ]
