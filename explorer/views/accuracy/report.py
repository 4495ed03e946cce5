"""The accuracy table of a remote-sensing paper, for the scope."""

from dataclasses import replace

from explorer.analysis.accuracy.report import AccuracyReport, compute_label_accuracy
from explorer.core.selection import MembershipPredicate, Selection
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.reports import (
    build_footnote,
    convert_table,
    describe_omitted_views,
    toggle_focus,
)
from explorer.views.common.unpredicted import (
    EXCLUDE_ACTION,
    create_exclude_buttons,
    exclude_unpredicted,
)
from explorer.views.content import Content
from explorer.views.controls import Button


class Accuracy(View):
    slug = "accuracy"
    title = "Accuracy"
    hint = "Click a class to select it"
    positions = (GridPosition("Accuracy", 0, 0, height=290),)

    def compute(self, snapshot: StateSnapshot) -> AccuracyReport:
        engine, scope = snapshot.engine, snapshot.scope
        report = engine.result_cache.get_or_compute(
            ("accuracy", scope), lambda: compute_label_accuracy(engine, scope)
        )
        notes = [
            f"{titles} cannot be shown: {reason}."
            for titles, reason in describe_omitted_views(snapshot.data, "Accuracy")
        ]
        return replace(report, legend=snapshot.legend, notes=(*report.notes, *notes))

    def draw(self, result: AccuracyReport) -> Content:
        overall, by_class = result.build_tables()
        lacks_blocks = bool(result.overall["accuracy"].get_undefined_reason())
        actions = [str(code) for code in result.legend.codes]
        tables = [
            convert_table(overall, omit_block_warning=lacks_blocks, weight=3),
            convert_table(
                by_class,
                result.legend.colours,
                omit_block_warning=lacks_blocks,
                actions=actions,
                weight=7,
            ),
        ]
        return [tables, build_footnote(result.format_sentences(), result.notes)]

    def get_controls(self, snapshot: StateSnapshot, result: AccuracyReport | None) -> list[Button]:
        return create_exclude_buttons(snapshot)

    def on_action(self, action: str) -> None:
        if action == EXCLUDE_ACTION:
            exclude_unpredicted(self.state)
            return
        focus = Selection((MembershipPredicate.from_values("truth", int(action)),))
        toggle_focus(self.state, focus)
