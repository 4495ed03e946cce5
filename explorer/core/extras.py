"""The shell command that installs one of the optional extras."""

import os
import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec

from packaging.requirements import Requirement


def format_install_command(extra: str) -> str:
    """Return a command that installs the requirements of `extra` into this environment.

    It lists the requirements themselves, because this project is not on PyPI.
    """
    requirements = []
    for requirement in map(Requirement, requires("landcover-error-explorer") or ()):
        if requirement.marker and requirement.marker.evaluate({"extra": extra}):
            requirement.marker = None
            requirements.append(f'"{requirement}"')
    python = f'"{sys.executable}"' if os.name == "nt" else shlex.quote(sys.executable)
    # Environments that uv creates have no pip by default.
    has_pip = find_spec("pip") is not None
    installer = f"{python} -m pip install" if has_pip else f"uv pip install --python {python}"
    return " ".join([installer, *requirements])
