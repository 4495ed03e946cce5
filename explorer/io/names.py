"""Names of bands, dates and layers, as identifiers that a selection can contain."""

import datetime
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from explorer.core.dates import format_date_label

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_BY_WORD = {
    word: month for month in _MONTHS for word in (month, format_date_label(month).lower())
} | {"sept": "sep"}
_YEAR, _MONTH, _DAY = r"(?<!\d)((?:19|20)\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_WORD = rf"(?<![a-z])({'|'.join(_MONTH_BY_WORD)})(?![a-z])"
_CALENDAR_DAY = re.compile(rf"{_YEAR}([-_.]?){_MONTH}\2{_DAY}(?:\d{{6}})?(?!\d)")
# As in HLS (2020061T102021) and MODIS (A2020061, doy2020061). Seven bare digits may be an id.
_DAY_OF_YEAR = re.compile(
    rf"(?:(?<![a-z])(?:a|doy)|(?=\d{{7}}t(?![a-z]))){_YEAR}([0-3]\d\d)(?!\d)(?:t\d*)?", re.I
)
_YEAR_MONTH = re.compile(rf"{_YEAR}[-_]{_MONTH}(?!\d)")
_NAMED_MONTH = re.compile(
    rf"{_WORD}[-_. ]?{_YEAR}(?!\d)|{_YEAR}[-_. ]?{_WORD}(?![-_. ]?(?:19|20)\d\d)", re.I
)
MISSING_TEXTS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null"}
MISSING_TEXTS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}  # formula errors
STRATUM_FIELDS = ("stratum", "strata", "stratum_id")


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())


def fold_name(name: str) -> str:
    """Return a key without letter case, Unicode form, spaces, underscores or a final period."""
    return re.sub(r"[\s_\0]|\.$", "", unicodedata.normalize("NFKC", name)).casefold()


def to_identifier(text: str, prefix: str) -> str:
    """Convert "Red edge" to `red_edge`. `prefix` is added to a name that Python would reject."""
    name = "_".join(split_words(text))
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    return re.sub(r"[^a-z0-9_]", "_", f"{prefix}_{name}")


def to_date_name(text: str) -> str:
    """Convert "April" to `apr`, and "2017-04-11" to `2017_04_11`."""
    name = to_identifier(f"d {text}", "d")[2:]
    return _MONTH_BY_WORD.get(name, name)


@lru_cache(maxsize=4096)
def split_date(text: str) -> tuple[str | None, str]:
    """Return the date in `text` (`2020_03_01`, `2020_03`, `mar` or None) and the remainder."""
    if match := _CALENDAR_DAY.search(text):
        return "_".join(match.group(1, 3, 4)), _CALENDAR_DAY.sub("", text)
    if (match := _DAY_OF_YEAR.search(text)) and 1 <= int(match[2]) <= 366:
        day = datetime.date(int(match[1]), 1, 1) + datetime.timedelta(int(match[2]) - 1)
        return f"{day:%Y_%m_%d}", _DAY_OF_YEAR.sub("", text)
    if match := _NAMED_MONTH.search(text):
        month = _MONTHS.index(_MONTH_BY_WORD[(match[1] or match[4]).lower()]) + 1
        return f"{match[2] or match[3]}_{month:02}", _NAMED_MONTH.sub("", text)
    words = split_words(text)
    for word in words:
        if word in _MONTH_BY_WORD:
            return _MONTH_BY_WORD[word], "_".join(other for other in words if other != word)
    if match := _YEAR_MONTH.search(text):
        return "_".join(match.groups()), _YEAR_MONTH.sub("", text)
    return None, text


def parse_date(name: str) -> tuple[int, int, int] | None:
    """Return (year, month, day) with 0 for a part that `name` omits; None if it is no date."""
    date = split_date(name)[0]
    if date is None:
        return None
    if date in _MONTHS:
        return 0, _MONTHS.index(date) + 1, 0
    year, month, day = [*map(int, date.split("_")), 0][:3]
    return year, month, day


def number_duplicates(names: Iterable[str]) -> tuple[str, ...]:
    """Number a repeated name from its second use: two acquisitions can share a day."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
    return tuple(unique_names)


def find_date_gaps(names: Sequence[str]) -> tuple[int, ...]:
    """Return the indices of the dates that follow a skipped month or go back in time."""
    dates, gaps = list(map(parse_date, names)), []
    for index in range(1, len(dates)):
        if (previous := dates[index - 1]) and (date := dates[index]):
            months = 12 * (date[0] - previous[0]) + date[1] - previous[1]
            if (date < previous or months > 1) if date[0] and previous[0] else months % 12 > 1:
                gaps.append(index)
    return tuple(gaps)


def match_tile_names(keys: Iterable[str], names: Iterable[str]) -> list[str | None]:
    """Return the one of `names` that each key means, with or without a file extension, or None."""

    def normalize_name(name: str) -> str:
        return unicodedata.normalize("NFC", name).replace("\\", "/")

    targets = {normalize_name(name): name for name in names}
    return [
        targets.get(key) or targets.get(re.sub(r"(?i)\.(npz|npy|tiff?|png|jpe?g|jp2)$", "", key))
        for key in map(normalize_name, keys)
    ]
