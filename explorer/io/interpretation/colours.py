"""Colour-coded masks and palettes."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from explorer.core.errors import InterpretationError
from explorer.core.labels import NO_LABEL
from explorer.core.scene import Block, Raster
from explorer.io.interpretation.values import find_distinct, get_mask

_GREY_STEP = 0x010101
_NO_COLOUR = -1


def read_colours(raster: Raster, block: Block) -> np.ndarray:
    """Return each pixel's colour as 0xRRGGBB, or -1 where it has none."""
    values = block.values[:3].astype(np.int32)
    if len(values) == 3:
        colours = values[0] << 16 | values[1] << 8 | values[2]
    elif palette := raster.palette:
        colours = np.array([palette.get(i, 0) for i in range(values.max() + 1)], np.int32)[
            values[0]
        ]
    else:
        colours = values[0] * _GREY_STEP
    if raster.nodata is not None:
        colours[(block.values[:3] == raster.nodata).all(axis=0)] = _NO_COLOUR
    if (masked := get_mask(raster, block, use_alpha=True)) is not None:
        colours[masked] = _NO_COLOUR
    return colours


@dataclass(frozen=True)
class ColourExtractor:
    def __call__(self, raster: Raster, block: Block) -> list[float]:
        return [colour for colour in find_distinct(read_colours(raster, block)) if colour >= 0]


def decode_colours(
    raster: Raster, block: Block, table: Mapping[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the code of each pixel's colour in `table`, and where there is none."""
    colours, keys = read_colours(raster, block), np.array(sorted(table), np.int32)
    indices = np.searchsorted(keys, colours).clip(max=len(keys) - 1)
    codes = np.array([table[colour] for colour in keys], np.int32)[indices]
    if (unknown := colours[(keys[indices] != colours) & (colours >= 0)]).size:
        raise InterpretationError(
            f"{raster.origin}: the colour #{unknown[0]:06x} is no class's. Add it to [classes] "
            "or 'ignore_colours' in dataset.toml. Was the mask resized with interpolation?"
        )
    return codes, (colours < 0) | (codes == NO_LABEL)


def are_grey(colours: Collection[float]) -> bool:
    return all(colour % _GREY_STEP == 0 for colour in colours)


def get_class_palette(raster: Raster) -> Mapping[int, int]:
    """Return the palette, unless it is the grey ramp that some formats give every image."""
    palette = raster.palette
    is_ramp = all(colour == index * _GREY_STEP for index, colour in palette.items())
    return {} if is_ramp else palette


def invert_palette(palette: Mapping[int, int]) -> dict[int, int]:
    """Return the lowest code of each colour."""
    return {palette[code]: code for code in sorted(palette, reverse=True)}


@dataclass(frozen=True)
class PaletteReference:
    """A palette that every file must agree with, for its indices to be class codes."""

    palette: Mapping[int, int]
    origin: str = field(repr=False)
    is_same_side: bool
    """The other side may use different colours altogether, but not these for other indices."""

    def verify(self, raster: Raster, indices: np.ndarray, role: str) -> None:
        if raster.palette == self.palette or not (palette := get_class_palette(raster)):
            return
        counts = Counter(self.palette.values())  # a repeated colour is padding
        for index in map(int, find_distinct(indices)):
            colour, expected = palette.get(index, 0), self.palette.get(index)
            is_recoloured = self.is_same_side and expected is not None and counts[expected] == 1
            if colour != expected and (is_recoloured or counts[colour] == 1):
                raise InterpretationError(
                    f"{raster.origin} and {self.origin} have different palettes: index {index} is "
                    f"#{colour:06x} only in the first. If the colours are the classes, give "
                    f"--{role}-type colours. If the indices are, give --{role}-type labels."
                )
