"""Selects the samples whose embeddings are nearest to the open image, tile or pixel."""

from dataclasses import dataclass

import numpy as np
import param

from explorer.analysis.improvement.similarity import get_default_neighbour_count, select_similar
from explorer.core.errors import UnavailableError
from explorer.core.formatting import format_count, format_percent
from explorer.core.legend import Legend
from explorer.dataset import Dataset
from explorer.features.embeddings import DISTANCE_PREFIX, get_projection
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.content import Content, Span, Table, Text, TextBlock
from explorer.views.controls import Button, Control, Number

_MAX_NEIGHBOUR_COUNT = 1_000_000


@dataclass(frozen=True)
class SimilarResult:
    unit: str
    coordinates: tuple[float, ...] | None
    """The sample's x, y and cluster; None if it has no vector, or no pixel was clicked."""
    needs_pixel: bool
    default_count: int
    legend: Legend
    neighbour_counts: np.ndarray | None
    """(classes, 2) incorrect and correct counts by true class, if neighbours are selected."""
    overall_error_rate: float


class SimilarSamples(View):
    slug = "similar"
    title = "Similar samples"
    hint = "By embedding"
    positions = (GridPosition("Tile", 1, 8, weight=0.6, height=160),)
    shows_one_tile = True
    app_only = True

    neighbour_count = param.Integer(
        None, bounds=(1, None), doc="Vectors to select; None for 1% of them."
    )

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(source.embeddings for source in data.sources)

    def compute(self, snapshot: StateSnapshot) -> SimilarResult:
        engine, coordinates, neighbour_counts = snapshot.engine, None, None
        if (embeddings := engine.source.embeddings) is None:
            raise UnavailableError(f"{engine.name} has no embeddings.")
        needs_pixel = bool(embeddings.placements) and snapshot.pixel is None
        vector = embeddings.read_vector(snapshot.tile, snapshot.pixel or (0, 0))
        if vector is not None and not needs_pixel:
            coordinates = tuple(get_projection(embeddings).transform_vectors(vector[None])[0])
        if any(name.startswith(DISTANCE_PREFIX) for name in snapshot.scope.names):
            neighbour_counts = engine.count(["truth", "correct"], snapshot.scope)
        error_count, correct_count = engine.count(["correct"])
        return SimilarResult(
            engine.schema.unit,
            coordinates,
            needs_pixel,
            get_default_neighbour_count(embeddings.vector_count),
            snapshot.legend,
            neighbour_counts,
            error_count / (error_count + correct_count),
        )

    def draw(self, result: SimilarResult) -> Content:
        lines: list[Text] = []
        if result.coordinates:
            x, y, cluster = result.coordinates
            position = f" at ({x:.3g}, {y:.3g})".replace("-", "−")
            lines.append([Span(f"Cluster {cluster:.0f}", "strong"), position])
        else:
            text = "Click any pixel above." if result.needs_pixel else "It has no embedding."
            lines.append(Span(text, "muted"))
        if (counts := result.neighbour_counts) is None or not counts.any():
            return [TextBlock(lines)]
        totals, legend = counts.sum(axis=1), result.legend
        lines.append(
            [
                f"{format_count(int(totals.sum()), result.unit)} selected. Error rate ",
                Span(format_percent(counts[:, 0].sum() / totals.sum(), 1), "strong"),
                Span(f", against {format_percent(result.overall_error_rate, 1)} overall.", "muted"),
            ]
        )
        rows: list[list[Text]] = [
            [
                Span(legend.labels[index], swatch=legend.colours[index]),
                f"{totals[index]:,}",
                f"{counts[index, 0]:,}",
            ]
            for index in np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        ]
        return [TextBlock(lines), Table(["Truth", "Selected", "Errors"], rows)]

    def get_controls(self, snapshot: StateSnapshot, result: SimilarResult | None) -> list[Control]:
        if result is None:
            return []
        count = self.neighbour_count or result.default_count
        return [
            Number("neighbour_count", "Nearest", count, 1, _MAX_NEIGHBOUR_COUNT),
            Button("Similar to this", "similar", result.coordinates is not None),
        ]

    def on_action(self, action: str) -> None:
        snapshot = self.state.get_snapshot()
        where = select_similar(snapshot.engine, snapshot.tile, snapshot.pixel, self.neighbour_count)
        self.state.tile = snapshot.tile  # the default tile would follow the new selection
        self.state.set_selection(where)
