"""All models, ranked on their common samples."""

from explorer.analysis.improvement.leaderboard import Leaderboard, build_leaderboard
from explorer.plotting.reports.comparison import plot_leaderboard
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.reports import ModelsView, build_footnote, convert_table
from explorer.views.content import Content, Plot

_MAX_PLOTTED_MODELS = 3
"""With more models, the table needs the card's whole height."""


class LeaderboardView(ModelsView):
    slug = "leaderboard"
    title = "Leaderboard"
    hint = "Click a model to explore it"
    positions = (GridPosition("Compare", 1, 0, weight=64, height=270),)

    def compute(self, snapshot: StateSnapshot) -> tuple[Leaderboard, str]:
        engine, scope = snapshot.engine, snapshot.scope
        leaderboard = engine.result_cache.get_or_compute(
            ("leaderboard", scope),
            lambda: build_leaderboard([engine, *engine.other_engines.values()], scope),
        )
        return leaderboard, engine.name

    def draw(self, result: tuple[Leaderboard, str]) -> Content:
        leaderboard, current_model = result
        table = convert_table(
            leaderboard.build_tables()[0],
            omit_block_warning=bool(leaderboard.estimates["accuracy"].get_undefined_reason(0)),
            actions=[f"model:{name}" for name in leaderboard.models],
            selected_row=leaderboard.models.index(current_model),
        )
        footnote = build_footnote(leaderboard.format_sentences(), leaderboard.notes)
        if len(leaderboard.models) > _MAX_PLOTTED_MODELS:
            return [table, footnote]
        return [table, Plot("gaps", plot_leaderboard(leaderboard)), footnote]

    def on_action(self, action: str) -> None:
        self.state.model = action.partition(":")[2]
