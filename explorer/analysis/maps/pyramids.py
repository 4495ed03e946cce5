"""Image pyramids of a layer's tiles, cached in bounded memory and sampled for a viewport.

A layer's overview holds the coarse levels of all its tiles, so a zoomed-out view reads no file
twice. Finer levels are cached tile by tile. Both caches are shared by all models.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import batched

import numpy as np

from explorer.analysis.maps.counts import count_in_cells
from explorer.analysis.maps.sample_kernels import MISSING, halve_image, sample_pyramids
from explorer.analysis.maps.viewport import Viewport
from explorer.core.coordinates import AffineGrids
from explorer.core.errors import InputError, UnavailableError, is_corrupt_data_error
from explorer.core.progress import track_progress
from explorer.core.selection import Selection
from explorer.core.threads import map_in_threads
from explorer.core.tile import Tile
from explorer.engine.array_cache import ArrayCache
from explorer.engine.query_engine import QueryEngine
from explorer.index.shard import compute_offsets

_MAX_OVERVIEW_TEXELS = 8_000_000
_TILES_PER_BATCH = 256
_overviews, _details = ArrayCache(256 << 20), ArrayCache(160 << 20)


@dataclass(frozen=True)
class TileLayer:
    """One image for each tile of `engine`."""

    engine: QueryEngine
    key: Hashable
    label: str
    read_texels: Callable[[Tile], np.ndarray | None]
    """Returns (H, W) uint32 with `MISSING`, or None if the tile lacks the layer."""
    reduction: int

    def sample_viewport(self, grids: AffineGrids, viewport: Viewport) -> np.ndarray:
        """Return each cell's texel, from the coarsest level whose texels are at most a cell."""
        engine, shapes = self.engine, grids.windows[:, 2:]
        tiles = viewport.find_tiles(grids)
        tiles = tiles[~np.isnan(grids.bounds[tiles, 0])]
        top_level = int(shapes.max() - 1).bit_length()
        areas = viewport.compute_pixels_per_cell(grids, tiles).prod(axis=1)
        levels = (np.log2(areas) / 2).clip(0, top_level).astype(np.int64)
        level_sizes = (((shapes - 1) >> np.arange(top_level + 1)[:, None, None]) + 1).prod(axis=2)
        base_level = min(int((level_sizes.sum(axis=1) > _MAX_OVERVIEW_TEXELS).sum()), top_level)
        out, is_sampled = np.full(viewport.shape, MISSING), np.zeros(viewport.shape, bool)
        evaluated = engine.bitmaps.word_offsets, engine.bitmaps.get_bitmaps(Selection(), tiles)
        cells = viewport.edges, viewport.centres, count_in_cells(engine, viewport)

        def sample_tiles(indices: np.ndarray, addresses: np.ndarray) -> None:
            first_levels = np.minimum(levels[indices], base_level)
            jobs = np.column_stack([tiles[indices], addresses, first_levels, levels[indices]])
            sample_pyramids(jobs, grids, *evaluated, *cells, is_sampled, out)

        if len(coarse := np.flatnonzero(levels >= base_level)):
            offsets = compute_offsets(level_sizes[base_level:].sum(axis=0))
            overview = self._get_overview(tiles[coarse], offsets, range(base_level, top_level + 1))
            sample_tiles(coarse, overview.ctypes.data + 4 * offsets[tiles[coarse]])
        for batch in batched(np.flatnonzero(levels < base_level), _TILES_PER_BATCH, strict=False):
            fine = np.array(batch)
            images = self.get_images(tiles[fine].tolist(), levels[fine].tolist())
            sample_tiles(fine, np.array([image.ctypes.data for image in images], np.int64))
        return out

    def get_images(self, tile_indices: list[int], levels: list[int]) -> list[np.ndarray]:
        """Return one level of each tile, flattened."""
        prefix = self.engine.cache_token, self.key
        jobs = list(zip(tile_indices, levels, strict=True))
        images = {job: image for job in jobs if (image := _details.get((prefix, job))) is not None}

        def read_image(job: tuple[int, int]) -> np.ndarray:
            image = self._read_levels(job[0], range(job[1], job[1] + 1))
            return _details.setdefault((prefix, job), image)

        if missing := [job for job in jobs if job not in images]:
            images.update(zip(missing, map_in_threads(read_image, missing), strict=True))
        return [images[job] for job in jobs]

    def _get_overview(self, tiles: np.ndarray, offsets: np.ndarray, levels: range) -> np.ndarray:
        """Return the pyramids of all tiles, of which at least those of `tiles` are filled."""
        key = self.engine.cache_token, self.key
        if (overview := _overviews.get(key)) is None:
            # Each tile's flag follows the texels, so that both are evicted together.
            overview = _overviews.setdefault(key, np.zeros(offsets[-1] + len(offsets), np.uint32))
        texels, is_filled = overview, overview[offsets[-1] :]

        def fill_tile(tile: int) -> None:
            texels[offsets[tile] : offsets[tile + 1]] = self._read_levels(tile, levels)
            is_filled[tile] = True

        if missing := tiles[is_filled[tiles] == 0].tolist():
            results = map_in_threads(fill_tile, missing)
            list(track_progress(f"Mapping {self.label}", results, len(missing)))
        return overview

    def _read_levels(self, tile_index: int, levels: range) -> np.ndarray:
        try:
            tile = self.engine.tile_reader.read_tile(self.engine.tiles[tile_index])
            image = self.read_texels(tile)
        except InputError as error:
            if isinstance(error, UnavailableError) or not is_corrupt_data_error(error):
                raise
            image = None
        if image is None:
            image = np.full(self.engine.label_counts.shapes[tile_index], MISSING)
        images = [np.ascontiguousarray(image)]
        while len(images) < levels.stop:
            images.append(halve_image(images[-1], self.reduction))
        return np.concatenate(images[levels.start :], axis=None)
