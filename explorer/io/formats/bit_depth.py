"""Converts 16-bit images to 8-bit RGB, identically for display and for training."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from explorer.core.errors import InputError, import_optional_dependency
from explorer.io.formats.pillow import is_16_bit_png

FULL_RANGE = 65_535
_SAMPLE_SIZE = 4_096


def estimate_shared_white_level(
    images: Iterable[AbstractContextManager[Any]],
) -> tuple[int | None, bool]:
    """Return about the 99.9th percentile of the 16-bit images, and whether any is in colour.

    One level for all keeps a dark image darker than a bright one. It is None without such images.
    """
    high_bytes, has_colour = [], False
    for context in images:
        with suppress(InputError), context as image:
            if is_16_bit(image):
                has_colour |= not image.mode.startswith("I;16")
                values = np.asarray(rescale_to_8_bit(image, FULL_RANGE)).reshape(-1, 3)
                high_bytes.append(values[:: 1 + len(values) // _SAMPLE_SIZE].flatten())
    if not high_bytes:
        return None, False
    values = np.concatenate(high_bytes)
    unsaturated = values[values < 255]  # the maximum often stands for nodata
    percentile = int(np.percentile(unsaturated, 99.9)) if unsaturated.size else 255
    return FULL_RANGE if percentile >= 128 else 256 * percentile + 255, has_colour


def is_16_bit(image: Any) -> bool:
    """Call it before decoding: Pillow gives 16-bit colour the same mode as 8-bit."""
    if image.format != "TIFF":
        return is_16_bit_png(image)
    return image.mode not in ("I", "F") and 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())


def to_upright_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation. Of 16-bit values, the high byte is kept."""
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):  # `convert` would clip the values at 255
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    elif upright.mode in ("I", "F"):
        raise ValueError("its signed or 32-bit values have no known range; save it as 8-bit")
    return upright.convert("RGB")


def rescale_to_8_bit(image: Any, white_level: int) -> Image.Image:
    # Pillow misreads a band-interleaved 16-bit TIFF.
    is_planar = image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2
    if white_level == FULL_RANGE and not is_planar:
        return to_upright_rgb(image)
    lookup = np.minimum(np.arange(FULL_RANGE + 1) * 256 // (white_level + 1), 255).astype(np.uint8)
    if image.mode.startswith("I;16") and not is_planar:
        return Image.fromarray(lookup[np.asarray(ImageOps.exif_transpose(image))]).convert("RGB")
    # Pillow would drop the low byte, which holds most of raw reflectance.
    rasterio = import_optional_dependency("rasterio", "geo")
    image.fp.seek(0)
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.MemoryFile(image.fp.read()) as content,
        content.open("GTiff" if image.format == "TIFF" else "PNG") as file,
    ):
        values = np.moveaxis(file.read((1, 2, 3) if file.count >= 3 else (1, 1, 1)), 0, -1)
    rescaled = Image.fromarray(lookup[values])
    orientation = ExifTags.Base.Orientation
    rescaled.getexif()[orientation] = image.getexif().get(orientation, 1)
    return to_upright_rgb(rescaled)
