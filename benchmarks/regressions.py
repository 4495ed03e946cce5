"""False-alarm rates and power of the regression gate and the precision and regression searches.

python benchmarks/regressions.py [--runs N] [--tiles N] [--gate-only]

Run `i` simulates the models of `build_checkpoint_engines` with the seed `i`.
"""

import sys
from collections import Counter
from pathlib import Path

from harness import parse_arguments, print_header, print_row

from explorer.analysis.improvement.regression_check import check_regression
from explorer.analysis.search.findings import search_error_slices

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import simulation

PLANTED_CLASSES = {"rubber": simulation.RUBBER, "mining": simulation.MINING}


def run_gate(engines):
    def find_regressions(model, tolerance):
        return check_regression(engines[model], "old", "dice", tolerance).results == "regression"

    yield "Gate, tolerance 0", "false alarm, `equal`", find_regressions("equal", 0).any()
    for name, code in PLANTED_CLASSES.items():
        for model in (f"drops_{name}", f"loses_{name}"):
            yield "Gate", f"power, `{model}`", find_regressions(model, 0.01)[code]


def run_searches(engines, null_engine):
    def search(engine, target):
        baseline = "old" if target == "regression" else None
        table = search_error_slices(engine, target=target, baseline=baseline)
        return table[table.significant]

    yield "precision", "false alarm, no effect", not search(null_engine, "precision").empty
    for model in ("equal", "improved"):
        yield (
            "regression",
            f"false alarm, `{model}`",
            not search(engines[model], "regression").empty,
        )
    for target, prefix in (("precision", "adds"), ("regression", "loses")):
        for name, code in PLANTED_CLASSES.items():
            table = search(engines[f"{prefix}_{name}"], target)
            conditions = table["where"][table.truth == code].tolist()
            yield target, f"power, `{prefix}_{name}`", conditions[:1] == ["cloudy_feb == 1"]


def main():
    options = parse_arguments(__doc__, "gate-only", tiles=40, runs=30)
    counts = Counter()
    for seed in range(options.runs):
        engines = simulation.build_checkpoint_engines(seed, options.tiles)
        outcomes = list(run_gate(engines))
        if not options.gate_only:
            # The other models' shared weakness is a true effect on precision.
            null_engine = simulation.build_engine(simulation.simulate_tiles(seed, options.tiles))
            outcomes += run_searches(engines, null_engine)
        counts.update({(test, case): int(outcome) for test, case, outcome in outcomes})
    print_header("Test", "Case", f"Of {options.runs} runs")
    for (test, case), count in counts.items():
        print_row(test, case, f"{count / options.runs:.1%}")


if __name__ == "__main__":
    main()
