"""The error for a missing extra gives a command that installs it."""

import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from explorer.core.errors import InputError, import_optional_dependency


@pytest.mark.parametrize("extra", ["geo", "baselines", "cluster"])
def test_command_lists_the_requirements_of_the_extra(extra):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    expected = project["optional-dependencies"][extra]
    with pytest.raises(InputError, match=f"the '{extra}' extra") as error:
        import_optional_dependency("module_that_is_not_installed", extra)
    command = shlex.split(str(error.value).partition("with: ")[2])
    assert sorted(command[-len(expected) :]) == sorted(expected)
    assert command[: -len(expected)] in (
        [sys.executable, "-m", "pip", "install"],
        ["uv", "pip", "install", "--python", sys.executable],
    )
