"""Export of the selected pixels as a table with one row per pixel."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from explorer.core.errors import InputError
from explorer.core.feature import OUTCOME_NAMES, Feature
from explorer.core.labels import NO_LABEL
from explorer.core.progress import report_progress
from explorer.core.schema import locate_pixel_centres
from explorer.core.selection import SelectionLike
from explorer.engine.query_engine import QueryEngine

MAX_VALUES_IN_MEMORY = 1_000_000_000
_DEFAULT_FEATURES = ("cloud_fraction", "ndvi", "confidence")
_DICTIONARY_COLUMNS = ["tile", "row", "col", "truth", "pred"]

type FeatureNames = Iterable[str] | str | None


def resolve_feature_names(
    engine: QueryEngine, where: SelectionLike, features: FeatureNames
) -> list[str]:
    """Return the validated, unique feature names, without the outcomes that every table has.

    If `features` is None, they are the features in `where`, then those of `_DEFAULT_FEATURES`
    that exist, then the bands.
    """
    if features is None:
        candidates = (*_DEFAULT_FEATURES, *engine.schema.bands)
        defaults = (name for name in candidates if name in engine.registry.features)
        features = [*engine.resolve_selection(where).names, *defaults]
    names = dict.fromkeys([features] if isinstance(features, str) else features)
    return [engine.registry.get_feature(name).name for name in names if name not in OUTCOME_NAMES]


def build_pixel_table(
    engine: QueryEngine, where: SelectionLike, features: FeatureNames = None
) -> pd.DataFrame:
    """Return `tile`, `row`, `col`, `truth`, `pred`, `correct` and `features` in row-major order.

    Classes are codes, categories are names, and `pred` is missing where there is no prediction.
    Georeferenced tiles also have each pixel's centre as `map_x` and `map_y`, in the tile's CRS.
    """
    names = resolve_feature_names(engine, where, features)
    row_count = int(engine.count(["truth"], where).sum())
    if row_count * (len(names) + 6) > MAX_VALUES_IN_MEMORY:
        raise InputError(
            f"{row_count:,} {engine.schema.unit}s are too many to hold in memory. Narrow the "
            "selection, request fewer features, or write them to Parquet with `lcexplore export`."
        )
    return pd.concat(_iter_frames(engine, where, names), ignore_index=True)


def write_parquet(
    engine: QueryEngine,
    where: SelectionLike,
    path: Path,
    metadata: Mapping[str, Any],
    features: FeatureNames = None,
) -> None:
    """Write the pixel table one shard at a time, so that memory use is bounded.

    `metadata` is stored as JSON under the schema metadata key ``lcexplore``.
    """
    import pyarrow as pa
    from pyarrow import parquet

    frames = _iter_frames(engine, where, resolve_feature_names(engine, where, features))
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first_table = next(tables)
    schema = first_table.schema
    schema = schema.with_metadata(schema.metadata | {b"lcexplore": json.dumps(metadata)})
    written_count, row_count = 0, int(engine.count(["truth"], where).sum())
    with parquet.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=_DICTIONARY_COLUMNS
    ) as writer:
        for table in chain([first_table], tables):
            if table.num_rows:
                writer.write_table(table)
                written_count += table.num_rows
                report_progress("Writing the pixels", written_count, row_count)


def _iter_frames(
    engine: QueryEngine, where: SelectionLike, names: list[str]
) -> Iterator[pd.DataFrame]:
    tile_dtype = pd.CategoricalDtype(engine.tiles)
    has_unpredicted, transforms = bool(engine.count(["pred"])[-1]), _stack_transforms(engine)
    height, width = engine.label_counts.shapes.max(axis=0).tolist()
    for chunk in engine.iter_rows(["truth", "pred", "correct", *names], where):
        position = (chunk["tile"].astype(np.int64) * height + chunk["row"]) * width + chunk["col"]
        order = np.argsort(position, kind="stable")
        columns: dict[str, Any] = {name: values[order] for name, values in chunk.items()}
        if not engine.schema.spatial:
            del columns["row"], columns["col"]
        elif transforms is not None:
            coefficients = transforms[:, columns["tile"]]
            centres = locate_pixel_centres(coefficients, columns["row"], columns["col"])
            columns.update(zip(("map_x", "map_y"), centres, strict=True))
        for feature in map(engine.registry.get_feature, names):
            if feature.categories:
                columns[feature.name] = _to_categorical(feature, columns[feature.name])
        if has_unpredicted:
            columns["pred"] = pd.arrays.IntegerArray(columns["pred"], columns["pred"] == NO_LABEL)
        columns["tile"] = pd.Categorical.from_codes(columns["tile"], dtype=tile_dtype)
        yield pd.DataFrame(columns, copy=False)


def _to_categorical(feature: Feature, values: np.ndarray) -> pd.Categorical:
    """Return the names of the levels `values`, or their integer ids if no category has a name."""
    has_names = any(isinstance(category, str) for category in feature.categories)
    indices = np.where(np.isnan(values), -1, np.searchsorted(feature.levels or (), values))
    return pd.Categorical.from_codes(indices, feature.level_names if has_names else feature.levels)


def _stack_transforms(engine: QueryEngine) -> np.ndarray | None:
    """Return (6, tiles) affine coefficients, NaN for a tile without any; None if all lack them."""
    if not engine.schema.spatial:
        return None
    footprints = list(map(engine.source.get_footprint, engine.tiles))
    if not any(footprints):
        return None
    return np.array([item.transform if item else [np.nan] * 6 for item in footprints]).T
