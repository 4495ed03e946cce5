"""Time whole processes with an empty cache, against loops over `np.load`.

python benchmarks/indexing.py [--tiles N] [--folder DIR]
"""

import json
import os
import tempfile

from harness import (
    MODEL_NAME,
    parse_arguments,
    print_header,
    print_row,
    run_python,
    write_repeated_tiles,
)

SCIKIT_LEARN_SCRIPT = """
import sys, pathlib, numpy as np
from sklearn.metrics import confusion_matrix
total, labels = 0, range(int(sys.argv[2]))
for path in pathlib.Path(sys.argv[1]).glob("*.npz"):
    with np.load(path) as tile:
        truth, pred = tile["gt"], tile["pred"]
    total = total + confusion_matrix(truth[truth >= 0], pred[truth >= 0], labels=labels)
print(total.tolist())
"""
LOAD_ONLY_SCRIPT = """
import sys, pathlib, numpy as np
for path in pathlib.Path(sys.argv[1]).glob("*.npz"):
    with np.load(path) as tile:
        dict(tile)
"""


def run_uncached(directory, *arguments):
    """Run Python with an empty cache in `directory`, and return (seconds, stdout)."""
    with tempfile.TemporaryDirectory(dir=directory) as cache:
        return run_python(*arguments, env=os.environ | {"LCEXPLORE_CACHE": cache})


def main():
    options = parse_arguments(__doc__)
    directory = options.directory
    print_header("Work", "Ours, s", "Peer, s", "Ratio")
    for kind, tile_count in (
        ("plain", 25),
        ("plain", options.tiles),
        ("deflated", options.tiles),
        ("rough", options.tiles),
    ):
        tiles = write_repeated_tiles(directory, tile_count, kind)
        seconds, stdout = run_uncached(directory, "-m", "explorer", "metrics", tiles, "--json")
        matrix = json.loads(stdout)["models"][MODEL_NAME]["matrix"]
        reference_seconds, expected = run_uncached(
            directory, "-c", SCIKIT_LEARN_SCRIPT, tiles, len(matrix)
        )
        assert matrix == json.loads(expected)
        print_row(
            f"`metrics`, {tile_count:,} {kind} tiles",
            f"{seconds:.2f}",
            f"{reference_seconds:.2f}",
            f"{reference_seconds / seconds:.1f}×",
        )
    for kind in ("deflated", "plain"):
        tiles = write_repeated_tiles(directory, options.tiles, kind)
        seconds, _ = run_uncached(
            directory, "-m", "explorer", "index", tiles, "--feature", "ndvi", "--feature", "swir1"
        )
        reference_seconds, _ = run_uncached(directory, "-c", LOAD_ONLY_SCRIPT, tiles)
        print_row(
            f"First tab's features, {kind} tiles",
            f"{seconds:.1f}",
            f"{reference_seconds:.1f}",
            f"{reference_seconds / seconds:.1f}×",
        )


if __name__ == "__main__":
    main()
