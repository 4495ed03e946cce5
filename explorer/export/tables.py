"""Export of matrices, scores and per-tile tables as CSV and JSON."""

import csv
import json
import re
from typing import Any

import numpy as np
import pandas as pd

from explorer.analysis.accuracy.confusion import compute_confusion_matrix
from explorer.analysis.reporting import to_jsonable
from explorer.core.legend import UNPREDICTED
from explorer.core.selection import SelectionLike
from explorer.engine.query_engine import QueryEngine
from explorer.stats import metrics

_FORMULA_PATTERN = re.compile(r"(?!-?\d+$)(\s*[=+\-@]|[\t\r\n])")


def encode_csv(table: pd.DataFrame) -> bytes:
    """Encode `table`, prefixing an apostrophe to text that a spreadsheet would evaluate."""
    escaped = table.rename(columns=_escape_formula)
    for index, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(index, table.iloc[:, index].map(_escape_formula))
    text = escaped.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    # Excel detects UTF-8 only from a byte order mark.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell


def encode_json(content: Any) -> bytes:
    return json.dumps(to_jsonable(content), allow_nan=False, indent=1).encode() + b"\n"


def build_matrix_table(engine: QueryEngine, where: SelectionLike) -> pd.DataFrame:
    """Return the confusion matrix, with an `unpredicted` column only if the model has any."""
    matrix, names = engine.count_matrix(where), list(engine.legend.names)
    columns = [*names, UNPREDICTED] if engine.count(["pred"])[-1] else names
    table = pd.DataFrame(matrix[:, : len(columns)], columns=columns)
    table.insert(0, "truth \\ predicted", names, allow_duplicates=True)
    return table


def build_scores_table(engine: QueryEngine, where: SelectionLike) -> pd.DataFrame:
    return compute_confusion_matrix(engine, where).scores().reset_index()


def build_tiles_table(engine: QueryEngine, where: SelectionLike) -> pd.DataFrame:
    """Return each tile's count of selected pixels, and its scores over the scope of `where`."""
    counts = engine.count_classes(engine.get_scope(where), by=["tile"])
    in_scope = counts.support.sum(axis=1)
    columns: dict[str, Any] = {
        "tile": engine.tiles,
        "selected": engine.count(["tile"], where),
        "in_scope": in_scope,
        "errors": in_scope - counts.true_positives.sum(axis=1),
        "accuracy": metrics.compute_accuracy(counts),
    }
    if engine.schema.spatial:
        columns["mean_dice"] = metrics.compute_mean_dice(counts)
        columns["mean_iou"] = metrics.compute_mean_iou(counts)
        names = (f"dice_{code}" for code in engine.legend.codes)
        columns |= dict(zip(names, np.transpose(metrics.compute_dice(counts)), strict=True))
    return pd.DataFrame(columns)


_TABLE_BUILDERS = {
    "matrix": build_matrix_table,
    "scores": build_scores_table,
    "tiles": build_tiles_table,
}


def encode_table(kind: str, suffix: str, engine: QueryEngine, where: SelectionLike) -> bytes:
    """Encode the table `kind` ("matrix", "scores" or "tiles") as `suffix` ("csv" or "json")."""
    build_table = _TABLE_BUILDERS[kind]
    if suffix == "csv":
        return encode_csv(build_table(engine, where))
    header = {"model": engine.name, "where": str(engine.resolve_selection(where))}
    if kind == "tiles":
        return encode_json(header | {"tiles": build_table(engine, where).to_dict("records")})
    content = compute_confusion_matrix(engine, where).as_json()
    if kind == "matrix":
        matrix = {key: content[key] for key in ("classes", "names", "matrix", UNPREDICTED)}
        content = {"rows": "truth", "columns": "pred"} | matrix
    return encode_json(header | content)
