"""A shard's row order, and its runs: consecutive rows with the same cell and cloud pattern."""

from dataclasses import dataclass

import numpy as np

from explorer.core.errors import InputError, SourceChangedError, is_corrupt_data_error
from explorer.core.labels import NO_LABEL
from explorer.core.schema import Schema
from explorer.core.source import Source
from explorer.core.tile import Tile
from explorer.index.shard import Shard, compute_offsets
from explorer.index.storage import (
    MemoryMappedArray,
    get_writable_path,
    load_arrays,
    lock_directory,
    open_array_file,
    save_arrays,
)

CLOUDY, UNOBSERVED = 1, 2
_MAX_PATTERN_COUNT = 1 << 12  # 12 dates, or 7 if a date can be unobserved
_RUNS_FILENAME, _ORDER_FILENAME = "runs.npz", "order.bin"


def count_pattern_dates(schema: Schema) -> int:
    """Return the number of dates in a cloud pattern.

    Beyond `_MAX_PATTERN_COUNT`, runs would be too short to be useful, so the result is 0 and
    cloud features are stored as ordinary columns.
    """
    pattern_count = _get_pattern_base(schema) ** len(schema.dates)
    return len(schema.dates) if schema.clouds and pattern_count <= _MAX_PATTERN_COUNT else 0


def count_patterns(schema: Schema) -> int:
    """Return the number of cloud patterns. The pattern of that number means no mask."""
    return _get_pattern_base(schema) ** count_pattern_dates(schema)


def decode_patterns(schema: Schema) -> np.ndarray:
    """Return the (dates, patterns) digits of all patterns: 0 (clear), `CLOUDY` or `UNOBSERVED`."""
    base = _get_pattern_base(schema)
    weights = base ** np.arange(count_pattern_dates(schema))
    return np.arange(count_patterns(schema)) // weights[:, None] % base


def _get_pattern_base(schema: Schema) -> int:
    return 3 if schema.may_be_unobserved else 2


@dataclass(frozen=True)
class ShardLayout:
    order: MemoryMappedArray
    """Each row's flat index in its tile."""
    cell_run_counts: np.ndarray
    run_patterns: np.ndarray
    run_lengths: np.ndarray
    read_errors: np.ndarray
    """The error messages of tiles whose cloud mask is corrupt."""


def load_layout(shard: Shard) -> ShardLayout | None:
    """Load the layout of `shard`, or return None if it must be built."""
    if (arrays := load_arrays(shard.directory / _RUNS_FILENAME)) is None:
        return None
    order_path = shard.directory / str(arrays.pop("file_name"))
    order = MemoryMappedArray.from_file(order_path, _get_position_dtype(shard))
    return ShardLayout(order, **arrays) if order else None


def build_layout(source: Source, shard: Shard) -> None:
    """Sort the pixels of `shard` and write its layout, unless it is already cached."""
    from explorer.index.kernels import sort_pixels

    with lock_directory(shard.directory):
        if load_layout(shard):
            return
        cells = shard.label_counts.cells
        tile_cell_offsets = compute_offsets(shard.label_counts.cell_counts)
        ranks, position_dtype = _rank_patterns(source.schema), _get_position_dtype(shard)
        runs: list[np.ndarray] = []
        read_errors: list[str] = []
        order_path = get_writable_path(shard.directory / _ORDER_FILENAME)
        with open_array_file(order_path) as order_file:
            for batch, span in shard.iter_batches(source):
                tile = source.open_batch(batch)
                truth, pred, patterns = (
                    as_readonly_array(key).reshape(len(batch), -1)
                    for key in (tile.truth, tile.pred, _read_patterns(tile, read_errors))
                )
                offsets = tile_cell_offsets[span.start : span.stop + 1]
                positions, batch_runs = sort_pixels(
                    truth, pred, patterns, ranks, cells, offsets, NO_LABEL
                )
                order_file.write(positions.astype(position_dtype).data)
                runs.append(batch_runs)
            run_cells, run_patterns, run_lengths = np.concatenate(runs).T
            if not np.array_equal(np.bincount(run_cells, run_lengths), cells[:, 2]):
                raise SourceChangedError(
                    f"{source.location or source.model}: labels changed after they were counted."
                )
        arrays = {
            "file_name": np.array(order_path.name),
            "cell_run_counts": np.bincount(run_cells, minlength=len(cells)),
            "run_patterns": run_patterns.astype(np.uint16),
            "run_lengths": np.ascontiguousarray(run_lengths),
            "read_errors": np.array(read_errors, dtype=str),
        }
        save_arrays(shard.directory / _RUNS_FILENAME, arrays)


def as_readonly_array(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Return a contiguous read-only view, so that Numba compiles only one specialization."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def count_cloudy_dates(schema: Schema) -> np.ndarray:
    """Return each pattern's number of cloudy dates, then -1 for the pattern that means no mask."""
    return np.append((decode_patterns(schema) == CLOUDY).sum(axis=0), -1)


def _rank_patterns(schema: Schema) -> np.ndarray:
    """Rank patterns by cloudy dates, so that a range of cloud cover is contiguous in a cell."""
    return np.argsort(np.argsort(np.abs(count_cloudy_dates(schema)), kind="stable"))


def _get_position_dtype(shard: Shard) -> type:
    return np.uint16 if shard.label_counts.shapes.prod(axis=1).max() <= 1 << 16 else np.uint32


def _read_patterns(tile: Tile, read_errors: list[str]) -> np.ndarray:
    """Return each pixel's cloud pattern. A corrupt mask is reported in `read_errors`."""
    from explorer.index.kernels import encode_cloud_patterns

    date_count, base = count_pattern_dates(tile.schema), _get_pattern_base(tile.schema)
    try:
        clouds = tile.clouds if date_count else None
        unobserved = None if clouds is None else tile.unobserved
    except InputError as error:
        if not is_corrupt_data_error(error):
            raise
        read_errors.append(str(error))
        clouds = unobserved = None
    if clouds is None:
        return np.full(tile.shape, count_patterns(tile.schema), np.uint16)

    def encode_mask(mask: np.ndarray) -> np.ndarray:
        flags = as_readonly_array(mask, np.bool_).reshape(date_count, -1)
        return encode_cloud_patterns(flags, base)

    patterns = encode_mask(clouds)
    return patterns if unobserved is None else patterns + UNOBSERVED * encode_mask(unobserved)
