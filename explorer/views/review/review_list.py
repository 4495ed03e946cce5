"""The Review tab: the annotations, the scores without label errors, and saved selections."""

from dataclasses import dataclass
from pathlib import Path

import param

from explorer.analysis.improvement.comparison import OVERALL_METRIC_TITLES
from explorer.analysis.reporting import format_estimate
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count, format_percentage_points
from explorer.core.legend import Legend
from explorer.plotting.ticks import truncate_label
from explorer.review.annotations import VERDICTS, Review, compute_labels_digest
from explorer.review.scoring import FilteredScores, score_without_label_errors
from explorer.review.store import describe_selection_mismatch, get_review_file
from explorer.state import State, StateSnapshot
from explorer.stats.metrics import OVERALL_METRICS
from explorer.views.base import GridPosition, View
from explorer.views.common.paging import PagedView
from explorer.views.common.regions import open_region
from explorer.views.content import Content, Span, Table, Text, TextBlock
from explorer.views.controls import Button, Choice, Control, Entry, Upload


@dataclass(frozen=True)
class ListPage:
    row_count: int
    """The number of rows on all pages."""
    content: Content


class _ReviewFileEditor(PagedView):
    """A list of the review file, with undoable removal and the import of another file."""

    reads_review_list = True

    removed = param.List([], item_type=Review, doc="Undo stack of the removed entries.")

    def count_rows(self, result: ListPage) -> int:
        return result.row_count

    def get_list_key(self, result: ListPage) -> str:
        return ""  # Removing an entry keeps the page open.

    def draw(self, result: ListPage) -> Content:
        return result.content

    def get_controls(self, snapshot: StateSnapshot, result: object) -> list[Control]:
        return [
            *self.build_page_controls(result),
            Button("Undo removal", "restore", bool(self.removed)),
            Upload("Load a file", ".json"),
        ]

    def on_action(self, action: str) -> None:
        command, _, key = action.partition(":")
        file = get_review_file(self.state)
        if command == "unmark":
            marks = file.apply_update(lambda review: review.drop_annotation(key)).annotations
            if key in marks:
                self.removed = [*self.removed, Review({key: marks[key]})]
        elif command == "forget":
            selections = file.apply_update(lambda review: review.drop_selection(key)).selections
            if key in selections:
                self.removed = [*self.removed, Review({}, {key: selections[key]})]
        elif command == "restore" and self.removed:
            last = self.removed[-1]
            file.apply_update(
                lambda review: review.merge_entries(
                    last.annotations.values(), last.selections.values()
                )
            )
            self.removed = self.removed[:-1]
        else:
            return super().on_action(action)
        self.state.review_changed = True
        return None

    def on_upload(self, name: str, content: bytes) -> None:
        other = Review.from_bytes(content, name)
        message = get_review_file(self.state).import_review(other, name, self.state.get_snapshot())
        self.state.param.update(review_changed=True, message=message)


class ReviewList(_ReviewFileEditor):
    slug = "review_list"
    title = "Review list"
    app_only = True
    hint = "Click a row to open its tile"
    positions = (GridPosition("Review", 0, 0, height=320),)
    follows_selection = False

    verdict = param.Selector(objects=["", *VERDICTS])

    def compute(self, snapshot: StateSnapshot) -> ListPage:
        file, engine = get_review_file(self.state), snapshot.engine
        marks = list(file.read().annotations.values())
        home, path = Path.home(), file.path
        display_path = Path("~", path.relative_to(home)) if path.is_relative_to(home) else path
        location_note = Span(
            f"Kept in {display_path}. Serve with --review FILE to choose another.", "muted"
        )
        if not marks:
            return ListPage(
                0,
                [
                    TextBlock(
                        ["Nothing is marked yet. On the Tile tab, press m, l or u.", location_note]
                    )
                ],
            )
        matching = [mark for mark in reversed(marks) if self.verdict in ("", mark.verdict)]
        rows: list[list[Text]] = []
        actions = []
        for mark in matching[self.get_page(ListPage(len(matching), ())).rows]:
            region, problem = mark.region, mark.region.describe_mismatch(engine)
            whole = "Whole tile" if engine.schema.spatial else "Image"
            extent = format_count(region.count_pixels(engine), "pixel") if region.runs else whole
            rows.append([
                region.tile,
                Span(problem.capitalize(), "worse") if problem else extent,
                VERDICTS[mark.verdict],
                mark.note,
                mark.model,
                Span(mark.time[:16].replace("T", " "), "muted"),
                Span("Remove", "muted", action=f"unmark:{region.key}"),
            ])  # fmt: skip
            actions.append(None if problem == "not in this data" else f"open:{region.key}")
        header = ["Tile", "Marked", "Verdict", "Note", "Model", "When (UTC)", ""]
        mismatch_count = sum(bool(mark.region.describe_mismatch(engine)) for mark in marks)
        summary = (
            f"{format_count(len(marks), 'mark')}. "
            + f"{mismatch_count:,} made on other labels count for nothing here, and are kept. "
            * bool(mismatch_count)
        )
        return ListPage(
            len(matching),
            [
                Table(header, rows, text_columns=5, actions=actions),
                TextBlock([[summary, location_note]]),
            ],
        )

    def on_action(self, action: str) -> None:
        command, _, key = action.partition(":")
        if command != "open":
            super().on_action(action)
        elif mark := get_review_file(self.state).read().annotations.get(key):
            open_region(self.state, mark.region)

    def get_controls(self, snapshot: StateSnapshot, result: object) -> list[Control]:
        verdicts = Choice("verdict", "", {"": "Every verdict"} | VERDICTS, self.verdict)
        return [verdicts, *super().get_controls(snapshot, result)]


@dataclass(frozen=True)
class FilteredScoresResult:
    scores: FilteredScores
    legend: Legend
    unit: str


class FilteredScoresView(View):
    slug = "review_scores"
    title = "Without the label errors"
    app_only = True
    reads_review_list = True
    hint = "Follows the brush"
    positions = (GridPosition("Review", 1, 0, weight=52, height=290),)

    def compute(self, snapshot: StateSnapshot) -> FilteredScoresResult:
        engine = snapshot.engine
        filtered_scores = score_without_label_errors(
            engine, get_review_file(self.state).read(), snapshot.where
        )
        if not filtered_scores.annotation_count:
            raise UnavailableError("Mark something as a label error to see the scores without it.")
        return FilteredScoresResult(filtered_scores, snapshot.legend, engine.schema.unit)

    def draw(self, result: FilteredScoresResult) -> Content:
        filtered_scores, legend = result.scores, result.legend
        both = filtered_scores.unfiltered, filtered_scores.filtered
        pairs = [
            (Span(OVERALL_METRIC_TITLES[name]), [scores[name] for scores in both])
            for name in OVERALL_METRICS
        ]
        pairs += [
            (Span(f"Dice of {label}", swatch=colour), [scores["dice"][index] for scores in both])
            for index, (label, colour) in enumerate(zip(legend.labels, legend.colours, strict=True))
        ]
        rows: list[list[Text]] = [
            [
                title,
                format_estimate(before),
                format_estimate(after),
                format_percentage_points(float(after.value - before.value), 2),
            ]
            for title, (before, after) in pairs
        ]
        excluded_text = (
            f"{format_count(filtered_scores.excluded_count, result.unit)} "
            f"under {format_count(filtered_scores.annotation_count, 'mark')}"
        )
        caution = (
            " If labels were checked only where the model disagrees with them, the second column "
            "flatters it. Intervals are 95%."
        )
        return [
            Table(["Score", "With", "Without", "Δ, points"], rows),
            TextBlock([[f"Left out: {excluded_text}.", Span(caution, "muted")]]),
        ]


class NamedSelections(_ReviewFileEditor):
    slug = "selections"
    title = "Named selections"
    app_only = True
    positions = (GridPosition("Review", 1, 1, weight=48, height=290),)
    follows_selection = False

    new_name = param.String("", doc="Setting it saves the current selection under that name.")

    unshared_params = ("new_name",)

    def __init__(self, state: State, **settings: object) -> None:
        super().__init__(state, **settings)
        self.param.watch(self._save_selection, "new_name", onlychanged=False)

    def _save_selection(self, event: param.parameterized.Event) -> None:
        if event.new.strip():
            get_review_file(self.state).save_selection(event.new, self.state.get_snapshot())
            self.state.review_changed = True

    def compute(self, snapshot: StateSnapshot) -> ListPage:
        selections = list(get_review_file(self.state).read().selections.values())
        if not selections:
            raise UnavailableError("Select something, type a name for it here, and press Enter.")
        row_count = len(selections)
        selections = selections[self.get_page(ListPage(row_count, ())).rows]
        rows: list[list[Text]] = []
        for saved in selections:
            spans = [Span(truncate_label(saved.where, 160))]
            if problem := describe_selection_mismatch(saved, snapshot):
                spans.append(Span(f" {problem}", "worse"))
            elif saved.labels != compute_labels_digest(snapshot.engine):
                spans.append(Span(f" Made on other labels ({saved.dataset}).", "muted"))
            rows.append([saved.name, spans, Span("Remove", "muted", action=f"forget:{saved.name}")])
        wheres = [saved.where for saved in selections]
        table = Table(
            ["Name", "Selection", ""],
            rows,
            text_columns=2,
            actions=[f"where:{where}" for where in wheres],
            selected_row=wheres.index(str(snapshot.where))
            if str(snapshot.where) in wheres
            else None,
        )
        return ListPage(row_count, [table])

    def get_controls(self, snapshot: StateSnapshot, result: object) -> list[Control]:
        entry = Entry("new_name", "Save as", "", "A name, then Enter", requires_enter=True)
        return [entry, *super().get_controls(snapshot, result)]
