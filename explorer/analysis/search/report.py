"""Text and JSON reports of the tables that the searches return."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from explorer.analysis.clouds import by_divergence
from explorer.analysis.reporting import TOO_FEW_BLOCKS, BaseReport, ReportTable, to_jsonable
from explorer.core.formatting import format_percent, format_percentage_points
from explorer.stats.jackknife import format_effective_blocks

if TYPE_CHECKING:
    import pandas as pd

_MAX_ROWS = 3


@dataclass(frozen=True, repr=False)
class _SearchReport(BaseReport):
    table: pd.DataFrame
    heading: str = ""

    def _build_json(self, **tables: pd.DataFrame) -> dict[str, Any]:
        records = {name: table.to_dict("records") for name, table in tables.items()}
        return to_jsonable(records | self.table.attrs)

    def _add_summary(self, sentences: Iterable[str]) -> list[str]:
        """Insert `sentences` after the summary's first sentence, and append the method."""
        first, *rest = self.table.attrs["summary"]
        headline = f"{self.heading}: {first}" if self.heading else first
        return [text for text in (headline, *sentences, *rest, self.table.attrs["method"]) if text]


class FindingsReport(_SearchReport):
    """The report of a `search_error_slices` table."""

    def build_tables(self) -> list[ReportTable]:
        return []

    def format_sentences(self) -> list[str]:
        table = self.table
        findings = [
            f"{number}. {row.sentence} {_format_finding_details(row)}\n   {row.selection}"
            for number, row in enumerate(table[table.role == "stands"].itertuples(), start=1)
        ]
        symptoms = [f"Symptom: {text}" for text in table.sentence[table.role == "symptom"]]
        return self._add_summary([*findings, *symptoms])

    def as_json(self) -> dict[str, Any]:
        return self._build_json(findings=self.table)


class CloudSearchReport(_SearchReport):
    """The report of a `search_cloud_conditions` table."""

    def build_tables(self) -> list[ReportTable]:
        if not self.table.attrs["tests"]:
            return []
        prefix = f"{self.heading}: " if self.heading else ""
        best = select_top_per_class(self.table, _MAX_ROWS)
        divergent = by_divergence(self.table).dropna(subset="divergence").head(_MAX_ROWS)
        return [
            ReportTable(
                f"{prefix}Recall under the top-ranked conditions of each class",
                RECALL_HEADER,
                format_recall_rows(best),
            ),
            ReportTable(
                f"{prefix}Where the classes diverge most",
                DIVERGENCE_HEADER,
                format_divergence_rows(divergent),
            ),
        ]

    def format_sentences(self) -> list[str]:
        return self._add_summary(())

    def as_json(self) -> dict[str, Any]:
        return self._build_json(cloud_search=self.table, divergence=by_divergence(self.table))


RECALL_HEADER = (
    "Class",
    "Where",
    "Significance",
    "Recall inside",
    "Outside",
    "Δ, points (95%)",
    "Blocks",
)
DIVERGENCE_HEADER = (
    "Where",
    "Lowest Δ recall",
    "Highest Δ recall",
    "Difference, points (95%)",
    "Significance",
)


def select_top_per_class(table: pd.DataFrame, count: int) -> pd.DataFrame:
    return table[table.rank_in_class <= count].sort_values("truth", kind="stable")


def format_recall_rows(table: pd.DataFrame) -> list[tuple[str, ...]]:
    return [
        (
            row.class_name,
            row.condition,
            format_significance(row),
            format_percent(row.inside),
            format_percent(row.outside),
            _format_difference(row.difference, row.low, row.high),
            format_effective_blocks(row.blocks),
        )
        for row in table.itertuples()
    ]


def format_divergence_rows(table: pd.DataFrame) -> list[tuple[str, ...]]:
    return [
        (
            row.condition,
            row.most_hurt,
            row.least_hurt,
            _format_difference(row.divergence, row.divergence_low, row.divergence_high),
            ("significant" if row.diverges else "not significant") + _format_simpson_flag(row),
        )
        for row in table.itertuples()
    ]


def format_significance(row: Any) -> str:
    """Describe the role and the flags of a row of `cloud_search`."""
    reason = TOO_FEW_BLOCKS if row.blocks else row.reason
    description = {
        "stands": "significant",
        "lesser": "significant, weaker effect",
        "explained": f"confounded by: {row.goes_with}",
        "tied": f"not separable from: {row.goes_with}",
        "": f"not tested: {reason}" if row.reason else "not significant",
    }[row.role]
    prevalence_flag = "; Dice differs by prevalence only" if row.only_prevalence else ""
    return description + _format_simpson_flag(row) + prevalence_flag


def _format_finding_details(row: Any) -> str:
    """Return the text that follows the sentence of a row of `findings`."""
    return (
        f"{row.excess_errors:,.0f} excess errors; {row.blocks:.0f} "
        f"effective blocks.{format_tied_condition(row)}"
    )


def format_tied_condition(row: Any) -> str:
    return f" Not separable from the condition that {row.goes_with}." if row.goes_with else ""


def _format_simpson_flag(row: Any) -> str:
    return "; Simpson's paradox" if row.simpson else ""


def _format_difference(value: float, low: float, high: float) -> str:
    text = format_percentage_points(value)
    if low <= high:  # False if the interval is NaN
        text += f" ({format_percentage_points(low)} to {format_percentage_points(high)})"
    return text
