"""Opening one region of a tile from a list."""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np

from explorer.analysis.spatial.regions import build_region_mask
from explorer.review.annotations import ReviewRegion
from explorer.state import State, StateSnapshot

_MARGIN_FRACTION = 0.25
_MIN_MARGIN_PIXELS = 8


def get_selected_region(snapshot: StateSnapshot) -> ReviewRegion | None:
    """Return the state's region, or None if it does not apply to the open tile."""
    if snapshot.region is None:
        return None
    region = ReviewRegion(*snapshot.region)
    is_valid = region.tile == snapshot.tile and not region.describe_mismatch(snapshot.engine)
    return region if is_valid else None


def open_region(state: State, region: ReviewRegion) -> None:
    """Open the Tile tab with `region` selected and zoomed to. `state.where` is unchanged."""
    engine, pixel, zoom = state.get_snapshot().engine, None, None
    if region.runs and not region.describe_mismatch(engine):
        mask = region.to_mask(engine)
        rows, columns = np.nonzero(mask)
        pixel = (region.tile, *region.find_central_pixel(engine))
        height, width = mask.shape
        zoom = (region.tile, *_pad_extent(columns, width), *_pad_extent(rows, height))
    state.param.update(tile=region.tile, pixel=pixel, zoom=zoom)
    state.region = astuple(region)  # after `pixel`, which clears it
    state.open_tile(region.tile)


def open_component(
    state: State, tile: str, read_codes: Callable[[str], np.ndarray], pixel: tuple[int, int]
) -> None:
    """Open `tile` with its part of the region at `pixel`, as given by `build_region_mask`."""
    engine = state.get_snapshot().engine
    mask = build_region_mask(engine.scene_layout, tile, pixel, read_codes)
    open_region(state, ReviewRegion.from_mask(engine, tile, mask))


def _pad_extent(indices: np.ndarray, length: int) -> tuple[float, float]:
    low, high = int(indices.min()), int(indices.max()) + 1
    margin = max(round((high - low) * _MARGIN_FRACTION), _MIN_MARGIN_PIXELS)
    return float(max(low - margin, 0)), float(min(high + margin, length))
