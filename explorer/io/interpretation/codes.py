"""Which stored values are classes, decided over the whole dataset for rasters and tables alike."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from explorer.core.errors import InterpretationError
from explorer.core.formatting import format_truncated_list
from explorer.core.labels import NO_LABEL, LabelMapping
from explorer.core.source import Fact
from explorer.io.config.options import Config
from explorer.io.value_scan import ValueScan

_MAX_GREY_LEVELS = 16


@dataclass(eq=False)
class Side:
    """The truth, or the prediction, of one model."""

    role: str
    model: str
    config: Config
    origin: str
    scan: ValueScan | None = None
    """Its stored values other than tagged nodata; None for class scores."""
    plane_count: int = 0
    """The number of classes that its scores cover."""
    grey_level_count: int | None = None
    is_native: bool = False
    facts: list[Fact] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.mapping = self.config.get_label_mapping(self.model if self.role == "pred" else None)

    def get_codes(self, values: Collection[float]) -> set[float]:
        """Return the class codes among stored `values`."""
        return self.mapping.map_values(values)

    def get_candidates(self, values: Collection[float]) -> set[float]:
        """As `get_codes`, but 255 is kept unless it is declared to be ignored."""
        mapping = self.mapping.with_declared_codes([255])
        return mapping.map_values(values)

    def declare_classes(self, codes: Sequence[int], recode: dict[int, int], reason: str) -> None:
        mapping = self.mapping
        merged = recode | {old: recode.get(new, new) for old, new in mapping.recode.items()}
        self.mapping = LabelMapping(mapping.ignore, (*mapping.declared_codes, *codes), merged)
        options: dict[str, object] = {"classes": {code: {} for code in codes}}
        if recode:
            options["recode"] = {self.model if self.role == "pred" else "truth": merged}
            reason += ", read as " + ", ".join(f"{old} → {new}" for old, new in recode.items())
        self.facts.append(Fact("class codes", reason, "values", options))


def resolve_special_values(sides: Sequence[Side]) -> None:
    """Make 255 or -1 a class on every side where the dataset's values allow no other reading."""
    if not any(255 in (side.mapping.ignore or ()) for side in sides):
        _resolve_grey_levels(sides)
    if not any(s.is_native or s.mapping.ignore is not None or s.config.classes for s in sides):
        _resolve_signed_labels(sides)


def count_grey_levels(values: Collection[float]) -> int | None:
    """Return the fewest levels, evenly spread from 0 to 255, that include `values`."""
    for count in range(2, _MAX_GREY_LEVELS + 1):
        step = 255 / (count - 1)
        levels = {round(v / step) for v in values if 0 <= v <= 255 and v % 1 == 0}
        is_close = all(
            v in (0, 255) or (2 < v < 253 and abs(v - round(v / step) * step) <= 1.5)
            for v in values
        )
        if is_close and len(levels) == len(values):
            return count
    return None


def _resolve_grey_levels(sides: Sequence[Side]) -> None:
    def collect(side: Side, condition: Callable[[set[float]], object]) -> set[float]:
        assert side.scan
        return side.get_candidates(
            side.scan.collect_while(lambda v: condition(side.get_candidates(v)))
        )

    values = {side: collect(side, count_grey_levels) for side in sides if side.scan}
    grey = [side for side in values if count_grey_levels(values[side]) and any(values[side])]
    levels = set[float]().union(*(values[side] for side in grey))
    stated_count = next(filter(None, (side.grey_level_count for side in grey)), None)
    count = stated_count or count_grey_levels(levels)
    if not count or not (stated_count or 255 in levels):
        return
    indices = set(range(count))
    others = {s: collect(s, lambda v: v <= {*indices, 255}) for s in values if s not in grey}
    small = set[float]().union(*others.values())
    declared = {code for side in sides for code in side.config.classes}
    if declared and 255 not in declared and declared != indices:
        return
    # Truth that is all 255 is unlabelled, and a prediction that is all 255 is missing.
    if (0 not in levels | small) or (any(small) and levels == {255}):
        return
    is_decided = 255 in declared or any(side.mapping.ignore is not None for side in sides)
    fits = small <= indices and all(side.plane_count <= count for side in sides)
    if not (fits and (stated_count or len(levels | {0}) == count)):
        is_foreground_possible = small == {0, 1, 255} and all(side.role == "pred" for side in grey)
        is_spread = 2 < count < 2 * len(levels)
        if not is_decided and (is_spread or (levels == {0, 255} and is_foreground_possible)):
            option = "--ignore none" if is_spread else "--recode pred:255=1"
            raise InterpretationError(
                f"{grey[0].origin}: holds only {', '.join(f'{v:g}' for v in sorted(levels))}. If "
                f"255 is a class, give {option}. If it means no label, give --ignore 255."
            )
        return
    index_of = {int(level): round(level * (count - 1) / 255) for level in sorted(levels - {0})}
    codes = sorted({0, *index_of})
    reason = f"the grey levels {', '.join(map(str, codes))} are all classes"
    if 255 in declared:
        level_of = {i: level for level, i in index_of.items() if i not in declared and i in small}
        for side in others if level_of else ():
            side.declare_classes(codes, level_of, reason)
    elif any(small) or declared:
        for side in grey:
            side.declare_classes(sorted(indices), index_of, reason)
    else:
        for side in sides:
            side.declare_classes(codes, {}, reason)


def _resolve_signed_labels(sides: Sequence[Side]) -> None:
    signs, seen = {-1, 1}, {"truth": set[float](), "pred": set[float]()}
    for side in sides:
        if side.mapping.recode or side.plane_count > 2:
            return
        seen[side.role] |= side.scan.collect_while(signs.issuperset) if side.scan else set()
        if not signs.issuperset(seen[side.role]):
            return
    if -1 in seen["truth"] and 1 in seen["truth"] | seen["pred"]:
        for side in sides:
            side.declare_classes((-1, 1), {}, "only -1 and 1 occur, so both are classes")


def resolve_plane_codes(count: int, pred: Side, truth: Side) -> list[tuple[int, ...]]:
    """Return the possible stored codes of `count` unnamed score planes, the likeliest first."""
    config, recode = pred.config, pred.mapping.recode
    declared = tuple(sorted(set(pred.mapping.declared_codes)))
    if len(declared) == count and not recode:
        return [declared]
    assert truth.scan is not None
    stored = truth.scan.collect_while(lambda values: len(_get_stored(truth, values)) < count)
    codes = truth.get_codes(stored)
    observed = [tuple(sorted(map(int, values))) for values in (_get_stored(truth, stored), codes)]
    ranges = [tuple(range(first, first + count)) for first in (0, 1)]
    has_side_recode = recode != truth.mapping.recode and bool(recode)
    candidates = [tuple(sorted(recode)), *ranges] * has_side_recode + observed + ranges
    fitting = [c for c in candidates if len(c) == count and codes <= {recode.get(v, v) for v in c}]
    if not fitting:
        raise create_plane_error(pred.origin, count, codes or config.classes)
    return list(dict.fromkeys(fitting))


def check_plane_agreement(
    candidates: Sequence[tuple[int, ...]],
    samples: Iterable[tuple[np.ndarray, np.ndarray]],
    pred: Side,
) -> None:
    """Raise if a later candidate agrees with far more labels than the first.

    `samples` are pairs of the truth's codes and the index of the top plane.
    """
    plane_codes = pred.mapping.to_class_codes(np.array(candidates), pred.origin)
    agreement, total = np.zeros(len(candidates)), 0
    for labels, top_planes in samples if len(candidates) > 1 else ():
        is_labelled = labels != NO_LABEL
        agreement += (plane_codes[:, top_planes[is_labelled]] == labels[is_labelled]).sum(axis=1)
        total += int(is_labelled.sum())
    if agreement.max() - agreement[0] > 0.25 * total:
        best = ",".join(map(str, candidates[int(agreement.argmax())]))
        first = ",".join(map(str, candidates[0]))
        raise InterpretationError(
            f"{pred.origin}: the truth lacks a class, so the planes allow two readings. Give "
            f"--prob-classes {best}, which agrees far better with the truth, or --prob-classes "
            f"{first} ('prob_classes')."
        )


def get_declared_plane_codes(config: Config, count: int, origin: str) -> tuple[int, ...] | None:
    if config.prob_classes and len(config.prob_classes) != count:
        problem = f"lists {len(config.prob_classes)} codes, but {origin} scores {count} classes."
        raise config.create_error("prob_classes", problem)
    return config.prob_classes


def describe_plane_codes(codes: tuple[int, ...] | None, origin: str) -> Fact:
    if codes is None:
        return Fact("scored classes", "all classes, in ascending order of code", "default")
    return Fact("scored classes", ", ".join(map(str, codes)), origin, {"prob_classes": codes})


def _get_stored(side: Side, values: Collection[float]) -> list[float]:
    return [value for value in values if side.get_codes([value])]


def create_plane_error(
    origin: str, count: int, truth_codes: Collection[float]
) -> InterpretationError:
    codes = format_truncated_list([f"{code:g}" for code in sorted(truth_codes)], 12)
    return InterpretationError(
        f"{origin}: holds the scores of {count} classes, but the truth has the codes {codes}. List "
        "the code of each class that is scored as --prob-classes ('prob_classes'). One band of "
        "fractions scores two classes; a continuous raster can be given as a --layer."
    )


def is_implausible_as_labels(truth_codes: Collection[float], pred_codes: Collection[float]) -> bool:
    """Return whether the prediction has far more values than the truth has classes."""
    return len(set(pred_codes) - set(truth_codes)) >= max(8, 3 * len(truth_codes))


def create_pred_type_error(origin: str, truth_count: int, pred_count: int) -> InterpretationError:
    return InterpretationError(
        f"{origin}: the prediction has {pred_count} distinct values, but the truth has "
        f"{truth_count} classes. If they are class scores, give --pred-type scores. "
        "If they are class codes, give --pred-type labels."
    )


def describe_ignored_values(side: Side, nodata: float | None) -> Fact:
    if (ignore := side.config.ignore) is not None:
        text = ", ".join(map(str, side.mapping.ignore or ())) or "none"
        return Fact("no class", text, side.config.origins["ignore"], {"ignore": ignore})
    parts = [
        text
        for value, text in ((-1, "negative values"), (255, "255"))
        if not side.get_codes([value])
    ]
    if nodata is None:
        return Fact("no class", ", ".join(parts) or "none", "default")
    return Fact("no class", ", ".join([f"nodata {nodata:g}", *parts]), "metadata")
