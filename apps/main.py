"""`panel serve apps/` serves the model directories in `data/`, or in PATH with `--args PATH`."""

import sys
from pathlib import Path

from explorer.cli.commands.serve import parse_server_options
from explorer.ui.server.session import APP_TITLE, get_session_factory

factory = get_session_factory(
    tuple(sys.argv[1:]), parse_server_options, Path(__file__).parents[1] / "data"
)
factory.create_page().servable(title=APP_TITLE)
