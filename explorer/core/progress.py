"""Progress reporting for long-running tasks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ProgressCallback = Callable[[str, int, int], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Call `callback(task, completed, total)` for the progress reported in this thread."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def report_progress(task: str, completed: int, total: int) -> None:
    if callback := _callback.get():
        callback(task, completed, total)


def track_progress[Item](task: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """Yield `items`, reporting progress after each one has been processed."""
    report_progress(task, 0, total)
    for completed, item in enumerate(items, start=1):
        yield item
        report_progress(task, completed, total)
