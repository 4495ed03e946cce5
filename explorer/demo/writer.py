"""Writer of the demo dataset, in the native layout."""

import io
import json
import math
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import SYNTHETIC_MARKER_FILENAME, is_ignored_filename, write_atomically
from explorer.core.progress import track_progress
from explorer.core.threads import map_in_threads
from explorer.demo import imagery
from explorer.demo.districts import generate_districts
from explorer.demo.landscape import generate_landscape
from explorer.demo.models import MODEL_SIMULATORS, simulate_probabilities
from explorer.demo.noise import TILE_SIZE, LandscapeWindow, crop_halo

DEMO_VERSION = 3
DEFAULT_TILE_COUNT = 36
DEFAULT_FILE_COUNT = DEFAULT_TILE_COUNT * len(MODEL_SIMULATORS)
DISTRICTS_FILENAME = "districts.geojson"
_CONFIG_FILENAME = "dataset.toml"
_MAX_TILE_COUNT = 100_000
_EPSG_CODE = 32630  # UTM zone 30N
_ORIGIN = (560_000, 720_000)
_PIXEL_METRES = 10
_TILE_METRES = TILE_SIZE * _PIXEL_METRES
_MISLABELLED_TILE_PERIOD = 9
_MARKER_TEXT = """\
These tiles are synthetic: no satellite saw them and no model was trained.
The districts are fictional, and nothing here describes the ground at these coordinates.
Planted faults:
- unet takes rubber for oil palm where April is cloudy. May's clouds only correlate with April's.
- unet misses small mines, and its edges are ragged.
- forest is speckled everywhere, whatever the clouds.
- In every ninth tile, one block of oil palm is labelled "Everything else".
"""


def write_demo(directory: str | Path, tile_count: int = DEFAULT_TILE_COUNT, seed: int = 0) -> Path:
    """Write `tile_count` tiles per model to `directory`, deterministically for a given `seed`.

    The tiles are adjacent windows of one landscape, in the row-major order of a near-square grid.
    Raise `InputError` if `directory` already contains a subdirectory, an .npz file or districts.
    """
    root = Path(directory)
    if not 1 <= tile_count <= _MAX_TILE_COUNT or seed < 0:
        raise InputError(
            f"Expected a tile count from 1 to {_MAX_TILE_COUNT:,} and a seed >= 0, "
            f"got tile_count={tile_count}, seed={seed}."
        )
    try:
        root.mkdir(parents=True, exist_ok=True)
        entries = [path for path in root.iterdir() if not is_ignored_filename(path.name)]
    except OSError as error:
        raise InputError(f"{root}: cannot be written ({error.strerror}).") from error
    conflicts = [
        path
        for path in entries
        if path.is_dir() or path.suffix == ".npz" or path.name == DISTRICTS_FILENAME
    ]
    if conflicts:
        raise InputError(
            f"{root}: already holds {conflicts[0].name}. Choose a new or empty directory."
        )
    with write_atomically(root / SYNTHETIC_MARKER_FILENAME) as marker_path:
        marker_path.write_text(_MARKER_TEXT)
    column_count = math.isqrt(tile_count - 1) + 1
    first_model, second_model = MODEL_SIMULATORS
    with (
        write_atomically(root / first_model) as first_directory,
        write_atomically(root / second_model) as second_directory,
    ):
        first_directory.mkdir()
        second_directory.mkdir()
        write_tile = partial(
            _write_tile,
            {first_model: first_directory, second_model: second_directory},
            seed,
            column_count,
        )
        results = map_in_threads(write_tile, range(tile_count))
        list(track_progress("Making the demo", results, tile_count))
    row_count = math.ceil(tile_count / column_count)
    _write_districts(root / DISTRICTS_FILENAME, seed, row_count, column_count)
    # An existing dataset.toml is the user's, so the zones are then declared for each model.
    for parent in MODEL_SIMULATORS if (root / _CONFIG_FILENAME).exists() else [""]:
        with write_atomically(root / parent / _CONFIG_FILENAME) as config_path:
            config_path.write_text(f'zones = "{"../" * bool(parent)}{DISTRICTS_FILENAME}"\n')
    return root


def _write_districts(path: Path, seed: int, row_count: int, column_count: int) -> None:
    left, top = _ORIGIN
    bounds = left, top - row_count * _TILE_METRES, left + column_count * _TILE_METRES, top
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(generate_districts(seed, bounds, _EPSG_CODE)))


def _write_tile(
    directories: dict[str, Path], seed: int, column_count: int, tile_index: int
) -> None:
    row, column = divmod(tile_index, column_count)
    window = LandscapeWindow(seed, row, column)
    mislabelled = tile_index % _MISLABELLED_TILE_PERIOD == _MISLABELLED_TILE_PERIOD // 2
    landscape = generate_landscape(window, mislabelled)
    clouds = imagery.simulate_clouds(window)
    left, top = _ORIGIN[0] + column * _TILE_METRES, _ORIGIN[1] - row * _TILE_METRES
    # The imagery is compressed once, and each model's arrays are appended to a copy.
    base_archive = _append_arrays(
        b"",
        gt=crop_halo(landscape.labels),
        rgb=crop_halo(imagery.render_true_colour(landscape)).transpose(1, 2, 0),
        spectral=crop_halo(imagery.simulate_reflectance(window, landscape, clouds)),
        clarity=crop_halo(clouds).astype(np.uint8),
        crs=np.array(f"EPSG:{_EPSG_CODE}"),
        transform=np.array([_PIXEL_METRES, 0, left, 0, -_PIXEL_METRES, top], float),
    )
    for name, predict in MODEL_SIMULATORS.items():
        pred = predict(window, landscape, clouds)
        prob = simulate_probabilities(window, landscape, pred)
        content = _append_arrays(base_archive, pred=crop_halo(pred), prob=crop_halo(prob))
        (directories[name] / f"tile_{tile_index:04d}.npz").write_bytes(content)


def _append_arrays(content: bytes, **arrays: np.ndarray) -> bytes:
    """Return the .npz archive `content` with `arrays` appended."""
    buffer = io.BytesIO(content)
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w") as member:
                np.save(member, array.copy())  # in C order
    return buffer.getvalue()
