"""Labelled samples without a prediction, such as the border of a smaller prediction raster."""

from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.formatting import format_count, format_percent
from explorer.core.legend import UNPREDICTED
from explorer.core.selection import MembershipPredicate, SelectionLike
from explorer.features.coverage import HAS_PREDICTION_FEATURE

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

HAS_PREDICTION_PREDICATE = MembershipPredicate.from_values(HAS_PREDICTION_FEATURE, 1)


def count_unpredicted(engine: QueryEngine, where: SelectionLike = None) -> int:
    """Return the number of samples in `where` that have no prediction."""
    # The unfiltered count needs no scan, and is 0 for most models.
    return int(engine.count(["pred"])[-1] and engine.count(["pred"], where)[-1])


def count_unpredicted_by_block(engine: QueryEngine, where: SelectionLike = None) -> np.ndarray:
    """Return the unpredicted samples in `where`, shaped like those of `count_classes_by_block`."""
    axes = [get_resampling_blocks(engine).axis, "truth"]
    is_unpredicted = MembershipPredicate.from_values("pred", UNPREDICTED)
    # If the model has none, `where` cannot change the result and would only cost a scan.
    selection = engine.resolve_selection(where if engine.count(["pred"])[-1] else None)
    return engine.count(axes, selection & is_unpredicted)


def format_unpredicted_notes(
    engine: QueryEngine, where: SelectionLike, treatment: str
) -> list[str]:
    """Return a sentence on the unpredicted samples that ends with `treatment`, if there are any."""
    if not (count := count_unpredicted(engine, where)):
        return []
    total = int(engine.count(["pred"], where).sum())
    return [
        f"No prediction for {count:,} of {format_count(total, engine.schema.unit)} "
        f"({format_percent(count / total, 1)}): {treatment}."
    ]
