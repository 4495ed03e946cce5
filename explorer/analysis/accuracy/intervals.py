"""95% block-jackknife intervals for scores, differences and any statistic of additive counts."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.spatial.blocks import MAX_BLOCKS, get_resampling_blocks
from explorer.core.selection import SelectionLike
from explorer.stats import jackknife
from explorer.stats.jackknife import Estimate
from explorer.stats.metrics import OVERALL_METRICS, PER_CLASS_METRICS, ClassCounts
from explorer.stats.resampling_blocks import ResamplingBlocks

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

METRICS = PER_CLASS_METRICS | OVERALL_METRICS


def count_classes_by_block(engine: QueryEngine, where: SelectionLike) -> ClassCounts:
    """Return the class counts of `where`, with the resampling blocks' axis first."""
    return engine.count_classes(where, by=[get_resampling_blocks(engine).axis])


def estimate_scores(
    engine: QueryEngine, per_tile: ClassCounts, metrics: Collection[str] = METRICS
) -> dict[str, Estimate]:
    """Estimate each of `metrics`, with Wilson intervals.

    The first axis of `per_tile` is that of `count_classes_by_block`, or "tile". Any axes between
    it and the class axis are preserved.
    """
    blocks = get_resampling_blocks(engine).match_counts(per_tile.true_positives)
    return {
        name: jackknife.compute_wilson_interval(
            replicates[0],
            jackknife.compute_variance(replicates, blocks.dependence),
            jackknife.compute_effective_blocks(weights, blocks.dependence),
        )
        for name, (replicates, weights) in _resample_metrics(blocks, per_tile, metrics).items()
    }


def estimate_score_differences(
    engine: QueryEngine, first: ClassCounts, second: ClassCounts, metrics: Collection[str] = METRICS
) -> dict[str, Estimate]:
    """Estimate `first` minus `second` for each of `metrics`, paired by block.

    The two are counts over the same tiles, such as those of two strata or of two models.
    """
    blocks = get_resampling_blocks(engine).match_counts(first.true_positives)
    resampled = [_resample_metrics(blocks, counts, metrics) for counts in (first, second)]
    differences = {}
    for name in metrics:
        replicates, weights = zip(*(side[name] for side in resampled), strict=True)
        differences[name], _ = jackknife.estimate_difference(
            *replicates, *weights, dependence=blocks.dependence
        )
    return differences


def estimate_statistic(
    engine: QueryEngine,
    statistic: Callable[..., np.ndarray],
    *per_tile: np.ndarray,
    weights: np.ndarray,
    is_proportion: bool = False,
    limits: tuple[float, float] = (-np.inf, np.inf),
    max_blocks: int = MAX_BLOCKS,
) -> Estimate:
    """Estimate a statistic of counts summed over tiles, with its interval.

    Parameters
    ----------
    statistic
        Called with one float array per item of `per_tile`. The first axis of each indexes the
        jackknife replicates and must be preserved.
    *per_tile
        Counts whose first axis is `get_resampling_blocks(engine).axis` or "tile".
    weights
        The number of samples that each tile contributes, with shape (tiles,) or
        (tiles, *result_shape). Determines the effective number of blocks.
    is_proportion
        If True, the statistic lies in [0, 1] and gets a Wilson interval. Otherwise it gets a
        symmetric t interval, clipped to `limits`.
    max_blocks
        Upper limit on the number of blocks, for expensive statistics. 100 loses little precision.
    """
    blocks = get_resampling_blocks(engine).match_counts(weights).limit_block_count(max_blocks)
    replicates = statistic(*map(blocks.compute_replicates, per_tile))
    value, variance = replicates[0], jackknife.compute_variance(replicates, blocks.dependence)
    effective_blocks = np.broadcast_to(
        jackknife.compute_effective_blocks(blocks.sum_by_block(weights), blocks.dependence),
        np.shape(value),
    )
    if is_proportion:
        return jackknife.compute_wilson_interval(value, variance, effective_blocks)
    return jackknife.compute_t_interval(value, variance, effective_blocks, limits)


def _resample_metrics(
    blocks: ResamplingBlocks, per_tile: ClassCounts, metrics: Collection[str]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each metric's jackknife replicates and its sample count per block."""
    per_block = per_tile.map(blocks.sum_by_block)
    replicates = per_block.map(
        lambda sums, counts: jackknife.compute_replicates(
            sums, blocks.compute_deleted_counts(counts)
        ),
        per_tile,
    )
    union = per_block.support + per_block.predicted - per_block.true_positives
    weights = {"recall": per_block.support, "precision": per_block.predicted}
    weights |= dict.fromkeys(OVERALL_METRICS, np.einsum("...k->...", per_block.support))
    return {name: (METRICS[name](replicates), weights.get(name, union)) for name in metrics}
