"""`lcexplore accuracy`"""

from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.inputs import JsonOption, ModelOption, WhereOption, add_input_options
from explorer.cli.reports import print_report

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("accuracy")(add_input_options(run_accuracy))


def run_accuracy(
    data: Dataset,
    model: ModelOption = None,
    where: WhereOption = "",
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Flag predictions below this confidence for review."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Print producer's, user's and overall accuracy, kappa, AUC and calibration."""
    from explorer.analysis.accuracy.calibration import DEFAULT_REVIEW_THRESHOLD
    from explorer.analysis.accuracy.report import build_accuracy_report

    review_threshold = DEFAULT_REVIEW_THRESHOLD if threshold is None else threshold
    names = [model] if model else data.models
    reports = {
        name: build_accuracy_report(data.model(name), where, review_threshold) for name in names
    }
    print_report(data, where, json, {"models": reports})
