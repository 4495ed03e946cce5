"""Values that the user already holds, matched to the tiles of an open dataset."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.scene import Raster, Window, iter_tile_windows
from explorer.core.source import Source
from explorer.core.tile import Tile
from explorer.io.backends import arrays
from explorer.io.interpretation.values import has_wide_integers, to_measurements
from explorer.io.request import Request
from explorer.io.sources.scenes import SceneSource


def create_value_reader(
    values: Any, title: str, request: Request, sources: Sequence[Source]
) -> tuple[Callable[[Tile], np.ndarray | None], bool]:
    """Return the reader of `values`, and whether they are integers that float32 would round.

    `values` is shaped like a truth in memory, or maps the names of tiles or scenes to arrays.
    """
    if not sources[0].schema.spatial:
        return _create_row_reader(values, title, sources)
    windows = {t: w for s in sources if isinstance(s, SceneSource) for t, w in s.windows.items()}
    scenes = {scene.name: scene for scene, _ in windows.values()}
    parts = (
        {str(name): part for name, part in values.items()} if isinstance(values, Mapping) else {}
    )
    _check_names(parts, {**windows, **scenes}, title)
    rasters: dict[str, Raster] = {}
    if arrays.can_open(request) and (not parts or parts.keys() == scenes.keys()):
        rasters = arrays.Tiling(arrays.load_array(request.truth)).split(values, title)
    elif not isinstance(values, Mapping):
        if len(scenes) > 1:
            raise InputError(
                f"{title}: the data has {len(scenes):,} tiles or scenes in files, so give a dict "
                f"of arrays by name, such as {{{next(iter(scenes))!r}: array}}, or a function."
            )
        parts = dict.fromkeys(scenes, values)
    for name in rasters or parts:
        scene, window = windows.get(name) or (scenes[name], None)
        shape = (window or scene.open_base()).shape
        if name not in rasters:
            rasters[name] = arrays.to_raster(arrays.load_array(parts[name]), title, shape)
        if (raster := rasters[name]).count > 1 or raster.shape != shape:
            actual_shape = (raster.count, *raster.shape) if raster.count > 1 else raster.shape
            raise InputError(f"{title} has shape {actual_shape}, but {name!r} is {shape}.")

    is_wide = any(map(_holds_wide_integers, rasters.values()))

    def read_values(tile: Tile) -> np.ndarray | None:
        raster, window = rasters.get(tile.name), None
        if raster is None and tile.name in windows:
            raster, window = rasters.get(windows[tile.name][0].name), windows[tile.name][1]
        if raster is None:
            return None
        block = raster.read(window or Window(0, 0, *raster.shape))
        return to_measurements(raster, block, np.float64 if is_wide else np.float32)[0]

    return read_values, is_wide


def _holds_wide_integers(raster: Raster) -> bool:
    return not np.can_cast(raster.dtype, np.float32) and any(
        has_wide_integers(to_measurements(raster, raster.read(window), np.float64))
        for _, window in iter_tile_windows(raster)
    )


def _check_names(names: Collection[str], valid_names: Collection[str], title: str) -> None:
    for name in set(names).difference(valid_names):
        raise InputError(f"{title}: {format_unknown_name('tile', name, valid_names)}")


def _create_row_reader(
    values: Any, title: str, sources: Sequence[Source]
) -> tuple[Callable[[Tile], np.ndarray], bool]:
    names = sources[0].tiles
    if hasattr(values, "to_dict") and all(
        isinstance(k, str) for k in getattr(values, "index", [0])
    ):
        values = values.to_dict()  # a pandas Series indexed by name
    if isinstance(values, Mapping):
        _check_names(values, {tile for source in sources for tile in source.tiles}, title)
        names, values = list(values), list(values.values())
    elif any(source.tiles != names for source in sources):
        raise InputError(f"{title}: the models' rows differ, so give a dict by image name.")
    column = np.asanyarray(arrays.load_array(values))
    if column.shape != (len(names),) or column.dtype.kind not in "biuf":
        raise InputError(
            f"{title} must hold {len(names):,} numbers, one an image, but holds {column.dtype} "
            f"in shape {column.shape}."
        )
    numbers = np.ma.filled(column.astype(np.float64), np.nan)
    by_name = dict(zip(names, numbers.tolist(), strict=True))

    def read_rows(tile: Tile) -> np.ndarray:
        return np.array([[by_name.get(name, np.nan)] for name in tile.names])

    return read_rows, has_wide_integers(numbers)
