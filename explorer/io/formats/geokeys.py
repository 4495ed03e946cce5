"""The georeferencing tags of a plain GeoTIFF, as stored.

GDAL spends most of the time of opening a chip on its CRS. Chips with equal keys have the same CRS,
so it is resolved once. The tags also give every chip's grid, to find overlaps, without opening it.
On 1,000 chips this halves the CPU time of a whole `lcexplore metrics` process.
"""

import struct
from typing import BinaryIO, NamedTuple

_ENTRY = struct.Struct("<HHII")
_WIDTH, _HEIGHT = 256, 257
# The tags of OGC GeoTIFF 1.1, each with its TIFF type and that type's size in bytes.
_PIXEL_SCALE, _TIE_POINT, _MATRIX = 33550, 33922, 34264
_KEYS = (34735, 34736, 34737)
_TYPES = dict.fromkeys((_PIXEL_SCALE, _TIE_POINT, _MATRIX), (12, 8))
_TYPES |= dict(zip(_KEYS, ((3, 2), (12, 8), (2, 1)), strict=True))
_MAX_TAG_BYTES = 4096


class GeoTags(NamedTuple):
    keys: tuple[bytes, ...]
    transform: tuple[float, float, float, float, float, float]
    """Valid only if the keys tie the point to a pixel's corner, and not to its centre."""
    shape: tuple[int, int]


def read_geo_tags(path: str) -> GeoTags | None:
    """Return None unless the file is north up, with one tie point at its first pixel."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            tags = _read_tags(file)
        x_size, y_size, z_size = struct.unpack("<3d", tags[_PIXEL_SCALE])
        *pixel, x, y, z = struct.unpack("<6d", tags[_TIE_POINT])
        shape = int.from_bytes(tags[_HEIGHT], "little"), int.from_bytes(tags[_WIDTH], "little")
    except OSError, KeyError, struct.error:
        return None  # GDAL reads it, or reports the error
    if _KEYS[0] not in tags or _MATRIX in tags or min(x_size, y_size) <= 0:
        return None
    keys, transform = tuple(tags.get(tag, b"") for tag in _KEYS), (x_size, 0.0, x, 0.0, -y_size, y)
    return None if any((*pixel, z, z_size)) else GeoTags(keys, transform, shape)


def _read_tags(file: BinaryIO) -> dict[int, bytes]:
    magic, directory_offset = struct.unpack("<4sI", file.read(8))
    if magic != b"II*\0":  # little-endian classic TIFF
        return {}
    file.seek(directory_offset)
    (entry_count,) = struct.unpack("<H", file.read(2))
    tags = {}
    for tag, kind, count, offset in _ENTRY.iter_unpack(file.read(entry_count * _ENTRY.size)):
        if tag in (_WIDTH, _HEIGHT):
            tags[tag] = offset.to_bytes(4, "little")[: 2 if kind == 3 else 4]
        elif tag in _TYPES:
            size = count * _TYPES[tag][1]
            if kind != _TYPES[tag][0] or size > _MAX_TAG_BYTES:
                return {}
            file.seek(offset)
            # Up to four bytes are stored in the offset field itself.
            tags[tag] = file.read(size) if size > 4 else offset.to_bytes(4, "little")
    return tags
