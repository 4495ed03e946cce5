"""One variable of a cube as rasters: its dimensions arranged like the truth's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import compute_digest
from explorer.core.scene import Block, Raster, Window
from explorer.core.schema import Footprint
from explorer.io.cubes import coordinates
from explorer.io.cubes.variable import Cube, Region, Variable
from explorer.io.formats.ndarray import get_flag_names, set_cf_metadata


@dataclass(frozen=True)
class Layout:
    """How a variable's stored axes map to rows and columns."""

    dimensions: tuple[str, str]
    """(y, x)."""
    is_reversed: tuple[bool, ...]
    axes: tuple[np.ndarray | None, ...]
    """The cell centres of the rows and of the columns, after any reversal."""
    grid: Footprint | None

    def reverse(self, flags: tuple[bool, ...]) -> Layout:
        """Return the layout with the (y, x) axes for which `flags` is True reversed."""
        axes = tuple(
            axis[::-1] if flag and axis is not None else axis
            for axis, flag in zip(self.axes, flags, strict=True)
        )
        if grid := self.grid:
            (y, x), (height, width) = flags, grid.shape
            matrix = grid.matrix @ [
                [1 - 2 * x, 0, x * width],
                [0, 1 - 2 * y, y * height],
                [0, 0, 1],
            ]
            grid = Footprint(grid.crs, tuple((matrix[:2] + 0.0).ravel().tolist()), grid.shape)
        return Layout(self.dimensions, flags, axes, grid)


@dataclass(frozen=True, eq=False)
class Field:
    """A variable with the cube that holds its coordinates."""

    cube: Cube
    name: str
    selection: tuple[tuple[str, int], ...] = ()
    """The index of each dimension that is already fixed, such as `model`."""

    @property
    def variable(self) -> Variable:
        return self.cube.variables[self.name]

    @cached_property
    def _labels(self) -> dict[str, np.ndarray | None]:
        return {}

    def get_labels(self, dimension: str) -> np.ndarray | None:
        if dimension not in self._labels:
            self._labels[dimension] = coordinates.read_labels(self.cube, dimension)
        return self._labels[dimension]

    def read_layout(self, default_dimensions: tuple[str, ...] = ()) -> Layout:
        """Without recognisable (y, x) dimensions, they are the defaults or else the last two."""
        variable = self.variable
        if len(variable.shape) < 2 or not all(variable.shape) or variable.dtype.kind not in "biuf":
            raise InputError(
                f"{variable.origin}: expected numbers with a y and an x dimension, got "
                f"{variable.dtype} with the dimensions {variable.sizes}."
            )
        has_defaults = default_dimensions and set(default_dimensions) <= set(variable.dimensions)
        y, x = (default_dimensions if has_defaults else variable.dimensions)[-2:]
        dimensions = coordinates.find_spatial_dimensions(self.cube, variable) or (y, x)
        axes = tuple(coordinates.read_axis(self.cube, dimension) for dimension in dimensions)
        grid = coordinates.read_grid(self.cube, variable, dimensions, axes)
        return Layout(dimensions, (False, False), axes, grid)


class CubeRaster(Raster):
    """`selection` fixes the index of some dimensions. The rest are bands, dates, y and x."""

    def __init__(self, field: Field, layout: Layout, selection: Mapping[str, int]) -> None:
        variable, cube = field.variable, field.cube
        self.variable, self.origin, self.grid = variable, variable.origin, layout.grid
        self._dimensions, self._is_reversed = layout.dimensions, layout.is_reversed
        self._name = field.name
        self._selection = selection = {**dict(field.selection), **selection}
        sizes, attributes = variable.sizes, variable.attributes
        others = [d for d in variable.dimensions if d not in (*layout.dimensions, *selection)]
        for dimension in others if len(others) > 1 else ():
            if (
                sizes[dimension] == 1
                and dimension != "band"
                and not coordinates.is_time(cube, dimension)
            ):
                selection[dimension] = 0
        others = [dimension for dimension in others if dimension not in selection]
        others.sort(key=lambda dimension: coordinates.is_time(cube, dimension))
        if len(others) > 2:
            raise InputError(
                f"{self.origin}: has the dimensions {sizes}; besides y and x, expected at most "
                "one of bands and one of dates."
            )
        has_time = len(others) == 2 or any(coordinates.is_time(cube, d) for d in others)
        self._plane_dimensions = tuple(others)
        self.time_dimension = time = others.pop() if has_time else None
        self.shape = sizes[layout.dimensions[0]], sizes[layout.dimensions[1]]
        self.date_count = sizes[time] if time else 1
        self.count = math.prod(sizes[dimension] for dimension in self._plane_dimensions)
        # NetCDF-3 has no unsigned types.
        is_unsigned = attributes.get("_Unsigned") == "true" and variable.dtype.kind == "i"
        self.dtype = np.dtype(f"u{variable.dtype.itemsize}") if is_unsigned else variable.dtype
        band = others[0] if others else None
        band_labels = field.get_labels(band) if band else None
        time_labels = field.get_labels(time) if time else _read_scalar_time(cube)
        set_cf_metadata(self, attributes, band, band_labels, time_labels)
        if is_unsigned and self.nodata is not None:
            self.nodata %= 1 << 8 * self.dtype.itemsize
        missing_values = np.ravel(attributes.get("missing_value", [])).tolist()
        self._other_nodata = [value for value in missing_values if value != self.nodata]
        is_bands_last = variable.dimensions[-1] == band and band_labels is None
        self.is_rgb = is_bands_last and self.count == 3 and self.dtype == np.uint8

    @property
    def class_names(self) -> dict[int, str]:
        return get_flag_names(self.variable.attributes)

    def name_band_after_variable(self) -> None:
        """For imagery that has one variable for each band."""
        if self.count == self.date_count and self._name:
            self.band_names = [self._name] * self.count
            if self.count > 1 and not self.date_names:  # the variables' dates match by position
                width = len(str(self.count))
                self.date_names = [f"t{number:0{width}}" for number in range(1, self.count + 1)]

    def read(self, window: Window) -> Block:
        self.check_read_size(window)
        order = (*self._selection, *self._plane_dimensions, *self._dimensions)
        values = self.variable.read(self._get_region(window))
        values = values.transpose([self.variable.dimensions.index(d) for d in order])
        row_step, column_step = (-1 if flag else 1 for flag in self._is_reversed)
        values = np.ascontiguousarray(values[..., ::row_step, ::column_step], self.dtype)
        if self._other_nodata:
            is_missing = np.isin(values, self._other_nodata)
            values = np.where(is_missing, np.array(self.nodata).astype(self.dtype), values)
        return Block(values.reshape(self.count, *window.shape))

    def get_signature(self, window: Window) -> str:
        """Return text that changes with the metadata, or with any chunk under `window`."""
        return compute_digest(self._header, self.variable.get_signature(self._get_region(window)))

    @cached_property
    def _header(self) -> str:
        return compute_digest(
            (self.origin, self.variable.sizes, self._selection, self._dimensions),
            (self._is_reversed, self.grid, self.band_names, self.date_names),
            (self.dtype, self.nodata, self._other_nodata, self.scales, self.offsets),
        )

    def _get_region(self, window: Window) -> Region:
        parts = {dimension: slice(i, i + 1) for dimension, i in self._selection.items()}
        for dimension, part, length, is_reversed in zip(
            self._dimensions, window.slices, self.shape, self._is_reversed, strict=True
        ):
            parts[dimension] = (
                slice(length - part.stop, length - part.start) if is_reversed else part
            )
        return tuple(parts.get(d, slice(0, size)) for d, size in self.variable.sizes.items())


def _read_scalar_time(cube: Cube) -> np.ndarray | None:
    """Selecting one date of a cube leaves it as a coordinate without dimensions."""
    variable = cube.variables.get("time")
    return coordinates.read_values(variable).ravel() if variable and not variable.shape else None
