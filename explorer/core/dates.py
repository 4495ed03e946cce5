"""Display forms of the date names that are suffixes of feature names."""

import re

_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_MONTH_BY_NAME = {month[:3].lower(): month for month in _MONTHS}


def format_date_label(name: str) -> str:
    """Format `apr` as "April", `t3` as "date 3" and `2017_04_11` as "2017-04-11"."""
    if re.fullmatch(r"t\d+", name):
        return f"date {name[1:]}"
    return _MONTH_BY_NAME.get(name, name.replace("_", "-"))


def format_date_tick(name: str) -> str:
    """Return the short form, for an axis."""
    if name in _MONTH_BY_NAME:
        return name.capitalize()
    return format_date_label(name).removeprefix("date ")
