"""The Data tab: pixel coverage, class balance, notes, and the available features and views."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from explorer.analysis.accuracy.data_summary import (
    ClassDistribution,
    PixelCoverage,
    compute_class_distribution,
    compute_pixel_coverage,
    detect_class_code_mismatch,
)
from explorer.core.dates import format_date_tick
from explorer.core.formatting import format_count, format_percent, format_truncated_list
from explorer.core.legend import Legend
from explorer.core.selection import MembershipPredicate
from explorer.core.source import InputDescription
from explorer.engine.query_engine import QueryEngine
from explorer.plotting import theme
from explorer.plotting.reports.class_balance import plot_class_balance
from explorer.state import StateSnapshot
from explorer.stats.metrics import compute_ratio
from explorer.views.base import GridPosition, View
from explorer.views.common.paging import PagedView
from explorer.views.common.reports import describe_omitted_views
from explorer.views.content import Content, Plot, Span, Table, Text, TextBlock
from explorer.views.controls import Control


class DataSummary(View):
    slug = "data_summary"
    title = "What was read"
    hint = "All of it, whatever is selected"
    positions = (GridPosition("Data", 0, 0, weight=42, height=400),)
    follows_selection = False

    def compute(self, snapshot: StateSnapshot) -> tuple[QueryEngine, PixelCoverage, str | None]:
        return (
            snapshot.engine,
            compute_pixel_coverage(snapshot.engine),
            detect_class_code_mismatch(snapshot.engine),
        )

    def draw(self, result: tuple[QueryEngine, PixelCoverage, str | None]) -> Content:
        engine, coverage, warning = result
        skipped_label = "In skipped tiles"
        if tile_count := coverage.unreadable_tile_count:
            skipped_label += f" (and {format_count(tile_count, 'tile')} of unknown size)"
        categories = [
            ("Evaluated, with a prediction", coverage.predicted, theme.ACCENT),
            ("Evaluated, unpredicted: false negatives", coverage.unpredicted, theme.FALSE_NEGATIVE),
            ("Ignored: no label", coverage.ignored, theme.FAINT),
        ]
        tile_categories = [
            ("Outside the prediction's extent", coverage.outside, theme.MUTED),
            (skipped_label, coverage.skipped, theme.INK),
        ]
        categories += [row for row in tile_categories if row[1] or engine.schema.spatial]
        rows: list[list[Text]] = [
            [Span(name, swatch=colour), f"{count:,}", format_percent(count / coverage.total, 1)]
            for name, count, colour in categories
        ]
        rows.append([Span("Total", "strong"), Span(f"{coverage.total:,}", "strong"), ""])
        paragraphs = [*([Span(warning, "worse")] if warning else []), *_describe_source(engine)]
        return [
            TextBlock(paragraphs),
            Table(["", f"{engine.schema.unit.capitalize()}s", "Fraction"], rows),
        ]


def _describe_source(engine: QueryEngine) -> list[Text]:
    schema, source = engine.schema, engine.source
    size = format_count(len(engine.tiles), "tile" if schema.spatial else "image")
    if schema.spatial:
        is_uniform = len(np.unique(engine.label_counts.shapes, axis=0)) == 1
        size += f" of {'' if is_uniform else 'about '}{schema.tile_shape[0]}×{schema.tile_shape[1]}"
        size += f", at {schema.pixel_size:.4g} m a pixel" if schema.pixel_size else ""
    if source.groups:
        size += f", in {format_count(len(set(source.groups.values())), 'group')}"
    has_layer = {
        "RGB imagery": schema.rgb,
        "cloud masks": schema.clouds,
        "probabilities": schema.prob,
    }
    facts = {
        "From": source.location or "arrays in memory",
        "Holds": size + (" (synthetic)" if source.synthetic else ""),
        "Bands": format_truncated_list(schema.bands, 12),
        "Dates": format_truncated_list([*map(format_date_tick, schema.dates)], 12)
        if len(schema.dates) > 1
        else "",
        "Also": format_truncated_list([*filter(has_layer.get, has_layer), *schema.layers], 12),
    }
    return [[Span(f"{name}: ", "muted"), fact] for name, fact in facts.items() if fact]


@dataclass(frozen=True)
class ClassBalanceResult:
    legend: Legend
    distribution: ClassDistribution
    unit: str


class ClassBalance(View):
    slug = "class_balance"
    title = "Class balance"
    hint = "Click a class to select it"
    positions = (GridPosition("Data", 0, 1, weight=58, height=400),)
    follows_selection = False

    def compute(self, snapshot: StateSnapshot) -> ClassBalanceResult:
        return ClassBalanceResult(
            snapshot.legend,
            compute_class_distribution(snapshot.engine),
            snapshot.engine.schema.unit,
        )

    def draw(self, result: ClassBalanceResult) -> Content:
        legend, distribution = result.legend, result.distribution
        truth, pred = compute_ratio(
            np.array([distribution.truth, distribution.pred]), distribution.truth.sum()
        )
        is_spatial = result.unit == "pixel"
        rows: list[list[Text]] = [
            [
                Span(legend.labels[index], swatch=legend.colours[index]),
                str(code),
                f"{distribution.truth[index]:,}",
                format_percent(truth[index], 1),
                format_percent(pred[index], 1),
                *[f"{distribution.tile_counts[index]:,}"] * is_spatial,
            ]
            for index, code in enumerate(legend.codes)
        ]
        header = ["Class", "Code", f"True {result.unit}s", "True", "Predicted"]
        actions = [f"class:{index}" for index in range(len(legend))]
        table = Table(header + ["Tiles"] * is_spatial, rows, actions=actions, weight=1.6)
        return [[Plot("class_balance", plot_class_balance(truth, pred, legend), tap=True), table]]

    def on_action(self, action: str) -> None:
        clause = MembershipPredicate.from_values(
            "truth", self.result.legend.codes[int(action.partition(":")[2])]
        )
        self.state.set_selection(
            self.state.selection.replace_clauses(["truth", "pred", "correct"], clause)
        )

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        if 0 <= round(y) < len(self.result.legend):
            self.on_action(f"class:{round(y)}")


@dataclass(frozen=True)
class NotesResult:
    notes: list[str]
    skipped_tiles: list[tuple[str, str]]
    """The name of each skipped tile, and the reason."""


class DataNotes(PagedView):
    slug = "data_notes"
    title = "Notes"
    hint = "What was assumed or left out"
    positions = (GridPosition("Data", 1, 0, weight=42, height=340),)
    follows_selection = False

    def compute(self, snapshot: StateSnapshot) -> NotesResult:
        warning = detect_class_code_mismatch(snapshot.engine)
        notes = [note for note in snapshot.data.notes if note != warning]
        return NotesResult(notes, list(snapshot.engine.skipped.items()))

    def count_rows(self, result: NotesResult) -> int:
        return len(result.skipped_tiles)

    def draw(self, result: NotesResult) -> Content:
        text = TextBlock(
            result.notes or [Span("Nothing was assumed, and no tile was left out.", "muted")]
        )
        if not (rows := result.skipped_tiles[self.get_page(result).rows]):
            return [text]
        title = self.format_page_range(result)
        return [text, Table(["Skipped tile", "Why"], rows, title=title, text_columns=2)]

    def get_controls(self, snapshot: StateSnapshot, result: NotesResult | None) -> list[Control]:
        return self.build_page_controls(result)


@dataclass(frozen=True)
class FeatureListResult:
    names_by_family: dict[str, list[str]]
    unavailable_features: list[tuple[str, str]]
    """Their names, and the reason."""
    unavailable_views: list[tuple[str, str]]
    """Their titles, and the reason."""


class FeatureList(View):
    slug = "feature_list"
    title = "Features"
    hint = "Names to use in a selection"
    positions = (GridPosition("Data", 1, 1, weight=58, height=340),)
    follows_selection = False

    def compute(self, snapshot: StateSnapshot) -> FeatureListResult:
        registry = snapshot.engine.registry
        names_by_family = defaultdict(list)
        for feature in registry.features.values():
            names_by_family[feature.family].append(feature.name)
        features = [
            (format_truncated_list(feature.names, 5), feature.reason.rstrip("."))
            for feature in registry.unavailable_features
        ]
        return FeatureListResult(names_by_family, features, describe_omitted_views(snapshot.data))

    def draw(self, result: FeatureListResult) -> Content:
        available: list[Text] = [
            [Span(f"{family}: ", "strong"), format_truncated_list(names, 12)]
            for family, names in result.names_by_family.items()
        ]
        unavailable: list[Text] = [
            [Span(f"{names}: ", "strong"), Span(reason, "muted")]
            for names, reason in result.unavailable_features + result.unavailable_views
        ]
        heading = Span("Unavailable, and why", "muted")
        if not result.unavailable_features:
            summary = Span("Every feature is available.", "muted")
            return [TextBlock([summary, *available, *[heading] * bool(unavailable), *unavailable])]
        return [
            [
                TextBlock([Span("Available", "muted"), *available]),
                TextBlock([heading, *unavailable]),
            ]
        ]


class InputInterpretation(View):
    slug = "input_interpretation"
    title = "How the inputs were interpreted"
    hint = "lcexplore inspect --toml prints this as a dataset.toml to edit"
    positions = (GridPosition("Data", 2, 0, weight=100, height=340),)
    follows_selection = False

    def compute(self, snapshot: StateSnapshot) -> list[InputDescription]:
        return snapshot.engine.source.descriptions

    def draw(self, result: list[InputDescription]) -> Content:
        rows: list[list[Text]] = []
        for description in result:
            # Only the names of files, because this view is also exported as a figure.
            rows.append(
                [Span(description.role, "strong"), "input", PurePath(description.path).name, ""]
            )
            rows += [
                ["", fact.name, fact.value, PurePath(fact.origin_label).name]
                for fact in description.facts
            ]
        return [Table(["Role", "Property", "Value", "From"], rows, text_columns=4)]
