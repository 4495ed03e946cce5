"""The association of a condition with recall, adjusted for other conditions (covariates).

The model is a linear probability model of correctness on binary conditions, so its sufficient
statistics are counts: each condition's support, true positives and overlaps with the others. It is
fitted by generalized least squares with a random effect per block, which weights between-block
variation less than within-block variation.
"""

from dataclasses import dataclass

import numpy as np

from explorer.stats import jackknife
from explorer.stats.contrast import RecallCounts
from explorer.stats.metrics import compute_ratio
from explorer.stats.multiple_testing import compute_p_value

# Negligible relative to one sample, but keeps the Gram matrix of collinear covariates invertible.
_RIDGE_PENALTY = 1e-4
_MIN_RESIDUAL_SUM_OF_SQUARES = 0.01
_MIN_ERROR_VARIANCE = 1e-6


@dataclass(frozen=True)
class AdjustedEffects:
    """One entry per candidate; NaN where the candidate is collinear with the covariates."""

    difference: np.ndarray
    p_value: np.ndarray
    explained_variance: np.ndarray
    """The sum of squares that the candidate explains in addition to the covariates."""


def compute_block_shrinkage(sizes: np.ndarray) -> np.ndarray:
    """Compute the fraction of each block's mean attributed to its random effect.

    The fraction is 0.5 for a block of average size, and increases with size.
    """
    mean_size = sizes.sum(axis=0) / np.maximum((sizes > 0).sum(axis=0), 1)
    return sizes / np.maximum(sizes + mean_size, 1)


def compute_chi_square(inside: RecallCounts, total: RecallCounts) -> np.ndarray:
    """Compute each condition's unadjusted fit as a chi-square, comparable between classes.

    All conditions of a class use the same error variance, because their individual standard errors
    are too noisy for ranking.
    """
    weights = (1 - compute_block_shrinkage(total.support)) * total.support
    sizes = np.maximum(total.support, 1)
    fraction, recall = inside.support / sizes, total.true_positives / sizes
    fraction_deviation, recall_deviation = (
        values - compute_ratio((weights * values).sum(axis=0), weights.sum(axis=0))
        for values in (fraction, recall)
    )
    within_products = inside.true_positives - fraction * total.true_positives
    cross_product = (within_products + weights * fraction_deviation * recall_deviation).sum(axis=0)
    sum_of_squares = (inside.support * (1 - fraction) + weights * fraction_deviation**2).sum(axis=0)
    error_variance = compute_ratio(
        (weights * recall_deviation**2).sum(axis=0), (weights > 0).sum(axis=0) - 1
    )
    return compute_ratio(
        cross_product**2, sum_of_squares * np.maximum(error_variance, _MIN_ERROR_VARIANCE)
    )


def estimate_adjusted_effects(
    covariates: RecallCounts,
    covariate_overlaps: np.ndarray,
    candidates: RecallCounts,
    candidate_overlaps: np.ndarray,
) -> AdjustedEffects:
    """Estimate each candidate's difference in recall, adjusted for all `covariates`.

    Parameters
    ----------
    covariates : RecallCounts, shape (blocks, h)
        Column 0 must be the intercept: the condition that every sample meets.
    covariate_overlaps : numpy.ndarray, shape (blocks, h, h)
        The number of samples that meet both of two covariates.
    candidates : RecallCounts, shape (blocks, c)
    candidate_overlaps : numpy.ndarray, shape (blocks, c, h)
        The number of samples that meet both a candidate and a covariate.
    """
    block_sizes = covariates.support[:, :1]
    block_weights = compute_block_shrinkage(block_sizes) / np.maximum(block_sizes, 1)

    def compute_products(joint: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return replicates of a GLS cross product, from its joint and marginal counts."""
        weights = block_weights.reshape(-1, *[1] * (joint.ndim - 1))
        return jackknife.compute_replicates(joint - weights * left * right)

    # Frisch-Waugh-Lovell: partial the covariates z out of each candidate x and the outcome y.
    x, y, z = candidates.support, covariates.true_positives[:, :1], covariates.support
    xz = compute_products(candidate_overlaps, x[..., None], z[:, None])
    zz = compute_products(covariate_overlaps, z[..., None], z[:, None])
    zy = compute_products(covariates.true_positives, z, y)
    coefficients = xz @ np.linalg.inv(zz + _RIDGE_PENALTY * np.eye(zz.shape[1]))
    residual_xx = compute_products(x, x, x) - np.einsum("bch,bch->bc", coefficients, xz)
    residual_xx[residual_xx < _MIN_RESIDUAL_SUM_OF_SQUARES] = 0
    xy = compute_products(candidates.true_positives, x, y)
    slope = compute_ratio(xy - np.einsum("bch,bh->bc", coefficients, zy), residual_xx)
    # A block is informative only to the extent that the candidate differs from the covariates.
    blocks = jackknife.compute_effective_blocks(np.maximum(residual_xx[0] - residual_xx[1:], 0))
    p_value = compute_p_value(slope[0], jackknife.compute_variance(slope), blocks)
    return AdjustedEffects(slope[0], p_value, slope[0] ** 2 * residual_xx[0])
