"""Export of a selection as a directory of data files."""

import hashlib
import json
from itertools import product
from pathlib import Path

from explorer.core.errors import InputError
from explorer.core.files import is_ignored_filename
from explorer.core.version import PRODUCT_NAME
from explorer.export import provenance
from explorer.export.destination import validate_output_directory
from explorer.export.gis import can_write_gis_files, write_gis_files
from explorer.export.masks import write_masks
from explorer.export.pixels import FeatureNames, resolve_feature_names, write_parquet
from explorer.export.review_files import encode_review_csv, encode_review_geojson
from explorer.export.staging import stage_output
from explorer.export.tables import build_tiles_table, encode_csv, encode_json, encode_table
from explorer.review.store import get_review_file
from explorer.state import State, StateSnapshot

MANIFEST_FILE = "about.json"
_MANIFEST_HEADER = {"format": f"{PRODUCT_NAME} export", "version": 1}


def export_data_files(
    state: State,
    output_directory: str | Path,
    *,
    features: FeatureNames = None,
    pixels: bool = True,
    masks: bool = True,
    gis: bool = True,
) -> Path:
    """Write the tables, pixels and masks of the current selection, and the review list.

    Parameters
    ----------
    state : State
        The dataset, model and selection to export.
    output_directory : str or Path
        A directory outside the inputs. It must be new, empty, or an unmodified earlier export,
        which is replaced.
    features : str or iterable of str, optional
        The feature columns of ``pixels.parquet``; see `resolve_feature_names` for the default.
    pixels, masks : bool
        Whether to write ``pixels.parquet``, and ``masks/`` with ``selection.geojson``.
    gis : bool
        Whether to write the agreement maps and ``zones.gpkg``, if the data has coordinates.

    Returns
    -------
    Path
        The resolved `output_directory`.

    Raises
    ------
    InputError
        If `output_directory` is unsuitable or cannot be written. It is then unchanged.
    """
    snapshot, target = state.get_snapshot(), validate_output_directory(output_directory, state.data)
    engine, where = snapshot.engine, snapshot.where
    feature_names = resolve_feature_names(engine, where, features)
    review = get_review_file(state).read()
    _check_replaceable(target)
    record = provenance.build_record(snapshot)
    with stage_output(target) as staging:
        staging.mkdir()
        _write_matrices_and_scores(snapshot, staging)
        tiles = build_tiles_table(engine, where)
        if masks and engine.schema.spatial:
            tiles["mask"] = tiles["tile"].map(write_masks(engine, where, staging))
        if gis and can_write_gis_files(engine):
            write_gis_files(engine, where, staging)
        (staging / "tiles.csv").write_bytes(encode_csv(tiles))
        (staging / "tiles.json").write_bytes(encode_table("tiles", "json", engine, where))
        if pixels:
            write_parquet(engine, where, staging / "pixels.parquet", record, feature_names)
        if review.annotations:
            (staging / "review.csv").write_bytes(encode_review_csv(review, engine))
            (staging / "review.geojson").write_bytes(encode_review_geojson(review, engine))
        manifest = _MANIFEST_HEADER | record | {"files": _compute_file_digests(staging)}
        (staging / MANIFEST_FILE).write_bytes(encode_json(manifest))
        _check_replaceable(target)  # A file may have been added during the export.
    return target


def _write_matrices_and_scores(snapshot: StateSnapshot, directory: Path) -> None:
    """Write them for the selection and, if it has focus clauses, for its scope too."""
    selections = {"": snapshot.where} | ({"scope_": snapshot.scope} if snapshot.focus else {})
    for prefix, kind, suffix in product(selections, ("matrix", "scores"), ("csv", "json")):
        content = encode_table(kind, suffix, snapshot.engine, selections[prefix])
        (directory / f"{prefix}{kind}.{suffix}").write_bytes(content)


def _compute_file_digests(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of every file except the manifest, keyed by relative POSIX path."""
    digests = {}
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path != directory / MANIFEST_FILE and not _is_system_file(path):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            digests[path.relative_to(directory).as_posix()] = digest
    return digests


def _is_system_file(path: Path) -> bool:
    """Return whether a file manager created `path`. Other hidden files (.git) are user data."""
    return path.name == ".DS_Store" or (is_ignored_filename(path.name) and path.name[0] not in ".~")


def _check_replaceable(directory: Path) -> None:
    """Raise `InputError` unless `directory` is missing, empty or an unmodified export."""
    if directory == Path.cwd().resolve():
        raise InputError(f"{directory}: is the working directory. Specify a new directory.")
    try:
        if not directory.exists() or all(map(_is_system_file, directory.iterdir())):
            return
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
        is_export = manifest["format"] == _MANIFEST_HEADER["format"]
        if is_export and _compute_file_digests(directory).items() <= manifest["files"].items():
            return
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        pass
    raise InputError(
        f"{directory}: contains files that are not an unmodified export, so it is not replaced. "
        "Specify a new directory."
    )
