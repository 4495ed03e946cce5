"""Scores of superpixel relabellings, and statistics of the superpixels of a tile."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.accuracy.intervals import (
    Estimate,
    estimate_score_differences,
    estimate_scores,
)
from explorer.analysis.reporting import ReportTable, build_table, stack_estimates
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.errors import InputError, UnavailableError
from explorer.core.selection import SelectionLike
from explorer.features import superpixels as superpixel_features
from explorer.features.spectral import format_band_label
from explorer.imaging.superpixels import Superpixels
from explorer.stats.metrics import to_class_counts
from explorer.stats.segment_statistics import (
    compute_class_histograms,
    compute_segment_moments,
    compute_shape_metrics,
)

if TYPE_CHECKING:
    import pandas as pd

    from explorer.engine.query_engine import QueryEngine


def register_superpixel_features(engine: QueryEngine, settings: Superpixels) -> dict[str, str]:
    """Register the features of the superpixels `settings`, and return their names by measure."""
    _check_availability(engine)
    features = superpixel_features.create_superpixel_features(settings, engine.legend)
    engine.registry.ensure_features(features)
    return superpixel_features.get_feature_names(settings)


@dataclass(frozen=True)
class RelabellingMatrices:
    """Confusion matrices of shape (tiles, K, K + 1), all over the same pixels."""

    baseline: np.ndarray
    majority_vote: np.ndarray
    """Each segment is assigned its most frequent predicted class."""
    oracle: np.ndarray
    """Each segment is assigned its most frequent true class. This maximises accuracy over all
    pixels, but not necessarily mean Dice or accuracy within a selection."""


def compute_relabelling_matrices(
    engine: QueryEngine, settings: Superpixels, where: SelectionLike = None
) -> RelabellingMatrices:
    """Count the pixels in `where` under the model's predictions and under both relabellings.

    All pixels of a segment vote, regardless of `where`. A tile without imagery has no segments and
    is excluded from all three matrices.
    """
    names = register_superpixel_features(engine, settings)
    engine.build_columns([names["vote"], names["best"], names["purity"], names["size"]])
    block_axis = get_resampling_blocks(engine).axis
    baseline, majority_vote, oracle = (
        engine.count([block_axis, "truth", name], where)
        for name in ("pred", names["vote"], names["best"])
    )
    is_segmented = oracle[..., :-1].any(axis=(1, 2), keepdims=True)
    return RelabellingMatrices(
        baseline * is_segmented, majority_vote * is_segmented, oracle * is_segmented
    )


@dataclass(frozen=True, repr=False)
class VoteScores:
    """The result of `vote_scores`. Each dictionary maps a score's name to its `Estimate`.

    Attributes
    ----------
    labels : tuple of str
        The class labels, in the order of the per-class scores.
    model : dict
        The scores of the model's predictions.
    vote : dict
        The scores when each segment is assigned its most frequent predicted class.
    best : dict
        The scores when each segment is assigned its most frequent true class.
    gain : dict
        The paired differences `vote` minus `model`.
    """

    labels: tuple[str, ...]
    model: dict[str, Estimate]
    vote: dict[str, Estimate]
    best: dict[str, Estimate]
    gain: dict[str, Estimate]

    def to_table(self) -> ReportTable:
        """Return the accuracy and Dice scores, with a column for each labelling."""
        labellings = {"Model": self.model, "Majority vote": self.vote, "Best possible": self.best}
        columns = {}
        for title, scores in labellings.items():
            class_dice = (scores["dice"][index] for index in range(len(self.labels)))
            columns[title] = stack_estimates([scores["accuracy"], scores["mean_dice"], *class_dice])
        rows = ["Accuracy", "Mean Dice", *(f"Dice of {label}" for label in self.labels)]
        return build_table("Labelling whole superpixels", "", rows, columns)

    def __repr__(self) -> str:
        return str(self.to_table())


def vote_scores(
    engine: QueryEngine, settings: Superpixels | None = None, where: SelectionLike = None
) -> VoteScores:
    """Score the model, a majority vote in each superpixel, and the best superpixel labelling.

    Parameters
    ----------
    engine : QueryEngine
        The model, from `Dataset.model`.
    settings : Superpixels, optional
        The segmentation. The default is ``Superpixels()``.
    where : str or Selection, optional
        The pixels to score; clauses on the outcome are ignored. All pixels of a segment vote.

    Returns
    -------
    VoteScores
        The scores with 95% intervals, over the tiles that have imagery.

    Raises
    ------
    InputError
        If the dataset has no imagery to segment.

    Examples
    --------
    >>> import explorer
    >>> scores = vote_scores(explorer.open_demo().model("unet"), Superpixels("snic", size=8))
    >>> bool(scores.vote["accuracy"].value < scores.best["accuracy"].value)
    True
    """
    scope = engine.get_scope(where)
    matrices = compute_relabelling_matrices(engine, settings or Superpixels(), scope)
    baseline, vote = to_class_counts(matrices.baseline), to_class_counts(matrices.majority_vote)
    return VoteScores(
        engine.legend.labels,
        model=estimate_scores(engine, baseline),
        vote=estimate_scores(engine, vote),
        best=estimate_scores(engine, to_class_counts(matrices.oracle)),
        gain=estimate_score_differences(engine, vote, baseline),
    )


@dataclass(frozen=True)
class TileSegments:
    """The result of `tile_segments`. Every array but `segment_labels` has a row per segment.

    Attributes
    ----------
    segment_labels : numpy.ndarray
        The segment index of each pixel, of shape (H, W).
    shape_metrics : dict of str to numpy.ndarray
        Shape descriptors, such as ``area`` in pixels.
    moments : dict of str to tuple of numpy.ndarray
        The mean and standard deviation of the clear-date means of NDVI and of each band.
    pred_counts, truth_counts : numpy.ndarray
        Pixel counts of shape (segments, classes).
    classes : tuple of str
        The class names.
    """

    segment_labels: np.ndarray
    shape_metrics: dict[str, np.ndarray]
    moments: dict[str, tuple[np.ndarray, np.ndarray]]
    pred_counts: np.ndarray
    truth_counts: np.ndarray
    classes: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        """Return the statistics as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each segment, with the shape metrics, ``<band>_mean``, ``<band>_sd``,
            ``pred_<class>`` and ``truth_<class>``.
        """
        import pandas as pd

        columns = dict(self.shape_metrics)
        for name, (mean, std) in self.moments.items():
            columns |= {f"{name}_mean": mean, f"{name}_sd": std}
        for prefix, counts in (("pred", self.pred_counts), ("truth", self.truth_counts)):
            columns |= {f"{prefix}_{name}": counts[:, i] for i, name in enumerate(self.classes)}
        return pd.DataFrame(columns).rename_axis("segment")

    def get_spectrum(self, segment: int) -> list[tuple[str, float, float]]:
        """Return the label, mean and standard deviation of each band in `segment`."""
        return [
            (format_band_label(name), float(mean[segment]), float(std[segment]))
            for name, (mean, std) in self.moments.items()
        ]


def tile_segments(engine: QueryEngine, name: str, settings: Superpixels) -> TileSegments:
    """Segment one tile, and compute the shape, spectrum and class counts of each segment.

    Parameters
    ----------
    engine : QueryEngine
        The model, from `Dataset.model`.
    name : str
        The tile, one of `Dataset.tiles`.
    settings : Superpixels
        The segmentation.

    Returns
    -------
    TileSegments
        The segments. `TileSegments.table` converts them to a DataFrame.

    Raises
    ------
    InputError
        If the tile does not exist or has no imagery.

    Examples
    --------
    >>> import explorer
    >>> data = explorer.open_demo()
    >>> segments = tile_segments(data.model("unet"), data.tiles[0], Superpixels("snic", size=8))
    >>> int(segments.table()["area"].sum()) == segments.segment_labels.size
    True
    """
    _check_availability(engine)
    tile, legend = engine.tile_reader.read_tile(name), engine.legend
    segment_labels = superpixel_features.compute_segments(tile, settings)
    if segment_labels is None:
        raise InputError(f"{tile.origin}: has no imagery to segment.")
    moments = {}
    for band in dict.fromkeys(("ndvi", *engine.schema.bands)):
        feature = engine.registry.features.get(band)
        if feature is not None and (values := feature.compute(tile)) is not None:
            moments[band] = compute_segment_moments(segment_labels, values)
    pred_counts, truth_counts = (
        compute_class_histograms(segment_labels, legend.get_indices(codes), len(legend))
        for codes in (tile.pred, tile.truth)
    )
    shape_metrics = compute_shape_metrics(segment_labels)
    return TileSegments(
        segment_labels, shape_metrics, moments, pred_counts, truth_counts, legend.names
    )


def _check_availability(engine: QueryEngine) -> None:
    if reason := superpixel_features.get_unavailable_reason(engine.schema):
        raise UnavailableError(f"There are no superpixels: {reason}.")
