"""The cross-validation scores of a trained baseline."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.reporting import to_jsonable
from explorer.baselines.random_forest.forest import FORMAT_VERSION
from explorer.core.formatting import format_count
from explorer.core.legend import Legend
from explorer.stats.correlogram import Correlogram
from explorer.stats.metrics import OVERALL_METRICS, compute_accuracy

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TrainingResult:
    """The result of `explorer.train`.

    Attributes
    ----------
    directory : pathlib.Path
        The model directory that was written.
    method : str
        "forest", "obia" or "autocontext".
    legend : Legend
        The K classes, in the order of the matrices' rows and columns.
    split_description : str
        The spatial split, such as "5 folds over 48 tiles".
    spatial_matrices : numpy.ndarray of shape (iterations + 1, K, K + 1)
        Out-of-fold confusion matrices. Rows are truth, and the last column counts unpredicted
        pixels. Iteration 0 has no context, and is the only one of "forest" and "obia".
    random_matrices : numpy.ndarray of shape (iterations + 1, K, K + 1)
        The same for a random fraction of the pixels, held out from another chain of forests.
    correlogram : Correlogram
        The spatial autocorrelation of the out-of-fold errors. Its `advice` suggests a block size.
    skipped : dict of str to str
        The reason that each unused tile was skipped.
    """

    directory: Path
    method: str
    legend: Legend
    split_description: str
    spatial_matrices: np.ndarray
    random_matrices: np.ndarray
    correlogram: Correlogram
    skipped: dict[str, str]

    @property
    def accuracy(self) -> float:
        """The overall accuracy of the last iteration under the spatial split."""
        return float(compute_accuracy(self.spatial_matrices[-1]))

    @property
    def inflation(self) -> float:
        """The accuracy under the random split of pixels minus `accuracy`."""
        return float(compute_accuracy(self.random_matrices[-1])) - self.accuracy

    def scores(self) -> pd.DataFrame:
        """Return the accuracy, mean Dice and mean IoU under each split.

        Returns
        -------
        pandas.DataFrame
            One row per iteration, with the columns `spatial_accuracy`, `random_accuracy`, and
            likewise for `mean_dice` and `mean_iou`.
        """
        import pandas as pd

        columns = {
            f"{split}_{name}": compute_score(matrices)
            for name, compute_score in OVERALL_METRICS.items()
            for split, matrices in (
                ("spatial", self.spatial_matrices),
                ("random", self.random_matrices),
            )
        }
        return pd.DataFrame(columns).rename_axis("iteration")

    @property
    def notes(self) -> list[str]:
        """Warnings about skipped tiles."""
        if not self.skipped:
            return []
        causes = " ".join(list(self.skipped.values())[:3])
        return [f"{format_count(len(self.skipped), 'tile')} not used. {causes}"]

    @property
    def summary_lines(self) -> list[str]:
        """Sentences on the split, the inflation and the suggested block size."""
        lines = [f"The spatial split is {self.split_description}."]
        if np.isfinite(self.inflation):
            direction = "higher" if self.inflation >= 0 else "lower"
            lines.append(
                f"A random split of pixels, whose neighbours are trained on, scores "
                f"{100 * abs(self.inflation):.1f} points {direction}. Report the spatial score."
            )
        return [*lines, self.correlogram.advice]

    def to_json(self) -> dict[str, object]:
        """Return the contents of scores.json."""

        def describe_matrix(matrix: np.ndarray) -> dict[str, object]:
            scores = {
                name: to_jsonable(compute_score(matrix))
                for name, compute_score in OVERALL_METRICS.items()
            }
            counts = {"matrix": matrix[:, :-1].tolist(), "unpredicted": matrix[:, -1].tolist()}
            return scores | counts

        return {
            "version": FORMAT_VERSION,
            "method": self.method,
            "classes": self.legend.codes,
            "names": self.legend.names,
            "split": self.split_description,
            "iterations": [
                {"spatial": describe_matrix(spatial), "random": describe_matrix(random)}
                for spatial, random in zip(self.spatial_matrices, self.random_matrices, strict=True)
            ],
            "correlogram": {
                "lags": self.correlogram.lags.tolist(),
                "correlation": to_jsonable(self.correlogram.correlation),
                "buffer": self.correlogram.correlation_range,
                "block_size": self.correlogram.block_size,
            },
            "skipped": self.skipped,
        }
