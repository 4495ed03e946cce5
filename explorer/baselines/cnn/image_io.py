"""Read an image file as 8-bit RGB, identically for training and prediction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from explorer.core.errors import InputError, import_optional_dependency
from explorer.io.formats.bit_depth import (
    FULL_RANGE,
    estimate_shared_white_level,
    is_16_bit,
    rescale_to_8_bit,
    to_upright_rgb,
)

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_PILLOW_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")
# Reflectance is usually stored times 10,000.
_MAX_UNSTRETCHED_VALUE = 10_000
_WHITE_LEVEL_SAMPLE_SIZE = 1_000

ImageFile = str | Path | IO[bytes]


def read_image(
    source: ImageFile, size: int, name: str | None = None, white: int | None = None
) -> np.ndarray:
    """Read an image file as a square 8-bit RGB array.

    The EXIF orientation is applied, alpha is dropped, and resizing is bilinear and antialiased.

    Parameters
    ----------
    source : str, pathlib.Path or binary file object
        A JPEG, PNG, TIFF, BMP, GIF or WebP image.
    size : int
        The side of the result, in pixels.
    name : str, optional
        The name used in error messages. By default, `source`.
    white : int, optional
        The 16-bit value that is scaled to 255. Without it, a 16-bit image must be stretched over
        the full range.

    Returns
    -------
    numpy.ndarray of uint8, shape (size, size, 3)

    Raises
    ------
    InputError
        If the image cannot be read, or has unstretched 16-bit values and `white` is None.

    Examples
    --------
    >>> from io import BytesIO
    >>> from PIL import Image
    >>> from explorer.baselines import cnn
    >>> file = BytesIO()
    >>> Image.new("L", (30, 20), 128).save(file, "PNG")
    >>> pixels = cnn.read_image(file, 8)
    >>> pixels.shape, pixels[0, 0].tolist()
    ((8, 8, 3), [128, 128, 128])
    """
    with _open_image(source, name or str(source)) as image:
        has_16_bits = is_16_bit(image)
        rgb = rescale_to_8_bit(image, white or FULL_RANGE) if has_16_bits else to_upright_rgb(image)
        if has_16_bits and white is None and np.asarray(rgb).max() <= _MAX_UNSTRETCHED_VALUE >> 8:
            raise ValueError(
                "its 16-bit values look unstretched, and the model has no scale for them; "
                "save it as 8-bit, like the training images"
            )
    return np.asarray(rgb.resize((size, size), Image.Resampling.BILINEAR))


def estimate_white_level(paths: Sequence[Path]) -> int | None:
    """Estimate one white level for the 16-bit images in `paths`; None if there are none."""
    sampled_paths = paths[:: -(-len(paths) // _WHITE_LEVEL_SAMPLE_SIZE)]
    white, has_colour = estimate_shared_white_level(
        _open_image(path, str(path)) for path in sampled_paths
    )
    if has_colour and white != FULL_RANGE:
        import_optional_dependency("rasterio", "geo")
    return white


@contextmanager
def _open_image(source: ImageFile, name: str) -> Iterator[Any]:
    try:
        with Image.open(source, formats=_PILLOW_FORMATS) as image:
            yield image
    except Image.UnidentifiedImageError as error:
        is_tiff = name.lower().endswith((".tif", ".tiff"))
        hint = " A TIFF must be grey, or tagged as RGB." if is_tiff else ""
        raise InputError(f"{name}: not an image in a known format.{hint}") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot be read as an image ({cause}).") from error
