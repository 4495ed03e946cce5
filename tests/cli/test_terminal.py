"""Output in a terminal whose encoding lacks some characters."""

import json
import os
import subprocess
import sys

import pytest

CYRILLIC_NAME = "\u041b\u0435\u0441"
ESCAPED_NAME = r"\u041b\u0435\u0441"


def run_with_encoding(encoding, *arguments):
    process = subprocess.run(
        [sys.executable, "-m", "explorer", *arguments],
        capture_output=True,
        encoding=encoding,
        env=os.environ | {"PYTHONIOENCODING": encoding},
    )
    assert "Traceback" not in process.stderr
    return process


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(f"label,pred\n{CYRILLIC_NAME},{CYRILLIC_NAME}\nCôte,Côte\n", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("encoding", "expected_names"),
    [
        ("ascii", [r"C\xf4te", ESCAPED_NAME]),
        ("cp1252", ["Côte", ESCAPED_NAME]),
        ("utf-8", ["Côte", CYRILLIC_NAME]),
    ],
)
def test_unencodable_characters_are_escaped_and_aligned(table_path, encoding, expected_names):
    process = run_with_encoding(encoding, "metrics", table_path)
    assert process.returncode == 0
    matrix_lines = process.stdout.split("\n\n")[1].splitlines()
    assert [line.split()[0] for line in matrix_lines[2:]] == expected_names
    assert len(set(map(len, matrix_lines))) == 1


def test_unencodable_characters_outside_tables_are_escaped(table_path):
    where = f"truth == '{CYRILLIC_NAME}'"
    process = run_with_encoding("ascii", "accuracy", table_path, "--where", where)
    assert process.returncode == 0
    assert f"Where truth == '{ESCAPED_NAME}'." in process.stdout


def test_json_preserves_unencodable_names(table_path):
    process = run_with_encoding("ascii", "metrics", table_path, "--json")
    [model] = json.loads(process.stdout)["models"].values()
    assert model["names"] == ["Côte", CYRILLIC_NAME]


def test_error_message_escapes_unencodable_characters(table_path):
    process = run_with_encoding("ascii", "metrics", table_path, "--model", CYRILLIC_NAME)
    assert process.returncode == 2
    assert ESCAPED_NAME in process.stderr
