"""The error rate against purity."""

from dataclasses import dataclass
from typing import Any

import param

from explorer.analysis import unmixing
from explorer.analysis.accuracy.intervals import Estimate
from explorer.analysis.histogram import FeatureHistogram, compute_histogram
from explorer.analysis.purity import estimate_tail_error_rates
from explorer.analysis.reporting import format_estimate
from explorer.analysis.segments import register_superpixel_features
from explorer.core.errors import UnavailableError
from explorer.dataset import Dataset
from explorer.features.superpixels import get_unavailable_reason
from explorer.features.unmixing import DEFAULT_PREFIX
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.context import has_imagery
from explorer.views.common.histogram import HistogramView
from explorer.views.content import Content, Span, TextBlock
from explorer.views.controls import Choice, Control

_MEASURES = {
    "purity": ("Unmixing purity", "Purity is a pixel's largest fraction."),
    "residual": ("Unmixing residual", "The residual is what no mixture explains."),
    "segment_purity": ("Superpixel purity", "Purity is the fraction of its majority true class."),
    "segment_size": ("Superpixel size", ""),
}


@dataclass(frozen=True)
class PurityResult(FeatureHistogram):
    measure: str
    measures: list[str]
    tail_rates: dict[str, Estimate]


class Purity(HistogramView):
    slug = "purity"
    title = "Mixed pixels"
    positions = (GridPosition("Context", 0, 0, weight=57, height=370),)

    measure = param.Selector(objects=list(_MEASURES))

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return has_imagery(data)

    def compute(self, snapshot: StateSnapshot) -> PurityResult:
        engine, names = snapshot.engine, self._get_features(snapshot)
        measure = self.measure if self.measure in names else next(iter(names))
        name = names[measure]
        histogram, tail_rates = (
            compute_histogram(engine, name, snapshot.where),
            estimate_tail_error_rates(engine, name, snapshot.scope.drop_clauses(name)),
        )
        return PurityResult(
            **vars(histogram), measure=measure, measures=list(names), tail_rates=tail_rates
        )

    def _get_features(self, snapshot: StateSnapshot) -> dict[str, str]:
        """Return the feature of each measure, for the state's endmembers and superpixels."""
        engine, endmembers = snapshot.engine, snapshot.endmembers
        if reason := get_unavailable_reason(engine.schema):
            raise UnavailableError(f"There is no purity to show: {reason}.")
        prefix = unmixing.use_endmembers(engine, endmembers) if endmembers else DEFAULT_PREFIX
        names = {suffix: f"{prefix}_{suffix}" for suffix in ("purity", "residual")}
        segments = register_superpixel_features(engine, snapshot.superpixels)
        names |= {f"segment_{suffix}": segments[suffix] for suffix in ("purity", "size")}
        return {
            measure: name for measure, name in names.items() if name in engine.registry.features
        }

    def draw(self, result: Any) -> Content:
        rates_text = " and ".join(
            f"{format_estimate(rate, '.1%')} for {span}" for span, rate in result.tail_rates.items()
        )
        summary = f"The error rate is {rates_text}. " if rates_text else ""
        meaning = Span(_MEASURES[result.measure][1], "muted")
        return [*super().draw(result), TextBlock([[summary, meaning]], lines=2)]

    def get_controls(self, snapshot: StateSnapshot, result: Any) -> list[Control]:
        measures = result.measures if result else _MEASURES
        options = {measure: _MEASURES[measure][0] for measure in measures}
        return [Choice("measure", "", options, result.measure if result else self.measure)]
