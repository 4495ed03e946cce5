"""`lcexplore report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.cli.inputs import ModelOption, WhereOption, add_input_options
from explorer.cli.terminal import print_notes, print_stderr, print_stdout
from explorer.core.errors import InputError

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("report")(add_input_options(run_report))


def run_report(
    data: Dataset,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="report.html or report.pdf.")
    ],
    model: ModelOption = None,
    where: WhereOption = "",
    feature: Annotated[
        str | None, typer.Option(metavar="NAME", help="The histogram's feature.")
    ] = None,
    tiles: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="HTML: the maximum number of tiles.")
    ] = None,
    megabytes: Annotated[
        float | None, typer.Option(metavar="MB", help="HTML: the maximum size.  [default: 10]")
    ] = None,
    tab: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="PDF: print this tab; may be repeated.")
    ] = None,
) -> None:
    """Write a live snapshot that needs no Python (.html), or a paginated report (.pdf)."""
    from explorer.export.documents import save_document
    from explorer.state import State

    is_pdf = out.suffix.lower() == ".pdf"
    has_html_options = tiles is not None or megabytes is not None
    if (has_html_options and is_pdf) or (tab and not is_pdf):
        raise InputError("--tiles and --megabytes are for an .html file, and --tab for a .pdf.")
    options: dict[str, Any] = {"tiles": tiles, "megabytes": megabytes, "tabs": tab or None}
    options = {name: value for name, value in options.items() if value is not None}
    state = State(data, model=model, where=where, feature=feature)
    save_document(state, out, **options)
    print_notes(data.notes)
    if not model and len(data.models) > 1:
        print_stderr(f"Reported on {state.model}. Choose another model with --model.")
    print_stdout(str(out))
