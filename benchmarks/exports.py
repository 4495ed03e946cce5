"""Time each export at 50 and at 1,000 tiles, and the pixel export against NumPy and pandas.

python benchmarks/exports.py [--tiles N] [--folder DIR] [--pdf]

The tiles are a synthetic demo's, repeated, of one model. Indexing is not timed; with --folder it
is kept. Every timing reopens the data, so that no result is cached except
the findings, which are part of the index.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    DISTINCT_TILE_COUNT,
    parse_arguments,
    print_header,
    print_row,
    time_call,
    write_repeated_tiles,
)

import explorer
from explorer.export import data_files
from explorer.export.documents import save_document
from explorer.export.figures.rendering import save_view
from explorer.state import State
from explorer.views.explore.scatter import Scatter

WHERE = "truth == 2 and pred == 1"


def export_with_numpy(data_directory, path):
    frames = []
    for file in sorted(data_directory.glob("*.npz")):
        with np.load(file) as tile:
            rows, columns = np.nonzero((tile["gt"] == 2) & (tile["pred"] == 1))
            cloudy = tile["clarity"][:, rows, columns].sum(axis=0)
        frames.append(pd.DataFrame({"row": rows, "col": columns, "cloudy_dates": cloudy}))
    pd.concat(frames).to_parquet(path, index=False)


def measure_exports(data_directory, output_directory, pdf):
    """Return the seconds per export by name, and the snapshot's size in bytes."""

    def create_state():
        return State(explorer.open_dataset(data_directory), where=WHERE)

    command = [sys.executable, "-m", "explorer", "report", data_directory, "--where", WHERE]
    command += ["-o", output_directory / "command.html"]
    jobs = {
        "snapshot": lambda: save_document(create_state(), output_directory / "snapshot.html"),
        "snapshot, as a command": lambda: subprocess.run(command, check=True, capture_output=True),
        "scatter as PNG": lambda: save_view(
            Scatter(create_state()), output_directory / "scatter.png"
        ),
        "data folder": lambda: data_files.export_data_files(
            create_state(), output_directory / "all"
        ),
        "tables and pixels": lambda: data_files.export_data_files(
            create_state(), output_directory / "pixels", features="cloudy_dates", masks=False
        ),
        "pixels by hand": lambda: export_with_numpy(
            data_directory, output_directory / "reference.parquet"
        ),
    } | (
        {"PDF report": lambda: save_document(create_state(), output_directory / "report.pdf")}
        if pdf
        else {}
    )
    seconds = {}
    for name, job in jobs.items():
        if "command" not in name:
            job()  # Warm-up, which also builds the index columns.
        seconds[name] = time_call(job)[0]
    expected = pd.read_parquet(output_directory / "reference.parquet")
    actual = pd.read_parquet(output_directory / "pixels" / "pixels.parquet", columns=list(expected))
    assert np.array_equal(actual, expected), "the exported pixels differ from NumPy's"
    return seconds, (output_directory / "snapshot.html").stat().st_size


def main():
    options = parse_arguments(__doc__, "pdf")
    with tempfile.TemporaryDirectory() as temporary_directory:
        (small, small_size), (large, large_size) = (
            measure_exports(
                write_repeated_tiles(options.directory, tile_count),
                Path(tempfile.mkdtemp(dir=temporary_directory)),
                options.pdf,
            )
            for tile_count in (DISTINCT_TILE_COUNT, options.tiles)
        )
    print_header(
        "Export", f"{DISTINCT_TILE_COUNT} tiles, s", f"{options.tiles:,} tiles, s", "Ratio"
    )
    for name, seconds in small.items():
        print_row(name, f"{seconds:.2f}", f"{large[name]:.2f}", f"{large[name] / seconds:.1f}")
    print(f"\nThe snapshots take {small_size / 1e6:.1f} and {large_size / 1e6:.1f} MB.")
    speedup = large["pixels by hand"] / large["tables and pixels"]
    print(f"The pixels equal NumPy's, and come {speedup:.1f} times as fast, tables included.")


if __name__ == "__main__":
    main()
