"""The open tile's fraction maps."""

import math
from dataclasses import dataclass
from itertools import batched

import numpy as np

from explorer.analysis.unmixing import get_endmembers
from explorer.core.errors import UnavailableError
from explorer.dataset import Dataset
from explorer.plotting import theme
from explorer.plotting.ticks import truncate_label
from explorer.plotting.tiles.maps import plot_value_map
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.context import get_display_stride, get_endmember_colours, has_bands
from explorer.views.content import Content, Plot

_MAX_ROW_LENGTH = 8


@dataclass(frozen=True)
class ValueMap:
    name: str
    values: np.ndarray
    ramp: tuple[str, ...]
    limit: float | None = None
    """The top of the colour scale; None for fractions."""


@dataclass(frozen=True)
class FractionsResult:
    tile: str
    shape: tuple[int, ...]
    maps: list[ValueMap]


class Fractions(View):
    slug = "fractions"
    title = "Unmixing"
    hint = "Each endmember's fraction of a pixel. Choose endmembers in Context"
    positions = (GridPosition("Tile", 4, 0, height=290),)
    follows_selection = False
    shows_one_tile = True

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return has_bands(data)

    def compute(self, snapshot: StateSnapshot) -> FractionsResult:
        endmembers = snapshot.endmembers or get_endmembers(snapshot.engine)
        tile = snapshot.engine.tile_reader.read_tile(snapshot.tile)
        if (unmixed := endmembers.unmix_tile(tile)) is None:
            reason = endmembers.validation_error or "this tile has no bands"
            raise UnavailableError(f"There is no unmixing: {reason}.")
        stride = get_display_stride(tile.shape)
        fractions, residual = (values[..., ::stride, ::stride] for values in unmixed)
        finite = residual[np.isfinite(residual)]
        limit = float(np.percentile(finite, 99)) if finite.any() else 1.0
        colours = get_endmember_colours(endmembers, snapshot)
        maps = [
            ValueMap(endmembers.names[index], fractions[index], (theme.BLUES[0], colours[index]))
            for index in np.flatnonzero(endmembers.valid_mask)
        ]
        maps.append(ValueMap("Residual", residual, theme.ERROR_RAMP, limit))
        return FractionsResult(tile.name, tile.shape, maps)

    def draw(self, result: FractionsResult) -> Content:
        plots = [
            Plot(
                f"fraction_{index}",
                plot_value_map(item.values, result.shape, item.ramp, item.limit),
                title=truncate_label(item.name, 20),
                drag="pan",
                zoom="tile",
                subject=result.tile,
            )
            for index, item in enumerate(result.maps)
        ]
        row_count = math.ceil(len(plots) / _MAX_ROW_LENGTH)
        return list(batched(plots, math.ceil(len(plots) / row_count), strict=False))
