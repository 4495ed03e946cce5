"""Superpixel segmentation by SNIC or SLIC, with a common parameterization."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from explorer.core.errors import InputError, format_unknown_name, import_optional_dependency

ALGORITHMS = ("snic", "slic")
SIZE_RANGE = (2, 256)
COMPACTNESS_RANGE = (0.01, 100)


@dataclass(frozen=True)
class Superpixels:
    """Parameters of a superpixel segmentation.

    Parameters
    ----------
    algorithm : {"snic", "slic"}, default "snic"
        SLIC uses scikit-image, from the ``baselines`` extra.
    size : int, default 10
        The seed spacing in pixels, from 2 to 256. A segment has about ``size ** 2`` pixels.
    compactness : float, default 1.0
        The spectral distance, in standard deviations of the tile, that has the same weight as a
        spatial distance of `size`; from 0.01 to 100. Higher values give squarer segments, and
        lower values follow image edges more closely.

    Raises
    ------
    InputError
        If `algorithm` is unknown, or `size` or `compactness` is out of range.

    References
    ----------
    Achanta and Süsstrunk (2017), for SNIC (simple non-iterative clustering).

    Examples
    --------
    >>> print(Superpixels("snic", size=8, compactness=0.5))
    SNIC, size 8, compactness 0.5
    """

    algorithm: str = "snic"
    size: int = 10
    compactness: float = 1.0

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise InputError(
                format_unknown_name("superpixel algorithm", self.algorithm, ALGORITHMS)
            )
        for name, value, expected_type, (low, high) in (
            ("segment size (whole pixels)", self.size, Integral, SIZE_RANGE),
            ("compactness", self.compactness, Real, COMPACTNESS_RANGE),
        ):
            if not (isinstance(value, expected_type) and low <= value <= high):
                raise InputError(f"The {name} must be from {low} to {high}, not {value!r}.")

    def __str__(self) -> str:
        return f"{self.algorithm.upper()}, size {self.size}, compactness {self.compactness:g}"

    def segment_image(self, channels: np.ndarray) -> np.ndarray:
        """Segment an image into superpixels.

        Parameters
        ----------
        channels : numpy.ndarray, shape (channels, H, W)
            The image. Each channel is standardized, and non-finite values take the channel mean.

        Returns
        -------
        numpy.ndarray of int32, shape (H, W)
            Segment labels from 0 to n − 1.

        Examples
        --------
        >>> Superpixels(size=3).segment_image(np.array([[[0, 0, 0, 0, 9, 9]]]))
        array([[0, 0, 0, 0, 1, 1]], dtype=int32)
        """
        image = normalize_channels(channels)
        if self.algorithm == "snic":
            from explorer.imaging.snic import segment_snic

            return segment_snic(image, self.size, self.compactness)
        segments = import_optional_dependency("skimage.segmentation", "baselines").slic(
            image,
            n_segments=max(1, round(image.shape[0] * image.shape[1] / self.size**2)),
            # scikit-image first rescales the values to [0, 1].
            compactness=self.compactness / (float(np.ptp(image)) or 1.0),
            convert2lab=False,
            start_label=0,
        )
        return segments.astype(np.int32)


def normalize_channels(channels: np.ndarray) -> np.ndarray:
    """Standardize a (channels, H, W) image and return it as (H, W, channels).

    Euclidean distances in the result are root-mean-square differences of z-scores. Non-finite
    values take the channel mean.
    """
    image = np.zeros((*channels.shape[1:], len(channels)), np.float32)
    for index, channel in enumerate(channels):
        is_finite = np.isfinite(channel)
        values = channel[is_finite].astype(np.float64)
        if values.size and (std := values.std()):
            image[..., index][is_finite] = (values - values.mean()) / (std * len(channels) ** 0.5)
    return image


def extract_boundary_lines(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return segment boundaries as NaN-separated x and y, in pixels from the top-left corner."""
    horizontal_x, horizontal_y = _extract_runs(segments[1:] != segments[:-1])
    vertical_y, vertical_x = _extract_runs((segments[:, 1:] != segments[:, :-1]).T)
    return np.concatenate([horizontal_x, vertical_x]), np.concatenate([horizontal_y, vertical_y])


def _extract_runs(is_boundary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the runs of True in each row as line segments: (column, row) coordinates."""
    rows, endpoints = np.nonzero(np.diff(is_boundary, axis=1, prepend=False, append=False))
    points = np.full((2, len(rows) // 2, 3), np.nan, np.float32)
    points[0, :, :2], points[1, :, :2] = endpoints.reshape(-1, 2), rows.reshape(-1, 2) + 1
    return points[0].ravel(), points[1].ravel()
