"""The arguments of `open_dataset`."""

from collections.abc import Mapping
from copy import copy, deepcopy
from pathlib import Path
from typing import Any

from explorer.core.errors import InputError
from explorer.io.config.loading import ARGUMENTS, load_config, validate_options
from explorer.io.config.options import FILENAME, ROLES, Config
from explorer.io.cubes.paths import is_cube_path, split_variable
from explorer.io.embeddings import copy_vectors
from explorer.io.storage import LOCAL, get_storage, hide_secrets, is_path
from explorer.io.urls import Url, is_url


class Request:
    """The inputs by role, and `options`: validated keys of dataset.toml that override the file."""

    def __init__(
        self,
        data: Any = None,
        *,
        truth: Any = None,
        pred: Any = None,
        image: Any = None,
        clouds: Any = None,
        prob: Any = None,
        confidence: Any = None,
        layers: Any = None,
        config: Any = None,
        tile_metadata: Any = None,
        zones: Any = None,
        embeddings: Any = None,
        storage_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.storage_options = storage_options
        data, truth, pred, image, clouds, prob, confidence, layers, config = (
            hide_secrets(value, storage_options)
            for value in (data, truth, pred, image, clouds, prob, confidence, layers, config)
        )
        self.storage = get_storage(data)
        if is_path(data) and str(data).lower().endswith(".toml"):
            config, data = data, self.storage.split(self.storage.to_absolute(data))[0]
        self.data = self.storage.to_absolute(data) if is_path(data) else data
        self.truth, self.pred, self.image, self.clouds = truth, pred, image, clouds
        self.prob, self.confidence, self.layers = prob, confidence, layers
        self.config = config
        arguments = {key: value for key, value in options.items() if value is not None}
        self.options = validate_options(arguments, ARGUMENTS)
        self.tile_metadata_frame = None if is_path(tile_metadata) else deepcopy(tile_metadata)
        if not (zones is None or is_path(zones)):
            raise InputError(f"'zones' must be a file's path, not {type(zones).__name__}.")
        for key, value in (("tile_metadata", tile_metadata), ("zones", zones)):
            if is_path(value):
                path = hide_secrets(value, storage_options)
                self.options[key] = get_storage(path).to_absolute(path)
        paths = _parse_embedding_paths(hide_secrets(embeddings, storage_options))
        self.embeddings = None if paths else copy_vectors(embeddings)
        """Vectors in memory. Paths are in `options`."""
        if paths:
            self.options["embeddings"] = paths

    def load_config(self, *directories: str) -> Config:
        """Read `config`, or else each directory's dataset.toml; later directories win."""
        if self.config is not None:
            storage = get_storage(self.config)
            return load_config(storage, [storage.to_absolute(self.config)], self.options)
        paths = (self.storage.join(directory, FILENAME) for directory in dict.fromkeys(directories))
        return load_config(self.storage, filter(self.storage.is_file, paths), self.options)

    def replace(self, **inputs: Any) -> Request:
        """Return a copy with other values of the attributes in `inputs`."""
        request = copy(self)
        vars(request).update(inputs)
        return request

    def with_inputs(self, inputs: Mapping[str, Any]) -> Request:
        """Return a copy that takes each role that it lacks from `inputs`."""
        return self.replace(**{r: inputs.get(r) for r in ROLES if getattr(self, r) is None})

    def with_declared_paths(self) -> Request:
        """Return a copy with the inputs under [paths], which are relative to their file."""
        is_directory = (
            is_path(self.data)
            and not is_cube_path(self.data)
            and self.storage.is_directory(self.data)
        )
        config = self.load_config(*([self.data] if is_directory else []))
        if not config.paths:
            return self
        if is_url(self.data) or is_url(config.origins["paths"]):
            raise config.create_error("paths", "works only for local files.")
        base = Path(config.origins["paths"]).parent

        def resolve(paths: Any) -> Any:
            if isinstance(paths, dict):
                return {name: resolve(path) for name, path in paths.items()}
            if isinstance(paths, list):
                return list(map(resolve, paths))
            if isinstance(url := hide_secrets(paths, self.storage_options), Url):
                return url
            return str(base / Path(paths.replace("\\", "/")).expanduser())

        request = self.with_inputs(resolve(config.paths))
        if request.truth is None and request.pred is None:
            return request
        default_config = Path(self.data, FILENAME) if is_directory else None
        return request.replace(data=None, config=self.config or default_config)

    def describe_config_files(self, config: Config) -> list[str]:
        """Return a note on each dataset.toml that applies without having been named."""
        paths = set(config.origins.values()) - {ARGUMENTS} if self.config is None else ()
        return [f"Settings come from {path}." for path in sorted(paths)]

    def reject_roles(self, roles: tuple[str, ...], layout: str) -> None:
        """Raise InputError for an input that `layout` has no use for."""
        for role in roles:
            if getattr(self, role) is not None:
                raise InputError(f"'{role}' cannot be combined with {layout}.")


def parse_named_paths(value: Any, kind: str) -> dict[str, Any]:
    """Return inputs by name, from a path, `NAME=PATH`, a list of either, or a mapping."""
    if value is None or isinstance(value, Mapping):
        return {str(name): path for name, path in (value or {}).items()}
    pairs = [split_name(item) for item in (value if isinstance(value, list | tuple) else [value])]
    stems = [_get_default_name(path) for _, path in pairs]
    paths: dict[str, Any] = {}
    for (name, path), stem in zip(pairs, stems, strict=True):
        # run1/pred.tif and run2/pred.tif are named after their directories.
        name = name or (stem if stems.count(stem) == 1 else Path(path).absolute().parent.name)
        if name in paths:
            raise InputError(f"Two {kind}s are called '{name}'. Name each one, as NAME={path}.")
        paths[name] = path
    return paths


def _parse_embedding_paths(value: Any) -> str | dict[str, str] | None:
    """Return one absolute path for all models, or paths by model; None if `value` holds others."""
    items = value.values() if isinstance(value, Mapping) else value
    items = list(items) if isinstance(value, Mapping | list | tuple) else [value]
    if not (items and all(map(is_path, items))):
        return None
    if not isinstance(value, Mapping) and len(items) == 1 and split_name(items[0])[0] is None:
        return get_storage(items[0]).to_absolute(items[0])
    paths = parse_named_paths(value, "model")
    return {name: get_storage(path).to_absolute(path) for name, path in paths.items()}


def split_name(item: Any) -> tuple[str | None, str]:
    if not is_path(item):
        raise InputError(f"Expected a path, or a mapping from names, not {type(item).__name__}.")
    name, separator, path = str(item).partition("=")
    is_unnamed = not (separator and name and path) or "/" in name or Path(item).exists()
    if isinstance(item, Url):
        return (None, item) if is_unnamed else (name, Url(path, item.storage))
    return (None, str(item)) if is_unnamed else (name, path)


def _get_default_name(path: str) -> str:
    if is_cube_path(path):
        path, variable = split_variable(path)
        return variable.rpartition("/")[2] or Path(path).stem
    absolute = Path(LOCAL.to_absolute(path))
    if absolute.is_dir():
        return absolute.name
    return absolute.parent.name if "*" in absolute.name else absolute.stem
