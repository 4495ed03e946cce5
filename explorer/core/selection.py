"""Selections: immutable, hashable conjunctions of predicates, with a canonical text form."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

Value = int | float | str


class CategoryName(str):
    """The name of a category, with the level that stores it in one model.

    It compares and prints as the name, so that a resolved selection is valid in every model.
    """

    level: float

    @classmethod
    def from_level(cls, name: str, level: float) -> CategoryName:
        category = cls(name)
        category.level = level
        return category

    def __float__(self) -> float:
        return float(self.level)


def format_number_literal(value: float) -> str:
    """Return the shortest text that parses to exactly `value`: 2, 0.25 or 3/7."""
    if math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    if value == int(value) and abs(value) < 1e15:
        return str(int(value))
    decimal = repr(float(value))
    if len(decimal) > 12:
        fraction = Fraction(value).limit_denominator(1000)
        if fraction.numerator / fraction.denominator == value:
            return str(fraction)
    return decimal


def _format_value(value: Value) -> str:
    return repr(str(value)) if isinstance(value, str) else format_number_literal(value)


def _format_tuple(parts: Iterable[str]) -> str:
    items = list(parts)
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


@dataclass(frozen=True)
class RangePredicate:
    """`low <= name < high` by default; a bound of None is unbounded."""

    name: str
    low: float | None = None
    high: float | None = None
    includes_low: bool = True
    includes_high: bool = False

    def __post_init__(self) -> None:
        # Normalize the flags of unbounded sides, so that equivalent predicates compare equal.
        if self.low is None:
            object.__setattr__(self, "includes_low", True)
        if self.high is None:
            object.__setattr__(self, "includes_high", False)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def __str__(self) -> str:
        low = format_number_literal(-math.inf if self.low is None else self.low)
        if self.high is None:
            return f"{self.name} {'>=' if self.includes_low else '>'} {low}"
        high = format_number_literal(self.high)
        text = f"{self.name} {'<=' if self.includes_high else '<'} {high}"
        return text if self.low is None else f"{low} {'<=' if self.includes_low else '<'} {text}"


@dataclass(frozen=True)
class MembershipPredicate:
    """The tuple of the features `names` equals one of `rows` (or none of them, if `negated`)."""

    names: tuple[str, ...]
    rows: tuple[tuple[Value, ...], ...]
    negated: bool = False

    @classmethod
    def from_values(cls, name: str, *values: Value, negated: bool = False) -> MembershipPredicate:
        return cls((name,), tuple((value,) for value in values), negated)

    def __str__(self) -> str:
        if self.names == ("correct",) and self.rows in (((0,),), ((1,),)):
            return "correct" if bool(self.rows[0][0]) != self.negated else "not correct"
        if len(self.names) > 1:
            left_operand = _format_tuple(self.names)
            literals = [_format_tuple(map(_format_value, row)) for row in self.rows]
        else:
            left_operand, literals = self.names[0], [_format_value(row[0]) for row in self.rows]
            if len(literals) == 1:
                return f"{left_operand} {'!=' if self.negated else '=='} {literals[0]}"
        return f"{left_operand} {'not in' if self.negated else 'in'} {_format_tuple(literals)}"


@dataclass(frozen=True)
class PolygonPredicate:
    """The point of the two features `names` is inside a polygon, by the even-odd rule."""

    names: tuple[str, ...]
    vertices: tuple[tuple[float, float], ...]

    def __str__(self) -> str:
        points = ", ".join(
            _format_tuple(map(format_number_literal, vertex)) for vertex in self.vertices
        )
        return f"inside({_format_tuple(self.names)}, [{points}])"


Clause = RangePredicate | MembershipPredicate | PolygonPredicate


@dataclass(frozen=True)
class Selection:
    """A conjunction of clauses. Every ``where`` parameter accepts one in place of text.

    ``str(selection)`` is its text form, and ``a & b`` selects the pixels that match both.

    Parameters
    ----------
    clauses : tuple of RangePredicate, MembershipPredicate or PolygonPredicate
        If empty, every evaluated pixel is selected.

    Examples
    --------
    >>> selection = Selection((RangePredicate("ndvi", 0.2, 0.6),))
    >>> print(selection & MembershipPredicate.from_values("truth", 2))
    0.2 <= ndvi < 0.6 and truth == 2
    """

    clauses: tuple[Clause, ...] = ()

    def __str__(self) -> str:
        return " and ".join(map(str, self.clauses))

    def __iter__(self) -> Iterator[Clause]:
        return iter(self.clauses)

    def __len__(self) -> int:
        return len(self.clauses)

    def __and__(self, other: Selection | Clause) -> Selection:
        added = other.clauses if isinstance(other, Selection) else (other,)
        return Selection(tuple(dict.fromkeys(self.clauses + added)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for clause in self for name in clause.names))

    def filter_clauses(self, predicate: Callable[[Clause], bool]) -> Selection:
        return Selection(tuple(filter(predicate, self.clauses)))

    def select_clauses(self, *names: str) -> Selection:
        """Return the clauses that refer only to the features `names`."""
        return self.filter_clauses(lambda clause: set(clause.names) <= set(names))

    def drop_clauses(self, *names: str) -> Selection:
        """Return the clauses that `select_clauses` omits."""
        return self.filter_clauses(lambda clause: not set(clause.names) <= set(names))

    def replace_clauses(self, names: Iterable[str], *clauses: Clause) -> Selection:
        """Replace the clauses that refer only to the features `names` by `clauses`."""
        return self.drop_clauses(*names) & Selection(clauses)


SelectionLike = str | Selection | Clause | None
