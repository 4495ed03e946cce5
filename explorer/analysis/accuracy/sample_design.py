"""Parsing and validation of a stratified sample and its stratum sizes."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.limits import MAX_CLASSES
from explorer.io.formats.table import read_columns
from explorer.io.names import STRATUM_FIELDS

MAX_STRATA = 10_000
_MAX_PIXEL_COUNT = 1e20
_NUMBER_PATTERN = re.compile(r"-?\d{1,15}(\.\d*)?([eE][-+]?\d\d?)?")
_MISSING_VALUE_PATTERN = re.compile(r"NA|(?i:nan|<na>|#?n/a|#[a-z/0]+[!?])")
# Ignoring a weight column would silently bias the estimates, so it is rejected.
_WEIGHT_COLUMNS = ("count", "weight")


@dataclass(frozen=True)
class SampleDesign:
    """The normalized labels of each sample, and the stratum sizes."""

    truth: list[str]
    pred: list[str]
    stratum: list[str]
    stratum_sizes: dict[str, float]
    """Pixel count of each non-empty stratum."""

    @classmethod
    def from_tables(cls, samples: Any, strata: Any, origins: tuple[str, str]) -> SampleDesign:
        """Parse and validate the arguments of `estimate_area`."""
        samples_origin, strata_origin = origins
        if isinstance(samples, str | Path):
            samples, samples_origin = read_samples(samples), str(samples)
        if isinstance(strata, str | Path):
            strata, strata_origin = read_strata(strata), str(strata)
        normalizer = _LabelNormalizer()
        sizes = _parse_stratum_sizes(strata, normalizer, strata_origin)
        truth, pred, stratum = _parse_sample_labels(samples, sizes, normalizer, samples_origin)
        if (class_count := len({*truth, *pred})) > MAX_CLASSES:
            raise InputError(
                f"{samples_origin}: got {class_count:,} classes; the limit is {MAX_CLASSES}."
            )
        for name, sample_count in Counter(stratum).items():
            if name not in sizes:
                raise InputError(
                    f"{samples_origin}: {format_unknown_name('stratum', name, sizes)} "
                    f"Add its pixel count to {strata_origin}."
                )
            if sample_count > sizes[name]:
                raise InputError(
                    f"{strata_origin}: stratum {name!r} has {sizes[name]:g} pixels but "
                    f"{sample_count:,} samples. Expected its pixel count in the whole map, not a "
                    "proportion."
                )
        return cls(truth, pred, stratum, {name: size for name, size in sizes.items() if size})


def read_samples(path: str | Path) -> dict[str, list[str | None]]:
    """Read the columns of a CSV file of reference samples."""
    optional = (*STRATUM_FIELDS, *_WEIGHT_COLUMNS)
    return read_columns(str(path), ("truth", "pred"), optional, include_others=True)


def read_strata(path: str | Path) -> dict[str, list[str | None]]:
    """Read the columns of a CSV file of stratum sizes."""
    return read_columns(str(path), ("stratum", "pixels"))


class _LabelNormalizer:
    """Maps labels that differ only in case, whitespace or number format (1, 1.0) to one string."""

    def __init__(self) -> None:
        self._canonical_labels: dict[str, str] = {}

    def normalize_label(self, value: object) -> str:
        """Return the first spelling seen of `value`, or "" if it is a missing value."""
        text = "" if value is None else " ".join(str(value).split())
        if _NUMBER_PATTERN.fullmatch(text) and float(text).is_integer():
            text = str(int(float(text)))
        if _MISSING_VALUE_PATTERN.fullmatch(text):
            return ""
        return self._canonical_labels.setdefault(text.casefold(), text)


def _extract_columns(table: Any, required: tuple[str, ...], origin: str) -> dict[str, list[Any]]:
    """Return the columns of `table` by case-folded name, checking that `required` are present."""
    if not hasattr(table, "keys"):
        raise InputError(
            f"{origin}: expected a table with the columns {', '.join(required)}, "
            f"got {type(table).__name__}."
        )
    columns = {str(name).strip().casefold(): list(table[name]) for name in table}
    for name in required:
        if name not in columns:
            raise InputError(f"{origin}: missing column {name!r}; got {', '.join(columns)}.")
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"{origin}: expected columns of equal length, got {lengths}.")
    return columns


def _parse_stratum_sizes(
    strata: Any, normalizer: _LabelNormalizer, origin: str
) -> dict[str, float]:
    if hasattr(strata, "items") and all(np.ndim(size) == 0 for _, size in strata.items()):
        rows = list(strata.items())
    else:
        columns = _extract_columns(strata, ("stratum", "pixels"), origin)
        rows = list(zip(columns["stratum"], columns["pixels"], strict=True))
    if not rows:
        raise InputError(f"{origin}: expected at least one stratum, got no strata.")
    if len(rows) > MAX_STRATA:
        raise InputError(f"{origin}: got {len(rows):,} strata; the limit is {MAX_STRATA:,}.")
    labels, cells = zip(*rows, strict=True)
    sizes: dict[str, float] = {}
    for label, size in zip(labels, _parse_pixel_counts(cells, origin), strict=True):
        name = normalizer.normalize_label(label)
        if not name:
            raise InputError(f"{origin}: stratum {len(sizes) + 1} has no name.")
        if name in sizes:
            raise InputError(f"{origin}: duplicate stratum {name!r}.")
        sizes[name] = size
    last_name = next(reversed(sizes))
    if "total" in last_name.casefold() and isclose(2 * sizes[last_name], sum(sizes.values())):
        del sizes[last_name]  # A spreadsheet's total row, not a stratum.
    return sizes


def _parse_pixel_counts(cells: tuple[Any, ...], origin: str) -> tuple[float, ...]:
    """Parse numbers, or strings such as "3,200,000", "3.200.000" and "3 200 000".

    The column is parsed with a decimal point and with a decimal comma. If both succeed and the
    results differ, the one that consists of integers is returned.
    """
    with_point = tuple(_parse_number(cell, decimal=".", thousands=",") for cell in cells)
    with_comma = tuple(_parse_number(cell, decimal=",", thousands=".") for cell in cells)
    valid = {values for values in (with_point, with_comma) if not np.isnan(values).any()}
    if not valid:
        is_invalid = min(np.isnan(with_point), np.isnan(with_comma), key=np.count_nonzero)
        cell = cells[is_invalid.argmax()]
        raise InputError(
            f"{origin}: invalid pixel count: expected a non-negative number, "
            f"got {'an empty cell' if cell is None else repr(cell)}."
        )
    candidates = {values for values in valid if all(map(float.is_integer, values))} or valid
    if len(candidates) > 1:
        cell = cells[np.not_equal(with_point, with_comma).argmax()]
        raise InputError(
            f"{origin}: ambiguous pixel count {cell!r}: the separator could be a decimal or a "
            "thousands separator. Use digits only."
        )
    return candidates.pop()


def _parse_number(cell: Any, decimal: str, thousands: str) -> float:
    """Return `cell` as a float, or NaN if it is not a number in [0, _MAX_PIXEL_COUNT)."""
    if isinstance(cell, str):
        separator = rf"[{thousands}\s'’]"
        if re.fullmatch(rf"[1-9]\d{{0,2}}({separator}\d{{3}})+([{decimal}]\d*)?", cell):
            cell = re.sub(separator, "", cell)
        if thousands in cell:
            return np.nan
        cell = cell.replace(decimal, ".")
    with suppress(TypeError, ValueError):
        if 0 <= float(cell) < _MAX_PIXEL_COUNT:
            return float(cell)
    return np.nan


def _parse_sample_labels(
    samples: Any, strata: Collection[str], normalizer: _LabelNormalizer, origin: str
) -> list[list[str]]:
    """Return the truth, pred and stratum labels. The stratum defaults to `pred`."""
    columns = _extract_columns(samples, ("truth", "pred"), origin)
    for name in _WEIGHT_COLUMNS:
        if name in columns:
            raise InputError(
                f"{origin}: unsupported column {name!r}: each row must be one sample, weighted "
                "only by its stratum. Expand the rows, or remove the column."
            )
    if not columns["truth"]:
        raise InputError(f"{origin}: expected at least one row, got no samples.")
    stratum_column = next((name for name in STRATUM_FIELDS if name in columns), "pred")
    label_columns = []
    for name in ("truth", "pred", stratum_column):
        labels = [normalizer.normalize_label(value) for value in columns[name]]
        if "" in labels:
            raise InputError(
                f"{origin}: sample {labels.index('') + 1} has no {name!r} value. Add it, or remove "
                "the sample if it is missing at random."
            )
        label_columns.append(labels)
    unused_columns = columns.keys() - {"truth", "pred"} if stratum_column == "pred" else ()
    for name in sorted(unused_columns):
        labels = [normalizer.normalize_label(value) for value in columns[name]]
        distinct = set(labels) - {""}
        if len(distinct) > 1 and distinct.issubset(strata) and labels != label_columns[1]:
            raise InputError(
                f"{origin}: the column {name!r} holds names of strata. If it is each sample's "
                "stratum, rename it to 'stratum'. If the strata are the map's classes, remove it."
            )
    return label_columns
