"""A model's results where each sample is one image with one label."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from explorer.core.errors import InputError
from explorer.core.legend import ClassStyle
from explorer.core.schema import Schema
from explorer.core.source import InputDescription, Source
from explorer.core.tile import Tile
from explorer.io.backends.tables import PredictionTable
from explorer.io.config.loading import assign_groups, check_config_usage
from explorer.io.interpretation.tables import InterpretedTable, interpret_tables
from explorer.io.interpretation.values import to_8_bit
from explorer.io.sources.images import (
    STATISTIC_LABELS,
    ImageFiles,
    compute_statistics,
    find_image_files,
)
from explorer.io.storage import Storage

_BATCH_ROWS = 4096
_CENTRE_LABELS = {"lon": "Longitude", "lat": "Latitude"}
_CHECKED_CENTRE_COUNT = 5


def build_table_sources(tables: Sequence[PredictionTable]) -> list[TableSource]:
    model_names = [table.model for table in tables]
    return [
        _build_source(t, columns, model_names)
        for t, columns in zip(tables, interpret_tables(tables), strict=True)
    ]


def _build_source(
    table: PredictionTable, columns: InterpretedTable, model_names: Sequence[str]
) -> TableSource:
    config, origin, tiles = table.config, table.table.origin, _get_tile_names(table)
    notes, files = [*table.notes, *columns.notes], None
    if table.images is None:
        files = find_image_files(table, tiles if "path" in table.roles else [], notes)
    elif len(table.images) != len(tiles):
        raise InputError("Some images have neither a label nor a prediction. Remove them.")
    statistics = STATISTIC_LABELS if files or table.images is not None else {}
    centres = _describe_centres(files, columns.columns)
    schema = Schema(
        rgb=bool(statistics),
        prob=columns.prob is not None,
        confidence=columns.prob is not None or columns.confidence is not None,
        layers=tuple({**statistics, **centres, **columns.columns}),
        spatial=False,
    )
    groups = (
        zip(tiles, table.roles["group"].to_pylist(), strict=True) if "group" in table.roles else ()
    )
    facts = [(fact.name, fact.value) for fact in columns.facts]
    return TableSource(
        model=table.model,
        tiles=tiles,
        schema=schema,
        identity=table.signature
        and f"table:{origin}:{table.model}:{config.cache_key}:{facts}:{files and files.cache_key}",
        location=origin if table.signature else "",
        classes={code: ClassStyle(name) for code, name in columns.class_names.items()}
        | config.classes,
        prob_classes=columns.prob_classes,
        descriptions=[InputDescription("table", origin, tuple(columns.facts))],
        declared_options=config.declared_options,
        notes=notes + check_config_usage(config, schema, model_names),
        groups={tile: group for tile, group in groups if group} | assign_groups(config, tiles),
        layer_metadata={k: {"label": v, "family": "Image"} for k, v in statistics.items()}
        | centres
        | columns.column_metadata,
        columns=columns,
        storage=table.request.storage,
        signature=table.signature,
        images=None
        if table.images is None
        else np.broadcast_to(to_8_bit(table.images), (*table.images.shape[:3], 3)),
        image_files=files,
    )


def _describe_centres(
    files: ImageFiles | None, columns: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return the keywords of the features `lon` and `lat`, if the images are georeferenced."""
    if files is None or not _CENTRE_LABELS.keys().isdisjoint(columns):
        return {}
    sample = files.tiles[:: -(-len(files.tiles) // _CHECKED_CENTRE_COUNT)]
    keywords = {"family": "Coordinates", "unit": "°", "on_demand": True, "wide_integers": True}
    features = {name: {"label": label, **keywords} for name, label in _CENTRE_LABELS.items()}
    return features if any(map(files.read_centre, sample)) else {}


def _get_tile_names(table: PredictionTable) -> list[str]:
    if "path" not in table.roles:
        return [f"row_{row}" for row in range(1, len(table.roles["truth"]) + 1)]
    names = pc.replace_substring(table.roles["path"], "\\", "/").to_pylist()
    names = names if all(names) else [name or f"row_{row}" for row, name in enumerate(names, 1)]
    # Sorting their hashes takes a third of the time of building a set.
    if not np.diff(np.sort(np.fromiter(map(hash, names), np.int64, len(names)))).all():
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(
                f"{table.table.origin}: {name!r} is in {count} rows. Keep one row an image."
            )
    return names


@dataclass(eq=False, kw_only=True)
class TableSource(Source):
    """Columns in memory, with a row for each of `tiles`."""

    columns: InterpretedTable
    storage: Storage
    signature: str | None
    """The table's signature when it was read: these rows must never pass for a later file's."""
    images: np.ndarray | None = None
    """(rows, h, w, 3) uint8."""
    image_files: ImageFiles | None = None
    _batch_starts: dict[str, int] = field(default_factory=dict)
    """The row that follows each batch read so far, by name."""

    @cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.tiles, range(len(self.tiles)), strict=True))

    def read_image(self, row: int) -> np.ndarray | None:
        if self.images is not None:
            return self.images[row]
        return self.image_files.read(self.tiles[row]) if self.image_files else None

    def open_tile(self, tile: str) -> Tile:
        return self.open_batch((tile,))

    def iter_batches(self, tiles: Sequence[str]) -> Iterator[tuple[str, ...]]:
        return (
            tuple(tiles[start : start + _BATCH_ROWS]) for start in range(0, len(tiles), _BATCH_ROWS)
        )

    def open_batch(self, tiles: tuple[str, ...]) -> Tile:
        # A pass over the table reads consecutive batches, and so never builds `_rows`.
        start = self._batch_starts.get(tiles[0])
        if start is None and len(tiles) == _BATCH_ROWS and "_rows" not in vars(self):
            start = self.tiles.index(tiles[0])
        if start is None or tuple(self.tiles[start : (stop := start + len(tiles))]) != tiles:
            return _Rows(
                tiles, self, np.fromiter(map(self._rows.__getitem__, tiles), np.intp, len(tiles))
            )
        if stop < len(self.tiles) and len(tiles) > 1:
            self._batch_starts[self.tiles[stop]] = stop
        return _Rows(tiles, self, np.arange(start, stop))

    def get_fingerprint(self, tile: str) -> str:
        return self.get_fingerprints([tile])[0]

    def get_fingerprints(self, tiles: Sequence[str]) -> list[str]:
        if self.signature is None:
            return ["memory"] * len(tiles)
        current = self.storage.get_signature(self.location)
        table = current if current == self.signature else f"{self.signature}>{current}"
        if (files := self.image_files) is None:
            return [table] * len(tiles)
        return [f"{table}|{files.storage.get_signature(files.get_path(tile))}" for tile in tiles]

    def get_tile_shape(self, tile: str) -> tuple[int, ...]:
        return 1, 1


class _Rows(Tile):
    def __init__(self, names: tuple[str, ...], source: TableSource, rows: np.ndarray) -> None:
        super().__init__(names, source.schema)
        self._source, self._columns, self._rows = source, source.columns, rows

    @property
    def origin(self) -> str:
        return self._source.location or self.name

    def read_truth(self) -> np.ndarray:
        return self._columns.truth[self._rows, None]

    def read_pred(self) -> np.ndarray:
        return self._columns.pred[self._rows, None]

    def read_prob(self) -> np.ndarray | None:
        return None if self._columns.prob is None else self._columns.prob[:, self._rows, None]

    def read_confidence(self) -> np.ndarray | None:
        confidence = self._columns.confidence
        return super().read_confidence() if confidence is None else confidence[self._rows, None]

    def read_rgb(self) -> np.ndarray | None:
        return self._source.read_image(self._rows[0]) if len(self._rows) == 1 else None

    def read_layer(self, name: str) -> np.ndarray | None:
        if name in self._columns.columns:
            return self._columns.columns[name][self._rows, None]
        if name in _CENTRE_LABELS:
            return self._centres[:, list(_CENTRE_LABELS).index(name), None]
        return self._statistics[:, list(STATISTIC_LABELS).index(name), None]

    @cached_property
    def _centres(self) -> np.ndarray:
        files = self._source.image_files
        assert files
        return np.array([files.read_centre(name) or (np.nan, np.nan) for name in self.names])

    @cached_property
    def _statistics(self) -> np.ndarray:
        values = np.full((len(self._rows), len(STATISTIC_LABELS)), np.nan, np.float32)
        for index, row in enumerate(self._rows):
            with suppress(InputError):  # its label still counts; opening the image shows the error
                if (image := self._source.read_image(row)) is not None:
                    values[index] = compute_statistics(image)
        return values
