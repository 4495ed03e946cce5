"""The native layout: `data/<model>/<tile>.npz`. Each file is a scene of one tile."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import SYNTHETIC_MARKER_FILENAME, compute_digest
from explorer.core.limits import MAX_BANDS, MAX_CLASSES, MAX_DATES, MAX_TILE_PIXELS
from explorer.core.scene import Block, Layers, Raster, Scene, Window
from explorer.core.schema import Footprint
from explorer.io.backends.base import LazyLayers, SceneSet
from explorer.io.formats.georeferencing import create_grid, parse_transform, to_crs_text
from explorer.io.formats.npz import Archive, list_members
from explorer.io.request import Request, parse_named_paths
from explorer.io.storage import LOCAL, Storage, is_path
from explorer.io.value_scan import ValueScan

KEYS_BY_ROLE = {
    "truth": "gt", "pred": "pred", "rgb": "rgb", "image": "spectral", "clouds": "clarity",
    "prob": "prob",
}  # fmt: skip
LAYER_PREFIX = "layer_"
_IMAGERY_ROLES = ("rgb", "image", "clouds")
_OPTIONAL_KEYS = ("rgb", "spectral", "clarity", "prob", "transform")
_LEADING_AXES = {"spectral": ("bands", "dates"), "clarity": ("dates",), "prob": ("classes",)}
_LIMITS = {"bands": MAX_BANDS, "dates": MAX_DATES, "classes": MAX_CLASSES}


def check_axis_length(axis: str, length: int, origin: str) -> None:
    if length > _LIMITS[axis]:
        raise InputError(
            f"{origin} has {length:,} {axis}, and the limit is {_LIMITS[axis]:,}. "
            "Are its axes in another order?"
        )


def check_shapes(shapes: Mapping[str, tuple[int, ...]], path: str) -> None:
    """Check that the arrays of a tile, by native key, fit one another and the limits."""
    size = shapes["gt"]
    if len(size) != 2 or 0 in size:
        raise InputError(f"{path}: 'gt' has shape {size}, not (height, width).")
    if size[0] * size[1] > MAX_TILE_PIXELS:
        raise InputError(
            f"{path}: a tile of {size[0]:,}×{size[1]:,} is past the limit of "
            f"{MAX_TILE_PIXELS:,} pixels. Cut it into tiles, or save it as a GeoTIFF."
        )
    for key, shape in shapes.items():
        axes, trailing = _LEADING_AXES.get(key, ()), (*size, 3) if key == "rgb" else size
        if shape[len(axes) :] != trailing or 0 in shape:
            expected = ", ".join(map(str, (*axes, *trailing)))
            raise InputError(f"{path}: '{key}' has shape {shape}, but 'gt' needs ({expected}).")
        for axis, length in zip(axes, shape, strict=False):
            check_axis_length(axis, length, f"{path}: '{key}'")


def read_grid(archive: Archive, shape: tuple[int, ...]) -> Footprint | None:
    """Return the grid of a tile of `shape`, from its keys `transform` and `crs`."""
    if "transform" not in archive.keys:
        return None
    transform, crs = archive.read_metadata("transform"), np.array("")
    if "crs" in archive.keys:
        crs = archive.read_metadata("crs")  # type: ignore[assignment]
    elif transform is None or transform.dtype.kind not in "iuf" or transform.size not in (6, 9):
        return None  # an unrelated key, such as the name of an augmentation
    if transform is None or crs is None or crs.size != 1:
        raise InputError(
            f"{archive.path}: 'crs' must be one text and 'transform' six numbers, neither pickled."
        )
    origin = f"{archive.path}: 'crs'"
    numbers = parse_transform(transform, f"{archive.path}: 'transform'")
    return create_grid(to_crs_text(crs.item(), origin), numbers, (shape[0], shape[1]), origin)


class NativeRaster(Raster):
    def __init__(
        self, archive: Archive, key: str, shape: tuple[int, ...], grid: Footprint | None
    ) -> None:
        self._archive, self._key, self.grid = archive, key, grid
        self.origin, self.dtype = f"{archive.path}: '{key}'", archive.headers[key].dtype
        shape = (3, *shape[:2]) if key == "rgb" else shape
        self.count, self.shape = math.prod(shape[:-2]), (shape[-2], shape[-1])
        self.date_count = shape[-3] if key in ("spectral", "clarity") else 1

    def read(self, window: Window) -> Block:
        values = self._archive.read(self._key)
        values = np.moveaxis(values, 2, 0) if self._key == "rgb" else values
        return Block(values.reshape(self.count, *self.shape)[:, *window.slices])


@dataclass(frozen=True)
class NativeScene(Scene):
    name: str
    storage: Storage
    path: str
    imagery_scene: NativeScene | None = None
    """The same tile of another model, which supplies the imagery and clouds."""
    roles = KEYS_BY_ROLE

    def open_layers(self) -> Layers:
        archive = Archive(self.storage, self.path, tuple(KEYS_BY_ROLE.values()), (LAYER_PREFIX,))
        shapes = {key: header.shape for key, header in archive.headers.items()}
        for key in ("gt", "pred"):
            if key not in shapes:
                keys = ", ".join(archive.keys[:12]) or "nothing"
                raise InputError(f"{self.path}: the key '{key}' is missing; it holds {keys}.")
            if len(shape := shapes[key]) == 3 and 1 in (shape[0], shape[2]):
                shapes[key] = shape[1:] if shape[0] == 1 else shape[:2]
        check_shapes(shapes, self.path)
        grid = read_grid(archive, shapes["gt"])
        keys_by_role = self.roles | {
            f"layer:{k.removeprefix(LAYER_PREFIX)}": k for k in shapes if k.startswith(LAYER_PREFIX)
        }
        layers = {
            role: [NativeRaster(archive, key, shapes[key], grid)]
            for role, key in keys_by_role.items()
            if key in shapes
        }
        if (other := self.imagery_scene) is None:
            return layers

        def open_role(role: str) -> Sequence[Raster]:
            if role not in _IMAGERY_ROLES:
                return layers.get(role, ())
            with suppress(InputError):  # these labels count even if the other tile is unusable
                return [r for r in other.open_layers().get(role, ()) if r.shape == shapes["gt"]]
            return ()

        return LazyLayers(keys_by_role, open_role)

    def open_base(self) -> Raster:
        archive = Archive(self.storage, self.path, ("gt",))
        if "gt" in archive.headers and len(shape := archive.headers["gt"].shape) == 2:
            return NativeRaster(archive, "gt", shape, read_grid(archive, shape))
        return super().open_base()

    def get_signature(self, window: Window | None, sign_file: Callable[[str], str]) -> str:
        signature, other = self.storage.get_signature(self.path), self.imagery_scene
        return f"{signature}+{other.get_signature(window, sign_file)}" if other else signature


def can_open(request: Request) -> bool:
    return request.truth is None and (is_path(request.data) or request.data is None)


def open_scenes(request: Request) -> list[SceneSet]:
    models, notes = _find_models(request)
    if not models:
        return []
    request.reject_roles(("image", "clouds", "prob", "confidence", "layers"), "native .npz tiles")
    scene_sets = [_open_model(name, *model, request) for name, model in models.items()]
    with_imagery = list(filter(_has_imagery, scene_sets))
    for scene_set in scene_sets:
        if scene_set not in with_imagery:
            is_alone = len(scene_sets) == 1
            _share_imagery(
                scene_set, _iter_siblings(scene_set, request) if is_alone else iter(with_imagery)
            )
    scene_sets[0].notes += notes
    return scene_sets


def _find_models(request: Request) -> tuple[dict[str, tuple[str, dict[str, str]]], list[str]]:
    """Return each model's directory and files, and notes on the files left out."""
    root, storage = request.data, request.storage
    if root is not None and storage.is_file(root):
        parent, name = storage.split(root)
        model = {storage.split(parent)[1]: (parent, {name[:-4]: root})}
        return (model if name.lower().endswith(".npz") else {}), []
    if root is None:
        paths = parse_named_paths(request.pred, "model")
        directories = {k: storage.to_absolute(v) for k, v in paths.items() if is_path(v)}
    else:
        directories = {name: storage.join(root, name) for name in storage.list_directory(root)[0]}
    models = {
        name: (directory, files)
        for name, directory in directories.items()
        if (root or storage.is_directory(directory)) and (files := _list_tiles(request, directory))
    }
    if root is None:
        return (models if len(models) == len(paths) else {}), []
    if not (files := _list_tiles(request, root)):
        return models, []
    if not models:
        return {storage.split(root)[1]: (root, files)}, []
    return models, [f"{len(files)} .npz file(s) in {root} are in no model's directory."]


def _list_tiles(request: Request, directory: str) -> dict[str, str]:
    storage, paths = request.storage, dict[str, str]()
    for name in storage.list_directory(directory)[1]:
        if name.lower().endswith(".npz"):
            path = storage.join(directory, name)
            if (other := paths.setdefault(name[:-4], path)) != path:
                raise InputError(f"{other} and {path} name the same tile. Remove one.")
    if not paths:
        return paths
    excluded = request.load_config(storage.split(directory)[0], directory).embedding_paths
    return {name: path for name, path in paths.items() if path not in excluded}


def _open_model(model: str, directory: str, paths: dict[str, str], request: Request) -> SceneSet:
    storage = request.storage
    directories = (storage.split(directory)[0], directory)
    config = request.load_config(*directories)
    tile_size_note = "Native tiles keep their size: 'tile_size' cuts only rasters and arrays."
    return SceneSet(
        model,
        {name: NativeScene(name, storage, path) for name, path in paths.items()},
        config,
        location=directory,
        identity=f"npz:{request.data if request.data in paths.values() else directory}",
        notes=[tile_size_note] * bool(config.tile_size),
        examples=_find_key_examples(storage, directory, paths),
        is_native=True,
        has_separate_predictions=True,
        is_synthetic=any(
            storage.is_file(storage.join(path, SYNTHETIC_MARKER_FILENAME)) for path in directories
        ),
    )


def _find_key_examples(storage: Storage, directory: str, paths: dict[str, str]) -> dict[str, str]:
    """Return the first tile that has each key. Every file is listed, and the result is cached."""

    def read_keys(name: str) -> dict[str, str]:
        keys = list_members(storage, paths[name])
        optional = (key for key in keys if key in _OPTIONAL_KEYS or key.startswith(LAYER_PREFIX))
        return dict.fromkeys(optional, name) if "gt" in keys and "pred" in keys else {}

    def compute_key() -> tuple[str, str]:
        signatures = list(map(storage.get_signature, paths.values()))
        return compute_digest("keys", directory), compute_digest(list(paths), signatures)

    scan = ValueScan({}, list(paths), read_keys, compute_key, use_threads=storage is not LOCAL)
    scan.collect_while(lambda _: True)
    return scan.origins


def _has_imagery(scene_set: SceneSet) -> bool:
    return any(KEYS_BY_ROLE[role] in scene_set.examples for role in _IMAGERY_ROLES)


def _iter_siblings(scene_set: SceneSet, request: Request) -> Iterator[SceneSet]:
    """Yield the models with imagery beside one opened alone, whose first tile has equal truth."""
    storage, tile = request.storage, next(iter(scene_set.scenes))
    parent, names = storage.split(scene_set.location)[0], list[str]()
    with suppress(InputError):
        names = storage.list_directory(parent)[0]

    def read_truth(model: SceneSet) -> np.ndarray:
        raster = model.scenes[tile].open_base()
        values = raster.read(Window(0, 0, *raster.shape)).values
        return model.config.get_label_mapping().to_class_codes(values, raster.origin)

    for name in names:
        directory = storage.join(parent, name)
        with suppress(InputError):
            if directory != scene_set.location and storage.is_file(
                storage.join(directory, f"{tile}.npz")
            ):
                other = _open_model(name, directory, _list_tiles(request, directory), request)
                if np.array_equal(read_truth(other), read_truth(scene_set)) and _has_imagery(other):
                    yield other


def _share_imagery(scene_set: SceneSet, candidates: Iterator[SceneSet]) -> None:
    """Give a model that saved only labels the imagery and clouds of another."""
    for other in candidates:
        scenes: dict[str, Scene] = {
            name: replace(scene, imagery_scene=other.scenes.get(name))  # type: ignore[arg-type]
            for name, scene in scene_set.scenes.items()
            if isinstance(scene, NativeScene)
        }
        if scenes.keys() & other.scenes.keys():
            shared = {f"{key}+": name for key, name in other.examples.items() if name in scenes}
            scene_set.examples = {**scene_set.examples, **shared}
            scene_set.scenes, scene_set.imagery_config = scenes, other.config
            scene_set.identity = f"{scene_set.identity}+{other.identity}:{other.config.cache_key}"
            scene_set.notes.append(
                f"'{scene_set.model}' shows the imagery and clouds of '{other.model}'."
            )
            return
