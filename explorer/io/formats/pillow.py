"""PNG and other image files: grey, palette, 16-bit grey or 8-bit colour."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from PIL import Image

from explorer.core.errors import InputError
from explorer.core.scene import MAX_CHIP_SIZE, Block, Raster, Window
from explorer.io.formats.sidecars import read_auxiliary_metadata
from explorer.io.storage import LOCAL, Storage

MAX_IMAGE_PIXELS = 9000 * 9000
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")
_GREY_DTYPES = {"1": "u1", "L": "u1", "LA": "u1", "P": "u1", "I;16": "u2", "I": "i4", "F": "f4"}


class ImageRaster(Raster):
    is_image_file = True

    def __init__(self, path: str) -> None:
        self.origin, self._lock = path, threading.Lock()
        self._metadata = read_auxiliary_metadata(path)
        with open_image(LOCAL, path) as image:
            self.shape = image.height, image.width
            self.is_rgb, self.has_alpha = image.mode not in _GREY_DTYPES, image.mode == "RGBA"
            self.count = 1 + 2 * self.is_rgb + self.has_alpha
            self.dtype = np.dtype(_GREY_DTYPES.get(image.mode, "u1"))
            self.lossy_compression = {"JPEG": "JPEG", "MPO": "JPEG", "WEBP": "WebP"}.get(
                image.format
            )
            self._palette_bytes = _read_palette(image)
            self._transparency = image.info.get("transparency")
            is_png = image.format == "PNG" and bool(image.tile)
            self.grey_level_count = {"L;2": 4, "L;4": 16}.get(image.tile[0][3]) if is_png else None
            # Pillow keeps only the high byte of 16-bit colour, and ignores coordinates.
            self.needs_gdal = is_png and (
                self._metadata.is_georeferenced or (self.is_rgb and is_16_bit_png(image))
            )
        if isinstance(self._transparency, int):
            step = 255 // (self.grey_level_count - 1) if self.grey_level_count else 1
            self.nodata = (
                min(self._transparency, 1) if image.mode == "1" else self._transparency * step
            )
        if self._metadata.nodata is not None:
            self.nodata = self._metadata.nodata

    def read(self, window: Window) -> Block:
        with self._lock:
            block = self.decode() if max(self.shape) <= MAX_CHIP_SIZE else _decode_cached(self)
        masked = None if block.masked is None else block.masked[window.slices]
        return Block(block.values[:, *window.slices], masked)

    @cached_property
    def palette(self) -> dict[int, int]:
        return _parse_palette(self._palette_bytes)

    @property
    def class_names(self) -> dict[int, str]:
        return self._metadata.class_names

    def decode(self) -> Block:
        with open_image(LOCAL, self.origin) as image:
            is_plain = image.mode in (*_GREY_DTYPES, "RGB", "RGBA")
            values = np.asarray(image if is_plain else image.convert("RGB"))
        planes = np.moveaxis(np.atleast_3d(values), 2, 0)
        masked = planes[-1] == 0 if len(planes) > self.count else None
        if isinstance(self._transparency, bytes):  # the alpha of each palette entry
            masked = np.frombuffer(self._transparency.ljust(256, b"\xff"), np.uint8)[values] == 0
        elif isinstance(self._transparency, tuple):
            masked = (values == self._transparency).all(axis=2)
        return Block(planes[: self.count].astype(self.dtype, copy=False), masked)


# An image cannot be read by window, so a large one is decoded once for all its tiles.
_decode_cached = lru_cache(maxsize=6)(ImageRaster.decode)


def _read_palette(image: Any) -> bytes:
    if image.mode != "P":
        return b""
    # `getpalette` decodes the pixels, which a PNG's palette does not need.
    return bytes(image.palette.palette if image.format == "PNG" else image.getpalette())


@lru_cache(maxsize=16)
def _parse_palette(rgb: bytes) -> dict[int, int]:
    return {index: int.from_bytes(rgb[3 * index : 3 * index + 3]) for index in range(len(rgb) // 3)}


def is_16_bit_png(image: Any) -> bool:
    """Call it before decoding: Pillow gives 16-bit colour the same mode as 8-bit."""
    return image.format == "PNG" and any(";16" in tile[3] for tile in image.tile)


@contextmanager
def open_image(storage: Storage, path: str) -> Iterator[Any]:
    """Yield a Pillow image, of which only the header has been read."""
    size_error = InputError(
        f"{path}: is past the limit of {MAX_IMAGE_PIXELS:,} pixels in an image file. "
        "Save it as a GeoTIFF, which can be read by window."
    )
    with storage.open_file(path) as file:
        try:
            with Image.open(file, formats=_FORMATS) as image:
                if image.width * image.height > MAX_IMAGE_PIXELS:
                    raise size_error
                yield image
        except InputError:
            raise
        except Image.DecompressionBombError:
            raise size_error from None
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"{path}: truncated, damaged or not an image.") from error
