"""Parser for the text form of a selection. The text is never evaluated."""

import ast
import math
import warnings
from dataclasses import replace
from functools import lru_cache

from explorer.core.errors import SelectionError
from explorer.core.limits import MAX_LASSO_VERTICES, MAX_SELECTION_CHARACTERS
from explorer.core.selection import (
    Clause,
    MembershipPredicate,
    PolygonPredicate,
    RangePredicate,
    Selection,
    SelectionLike,
    Value,
)

_EXAMPLE = "For example: truth == 2 and 0.2 <= ndvi < 0.6"
_COLLECTION_NODES = (ast.Tuple, ast.List, ast.Set)
_REFLECTED_OPERATORS: dict[type, type] = {
    ast.Lt: ast.Gt,
    ast.LtE: ast.GtE,
    ast.Gt: ast.Lt,
    ast.GtE: ast.LtE,
}


def as_selection(where: SelectionLike) -> Selection:
    """Convert text, a clause or None to a `Selection`."""
    if where is None or isinstance(where, str):
        return parse_selection(where or "")
    if isinstance(where, Selection):
        return where
    if isinstance(where, Clause):
        return Selection((where,))
    raise SelectionError(
        f"Invalid selection: expected str or Selection, got {type(where).__name__}. {_EXAMPLE}"
    )


@lru_cache(maxsize=64)
def parse_selection(text: str) -> Selection:
    """Parse `text`. Its names are validated later, by `QueryEngine.resolve_selection`."""
    if len(text) > MAX_SELECTION_CHARACTERS:
        raise SelectionError(f"A selection is limited to {MAX_SELECTION_CHARACTERS:,} characters.")
    if not text.strip():
        return Selection()
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            tree = ast.parse(" ".join(text.strip().split("\n")).replace("\r", " "), mode="eval")
        return Selection(tuple(dict.fromkeys(_parse_clauses(tree.body))))
    except SelectionError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError) as error:
        cause = (
            error.msg if isinstance(error, SyntaxError) else "it is too large or too deeply nested"
        )
        first_sentence = cause.split(". ")[0]
        raise SelectionError(
            f"Cannot read the selection {_truncate_text(text)!r}: {first_sentence}. {_EXAMPLE}"
        ) from None


def _truncate_text(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def _create_syntax_error(node: ast.AST, hint: str = _EXAMPLE) -> SelectionError:
    return SelectionError(f"Cannot select by {_truncate_text(ast.unparse(node))!r}. {hint}")


def _parse_clauses(node: ast.expr) -> list[Clause]:
    match node:
        case ast.BoolOp(op=ast.And()):
            return [clause for part in node.values for clause in _parse_clauses(part)]
        case ast.BoolOp():
            raise _create_syntax_error(
                node, "Clauses are joined by 'and'; for a choice write pred in (0, 1)."
            )
        case ast.Name():
            return [MembershipPredicate.from_values(node.id, 1)]
        case ast.UnaryOp(op=ast.Not(), operand=ast.Name(id=name)):
            return [MembershipPredicate.from_values(name, 0)]
        case ast.UnaryOp(op=ast.Not()):
            return [_negate_clause(node, _parse_clauses(node.operand))]
        case ast.Compare(left=first, ops=[_, _], comparators=[ast.Name() as name, last]):
            return [_parse_chained_comparison(node, first, name, last)]
        case ast.Compare(ops=[operator], comparators=[right]):
            return [_parse_comparison(node, node.left, type(operator), right)]
        case ast.Call(func=ast.Name(id="inside"), args=[names, vertices], keywords=[]):
            return [_parse_polygon(node, names, vertices)]
    raise _create_syntax_error(node)


def _negate_clause(node: ast.expr, clauses: list[Clause]) -> Clause:
    match clauses:
        case [MembershipPredicate() as membership]:
            return replace(membership, negated=not membership.negated)
        case [RangePredicate(low=None) as upper]:
            return RangePredicate(upper.name, low=upper.high, includes_low=not upper.includes_high)
        case [RangePredicate(high=None) as lower]:
            return RangePredicate(lower.name, high=lower.low, includes_high=not lower.includes_low)
    raise _create_syntax_error(node, "'not' applies to one simple comparison.")


def _parse_chained_comparison(
    node: ast.Compare, first: ast.expr, name: ast.Name, last: ast.expr
) -> RangePredicate:
    left = _parse_comparison(node, first, type(node.ops[0]), name)
    right = _parse_comparison(node, name, type(node.ops[1]), last)
    if not (isinstance(left, RangePredicate) and isinstance(right, RangePredicate)):
        raise _create_syntax_error(node)
    if (left.low is None) == (right.low is None):
        raise _create_syntax_error(node)
    lower, upper = (left, right) if left.high is None else (right, left)
    return replace(lower, high=upper.high, includes_high=upper.includes_high)


def _parse_comparison(node: ast.expr, left: ast.expr, operator: type, right: ast.expr) -> Clause:
    negated = operator in (ast.NotEq, ast.NotIn)
    if operator in (ast.In, ast.NotIn):
        options = right.elts if isinstance(right, _COLLECTION_NODES) else [right]
        return _parse_membership(node, left, options, negated)
    if isinstance(right, ast.Name) and not isinstance(left, ast.Name):
        left, right, operator = right, left, _REFLECTED_OPERATORS.get(operator, operator)
    if operator in (ast.Eq, ast.NotEq):
        if {ast.unparse(left), ast.unparse(right)} == {"truth", "pred"}:
            return MembershipPredicate.from_values("correct", int(not negated))
        return _parse_membership(node, left, [right], negated)
    if operator not in _REFLECTED_OPERATORS or not isinstance(left, ast.Name):
        raise _create_syntax_error(node)
    if operator in (ast.Gt, ast.GtE):
        return RangePredicate(left.id, low=_parse_number(right), includes_low=operator is ast.GtE)
    return RangePredicate(left.id, high=_parse_number(right), includes_high=operator is ast.LtE)


def _parse_membership(
    node: ast.expr, operand: ast.expr, options: list[ast.expr], negated: bool
) -> MembershipPredicate:
    if isinstance(operand, ast.Name):
        return MembershipPredicate.from_values(
            operand.id, *map(_parse_value, options), negated=negated
        )
    names = _parse_names(operand)
    rows = tuple(tuple(map(_parse_value, _get_elements(option))) for option in options)
    if not names or any(len(row) != len(names) for row in rows):
        raise _create_syntax_error(node, "For example: (truth, pred) in ((2, 1), (3, 0))")
    return MembershipPredicate(names, rows, negated)


def _parse_polygon(node: ast.expr, operand: ast.expr, polygon: ast.expr) -> PolygonPredicate:
    names = _parse_names(operand)
    points = [
        [_parse_number(part) for part in _get_elements(vertex)] for vertex in _get_elements(polygon)
    ]
    if len(points) > MAX_LASSO_VERTICES:
        raise SelectionError(f"A polygon is limited to {MAX_LASSO_VERTICES:,} vertices.")
    is_valid = all(len(point) == 2 and max(map(abs, point)) < 1e38 for point in points)
    if len(names) != 2 or len(points) < 3 or not is_valid:
        raise _create_syntax_error(
            node, "For example: inside((ndvi, swir1), [(0, 0), (1, 0), (1, 1)])"
        )
    return PolygonPredicate(names, tuple((float(x), float(y)) for x, y in points))


def _get_elements(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, _COLLECTION_NODES):
        raise _create_syntax_error(node)
    return node.elts


def _parse_names(node: ast.expr) -> tuple[str, ...]:
    items = _get_elements(node)
    if not all(isinstance(item, ast.Name) for item in items):
        raise _create_syntax_error(node)
    return tuple(map(ast.unparse, items))


def _parse_value(node: ast.expr) -> Value:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.Name):
        raise _create_syntax_error(
            node, f"Compare with a number, or put a name in quotes: {node.id!r}"
        )
    return _parse_number(node)


def _parse_number(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() as integer):
            return int(integer) if abs(integer) < 2**53 else float(integer)
        case ast.Constant(value=float() as decimal):
            return decimal
        case ast.UnaryOp(op=ast.USub()):
            return -_parse_number(node.operand)
        case ast.UnaryOp(op=ast.UAdd()):
            return _parse_number(node.operand)
        case ast.BinOp(op=ast.Div()):
            numerator, denominator = _parse_number(node.left), _parse_number(node.right)
            if denominator and not math.isnan(numerator / denominator):
                return numerator / denominator
    raise _create_syntax_error(node, "A number is expected there.")
