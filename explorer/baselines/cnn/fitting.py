"""The training loop, with a checkpoint after every epoch."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from explorer.baselines.cnn.batches import AugmentedBatches
from explorer.baselines.cnn.network import build_network, compile_network
from explorer.baselines.cnn.patches import Patches
from explorer.baselines.cnn.settings import Settings
from explorer.core.errors import InputError
from explorer.core.files import write_atomically


@dataclass
class TrainingState:
    """One record per completed epoch, and the weights with the best validation accuracy."""

    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)

    @property
    def best_record(self) -> dict[str, float]:
        return max(self.history, key=lambda record: (record["val_accuracy"], -record["val_loss"]))


def fit_network(
    patches: Patches,
    splits: np.ndarray,
    settings: Settings,
    precision: str,
    checkpoint_path: Path,
    log: Callable[[str], object],
) -> TrainingState:
    """Train on the training split, resuming from `checkpoint_path` if it exists."""
    training_indices = np.flatnonzero(splits == "train")
    validation_mask = splits == "validation"
    validation_data = patches.pixels[validation_mask], patches.labels[validation_mask]
    settings = replace(
        settings, norm_momentum=settings.compute_norm_momentum(len(training_indices))
    )
    network = build_network(settings, len(patches.classes), precision)
    compile_network(network, settings, settings.count_steps_per_epoch(len(training_indices)))
    state = (
        _restore_checkpoint(checkpoint_path, network)
        if checkpoint_path.exists()
        else TrainingState()
    )
    if state.history:
        log(f"Resuming after epoch {len(state.history)}.")
    for epoch in range(len(state.history) + 1, settings.epochs + 1):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        batches = AugmentedBatches(
            patches.pixels,
            patches.labels,
            training_indices,
            settings.batch_size,
            (settings.seed, epoch),
        )
        logs = network.fit(
            batches,
            validation_data=validation_data,
            validation_batch_size=settings.batch_size,
            shuffle=False,
            verbose=0,
        ).history
        record = {"epoch": epoch} | {name: float(values[0]) for name, values in logs.items()}
        record["seconds"] = time.perf_counter() - wall_start
        record["cpu_seconds"] = time.process_time() - cpu_start
        state.history.append(record)
        if state.best_record is record:
            state.best_weights = network.get_weights()
        _save_checkpoint(checkpoint_path, network, state)
        log(
            f"Epoch {epoch}/{settings.epochs}: accuracy {record['accuracy']:.2%} on training, "
            f"{record['val_accuracy']:.2%} on validation ({record['seconds']:.0f} s)"
        )
    return state


def _get_variables(network: Any) -> list[Any]:
    """Return the weights, the random state of dropout, and Adam's moments and step count."""
    return [
        *network.trainable_variables,
        *network.non_trainable_variables,
        *network.optimizer.variables,
    ]


def _save_checkpoint(path: Path, network: Any, state: TrainingState) -> None:
    # Unlike Keras's BackupAndRestore, one file keeps weights, best weights and history consistent.
    arrays = {
        f"now_{index}": variable.numpy() for index, variable in enumerate(_get_variables(network))
    }
    arrays |= {f"best_{index}": weights for index, weights in enumerate(state.best_weights)}
    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, history=json.dumps(state.history), **arrays)


def _restore_checkpoint(path: Path, network: Any) -> TrainingState:
    try:
        with np.load(path) as checkpoint:
            for index, variable in enumerate(_get_variables(network)):
                variable.assign(checkpoint[f"now_{index}"])
            best_weights = [checkpoint[f"best_{index}"] for index in range(len(network.weights))]
            return TrainingState(json.loads(checkpoint["history"].item()), best_weights)
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"{path}: is damaged. Delete it to train from the start.") from error
