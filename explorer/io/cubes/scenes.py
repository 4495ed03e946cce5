"""Builds each model's scenes from inputs of which at least one is a cube."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.core.errors import InputError
from explorer.core.scene import Raster, Window
from explorer.io.backends import files
from explorer.io.backends.arrays import load_array
from explorer.io.backends.base import RasterScene, SceneSet
from explorer.io.config.options import ROLES
from explorer.io.cubes import roles
from explorer.io.cubes.alignment import CubeTruth, orient_north_up, wrap_truth_array
from explorer.io.cubes.paths import is_cube_path
from explorer.io.cubes.raster import CubeRaster, Field
from explorer.io.pairing.alignment import find_covering_window
from explorer.io.pairing.file_names import list_files
from explorer.io.pairing.mosaic import Mosaic
from explorer.io.request import Request, parse_named_paths, split_name
from explorer.io.storage import LOCAL, is_path
from explorer.io.urls import is_url

_MODEL_ROLES = ("pred", "prob", "confidence")

type Inputs = dict[str, list[Any]]
"""One model's inputs by role: each is a `Field`, a path or a plain array."""


class CubeScene(RasterScene):
    """A tile's signature covers only the chunks that it reads."""

    def get_signature(self, window: Window | None, sign_file: Callable[[str], str]) -> str:
        signatures, grid = [super().get_signature(window, sign_file)], None
        with suppress(InputError):  # reported when the tile is indexed
            grid = self.read_grid()
        for raster in (item for items in self.references.values() for item in items):
            if isinstance(raster, CubeRaster):
                part = (window or Window(0, 0, *raster.shape)).clip(raster.shape)
                if grid and raster.grid and grid != raster.grid:
                    part = find_covering_window(raster.grid, grid.crop(*window) if window else grid)
                signatures.append(raster.get_signature(part))
        return ";".join(signatures)


def open_scene_sets(request: Request) -> list[SceneSet]:
    opener = roles.CubeOpener()
    if request.data is not None:
        request = request.with_inputs(_discover_inputs(request, opener))
    shared = {
        role: list(_resolve_items(getattr(request, role), role, opener))
        for role in ("truth", "image", "clouds")
    }
    for name, item in _resolve_named(request.layers, "layers", opener).items():
        shared[f"layer:{name}"] = [item]
    named = {role: _resolve_named(getattr(request, role), role, opener) for role in _MODEL_ROLES}
    models = named["pred"] or {files.NO_MODEL_NAME: None}
    for role in ("prob", "confidence"):
        named[role] = files.match_models(named[role], models, role)
    truth = _open_truth(shared["truth"])
    scene_sets = []
    for model in models:
        inputs = {role: [items[model]] for role, items in named.items() if model in items}
        inputs = {"truth": shared["truth"]} | inputs | {k: v for k, v in shared.items() if v}
        if truth:
            scene_sets.append(_open_with_cube_truth(request, model, inputs, truth))
        else:
            scene_sets.append(_open_with_file_truth(request, model, inputs))
    return scene_sets


def _discover_inputs(request: Request, opener: roles.CubeOpener) -> dict[str, Any]:
    cube, name = opener.open_cube(request.data, "dataset")
    if name:
        raise InputError(f"{cube.origin}#{name}: is one variable. Give it as --truth or --pred.")
    fields = {
        role: roles.find_fields(cube, role) if getattr(request, role) is None else []
        for role in ROLES
        if role != "layers"
    }
    if not fields["truth"]:
        raise roles.create_missing_role_error(cube, "truth")
    if not fields["pred"]:
        fields["pred"], fields["prob"] = fields["prob"], []
    if not fields["pred"]:
        raise roles.create_missing_role_error(cube, "pred")
    used = [field for group in fields.values() for field in group]
    inputs: dict[str, Any] = fields | {r: roles.name_models(fields[r]) for r in _MODEL_ROLES}
    return inputs | {"layers": roles.find_layers(cube, fields["truth"][0], used)}


def _is_cube(value: Any) -> bool:
    return is_cube_path(value) or hasattr(value, "dims")


def _resolve_items(value: Any, role: str, opener: roles.CubeOpener) -> Iterator[Any]:
    is_list = isinstance(value, list | tuple) and all(
        isinstance(item, Field) or is_path(item) or _is_cube(item) for item in value
    )
    for item in value if is_list else [] if value is None else [value]:
        if _is_cube(item):
            yield from roles.select_fields(*opener.open_cube(item, role), role)
        else:
            yield item


def _resolve_named(value: Any, role: str, opener: roles.CubeOpener) -> dict[str, Any]:
    """Return the models' or layers' inputs by name. One cube may hold several."""
    items = list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
    pairs: list[tuple[str | None, Any]]
    if isinstance(value, Mapping) and not _is_cube(value):
        pairs = [(str(name), item) for name, item in value.items()]
    elif all(map(is_path, items)):
        # The names that the paths would have anyway, unless a cube's variables have their own.
        pairs = [
            (name, path) if given or not is_cube_path(path) or len(items) > 1 else (None, path)
            for (name, path), (given, _) in zip(
                parse_named_paths(items, role).items(), map(split_name, items), strict=True
            )
        ]
    else:
        pairs = [(None, value)]
    resolved: dict[str, Any] = {}
    for name, item in pairs:
        title = f"{role} of '{name}'" if name else role
        if not _is_cube(item):
            if role == "layers" and not name:
                raise InputError("'layers' must map each layer's name to its array.")
            resolved[name or "model"] = item
            continue
        fields = roles.select_fields(*opener.open_cube(item, title), role)
        if role != "layers":
            resolved |= roles.name_models(fields, name)
        elif name and len(fields) == 1:
            resolved[name] = fields[0]
        else:
            resolved |= {f.name or str(getattr(item, "name", None) or "layer"): f for f in fields}
    return resolved


def _open_truth(items: list[Any]) -> CubeTruth | None:
    """Return None if the truth is in files of another format."""
    if all(map(is_path, items)):
        return None
    if len(items) > 1:
        raise InputError(
            f"'truth' names {len(items)} cubes. Give one, with the maps along one dimension."
        )
    if not isinstance(field := items[0], Field):
        items[0] = field = wrap_truth_array(_to_array(field, "truth"))
    return CubeTruth(field, Path(field.cube.origin).stem if field.cube.is_stored else "tile")


def _to_array(value: Any, role: str) -> Any:
    array = value if hasattr(value, "__dask_graph__") else load_array(value)
    if not hasattr(array, "shape"):
        raise InputError(f"With a cube, '{role}' must be one array, not a {type(value).__name__}.")
    return array


def _open_with_cube_truth(
    request: Request, model: str, inputs: Inputs, truth: CubeTruth
) -> SceneSet:
    references: list[dict[str, list[Any]]] = [
        {role: [] for role in inputs} for _ in truth.scene_names
    ]
    for role, items in inputs.items():
        for item in items:
            if _is_file(item):
                references[0][role] += _open_files(item, role, truth)
                continue
            is_field = isinstance(item, Field)
            field = item if is_field else truth.wrap_array(_to_array(item, role), role)
            for scene, raster in zip(references, truth.split(field, role), strict=True):
                scene[role].append(raster)
    scenes = {
        name: CubeScene(name, _check_rasters(scene))
        for name, scene in zip(truth.scene_names, references, strict=True)
    }
    origin = truth.field.cube.origin
    directories = [LOCAL.split(origin)[0]] if Path(origin).is_absolute() else []
    config = (request.replace(storage=LOCAL) if directories else request).load_config(*directories)
    origins = [getattr(item, "origin", item) for items in references[0].values() for item in items]
    notes = [files.NO_PREDICTIONS_NOTE] * ("pred" not in inputs)
    scene_set = SceneSet(model, scenes, config, notes=notes + request.describe_config_files(config))
    return _identify(scene_set, inputs, f"{origins}")


def _open_files(value: Any, role: str, truth: CubeTruth) -> Sequence[Any]:
    if truth.scene_dimensions:
        raise InputError(
            f"{value}: cannot be matched to the {len(truth.scene_names):,} maps of "
            f"{truth.base.origin}. Give '{role}' as a cube with the same dimensions."
        )
    paths = [file.path for file in list_files(value, role)]
    if len(paths) == 1 or role in ("image", "clouds"):
        return paths
    if truth.base.grid is None:
        raise InputError(f"{value}: its chips need coordinates, which {truth.base.origin} lacks.")
    return [Mosaic(paths, truth.base)]


def _open_with_file_truth(request: Request, model: str, inputs: Inputs) -> SceneSet:
    """The `files` backend pairs the files, and each of its scenes gets the whole of each cube."""
    rasters: dict[str, list[Raster]] = {}
    paths: dict[str, Any] = dict.fromkeys(("data", *ROLES)) | {"layers": {}}
    for role, items in inputs.items():
        if all(isinstance(item, Field) for item in items):
            rasters[role] = [CubeRaster(f, orient_north_up(f.read_layout()), {}) for f in items]
        elif not all(map(is_path, items)):
            raise InputError(f"With the truth in files, '{role}' must be either files or cubes.")
        elif role.startswith("layer:"):
            paths["layers"][role.removeprefix("layer:")] = items[0]
        elif role in _MODEL_ROLES:
            paths[role] = {model: items[0]}
        else:
            paths[role] = items if len(items) > 1 else items[0]
    [scene_set] = files.open_scenes(request.replace(**paths))
    for raster in (raster for group in rasters.values() for raster in group):
        if raster.grid is None and len(scene_set.scenes) > 1:
            raise InputError(f"{raster.origin}: has no coordinates to match it to several maps.")
    scenes = {
        name: CubeScene(
            name, _check_rasters({**scene.references, **rasters}), scene.rasterize_truth
        )
        for name, scene in scene_set.scenes.items()
        if isinstance(scene, RasterScene)
    }
    notes = [n for n in scene_set.notes if n != files.NO_PREDICTIONS_NOTE or "pred" not in inputs]
    origins = [raster.origin for group in rasters.values() for raster in group]
    scene_set = replace(scene_set, model=model, scenes=scenes, notes=notes)
    return _identify(scene_set, inputs, f"{scene_set.identity}:{origins}")


def _check_rasters(references: Mapping[str, Sequence[Any]]) -> Mapping[str, Sequence[Any]]:
    """Refuse dates in a role that has none, and name the planes of an image's variables."""
    for role, items in references.items():
        for raster in (item for item in items if isinstance(item, CubeRaster)):
            if role in _MODEL_ROLES and raster.date_count > 1:
                raise InputError(
                    f"{raster.origin}: has {raster.date_count} entries along "
                    f"{raster.time_dimension!r}, which the truth lacks. Select one."
                )
            if role == "image" and len(items) > 1:
                raster.name_band_after_variable()
    return references


def _identify(scene_set: SceneSet, inputs: Inputs, identity: str) -> SceneSet:
    """Set the location, and the identity unless an input cannot be recognised again."""
    items = [item for group in inputs.values() for item in group]
    if all(i.variable.is_persistent if isinstance(i, Field) else _is_file(i) for i in items):
        scene_set.identity = f"cubes:{scene_set.model}:{identity}"
    else:
        scene_set.identity = None
    item = inputs.get("pred", inputs["truth"])[0]
    if isinstance(item, Field) and item.cube.is_stored:
        scene_set.location = item.cube.origin
    elif is_path(item) and not scene_set.location:
        scene_set.location = str(item) if is_url(item) else LOCAL.to_absolute(item)
    return scene_set


def _is_file(item: Any) -> bool:
    """An .npy file is copied into memory like any plain array."""
    return is_path(item) and not str(item).lower().endswith(".npy")
