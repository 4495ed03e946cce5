"""The query string of a page: the state's own values, and `SLUG.PARAM` for each view setting."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import panel as pn
import param

from explorer.state import State
from explorer.url_values import OMITTED_VALUE, decode_value, describe_invalid_value, encode_value
from explorer.views.base import View

CONTINUOUS_KEYS = ("zoom", "scatter.zoomed", "map.bounds")
"""Consecutive changes to only these keys share one entry in the browser's history."""

type _Range = tuple[float, float]
type _Table = tuple[str, dict[str, list[str | None]]]

_SCALAR_TYPES: dict[type, Any] = {
    param.Boolean: bool,
    param.Integer: int,
    param.Number: float,
    param.String: str,
}
_TUPLE_TYPES: dict[str, Any] = {
    "area.samples": _Table,
    "area.strata": _Table,
    "map.bounds": tuple[float, float, float, float],
    "corrections.class_weights": tuple[tuple[int, float], ...],
    "scatter.zoomed": tuple[tuple[str, str], tuple[_Range, _Range]],
}
_GALLERY_PAGE_KEY = "gallery.turned"
"""Its Param also holds the ranking, which the rest of the link determines."""


class PageLink:
    """Converts between a state and its query string.

    Undo stacks and uploaded images are not part of a link.
    """

    def __init__(self, state: State, get_view_types: Iterable[type[View]]) -> None:
        self._state = state
        self._settings = {
            key: (view_type, name)
            for view_type in get_view_types
            for name in view_type.get_shared_params()
            if _is_linkable(key := f"{view_type.slug}.{name}", view_type.param[name])
        }
        self._text_cache: dict[str, tuple[Any, str]] = {}
        """The last (value, text) of each key, because compressing a table is slow."""

    def to_query_string(self) -> str:
        texts = {}
        for key, (view_type, name) in self._settings.items():
            default = view_type.param[name].default
            value = self._state.view_settings.get(view_type.slug, {}).get(name, default)
            if value != default and (text := self._encode_setting(key, value)) is not None:
                texts[key] = text
        parts = self._state.to_query_string(), urlencode(texts, quote_via=quote, safe=",")
        return "&".join(filter(None, parts))

    def _encode_setting(self, key: str, value: Any) -> str | None:
        if key == _GALLERY_PAGE_KEY:
            ranking_key, page = value
            is_current = ranking_key == self._state.get_snapshot().ranking_key
            return str(page) if is_current and page else None
        view_type, name = self._settings[key]
        if isinstance(view_type.param[name], param.Selector | param.String):
            return str(value)
        if key not in self._text_cache or self._text_cache[key][0] is not value:
            self._text_cache[key] = value, encode_value(value)
        return self._text_cache[key][1]

    def restore_from_query(self, query: Mapping[str, str]) -> None:
        """Set the state to `query`. A missing or invalid value becomes the default."""
        self._state.restore_from_query(query, lambda: self._restore_settings(query))

    def _restore_settings(self, query: Mapping[str, str]) -> list[str]:
        """Set `state.view_settings`, and return a message for each invalid value."""
        settings = {slug: dict(values) for slug, values in self._state.view_settings.items()}
        errors = []
        for key, (view_type, name) in self._settings.items():
            values = settings.get(view_type.slug, {})
            if query.get(key) == OMITTED_VALUE and name in values:
                continue
            values.pop(name, None)
            if key in query:
                try:
                    value = self._decode_setting(key, query[key])
                    settings[view_type.slug] = values | {name: value}
                except ValueError:
                    errors.append(describe_invalid_value(key, query[key]))
        self._state.view_settings = settings
        return errors

    def _decode_setting(self, key: str, text: str) -> Any:
        view_type, name = self._settings[key]
        parameter, snapshot = view_type.param[name], self._state.get_snapshot()
        if key == _GALLERY_PAGE_KEY:
            return snapshot.ranking_key, _decode_index(text)
        if isinstance(parameter, param.Selector):
            options = list(parameter.objects)
            value = options[list(map(str, options)).index(text)]
        elif isinstance(parameter, param.String):
            value = text
        elif isinstance(parameter, param.Integer) and parameter.default == 0:
            value = _decode_index(text)
        else:
            value = decode_value(text, _TUPLE_TYPES.get(key) or _SCALAR_TYPES[type(parameter)])
        if key == "scatter.zoomed" and any(low >= high for low, high in value[1]):
            raise ValueError(f"Expected ranges with low < high, got {value[1]}.")
        view_type.validate_setting(name, value, snapshot)
        return value


def get_session_query() -> dict[str, str]:
    """Return the parsed query of the URL that opened the current server session."""
    arguments = pn.state.session_args
    return {name: values[-1].decode(errors="replace") for name, values in arguments.items()}


def _is_linkable(key: str, parameter: param.Parameter) -> bool:
    has_type = key in _TUPLE_TYPES or type(parameter) in _SCALAR_TYPES
    return has_type or key == _GALLERY_PAGE_KEY or isinstance(parameter, param.Selector)


def _decode_index(text: str) -> int:
    if (index := int(text)) < 0:
        raise ValueError(f"Expected an index >= 0, got {index}.")
    return index
