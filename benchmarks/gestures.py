"""Time each gesture's `count` and `density` calls against NumPy with Datashader, and DuckDB.

python benchmarks/gestures.py [--tiles N] [--kind plain|rough] [--folder DIR]

Every selection is new. Times are means, so they include any prefix sums that are built.
"""

from itertools import combinations_with_replacement, product

import numpy as np
from harness import (
    format_milliseconds,
    parse_arguments,
    print_header,
    print_row,
    time_call,
    write_repeated_tiles,
)
from references import (
    SCATTER_SIZE,
    DuckDBAggregateReference,
    DuckDBScanReference,
    Gesture,
    NumpyReference,
    load_pixel_table,
)

import explorer

REPEAT_COUNT = 15
LASSO_REPEAT_COUNT = 5  # The references take seconds per lasso.


def run_gesture(data, gesture):
    """Return the arrays that the app queries for `gesture`, in the references' order."""
    lasso = [f"inside((ndvi, swir1), {gesture.lasso})"] if gesture.lasso else []
    where = " and ".join(gesture.build_clauses() + lasso)
    groupings = [] if gesture.only_scatter else [["truth", "pred"], ["cloudy_dates"], ["tile"]]
    counts = [data.count(by=by, where=where) for by in groupings]
    x, y = gesture.window
    scatter = data.density(
        "ndvi", "swir1", where=where, x_range=x, y_range=y, width=SCATTER_SIZE, height=SCATTER_SIZE
    )
    return [*counts, scatter]


class GestureGenerator:
    """Generates unique gestures, centred on sampled pixels."""

    def __init__(self, table, class_count):
        self.rng = np.random.default_rng(0)
        self.points = np.column_stack([table[name][::997] for name in ("ndvi", "swir1")])
        self.points = self.points[np.isfinite(self.points).all(axis=1)]
        self.cells = self._shuffle_items(product(range(class_count), repeat=2))
        self.brushes = self._shuffle_items(combinations_with_replacement(range(8), 2))

    def _shuffle_items(self, items):
        items = list(items)
        return [items[index] for index in self.rng.permutation(len(items))]

    def generate_box(self):
        centre = self.points[self.rng.integers(len(self.points))].tolist()
        half_widths = (self.rng.uniform(0.5, 1.5, 2) * (0.1, 0.04)).tolist()
        return tuple(
            (round(value - half_width, 4), round(value + half_width, 4))
            for value, half_width in zip(centre, half_widths, strict=True)
        )

    def generate_lasso(self):
        box, angles = np.array(self.generate_box()), np.linspace(0, 2 * np.pi, 24, endpoint=False)
        radii = self.rng.uniform(0.4, 0.6, (24, 1))
        offsets = np.array([np.cos(angles), np.sin(angles)]).T * radii
        return list(map(tuple, (box.mean(axis=1) + offsets * np.ptp(box, axis=1)).tolist()))

    def get_factories(self):
        def choose_item(items):
            return items[self.rng.integers(len(items))]

        return {
            "Cell click": lambda: Gesture(cell=self.cells.pop()),
            "Cloud brush": lambda: Gesture(clouds=self.brushes.pop()),
            "Scatter box": lambda: Gesture(box=self.generate_box()),
            "Lasso": lambda: Gesture(lasso=self.generate_lasso()),
            "Brush and box": lambda: Gesture(
                clouds=choose_item(self.brushes), box=self.generate_box()
            ),
            "Cell, brush and box": lambda: Gesture(
                choose_item(self.cells), choose_item(self.brushes), self.generate_box()
            ),
            "Scatter zoom": lambda: Gesture(window=self.generate_box(), only_scatter=True),
        }


def compare_implementations(implementations, gestures):
    """Return each implementation's mean seconds, after checking that all results are equal."""
    runs = [
        [time_call(implementation, gesture) for gesture in gestures]
        for implementation in implementations
    ]
    for other in runs[1:]:
        for (_, first), (_, second) in zip(runs[0], other, strict=True):
            for expected, actual in zip(first, second, strict=True):
                np.testing.assert_array_equal(np.ravel(expected), np.ravel(actual))
    return [np.mean([seconds for seconds, _ in run]) for run in runs]


def main():
    options = parse_arguments(__doc__, kind="plain")
    tiles = write_repeated_tiles(options.directory, options.tiles, options.kind)
    data, table = explorer.open_dataset(tiles), load_pixel_table(tiles)
    print(f"{len(table['truth']):,} pixels, {len(data.classes)} classes")
    print(f"Indexing or reopening: {time_call(data.index, ['ndvi', 'swir1'])[0]:.1f} s")
    numpy_reference, duckdb_scan = NumpyReference(table), DuckDBScanReference(table)
    implementations = [lambda gesture: run_gesture(data, gesture), numpy_reference, duckdb_scan]
    generator = GestureGenerator(table, numpy_reference.class_count)
    warm_up = compare_implementations(implementations, [Gesture(lasso=generator.generate_lasso())])
    print(f"Warm-up, loading compiled code: ours {warm_up[0]:.1f} s, Datashader {warm_up[1]:.1f} s")
    print_header("Gesture", "Ours, ms", "NumPy + Datashader", "Ratio", "DuckDB scan", "Ratio")
    ratios = []
    for name, create_gesture in generator.get_factories().items():
        repeats = LASSO_REPEAT_COUNT if name == "Lasso" else REPEAT_COUNT
        product_seconds, *reference_times = compare_implementations(
            implementations, [create_gesture() for _ in range(repeats)]
        )
        print_row(
            name,
            format_milliseconds(product_seconds),
            *(
                cell
                for reference_seconds in reference_times
                for cell in (
                    format_milliseconds(reference_seconds),
                    f"{reference_seconds / product_seconds:.0f}×",
                )
            ),
        )
        ratios.append(reference_times[0] / product_seconds)
    print(f"\nGeometric mean of the first three: {np.prod(ratios[:3]) ** (1 / 3):.0f}×")

    build_seconds, duckdb_aggregate = time_call(DuckDBAggregateReference, duckdb_scan)
    reopened = explorer.open_dataset(tiles)
    steps = [Gesture(clouds=span) for span in combinations_with_replacement(range(8), 2)]
    initial_seconds = [time_call(run_gesture, reopened, step)[0] for step in steps[:2]]
    product_seconds, reference_seconds = compare_implementations(
        [lambda gesture: run_gesture(reopened, gesture), duckdb_aggregate], steps[2:]
    )
    print(
        f"Brush step: {format_milliseconds(product_seconds)} ms, DuckDB on "
        f"pre-aggregates {format_milliseconds(reference_seconds)} ms: "
        f"{reference_seconds / product_seconds:.1f}×"
    )
    print(
        f"Building them: ours {format_milliseconds(initial_seconds[1])} ms, "
        f"at the second step; DuckDB {format_milliseconds(build_seconds)} ms"
    )


if __name__ == "__main__":
    main()
