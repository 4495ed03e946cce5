"""Georeferenced chips: read as one raster, or searched for overlaps."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from explorer.core.errors import InputError
from explorer.core.formatting import format_count
from explorer.core.scene import Block, Raster, Window
from explorer.core.scene_layout import iter_intersecting_boxes
from explorer.core.schema import Footprint
from explorer.io.formats.rasters import open_raster
from explorer.io.names import split_date
from explorer.io.pairing.alignment import (
    describe_alignment,
    find_covering_window,
    has_overlap,
    read_aligned,
)

_SHARED_ATTRIBUTES = (
    "count", "dtype", "nodata", "scales", "offsets", "is_rgb", "has_alpha", "lossy_compression"
)  # fmt: skip

type ValidityTest = Callable[[Raster, Block], np.ndarray]


class Mosaic(Raster):
    """Chips on the grid of `base`. Where they overlap, the last that has a valid value wins."""

    def __init__(self, paths: Sequence[str], base: Raster) -> None:
        assert base.grid is not None
        self.shape, self.grid = base.shape, base.grid
        self.notes: list[str] = []
        self._paths: list[str] = []
        self._errors: dict[str, InputError] = {}
        windows, disjoint = [], []
        for path in paths:
            try:
                chip = open_raster(path)
            except InputError as error:
                self._errors[path] = error
                continue
            if chip.grid is None:
                raise InputError(f"{path}: is not georeferenced, so it cannot be placed.")
            if all((window := find_covering_window(base.grid, chip.grid)).shape):
                self._add_chip(chip, base)
                windows.append(window)
            else:
                disjoint.append(path)
        errors = list(self._errors.values())
        if not windows:
            problem = f"{paths[0]} and the files beside it do not overlap {base.origin}."
            raise errors[0] if errors else InputError(f"{problem} Check the CRS of each.")
        if errors:
            self.notes.append(f"{format_count(len(errors), 'chip')} left out. {errors[0]}")
        self._windows = np.array(windows)
        self._check_distinct_extents()
        if disjoint:
            count = format_count(len(disjoint), "chip")
            self.notes.append(f"No truth was found under {count}, such as {disjoint[0]}.")

    def get_paths(self, window: Window | None) -> list[str]:
        """Return the files that `window` depends on, unreadable ones included."""
        indices = self._find_chips(window or Window(0, 0, *self.shape))
        return [*(self._paths[index] for index in indices), *self._errors]

    @property
    def palette(self) -> Mapping[int, int]:
        return open_raster(self.origin).palette

    @property
    def class_names(self) -> Mapping[int, str]:
        return open_raster(self.origin).class_names

    def read(self, window: Window, is_valid: ValidityTest | None = None) -> Block:
        """`is_valid` gives each chip's valid pixels; by default, all but nodata and NaN."""
        self.check_read_size(window)
        values = np.zeros((self.count, *window.shape), self.dtype)
        masked, outside = np.ones((2, *window.shape), bool)
        for chip, block, slices in self.iter_blocks(window):
            is_covered = np.ones_like(outside[slices]) if block.outside is None else ~block.outside
            is_taken = is_covered & ((is_valid or _has_value)(chip, block) | outside[slices])
            np.copyto(values[:, *slices], block.values, where=is_taken)
            np.copyto(masked[slices], block.masked is not None and block.masked, where=is_taken)
            outside[slices] &= ~is_covered
        return Block(values, masked, outside)

    def iter_blocks(self, window: Window) -> Iterator[tuple[Raster, Block, tuple[slice, slice]]]:
        """Yield each chip in `window`, with its values there and their position in `window`."""
        for index in self._find_chips(window):
            extent = Window(*self._windows[index].tolist())
            part = extent.translate(-window.row, -window.column).clip(window.shape)
            chip = open_raster(self._paths[index])
            yield chip, read_aligned(chip, self, part.translate(*window[:2])), part.slices

    def _find_chips(self, window: Window) -> np.ndarray:
        starts, sizes = self._windows[:, :2], self._windows[:, 2:]
        intersects = (starts < np.add(window[:2], window.shape)) & (starts + sizes > window[:2])
        return np.flatnonzero(intersects.all(axis=1))

    def _check_distinct_extents(self) -> None:
        paths_by_window: dict[tuple[int, ...], str] = {}
        for path, window in zip(self._paths, self._windows.tolist(), strict=True):
            other = paths_by_window.setdefault(tuple(window), path)
            # Overlapping chips that extend beyond a corner of the truth are clipped alike.
            if other != path and (
                tuple(window[2:]) == self.shape or open_raster(other).grid == open_raster(path).grid
            ):
                raise InputError(
                    f"{other} and {path} cover the same ground, so they are not chips of one map. "
                    "Give each model a --pred of its own."
                )

    def _add_chip(self, chip: Raster, base: Raster) -> None:
        if not self._paths:
            self.origin, self.band_names = chip.origin, chip.band_names
            vars(self).update({name: getattr(chip, name) for name in _SHARED_ATTRIBUTES})
            self.notes += filter(None, [describe_alignment(chip, base)])
        for name in (*_SHARED_ATTRIBUTES, *["band_names"] * (self.count > 1)):
            if repr(getattr(chip, name)) != repr(getattr(self, name)):  # nodata may be NaN
                raise InputError(
                    f"{chip.origin} and {self.origin} cannot be chips of one map: "
                    "their bands, data type, nodata, scale or compression differ."
                )
        self._paths.append(chip.origin)


def _has_value(raster: Raster, block: Block) -> np.ndarray:
    values = block.values
    has_value = ((values == values) & (values != raster.nodata)).any(axis=0)
    return has_value if block.masked is None else has_value & ~block.masked


def assign_series(grids: Mapping[str, Footprint], is_repeatable: bool) -> dict[str, Hashable]:
    """Return a key for each scene, which is equal for scenes that are parts of one observation.

    Scenes of different dates are separate observations. If `is_repeatable`, so are scenes with
    the same transform, which is often a placeholder.
    """
    occurrences = Counter[object]()
    series: dict[str, Hashable] = {}
    for name, grid in grids.items():
        date = split_date(name)[0]
        if not date or len(date) == len("2020_05"):  # that may be a row and column
            date = None
        occurrences[date, grid.crs, grid.transform] += is_repeatable
        series[name] = date, occurrences[date, grid.crs, grid.transform]
    return series


def find_overlaps(
    grids: Mapping[str, Footprint], series: Mapping[str, Hashable]
) -> dict[str, list[str]]:
    """Return, for each scene that overlaps others of its series, their names."""
    names = list(grids)
    overlaps: dict[str, list[str]] = {}
    for i, j in iter_intersecting_boxes(_compute_boxes(list(grids.values()))):
        if series[names[i]] == series[names[j]] and has_overlap(grids[names[i]], grids[names[j]]):
            overlaps.setdefault(names[i], []).append(names[j])
            overlaps.setdefault(names[j], []).append(names[i])
    return overlaps


def _compute_boxes(grids: list[Footprint]) -> np.ndarray:
    """Return (left, bottom, right, top), in degrees if there are several CRSs."""
    boxes = np.array([grid.bounds for grid in grids])
    insets = np.array([max(map(abs, grid.transform[:2])) for grid in grids])[:, None] / 4
    boxes += insets * (1, 1, -1, -1)  # scenes that only touch do not overlap
    systems = np.array([grid.crs for grid in grids], object)
    if len(set(systems)) > 1:
        from rasterio.warp import transform

        from explorer.io.formats.gdal import GDAL_ERRORS

        for crs in set(systems):
            corners = boxes[systems == crs][:, [[0, 0, 2, 2], [1, 3, 1, 3]]]
            try:
                points = transform(crs, "EPSG:4326", corners[:, 0].ravel(), corners[:, 1].ravel())
            except GDAL_ERRORS:
                continue  # not on the Earth: comparable only within its own CRS
            xs, ys = np.reshape(points, (2, -1, 4))
            boxes[systems == crs] = np.transpose([xs.min(1), ys.min(1), xs.max(1), ys.max(1)])
    return boxes
