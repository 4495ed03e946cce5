"""Parsing and formatting of selections."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorer.core.errors import SelectionError
from explorer.core.parsing import parse_selection
from explorer.core.selection import MembershipPredicate, PolygonPredicate, RangePredicate, Selection

names = st.sampled_from(["ndvi", "red", "cloud_fraction"])
numbers = st.floats(allow_nan=False) | st.integers(-300, 300)
coordinates = st.floats(-1e6, 1e6)
clauses = st.one_of(
    st.builds(RangePredicate, names, numbers, st.none() | numbers, st.booleans(), st.booleans()),
    st.builds(RangePredicate, names, st.none(), numbers, st.just(True), st.booleans()),
    st.builds(
        MembershipPredicate,
        st.tuples(names),
        st.lists(st.tuples(numbers | st.text()), max_size=3).map(tuple),
        st.booleans(),
    ),
    st.builds(
        PolygonPredicate,
        st.tuples(names, names),
        st.lists(st.tuples(coordinates, coordinates), min_size=3, max_size=5).map(tuple),
    ),
)


@given(st.lists(clauses, max_size=4, unique=True))
def test_text_form_round_trips(clause_list):
    selection = Selection(tuple(clause_list))
    assert parse_selection(str(selection)) == selection


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("truth==2 and pred in [0,1]", "truth == 2 and pred in (0, 1)"),
        ("(truth, pred) in ((2, 1), (3, 0))", "(truth, pred) in ((2, 1), (3, 0))"),
        ("truth != pred", "not correct"),
        ("0.6 > ndvi >= 0.2", "0.2 <= ndvi < 0.6"),
        ("0.5 <= cloud_fraction", "cloud_fraction >= 0.5"),
        ("cloud_fraction >= 3 / 7", "cloud_fraction >= 3/7"),
        ("not ndvi < -0.1", "ndvi >= -0.1"),
        (" cloudy_jan\nand not cloudy_feb ", "cloudy_jan == 1 and cloudy_feb == 0"),
    ],
)
def test_text_is_formatted_canonically(text, expected):
    assert str(parse_selection(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("truth == 1 or pred == 1", "joined by 'and'"),
        ("truth = 1", "Cannot read"),
        ("truth == Mining", "in quotes"),
        ("ndvi > 1 / 0", "number is expected"),
        ("print('hello')", "Cannot select"),
        ("inside((a, b), [(0, 0), (1, 1)])", "For example"),
        ("1 < ndvi > 0", "Cannot select"),
        ("x" * 200_000, "limited to"),
        ("(" * 5000 + "a" + ")" * 5000, "Cannot read"),
        ("a > " + "-" * 50_000 + "1", "Cannot read"),
        ("a > " + "9" * 400, "Cannot read"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_text_raises_with_the_cause(text, message):
    with pytest.raises(SelectionError, match=message):
        parse_selection(text)


TOKENS = [
    "truth", "pred", "ndvi", "correct", "tile", "inside", "and", "or", "not", "in",
    "(", ")", "(", ")", "[", "]", ",", "==", "!=", "<", ">=", "-", "/",
    "0", "1", "0.5", "1e999", "'a'", "None",
]  # fmt: skip


@given(st.text(max_size=30) | st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join))
@settings(max_examples=1500)
def test_arbitrary_text_round_trips_or_raises_selection_error(text):
    try:
        selection = parse_selection(text)
    except SelectionError as error:
        assert str(error).startswith(("Cannot read the selection", "Cannot select by"))
    else:
        assert str(parse_selection(str(selection))) == str(selection)
