"""Test for a constant misregistration of a few pixels between the prediction and the truth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.reporting import BaseReport, ReportTable, format_estimate, to_jsonable
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.formatting import format_count
from explorer.core.selection import RangePredicate, SelectionLike
from explorer.features.offset_matches import MAX_OFFSET, OFFSET_MATCH_FEATURE
from explorer.stats import jackknife
from explorer.stats.jackknife import Estimate
from explorer.stats.metrics import compute_ratio
from explorer.stats.multiple_testing import (
    SIGNIFICANCE_LEVEL,
    apply_bonferroni_correction,
    compute_p_value,
)

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine


@dataclass(frozen=True, repr=False)
class ShiftReport(BaseReport):
    """The best-matching offset. The field names are the keys of `as_json`."""

    down: int
    right: int
    """With `down`, the displacement of the prediction from the truth, in pixels."""
    gain: Estimate
    """The accuracy at that offset minus the accuracy at zero offset."""
    significant: bool
    """Whether `gain` is positive after a Bonferroni correction for the number of offsets."""
    accuracy: np.ndarray
    """The accuracy of each offset, at ``[MAX_OFFSET + down, MAX_OFFSET + right]``."""
    pixel_count: int
    """The denominator of `accuracy`: the pixels in scope that have a prediction at every offset."""

    def format_sentences(self) -> list[str]:
        if np.isnan(self.gain.value):
            return ["The shift is undefined: no labelled pixel has a prediction at every offset."]
        return [
            self._format_conclusion(),
            f"Accuracy by offset is over the {format_count(self.pixel_count, 'pixel')} with a "
            "prediction at every offset, so it can differ from overall accuracy.",
        ]

    def _format_conclusion(self) -> str:
        if self.down == self.right == 0:
            return f"No constant shift: no offset up to {MAX_OFFSET} pixels increases accuracy."
        components = ((self.down, "up", "down"), (self.right, "left", "right"))
        offset = " and ".join(
            f"{format_count(abs(distance), 'pixel')} {directions[distance > 0]}"
            for distance, *directions in components
            if distance
        )
        change = f"changes accuracy by {format_estimate(self.gain, '+.2%')}"
        if self.significant:
            is_at_limit = MAX_OFFSET in (abs(self.down), abs(self.right))
            caveat = " The shift may be larger still." if is_at_limit else ""
            return (
                f"The prediction is displaced {offset}: moving it back {change}. "
                f"Check their co-registration.{caveat}"
            )
        reason = self.gain.get_undefined_reason()
        conclusion = f"Shift not tested ({reason})" if reason else "No significant shift"
        caveat = f", which is not significant after correcting for {self.accuracy.size - 1} offsets"
        return (
            f"{conclusion}: undoing the best offset, {offset}, {change}"
            f"{caveat if self.gain.significant else ''}."
        )

    def build_tables(self) -> list[ReportTable]:
        return []

    def as_json(self) -> dict[str, Any]:
        return to_jsonable(vars(self))


def estimate_shift(engine: QueryEngine, where: SelectionLike = None) -> ShiftReport:
    """Find and test the best offset, over the pixels in scope."""
    side = 2 * MAX_OFFSET + 1
    offsets = np.indices((side, side)).reshape(2, -1) - MAX_OFFSET
    blocks = get_resampling_blocks(engine)
    matches, pixel_counts = _count_matches(engine, blocks.axis, where, side**2)
    accuracy = compute_ratio(
        blocks.compute_replicates(matches), blocks.compute_replicates(pixel_counts)[:, None]
    )
    best = np.lexsort((np.hypot(*offsets), -matches.sum(axis=0)))[0]  # ties go to the shortest
    gain = accuracy[:, best] - accuracy[:, side**2 // 2]
    variance = jackknife.compute_variance(gain, blocks.dependence)
    effective_blocks = jackknife.compute_effective_blocks(
        blocks.sum_by_block(pixel_counts), blocks.dependence
    )
    p_value = compute_p_value(gain[0], variance, effective_blocks)
    p_value = apply_bonferroni_correction(p_value, side**2 - 1)
    return ShiftReport(
        down=int(offsets[0, best]),
        right=int(offsets[1, best]),
        gain=jackknife.compute_t_interval(gain[0], variance, effective_blocks, (-1, 1)),
        significant=bool(gain[0] > 0 and p_value < SIGNIFICANCE_LEVEL),
        accuracy=accuracy[0].reshape(side, side),
        pixel_count=int(pixel_counts.sum()),
    )


def _count_matches(
    engine: QueryEngine, block_axis: str, where: SelectionLike, offset_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (`block_axis`, offsets) match counts, and the pixel count along `block_axis`."""
    from explorer.imaging.registration import add_bit_counts

    name, scope, all_bits = OFFSET_MATCH_FEATURE, engine.get_scope(where), (1 << offset_count) - 1
    axis = engine.get_axis(name, (0, 1, all_bits, all_bits + 1))
    counts = engine.count([block_axis, axis], scope)[:, :-1]
    # Most pixels match at every offset or at none, so only the others are read.
    matches = np.repeat(counts[:, -1:], offset_count, axis=1)
    for rows in engine.iter_rows([block_axis, name], scope & RangePredicate(name, 1, all_bits)):
        add_bit_counts(matches, rows[block_axis].astype(np.int64), rows[name])
    return matches, counts.sum(axis=1)
