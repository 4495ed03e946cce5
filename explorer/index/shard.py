"""Shards: groups of tiles with up to a few million pixels, each in one cache directory."""

import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from explorer.core.errors import SourceChangedError
from explorer.core.files import compute_digest
from explorer.core.source import Source
from explorer.index.label_counts import LabelCounts, count_labels
from explorer.index.storage import CacheError, load_arrays, lock_directory, save_arrays

_MAX_SHARD_PIXELS = 4_000_000
_MIN_SHARD_PIXELS = 150_000
_TARGET_SHARD_COUNT = 8
_MAX_SMALL_SHARDS = 16
_LABEL_COUNTS_FILENAME = "label_counts.npz"


@dataclass(frozen=True, eq=False)
class Shard:
    """Its rows are the evaluated pixels, sorted by tile, truth, prediction and cloud pattern."""

    directory: Path
    label_counts: LabelCounts

    @property
    def tiles(self) -> list[str]:
        return self.label_counts.names

    @cached_property
    def tile_row_offsets(self) -> np.ndarray:
        """The first row of each tile, followed by the row count."""
        return compute_offsets(self.label_counts.evaluated_counts)

    @property
    def row_count(self) -> int:
        return int(self.tile_row_offsets[-1])

    def iter_batches(self, source: Source) -> Iterator[tuple[tuple[str, ...], slice]]:
        """Yield each batch of tile names with its slice of `tiles`.

        The fingerprints are verified both before and after the caller reads the batch.
        """
        start = 0
        for batch in source.iter_batches(self.tiles):
            span = slice(start, start + len(batch))
            self.verify_fingerprints(source, span)
            yield batch, span
            self.verify_fingerprints(source, span)
            start = span.stop

    def verify_fingerprints(self, source: Source, span: slice) -> None:
        """Raise `SourceChangedError` if a tile in `span` changed since it was counted."""
        if source.get_fingerprints(self.tiles[span]) != self.label_counts.fingerprints[span]:
            raise SourceChangedError(
                f"{source.location}: the tile {self.tiles[span][0]!r} changed after it was opened."
            )


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the cumulative sum of `lengths`, with a leading 0."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def build_shard(
    source: Source, job: tuple[Path, list[str], list[str]]
) -> tuple[Shard | None, dict[str, str]]:
    """Count the labels of a job's tiles. Return the shard and each unreadable tile's error.

    Unreadable tiles are not cached, so they are retried whenever the dataset is opened.
    """
    index_directory, tiles, fingerprints = job
    label_counts, errors = count_labels(source, tiles, fingerprints)
    if label_counts is None:
        return None, errors
    arrays = label_counts.to_arrays()
    shard = Shard(index_directory / compute_digest(arrays["strings"].tobytes()), label_counts)
    # An unfiltered confusion matrix works without a writable cache.
    with suppress(CacheError), lock_directory(shard.directory):
        save_arrays(shard.directory / _LABEL_COUNTS_FILENAME, arrays)
    return shard, errors


def compute_tiles_per_shard(source: Source) -> int:
    tile_pixels = math.prod(source.schema.tile_shape)
    target_pixels = len(source.tiles) * tile_pixels / _TARGET_SHARD_COUNT
    return math.ceil(min(max(target_pixels, _MIN_SHARD_PIXELS), _MAX_SHARD_PIXELS) / tile_pixels)


def load_reusable_shards(
    index_directory: Path, source: Source, fingerprints: list[str]
) -> list[Shard]:
    """Return disjoint cached shards whose tiles are all unchanged, deleting stale shards."""
    cached = [
        Shard(path.parent, LabelCounts.from_arrays(**arrays))
        for path in sorted(index_directory.glob(f"*/{_LABEL_COUNTS_FILENAME}"))
        if (arrays := load_arrays(path))
    ]
    if not cached:
        return []
    unassigned = dict(zip(source.tiles, fingerprints, strict=True))
    current_fingerprints = dict(unassigned)
    cached.sort(key=lambda shard: -len(shard.tiles))
    # Adding tiles one at a time leaves many tiny shards, which are rebuilt as larger ones.
    min_tile_count = compute_tiles_per_shard(source) / 8
    should_merge = sum(len(shard.tiles) < min_tile_count for shard in cached) > _MAX_SMALL_SHARDS
    reusable = []
    for shard in cached:
        is_stale = (
            list(map(current_fingerprints.get, shard.tiles)) != shard.label_counts.fingerprints
        )
        if is_stale or (should_merge and len(shard.tiles) < min_tile_count):
            shutil.rmtree(shard.directory, ignore_errors=True)
        elif all(tile in unassigned for tile in shard.tiles):
            reusable.append(shard)
            for tile in shard.tiles:
                del unassigned[tile]
    return reusable
