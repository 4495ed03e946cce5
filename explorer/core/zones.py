"""Named polygons, such as districts, by which pixels are grouped."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.core.rasterization import rasterize_geometries
from explorer.core.schema import Footprint

ZONE_FEATURE = "zone"
OVERLAP_FEATURE = "zone_overlap"


@dataclass(frozen=True, eq=False)
class Zones:
    """One entry for each zone, in the natural order of the names. Geometries are Shapely's."""

    names: tuple[str, ...]
    codes: tuple[int, ...] | None
    """The names as integers, if the field holds only integers."""
    crs: str
    geometries: np.ndarray
    """In `crs`, as the file has them, but valid."""
    trees: Mapping[str, Any]
    """For each CRS of the tiles, an STRtree of the geometries in it; None for distant zones."""
    precedence: np.ndarray
    """A pixel in several zones belongs to the one with the highest value, which is the smallest."""
    has_overlaps: bool
    digest: str

    def find_intersecting(self, grid: Footprint) -> np.ndarray:
        """Return the indices of the zones that intersect the bounds of `grid`."""
        import shapely

        return self.trees[grid.crs].query(shapely.box(*grid.bounds), predicate="intersects")

    def rasterize(self, grid: Footprint, reverse: bool = False) -> np.ndarray:
        """Return the index of the zone that contains each pixel's centre, or -1.

        If `reverse`, the zone of the lowest precedence takes a pixel that is in several.
        """
        import shapely

        indices = self.find_intersecting(grid)
        indices = indices[np.argsort(self.precedence[indices])[:: -1 if reverse else 1]]
        # A country's border has far more vertices than one tile needs.
        margin_grid = grid.crop(-1, -1, grid.shape[0] + 2, grid.shape[1] + 2)
        parts = shapely.clip_by_rect(self.trees[grid.crs].geometries[indices], *margin_grid.bounds)
        is_polygon = shapely.area(parts) > 0
        return rasterize_geometries(parts[is_polygon], indices[is_polygon], grid, fill=-1)
