"""Time `cloud_search` and `findings` against one NumPy pass for a single split.

python benchmarks/search.py [--tiles N] [--folder DIR]

The tiles are a synthetic demo's, repeated. Indexing is not timed; with --folder it is kept.
"""

import numpy as np
from harness import (
    format_milliseconds,
    parse_arguments,
    print_header,
    print_row,
    time_call,
    write_repeated_tiles,
)

import explorer
from explorer.analysis.search.slice_search import get_searchable_features
from explorer.analysis.spatial.blocks import MAX_BLOCKS, get_resampling_blocks
from explorer.demo.imagery import APRIL_INDEX

REPEAT_COUNT = 3


def compute_numpy_recalls(tiles, class_count):
    """Return each class's recall where April is clear and where it is cloudy."""
    counts = np.zeros(2 * class_count**2, np.int64)
    for path in sorted(tiles.glob("*.npz")):
        with np.load(path) as tile:
            truth, pred, cloudy = tile["gt"], tile["pred"], tile["clarity"][APRIL_INDEX] == 1
        cells = (cloudy * class_count + truth) * class_count + pred
        counts += np.bincount(cells[truth >= 0], minlength=len(counts))
    matrices = counts.reshape(2, class_count, class_count)
    return matrices.diagonal(axis1=1, axis2=2) / matrices.sum(axis=2)


def select_fastest(runs):
    return min(runs, key=lambda run: run[0])


def open_indexed(tiles):
    """Reopen the dataset, so that no count is cached, and build its columns."""
    data = explorer.open_dataset(tiles)
    engine = data.model()
    engine.build_columns(feature.name for feature in get_searchable_features(engine, None))
    # With fewer blocks, the search would do less work.
    assert get_resampling_blocks(engine).block_count == min(len(engine.tiles), MAX_BLOCKS)
    return data


def main():
    options = parse_arguments(__doc__)
    tiles = write_repeated_tiles(options.directory, options.tiles)
    class_count = len(open_indexed(tiles).legend)
    reference_seconds, recalls = select_fastest(
        time_call(compute_numpy_recalls, tiles, class_count) for _ in range(REPEAT_COUNT)
    )
    print_header(f"{options.tiles:,} tiles", "Comparisons", "ms", "NumPy passes", "Target")
    print_row("NumPy, one split", class_count, format_milliseconds(reference_seconds), 1, "")
    for name, target in (("cloud_search", 1), ("findings", 5)):
        seconds, table = select_fastest(
            time_call(getattr(open_indexed(tiles), name)) for _ in range(REPEAT_COUNT)
        )
        first = table.iloc[0]
        assert first["where"] == "cloudy_apr == 1", first["where"]
        assert np.allclose([first.outside, first.inside], recalls[:, first.truth], rtol=1e-12)
        print_row(
            f"`{name}`",
            f"{table.attrs['tests']:,}",
            format_milliseconds(seconds),
            f"{seconds / reference_seconds:.2f}",
            target,
        )


if __name__ == "__main__":
    main()
