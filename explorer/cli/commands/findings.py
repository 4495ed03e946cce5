"""`lcexplore findings`"""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.inputs import JsonOption, ModelOption, WhereOption, add_input_options
from explorer.cli.reports import print_report
from explorer.core.errors import InputError

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("findings")(add_input_options(run_findings))


def run_findings(
    data: Dataset,
    model: ModelOption = None,
    where: WhereOption = "",
    target: Annotated[
        str, typer.Option(metavar="NAME", help="recall, precision, or regression from --baseline.")
    ] = "recall",
    baseline: Annotated[
        str | None, typer.Option(metavar="M", help="The reference model of --target regression.")
    ] = None,
    clouds: Annotated[
        bool, typer.Option("--clouds", help="Search the cloud summaries only, class by class.")
    ] = False,
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE", help="Search this feature too, such as ndvi_apr."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Print the conditions that are associated with a class's errors, with intervals."""
    from explorer.analysis.search.report import CloudSearchReport, FindingsReport

    if clouds and (target != "recall" or baseline):
        raise InputError("--clouds searches recall only, so it takes no --target or --baseline.")
    search, report_type = (
        (data.cloud_search, CloudSearchReport)
        if clouds
        else (partial(data.findings, target=target, baseline=baseline), FindingsReport)
    )
    # If the baseline is the only model, the search reports that.
    names = [model] if model else [name for name in data.models if name != baseline] or data.models
    reports = {name: report_type(search(name, where, also=also or ()), name) for name in names}
    print_report(data, where, json, {"models": reports})
