"""`run.py` with a mock of uv: an old environment is replaced, and a missing Python is explained."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the mocks are shell scripts")


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    for name in ("run.py", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    write_script(tmp_path / ".venv/bin/python", "echo Python 3.11.7")
    return tmp_path


def run_serve(checkout):
    command = [sys.executable, checkout / "run.py", "serve"]
    return subprocess.run(command, capture_output=True, text=True)


def test_missing_interpreter_is_one_line_and_keeps_the_environment(checkout):
    write_script(checkout / ".uv/bin/uv", "echo 'a long error' >&2; exit 2")
    result = run_serve(checkout)
    [line] = result.stderr.splitlines()
    assert (result.returncode, line.startswith("Python 3.14 is neither installed")) == (1, True)
    assert (checkout / ".venv/bin/python").exists()


def test_old_environment_is_replaced_and_installed_once(checkout):
    write_script(checkout / ".uv/bin/uv", 'echo "$2 $3" >> uv.log')
    assert [run_serve(checkout).returncode for _ in range(2)] == [0, 0]
    calls = (checkout / "uv.log").read_text().splitlines()
    assert calls == ["python find", "venv --clear", "pip install"]
