"""Detects two-class labels whose files encode one class differently, such as 0/1 and 0/255."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.labels import NO_LABEL
from explorer.io.interpretation.decoder import LabelDecoder
from explorer.io.interpretation.scanning import TileWindows, WindowReader
from explorer.io.interpretation.scenes import Interpretation

_CODE_BY_VOID_VALUE = {255: 1, -1: 0}
"""Values that are no class by default, and the code that each stands for in other encodings."""
_MAX_READ_TILES = 8
_MIN_RATE_DIFFERENCE = 0.1


def verify_binary_encoding(
    interpretation: Interpretation,
    windows: TileWindows,
    tiles: Sequence[str],
    cells: np.ndarray,
    ignored_counts: np.ndarray,
) -> None:
    """Raise if 255 was ignored where it stands for 1, or -1 where it stands for 0.

    That is so if no tile holds both values, and the other side has that class far more often at
    the ignored pixels than at the rest. The last three arguments are `Source.verify_codes`'s.
    """
    truth, pred = interpretation.truth, interpretation.pred
    unpredicted_counts = np.bincount(cells[cells[:, 2] == NO_LABEL, 0], minlength=len(tiles))
    sides = (truth, pred, 1, ignored_counts), (pred, truth, 2, unpredicted_counts)
    for decoder, other, column, void_counts in sides:
        for value, code in _CODE_BY_VOID_VALUE.items():
            is_declared = decoder.mapping.ignore is not None or decoder.mapping.recode
            is_convention = value == -1 and interpretation.imagery.is_native
            if is_declared or is_convention or decoder.colours or decoder.band is None:
                continue
            has_code = np.isin(np.arange(len(tiles)), cells[cells[:, column] == code, 0])
            order = np.argsort(-void_counts, kind="stable")[: np.count_nonzero(void_counts)]
            suspects = order[~has_code[order]][:_MAX_READ_TILES]
            # A side of only 0 and 255 may also face one that holds 1.
            if not (suspects.size and (has_code.any() or (value > 0 and code in cells[:, 1:]))):
                continue
            indices = *order[has_code[order]][:_MAX_READ_TILES], *suspects
            if path := _find_class_file(
                windows, [tiles[i] for i in indices], decoder, other, value
            ):
                source = decoder if has_code.any() else other
                tile = tiles[cells[cells[:, 1 if source is truth else 2] == code][0, 0]]
                example = WindowReader(*windows[tile]).get_rasters(source.role)[0]
                raise InterpretationError(
                    f"{path}: holds {value} and no {code}, but {example.origin} holds {code}. If "
                    f"they are one class, give --recode all:{value}={code}. If {value} means no "
                    f"label, give --ignore {value}."
                )


def _find_class_file(
    windows: TileWindows, tiles: list[str], decoder: LabelDecoder, other: LabelDecoder, value: int
) -> str | None:
    """Return a file that holds `value`, if in `tiles` the value is distributed like a class."""
    code, path, is_mirrored = _CODE_BY_VOID_VALUE[value], None, True
    counts = np.zeros(4)  # by (holds `value`, the other side has the class)
    for tile in tiles:
        with suppress(InputError, IndexError):  # a tile may have no prediction
            reader = WindowReader(*windows[tile])
            codes, has_value = _read_codes(reader, decoder, value)
            if not has_value.any():
                continue
            if code in codes:
                return None
            other_codes, other_has_value = _read_codes(reader, other, value)
            is_valid = (has_value | (codes != NO_LABEL)) & (
                other_has_value | (other_codes != NO_LABEL)
            )
            pairs = 2 * has_value + (other_has_value | (other_codes == code))
            counts += np.bincount(pairs[is_valid], minlength=4)
            # No model is exact, so a value at the same pixels on both sides is a nodata mask.
            is_mirrored &= np.array_equal(has_value, other_has_value)
            path = path or reader.get_rasters(decoder.role)[0].origin
    with np.errstate(invalid="ignore"):
        rates = counts[1::2] / (counts[::2] + counts[1::2])
    return path if not is_mirrored and rates[1] - rates[0] > _MIN_RATE_DIFFERENCE else None


def _read_codes(
    reader: WindowReader, decoder: LabelDecoder, value: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the class codes, and where `value` is stored and ignored only by default."""
    block = reader.read(raster := reader.get_rasters(decoder.role)[0])
    codes = decoder.decode(raster, block)
    if decoder.band is None or decoder.colours or raster.nodata == value:
        return codes, np.zeros(codes.shape, bool)
    has_value = (block.values[decoder.band] == value) & (codes == NO_LABEL)
    return codes, has_value if block.masked is None else has_value & ~block.masked
