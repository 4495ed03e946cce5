"""Divides a cube's truth into scenes, and matches the other inputs to it by coordinates."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.schema import Footprint
from explorer.io.cubes.raster import CubeRaster, Field, Layout
from explorer.io.cubes.variable import Cube
from explorer.io.cubes.xarray_cubes import wrap_xarray
from explorer.io.pairing.alignment import find_pixel_offset

_PLANE_DIMENSIONS = ("band", "bands", "class", "classes", "channel", "channels", "rgb")
_PLANE_ORDERS = (
    ((), ()), (("band",), ()), ((), ("band",)), (("band", "date"), ()), (("date",), ("band",))
)  # fmt: skip
"""The dimensions that may precede and follow y and x in a plain array."""
_MAX_CHANNELS = 4
_MAX_SCENE_COUNT = 1 << 20


def orient_north_up(layout: Layout) -> Layout:
    return layout.reverse(_find_reversed_axes(layout.grid)) if layout.grid else layout


def _find_reversed_axes(grid: Footprint) -> tuple[bool, bool]:
    a, b, _, d, e, _ = grid.transform
    return (False, False) if b or d else (e > 0, a < 0)


class CubeTruth:
    """Each index of the truth's dimensions other than y, x and its bands is a separate scene."""

    def __init__(self, field: Field, name: str) -> None:
        self.field, layout = field, field.read_layout()
        # Without a CRS the coordinates may be row numbers, so their order is kept.
        self.layout = orient_north_up(layout) if layout.grid and layout.grid.crs else layout
        sizes = {
            dimension: size
            for dimension, size in field.variable.sizes.items()
            if dimension not in layout.dimensions and dimension.lower() not in _PLANE_DIMENSIONS
        }
        self.scene_dimensions = [dimension for dimension, size in sizes.items() if size > 1]
        if (count := int(np.prod(list(sizes.values()), dtype=float))) > _MAX_SCENE_COUNT:
            raise InputError(
                f"{field.variable.origin}: holds {count:,} maps; the limit is {_MAX_SCENE_COUNT:,}."
            )
        self._indices = list(product(*(range(sizes[d]) for d in self.scene_dimensions)))
        self.scene_names = self._name_scenes() if self.scene_dimensions else [name]
        self.base = CubeRaster(field, self.layout, dict.fromkeys(sizes, 0))

    def _name_scenes(self) -> list[str]:
        parts = [self.field.get_labels(dimension) for dimension in self.scene_dimensions]
        if all(part is not None and part.dtype.kind in "OUTM" for part in parts):
            texts = [part.astype("M8[D]") if part.dtype.kind == "M" else part for part in parts]  # type: ignore[union-attr]
            names = ["_".join(map(str, labels)) for labels in product(*texts)]  # type: ignore[arg-type]
            if len(set(names)) == len(names) and not any({"/", "\\"} & set(n) for n in names):
                return names
        return [f"tile_{index:04}" for index in range(len(self._indices))]

    def split(self, field: Field, role: str) -> list[CubeRaster]:
        """Return the raster of `field` in each scene."""
        layout = self.layout if field is self.field else self._match_layout(field)
        if self.scene_dimensions:  # scenes on one grid would be taken for overlapping chips
            layout = replace(layout, grid=None)
        matches = [
            self._match_scenes(field, dimension, role) for dimension in self.scene_dimensions
        ]
        rasters = []
        for indices in self._indices:
            triples = zip(self.scene_dimensions, matches, indices, strict=True)
            rasters.append(CubeRaster(field, layout, {d: m[i] for d, m, i in triples if m}))
        return rasters

    def _match_scenes(self, field: Field, dimension: str, role: str) -> Sequence[int]:
        """Return the index in `field` of each of the truth's; none if all scenes share it."""
        count, origin = self.field.variable.sizes[dimension], self.field.variable.origin
        if dimension not in field.variable.dimensions:
            if role in ("pred", "prob", "confidence") or (
                len(self.scene_dimensions) == 1
                and (count in field.variable.shape[:-2] and dimension != "time")
            ):
                raise InputError(
                    f"{field.variable.origin} has the dimensions {field.variable.dimensions}, "
                    f"but {origin} also has {dimension!r}. Give them the same names."
                )
            return ()
        labels, expected = field.get_labels(dimension), self.field.get_labels(dimension)
        if labels is None or expected is None or np.array_equal(labels, expected):
            if field.variable.sizes[dimension] == count:
                return range(count)
        else:
            indices = {label: index for index, label in enumerate(labels)}
            if len(indices) == len(labels) and all(label in indices for label in expected):
                return [indices[label] for label in expected]
        raise self._create_mismatch_error(field, dimension)

    def _match_layout(self, field: Field) -> Layout:
        layout, expected = field.read_layout(self.layout.dimensions), self.layout
        if not (_has_coordinates(layout) and _has_coordinates(expected)):
            if _has_coordinates(layout):  # by stored position
                return layout
            return replace(
                layout.reverse(expected.is_reversed), grid=self._get_shared_grid(field, layout)
            )
        if layout.grid and expected.grid:
            flags = zip(*map(_find_reversed_axes, (layout.grid, expected.grid)), strict=True)
            layout = layout.reverse(tuple(own != other for own, other in flags))
            assert layout.grid
            if layout.grid.crs and expected.grid.crs and not self.scene_dimensions:
                return layout  # resampled if necessary, like any raster
            raster = CubeRaster(
                field, layout, dict.fromkeys(_list_other_dimensions(field, layout), 0)
            )
            offset = find_pixel_offset(raster, self.base)
            margins = np.subtract(raster.shape, self.base.shape)
            is_covered = offset and all(0 <= o <= m for o, m in zip(offset, margins, strict=True))
            if is_covered and not (self.scene_dimensions and margins.any()):
                return layout
        else:
            pairs = zip(layout.axes, expected.axes, strict=True)
            layout = layout.reverse(tuple(not _are_equal(*pair) for pair in pairs))
            if all(map(_are_equal, layout.axes, expected.axes, strict=True)):
                return replace(layout, grid=expected.grid)
        index = int(_are_equal(layout.axes[0], expected.axes[0]))
        raise self._create_mismatch_error(field, expected.dimensions[index])

    def _get_shared_grid(self, field: Field, layout: Layout) -> Footprint | None:
        shape = tuple(field.variable.sizes[dimension] for dimension in layout.dimensions)
        return self.layout.grid if shape == self.base.shape else None

    def _create_mismatch_error(self, field: Field, dimension: str) -> InputError:
        return InputError(
            f"{field.variable.origin} and {self.field.variable.origin} have different "
            f"{dimension!r} coordinates. Put them on one grid first; single maps that both state "
            "a CRS are resampled."
        )

    def wrap_array(self, array: Any, title: str) -> Field:
        """Name the axes of a plain array after the truth's, whose stored order it shares."""
        variable = self.field.variable
        leading = [d for d in variable.dimensions if d in self.scene_dimensions]
        spatial = [d for d in variable.dimensions if d in self.layout.dimensions]
        candidates = [[*leading, *before, *spatial, *after] for before, after in _PLANE_ORDERS]
        sizes = {dimension: variable.sizes[dimension] for dimension in (*leading, *spatial)}
        matches = [
            names
            for names in candidates
            if len(names) == array.ndim
            and all(sizes.get(name, n) == n for name, n in zip(names, array.shape, strict=True))
        ]
        if array.shape == variable.shape:
            matches = [list(variable.dimensions)]
        if len(matches) != 1:
            raise InputError(
                f"{title}: its shape {array.shape} does not fit the dimensions {sizes} of "
                f"{variable.origin} in exactly one way. Give an xarray with named dimensions."
            )
        return Field(_wrap_array(array, matches[0], title), "")


def wrap_truth_array(array: Any) -> Field:
    names = [*["tile", "band"][: array.ndim - 2], "y", "x"]
    if array.ndim == 3 and array.shape[2] <= _MAX_CHANNELS < min(array.shape[:2]):
        names = ["y", "x", "band"]
    if len(names) != array.ndim:
        raise InputError(f"truth has shape {array.shape}, not ([tiles,] height, width).")
    return Field(_wrap_array(array, names, "truth"), "")


def _wrap_array(array: Any, dimensions: list[str], title: str) -> Cube:
    import xarray

    return wrap_xarray(xarray.DataArray(array, dims=dimensions), title)


def _has_coordinates(layout: Layout) -> bool:
    return layout.grid is not None or all(axis is not None for axis in layout.axes)


def _list_other_dimensions(field: Field, layout: Layout) -> list[str]:
    return [d for d in field.variable.dimensions if d not in layout.dimensions]


def _are_equal(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None or first.shape != second.shape:
        return False
    tolerance = np.abs(np.diff(second.astype(float))).min() / 100 if len(second) > 1 else 1e-9
    return bool(np.allclose(first, second, rtol=0, atol=tolerance))
