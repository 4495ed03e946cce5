"""Vector truth: which field holds the class, and the code of each feature."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.labels import NO_LABEL
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.core.scene import Raster
from explorer.core.schema import Footprint
from explorer.core.source import Fact
from explorer.io.config.options import Config
from explorer.io.formats.sidecars import sign_file
from explorer.io.formats.vector import RasterizedVector, VectorLayer, open_vector_layer
from explorer.io.interpretation.codebook import Codebook
from explorer.io.names import STRATUM_FIELDS, split_words

_CLASS_FIELDS = ("class", "label", "truth", "code", "classid", "classcode", "classname", "lc")


class VectorRasterizer:
    """Called with a vector file and a prediction, returns the truth on the prediction's grid."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tables: dict[str, tuple[VectorLayer, np.ndarray]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_tables": {}}

    def __call__(self, path: str, base: Raster) -> Raster:
        layer = open_vector_layer(path, self._config.truth_layer, sign_file(path))
        if (cached := self._tables.get(path)) is None or cached[0] is not layer:
            cached = layer, _build_table(layer, self._config, base)
            self._tables = {path: cached}
        return RasterizedVector(*cached, base)


def _get_class_names(config: Config, base: Raster) -> Mapping[int, str]:
    return config.class_names or base.class_names


def _find_declared_field(layer: VectorLayer, key: str, config: Config) -> str | None:
    if (name := getattr(config, key)) is None:
        return None
    if (field := layer.find_field(name)) is None:
        raise InputError(
            f"{layer.path}: '{key}' is wrong. {format_unknown_name('field', name, layer.fields)}"
        )
    return field


def _find_class_field(layer: VectorLayer, config: Config) -> str:
    if field := _find_declared_field(layer, "truth_field", config):
        return field
    candidates = list(filter(None, map(layer.find_field, _CLASS_FIELDS))) or [
        field
        for field in layer.fields
        if "_".join(split_words(field)) not in ("id", "fid", *STRATUM_FIELDS)
    ]
    if len(candidates) != 1:
        raise InputError(
            f"{layer.path}: say which field holds the class, with --truth-field. "
            f"It has {', '.join(layer.fields) or 'none'}."
        )
    return candidates[0]


def _build_table(layer: VectorLayer, config: Config, base: Raster) -> np.ndarray:
    field = _find_class_field(layer, config)
    column, origin = layer.fields[field], f"{layer.path}: '{field}'"
    if column.dtype.kind in "biuf":
        values = column.astype(np.float64)
    else:
        values = Codebook(_get_class_names(config, base)).encode(layer.get_texts(field), origin)
    if (
        count := len(np.unique(config.get_label_mapping().to_class_codes(values, origin)))
    ) > MAX_CLASSES + 1:
        raise create_class_limit_error(origin, count)
    values = np.where(np.abs(values) < -float(NO_LABEL), values, np.nan)
    ids = layer.get_ids(_find_declared_field(layer, "id_field", config) or layer.find_field("id"))
    background = np.nan if config.background is None else config.background
    table = np.column_stack([[background, np.nan], [values, ids]])
    # The type tells whether the ids fit float32, as features are stored by default.
    return np.nan_to_num(table, nan=NO_LABEL).astype(
        np.int64 if np.abs(ids).max() > 1 << 24 else np.int32
    )


def describe_vectors(layer: VectorLayer, config: Config, base: Raster) -> Iterator[Fact]:
    field = _find_class_field(layer, config)
    yield Fact(
        "class field", field, config.origins.get("truth_field", "metadata"), {"truth_field": field}
    )
    if layer.fields[field].dtype.kind not in "biuf":
        text = ", ".join(
            f"{name} = {code}" for code, name in _get_class_names(config, base).items()
        )
        yield Fact("codes of names", text or "none", config.origins.get("classes", "metadata"))


def check_vector_extent(
    layer: VectorLayer, grids: Collection[Footprint], location: str
) -> list[str]:
    """Return notes on the features outside the prediction. Raises if that is all of them."""
    is_inside = np.zeros(len(layer.geometries), bool)
    for grid in grids:
        is_inside[layer.find_intersecting(grid)] = True
    if not is_inside.any():
        raise InputError(f"{layer.path}: nothing in it lies on {location}. Check its CRS.")
    notes = [f"{layer.path} states no CRS, and is taken to share the prediction's."] * (
        not layer.crs
    )
    if count := int((~is_inside).sum()):
        notes.append(
            f"{layer.path}: {count:,} of its {len(is_inside):,} features lie outside "
            "the prediction."
        )
    return notes
