import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score
from support import simulation

from explorer.analysis.accuracy.intervals import (
    METRICS,
    estimate_score_differences,
    estimate_scores,
    estimate_statistic,
)
from explorer.stats.metrics import compute_ratio


def count_per_tile(engine, where=None):
    return engine.count_classes(where, by=["tile"])


def test_difference_matches_explicit_leave_one_out():
    tiles = simulation.simulate_tiles(0, 12, simulation.is_rubber_cloudy_in_april)
    engine = simulation.build_engine(tiles)
    cloudy = tiles["clouds"][:, simulation.APRIL]

    def compute_difference(deleted_tile):
        retained = (np.arange(12) != deleted_tile)[:, None, None]
        dice = [
            f1_score(tiles["truth"][mask], tiles["pred"][mask], average="macro")
            for mask in (retained & cloudy, retained & ~cloudy)
        ]
        return dice[0] - dice[1]

    value = compute_difference(None)
    standard_error = np.sqrt(
        11 / 12 * sum((compute_difference(tile) - value) ** 2 for tile in range(12))
    )
    sizes = [mask.sum(axis=(1, 2)) for mask in (cloudy, ~cloudy)]
    stratum_weights = [size / size.sum() for size in sizes]
    effective_blocks = min(1 / (weights**2).sum() for weights in stratum_weights)
    variance_weights = sum(weights * (weights**2).sum() for weights in stratum_weights)
    degrees_of_freedom = variance_weights.sum() ** 2 / (variance_weights**2).sum() - 1
    counts = count_per_tile(engine, "cloudy_apr == 1"), count_per_tile(engine, "cloudy_apr == 0")
    difference = estimate_score_differences(engine, *counts)["mean_dice"]
    assert (difference.value, difference.blocks) == pytest.approx((value, effective_blocks))
    assert (difference.low, difference.high) == pytest.approx(
        stats.t.interval(0.95, degrees_of_freedom, value, standard_error), abs=1e-4
    )


def test_intervals_have_95_percent_coverage():
    population = count_per_tile(simulation.build_engine(simulation.simulate_tiles(1, 1500)))
    pooled = population.map(lambda counts: counts.sum(axis=0))
    expected = {name: metric(pooled) for name, metric in METRICS.items()}
    engine = simulation.build_engine(simulation.simulate_tiles(0, 40))
    coverage = []
    for indices in np.random.default_rng(0).integers(1500, size=(1000, 40)):
        scores = estimate_scores(
            engine, population.map(lambda counts, indices=indices: counts[indices])
        )
        coverage.append(
            [
                np.mean((scores[name].low <= value) & (value <= scores[name].high))
                for name, value in expected.items()
            ]
        )
    assert np.mean(coverage, axis=0) == pytest.approx(0.95, abs=0.02)


def test_duplicate_tiles_in_one_group_do_not_narrow_interval():
    tiles = simulation.simulate_tiles(2, 10)
    copies = {name: np.tile(tiles[name], (4, 1, 1)) for name in ("truth", "pred")}
    engines = (
        simulation.build_engine(tiles),
        simulation.build_engine(copies, groups={index: str(index % 10) for index in range(40)}),
    )
    original, grouped = (
        estimate_scores(engine, count_per_tile(engine))["accuracy"] for engine in engines
    )
    assert (grouped.low, grouped.high, grouped.blocks) == pytest.approx(
        (float(original.low), float(original.high), 10)
    )


def test_undefined_intervals_report_reason():
    engine = simulation.build_engine(
        {"truth": np.array([[[0, 0, 1]]]), "pred": np.array([[[0, 1, 1]]])}
    )
    recall = estimate_scores(engine, count_per_tile(engine))["recall"]
    assert recall.value[0] == 0.5
    assert np.isnan(recall.low).all()
    assert recall.get_undefined_reason(0) == "only 1 effective block, and 5 are needed"
    assert recall.get_undefined_reason(3) == "there is nothing to count"
    difference = estimate_score_differences(
        engine, count_per_tile(engine), count_per_tile(engine, "truth == 3")
    )["accuracy"]
    assert difference.get_undefined_reason() == "there is nothing to count"
    assert not difference.significant


def test_estimate_statistic_matches_estimate_scores():
    engine = simulation.build_engine(simulation.simulate_tiles(3, 20))
    counts = count_per_tile(engine)
    recall = estimate_statistic(
        engine,
        compute_ratio,
        counts.true_positives,
        counts.support,
        weights=counts.support,
        is_proportion=True,
    )
    assert recall.low == pytest.approx(estimate_scores(engine, counts)["recall"].low)


def test_module_imports_no_heavy_library():
    code = (
        "import sys, explorer.analysis.accuracy.intervals\n"
        "print({'scipy', 'pandas', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
