"""Converts a table column to a feature: a quantity, or a category."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from explorer.core.files import get_natural_sort_key
from explorer.core.limits import MAX_CATEGORIES
from explorer.core.source import Fact
from explorer.io.config.options import Config
from explorer.io.formats.table import NotNumericError, Table, encode_categories, is_numeric, to_text
from explorer.io.interpretation.categories import (
    FeatureType,
    describe_categories,
    get_declared_type,
    interpret_numbers,
    is_identifier_name,
)
from explorer.io.interpretation.values import has_wide_integers
from explorer.io.names import fold_name


def is_scalar_column(column: Any) -> bool:
    return not (pa.types.is_nested(column.type) or pa.types.is_binary(column.type))


def interpret_column(
    table: Table,
    column: Any,
    name: str,
    title: str,
    config: Config,
    max_text_count: int = MAX_CATEGORIES,
) -> tuple[np.ndarray | None, FeatureType]:
    """Return the value of each row, NaN where empty, and the type of the feature `name`.

    The values are None if the column has more than `max_text_count` distinct texts and is not
    declared a category.
    """
    declared = get_declared_type(config, name)
    try:
        numbers = table.parse_numbers(column, title)
    except NotNumericError as error:
        if declared == "quantities":
            raise
        values, feature_type = _encode_text(column, name, config, max_text_count)
        names = feature_type.keywords.get("level_names", ())
        number_count = sum(bool(re.fullmatch(r"[-+\d.,]+", text)) for text in names)
        if not declared and 2 * number_count > len(names):
            feature_type.notes.append(f"{error} The column is therefore read as categories.")
        return values, feature_type
    is_wide = has_wide_integers(numbers)
    evidence = "name" if is_identifier_name(title) else None
    may_be_category = declared == "categories" or bool(evidence and not declared)
    distinct = np.unique(numbers[~np.isnan(numbers)]).tolist() if may_be_category else []
    # As numbers, ids beyond 2**53 would merge, and so would 1.1 and 1.10.
    is_text = declared == "categories" and any(value % 1 for value in distinct)
    if is_text or (is_wide and np.nanmax(np.abs(numbers)) > 2**53):
        return _encode_text(column, name, config, max_text_count)
    feature_type = interpret_numbers(name, distinct, config, table.origin, evidence)
    if is_wide:
        feature_type.keywords["wide_integers"] = True
    return numbers if is_wide else numbers.astype(np.float32), feature_type


def read_texts(column: Any) -> tuple[list[str | None], np.ndarray]:
    """Like `encode_categories`, but among upper-case codes such as EU and AF, NA is a code too."""
    texts, indices = encode_categories(column)
    codes = [text for text in texts if text]
    if codes and not is_numeric(column) and all(re.fullmatch("[A-Z]{2}", code) for code in codes):
        is_code = pc.equal(to_text(column), "NA").fill_null(False).to_pylist()
        if any(is_code):
            return [*texts, "NA"], np.where(is_code, len(texts), indices)
    return texts, indices


def _encode_text(
    column: Any, name: str, config: Config, max_text_count: int
) -> tuple[np.ndarray | None, FeatureType]:
    texts, indices = read_texts(column)
    distinct, is_declared = set(filter(None, texts)), name in config.categories
    if len(distinct) > (limit := MAX_CATEGORIES if is_declared else max_text_count):
        problem = f"has {len(distinct):,} distinct texts, and the limit is {limit:,}"
        if is_declared:
            raise config.create_error("categories", f"lists '{name}', which {problem}.")
        return None, FeatureType({}, Fact(name, f"not a feature: it {problem}", "values"))
    names = sorted(sorted(distinct), key=get_natural_sort_key)
    levels = {text: level for level, text in enumerate(names)}
    values = np.array([levels[text] if text else np.nan for text in texts], np.float32)[indices]
    origin = config.origins["categories"] if is_declared else "values"
    feature_type = describe_categories(name, dict(enumerate(names)), "text", origin)
    spellings: dict[str, str] = {}
    for text in names:
        if (other := spellings.setdefault(fold_name(text), text)) != text:
            feature_type.notes.append(
                f"'{name}' has both {other!r} and {text!r}, which are separate categories."
            )
            break
    return values, feature_type
