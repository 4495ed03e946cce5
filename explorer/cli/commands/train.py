"""`lcexplore train`"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.cli.commands.train_cnn import run_train_cnn
from explorer.cli.inputs import JsonOption, add_input_options
from explorer.cli.options import create_option
from explorer.cli.terminal import print_json, print_notes, print_stdout, print_table
from explorer.core.formatting import format_score

if TYPE_CHECKING:
    from explorer.baselines.random_forest.results import TrainingResult
    from explorer.dataset import Dataset

_METHOD_SUMMARIES = {
    "forest": "A per-pixel random forest over bands and dates.",
    "obia": "A random forest over SNIC objects.",
    "autocontext": "Random forests that also see the classes in each pixel's SLIC segment.",
}


def register_commands(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Train a baseline to compare your models with.")
    for method, summary in _METHOD_SUMMARIES.items():
        group.command(method, help=summary)(add_input_options(_create_command(method)))
    group.command("cnn")(run_train_cnn)
    app.add_typer(group, name="train")


def _create_command(method: str) -> Callable[..., None]:
    has_segments, has_iterations = method != "forest", method == "autocontext"

    def run_train(
        data: Dataset,
        out: Annotated[Path, create_option("DIR", "The new model directory.")],
        model: Annotated[
            str | None, create_option("M", "Whose labels and imagery to read.")
        ] = None,
        split: Annotated[
            str | None, create_option("UNIT", "Hold out tiles, groups or blocks.")
        ] = None,
        folds: Annotated[
            int | None, create_option("N", "Default 5, or fewer with fewer tiles.")
        ] = None,
        block_size: Annotated[int | None, create_option("PX", "Hold out square blocks.")] = None,
        buffer: Annotated[int | None, create_option("PX", "Default: a quarter of a block.")] = None,
        iterations: Annotated[int | None, create_option("N", "Default 3.", has_iterations)] = None,
        segment_size: Annotated[
            int | None, create_option("PX", "A segment's width.", has_segments)
        ] = None,
        compactness: Annotated[
            float | None, create_option("X", "Higher is squarer.", has_segments)
        ] = None,
        trees: Annotated[int | None, create_option("N", "Default 50.")] = None,
        samples: Annotated[
            int | None, create_option("N", "Training pixels. Default 20,000.")
        ] = None,
        seed: Annotated[int | None, create_option("S", "Default 0.")] = None,
        json: JsonOption = False,
    ) -> None:
        from explorer.baselines.random_forest.training import train
        from explorer.io.backends.files import NO_PREDICTIONS_NOTE

        options: dict[str, Any] = {
            "split": split,
            "folds": folds,
            "block_size": block_size,
            "buffer": buffer,
            "iterations": iterations,
            "segment_size": segment_size,
            "compactness": compactness,
            "trees": trees,
            "samples": samples,
            "seed": seed,
        }
        options = {name: value for name, value in options.items() if value is not None}
        result = train(method, data, out, model=model, **options)
        print_notes([note for note in (*data.notes, *result.notes) if note != NO_PREDICTIONS_NOTE])
        if json:
            print_json(result.to_json())
        else:
            _print_result(result)

    return run_train


def _print_result(result: TrainingResult) -> None:
    from explorer.stats.metrics import compute_accuracy, compute_mean_dice

    matrices = result.spatial_matrices, result.random_matrices
    columns = [*map(compute_accuracy, matrices), *map(compute_mean_dice, matrices)]
    rows = []
    for iteration, values in enumerate(zip(*columns, strict=True)):
        suffix = f", iteration {iteration}" if len(result.spatial_matrices) > 1 else ""
        rows.append([result.method + suffix, *map(format_score, values)])
    print_table(["", "accuracy: spatial", "random", "mean Dice: spatial", "random"], rows)
    print_stdout("\n".join(["", *result.summary_lines, f"Saved in {result.directory}."]))
