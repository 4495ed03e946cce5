"""Clauses on numeric features as closed intervals, the form that is evaluated.

Bounds are rounded to the feature's dtype like the values, so `ndvi == 0.2` matches a stored
float32 0.2, and 3/7 is the same number in either precision. NaN lies in no interval.
"""

import numpy as np

from explorer.core.selection import MembershipPredicate, RangePredicate

INFINITY = np.float32(np.inf)


def as_floats(values: object, dtype: type = np.float32) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(dtype)


def get_previous_float(values: np.ndarray) -> np.ndarray:
    """Return the preceding value in the dtype of `values`, or NaN for minus infinity."""
    with np.errstate(over="ignore"):
        return np.where(values == -INFINITY, np.float32(np.nan), np.nextafter(values, -INFINITY))


def get_next_float(values: np.ndarray) -> np.ndarray:
    return -get_previous_float(-values)


def to_intervals(clause: RangePredicate | MembershipPredicate, dtype: type) -> np.ndarray:
    """Return the values that satisfy `clause` as (n, 2) disjoint, ascending intervals."""
    if isinstance(clause, RangePredicate):
        lows = as_floats([-np.inf if clause.low is None else clause.low], dtype)
        highs = as_floats([np.inf if clause.high is None else clause.high], dtype)
        if not clause.includes_low:
            lows = get_next_float(lows)
        if clause.high is not None and not clause.includes_high:
            highs = get_previous_float(highs)
    else:
        lows = highs = np.unique(as_floats([float(row[0]) for row in clause.rows], dtype))
        if clause.negated:
            lows, highs = (
                np.append(-INFINITY, get_next_float(lows)),
                np.append(get_previous_float(highs), INFINITY),
            )
    return np.column_stack([lows, highs])[lows <= highs]


def is_within_intervals(intervals: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Return whether each range [low, high] is contained in one of `intervals`."""
    return np.asarray(((intervals[:, :1] <= lows) & (highs <= intervals[:, 1:])).any(axis=0))


def intersects_intervals(intervals: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Return whether each range [low, high] intersects any of `intervals`."""
    return is_within_intervals(intervals, highs, lows)
