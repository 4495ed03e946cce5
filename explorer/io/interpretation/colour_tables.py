"""Gives the colours of colour-coded masks their class codes, alike for every model."""

from collections.abc import Collection, Sequence

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.labels import NO_LABEL
from explorer.core.legend import ClassStyle
from explorer.core.limits import MAX_CLASSES
from explorer.io.interpretation.colours import are_grey, invert_palette
from explorer.io.interpretation.scores import find_constant_sum
from explorer.io.interpretation.sides import RasterSide

_MAX_MASK_COLOURS = 64  # with a constant sum, more than these are scores


def resolve_colours(sides: Sequence[RasterSide]) -> dict[int, ClassStyle]:
    """Set each colour-coded side's `colour_table`, and return the classes that this defines."""
    config = sides[0].config
    styles = config.classes.items()
    declared = invert_palette({code: int(s.colour[1:], 16) for code, s in styles if s.colour})
    ignored = {int(colour[1:], 16): NO_LABEL for colour in config.ignore_colours}
    if is_type_declared := any(side.type == "colours" and not side.is_inferred for side in sides):
        for side in sides:
            side.type = "colours" if side.type is None and side.get_palette()[0] else side.type
    _decide_colours_or_scores(sides, declared)

    def is_incomplete(values: Collection[float]) -> bool:
        return are_grey(values) or (not declared and len(values) <= MAX_CLASSES + len(ignored))

    coloured = [side for side in sides if side.type == "colours"]
    seen = {int(c) for side in coloured for c in side.colour_scan.collect_while(is_incomplete)}
    are_listed = is_type_declared or (declared and seen <= {*declared, *ignored})
    if not coloured or (are_grey(seen) and not are_listed):
        return {}  # grey saved as RGB holds codes
    seen -= ignored.keys()
    table, classes = declared or _find_palette_table(sides, seen), {}
    if not table:
        if len(seen) > MAX_CLASSES:
            raise InputError(
                f"{coloured[0].origin}: the masks hold over {MAX_CLASSES} colours, the limit on "
                "classes. Is it a photograph, or a mask that was resized with interpolation?"
            )
        if config.classes:
            raise config.create_error(
                "classes", "needs each class's colour: the masks are in colour."
            )
        table = {colour: code for code, colour in enumerate(sorted(seen))}
        classes = {code: ClassStyle(f"#{c:06x}", f"#{c:06x}") for c, code in table.items()}
    for side in coloured:
        side.colour_table = table | ignored
    return classes


def _decide_colours_or_scores(sides: Sequence[RasterSide], declared: Collection[int]) -> None:
    """Three bytes with a constant sum are scores, unless something says that they are colours."""

    def may_be_either(values: Collection[float]) -> bool:
        channels = np.array(list(values), np.int64) >> np.array([[16], [8], [0]]) & 255
        has_constant_sum = not values or (0 not in values and find_constant_sum(channels))
        return len(values) <= _MAX_MASK_COLOURS and bool(has_constant_sum)

    undecided = {
        s: s.colour_scan.collect_while(may_be_either) for s in sides if s.type == "undecided"
    }
    if not undecided:
        return
    legends = [{*declared}, *({*side.get_palette()[0].values()} for side in sides)]
    are_masks = all(s.raster and s.raster.is_image_file and s.raster.is_rgb for s in sides)
    are_masks |= any(
        len(v) <= _MAX_MASK_COLOURS and not may_be_either(v) for v in undecided.values()
    )
    are_masks |= any(
        not are_grey(s.colour_scan.collect_while(are_grey)) for s in sides if s.type == "colours"
    )
    for side, values in undecided.items():
        side.type = "scores"
        if len(values) <= _MAX_MASK_COLOURS and (are_masks or any(map(values.issubset, legends))):
            side.type, side.scores, side.plane_count = "colours", None, 0


def _find_palette_table(sides: Sequence[RasterSide], seen: set[int]) -> dict[int, int]:
    """Return the codes that a palette gives the colours. A side that holds codes must have one."""
    ordered = sorted(sides, key=lambda side: side.type == "colours")
    for side in ordered:
        table = invert_palette(side.get_palette()[0])
        if seen <= table.keys():
            return {colour: table[colour] for colour in sorted(seen)}
        if side.type != "colours":
            raise InterpretationError(
                f"{ordered[-1].origin} is colour-coded, but {side.origin} holds codes. Give each "
                "class its colour under [classes] in dataset.toml. If its bands hold class scores, "
                f"give --{ordered[-1].role}-type scores. If one holds the class codes, give its "
                f"number as --{ordered[-1].role}-band."
            )
    return {}
