"""Coverage of sample-then-estimate on seeded synthetic maps, and its memory on a large one.

python benchmarks/area_estimates.py [--runs N] [--only PART]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import formats, point_samples

import explorer
from explorer.analysis.accuracy.intervals import METRICS

GEOGRAPHIC = {"transform": rasterio.Affine(0.1, 0, 0, 0, -0.1, 70), "crs": "EPSG:4326"}
# Class proportions, user's accuracies, the grid, and keywords of `draw_sample`.
FOUR_CLASSES = (0.5, 0.3, 0.15, 0.05), (0.85, 0.8, 0.7, 0.6)
SCENARIOS = {
    "Four classes, 500 points": (*FOUR_CLASSES, None, {"sample_size": 500}),
    "Four classes, a standard error of 0.01": (
        *FOUR_CLASSES,
        None,
        {"target_standard_error": 0.01},
    ),
    "Four classes, 40° to 70° north, 500 points": (*FOUR_CLASSES, GEOGRAPHIC, {"sample_size": 500}),
    "Rare change, 640 points": (
        (0.645, 0.32, 0.02, 0.015),
        (0.96, 0.93, 0.88, 0.73),
        None,
        {"sample_size": 640},
    ),
}
SHAPE, LARGE_SIDE = (300, 400), 10_980


def simulate_areas(directory, run_count):
    for title, (proportions, accuracies, profile, design) in SCENARIOS.items():
        truth, pred = point_samples.generate_map(0, proportions, accuracies, SHAPE)
        areas = point_samples.compute_row_areas(profile["transform"], SHAPE[0]) if profile else 0.01
        covered = point_samples.simulate_coverage(
            directory, truth, pred, areas, run_count, profile, **design
        )
        by_class = ", ".join(f"{rate:.1%}" for rate in covered["area"].mean(axis=0))
        print(f"{title}: areas {by_class}; accuracy {covered['accuracy'].mean():.1%}", flush=True)


def simulate_wilson_intervals(directory, run_count):
    """Print the coverage of `share_bounds`. Samples are drawn in memory, as tables."""
    for title, (proportions, accuracies, profile, design) in SCENARIOS.items():
        if profile:
            continue
        truth, pred = point_samples.generate_map(0, proportions, accuracies, SHAPE)
        strata = explorer.draw_sample(formats.write_tif(directory / "m.tif", pred), **design).strata
        pools, rng = [truth[pred == code] for code in strata.index], np.random.default_rng(0)
        expected, is_covered = np.bincount(truth.ravel())[1:] / truth.size, []
        for _ in range(run_count):
            draws = zip(pools, strata.samples, strict=True)
            labels = np.concatenate([rng.choice(*draw, replace=False) for draw in draws])
            samples = {"truth": labels.tolist(), "pred": strata.index.repeat(strata.samples)}
            low, high = explorer.estimate_area(samples, strata.pixels).share_bounds
            is_covered.append((low <= expected) & (expected <= high))
        rates = ", ".join(f"{rate:.1%}" for rate in np.mean(is_covered, axis=0))
        print(f"{title}, Wilson intervals: {rates}", flush=True)


def simulate_scores(directory, run_count):
    """Print the coverage of the weighted intervals of `confusion`."""
    truth, pred = point_samples.generate_map(0, *FOUR_CLASSES, SHAPE)
    map_path, is_covered = formats.write_tif(directory / "map.tif", pred), defaultdict(list)
    expected = explorer.open_dataset(truth=truth, pred=pred).confusion()
    for seed in range(run_count):
        sample = explorer.draw_sample(map_path, 500, seed=seed)
        points = point_samples.label_points(sample, truth, formats.make_transform())
        path = point_samples.write_labelled_csv(directory / f"scores-{seed}.csv", points)
        confusion = explorer.open_dataset(truth=path, pred=map_path).confusion()
        for name in METRICS:
            (low, high), value = confusion.get_interval_bounds(name), expected.compute_score(name)
            is_covered[name].extend(np.atleast_1d((low <= value) & (value <= high)))
    for name, values in is_covered.items():
        print(f"Weighted {name}: {np.mean(values):.1%} of {len(values):,}", flush=True)


def measure_memory(directory, run_count):
    """Print the peak RSS so far after each command, on a map the size of a Sentinel-2 tile."""
    map_path, points_path = directory / "large.tif", directory / "large.csv"
    profile = {"count": 1, "dtype": "uint8", "crs": formats.UTM, "tiled": True}
    profile |= {"transform": formats.make_transform(), "width": LARGE_SIDE, "height": LARGE_SIDE}
    strip = point_samples.generate_map(0, *FOUR_CLASSES, (60, LARGE_SIDE))[0]
    with rasterio.Env(GDAL_CACHEMAX=16), rasterio.open(map_path, "w", **profile) as file:
        for row in range(0, LARGE_SIDE, len(strip)):
            file.write(strip, 1, window=((row, row + len(strip)), (0, LARGE_SIDE)))

    def run_command(*arguments):
        command = [sys.executable, "-m", "explorer", *arguments, "--pred", map_path]
        subprocess.run(command, check=True, capture_output=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"Up to {arguments[0]}: peak RSS {usage.ru_maxrss >> 10} MiB, "
            f"CPU time {usage.ru_utime + usage.ru_stime:.1f} s"
        )

    run_command("sample", "--sample-size", "2000", "-o", points_path)
    points = pd.read_csv(points_path)
    points.assign(truth=points.stratum).to_csv(points_path, index=False)
    run_command("area", "--truth", points_path)
    run_command("metrics", "--truth", points_path)


def main(directory):
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "memory": measure_memory,
        "areas": simulate_areas,
        "wilson": simulate_wilson_intervals,
        "scores": simulate_scores,
    }
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        parts[part](directory, options.runs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["LCEXPLORE_CACHE"] = temporary_directory
        main(Path(temporary_directory))
