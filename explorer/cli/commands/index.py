"""`lcexplore index` and `lcexplore cache`"""

from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.inputs import ModelOption, add_input_options
from explorer.cli.terminal import print_notes, print_stdout
from explorer.core.formatting import format_count

if TYPE_CHECKING:
    from explorer.dataset import Dataset


def register_commands(app: typer.Typer) -> None:
    app.command("index")(add_input_options(run_index))
    app.command("cache")(run_cache)


def run_index(
    data: Dataset,
    model: ModelOption = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Index this feature, not the defaults; repeatable."),
    ] = None,
) -> None:
    """Build the cache now, so that the app never waits for it."""
    data.index(feature or None, model)
    print_notes(data.notes)
    for engine in map(data.model, [model] if model else data.models):
        size = format_count(int(engine.label_counts.evaluated.sum()), engine.schema.unit)
        tile_count = format_count(len(engine.tiles), "tile")
        print_stdout(f"{engine.name}: indexed {size} in {tile_count}")


def run_cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cache.")] = False,
) -> None:
    """Show the cache's path and size, or clear it."""
    from explorer.index import cache

    if clear:
        cache.clear_cache()
    print_stdout(
        f"{cache.get_cache_root()}: {cache.get_cache_size() / 1e9:.2f} "
        f"GB of {cache.get_size_limit() / 1e9:g} GB"
    )
