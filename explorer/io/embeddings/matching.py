"""Matches stored vectors to tiles, and grids of vectors to pixels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer.core.embeddings import Embeddings, GridPlacement
from explorer.core.errors import InputError
from explorer.core.formatting import format_count, format_truncated_list
from explorer.core.source import Fact, InputDescription, Source
from explorer.io.backends import arrays
from explorer.io.embeddings.reading import StoredVectors, read_vectors
from explorer.io.names import match_tile_names
from explorer.io.request import Request
from explorer.io.storage import get_storage, hide_secrets, is_path

_MAX_DIMENSION_COUNT = 16_384


def join_embeddings(request: Request, value: Any, sources: Sequence[Source]) -> None:
    """Read `value`, and add it with its description and notes to `sources`."""
    if is_path(value):
        value = hide_secrets(value, request.storage_options)
        value = get_storage(value).to_absolute(value)
    stored, unit = read_vectors(value), "tile" if sources[0].schema.spatial else "image"
    is_named = stored.names is not None
    if not is_named:
        stored = _name_by_position(stored, request, sources)
    scenes = {t: source.locate_tile(t).scene for source in sources for t in source.tiles}
    indices, unmatched = _match_names(stored, scenes, sources, unit)
    shapes = stored.shapes or [stored.arrays.shape[1:]] * len(stored.arrays)
    used_shapes = {shapes[index] for index in indices.values()}
    placements, vectors = {}, stored.arrays
    if all(len(shape) == 1 or shape[1:] == (1, 1) for shape in used_shapes):
        dimension_counts = {shape[0] if shape else 1 for shape in used_shapes}
        _check_dimensions(dimension_counts, stored.origin)
        if stored.shapes:
            vectors = np.stack([vectors[index].ravel() for index in indices.values()])
            indices = dict(zip(indices, range(len(indices)), strict=True))
        vectors = vectors.reshape(len(vectors), -1)
    else:
        for shape in (shape for shape in used_shapes if len(shape) != 3 or unit == "image"):
            grids = ", or a grid (rows, columns, dimensions) or (dimensions, rows, columns)"
            raise InputError(
                f"{stored.origin}: the entry of one {unit} has shape {shape}. Expected "
                f"(dimensions,) for every {unit}{grids * (unit == 'tile')}."
            )
        placements = {
            tile: _place_grid(stored, shapes[indices[tile]], source, tile, name_index)
            for source in sources
            for tile in source.tiles
            if (name_index := indices.get(tile)) is not None
        }
        dimension_counts = {
            shapes[indices[tile]][0 if placement.is_channels_first else 2]
            for tile, placement in placements.items()
        }
        _check_dimensions(dimension_counts, stored.origin)
    embeddings = Embeddings(vectors, indices, placements, dimension_counts.pop(), stored.signature)
    coverage = f"{len(indices):,} of {format_count(len(scenes), unit)} have vectors"
    facts = (
        Fact("matched by", f"{'name' if is_named else 'position'}; {coverage}", "values"),
        Fact("vectors", _describe_vectors(embeddings, unit), "values"),
    )
    problems = {
        f"Names that match no {unit}": unmatched,
        f"{unit.capitalize()}s without a vector": [tile for tile in scenes if tile not in indices],
    }
    for source in sources:
        source.embeddings = embeddings
        source.watched_files = source.watched_files | stored.watched_files
        source.descriptions.append(InputDescription("embeddings", stored.origin, facts))
        source.notes += [
            f"Embeddings: {problem}: {len(names):,} ({format_truncated_list(names)})."
            for problem, names in problems.items()
            if names
        ]


def _name_by_position(
    stored: StoredVectors, request: Request, sources: Sequence[Source]
) -> StoredVectors:
    """Name the entries of a bare array, if the data has an order that the user chose."""
    array, first, origin = stored.arrays, sources[0], stored.origin
    advice = "Give names: a dict, a table with a 'tile' column, or an .npz file with 'names'."
    orders = [list(getattr(source, "scenes", source.tiles)) for source in sources]
    names = orders[0]
    if any(order != names for order in orders):
        raise InputError(f"{origin}: has no names, and the models' tiles or rows differ. {advice}")
    if first.schema.spatial and len(names) == 1 and array.ndim in (1, 3):
        array = array[None]
    is_stack = arrays.can_open(request) and not isinstance(request.truth, Mapping)
    if first.schema.spatial and len(names) > 1 and not is_stack:
        raise InputError(f"{origin}: has no names, but the tiles are identified by name. {advice}")
    if array.ndim < 2 or len(array) != len(names):
        unit = "image"
        if first.schema.spatial:
            unit = "tile" if len(names) == len(first.tiles) else "scene"
        raise InputError(
            f"{origin}: has shape {stored.arrays.shape}, but the data has "
            f"{format_count(len(names), unit)}. Expected ({len(names)}, dimensions). {advice}"
        )
    return replace(stored, arrays=array, names=names)


def _match_names(
    stored: StoredVectors, scenes: Mapping[str, str], sources: Sequence[Source], unit: str
) -> tuple[dict[str, int], list[str]]:
    """Return the entry of each tile, or else of its scene, and the names that match nothing."""
    names = stored.names or []
    if not stored.shapes and stored.arrays.shape[:1] != (len(names),):
        raise InputError(
            f"{stored.origin}: has {format_count(len(names), 'name')}, but the vectors have shape "
            f"{stored.arrays.shape}."
        )
    skipped = (tile for source in sources for tile in source.skipped)
    matches = match_tile_names(names, [*scenes.values(), *scenes, *skipped])
    for name, count in Counter(filter(None, matches)).most_common(1):
        if count > 1:
            raise InputError(f"{stored.origin}: {name!r} has {count} entries. Keep one.")
    entries = {name: index for index, name in enumerate(matches) if name}
    indices = {
        tile: index
        for tile, scene in scenes.items()
        if (index := entries.get(tile, entries.get(scene))) is not None
    }
    if not indices:
        raise InputError(
            f"{stored.origin}: no name matches the data. Its names are "
            f"{format_truncated_list(list(map(repr, names))) or 'empty'}; the {unit}s are "
            f"{format_truncated_list(list(map(repr, scenes)))}."
        )
    stored.names = [match or "" for match in matches]
    return indices, [name for name, match in zip(names, matches, strict=True) if not match]


def _check_dimensions(counts: set[int], origin: str) -> None:
    if len(counts) > 1:
        raise InputError(
            f"{origin}: the vectors differ in length: {min(counts)} and {max(counts)}."
        )
    if not 2 <= min(counts) <= _MAX_DIMENSION_COUNT:
        raise InputError(
            f"{origin}: the vectors have length {min(counts):,}; expected 2 to "
            f"{_MAX_DIMENSION_COUNT:,}. Give a single value as a layer or as tile metadata."
        )


def _place_grid(
    stored: StoredVectors, shape: tuple[int, ...], source: Source, tile: str, index: int
) -> GridPlacement:
    """Find the axes of `shape` that have the aspect ratio of the tile or scene, within one cell."""
    name = (stored.names or [])[index]
    offset = (0, 0) if name == tile else source.locate_tile(tile).offset
    height, width = extent = source.get_tile_shape(name) or (1, 1)
    errors = {}
    for is_first in (False,) if stored.is_channels_last else (False, True):
        rows, columns = shape[1:] if is_first else shape[:2]
        error = abs(rows * width - columns * height)
        if 0 < rows <= height and 0 < columns <= width and error < max(extent):
            errors[is_first] = error
    if not errors:
        raise InputError(
            f"{stored.origin}: the grid of {name!r} has shape {shape}, which does not fit its "
            f"{height} × {width} pixels. Expected (rows, columns, dimensions) or (dimensions, "
            "rows, columns), with the same aspect ratio and at most one vector for each pixel."
        )
    if len(errors) == 2 and 1 in (shape[0], shape[2]):
        del errors[shape[0] == 1]  # a vector has at least two dimensions
    if len(errors) == 2 and errors[False] == errors[True]:
        raise InputError(
            f"{stored.origin}: in shape {shape}, the first axis and the last could both be the "
            "dimensions. Give a DataArray whose spatial dimensions are named y and x."
        )
    is_first = min(errors, key=errors.__getitem__)
    return GridPlacement(is_first, shape[1:] if is_first else shape[:2], extent, offset)


def _describe_vectors(embeddings: Embeddings, unit: str) -> str:
    if placement := next(iter(embeddings.placements.values()), None):
        grid = "cell of a {} × {} grid".format(*placement.grid_shape)
        unit = "pixel" if placement.grid_shape == placement.extent else grid
    method = "taken as they are" if embeddings.dimension_count == 2 else "projected by PCA"
    return f"{embeddings.dimension_count:,} dimensions for each {unit}, {method}"
