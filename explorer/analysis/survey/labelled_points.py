"""Labelled points as a stratified sample: which map defines the strata, and which points count."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.survey.map_scan import MapScan
from explorer.core.errors import InputError
from explorer.core.formatting import format_count, format_truncated_list
from explorer.core.labels import NO_LABEL
from explorer.io.sources.points import find_stratum_field

if TYPE_CHECKING:
    from explorer.io.formats.vector import VectorLayer


@dataclass(frozen=True)
class LabelledPoints:
    """The labelled points that lie on the map whose classes are the strata."""

    model: str
    """The name of that map."""
    scan: MapScan
    indices: np.ndarray
    """The position of each point in its file. The next three arrays are in the same order."""
    truth: np.ndarray
    strata: np.ndarray
    """Indices into `scan.codes`."""
    pixel_areas: np.ndarray
    """In square metres, or all 1 if unknown."""
    unlabelled_count: int
    notes: tuple[str, ...]


def select_labelled_points(layer: VectorLayer, scans: Mapping[str, MapScan]) -> LabelledPoints:
    """Match the points' strata to the classes of one of `scans`, which are keyed by model.

    Without a stratum field, the strata are the classes of the first map.
    """
    field = find_stratum_field(layer)
    model = _find_strata_map(layer, field, scans) if field else next(iter(scans))
    scan = scans[model]
    is_labelled = scan.point_truth != NO_LABEL
    if not is_labelled.any():
        raise InputError(
            f"{layer.path}: none of its {format_count(len(is_labelled), 'point')} on {model} has "
            "a label. Enter each point's reference class in the field 'truth'."
        )
    return LabelledPoints(
        model,
        scan,
        scan.point_indices[is_labelled],
        scan.point_truth[is_labelled],
        np.searchsorted(scan.codes, scan.point_pred[is_labelled]),
        scan.point_areas[is_labelled] if scan.has_areas else np.ones(is_labelled.sum()),
        int((~is_labelled).sum()),
        tuple(_iter_notes(layer, field, model, scan)),
    )


def _find_strata_map(layer: VectorLayer, field: str, scans: Mapping[str, MapScan]) -> str:
    """Return the model whose classes correspond one to one with the strata at the most points."""
    strata = layer.encode_field(field)
    conflicts = {model: _find_conflicts(strata, scan) for model, scan in scans.items()}
    model = min(scans, key=lambda name: (len(conflicts[name]), -len(scans[name].point_indices)))
    if len(points := conflicts[model]):
        raise InputError(
            f"{layer.path}: the field {field!r} differs from the classes of {model} at "
            f"{len(points):,} of {format_count(len(strata), 'point')} "
            f"({_format_ids(layer, points)}), so the sizes of the strata are unknown. Add the map "
            "that the sample was drawn from as another --pred, or restore points that were moved. "
            "For other strata, give tables to `lcexplore area SAMPLES.csv --strata STRATA.csv`."
        )
    return model


def _find_conflicts(strata: np.ndarray, scan: MapScan) -> np.ndarray:
    """Return the points outside the best one-to-one pairing of strata and map classes.

    The values themselves are not compared, since a stratum may be a name or a code before recoding.
    """
    has_stratum = strata[scan.point_indices] >= 0
    points = scan.point_indices[has_stratum]
    pairs, inverse, counts = np.unique(
        np.column_stack([strata[points], scan.point_pred[has_stratum]]),
        axis=0,
        return_inverse=True,
        return_counts=True,
    )
    is_conflict, paired_strata, paired_codes = np.ones(len(pairs), bool), set(), set()
    for index in np.argsort(-counts, kind="stable"):
        stratum, code = pairs[index]
        if stratum not in paired_strata and code not in paired_codes:
            is_conflict[index] = False
            paired_strata.add(stratum)
            paired_codes.add(code)
    return points[is_conflict[inverse]]


def _iter_notes(layer: VectorLayer, field: str | None, model: str, scan: MapScan) -> Iterator[str]:
    point_count = len(layer.geometries)
    if len(points := scan.point_indices[scan.point_truth == NO_LABEL]):
        yield (
            f"Unlabelled: {len(points):,} of {format_count(point_count, 'point')} "
            f"({_format_ids(layer, points)}). They are left out, which is unbiased only if they "
            "are missing at random within each stratum."
        )
    if len(points := np.setdiff1d(np.arange(point_count), scan.point_indices)):
        yield (
            f"Left out: {format_count(len(points), 'point')} outside {model}, on its nodata, "
            f"without coordinates, or on the pixel of a later point "
            f"({_format_ids(layer, points)})."
        )
    if field is None:
        yield (
            f"The points have no 'stratum' field, so the strata are taken to be the classes of "
            f"{model}. That also holds for a simple random sample."
        )
    elif len(points := np.flatnonzero(layer.encode_field(field) < 0)):
        yield (
            f"No stratum is given for {format_count(len(points), 'point')} "
            f"({_format_ids(layer, points)}), so it is taken from {model}."
        )


def _format_ids(layer: VectorLayer, points: np.ndarray) -> str:
    field = layer.find_field("id")
    ids = (layer.fields[field] if field else layer.fids)[points].tolist()
    return f"id {format_truncated_list([str(value).removesuffix('.0') for value in ids], 6)}"
