"""Reference implementations for `gestures.py`, in NumPy with Datashader and in DuckDB.

Each maps a `Gesture` to the confusion matrix, the counts by cloudy dates and by tile, and the
scatter's density.
"""

import warnings
from dataclasses import dataclass, field

import datashader
import duckdb
import numpy as np
import pandas as pd
from matplotlib.path import Path as Polygon

SCATTER_SIZE = 400
FULL_WINDOW = ((-0.4, 1.0), (0.0, 0.5))


@dataclass
class Gesture:
    """A selection (`cell`, `clouds`, `box`, `lasso`) and the scatter's visible `window`."""

    cell: tuple | None = None
    clouds: tuple | None = None
    box: tuple | None = None
    lasso: list = field(default_factory=list)
    window: tuple = FULL_WINDOW
    only_scatter: bool = False

    def build_clauses(self, format_number=str):
        """Return clauses that are valid both as a selection and as SQL."""
        clauses = [f"truth == {self.cell[0]}", f"pred == {self.cell[1]}"] if self.cell else []
        if self.clouds:
            clauses += [f"cloudy_dates >= {self.clouds[0]}", f"cloudy_dates <= {self.clouds[1]}"]
        for name, (low, high) in zip(("ndvi", "swir1"), self.box or (), strict=False):
            clauses += [f"{name} >= {format_number(low)}", f"{name} < {format_number(high)}"]
        return clauses


def load_pixel_table(tiles):
    """Return all labelled pixels as compact columns. Hard links to one file are read once."""
    columns_by_inode, parts = {}, []
    for path in sorted(tiles.glob("*.npz")):
        if (inode := path.stat().st_ino) not in columns_by_inode:
            columns_by_inode[inode] = _read_columns(path)
        parts.append(columns_by_inode[inode])
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    row_counts = [len(part["truth"]) for part in parts]
    table["tile"] = np.arange(len(parts), dtype=np.int16).repeat(row_counts)
    return table


def _read_columns(path):
    with np.load(path) as tile, warnings.catch_warnings(action="ignore"):
        valid, cloudy = tile["gt"] >= 0, tile["clarity"] == 1
        clear = np.where(cloudy, np.nan, tile["spectral"][2:5].astype(np.float64))
        red, nir, swir1 = np.nanmean(clear, axis=1).astype(np.float32)
        columns = {"truth": tile["gt"], "pred": tile["pred"], "cloudy_dates": cloudy.sum(axis=0)}
        columns = {name: values.astype(np.uint8) for name, values in columns.items()}
        columns |= {"ndvi": (nir - red) / (nir + red), "swir1": swir1}
    return {name: values[valid] for name, values in columns.items()}


class ReferenceImplementation:
    def __init__(self, table):
        self.class_count = int(table["truth"].max()) + 1
        tile_count = int(table["tile"].max()) + 1
        self.lengths = (self.class_count**2, 8, tile_count, SCATTER_SIZE * SCATTER_SIZE)


class NumpyReference(ReferenceImplementation):
    """NumPy masks, `bincount` and Datashader."""

    def __init__(self, table):
        super().__init__(table)
        self.table = table

    def __call__(self, gesture):
        table = self.table
        rows = slice(None) if gesture.only_scatter else self._select_rows(gesture)
        points = pd.DataFrame({name: table[name][rows] for name in ("ndvi", "swir1")}, copy=False)
        scatter = datashader.Canvas(SCATTER_SIZE, SCATTER_SIZE, *gesture.window).points(
            points, "ndvi", "swir1"
        )
        if gesture.only_scatter:
            return [scatter.values]
        pairs = table["truth"][rows] * np.uint8(self.class_count) + table["pred"][rows]
        keys = pairs, table["cloudy_dates"][rows], table["tile"][rows]
        counts = [
            np.bincount(key, minlength=length)
            for key, length in zip(keys, self.lengths[:3], strict=True)
        ]
        return [*counts, scatter.values]

    def _select_rows(self, gesture):
        table, masks = self.table, []
        if gesture.cell:
            masks += [table["truth"] == gesture.cell[0], table["pred"] == gesture.cell[1]]
        if gesture.clouds:
            dates = table["cloudy_dates"]
            masks += [dates >= gesture.clouds[0], dates <= gesture.clouds[1]]
        bounds = np.array(gesture.lasso).T if gesture.lasso else gesture.box or ()
        for name, ends in zip(("ndvi", "swir1"), bounds, strict=False):
            masks += [table[name] >= float(min(ends)), table[name] < float(max(ends))]
        for mask in masks[1:]:
            masks[0] &= mask
        rows = np.flatnonzero(masks[0])
        if gesture.lasso:
            points = np.column_stack([table["ndvi"][rows], table["swir1"][rows]])
            rows = rows[Polygon(gesture.lasso).contains_points(points)]
        return rows


class DuckDBScanReference(ReferenceImplementation):
    """DuckDB over one table in memory."""

    def __init__(self, table):
        super().__init__(table)
        self.database = duckdb.connect()
        self.database.execute("SET enable_progress_bar = false")
        self.database.register("frame", pd.DataFrame(table, copy=False))
        self.database.execute("CREATE TABLE pixels AS SELECT * FROM frame")

    def build_group_keys(self, gesture):
        """Return ((SQL group key, SQL row conditions), bin count) for each view."""
        bin_expressions, conditions = [], []
        for name, (low, high) in zip(("ndvi", "swir1"), gesture.window, strict=True):
            scale = SCATTER_SIZE / (high - low)
            scaled = f"{name}::DOUBLE * {scale:.17e} + {-low * scale:.17e}"
            bin_expressions.append(f"least(trunc({scaled})::INT, {SCATTER_SIZE - 1})")
            conditions.append(f"{name}::DOUBLE BETWEEN {low:.17e} AND {high:.17e}")
        keys = [f"truth::INT * {self.class_count} + pred", "cloudy_dates", "tile"]
        scatter = (f"{bin_expressions[1]} * {SCATTER_SIZE} + {bin_expressions[0]}", conditions)
        return list(zip([*((key, []) for key in keys), scatter], self.lengths, strict=True))

    def fetch_dense_counts(self, query, length):
        key, count = self.database.execute(query).fetchnumpy().values()
        return np.bincount(key, count, length)

    def __call__(self, gesture):
        clauses, source = gesture.build_clauses(lambda value: f"{value}::FLOAT"), "pixels"
        if gesture.lasso:  # Evaluate the polygon once, not once per view.
            self.database.execute(
                "CREATE OR REPLACE TEMP TABLE selected AS SELECT * FROM pixels WHERE "
                + " AND ".join([*clauses, _build_polygon_sql(gesture.lasso)])
            )
            clauses, source = [], "selected"
        return [
            self.fetch_dense_counts(
                f"SELECT {key}, count(*) FROM {source} "
                f"WHERE {' AND '.join(['true', *clauses, *conditions])} GROUP BY 1",
                length,
            )
            for (key, conditions), length in self.build_group_keys(gesture)[
                3 * gesture.only_scatter :
            ]
        ]


def _build_polygon_sql(vertices):
    xs, ys = np.array(vertices).T
    crossings = [
        f"(({y0:.17e} > swir1) != ({y1:.17e} > swir1) AND "
        f"ndvi < {(x1 - x0) / (y1 - y0):.17e} * (swir1 - {y0:.17e}) + {x0:.17e})::INT"
        for (x0, y0), (x1, y1) in zip([vertices[-1], *vertices], vertices, strict=False)
    ]
    box = f"ndvi BETWEEN {xs.min()} AND {xs.max()} AND swir1 BETWEEN {ys.min()} AND {ys.max()}"
    return f"CASE WHEN {box} THEN ({' + '.join(crossings)}) % 2 == 1 ELSE false END"


class DuckDBAggregateReference:
    """DuckDB over one small table for each view, grouped by the brushed column, as in Mosaic."""

    def __init__(self, scan):
        self.scan = scan
        for view, ((key, conditions), _) in enumerate(scan.build_group_keys(Gesture())):
            scan.database.execute(
                f"CREATE OR REPLACE TABLE view{view} AS SELECT cloudy_dates, {key} AS bin, "
                f"count(*) AS n FROM pixels WHERE {' AND '.join(['true', *conditions])} "
                "GROUP BY 1, 2"
            )

    def __call__(self, gesture):
        brush = " AND ".join(gesture.build_clauses())
        query = "SELECT bin, sum(n)::BIGINT FROM view{} WHERE {} GROUP BY 1"
        return [
            self.scan.fetch_dense_counts(query.format(view, brush), length)
            for view, length in enumerate(self.scan.lengths)
        ]
