"""The first indexing pass: each tile's pixel count for each (truth, prediction) pair.

An unfiltered confusion matrix needs nothing else, so no import here is slower than NumPy's.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from isal import isal_zlib

from explorer.core.errors import InputError, InterpretationError
from explorer.core.labels import NO_LABEL
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.core.source import POLYGON_LAYER, Source
from explorer.core.tile import Tile
from explorer.stats.tile_layout import BORDER_LENGTH, extract_borders

_DENSE_CODE_LIMIT = 256
_MIN_BYTE_PAIR_PIXELS = 1 << 15
_MMAP_THRESHOLD_BYTES = 16 << 20
_NO_BORDERS = np.zeros((0, 4, 2 * BORDER_LENGTH), np.uint8)


@dataclass(frozen=True)
class LabelCounts:
    """Label statistics. Each field has one row per tile, except the cells, polygons and borders."""

    names: list[str]
    fingerprints: list[str]
    shapes: np.ndarray
    evaluated_counts: np.ndarray
    ignored_counts: np.ndarray
    outside_counts: np.ndarray
    truth_checksums: np.ndarray
    cell_counts: np.ndarray
    cells: np.ndarray
    """(truth code, predicted code, pixel count), sorted by tile, truth and prediction."""
    polygon_counts: np.ndarray
    polygons: np.ndarray
    """The distinct polygon ids of each tile's evaluated pixels."""
    borders: np.ndarray
    """The result of `extract_borders` for each tile that has no position."""

    @classmethod
    def concatenate(cls, parts: Sequence[LabelCounts]) -> LabelCounts:
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(_concatenate_column, columns))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Serialize. Strings become compressed JSON, as NumPy's take 4 bytes per character."""
        arrays = dict(vars(self))
        names, fingerprints = arrays.pop("names"), arrays.pop("fingerprints")
        if fingerprints.count(fingerprints[0]) == len(fingerprints):  # the rows of one table
            fingerprints = fingerprints[:1]
        joined_names = "\n".join(names)  # several times faster to encode than a list
        is_reversible = joined_names.count("\n") < len(names)
        text = json.dumps([joined_names if is_reversible else names, fingerprints])
        return arrays | {"strings": np.frombuffer(isal_zlib.compress(text.encode()), np.uint8)}

    @classmethod
    def from_arrays(cls, strings: np.ndarray, **arrays: np.ndarray) -> LabelCounts:
        names, fingerprints = json.loads(isal_zlib.decompress(strings.data))
        if isinstance(names, str):
            names = names.split("\n")
        if len(fingerprints) == 1:
            fingerprints *= len(names)
        return cls(names, fingerprints, **arrays)

    @property
    def distinct_shapes(self) -> set[tuple[int, int]]:
        is_run_start = np.append(True, (self.shapes[1:] != self.shapes[:-1]).any(axis=1))
        return set(map(tuple, self.shapes[is_run_start].tolist()))

    @property
    def codes(self) -> set[int]:
        return _get_class_codes(self.cells)


def _concatenate_column(parts: list[Any]) -> Any:
    return reduce(iadd, parts, []) if isinstance(parts[0], list) else np.concatenate(parts)


def _get_class_codes(cells: np.ndarray) -> set[int]:
    return set(cells[:, 0].tolist()).union(cells[:, 1].tolist()) - {NO_LABEL}


def count_labels(
    source: Source, tiles: Sequence[str], fingerprints: list[str]
) -> tuple[LabelCounts | None, dict[str, str]]:
    """Return the counts of the readable `tiles`, and the error message of each other tile.

    `fingerprints` must predate the read, so that a file that changes meanwhile is detected.
    """
    # Freeing a block this large raises glibc's mmap and trim thresholds (see mallopt(3)), so each
    # tile's arrays reuse the heap instead of page-faulting again. Without it, a whole process
    # takes 1.2 times the CPU time for 2,000 tiles of 224×224, and 1.6 times for 200 of 768×768.
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)
    parts, errors, stop = [], {}, 0
    for batch in source.iter_batches(tiles):
        start, stop = stop, stop + len(batch)
        try:
            needs_borders = source.schema.spatial and source.get_position(batch[0]) is None
            tile = source.open_batch(batch)
            parts.append(_count_batch(tile, fingerprints[start:stop], needs_borders))
        except InterpretationError:
            raise
        except InputError as error:
            errors.update(dict.fromkeys(batch, str(error)))
    return LabelCounts.concatenate(parts) if parts else None, errors


def _count_batch(tile: Tile, fingerprints: list[str], needs_borders: bool) -> LabelCounts:
    """Count one tile, or a batch of tiles that have one sample each."""
    tile_count = len(tile.names)
    truth, pred = tile.truth.reshape(tile_count, -1), tile.pred.reshape(tile_count, -1)
    if tile_count == 1:
        cells = _count_pairs(truth[0], pred[0], tile.origin)
        evaluated_counts, cell_counts = cells[:, 2].sum(keepdims=True), np.array([len(cells)])
    else:
        evaluated_counts = cell_counts = (truth[:, 0] != NO_LABEL).astype(np.int64)
        cells = np.column_stack([truth, pred, evaluated_counts])[evaluated_counts > 0]
    if tile_count == 1 and truth.size > 1:
        checksums = np.array([isal_zlib.crc32(np.ascontiguousarray(truth).data)])
    else:
        checksums = truth[:, 0].astype(np.int64)
    polygon_counts, polygons = _find_polygon_ids(tile, truth)
    # One tile's counts fit in 32 bits, and a table has a row of them for every image.
    evaluated_counts = evaluated_counts.astype(np.int32)
    return LabelCounts(
        names=list(tile.names),
        fingerprints=fingerprints,
        shapes=np.full((tile_count, 2), (tile.shape[0] // tile_count, tile.shape[1]), np.int32),
        evaluated_counts=evaluated_counts,
        ignored_counts=truth.shape[1] - evaluated_counts - tile.outside_count,
        outside_counts=np.full(tile_count, tile.outside_count, np.int32),
        truth_checksums=checksums,
        cell_counts=cell_counts.astype(np.int32),
        cells=cells,
        polygon_counts=polygon_counts.astype(np.int32),
        polygons=polygons.astype(np.int64),
        borders=extract_borders(tile.truth, tile.pred)[None] if needs_borders else _NO_BORDERS,
    )


def _find_polygon_ids(tile: Tile, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each tile's polygon count, and the ids, which were rasterized with the truth."""
    layer = None
    if POLYGON_LAYER in tile.schema.layers:
        with suppress(InputError):  # the labels are counted even if this layer is unreadable
            layer = tile.get_layer(POLYGON_LAYER)
    if layer is None:
        return np.zeros(len(truth), np.int64), np.zeros(0)
    ids = layer.reshape(truth.shape)
    mask = np.isfinite(ids) & (truth != NO_LABEL)
    if len(truth) > 1:
        return mask.sum(axis=1), ids[mask]
    # Keep only the first pixel of each run, which leaves few values to sort.
    mask[:, 1:] &= (ids[:, 1:] != ids[:, :-1]) | ~mask[:, :-1]
    unique_ids = np.unique(ids[mask])
    return np.array([len(unique_ids)]), unique_ids


def _count_pairs(truth: np.ndarray, pred: np.ndarray, origin: str) -> np.ndarray:
    """Return the sorted (truth code, predicted code, pixel count) rows of the labelled pixels."""
    if (cells := _count_byte_pairs(truth, pred)) is not None:
        return cells
    truth_codes, pair_indices = factorize_labels(truth)
    pred_codes, pred_indices = factorize_labels(pred)
    if len(truth_codes) * len(pred_codes) > (_DENSE_CODE_LIMIT + 1) ** 2:
        # Predictions at ignored pixels may have arbitrary values.
        is_labelled = truth != NO_LABEL
        if not is_labelled.all():
            return _count_pairs(truth[is_labelled], pred[is_labelled], origin)
        raise create_class_limit_error(origin, len(np.union1d(truth, pred)))
    pair_indices *= len(pred_codes)
    pair_indices += pred_indices
    counts = np.bincount(pair_indices)
    pairs = np.flatnonzero(counts)
    rows, columns = np.divmod(pairs, len(pred_codes))
    cells = np.column_stack([truth_codes[rows], pred_codes[columns], counts[pairs]])
    cells = cells[cells[:, 0] != NO_LABEL]
    if 2 * len(cells) > MAX_CLASSES and (code_count := len(_get_class_codes(cells))) > MAX_CLASSES:
        raise create_class_limit_error(origin, code_count)
    return cells


def _count_byte_pairs(truth: np.ndarray, pred: np.ndarray) -> np.ndarray | None:
    """`_count_pairs` at a third of the cost, if each pair of codes fits in one byte; else None."""
    if truth.size < _MIN_BYTE_PAIR_PIXELS or not truth.dtype == pred.dtype == np.int32:
        return None
    # Viewed as unsigned, NO_LABEL exceeds every class code, and any other negative code exceeds it.
    sizes = [max(int(labels.max()), 0) + 2 for labels in (truth, pred)]
    sides = [labels.view(np.uint32) for labels in (truth, pred)]
    maxima = [int(side.max()) for side in sides]
    if (pair_count := sizes[0] * sizes[1]) > 256 or max(maxima) > -NO_LABEL:
        return None
    pairs, pred_indices = (
        (side.clip(0, size - 1) if maximum >= size else side).astype(np.uint8)
        for side, size, maximum in zip(sides, sizes, maxima, strict=True)
    )
    pairs *= sizes[1]
    pairs += pred_indices
    # Two pixels at a time, which halves the work of `bincount`.
    joint = np.bincount(pairs[: pairs.size & ~1].view(np.uint16), minlength=256 * pair_count)
    joint = joint.reshape(pair_count, 256)[:, :pair_count]
    counts = joint.sum(axis=0) + joint.sum(axis=1)
    counts[pairs[-1]] += pairs.size % 2
    counts = np.roll(counts.reshape(sizes)[:-1], 1, axis=1)  # unpredicted pixels come first
    rows, columns = np.nonzero(counts)
    return np.column_stack([rows, np.where(columns, columns - 1, NO_LABEL), counts[rows, columns]])


def factorize_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending codes that include all `labels`, and each label's index in them."""
    if labels.size and (max_code := int(labels.max())) < _DENSE_CODE_LIMIT:
        indices = np.maximum(labels, -1)
        if np.count_nonzero(labels == NO_LABEL) == np.count_nonzero(indices < 0):
            indices += 1
            return np.array([NO_LABEL, *range(max_code + 1)]), indices
    codes, indices = np.unique(labels, return_inverse=True)
    return codes.astype(np.int64), indices
