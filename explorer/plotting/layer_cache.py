"""Reuses the layers that a gesture leaves unchanged. Creating an element takes about 1 ms.

Reuse is limited to the page: elsewhere, a caller may modify a layer in place with `opts`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from typing import Any, NamedTuple

import holoviews as hv
import numpy as np


class _Entry(NamedTuple):
    settings: Any
    data: Any
    layer: Any


class LayerCache:
    """The layers of one view's previous drawing, with the inputs that they were created from."""

    def __init__(self) -> None:
        self._previous: dict[str, list[_Entry]] = {}
        self._current: dict[str, list[_Entry]] = {}

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Reuse layers within this context, which must span one drawing."""
        self._previous, self._current = self._current, {}
        with _active_cache.set(self):
            yield

    def get_or_create(self, name: str, settings: Any, data: Any, create: Callable[[], Any]) -> Any:
        current = self._current.setdefault(name, [])
        previous, layer = self._previous.get(name, [])[len(current) :], None
        if previous and is_equal(previous[0].settings, settings):
            is_unchanged = is_equal(previous[0].data, data)
            layer = previous[0].layer if is_unchanged else _replace_data(previous[0].layer, data)
        current.append(_Entry(settings, data, create() if layer is None else layer))
        return current[-1].layer


_active_cache: ContextVar[LayerCache | None] = ContextVar("layer_cache", default=None)


def get_or_create_layer(name: str, settings: Any, data: Any, create: Callable[[], Any]) -> Any:
    """Return `create()`, or reuse the active cache's layer `name` if it has equal `settings`."""
    cache = _active_cache.get()
    return cache.get_or_create(name, settings, data, create) if cache else create()


def _replace_data(layer: Any, data: Any) -> Any:
    """Return a copy of `layer` with `data`, six times as fast as a constructor; or else None."""
    old_data = getattr(layer, "data", None)
    if isinstance(data, hv.Element) and isinstance(layer, hv.Element):
        source, new_data = data, data.data
    elif (
        isinstance(data, np.ndarray)
        and isinstance(layer, hv.RGB)
        and data.shape == layer.data.shape
    ):
        source, new_data = layer, data
    elif isinstance(data, tuple) and isinstance(old_data, dict) and not layer.interface.gridded:
        columns = (column if np.isscalar(column) else np.asarray(column) for column in data)
        source, new_data = layer, dict(zip(old_data, columns, strict=True))
    else:
        return None
    result = copy(source)
    result.id, result.data = layer.id, new_data
    return result


def is_equal(old: Any, new: Any) -> bool:
    """Compare nested containers of arrays and scalars. Other objects are compared by identity."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if isinstance(new, np.ndarray):
        return np.array_equal(old, new, equal_nan=old.dtype.kind == new.dtype.kind == "f")
    if isinstance(new, dict):
        return old.keys() == new.keys() and all(is_equal(old[key], new[key]) for key in new)
    if isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(is_equal, old, new, strict=True))
    return bool(np.isscalar(new) and old == new)
