"""Saves tiles in the native layout, and their dataset.toml."""

from collections import defaultdict
from collections.abc import Mapping
from glob import escape
from pathlib import Path
from typing import Any

import numpy as np

from explorer.core.errors import InputError
from explorer.core.files import write_atomically
from explorer.core.labels import NO_LABEL, LabelMapping
from explorer.core.legend import Legend
from explorer.core.schema import Schema
from explorer.io.backends.native import check_shapes
from explorer.io.config.options import FILENAME
from explorer.io.formats.batch import check_tile_name
from explorer.io.formats.georeferencing import encode_georeferencing, parse_transform, to_crs_text
from explorer.io.interpretation.values import to_8_bit
from explorer.io.writers.toml import format_toml

_UNLABELLED = -1


def save_tile(
    folder: str | Path,
    name: str,
    *,
    gt: Any,
    pred: Any,
    rgb: Any = None,
    spectral: Any = None,
    clarity: Any = None,
    prob: Any = None,
    crs: Any = None,
    transform: Any = None,
    compress: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write `<folder>/<name>.npz` atomically.

    Parameters
    ----------
    folder, name
        The model's directory, which is created if need be, and the tile's name.
    gt, pred : array_like
        (H, W) class codes, with -1, NaN or a mask where there is none.
    rgb, spectral, prob : array_like, optional
        (H, W, 3), (bands, dates, H, W) and (classes, H, W). Masked values are saved as NaN.
    clarity : array_like, optional
        (dates, H, W): 1 is cloudy, 0 is clear, and NaN or a mask is not observed.
    crs, transform : optional
        The coordinate reference system, and an `Affine` or its six numbers.
    compress, overwrite : bool
        Whether to compress the arrays, and to replace an existing file.

    Returns
    -------
    Path
        The file written.
    """
    path = Path(folder) / f"{name}.npz"
    check_tile_name(name)
    arrays = {
        "gt": to_stored_codes(gt, f"{path}: 'gt'"),
        "pred": to_stored_codes(pred, f"{path}: 'pred'"),
    }
    if rgb is not None:
        arrays["rgb"] = to_8_bit(np.asarray(rgb))
    if clarity is not None:
        arrays["clarity"] = _to_cloud_mask(clarity, f"{path}: 'clarity'")
    for key, values in (("spectral", spectral), ("prob", prob)):
        if values is not None:
            arrays[key] = np.ma.filled(np.ma.asarray(values, np.float32), np.nan)
    check_shapes({key: values.shape for key, values in arrays.items()}, str(path))
    if transform is not None:
        numbers = parse_transform(np.asarray(transform), f"{path}: 'transform'")
        arrays |= encode_georeferencing(to_crs_text(crs, f"{path}: 'crs'"), numbers, str(path))
    elif crs is not None:
        raise InputError(f"{path}: 'crs' needs a 'transform'.")
    _prepare_path(path, overwrite)
    with write_atomically(path) as temporary:
        save: Any = np.savez_compressed if compress else np.savez
        save(temporary, **arrays)
    return path


def save_settings(
    folder: str | Path,
    legend: Legend,
    schema: Schema | None = None,
    *,
    groups: Mapping[str, str] | None = None,
    prob_classes: tuple[int, ...] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the dataset.toml of tiles, or of a table, that hold final values.

    It also turns off any recoding, scale or offset that a dataset.toml above it declares.

    Parameters
    ----------
    folder, legend, schema
        The model's directory, its classes, and its bands, dates and pixel size.
    groups : mapping, optional
        The group of each tile.
    prob_classes : tuple of int, optional
        The code of each plane of `prob`. By default, those of `legend`.
    overwrite : bool
        Whether to replace an existing file.

    Returns
    -------
    Path
        The file written.
    """
    if _UNLABELLED in legend.codes:
        raise InputError("A class cannot have the code -1 in saved tiles. Recode it first.")
    schema, members = schema or Schema(), defaultdict(list)
    for tile, group in (groups or {}).items():
        members[group].append(escape(tile))
    options = {
        "bands": schema.bands or None,
        "dates": schema.dates or None,
        "gaps": [schema.dates[index] for index in schema.gaps] if schema.dates else None,
        "scale": 1,
        "offset": 0,
        "pixel_size": schema.pixel_size and float(schema.pixel_size),
        "cloud_mask": "binary",
        "image_nodata": "none",
        "truth_type": "labels",
        "pred_type": "labels",
        "ignore": [code for code in (_UNLABELLED, 255) if code not in legend.codes],
        "prob_classes": [int(code) for code in prob_classes or legend.codes],
        "recode": {},
        "classes": {
            code: {"name": None if name == str(code) else name, "colour": colour}
            for code, name, colour in zip(legend.codes, legend.names, legend.colours, strict=True)
        },
        "groups": members or None,
    }
    path = Path(folder) / FILENAME
    _prepare_path(path, overwrite)
    with write_atomically(path) as temporary:
        temporary.write_text(format_toml(options), encoding="utf-8")
    return path


def to_stored_codes(labels: Any, origin: str) -> np.ndarray:
    values = np.asanyarray(labels)
    codes = LabelMapping(ignore=(NO_LABEL,)).to_class_codes(
        np.asarray(np.ma.filled(values, 0)), origin
    )
    codes[(codes == NO_LABEL) | np.ma.getmaskarray(values)] = _UNLABELLED
    narrow = codes.astype(np.int16)
    return narrow if np.array_equal(narrow, codes) else codes


def _to_cloud_mask(clarity: Any, origin: str) -> np.ndarray:
    values = np.ma.filled(np.ma.asarray(clarity).astype(np.float32), np.nan)
    if (invalid := values[(values != 0) & (values != 1) & ~np.isnan(values)]).size:
        raise InputError(f"{origin} holds {invalid[0]:g}, not 0 (clear) or 1 (cloudy).")
    # The dtype tells a reader that any tile may hold NaN, so it must not depend on the values.
    may_hold_nan = np.ma.isMaskedArray(clarity) or np.asarray(clarity).dtype.kind not in "biu"
    return values.astype(np.float16 if may_hold_nan else np.uint8)


def _prepare_path(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path}: already exists. Pass overwrite=True to replace it.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path.parent}: cannot be created ({error.strerror}).") from error
