"""Simulated land cover of one window: forest, farms, rivers, plantations and mines."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from explorer.demo.noise import TILE_SIZE, WINDOW_SIZE, LandscapeWindow

OTHER, OIL_PALM, RUBBER, MINING = range(4)
UNLABELLED = -1
_PLANTATION_STREAM, _MISLABELLED_STREAM, _MINE_STREAM = range(3)
# In pixels.
_MAX_PLANTATION_RADIUS = 83
_RIVER_SPACING, _TRIBUTARY_SPACING, _ROAD_SPACING = 1000, 250, 430


class CoverType(IntEnum):
    FOREST = 0
    FARM = 1
    WATER = 2
    ROAD = 3
    OIL_PALM = 4
    RUBBER = 5
    SPOIL = 6
    POND = 7


_COVER_TO_CLASS = np.array([OTHER] * 4 + [OIL_PALM, RUBBER, MINING, MINING], np.int16)


@dataclass(frozen=True)
class Landscape:
    cover: np.ndarray
    vigour: np.ndarray
    """The vegetation vigour anomaly, centred on 0."""
    small_mines: np.ndarray
    labels: np.ndarray
    """The reference labels, which may be incorrect or missing, unlike `classes`."""

    @property
    def classes(self) -> np.ndarray:
        return _COVER_TO_CLASS[self.cover]


def generate_landscape(window: LandscapeWindow, mislabelled: bool) -> Landscape:
    is_farm = window.generate_field(30, 9, 3) > 0.75
    cover = np.where(is_farm, CoverType.FARM, CoverType.FOREST).astype(np.uint8)
    vigour = 0.7 * window.generate_field(14, 4) + 0.5 * window.generate_field(1.3)
    for tile in window.list_neighbourhood():
        rng = window.create_tile_rng(_PLANTATION_STREAM, *tile)
        for crop in ([CoverType.OIL_PALM, CoverType.RUBBER] * 3)[: rng.integers(4, 7)]:
            centre = TILE_SIZE * (tile + rng.random(2))
            _draw_plantation(window, rng.spawn(1)[0], centre, cover, vigour, crop)
    is_mislabelled = np.zeros(cover.shape, bool)
    if mislabelled:
        # It fits inside the tile, so the neighbouring windows need not draw it.
        tile = window.tile_row, window.tile_column
        rng, centre = window.create_tile_rng(_MISLABELLED_STREAM, *tile), np.add(tile, 0.5)
        is_mislabelled = _draw_plantation(
            window, rng, TILE_SIZE * centre, cover, vigour, CoverType.OIL_PALM
        )
    _draw_roads(window, cover)
    small_mines = _draw_rivers_and_mines(window, cover)
    labels = _COVER_TO_CLASS[cover]
    labels[is_mislabelled & (cover == CoverType.OIL_PALM)] = OTHER
    labels[window.generate_field(55, 14) > 1.95] = UNLABELLED
    return Landscape(cover, vigour, small_mines, labels)


def _rotate_coordinates(
    dy: np.ndarray, dx: np.ndarray, angle: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates along and across the direction `angle`, in radians."""
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    return cosine * dx + sine * dy, cosine * dy - sine * dx


def _wrap_coordinate(values: np.ndarray, period: float) -> np.ndarray:
    """Return the signed distance to the nearest multiple of `period`."""
    return (values + period / 2) % period - period / 2


def _draw_plantation(
    window: LandscapeWindow,
    rng: np.random.Generator,
    centre: np.ndarray,
    cover: np.ndarray,
    vigour: np.ndarray,
    crop: int,
) -> np.ndarray:
    """Draw rectangular blocks of different ages in place, and return the first block's mask."""
    dy, dx = window.rows - float(centre[0]), window.columns - float(centre[1])
    if max(np.abs(dy).min(), np.abs(dx).min()) > _MAX_PLANTATION_RADIUS:
        return np.zeros(cover.shape, bool)
    along, across = _rotate_coordinates(dy, dx, rng.uniform(0, 2 * np.pi))
    length, width = rng.uniform(26, 40), rng.uniform(18, 28)
    grid_shape = (int(rng.integers(2, 4)), int(rng.integers(2, 5)))
    along, across = along / length + grid_shape[0] / 2, across / width + grid_shape[1] / 2
    inside = (along >= 0) & (along < grid_shape[0]) & (across >= 0) & (across < grid_shape[1])
    block = np.where(inside, along.astype(int) * grid_shape[1] + across.astype(int), 0)
    inside &= (rng.random(grid_shape[0] * grid_shape[1]) < 0.85)[block] | (block == 0)
    age = rng.normal(0, 0.8, grid_shape[0] * grid_shape[1])[block]
    is_track = (along % 1 < 1 / length) | (across % 1 < 1 / width)
    cover[inside] = crop
    vigour[inside] = (0.35 * vigour + age - 2.2 * is_track)[inside]
    return inside & (block == 0)


def _draw_roads(window: LandscapeWindow, cover: np.ndarray) -> None:
    for offset in _rotate_coordinates(window.rows - 90, window.columns, 0.5):
        offset = offset + 45 * window.generate_field(260) + 5 * window.generate_field(60)
        cover[np.abs(_wrap_coordinate(offset, _ROAD_SPACING)) < 0.8] = CoverType.ROAD


def _compute_river_distance(window: LandscapeWindow) -> np.ndarray:
    """Return the approximate distance to meandering southward rivers and their tributaries."""
    y, x = (
        values + 40 * window.generate_field(190) + 7 * window.generate_field(24)
        for values in (window.rows, window.columns)
    )
    x = _wrap_coordinate(x + 0.2 * y - 760, _RIVER_SPACING)
    junction_offset = _wrap_coordinate(y + 0.55 * np.abs(x) + 110 * (x > 0), _TRIBUTARY_SPACING)
    # A tributary ends before the watershed.
    source_offset = (np.abs(x) - 0.45 * _RIVER_SPACING).clip(0)
    return np.minimum(np.abs(x) - 2, np.hypot(0.88 * junction_offset, source_offset))


def _draw_rivers_and_mines(window: LandscapeWindow, cover: np.ndarray) -> np.ndarray:
    """Draw rivers and mines into `cover`, and return the mask of the small mines."""
    river_distance = _compute_river_distance(window)
    roughness = window.generate_field(5, 2).clip(-4, 4)
    large_mines = (river_distance < 11 + 3.5 * roughness) & (window.generate_field(26) > -0.1)
    small_mines = np.zeros(cover.shape, bool)
    for tile in window.list_neighbourhood():
        rng = window.create_tile_rng(_MINE_STREAM, *tile)
        sites = np.multiply(tile, TILE_SIZE) + rng.integers(TILE_SIZE, size=(56, 2))
        for (row, column), radius in zip(sites.tolist(), rng.uniform(2.2, 4.4, 56), strict=True):
            index = row - window.top, column - window.left
            if min(index) >= 0 and max(index) < WINDOW_SIZE and 20 < river_distance[index] < 38:
                squared_distance = (window.rows - row) ** 2 + (window.columns - column) ** 2
                small_mines |= squared_distance < (float(radius) + 0.5 * roughness) ** 2
    cover[large_mines | small_mines] = CoverType.SPOIL
    cover[large_mines & (window.generate_field(2.5) > 0.8)] = CoverType.POND
    cover[(river_distance < 2.2) & ~large_mines] = CoverType.WATER
    return small_mines & ~large_mines
