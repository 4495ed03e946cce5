"""Converts a tile's stored values to class codes, and verifies that they fit the interpretation."""

from dataclasses import dataclass, field

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.labels import NO_LABEL, LabelMapping
from explorer.core.scene import Block, Raster
from explorer.io.interpretation.colours import PaletteReference, decode_colours
from explorer.io.interpretation.scanning import check_lossless
from explorer.io.interpretation.scores import ScoreDecoder, find_constant_sum
from explorer.io.interpretation.values import get_mask, has_scale_tags


@dataclass(frozen=True)
class LabelDecoder:
    """The codes are those of `colours` if set, else in `band`, else the top class of `scores`."""

    role: str
    mapping: LabelMapping
    band: int | None = 0
    colours: dict[int, int] = field(default_factory=dict)
    """The code of each colour, as 0xRRGGBB; NO_LABEL for one to ignore."""
    scores: ScoreDecoder | None = None
    band_count: int = 1
    band_names: tuple[str | None, ...] = ()
    is_inferred: bool = False
    """The type was not declared, so every tile must confirm it."""
    palettes: tuple[PaletteReference, ...] = ()

    def decode(self, raster: Raster, block: Block) -> np.ndarray:
        """Return (H, W) int32 class codes, with NO_LABEL where there is none."""
        check_lossless(raster)
        block, nodata = order_bands(raster, block, self.band_names), None
        is_void: np.ndarray | None
        if self.colours:
            stored, is_void = decode_colours(raster, block, self.colours)
        elif self.band is None:
            assert self.scores is not None
            scores = self.scores.read_scores(raster, block)
            if self.is_inferred and raster.dtype.kind != "f" and len(scores) > 1:
                self._verify_integer_scores(raster, scores)
            stored, is_void = self.scores.to_stored_codes(scores, raster.origin)
        else:
            if self.band >= raster.count:
                raise InputError(f"{raster.origin}: has no band {self.band + 1}.")
            stored, nodata = block.values[self.band], raster.nodata
            is_void = get_mask(raster, block, use_alpha=self.is_inferred or raster.is_image_file)
        if is_void is not None:
            stored = np.where(is_void, np.zeros((), stored.dtype), stored)
        codes = self.mapping.to_class_codes(stored, raster.origin, nodata)
        if is_void is not None:
            codes[is_void] = NO_LABEL
        if self.is_inferred and self.band is not None and not self.colours:
            self._verify_codes(raster, block, codes)
        return codes

    def _verify_integer_scores(self, raster: Raster, scores: np.ndarray) -> None:
        is_scaled = self.scores is not None and not isinstance(self.scores.scale.value, str)
        is_checkable = is_scaled and not has_scale_tags(raster) and np.isfinite(scores).any()
        if is_checkable and not find_constant_sum(scores):
            raise self._create_error(raster, "its bands do not add up to a constant", "scores")

    def _verify_codes(self, raster: Raster, block: Block, codes: np.ndarray) -> None:
        if raster.is_rgb and raster.dtype == np.uint8 and self.band == 0:
            if ((block.values[1:3] != block.values[0]).any(axis=0) & (codes != NO_LABEL)).any():
                raise self._create_error(raster, "it is in colour", "codes")
        elif raster.count > max(self.band_count, 1):
            raise self._create_error(raster, f"it has {raster.count} bands", "codes")
        elif raster.dtype == np.uint8:
            for reference in self.palettes:
                if raster.palette != reference.palette:
                    reference.verify(raster, block.values[0][codes != NO_LABEL], self.role)

    def _create_error(self, raster: Raster, problem: str, expected: str) -> InterpretationError:
        return InterpretationError(
            f"{raster.origin}: {problem}, but the other files hold class {expected}. Save all the "
            f"files in the same way, or declare how to read them: --{self.role}-type labels, "
            "scores or colours."
        )


def order_bands(raster: Raster, block: Block, names: tuple[str | None, ...]) -> Block:
    """Put the bands of a file that names them in another order in the order of `names`."""
    stored = tuple(raster.band_names)
    if stored == names or len(set(stored)) < len(stored) or set(stored) != set(names):
        return block
    return Block(block.values[[stored.index(name) for name in names]], block.masked, block.outside)
