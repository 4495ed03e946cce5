"""Fully constrained linear unmixing: fractions that are non-negative and sum to one.

The solution is the projection of the spectrum onto the convex hull of the endmembers. An active-set
method finds it exactly: add the endmember with the most negative gradient, solve on the active
set, and remove any endmember whose fraction would become negative.
"""

import numpy as np
from numba import njit

_TOLERANCE = 1e-12


def unmix_spectra(spectra: np.ndarray, endmembers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return fractions (endmembers, ...) and the RMS residual (...) of (bands, ...) `spectra`.

    `endmembers` has shape (endmembers, bands). Pixels with a non-finite band are NaN.

    Examples
    --------
    >>> fractions, residual = unmix_spectra(np.array([[0.25], [0.75]]), np.eye(2))
    >>> fractions.ravel().tolist(), residual.tolist()
    ([0.25, 0.75], [0.0])
    """
    endmembers = np.array(endmembers, np.float64, order="C")
    # Fractions are invariant to centring and scaling, which make _TOLERANCE independent of units.
    centre = endmembers.mean(axis=0)
    scale = float(np.abs(endmembers - centre).max()) or 1.0
    pixels = np.array(spectra.reshape(len(spectra), -1), np.float64, order="C")
    fractions, residual = _unmix_pixels(pixels, (endmembers - centre) / scale, centre, scale)
    return fractions.reshape(-1, *spectra.shape[1:]), residual.reshape(spectra.shape[1:])


@njit(cache=True, nogil=True, error_model="numpy")
def _unmix_pixels(
    pixels: np.ndarray, endmembers: np.ndarray, centre: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    endmember_count, band_count = endmembers.shape
    fractions = np.full((endmember_count, pixels.shape[1]), np.nan, np.float32)
    residual = np.full(pixels.shape[1], np.nan, np.float32)
    gram = np.zeros((endmember_count, endmember_count))
    for first in range(endmember_count):
        for second in range(endmember_count):
            for band in range(band_count):
                gram[first, second] += endmembers[first, band] * endmembers[second, band]
    spectrum, projections, weights = (
        np.empty(band_count),
        np.empty(endmember_count),
        np.empty(endmember_count),
    )
    active, system = (
        np.empty(endmember_count, np.int64),
        np.empty((endmember_count, endmember_count + 1)),
    )
    trial = np.empty(endmember_count)
    for pixel in range(pixels.shape[1]):
        total = 0.0
        for band in range(band_count):
            spectrum[band] = (pixels[band, pixel] - centre[band]) / scale
            total += spectrum[band]
        if not np.isfinite(total):
            continue
        for endmember in range(endmember_count):
            projections[endmember] = 0.0
            for band in range(band_count):
                projections[endmember] += endmembers[endmember, band] * spectrum[band]
        _solve_simplex_qp(gram, projections, weights, active, system, trial)
        sum_of_squares = 0.0
        for band in range(band_count):
            error = spectrum[band]
            for endmember in range(endmember_count):
                error -= weights[endmember] * endmembers[endmember, band]
            sum_of_squares += error * error
        for endmember in range(endmember_count):
            fractions[endmember, pixel] = weights[endmember]
        residual[pixel] = scale * np.sqrt(sum_of_squares / band_count)
    return fractions, residual


@njit(cache=True, nogil=True, error_model="numpy")
def _solve_simplex_qp(
    gram: np.ndarray,
    projections: np.ndarray,
    weights: np.ndarray,
    active: np.ndarray,
    system: np.ndarray,
    trial: np.ndarray,
) -> None:
    """Minimize w·gram·w / 2 − projections·w over the simplex, and store w in `weights`.

    `active`, `system` and `trial` are scratch buffers.
    """
    endmember_count, nearest = len(projections), 0
    for endmember in range(endmember_count):
        weights[endmember] = 0.0
        if (
            gram[endmember, endmember] - 2 * projections[endmember]
            < gram[nearest, nearest] - 2 * projections[nearest]
        ):
            nearest = endmember
    weights[nearest], active[0], active_count = 1.0, nearest, 1
    for _ in range(10 * endmember_count):  # guards against cycling due to rounding
        entering, min_gradient, multiplier = -1, np.inf, 0.0
        for endmember in range(endmember_count):
            gradient = -projections[endmember]
            for index in range(active_count):
                gradient += gram[endmember, active[index]] * weights[active[index]]
            multiplier += weights[endmember] * gradient
            if weights[endmember] == 0 and gradient < min_gradient:
                entering, min_gradient = endmember, gradient
        if min_gradient > multiplier - _TOLERANCE:
            return
        active[active_count] = entering
        active_count += 1
        while True:
            if not _solve_active_set(gram, projections, active, active_count, system, trial):
                return
            step, leaving = 1.0, -1
            for index in range(active_count):
                weight = weights[active[index]]
                if trial[index] < 0 and weight / (weight - trial[index]) <= step:
                    step, leaving = weight / (weight - trial[index]), index
            retained_count = 0
            for index in range(active_count):
                endmember = active[index]
                weights[endmember] += step * (trial[index] - weights[endmember])
                if index == leaving or weights[endmember] <= 0:
                    weights[endmember] = 0.0
                else:
                    active[retained_count] = endmember
                    retained_count += 1
            active_count = retained_count
            if leaving < 0:
                break


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _solve_active_set(
    gram: np.ndarray,
    projections: np.ndarray,
    active: np.ndarray,
    active_count: int,
    system: np.ndarray,
    trial: np.ndarray,
) -> bool:
    """Store in `trial` the optimal weights of any sign that sum to one; return False if singular.

    Taking the first active endmember as the origin eliminates the constraint and leaves a positive
    definite system, which needs no pivoting.
    """
    base = active[0]
    for row in range(1, active_count):
        endmember = active[row]
        shift = gram[base, base] - gram[endmember, base]
        for column in range(1, active_count):
            system[row, column] = (
                gram[endmember, active[column]] - gram[base, active[column]] + shift
            )
        system[row, active_count] = projections[endmember] - projections[base] + shift
    for pivot in range(1, active_count):
        if system[pivot, pivot] < _TOLERANCE:
            return False
        for row in range(pivot + 1, active_count):
            factor = system[row, pivot] / system[pivot, pivot]
            for column in range(pivot + 1, active_count + 1):
                system[row, column] -= factor * system[pivot, column]
    trial[0] = 1.0
    for row in range(active_count - 1, 0, -1):
        value = system[row, active_count]
        for column in range(row + 1, active_count):
            value -= system[row, column] * trial[column]
        trial[row] = value / system[row, row]
        trial[0] -= trial[row]
    return True
