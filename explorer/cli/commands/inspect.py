"""`lcexplore inspect`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.cli.inputs import JsonOption, add_input_options
from explorer.cli.terminal import print_json, print_notes, print_stdout
from explorer.core.errors import InputError
from explorer.core.source import InputDescription

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("inspect")(add_input_options(run_inspect))


def run_inspect(
    data: Dataset,
    json: JsonOption = False,
    toml: Annotated[bool, typer.Option("--toml", help="Print a dataset.toml to edit.")] = False,
) -> None:
    """Show how each input was interpreted, and where each fact came from."""
    if json and toml:
        raise InputError("Give --json or --toml, not both.")
    notes = data.notes  # reads every tile's labels, which verifies the interpretation
    print_notes(notes)
    if toml:
        from explorer.io.writers.toml import format_interpretation

        print_stdout(format_interpretation(data.request, data.sources).rstrip())
    elif json:
        models = {source.model: list(map(_to_json, source.descriptions)) for source in data.sources}
        print_json({"models": models, "notes": notes})
    else:
        for source in data.sources:
            print_stdout(source.model)
            for description in source.descriptions:
                print_stdout(f"  {description.role}: {description.path}")
                for fact in description.facts:
                    print_stdout(f"    {fact.name}: {fact.value} (from {fact.origin_label})")


def _to_json(description: InputDescription) -> dict[str, Any]:
    facts = [{"name": f.name, "value": f.value, "origin": f.origin} for f in description.facts]
    return {"role": description.role, "path": description.path, "facts": facts}
