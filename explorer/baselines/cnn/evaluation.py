"""Classification metrics and the plot of the training curves."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from explorer.analysis.reporting import to_jsonable
from explorer.core.files import write_atomically
from explorer.stats import metrics


def compute_metrics(
    labels: np.ndarray, predicted: np.ndarray, classes: list[str]
) -> dict[str, Any]:
    """Compute the confusion matrix (rows are truth) and its scores; None means undefined."""
    matrix = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(matrix, (labels, predicted), 1)
    class_metrics = {
        "precision": metrics.compute_precision,
        "recall": metrics.compute_recall,
        "f1": metrics.compute_dice,
    }
    return {
        "classes": classes,
        "accuracy": float(metrics.compute_accuracy(matrix)),
        "mean_f1": float(metrics.compute_mean_dice(matrix)),
        **{
            name: to_jsonable(compute_score(matrix))
            for name, compute_score in class_metrics.items()
        },
        "support": metrics.count_support(matrix).tolist(),
        "matrix_axes": ["truth", "pred"],
        "matrix": matrix.tolist(),
    }


def plot_training_curves(history: list[dict[str, float]], best_epoch: float, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    epochs = [row["epoch"] for row in history]
    accuracy_axes, loss_axes = figure.subplots(1, 2)
    for axes, key, label in (
        (accuracy_axes, "accuracy", "Accuracy"),
        (loss_axes, "loss", "Cross-entropy"),
    ):
        for prefix, name, colour in (
            ("", "Training", "#0072b2"),
            ("val_", "Validation", "#d55e00"),
        ):
            values = [row[prefix + key] for row in history]
            axes.plot(epochs, values, ".-", markersize=3, color=colour, label=name)
        axes.axvline(best_epoch, color="0.4", linestyle=":", label=f"Kept: epoch {best_epoch}")
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
    accuracy_axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        *loss_axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)
