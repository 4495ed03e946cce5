"""A feature's float32 values in one shard, with a zone map that lets scans skip blocks."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from explorer.core.errors import InputError, UnavailableError, is_corrupt_data_error
from explorer.core.feature import Feature
from explorer.core.source import Source
from explorer.core.tile import Tile
from explorer.index.layout import as_readonly_array, build_layout, load_layout
from explorer.index.shard import Shard
from explorer.index.storage import (
    MemoryMappedArray,
    get_writable_path,
    load_arrays,
    lock_directory,
    open_array_file,
    save_arrays,
)

BLOCK_SIZE = 512
"""Rows that a scan tests together. It is part of the cache format and compiled into the kernel."""

_SAMPLE_SIZE = 4096


@dataclass(frozen=True)
class ColumnPartition:
    """One feature's values in one shard."""

    file: MemoryMappedArray
    """The rows' values, padded to full blocks, then each block's (min, max, has NaN)."""
    exact_file: MemoryMappedArray | None
    """For a feature with `wide_integers`, the padded values as float64."""
    sample: np.ndarray
    """A sample of the finite values. It determines axis ranges, and is never counted."""
    extent: np.ndarray
    """The minimum and maximum."""
    is_integer: np.ndarray
    has_nan: np.ndarray
    read_errors: np.ndarray
    """The error messages of tiles whose values are NaN because a file is corrupt."""

    @property
    def values(self) -> np.ndarray:
        """An array that starts with the rows' values, in the feature's `dtype`."""
        return (self.exact_file or self.file).array

    @property
    def is_intact(self) -> bool:
        return self.file.is_intact and (self.exact_file is None or self.exact_file.is_intact)


def count_blocks(row_count: int) -> int:
    return -(-row_count // BLOCK_SIZE)


def load_column(path: Path) -> ColumnPartition | None:
    """Map the column at `path` (without a suffix), or return None if it must be built."""
    if (arrays := load_arrays(path.with_suffix(".npz"))) is None:
        return None
    file = MemoryMappedArray.from_file(path.with_name(str(arrays.pop("file_name"))), np.float32)
    exact_file = None
    if (name := arrays.pop("exact_file_name", None)) is not None:
        exact_file = MemoryMappedArray.from_file(path.with_name(str(name)), np.float64)
        if exact_file is None:
            return None
    return ColumnPartition(file, exact_file, **arrays) if file else None


class _ColumnWriter:
    """Writes a column tile by tile. Its files are committed when `stack` closes."""

    def __init__(self, feature: Feature, path: Path, row_count: int, stack: ExitStack) -> None:
        self.feature, self._path = feature, path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._values_path = get_writable_path(path.with_suffix(".f32"))
        self._file = stack.enter_context(open_array_file(self._values_path))
        self._exact_file = None
        if feature.wide_integers:
            self._exact_path = get_writable_path(path.with_suffix(".f64"))
            self._exact_file = stack.enter_context(open_array_file(self._exact_path))
        self._exact_extent = [np.inf, -np.inf]
        self._zones = np.full((count_blocks(row_count), 3), (np.inf, -np.inf, 0), np.float32)
        self._sample_stride = max(1, row_count // _SAMPLE_SIZE)
        self._next_row, self._is_integer = 0, True
        self._samples: list[np.ndarray] = []
        self._read_errors: list[str] = []

    def append_tile(self, tile: Tile, positions: np.ndarray) -> None:
        from explorer.index.kernels import gather_values

        try:
            raster = compute_feature_values(self.feature, tile)
        except InputError as error:
            if isinstance(error, UnavailableError) or not is_corrupt_data_error(error):
                raise
            self._read_errors.append(str(error))
            raster = np.full(tile.shape, np.nan, self.feature.dtype)
        flat_raster = as_readonly_array(raster, np.float32).ravel()
        values, is_integer = gather_values(
            flat_raster, positions, self._zones, self._next_row, BLOCK_SIZE
        )
        self._file.write(values.data)
        if self._exact_file:
            values = raster.take(positions, mode="clip")
            self._exact_file.write(values.data)
            is_integer = np.array_equal(values, np.floor(values), equal_nan=True)
            minimum, maximum = self._exact_extent
            self._exact_extent = [
                np.fmin.reduce(values, initial=minimum),
                np.fmax.reduce(values, initial=maximum),
            ]
        stride = self._sample_stride
        self._samples.append(values[-self._next_row % stride :: stride].copy())
        self._next_row += len(values)
        self._is_integer &= is_integer

    def write_statistics(self) -> None:
        """Append the padding and the zone map, and save the column's metadata."""
        zones, sample = self._zones, np.concatenate(self._samples)
        padding = np.full(-self._next_row % BLOCK_SIZE, np.nan)
        self._file.write(padding.astype(np.float32).data)
        self._file.write(zones.ravel().data)
        extent = [zones[:, 0].min(initial=np.inf), zones[:, 1].max(initial=-np.inf)]
        arrays = {
            "file_name": np.array(self._values_path.name),
            "sample": sample[np.isfinite(sample)],
            "extent": np.array(extent),
            "is_integer": np.array(self._is_integer),
            "has_nan": np.array(zones[:, 2].any()),
            "read_errors": np.array(self._read_errors, dtype=str),
        }
        if self._exact_file:
            self._exact_file.write(padding.data)
            arrays["exact_file_name"] = np.array(self._exact_path.name)
            arrays["extent"] = np.array(self._exact_extent)
        save_arrays(self._path.with_suffix(".npz"), arrays)


def compute_feature_values(feature: Feature, tile: Tile) -> np.ndarray:
    """Return the (H, W) values of `feature` in `tile` as its `dtype`, with NaN where missing."""
    values = feature.compute(tile)
    if values is None:
        return np.full(tile.shape, np.nan, feature.dtype)
    if np.shape(values) != tile.shape:
        raise UnavailableError(
            f"The feature '{feature.name}' returned shape {np.shape(values)} for the tile "
            f"{tile.name!r}; expected {tile.shape}."
        )
    return np.asarray(values, feature.dtype)


def build_columns(source: Source, job: tuple[Shard, Sequence[tuple[Feature, Path]]]) -> None:
    """Write a shard's missing columns in one pass, with one tile in memory at a time."""
    shard, columns = job
    while (layout := load_layout(shard)) is None:
        build_layout(source, shard)
    with lock_directory(shard.directory), ExitStack() as stack:
        writers = [
            _ColumnWriter(feature, path, shard.row_count, stack)
            for feature, path in columns
            if load_column(path) is None
        ]
        if not writers:
            return
        offsets = shard.tile_row_offsets
        for batch, span in shard.iter_batches(source):
            tile = source.open_batch(batch)
            if len(batch) > 1:
                positions = np.flatnonzero(shard.label_counts.evaluated_counts[span])
            else:
                positions = layout.order.array[offsets[span.start] : offsets[span.stop]]
            positions = positions.astype(np.uint32)
            for writer in writers:
                # A user's function may mutate the tile's arrays, so it gets a separate tile.
                can_reuse_tile = writer.feature.version is not None or len(writers) == 1
                writer.append_tile(tile if can_reuse_tile else source.open_batch(batch), positions)
        for writer in writers:
            writer.write_statistics()
