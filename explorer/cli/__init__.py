"""The `lcexplore` command.

Each module in `commands` with a `register_commands(app)` adds its subcommands.
"""

import atexit
import gc
import os
import sys
from types import ModuleType
from typing import Annotated

import typer

from explorer.cli.options import TextGroup
from explorer.cli.terminal import configure_stdout, print_stderr, show_progress
from explorer.core.discovery import discover_modules
from explorer.core.errors import InputError
from explorer.core.version import __version__


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """See where and why a land-cover model is wrong."""


def _find_command_modules(name: str | None) -> list[ModuleType]:
    modules = discover_modules("explorer.cli.commands", name)
    return [module for module in modules if hasattr(module, "register_commands")]


def build_app(command: str | None = None) -> typer.Typer:
    """Build the app. If a module is named `command`, load only that one, to start faster."""
    app = typer.Typer(
        cls=TextGroup,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_handle_global_options)
    for module in _find_command_modules(command) or _find_command_modules(None):
        module.register_commands(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command line `arguments`. Without them, use `sys.argv` and tune the process."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Skip the garbage collection at interpreter exit. This lowers the CPU time of a cached
        # `lcexplore metrics` from 0.38 to 0.32 s on 8 tiles, and from 0.48 to 0.41 s on a
        # 4,000-row table (medians of 9 runs).
        atexit.register(gc.freeze)
        if arguments[:1] == ["metrics"]:  # its imports create many objects and little garbage
            gc.set_threshold(100_000)
        # Let NumPy reuse the memory that Arrow frees. This lowers the peak RSS of `lcexplore
        # metrics` on a CSV file of a million rows from 614 to 553 MiB.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    configure_stdout()
    try:
        with show_progress():
            build_app(*arguments[:1])(arguments, prog_name="lcexplore")
    except InputError as error:
        print_stderr(f"Error: {error}")
        sys.exit(2)
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
