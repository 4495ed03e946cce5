"""Time unmixing, superpixels and forest prediction, on one thread and one synthetic tile.

The references are SciPy's SLSQP, scikit-image's SLIC and scikit-learn.

    python benchmarks/context.py
    python benchmarks/context.py --train    # also auto-context's time and peak memory on --tiles
"""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import (
    format_milliseconds,
    parse_arguments,
    print_header,
    print_row,
    time_call,
    write_repeated_tiles,
)
from skimage.measure import label
from sklearn.ensemble import RandomForestClassifier

import explorer
from explorer.analysis.unmixing import get_endmembers
from explorer.baselines.random_forest.forest import Forest
from explorer.baselines.random_forest.inputs import build_inputs
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.features._spectra import compute_mean_spectra
from explorer.imaging.superpixels import Superpixels
from explorer.imaging.unmixing import unmix_spectra

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.unmixing_oracle import solve_pixel

SAMPLE_PIXEL_COUNT = 1_000


def measure_min_time(function):
    """Return the minimum of three timings in seconds, after one warm-up call."""
    function()
    return min(time_call(function)[0] for _ in range(3))


def print_timings(task, reference_name, reference_seconds, product_seconds):
    print_row(
        task,
        reference_name,
        format_milliseconds(reference_seconds),
        format_milliseconds(product_seconds),
        f"{reference_seconds / product_seconds:,.1f}x",
    )


def time_unmixing(engine, spectra):
    endmembers = get_endmembers(engine).spectra
    pixels = spectra[:, np.isfinite(spectra).all(axis=0)].astype(float)
    sample = pixels[:, :: pixels.shape[1] // SAMPLE_PIXEL_COUNT]
    expected = np.array([solve_pixel(spectrum, endmembers, 1e-16) for spectrum in sample.T])
    np.testing.assert_allclose(unmix_spectra(sample, endmembers)[0].T, expected, atol=1e-3)
    # Timed at SciPy's default tolerance, which is faster and less accurate.
    reference_seconds = measure_min_time(
        lambda: [solve_pixel(spectrum, endmembers, None) for spectrum in sample.T]
    )
    product_seconds = measure_min_time(lambda: unmix_spectra(sample, endmembers))
    print_timings(
        f"Unmixing {sample.shape[1]:,} pixels", "SLSQP", reference_seconds, product_seconds
    )


def time_superpixels(spectra):
    for size in (5, 10, 20):
        snic, slic = Superpixels("snic", size), Superpixels("slic", size)
        segments = snic.segment_image(spectra)
        assert label(segments, background=-1, connectivity=1).max() == segments.max() + 1
        reference_seconds = measure_min_time(partial(slic.segment_image, spectra))
        product_seconds = measure_min_time(partial(snic.segment_image, spectra))
        print_timings(f"Superpixels of size {size}", "SLIC", reference_seconds, product_seconds)


def time_prediction(tile):
    rows, labels = build_inputs(tile, ForestSettings("forest")).rows, tile.truth.ravel()
    estimator = RandomForestClassifier(50, min_samples_leaf=3, random_state=0)
    forest = Forest.from_estimator(estimator.fit(rows[::5], labels[::5]))
    np.testing.assert_allclose(forest.predict_proba(rows), estimator.predict_proba(rows), atol=1e-5)
    reference_seconds = measure_min_time(lambda: estimator.predict_proba(rows))
    print_timings(
        "Classifying a tile",
        "scikit-learn",
        reference_seconds,
        measure_min_time(lambda: forest.predict_proba(rows)),
    )


def time_training(directory, tile_count):
    with tempfile.TemporaryDirectory(dir=directory) as output_directory:
        path = write_repeated_tiles(directory, tile_count)
        command = ["explorer", "train", "autocontext", path, "--out", output_directory]
        seconds, _ = time_call(lambda: subprocess.run([sys.executable, "-m", *command], check=True))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"Auto-context on {tile_count:,} tiles: {seconds:.0f} s, {peak_gigabytes:.2f} GB")


def main():
    options = parse_arguments(__doc__, "train")
    engine = explorer.open_dataset(write_repeated_tiles(options.directory, 4)).model()
    tile = engine.tile_reader.read_tile(engine.tiles[0])
    print_header("Task", "Peer", "Peer, ms", "Product, ms", "Ratio")
    time_unmixing(engine, compute_mean_spectra(tile))
    time_superpixels(compute_mean_spectra(tile))
    time_prediction(tile)
    if options.train:
        time_training(options.directory, options.tiles)


if __name__ == "__main__":
    main()
