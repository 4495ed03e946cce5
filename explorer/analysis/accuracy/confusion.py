"""The confusion matrix of a selection, with its scores and confidence intervals."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.intervals import (
    METRICS,
    Estimate,
    count_classes_by_block,
    estimate_scores,
)
from explorer.analysis.reporting import format_undefined_reason, get_valid_metrics, to_jsonable
from explorer.analysis.survey.weights import count_weighted, get_sample_weights
from explorer.core.formatting import format_count, format_score
from explorer.core.legend import UNPREDICTED
from explorer.core.selection import Selection, SelectionLike
from explorer.engine.query_engine import QueryEngine
from explorer.stats import metrics

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMatrix:
    """A confusion matrix and its scores: the result of `Dataset.confusion`.

    Rows are true classes and columns are predicted classes. Scores are computed from the pooled
    counts, which are weighted if the truth is a stratified sample of points. A score is NaN if it
    is 0/0, or if `where` filters on the outcome and so biases it.

    Attributes
    ----------
    engine : QueryEngine
        The query engine of the evaluated model.
    where : Selection
        The selection that was counted.
    matrix : numpy.ndarray
        Counts with shape (classes, classes + 1). The last column holds unpredicted samples.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> data = explorer.open_dataset(truth=np.array([[0, 0, 1, 1]]), pred=np.array([[0, 1, 1, 1]]))
    >>> confusion = data.confusion()
    >>> confusion.counts.values.tolist()
    [[1, 1], [0, 2]]
    >>> confusion.accuracy
    0.75
    >>> confusion.scores()["recall"].tolist()
    [0.5, 1.0]
    """

    engine: QueryEngine
    where: Selection
    matrix: np.ndarray
    _weighted_matrix: np.ndarray | None = None

    @property
    def is_weighted(self) -> bool:
        """Whether the truth is a stratified sample, so that the scores use `weighted_matrix`."""
        return get_sample_weights(self.engine) is not None

    @cached_property
    def weighted_matrix(self) -> np.ndarray:
        """`matrix`, with the points of a stratified sample weighted by area to a mean of 1."""
        if not self.is_weighted:
            return self.matrix
        if self._weighted_matrix is not None:
            return self._weighted_matrix
        return count_weighted(self.engine, ["truth", "pred"], self.where)

    @cached_property
    def _valid_metrics(self) -> frozenset[str]:
        return get_valid_metrics(self.engine, self.where)

    @property
    def undefined(self) -> str | None:
        """The reason that the selection makes scores undefined, or None if it does not."""
        return format_undefined_reason(self.engine, self.where, self.matrix)

    def compute_score(self, name: str) -> np.ndarray:
        """Compute the per-class or overall metric `name`, such as "dice" or "accuracy"."""
        value = METRICS[name](self.weighted_matrix)
        return value if name in self._valid_metrics else np.full_like(value, np.nan)

    @property
    def accuracy(self) -> float:
        """Overall accuracy. An unpredicted sample counts as an error."""
        return float(self.compute_score("accuracy"))

    @property
    def mean_dice(self) -> float:
        """Unweighted mean of Dice (F1) over the classes for which it is defined."""
        return float(self.compute_score("mean_dice"))

    @property
    def mean_iou(self) -> float:
        """Unweighted mean of IoU over the classes for which it is defined."""
        return float(self.compute_score("mean_iou"))

    @cached_property
    def intervals(self) -> dict[str, Estimate]:
        """95% confidence intervals by metric name, for the metrics valid under `where`."""
        estimates = estimate_scores(self.engine, count_classes_by_block(self.engine, self.where))
        return {name: estimates[name] for name in METRICS if name in self._valid_metrics}

    def get_interval_bounds(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper 95% bounds of the metric `name`; NaN if it is not valid."""
        if name not in self._valid_metrics:
            return self.compute_score(name), self.compute_score(name)
        return self.intervals[name].low, self.intervals[name].high

    @property
    def counts(self) -> xr.DataArray:
        """The matrix with dimensions (truth, pred) and class codes as coordinates.

        The column "unpredicted" is present only if the model has unpredicted samples.
        """
        from explorer.analysis.data_arrays import to_data_array

        return to_data_array(self.engine, ["truth", "pred"], self.matrix)

    def scores(self) -> pd.DataFrame:
        """Return the per-class scores as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by class code. The columns are ``name``, ``support``, ``predicted``, ``dice``,
            ``iou``, ``recall`` and ``precision``, then each score's 95% bounds, ``<score>_low``
            and ``<score>_high``. ``attrs["undefined"]`` holds `undefined`.
        """
        import pandas as pd

        columns: dict[str, Any] = {
            "name": self.engine.legend.names,
            "support": metrics.count_support(self.matrix),
            "predicted": metrics.count_predicted(self.matrix),
        }
        columns |= {name: self.compute_score(name) for name in metrics.PER_CLASS_METRICS}
        for name in metrics.PER_CLASS_METRICS:
            columns[f"{name}_low"], columns[f"{name}_high"] = self.get_interval_bounds(name)
        table = pd.DataFrame(columns, index=pd.Index(self.engine.legend.codes, name="class"))
        table.attrs["undefined"] = self.undefined
        return table

    def to_dict(self) -> dict[str, float]:
        """Return the scores as a flat dict of floats, for an experiment tracker.

        Returns
        -------
        dict of str to float
            ``accuracy``, ``mean_dice`` and ``mean_iou``, then ``<metric>/<class name>`` for
            ``dice``, ``iou``, ``recall`` and ``precision``. A name that several classes share is
            followed by ``_<code>``. An undefined score is NaN.

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 1, 1]], pred=[[0, 0, 1]])
        >>> data.confusion().to_dict()["recall/1"]
        0.5
        """
        legend = self.engine.legend
        names = [
            name if legend.names.count(name) == 1 else f"{name}_{code}"
            for code, name in zip(legend.codes, legend.names, strict=True)
        ]
        scores = {metric: float(self.compute_score(metric)) for metric in metrics.OVERALL_METRICS}
        for metric in metrics.PER_CLASS_METRICS:
            keys = (f"{metric}/{name}" for name in names)
            scores.update(zip(keys, self.compute_score(metric).tolist(), strict=True))
        return scores

    def as_json(self) -> dict[str, Any]:
        """Return the counts, scores and intervals as a JSON-serializable dict; NaN becomes None."""
        intervals = {
            name: {"low": estimate.low, "high": estimate.high, "blocks": estimate.blocks}
            for name, estimate in self.intervals.items()
        }
        return to_jsonable(
            {
                "classes": self.engine.legend.codes,
                "names": self.engine.legend.names,
                "matrix": self.matrix[:, :-1],
                UNPREDICTED: self.matrix[:, -1],
                **{name: self.compute_score(name) for name in METRICS},
                "undefined": self.undefined,
                "intervals": intervals,
            }
            | ({"weighted_matrix": self.weighted_matrix[:, :-1]} if self.is_weighted else {})
        )

    def _format_summary(self) -> str:
        size = format_count(int(self.matrix.sum()), self.engine.schema.unit)
        condition = f" where {self.where}" if self.where else ""
        return (
            f"{self.engine.name}{condition}: {size}, {'weighted ' * self.is_weighted}"
            f"accuracy {format_score(self.accuracy)}, "
            f"mean Dice {format_score(self.mean_dice)}. {self.undefined or ''}"
        ).strip()

    def _to_dataframe(self) -> pd.DataFrame:
        get_label = self.engine.legend.label
        return self.counts.to_pandas().rename(index=get_label, columns=get_label)

    def __repr__(self) -> str:
        return f"{self._format_summary()}\n{self._to_dataframe()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._format_summary())}</p>{self._to_dataframe().to_html()}"


def compute_confusion_matrix(engine: QueryEngine, where: SelectionLike = None) -> ConfusionMatrix:
    """Compute the confusion matrix of the samples that match every clause of `where`."""
    selection = engine.resolve_selection(where)
    return ConfusionMatrix(engine, selection, engine.count_matrix(selection))
