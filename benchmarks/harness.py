"""Command-line parsing, synthetic tiles, timing and Markdown output, shared by the benchmarks."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from explorer.demo import write_demo

MODEL_NAME = "unet"
DISTINCT_TILE_COUNT = 50
ARRAY_KEYS = ("gt", "pred", "rgb", "spectral", "clarity")


def parse_arguments(description, *flags, tiles=1000, **defaults):
    """Parse --tiles, --folder, the boolean `flags`, and one option for each of `defaults`.

    The index cache is redirected to the working directory, so the user's cache is not modified.
    """
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tiles", type=int, default=tiles)
    parser.add_argument(
        "--folder", dest="directory", type=Path, metavar="DIR", help="keep the data and index here"
    )
    for flag in flags:
        parser.add_argument(f"--{flag}", action="store_true")
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    if options.directory is None:
        options.temporary_directory = tempfile.TemporaryDirectory()
        options.directory = Path(options.temporary_directory.name)
    options.directory = options.directory.absolute()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process recompiles its imports
    os.environ["LCEXPLORE_CACHE"] = str(options.directory / "cache")
    return options


def write_repeated_tiles(directory, tile_count, kind="demo"):
    """Return a model directory of `tile_count` hard links to a few distinct tiles.

    The product reads the links as separate files. `kind` is "demo" (compressed, with
    probabilities), "plain" (uncompressed), "deflated" (`np.savez_compressed`) or "rough"
    (see `make_noisy_tile`).
    """
    tiles = directory / f"{kind}-{tile_count}" / MODEL_NAME
    if not tiles.exists():
        originals = _write_distinct_tiles(
            directory, kind, tiles.parent / "originals" / "of" / MODEL_NAME
        )
        tiles.mkdir(parents=True)
        # Shuffled, because tiles that repeat cyclically would be detected as rows of one scene.
        for index, source_index in enumerate(np.random.default_rng(0).permutation(tile_count)):
            os.link(originals[source_index % DISTINCT_TILE_COUNT], tiles / f"tile_{index:05}.npz")
    return tiles


def _write_distinct_tiles(directory, kind, output_directory):
    """Write separate copies for each set: a new hard link would change the others' ctime."""
    output_directory.mkdir(parents=True)
    if kind != "rough" and not (directory / "demo" / MODEL_NAME).exists():
        write_demo(directory / "demo", tile_count=DISTINCT_TILE_COUNT)
    for index in range(DISTINCT_TILE_COUNT):
        source = directory / "demo" / MODEL_NAME / f"tile_{index:04}.npz"
        target = output_directory / f"{index}.npz"
        if kind == "demo":
            _copy_without_coordinates(source, target)
        elif kind == "rough":
            np.savez(target, **make_noisy_tile(np.random.default_rng(index)))
        else:
            with np.load(source) as tile:
                save = np.savez if kind == "plain" else np.savez_compressed
                save(target, **{key: tile[key] for key in ARRAY_KEYS})
    return [output_directory / f"{index}.npz" for index in range(DISTINCT_TILE_COUNT)]


def _copy_without_coordinates(source, target):
    """Repeated tiles with coordinates would be overlapping chips."""
    with ZipFile(source) as old, ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as new:
        for key in (*ARRAY_KEYS, "prob"):
            new.writestr(f"{key}.npy", old.read(f"{key}.npy"))


def make_noisy_tile(rng, side=256, class_count=12):
    """Return a worst case for the index, unlike the demo.

    It has many classes, per-pixel errors, many small clouds, and bands independent of the class.
    """

    def upsample_array(values):
        return values.repeat(side // values.shape[-1], -1).repeat(side // values.shape[-1], -2)

    truth = upsample_array(rng.integers(0, class_count, (16, 16))).astype(np.int16)
    noise = rng.integers(0, class_count, truth.shape, np.int16)
    return {
        "gt": truth,
        "pred": np.where(rng.random(truth.shape) < 0.75, truth, noise),
        "clarity": upsample_array(rng.random((7, 32, 32)) < 0.55).astype(np.uint8),
        "spectral": rng.random((6, 7, side, side), np.float32) * np.float32(0.5),
    }


def time_call(function, *arguments):
    """Return (seconds, result) of `function(*arguments)`."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def run_python(*arguments, env=None):
    """Run Python in a new process, and return (seconds, stdout)."""
    command = [sys.executable, *map(str, arguments)]
    seconds, process = time_call(
        lambda: subprocess.run(command, env=env, capture_output=True, check=True)
    )
    return seconds, process.stdout


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_milliseconds(seconds):
    return f"{seconds * 1000:,.{0 if seconds >= 0.02 else 1}f}"
