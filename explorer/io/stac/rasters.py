"""The items of one day as one raster on a scene's grid."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from explorer.core.scene import Block, Raster, Window
from explorer.core.schema import Footprint
from explorer.io.config.options import Config
from explorer.io.formats.rasters import open_raster
from explorer.io.interpretation.clouds import MASK_TYPES
from explorer.io.pairing.alignment import read_aligned
from explorer.io.stac.items import Band


class DayMosaic(Raster):
    """Each pixel has all its planes from the first of `items` that observes it."""

    has_mask = True

    def __init__(
        self, origin: str, day: str, items: Sequence[Sequence[Band]], grid: Footprint
    ) -> None:
        self.origin, self.date_names, self._items = origin, (day,), items
        self.grid, self.shape = grid, grid.shape

    def read(self, window: Window) -> Block:
        self.check_read_size(window)
        values = np.zeros((self.count, *window.shape), self.dtype)
        masked = np.ones(window.shape, bool)
        for bands in self._items:
            blocks = {
                path: read_aligned(open_raster(path), self, window)
                for path in dict.fromkeys(band.path for band in bands)
            }
            planes, is_observed = self._convert_planes(bands, [blocks[b.path] for b in bands])
            np.copyto(values, planes, where=masked & is_observed)
            masked &= ~is_observed
            if not masked.any():
                break
        return Block(values, masked)

    @abstractmethod
    def _convert_planes(
        self, bands: Sequence[Band], blocks: Sequence[Block]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one item's planes, and the pixels that it observes."""


def _has_value(band: Band, block: Block, declared_nodata: float | str | None) -> np.ndarray:
    values = block.values[band.plane]
    nodata = band.nodata if declared_nodata is None else declared_nodata
    has_value = values == values
    if not isinstance(nodata, str | None):
        has_value &= values != nodata
    return has_value if block.masked is None else has_value & ~block.masked


class ImageMosaic(DayMosaic):
    """Stored values as floats, with NaN for nodata and for a band that an item lacks."""

    dtype = np.dtype(np.float32)

    def set_bands(self, names: Sequence[str], config: Config) -> None:
        self.band_names, self.count, self._declared_nodata = names, len(names), config.image_nodata
        self._is_calibration_declared = bool(config.scale or config.offset)
        # With the lowest offset as the reference, no value is converted to 0, the usual nodata.
        bands = sorted((band for bands in self._items for band in bands), key=lambda b: -b.offset)
        references = {band.name: band for band in bands}
        self.scales = [references[name].scale if name in references else 1 for name in names]
        self.offsets = [references[name].offset if name in references else 0 for name in names]

    def _convert_planes(
        self, bands: Sequence[Band], blocks: Sequence[Block]
    ) -> tuple[np.ndarray, np.ndarray]:
        planes = np.full((self.count, *blocks[0].values.shape[1:]), np.nan, self.dtype)
        is_observed = np.zeros(planes.shape[1:], bool)
        for band, block in zip(bands, blocks, strict=True):
            index, values = self.band_names.index(band.name), block.values[band.plane]
            has_value = _has_value(band, block, self._declared_nodata)
            # Integer imagery without a nodata value is padded with 0 in every band.
            has_nodata = band.nodata is not None or self._declared_nodata is not None
            is_padded = not has_nodata and values.dtype.kind != "f"
            is_observed |= has_value & (values != 0) if is_padded else has_value
            scale, offset = self.scales[index], self.offsets[index]
            if (band.scale, band.offset) != (scale, offset) and not self._is_calibration_declared:
                values = values * (band.scale / scale) + (band.offset - offset) / scale
            np.copyto(planes[index], values, where=has_value)
        return planes, is_observed


class MaskMosaic(DayMosaic):
    count = 1

    def set_bands(self, bands: Sequence[Band], config: Config) -> None:
        """`bands` are the masks of all days, which have one type."""
        first = [*(own[0] for own in self._items), *bands][0]
        self.dtype = np.result_type(*{band.dtype for band in bands})
        self.nodata, self.cloud_mask_type = first.nodata, first.mask_type
        self.scales, self.offsets = (first.scale,), (first.offset,)
        self._declared_nodata = config.cloud_nodata
        mask_type = MASK_TYPES.get(config.cloud_mask or first.mask_type or "")
        self._fill_values = mask_type.fill_values if mask_type else ()

    def _convert_planes(
        self, bands: Sequence[Band], blocks: Sequence[Block]
    ) -> tuple[np.ndarray, np.ndarray]:
        band, values = bands[0], blocks[0].values
        has_value = _has_value(band, blocks[0], self._declared_nodata)
        return values, has_value & ~np.isin(values[0], self._fill_values)
