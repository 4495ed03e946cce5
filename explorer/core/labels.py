"""Conversion of stored values to class codes."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from explorer.core.errors import InputError

NO_LABEL = np.iinfo(np.int32).min
"""The code of ignored truth, and of a missing prediction."""


@dataclass(frozen=True)
class LabelMapping:
    """Which stored values are no class, and how the rest are renumbered.

    With `ignore` set, exactly those values are no class. Otherwise tagged nodata is none, and so
    are negative values and 255 unless `declared_codes` or `recode` names them. NaN never is one.
    """

    ignore: tuple[int, ...] | None = None
    declared_codes: tuple[int, ...] = ()
    recode: dict[int, int] = field(default_factory=dict)

    def to_class_codes(
        self, stored: np.ndarray, origin: str, nodata: float | None = None
    ) -> np.ndarray:
        """Return a new int32 array of class codes, with NO_LABEL where there is none."""
        if stored.dtype.kind not in "biuf":
            raise InputError(f"{origin}: holds {stored.dtype} values, not class codes.")
        is_void = self._find_void(stored, nodata)
        if not np.can_cast(stored.dtype, np.int32):
            stored = np.where(is_void, 0, stored)
            _check_integers(stored, origin)
        codes = stored.astype(np.int32)
        for old, new in self.recode.items():
            codes[stored == old] = new
        codes[is_void] = NO_LABEL
        return codes

    def with_declared_codes(self, codes: Collection[int]) -> LabelMapping:
        return LabelMapping(self.ignore, (*self.declared_codes, *codes), self.recode)

    def map_values(self, stored: Collection[float]) -> set[float]:
        """Return the codes of a few stored values, which need not be valid codes."""
        values = np.array(list(stored), np.float64)
        classes = values[~self._find_void(values, None)].tolist()
        return {self.recode.get(value, value) for value in classes} - {NO_LABEL}

    def _find_void(self, stored: np.ndarray, nodata: float | None) -> np.ndarray:
        if self.ignore is not None:
            is_void = np.isin(stored, self.ignore)
        else:
            is_void = stored < 0
            if negative_codes := [code for code in self.declared_codes if code < 0]:
                is_void &= ~np.isin(stored, negative_codes)
            if 255 not in self.declared_codes:
                is_void |= stored == 255
            if nodata is not None:
                is_void |= stored == nodata
            if self.recode:
                is_void &= ~np.isin(stored, list(self.recode))
        return is_void | np.isnan(stored) if stored.dtype.kind == "f" else is_void


class FractionalLabelsError(InputError):
    """Values that are read as class codes are not integers."""


def find_run_starts(flat: np.ndarray) -> np.ndarray:
    """Return the index at which each run of equal values begins. Labels are mostly long runs."""
    return np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))


def _check_integers(values: np.ndarray, origin: str) -> None:
    if values.size and max(float(values.max()), -float(values.min())) >= 2**31:
        raise InputError(f"{origin}: holds values too large to be class codes.")
    if values.dtype.kind == "f" and (fractions := values[values != np.rint(values)]).size:
        raise FractionalLabelsError(
            f"{origin}: holds fractions such as {fractions[0]:g}, not class codes. "
            "Is it a probability or another continuous raster?"
        )
