"""Atomic writes: Windows' rename rules, finished results, concurrency and killed writers."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from explorer.core.errors import InputError
from explorer.core.files import write_atomically


def test_empty_directory_is_replaced_under_windows_rename_rules(tmp_path, monkeypatch):
    replace = os.replace

    def replace_like_windows(source, destination):
        if Path(destination).is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_like_windows)
    (tmp_path / "run").mkdir()
    with write_atomically(tmp_path / "run") as temporary:
        temporary.mkdir()
        (temporary / "model.json").write_text("trained")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert (tmp_path / "run" / "model.json").read_text() == "trained"


def test_finished_result_is_kept_when_the_target_is_occupied(tmp_path):
    target = tmp_path / "run"
    with (
        pytest.raises(InputError) as error,
        write_atomically(target, keep_finished=True) as temporary,
    ):
        temporary.mkdir()
        (temporary / "model.json").write_text("trained")
        target.mkdir()
        (target / "notes.txt").write_text("written during training")
    result_path = Path(re.search(r"The finished result is in (.*)\.$", str(error.value))[1])
    assert result_path.name.startswith("run-")
    assert (result_path / "model.json").read_text() == "trained"
    assert (target / "notes.txt").read_text() == "written during training"


def test_unfinished_result_is_deleted(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "run", True) as temporary:
        temporary.mkdir()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


EXIT_DURING_WRITE = """
import os, sys
from explorer.core.files import write_atomically
with write_atomically(sys.argv[1]) as temporary:
    temporary.mkdir()
    (temporary / "stale.txt").write_text("incomplete")
    os._exit(9)
"""


def test_next_write_deletes_the_files_of_a_killed_writer(tmp_path):
    target = tmp_path / "exports" / "run"
    command = [sys.executable, "-c", EXIT_DURING_WRITE, target]
    assert subprocess.run(command, check=False).returncode == 9
    assert len(list(tmp_path.rglob("stale.txt"))) == 1
    with write_atomically(target) as temporary:
        temporary.mkdir()
        (temporary / "new.txt").write_text("complete")
    assert sorted(target.parent.rglob("*")) == [target, target / "new.txt"]


def test_concurrent_writers_use_separate_temporary_files(tmp_path):
    target = tmp_path / "result.txt"
    with write_atomically(target) as first:
        first.write_text("first")
        with write_atomically(target) as second:
            second.write_text("second")
        assert target.read_text() == "second"
    assert target.read_text() == "first"
    assert list(tmp_path.iterdir()) == [target]
