"""Truth and predictions in separate files: GeoTIFFs, vectors, PNG masks or .npy arrays."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from explorer.core.errors import InputError, format_unknown_name
from explorer.io.backends.base import RasterScene, SceneSet
from explorer.io.config.options import Config
from explorer.io.formats.rasters import RASTER_SUFFIXES, is_vector_file
from explorer.io.pairing.file_names import (
    ROLE_WORDS,
    group_by_key,
    is_single_file,
    list_files,
    strip_role_words,
    walk_files,
)
from explorer.io.pairing.matching import format_input, pair_files
from explorer.io.request import Request, parse_named_paths
from explorer.io.storage import LOCAL, is_path
from explorer.io.urls import is_url

NO_MODEL_NAME = "no predictions"
NO_PREDICTIONS_NOTE = "No predictions were given, so every label counts as unpredicted."


def can_open(request: Request) -> bool:
    return request.truth is not None or (is_path(request.data) and LOCAL.is_directory(request.data))


def open_scenes(request: Request) -> list[SceneSet]:
    if request.data is not None:
        request = request.with_inputs(_discover_inputs(Path(request.data)))
    if request.truth is None:
        return []
    first = list_files(request.truth, "truth")[0]
    directory = Path(first.path).parents[len(first.directories)]
    directories = [directory] if is_single_file(request.truth) else [directory.parent, directory]
    config = request.load_config(*([] if is_url(first.path) else map(str, directories)))
    models = parse_named_paths(request.pred, "model") or {NO_MODEL_NAME: None}
    shared = {"image": request.image, "clouds": request.clouds}
    shared |= {f"layer:{k}": v for k, v in parse_named_paths(request.layers, "layer").items()}
    scores = {
        role: match_models(parse_named_paths(getattr(request, role), role), models, role)
        for role in ("prob", "confidence")
    }
    scene_sets = []
    for model, pred in models.items():
        inputs = {"truth": request.truth, "pred": pred}
        inputs |= {role: paths.get(model) for role, paths in scores.items()} | shared
        scene_set = _open_model(model, {k: v for k, v in inputs.items() if v is not None}, config)
        if request.data is None:
            scene_set.notes += request.describe_config_files(config)
        scene_sets.append(scene_set)
    _share_scene_name(scene_sets)
    return scene_sets


def _share_scene_name(scene_sets: list[SceneSet]) -> None:
    """With vector truth a scene is named after its prediction, but models are matched by name."""
    scenes = [scene for scene_set in scene_sets for scene in scene_set.scenes.values()]
    if len(scenes) == len(scene_sets) > 1 and len({scene.name for scene in scenes}) > 1:
        for scene_set, scene in zip(scene_sets[1:], scenes[1:], strict=True):
            if (grid := scene.read_grid()) and grid == scenes[0].read_grid():
                scene.name = scenes[0].name
                scene_set.scenes = {scene.name: scene}


def _open_model(model: str, inputs: Mapping[str, Any], config: Config) -> SceneSet:
    pairing, rasterizer = pair_files(inputs), None
    truth = pairing.files["truth"]
    if any(is_vector_file(file.path) for file in truth):
        from explorer.io.interpretation.vectors import VectorRasterizer

        rasterizer = VectorRasterizer(config)
    scenes = {
        name: RasterScene(name, files, rasterizer if is_vector_file(files["truth"][0]) else None)
        for name, files in pairing.scenes.items()
    }
    location = format_input(inputs.get("pred", inputs["truth"]))
    location = location if is_url(location) else str(Path(location).absolute())
    directories = {
        role: (LOCAL.split(files[0].path)[0], len(files) == 1)
        for role, files in pairing.files.items()
    }
    identity = f"files:{location}:{truth[0].path}:{directories}"
    notes = pairing.notes + [NO_PREDICTIONS_NOTE] * ("pred" not in inputs)
    return SceneSet(model, scenes, config, location, identity, pairing.skipped, notes)


def _discover_inputs(root: Path) -> dict[str, Any]:
    """Find directories called `masks`, `preds` and `images`, or files that end in such words."""
    names = LOCAL.list_directory(str(root))[0]
    inputs: dict[str, Any] = {}
    for role, pattern in ROLE_WORDS.items():
        if len(matches := [name for name in names if re.fullmatch(pattern, name, re.I)]) > 1:
            raise InputError(f"{root}: both {' and '.join(matches)} could be --{role}. Give it.")
        if matches:
            inputs[role] = root / matches[0]
    if "truth" not in inputs:
        files = list(walk_files(str(root), RASTER_SUFFIXES, depth=1))
        inputs = {r: root for r in ROLE_WORDS if any(f.has_role_word(r) for f in files)} | inputs
        labels = group_by_key([file for file in files if file.has_role_word("truth")], False)
        others = group_by_key(
            [f for f in files if not any(map(f.has_role_word, ROLE_WORDS))], False
        )
        inputs = ({"image": root} if others.keys() & labels.keys() else {}) | inputs
    if (pred := inputs.get("pred", root)) != root:
        models, names = LOCAL.list_directory(str(pred))
        is_flat = not any(f.directories for f in list_files(inputs.get("truth", pred), "truth"))
        if is_flat and models and not any(name.lower().endswith(RASTER_SUFFIXES) for name in names):
            inputs["pred"] = {name: pred / name for name in models}
    return inputs if "truth" in inputs else {}


def match_models(paths: Mapping[str, Any], models: Mapping[str, Any], role: str) -> dict[str, Any]:
    """Return the named inputs of `role` by the model that each belongs to."""
    if len(paths) == len(models) == 1:
        return dict(zip(models, paths.values(), strict=True))
    models_by_key = {strip_role_words(model).casefold(): model for model in models}
    matches = {}
    for name, path in paths.items():
        model = name if name in models else models_by_key.get(strip_role_words(name).casefold())
        if model is None:
            raise InputError(
                f"--{role} {path if is_path(path) else name}: "
                f"{format_unknown_name('model', name, models)} Give NAME=PATH."
            )
        matches[model] = path
    return matches
