"""Formats options, and the interpretation of open sources, as a dataset.toml."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import tomli_w

from explorer.core.labels import NO_LABEL
from explorer.core.legend import ClassStyle
from explorer.core.source import Source
from explorer.io.config.options import ALL_DATES, FORMAT_VERSION, ROLES
from explorer.io.request import Request, parse_named_paths
from explorer.io.storage import get_storage, is_path
from explorer.io.urls import is_url, split_url


def format_toml(options: Mapping[str, Any]) -> str:
    """Keys whose value is None are omitted."""
    return tomli_w.dumps(_to_toml_value({"version": FORMAT_VERSION, **options}))


def _to_toml_value(value: Any) -> Any:
    value = asdict(value) if isinstance(value, ClassStyle) else value
    if isinstance(value, Mapping):
        numbers = value[ALL_DATES] if list(value) == [ALL_DATES] else None
        if isinstance(numbers, tuple) and not any(isinstance(item, str) for item in numbers):
            return numbers[0] if len(numbers) == 1 else numbers
        return {str(key): _to_toml_value(item) for key, item in value.items() if item is not None}
    return "ignore" if isinstance(value, int) and value == NO_LABEL else value


def format_interpretation(request: Request, sources: Sequence[Source]) -> str:
    """Return a dataset.toml that declares what was declared or resolved for all of `sources`."""
    merged: dict[str, Any] = {}
    per_model = []
    for source in sources:
        options = _to_toml_value({"classes": source.classes or None})
        for fact in (fact for description in source.descriptions for fact in description.facts):
            options = _merge(options, _to_toml_value(fact.options))
        declared = _to_toml_value(source.declared_options)
        # A resolved recoding includes the declared one.
        resolved = {"recode": options["recode"]} if "recode" in options else {}
        per_model.append(_merge(_merge(options, declared), resolved))
    for key in dict.fromkeys(key for options in per_model for key in options):
        values = [options.get(key) for options in per_model]
        if key in ("classes", "recode"):
            for value in filter(None, values):
                merged[key] = _merge(merged.get(key, {}), value)
        elif all(value == values[0] for value in values):
            merged[key] = values[0]
    embedding_paths = {
        source.model: path.get(source.model) if isinstance(path, Mapping) else path
        for source in sources
        if (path := source.declared_options.get("embeddings"))
    }
    merged.setdefault("embeddings", embedding_paths or None)
    for key in ("tile_metadata", "zones", "embeddings"):
        merged[key] = _remove_secrets(merged.get(key))
    if (request := request.with_declared_paths()).data is None:
        inputs = {role: getattr(request, role) for role in ROLES}
        for role in ("pred", "prob", "confidence", "layers"):
            inputs[role] = parse_named_paths(inputs[role], role) or None
        merged["paths"] = _to_absolute(inputs)
    return format_toml(merged)


def _remove_secrets(path: Any) -> Any:
    if isinstance(path, Mapping):
        return {name: _remove_secrets(item) for name, item in path.items()}
    return split_url(str(path)).public_text if is_url(path) else path


def _merge(first: dict[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(first)
    for key, value in second.items():
        is_table = isinstance(value, Mapping) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if is_table else value
    return merged


def _to_absolute(paths: Any) -> Any:
    if isinstance(paths, Mapping):
        return {name: _to_absolute(path) for name, path in paths.items()}
    if isinstance(paths, list | tuple):
        return list(map(_to_absolute, paths))
    return str(get_storage(paths).to_absolute(paths)) if is_path(paths) else None
