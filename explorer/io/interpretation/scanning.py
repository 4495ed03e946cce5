"""Reads a model's tiles to learn which values they hold."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from explorer.core.errors import InputError
from explorer.core.files import compute_digest
from explorer.core.limits import MAX_TILE_PIXELS
from explorer.core.scene import Block, Raster, Scene, Window, is_chip, iter_tile_windows
from explorer.core.schema import Footprint
from explorer.io.backends.base import SceneSet
from explorer.io.formats.sidecars import sign_file
from explorer.io.interpretation.values import find_distinct, get_mask, has_scale_tags
from explorer.io.pairing.alignment import find_pixel_offset, read_aligned
from explorer.io.pairing.mosaic import Mosaic, ValidityTest
from explorer.io.value_scan import ValueScan

SAMPLE_SIZE = 9

type TileWindows = dict[str, tuple[Scene, Window | None]]
"""Each tile's scene and window. None is the whole of a chip, which need not be opened to say so."""
type Sample = list[tuple[Raster, Block]]


class WindowReader:
    """Reads the stored values of any role in one window of a scene."""

    def __init__(self, scene: Scene, window: Window | None = None) -> None:
        self.scene, self.layers = scene, scene.open_layers()
        self.base = self.layers["truth"][0]
        self.window = window or Window(0, 0, *self.base.shape)

    def get_rasters(self, role: str) -> Sequence[Raster]:
        return self.layers.get(role, ())

    def read(self, raster: Raster, is_valid: ValidityTest | None = None) -> Block:
        if isinstance(raster, Mosaic):
            return raster.read(self.window, is_valid)
        return read_aligned(raster, self.base, self.window)


def check_lossless(raster: Raster) -> None:
    if raster.lossy_compression:
        raise InputError(
            f"{raster.origin}: {raster.lossy_compression} cannot hold labels, because they would "
            "be read as other codes. Save the original labels as a one-band PNG or a GeoTIFF."
        )


def _open_spread(scenes: Sequence[Scene], role: str) -> list[WindowReader]:
    """Open evenly spread scenes and their `role`. If none opens, the first error is raised."""
    readers, errors, step = [], [], -(-len(scenes) // SAMPLE_SIZE)
    for offset in range(step):
        for scene in scenes[offset::step]:
            try:
                reader = WindowReader(scene)
                for raster in (reader.base, *reader.get_rasters(role)):
                    find_pixel_offset(raster, reader.base)
                    if role == "pred":
                        check_lossless(raster)
                readers.append(reader)
            except InputError as error:
                errors.append(error)
        if readers:
            return readers
    if errors:
        raise errors[0]
    return []


class TileSet:
    """One model's scenes cut into tiles, with a sample of the scenes opened."""

    def __init__(self, scene_set: SceneSet) -> None:
        self.scene_set, self.config = scene_set, scene_set.config
        self.skipped = dict(scene_set.skipped)
        self.scenes = [s for name, s in scene_set.scenes.items() if name not in self.skipped]
        try:
            self.sample = _open_spread(self.scenes, "pred")
        except InputError:
            if not scene_set.is_native:
                raise
            self.sample = []  # the model is left out when it is indexed, and the others still open
        for name in scene_set.examples.values():
            with suppress(InputError):  # reported when the tile is indexed
                if all(reader.scene.name != name for reader in self.sample):
                    self.sample.append(WindowReader(scene_set.scenes[name]))
        self.grids = self._read_grids()
        self.windows: TileWindows = dict(self._iter_tiles())

    def _read_grids(self) -> dict[str, Footprint]:
        grids = {}
        for scene in self.scenes if any(reader.base.grid for reader in self.sample) else ():
            with suppress(InputError):  # reported when the tile is indexed
                if grid := scene.read_grid():
                    grids[scene.name] = grid
        return grids

    def _iter_tiles(self) -> Iterator[tuple[str, tuple[Scene, Window | None]]]:
        tile_size = self.config.tile_size
        are_chips = len(self.scenes) > 32 and all(
            is_chip(r.base.shape, tile_size) for r in self.sample
        )
        for scene in self.scenes:
            grid = self.grids.get(scene.name)
            is_too_large = grid and math.prod(grid.shape) > MAX_TILE_PIXELS
            if (are_chips and not is_too_large) or self.scene_set.is_native:
                yield scene.name, (scene, None)
                continue
            try:
                for suffix, window in iter_tile_windows(scene.open_base(), tile_size):
                    yield scene.name + suffix, (scene, window if suffix else None)
            except InputError as error:
                if len(self.scenes) == 1:
                    raise
                self.skipped[scene.name] = str(error)

    @property
    def modal_tile_shape(self) -> tuple[int, int]:
        shapes = Counter(reader.base.shape for reader in self.sample)
        if shapes and not self.scene_set.is_native:
            windows = (iter_tile_windows(r.base, self.config.tile_size) for r in self.sample)
            shapes = Counter(window.shape for tiles in windows for _, window in tiles)
        return shapes.most_common(1)[0][0] if shapes else (1, 1)

    @cached_property
    def spread_windows(self) -> list[tuple[Scene, Window | None]]:
        """The tiles in an order whose every prefix is evenly spread: that of reversed bits."""
        windows = list(self.windows.values())
        return [windows[i] for i in sorted(range(len(windows)), key=lambda i: f"{i:024b}"[::-1])]

    def open_examples(self, role: str) -> list[WindowReader]:
        """Return a few scenes that have `role`, opened."""
        if self.scene_set.is_native:
            return [reader for reader in self.sample if reader.get_rasters(role)]
        return _open_spread([scene for scene in self.scenes if role in scene.roles], role)

    def sample_blocks(self, role: str, size: int = 3) -> Sample:
        """Return blocks of `role` from `size` tiles, preferring those that are not constant."""
        varied: Sample = []
        constant: Sample = []
        for scene, window in self.spread_windows:
            with suppress(InputError):  # reported when the tile is indexed
                reader = WindowReader(scene, window)
                for raster in reader.get_rasters(role)[:1]:
                    values = (block := reader.read(raster)).values
                    pixels = (
                        values.reshape(len(values), -1)
                        if block.masked is None
                        else values[:, ~block.masked]
                    )
                    pixels = pixels[:, (pixels == pixels).all(axis=0)]
                    if (pixels != pixels[:, :1]).any():
                        varied.append((raster, block))
                    elif pixels.size and len(constant) < size:
                        constant.append((raster, block))
            if len(varied) == size:
                break
        return varied + constant

    def scan(self, role: str, extract: Callable[[Raster, Block], Iterable[float]]) -> ValueScan:
        """`extract` returns the values of interest in a block; its repr is in the cache key."""

        def read_values(tile: tuple[Scene, Window | None]) -> dict[float, str]:
            reader = WindowReader(*tile)
            rasters = reader.get_rasters(role)
            return {value: r.origin for r in rasters for value in extract(r, reader.read(r))}

        def compute_key() -> tuple[str, str] | None:
            if self.scene_set.identity is None:
                return None
            sign = cache(sign_file)
            signatures = [(w, scene.get_signature(w, sign)) for scene, w in self.windows.values()]
            return compute_digest(self.scene_set.identity, role, extract), compute_digest(
                signatures
            )

        return ValueScan({}, self.spread_windows, read_values, compute_key)


@dataclass(frozen=True)
class CodeExtractor:
    """Returns the distinct stored values of a band, for a `ValueScan`."""

    band: int | None = 0
    """None for all bands."""
    nodata: float | str | None = None
    """Replaces the nodata tag; "none" disables it."""
    use_scale_tags: bool = False

    def __call__(self, raster: Raster, block: Block) -> list[float]:
        values = block.values if self.band is None else block.values[self.band : self.band + 1]
        masked = get_mask(raster, block, use_alpha=self.band == 0)
        nodata = raster.nodata if self.nodata is None else self.nodata
        distinct = find_distinct(values if masked is None else values[:, ~masked])
        distinct = [value for value in distinct if value != nodata]
        if self.use_scale_tags and has_scale_tags(raster):
            return [value * raster.scales[0] + raster.offsets[0] for value in distinct]
        return distinct


class ScoreExtractor(CodeExtractor):
    """Keeps only the extremes of the fractions, so that a scan of all tiles stays small."""

    def __call__(self, raster: Raster, block: Block) -> list[float]:
        values = super().__call__(raster, block)
        fractions = [value for value in values if value % 1]
        return [value for value in values if not value % 1] + fractions[:1] + fractions[-1:]


class MaximumExtractor(CodeExtractor):
    def __call__(self, raster: Raster, block: Block) -> list[float]:
        return super().__call__(raster, block)[-1:]
