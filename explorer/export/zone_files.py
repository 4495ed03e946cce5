"""Export of the zones' scores and ground areas, as a GeoPackage and as CSV."""

from pathlib import Path

import numpy as np
import pandas as pd

from explorer.analysis.accuracy.area import SQUARE_METRES_PER_HECTARE
from explorer.analysis.spatial.zone_scores import (
    build_zone_table,
    get_class_keys,
    get_zones,
)
from explorer.core.errors import WriteError
from explorer.core.selection import Selection
from explorer.core.zones import ZONE_FEATURE
from explorer.engine.query_engine import QueryEngine
from explorer.export.tables import encode_csv
from explorer.io.formats.vector import OGR_ERRORS, pyogrio, shapely
from explorer.io.pairing.ground_area import compute_pixel_areas
from explorer.stats.metrics import PER_CLASS_METRICS

_MAX_FIELD_COUNT = 1_990  # SQLite allows 2,000 columns


def write_zone_files(engine: QueryEngine, where: Selection, directory: Path) -> None:
    """Write ``zones.gpkg``, and ``zones.csv``, which also has a row for the pixels in no zone."""
    zones, table = get_zones(engine), _build_export_table(engine, where)
    (directory / "zones.csv").write_bytes(encode_csv(table))
    table = table.iloc[: len(zones.names)]
    if len(table.columns) > _MAX_FIELD_COUNT:
        table = table.filter(regex=r"^(?!.*\d_(low|high)$)")  # without the classes' intervals
    try:
        pyogrio.raw.write(
            directory / "zones.gpkg",
            shapely.to_wkb(zones.geometries),
            [table[name].to_numpy() for name in table.columns],
            list(table.columns),
            layer="zones",
            crs=zones.crs or None,
            geometry_type="MultiPolygon",
            promote_to_multi=True,
        )
    except OGR_ERRORS as error:
        raise WriteError(f"zones.gpkg: cannot be written ({error}).") from error


def _build_export_table(engine: QueryEngine, where: Selection) -> pd.DataFrame:
    """Return the scores over the scope of `where`, with classes named by code as in tiles.csv."""
    scope = engine.get_scope(where)
    scores = build_zone_table(engine, scope)
    true_areas, predicted_areas = _sum_class_areas(engine, scope)[:, : len(scores)]
    columns = {
        ZONE_FEATURE: scores.index.to_numpy(object),
        "selected": engine.count([ZONE_FEATURE], where)[: len(scores)],
        "in_scope": scores["count"],
        **{name: scores[name] for name in ("errors", "overlap_count", "area_ha")},
        "evaluated_ha": true_areas.sum(axis=1),
    }
    suffixes = ("", "_low", "_high")
    columns |= {
        name + suffix: scores[name + suffix]
        for name in ("accuracy", "mean_dice", "mean_iou")
        for suffix in suffixes
    }
    legend = engine.legend
    for index, (code, name) in enumerate(zip(legend.codes, get_class_keys(legend), strict=True)):
        columns[f"true_ha_{code}"] = true_areas[:, index]
        columns[f"predicted_ha_{code}"] = predicted_areas[:, index]
        columns |= {
            f"{metric}_{code}{suffix}": scores[f"{metric}/{name}{suffix}"]
            for metric in PER_CLASS_METRICS
            for suffix in suffixes
        }
    return pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})


def _sum_class_areas(engine: QueryEngine, scope: Selection) -> np.ndarray:
    """Return hectares of shape (2, zones + 1, classes + 1), by truth and then by prediction."""
    axis, legend = engine.get_axis(ZONE_FEATURE), engine.legend
    areas = np.zeros((2, axis.size, len(legend) + 1))
    for rows in engine.iter_rows([ZONE_FEATURE, "truth", "pred"], scope):
        pixel_areas = np.full(len(rows["tile"]), np.nan)
        tile_indices, starts = np.unique(rows["tile"], return_index=True)  # rows are sorted by tile
        for index, start, stop in zip(tile_indices, starts, [*starts[1:], None], strict=False):
            tile, span = engine.tiles[index], slice(start, stop)
            if grid := engine.scene_layout.get_scene(tile).grid:
                window = engine.scene_layout.get_window(tile)
                tile_areas = np.broadcast_to(compute_pixel_areas(grid, window), window.shape)
                pixel_areas[span] = tile_areas[rows["row"][span], rows["col"][span]]
        offsets = axis.get_bin_indices(rows[ZONE_FEATURE]) * (len(legend) + 1)
        for totals, side in zip(areas, ("truth", "pred"), strict=True):
            cells = offsets + legend.get_indices(rows[side])
            totals += np.bincount(cells, pixel_areas, totals.size).reshape(totals.shape)
    return areas / SQUARE_METRES_PER_HECTARE
