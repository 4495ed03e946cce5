"""Reads each scene's imagery and cloud masks onto the dataset's bands and dates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.limits import MAX_ARRAY_BYTES
from explorer.core.scene import Block, Raster
from explorer.io.config.options import ALL_DATES, Config
from explorer.io.interpretation import stacks
from explorer.io.interpretation.clouds import CloudDecoder
from explorer.io.interpretation.ranges import Plane, RangeCheck
from explorer.io.interpretation.scanning import WindowReader
from explorer.io.interpretation.stacks import RGB, Stack, match_dates
from explorer.io.interpretation.values import apply_scale_tags, get_mask, to_8_bit


@dataclass(frozen=True)
class Imagery:
    """Reads imagery as (bands, dates, H, W) and cloud masks as (dates, H, W)."""

    config: Config = field(repr=False)
    is_native: bool = False
    bands: tuple[str, ...] = ()
    stored_bands: tuple[str, ...] = ()
    """What the files call each of `bands`; empty if they are matched by position."""
    dates: tuple[str, ...] = ()
    gaps: tuple[int, ...] = ()
    are_dates_matched: bool = False
    """Whether `dates` are matched to the files' by name. If not, they share only their order."""
    clouds: CloudDecoder | None = None
    has_rgb: bool = False
    may_be_unobserved: bool = False
    band_order: tuple[int, ...] = ()
    """If set, the indices of the bands to return, in a saved model's order."""
    ranges: RangeCheck | None = field(default=None, repr=False, compare=False)

    def arrange(self, reader: WindowReader, role: str) -> Stack:
        planes = stacks.list_planes(
            reader.get_rasters(role), reader.scene.name, self.config, not self.is_native
        )
        arrange = stacks.arrange_imagery if role == "image" else stacks.arrange_masks
        return arrange(planes, self.config)

    def read_spectral(self, reader: WindowReader) -> np.ndarray:
        """Return float32 values, offset and scaled, with NaN where there is no observation."""
        values, dates, planes = self._read_stored(reader)
        if self.ranges:
            self.ranges.verify(planes, reader, lambda example: self._read_stored(example)[2])
        for key, operation in (("offset", np.add), ("scale", np.multiply)):
            if table := getattr(self.config, key):
                factors = np.array([self._get_calibration(key, date) for date in dates], np.float32)
                if table != {ALL_DATES: (operation.identity,)}:
                    values = operation(values, factors.T[..., None, None])
        return values[list(self.band_order)] if self.band_order else values

    def _read_stored(self, reader: WindowReader) -> tuple[np.ndarray, Sequence[str], list[Plane]]:
        """Return the values before any declared calibration, their dates, and each plane."""
        rasters, config = reader.get_rasters("image"), self.config
        positions, dates = self._locate_imagery(reader)
        if positions.size * reader.window.height * reader.window.width * 4 > MAX_ARRAY_BYTES:
            raise InputError(
                f"{rasters[0].origin}: one tile's imagery unpacks to more than the limit of "
                f"{MAX_ARRAY_BYTES >> 30} GiB. Give fewer dates or bands."
            )
        blocks = [reader.read(raster, self._is_observed) for raster in rasters]
        pairs = list(zip(rasters, blocks, strict=True))
        values = _select_planes([self._mask_nodata(*pair) for pair in pairs], positions, np.nan)
        if config.image_nodata is None and any(map(_has_zero_fill, rasters)):
            zeros = [(block.values == 0) & _has_zero_fill(raster) for raster, block in pairs]
            values = np.where(
                _select_planes(zeros, positions, True).all(axis=0), np.float32("nan"), values
            )
        owners, planes = [raster for raster in rasters for _ in range(raster.count)], []
        for index, date in enumerate(dates):
            scales = self._get_calibration("scale", date) if config.scale else [1] * len(self.bands)
            planes += [
                Plane(band, scale, owners[position], plane)
                for band, scale, position, plane in zip(
                    self.bands, scales, positions[:, index], values[:, index], strict=True
                )
            ]
        return values, dates, planes

    def read_rgb(self, reader: WindowReader) -> np.ndarray | None:
        for raster in reader.get_rasters("rgb"):
            return to_8_bit(np.moveaxis(reader.read(raster).values, 0, 2))
        if self.is_native or not (rasters := reader.get_rasters("image")):
            return None
        positions = self._locate_imagery(reader)[0][list(map(self.bands.index, RGB))]
        values = _select_planes(
            [reader.read(r, self._is_observed).values for r in rasters], positions, 0
        )
        return np.dstack(list(values[:, 0])).astype(np.uint8)

    def read_clouds(self, reader: WindowReader) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the cloudy pixels, and the unobserved ones if the dataset can have any."""
        assert self.clouds is not None
        if not (rasters := reader.get_rasters("clouds")):
            shape = (len(self.dates), *reader.window.shape)
            return np.zeros(shape, bool), np.ones(shape, bool)
        positions, decoder = self.locate_masks(reader), self.clouds

        def is_observed(raster: Raster, block: Block) -> np.ndarray:
            if (unobserved := decoder.decode(raster, block)[1]) is None:
                return np.ones(block.values.shape[1:], bool)
            return ~unobserved.all(axis=0)

        cloudy, unobserved = [], []
        for raster in rasters:
            is_cloudy, is_unobserved = decoder.decode(raster, reader.read(raster, is_observed))
            planes = np.arange(raster.count).clip(max=len(is_cloudy) - 1)  # pads a dropped alpha
            cloudy.append(is_cloudy if len(is_cloudy) == raster.count else is_cloudy[planes])
            if self.may_be_unobserved:
                unobserved.append(
                    np.zeros_like(cloudy[-1]) if is_unobserved is None else is_unobserved[planes]
                )
            elif is_unobserved is not None and is_unobserved.any():
                raise InterpretationError(
                    f"{raster.origin}: has pixels without an observation, unlike the other masks. "
                    "Give --cloud-nodata with their value, or none if they are NaN or masked."
                )
        selected = _select_planes(unobserved, positions, True) if unobserved else None
        return _select_planes(cloudy, positions, False), selected

    def locate_masks(self, reader: WindowReader) -> np.ndarray:
        """Return the position of each date's mask, or -1 if the scene has none."""
        stack, names = self.arrange(reader, "clouds"), self.dates if self.are_dates_matched else ()
        if not names and stack.dates and self.bands and reader.get_rasters("image"):
            names = self.arrange(reader, "image").dates
        names = () if len(self.dates) == len(stack.planes) == 1 else names
        origin = reader.get_rasters("clouds")[0].origin
        if names and stack.dates and match_dates(stack.dates, names) is None:
            date = next((d for d in stack.dates if not match_dates([d], names)), stack.dates[0])
            raise InterpretationError(f"{origin}: there is a cloud mask for {date}, but no image.")
        if not (names and stack.dates) and len(stack.planes) != len(self.dates):
            raise InputError(
                f"{origin}: there are {len(stack.planes)} cloud masks for {len(self.dates)} dates."
            )
        return self._assign_date_positions(stack, names)[0]

    def _locate_imagery(self, reader: WindowReader) -> tuple[np.ndarray, Sequence[str]]:
        """Return the (bands, dates) positions, -1 for a missing date, and each date's name."""
        stack, names = self.arrange(reader, "image"), self.dates if self.are_dates_matched else ()
        stored_bands = self.stored_bands or self.bands * (set(stack.bands) == set(self.bands))
        is_named = bool(stack.bands and stored_bands)
        are_dates_valid = len(stack.planes) == len(self.dates)
        if names and stack.dates:
            are_dates_valid = bool(match_dates(stack.dates, names))
        are_bands_valid = len(stack.planes[0]) == len(self.bands)
        if is_named:
            are_bands_valid = set(stack.bands) == set(stored_bands)
        if not (are_dates_valid and are_bands_valid):
            raise InputError(
                f"{reader.get_rasters('image')[0].origin}: has {len(stack.planes[0])} bands and "
                f"{len(stack.planes)} dates, which are not the {len(self.bands)} bands and "
                f"{len(self.dates)} dates of the other tiles."
            )
        positions = self._assign_date_positions(stack, names)
        if is_named:
            positions = positions[list(map(stack.bands.index, stored_bands))]
        has_own_dates = not names and len(stack.dates) == len(self.dates)
        return positions, stack.dates if has_own_dates else self.dates

    def _assign_date_positions(self, stack: Stack, names: Sequence[str]) -> np.ndarray:
        positions = np.full((len(stack.planes[0]), len(self.dates)), -1)
        indices = match_dates(stack.dates, names) if names and stack.dates else slice(None)
        positions[:, indices] = np.transpose(stack.planes)
        return positions

    def _get_nodata(self, raster: Raster) -> float | None:
        declared = self.config.image_nodata
        return raster.nodata if declared is None else None if declared == "none" else declared

    def _mask_nodata(self, raster: Raster, block: Block) -> np.ndarray:
        # GDAL tags the fourth byte band of any GeoTIFF alpha, even if it is the near infrared.
        is_fourth_named = len(self.config.bands) >= 4 or any(raster.band_names[3:])
        nodata, masked = self._get_nodata(raster), get_mask(raster, block, not is_fourth_named)
        values = block.values.astype(np.float32, copy=nodata is not None or masked is not None)
        if nodata is not None:
            values[block.values == nodata] = np.nan
        if masked is not None:
            values[:, masked] = np.nan
        return (
            values if self.config.scale or self.config.offset else apply_scale_tags(raster, values)
        )

    def _is_observed(self, raster: Raster, block: Block) -> np.ndarray:
        return (np.isfinite(self._mask_nodata(raster, block)) & (block.values != 0)).any(axis=0)

    def _get_calibration(self, key: str, date: str) -> np.ndarray:
        table = getattr(self.config, key)
        indices = [0] if list(table) == [ALL_DATES] else match_dates([date], list(table))
        if indices is None:
            problem = f"has no value for the date {date}. List every date, or give one for all."
            raise InterpretationError(str(self.config.create_error(key, problem)))
        return np.broadcast_to(list(table.values())[indices[0]], len(self.bands))


def _has_zero_fill(raster: Raster) -> bool:
    """Integer imagery without a nodata tag is padded with 0 in every band."""
    return raster.dtype.kind in "iu" and raster.nodata is None


def _select_planes(
    arrays: list[np.ndarray], positions: np.ndarray, fill_value: float
) -> np.ndarray:
    """Index the concatenated planes by `positions`, where -1 gives `fill_value`."""
    planes = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if np.array_equal(positions.ravel(), np.arange(len(planes))):
        return planes.reshape(*positions.shape, *planes.shape[1:])
    selected = planes[positions]
    selected[positions < 0] = fill_value
    return selected
