"""Cached findings. Every snapshot and page needs the unfiltered ones, so those are kept on disk."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from explorer.analysis.search.findings import search_error_slices
from explorer.analysis.search.slice_search import get_searchable_features
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.errors import InputError
from explorer.core.files import write_atomically
from explorer.core.selection import Selection
from explorer.engine.query_engine import QueryEngine

if TYPE_CHECKING:
    import pandas as pd

_CACHE_VERSION = 8
"""Increment this whenever the same data would produce a different table."""


def get_cached_findings(
    engine: QueryEngine, where: Selection, target: str = "recall", baseline: str | None = None
) -> pd.DataFrame:
    """Return the cached result of `search_error_slices` on its default features."""
    key = ("findings", where, target, baseline, *engine.registry.features.values())
    search = partial(search_error_slices, engine, where, target=target, baseline=baseline)
    is_default = not where and target == "recall"
    return engine.result_cache.get_or_compute(
        key, partial(_load_or_search, engine) if is_default else search
    )


def _load_or_search(engine: QueryEngine) -> pd.DataFrame:
    """Read the unfiltered findings from the index directory, or compute and store them."""
    import pandas as pd

    blocks = get_resampling_blocks(engine)
    key = (engine.legend.labels, engine.schema, blocks.description, blocks.tile_to_block.tolist())
    features = get_searchable_features(engine, None)
    path = engine.get_result_path("findings", features, (_CACHE_VERSION, key))
    if path is None:
        return search_error_slices(engine)
    with suppress(OSError, ValueError):
        return pd.read_parquet(path, page_checksum_verification=True)
    table = search_error_slices(engine)
    with suppress(InputError), write_atomically(path) as temporary_path:
        table.to_parquet(temporary_path, write_page_checksum=True)
    return table
