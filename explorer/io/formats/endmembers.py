"""A CSV table of endmembers: a name, then a column for each band."""

import math
from collections.abc import Sequence

from explorer.core.errors import InputError

MAX_BYTES = 1 << 20
_NAME_COLUMNS = ("name", "endmember", "class", "label")


def parse_endmembers(content: bytes, origin: str, bands: Sequence[str]) -> dict[str, list[float]]:
    """Return spectra by name, in the order of `bands`. `origin` is used only in messages."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from explorer.io.formats.table import read_columns

    if len(content) > MAX_BYTES:
        raise InputError(f"{origin}: is over {MAX_BYTES >> 20} MiB, too large for endmembers.")
    with TemporaryDirectory() as directory:
        (path := Path(directory, "endmembers.csv")).write_bytes(content)
        try:
            columns = read_columns(str(path), bands, _NAME_COLUMNS)
        except InputError as error:
            raise InputError(str(error).replace(str(path), origin)) from error
    unnamed: list[str | None] = [None] * len(columns[bands[0]])
    names = next((columns[title] for title in _NAME_COLUMNS if title in columns), unnamed)
    spectra: dict[str, list[float]] = {}
    for row, cell in enumerate(names):
        if (name := cell or f"endmember {row + 1}") in spectra:
            raise InputError(f"{origin}: repeats the endmember {name!r}.")
        spectra[name] = [
            _parse_reflectance(columns[b][row] or "", f"{origin}: {name!r}", b) for b in bands
        ]
    return spectra


def _parse_reflectance(text: str, origin: str, band: str) -> float:
    """A comma is a decimal comma, unless it could as well separate thousands."""
    integer_part, comma, decimals = text.lstrip("-").partition(",")
    if comma and len(decimals) == 3 and integer_part.strip("0"):
        raise InputError(f"{origin}: {text!r} is ambiguous. Write it with a point, or no comma.")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{origin}: '{band}' holds {text[:40]!r}, not a number.")
    return value
