"""The input layer: backends read files into scenes, and one interpretation says what they mean."""

from explorer.core.errors import InputError, UnrecognisedLayoutError
from explorer.core.source import Source
from explorer.io.backends import BACKENDS
from explorer.io.backends.base import SceneSet
from explorer.io.backends.batches import store_batches
from explorer.io.cubes.paths import is_cube_path
from explorer.io.request import Request
from explorer.io.sources.features import apply_feature_options
from explorer.io.stac import split_stac_inputs
from explorer.io.storage import is_path


class NoDataFoundError(InputError):
    """The path holds no data in any supported layout."""


def open_sources(request: Request) -> list[Source]:
    """Return one source for each model, from the first backend that can open `request`."""
    data, storage = request.data, request.storage
    if is_path(data) and not (
        is_cube_path(data) or storage.is_file(data) or storage.is_directory(data)
    ):
        raise InputError(f"{data}: no such file or directory.")
    if data is not None and (request.truth is not None or request.pred is not None):
        raise InputError("Give either DATA, or the truth and predictions, but not both.")
    request, stac_inputs = split_stac_inputs(store_batches(request).with_declared_paths())
    layout_errors = []
    for backend in BACKENDS:
        try:
            models = backend.open_scenes(request) if backend.can_open(request) else []
        except UnrecognisedLayoutError as error:
            layout_errors.append(error)
            continue
        if not models:
            continue
        if stac_inputs:
            from explorer.io.stac.scenes import add_stac_inputs

            add_stac_inputs(models, stac_inputs, request)
        if isinstance(models[0], SceneSet):
            from explorer.io.sources.scenes import build_scene_sources

            sources = list[Source](build_scene_sources(models))
        else:
            from explorer.io.sources.tables import build_table_sources

            sources = list(build_table_sources(models))
        apply_feature_options(request, sources, [model.config for model in models])
        return sources
    if layout_errors:
        raise layout_errors[0]
    if data is None and request.pred is not None:
        raise InputError("Predictions need labels to be compared with: give --truth too.")
    if data is None:
        raise InputError("Nothing to open. Give DATA, or --truth and --pred.")
    raise NoDataFoundError(
        f"{data if is_path(data) else type(data).__name__}: no tiles found. Expected "
        "<model>/<tile>.npz, a table of predictions, or a dataset.toml with [paths]. "
        "For rasters, masks and arrays, give --truth and --pred."
    )
