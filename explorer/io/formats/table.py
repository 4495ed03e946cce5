"""CSV and Parquet files as Arrow tables, however a spreadsheet saved them."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from explorer.core.errors import InputError, UnrecognisedLayoutError
from explorer.core.limits import MAX_ARRAY_BYTES
from explorer.io.names import MISSING_TEXTS, split_words
from explorer.io.storage import LOCAL, Storage

MAX_ROWS = 5_000_000
COLUMN_ALIASES = {
    "path": "path filepath file filename imagepath image imageid id name",
    "truth": "label truth true truelabel trueclass gt groundtruth ytrue target actual reference",
    "pred": "pred prediction predicted predlabel predictedlabel predclass predictedclass ypred map",
    "tile": "tile tilename tileid scene scenename sceneid path filepath file filename",
    "longitude": "longitude lon long lng",
    "latitude": "latitude lat",
}
_MAX_TITLE_LINES = 30
_NUMBER = r"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{0} '’\xa0\u202f]\d{{3}})+)(?:[{1}]\d*)?(?:[eE][+-]?\d+)?"
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(_NUMBER.format(group, mark)) for group, mark in (",.", ".,")
}
# Numbers that allow one decimal mark only: 0,25 or 1,5 or 1.073,5, and not 1,200.
_UNAMBIGUOUS_DECIMAL = (
    r"^-?(0{1}\d+|\d+{1}(\d\d?|\d{{4,}})|\d{{4,}}{1}\d+|\d+{0}\d{{3}}{1}\d+)\s?%?$"
)

type HeaderTest = Callable[[list[str]], bool]


class NotNumericError(InputError):
    """A column holds text that is not a number."""


class Categories(NamedTuple):
    texts: list[str | None]
    """A column's distinct texts in Unicode NFC, and last None, for an empty cell."""
    indices: np.ndarray
    """The text of each row."""


class Table:
    """An Arrow table, with the file's delimiter (None for Parquet or a data frame)."""

    def __init__(self, arrow: Any, origin: str, delimiter: str | None = None) -> None:
        _check_row_count(arrow.num_rows, origin)
        self.arrow, self.origin, self._delimiter = arrow, origin, delimiter

    def find_columns(self, roles: Iterable[str]) -> dict[str, int]:
        return find_columns(roles, self.arrow.column_names, self.origin)

    def parse_numbers(self, column: Any, name: str) -> np.ndarray:
        """Return float64 values, with NaN for an empty cell. Raises NotNumericError for text."""
        try:
            values = to_numpy(pc.cast(column, pa.float64(), safe=False), np.float64, np.nan)
            if is_numeric(column) or not self._has_decimal_commas:  # else 1.200 may be 1200
                return values
        except pa.ArrowException:
            pass
        texts, indices = encode_categories(column)
        cells = [text and _normalise_sign(text.removesuffix("%").strip()) for text in texts]
        readings = {mark: [_parse_number(cell, mark) for cell in cells] for mark in ".,"}
        valid = {
            mark: np.array(numbers) for mark, numbers in readings.items() if None not in numbers
        }
        if not valid:
            is_text = [
                all(value is None for value in pair)
                for pair in zip(*readings.values(), strict=True)
            ]
            index = is_text.index(True) if any(is_text) else readings["."].index(None)
            row = int(np.argmax(indices == index)) + 1
            problem = f"{self.origin}: '{name}' holds {texts[index]!r:.40} in data row {row}"
            if any(is_text):
                raise NotNumericError(f"{problem}, not a number.")
            raise InputError(f"{problem}, but its other numbers have another decimal mark.")
        values = next(iter(valid.values()))
        if len(valid) == 2 and (differs := np.abs(valid["."] - valid[","]) > 0).any():
            values = valid[self._infer_decimal_mark(name, str(texts[int(differs.argmax())]))]
        return (values / [100 if text and text.endswith("%") else 1 for text in texts])[indices]

    def _infer_decimal_mark(self, name: str, text: str) -> str:
        """Decide a column whose numbers all allow both marks, such as 1,200, from the others."""
        has_points = self._contains(_UNAMBIGUOUS_DECIMAL.format(",", r"\."))
        has_commas = self._contains(_UNAMBIGUOUS_DECIMAL.format(r"\.", ","))
        if has_points != has_commas:
            return "." if has_points else ","
        if not has_points and self._delimiter in (",", ";"):
            return "," if self._delimiter == ";" and "," in text else "."
        raise InputError(
            f"{self.origin}: '{name}' holds {text!r}, which has either a decimal mark or a "
            "thousands separator. Save it with decimal points and no thousands separators."
        )

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return self._delimiter != "," and self._contains(_UNAMBIGUOUS_DECIMAL.format(r"\.", ","))

    def _contains(self, pattern: str) -> bool:
        columns = (column for column in self.arrow.columns if pa.types.is_string(column.type))
        return any(pc.any(pc.match_substring_regex(column, pattern)).as_py() for column in columns)


def _normalise_sign(text: str) -> str:
    """Spreadsheets also write -3 as −3, (3) and 3-."""
    return re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text.replace("−", "-"))


def _parse_number(text: str | None, decimal_mark: str) -> float | None:
    if text is None:
        return np.nan
    if not (_NUMBER_BY_DECIMAL_MARK[decimal_mark].fullmatch(text) and re.match(r"\W*\d", text)):
        return float(text) if text.lower().lstrip("+-") in ("inf", "infinity") else None
    return float(re.sub(rf"[^\deE+\-{decimal_mark}]", "", text).replace(",", "."))


def read_table(storage: Storage, path: str, is_header: HeaderTest, expected: str) -> Table:
    """`expected` names the columns that `is_header` requires, for the error message."""
    try:
        if path.lower().endswith((".parquet", ".pq")):
            table = Table(_read_parquet(storage, path), path)
        else:
            table = _parse_csv(storage.read_text(path, MAX_ARRAY_BYTES), path, is_header, expected)
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"{path}: cannot be read as a table ({str(error)[:200]}).") from error
    if not is_header(table.arrow.column_names):
        raise create_header_error(path, expected, ",".join(table.arrow.column_names))
    return table


def convert_data_frame(frame: Any, origin: str, is_header: HeaderTest, expected: str) -> Table:
    """Like `read_table`, for a data frame or a dict of columns."""
    try:
        arrow = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{origin} cannot be read as a table ({error}).") from error
    if not is_header(arrow.column_names):
        raise create_header_error(origin, expected, ",".join(arrow.column_names))
    return Table(arrow, origin)


def read_columns(
    path: str, required: Sequence[str], optional: Sequence[str] = (), include_others: bool = False
) -> dict[str, list[str | None]]:
    """Return named columns as trimmed text, with None for an empty cell.

    Rows that are blank in those columns are dropped. With `include_others`, the remaining columns
    are returned too, under their own headers.
    """
    table = _read_local_table(str(path), required)
    indices = table.find_columns([*required, *optional])
    named_count = len(indices)
    for index, name in enumerate(table.arrow.column_names if include_others else ()):
        if index not in indices.values():
            indices.setdefault(name, index)
    columns = [to_text(table.arrow.column(index)).to_pylist() for index in indices.values()]
    rows = [row for row in zip(*columns, strict=True) if any(row[:named_count])]
    return {name: [row[index] or None for row in rows] for index, name in enumerate(indices)}


def read_points(path: str) -> tuple[np.ndarray, str, dict[str, np.ndarray]]:
    """Return (x, y) rows, their CRS, and the other columns as numbers or text.

    A row without both coordinates is dropped unless it holds a number, such as an id.
    The columns `x` and `y` state no CRS, unless all their values can be degrees.
    """

    def find_axes(header: list[str], origin: str = "") -> dict[str, int]:
        pairs = (find_columns(axes, header, origin) for axes in (("longitude", "latitude"), "xy"))
        return next((pair for pair in pairs if len(pair) == 2), {})

    try:
        expected = "'longitude' and 'latitude', or 'x' and 'y'"
        table = read_table(LOCAL, path, lambda header: bool(find_axes(header)), expected)
    except UnrecognisedLayoutError as error:
        raise InputError(
            f"{error} Give a table of labels and predictions (path,label,pred) as DATA."
        ) from error
    indices = find_axes(table.arrow.column_names, path)
    points = np.column_stack([table.parse_numbers(table.arrow[i], n) for n, i in indices.items()])
    is_beyond_degrees = (np.abs(points) > (360, 90)).any(axis=1)
    crs = "" if is_beyond_degrees.any() else "EPSG:4326"
    if not crs and "longitude" in indices:
        raise InputError(
            f"{path}: 'longitude' and 'latitude' must be in degrees, but are not in data row "
            f"{is_beyond_degrees.argmax() + 1}. Are they swapped?"
        )
    if not np.isfinite(points).all(axis=1).any():
        raise InputError(f"{path}: has no row with coordinates.")
    is_used, fields = np.isfinite(points).any(axis=1), {}
    for index, name in enumerate(table.arrow.column_names):
        if index not in indices.values() and split_words(name):
            texts, rows = encode_categories(table.arrow[index])
            try:
                fields[name] = table.parse_numbers(table.arrow[index], name)
                is_used |= np.isfinite(fields[name])
            except InputError:
                fields[name] = np.array(texts, object)[rows]
    return points[is_used], crs, {name: column[is_used] for name, column in fields.items()}


def _read_local_table(path: str, required: Sequence[str]) -> Table:
    def is_header(cells: list[str]) -> bool:
        return len(find_columns(required, cells)) == len(required)

    return read_table(LOCAL, path, is_header, " and ".join(map(repr, required)))


def find_columns(roles: Iterable[str], header: list[str], origin: str = "") -> dict[str, int]:
    """Return the column index of each role that has one. With `origin`, duplicates are errors."""
    keys = ["".join(split_words(name)) for name in header]
    indices = {}
    for role in roles:
        aliases = COLUMN_ALIASES.get(role, "".join(split_words(role))).split()
        if alias := next((alias for alias in aliases if alias in keys), None):
            indices[role] = keys.index(alias)
            if origin and keys.count(alias) > 1:
                raise InputError(f"{origin}: has two columns called '{alias}'. Remove one.")
    return indices


def is_numeric(column: Any) -> bool:
    return pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())


def to_text(column: Any) -> Any:
    if pa.types.is_nested(column.type):
        raise InputError(f"A column holds {column.type}; expected one value for each row.")
    return pc.utf8_trim_whitespace(pc.cast(column, pa.string()))


def to_numpy(column: Any, dtype: type, fill_value: float) -> np.ndarray:
    """Convert through DLPack, because Arrow's `to_numpy` imports pandas, which is slow."""
    if column.null_count:
        column = column.fill_null(fill_value)
    chunks = [np.from_dlpack(chunk) for chunk in getattr(column, "chunks", [column])]
    return np.concatenate(chunks or [np.empty(0)], dtype=np.dtype(dtype), casting="unsafe")


def encode_categories(column: Any) -> Categories:
    encoded = (
        (column if is_numeric(column) else to_text(column)).combine_chunks().dictionary_encode()
    )
    texts = [
        None if text.lower() in MISSING_TEXTS else unicodedata.normalize("NFC", text)
        for text in to_text(encoded.dictionary).to_pylist()
    ]
    return Categories([*texts, None], to_numpy(encoded.indices, np.int32, len(texts)))


def create_header_error(origin: str, expected: str, first_line: str) -> InputError:
    return UnrecognisedLayoutError(
        f"{origin}: needs the columns {expected}, but starts with {first_line[:120]!r}."
    )


def _check_row_count(row_count: int, origin: str) -> None:
    if row_count > MAX_ROWS:
        raise InputError(
            f"{origin}: has {row_count:,} rows, and the limit is {MAX_ROWS:,}. "
            "Is it a table of pixels?"
        )


def _read_parquet(storage: Storage, path: str) -> Any:
    from pyarrow import parquet

    with storage.open_file(path) as file:
        reader = parquet.ParquetFile(file)
        _check_row_count(reader.metadata.num_rows, path)
        if reader.metadata.num_rows * reader.metadata.num_columns * 4 > MAX_ARRAY_BYTES:
            raise InputError(f"{path}: unpacks to more than {MAX_ARRAY_BYTES >> 30} GiB.")
        return reader.read(use_threads=False)


def _parse_csv(text: str, path: str, is_header: HeaderTest, expected: str) -> Table:
    from pyarrow import csv as arrow_csv

    delimiter, header, start = _find_header(text, path, is_header, expected)
    body = pa.py_buffer(text.encode()).slice(len(text[:start].encode()))
    ragged_rows: list[Any] = []

    def skip_ragged_row(row: Any) -> str:
        if row.text.strip(f"{delimiter} \t") and not ragged_rows:
            ragged_rows.append(row)
        return "skip"

    arrow = arrow_csv.read_csv(
        pa.BufferReader(body if len(body) else b"\n"),
        # Arrow's own threads can outlive the interpreter when they hold a Python callback.
        arrow_csv.ReadOptions(column_names=header, use_threads=False),
        # Only a quoted cell can hold a line break, and checking for one doubles the time.
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values='"' in text, invalid_row_handler=skip_ragged_row
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(header, pa.string())),
    )
    for row in ragged_rows:
        raise InputError(
            f"{path}: the row {row.text[:80]!r} has {row.actual_columns} cells, "
            f"but the header has {len(header)}."
        )
    return Table(arrow, path, delimiter)


def _find_header(
    text: str, path: str, is_header: HeaderTest, expected: str
) -> tuple[str, list[str], int]:
    """Return the delimiter, the column names and the offset of the first row, past any title."""
    lines = re.finditer(r"([^\r\n]+)[\r\n]*", text)
    first_lines = [line for _, line in zip(range(_MAX_TITLE_LINES), lines, strict=False)]
    for line in first_lines:
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[1]], delimiter=delimiter, skipinitialspace=True))
            if is_header(cells):
                return delimiter, cells, line.end()
    if not text.strip():
        raise InputError(f"{path}: the file is empty.")
    raise create_header_error(path, expected, first_lines[0][1])
