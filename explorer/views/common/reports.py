"""Base classes, tables and selection helpers for the views that show a report."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from explorer.analysis import reporting
from explorer.core.errors import UnavailableError
from explorer.core.selection import Selection
from explorer.core.source import Source
from explorer.dataset import Dataset
from explorer.engine.axis import Axis
from explorer.state import State, StateSnapshot
from explorer.views.base import View, get_all_view_types
from explorer.views.content import Span, Table, Text, TextBlock


class SpatialView(View):
    unavailable_reason = "each image has one label"

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return data.sources[0].schema.spatial


class ModelsView(View):
    unavailable_reason = "there is only one model"

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return len(data.sources) + len(data.derived_models) > 1


class RunFileView(View):
    """Shows the file `file_name` that a training run wrote next to a model's predictions."""

    unavailable_reason = "there are no CNN training files beside the predictions"
    file_name = ""

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(map(cls._find_file, data.sources))

    def get_file_path(self, snapshot: StateSnapshot) -> Path:
        if path := self._find_file(snapshot.engine.source):
            return path
        raise UnavailableError(
            f"{snapshot.engine.name} has no {self.file_name} beside its predictions."
        )

    @classmethod
    def _find_file(cls, source: Source) -> Path | None:
        path = Path(source.location).parent / cls.file_name
        return path if source.location and path.is_file() else None


def describe_omitted_views(data: Dataset, tab: str | None = None) -> list[tuple[str, str]]:
    """Return (titles, reason) for the views that do not apply to `data`, on `tab` or on any."""
    titles_by_reason = defaultdict(list)
    for view_type in get_all_view_types():
        is_listed = view_type.unavailable_reason and tab in (None, view_type.positions[0].tab)
        if is_listed and not view_type.is_applicable(data):
            titles_by_reason[view_type.unavailable_reason].append(f"“{view_type.title}”")
    return [(", ".join(titles), reason) for reason, titles in titles_by_reason.items()]


def convert_table(
    table: reporting.ReportTable,
    swatches: Sequence[str] = (),
    omit_block_warning: bool = False,
    **settings: Any,
) -> Table:
    """Return `table` with muted intervals, and a colour of `swatches` before each row's label.

    `omit_block_warning` removes "too few blocks" from the cells, for a view whose footnote says it.
    """
    suffix = f" ({reporting.TOO_FEW_BLOCKS})" * omit_block_warning
    rows: list[list[Text]] = [
        [label, *(_mute_interval(cell.removesuffix(suffix)) for cell in cells)]
        for label, *cells in table.rows
    ]
    for row, colour in zip(rows, swatches, strict=False):
        row[0] = Span(str(row[0]), swatch=colour)
    return Table(table.header, rows, **settings)


def _mute_interval(cell: str) -> Text:
    value, bracket, rest = cell.partition(" (")
    is_interval = rest.endswith(")") and (
        " to " in rest or rest[:-1] in (reporting.TOO_FEW_BLOCKS, reporting.NO_INTERVAL)
    )
    return [value, Span(bracket + rest, "muted")] if is_interval else cell


def build_footnote(sentences: Sequence[str], notes: Sequence[str], **settings: Any) -> TextBlock:
    """Return one paragraph: the `sentences` that are not `notes`, then the muted `notes`."""
    summary = " ".join(sentence for sentence in sentences if sentence not in notes)
    return TextBlock([[summary, Span(f" {' '.join(notes)}", "muted")]], **settings)


def find_selected_bins(axis: Axis, clauses: Selection) -> list[int]:
    """Return the indices of the bins that `clauses` cover, or none if there are no clauses."""
    return np.flatnonzero(axis.compute_bin_coverage(clauses)[1]).tolist() if clauses else []


def is_focus(snapshot: StateSnapshot, selection: Selection) -> bool:
    """Return whether `selection` has the same clauses as the focus, in any order."""
    if len(selection) != len(snapshot.focus):
        return False
    return {*snapshot.engine.resolve_selection(selection)} == {*snapshot.focus}


def toggle_focus(state: State, focus: Selection) -> None:
    """Replace the focus with `focus`, or clear it if they are equal. The scope is unchanged."""
    snapshot = state.get_snapshot()
    state.set_selection(snapshot.scope if is_focus(snapshot, focus) else snapshot.scope & focus)
