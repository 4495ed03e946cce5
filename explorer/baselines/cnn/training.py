"""Train and evaluate the CNN on a directory of images."""

import json
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from explorer.baselines.cnn import run as files
from explorer.baselines.cnn.classifier import Classifier
from explorer.baselines.cnn.patches import SPLITS, Patches, load_patches, log_to_stderr, split
from explorer.baselines.cnn.run import Run, RunRecord
from explorer.baselines.cnn.settings import Settings
from explorer.core.errors import InputError


def train(
    images: str | Path,
    out: str | Path,
    settings: Settings | None = None,
    log: Callable[[str], object] = log_to_stderr,
) -> Run:
    """Train a CNN to classify images, and evaluate it on a held-out test split.

    Repeating the call resumes an interrupted run after its last completed epoch, and returns a
    finished run unchanged. Requires the `cnn` extra.

    Parameters
    ----------
    images : str or pathlib.Path
        A directory with one subdirectory of images per class; see `load_patches`.
    out : str or pathlib.Path
        The output directory: new, empty, or a run with the same images and settings. It must be
        outside `images`.
    settings : Settings, optional
        The hyperparameters. By default, `Settings()`.
    log : callable, optional
        Called with each progress message. By default, messages are printed to standard error.

    Returns
    -------
    Run
        The metrics, history and record in `out`. Pass `out` to `load` to get the classifier.

    Raises
    ------
    InputError
        If `images` has an invalid layout, or `out` contains other files, contains a different
        run, or is locked by another process.

    Examples
    --------
    On EuroSAT this takes about half an hour on two cores::

        from explorer.baselines import cnn

        run = cnn.train("EuroSAT_RGB", "eurosat-run", cnn.Settings(seed=0))
        print(run.scores())
    """
    settings = settings or Settings()
    run = Run(Path(out))
    if run.directory.resolve().is_relative_to(Path(images).resolve()):
        raise InputError(f"{out}: is inside the image directory. Choose a path outside it.")
    record_path = run.directory / files.RECORD_FILE
    white = run.read_document(files.RECORD_FILE, RunRecord).white if record_path.exists() else None
    patches = load_patches(images, settings.image_size, log, white)
    splits = split(patches.labels, settings.seed)

    from explorer.baselines.cnn.backend import resolve_precision

    with run.lock_directory():
        if record_path.exists():
            _check_resumable(run, patches, settings)
        if run.is_finished:
            log(f"{run.directory} is already finished; its test split is not evaluated again.")
            return run
        precision = resolve_precision(settings.precision)
        run.write_json(files.RECORD_FILE, _build_record(patches, splits, settings, precision))
        names = np.array(patches.classes)[patches.labels]
        run.write_table(files.SPLIT_FILE, {"path": patches.paths, "label": names, "split": splits})
        _fit_and_evaluate(run, patches, splits, settings, precision, log)
        (run.directory / files.CHECKPOINT_FILE).unlink()
    return run


def _build_record(
    patches: Patches, splits: np.ndarray, settings: Settings, precision: str
) -> dict[str, Any]:
    return {
        "settings": asdict(settings),
        "recipe": {
            "optimizer": "Adam with decoupled weight decay",
            "loss": "cross-entropy",
            "schedule": "linear warm-up, then cosine decay to 0",
            "augmentation": "the 8 flips and quarter turns, in training only",
            "scaling": "1/255",
            "resizing": "bilinear, antialiased",
            "norm_momentum": settings.compute_norm_momentum(int((splits == "train").sum())),
            "precision": precision,
            "keras": version("keras"),
        },
        "classes": patches.classes,
        "white": patches.white,
        "images": str(patches.root),
        "fingerprint": patches.compute_fingerprint(),
        "split": {name: int((splits == name).sum()) for name in SPLITS},
        "left_out": patches.skipped,
    }


def _check_resumable(run: Run, patches: Patches, settings: Settings) -> None:
    """Raise InputError unless `run` was started with the same settings and images."""
    record = run.read_document(files.RECORD_FILE, RunRecord)
    # The JSON round trip converts tuples to lists, as in the record.
    requested = json.loads(json.dumps(asdict(settings)))
    differences = [
        f"{name} = {record.settings.get(name)}"
        for name, value in requested.items()
        if record.settings.get(name) != value
    ]
    if differences:
        raise InputError(
            f"{run.directory}: contains a run with {', '.join(differences)}. "
            "Repeat its settings to resume it, or choose another directory."
        )
    if record.fingerprint != patches.compute_fingerprint():
        raise InputError(
            f"{run.directory}: contains a run on other images. Choose another directory."
        )


def _fit_and_evaluate(
    run: Run,
    patches: Patches,
    splits: np.ndarray,
    settings: Settings,
    precision: str,
    log: Callable[[str], object],
) -> None:
    from explorer.baselines.cnn.evaluation import compute_metrics, plot_training_curves
    from explorer.baselines.cnn.fitting import fit_network
    from explorer.baselines.cnn.network import (
        build_embedding_model,
        build_inference_model,
        build_network,
    )

    state = fit_network(
        patches, splits, settings, precision, run.directory / files.CHECKPOINT_FILE, log
    )
    run.write_table(files.HISTORY_FILE, state.history)
    plot_training_curves(
        state.history, state.best_record["epoch"], run.directory / files.CURVES_FILE
    )

    # Saved and scored in float32, so that the model needs no emulation on any CPU.
    network = build_network(settings, len(patches.classes))
    network.set_weights(state.best_weights)
    classifier = Classifier(
        build_inference_model(network, settings),
        patches.classes,
        settings.image_size,
        patches.white,
    )
    classifier.save(run.directory / files.MODEL_FILE)

    metrics: dict[str, Any] = {"best_epoch": state.best_record["epoch"]}
    indices, probabilities = {}, {}
    for name in ("validation", "test"):
        indices[name] = np.flatnonzero(splits == name)
        probabilities[name] = classifier.predict_proba(patches.pixels[indices[name]])
        metrics[name] = compute_metrics(
            patches.labels[indices[name]], probabilities[name].argmax(axis=1), patches.classes
        )
    class_names = np.array(patches.classes)
    paths = [str(patches.root / patches.paths[index]) for index in indices["test"]]
    vectors = build_embedding_model(network).predict(patches.pixels[indices["test"]], verbose=0)
    run.write_embeddings(paths, vectors)
    table = {
        "path": paths,
        "label": class_names[patches.labels[indices["test"]]],
        "pred": class_names[probabilities["test"].argmax(axis=1)],
    }
    for name, column in zip(patches.classes, probabilities["test"].T, strict=True):
        table[f"prob_{name}"] = column
    run.write_table(files.PREDICTIONS_FILE, table)
    run.write_json(files.METRICS_FILE, metrics)
