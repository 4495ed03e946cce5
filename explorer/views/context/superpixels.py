"""The scores after a majority vote in each superpixel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.analysis.reporting import format_estimate
from explorer.analysis.segments import VoteScores, vote_scores
from explorer.core.formatting import format_count, format_percentage_points
from explorer.plotting import theme
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.context import SuperpixelView
from explorer.views.common.reports import convert_table
from explorer.views.content import Content, Span, TextBlock


@dataclass(frozen=True)
class VotesResult:
    scores: VoteScores
    colours: tuple[str, ...]


class Votes(SuperpixelView):
    slug = "superpixels"
    title = "Superpixels"
    positions = (GridPosition("Context", 1, 0, weight=57, height=330),)

    def compute(self, snapshot: StateSnapshot) -> VotesResult:
        return VotesResult(
            vote_scores(snapshot.engine, self.superpixels, snapshot.scope), snapshot.legend.colours
        )

    def draw(self, result: VotesResult) -> Content:
        gain = result.scores.gain["accuracy"]
        if np.isnan(gain.value):
            return [TextBlock([Span("Nothing with imagery is in scope.", "muted")])]
        tone: Any = "better" if gain.low > 0 else "worse" if gain.high < 0 else "strong"
        value, low, high = (
            format_percentage_points(float(bound)) for bound in (gain.value, gain.low, gain.high)
        )
        interval = "" if np.isnan(gain.low) else f" ({low} to {high})"
        spans: list[str | Span] = [
            f"Over the scope's {format_count(result.scores.pixel_count, 'pixel')} with imagery, "
            "a majority vote of the predictions in each segment changes accuracy by ",
            Span(f"{value} points", tone),
            f"{interval}. Its majority true class would score ",
            Span(format_estimate(result.scores.best["accuracy"]), "strong"),
            ". ",
            Span("Over all pixels, no labelling of these segments is more accurate.", "muted"),
        ]
        table = convert_table(result.scores.to_table(), [theme.PAPER] * 2 + [*result.colours])
        return [TextBlock([spans]), table]
