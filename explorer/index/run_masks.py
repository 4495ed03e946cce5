"""Where the pixels of each run lie in their tile, as the nonzero words of a bitmap.

A tile's bitmap has a 64-bit word for each 64 pixels of a row, in column-major order: the pixel
(row, column) is bit ``column % 64`` of the word ``column // 64 * height + row``.
"""

from dataclasses import dataclass

import numpy as np

from explorer.core.source import Source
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

_METADATA_FILENAME, _ENTRIES_FILENAME = "run_masks.npz", "run_masks.bin"


@dataclass(frozen=True)
class RunMasks:
    entries: MemoryMappedArray
    """uint32 triples of (word index, low bits, high bits), in the shard's row order."""
    run_entry_counts: np.ndarray


def load_run_masks(shard: Shard) -> RunMasks | None:
    """Load the run masks of `shard`, or return None if they must be built."""
    if (arrays := load_arrays(shard.directory / _METADATA_FILENAME)) is None:
        return None
    entries = MemoryMappedArray.from_file(shard.directory / str(arrays.pop("file_name")), np.uint32)
    return RunMasks(entries, **arrays) if entries else None


def build_run_masks(source: Source, shard: Shard) -> None:
    """Derive the run masks of `shard` from its layout, unless they are already cached."""
    from explorer.index.kernels import encode_run_masks

    while (layout := load_layout(shard)) is None:
        build_layout(source, shard)
    with lock_directory(shard.directory):
        if load_run_masks(shard):
            return
        entries, run_entry_counts = encode_run_masks(
            as_readonly_array(layout.order.array, np.uint32),
            layout.run_lengths,
            shard.tile_row_offsets,
            shard.label_counts.shapes.astype(np.int64),
        )
        path = get_writable_path(shard.directory / _ENTRIES_FILENAME)
        with open_array_file(path) as file:
            file.write(entries.ravel().data)
        arrays = {"file_name": np.array(path.name), "run_entry_counts": run_entry_counts}
        save_arrays(shard.directory / _METADATA_FILENAME, arrays)
