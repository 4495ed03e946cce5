"""Class areas and accuracies from labelled points and the map that they sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.area import (
    SQUARE_METRES_PER_HECTARE,
    AreaEstimate,
    estimate_from_design,
)
from explorer.analysis.accuracy.sample_design import SampleDesign
from explorer.analysis.survey.labelled_points import select_labelled_points
from explorer.analysis.survey.map_scan import MapScan, get_class_names, scan_map
from explorer.analysis.survey.weights import get_map_scans, get_sample_weights
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.labels import NO_LABEL
from explorer.core.legend import UNPREDICTED
from explorer.core.source import Source
from explorer.io import open_sources
from explorer.io.request import Request
from explorer.io.sources.points import find_point_layer

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine
    from explorer.io.formats.vector import VectorLayer

type PathInput = str | PathLike[str]


def estimate_map_area(
    truth: PathInput,
    pred: PathInput | Sequence[PathInput] | Mapping[str, PathInput],
    model: str | None = None,
    **options: Any,
) -> AreaEstimate:
    """Estimate class areas and map accuracy from labelled points, after Olofsson et al. (2014).

    The strata are the map's classes, and their sizes are the sums of its pixels' ground areas.
    The map is read one tile at a time.

    Parameters
    ----------
    truth : str or path
        Points that were drawn at random within each class, as by `draw_sample`: a vector file in
        any CRS, or a table with coordinates. Labels are class codes or names. Points without one
        are left out and reported.
    pred : str, path, list or dict
        The map. To assess another map with the same points, give both and name it as `model`; the
        estimators are then those of Stehman (2014).
    model : str, optional
        The map to assess, if there are several.
    **options
        Keywords of `open_dataset`, such as `classes`, `truth_field` or `ignore`.

    Returns
    -------
    AreaEstimate

    Raises
    ------
    InputError
        If `truth` is not points, none is labelled, or their ``stratum`` field does not match the
        classes of any map.
    """
    sources = {
        source.model: source for source in open_sources(Request(truth=truth, pred=pred, **options))
    }
    if model is None and len(sources) > 1:
        raise InputError(f"There are several maps; choose one with --model: {', '.join(sources)}.")
    if (model := model or next(iter(sources))) not in sources:
        raise InputError(format_unknown_name("model", model, sources))
    source = sources[model]
    if (layer := find_point_layer(source)) is None:
        raise InputError(
            f"{truth}: expected one file of points, drawn at random as by `lcexplore sample`. "
            "Labelled polygons, rasters and a background class are no probability sample."
        )
    scans = {model: scan_map(source, has_points=True)}
    scans |= {name: scan_map(sources[name], has_points=True) for name in sources if name != model}
    return _estimate_from_scans(source, layer, scans)


def estimate_sample_area(engine: QueryEngine) -> AreaEstimate | None:
    """Return the estimate for an open model whose truth is a stratified sample, else None."""
    if not (get_sample_weights(engine) and (layer := find_point_layer(engine.source))):
        return None
    return _estimate_from_scans(engine.source, layer, get_map_scans(engine))


def _estimate_from_scans(
    source: Source, layer: VectorLayer, scans: Mapping[str, MapScan]
) -> AreaEstimate:
    """Assess the map `source`. `scans` holds its scan first, then those of the other models."""
    points, scan = select_labelled_points(layer, scans), scans[source.model]
    pred_by_point = np.full(len(layer.geometries), NO_LABEL)
    pred_by_point[scan.point_indices] = scan.point_pred
    pred_codes = pred_by_point[points.indices].tolist()
    codes = sorted({*points.scan.codes.tolist(), *scan.codes.tolist(), *points.truth.tolist()})
    names = dict(zip(codes, get_class_names(source, codes), strict=True))
    if NO_LABEL in pred_codes:
        names[NO_LABEL] = UNPREDICTED
    strata = [names[code] for code in points.scan.codes.tolist()]
    design = SampleDesign(
        truth=[names[code] for code in points.truth.tolist()],
        pred=[names[code] for code in pred_codes],
        stratum=[strata[index] for index in points.strata],
        stratum_sizes=dict(zip(strata, points.scan.pixel_counts.sum(axis=0).tolist(), strict=True)),
    )
    ground_areas = (points.scan.areas, points.pixel_areas) if points.scan.has_areas else None
    estimate = estimate_from_design(design, tuple(names.values()), ground_areas)
    mapped = np.zeros((2, len(names)))
    mapped[:, np.searchsorted(codes, scan.codes)] = scan.pixel_counts.sum(axis=0), scan.areas
    return replace(
        estimate,
        mapped_pixels=mapped[0],
        mapped_ha=mapped[1] / SQUARE_METRES_PER_HECTARE if scan.has_areas else mapped[1] * np.nan,
        unlabelled_count=points.unlabelled_count,
        notes=(*points.notes, *estimate.notes, *source.notes),
    )
