"""The open tile's scores."""

from dataclasses import dataclass

from explorer.analysis.accuracy.confusion import ConfusionMatrix, compute_confusion_matrix
from explorer.core.formatting import SCORE_NAMES, format_count, format_score
from explorer.core.legend import Legend
from explorer.core.selection import MembershipPredicate
from explorer.dataset import Dataset
from explorer.state import StateSnapshot
from explorer.stats import metrics
from explorer.views.base import GridPosition, View
from explorer.views.content import Content, Span, Table, Text, TextBlock


@dataclass(frozen=True)
class TileScoresResult:
    confusion: ConfusionMatrix
    legend: Legend


class TileScores(View):
    slug = "tile_scores"
    title = "Tile scores"
    hint = "Over its pixels in scope"
    positions = (GridPosition("Tile", 2, 0, height=210),)
    shows_one_tile = True

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return data.sources[0].schema.spatial

    def compute(self, snapshot: StateSnapshot) -> TileScoresResult:
        where = snapshot.scope & MembershipPredicate.from_values("tile", snapshot.tile)
        return TileScoresResult(compute_confusion_matrix(snapshot.engine, where), snapshot.legend)

    def draw(self, result: TileScoresResult) -> Content:
        confusion, legend = result.confusion, result.legend
        counts = metrics.to_class_counts(confusion.matrix)
        columns = [confusion.compute_score(name) for name in SCORE_NAMES]
        rows: list[list[Text]] = [
            [
                Span(legend.labels[index], swatch=legend.colours[index]),
                f"{counts.support[index]:,}",
                *(format_score(column[index], 2) for column in columns),
            ]
            for index in (counts.support + counts.predicted).nonzero()[0]
        ]
        overall: Text = [
            "Accuracy ",
            Span(format_score(confusion.accuracy), "strong"),
            ", mean Dice ",
            Span(format_score(confusion.mean_dice), "strong"),
            Span(f" over {format_count(int(counts.support.sum()), 'pixel')}", "muted"),
        ]
        return [TextBlock([overall]), Table(["Class", "Pixels", *SCORE_NAMES.values()], rows)]
