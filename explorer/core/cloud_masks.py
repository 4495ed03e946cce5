"""Views of a tile's cloud mask that distinguish unobserved dates from clear ones."""

import numpy as np

from explorer.core.tile import Tile


def get_not_clear_mask(tile: Tile) -> np.ndarray | None:
    """Return the (dates, H, W) mask of cloudy or unobserved pixels.

    None if the dataset has no cloud masks. If only `tile` has none, none of its dates is clear.
    """
    clouds = tile.clouds
    if clouds is None and tile.schema.clouds:
        return np.ones((len(tile.schema.dates), *tile.shape), bool)
    if clouds is None or (unobserved := tile.unobserved) is None:
        return clouds
    return tile.get_or_compute("not clear", lambda: clouds | unobserved)


def get_unobserved_mask(tile: Tile) -> np.ndarray | None:
    """Return `tile.unobserved`, all False if every date was observed; None without a cloud mask."""
    if tile.clouds is None:
        return None
    return np.zeros(tile.clouds.shape, bool) if tile.unobserved is None else tile.unobserved
