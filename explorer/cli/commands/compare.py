"""`lcexplore compare`"""

from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.inputs import JsonOption, WhereOption, add_input_options
from explorer.cli.reports import print_report
from explorer.core.errors import InputError

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("compare")(add_input_options(run_compare))


def run_compare(
    data: Dataset,
    model: Annotated[
        str | None, typer.Option(metavar="M", help="The model to assess. Default: the first.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="M", help="The reference model. Default: all others.")
    ] = None,
    where: WhereOption = "",
    json: JsonOption = False,
) -> None:
    """Rank the models on the same pixels, compare them, and list suspected label errors."""
    from explorer.analysis.improvement.label_errors import find_label_errors
    from explorer.analysis.improvement.leaderboard import build_leaderboard

    if len(data.models) < 2:
        raise InputError(f"There is only one model, {data.models[0]}, so nothing to compare.")
    engine = data.model(model or next(name for name in data.models if name != against))
    reference_models = [against] if against else list(engine.other_engines)
    sections = {
        "leaderboard": build_leaderboard([engine, *engine.other_engines.values()], where),
        "comparisons": [data.compare(engine.name, name, where) for name in reference_models],
        "suspected_label_errors": find_label_errors(engine, where),
    }
    print_report(data, where, json, sections)
