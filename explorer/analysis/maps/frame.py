"""The coordinates in which a model's samples are mapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from explorer.analysis.maps.viewport import Bounds, Viewport
from explorer.core.coordinates import WGS84, PixelLocator, create_lon_lat_transformer
from explorer.core.errors import UnavailableError, import_optional_dependency
from explorer.core.labels import NO_LABEL
from explorer.core.selection import PolygonPredicate, RangePredicate, Selection
from explorer.engine.query_engine import QueryEngine
from explorer.features.coordinates import GEOGRAPHIC_NAMES, MAP_NAMES, POSITION_NAMES
from explorer.io.formats.table import COLUMN_ALIASES

_PLANAR_COLUMNS = (MAP_NAMES, ("easting", "northing"), ("x", "y"))
_POINT_MARGIN_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class MapFrame:
    """Where a model's samples lie. Exactly one of `locator` and `points` is set."""

    feature_names: tuple[str, str]
    """The features whose values are the map's x and y."""
    crs: str
    """Empty if it is unknown, and for pixel positions."""
    bounds: Bounds
    """The extent of all tiles."""
    is_located: np.ndarray
    """Whether each tile is on the map; False if it alone lacks coordinates."""
    locator: PixelLocator | None = None
    points: np.ndarray | None = None
    """The (2, rows) coordinates of a table's rows."""
    pixel_size: float | None = None
    """In metres."""

    @property
    def is_y_down(self) -> bool:
        """Whether y increases towards the bottom of the screen, as pixel positions do."""
        return self.feature_names == POSITION_NAMES

    @cached_property
    def unit(self) -> str:
        """That of x and y, such as "metre", "degree" or "pixel"; empty if it is unknown."""
        if self.crs and find_spec("pyproj"):
            return import_optional_dependency("pyproj", "geo").CRS(self.crs).axis_info[0].unit_name
        return "degree" if self.crs == WGS84 else "pixel" if self.is_y_down else ""

    def create_viewport(self, bounds: Sequence[float] | None, width: int, height: int) -> Viewport:
        """Return the viewport of `bounds`, by default that of all tiles."""
        return Viewport.from_bounds(self.bounds if bounds is None else bounds, width, height)

    def create_box_selection(self, bounds: Sequence[float]) -> Selection:
        """Select the pixels whose centre is in the box with the corners (x0, y0, x1, y1)."""
        ranges = (sorted(map(float, bounds[axis::2])) for axis in (0, 1))
        pairs = zip(self.feature_names, ranges, strict=True)
        return Selection(tuple(RangePredicate(name, low, high) for name, (low, high) in pairs))

    def create_lasso_selection(self, vertices: Iterable[Sequence[float]]) -> Selection:
        """Select the pixels whose centre is inside the polygon."""
        points = tuple((float(x), float(y)) for x, y in vertices)
        return Selection((PolygonPredicate(self.feature_names, points),))

    def compute_metres_per_unit(self, x: float, y: float) -> tuple[float, float] | None:
        """Return the ground length of one unit along x and along y at a point, if it is known."""
        if not (self.crs and find_spec("pyproj")):
            if self.locator is None or self.pixel_size is None:
                return None
            a, b, _, d, e, _ = self.locator.transforms[self.is_located][0]
            return (float(self.pixel_size / np.sqrt(abs(a * e - b * d))),) * 2
        step = 1e-4 if self.unit == "degree" else 1.0
        try:
            transformer = create_lon_lat_transformer(self.crs)
        except UnavailableError:
            return None
        lons, lats = transformer.transform([x + step, x, x], [y, y, y + step])
        geod = import_optional_dependency("pyproj", "geo").Geod(ellps="WGS84")
        along_x, along_y = np.divide(geod.line_lengths(lons, lats), step).tolist()
        return (along_x, along_y) if np.isfinite(along_x + along_y) else None


def get_map_frame(engine: QueryEngine) -> MapFrame:
    """Return the cached frame. Raise `UnavailableError` for a table without coordinates."""
    create_frame = _create_pixel_frame if engine.schema.spatial else _create_point_frame
    return engine.result_cache.get_or_compute("map frame", lambda: create_frame(engine))


def _create_pixel_frame(engine: QueryEngine) -> MapFrame:
    locations = map(engine.source.locate_tile, engine.tiles)
    crs_names = {location.grid.crs for location in locations if location.grid}
    # A user's feature may have taken the name of a coordinate.
    reserved = {name for name, item in engine.registry.features.items() if not item.coordinate}
    names, crs = POSITION_NAMES, ""
    if len(crs_names) == 1 and reserved.isdisjoint(MAP_NAMES):
        names, [crs] = MAP_NAMES, crs_names
    elif any(crs_names) and reserved.isdisjoint(GEOGRAPHIC_NAMES):
        names, crs = GEOGRAPHIC_NAMES, WGS84
    coordinate = engine.registry.get_feature(names[0]).coordinate
    if coordinate is None or not reserved.isdisjoint(names):
        raise UnavailableError(f"The map needs the names {names}. Rename the feature that has one.")
    grids = coordinate.locator.grids
    is_finite = ~np.isnan(grids.bounds[:, 0])
    if not is_finite.any():
        raise UnavailableError("There is no map: no tile has a valid longitude and latitude.")
    bounds, errors = grids.bounds[is_finite], grids.errors[is_finite]
    lows, highs = (bounds[:, :2] - errors).min(axis=0), (bounds[:, 2:] + errors).max(axis=0)
    if names == GEOGRAPHIC_NAMES:
        lows, highs = np.maximum(lows, (-180, -90)), np.minimum(highs, (180, 90))
    is_located = is_finite | np.isinf(grids.errors[:, 0])
    extent = (*lows.tolist(), *highs.tolist())
    return MapFrame(
        names, crs, extent, is_located, coordinate.locator, pixel_size=engine.schema.pixel_size
    )


def _create_point_frame(engine: QueryEngine) -> MapFrame:
    columns = {
        name.casefold(): name
        for name, feature in engine.registry.features.items()
        if feature.category_type != "text"
    }
    longitudes, latitudes = (COLUMN_ALIASES[role].split() for role in ("longitude", "latitude"))
    candidates = [(x, y, WGS84) for x in longitudes for y in latitudes]
    for x, y, crs in candidates + [(x, y, "") for x, y in _PLANAR_COLUMNS]:
        if x in columns and y in columns:
            names = columns[x], columns[y]
            points = np.array([read_row_values(engine, name) for name in names])
            if (is_located := np.isfinite(points).all(axis=0)).any():
                lows, highs = points[:, is_located].min(axis=1), points[:, is_located].max(axis=1)
                margin = _POINT_MARGIN_FRACTION * (highs - lows).max() or 0.5
                extent = (*(lows - margin).tolist(), *(highs + margin).tolist())
                return MapFrame(names, crs, extent, is_located, points=points)
    raise UnavailableError(
        "There is no map: the table has no coordinates. Add the columns 'lon' and 'lat' in "
        "degrees, or 'x' and 'y', to it or to the tile metadata."
    )


def read_row_values(engine: QueryEngine, name: str) -> np.ndarray:
    """Return the cached values of a feature for a table's rows; NaN where not evaluated."""

    def read_values() -> np.ndarray:
        values = np.full(len(engine.tiles), np.nan)
        for chunk in engine.iter_rows([name]):
            values[chunk["tile"]] = chunk[name]
        if name == "pred":
            values[values == NO_LABEL] = np.nan
        return values

    return engine.result_cache.get_or_compute(("row values", name), read_values)
