"""The cached layout of tiles without coordinates. Only the resampling blocks may use it."""

from contextlib import suppress
from typing import TYPE_CHECKING

from explorer.core.errors import InputError
from explorer.index.storage import load_arrays, save_arrays
from explorer.stats.jackknife import MIN_EFFECTIVE_BLOCKS
from explorer.stats.tile_layout import TileLayout, recover_layout

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_CACHE_VERSION = 1


def get_recovered_layout(engine: QueryEngine) -> TileLayout | None:
    """Return the layout of tiles that have no position and no group, if they adjoin."""
    borders, source = engine.label_counts.borders, engine.source
    if len(borders) < MIN_EFFECTIVE_BLOCKS or any(tile in source.groups for tile in engine.tiles):
        return None
    path = engine.get_result_path("layout", [], (_CACHE_VERSION, engine.tiles))
    if path and (arrays := load_arrays(path)) is not None:
        return TileLayout(**arrays) if arrays else None
    layout = recover_layout(borders, engine.label_counts.shapes)
    if path:
        with suppress(InputError):  # the scores must remain available without a cache
            save_arrays(path, layout._asdict() if layout else {})
    return layout
