"""Simulated monthly satellite imagery of a landscape."""

from statistics import NormalDist

import numpy as np

from explorer.core.presets import DEFAULT_DATES
from explorer.demo.landscape import CoverType, Landscape
from explorer.demo.noise import LandscapeWindow

APRIL_INDEX, MAY_INDEX = DEFAULT_DATES.index("apr"), DEFAULT_DATES.index("may")

_REFLECTANCE = np.array(
    [  # blue, green, red, NIR, SWIR1, SWIR2, in the order of CoverType
        [0.026, 0.050, 0.030, 0.300, 0.135, 0.058],
        [0.046, 0.080, 0.072, 0.270, 0.230, 0.130],
        [0.062, 0.088, 0.084, 0.060, 0.030, 0.020],
        [0.095, 0.130, 0.160, 0.250, 0.310, 0.240],
        [0.030, 0.066, 0.036, 0.370, 0.150, 0.064],
        [0.036, 0.074, 0.050, 0.390, 0.205, 0.095],
        [0.130, 0.175, 0.215, 0.290, 0.370, 0.300],
        [0.095, 0.150, 0.150, 0.130, 0.075, 0.050],
    ],
    np.float32,
)
_VIGOUR_SENSITIVITY = np.array([-0.06, -0.07, -0.13, 0.06, -0.06, -0.10], np.float32)
# Rubber defoliates and crops senesce in the dry season.
_DRYNESS = np.array([0.7, 1.0, 0.5, 0.0, -0.3, -0.2, 0.3], np.float32)
_DROUGHT_RESPONSE = {
    CoverType.FOREST: 0.4,
    CoverType.FARM: 2.0,
    CoverType.OIL_PALM: 0.3,
    CoverType.RUBBER: 2.8,
}
_MEAN_CLOUD_FRACTIONS = (0.12, 0.16, 0.28, 0.42, 0.50, 0.34, 0.16)
_QUANTIZATION_LEVELS = 4096


def simulate_clouds(window: LandscapeWindow) -> np.ndarray:
    """Simulate (dates, H, W) cloud masks. May correlates with April, to confound the search."""
    fields = [
        0.8 * window.generate_field(34, 11, 4) + 0.6 * window.generate_field(90)
        for _ in DEFAULT_DATES
    ]
    fields[MAY_INDEX] = 0.65 * fields[APRIL_INDEX] + 0.76 * fields[MAY_INDEX]
    thresholds = [NormalDist().inv_cdf(1 - fraction) for fraction in _MEAN_CLOUD_FRACTIONS]
    return np.array(
        [field > threshold for field, threshold in zip(fields, thresholds, strict=True)]
    )


def simulate_reflectance(
    window: LandscapeWindow, landscape: Landscape, clouds: np.ndarray
) -> np.ndarray:
    """Simulate reflectance of shape (bands, dates, H, W) under the cloud masks `clouds`."""
    responses = np.array([_DROUGHT_RESPONSE.get(cover, 0) for cover in CoverType], np.float32)
    response = responses[landscape.cover]
    surface = _compute_surface_reflectance(landscape)
    surface *= 1 + 0.045 * np.array([window.generate_field(9, 1.5) for _ in surface])
    bands = np.empty((len(surface), *clouds.shape), np.float32)
    for date, is_cloudy in enumerate(clouds):
        vigour = landscape.vigour - _DRYNESS[date] * response
        haze = 0.003 * window.generate_field(120)
        reflectance = surface * (1 + _VIGOUR_SENSITIVITY[:, None, None] * vigour) + haze
        cloud_reflectance = 0.42 + 0.07 * window.generate_field(12, 4)
        bands[:, date] = np.where(is_cloudy, 0.15 * reflectance + cloud_reflectance, reflectance)
    return np.rint(bands.clip(0.002) * _QUANTIZATION_LEVELS) / _QUANTIZATION_LEVELS


def render_true_colour(landscape: Landscape) -> np.ndarray:
    """Return a cloud-free (3, H, W) uint8 image."""
    visible = (
        _compute_surface_reflectance(landscape)
        * (1 + _VIGOUR_SENSITIVITY[:, None, None] * landscape.vigour)
    )[2::-1]
    return (255 * (visible / 0.25).clip(0, 1) ** 0.75).astype(np.uint8)


def _compute_surface_reflectance(landscape: Landscape) -> np.ndarray:
    """Return (bands, H, W) reflectance, blurred so that boundary pixels are mixed."""
    pure = np.pad(_REFLECTANCE.T[:, landscape.cover], ((0, 0), (1, 1), (1, 1)), "edge")
    neighbour_sum = pure[:, :-2, 1:-1] + pure[:, 2:, 1:-1] + pure[:, 1:-1, :-2] + pure[:, 1:-1, 2:]
    return 0.6 * pure[:, 1:-1, 1:-1] + 0.1 * neighbour_sum
