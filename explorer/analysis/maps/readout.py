"""The pixel at a position on the map, and its values."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from explorer.analysis.maps.frame import get_map_frame, read_row_values
from explorer.analysis.maps.layers import create_feature_layer
from explorer.analysis.maps.viewport import Viewport
from explorer.core.selection import Selection
from explorer.engine.query_engine import QueryEngine


@dataclass(frozen=True)
class MapPixel:
    tile: str
    row: int
    """In the tile, like `column`."""
    column: int
    x: float
    """Of the pixel's centre, like `y`."""
    y: float
    is_evaluated: bool


def find_pixel(engine: QueryEngine, x: float, y: float, tolerance: float = 0) -> MapPixel | None:
    """Return the pixel at (x, y), or else the nearest one within `tolerance` map units.

    Where tiles overlap, it is that of the tile that evaluates it. A table's row has no extent, so
    it needs a tolerance.
    """
    frame = get_map_frame(engine)
    if frame.points is not None:
        distances = np.hypot(frame.points[0] - x, frame.points[1] - y)
        index = int(np.nanargmin(distances))
        point_x, point_y = frame.points[:, index].tolist()
        pixel = MapPixel(engine.tiles[index], 0, 0, point_x, point_y, True)
        return pixel if distances[index] <= tolerance else None
    assert frame.locator
    grids = frame.locator.grids
    search_area = Viewport((x - tolerance, y - tolerance, x + tolerance, y + tolerance), 1, 1)
    tiles = search_area.find_tiles(grids)
    (a, b, c, d, e, f), windows = grids.transforms[tiles].T, grids.windows[tiles].T
    positions = np.array([a * (y - f) - d * (x - c), e * (x - c) - b * (y - f)]) / (a * e - b * d)
    positions = np.nan_to_num(np.floor(positions), nan=-1) - windows[:2]
    rows, columns = pixels = positions.clip(0, windows[2:] - 1).astype(np.int64)
    xs, ys = frame.locator.locate_pixels(tiles, rows, columns)
    distances = np.where((pixels == positions).all(axis=0), 0, np.hypot(xs - x, ys - y))
    if not (distances <= tolerance).any():
        return None
    words = engine.bitmaps.word_offsets[tiles] + columns // 64 * windows[2] + rows
    bits = engine.bitmaps.get_bitmaps(Selection(), tiles)[words] >> (columns % 64).astype(np.uint64)
    # Among equals the last tile is chosen, since the layers draw it on top.
    best = np.lexsort((-tiles, bits & 1 == 0, distances))[0]
    location = int(rows[best]), int(columns[best]), float(xs[best]), float(ys[best])
    return MapPixel(engine.tiles[tiles[best]], *location, bool(bits[best] & 1))


def read_pixel_values(
    engine: QueryEngine, pixel: MapPixel, names: Iterable[str]
) -> dict[str, float]:
    """Return the pixel's value of each feature in `names`, with NaN where it has none."""
    tile_index = engine.tile_reader.get_tile_index(pixel.tile)

    def read_value(name: str) -> float:
        feature, layer = engine.registry.get_feature(name), create_feature_layer(engine, name)
        if not engine.schema.spatial:
            return read_row_values(engine, name)[tile_index]
        if feature.coordinate:
            locator, axis = feature.coordinate
            location = np.array([[tile_index], [pixel.row], [pixel.column]])
            return locator.locate_pixels(*location)[axis][0]
        if feature.wide_integers:  # a layer's float32 would round it
            return engine.tile_reader.read_feature_values(pixel.tile, name)[pixel.row, pixel.column]
        [image] = layer.get_images([tile_index], [0])
        width = engine.label_counts.shapes[tile_index, 1]
        return image.view(np.float32)[pixel.row * width + pixel.column]

    return {name: float(read_value(name)) for name in names}
