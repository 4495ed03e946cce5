"""Fictional districts: Voronoi cells with irregular borders."""

from itertools import pairwise
from typing import Any

import numpy as np

DISTRICT_NAMES = (
    "Pixel Hollow", "Raster Ridge", "Kernel Creek", "Tensor Falls", "Dice Valley",
    "Softmax Springs", "Epoch Hills", "Gradient Flats",
)  # fmt: skip
_CENTRES = np.array([
    (0.17, 0.83), (0.52, 0.86), (0.85, 0.76), (0.27, 0.50), (0.66, 0.52), (0.15, 0.15),
    (0.50, 0.19), (0.86, 0.20),
])  # fmt: skip
_VERTICES_PER_EDGE = 96


def generate_districts(seed: int, bounds: tuple[float, ...], epsg_code: int) -> dict[str, Any]:
    """Return GeoJSON polygons that partition `bounds`: (left, bottom, right, top)."""
    from scipy.spatial import Voronoi

    rng = np.random.default_rng(seed)
    centres = _CENTRES + rng.uniform(-0.06, 0.06, _CENTRES.shape)
    # The reflections in each side of the unit square bound the cells at that side.
    reflections = [centres * (-1, 1) + (x, 0) for x in (0, 2)]
    reflections += [centres * (1, -1) + (0, y) for y in (0, 2)]
    diagram = Voronoi(np.concatenate([centres, *reflections]))
    frequencies = np.geomspace(12, 220, 20)
    wave_vectors = frequencies * np.exp(1j * rng.uniform(0, 2 * np.pi, len(frequencies)))
    phases = rng.uniform(0, 2 * np.pi, (2, len(frequencies)))
    features = []
    for name, centre, region in zip(DISTRICT_NAMES, centres, diagram.point_region, strict=False):
        corners = diagram.vertices[diagram.regions[region]]
        corners = corners[np.argsort(np.arctan2(*(corners - centre).T[::-1]))]
        edges = pairwise([*corners, corners[0]])
        ring = np.concatenate([np.linspace(*edge, _VERTICES_PER_EDGE, False) for edge in edges])
        # The displacement depends only on position, so neighbours keep a common border.
        angles = (ring[:, :1] * wave_vectors.real + ring[:, 1:] * wave_vectors.imag)[:, None]
        displacement = (0.2 / frequencies * np.sin(angles + phases)).sum(axis=-1)
        ring += displacement * np.sin(np.pi * ring)
        points = np.round(bounds[:2] + ring * np.subtract(bounds[2:], bounds[:2]), 2).tolist()
        geometry = {"type": "Polygon", "coordinates": [[*points, points[0]]]}
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": geometry})
    # GDAL reads the `crs` member of the 2008 GeoJSON specification.
    crs = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{epsg_code}"}}
    return {"type": "FeatureCollection", "crs": crs, "features": features}
