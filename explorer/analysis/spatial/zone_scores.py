"""Scores, areas and outlines of each zone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.area import SQUARE_METRES_PER_HECTARE
from explorer.analysis.accuracy.intervals import METRICS, estimate_scores
from explorer.analysis.reporting import MetricMask, build_dataframe
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.analysis.survey.weights import count_weighted, get_sample_weights
from explorer.core.errors import UnavailableError
from explorer.core.legend import Legend
from explorer.core.selection import Selection, SelectionLike
from explorer.core.zones import OVERLAP_FEATURE, ZONE_FEATURE, Zones
from explorer.engine.axis import Axis
from explorer.engine.query_engine import QueryEngine
from explorer.stats.jackknife import MIN_EFFECTIVE_BLOCKS, Estimate
from explorer.stats.metrics import OVERALL_METRICS, PER_CLASS_METRICS, ClassCounts, to_class_counts

if TYPE_CHECKING:
    import pandas as pd

NO_ZONE = "(no zone)"
_MAX_CELLS = 1 << 20


@dataclass(frozen=True)
class ZoneScores:
    """The first axis of each array has an entry for each zone, then one for no zone."""

    counts: ClassCounts
    scores: dict[str, Estimate]
    """By metric. `blocks` is NaN for a zone whose outline spans too few to be resampled."""
    notes: tuple[str, ...]


def get_zones(engine: QueryEngine) -> Zones:
    """Return the model's zones, or raise `UnavailableError`."""
    if engine.source.zones is None:
        raise UnavailableError("The data has no zones. Give a file of polygons with --zones.")
    return engine.source.zones


def estimate_zone_scores(engine: QueryEngine, where: SelectionLike = None) -> ZoneScores:
    """Estimate every metric in each zone, as `confusion` does with a clause on that zone."""
    get_zones(engine)
    selection = engine.resolve_selection(where)
    counts = engine.count_classes(selection, by=[ZONE_FEATURE])
    weighted_counts = counts
    if get_sample_weights(engine):
        weighted_counts = to_class_counts(
            count_weighted(engine, [ZONE_FEATURE, "truth", "pred"], selection)
        )
    scores = {}
    for name, metric in METRICS.items():
        value = metric(weighted_counts)
        scores[name] = Estimate(value, *np.full((3, *value.shape), np.nan))
    indices = _find_resamplable_zones(engine)
    entry_count = len(get_resampling_blocks(engine).tile_to_block)
    chunk_size = max(_MAX_CELLS // (entry_count * len(engine.legend)), 1)
    for start in range(0, len(indices), chunk_size):
        chunk = indices[start : start + chunk_size]
        for name, estimate in estimate_scores(
            engine, _count_by_block(engine, selection, chunk)
        ).items():
            for field in ("low", "high", "blocks"):
                getattr(scores[name], field)[chunk] = getattr(estimate, field)
    mask = MetricMask.from_selection(engine, selection)
    return ZoneScores(counts, mask.apply_to_all(scores), mask.notes)


def _find_resamplable_zones(engine: QueryEngine) -> np.ndarray:
    """Return the indices of the zones that may span enough blocks, then that of no zone."""
    zones, blocks = get_zones(engine), get_resampling_blocks(engine)
    if blocks.axis != "tile":
        return np.arange(len(zones.names) + 1)
    grids = zip(map(engine.source.get_footprint, engine.tiles), blocks.tile_to_block, strict=True)
    pairs = {
        (zone, block) for grid, block in grids if grid for zone in zones.find_intersecting(grid)
    }
    block_counts = np.bincount([zone for zone, _ in pairs], minlength=len(zones.names))
    return np.append(np.flatnonzero(block_counts >= MIN_EFFECTIVE_BLOCKS), len(zones.names))


def _count_by_block(engine: QueryEngine, selection: Selection, indices: np.ndarray) -> ClassCounts:
    """Return counts of shape (blocks' axis, `indices`, classes), without the other zones' cells."""
    axis, block_axis = engine.get_axis(ZONE_FEATURE), get_resampling_blocks(engine).axis
    # Each zone's bin is followed by one that takes the zones up to the next in `indices`.
    starts = np.unique(np.concatenate([[0], indices, indices + 1]))
    starts = starts[starts < axis.bin_count]
    levels = [axis.values[index] for index in starts]
    coarse_axis = Axis.from_levels(ZONE_FEATURE, levels, None, axis.dtype)
    counts = engine.count_classes(selection, by=[block_axis, coarse_axis])
    return counts.map(lambda array: array[:, np.searchsorted(starts, indices)])


def get_zone_outlines(engine: QueryEngine) -> tuple[np.ndarray, str]:
    """Return each zone's Shapely geometry and its CRS: the tiles' if they share one, else WGS 84.

    Where the zones are reprojected, parts more than 500 km from the tiles may be cut off.
    """
    zones = get_zones(engine)
    if len(zones.trees) > 1:
        return _project_to_lon_lat(zones), "EPSG:4326"
    [(crs, tree)] = zones.trees.items()
    return tree.geometries, crs


def _project_to_lon_lat(zones: Zones) -> np.ndarray:
    from explorer.io.formats.vector import project_geometries
    from explorer.io.zones.geometry import densify_edges

    geometries = densify_edges(zones.geometries, zones.crs)
    return project_geometries(geometries, zones.crs, "EPSG:4326", "The zones")


def compute_zone_areas(zones: Zones) -> np.ndarray:
    """Return each zone's area on the WGS 84 ellipsoid in hectares; NaN without such a CRS."""
    import pyproj
    import shapely

    if not zones.crs or pyproj.CRS(zones.crs).is_engineering:
        return np.full(len(zones.names), np.nan)
    measure = pyproj.Geod(ellps="WGS84").geometry_area_perimeter
    geometries = shapely.orient_polygons(_project_to_lon_lat(zones))
    # A polygon that crosses the antimeridian has the opposite orientation in the plane.
    areas = [abs(measure(geometry)[0]) if geometry else np.nan for geometry in geometries]
    return np.array(areas) / SQUARE_METRES_PER_HECTARE


def get_class_keys(legend: Legend) -> list[str]:
    """Return each class's name, with its code if a file's metadata gives several that name."""
    return [
        name if legend.names.count(name) == 1 else f"{name} ({code})"
        for code, name in zip(legend.codes, legend.names, strict=True)
    ]


def build_zone_table(engine: QueryEngine, where: SelectionLike = None) -> pd.DataFrame:
    """Return the table that `Dataset.zone_scores` documents."""
    import pandas as pd

    zones, result = get_zones(engine), estimate_zone_scores(engine, where)
    pixel_counts = result.counts.support.sum(axis=1)
    overlap_counts = np.zeros_like(pixel_counts)
    if zones.has_overlaps:
        overlap_counts = engine.count([ZONE_FEATURE, OVERLAP_FEATURE], where)[:, 1]
    areas = engine.result_cache.get_or_compute("zone areas", lambda: compute_zone_areas(zones))
    columns: dict[str, Any] = {
        "count": pixel_counts,
        "errors": pixel_counts - result.counts.true_positives.sum(axis=1),
        "overlap_count": overlap_counts,
        "area_ha": np.append(areas, np.nan),
        **{name: result.scores[name] for name in OVERALL_METRICS},
    }
    for index, class_name in enumerate(get_class_keys(engine.legend)):
        columns[f"support/{class_name}"] = result.counts.support[:, index]
        columns |= {f"{m}/{class_name}": result.scores[m][:, index] for m in PER_CLASS_METRICS}
    outlines, crs = get_zone_outlines(engine)
    axis = engine.get_axis(ZONE_FEATURE)
    clauses = [str(axis.create_clause(index, index)) for index in range(axis.bin_count)]
    columns |= {"where": [*clauses, None], "outline": np.append(outlines, np.array([None]))}
    table = build_dataframe(pd.Index([*zones.names, NO_ZONE], name=ZONE_FEATURE), columns)
    table = table if engine.has_missing_values(ZONE_FEATURE) else table.iloc[:-1]
    table.attrs = {"crs": crs, "notes": list(result.notes)}
    return table
