"""Human-readable labels of selections, for the header's chips and for captions."""

import numpy as np

from explorer.analysis.maps.frame import get_map_frame
from explorer.core.errors import UnavailableError
from explorer.core.feature import Feature
from explorer.core.formatting import format_length, format_truncated_list
from explorer.core.selection import (
    Clause,
    MembershipPredicate,
    PolygonPredicate,
    RangePredicate,
    Selection,
    Value,
    format_number_literal,
)
from explorer.engine.query_engine import QueryEngine

_CLASS_FEATURES = ("truth", "pred")
_CORRECTNESS_LABELS = {"correct": "Correct only", "not correct": "All errors"}


def build_clause_labels(engine: QueryEngine, where: Selection) -> list[tuple[str, Selection]]:
    """Return a (label, selection) pair for each clause of `where`.

    A `truth` clause and a `pred` clause that select one confusion matrix cell form a single pair,
    as do the two ranges of a box on the map.
    """
    class_clauses = where.select_clauses(*_CLASS_FEATURES)
    single_values = {
        clause.names: clause.rows[0][0]
        for clause in class_clauses
        if isinstance(clause, MembershipPredicate) and len(clause.rows) == 1 and not clause.negated
    }
    labels = []
    if len(class_clauses) == 2 and single_values.keys() == {("truth",), ("pred",)}:
        cell_label = _format_cell(engine, single_values["truth",], single_values["pred",])
        labels.append((cell_label, class_clauses))
        where = where.drop_clauses(*_CLASS_FEATURES)
    labels += _label_map_areas(engine, where)
    where = where.filter_clauses(lambda clause: all(clause not in done for _, done in labels))
    return labels + [(_format_clause(engine, clause), Selection((clause,))) for clause in where]


def describe_selection(engine: QueryEngine, where: Selection) -> str:
    """Return the comma-separated labels of the clauses of `where`."""
    return ", ".join(label for label, _ in build_clause_labels(engine, where))


def _label_map_areas(engine: QueryEngine, where: Selection) -> list[tuple[str, Selection]]:
    """Return a label with the width and height of each lasso, and of a box, on the map."""
    if not any(engine.registry.get_feature(name).coordinate for name in where.names):
        return []
    try:
        frame = get_map_frame(engine)
    except UnavailableError:
        return []
    names, areas = frame.feature_names, []
    ranges = {}
    for clause in where.select_clauses(*names):
        if isinstance(clause, PolygonPredicate) and clause.names == names:
            areas.append(("lasso", np.array(clause.vertices), Selection((clause,))))
        elif isinstance(clause, RangePredicate):
            ranges[clause.name] = clause
    if len(ranges) == 2:
        corners = np.array([(ranges[name].low, ranges[name].high) for name in names], float).T
        areas.append(("box", corners, Selection(tuple(ranges.values()))))
    labels = []
    for shape, points, clauses in areas:
        if np.isfinite(points).all():
            scales = frame.compute_metres_per_unit(*points.mean(axis=0))
            lengths, unit = (
                np.ptp(points, axis=0) * (scales or 1),
                "metre" if scales else frame.unit,
            )
            size = " × ".join(format_length(length, unit) for length in lengths)
            labels.append((f"Map {shape}, {size}", clauses))
    return labels


def _format_cell(engine: QueryEngine, truth: Value, pred: Value) -> str:
    return f"{_format_class(engine, truth)} → {_format_class(engine, pred)}"


def _format_class(engine: QueryEngine, value: Value) -> str:
    return engine.legend.label(value if isinstance(value, str) else int(value))


def _format_clause(engine: QueryEngine, clause: Clause) -> str:
    feature, *other_features = (engine.registry.get_feature(name) for name in clause.names)
    if isinstance(clause, PolygonPredicate):
        return f"Lasso on {feature.label} and {other_features[0].label}"
    if isinstance(clause, RangePredicate):
        return _format_range(feature, clause)
    if clause.names == _CLASS_FEATURES and not clause.negated:
        cells = [_format_cell(engine, *row) for row in clause.rows]
        return format_truncated_list(cells, 2) or "No cell"
    if other_features or feature.name == "correct":
        return _CORRECTNESS_LABELS.get(str(clause), str(clause))
    if feature.name in _CLASS_FEATURES:
        values = [_format_class(engine, row[0]) for row in clause.rows]
    else:
        values = [format_feature_value(feature, row[0]) for row in clause.rows]
    negation = "not " if clause.negated else ""
    return f"{feature.label}: {negation}{format_truncated_list(values) or 'nothing'}"


def _format_range(feature: Feature, clause: RangePredicate) -> str:
    low, high = (
        None if bound is None else format_feature_value(feature, bound)
        for bound in (clause.low, clause.high)
    )
    if low is None:
        return f"{feature.label} {'≤' if clause.includes_high else '<'} {high}"
    if high is not None:
        return f"{feature.label} {low} to {high}"
    if clause.low == float("-inf"):
        return f"{feature.label}: any value"
    return f"{feature.label} {'≥' if clause.includes_low else '>'} {low}"


def format_feature_value(feature: Feature, value: Value) -> str:
    """Return the level name of `value`, or the number, shortened to 4 digits if it is long."""
    if isinstance(value, str):
        return value
    level_names = dict(zip(feature.levels or (), feature.level_names or (), strict=False))
    text = format_number_literal(value)
    if len(text) >= 8:
        text = f"{value:.10g}" if feature.wide_integers else f"{value:.4g}"
    return level_names.get(value) or text.replace("-", "−")
