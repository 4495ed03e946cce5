"""The public API is typed and documented, and the docstrings' examples run."""

import doctest
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "explorer").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_module(module_name))
    assert (result.failed, result.attempted > 0) == (0, True)


def test_reference_matches_docstrings():
    generator = runpy.run_path(ROOT / "docs" / "generate_reference.py")
    committed = generator["OUTPUT_PATH"].read_text(encoding="utf-8")
    assert committed == generator["generate_reference"](), "run docs/generate_reference.py"


def test_import_loads_no_numerical_library():
    script = "import explorer, sys; print(sorted({'numpy', 'panel'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
