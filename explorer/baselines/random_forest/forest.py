"""A random forest as plain arrays, fitted by scikit-learn and evaluated by a Numba kernel.

Predicting with scikit-learn would need its estimator, which can only be saved as a pickle: that
runs code when loaded and is tied to one release. Plain arrays keep every saved forest readable,
and the kernel is about twice as fast (benchmarks/context.py).
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from numba import njit

from explorer.baselines.versioning import check_format_version
from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.limits import MAX_ARRAY_BYTES

FORMAT_VERSION = 1
MIN_SAMPLES_LEAF = 3
_BLOCK_ROW_COUNT = 4096
_DTYPES = {
    "classes": np.int32,
    "roots": np.uint32,
    "feature": np.uint32,
    "threshold": np.float32,
    "children": np.uint32,
    "leaf": np.uint32,
    "votes": np.float32,
}


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, concatenated. The field names are the keys of the saved file."""

    classes: np.ndarray
    roots: np.ndarray
    """Each tree's first node."""
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    """(nodes, 3): the next node for a value up to the threshold, above it, and NaN. A leaf points
    to itself."""
    leaf: np.ndarray
    """Each leaf node's row of `votes`."""
    votes: np.ndarray
    """(leaves, classes) probabilities."""

    @classmethod
    def from_estimator(cls, estimator: Any) -> Forest:
        """Convert a fitted RandomForestClassifier."""
        trees = [member.tree_ for member in estimator.estimators_]
        node_counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *node_counts[:-1]])

        def concatenate_attribute(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        is_leaf = concatenate_attribute("children_left") < 0
        left, right = (
            np.where(
                is_leaf,
                np.arange(len(is_leaf)),
                concatenate_attribute(name) + np.repeat(roots, node_counts),
            )
            for name in ("children_left", "children_right")
        )
        exact = concatenate_attribute("threshold")
        rounded = exact.astype(np.float32)
        arrays = {
            "classes": estimator.classes_,
            "roots": roots,
            "feature": np.where(is_leaf, 0, concatenate_attribute("feature")),
            # Rounded down, so that every float32 value takes the same branch as in scikit-learn.
            "threshold": np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded),
            "children": np.c_[
                left, right, np.where(concatenate_attribute("missing_go_to_left"), left, right)
            ],
            "leaf": np.where(is_leaf, is_leaf.cumsum() - 1, 0),
            "votes": concatenate_attribute("value")[is_leaf, 0],
        }
        return cls(**{name: np.ascontiguousarray(arrays[name], _DTYPES[name]) for name in _DTYPES})

    def predict_proba(self, rows: np.ndarray, tree_mask: np.ndarray | None = None) -> np.ndarray:
        """Return (rows, classes) probabilities.

        `tree_mask` is (trees, rows): which trees vote on each row. By default all do.
        """
        rows = np.ascontiguousarray(rows, np.float32)
        arrays = self.roots, self.feature, self.threshold, self.children, self.leaf, self.votes
        totals = _sum_votes(
            rows, np.ones((0, 0), np.bool_) if tree_mask is None else tree_mask, *arrays
        )
        return totals / totals.sum(axis=1, keepdims=True)

    def save(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        np.savez_compressed(path, version=FORMAT_VERSION, **arrays)

    @classmethod
    def load(cls, path: Path, feature_count: int) -> Forest:
        """Load and validate a forest, so that prediction terminates and stays within bounds."""
        try:
            with ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
                    raise ValueError(f"the arrays exceed {MAX_ARRAY_BYTES:,} bytes")
            with np.load(path, allow_pickle=False) as saved_arrays:
                if (version := int(saved_arrays["version"])) <= FORMAT_VERSION:
                    arrays = {name: np.ascontiguousarray(saved_arrays[name]) for name in _DTYPES}
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from error
        except (BadZipFile, ZlibError, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: is damaged, or is not a forest of plain arrays.") from error
        check_format_version(path, version, FORMAT_VERSION)
        forest = cls(**arrays)
        has_valid_dtypes = all(arrays[name].dtype == dtype for name, dtype in _DTYPES.items())
        if not (has_valid_dtypes and forest._is_valid(feature_count)):
            raise InputError(
                f"{path}: is damaged: the arrays are not a forest over {feature_count} features."
            )
        return forest

    def _is_valid(self, feature_count: int) -> bool:
        node_count, node_indices = self.feature.size, np.arange(self.feature.size)[:, None]
        return bool(
            self.feature.shape == self.threshold.shape == self.leaf.shape == (node_count,)
            and self.children.shape == (node_count, 3)
            and self.roots.ndim == self.classes.ndim == 1
            and self.votes.shape[1:] == self.classes.shape
            and min(node_count, self.roots.size, self.votes.size) > 0
            and max(self.roots.max(), self.children.max()) < node_count
            and self.feature.max() < feature_count
            and self.leaf.max() < len(self.votes)
            and (
                (self.children > node_indices).all(axis=1)
                | (self.children == node_indices).all(axis=1)
            ).all()
            and ((self.votes >= 0) & (self.votes <= 1)).all()
            and self.votes.any(axis=1).all()
        )


def fit_forest(
    rows: np.ndarray, labels: np.ndarray, tree_count: int, seed: int
) -> tuple[Forest, np.ndarray]:
    """Fit a forest, and return it with the (trees, rows) mask of each tree's out-of-bag rows."""
    estimator = import_optional_dependency("sklearn.ensemble", "baselines").RandomForestClassifier(
        tree_count,
        min_samples_leaf=MIN_SAMPLES_LEAF,
        max_samples=-(-len(rows) // 2),
        random_state=seed,
    )
    estimator.fit(rows, labels)
    out_of_bag_mask = np.ones((tree_count, len(rows)), np.bool_)
    for tree, bootstrap_indices in enumerate(estimator.estimators_samples_):
        out_of_bag_mask[tree, bootstrap_indices] = False
    # A row that is in every bootstrap sample falls back to all the trees.
    out_of_bag_mask[:, ~out_of_bag_mask.any(axis=0)] = True
    return Forest.from_estimator(estimator), out_of_bag_mask


@contextmanager
def suppress_parallel_warnings() -> Iterator[None]:
    """Suppress scikit-learn's spurious warning about `delayed`, and restore the warning filters.

    It clears and refills the process's filters for every tree, which is not thread-safe.
    """
    with warnings.catch_warnings(record=True) as caught_warnings:
        yield
    for warning in caught_warnings:
        if "sklearn.utils.parallel.delayed" not in str(warning.message):
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )


@njit(cache=True, nogil=True)
def _sum_votes(
    rows: np.ndarray,
    tree_mask: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
    leaf: np.ndarray,
    votes: np.ndarray,
) -> np.ndarray:
    """Return the (rows, classes) sum of the leaf probabilities over the trees.

    Each tree is traversed depth first with a block of rows, which every node partitions between
    its children. That loop has no data-dependent branch, and its loads are independent.
    """
    totals = np.zeros((len(rows), votes.shape[1]), np.float32)
    block_size = min(len(rows), _BLOCK_ROW_COUNT)
    # The padding prevents all the columns from mapping to the same CPU cache sets.
    columns = np.empty((rows.shape[1], block_size + 16), np.float32)
    # Double buffer: a node reads its row indices from one and partitions them into the other.
    order = np.empty((2, block_size), np.uint16)
    # Each entry is (node, start, stop, buffer).
    stack = np.empty((block_size + 1, 4), np.uint64)
    zero, one = np.uint64(0), np.uint64(1)
    for block_start in range(0, len(rows), _BLOCK_ROW_COUNT):
        block = rows[block_start : block_start + block_size]
        sums = totals[block_start : block_start + block_size]
        for row in range(len(block)):
            for column in range(block.shape[1]):
                columns[column, row] = block[row, column]
        for tree, root in enumerate(roots):
            count = zero
            for row in range(len(block)):
                if tree_mask.size == 0 or tree_mask[tree, block_start + row]:
                    order[0, count] = row
                    count += one
            stack[0], depth = (np.uint64(root), zero, count, zero), 1
            while depth:
                depth -= 1
                node, start = stack[depth, 0], stack[depth, 1]
                stop, buffer = stack[depth, 2], stack[depth, 3]
                left, right = children[node, 0], children[node, 1]
                if left == node:
                    for class_index in range(votes.shape[1]):
                        probability = votes[leaf[node], class_index]
                        if probability > 0:
                            for position in range(start, stop):
                                sums[order[buffer, position], class_index] += probability
                    continue
                split_feature, split_threshold = feature[node], threshold[node]
                nan_goes_right = children[node, 2] != left
                low, high, next_buffer = start, stop - one, one - buffer
                for position in range(start, stop):
                    row_index = order[buffer, position]
                    value = columns[split_feature, row_index]
                    goes_right = np.uint64(
                        not value <= split_threshold if nan_goes_right else value > split_threshold
                    )
                    order[next_buffer, low] = order[next_buffer, high] = row_index
                    low, high = low + one - goes_right, high - goes_right
                # Only non-empty nodes are pushed, so the depth never exceeds the row count.
                for child, begin, end in ((right, low, stop), (left, start, low)):
                    stack[depth, 0], stack[depth, 1] = child, begin
                    stack[depth, 2], stack[depth, 3] = end, next_buffer
                    depth += begin < end
    return totals
