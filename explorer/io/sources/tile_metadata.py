"""Joins a table to the tiles by name. Each of its other columns becomes a feature."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from explorer.core.errors import InputError
from explorer.core.files import get_file_signature
from explorer.core.formatting import format_count, format_truncated_list
from explorer.core.source import Fact, InputDescription, Source, TileColumn
from explorer.io.config.options import Config
from explorer.io.formats.table import (
    Table,
    convert_data_frame,
    find_columns,
    read_table,
    to_text,
)
from explorer.io.interpretation.columns import interpret_column, is_scalar_column, read_texts
from explorer.io.names import match_tile_names, to_identifier
from explorer.io.request import Request
from explorer.io.storage import get_storage, hide_secrets
from explorer.io.urls import is_url

_EXPECTED_COLUMNS = "'tile' and at least one other"
_WINDOW_SUFFIX = re.compile(r"_r\d+c\d+$")


def join_tile_metadata(request: Request, sources: Sequence[Source], config: Config) -> None:
    """Add the table's columns, description and notes to `sources`, which all declare it."""
    table, signatures = _load_table(request, config)
    key_index = table.find_columns(["tile"])["tile"]
    keys = [key or "" for key in to_text(table.arrow[key_index]).to_pylist()]
    tiles = list(dict.fromkeys(tile for s in sources for tile in (*s.tiles, *s.skipped)))
    scenes = {tile: _WINDOW_SUFFIX.sub("", tile) for tile in tiles}
    row_names = match_tile_names(keys, [*scenes.values(), *tiles])
    # Only matched rows are interpreted, so that a footer cannot turn numbers into text.
    matched_rows = [row for row, name in enumerate(row_names) if name]
    if not matched_rows:
        raise InputError(
            f"{table.origin}: no row matches a tile. Its names are "
            f"{format_truncated_list([repr(key) for key in keys if key]) or 'empty'}; the tiles "
            f"are {format_truncated_list(list(map(repr, tiles)))}."
        )
    rows_by_name: dict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(matched_rows):
        rows_by_name[str(row_names[row])].append(index)
    duplicates = {name: rows for name, rows in rows_by_name.items() if len(rows) > 1}
    # A tile without a row takes the index of the NaN that is appended to each column.
    tile_rows, scene_rows = (
        np.array([rows_by_name.get(name, [-1])[0] for name in names])
        for names in (tiles, scenes.values())
    )
    has_row = (tile_rows >= 0) | (scene_rows >= 0)
    coverage = f"{has_row.sum():,} of {format_count(len(tiles), 'tile')} have a row"
    facts = [Fact("joined by", f"'{table.arrow.column_names[key_index]}'; {coverage}", "values")]
    columns, notes, is_overridden = {}, [], np.zeros(len(tiles), bool)
    for name, (title, all_rows) in _list_columns(table, key_index, sources).items():
        column = all_rows.take(matched_rows)
        values, feature_type = interpret_column(table, column, name, title, config)
        facts.append(feature_type.fact)
        notes += feature_type.notes
        keywords: dict[str, Any] | None = {"label": title} | feature_type.keywords
        if values is None:  # too many texts for a feature, but they can still be groups
            texts, indices = read_texts(column)
            levels = {text: level for level, text in enumerate(texts) if text}
            values, keywords = np.array([levels.get(t or "", np.nan) for t in texts])[indices], None
            notes.append(f"'{title}' is {feature_type.fact.value}.")
        _check_duplicates(table, title, column, values, duplicates)
        tile_values, scene_values = np.append(values, np.nan)[np.stack([tile_rows, scene_rows])]
        is_overridden |= np.abs(tile_values - scene_values) > 0
        joined = np.where(np.isnan(tile_values), scene_values, tile_values).tolist()
        columns[name] = TileColumn(dict(zip(tiles, joined, strict=True)), keywords)
    has_content = np.any([_find_filled_cells(column) for column in table.arrow.columns], axis=0)
    unmatched = [
        keys[row] or "(empty)" for row in np.flatnonzero(has_content) if not row_names[row]
    ]
    for problem, names in {
        "Rows that match no tile": unmatched,
        "Names with duplicate, identical rows": list(duplicates),
        "Tiles without a row, which have no value": np.array(tiles)[~has_row].tolist(),
        "Tiles whose own row overrides their scene's": np.array(tiles)[is_overridden].tolist(),
    }.items():
        if names:
            notes.append(f"{problem}: {len(names):,} ({format_truncated_list(names)}).")
    for source in sources:
        source.tile_columns, source.watched_files = columns, signatures
        if config.tile_metadata:
            source.declared_options["tile_metadata"] = table.origin  # without a URL's secrets
        source.descriptions.append(InputDescription("tile_metadata", table.origin, tuple(facts)))
        source.notes += [f"Tile metadata: {note}" for note in notes]


def _find_filled_cells(column: Any) -> list[bool]:
    is_scalar = is_scalar_column(column)
    return list(map(bool, to_text(column).to_pylist())) if is_scalar else [False] * len(column)


def _load_table(request: Request, config: Config) -> tuple[Table, dict[str, str]]:
    """Return the table, and the signature of a local file from before it was read."""
    if (frame := request.tile_metadata_frame) is not None:
        return convert_data_frame(frame, "tile_metadata", _is_header, _EXPECTED_COLUMNS), {}
    path = hide_secrets(config.tile_metadata, request.storage_options)
    storage = get_storage(path)
    if not storage.is_file(path):
        raise config.create_error("tile_metadata", f"names {path}, which is not a file.")
    signatures = {} if is_url(path) else {path: get_file_signature(path)}
    return read_table(storage, path, _is_header, _EXPECTED_COLUMNS), signatures


def _is_header(cells: list[str]) -> bool:
    return bool(find_columns(["tile"], cells)) and sum(bool(cell.strip()) for cell in cells) > 1


def _list_columns(
    table: Table, key_index: int, sources: Sequence[Source]
) -> dict[str, tuple[str, pa.ChunkedArray]]:
    """Return the title and the cells of each column other than the key, by feature name."""
    columns: dict[str, tuple[str, pa.ChunkedArray]] = {}
    for index, title in enumerate(map(str.strip, table.arrow.column_names)):
        is_unnamed = re.match(r"Unnamed|__|\W*$", title)
        if index == key_index or is_unnamed or not is_scalar_column(table.arrow[index]):
            continue
        name = to_identifier(title, "column")
        if name in columns or any(name in source.schema.layers for source in sources):
            raise InputError(
                f"{table.origin}: the column '{title}' has the same name as another column or "
                "layer. Rename one."
            )
        columns[name] = title, table.arrow[index]
    return columns


def _check_duplicates(
    table: Table, title: str, column: Any, values: np.ndarray, duplicates: dict[str, list[int]]
) -> None:
    for name, (first, *others) in duplicates.items():
        for other in others:
            if not np.array_equal(values[first], values[other], equal_nan=True):
                raise InputError(
                    f"{table.origin}: {name!r} has conflicting rows: '{title}' is "
                    f"{column[first].as_py()!r} in one and {column[other].as_py()!r} in another. "
                    "Keep one row for each tile."
                )
