"""`lcexplore train cnn`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.cli.inputs import JsonOption
from explorer.cli.options import create_option
from explorer.cli.terminal import print_json, print_stderr, print_stdout, print_table
from explorer.core.formatting import format_count, format_percent, format_score

if TYPE_CHECKING:
    from explorer.baselines.cnn import Run


def run_train_cnn(
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="One subdirectory per class.")],
    out: Annotated[Path, create_option("DIR", "A new directory, or a run to resume.")],
    epochs: Annotated[int | None, create_option("N", "Default 80.")] = None,
    batch_size: Annotated[int | None, create_option("N", "Default 64.")] = None,
    learning_rate: Annotated[float | None, create_option("X", "The peak. Default 0.003.")] = None,
    image_size: Annotated[int | None, create_option("PX", "Resize to this. Default 64.")] = None,
    precision: Annotated[str | None, create_option("P", "auto, float32 or mixed_bfloat16.")] = None,
    seed: Annotated[
        int | None, create_option("S", "For the split and training. Default 0.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """A compact CNN that assigns one class to each image."""
    from explorer.baselines import cnn

    options: dict[str, Any] = {
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "image_size": image_size,
        "precision": precision,
        "seed": seed,
    }
    settings = cnn.Settings(**{name: value for name, value in options.items() if value is not None})
    try:
        run = cnn.train(images, out, settings, print_stderr)
    except KeyboardInterrupt:
        print_stderr("Interrupted. Run the same command to resume after the last finished epoch.")
        raise
    if json:
        print_json(run.metrics)
    else:
        _print_scores(run)


def _print_scores(run: Run) -> None:
    metrics, scores = run.metrics, run.scores()
    rows = [
        [name, *map(format_score, values), f"{support:,}"]
        for name, *values, support in scores.itertuples()
    ]
    print_table(["class", "precision", "recall", "F1", "images"], rows)
    print_stdout(
        f"\nTest accuracy {format_percent(metrics['test']['accuracy'], 2)} on "
        f"{format_count(int(scores.support.sum()), 'image')}, with the weights of epoch "
        f"{metrics['best_epoch']} (validation "
        f"{format_percent(metrics['validation']['accuracy'], 2)})."
    )
    print_stdout(f"Saved in {run.directory}. Open it with `lcexplore serve`.")
