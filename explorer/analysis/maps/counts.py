"""Exact counts of a selection's pixels in the cells of a viewport."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.maps.frame import get_map_frame
from explorer.analysis.maps.viewport import Viewport
from explorer.core.coordinates import PixelLocator
from explorer.core.selection import Selection, SelectionLike
from explorer.core.threads import WORKER_COUNT
from explorer.engine.array_cache import ArrayCache
from explorer.engine.execution import run_tasks
from explorer.engine.query_engine import QueryEngine

if TYPE_CHECKING:
    import xarray as xr

_MIN_PIXELS_FOR_THREADS = 2_000_000
_cache = ArrayCache(48 << 20)  # shared by all models, so that its limit holds for the process


def count_in_cells(
    engine: QueryEngine, viewport: Viewport, where: SelectionLike = None
) -> np.ndarray:
    """Return the number of selected pixels whose centre is in each cell, as a read-only array."""
    selection = engine.resolve_selection(where)
    key = engine.cache_token, viewport, frozenset(selection)
    if (counts := _cache.get(key)) is not None:
        return counts
    frame = get_map_frame(engine)
    is_small = engine.label_counts.evaluated.sum() < 2**31
    counts = np.zeros(viewport.shape, np.int32 if is_small else np.int64)
    if frame.points is not None:
        xs, ys = frame.points[:, engine.count(["tile"], selection) > 0]
        _increment_cells(counts, viewport.find_cells(xs, ys))
    elif frame.locator:
        _add_pixels(engine, frame.locator, viewport, selection, counts)
    counts.flags.writeable = False
    return _cache.setdefault(key, counts)


def _increment_cells(out: np.ndarray, cells: np.ndarray) -> None:
    np.add.at(out.reshape(-1), cells[cells >= 0], out.dtype.type(1))


def _add_pixels(
    engine: QueryEngine,
    locator: PixelLocator,
    viewport: Viewport,
    selection: Selection,
    out: np.ndarray,
) -> None:
    from explorer.analysis.maps.count_kernels import count_bitmaps, find_flat_cells

    grids, (x_edges, y_edges) = locator.grids, viewport.edges
    tiles = viewport.find_tiles(grids)
    iter_batches = engine.bitmaps.prepare_batches(selection, tiles)

    def count_rows(start: int, stop: int) -> None:
        edges, band = (x_edges, y_edges[start : stop + 1]), out[start:stop]
        band_bounds = viewport.bounds[0], y_edges[start], viewport.bounds[2], y_edges[stop]
        band_tiles = np.intersect1d(tiles, Viewport(band_bounds, 1, 1).find_tiles(grids), True)
        for batch in iter_batches(band_tiles):
            if len(undecided := count_bitmaps(*batch, grids, *edges, band)):
                points = locator.locate_pixels(*undecided.T)
                _increment_cells(band, find_flat_cells(*points, *edges))

    is_large = engine.label_counts.evaluated[tiles].sum() > _MIN_PIXELS_FOR_THREADS
    band_count = min(WORKER_COUNT if is_large else 1, viewport.height)
    bands = pairwise(viewport.height * index // band_count for index in range(band_count + 1))
    list(run_tasks([partial(count_rows, *band) for band in bands]))


def count_for_display(
    engine: QueryEngine, viewport: Viewport, where: SelectionLike = None
) -> np.ndarray:
    """Like `count_in_cells`, but a pixel that is larger than a cell fills its whole square.

    A cell that holds no evaluated pixel's centre counts the pixel under its own centre.
    """
    from explorer.analysis.maps.sample_kernels import sample_bitmaps

    counts = count_in_cells(engine, viewport, where)
    if (locator := get_map_frame(engine).locator) is None:
        return counts
    tiles = viewport.find_tiles(grids := locator.grids)
    tiles = tiles[viewport.compute_pixels_per_cell(grids, tiles).min(axis=1) < 1]
    if not len(tiles):
        return counts
    bitmaps, counts = engine.bitmaps.get_bitmaps(engine.resolve_selection(where), tiles), +counts
    cells = viewport.edges, viewport.centres, count_in_cells(engine, viewport)
    sample_bitmaps(tiles, grids, engine.bitmaps.word_offsets, bitmaps, *cells, counts)
    return counts


def render_map(
    engine: QueryEngine,
    where: SelectionLike,
    bounds: Sequence[float] | None,
    width: int,
    height: int,
) -> xr.Dataset:
    """Implement `Dataset.render_map`."""
    import xarray as xr

    frame = get_map_frame(engine)
    viewport = frame.create_viewport(bounds, width, height)
    top_down, (xs, ys) = slice(None, None, 1 if frame.is_y_down else -1), viewport.centres
    variables = {
        name: (("y", "x"), count_in_cells(engine, viewport, selection)[top_down].astype(np.int64))
        for name, selection in (("evaluated_count", None), ("selected_count", where))
    }
    attributes = {
        "crs": frame.crs,
        "unit": frame.unit,
        "bounds": viewport.bounds,
        "features": frame.feature_names,
        "unlocated_count": int(engine.label_counts.evaluated[~frame.is_located].sum()),
    }
    return xr.Dataset(variables, {"y": ys[top_down], "x": xs}, attributes)
