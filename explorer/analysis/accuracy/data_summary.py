"""Pixel coverage, class distribution, and detection of mismatched class codes."""

from dataclasses import dataclass

import numpy as np

from explorer.core.formatting import format_percent, format_truncated_list
from explorer.core.labels import NO_LABEL
from explorer.engine.query_engine import QueryEngine

# Ordinary misclassification does not put this fraction of pixels on codes absent from the truth.
_MIN_UNMATCHED_FRACTION = 0.1
# The accuracy gain from permuting the predicted codes at which a mismatch is reported.
_MIN_ACCURACY_GAIN = 0.25


@dataclass(frozen=True)
class PixelCoverage:
    """Pixel counts by evaluation status. The first five partition the readable pixels."""

    predicted: int
    unpredicted: int
    ignored: int
    outside: int
    skipped: int
    unreadable_tile_count: int
    """Skipped tiles that cannot be opened, whose pixels are therefore not counted."""

    @property
    def evaluated(self) -> int:
        return self.predicted + self.unpredicted

    @property
    def total(self) -> int:
        return self.evaluated + self.ignored + self.outside + self.skipped


def compute_pixel_coverage(engine: QueryEngine) -> PixelCoverage:
    """Count the model's pixels by evaluation status. The result is cached."""
    return engine.result_cache.get_or_compute("pixel_coverage", lambda: _count_pixels(engine))


def _count_pixels(engine: QueryEngine) -> PixelCoverage:
    matrix = engine.count_matrix()
    skipped_shapes = [engine.source.get_tile_shape(tile) for tile in engine.skipped]
    return PixelCoverage(
        predicted=int(matrix[:, :-1].sum()),
        unpredicted=int(matrix[:, -1].sum()),
        ignored=int(engine.label_counts.ignored.sum()),
        outside=int(engine.label_counts.outside.sum()),
        skipped=sum(int(np.prod(shape)) for shape in skipped_shapes if shape is not None),
        unreadable_tile_count=skipped_shapes.count(None),
    )


@dataclass(frozen=True)
class ClassDistribution:
    """Sample counts per class, in legend order."""

    truth: np.ndarray
    pred: np.ndarray
    tile_counts: np.ndarray
    """The number of tiles whose truth contains the class."""


def compute_class_distribution(engine: QueryEngine) -> ClassDistribution:
    """Count the true samples, predicted samples and tiles of each class."""
    matrix = engine.count_matrix()
    tile_counts = support = matrix.sum(axis=1)
    if engine.schema.spatial:
        tile_counts = np.count_nonzero(engine.count(["tile", "truth"]), axis=0)
    return ClassDistribution(support, matrix[:, :-1].sum(axis=0), tile_counts)


def detect_class_code_mismatch(engine: QueryEngine) -> str | None:
    """Return a warning if truth and predictions appear to use different class codes, else None."""
    matrix, codes = engine.count_matrix(), np.array(engine.legend.codes)
    # `ignore` applies to both sides, so it can hide the first class of predictions counted from 0.
    ignored = [code for code in engine.source.declared_options.get("ignore", ()) if 0 <= code < 255]
    hides_class = len(ignored) == 1 and 2 * matrix[:, -1].max() > matrix[:, -1].sum()
    matrix, column_codes = (
        (matrix, [*codes, *ignored]) if hides_class else (matrix[:, :-1], [*codes])
    )
    if not (total := int(matrix.sum())):
        return None
    pairs = _match_classes_greedily(matrix)
    accuracy = np.trace(matrix) / total
    recoded_accuracy = sum(matrix[row, column] for row, column in pairs) / total
    prefix = f"The truth and the predictions of {engine.name} seem to use different codes."
    if recoded_accuracy - accuracy >= _MIN_ACCURACY_GAIN:
        mapping = {int(column_codes[column]): int(codes[row]) for row, column in pairs}
        side, recode = _format_recode_option(engine, mapping)
        return (
            f"{prefix} Accuracy is {format_percent(accuracy)}, "
            f"and would be {format_percent(recoded_accuracy)} with "
            f"--recode {side}:{recode} (or [recode.{side}] in dataset.toml)."
        )
    matrix = matrix[:, : len(codes)]
    support, predicted = matrix.sum(axis=1), matrix.sum(axis=0)
    only_in_pred, only_in_truth = (support == 0) & (predicted > 0), (predicted == 0) & (support > 0)
    if only_in_truth.any() and predicted[only_in_pred].sum() >= _MIN_UNMATCHED_FRACTION * total:
        pred_codes, truth_codes = (
            format_truncated_list([str(code) for code in codes[mask]], 6)
            for mask in (only_in_pred, only_in_truth)
        )
        return (
            f"{prefix} Only the predictions have {pred_codes}, and only the truth has "
            f"{truth_codes}. Renumber them with --recode, or [recode] in dataset.toml."
        )
    return None


def _format_recode_option(engine: QueryEngine, mapping: dict[int, int]) -> tuple[str, str]:
    """Return the side and the table that apply `mapping` after the recoding in effect."""
    tables = engine.source.declared_options.get("recode", {})
    side = engine.name if engine.name in tables or engine.other_engines else "pred"
    current = tables.get(engine.name, tables.get("pred", {}))
    composed = mapping | {old: mapping.get(new, new) for old, new in current.items()}
    changes = [(old, new) for old, new in sorted(composed.items()) if old != new]
    return side, ",".join(f"{old}={'ignore' if new == NO_LABEL else new}" for old, new in changes)


def _match_classes_greedily(matrix: np.ndarray) -> list[tuple[int, int]]:
    """Return one-to-one (row, column) pairs of a matrix, largest count first."""
    remaining, pairs = matrix.copy(), []
    while remaining.any():
        row, column = divmod(int(remaining.argmax()), remaining.shape[1])
        pairs.append((row, column))
        remaining[row] = remaining[:, column] = 0
    return pairs
