"""Class scores: their scale, and the class of each plane."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from explorer.core.errors import InterpretationError
from explorer.core.labels import NO_LABEL, find_run_starts
from explorer.core.scene import Block, Raster
from explorer.io.interpretation.scanning import MaximumExtractor, ScoreExtractor, TileSet
from explorer.io.interpretation.values import apply_scale_tags, find_distinct, has_scale_tags
from explorer.io.names import fold_name
from explorer.io.value_scan import ValueScan

LOGITS, UNNORMALISED = "logits", "unnormalised"
_SCALES = (1, 100, 255, 1000, 10_000, 65_535)
_MIN_GRADED_VALUES = 20
_TOLERANCE = 0.01  # half precision and rounding push a probability this far past its range

type Scale = float | str
"""The stored value of probability 1, or LOGITS, or UNNORMALISED for counts such as votes."""


def are_probabilities(values: np.ndarray) -> bool:
    return not ((values < -_TOLERANCE) | (values > 1 + _TOLERANCE)).any()


def _are_graded_probabilities(values: np.ndarray) -> bool:
    """A tile of logits may lie from 0 to 1 by chance only if it is constant or tiny."""
    is_large = np.isfinite(values[0]).sum() >= _MIN_GRADED_VALUES
    return bool(is_large and are_probabilities(values) and np.nanmin(values) < np.nanmax(values))


def find_constant_sum(scores: np.ndarray) -> int | None:
    """Return the usual scale that every pixel's scores (planes first) add up to, if any."""
    totals = scores.sum(axis=0, dtype=np.float64)
    totals = totals[np.isfinite(totals) & (totals != 0)]
    if not totals.size or (scores < -_TOLERANCE).any():
        return None
    low, high, count = totals.min(), totals.max(), len(scores)
    relative_error = 0.02 if (totals % 1).any() else 0
    for scale in _SCALES:
        # Truncation loses up to 1 in each plane, and rounding gains up to 0.5.
        error = max(count * (scale > 1), relative_error * scale)
        if scale - error <= low and high <= scale + max(error / 2, relative_error * scale):
            return scale
    return None


def infer_scale(sample: np.ndarray, is_integer: bool, score_type: str | None) -> Scale:
    """Return the scale of several planes of scores."""
    if score_type == LOGITS:
        return LOGITS
    if scale := find_constant_sum(sample) or int(are_probabilities(sample)):
        return scale
    return UNNORMALISED if (is_integer or score_type) and not (sample < 0).any() else LOGITS


@dataclass(frozen=True)
class BandScale:
    """The scale of a dataset's scores, with what is needed to verify it on each tile."""

    value: Scale = 1
    origin: str = field(default="", repr=False)
    """A file that shows it; empty if it was declared."""
    others: tuple[float, ...] = ()
    """Smaller scales that some files may be on, because no tile's maximum is just above them."""

    def verify(
        self, scores: np.ndarray, origin: str, role: str, is_positive: np.ndarray | None = None
    ) -> None:
        """Raise if the valid `scores` of one band and tile are on one of the `others` scales.

        That is so if their maximum is near that scale, and either saturates at it, or reading
        them on it reproduces the truth (`is_positive`).
        """
        maximum = scores.max(initial=0)
        for scale in (scale for scale in self.others if 0.75 * scale <= maximum <= scale):
            is_other = maximum > 0.99 * scale and len(find_distinct(scores)) >= _MIN_GRADED_VALUES
            if is_positive is None:
                is_other |= scale == 1
            else:
                is_high = scores > scale / 2
                is_other |= 2 * np.sum(is_high & is_positive) > np.sum(is_high | is_positive)
            if is_other and (scale > 1 or (scores % 1).any()):
                raise InterpretationError(
                    f"{origin}: seems to hold probabilities from 0 to {scale:g}, but {self.origin} "
                    f"needs 0 to {self.value:g}. Save all the files on one scale. If they are all "
                    f"on the larger one, give --{role}-scale {self.value:g}."
                )


def infer_band_scale(
    tiles: TileSet, role: str, extractor: ScoreExtractor
) -> tuple[BandScale, float | None]:
    """Like `infer_single_band_scale`, for the rasters of `role`."""
    scale, nodata = infer_single_band_scale(tiles.scan(role, extractor))
    has_several_files = len(tiles.scenes) > 1 or len(tiles.scenes[0].get_paths(role)) > 1
    if isinstance(scale.value, str) or scale.value == 1 or not has_several_files:
        return scale, nodata
    maxima = tiles.scan(
        role, MaximumExtractor(extractor.band, nodata or extractor.nodata, extractor.use_scale_tags)
    ).collect_while(lambda _: True)
    others = [s for s in _SCALES if s < scale.value and not any(s < m <= 1.25 * s for m in maxima)]
    return replace(scale, others=tuple(others)), nodata


def infer_single_band_scale(scan: ValueScan) -> tuple[BandScale, float | None]:
    """Return the scale of one band of scores, and an untagged value that is nodata."""

    def is_undecided(values: Collection[float]) -> bool:
        """Only logits, or fractions up to 1, settle it: any tile can raise another scale."""
        fractions = [value for value in values if value % 1]
        if not fractions:
            return True
        return min(fractions) >= -_TOLERANCE and max({*values} - {255}) > 1 + _TOLERANCE

    values = scan.collect_while(is_undecided)
    fractions = [value for value in values if value % 1]
    if min(fractions, default=0) < -_TOLERANCE:
        return BandScale(LOGITS, scan.origins[min(fractions)]), None
    # Beside fractions, or many percentages and nothing from 101 to 254, 255 is the usual nodata.
    others = values - {255}
    is_graded = len(others) >= _MIN_GRADED_VALUES or bool(fractions)
    nodata = 255 if 255 in values and is_graded and max(others) <= 100 else None
    maximum = max(others if nodata else values, default=0)
    if fractions and max(fractions) <= 1 + _TOLERANCE < maximum:
        raise InterpretationError(
            f"{scan.origins[max(fractions)]}: holds fractions from 0 to 1, but "
            f"{scan.origins[maximum]} holds whole numbers up to {maximum:g}. Save all the files "
            "on one scale, with any nodata value tagged."
        )
    scale = next((scale for scale in _SCALES if maximum <= scale + _TOLERANCE), maximum)
    return BandScale(scale, scan.origins.get(maximum, "")), nodata


@dataclass(frozen=True)
class ScoreDecoder:
    """Converts stored scores to probabilities. One plane scores the second of two classes."""

    planes: tuple[int, ...]
    """The indices of the scores among the raster's planes."""
    band_count: int
    scale: BandScale = field(default_factory=BandScale)
    codes: tuple[int, ...] | None = None
    """The stored code of each class; None for the dataset's classes in ascending order."""
    threshold: float | None = None
    nodata: tuple[float, ...] = ()

    @property
    def effective_threshold(self) -> float:
        return 0.5 if self.threshold is None else self.threshold

    def read_scores(self, raster: Raster, block: Block) -> np.ndarray:
        """Return (planes, H, W) floats, all NaN at a pixel without scores."""
        if raster.count != self.band_count:
            raise InterpretationError(
                f"{raster.origin}: has {raster.count} bands of class scores, but the other files "
                f"have {self.band_count}. Save all of a model's files in the same way."
            )
        stored = (
            block.values if len(self.planes) == raster.count else block.values[list(self.planes)]
        )
        scores = stored.astype(np.result_type(stored.dtype, np.float32))
        if has_scale_tags(raster):
            scores = apply_scale_tags(raster, block.values.astype(scores.dtype))[list(self.planes)]
        first = stored[0]
        is_void = np.isin(
            first, self.nodata if raster.nodata is None else (*self.nodata, raster.nodata)
        )
        if len(stored) > 1:
            # Equal planes are a fill value, unless they are a plausible tie of negative logits.
            is_negative_fill = first <= -100 if self.scale.value == LOGITS else first < 0
            is_void |= (first == 0) | (first == 255) | is_negative_fill
            is_void &= (stored == first).all(axis=0) if is_void.any() else False
            if raster.nodata is not None and not 0 <= raster.nodata <= 255:
                scores[stored == raster.nodata] = np.nan
        elif self.scale.value != LOGITS:
            is_void |= first <= -1
        scores[:, is_void if block.masked is None else is_void | block.masked] = np.nan
        return scores

    def to_probabilities(self, scores: np.ndarray, origin: str) -> np.ndarray:
        """Return (classes, ...) float32. Raises if `scores` contradict the dataset's scale."""
        scores = scores.astype(np.float32, copy=False)
        is_single, scale = len(scores) == 1, self.scale.value
        if not is_single and (scale != 1 or not are_probabilities(scores)):
            # A constant sum proves this file's scale, whatever that of the others.
            scale = find_constant_sum(scores) or scale
        if scale == LOGITS and self.scale.origin and _are_graded_probabilities(scores):
            raise InterpretationError(
                f"{origin}: holds only scores from 0 to 1, but other files hold logits. If these "
                "are logits too, give --score-type logits. Otherwise save all the files on one "
                f"scale; compare {self.scale.origin}."
            )
        with np.errstate(invalid="ignore", over="ignore"):
            if scale == LOGITS and is_single:
                scores = 1 / (1 + np.exp(-scores))
            elif scale == LOGITS:
                scores = np.exp(scores - scores.max(axis=0))
            if isinstance(scale, str) and not is_single:
                scores = scores / scores.sum(axis=0)
            elif not isinstance(scale, str) and scale != 1:
                scores = scores / np.float32(scale)
        if not are_probabilities(scores):
            raise InterpretationError(
                f"{origin}: holds scores outside 0 to {self.scale.value}, the range of "
                f"{self.scale.origin or 'the other scores'}. If they are all logits, give "
                "--score-type logits. Otherwise save them all on one scale."
            )
        return np.concatenate([1 - scores, scores]) if is_single else scores

    def to_stored_codes(self, scores: np.ndarray, origin: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the code of the top class, and where there are no scores."""
        is_nan = np.isnan(scores)
        if len(scores) == 1:
            top = (self.to_probabilities(scores, origin)[1] > self.effective_threshold).view(
                np.uint8
            )
        else:
            top = (np.where(is_nan, -np.inf, scores) if is_nan.any() else scores).argmax(axis=0)
        return np.array(self.codes, np.int32)[top], is_nan.all(axis=0)

    def describe(self) -> str:
        scale = self.scale.value
        scale = scale if isinstance(scale, str) else f"probabilities from 0 to {scale:g}"
        if len(self.planes) == 1:
            return f"one band of {scale}; positive above {self.effective_threshold:g}"
        return f"{len(self.planes)} bands of {scale}"


def merge_planes(prob: np.ndarray, codes: Sequence[int]) -> np.ndarray:
    """Return one plane for each of `get_merged_codes(codes)`: merged classes add theirs."""
    if (merged := get_merged_codes(codes)) == tuple(codes):
        return prob
    return np.stack([prob[np.equal(codes, code)].sum(axis=0) for code in merged])


def get_merged_codes(codes: Sequence[int]) -> tuple[int, ...]:
    return tuple(code for code in dict.fromkeys(codes) if code != NO_LABEL)


def match_plane_names(
    names: Sequence[str | None], class_names: Mapping[int, str], seen_codes: Collection[float]
) -> tuple[int, ...] | None:
    """Return the codes of planes that are all named after classes, or after codes (`prob_3`)."""
    codes_by_name = {fold_name(name): code for code, name in class_names.items()}
    prefix = r"(?i)^(?:prob(?:a|ability)?|p|score|class)[_ -]+"
    texts = [re.sub(prefix, "", name or "") for name in names]
    codes = [
        codes_by_name.get(fold_name(name or ""), codes_by_name.get(fold_name(text)))
        for name, text in zip(names, texts, strict=True)
    ]
    if None in codes and all(re.fullmatch(r"-?\d{1,9}", text) for text in texts):
        codes = list(map(int, texts))
        codes *= set(codes) >= set(seen_codes)  # otherwise the numbers are only positions
    if len(codes) < 2 or None in codes or len(set(codes)) < len(codes):
        return None
    return tuple(code or 0 for code in codes)


def check_plane_order(
    prob: np.ndarray, codes: Sequence[int] | None, pred: np.ndarray, origin: str, min_count: int
) -> None:
    """Raise if two predicted classes each have nearly all their maxima in another class's plane.

    Smoothing or a threshold moves pixels between classes, but never exchanges two planes. With
    `codes` None, the planes need only be in ascending order of code.
    """
    step = 1 + pred.size // 20_000
    prob, pred = prob.reshape(len(prob), -1)[:, ::step], pred.ravel()[::step]
    prob = np.where(np.isnan(prob), 0, prob)
    is_valid = (pred != NO_LABEL) & (prob.max(axis=0) > prob.min(axis=0))
    pred, top = pred[is_valid], prob.argmax(axis=0)[is_valid]
    classes = np.unique(pred[find_run_starts(pred)[: len(pred)]])
    rows = np.searchsorted(classes, pred)
    counts = np.bincount(rows * len(prob) + top, minlength=len(classes) * len(prob)).reshape(
        -1, len(prob)
    )
    is_clear = counts.max(axis=1, initial=0) >= np.maximum(0.8 * counts.sum(axis=1), min_count)
    planes = dict(
        zip(classes[is_clear].tolist(), counts.argmax(axis=1)[is_clear].tolist(), strict=True)
    )
    planes = {code: plane for code, plane in planes.items() if [*planes.values()].count(plane) == 1}
    if codes is None:
        is_wrong = list(planes.values()) != sorted(planes.values())
    else:
        is_wrong = sum(codes[plane] != code for code, plane in planes.items()) > 1
    if is_wrong:
        pairs = ", ".join(f"{code} with plane {plane + 1}" for code, plane in planes.items())
        raise InterpretationError(
            f"{origin}: the order of the probabilities (the planes, or the prob_ columns) "
            f"contradicts the prediction, which pairs class {pairs}. List each plane's code as "
            "--prob-classes ('prob_classes'), or give class names in that order as --classes."
        )
