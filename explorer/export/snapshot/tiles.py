"""Selection and encoding of the tiles that a snapshot embeds."""

from base64 import b64encode
from io import BytesIO
from itertools import chain, zip_longest
from math import ceil
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image

from explorer.analysis.accuracy.matrix_summary import find_largest_confusions
from explorer.analysis.tile_ranking import rank_tiles
from explorer.core.errors import InputError, SourceChangedError
from explorer.core.legend import UNPREDICTED
from explorer.core.progress import track_progress
from explorer.core.selection import MembershipPredicate, Value
from explorer.core.threads import map_in_threads
from explorer.core.tile import Tile
from explorer.engine.query_engine import QueryEngine
from explorer.export.snapshot.counts import (
    IN_BRUSH,
    IN_FOCUS,
    IN_SCOPE,
    SelectionParts,
    measure_json_size,
    pack_array,
)
from explorer.imaging.rendering import fit_shape, resize_image
from explorer.plotting.images import render_background
from explorer.plotting.ticks import abbreviate_distinctly
from explorer.state import StateSnapshot

_DEFAULT_TILE_COUNT, _DEFAULT_IMAGE_COUNT = 48, 400
_MAX_TILE_SIDE, _MAX_IMAGE_SIDE = 512, 128
_MAX_MATRIX_CELLS = 100
_MAX_TITLE_LENGTH = 17


def encode_tiles(
    snapshot: StateSnapshot, parts: SelectionParts, max_count: int | None, max_bytes: float
) -> list[dict[str, Any]]:
    """Encode at most `max_count` tiles (None for the default), within `max_bytes` in total."""
    if max_count is None:
        max_count = _DEFAULT_TILE_COUNT if snapshot.engine.schema.spatial else _DEFAULT_IMAGE_COUNT
    names, tiles = _select_tiles(snapshot, parts, max_count), []
    # A table may list absolute image paths, which a shared file must not disclose.
    public_names = [
        "/".join(PurePath(name).parts[-2:]) if PurePath(name).is_absolute() else name
        for name in names
    ]
    titles = abbreviate_distinctly(public_names, _MAX_TITLE_LENGTH) if names else []
    encoded = map_in_threads(lambda name: _encode_tile(snapshot, parts, name), names)
    for index, tile in enumerate(track_progress("Packing tiles", encoded, len(names))):
        tile.update(name=public_names[index], title=titles[index])
        # The page also lists the name: up to 6 bytes per escaped character, and a separator.
        max_bytes -= measure_json_size(tile) + len(tile["name"]) * 6 + 8
        if max_bytes < 0:
            break
        tiles.append(tile)
    return tiles


def _select_tiles(snapshot: StateSnapshot, parts: SelectionParts, max_count: int) -> list[str]:
    """Interleave the gallery's first tiles with those that have most of each matrix cell."""
    engine = snapshot.engine
    codes: list[Value] = [*engine.legend.codes, UNPREDICTED]
    matrix = engine.count_matrix(parts.scope)
    diagonal = [(index, index) for index in np.flatnonzero(matrix.diagonal()).tolist()]
    cells = find_largest_confusions(matrix) + diagonal
    rankings = []
    for row, column in cells[: min(max_count, _MAX_MATRIX_CELLS)]:
        where = (
            parts.scope
            & MembershipPredicate.from_values("truth", codes[row])
            & MembershipPredicate.from_values("pred", codes[column])
        )
        counts = engine.count(["tile"], where, use_cache=False)
        order = np.argsort(-counts, kind="stable")[:max_count]
        rankings.append(order[counts[order] > 0].tolist())
    cell_order = chain.from_iterable(zip_longest(*rankings))
    gallery_order = snapshot.ranking.order[:max_count].tolist()
    fallback_order = rank_tiles(engine, parts.scope).order[:max_count].tolist()
    indices = chain(chain.from_iterable(zip_longest(gallery_order, cell_order)), fallback_order)
    names = [snapshot.tile] if snapshot.selected_tile else []
    names += [engine.tiles[index] for index in indices if index is not None]
    return list(dict.fromkeys(names))[:max_count]


def _encode_tile(snapshot: StateSnapshot, parts: SelectionParts, name: str) -> dict[str, Any]:
    """Encode a tile's image, and a key per pixel that packs (bin, truth, prediction, flags).

    "keys" lists the distinct keys, and "counts" is exact for each. "keyIndices" indexes "keys" for
    every pixel, and is subsampled for a large tile.
    """
    engine, legend, axis = snapshot.engine, snapshot.legend, parts.axis
    tile, radix = engine.tile_reader.read_tile(name), len(legend) + 1
    bins = axis.get_bin_indices(_read_feature_or_nan(engine, tile, axis.name)) if axis else 0
    truth, pred = legend.get_indices(tile.truth), legend.get_indices(tile.pred)
    keys = ((bins * radix + truth) * radix + pred) * 8
    keys += IN_SCOPE * engine.build_mask(name, parts.scope)
    for flag, clauses in ((IN_BRUSH, parts.brush), (IN_FOCUS, parts.focus)):
        if clauses:
            keys += flag * engine.build_mask(name, clauses)
    unique_keys, counts = np.unique(keys, return_counts=True)
    max_side = _MAX_TILE_SIDE if engine.schema.spatial else _MAX_IMAGE_SIDE
    step = ceil(max(tile.shape) / max_side)
    key_indices = np.searchsorted(unique_keys, keys[::step, ::step])
    image = render_background(tile, legend)
    image = resize_image(image, fit_shape(image.shape, min(max(image.shape[:2]), max_side)))
    file = BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=88)
    return {
        "shape": key_indices.shape,
        "keys": pack_array(unique_keys),
        "counts": pack_array(counts),
        "keyIndices": pack_array(key_indices),
        "image": f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}",
    }


def _read_feature_or_nan(engine: QueryEngine, tile: Tile, feature: str) -> np.ndarray:
    """Return the feature's values, or NaN if its array is corrupt, as the index does."""
    try:
        return engine.tile_reader.read_feature_values(tile.name, feature)
    except SourceChangedError:
        raise
    except InputError:
        return np.full(tile.shape, np.nan)
