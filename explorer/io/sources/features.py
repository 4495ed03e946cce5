"""Applies the options that refer to features by name, once all the sources are open."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from explorer.core.errors import InputError, format_unknown_name, is_corrupt_data_error
from explorer.core.formatting import format_count
from explorer.core.selection import format_number_literal
from explorer.core.source import Source
from explorer.core.threads import map_in_threads
from explorer.core.zones import ZONE_FEATURE
from explorer.io.config.options import Config
from explorer.io.embeddings import attach_embeddings
from explorer.io.request import Request
from explorer.io.zones import attach_zones


def apply_feature_options(
    request: Request, sources: Sequence[Source], configs: Sequence[Config]
) -> None:
    """Join `tile_metadata`, `zones` and `embeddings`, check feature names, resolve `groups`."""
    pairs = list(zip(sources, configs, strict=True))
    # Models that declare the same table are joined together, so that they share its categories.
    pairs_by_table = defaultdict(list)
    for source, config in pairs:
        if config.tile_metadata or request.tile_metadata_frame is not None:
            key = config.tile_metadata, repr(config.categories), config.quantities
            pairs_by_table[key].append((source, config))
    for members in pairs_by_table.values():
        from explorer.io.sources.tile_metadata import join_tile_metadata

        join_tile_metadata(request, [source for source, _ in members], members[0][1])
    attach_zones(request, sources, configs)
    attach_embeddings(request, sources, configs)
    names = [name for source in sources for name in (*source.schema.layers, *source.tile_columns)]
    names += [ZONE_FEATURE] * any(source.zones for source in sources)
    for source, config in pairs:
        group_names = [config.groups] if isinstance(config.groups, str) else []
        declared = {"categories": config.categories, "quantities": config.quantities}
        for option, entries in (declared | {"groups": group_names}).items():
            for name in (name for name in entries if name not in names):
                problem = format_unknown_name("layer or column", name, names)
                raise config.create_error(option, f"has an invalid name. {problem}")
        if group_names:
            source.groups = _assign_groups(source, group_names[0], config)


def _assign_groups(source: Source, name: str, config: Config) -> dict[str, str]:
    """Return each tile's value of the feature `name`, as text. Tiles without one are omitted."""
    if column := source.tile_columns.get(name):
        values, keywords = [column.values[tile] for tile in source.tiles], column.keywords or {}
    elif name == ZONE_FEATURE and source.zones:
        values = _compute_modal_values(source, name, partial(_read_zone_indices, source))
        keywords = {"levels": range(len(source.zones.names)), "level_names": source.zones.names}
    elif name not in source.schema.layers:
        raise config.create_error("groups", f"names '{name}', which {source.model} does not have.")
    else:
        keywords = source.layer_metadata.get(name, {})
        if not source.schema.spatial:
            batches = map(source.open_batch, source.iter_batches(source.tiles))
            values = np.concatenate([np.asarray(b.get_layer(name)) for b in batches])[:, 0].tolist()
        elif "category_type" in keywords:
            values = _compute_modal_values(
                source, name, lambda tile: source.open_tile(tile).get_layer(name)
            )
        else:
            raise config.create_error(
                "groups", f"names '{name}', which is a quantity. List it in 'categories' too."
            )
    names = dict(zip(keywords.get("levels", ()), keywords.get("level_names", ()), strict=True))
    return {
        tile: names.get(value) or format_number_literal(value)
        for tile, value in zip(source.tiles, values, strict=True)
        if not math.isnan(value)
    }


def _read_zone_indices(source: Source, tile: str) -> np.ndarray | None:
    if source.zones is None or (grid := source.get_footprint(tile)) is None:
        return None
    indices = source.zones.rasterize(grid)
    return indices[indices >= 0]


def _compute_modal_values(
    source: Source, name: str, read_layer: Callable[[str], np.ndarray | None]
) -> list[float]:
    """Return the most frequent value of the layer `name` in each tile; NaN if it has none."""

    def read_values(tile: str) -> list[float]:
        try:
            layer = read_layer(tile)
        except InputError as error:
            if not is_corrupt_data_error(error):
                raise
            return []  # reported when the tile is indexed
        if layer is None:
            return []
        values, counts = np.unique(layer[~np.isnan(layer)], return_counts=True)
        return values[np.argsort(-counts, kind="stable")].tolist()

    tile_values = list(map_in_threads(read_values, source.tiles))
    if mixed_count := sum(len(values) > 1 for values in tile_values):
        source.notes.append(
            f"Groups are whole tiles: {format_count(mixed_count, 'tile')} with several values of "
            f"'{name}' took the most frequent one. A smaller tile_size follows its borders better."
        )
    return [values[0] if values else math.nan for values in tile_values]
