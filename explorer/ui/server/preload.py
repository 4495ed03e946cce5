"""Imports the modules of the first page in the background, before the first request."""

import gc
from importlib import import_module
from threading import Lock, Thread

from bokeh.settings import settings

_SLOW_MODULES = ("explorer.ui.server.session", "explorer.engine.kernel", "datashader")
_import_lock = Lock()


def start_preload() -> None:
    # Validation traverses every new document, and only logs warnings for developers.
    settings.perform_document_validation = False
    Thread(target=_preload_modules, daemon=True).start()


def _preload_modules() -> None:
    import_slow_modules()
    # A full collection of the imported objects would pause a gesture for about 200 ms.
    gc.freeze()
    gc.set_threshold(50_000)


def import_slow_modules() -> None:
    """Import the modules, or wait for the thread that is importing them.

    Threads that import different submodules of one package at once can deadlock, so each session
    calls this before it does anything else.
    """
    with _import_lock:
        for name in _SLOW_MODULES:
            import_module(name)
