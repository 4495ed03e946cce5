"""The base class of views that show a feature's histogram. A brush on it sets the scope."""

from typing import Any

import numpy as np

from explorer.analysis.histogram import FeatureHistogram, compute_histogram
from explorer.core.errors import UnavailableError
from explorer.engine.axis import Axis
from explorer.plotting.histogram import plot_histogram
from explorer.plotting.ticks import get_bin_edges
from explorer.state import StateSnapshot
from explorer.views.base import View
from explorer.views.common.reports import find_selected_bins
from explorer.views.content import Brush, Content, Plot
from explorer.views.controls import Control, build_feature_choice


class HistogramView(View):
    """A subclass sets the slug and positions. Its result must be a `FeatureHistogram`."""

    hint = "Click or drag the bars"
    depends_on_size = True

    def compute(self, snapshot: StateSnapshot) -> FeatureHistogram:
        if snapshot.feature is None:
            raise UnavailableError("This data has only labels, so there is nothing to brush.")
        return compute_histogram(snapshot.engine, snapshot.feature, snapshot.where)

    def draw(self, result: Any) -> Content:
        element = plot_histogram(result, width=self.sizes.get(self.slug, (270, 250))[0])
        brush = Brush.from_mask(get_bin_edges(result.axis), result.brushed_bins)
        return [Plot(self.slug, element, brush=brush, tap=True)]

    def get_controls(self, snapshot: StateSnapshot, result: Any) -> list[Control]:
        if snapshot.feature is None:
            return []
        return [build_feature_choice("feature", "", snapshot, snapshot.feature)]

    def on_brush(self, plot_name: str, first_bin: int, last_bin: int, is_final: bool) -> None:
        self._select_bins(first_bin, last_bin, is_final)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        axis, brushed, selection = self._axis, self._get_brushed_bins(), self.state.selection
        index = int(np.searchsorted(get_bin_edges(axis), x, "right")) - 1
        is_on_bin = 0 <= index < axis.bin_count
        if axis.categories and is_on_bin:
            indices = {*brushed} ^ {index} if is_additive or brushed == [index] else {index}
            clauses = [axis.create_category_clause(sorted(indices))] if indices else []
            self.state.set_selection(selection.replace_clauses([axis.name], *clauses))
        elif is_additive and brushed:
            self._select_bins(min(index, brushed[0]), max(index, brushed[-1]))
        elif index in brushed or not is_on_bin:
            self.state.set_selection(selection.drop_clauses(axis.name))
        else:
            self._select_bins(index, index)

    def on_action(self, action: str) -> None:
        """Move the brush by one bin, "right" or "left". It narrows at the end of the axis."""
        if self.result is None:
            return
        if brushed := self._get_brushed_bins():
            step = 1 if action == "right" else -1
            self._select_bins(brushed[0] + step, brushed[-1] + step)
        else:
            middle = self._axis.bin_count // 2
            self._select_bins(middle, middle if self._axis.categories else self._axis.bin_count)

    @property
    def _axis(self) -> Axis:
        return self.result.axis

    def _get_brushed_bins(self) -> list[int]:
        """Read from the state, which is ahead of `result` after a quick series of gestures."""
        return find_selected_bins(self._axis, self.state.selection.select_clauses(self._axis.name))

    def _select_bins(self, first: int, last: int, is_final: bool = True) -> None:
        axis = self._axis
        first, last = (min(max(index, 0), axis.bin_count - 1) for index in (first, last))
        selection = self.state.selection.replace_clauses(
            [axis.name], axis.create_clause(first, last)
        )
        self.state.set_selection(selection, is_final)
