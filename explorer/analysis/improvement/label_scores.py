"""Scores each misclassified sample by how likely its label is to be wrong.

The method follows confident learning (Northcutt, Jiang and Chuang 2021): per-class thresholds give
the noise rate, and samples are ranked by the probability of their label.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from explorer.analysis.search.findings_cache import get_cached_findings
from explorer.core.selection import MembershipPredicate, RangePredicate, Selection
from explorer.engine.query_engine import QueryEngine
from explorer.features import embeddings
from explorer.features.probability import LABEL_PROBABILITY_FEATURE

# A mislabelled sample looks like another class, so label errors themselves cause such findings.
_APPEARANCE_FAMILIES = ("Spectral", "Image", "Context", embeddings.FAMILY)
_SMOOTHING_WEIGHT = 0.05

type Columns = dict[str, np.ndarray]


class _Explanation(NamedTuple):
    """A significant finding that attributes errors to the model."""

    column_name: str
    selection: Selection
    condition: str
    weight: float
    """The error rate outside the condition, divided by that inside it."""


class LabelScorer:
    """Scores samples from statistics of the whole dataset, so no score depends on a selection.

    Attributes
    ----------
    noise_rate : float or None
        The result of `estimate_noise_rate`; None without class probabilities.
    column_names : list of str
        The columns of `iter_rows` that `summarize_sums` needs the sums of.
    """

    def __init__(self, engine: QueryEngine) -> None:
        self._engine, self._explanations = engine, _find_explanations(engine)
        names = ("confidence", LABEL_PROBABILITY_FEATURE)
        self._feature_names = [name for name in names if name in engine.registry.features]
        self.noise_rate: float | None = None
        if LABEL_PROBABILITY_FEATURE in self._feature_names:
            self.noise_rate = engine.result_cache.get_or_compute(
                ("noise rate",), lambda: estimate_noise_rate(engine)
            )
        self.column_names = [
            "score",
            *self._feature_names,
            *(f"has_{name}" for name in self._feature_names),
            *(explanation.column_name for explanation in self._explanations),
        ]

    def iter_rows(self, where: Selection) -> Iterator[Columns]:
        """Yield the chunks of `QueryEngine.iter_rows`, with `column_names` and without NaN."""
        engine = self._engine
        chunks = engine.iter_rows(["truth", "pred", *self._feature_names], where)
        subsets = [engine.iter_rows([], where & item.selection) for item in self._explanations]
        for chunk, *subset_chunks in zip(chunks, *subsets, strict=True):
            keys, weights = self._encode_positions(chunk), np.ones(len(chunk["tile"]))
            for explanation, subset in zip(self._explanations, subset_chunks, strict=True):
                is_inside = np.isin(keys, self._encode_positions(subset), assume_unique=True)
                weights[is_inside] = np.minimum(weights[is_inside], explanation.weight)
                chunk[explanation.column_name] = is_inside
            chunk["score"] = np.nan_to_num(weights * self._compute_scores(chunk))
            for name in self._feature_names:
                chunk[f"has_{name}"] = ~np.isnan(chunk[name])
                chunk[name] = np.nan_to_num(chunk[name])
            yield chunk

    def _encode_positions(self, chunk: Columns) -> np.ndarray:
        shape = len(self._engine.tiles), *self._engine.label_counts.shapes.max(axis=0)
        return np.ravel_multi_index((chunk["tile"], chunk["row"], chunk["col"]), shape)

    def _compute_scores(self, chunk: Columns) -> np.ndarray | float:
        """Apply Bayes' rule, with a wrong label equally likely to be any other class."""
        if self.noise_rate is None:
            return chunk.get("confidence", 1.0)
        legend, matrix = self._engine.legend, self._engine.count_matrix()
        truth, pred = legend.get_indices(chunk["truth"]), legend.get_indices(chunk["pred"])
        # A probability of 0 is overconfident, and more so between classes that are often confused.
        label_frequency = matrix[truth, pred] / matrix.sum(axis=0)[pred]
        probability = chunk[LABEL_PROBABILITY_FEATURE].astype(np.float64)
        probability += _SMOOTHING_WEIGHT * (label_frequency - probability)
        wrong = (1 - probability) * self.noise_rate / max(len(legend) - 1, 1)
        return wrong / (wrong + probability * (1 - self.noise_rate))

    def summarize_sums(self, columns: Columns) -> Columns:
        """Convert each region's sums of `column_names` to its score, means and ``explained_by``."""
        columns, sizes = dict(columns), columns["pixels"]
        # A region's pixels are not independent evidence, so its size counts sublinearly.
        columns["score"] = columns["score"] / np.sqrt(sizes)
        with np.errstate(invalid="ignore"):
            for name in self._feature_names:
                columns[name] = columns[name] / columns.pop(f"has_{name}")
        conditions = np.full(len(sizes), "", object)
        for explanation in sorted(self._explanations, key=lambda item: -item.weight):
            conditions[columns.pop(explanation.column_name) > sizes / 2] = explanation.condition
        return columns | {"explained_by": conditions}


def estimate_noise_rate(engine: QueryEngine) -> float:
    """Return the fraction of the confidently predicted samples whose label is another class.

    A prediction is confident if its probability is at least the mean probability of that class
    over the samples labelled with it. Add-one smoothing keeps the result between 0 and 1.
    """
    legend = engine.legend
    sums, counts = np.zeros((2, len(legend)))
    has_value = RangePredicate(LABEL_PROBABILITY_FEATURE, low=-np.inf)
    for chunk in engine.iter_rows(["truth", LABEL_PROBABILITY_FEATURE], has_value):
        indices = legend.get_indices(chunk["truth"])
        sums += np.bincount(indices, chunk[LABEL_PROBABILITY_FEATURE], len(legend))
        counts += np.bincount(indices, minlength=len(legend))
    outcome_counts = np.ones(2)
    for index in np.flatnonzero(counts):
        is_predicted = MembershipPredicate.from_values("pred", legend.codes[index])
        is_confident = RangePredicate("confidence", low=float(sums[index] / counts[index]))
        where = Selection((is_predicted, is_confident))
        outcome_counts += engine.count(["correct"], where, use_cache=False)
    return float(outcome_counts[0] / outcome_counts.sum())


def _find_explanations(engine: QueryEngine) -> list[_Explanation]:
    findings, explanations = get_cached_findings(engine, Selection()), []
    for index, finding in enumerate(findings[findings["role"] == "stands"].to_dict("records")):
        selection = engine.resolve_selection(finding["where"])
        families = {engine.registry.get_feature(name).family for name in selection.names}
        if families.isdisjoint(_APPEARANCE_FAMILIES):
            selection &= MembershipPredicate.from_values("truth", finding["truth"])
            weight = (1 - finding["outside"]) / (1 - finding["inside"])
            explanations.append(
                _Explanation(f"finding_{index}", selection, finding["condition"], weight)
            )
    return explanations
