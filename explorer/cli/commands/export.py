"""`lcexplore export`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.inputs import ModelOption, WhereOption, add_input_options
from explorer.cli.terminal import print_notes, print_stderr, print_stdout
from explorer.core.errors import InputError, format_unknown_name

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("export")(add_input_options(run_export))


def run_export(
    data: Dataset,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="A new directory.")],
    model: ModelOption = None,
    where: WhereOption = "",
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A column of pixels.parquet; replaces the defaults."),
    ] = None,
    pixels: Annotated[bool, typer.Option(help="Write pixels.parquet.")] = True,
    masks: Annotated[bool, typer.Option(help="Write the masks and polygons.")] = True,
    gis: Annotated[bool, typer.Option(help="Write agreement.tif and zones.gpkg.")] = True,
    review: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The review list, if not the default.")
    ] = None,
    named: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add this selection from the review list.")
    ] = None,
) -> None:
    """Write the selection's matrix, scores, tiles, pixels, masks and maps, and the review list."""
    from explorer.export import data_files
    from explorer.review.store import get_review_file
    from explorer.state import State

    if review and not review.expanduser().exists():
        raise InputError(f"{review}: no such file.")
    state = State(data, model=model, where=where, review_path=review)
    if named:
        saved_selections = get_review_file(state).read().selections
        if named not in saved_selections:
            raise InputError(format_unknown_name("named selection", named, saved_selections))
        engine = state.get_snapshot().engine
        state.where = state.selection & engine.resolve_selection(saved_selections[named].where)
    data_files.export_data_files(
        state, out, features=feature or None, pixels=pixels, masks=masks, gis=gis
    )
    undefined_note = data.confusion(state.model, state.get_snapshot().where).undefined
    print_notes([*data.notes, undefined_note] if undefined_note else data.notes)
    if not model and len(data.models) > 1:
        print_stderr(f"Exported {state.model}. Choose another model with --model.")
    print_stdout(str(out))
