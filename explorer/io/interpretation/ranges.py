"""Verifies that all of a dataset's imagery is stored on one scale."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from explorer.core import presets
from explorer.core.errors import InputError, InterpretationError
from explorer.core.scene import Raster, Scene, Window
from explorer.io.interpretation.scanning import WindowReader

_FRACTIONS, _BYTES, _COUNTS = "fractions up to about 1", "bytes up to 255", "large numbers"
_MAX_REFLECTANCE, _MIN_COUNT = 2, 20
_SAMPLES_PER_SIDE = 16


class Plane(NamedTuple):
    band: str
    declared_scale: float
    raster: Raster
    values: np.ndarray


class RangeCheck:
    """Planes of one band, or of any reflectance bands, with equal declared scales must agree.

    Each tile is compared with all earlier ones. The first of `examples` that has values is always
    among those, so that processes that index different tiles share a reference.
    """

    def __init__(self, examples: Sequence[tuple[Scene, Window | None]]) -> None:
        self._examples = examples
        self._origins: dict[tuple[str, float], dict[tuple[str, ...], str]] = {}
        """For each group of planes, a file with each set of possible ranges."""

    def verify(
        self,
        planes: list[Plane],
        reader: WindowReader,
        read_planes: Callable[[WindowReader], list[Plane]],
    ) -> None:
        """`planes` are those of `reader`. Raises InterpretationError."""
        for scene, window in self._examples:
            example_planes = planes if scene is reader.scene else []
            with suppress(InputError):  # reported when that tile is indexed
                example_planes = example_planes or read_planes(WindowReader(scene, window))
            if sum(map(self._add_plane, example_planes)):
                break
        self._examples = ()
        for plane in planes:
            self._add_plane(plane)

    def _add_plane(self, plane: Plane) -> bool:
        """Return whether the plane's values say anything about its range."""
        if not (ranges := _find_ranges(plane)):
            return False
        band = "" if plane.band in presets.DEFAULT_BANDS else plane.band
        origins = self._origins.setdefault((band, plane.declared_scale), {})
        for others, origin in list(origins.items()):
            if set(ranges).isdisjoint(others):
                raise InterpretationError(
                    f"{plane.raster.origin}: '{plane.band}' holds {ranges[0]}, but {origin} holds "
                    f"{others[0]}. Save all the imagery on one scale, or tag each file with its "
                    "own. If the scale differs by date or band, give each as --scale. If the "
                    "values are a fill, give it as --image-nodata."
                )
        origins.setdefault(ranges, plane.raster.origin)
        return True


def _find_ranges(plane: Plane) -> tuple[str, ...]:
    rows, columns = (1 + length // _SAMPLES_PER_SIDE for length in plane.values.shape)
    sample = plane.values[::rows, ::columns]
    if not (sample := sample[sample > 0]).size:
        return ()
    if (maximum := sample.max()) <= _MAX_REFLECTANCE:
        return (_FRACTIONS,) if (sample % 1).any() else ()
    if 2 * np.count_nonzero(sample > _MIN_COUNT) <= sample.size:
        return ()
    if plane.band not in presets.DEFAULT_BANDS and (sample % 1).any():
        return ()  # a band such as slope may be small in one tile and large in another
    if plane.raster.dtype == np.uint8:
        return (_BYTES,)
    return (_COUNTS,) if maximum > 255 else (_COUNTS, _BYTES)
