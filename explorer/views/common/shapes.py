"""Converts a drawn shape to clauses with a short text."""

import math
from collections.abc import Sequence

from explorer.core.selection import Clause, PolygonPredicate, RangePredicate
from explorer.views.base import Bounds

_MAX_LASSO_VERTICES = 120


def create_box_clauses(
    names: tuple[str, str], x: Bounds, y: Bounds, resolution: Sequence[float]
) -> list[Clause]:
    """Return a range for each feature in `names`, rounded to at most its `resolution`."""
    lows, highs = (_round_point(corner, resolution) for corner in zip(x, y, strict=True))
    return list(map(RangePredicate, names, lows, highs, strict=True))


def create_lasso_clause(
    names: tuple[str, str], vertices: Sequence[tuple[float, float]], resolution: Sequence[float]
) -> Clause | None:
    """Return the polygon, rounded to at most `resolution`, or None if it has no area."""
    step = math.ceil(len(vertices) / _MAX_LASSO_VERTICES) or 1
    rounded = tuple(dict.fromkeys(_round_point(vertex, resolution) for vertex in vertices[::step]))
    return PolygonPredicate(names, rounded) if len(rounded) >= 3 else None


def _round_point(point: Sequence[float], resolution: Sequence[float]) -> tuple[float, float]:
    x_digits, y_digits = (-math.floor(math.log10(step)) for step in resolution)
    return round(point[0], x_digits), round(point[1], y_digits)
