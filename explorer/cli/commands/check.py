"""`lcexplore check`"""

from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.inputs import JsonOption, WhereOption, add_input_options
from explorer.cli.reports import print_report
from explorer.cli.terminal import print_stderr

if TYPE_CHECKING:
    from explorer.dataset import Dataset

_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 2}


def register_commands(app: typer.Typer) -> None:
    app.command("check")(add_input_options(run_check))


def run_check(
    data: Dataset,
    model: Annotated[str, typer.Option(metavar="M", help="The model to check.")],
    baseline: Annotated[str, typer.Option(metavar="M", help="The reference model.")],
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="dice, iou, recall or precision.")
    ] = "dice",
    class_names: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="Check only this class. Repeatable."),
    ] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="X", help="The largest accepted drop in the score.")
    ] = 0.01,
    where: WhereOption = "",
    json: JsonOption = False,
) -> None:
    """Test a model against a baseline. Exit 1 on a regression, or 2 with too little data."""
    check = data.check_regression(
        model,
        where,
        baseline=baseline,
        metric=metric,
        tolerance=tolerance,
        classes=class_names or None,
    )
    print_report(data, where, json, check)
    if check.status == "inconclusive":
        print_stderr(f"Error: too little data to test {model} against {baseline}.")
    raise typer.Exit(_EXIT_CODES[check.status])
