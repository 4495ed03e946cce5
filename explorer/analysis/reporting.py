"""The base class of reports, and their conversion to text, DataFrames and JSON."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.intervals import METRICS
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.formatting import format_percent, format_truncated_list
from explorer.core.legend import Legend
from explorer.core.selection import SelectionLike
from explorer.stats.jackknife import Estimate, has_sufficient_blocks
from explorer.stats.metrics import ClassCounts

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine

UNDEFINED = "undefined"
TOO_FEW_BLOCKS = "too few blocks"
NO_INTERVAL = "no interval"
DEFAULT_MAX_ROWS = 10
"""The number of rows to which a printed report truncates a long table."""


@dataclass(frozen=True)
class ReportTable:
    """A table of formatted cells, whose first column holds the row labels."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        import pandas as pd

        table = pd.DataFrame(self.rows, columns=self.header).set_index(self.header[0])
        return f"{self.title}\n{table.rename_axis(index=None, columns=self.header[0]).to_string()}"


class BaseReport(ABC):
    """A result that prints as tables followed by sentences, and converts to JSON."""

    @abstractmethod
    def format_sentences(self) -> list[str]:
        """Return the summary sentences, followed by the notes."""

    @abstractmethod
    def build_tables(self) -> list[ReportTable]:
        """Return the formatted tables."""

    @abstractmethod
    def as_json(self) -> dict[str, Any]:
        """Return the result as a JSON-serializable dict, with None for undefined values."""

    def __repr__(self) -> str:
        tables = (str(table) for table in self.build_tables() if table.rows)
        return "\n\n".join([*tables, "\n".join(self.format_sentences())])


def _format_number(value: Any, format_spec: str) -> str:
    if format_spec.endswith("%") and not format_spec.startswith("+"):
        return format_percent(float(value), int(format_spec[1:-1]))
    return f"{float(value):{format_spec}}".replace("-", "−")


def format_estimate(estimate: Estimate, format_spec: str = ".3f") -> str:
    """Format a scalar estimate with its interval, as in "0.812 (0.790 to 0.833)"."""
    if np.isnan(estimate.value):
        return UNDEFINED
    value, low, high = (
        _format_number(number, format_spec)
        for number in (estimate.value, estimate.low, estimate.high)
    )
    if np.isnan(estimate.low):
        reason = NO_INTERVAL if has_sufficient_blocks(estimate.blocks) else TOO_FEW_BLOCKS
        return f"{value} ({reason})"
    return f"{value} ({low} to {high})"


def build_table(
    title: str,
    label_header: str,
    labels: Sequence[str],
    columns: Mapping[str, Estimate | np.ndarray],
    format_spec: str = ".3f",
) -> ReportTable:
    """Build a table with one row per label. Estimates use `format_spec`; arrays are counts."""

    def format_cell(column: Estimate | np.ndarray, index: int) -> str:
        if isinstance(column, Estimate):
            return format_estimate(column[index], format_spec)
        return f"{column[index]:,.0f}"

    rows = [
        (label, *(format_cell(column, index) for column in columns.values()))
        for index, label in enumerate(labels)
    ]
    return ReportTable(title, (label_header, *columns), rows)


def stack_estimates(estimates: Iterable[Estimate]) -> Estimate:
    """Stack estimates of equal shape along a new first axis."""
    fields = [(item.value, item.low, item.high, item.blocks) for item in estimates]
    return Estimate(*map(np.array, zip(*fields, strict=True)))


def build_dataframe(index: pd.Index, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Build a DataFrame in which an Estimate `x` becomes `x`, `x_low`, `x_high` and `x_blocks`."""
    import pandas as pd

    arrays = {}
    for name, column in columns.items():
        if isinstance(column, Estimate):
            arrays[name] = column.value
            for field in ("low", "high", "blocks"):
                arrays[f"{name}_{field}"] = getattr(column, field)
        else:
            arrays[name] = column
    return pd.DataFrame(arrays, index=index)


def build_class_dataframe(legend: Legend, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Build a DataFrame indexed by class code, with the class names as its first column."""
    import pandas as pd

    return build_dataframe(pd.Index(legend.codes, name="class"), {"name": legend.names, **columns})


def to_jsonable(value: Any) -> Any:
    """Convert `value` recursively to built-in types. NaN and infinity become None."""
    if isinstance(value, Estimate):
        return to_jsonable(vars(value))
    if isinstance(value, Mapping):
        return {key: to_jsonable(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        # Integer arrays hold no NaN, so a large matrix needs no element-wise pass.
        return value.tolist() if value.dtype.kind in "biu" else to_jsonable(value.tolist())
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    return None if isinstance(value, float) and not isfinite(value) else value


def format_names(names: Iterable[str]) -> str:
    """Join up to six names, and append the count of the remainder."""
    return format_truncated_list(list(names), 6)


def format_interval_notes(engine: QueryEngine, overall: Estimate) -> list[str]:
    """Return a note on how the interval of `overall` was computed, or on why it is undefined."""
    if np.isnan(overall.value):
        return []
    if reason := overall.get_undefined_reason():
        return [f"Intervals are undefined: {reason}."]
    return [
        f"Intervals are 95%, from resampling {get_resampling_blocks(engine).description} "
        f"({float(overall.blocks):,.0f} effective blocks)."
    ]


def format_absent_class_notes(engine: QueryEngine, totals: ClassCounts) -> list[str]:
    """Return notes on the classes that are absent from the truth or from the predictions."""
    if not totals.support.any():
        return [f"Every score is undefined: no labelled {engine.schema.unit} matches."]
    labels = np.array(engine.legend.labels)
    in_truth, in_pred = totals.support > 0, totals.predicted > 0
    templates = {
        "Scores are undefined for {}: neither labelled nor predicted here.": ~in_truth & ~in_pred,
        "Scores that need the truth are undefined for {}: not labelled here.": ~in_truth & in_pred,
        "Scores that need a prediction are undefined for {}: never predicted.": in_truth & ~in_pred,
    }
    return [
        template.format(format_names(labels[mask]))
        for template, mask in templates.items()
        if mask.any()
    ]


def get_valid_metrics(engine: QueryEngine, where: SelectionLike) -> frozenset[str]:
    """Return the names of the metrics that the focus clauses of `where` do not bias."""
    focus = set(engine.get_focus(where).names)
    if not focus:
        return frozenset(METRICS)
    if focus == {"truth"}:
        return frozenset({"recall", "accuracy"})
    if focus == {"pred"}:
        return frozenset({"precision", "accuracy"})
    return frozenset()


def format_undefined_reason(
    engine: QueryEngine, where: SelectionLike, matrix: np.ndarray
) -> str | None:
    """Return why `where`, whose confusion matrix is `matrix`, makes scores undefined, or None."""
    if not matrix.any():
        return f"No {engine.schema.unit} matches the selection."
    valid_metrics = get_valid_metrics(engine, where)
    if names := [name.replace("_", " ") for name in METRICS if name not in valid_metrics]:
        return (
            f"The selection '{engine.get_focus(where)}' filters on the outcome, which "
            f"removes errors or hits, so these are undefined: {', '.join(names)}."
        )
    return None


@dataclass(frozen=True)
class MetricMask:
    """Replaces with NaN the metrics that a selection on the outcome biases."""

    valid_metrics: frozenset[str] | None
    """None if every metric is valid, including those outside `METRICS`."""
    notes: tuple[str, ...]

    @classmethod
    def from_selection(cls, engine: QueryEngine, where: SelectionLike) -> MetricMask:
        if not engine.get_focus(where):
            return cls(None, ())
        reason = format_undefined_reason(engine, where, engine.count_matrix(where))
        return cls(get_valid_metrics(engine, where), (str(reason),))

    def __call__(self, metric: str, estimate: Estimate) -> Estimate:
        """Return `estimate` if `metric` is valid, else a NaN estimate of the same shape."""
        if self.valid_metrics is None or metric in self.valid_metrics:
            return estimate
        undefined = np.full(np.shape(estimate.value), np.nan)
        return Estimate(undefined, undefined, undefined, estimate.blocks)

    def apply_to_all(self, estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
        """Apply the mask to estimates keyed by metric name."""
        return {metric: self(metric, estimate) for metric, estimate in estimates.items()}
