"""Class areas and accuracies, with standard errors, from a stratified probability sample."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from explorer.analysis.accuracy.sample_design import SampleDesign
from explorer.analysis.reporting import UNDEFINED, BaseReport, ReportTable, to_jsonable
from explorer.core.errors import InputError
from explorer.stats.metrics import compute_ratio
from explorer.stats.stratified_sampling import (
    compute_relative_areas,
    compute_share_margins,
    estimate_stratified_ratio,
)

if TYPE_CHECKING:
    import pandas as pd

SQUARE_METRES_PER_HECTARE = 10_000
_Z_95 = 1.96


class SurveyEstimate(NamedTuple):
    """A design-based estimate and its standard error.

    Attributes
    ----------
    value : float or numpy.ndarray
        The point estimate; NaN where undefined.
    se : float or numpy.ndarray
        The standard error, with the shape of `value`; NaN where undefined.
    """

    value: Any
    se: Any

    def scale_by(self, factor: float) -> SurveyEstimate:
        """Return the estimate with `value` and `se` multiplied by `factor`."""
        return SurveyEstimate(self.value * factor, self.se * factor)

    def get_item(self, index: int) -> SurveyEstimate:
        """Return the scalar estimate of the class at `index`."""
        return SurveyEstimate(self.value[index], self.se[index])

    def as_json(self) -> dict[str, float | None]:
        """Return `value` and `se` as a dict, with None for NaN."""
        return to_jsonable(self._asdict())

    def format_with_margin(self, format_spec: str) -> str:
        """Format a scalar estimate as "value ± 1.96 standard errors"."""
        if np.isnan(self.value):
            return UNDEFINED
        margin = UNDEFINED if np.isnan(self.se) else format(_Z_95 * self.se, format_spec)
        return f"{self.value:{format_spec}} ± {margin}"


def select_area_format(areas: np.ndarray) -> str:
    """Return a format with decimals if any area is below 100, so that none rounds to zero."""
    return ",.2f" if np.any(areas < 100) else ",.0f"


@dataclass(frozen=True, repr=False)
class AreaEstimate(BaseReport):
    """The result of `estimate_area` and `estimate_map_area`.

    Every estimate except `accuracy` has one entry per class, in the order of `classes`.

    Attributes
    ----------
    classes : tuple of str
        Class labels.
    accuracy : SurveyEstimate
        Overall accuracy of the map.
    share : SurveyEstimate
        Proportion of the map's area whose reference label is the class.
    area_pixels : SurveyEstimate
        Class area in pixels.
    area_ha : SurveyEstimate
        Class area in hectares; NaN if `pixel_size` is None.
    users, producers : SurveyEstimate
        User's accuracy (precision) and producer's accuracy (recall).
    sample_count : int
        Number of reference samples.
    method : str
        Citation of the estimator that was used.
    notes : tuple of str
        The points that were left out, and the reason for each undefined estimate.
    matrix : numpy.ndarray
        The error matrix in proportions of the map's area. Rows are reference classes and columns
        are map classes, which is the transpose of the layout in Olofsson et al. (2014).
    mapped_pixels, mapped_ha : numpy.ndarray
        The size of each class in the map itself; NaN if unknown.
    share_bounds : numpy.ndarray
        The lower and upper 95% limits of `share`, with shape (2, classes), from each stratum's
        Wilson interval. Unlike 1.96 standard errors, they allow for omissions of a rare class that
        the sample missed.
    unlabelled_count : int
        Number of points on the map that were left out for having no label.
    """

    classes: tuple[str, ...]
    accuracy: SurveyEstimate
    share: SurveyEstimate
    area_pixels: SurveyEstimate
    area_ha: SurveyEstimate
    users: SurveyEstimate
    producers: SurveyEstimate
    sample_count: int
    method: str
    notes: tuple[str, ...]
    matrix: np.ndarray
    mapped_pixels: np.ndarray
    mapped_ha: np.ndarray
    share_bounds: np.ndarray
    unlabelled_count: int = 0

    @property
    def _class_estimates(self) -> dict[str, SurveyEstimate]:
        names = ("area_ha", "area_pixels", "share", "users", "producers")
        return {name: getattr(self, name) for name in names}

    @property
    def _class_values(self) -> dict[str, np.ndarray]:
        low, high = self.share_bounds * self.area_ha.value.sum()
        mapped = {"mapped_ha": self.mapped_ha, "mapped_pixels": self.mapped_pixels}
        return mapped | {"area_ha_low": low, "area_ha_high": high}

    def scores(self) -> pd.DataFrame:
        """Return the per-class estimates as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by class label. The columns are ``area_ha``, ``area_pixels``, ``share``,
            ``users`` and ``producers``, each followed by its standard error, ``<name>_se``,
            and then ``mapped_ha``, ``mapped_pixels``, and `share_bounds` in hectares as
            ``area_ha_low`` and ``area_ha_high``.
        """
        import pandas as pd

        columns: dict[str, np.ndarray] = {}
        for name, estimate in self._class_estimates.items():
            columns |= {name: estimate.value, f"{name}_se": estimate.se}
        columns |= self._class_values
        return pd.DataFrame(columns, index=pd.Index(self.classes, name="class"))

    def format_sentences(self) -> list[str]:
        return [
            f"Overall accuracy is {self.accuracy.format_with_margin('.4f')}, "
            f"from {self.sample_count:,} samples, after {self.method}.",
            f"± is {_Z_95} standard errors, a 95% interval. These hold only if the samples were "
            "drawn at random within each stratum.",
            *self.notes,
        ]

    def build_tables(self) -> list[ReportTable]:
        has_hectares = not (np.isnan(self.area_ha.value) & np.isnan(self.mapped_ha)).all()
        area, unit = (self.area_ha, "ha") if has_hectares else (self.area_pixels, "pixels")
        mapped = self.mapped_ha if has_hectares else self.mapped_pixels
        area_format, indices = select_area_format(area.value), range(len(self.classes))

        def format_column(estimate: SurveyEstimate, format_spec: str = ".4f") -> list[str]:
            return [estimate.get_item(index).format_with_margin(format_spec) for index in indices]

        columns = {"Class": list(self.classes)}
        if not np.isnan(mapped).all():
            columns[f"Mapped, {unit}"] = [format(value, area_format) for value in mapped]
        columns |= {
            f"Area, {unit}": format_column(area, area_format),
            "Share": format_column(self.share),
            "User's": format_column(self.users),
            "Producer's": format_column(self.producers),
            f"Wilson interval, {unit}": [
                UNDEFINED if np.isnan(low) else f"{low:{area_format}} to {high:{area_format}}"
                for low, high in self.share_bounds.T * area.value.sum()
            ],
        }
        rows = list(zip(*columns.values(), strict=True))
        return [ReportTable("Area estimates", tuple(columns), rows), self._build_matrix_table()]

    def _build_matrix_table(self) -> ReportTable:
        matrix = np.column_stack([self.matrix, self.matrix.sum(axis=1)])
        labels = (*self.classes, "Total")
        rows = [
            (label, *(f"{value:.4f}" for value in row))
            for label, row in zip(labels, [*matrix, matrix.sum(axis=0)], strict=True)
            if not np.isnan(row).any()
        ]
        return ReportTable("Error matrix, in area proportions", ("truth \\ map", *labels), rows)

    def as_json(self) -> dict[str, Any]:
        estimates = self._class_estimates.items()
        values = self._class_values.items()
        classes = {
            label: {name: estimate.get_item(index).as_json() for name, estimate in estimates}
            | {name: column[index] for name, column in values}
            for index, label in enumerate(self.classes)
        }
        return to_jsonable(
            {
                "accuracy": self.accuracy.as_json(),
                "classes": classes,
                "matrix": self.matrix,
                "samples": self.sample_count,
                "unlabelled": self.unlabelled_count,
                "method": self.method,
                "notes": self.notes,
            }
        )


def estimate_area(
    samples: str | Path | pd.DataFrame | Mapping[str, Iterable[Any]],
    strata: str | Path | pd.DataFrame | pd.Series | Mapping[Any, float],
    pixel_size: float | None = None,
    *,
    origins: tuple[str, str] = ("samples", "strata"),
) -> AreaEstimate:
    """Estimate class areas and map accuracy from a stratified random sample.

    If the strata are the map's classes, the estimators are those of Olofsson et al. [1]_.
    Otherwise they are those of Stehman [2]_, with the finite-population correction. Both assume
    simple random sampling within each stratum.

    Parameters
    ----------
    samples : str, pathlib.Path, pandas.DataFrame or mapping
        A table, or the path of a CSV file, with one row per sample and the columns ``truth``
        (reference label), ``pred`` (map label) and, unless the strata are the map's classes,
        ``stratum``. Labels match regardless of letter case and spacing. At most 255 classes.
    strata : str, pathlib.Path, pandas.DataFrame, pandas.Series or mapping
        The pixel count of each stratum in the whole map: a mapping or Series from stratum to
        count, or a table or CSV file with the columns ``stratum`` and ``pixels``. At most 10,000
        strata.
    pixel_size : float, optional
        Side length of a pixel in metres. If None, ``area_ha`` is NaN.
    origins : tuple of str, default ("samples", "strata")
        Names of `samples` and `strata` in error messages. A file is named by its path instead.

    Returns
    -------
    AreaEstimate
        Areas and accuracies with standard errors. A stratum with no sample makes the estimates
        for the whole map NaN; a stratum with one sample makes their standard errors NaN.

    Raises
    ------
    InputError
        If `pixel_size` is not finite and positive, a column or label is missing, a pixel count is
        invalid or ambiguous, or a sampled stratum is absent from `strata` or has fewer pixels
        than samples.

    References
    ----------
    .. [1] Olofsson, P., et al. (2014). Good practices for estimating area and assessing accuracy
       of land change. Remote Sensing of Environment, 148, 42-57.
    .. [2] Stehman, S. V. (2014). Estimating area and map accuracy for stratified random sampling
       when the strata are different from the map classes. International Journal of Remote
       Sensing, 35(13), 4923-4939.

    Examples
    --------
    The worked example of Olofsson et al. (2014). Rows of `counts` are map classes, as in the paper.

    >>> import numpy as np
    >>> import explorer
    >>> classes = ["Deforestation", "Forest gain", "Stable forest", "Stable non-forest"]
    >>> counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    >>> samples = {
    ...     "truth": np.tile(classes, 4).repeat(counts.ravel()),
    ...     "pred": np.repeat(classes, counts.sum(axis=1)),
    ... }
    >>> strata = dict(zip(classes, [200_000, 150_000, 3_200_000, 6_450_000]))
    >>> areas = explorer.estimate_area(samples, strata, pixel_size=30)
    >>> round(areas.accuracy.value, 4)
    0.9465
    >>> areas.area_ha.value.round().tolist()
    [21158.0, 11686.0, 285770.0, 581386.0]
    >>> (1.96 * areas.area_ha.se).round().tolist()
    [6158.0, 3756.0, 15510.0, 16282.0]
    """
    if pixel_size is not None and not (isfinite(pixel_size) and pixel_size > 0):
        raise InputError(
            f"Invalid pixel_size: expected a finite, positive number of metres, got {pixel_size}."
        )
    design = SampleDesign.from_tables(samples, strata, origins)
    labels = sorted({*design.pred, *design.truth})
    classes = [*design.stratum_sizes, *labels] if design.stratum == design.pred else labels
    ground_areas = None
    if pixel_size is not None:
        stratum_areas = np.array(list(design.stratum_sizes.values())) * pixel_size**2
        ground_areas = stratum_areas, np.ones(len(design.truth))
    return estimate_from_design(design, tuple(dict.fromkeys(classes)), ground_areas)


def estimate_from_design(
    design: SampleDesign,
    classes: tuple[str, ...],
    ground_areas: tuple[np.ndarray, np.ndarray] | None,
) -> AreaEstimate:
    """`ground_areas` holds each stratum's area in m², and each sample's pixel area in any unit."""
    strata_are_classes = design.stratum == design.pred
    stratum = _encode_labels(design.stratum, design.stratum_sizes)
    truth, pred = _encode_labels(design.truth, classes), _encode_labels(design.pred, classes)
    pixel_counts = np.array(list(design.stratum_sizes.values()), float)
    sample_counts = np.bincount(stratum, minlength=len(pixel_counts))
    stratum_areas, pixel_areas = ground_areas or (pixel_counts, np.ones(len(truth)))
    relative_areas = compute_relative_areas(stratum, pixel_areas)
    fractions = sample_counts / pixel_counts
    if strata_are_classes:  # no correction, except for a stratum that is one sampled pixel
        fractions = np.where(pixel_counts == 1, fractions, 0)

    def sum_by_stratum(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the sums of `values` and of their squares, with shape (2, strata, classes)."""
        sums = np.zeros((2, len(pixel_counts), len(classes)))
        for power in (1, 2):
            np.add.at(sums[power - 1], (stratum, labels), values**power)
        return sums

    def estimate_ratio(
        numerator: np.ndarray, denominator: np.ndarray, sizes: np.ndarray = stratum_areas
    ) -> SurveyEstimate:
        totals = denominator.sum(axis=2, keepdims=True)
        return SurveyEstimate(
            *estimate_stratified_ratio(
                numerator, denominator, totals, sizes[:, None], fractions[:, None]
            )
        )

    def estimate_share(sums: np.ndarray, sizes: np.ndarray) -> SurveyEstimate:
        return estimate_ratio(sums, sums.sum(axis=2, keepdims=True), sizes)

    true_positives = sum_by_stratum(truth, relative_areas * (truth == pred))
    support, predicted = sum_by_stratum(truth, relative_areas), sum_by_stratum(pred, relative_areas)
    mapped = np.full((2, len(classes)), np.nan)
    if strata_are_classes:
        # User's accuracy depends on one stratum only, so an unsampled stratum must not make the
        # other classes' values NaN: treat each class as a population with a single stratum.
        correct, total = (sums.sum(axis=1, keepdims=True) for sums in (true_positives, predicted))
        users = SurveyEstimate(
            *estimate_stratified_ratio(correct, total, total, np.ones(1), np.zeros(1))
        )
        mapped[:] = 0
        mapped[:, _encode_labels(list(design.stratum_sizes), classes)] = pixel_counts, stratum_areas
    else:
        users = estimate_ratio(true_positives, predicted)
    share = estimate_share(support, stratum_areas)
    pixel_share = estimate_share(sum_by_stratum(truth, np.ones(len(truth))), pixel_counts)
    accuracy = estimate_ratio(*(x.sum(axis=2, keepdims=True) for x in (true_positives, support)))
    matrix = np.full((len(classes),) * 2, 0.0 if sample_counts.all() else np.nan)
    weights = stratum_areas[stratum] / sample_counts[stratum] / stratum_areas.sum()
    np.add.at(matrix, (truth, pred), weights * relative_areas)
    low_margin, high_margin = compute_share_margins(
        compute_ratio(support[0], sample_counts[:, None]),
        sample_counts[:, None],
        (stratum_areas / stratum_areas.sum() * np.sqrt(1 - fractions))[:, None],
    )
    hectares_per_unit = 1 / SQUARE_METRES_PER_HECTARE if ground_areas else np.nan
    notes = _format_notes(design, classes, np.where(fractions == 1, np.inf, sample_counts))
    if not ground_areas:
        notes.append("Areas in hectares are undefined: no pixel size was given.")
    return AreaEstimate(
        classes=classes,
        accuracy=SurveyEstimate(accuracy.value.item(), accuracy.se.item()),
        share=share,
        area_pixels=pixel_share.scale_by(pixel_counts.sum()),
        area_ha=share.scale_by(stratum_areas.sum() * hectares_per_unit),
        users=users,
        producers=estimate_ratio(true_positives, support),
        sample_count=len(design.truth),
        method="Olofsson et al. (2014)" if strata_are_classes else "Stehman (2014)",
        notes=tuple(notes),
        matrix=matrix,
        share_bounds=np.clip([share.value - low_margin, share.value + high_margin], 0, 1),
        mapped_pixels=mapped[0],
        mapped_ha=mapped[1] * hectares_per_unit,
    )


def _encode_labels(labels: list[str], categories: Iterable[str]) -> np.ndarray:
    indices = {category: index for index, category in enumerate(categories)}
    return np.array([indices[label] for label in labels])


def _format_notes(
    design: SampleDesign, classes: tuple[str, ...], sample_counts: np.ndarray
) -> list[str]:
    """Return the reason for each undefined estimate."""

    def format_quoted_names(names: Iterable[str]) -> str:
        return ", ".join(map(repr, names))

    truth, pred = set(design.truth), set(design.pred)
    strata = list(zip(design.stratum_sizes, sample_counts, strict=True))
    notes = []
    if truth.isdisjoint(pred):
        notes.append("No class is both a truth and a prediction. Do they use different codes?")
    if empty := format_quoted_names(name for name, count in strata if count == 0):
        notes.append(f"Estimates for the whole map are undefined: no sample is in {empty}.")
    if single := format_quoted_names(name for name, count in strata if count == 1):
        notes.append(f"Standard errors are undefined where they need {single}: it has one sample.")
    if absent := format_quoted_names(name for name in classes if name not in truth):
        notes.append(f"Producer's accuracy is undefined for {absent}: no sample has that truth.")
    if unmapped := format_quoted_names(name for name in classes if name not in pred):
        notes.append(f"User's accuracy is undefined for {unmapped}: no sample is mapped so.")
    return notes
