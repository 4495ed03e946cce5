"""The training curves that lie beside a model's predictions, in `history.csv`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from explorer.core.errors import InputError
from explorer.core.formatting import format_percent
from explorer.io.formats.table import read_columns
from explorer.plotting.diagnostics import plot_training_curves
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.reports import RunFileView
from explorer.views.content import Content, Plot, Span, TextBlock

_COLUMNS = ("epoch", "accuracy", "loss", "val_accuracy", "val_loss")


@dataclass(frozen=True)
class History:
    epochs: np.ndarray
    accuracy: np.ndarray
    """(2, epochs): training, then validation."""
    loss: np.ndarray

    @property
    def best_index(self) -> int:
        """The index of the highest validation accuracy; the lower loss breaks a tie."""
        return int(np.lexsort((self.loss[1], -self.accuracy[1]))[0])


class TrainingCurves(RunFileView):
    slug = "training"
    title = "Training curves"
    hint = "Hover for an epoch's values; the selection does not apply"
    positions = (GridPosition("Model", 0, 0, height=340),)
    file_name = "history.csv"
    follows_selection = False

    def compute(self, snapshot: StateSnapshot) -> History:
        return read_history(self.get_file_path(snapshot))

    def draw(self, result: History) -> Content:
        min_accuracy = np.floor(10 * np.nanmin(result.accuracy, initial=0.9)) / 10
        max_loss = 1.05 * np.nanmax(result.loss, initial=0.01)
        epochs, best_epoch = result.epochs, result.epochs[result.best_index]
        accuracy = plot_training_curves(
            epochs, result.accuracy, best_epoch, "Accuracy", (min_accuracy, 1.002), "percent"
        )
        loss = plot_training_curves(epochs, result.loss, best_epoch, "Cross-entropy", (0, max_loss))
        plots = [Plot("accuracy", accuracy), Plot("loss", loss)]
        training, validation = (
            format_percent(value, 1) for value in result.accuracy[:, result.best_index]
        )
        summary = (
            f"Epoch {best_epoch:g} was best on validation: {validation}, against "
            f"{training} on training. "
        )
        note = "Training scores are taken during each epoch, with dropout and augmentation on."
        return [plots, TextBlock([[summary, Span(note, "muted")]])]


def read_history(path: Path) -> History:
    columns = read_columns(str(path), _COLUMNS)
    # Keras's CSVLogger writes NA for an epoch without validation.
    cells = [[None if cell == "NA" else cell for cell in columns[name]] for name in _COLUMNS]
    try:
        values = np.array(cells, float)
    except ValueError as error:
        raise InputError(f"{path}: holds a value that is not a number ({error}).") from error
    values[np.isinf(values)] = np.nan
    if not values.size or np.isnan(values[0]).any():
        raise InputError(f"{path}: needs one row for each epoch, with its number.")
    values = values[:, np.argsort(values[0])]
    return History(values[0], values[[1, 3]], values[[2, 4]])
