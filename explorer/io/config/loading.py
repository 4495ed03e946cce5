"""Validates options, and merges those of dataset.toml files and arguments."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from explorer.core import presets
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.schema import Schema
from explorer.io.config.options import ALL_DATES, FORMAT_VERSION, Config, Options
from explorer.io.storage import Storage
from explorer.io.urls import is_url

ARGUMENTS = "Options"
"""The origin of the keywords of `open_dataset` and of command-line options."""

_MAX_FILE_BYTES = 16 << 20
_SIDE_WORDS = ("truth", "gt", "labels", "reference", "pred", "prediction", "all")
_KEYS = [field.name for field in fields(Options)]
_EXAMPLE_VALUES = {
    "classes": presets.WEST_AFRICAN_CLASSES,
    "bands": presets.DEFAULT_BANDS,
    "dates": presets.DEFAULT_DATES,
}


def validate_options(values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Return `values` converted to the types of `Options`; errors name `origin` and the key."""
    if not values:
        return {}
    # Checked first, because a newer file's keys may be unknown to this version.
    if isinstance(version := values.get("version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{origin}: 'version' is newer than {FORMAT_VERSION}. Upgrade landcover-error-explorer."
        )
    from pydantic import ValidationError

    from explorer.io.config.types import to_builtin

    try:
        options = _create_model().model_validate(to_builtin(values))
    except ValidationError as error:
        raise InputError(f"{origin}: {_format_error(error.errors()[0]).rstrip('.')}.") from None
    return {key: getattr(options, key) for key in values if key != "version"}


@cache
def _create_model() -> Any:
    """Return the pydantic model of `Options`, in which every field is optional."""
    from pydantic import ConfigDict, create_model

    from explorer.io.config import types

    hints = get_type_hints(Options, localns=vars(types), include_extras=True)
    definitions: Any = {key: (hint, None) for key, hint in hints.items()}
    config = ConfigDict(extra="forbid", str_strip_whitespace=True)
    return create_model("Options", __config__=config, **definitions)


def _format_error(error: Mapping[str, Any]) -> str:
    location = [part for part in map(str, error["loc"]) if "[" not in part]
    if location[:1] in (["offset"], ["scale"]):
        location = [part for part in location[:2] if part != ALL_DATES and not part.isdigit()]
    elif location[:1] not in (["classes"], ["recode"]):
        location = [part for part in location if not part.isdigit()]
    key = ".".join(part for part in location if not re.fullmatch(r"function-.*|str", part))
    if error["loc"][-1:] == ("[key]",) and error["type"] == "int_type":
        advice = f"Move '{location[-1]}' above [{location[0]}]" * (location[-1] in _KEYS)
        return f"'{key}' must be a class code (an integer). {advice}".strip()
    if error["type"] == "extra_forbidden":
        suggestion = format_unknown_name("key", key, _KEYS) if len(location) == 1 else ""
        return f"'{key}' is not a setting. {suggestion}".strip()
    if error["type"] == "value_error":
        return f"'{key}' {error['ctx']['error']}"
    problem = re.sub(r"^\w+ should", "must", error["msg"]).replace("valid dictionary", "table")
    return f"'{key}' {problem}, not {error['input']!r:.40}"


def load_config(storage: Storage, paths: Iterable[str], arguments: Mapping[str, Any]) -> Config:
    """Later files override earlier ones key by key, and validated `arguments` override them all."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    example_path = None
    for path in paths:
        try:
            declared = validate_options(
                tomllib.loads(storage.read_text(path, _MAX_FILE_BYTES)), path
            )
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path}: not valid TOML: {error}.") from error
        if declared.pop("example", False):
            example_path = path
            # Unedited, it repeats the preset, which applies only to data of its own shape.
            declared = {} if declared == _EXAMPLE_VALUES else declared
        if "cloud_mask" in declared:  # these described the masks of the file that is overridden
            for key in ("cloudy_values", "cloud_threshold", "cloud_scale", "cloud_nodata"):
                values.pop(key, None)
                origins.pop(key, None)
        for key in filter(declared.get, ("tile_metadata", "zones", "embeddings")):
            declared[key] = _resolve_path(storage, path, declared[key])
        _drop_zone_options(declared, values, origins)
        values |= declared
        origins |= dict.fromkeys(declared, path)
    _drop_zone_options(arguments, values, origins)
    origins |= dict.fromkeys(arguments, ARGUMENTS)
    values |= {**arguments, "origins": origins, "example_path": example_path}
    config = Config(**values)
    _check_offset_units(config)
    return config


def _drop_zone_options(
    new: Mapping[str, Any], values: dict[str, Any], origins: dict[str, str]
) -> None:
    """Remove the field and layer of a zones file that `new` replaces with another."""
    if values.get("zones") and new.get("zones", values["zones"]) != values["zones"]:
        for key in ("zone_field", "zone_layer"):
            values.pop(key, None)
            origins.pop(key, None)


def _resolve_path(storage: Storage, config_path: str, path: Any) -> Any:
    """Resolve `path` against the directory of `config_path`. A remote file names no local one."""
    if isinstance(path, dict):
        return {name: _resolve_path(storage, config_path, item) for name, item in path.items()}
    directory, path = storage.split(config_path)[0], path.replace("\\", "/")
    if is_url(config_path):
        return storage.join(directory, path)
    return path if is_url(path) else str(Path(directory, Path(path).expanduser()))


def _check_offset_units(config: Config) -> None:
    """Catalogues also state offsets that apply after the scale; that mistake would be silent."""
    scales = [scale for values in config.scale.values() for scale in values]
    for offset in (offset for values in config.offset.values() for offset in values):
        if scales and max(scales) < 0.01 and 0 < abs(offset) < 1:
            raise config.create_error(
                "offset",
                "is added before the scale, so it is in stored units. For "
                f"value × scale + ({offset:g}), write {offset / scales[0]:.7g}.",
            )


def check_config_usage(config: Config, schema: Schema, models: Sequence[str]) -> list[str]:
    """Reject a misspelt `recode` table, and return notes on the shipped example."""
    sides = ("truth", "pred", "all", *models)
    notes = []
    for side in config.recode.keys() - sides:
        problem = f"has an unused table. {format_unknown_name('model', side, sides)}"
        # A shared file may recode a model that is not among those opened.
        is_misspelt = get_close_matches(side.lower(), _SIDE_WORDS, cutoff=0.75)
        if is_misspelt or config.origins["recode"] == ARGUMENTS:
            raise config.create_error("recode", problem)
        notes.append(str(config.create_error("recode", problem)))
    if config.example_path in config.origins.values():
        notes.append(
            f"{config.example_path} is an edited copy of the West African example, and applies to "
            "all data beside it. Check its names, then delete its line 'example = true'."
        )
    elif config.example_path and not presets.matches_west_african_preset(
        schema, [schema.tile_shape], set()
    ):
        notes.append(
            f"{config.example_path} is the West African example, which does not fit this data and "
            "is not applied. Edit it to name your own classes."
        )
    return notes


def assign_groups(config: Config, tiles: Sequence[str]) -> dict[str, str]:
    """Return the group of each tile that `groups` lists by name or by a pattern (`north_*`)."""
    if isinstance(config.groups, str):
        return {}  # a feature's name, which `apply_feature_options` resolves
    tile_set, groups = set(tiles if config.groups else ()), dict[str, str]()
    for group, entries in config.groups.items():
        members = [entry for entry in entries if entry in tile_set]
        for pattern in (entry for entry in entries if re.search(r"[*?[]", entry)):
            members += filter(re.compile(translate(pattern)).match, tiles)
        for tile in members:
            if (other := groups.setdefault(tile, group)) != group:
                raise config.create_error(
                    "groups", f"puts '{tile}' in both '{other}' and '{group}'."
                )
    return groups
