"""NumPy arrays, .npy files and xarray DataArrays as rasters."""

import re
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.scene import Block, Raster, Window
from explorer.io.names import number_duplicates, to_date_name

TIME_DIMENSIONS = ("time", "date", "dates", "month", "t")
SPATIAL_DIMENSIONS = (("y", "lat", "latitude", "northing"), ("x", "lon", "longitude", "easting"))


class ArrayRaster(Raster):
    """`expected_shape`, the labels' height and width, identifies the spatial axes."""

    def __init__(
        self, array: np.ndarray, origin: str, expected_shape: tuple[int, ...] | None = None
    ) -> None:
        if array.dtype.kind not in "biuf":
            raise InputError(f"{origin}: holds {array.dtype} values, not numbers.")
        self.origin, self.dtype = origin, array.dtype
        self.has_mask = isinstance(array, np.ma.MaskedArray)
        self.array, is_channels_last = _arrange_axes(array, origin, expected_shape)
        band_count, self.date_count, height, width = self.array.shape
        self.count, self.shape = self.date_count * band_count, (height, width)
        self.is_rgb = is_channels_last and band_count == 3 and array.dtype == np.uint8

    def read(self, window: Window) -> Block:
        self.check_read_size(window)
        values = self.array[..., *window.slices].reshape(self.count, *window.shape)
        if not self.has_mask:
            return Block(np.asarray(values))
        masked = np.ma.getmaskarray(values)
        if self.count == 1:
            return Block(np.ma.getdata(values), masked[0])
        return Block(np.where(masked, np.nan, np.ma.getdata(values)))


class DataArrayRaster(ArrayRaster):
    """A DataArray whose last two dimensions are spatial, with its coordinates and CF attributes."""

    def __init__(self, array: Any, origin: str) -> None:
        dimensions = sorted(array.dims[:-2], key=lambda name: _is_time(array, name))
        if len(dimensions) > 2:
            raise InputError(f"{origin}: has the dimensions {array.dims}; expected at most four.")
        has_time = len(dimensions) == 2 or any(_is_time(array, name) for name in dimensions)
        time = dimensions.pop() if has_time else None
        array = array.transpose(*dimensions, *([time] if has_time else []), ...)
        values = array.values.reshape(-1, array.sizes.get(time, 1), *array.shape[-2:])
        super().__init__(values, origin, array.shape[-2:])
        self._attributes, band = array.attrs, dimensions[0] if dimensions else None
        labels = (array[name].values if name in array.indexes else None for name in (band, time))
        set_cf_metadata(self, array.attrs, band, *labels)

    @property
    def class_names(self) -> dict[int, str]:
        return get_flag_names(self._attributes)


def set_cf_metadata(
    raster: Raster,
    attributes: Mapping[str, Any],
    band_dimension: str | None,
    band_labels: np.ndarray | None,
    time_labels: np.ndarray | None,
) -> None:
    """Set the nodata value, scales, offsets, band names and date names of `raster`."""
    try:
        tags = [attributes.get(key) for key in ("_FillValue", "missing_value", "nodata")]
        raster.nodata = next((float(np.ravel(tag)[0]) for tag in tags if tag is not None), None)
        raster.scales = [float(attributes.get("scale_factor", 1))] * raster.count
        raster.offsets = [float(attributes.get("add_offset", 0))] * raster.count
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"{raster.origin}: its fill value, scale or offset is not a number ({error})."
        ) from error
    if time_labels is not None and time_labels.dtype.kind not in "iuf":
        labels = [label if isinstance(label, str) else str(label)[:10] for label in time_labels]
        raster.date_names = number_duplicates(map(to_date_name, labels))
    if band_labels is not None:
        names = list(map(str, band_labels))
        # rioxarray numbers the bands from 1, and stores their descriptions as `long_name`.
        if band_dimension == "band" and all(map(str.isdigit, names)):
            descriptions = attributes.get("long_name", ())
            is_listed = isinstance(descriptions, tuple | list)
            names = list(descriptions) if is_listed and len(descriptions) == len(names) else []
        raster.band_names = [name for name in names for _ in range(raster.date_count)]


def get_flag_names(attributes: Mapping[str, Any]) -> dict[int, str]:
    """Return the CF `flag_meanings` by code; none if they describe bits, and not whole values."""
    if "flag_masks" in attributes:
        return {}
    codes, names = attributes.get("flag_values", []), attributes.get("flag_meanings", "")
    codes = re.findall(r"-?\d+", codes) if isinstance(codes, str) else np.ravel(codes).tolist()
    names = names.split() if isinstance(names, str) else names
    return dict(zip(map(int, codes), names, strict=True)) if len(codes) == len(names) else {}


def find_spatial_dimensions(array: Any) -> list[Any]:
    return [d for names in SPATIAL_DIMENSIONS for d in array.dims if str(d).lower() in names]


def _is_time(array: Any, dimension: Any) -> bool:
    return str(dimension).lower() in TIME_DIMENSIONS or array[dimension].dtype.kind == "M"


def load_npy(path: str) -> np.ndarray:
    """Memory-map the file. Pickled objects are never loaded."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except (ValueError, EOFError, TokenError, OverflowError) as error:
        if "Python objects" in str(error):
            raise InputError(f"{path}: holds pickled objects, which are never loaded.") from error
        raise InputError(f"{path}: truncated, damaged or not an .npy file ({error}).") from error


def _arrange_axes(
    array: np.ndarray, origin: str, expected_shape: tuple[int, ...] | None
) -> tuple[np.ndarray, bool]:
    """Return the array as (bands, dates, H, W), and whether its bands came last."""
    shape = array.shape
    if array.ndim == 2 and array.size:
        return array[None, None], False
    if array.ndim == 3 and array.size:
        is_first, is_last = shape[1:] == expected_shape, shape[:2] == expected_shape
        if is_first and is_last and shape[0] > 1:
            raise InputError(
                f"{origin}: in shape {shape}, the first axis and the last could both be the "
                "classes or bands. Give an xarray with named dimensions."
            )
        if is_last or (not is_first and shape[2] < shape[0]):
            return np.moveaxis(array, 2, 0)[:, None], True
        return array[:, None], False
    if array.ndim == 4 and array.size and shape[2:] == expected_shape:
        return array, False
    if array.ndim == 4 and array.size and shape[1:3] == expected_shape:
        return np.moveaxis(array, 3, 0), True
    if array.ndim > 3 and 1 in (shape[0], shape[-1]):
        return _arrange_axes(array[0] if shape[0] == 1 else array[..., 0], origin, expected_shape)
    expected = (
        f"one that fits the labels' {expected_shape}" if expected_shape else "(height, width)"
    )
    raise InputError(f"{origin}: has shape {shape}, not {expected}.")
