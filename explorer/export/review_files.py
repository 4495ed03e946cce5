"""Export of a review list's annotations as CSV or GeoJSON, for correcting the labels."""

from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from explorer.engine.query_engine import QueryEngine
from explorer.export import geo
from explorer.export.tables import encode_csv
from explorer.review.annotations import Annotation, Review, ReviewRegion

_COLUMNS = ("tile", "kind", "verdict", "note", "model", "time", "problem")
_EXTENT_COLUMNS = ("pixels", "row", "col", "first_row", "last_row", "first_col", "last_col")


def encode_review_csv(review: Review, engine: QueryEngine) -> bytes:
    """Return a CSV file with one row per annotation."""
    extent_columns = _EXTENT_COLUMNS if engine.schema.spatial else ()
    rows = [_build_row(annotation, engine) for annotation in review.annotations.values()]
    table = pd.DataFrame(rows, columns=[*_COLUMNS, *extent_columns])
    return encode_csv(table.astype(dict.fromkeys(extent_columns, "Int64")))


def encode_review_geojson(review: Review, engine: QueryEngine) -> bytes:
    """Return one feature per annotation, with a null geometry if it is not georeferenced."""
    features = (
        (_build_geometry(annotation.region, engine), _build_row(annotation, engine))
        for annotation in review.annotations.values()
    )
    file = BytesIO()
    geo.write_geojson(file, features)
    return file.getvalue()


def _build_row(annotation: Annotation, engine: QueryEngine) -> dict[str, Any]:
    region = annotation.region
    row: dict[str, Any] = {
        "tile": region.tile,
        "kind": "region" if region.runs else "tile" if engine.schema.spatial else "image",
        "verdict": annotation.verdict,
        "note": annotation.note,
        "model": annotation.model,
        "time": annotation.time,
        "problem": region.describe_mismatch(engine),
    }
    if engine.schema.spatial and not row["problem"]:
        rows, columns = np.nonzero(region.to_mask(engine))
        bounds = rows[0], rows[-1], columns.min(), columns.max()
        extent = map(int, (len(rows), *region.find_central_pixel(engine), *bounds))
        row |= dict(zip(_EXTENT_COLUMNS, extent, strict=True))
    return row


def _build_geometry(region: ReviewRegion, engine: QueryEngine) -> geo.Geometry | None:
    if region.describe_mismatch(engine):
        return None
    footprint = engine.source.get_footprint(region.tile)
    if footprint is None or not geo.is_georeferenced(footprint):
        return None
    coordinates: list[Any] = []
    for geometry, *_ in geo.extract_polygons(region.to_mask(engine), footprint):
        is_single = geometry["type"] == "Polygon"
        coordinates += [geometry["coordinates"]] if is_single else geometry["coordinates"]
    return {"type": "MultiPolygon", "coordinates": coordinates}
