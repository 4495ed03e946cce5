"""Imagery to classify with a saved model: native tiles or rasters, read by the usual rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import get_natural_sort_key, is_ignored_filename
from explorer.core.legend import ClassStyle
from explorer.core.scene import Block, Layers, Raster, Scene, Window
from explorer.core.schema import Schema
from explorer.io.backends.base import RasterScene, SceneSet
from explorer.io.backends.native import KEYS_BY_ROLE, NativeRaster, check_shapes, read_grid
from explorer.io.formats.npz import Archive
from explorer.io.formats.rasters import open_raster
from explorer.io.pairing.file_names import (
    File,
    group_parts_by_key,
    has_repeated_names,
    is_single_file,
    list_files,
)
from explorer.io.request import Request
from explorer.io.sources.scenes import SceneSource, build_scene_sources
from explorer.io.storage import LOCAL


class EmptyLabels(Raster):
    """A truth without labels, which gives a scene the grid of its imagery."""

    count, dtype = 1, np.dtype(np.uint8)

    def __init__(self, imagery: Raster) -> None:
        self.origin, self.shape, self.grid = imagery.origin, imagery.shape, imagery.grid

    def read(self, window: Window) -> Block:
        return Block(np.zeros((1, *window.shape), self.dtype), np.ones(window.shape, bool))


@dataclass(frozen=True)
class _UnlabelledNativeScene(Scene):
    name: str
    path: str
    expected: Schema
    roles = ("truth", "rgb", "image", "clouds")

    def open_layers(self) -> Layers:
        archive = Archive(LOCAL, self.path, tuple(KEYS_BY_ROLE[role] for role in self.roles))
        shapes = {key: header.shape for key, header in archive.headers.items()}
        size = (len(self.expected.bands), len(self.expected.dates))
        needs = _format_size(self.expected)
        if "spectral" not in shapes:
            raise InputError(
                f"{self.path}: the key 'spectral' is missing. The model needs {needs}."
            )
        if (shape := shapes["spectral"])[:-2] != size:
            raise InputError(
                f"{self.path}: 'spectral' has shape {shape}, but the model needs {needs}."
            )
        needs_clouds = self.expected.clouds or "clarity" in shapes
        if needs_clouds and shapes.get("clarity", ())[:1] != size[1:]:
            raise InputError(
                f"{self.path}: needs 'clarity', a cloud mask for each of {size[1]} date(s). "
                "Save zeros if every date is clear."
            )
        check_shapes({"gt": shape[2:]} | shapes, self.path)
        grid = read_grid(archive, shape[2:])
        layers: dict[str, list[Raster]] = {
            r: [NativeRaster(archive, k, shapes[k], grid)]
            for r, k in KEYS_BY_ROLE.items()
            if k in shapes
        }
        return {"truth": [EmptyLabels(layers["image"][0])]} | layers

    def get_signature(self, window: Window | None, sign_file: Callable[[str], str]) -> str:
        return sign_file(self.path)


def is_native_input(path: Path) -> bool:
    """Return whether `path` is an .npz file, or a directory with any."""
    return bool(_list_npz_files(path))


def _list_npz_files(path: Path) -> list[Path]:
    paths = (
        [p for p in path.glob("*") if not is_ignored_filename(p.name)] if path.is_dir() else [path]
    )
    return sorted(
        (p for p in paths if p.suffix.lower() == ".npz"), key=lambda p: get_natural_sort_key(p.name)
    )


def find_native_scenes(inputs: Sequence[Path], expected: Schema) -> list[Scene]:
    """Return a scene for each .npz file among these files and directories."""
    paths: dict[str, Path] = {}
    for item in inputs:
        if not item.exists():
            raise InputError(f"{item}: no such file or directory.")
        if not is_native_input(item):
            raise InputError(f"{item}: holds no .npz tile. Classify tiles and rasters separately.")
        for path in _list_npz_files(item):
            if not (other := paths.setdefault(path.stem, path)).samefile(path):
                raise InputError(
                    f"{other} and {path} name the same tile. Classify them separately."
                )
    return [
        _UnlabelledNativeScene(name, str(path.absolute()), expected) for name, path in paths.items()
    ]


def find_raster_scenes(
    inputs: Sequence[Path], masks: Sequence[str], expected: Schema
) -> list[Scene]:
    """A file with all the planes that the model needs is a scene. The other files of a directory
    form one scene together, and so do the other files that are named singly."""
    clouds = list_files(list(masks), "clouds")
    plane_count, mask_paths = len(expected.bands) * len(expected.dates), {f.path for f in clouds}
    single_files = list(filter(is_single_file, inputs))
    images: dict[str, list[File]] = {}
    for group in (single_files, *([item] for item in inputs if item not in single_files)):
        files = [file for file in list_files(group, "image") if file.path not in mask_paths]
        complete = [file for file in files if open_raster(file.path).count >= plane_count]
        named = [(file.get_name(has_repeated_names(complete)), [file]) for file in complete]
        if parts := [file for file in files if file not in complete]:
            directory = Path(parts[0].path).parents[len(parts[0].directories)]
            named.append(
                (parts[0].get_name() if len(parts) == 1 else directory.name or "scene", parts)
            )
        for name, scene_files in named:
            if (other := images.setdefault(name, scene_files)) != scene_files:
                raise InputError(
                    f"{other[0].path} and {scene_files[0].path} name the same scene. "
                    "Classify them separately."
                )
    masks_by_key = group_parts_by_key(
        clouds, {name.casefold() for name in images}, has_repeated_names(clouds)
    )
    scenes: list[Scene] = []
    for name, files in images.items():
        roles = {
            "image": files,
            "clouds": masks_by_key.get(name.casefold(), clouds * (len(images) == 1)),
        }
        if clouds and not roles["clouds"]:
            raise InputError(f"{files[0].path}: no cloud mask pairs up with it by name.")
        references = {role: [file.path for file in group] for role, group in roles.items() if group}
        scenes.append(
            RasterScene(name, {"truth": [EmptyLabels(open_raster(files[0].path))], **references})
        )
    return scenes


def open_unlabelled(
    scene: Scene, expected: Schema, codes: Sequence[int], options: Mapping[str, Any]
) -> SceneSource:
    """Return the scene's tiles with the bands of `expected`, in order. Raises if it lacks any."""
    is_native = isinstance(scene, _UnlabelledNativeScene)
    origin = scene.path if isinstance(scene, _UnlabelledNativeScene) else scene.open_base().origin
    scene.open_layers()  # a native tile's own error, which opening the source would defer
    directory = Path(origin).resolve().parent
    config = Request(**options).load_config(str(directory.parent), str(directory))
    # Undated planes are divided among as many dates as the model has.
    overrides: dict[str, Any] = {
        "dates": config.dates or expected.dates,
        "classes": config.classes or dict.fromkeys(codes, ClassStyle()),
        "recode": {
            side: table for side, table in config.recode.items() if side in ("truth", "all")
        },
        "truth_band": None,
        "truth_type": "labels",
    }
    config = replace(config, **overrides)
    scene_set = SceneSet(
        scene.name,
        {scene.name: scene},
        config,
        origin,
        None if is_native else origin,
        is_native=is_native,
        is_partial=True,
    )
    [source] = build_scene_sources([scene_set])
    schema, imagery = source.schema, source.interpretation.imagery
    bands = schema.bands if config.bands or imagery.stored_bands else expected.bands
    sizes = [(len(item.bands), len(item.dates)) for item in (schema, expected)]
    if sizes[0] != sizes[1] or set(bands) != set(expected.bands):
        raise InputError(
            f"{origin}: has {_format_size(schema)}, but the model needs {_format_size(expected)}. "
            "Give every file of the scene, and name other bands with --bands or --sensor."
        )
    if expected.clouds and not schema.clouds:
        raise InputError(
            f"{origin}: the model was trained with cloud masks, so it needs --cloud-masks."
        )
    source.schema = replace(
        expected, clouds=schema.clouds, may_be_unobserved=schema.may_be_unobserved, rgb=False
    )
    imagery = replace(imagery, band_order=tuple(map(bands.index, expected.bands)))
    source.interpretation = replace(source.interpretation, imagery=imagery)
    return source


def _format_size(schema: Schema) -> str:
    return f"{len(schema.bands)} band(s) ({', '.join(schema.bands)}) on {len(schema.dates)} date(s)"
