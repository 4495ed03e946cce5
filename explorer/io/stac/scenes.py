"""Adds STAC items to each scene that they overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import compute_digest
from explorer.core.formatting import format_count
from explorer.core.scene import Layers, Raster, Scene, Window
from explorer.core.schema import Footprint
from explorer.core.source import Fact
from explorer.core.threads import map_in_threads
from explorer.io.backends.base import LazyLayers, SceneSet
from explorer.io.config.options import Config
from explorer.io.formats.gdal import GDAL_ERRORS
from explorer.io.pairing.alignment import has_overlap
from explorer.io.request import Request
from explorer.io.stac.documents import DocumentReader
from explorer.io.stac.items import Band, Item
from explorer.io.stac.rasters import DayMosaic, ImageMosaic, MaskMosaic
from explorer.io.storage import get_storage, is_path


@dataclass
class Series:
    """One role's items, each as its day and bands, in time order."""

    role: str
    origin: str
    config: Config
    days: list[str]
    items: list[tuple[str, list[Band]]]
    bands: list[Band]
    """One of each name and data type."""
    sensor: str | None
    facts: list[Fact]

    def create_rasters(self, indices: Sequence[int], grid: Footprint) -> Iterator[Raster]:
        """Yield one raster for every day, from the items at `indices`."""
        items = defaultdict(list)
        for day, bands in map(self.items.__getitem__, indices):
            items[day].append(bands)
        for day in self.days:
            raster: DayMosaic
            if self.role == "image":
                raster = ImageMosaic(self.origin, day, items[day], grid)
                raster.set_bands(list(dict.fromkeys(b.name for b in self.bands)), self.config)
            else:
                raster = MaskMosaic(self.origin, day, items[day], grid)
                raster.set_bands(self.bands, self.config)
            raster.sensor, raster.facts = self.sensor, self.facts
            yield raster


class StacScene(Scene):
    """`series` holds, for each added role, the indices of the items that overlap `scene`."""

    def __init__(
        self, scene: Scene, grid: Footprint, series: Mapping[str, tuple[Series, list[int]]]
    ) -> None:
        self.name, self.roles = scene.name, list(dict.fromkeys([*scene.roles, *series]))
        self._scene, self._grid, self._series = scene, grid, series
        items = [each.items[i] for each, indices in series.values() for i in indices]
        self._paths = list(dict.fromkeys(band.path for _, bands in items for band in bands))
        self._metadata_digest = compute_digest(items)

    def open_layers(self) -> Layers:
        layers = self._scene.open_layers()

        def open_role(role: str) -> Sequence[Raster]:
            if role not in self._series:
                return layers.get(role, ())
            series, indices = self._series[role]
            return list(series.create_rasters(indices, self._grid))

        return LazyLayers(self.roles, open_role)

    def get_signature(self, window: Window | None, sign_file: Callable[[str], str]) -> str:
        digest = compute_digest(self._metadata_digest, *map(sign_file, self._paths))
        return f"{self._scene.get_signature(window, sign_file)};stac={digest}"

    def get_paths(self, role: str) -> Sequence[str]:
        return () if role in self._series else self._scene.get_paths(role)

    def open_base(self) -> Raster:
        return self._scene.open_base()

    def read_grid(self) -> Footprint:
        return self._grid


def add_stac_inputs(
    models: Sequence[Any], inputs: Mapping[str, list[Any]], request: Request
) -> None:
    """Give the scenes of `models` the roles in `inputs`, and the imagery's own cloud masks."""
    if not all(isinstance(model, SceneSet) and not model.is_native for model in models):
        raise InputError("STAC inputs need georeferenced truth, and not a table or native tiles.")
    items = {role: _read_items(values, request) for role, values in inputs.items()}
    for model in models:
        _add_to_model(model, items)


def _read_items(values: Sequence[Any], request: Request) -> tuple[str, list[Item]]:
    """Return the origin to show, and the items in time order. `PATH#a,b` selects assets."""
    reader, items, origins = DocumentReader(request.storage_options), [], []
    for value in values:
        keys = []
        if is_path(value):
            storage, path = get_storage(value), str(value)
            if "#" in path and not path.lower().endswith("json"):
                path, _, fragment = path.rpartition("#")
                keys = fragment.split(",")
            value = storage.to_absolute(path)
        origins.append(str(value) if is_path(value) else "the STAC items")
        items += [Item(document, keys) for document in reader.iter_items(value)]
    if not items:
        raise InputError(f"{origins[0]}: holds no STAC items.")
    return origins[0], sorted(items, key=lambda item: (item.timestamp, item.id))


def _add_to_model(model: SceneSet, inputs: Mapping[str, tuple[str, list[Item]]]) -> None:
    grids = _read_grids(model)
    series: dict[str, tuple[Series, dict[str, list[int]]]] = {}
    has_clouds = any("clouds" in scene.roles for scene in model.scenes.values())
    for role in ("image", "clouds"):
        if role not in inputs and (role == "image" or has_clouds):
            continue
        origin, items = inputs.get(role) or inputs["image"]
        overlaps = dict(zip(items, _find_overlaps(items, grids), strict=True))
        if not (used := [item for item in items if overlaps[item]]):
            raise InputError(f"{origin}: no STAC item overlaps the truth. Check the CRS of each.")
        if role in inputs and len(used) < len(items):
            count = format_count(len(items) - len(used), "STAC item")
            model.notes.append(f"No truth was found under {count} of {origin}.")
        bands = _read_bands(used, role, model.config, is_named=role in inputs)
        if not bands and role not in inputs:
            continue
        if not bands:
            raise InputError(
                f"{origin}: no asset is recognised as '{role}'. Name one, as {origin}#ASSET."
            )
        indices = defaultdict(list)
        for index, item in enumerate(bands):
            for name in overlaps[item]:
                indices[name].append(index)
        days = sorted({item.day for item in used})
        series[role] = _create_series(role, origin, days, bands, model), indices
    model.scenes = dict(model.scenes) | {
        name: StacScene(model.scenes[name], grid, {r: (s, i[name]) for r, (s, i) in series.items()})
        for name, grid in grids.items()
    }
    model.identity = model.identity and f"{model.identity}:{[s.origin for s, _ in series.values()]}"


def _read_bands(
    items: Sequence[Item], role: str, config: Config, is_named: bool
) -> dict[Item, list[Band]]:
    def read_item(item: Item) -> list[Band]:
        if role == "image":
            return item.read_image_bands(config.sensor)
        return item.read_mask_bands(config.cloud_mask, is_named)

    pairs = zip(items, map_in_threads(read_item, items), strict=True)
    return {item: bands for item, bands in pairs if bands}


def _create_series(
    role: str, origin: str, days: list[str], bands: Mapping[Item, list[Band]], model: SceneSet
) -> Series:
    config, all_bands = model.config, [band for each in bands.values() for band in each]
    text = f"{len(bands):,}; of those of one day, the earliest that observes a pixel counts"
    facts, sensors = [Fact("STAC items", text, "metadata")], {item.sensor for item in bands}
    if role == "clouds" and len({(band.mask_type, band.scale) for band in all_bands}) > 1:
        raise InputError(
            f"{origin}: its items have cloud masks of several types. Give one product."
        )
    if role == "image":
        facts += _describe_bands(bands, config)
        names = dict.fromkeys(band.name for band in all_bands)
        for item, own in bands.items():
            if missing := [name for name in names if name not in {band.name for band in own}]:
                model.notes.append(
                    f"Some STAC items lack bands, which are not observed there: '{item.id}' has "
                    f"no {', '.join(missing)}."
                )
                break
    return Series(
        role,
        origin,
        config,
        days,
        [(item.day, own) for item, own in bands.items()],
        list({(band.name, band.dtype): band for band in all_bands}.values()),
        sensors.pop() if len(sensors) == 1 else None,
        facts,
    )


def _describe_bands(bands: Mapping[Item, list[Band]], config: Config) -> Iterator[Fact]:
    """Yield nodata, and each value of scale and offset with its dates if they differ by item."""
    is_calibrated = not (config.scale or config.offset)
    for key in ("nodata",) * (config.image_nodata is None) + ("scale", "offset") * is_calibrated:
        days = defaultdict(set)
        for item, own in bands.items():
            values = dict.fromkeys(getattr(band, key) for band in own)
            days[", ".join("none" if v is None else f"{v:g}" for v in values)].add(item.day)
        if len(days) > 1:
            text = "; ".join(f"{value} on {', '.join(sorted(on))}" for value, on in days.items())
            yield Fact(f"{key} by item", text, "metadata")
        elif key == "nodata":
            yield Fact(key, next(iter(days)), "metadata")


def _read_grids(model: SceneSet) -> dict[str, Footprint]:
    grids, errors = {}, []
    for name in [name for name in model.scenes if name not in model.skipped]:
        try:
            grid = model.scenes[name].read_grid()
        except InputError as error:
            errors.append(error)
            model.skipped[name] = str(error)
            continue
        if grid is None or not grid.crs:
            origin = model.scenes[name].open_base().origin
            raise InputError(f"{origin}: has no CRS, so STAC items cannot be placed on it.")
        grids[name] = grid
    if errors and not grids:
        raise errors[0]
    return grids


def _find_overlaps(items: Sequence[Item], grids: Mapping[str, Footprint]) -> Iterator[list[str]]:
    """Yield the names of the scenes under each item. Many items share a grid."""
    names, boxes = list(grids), np.array([_compute_box(grid) for grid in grids.values()])
    overlaps: dict[Footprint, list[str]] = {}
    for grid in map_in_threads(lambda item: item.grid, items):
        if grid not in overlaps:
            box = _compute_box(grid)
            is_near = ((boxes[:, :2] <= box[2:]) & (boxes[:, 2:] >= box[:2])).all(axis=1)
            near = (names[index] for index in np.flatnonzero(is_near))
            overlaps[grid] = [name for name in near if has_overlap(grid, grids[name])]
        yield overlaps[grid]


def _compute_box(grid: Footprint) -> tuple[float, ...]:
    """Return (west, south, east, north) in degrees; unbounded across the antimeridian."""
    from rasterio.warp import transform_bounds

    with suppress(*GDAL_ERRORS):
        west, south, east, north = transform_bounds(grid.crs, "EPSG:4326", *grid.bounds)
        if -180 <= west <= east <= 180:
            return west, south, east, north
    return -np.inf, -np.inf, np.inf, np.inf
