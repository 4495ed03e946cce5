"""The class codes, probabilities and features of prediction tables, which share their codes."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.core.source import Fact
from explorer.io.backends.native import check_axis_length
from explorer.io.backends.tables import PredictionTable
from explorer.io.formats.table import encode_categories
from explorer.io.interpretation import codes, scores
from explorer.io.interpretation.codebook import Codebook, parse_code
from explorer.io.interpretation.columns import interpret_column, is_scalar_column
from explorer.io.interpretation.scores import ScoreDecoder
from explorer.io.interpretation.values import find_distinct
from explorer.io.names import to_identifier
from explorer.io.value_scan import ValueScan

_MAX_TEXT_COUNT = 100


@dataclass
class InterpretedTable:
    """Columns with one value for each row."""

    truth: np.ndarray
    pred: np.ndarray
    class_names: dict[int, str]
    facts: list[Fact]
    prob: np.ndarray | None = None
    """(classes, rows), in the order of `prob_classes`."""
    prob_classes: tuple[int, ...] | None = None
    confidence: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    column_metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class _Columns:
    """One table's labels as text, and its scores as numbers."""

    def __init__(self, table: PredictionTable) -> None:
        self.table, self.config, self.origin = table, table.config, table.table.origin
        self.labels = {
            r: encode_categories(table.roles[r]) for r in ("truth", "pred") if r in table.roles
        }
        self.score_names, columns = list(table.prob), dict(table.prob)
        numbers = [
            parse_code(text) for text in self.labels.get("pred", ([], None))[0][:1000] if text
        ]
        is_probability = (
            None not in numbers
            and all(0 <= (n or 0) <= 1 for n in numbers)
            and any((n or 0) % 1 for n in numbers)
        )
        self.is_pred_scored = "pred" in self.labels and (
            self.config.pred_type == "scores" or (is_probability and self.config.pred_type is None)
        )
        if self.is_pred_scored:
            self.score_names, columns = [], {"": table.roles["pred"]}
            del self.labels["pred"]
        parsed = [
            table.table.parse_numbers(v, f"prob_{k}" if k else "pred").astype(np.float32)
            for k, v in columns.items()
        ]
        self.scores = np.stack(parsed) if parsed else None
        self.plane_names = [name for name in self.score_names if parse_code(name) is None]

    def encode(self, role: str, codebook: Codebook) -> np.ndarray:
        """Return the stored code of each distinct text."""
        texts, origin = self.labels[role].texts, f"{self.origin}: '{role}'"
        if len(texts) > 2 * MAX_CLASSES:
            hint = " If it holds scores, give --pred-type scores." * (role == "pred")
            raise InputError(f"{create_class_limit_error(origin, len(texts) - 1)}{hint}")
        return codebook.encode(texts, origin)


def interpret_tables(tables: Sequence[PredictionTable]) -> list[InterpretedTable]:
    all_columns = [_Columns(table) for table in tables]
    declared = next(filter(None, (table.config.class_names for table in tables)), None)
    shared = Codebook(declared) if declared else _infer_codebook(all_columns)
    codebooks = [Codebook(t.config.class_names) if t.config.class_names else shared for t in tables]
    pairs = [
        [_create_side(columns, role, codebook) for role in ("truth", "pred")]
        for columns, codebook in zip(all_columns, codebooks, strict=True)
    ]
    codes.resolve_special_values([side for pair in pairs for side in pair])
    return [
        _interpret_table(c, codebook, *pair)
        for c, codebook, pair in zip(all_columns, codebooks, pairs, strict=True)
    ]


def _create_side(columns: _Columns, role: str, codebook: Codebook) -> codes.Side:
    side = codes.Side(role, columns.table.model, columns.config, f"{columns.origin}: '{role}'")
    if role in columns.labels:
        side.scan = ValueScan(
            dict.fromkeys(find_distinct(columns.encode(role, codebook)), side.origin)
        )
    elif columns.scores is not None:
        side.plane_count = max(len(columns.scores), 2)
    return side


def _infer_codebook(all_columns: list[_Columns]) -> Codebook:
    origin = all_columns[0].origin
    texts = [
        text for c in all_columns for labels in c.labels.values() for text in labels.texts if text
    ]
    names = [text for text in texts if parse_code(text) is None]
    numbers = {value for value in map(parse_code, texts) if value is not None and 0 <= value != 255}
    if not numbers:
        return Codebook.from_names(names + [n for c in all_columns for n in c.plane_names], origin)
    # Numbers are tied to names only by the order of the prob_<name> columns.
    order = next(filter(None, (columns.plane_names for columns in all_columns)), [])
    for first in (0, 1):
        codebook = Codebook(dict(enumerate(order, first)))
        if (
            len(order) > 1
            and numbers <= codebook.names.keys()
            and all(_matches_prediction(c, codebook) for c in all_columns)
        ):
            return codebook
    if names:
        number = next(text for text in texts if parse_code(text) is not None)
        raise InputError(
            f"{origin}: the classes are a mix of names ({names[0]!r}) and numbers ({number}). "
            "Use one kind, or give each name its code under [classes] in dataset.toml."
        )
    return Codebook({})


def _matches_prediction(columns: _Columns, codebook: Codebook) -> bool:
    """Return whether, with these codes, the most probable class is mostly the predicted one."""
    plane_codes = [codebook.find_code(name) for name in columns.score_names]
    if columns.scores is None or "pred" not in columns.labels or None in plane_codes:
        return None not in plane_codes
    top = np.array(plane_codes)[np.nan_to_num(columns.scores).argmax(axis=0)]
    return bool(
        np.mean(top == columns.encode("pred", codebook)[columns.labels["pred"].indices]) > 0.5
    )


def _resolve_column_codes(
    columns: _Columns, codebook: Codebook, truth: codes.Side, pred: codes.Side
) -> tuple[tuple[int, ...], str]:
    """Return the stored code of each scored class, and its origin; no codes if it is unknown."""
    assert columns.scores is not None
    config, count = columns.config, max(len(columns.scores), 2)
    matches = [codebook.find_code(name) for name in columns.score_names]
    named = tuple(int(code) for code in matches if code is not None)
    seen = {v for s in (truth, pred) if s.scan for v in s.scan.origins if s.get_codes([v])}
    if len(named) < len(matches):
        return (), ""
    if len(named) == 1:  # the probability of one of two classes
        others = seen - {*named}
        return (int(others.pop()), *named) if len(others) == 1 else (), "metadata"
    if columns.plane_names or (named != tuple(sorted(named)) and seen <= {*named}):
        return named, "metadata"
    if declared := codes.get_declared_plane_codes(config, count, columns.origin):
        return declared, config.origins["prob_classes"]
    if codebook.names and not config.class_names and (not named or len(codebook.names) != count):
        if "pred" in columns.labels:
            return (), ""
        raise InterpretationError(
            f"{columns.origin}: the labels are names, which do not say what class each score is "
            "of. List the names as --classes, in the order of the scores; for one column of "
            "scores, the negative class first."
        )
    is_by_code = named and not columns.table.is_prob_positional
    if is_by_code and (pred.mapping.recode or seen <= {*named} or len(seen) > count):
        return named, "metadata"
    # The numbers are positions, as scikit-learn numbers the sorted classes.
    observed = copy(truth)
    observed.scan = ValueScan(dict.fromkeys(seen, columns.origin))
    ascending = codes.resolve_plane_codes(count, pred, observed)[0]
    return tuple(ascending[sorted(named).index(code)] for code in named) or ascending, "values"


def _create_score_decoder(
    columns: _Columns, codebook: Codebook, truth: codes.Side, pred: codes.Side
) -> ScoreDecoder | None:
    """Return None if there are no scores, or they cannot be assigned to classes."""
    if (values := columns.scores) is None:
        return None
    check_axis_length("classes", len(values), columns.origin)
    plane_codes, origin = _resolve_column_codes(columns, codebook, truth, pred)
    if not plane_codes:
        return None
    pred.facts.append(codes.describe_plane_codes(plane_codes, origin))
    config = columns.config
    scale = scores.BandScale(scores.infer_scale(values, False, config.score_type))
    if len(values) == 1 and config.score_scale:
        scale = scores.BandScale(config.score_scale)
    elif len(values) == 1 and config.score_type != scores.LOGITS:
        scan = ValueScan(dict.fromkeys(find_distinct(values), columns.origin))
        scale = scores.infer_single_band_scale(scan)[0]
    planes = tuple(range(len(values)))
    return ScoreDecoder(planes, len(values), scale, plane_codes, config.score_threshold)


def _interpret_table(
    columns: _Columns, codebook: Codebook, truth: codes.Side, pred: codes.Side
) -> InterpretedTable:
    def decode(side: codes.Side) -> np.ndarray:
        stored = columns.encode(side.role, codebook)
        return side.mapping.to_class_codes(stored, side.origin)[columns.labels[side.role].indices]

    config, origin = columns.config, columns.origin
    decoder = _create_score_decoder(columns, codebook, truth, pred)
    if truth.scan and pred.scan:
        pred_column, pred_codes = decode(pred), pred.get_codes(pred.scan.origins)
        classes = {*truth.get_codes(truth.scan.origins), *codebook.names, *config.classes}
        is_inferred = config.pred_type is None and decoder is None
        if is_inferred and codes.is_implausible_as_labels(classes, pred_codes):
            raise codes.create_pred_type_error(pred.origin, len(classes), len(pred_codes))
    elif decoder and decoder.codes and columns.scores is not None:
        stored, is_void = decoder.to_stored_codes(columns.scores, origin)
        mapping = pred.mapping.with_declared_codes(decoder.codes)
        pred_column = mapping.to_class_codes(np.where(is_void, np.nan, stored), pred.origin)
    else:
        raise InputError(f"{origin}: needs a 'pred' column, or a prob_ column for every class.")
    facts = [*truth.facts, *(fact for fact in pred.facts if fact not in truth.facts)]
    facts.append(codes.describe_ignored_values(truth, None))
    if codebook.names:
        text = ", ".join(f"{name} = {code}" for code, name in codebook.names.items())
        options = {"classes": {code: {"name": name} for code, name in codebook.names.items()}}
        facts.append(Fact("codes of names", text, config.origins.get("classes", "values"), options))
    # A class that the options merge or drop is no longer one to declare.
    dropped = {*(config.ignore or ()), *truth.mapping.recode, *pred.mapping.recode}
    dropped -= {*truth.mapping.recode.values(), *pred.mapping.recode.values()}
    names = {code: name for code, name in codebook.names.items() if code not in dropped}
    result = InterpretedTable(decode(truth), pred_column, names, facts)
    if decoder and decoder.codes and columns.scores is not None:
        prob = decoder.to_probabilities(columns.scores, origin)
        recoded = [pred.mapping.recode.get(code, code) for code in decoder.codes]
        if "pred" in columns.labels and not (config.prob_classes or columns.plane_names):
            scores.check_plane_order(prob, recoded, pred_column, origin, min_count=3)
        result.prob = scores.merge_planes(prob, recoded)
        result.prob_classes = scores.get_merged_codes(recoded)
        text = decoder.describe().replace("band", "column")
        facts.append(Fact("scores", text, config.origins.get("score_type", "values")))
    elif columns.scores is not None:
        listed = ", ".join(f"prob_{name}" for name in columns.score_names[:3])
        result.notes.append(
            f"{origin}: the probabilities ({listed}) are left out, as they do not name the classes."
        )
    _add_features(columns.table, result)
    return result


def _add_features(table: PredictionTable, result: InterpretedTable) -> None:
    """Further columns become features: numbers as they are, and text if it has few values."""
    for title, column in table.extras.items():
        name = to_identifier(title, "column")
        if is_scalar_column(column) and name not in result.columns:
            values, feature_type = interpret_column(
                table.table, column, name, title, table.config, _MAX_TEXT_COUNT
            )
            result.facts.append(feature_type.fact)
            result.notes += feature_type.notes
            if values is not None:
                result.columns[name] = values
                result.column_metadata[name] = {"label": title} | feature_type.keywords
    if "confidence" in table.roles:
        values = table.table.parse_numbers(table.roles["confidence"], "confidence").astype(
            np.float32
        )
        if scores.are_probabilities(values):
            result.confidence = values
        else:
            result.columns["stated_confidence"] = values
