"""The map's layers for a viewport, as arrays. Colours are left to `plotting`."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from explorer.analysis.maps.counts import count_for_display
from explorer.analysis.maps.frame import get_map_frame, read_row_values
from explorer.analysis.maps.pyramids import TileLayer
from explorer.analysis.maps.sample_kernels import COLOUR_MEAN, MEAN, MISSING, MODE
from explorer.analysis.maps.viewport import Viewport
from explorer.core.errors import InputError, UnavailableError, format_unknown_name
from explorer.core.feature import Feature
from explorer.core.labels import NO_LABEL
from explorer.core.selection import MembershipPredicate, Selection, SelectionLike
from explorer.core.tile import Tile
from explorer.engine.query_engine import QueryEngine
from explorer.features.agreement import get_model_suffixes
from explorer.imaging import rendering
from explorer.index.columns import compute_feature_values

_STRETCH_TILE_COUNT = 16
_STRETCH_SAMPLES_PER_TILE = 20_000


@dataclass(frozen=True)
class AgreementLayer:
    """Pixel counts by outcome. The first half of the outcomes is correct, and the rest errors."""

    names: tuple[str, ...]
    counts: tuple[np.ndarray, ...]

    @property
    def error_fraction(self) -> np.ndarray:
        """float32; NaN in a cell without pixels."""
        half = len(self.counts) // 2
        correct, errors = sum(self.counts[:half]), sum(self.counts[half:])
        with np.errstate(invalid="ignore"):
            return np.divide(errors, correct + errors, dtype=np.float32)

    @property
    def outcomes(self) -> np.ndarray:
        """Each cell's int8 index in `names`, or -1. Any error outranks all correct pixels."""
        half, ranks = len(self.counts) // 2, np.zeros(self.counts[0].shape, np.int8)
        for index, counts in enumerate(self.counts):
            is_greater = counts > (self.counts[index - 1] if index % half else 0)
            np.maximum(ranks, is_greater * np.int8(index + 1), out=ranks)
        return ranks - np.int8(1)


def count_agreement(
    engine: QueryEngine,
    viewport: Viewport,
    class_code: int | None = None,
    where: SelectionLike = None,
) -> AgreementLayer:
    """Count correct pixels and errors in `where`, or the four outcomes of `class_code`."""
    selection = engine.resolve_selection(where)
    total = count_for_display(engine, viewport, selection)

    def count_equal(**values: int) -> np.ndarray:
        clauses = tuple(MembershipPredicate.from_values(*item) for item in values.items())
        return count_for_display(engine, viewport, selection & Selection(clauses))

    if class_code is None:
        errors = count_equal(correct=0)
        return AgreementLayer(("correct", "error"), (total - errors, errors))
    true_positives = count_equal(truth=class_code, pred=class_code)
    false_positives = count_equal(pred=class_code, correct=0)
    false_negatives = count_equal(truth=class_code, correct=0)
    true_negatives = total - true_positives - false_positives - false_negatives
    return AgreementLayer(
        ("true_negative", "true_positive", "false_positive", "false_negative"),
        (true_negatives, true_positives, false_positives, false_negatives),
    )


def sample_feature(engine: QueryEngine, viewport: Viewport, name: str) -> np.ndarray:
    """Return a feature's float32 values, with NaN where there is none.

    ``truth`` and ``pred`` give class codes. Zoomed out, a cell has approximately the mode of a
    discrete feature, and the mean of any other.
    """
    layer, frame = create_feature_layer(engine, name), get_map_frame(engine)
    if frame.locator:
        return layer.sample_viewport(frame.locator.grids, viewport).view(np.float32)
    assert frame.points is not None
    cells, values = viewport.find_cells(*frame.points), read_row_values(engine, name)
    is_visible = (cells >= 0) & ~np.isnan(values)
    cells, values = cells[is_visible], values[is_visible]
    out = np.full(viewport.height * viewport.width, np.nan, np.float32)
    if layer.reduction == MEAN:
        out[cells] = np.bincount(cells, values)[cells] / np.bincount(cells)[cells]
    else:
        out[cells] = values  # one of the points in the cell
    return out.reshape(viewport.shape)


def sample_prediction(engine: QueryEngine, viewport: Viewport, model: str) -> np.ndarray:
    """Like `sample_feature`, for the prediction of any model in the map of `engine`."""
    engines = {engine.name: engine, **engine.other_engines}
    if model not in engines:
        raise InputError(format_unknown_name("model", model, engines))
    crs = get_map_frame(engine).crs if engine.schema.spatial else ""
    if model == engine.name or (crs and crs == get_map_frame(engines[model]).crs):
        return sample_feature(engines[model], viewport, "pred")
    return sample_feature(engine, viewport, f"pred_{get_model_suffixes(engines)[model]}")


def create_feature_layer(engine: QueryEngine, name: str) -> TileLayer:
    if name == "tile":
        raise InputError("Invalid layer 'tile': expected a numeric feature.")
    feature = engine.registry.get_feature(name)
    is_discrete = feature.levels or (feature.wide_integers and not feature.coordinate)
    read_texels = partial(_read_feature_texels, feature)
    return TileLayer(engine, name, feature.label, read_texels, MODE if is_discrete else MEAN)


def _read_feature_texels(feature: Feature, tile: Tile) -> np.ndarray:
    values = compute_feature_values(feature, tile).astype(np.float32)
    if feature.name == "correct":
        values[tile.truth == NO_LABEL] = np.nan
    texels = values.view(np.uint32)
    texels[np.isnan(values)] = MISSING
    return texels


def sample_imagery(
    engine: QueryEngine, viewport: Viewport, date: int | None = None, false_colour: bool = False
) -> np.ndarray:
    """Return (height, width, 4) uint8 RGBA, transparent where there is no imagery.

    `date` is an index into ``schema.dates``; None gives the stored RGB image or the clear-sky
    composite. All tiles and dates share one contrast stretch, so that no seam shows.
    """
    schema, locator = engine.schema, get_map_frame(engine).locator
    if locator is None or not (schema.bands or schema.rgb):
        raise UnavailableError("The data has no imagery to map.")
    if date is not None and not 0 <= date < len(schema.dates):
        raise InputError(f"Invalid date: expected an index below {len(schema.dates)}, got {date}.")
    stretch = None
    if schema.bands and (date is not None or false_colour or not schema.rgb):
        fit_stretch = partial(_fit_shared_stretch, engine, false_colour)
        stretch = engine.result_cache.get_or_compute(("stretch", false_colour), fit_stretch)

    def read_texels(tile: Tile) -> np.ndarray | None:
        if stretch is None or tile.spectral is None:
            rgb, is_missing = tile.rgb, np.zeros(tile.shape, bool)
        else:
            image, _ = rendering.read_display_bands(tile, date, false_colour)
            rgb, is_missing = rendering.apply_stretch(image, stretch), np.isnan(image).all(axis=2)
        if rgb is None:
            return None
        rgba = np.full((*tile.shape, 4), 255, np.uint8)
        rgba[..., :3] = rgb
        return np.where(is_missing, MISSING, rgba.view(np.uint32)[..., 0])

    layer = TileLayer(engine, (date, false_colour), "the imagery", read_texels, COLOUR_MEAN)
    texels = layer.sample_viewport(locator.grids, viewport)
    texels *= texels != MISSING
    return texels[..., None].view(np.uint8)


def _fit_shared_stretch(engine: QueryEngine, false_colour: bool) -> rendering.Stretch:
    """Fit the stretch to evenly spread tiles, going on to others only if those have no imagery."""
    step, parts = -(-len(engine.tiles) // _STRETCH_TILE_COUNT), []
    for offset in range(step):
        for name in engine.tiles[(offset + step // 2) % step :: step]:
            with suppress(InputError):  # raised again, or left blank, when the tile is drawn
                if (tile := engine.tile_reader.read_tile(name)).spectral is not None:
                    _, samples = rendering.read_display_bands(tile, None, false_colour)
                    parts.append(samples[:: len(samples) // _STRETCH_SAMPLES_PER_TILE + 1].copy())
        if any(map(len, parts)):
            return rendering.fit_stretch(np.concatenate(parts), engine.schema, false_colour)
    return np.float32(0), np.float32(1)
