"""Reads the polygons of the option `zones`, and attaches them to the sources."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec

from explorer.core.errors import InputError
from explorer.core.formatting import format_count
from explorer.core.source import Source
from explorer.core.zones import ZONE_FEATURE
from explorer.io.config.loading import ARGUMENTS
from explorer.io.config.options import Config
from explorer.io.request import Request
from explorer.io.storage import hide_secrets

_GEO_MODULES = ("pyogrio", "pyproj", "rasterio", "shapely")


def attach_zones(request: Request, sources: Sequence[Source], configs: Sequence[Config]) -> None:
    """Set `Source.zones`. Models that declare the same file share its categories."""
    members = defaultdict(list)
    for source, config in zip(sources, configs, strict=True):
        if config.zones:
            members[config.zones, config.zone_field, config.zone_layer].append((source, config))
        for key in ("zone_field", "zone_layer"):
            if getattr(config, key) and not config.zones:
                raise config.create_error(key, "needs 'zones', the file of polygons.")
    for pairs in members.values():
        _attach_file(request, [source for source, _ in pairs], pairs[0][1])


def _attach_file(request: Request, sources: Sequence[Source], config: Config) -> None:
    path = hide_secrets(config.zones, request.storage_options)
    # A dataset that declares zones, such as the demo, still opens in a plain installation.
    if config.origins["zones"] != ARGUMENTS and not all(map(find_spec, _GEO_MODULES)):
        sources[0].notes.append(f"The zones in {path} are left out: they need the 'geo' extra.")
        return
    grids = {
        source: [grid for grid in map(source.get_footprint, source.tiles) if grid]
        for source in sources
    }
    if not any(grids.values()):
        raise config.create_error(
            "zones",
            "needs data with coordinates, but no tile is georeferenced. Use a categorical "
            "--layer or --tile-metadata instead.",
        )
    from explorer.io.zones.reading import read_zones

    file = read_zones(path, config, list({grid: None for part in grids.values() for grid in part}))
    for source in sources:
        if ZONE_FEATURE in (*source.schema.layers, *source.tile_columns):
            raise InputError(
                f"{path}: gives the feature '{ZONE_FEATURE}', which is also the name of a layer or "
                "of a column of the tile metadata. Rename that one."
            )
        source.zones = file.zones
        source.watched_files = source.watched_files | file.signatures
        source.declared_options["zones"] = path  # without a URL's secrets
        source.descriptions.append(file.description)
        source.notes += [f"Zones: {note}" for note in file.notes]
        if count := len(source.tiles) - len(grids[source]):
            tiles = format_count(count, "tile")
            source.notes.append(f"Zones: {tiles} of '{source.model}' lack coordinates and a zone.")
