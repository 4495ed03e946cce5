"""Seeded simulation of the intervals and the searches, on synthetic tiles with known answers.

python benchmarks/calibration.py [--runs N] [--only PART]

Each part prints the rate of an outcome, such as interval coverage or a false alarm.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from functools import cache, partial
from itertools import product
from math import isqrt
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.special import ndtr

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import simulation as sim

from explorer import open_dataset
from explorer.analysis.accuracy.curves import estimate_curve_area
from explorer.analysis.accuracy.intervals import estimate_score_differences, estimate_scores
from explorer.analysis.accuracy.proportions import estimate_proportion
from explorer.analysis.accuracy.report import estimate_disagreement
from explorer.analysis.clouds import search_cloud_conditions
from explorer.analysis.improvement.leaderboard import Leaderboard
from explorer.analysis.reporting import stack_estimates
from explorer.analysis.search.findings import search_error_slices
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.spatial.edges import count_boundary_overlap
from explorer.core.schema import Footprint
from explorer.core.selection import Selection
from explorer.stats import curves, disagreement
from explorer.stats.metrics import (
    OVERALL_METRICS,
    PER_CLASS_METRICS,
    ClassCounts,
    compute_mean_dice,
    to_class_counts,
)
from explorer.stats.multiple_testing import compute_significant_signs

SCORES = PER_CLASS_METRICS | OVERALL_METRICS
CLASS_COUNT = len(sim.NAMES)
POPULATION_SIZE = 8_000
SCENE_SIDES = (16, 8)
TILE_BLOCKS_LABEL = "each as a block"
TILE_COUNTS = (20, 40, 200)
AREAS = {
    "auc": curves.compute_binned_auc,
    "average_precision": curves.compute_binned_average_precision,
}
SCORE_LEVELS = 64
CAUSES = {
    "cloudy_apr == 1": lambda tiles: tiles["clouds"][:, sim.APRIL],
    "cloud_fraction >= 3/7": lambda tiles: tiles["clouds"].sum(axis=1) >= 3,
    "cloudy_mar_to_may >= 2": lambda tiles: tiles["clouds"][:, 2:5].sum(axis=1) >= 2,
    "wetness < 0.3": lambda tiles: tiles["wetness"] < 0.3,
}

# The public `Dataset` method names, as in the tables of docs/statistics.md.
SEARCHES = {"cloud_search": search_cloud_conditions, "findings": search_error_slices}


def count_per_tile(truth, pred, inside=True):
    cells = (np.arange(len(truth))[:, None, None] * CLASS_COUNT + truth) * CLASS_COUNT + pred
    counts = np.bincount(
        cells[np.broadcast_to(inside, cells.shape)], minlength=len(truth) * CLASS_COUNT**2
    )
    return to_class_counts(counts.reshape(-1, CLASS_COUNT, CLASS_COUNT))


def build_blank_engine(tile_count, **options):
    """Return an engine without errors; only its resampling blocks are used."""
    labels = np.zeros((tile_count, 1, 1), int)
    return sim.build_engine({"truth": labels, "pred": labels}, **options)


def compute_pooled_scores(tiles):
    pooled = tiles.map(lambda counts: counts.sum(axis=0))
    return {name: score(pooled) for name, score in SCORES.items()}


def check_coverage(samples, true_scores):
    """Return, for each score, whether each defined interval contains the true value."""
    is_covered = defaultdict(list)
    for estimates in samples:
        for name, estimate in estimates.items():
            inside = (estimate.low <= true_scores[name]) & (true_scores[name] <= estimate.high)
            is_covered[name].extend(inside[~np.isnan(estimate.low)])
    return is_covered


def simulate_sampling(rng, engine, run_count, first, second=None):
    """Return the coverage of `first`'s scores, or of `first - second`, over random tile samples."""
    true_scores = compute_pooled_scores(first)
    if second:
        true_scores = {
            name: true_scores[name] - value for name, value in compute_pooled_scores(second).items()
        }

    def iter_estimates():
        for indices in rng.integers(len(first.true_positives), size=(run_count, len(engine.tiles))):
            sides = [
                side.map(lambda counts, indices=indices: counts[indices])
                for side in (first, second)
                if side
            ]
            yield (estimate_score_differences if second else estimate_scores)(engine, *sides)

    return check_coverage(iter_estimates(), true_scores)


def simulate_score_coverage(run_count):
    rng = np.random.default_rng(0)
    tiles = sim.simulate_tiles(0, POPULATION_SIZE, sim.is_rubber_cloudy_in_april)
    truth, pred, cloudy = tiles["truth"], tiles["pred"], tiles["clouds"][:, sim.APRIL]
    # The second model shares the first model's predictions on about half of each tile.
    second_pred = np.where(
        sim.generate_smooth_noise(rng, POPULATION_SIZE, 3) > 0,
        pred,
        sim.simulate_predictions(rng, truth),
    )
    first = count_per_tile(truth, pred)
    estimands = {
        "Scores": [first],
        "Cloudy less clear": [count_per_tile(truth, pred, mask) for mask in (cloudy, ~cloudy)],
        "Model less model": [first, count_per_tile(truth, second_pred)],
    }
    for tile_count in TILE_COUNTS:
        engine = build_blank_engine(tile_count)
        for label, counts in estimands.items():
            coverage = simulate_sampling(rng, engine, 20 * run_count, *counts)
            yield f"{label}, {tile_count} tiles", coverage
    images = count_per_tile(truth[:, :1, :1], pred[:, :1, :1])
    coverage = simulate_sampling(rng, build_blank_engine(2_000), 10 * run_count, images)
    yield "Scores, 2,000 single images", coverage


def simulate_report_coverage(run_count):
    """Yield the coverage of the scores that the Accuracy and Edges reports add."""
    rng = np.random.default_rng(3)
    tiles = sim.simulate_tiles(3, POPULATION_SIZE, sim.is_rubber_cloudy_in_april)
    truth, pred = tiles["truth"], tiles["pred"]
    total_counts = count_per_tile(truth, pred)
    overlap, bands = count_boundary_overlap(
        sim.build_engine({"truth": truth, "pred": pred}), Selection()
    )
    sides = [
        generate_score_histograms(rng, truth == code, pred == code) for code in range(CLASS_COUNT)
    ]
    true_scores = {
        "kappa": disagreement.compute_kappa(total_counts.map(lambda counts: counts.sum(axis=0))),
        "boundary_iou": overlap.sum(axis=0) / bands.sum(axis=0),
    }
    for name, area in AREAS.items():
        true_scores[name] = np.array([area(*histograms.sum(axis=1)) for histograms in sides])

    def estimate_report_scores(engine, indices):
        sampled_counts = total_counts.map(lambda counts: counts[indices])
        results = {
            "kappa": estimate_disagreement(engine, sampled_counts)["kappa"],
            "boundary_iou": estimate_proportion(engine, overlap[indices], bands[indices]),
        }
        sampled = [histograms[:, indices] for histograms in sides]
        for name, area in AREAS.items():
            results[name] = stack_estimates(
                estimate_curve_area(engine, area(*counts.sum(axis=1)), area, *counts)
                for counts in sampled
            )
        return results

    for tile_count in TILE_COUNTS:
        engine = build_blank_engine(tile_count)
        draws = rng.integers(POPULATION_SIZE, size=(10 * run_count, tile_count))
        samples = (estimate_report_scores(engine, indices) for indices in draws)
        yield f"Reports, {tile_count} tiles", check_coverage(samples, true_scores)


def generate_score_histograms(rng, is_class, is_predicted):
    """Return (class or rest, tiles, levels) counts of a score with spatially correlated noise."""
    score = 2 * is_predicted + is_class + sim.generate_smooth_noise(rng, len(is_class), 1.2)
    levels = (ndtr((score - 1.5) / 2) * SCORE_LEVELS).astype(int)
    rows = ~is_class * len(is_class) + np.arange(len(is_class))[:, None, None]
    cells = rows * SCORE_LEVELS + levels
    counts = np.bincount(cells.ravel(), minlength=2 * len(is_class) * SCORE_LEVELS)
    return counts.reshape(2, len(is_class), SCORE_LEVELS)


def generate_smooth_difficulty(sigma, rng, side):
    difficulty = gaussian_filter(rng.normal(size=(side + 8,) * 2), sigma)[4:-4, 4:-4].ravel()
    return difficulty / np.linalg.norm(gaussian_filter(np.pad([[1.0]], 4), sigma))


@cache
def compute_cholesky_factor(side):
    """Factorize a correlation matrix that halves with each tile of distance."""
    positions = np.indices((side, side)).reshape(2, -1).T
    return np.linalg.cholesky(0.5 ** cdist(positions, positions))


# Generators, keyed by the correlation of neighbouring tiles' difficulty.
DIFFICULTY = {
    "0": partial(generate_smooth_difficulty, 0),
    "0.3": partial(generate_smooth_difficulty, 0.5),
    "0.6": partial(generate_smooth_difficulty, 0.7),
    "0.5, far": lambda rng, side: compute_cholesky_factor(side) @ rng.normal(size=side**2),
}


def generate_scene(rng, population, side, correlation):
    """Return row-major adjoining tiles with correlated errors, and a second model's predictions.

    The second model differs where April is clear, and has an independent difficulty field.
    """

    def simulate_prediction():
        return sim.simulate_predictions(
            rng, tiles["truth"], tile_difficulty=DIFFICULTY[correlation](rng, side)
        )

    indices = rng.integers(len(population["truth"]), size=side**2)
    tiles = {name: values[indices] for name, values in population.items()}
    pred = simulate_prediction()
    second_pred = np.where(tiles["clouds"][:, sim.APRIL], pred, simulate_prediction())
    return tiles | {"pred": pred}, second_pred


def build_grid_footprints(side):
    positions = product(range(side), repeat=2)
    return [Footprint("EPSG:32630", (1, 0, x, 0, -1, -y), (1, 1)) for y, x in positions]


def simulate_scene_coverage(rng, run_count, side, correlation, build_engines):
    """Yield the coverage for each engine that `build_engines(labels)` returns by name."""
    population = sim.generate_landscape(rng, POPULATION_SIZE // 4)
    results, total = defaultdict(list), np.zeros((4, 3, 1, CLASS_COUNT))
    for _ in range(5 * run_count):
        tiles, second_pred = generate_scene(rng, population, side, correlation)
        truth, pred, cloudy = tiles["truth"], tiles["pred"], tiles["clouds"][:, sim.APRIL]
        class_counts = [count_per_tile(truth, pred, inside) for inside in (True, cloudy, ~cloudy)]
        class_counts.append(count_per_tile(truth, second_pred))
        parts = [[item.true_positives, item.support, item.predicted] for item in class_counts]
        total += np.sum(parts, axis=2, keepdims=True)
        for label, engine in build_engines({"truth": truth, "pred": pred}).items():
            first, *strata, second = (pad_to_block_axis(engine, counts) for counts in class_counts)
            results["Scores", label].append(estimate_scores(engine, first))
            if label != TILE_BLOCKS_LABEL:
                results["Cloudy less clear", label].append(
                    estimate_score_differences(engine, *strata)
                )
                results["Model less model", label].append(
                    estimate_score_differences(engine, first, second)
                )
    first, cloudy, clear, second = (compute_pooled_scores(ClassCounts(*arrays)) for arrays in total)
    true_scores = {
        "Scores": first,
        "Cloudy less clear": {name: cloudy[name] - clear[name] for name in first},
        "Model less model": {name: first[name] - second[name] for name in first},
    }
    for (kind, label), samples in results.items():
        yield (
            f"{kind}, {side} × {side} alike by {correlation}, {label}",
            check_coverage(samples, true_scores[kind]),
        )


def pad_to_block_axis(engine, tiles):
    """Append the row for pixels outside all squares, if the blocks are squares."""
    padding = int(get_resampling_blocks(engine).axis != "tile")
    return tiles.map(lambda counts: np.pad(counts, ((0, padding), (0, 0))))


def simulate_scenes(run_count, sides=SCENE_SIDES):
    def build_engines(labels):
        tile_count = len(labels["truth"])
        return {
            TILE_BLOCKS_LABEL: blank_engine,
            "with coordinates": sim.build_engine(
                labels, footprints=build_grid_footprints(isqrt(tile_count))
            ),
            "by name": sim.build_engine(labels),
        }

    rng = np.random.default_rng(4)
    for side, correlation in product(sides, DIFFICULTY):
        # It has no errors, so its tiles are not detected as adjoining.
        blank_engine = build_blank_engine(side**2)
        yield from simulate_scene_coverage(rng, run_count, side, correlation, build_engines)


def simulate_small_scenes(run_count):
    """Simulate 6 × 6 tiles, then one array whose blocks are 5 × 5 squares."""
    yield from simulate_scenes(run_count, [6])
    rng = np.random.default_rng(6)
    blank = np.tile(np.arange(CLASS_COUNT), (320, 320 // CLASS_COUNT))
    engines = {
        TILE_BLOCKS_LABEL: build_blank_engine(25),
        "squares": open_dataset(truth=blank, pred=blank).model(),
    }
    for correlation in DIFFICULTY:
        yield from simulate_scene_coverage(rng, run_count, 5, correlation, lambda labels: engines)


def generate_equal_models(rng, model_count, class_count, tile_count=40):
    """Yield per-tile counts of equally accurate models whose errors differ by tile."""
    support = rng.multinomial(
        sim.TILE_SIZE**2, rng.dirichlet(np.full(class_count, 1.5), tile_count)
    )
    shared = 0.35 * rng.normal(size=(tile_count, 1)) - 1.1
    for _ in range(model_count):
        missed = rng.binomial(support, ndtr(shared + 0.3 * rng.normal(size=support.shape)))
        false_positives = rng.multinomial(
            missed, (1 - np.eye(class_count)) / (class_count - 1)
        ).sum(axis=1)
        yield ClassCounts(support - missed, support, support - missed + false_positives)


def simulate_comparisons(run_count):
    """Yield the rate of any significant difference between equally accurate models."""
    rng, engine = np.random.default_rng(5), build_blank_engine(40)
    for class_count in (4, 10, 40):
        outcomes = defaultdict(list)
        for _ in range(10 * run_count):
            models = generate_equal_models(rng, 2, class_count)
            dice = estimate_score_differences(engine, *models)["dice"]
            outcomes["corrected"].append(compute_significant_signs(dice).any())
            outcomes["each interval alone"].append(dice.significant.any())
        yield f"False verdicts on Dice, {class_count} classes", outcomes
    for model_count in (3, 8):
        outcomes = defaultdict(list)
        for _ in range(5 * run_count):
            ranked = sorted(
                generate_equal_models(rng, model_count, CLASS_COUNT),
                key=lambda item: -compute_mean_dice(item.map(lambda counts: counts.sum(axis=0))),
            )
            gap = stack_estimates(
                estimate_score_differences(engine, counts, ranked[0])["mean_dice"]
                for counts in ranked
            )
            leaderboard = Leaderboard(tuple(map(str, range(model_count))), {}, gap, 0, "pixel", ())
            outcomes["corrected"].append(leaderboard.verdicts.any())
            outcomes["each interval alone"].append(gap.significant.any())
        yield f"False verdicts in a leaderboard of {model_count}", outcomes


def record_ranking(outcomes, search_name, table, condition):
    """Append whether `condition` is ranked first, and whether it is also significant."""
    is_first = len(table) > 0 and (table.truth[0], table["where"][0]) == (sim.RUBBER, condition)
    outcomes[f"{search_name}: first"].append(is_first)
    outcomes[f"{search_name}: and significant"].append(is_first and table.significant[0])


def has_false_positive(table):
    """Return whether a finding is significant in another class, or on the non-causal elevation."""
    findings = table[table.significant]
    unrelated = findings["where"].str.fullmatch(r"elevation \S+ \S+")
    return bool(((findings.truth != sim.RUBBER) | unrelated).any())


def create_cause_predicate(condition):
    return lambda tiles: (tiles["truth"] == sim.RUBBER) & CAUSES[condition](tiles)


def is_significant_per_pixel(tiles):
    """Apply one two-proportion z-test that treats pixels as independent, for comparison."""
    rubber, is_correct = tiles["truth"] == sim.RUBBER, tiles["truth"] == tiles["pred"]
    sides = [
        is_correct[rubber & (tiles["clouds"][:, sim.APRIL] == cloudy)] for cloudy in (True, False)
    ]
    error = np.sqrt(sum(side.var() / len(side) for side in sides))
    return abs(sides[0].mean() - sides[1].mean()) > 1.96 * error


def generate_uneven_tiles(seed, tile_count):
    """Return tiles with no cause, errors concentrated in a few, and clouds over whole tiles."""
    rng = np.random.default_rng(seed)
    tiles = sim.generate_landscape(rng, tile_count)
    tiles["clouds"][:] = tiles["clouds"][..., :1, :1]
    return tiles | {
        "pred": sim.simulate_predictions(
            rng, tiles["truth"], tile_difficulty=2.5 * rng.normal(size=tile_count) - 2
        )
    }


def generate_adjoining_tiles(seed, tile_count):
    """Return tiles with no cause, but spatially correlated errors and clouds."""
    rng, side = np.random.default_rng(seed), isqrt(tile_count)
    tiles, _ = generate_scene(rng, sim.generate_landscape(rng, tile_count), side, "0.6")
    cloud_field = gaussian_filter(rng.normal(size=(side, side)), 1).ravel()
    by_cloudiness = np.argsort(tiles["clouds"].sum(axis=(1, 2, 3)))
    return tiles | {"clouds": tiles["clouds"][by_cloudiness[cloud_field.argsort().argsort()]]}


def simulate_searches(run_count):
    """Yield the searches' false-alarm rates without a cause, then their power with one."""
    scenarios = [
        *(("", sim.simulate_tiles, tile_count, None) for tile_count in TILE_COUNTS),
        *(("uneven ", generate_uneven_tiles, tile_count, None) for tile_count in TILE_COUNTS),
        *(
            ("adjoining ", generate_adjoining_tiles, side**2, build_grid_footprints(side))
            for side in SCENE_SIDES
        ),
    ]
    for kind, generate_tiles, tile_count, footprints in scenarios:
        outcomes = defaultdict(list)
        for seed in range(run_count if tile_count < 200 else run_count // 2):
            tiles = generate_tiles((1, tile_count, seed), tile_count)
            engine = sim.build_engine(tiles, footprints=footprints)
            clouds = search_cloud_conditions(engine)
            outcomes["cloud_search"].append((clouds.significant | clouds.diverges).any())
            outcomes["findings"].append(search_error_slices(engine).significant.any())
            outcomes["one test, pixels as independent"].append(is_significant_per_pixel(tiles))
        yield f"False alarms, {tile_count} {kind}tiles", outcomes
    for condition, strength in [*((cause, 0.4) for cause in CAUSES), ("cloudy_apr == 1", 0.2)]:
        outcomes = defaultdict(list)
        for seed in range(run_count // 2):
            engine = sim.build_engine(
                sim.simulate_tiles((2, seed), 40, create_cause_predicate(condition), strength)
            )
            for name in SEARCHES if "cloud" in condition else ["findings"]:
                table = SEARCHES[name](engine)
                record_ranking(outcomes, name, table, condition)
                outcomes[f"{name}: a false alarm too"].append(has_false_positive(table))
        yield f"Rubber loses {strength:.0%} of its hits where {condition}, 40 tiles", outcomes


def simulate_scene_searches(run_count):
    """Search for the injected April error, where adjoining tiles leave few blocks."""
    for side in (6, 8):
        outcomes = defaultdict(list)
        for seed in range(run_count // 2):
            tiles, rng = generate_adjoining_tiles((7, seed), side**2), np.random.default_rng(seed)
            missed = sim.is_rubber_cloudy_in_april(tiles) & (
                ndtr(sim.generate_smooth_noise(rng, side**2, 1.2)) < 0.4
            )
            tiles["pred"][missed] = 0
            engine = sim.build_engine(tiles, footprints=build_grid_footprints(side))
            for name, search in SEARCHES.items():
                record_ranking(outcomes, name, search(engine), "cloudy_apr == 1")
        yield (
            f"Rubber loses 40% of its hits where April is cloudy, {side**2} adjoining tiles",
            outcomes,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parts = {
        "coverage": simulate_score_coverage,
        "reports": simulate_report_coverage,
        "scenes": simulate_scenes,
        "small-scenes": simulate_small_scenes,
        "verdicts": simulate_comparisons,
        "searches": simulate_searches,
        "scene-searches": simulate_scene_searches,
    }
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        for label, outcomes in parts[part](options.runs):
            print(label)
            for name, values in outcomes.items():
                print(f"  {name:36} {np.mean(values):6.1%} of {len(values)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["LCEXPLORE_CACHE"] = cache_directory
        main()
