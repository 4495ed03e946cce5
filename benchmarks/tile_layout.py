"""Coverage of the intervals for shuffled tiles without coordinates, and the recovered layout.

python benchmarks/tile_layout.py [--runs N] [--only PART] [--data DIRECTORY]

`coverage` and `scale` use seeded synthetic scenes. `real` cuts the scenes under DIRECTORY.
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import rasterio
from calibration import check_coverage, compute_pooled_scores, count_per_tile
from support import landscapes
from support.simulation import build_engine

from explorer.analysis.accuracy.intervals import estimate_scores
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.spatial.recovered_layout import get_recovered_layout
from explorer.core.labels import NO_LABEL
from explorer.core.schema import Footprint
from explorer.stats.metrics import ClassCounts

TILE_SIZE = 32
# Tiles along a side, the scale of class patches and that of the error rate, in pixels.
SCENARIOS = ((6, 3, 16), (6, 3, 32), (6, 24, 16), (4, 3, 16))
REAL_SCENES = {
    "gval": (
        "gval-flood/original/benchmark_map_two_class_categorical.tif",
        "gval-flood/aligned/candidate_on_benchmark_grid.tif",
        (700, 224, 64),
    ),
    "North Carolina": ("north-carolina-landsat/data/random_forest", None, (74, 32)),
    "Slovenia": ("slovenia-s2/data/random_forest", None, (16,)),
}


def build_engines(truth, pred, order, column_count):
    """Return engines of the tiles in `order`: as they are, with coordinates, and as groups."""
    labels = {"truth": truth[order], "pred": pred[order]}
    cells = zip(*np.divmod(order, column_count), strict=True)
    footprints = [Footprint("EPSG:32630", (1, 0, x, 0, -1, -y), (1, 1)) for y, x in cells]
    return {
        "shuffled": build_engine(labels),
        "with coordinates": build_engine(labels, footprints=footprints),
        "one tile per block": build_engine(labels, dict(enumerate(range(len(order))))),
    }


def simulate_coverage(options):
    for side, *sigmas in SCENARIOS:
        rng, estimates, counts = np.random.default_rng(0), defaultdict(list), []
        tiles = [
            [landscapes.cut_tiles(labels, TILE_SIZE).astype(np.int8) for labels in scene]
            for scene in (
                landscapes.generate_scene(rng, side * TILE_SIZE, *sigmas)
                for _ in range(options.runs)
            )
        ]
        all_truth, all_pred = (np.concatenate(arrays) for arrays in zip(*tiles, strict=True))
        for truth, pred in tiles:
            engines = build_engines(truth, pred, rng.permutation(side**2), side)
            indices = rng.choice(len(all_truth), side**2, replace=False)
            labels = {"truth": all_truth[indices], "pred": all_pred[indices]}
            for name, engine in (engines | {"independent": build_engine(labels)}).items():
                estimates[name].append(estimate_scores(engine, engine.count_classes(by=["tile"])))
            counts.append(count_per_tile(truth, pred))
        total = ClassCounts.map(counts[0], lambda *parts: np.concatenate(parts), *counts[1:])
        print(f"{side} × {side} tiles, patches of {sigmas[0]} px, difficulty of {sigmas[1]} px")
        for name, samples in estimates.items():
            outcomes = check_coverage(samples, compute_pooled_scores(total)).values()
            rates = [np.mean(values) if values else np.nan for values in outcomes]
            print(f"  {name:20} {min(rates):.1%} to {max(rates):.1%}", flush=True)


def print_recovery(title, truth, pred, tile_size):
    """Print the edges recovered, and the accuracy interval's width for each kind of block."""
    column_count = truth.shape[1] // tile_size
    truth, pred = (landscapes.cut_tiles(labels, tile_size) for labels in (truth, pred))
    order = np.random.default_rng(0).permutation(len(truth))
    engines = build_engines(truth, pred, order, column_count)
    start_time = time.process_time()
    description = get_resampling_blocks(engines["shuffled"]).description
    print(f"{title}, {len(order):,} tiles of {tile_size} px: {description}")
    print(f"  CPU time of the blocks: {time.process_time() - start_time:.2f} s")
    if layout := get_recovered_layout(engines["shuffled"]):
        found, false = landscapes.score_adjacent_pairs(layout.adjacent_pairs, order, column_count)
        print(f"  {found:.0%} of the shared edges found, {false:.1%} false")
    for name, engine in engines.items():
        accuracy = estimate_scores(engine, engine.count_classes(by=["tile"]))["accuracy"]
        print(f"  interval width, {name:20} {accuracy.high - accuracy.low:.4f}", flush=True)


def read_scene(directory, truth_path, pred_path):
    """Return truth and prediction as int32 codes."""
    if pred_path is None:
        return landscapes.read_quadrants(directory / truth_path)
    labels = []
    for path in (truth_path, pred_path):
        with rasterio.open(directory / path) as file:
            labels.append(file.read(1, masked=True).astype(np.int32).filled(NO_LABEL))
    return labels


def measure_real_scenes(options):
    for name, (*paths, tile_sizes) in REAL_SCENES.items() if options.data.is_dir() else ():
        truth, pred = read_scene(options.data, *paths)
        for tile_size in tile_sizes:
            print_recovery(name, truth, pred, tile_size)


def measure_scale(options):
    truth, pred = landscapes.generate_scene(np.random.default_rng(0), 100 * TILE_SIZE)
    print_recovery("Synthetic", truth, pred, TILE_SIZE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"coverage": simulate_coverage, "real": measure_real_scenes, "scale": measure_scale}
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        parts[part](options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["LCEXPLORE_CACHE"] = cache_directory
        main()
