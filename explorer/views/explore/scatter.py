"""Every pixel on two features. The engine bins them and Datashader colours the bins."""

import math
from dataclasses import dataclass

import numpy as np
import param

from explorer.core.errors import UnavailableError
from explorer.core.feature import Feature
from explorer.core.formatting import format_compact_count
from explorer.core.legend import Legend
from explorer.core.selection import RangePredicate, Selection
from explorer.engine.query_engine import QueryEngine
from explorer.plotting.density import plot_binned_counts
from explorer.state import StateSnapshot
from explorer.views.base import Bounds, GridPosition, View
from explorer.views.common.shapes import create_box_clauses, create_lasso_clause
from explorer.views.content import Content, Plot
from explorer.views.controls import Button, Choice, Control, build_feature_choice

_COLOURINGS = {
    "density": "Density",
    "truth": "Truth",
    "pred": "Prediction",
    "correct": "Error rate",
}
_TOOLS = {"box": "Box", "lasso": "Lasso", "pan": "Pan"}


@dataclass(frozen=True)
class ScatterResult:
    x: Feature
    y: Feature
    window: tuple[Bounds, Bounds]
    is_zoomed: bool
    colouring: str
    counts: np.ndarray
    """(categories, rows, columns), with the lowest y first."""
    focus_counts: np.ndarray | None
    own_clauses: Selection
    """The clauses on `x` and `y`, which do not filter this view."""
    missing_count: int
    outside_count: int
    legend: Legend


class Scatter(View):
    slug = "scatter"
    title = "Scatter"
    hint = "Drag a box; scroll zooms"
    positions = (GridPosition("Explore", 1, 2, 30, height=296),)
    depends_on_size = True

    colouring = param.Selector(objects=list(_COLOURINGS))
    tool = param.Selector(objects=list(_TOOLS))
    zoomed = param.Tuple((None, None), doc="The features, and the ranges that they are zoomed to.")

    def compute(self, snapshot: StateSnapshot) -> ScatterResult:
        if snapshot.scatter_features is None:
            raise UnavailableError(
                "A scatter needs two features. The Data tab says what is missing."
            )
        engine, (x, y), colouring = snapshot.engine, snapshot.scatter_features, self.colouring
        engine.build_columns([x, y])
        zoomed = self.zoomed[1] if self.zoomed[0] == (x, y) else None
        window = zoomed or (_get_default_bounds(engine, x), _get_default_bounds(engine, y))
        other_clauses = snapshot.where.drop_clauses(x, y)
        scope = engine.get_scope(other_clauses)
        width, height = self._get_bin_counts(engine, (x, y), window)
        by = [] if colouring == "density" else [colouring]
        grid = window[0], window[1], width, height
        counts = engine.count_density(x, y, *grid, scope, by).reshape(-1, height, width)
        has_focus = engine.get_focus(other_clauses)
        has_values = Selection(
            tuple(
                RangePredicate(name, low=-math.inf)
                for name in (x, y)
                if engine.has_missing_values(name)
            )
        )
        total, plottable = int(engine.count([], scope)), int(engine.count([], scope & has_values))
        return ScatterResult(
            engine.registry.get_feature(x),
            engine.registry.get_feature(y),
            window,
            zoomed is not None,
            colouring,
            counts,
            engine.count_density(x, y, *grid, other_clauses) if has_focus else None,
            snapshot.where.select_clauses(x, y),
            total - plottable,
            plottable - int(counts.sum()),
            snapshot.legend,
        )

    def _get_bin_counts(
        self, engine: QueryEngine, names: tuple[str, str], window: tuple[Bounds, Bounds]
    ) -> list[int]:
        """Bins are larger for few samples, and a discrete feature has one for each level."""
        sample_count = int(engine.label_counts.evaluated.sum())
        bin_size = 2 if sample_count > 100_000 else 3 if sample_count > 5_000 else 5
        bin_counts = []
        size = self.sizes.get("scatter", (340, 260))
        for name, (low, high), length in zip(names, window, size, strict=True):
            axis, max_count = engine.get_axis(name), max(length // bin_size, 1)
            level_count = max(round((high - low) / (axis.edges[1] - axis.edges[0])), 1)
            bin_counts.append(min(level_count, max_count) if axis.discrete else max_count)
        return bin_counts

    def draw(self, result: ScatterResult) -> Content:
        hidden_counts = {"with no value": result.missing_count, "out of view": result.outside_count}
        element = plot_binned_counts(
            result.counts,
            [(feature.name, feature.axis_label) for feature in (result.x, result.y)],
            *result.window,
            result.focus_counts,
            colouring=result.colouring,
            legend=result.legend,
            outlined=result.own_clauses,
            notes=[
                f"{format_compact_count(count)} {reason}"
                for reason, count in hidden_counts.items()
                if count
            ],
        )
        return [Plot("scatter", element, drag=self.tool, zoom="recompute", tap=True)]

    def get_controls(self, snapshot: StateSnapshot, result: ScatterResult | None) -> list[Control]:
        if snapshot.scatter_features is None:
            return []
        return [
            Choice("tool", "Tool", _TOOLS, self.tool, buttons=True),
            build_feature_choice("x", "x", snapshot, snapshot.scatter_features[0]),
            build_feature_choice("y", "y", snapshot, snapshot.scatter_features[1]),
            Choice("colouring", "", _COLOURINGS, self.colouring),
            *(
                [Button("Fit", "fit", title="Reset the zoom")]
                if result and result.is_zoomed
                else []
            ),
        ]

    def on_action(self, action: str) -> None:
        self.zoomed = (None, None)

    def on_zoom(self, plot_name: str, x: Bounds, y: Bounds) -> None:
        self.zoomed = (self._names, (x, y))

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        self.state.set_selection(self.state.selection.drop_clauses(*self._names))

    def on_box(self, plot_name: str, x: Bounds, y: Bounds, is_final: bool) -> None:
        clauses = create_box_clauses(self._names, x, y, self._resolution)
        self.state.set_selection(
            self.state.selection.replace_clauses(self._names, *clauses), is_final
        )

    def on_lasso(self, plot_name: str, vertices: list[tuple[float, float]]) -> None:
        if clause := create_lasso_clause(self._names, vertices, self._resolution):
            self.state.set_selection(self.state.selection.replace_clauses(self._names, clause))

    @property
    def _names(self) -> tuple[str, str]:
        return self.result.x.name, self.result.y.name

    @property
    def _resolution(self) -> list[float]:
        """About a screen pixel along x and y."""
        return [(high - low) / 200 for low, high in self.result.window]


def _get_default_bounds(engine: QueryEngine, name: str) -> Bounds:
    """Return the range of all values, unless a few outliers would compress the rest."""
    axis = engine.get_axis(name)
    low, high = axis.edges[0], axis.edges[-1]
    if axis.discrete:
        return low, high
    (minimum, maximum), margin = engine.get_extent(name), (high - low) / 4
    if minimum < maximum < low + margin:  # The data covers little of the feature's fixed bins.
        high = maximum + (maximum - low) / 20
    return max(min(minimum, low), low - margin), min(max(maximum, high), high + margin)
