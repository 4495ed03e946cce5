"""Per-pixel mean spectra, for the feature families that use all bands."""

import numpy as np

from explorer.core.tile import Tile
from explorer.features.spectral import compute_band_or_index


def compute_mean_spectra(tile: Tile) -> np.ndarray | None:
    """Return the clear-sky means, of shape (bands, H, W), or None if `tile` has no bands."""
    if tile.spectral is None:
        return None
    return np.array([compute_band_or_index(tile, band) for band in tile.schema.bands])
