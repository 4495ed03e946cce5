"""All models, ranked by mean Dice on their common samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis import reporting
from explorer.analysis.accuracy.intervals import (
    Estimate,
    estimate_score_differences,
    estimate_scores,
)
from explorer.analysis.improvement.common_samples import (
    build_metric_mask,
    count_common_classes,
    format_exclusion_notes,
)
from explorer.analysis.improvement.comparison import OVERALL_METRIC_TITLES
from explorer.analysis.reporting import (
    BaseReport,
    ReportTable,
    format_estimate,
    format_names,
    stack_estimates,
)
from explorer.core.formatting import format_count
from explorer.core.selection import SelectionLike
from explorer.stats.metrics import OVERALL_METRICS
from explorer.stats.multiple_testing import compute_significant_signs

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine


@dataclass(frozen=True, repr=False)
class Leaderboard(BaseReport):
    """Models ranked by mean Dice on their common samples: the result of `Dataset.leaderboard`.

    Attributes
    ----------
    models : tuple of str
        Model names, highest mean Dice first. Every estimate has one entry per model, in this order.
    estimates : dict of str to Estimate
        ``accuracy``, ``mean_dice`` and ``mean_iou``.
    gap : Estimate
        Mean Dice minus that of the best model, with paired, uncorrected 95% intervals.
    pixel_count : int
        Number of samples that every model evaluates.
    unit : str
        The kind of sample: "pixel" or "image".
    notes : tuple of str
        The excluded tiles, the reasons for undefined metrics, and how the intervals were computed.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> truth = np.array([[0, 0, 1, 1]])
    >>> data = explorer.open_dataset(truth=truth, pred={"constant": truth * 0, "exact": truth})
    >>> data.leaderboard().scores()["accuracy"].to_dict()
    {'exact': 1.0, 'constant': 0.5}
    """

    models: tuple[str, ...]
    estimates: dict[str, Estimate]
    gap: Estimate
    pixel_count: int
    unit: str
    notes: tuple[str, ...]

    @property
    def verdicts(self) -> np.ndarray:
        """Per model: -1 if it is significantly worse than the best model, else 0.

        The best model is selected from the same data, so Holm's method corrects for every pair.
        """
        other_pair_count = comb(len(self.models) - 1, 2)
        return np.append(0, compute_significant_signs(self.gap[1:], other_pair_count))

    def scores(self) -> pd.DataFrame:
        """Return the ranking as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by model name, best first. The columns are the keys of `estimates` and ``gap``,
            each also with ``_low``, ``_high`` and ``_blocks``, and ``verdict``.
        """
        import pandas as pd

        columns = self.estimates | {"gap": self.gap, "verdict": self.verdicts}
        return reporting.build_dataframe(pd.Index(self.models, name="model"), columns)

    def format_sentences(self) -> list[str]:
        if len(self.models) < 2 or np.isnan(self.gap.value[0]):
            return list(self.notes)
        size = format_count(self.pixel_count, self.unit)
        summary = f"{self.models[0]} has the highest mean Dice on {size}"
        if tied_models := format_names(np.array(self.models[1:])[self.verdicts[1:] == 0]):
            summary += f", but is not significantly better than {tied_models}"
        return [f"{summary}.", *self.notes]

    def build_tables(self) -> list[ReportTable]:
        columns = [self.estimates[metric] for metric in OVERALL_METRIC_TITLES]
        rows = [
            (
                model,
                *(format_estimate(column[rank]) for column in columns),
                format_estimate(self.gap[rank], "+.3f") if rank else "",
            )
            for rank, model in enumerate(self.models)
        ]
        header = ("Model", *OVERALL_METRIC_TITLES.values(), "Δ Dice from best")
        return [ReportTable("Leaderboard", header, rows)]

    def as_json(self) -> dict[str, Any]:
        return reporting.to_jsonable(
            {
                "models": self.models,
                "pixels": self.pixel_count,
                "gap": self.gap,
                **self.estimates,
                "verdicts": self.verdicts,
                "notes": self.notes,
            }
        )


def build_leaderboard(engines: Sequence[QueryEngine], where: SelectionLike = None) -> Leaderboard:
    """Rank models by mean Dice on their common samples. `where` is evaluated in `engines[0]`."""
    engine, *others = engines
    counts, mask = count_common_classes(engine, others, where), build_metric_mask(engine, where)
    scores = {name: estimate_scores(engine, per_tile) for name, per_tile in counts.items()}
    ranking = tuple(sorted(scores, key=lambda name: -scores[name]["mean_dice"].value))
    estimates = {
        metric: mask(metric, stack_estimates(scores[name][metric] for name in ranking))
        for metric in OVERALL_METRICS
    }
    gaps = (
        estimate_score_differences(engine, counts[name], counts[ranking[0]])["mean_dice"]
        for name in ranking
    )
    gap = mask("mean_dice", stack_estimates(gaps))
    # The best model's difference from itself is exactly 0, so the variance floor does not apply.
    gap.low[0] = gap.high[0] = gap.value[0]
    pixel_count = int(counts[engine.name].support.sum())
    notes = [*format_exclusion_notes(engine, others), *mask.notes]
    if not pixel_count:
        totals = counts[engine.name].map(lambda per_block: per_block.sum(axis=0))
        notes += reporting.format_absent_class_notes(engine, totals)
    notes += reporting.format_interval_notes(engine, estimates["accuracy"][0])
    return Leaderboard(ranking, estimates, gap, pixel_count, engine.schema.unit, tuple(notes))
