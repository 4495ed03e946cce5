"""`lcexplore demo`"""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.terminal import print_stdout
from explorer.core.formatting import format_count


def register_commands(app: typer.Typer) -> None:
    app.command("demo")(run_demo)


def run_demo(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    tiles: Annotated[int | None, typer.Option(metavar="N", help="The number of tiles.")] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The landscape's random seed.")] = 0,
) -> None:
    """Write a synthetic dataset: two models with known error patterns."""
    from explorer.demo import DEFAULT_TILE_COUNT, write_demo

    tiles = DEFAULT_TILE_COUNT if tiles is None else tiles
    write_demo(directory, tiles, seed)
    print_stdout(
        f"Wrote {format_count(tiles, 'synthetic tile')} for each of two models to {directory}"
    )
