"""One label an image: a CSV or Parquet table or a data frame of `path,label,pred[,prob_*]`."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from explorer.core.errors import InputError, UnrecognisedLayoutError
from explorer.io.config.options import Config
from explorer.io.formats.ndarray import load_npy
from explorer.io.formats.rasters import TABLE_SUFFIXES
from explorer.io.request import Request, parse_named_paths
from explorer.io.storage import Storage, is_path

_RUN_FILENAMES = tuple(f"predictions{suffix}" for suffix in TABLE_SUFFIXES)
_ROLES = ("path", "truth", "pred", "confidence", "group")
_EXPECTED_COLUMNS = "'label' and 'pred' (usually path,label,pred)"
_PROBABILITY = re.compile(r"\s*prob(?:a|ability)?[_ -]+(.*\S)\s*", re.IGNORECASE)
_FOOTER = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(eq=False)
class PredictionTable:
    """One model's rows, as Arrow columns sorted by purpose."""

    model: str
    table: Any
    """A `formats.table.Table`; pyarrow is imported only when there is one."""
    request: Request
    config: Config
    signature: str | None = None
    """The file's signature from before it was read; None for data in memory."""
    images: np.ndarray | None = None
    is_prob_positional: bool = False
    """The `prob_<n>` columns come from an array, so `n` is only a position."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        from explorer.io.formats.table import is_numeric, to_numpy, to_text

        origin, indices = self.table.origin, self.table.find_columns(_ROLES)
        columns = list(self.table.arrow.columns)  # in chunks: joining them doubles the memory
        is_data_row = np.zeros(self.table.arrow.num_rows, bool)
        for role, index in indices.items():
            if role in ("path", "group") or not is_numeric(columns[index]):
                columns[index] = to_text(columns[index])
                is_data_row |= to_numpy(pc.binary_length(columns[index]), bool, 0)
            else:
                is_data_row |= to_numpy(columns[index].is_valid().cast(pa.uint8()), bool, 0)
        if not is_numeric(labels := columns[indices["truth"]]):  # joined files repeat the header
            header = self.table.arrow.column_names[indices["truth"]].strip()
            if pc.any(is_header := pc.starts_with(labels, header)).as_py():
                rows = np.flatnonzero(to_numpy(is_header.cast(pa.uint8()), bool, 0))
                for row, cells in zip(rows, self.table.arrow.take(rows).to_pylist(), strict=True):
                    is_data_row[row] = not _is_header(list(map(str, cells.values())))
        if is_data_row.any() and "path" in indices:
            last = int(np.flatnonzero(is_data_row)[-1])
            is_data_row[last] = not _FOOTER.fullmatch(columns[indices["path"]][last].as_py() or "")
        if not is_data_row.any():
            raise InputError(f"{origin}: has a header but no rows.")
        if not is_data_row.all():
            columns = [column.filter(pa.array(is_data_row)) for column in columns]
        self.roles = {role: columns[index] for role, index in indices.items()}
        self.prob: dict[str, Any] = {}
        self.extras: dict[str, Any] = {}
        for index, name in enumerate(self.table.arrow.column_names):
            if match := _PROBABILITY.fullmatch(name):
                if self.prob.setdefault(match[1], columns[index]) is not columns[index]:
                    raise InputError(f"{origin}: has two columns called '{name}'. Remove one.")
            elif index not in indices.values() and not re.match(r"Unnamed|__|\W*$", name):
                self.extras[name.strip()] = columns[index]

    @classmethod
    def from_arrays(
        cls, model: str, truth: Any, pred: Any, request: Request, config: Config
    ) -> PredictionTable:
        """`truth` is (images,), and `pred` is (images,) or (images, classes)."""
        row_count, title = len(truth), f"pred of '{model}'"
        columns = {k: _to_column(v, row_count, k) for k, v in (request.layers or {}).items()}
        columns["label"] = _to_column(truth, row_count, "truth")
        if has_scores := np.ndim(pred) == 2 and np.shape(pred)[1] > 1:
            scores = np.asarray(pred, np.float32).T
            columns |= {f"prob_{i}": _to_column(v, row_count, title) for i, v in enumerate(scores)}
        else:
            columns["pred"] = _to_column(pred, row_count, title)
        images = None if request.image is None else _to_images(request.image, row_count)
        table = _to_table(columns, title)
        return cls(model, table, request, config, images=images, is_prob_positional=has_scores)


def can_open(request: Request) -> bool:
    return request.truth is None


def open_scenes(request: Request) -> list[PredictionTable]:
    if not (inputs := _find_tables(request)):
        return []
    request.reject_roles(("clouds", "prob", "confidence", "layers"), "a table of predictions")
    if not is_path(request.data) and request.data is not None:
        table = _to_table(request.data, "The data frame")
        return [PredictionTable("model", table, request, request.load_config())]
    from explorer.io.formats.table import read_table

    storage, tables, errors = request.storage, [], []
    is_directory = request.data is not None and storage.is_directory(request.data)
    for model, path in inputs.items():
        signature = storage.get_signature(path)
        try:
            table = read_table(storage, path, _is_header, _EXPECTED_COLUMNS)
        except UnrecognisedLayoutError as error:
            config = request.load_config(*[request.data] * is_directory)
            if path not in (config.tile_metadata, *config.embedding_paths):
                errors.append(error)
            continue
        config = request.load_config(*[request.data] * is_directory, storage.split(path)[0])
        tables.append(PredictionTable(model, table, request, config, signature))
    if errors and not (tables and is_directory):
        raise errors[0]
    for first in tables[:1]:
        first.notes += [f"Skipped {error}" for error in errors]
    return tables


def _is_header(cells: list[str]) -> bool:
    from explorer.io.formats.table import find_columns

    roles = find_columns(_ROLES, cells)
    return "truth" in roles and ("pred" in roles or any(map(_PROBABILITY.fullmatch, cells)))


def _is_table_path(path: object) -> bool:
    return is_path(path) and str(path).lower().endswith(TABLE_SUFFIXES)


def _find_tables(request: Request) -> dict[str, Any]:
    """Return each model's path or data frame."""
    data, storage = request.data, request.storage
    if data is None:
        paths = parse_named_paths(request.pred, "model")
        are_tables = all(map(_is_table_path, paths.values()))
        return {name: storage.to_absolute(path) for name, path in paths.items() if are_tables}
    if not is_path(data):
        return {"model": data} if hasattr(data, "columns") else {}
    if storage.is_file(data):
        return {_get_model_name(storage, data): data} if _is_table_path(data) else {}
    if path := _find_run_table(storage, data):
        return {_get_model_name(storage, path): path}
    directories, names = storage.list_directory(data)
    candidates = [storage.join(data, name) for name in names if _is_table_path(name)]
    candidates += filter(
        None, (_find_run_table(storage, storage.join(data, n)) for n in directories)
    )
    paths = {}
    for path in candidates:
        if (other := paths.setdefault(_get_model_name(storage, path), path)) != path:
            raise InputError(f"{other} and {path} name the same model. Rename one.")
    return paths


def _find_run_table(storage: Storage, directory: str) -> str | None:
    return next(filter(storage.is_file, (storage.join(directory, n) for n in _RUN_FILENAMES)), None)


def _get_model_name(storage: Storage, path: str) -> str:
    directory, name = storage.split(path)
    return storage.split(directory)[1] if name in _RUN_FILENAMES else name.rpartition(".")[0]


def _to_table(frame: Any, origin: str) -> Any:
    from explorer.io.formats.table import convert_data_frame

    return convert_data_frame(frame, origin, _is_header, _EXPECTED_COLUMNS)


def _to_column(value: Any, row_count: int, title: str) -> np.ndarray:
    values = np.asanyarray(value)
    if values.shape not in ((row_count,), (row_count, 1)):
        raise InputError(f"{title} has shape {values.shape}, but there are {row_count} labels.")
    values = values.ravel().astype(np.uint8) if values.dtype == bool else values.ravel()
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(float), np.nan)
    return np.array(values, str if values.dtype == object else None)


def _to_images(value: Any, row_count: int) -> np.ndarray:
    """Return (rows, h, w, 1 or 3), from grey or colour images with channels first or last."""
    images = load_npy(str(value)) if is_path(value) else np.array(value)
    shape = images.shape
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim == 4 and images.shape[3] not in (1, 3):
        images = np.moveaxis(images, 1, 3)
    if images.ndim != 4 or len(images) != row_count or images.shape[3] not in (1, 3):
        raise InputError(f"image has shape {shape}, not ({row_count}, height, width, 3).")
    return images
