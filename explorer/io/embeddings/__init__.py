"""The input option `embeddings`: which vectors belong to which model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.source import Source
from explorer.io.config.options import Config
from explorer.io.formats.tensors import to_numpy
from explorer.io.storage import is_path

if TYPE_CHECKING:
    from explorer.io.request import Request


def copy_vectors(value: Any) -> Any:
    """Copy vectors in memory, so that changing them later cannot contradict an earlier result."""
    if isinstance(value, Mapping):
        return {str(key): copy_vectors(item) for key, item in value.items()}
    if value is None or is_path(value) or (isinstance(value, np.memmap) and value.mode == "r"):
        return value
    if hasattr(value, "columns") or hasattr(value, "dims"):
        return deepcopy(value)
    try:
        array = to_numpy(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"embeddings cannot be read as an array ({error}).") from error
    return array.astype(float).filled(np.nan) if np.ma.isMaskedArray(array) else np.array(array)  # type: ignore[attr-defined]


def attach_embeddings(
    request: Request, sources: Sequence[Source], configs: Sequence[Config]
) -> None:
    """Set each source's `embeddings`. Models with the same input share one projection."""
    models = [source.model for source in sources]
    groups: dict[object, list[tuple[Any, Source]]] = defaultdict(list)
    for source, config in zip(sources, configs, strict=True):
        value = config.embeddings if request.embeddings is None else request.embeddings
        if isinstance(value, Mapping) and _is_keyed_by_model(value, models):
            # A dataset.toml may also list models that are not open.
            is_strict = config.origins.get("embeddings", "Options") == "Options"
            for name in (name for name in value if is_strict and name not in models):
                raise InputError(f"embeddings: {format_unknown_name('model', name, models)}")
            if not value.keys() & set(models):
                source.notes.append(f"'embeddings' names no open model, only {', '.join(value)}.")
            value = value.get(source.model)
        if value is not None:
            groups[value if is_path(value) else id(value)].append((value, source))
    for members in groups.values():
        from explorer.io.embeddings.matching import join_embeddings

        join_embeddings(request, members[0][0], [source for _, source in members])


def _is_keyed_by_model(value: Mapping[str, Any], models: Sequence[str]) -> bool:
    """Return False if the keys are the names of tiles."""
    return any(
        name in models or is_path(item) or isinstance(item, Mapping) for name, item in value.items()
    )
