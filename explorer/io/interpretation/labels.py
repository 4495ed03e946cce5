"""Builds the decoders of every model's truth and prediction, which share their class codes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.labels import NO_LABEL
from explorer.core.legend import ClassStyle
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.core.source import Fact
from explorer.io.formats.sidecars import read_auxiliary_metadata
from explorer.io.interpretation import codes, colours, scores
from explorer.io.interpretation.categories import merge_code_names
from explorer.io.interpretation.colour_tables import resolve_colours
from explorer.io.interpretation.decoder import LabelDecoder, order_bands
from explorer.io.interpretation.scanning import SAMPLE_SIZE, TileSet, WindowReader
from explorer.io.interpretation.sides import RasterSide
from explorer.io.names import fold_name
from explorer.io.value_scan import ValueScan


@dataclass
class Labels:
    """The interpretation of one model's truth and prediction."""

    truth: LabelDecoder
    pred: LabelDecoder
    truth_side: RasterSide
    facts: dict[str, list[Fact]]
    classes: dict[int, ClassStyle]
    """Classes made from colours."""
    class_names: dict[int, str]
    class_colours: dict[int, str]


def interpret_labels(tile_sets: Sequence[TileSet]) -> list[Labels]:
    pairs = [(RasterSide(tiles, "truth"), RasterSide(tiles, "pred")) for tiles in tile_sets]
    sides = [side for pair in pairs for side in pair if side.raster]
    colour_classes = resolve_colours(sides) if sides else {}
    for side in sides:
        if side.colour_table:
            side.scan = ValueScan(dict.fromkeys(side.colour_table.values(), side.origin))
        elif side.type != "scores":
            side.band = side.band or 0
            side.scan = side.create_scan()
            if not side.is_native:  # an unusable native model is left out, and the others open
                _check_first_values(side, side.scan)
    if not tile_sets[0].scene_set.is_partial:
        codes.resolve_special_values([side for side in sides if not side.colour_table])
    return [_build_labels(truth, pred, colour_classes) for truth, pred in pairs]


def _check_first_values(side: RasterSide, scan: ValueScan) -> None:
    """Refuse a continuous raster on opening, and not only when its tiles are indexed."""
    values = sorted(scan.collect_while(lambda values: not values))
    origin = scan.origins[values[0]] if values else side.origin
    try:
        side.mapping.to_class_codes(np.array(values), origin)
        if len(values) > MAX_CLASSES + 2:
            raise create_class_limit_error(origin, len(values))
    except InputError as error:
        hint = " If it holds the score of the positive class, give --pred-type scores."
        raise InterpretationError(f"{error}{hint * (side.role == 'pred')}") from None


def _build_labels(truth: RasterSide, pred: RasterSide, classes: dict[int, ClassStyle]) -> Labels:
    names, class_colours, facts = dict[int, str](), dict[int, str](), {}
    for side in (pred, truth):  # the truth's metadata wins
        side_names = _recode_keys(_read_class_names(side), side.mapping.recode)
        if not (pred.config.pred_type or pred.scores or truth.colour_table or pred.colour_table):
            _check_shared_names(names, side_names, pred, truth)
        names |= side_names
        palette = {code: c for c, code in side.colour_table.items()} or side.get_palette()[0]
        if not colours.are_grey(palette.values()):
            texts = {code: f"#{colour:06x}" for code, colour in palette.items()}
            class_colours = _recode_keys(texts, side.mapping.recode)
    for side in (truth, pred):
        if side.scores:
            _resolve_score_codes(side, truth, names | side.config.class_names)
        if side.raster:
            nodata = None if side.raster.vector_layer else side.raster.nodata
            ignored = codes.describe_ignored_values(side, nodata)
            facts[side.role] = [_describe_type(side, side.raster.count), *side.facts, ignored]
    decoders = _create_decoder(truth, truth), _create_decoder(pred, truth)
    return Labels(*decoders, truth, facts, classes, names, class_colours)


def _check_shared_names(
    pred_names: dict[int, str], truth_names: dict[int, str], pred: RasterSide, truth: RasterSide
) -> None:
    """Raise if the two sides give one class name different codes, and neither is recoded."""
    pred_codes, truth_codes = (
        {
            fold_name(name): code
            for code, name in names.items()
            if [*names.values()].count(name) == 1
        }
        for names in (pred_names, truth_names)
    )
    changes = [f"{c}={truth_codes[n]}" for n, c in pred_codes.items() if truth_codes.get(n, c) != c]
    if changes and not pred.config.recode:
        raise InterpretationError(
            f"{pred.origin} and {truth.origin} give the same class names different codes. If the "
            f"names are right, give --recode pred:{','.join(changes)}. If the codes are, give "
            "--pred-type labels."
        )


def _read_class_names(side: RasterSide) -> dict[int, str]:
    """Return the names that the files give to stored values. Each chip may list only its own."""
    paths = dict.fromkeys(p for scene in side.tiles.scenes for p in scene.get_paths(side.role))
    tables = [(raster.origin, raster.class_names) for raster in side.rasters]
    tables += [(path, read_auxiliary_metadata(path).class_names) for path in paths]
    declared = side.mapping.recode.keys() | side.config.class_names.keys()
    return merge_code_names(tables, declared, "classes")


def _recode_keys(table: dict[int, str], recode: dict[int, int]) -> dict[int, str]:
    moved = {new: table[old] for old, new in recode.items() if old in table}
    return moved | {code: value for code, value in table.items() if code not in recode}


def _resolve_score_codes(side: RasterSide, truth: RasterSide, class_names: dict[int, str]) -> None:
    assert side.scores and side.raster
    count, config, origin = max(len(side.scores.planes), 2), side.config, "metadata"
    names = [side.raster.band_names[i] for i in side.scores.planes if side.raster.band_names]
    seen = truth.get_codes(truth.scan.origins) if truth.scan and not side.mapping.recode else ()
    if plane_codes := codes.get_declared_plane_codes(config, count, side.origin):
        origin = config.origins["prob_classes"]
    elif not (plane_codes := scores.match_plane_names(names, class_names, seen)):
        origin = "values"
        if side is truth:
            plane_codes = tuple(config.classes if len(config.classes) == count else range(count))
        elif side.band is None:
            candidates = codes.resolve_plane_codes(count, side, truth)
            codes.check_plane_agreement(candidates, _sample_top_planes(side, truth), side)
            plane_codes = candidates[0]
    side.scores = replace(side.scores, codes=plane_codes)
    side.facts.append(codes.describe_plane_codes(plane_codes, origin))
    if plane_codes and side.band is None:
        side.mapping = side.mapping.with_declared_codes(plane_codes)
        side.scan = ValueScan(dict.fromkeys(plane_codes, side.origin))


def _sample_top_planes(
    side: RasterSide, truth: RasterSide
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the truth's codes and the index of the top score, for a few tiles."""
    assert side.scores and side.raster
    truth_decoder = _create_decoder(truth, truth)
    decoder = replace(side.scores, codes=tuple(range(side.plane_count)))
    for tile in side.tiles.spread_windows[:SAMPLE_SIZE]:
        with suppress(InputError):  # reported when the tile is indexed
            reader = WindowReader(*tile)
            labels = truth_decoder.decode(reader.base, reader.read(reader.base))
            raster = reader.get_rasters("pred")[0]
            block = order_bands(raster, reader.read(raster), tuple(side.raster.band_names))
            top, is_void = decoder.to_stored_codes(
                decoder.read_scores(raster, block), raster.origin
            )
            yield labels[~is_void], top[~is_void]


def _create_decoder(side: RasterSide, truth: RasterSide) -> LabelDecoder:
    if side.raster is None:
        return LabelDecoder(side.role, side.mapping)
    is_comparable = side.mapping.recode == truth.mapping.recode and not truth.colour_table
    others = [side, truth] if side is not truth and is_comparable else [side]
    if "labels" in (side.config.truth_type, side.config.pred_type):
        others = []  # the indices are declared to be the codes
    palettes = [colours.PaletteReference(*other.get_palette(), other is side) for other in others]
    return LabelDecoder(
        side.role,
        side.mapping,
        side.band,
        side.colour_table,
        side.scores,
        side.raster.count,
        tuple(side.raster.band_names),
        side.is_inferred,
        tuple(reference for reference in palettes if reference.palette),
    )


def _describe_type(side: RasterSide, band_count: int) -> Fact:
    if side.colour_table:
        table = {code: f"#{c:06x}" for c, code in side.colour_table.items() if code != NO_LABEL}
        text = ", ".join(f"{colour} = {code}" for code, colour in table.items())
        classes = {code: {"colour": colour} for code, colour in table.items()}
        return Fact("holds", f"colours: {text}", side.type_origin, {"classes": classes})
    if side.band is None and side.scores:
        return Fact(
            "holds", side.scores.describe(), side.type_origin, {f"{side.role}_type": "scores"}
        )
    text = "class codes" + f" in band {(side.band or 0) + 1}" * (band_count > 1)
    return Fact(
        "holds", f"{text}, and {side.scores.describe()}" if side.scores else text, side.type_origin
    )
