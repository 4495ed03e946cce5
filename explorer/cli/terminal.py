"""Results go to standard output; progress and notes go to standard error."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from typing import Any

from explorer.core.progress import use_progress_callback

_PROGRESS_DELAY_SECONDS = 0.5
_LOG_INTERVAL_SECONDS = 5.0
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def escape_control_characters(text: object) -> str:
    """Escape control characters, so that a file or class name cannot alter the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def configure_stdout() -> None:
    """Make stdout escape the characters that its encoding lacks, as stderr always does."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _format_cell(value: object) -> str:
    """Return `value` as stdout will show it, so that column widths include the escapes."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return escape_control_characters(value).encode(encoding, "backslashreplace").decode(encoding)


def print_stdout(text: str = "") -> None:
    print(escape_control_characters(text), flush=True)


def print_stderr(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_stderr(f"Note: {note}")


def print_json(content: Any) -> None:
    print(json.dumps(content, allow_nan=False))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], left_aligned_count: int = 1
) -> None:
    """Print a table whose first columns are left-aligned. No cell is truncated or wrapped."""
    cells = [[_format_cell(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in (cells[0], ["-" * width for width in widths], *cells[1:]):
        padded = (
            cell.ljust(width) if index < left_aligned_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


class _ProgressReporter:
    """Report a slow task: as a bar if stderr is a terminal, else as periodic lines."""

    def __init__(self) -> None:
        self._task = ""
        self._next_report_time = 0.0
        self._bar: Any = None

    def __call__(self, task: str, completed: int, total: int) -> None:
        now = time.monotonic()
        if task != self._task or completed >= total:
            self.close()
            self._task, self._next_report_time = task, now + _PROGRESS_DELAY_SECONDS
        elif self._bar:
            self._bar.update(self._bar.task_ids[0], completed=completed, total=total)
        elif now >= self._next_report_time and sys.stderr.isatty():
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            description = escape(escape_control_characters(task))
            self._bar.add_task(description, completed=completed, total=total)
            self._bar.start()
        elif now >= self._next_report_time:
            print_stderr(f"{task}: {completed / total:.0%}")
            self._next_report_time = now + _LOG_INTERVAL_SECONDS

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


@contextmanager
def show_progress() -> Iterator[None]:
    progress = _ProgressReporter()
    try:
        with use_progress_callback(progress):
            yield
    finally:
        progress.close()
