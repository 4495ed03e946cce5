"""`lcexplore edges`"""

from typing import TYPE_CHECKING

import typer

from explorer.cli.inputs import JsonOption, ModelOption, WhereOption, add_input_options
from explorer.cli.reports import print_report

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("edges")(add_input_options(run_edges))


def run_edges(
    data: Dataset, model: ModelOption = None, where: WhereOption = "", json: JsonOption = False
) -> None:
    """Print errors at edges and in interiors, missed objects, and any shift."""
    reports = {name: data.edges(name, where) for name in ([model] if model else data.models)}
    print_report(data, where, json, {"models": reports})
