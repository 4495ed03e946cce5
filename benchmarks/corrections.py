"""Time corrections against NumPy and SciPy, or with --simulate, check the reported gains.

python benchmarks/corrections.py [--tiles 1000]
python benchmarks/corrections.py --simulate [--repeats 100]
"""

import sys
from pathlib import Path
from statistics import median

import numpy as np
from harness import (
    MODEL_NAME,
    format_milliseconds,
    parse_arguments,
    print_header,
    print_row,
    time_call,
    write_repeated_tiles,
)
from scipy import ndimage

import explorer
from explorer.analysis.improvement.corrections.counting import compute_corrected_matrix
from explorer.analysis.improvement.corrections.definition import Correction
from explorer.core.selection import Selection

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import correction_oracles as oracles

CLASS_COUNT, MINING = 4, 3
WINDOW_SIZE, MIN_OBJECT_SIZE = 5, 20


def count_matrix(truth, pred, class_count=CLASS_COUNT):
    """Count with `bincount`. A negative truth is ignored."""
    cells = (np.maximum(truth, -1).astype(np.intp) + 1) * class_count + pred
    counts = np.bincount(cells.ravel(), minlength=class_count * (class_count + 1))
    return counts[class_count:].reshape(class_count, class_count)


def filter_with_scipy(pred):
    """The majority filter by `uniform_filter`, which is SciPy's fastest exact route."""
    masks = pred == np.arange(CLASS_COUNT, dtype=pred.dtype)[:, None, None]
    size = (1, WINDOW_SIZE, WINDOW_SIZE)
    means = ndimage.uniform_filter(masks.astype(np.float32), size, mode="constant")
    return (np.rint(means * (2 * WINDOW_SIZE**2)) + masks).argmax(axis=0)


def run_loop(paths, correct_tile):
    matrix = 0
    for path in paths:
        with np.load(path) as tile:
            matrix += count_matrix(tile["gt"], correct_tile(tile))
    return matrix


def print_comparison(title, seconds, peer_seconds):
    times = map(format_milliseconds, (seconds, peer_seconds))
    print_row(title, *times, f"{peer_seconds / seconds:,.1f}×")


def time_slider(engine, paths):
    """NumPy has every array in memory already."""
    tiles = []
    for path in paths:
        with np.load(path) as tile:
            tiles.append((tile["gt"], tile["prob"]))

    def count_with_numpy(weights):
        factors = np.float32(weights)[:, None, None]
        return sum(count_matrix(truth, (prob * factors).argmax(axis=0)) for truth, prob in tiles)

    def move_slider(code, weight):
        return compute_corrected_matrix(engine, Selection(), Correction(((code, weight),)), code)

    first_seconds, _ = time_call(move_slider, MINING, 0.5)
    timings = []
    for weight in (2, 4, 8):
        seconds, actual = time_call(move_slider, MINING, weight)
        peer_seconds, expected = time_call(count_with_numpy, [1, 1, 1, weight])
        np.testing.assert_array_equal(actual[:, :-1], expected)
        timings.append((seconds, peer_seconds))
    seconds, peer_seconds = map(median, zip(*timings, strict=True))
    print_comparison("A step of a class-weight slider", seconds, peer_seconds)
    print_comparison("First step for another class", time_call(move_slider, 1, 2)[0], peer_seconds)
    print_comparison(
        "First step ever, which indexes the probabilities", first_seconds, peer_seconds
    )


def run_benchmarks(options):
    directory = write_repeated_tiles(options.directory, options.tiles)
    paths, codes = sorted(directory.glob("*.npz")), list(range(CLASS_COUNT))
    factors = np.float32([1, 1, 1, 4])[:, None, None]
    cases = {
        "majority filter": (
            {"majority_window_size": WINDOW_SIZE},
            lambda tile: filter_with_scipy(tile["pred"]),
        ),
        "minimum object size": (
            {"min_object_size": MIN_OBJECT_SIZE},
            lambda tile: oracles.apply_min_size(tile["pred"], codes, MIN_OBJECT_SIZE),
        ),
        "class weights": (
            {"class_weights": {MINING: 4}},
            lambda tile: (tile["prob"] * factors).argmax(axis=0),
        ),
    }
    warm_up = explorer.open_dataset(write_repeated_tiles(options.directory, 2))
    warm_up.suggest_corrections()  # compiles the kernels
    data = explorer.open_dataset(directory)
    data.confusion()

    def compute_first_matrix(keywords):
        data.derive_model("derived", MODEL_NAME, **keywords)
        return data.confusion("derived").matrix[:, :-1]

    print_header(f"{len(paths):,} tiles", "Explorer (ms)", "NumPy or SciPy (ms)", "Speed-up")
    for title, (keywords, correct_tile) in cases.items():
        seconds, actual = time_call(compute_first_matrix, keywords)
        peer_seconds, expected = time_call(run_loop, paths, correct_tile)
        np.testing.assert_array_equal(actual, expected)
        print_comparison(f"First matrix: {title}", seconds, peer_seconds)
    time_slider(data.model(MODEL_NAME), paths)


def compute_mean_dice(truth, pred):
    matrix = count_matrix(truth.astype(np.intp), pred, 3)
    return (2 * matrix.diagonal() / (matrix.sum(axis=0) + matrix.sum(axis=1))).mean()


def measure_fresh_gain(truth, prob, parameters):
    """Apply `parameters` with the oracles, not with the code under test."""
    pred = corrected = prob.argmax(axis=1)
    if weights := parameters.get("class_weights"):
        factors = np.array([weights.get(code, 1) for code in range(3)])
        corrected = (prob * factors[:, None, None]).argmax(axis=1)
    elif size := parameters.get("majority_window_size"):
        corrected = np.array([oracles.apply_majority(tile, [0, 1, 2], size) for tile in pred])
    elif size := parameters.get("min_object_size"):
        corrected = np.array([oracles.apply_min_size(tile, [0, 1, 2], size) for tile in pred])
    return compute_mean_dice(truth, corrected) - compute_mean_dice(truth, pred)


def run_simulation(repeat_count, tile_count=40, fresh_count=2000):
    scenarios = {
        "Biased, speckled": {"bias": 1.5, "noise_sigma": 0.7},
        "Nearly optimal": {"bias": 0.3, "noise_sigma": 4},
    }
    print_header("Model", "Method", "Reported gain", "Fresh gain", "Covered", "Significant")
    for seed, (title, settings) in enumerate(scenarios.items()):
        rng, results, fresh_gains = np.random.default_rng(seed), {}, {}
        fresh = oracles.simulate_tiles(rng, fresh_count, **settings)
        for _ in range(repeat_count):
            truth, prob = oracles.simulate_tiles(rng, tile_count, **settings)
            data = explorer.open_dataset(truth=truth, pred=prob.argmax(axis=1), prob=prob)
            for row in data.suggest_corrections().itertuples():
                if (key := str(row.parameters)) not in fresh_gains:
                    fresh_gains[key] = measure_fresh_gain(*fresh, row.parameters)
                gain = fresh_gains[key]
                result = row.dice_gain, gain, row.low <= gain <= row.high, row.significant
                results.setdefault(row.method, []).append(result)
        for method, rows in sorted(results.items()):
            reported, gain, coverage, rate = np.mean(rows, axis=0)
            cells = f"{reported:+.4f}", f"{gain:+.4f}", f"{coverage:.0%}", f"{rate:.0%}"
            print_row(title, method, *cells)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, "simulate", repeats=100)
    if arguments.simulate:
        run_simulation(arguments.repeats)
    else:
        run_benchmarks(arguments)
