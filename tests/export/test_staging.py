import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from explorer.core.errors import InputError
from explorer.export import staging
from explorer.export.staging import stage_output, write_bytes

WRITER_SCRIPT = """
import os, pathlib, shutil, sys
from explorer.export.staging import stage_output
target, step = pathlib.Path(sys.argv[1]), sys.argv[2]
if step == "rename":
    os.replace = lambda *arguments: os._exit(9)
if step == "cleanup":
    shutil.rmtree = lambda *arguments: os._exit(9)
with stage_output(target) as temporary:
    temporary.mkdir()
    (temporary / "result").write_text("new")
    if step == "write":
        os._exit(9)
    if step == "wait":
        print(flush=True)
        sys.stdin.read()
"""


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def kill_export(target, step):
    process = subprocess.run([sys.executable, "-c", WRITER_SCRIPT, target, step], check=False)
    assert process.returncode == 9
    assert len(list(target.parent.glob(".*"))) == 2


@pytest.fixture
def target(tmp_path):
    """The directory of a finished export."""
    (tmp_path / "output").mkdir()
    (tmp_path / "output" / "result").write_text("old")
    return tmp_path / "output"


@pytest.mark.parametrize(
    ("step", "expected"), [("write", "old"), ("rename", "old"), ("cleanup", "new")]
)
def test_next_export_cleans_up_killed_export(target, step, expected):
    kill_export(target, step)
    write_bytes(target.with_name("report.html"), b"report")
    assert list_names(target.parent) == ["output", "report.html"]
    assert (target / "result").read_text() == expected


def test_backup_is_kept_if_target_was_recreated(target):
    kill_export(target, "rename")
    target.write_text("unrelated")
    write_bytes(target.with_name("report.html"), b"report")
    assert target.read_text() == "unrelated"
    assert [path.read_text() for path in target.parent.glob("output-*/result")] == ["old"]


def test_files_of_live_process_are_kept(target):
    command = [sys.executable, "-c", WRITER_SCRIPT, target, "wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip(b"\r") == b"\n"
        write_bytes(target.with_name("report.html"), b"report")
    assert process.returncode == 0
    assert (target / "result").read_text() == "new"
    assert list_names(target.parent) == ["output", "report.html"]


def test_concurrent_export_in_same_process_and_unrelated_files_are_kept(tmp_path):
    unrelated = [".0123456789ab.part", ".lcexplore-notes.lock", ".lcexplore-notes.part"]
    for name in unrelated:
        (tmp_path / name).touch()
    with stage_output(tmp_path / "a") as temporary:
        temporary.write_text("a")
        write_bytes(tmp_path / "b", b"b")
    assert list_names(tmp_path) == [*unrelated, "a", "b"]


def test_files_of_other_host_are_kept_for_one_day(target, monkeypatch):
    kill_export(target, "write")
    monkeypatch.setattr(staging.platform, "node", lambda: "another host")
    write_bytes(target.with_name("report.html"), b"report")
    (lock_path,) = target.parent.glob(".*.lock")
    assert lock_path.with_suffix(".part").is_dir()
    os.utime(lock_path, (time.time() - 25 * 3600,) * 2)
    write_bytes(target.with_name("report.html"), b"report")
    assert list_names(target.parent) == ["output", "report.html"]


def test_export_succeeds_without_lock_support(tmp_path, monkeypatch):
    def raise_no_locks(lock):
        Path(lock.lock_file).touch()
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(staging.FileLock, "acquire", raise_no_locks)
    assert write_bytes(tmp_path / "a", b"a").read_bytes() == b"a"
    assert list_names(tmp_path) == ["a"]


def test_failed_rename_restores_previous_export(target, monkeypatch):
    def raise_permission_error(*arguments):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, "replace", raise_permission_error)
    with pytest.raises(InputError, match="Access is denied"), stage_output(target) as temporary:
        temporary.mkdir()
    assert list_names(target.parent) == ["output"]
    assert (target / "result").read_text() == "old"
