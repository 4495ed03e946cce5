"""Validates the names in a selection, and replaces class and level names by their values."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import replace

from explorer.core.errors import SelectionError, format_unknown_name
from explorer.core.feature import Feature
from explorer.core.legend import UNPREDICTED, Legend
from explorer.core.selection import (
    Clause,
    MembershipPredicate,
    RangePredicate,
    Value,
    format_number_literal,
)
from explorer.engine.plan import PAIR_NAMES


def resolve_clause(
    clause: Clause,
    get_feature: Callable[[str], Feature],
    legend: Legend,
    tiles: Collection[str],
    table_columns: Collection[str],
) -> Clause:
    """Return `clause` with names replaced by values, or raise `SelectionError`."""
    features = [get_feature(name) for name in clause.names]
    if set(clause.names) <= set(table_columns) and _has_only_text_names(features[0]):
        # Saved selections and links select a table's text column by the indices of its values.
        if not isinstance(clause, MembershipPredicate):
            return clause
        levels = features[0].levels or ()
        names: dict[Value, Value] = dict(zip(levels, features[0].categories, strict=True))
        named_rows = tuple((names.get(first, first), *rest) for first, *rest in clause.rows)
        clause = replace(clause, rows=named_rows)
    if not isinstance(clause, MembershipPredicate):
        if "tile" in clause.names:
            raise SelectionError("Select tiles by name: tile == 'a', or tile in ('a', 'b').")
        for feature in features:
            # An unbounded range selects every pixel that has a value, so it needs no order.
            is_unbounded = clause == RangePredicate(feature.name, low=-math.inf)
            if feature.category_type == "text" and not is_unbounded:
                raise SelectionError(
                    f"'{feature.name}' is a category, which has no order. Select it by name: "
                    f"{MembershipPredicate.from_values(feature.name, *feature.categories[:1])}."
                )
        return clause
    if len(features) > 1 and not set(clause.names) <= set(PAIR_NAMES):
        raise SelectionError(
            f"A tuple may contain only truth, pred and correct, got {', '.join(clause.names)}. "
            "Use a separate clause for each other feature."
        )
    rows = (
        tuple(
            _resolve_value(feature, value, legend, tiles)
            for feature, value in zip(features, row, strict=True)
        )
        for row in clause.rows
    )
    return replace(clause, rows=tuple(dict.fromkeys(rows)))


def _has_only_text_names(feature: Feature) -> bool:
    """Return whether `feature` is a category none of whose names could be written as a number."""
    is_numeric = any(re.fullmatch(r"[-+\d.,]+", name) for name in feature.level_names or ())
    return feature.category_type == "text" and not is_numeric


def _resolve_category(feature: Feature, value: Value) -> Value:
    """Return the literal of the category with the name or the stored code `value`."""
    names, levels = feature.level_names or (), feature.levels or ()
    if feature.category_type == "codes" and not isinstance(value, str):
        return feature.categories[levels.index(value)] if value in levels else value
    text = value if isinstance(value, str) else format_number_literal(value)
    normalized = [unicodedata.normalize("NFC", name) for name in names]
    if (text := unicodedata.normalize("NFC", text)) not in normalized:
        raise SelectionError(format_unknown_name(f"value of {feature.name}", value, names))
    return feature.categories[normalized.index(text)]


def _resolve_value(feature: Feature, value: Value, legend: Legend, tiles: Collection[str]) -> Value:
    if feature.name == "tile":
        if str(value) not in tiles:
            raise SelectionError(format_unknown_name("tile", value, tiles))
        return str(value)
    if feature.name == "pred" and value == UNPREDICTED and value not in legend.names:
        return value
    if feature.name in ("truth", "pred"):
        return legend.get_code(value)
    if feature.categories:
        return _resolve_category(feature, value)
    if isinstance(value, str):
        levels_by_name = dict(zip(feature.level_names or (), feature.levels or (), strict=False))
        if not levels_by_name:
            raise SelectionError(
                f"Invalid value for '{feature.name}': expected a number, got {value!r}."
            )
        if value not in levels_by_name:
            value = unicodedata.normalize("NFC", value)  # as the names of classes are
        if value not in levels_by_name:
            raise SelectionError(
                format_unknown_name(f"value of {feature.name}", value, levels_by_name)
            )
        return levels_by_name[value]
    if feature.name == "correct" and value not in (0, 1):
        raise SelectionError(
            f"Invalid value {value!r} for 'correct'. Write 'correct' or 'not correct'."
        )
    return value
