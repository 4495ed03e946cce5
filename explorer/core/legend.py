"""Class codes with their names and colours."""

from collections.abc import Iterable, Mapping
from colorsys import hls_to_rgb
from dataclasses import dataclass, replace

import numpy as np

from explorer.core.errors import SelectionError, format_unknown_name

UNPREDICTED = "unpredicted"

# Magenta is reserved for highlighting.
_DEFAULT_PALETTE = (
    "#8a9099", "#3f9b57", "#e3b92e", "#d1493f", "#3d7fc1", "#e8873a", "#55bfc0",
    "#8a6240", "#a6cc5c", "#6b5ca5", "#21604a", "#a9c8ea",
)  # fmt: skip
# Okabe and Ito (2008), without their reddish purple.
_COLOUR_BLIND_PALETTE = (
    "#999999",
    "#0072b2",
    "#f0e442",
    "#d55e00",
    "#56b4e9",
    "#009e73",
    "#e69f00",
)


@dataclass(frozen=True)
class ClassStyle:
    """The name and colour that the user or a file declares for a class."""

    name: str | None = None
    colour: str | None = None


@dataclass(frozen=True)
class Legend:
    """The classes in ascending order of code, which is the order of every matrix."""

    codes: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[str, ...]

    @classmethod
    def from_codes(cls, codes: Iterable[int], declared: Mapping[int, ClassStyle]) -> Legend:
        """Create a legend of `codes` and the `declared` classes, filling in default styles."""
        all_codes = tuple(sorted({*map(int, codes), *declared}))
        styles = [declared.get(code, ClassStyle()) for code in all_codes]
        names = [style.name or str(code) for code, style in zip(all_codes, styles, strict=True)]
        colours = [
            style.colour or _get_colour(_DEFAULT_PALETTE, index)
            for index, style in enumerate(styles)
        ]
        return cls(all_codes, tuple(names), tuple(colours))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def labels(self) -> tuple[str, ...]:
        """Display names; an unnamed class 3 is "Class 3"."""
        return tuple(
            f"Class {code}" if name == str(code) else name
            for code, name in zip(self.codes, self.names, strict=True)
        )

    @property
    def predicted_labels(self) -> tuple[str, ...]:
        """Display names of a matrix's columns: `labels`, then "Unpredicted"."""
        return (*self.labels, self.label(UNPREDICTED))

    def label(self, code: int | str) -> str:
        return "Unpredicted" if code == UNPREDICTED else self.labels[self.codes.index(int(code))]

    def get_code(self, value: object) -> int:
        """Return the code of the class whose code, name or label is `value`."""
        if not isinstance(value, str):
            if value in self.codes:
                return self.codes[self.codes.index(value)]
            raise SelectionError(format_unknown_name("class", value, self.codes))
        for normalize in (str, str.casefold):
            for candidates in (self.names, self.labels):
                normalized = [normalize(name) for name in candidates]
                if normalized.count(normalize(value)) == 1:
                    return self.codes[normalized.index(normalize(value))]
        raise SelectionError(format_unknown_name("class", value, self.names))

    def get_indices(self, codes: np.ndarray) -> np.ndarray:
        """Return the index of each of `codes` in the legend, or `len(self)` if it is absent."""
        class_codes = np.array(self.codes, dtype=np.int64)
        indices = np.searchsorted(class_codes, codes).clip(max=len(class_codes) - 1)
        return np.where(class_codes[indices] == codes, indices, len(class_codes))

    def with_colour_blind_palette(self) -> Legend:
        colours = tuple(_get_colour(_COLOUR_BLIND_PALETTE, index) for index in range(len(self)))
        return replace(self, colours=colours)


def _get_colour(palette: tuple[str, ...], index: int) -> str:
    if index < len(palette):
        return palette[index]
    # Golden-ratio steps spread hues evenly; stopping at 0.74 excludes magenta.
    hue = (index * 0.618034) % 1 * 0.74
    channels = hls_to_rgb(hue, (0.35, 0.5, 0.68)[index % 3], 0.55)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
