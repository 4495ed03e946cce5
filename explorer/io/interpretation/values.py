"""Conversions of stored values that every role shares."""

import numpy as np

from explorer.core.labels import find_run_starts
from explorer.core.scene import Block, Raster

MAX_DISTINCT_VALUES = 300


def find_distinct(values: np.ndarray) -> list[float]:
    """Return the distinct values other than NaN; of very many, an evenly spread subset."""
    flat = values.ravel()
    distinct = np.unique(flat[find_run_starts(flat)]) if flat.size else flat
    distinct = distinct[distinct == distinct]
    if len(distinct) > MAX_DISTINCT_VALUES:
        distinct = distinct[np.linspace(0, len(distinct) - 1, MAX_DISTINCT_VALUES).astype(int)]
    return [float(value) for value in distinct]


def get_mask(raster: Raster, block: Block, use_alpha: bool) -> np.ndarray | None:
    """Return the masked pixels, with `use_alpha` including the transparent ones."""
    if not (use_alpha and raster.has_alpha):
        return block.masked
    is_transparent = block.values[3] == 0
    return is_transparent if block.masked is None else is_transparent | block.masked


def count_data_planes(raster: Raster) -> int:
    """The alpha channel of an image file is a mask, but GDAL tags any fourth byte band alpha."""
    return raster.count - (raster.has_alpha and raster.is_image_file)


def has_scale_tags(raster: Raster) -> bool:
    return bool(set(raster.scales) - {1} or any(raster.offsets))


def apply_scale_tags(raster: Raster, values: np.ndarray) -> np.ndarray:
    if not has_scale_tags(raster):
        return values
    scales, offsets = np.array([raster.scales, raster.offsets], values.dtype)[..., None, None]
    return values * scales + offsets


def to_measurements(raster: Raster, block: Block, dtype: type = np.float32) -> np.ndarray:
    """Return floats with the file's scale and offset applied, and NaN where there is no value."""
    values: np.ndarray = block.values.astype(dtype)
    if raster.nodata is not None:
        values[block.values == raster.nodata] = np.nan
    if (masked := get_mask(raster, block, raster.is_image_file)) is not None:
        values[:, masked] = np.nan
    return apply_scale_tags(raster, values)


def to_8_bit(rgb: np.ndarray) -> np.ndarray:
    if rgb.dtype == np.uint8:
        return rgb
    rgb = np.nan_to_num(rgb)
    return (rgb * 255.0 if rgb.max() <= 1 else rgb).clip(0, 255).astype(np.uint8)


def has_wide_integers(values: np.ndarray) -> bool:
    """Return whether float32 would round these whole numbers."""
    finite = values[np.isfinite(values)]
    return bool(finite.size and np.abs(finite).max() > 1 << 24 and not (finite % 1).any())
