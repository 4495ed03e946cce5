"""Design of a stratified random sample, and its estimates (Olofsson et al. 2014; Stehman 2014)."""

from bisect import bisect_left
from math import ceil

import numpy as np

from explorer.stats.metrics import compute_ratio


def estimate_stratified_ratio(
    numerator: np.ndarray,
    denominator: np.ndarray,
    totals: np.ndarray,
    stratum_sizes: np.ndarray,
    sampling_fractions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return Stehman's combined ratio estimate and its standard error.

    If the strata are the map classes, this equals Olofsson's estimator.

    Parameters
    ----------
    numerator, denominator, totals : numpy.ndarray, shape (2, strata, classes or 1)
        Sums of the samples' relative areas, then of their squares; both are counts if all pixels
        are equal. The relative areas have a mean of 1 in each stratum. The samples in `numerator`
        are a subset of those in `denominator`, and `totals` is over all samples.
    stratum_sizes : numpy.ndarray, shape (strata, classes or 1)
        The area of each stratum, in any unit.
    sampling_fractions : numpy.ndarray, shape (strata, 1)
        The fraction of each stratum's pixels that is sampled, for the finite population
        correction; 0 omits it.
    """
    sample_sizes = totals[0].round()
    weights = compute_ratio(stratum_sizes, sample_sizes)
    total = (weights * denominator[0]).sum(axis=0)
    ratio = compute_ratio((weights * numerator[0]).sum(axis=0), total)
    # A residual is 1 - ratio in the numerator, -ratio in the rest of the denominator, else 0.
    mean = compute_ratio(numerator[0] - ratio * denominator[0], sample_sizes)
    sum_of_squares = (
        numerator[1] * (1 - ratio - mean) ** 2
        + (denominator[1] - numerator[1]) * (ratio + mean) ** 2
        + (totals[1] - denominator[1]) * mean**2
    )
    variance = compute_ratio(np.maximum(sum_of_squares, 0), sample_sizes - 1)
    terms = stratum_sizes * weights * variance * (1 - sampling_fractions)
    terms = np.where(sampling_fractions == 1, 0, terms)
    return ratio, compute_ratio(np.sqrt(terms.sum(axis=0)), total)


def compute_share_margins(
    sample_shares: np.ndarray, sample_sizes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the (2, classes) distances from each class's share to its 95% limits.

    The Wilson intervals of the strata are combined in quadrature (the MOVER method), so a stratum
    in which the sample has none of a class still widens its interval. `sample_shares` has shape
    (strata, classes); `sample_sizes` and the area fractions `weights` have shape (strata, 1).
    """
    scale = compute_ratio(1.96**2, sample_sizes)
    offset = scale * (0.5 - sample_shares) / (1 + scale)
    variance = np.maximum(sample_shares * (1 - sample_shares), 0)
    margin = np.sqrt(scale * variance + scale**2 / 4) / (1 + scale)
    return np.linalg.norm(weights * np.stack([margin - offset, margin + offset]), axis=1)


def compute_relative_areas(strata: np.ndarray, pixel_areas: np.ndarray) -> np.ndarray:
    """Return each sample's pixel area divided by the mean over its stratum's samples."""
    means = compute_ratio(np.bincount(strata, pixel_areas), np.bincount(strata))
    return pixel_areas / means[strata]


def compute_sample_size(
    proportions: np.ndarray, users_accuracies: np.ndarray, standard_error: float
) -> int:
    """Return the sample size for a standard error of overall accuracy (Olofsson's equation 13)."""
    deviations = np.sqrt(users_accuracies * (1 - users_accuracies))
    return ceil(round(float(proportions @ deviations / standard_error) ** 2, 6))


def allocate_sample(
    sample_size: int, proportions: np.ndarray, pixel_counts: np.ndarray, min_count: int
) -> np.ndarray:
    """Divide `sample_size` among strata in proportion to their areas, within limits.

    Each stratum gets at most its `pixel_counts`, and at least `min_count` or an equal part of the
    sample, whichever is less. `sample_size` must allow 2 for each, and not exceed all pixels.
    """
    minima = np.minimum(np.clip(sample_size // len(proportions), 2, min_count), pixel_counts)
    # The total is piecewise linear in the scale, with a knot wherever a stratum reaches a limit.
    scales = np.sort(np.append(minima / proportions, pixel_counts / proportions))
    totals = np.clip(scales[:, None] * proportions, minima, pixel_counts).sum(axis=1)
    quotas = np.clip(np.interp(sample_size, totals, scales) * proportions, minima, pixel_counts)
    counts = np.floor(quotas + 1e-6).astype(np.int64)
    counts[np.argsort(counts - quotas, kind="stable")[: sample_size - counts.sum()]] += 1
    return counts


def compute_expected_standard_error(
    sample_counts: np.ndarray, proportions: np.ndarray, users_accuracies: np.ndarray
) -> float:
    """Return the standard error of overall accuracy that an allocation is expected to give."""
    variances = users_accuracies * (1 - users_accuracies) / sample_counts
    return float(np.sqrt(proportions**2 @ variances))


def find_sample_size(
    standard_error: float,
    users_accuracies: np.ndarray,
    proportions: np.ndarray,
    pixel_counts: np.ndarray,
    min_count: int,
) -> int:
    """Return a sample size whose `allocate_sample` reaches `standard_error`, or else all pixels.

    It exceeds `compute_sample_size` where rare strata take samples from the large ones.
    """

    def is_sufficient(sample_size: int) -> bool:
        counts = allocate_sample(sample_size, proportions, pixel_counts, min_count)
        error = compute_expected_standard_error(counts, proportions, users_accuracies)
        return error <= standard_error * (1 + 1e-9)

    max_size = int(pixel_counts.sum())
    min_size = max(
        compute_sample_size(proportions, users_accuracies, standard_error),
        min_count * len(proportions),
    )
    return bisect_left(range(max_size), True, lo=min(min_size, max_size), key=is_sufficient)
