"""Design weights for a model whose truth is points with a `stratum` field."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from explorer.core.errors import InputError
from explorer.core.feature import Feature
from explorer.core.formatting import format_count, format_percent, format_truncated_list
from explorer.core.selection import SelectionLike
from explorer.core.source import POLYGON_LAYER
from explorer.core.tile import Tile
from explorer.engine.plan import AxisLike
from explorer.index.storage import load_arrays, save_arrays
from explorer.stats.stratified_blocks import POINT_FEATURE, StratifiedBlocks
from explorer.stats.stratified_sampling import compute_relative_areas

# The point and raster readers are imported on use, so that `metrics` on a table does not load them.
if TYPE_CHECKING:
    from explorer.analysis.survey.labelled_points import LabelledPoints
    from explorer.analysis.survey.map_scan import MapScan
    from explorer.engine.query_engine import QueryEngine

_CACHE_VERSION = 1
_MAX_UNSAMPLED_FRACTION = 0.01

_weights_cache: WeakKeyDictionary[QueryEngine, SampleWeights | None] = WeakKeyDictionary()


@dataclass(frozen=True)
class SampleWeights:
    """`weights` and `strata` have an entry for each index of the axis `POINT_FEATURE`."""

    weights: np.ndarray
    """The area that each point represents, with a mean of 1; 0 for a point that is left out."""
    strata: np.ndarray
    notes: tuple[str, ...]

    def build_blocks(self, max_count: int) -> StratifiedBlocks:
        is_used = self.weights > 0
        description = (
            f"{format_count(int(is_used.sum()), 'point')} weighted by stratum area, within each of "
            f"{len(np.unique(self.strata[is_used]))} strata"
        )
        return StratifiedBlocks.from_weights(self.weights, self.strata, description, max_count)


def get_sample_weights(engine: QueryEngine) -> SampleWeights | None:
    """Return the cached weights, or None unless the truth is a stratified sample of points.

    Raises InputError if it is one, but the sizes of its strata cannot be determined.
    """
    if engine not in _weights_cache:
        _weights_cache[engine] = _build_sample_weights(engine)
    return _weights_cache[engine]


def count_weighted(
    engine: QueryEngine, by: Sequence[AxisLike], where: SelectionLike = None
) -> np.ndarray:
    """Like `engine.count`, but each point of a stratified sample counts with its weight."""
    if (sample := get_sample_weights(engine)) is None:
        return engine.count(by, where)
    return np.tensordot(sample.weights, engine.count([POINT_FEATURE, *by], where), axes=1)


def get_map_scans(engine: QueryEngine) -> dict[str, MapScan]:
    """Return the cached scan of each model's map, starting with that of `engine`."""
    engines = {engine.name: engine} | engine.other_engines
    return {name: _get_scan(model) for name, model in engines.items()}


def _build_sample_weights(engine: QueryEngine) -> SampleWeights | None:
    if POLYGON_LAYER not in engine.schema.layers:
        return None
    from explorer.analysis.survey.labelled_points import select_labelled_points
    from explorer.io.sources.points import find_point_layer, find_stratum_field

    layer = find_point_layer(engine.source)
    if layer is None or not find_stratum_field(layer):
        return None
    points = select_labelled_points(layer, get_map_scans(engine))
    # `match_counts` tells this axis from that of the tiles by its length, so they must differ.
    level_count = len(layer.geometries) + (len(layer.geometries) + 1 == len(engine.tiles))
    feature = Feature(
        POINT_FEATURE,
        "Sample point",
        "Geometry",
        _compute_point_indices,
        levels=tuple(range(level_count)),
        on_demand=True,
    )
    engine.registry.ensure_features([feature])
    sample_counts = np.bincount(points.strata, minlength=len(points.scan.codes))
    weights, strata = np.zeros(level_count + 1), np.zeros(level_count + 1, np.int64)
    weights[points.indices] = points.scan.proportions[points.strata] / sample_counts[points.strata]
    weights[points.indices] *= compute_relative_areas(points.strata, points.pixel_areas)
    strata[points.indices] = points.strata
    notes = (
        "The truth is a stratified sample. Scores are weighted by the area of each point's stratum "
        f"in {points.model}, so they estimate the whole map's. Counts, the class balance "
        "and the scores of single tiles describe only the points.",
        *points.notes,
        *_check_unsampled_strata(engine, layer.path, points, sample_counts == 0),
    )
    return SampleWeights(weights * len(points.indices) / weights.sum(), strata, notes)


def _check_unsampled_strata(
    engine: QueryEngine, origin: str, points: LabelledPoints, is_unsampled: np.ndarray
) -> list[str]:
    """Return a note on the strata without a labelled point. Raises if they are not negligible."""
    if not is_unsampled.any():
        return []
    from explorer.analysis.survey.map_scan import get_class_names

    names = get_class_names(engine.source, points.scan.codes[is_unsampled].tolist())
    fraction = points.scan.proportions[is_unsampled].sum()
    problem = (
        f"{origin}: no labelled point is in the strata {format_truncated_list(names)}, which cover "
        f"{format_percent(fraction, 1)} of {points.model}."
    )
    if fraction > _MAX_UNSAMPLED_FRACTION:
        raise InputError(f"{problem} Label points there, or exclude those classes with --ignore.")
    return [f"{problem} The scores exclude that area."]


def _compute_point_indices(tile: Tile) -> np.ndarray:
    from explorer.io.sources.points import read_point_indices

    indices = read_point_indices(tile).astype(np.float32)
    indices[indices < 0] = np.nan
    return indices


def _get_scan(engine: QueryEngine) -> MapScan:
    from explorer.analysis.survey.map_scan import MapScan, scan_map

    path = engine.get_result_path("map-scan", [], _CACHE_VERSION)
    if path and (arrays := load_arrays(path)):
        return MapScan(**arrays)
    scan = scan_map(engine.source, has_points=True)
    if path:
        with suppress(InputError):
            save_arrays(path, vars(scan))
    return scan
