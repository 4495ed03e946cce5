"""Serializes the changes to a served document: in order, under its lock, after it has loaded.

Panel writes some changes to the socket immediately and leaves others to Bokeh, which can reorder
them, and it can lose changes made while the browser is connecting.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import Lock
from typing import Any

import panel as pn
from panel.io.state import set_curdoc


class DocumentScheduler:
    """Create it while the page is being built. Without a server, callbacks run immediately."""

    def __init__(self) -> None:
        document = pn.state.curdoc
        self.is_served = bool(document and document.session_context)
        self._document = document
        self._lock = Lock()
        self._queued: list[Callable[[], None]] | None = None
        if self.is_served and not pn.state.loaded:
            self._queued = []
            pn.state.onload(self._flush_queue)

    def schedule_callback(self, callback: Callable[[], None]) -> None:
        """Run `callback` under the document lock. Thread-safe."""
        if not self.is_served:
            return callback()
        with self._lock:
            if self._queued is None:
                self._add_callback(callback)
            else:
                self._queued.append(callback)

    def _flush_queue(self) -> None:
        with self._lock:
            queued, self._queued = self._queued or [], None
            for callback in queued:
                self._add_callback(callback)

    def _add_callback(self, callback: Callable[[], None]) -> None:
        with suppress(AttributeError, RuntimeError):  # the tab has been closed
            self._document.add_next_tick_callback(partial(self._run_callback, callback))

    def _run_callback(self, callback: Callable[[], None]) -> None:
        document = self._document
        if document.session_context is None:  # the tab has been closed
            return
        with set_curdoc(document), hold_document(document):
            callback()


@contextmanager
def hold_document(document: Any) -> Iterator[None]:
    """Batch the changes to `document`, which is None for a plot that is not on a page."""
    with ExitStack() as stack:
        if document is not None:
            document.hold("combine")
            stack.callback(document.unhold)
        yield
