"""Class codes for the labels of tables and vectors, which may be numbers or names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.files import get_natural_sort_key
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.io.names import fold_name


def parse_code(text: str) -> float | None:
    """Return the value of "3", "3.0", "3,0" or "3.0e+00"; None for a name."""
    is_number = re.fullmatch(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]\d+)?", text)
    return float(text.replace(",", ".")) if is_number else None


class Codebook:
    """Names match if `fold_name` gives them the same key."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self.names = dict(names)
        self._codes = {key(name): code for key in (fold_name, str) for code, name in names.items()}

    @classmethod
    def from_names(cls, names: Iterable[str], origin: str) -> Codebook:
        """Number the names from 0 alphabetically, so that the order of rows does not matter."""
        spellings: dict[str, str] = {}
        for name, _ in Counter(names).most_common():
            spellings.setdefault(fold_name(name), name)
        if len(spellings) > MAX_CLASSES:
            raise create_class_limit_error(origin, len(spellings))
        return cls(
            dict(enumerate(map(spellings.__getitem__, sorted(spellings, key=get_natural_sort_key))))
        )

    def find_code(self, text: str) -> float | None:
        if (value := parse_code(text)) is not None:
            return value
        return self._codes.get(text, self._codes.get(fold_name(text)))

    def encode(self, texts: Iterable[str | None], origin: str) -> np.ndarray:
        """Return stored codes as floats, with NaN for None."""
        values = []
        for text in texts:
            if (value := np.nan if text is None else self.find_code(text)) is None:
                raise InputError(
                    f"{origin}: {format_unknown_name('class', text, self.names.values())} "
                    "Give each name its code under [classes] in dataset.toml."
                )
            values.append(value)
        return np.array(values, np.float64)
