"""The image files that a table lists, and the statistics that are their features."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PureWindowsPath

import numpy as np

from explorer.core.coordinates import create_lon_lat_transformer
from explorer.core.errors import InputError
from explorer.io.backends.tables import PredictionTable
from explorer.io.storage import LOCAL, Storage, get_storage, is_path

_STATISTICS = (
    "brightness", "contrast", "texture", "saturation", "greenness", "mean_red", "mean_green",
    "mean_blue",
)  # fmt: skip
STATISTIC_LABELS = {name: name.replace("_", " ").capitalize() for name in _STATISTICS}
_MAX_SIDE = 512
_CHECKED_IMAGES, _WHITE_LEVEL_IMAGES = 25, 200


def compute_statistics(image: np.ndarray) -> tuple[float, ...]:
    """Return values in the order of STATISTIC_LABELS, on a scale where white is 1."""
    red, green, blue = planes = np.moveaxis(image, 2, 0).astype(np.float32, order="C") / 255
    grey, means = (red + green + blue) / 3, planes.reshape(3, -1).mean(axis=1)
    steps = np.concatenate([(grey[1:] - grey[:-1]).ravel(), (grey[:, 1:] - grey[:, :-1]).ravel()])
    return (
        means.mean(),
        grey.std(),
        np.abs(steps).sum() / max(steps.size, 1),
        (planes.max(axis=0) - planes.min(axis=0)).mean(),
        2 * means[1] - means[0] - means[2],
        *means,
    )


@dataclass
class ImageFiles:
    storage: Storage
    directory: str
    tiles: Sequence[str]
    search_suffixes: bool
    """An absolute path that does not exist is looked for in `directory`, by its longest suffix."""
    _local_directories: dict[str, list[str]] = field(default_factory=dict)

    def get_path(self, tile: str) -> str:
        if tile[0] != "/" and tile[1:3] != ":/":
            return self.storage.join(self.directory, tile)
        parent, _, name = tile.rpartition("/")
        if self.search_suffixes and parent not in self._local_directories:
            parts = parent.split("/")
            candidates = [
                "/".join([self.directory, *parts[start:]]) for start in range(1, len(parts) + 1)
            ]
            self._local_directories[parent] = list(
                filter(self.storage.is_directory, [parent] * (self.storage is LOCAL) + candidates)
            )
        paths = (f"{directory}/{name}" for directory in self._local_directories.get(parent, ()))
        return next(filter(self.storage.is_file, paths), tile)

    def read(self, tile: str) -> np.ndarray | None:
        """Return (h, w, 3) uint8, reduced if it is large; None if the file does not exist."""
        from explorer.io.formats.bit_depth import FULL_RANGE, is_16_bit, rescale_to_8_bit
        from explorer.io.formats.pillow import open_image

        if not self.storage.is_file(path := self.get_path(tile)):
            return None
        with open_image(self.storage, path) as image:
            if is_16_bit(image):
                image = rescale_to_8_bit(image, self.white_level or FULL_RANGE)
            if image.mode.startswith(("I", "F")):
                raise InputError(f"{path}: its signed or 32-bit values have no known range.")
            image.thumbnail((_MAX_SIDE, _MAX_SIDE))
            return np.asarray(image.convert("RGB"))

    def read_centre(self, tile: str) -> tuple[float, float] | None:
        """Return the longitude and latitude of a local GeoTIFF's centre; None for other images."""
        path = self.get_path(tile)
        if self.storage is LOCAL and path.lower().endswith((".tif", ".tiff")):
            from explorer.io.formats.rasters import open_raster

            with suppress(InputError):  # opening the image shows the error
                if (grid := open_raster(path).grid) and grid.crs:
                    return create_lon_lat_transformer(grid.crs).transform(*grid.centre)
        return None

    @cached_property
    def white_level(self) -> int | None:
        return self._estimate_white_level(self.tiles[:: -(-len(self.tiles) // _WHITE_LEVEL_IMAGES)])

    @property
    def cache_key(self) -> str:
        # Each 16-bit image's features depend on the white level, and so on the other images.
        first = next(tile for tile in self.tiles if self.storage.is_file(self.get_path(tile)))
        return f"{self.directory}:{self._estimate_white_level([first]) and self.white_level}"

    def _estimate_white_level(self, tiles: Sequence[str]) -> int | None:
        from explorer.io.formats.bit_depth import estimate_shared_white_level
        from explorer.io.formats.pillow import open_image

        return estimate_shared_white_level(
            open_image(self.storage, self.get_path(t)) for t in tiles
        )[0]


def find_image_files(
    table: PredictionTable, tiles: Sequence[str], notes: list[str]
) -> ImageFiles | None:
    """Return None unless some of the images exist. `notes` receives what is missing."""
    storage, image = table.request.storage, table.request.image
    directory = storage.split(table.table.origin)[0] if table.signature else "."
    if image is not None:
        if not is_path(image):
            raise InputError("For a table, 'image' is the one directory that its paths start from.")
        storage = get_storage(image)
        if not storage.is_directory(directory := storage.to_absolute(image)):
            raise InputError(f"{image}: no such directory.")
    files = ImageFiles(storage, directory, tiles, search_suffixes=image is not None)
    paths = [files.get_path(tile) for tile in tiles[:: -(-len(tiles) // _CHECKED_IMAGES) or 1]]
    missing = [path for path in paths if not storage.is_file(path)]
    if len(missing) < len(paths):
        notes += [f"Some images are missing, such as {path}." for path in missing[:1]]
        return files
    if image is not None or (paths and PureWindowsPath(paths[0]).suffix):
        notes.append(
            f"The images were not found (such as {[*paths, directory][0]}). "
            "To see them, give --image the directory that the table's paths start from."
        )
    return None
