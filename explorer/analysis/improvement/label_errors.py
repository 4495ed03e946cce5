"""Suspected label errors: the errors that all models share, most likely label error first."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.improvement.label_scores import LabelScorer
from explorer.analysis.reporting import DEFAULT_MAX_ROWS, BaseReport, ReportTable, to_jsonable
from explorer.analysis.spatial.region_table import MAX_JSON_ROWS, RegionTable, merge_chunks
from explorer.analysis.spatial.regions import find_regions
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count, format_score
from explorer.core.legend import UNPREDICTED
from explorer.core.selection import MembershipPredicate, Selection, SelectionLike
from explorer.features.agreement import SUSPECT_LABEL_FEATURE
from explorer.features.probability import LABEL_PROBABILITY_FEATURE

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine


@dataclass(frozen=True, repr=False)
class LabelErrorReport(BaseReport):
    """Suspected label errors: the result of `Dataset.suspected_label_errors`.

    A region is a connected set of pixels with one true class and one unanimous prediction, or a
    single image if the data has one label per image. Regions are ranked by the model's class
    probabilities, and ranked down where a significant finding explains the errors.

    Attributes
    ----------
    region_table : RegionTable
        The regions in columnar form. `regions` gives them as a DataFrame.
    model_count : int
        Number of models that agree.
    is_spatial : bool
        True if the samples are pixels, False if they are images.
    selection : Selection
        The samples that the regions are made of.
    noise_rate : float or None
        The fraction of the confidently predicted samples whose label differs; None without class
        probabilities. It includes the model's own confident errors.

    References
    ----------
    Northcutt, Jiang and Chuang (2021). Confident learning: estimating uncertainty in dataset
    labels. Journal of Artificial Intelligence Research 70, 1373-1411.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> truth, pred = np.array([[0, 0, 0, 0, 1]]), np.array([[0, 1, 1, 1, 1]])
    >>> data = explorer.open_dataset(truth=truth, pred={"a": pred, "b": pred})
    >>> regions = data.suspected_label_errors(model="a").regions
    >>> regions[["row", "col", "truth", "pred", "pixels"]].values.tolist()
    [[0, 2, 0, 1, 3]]
    """

    region_table: RegionTable
    model_count: int
    is_spatial: bool
    selection: Selection
    noise_rate: float | None

    @property
    def regions(self) -> pd.DataFrame:
        """One row per region, by descending ``score``.

        The columns include ``tile``, ``truth``, ``pred``, ``pixels`` (the region's size), and the
        ``row`` and ``col`` in that tile of the region's pixel nearest to its centroid. A region
        may span several tiles of a scene. ``score`` is the mean of its samples' scores, each from 0
        to 1, times the square root of its size. ``explained_by`` is the condition of a finding that
        covers most of it, or empty.
        ``confidence`` and ``label_probability`` are means, if the model has them.
        """
        return self.region_table.to_dataframe()

    @property
    def _pixel_count(self) -> int:
        return int(self.region_table.columns["pixels"].sum())

    def format_sentences(self) -> list[str]:
        subject = {1: "The model disagrees with", 2: "Both models agree against"}.get(
            self.model_count, f"All {self.model_count} models agree against"
        )
        if not len(self.region_table):
            return [f"{subject} the truth nowhere."]
        extent = format_count(len(self.region_table), "region" if self.is_spatial else "image")
        if self.is_spatial:
            extent = f"{format_count(self._pixel_count, 'pixel')} in {extent}"
        return [
            f"{subject} the truth on {extent}.",
            "The most likely label errors come first, but any may be a model error.",
        ]

    def build_tables(self, max_rows: int = DEFAULT_MAX_ROWS) -> list[ReportTable]:
        legend, regions = self.region_table.legend, list(self.region_table[:max_rows])
        columns = {
            "Tile" if self.is_spatial else "Image": [region["tile"] for region in regions],
            "Label": [legend.label(region["truth"]) for region in regions],
            "Predicted": [legend.label(region["pred"]) for region in regions],
        }
        if any(region["explained_by"] for region in regions):
            columns["Explained by"] = [region["explained_by"] for region in regions]
        if self.noise_rate is not None:
            columns["P(label)"] = [format_score(region["label_probability"]) for region in regions]
        if self.is_spatial:
            columns["Pixels"] = [f"{region['pixels']:,}" for region in regions]
            columns["Row, column"] = [f"{region['row']}, {region['col']}" for region in regions]
        rows = list(zip(*columns.values(), strict=True))
        return [ReportTable("Suspected label errors", tuple(columns), rows)]

    def as_json(self) -> dict[str, Any]:
        return {
            "where": str(self.selection),
            "pixels": self._pixel_count,
            "regions": len(self.region_table),
            "listed": to_jsonable(list(self.region_table[:MAX_JSON_ROWS])),
        }


def get_suspect_selection(engine: QueryEngine) -> Selection:
    """Return the selection of the samples where every model predicts the same incorrect class."""
    if engine.other_engines:
        return Selection((MembershipPredicate.from_values(SUSPECT_LABEL_FEATURE, 1),))
    is_predicted = MembershipPredicate.from_values("pred", UNPREDICTED, negated=True)
    return Selection((MembershipPredicate.from_values("correct", 0), is_predicted))


def find_label_errors(engine: QueryEngine, where: SelectionLike = None) -> LabelErrorReport:
    """Find and rank the suspected label errors among the samples that match `where`."""
    if not engine.other_engines and LABEL_PROBABILITY_FEATURE not in engine.registry.features:
        raise UnavailableError(
            "Suspected label errors need class probabilities or at least two models, but "
            f"{engine.name} is the only model and has no class probabilities."
        )
    suspects = get_suspect_selection(engine)
    selection, scorer = engine.resolve_selection(where) & suspects, LabelScorer(engine)
    if engine.schema.spatial:
        columns = find_regions(engine, lambda: scorer.iter_rows(selection), scorer.column_names)
    else:
        columns = merge_chunks(scorer.iter_rows(selection))
        columns["pixels"] = np.ones(len(columns["tile"]), np.int64)
    region_table = RegionTable.from_columns(engine, scorer.summarize_sums(columns))
    model_count = len(engine.other_engines) + 1
    return LabelErrorReport(
        region_table, model_count, engine.schema.spatial, suspects, scorer.noise_rate
    )
