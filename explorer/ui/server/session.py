"""Creates the page of each server session. Sessions share the dataset but not the state."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from explorer.core.errors import InputError
from explorer.core.progress import use_progress_callback
from explorer.dataset import Dataset, open_dataset
from explorer.dataset.demo import open_demo
from explorer.io import NoDataFoundError
from explorer.state import State
from explorer.ui.components.box import create_column, create_root
from explorer.ui.components.document_scheduler import DocumentScheduler
from explorer.ui.components.markup import Markup
from explorer.ui.link import get_session_query
from explorer.ui.page import Page
from explorer.ui.server.preload import import_slow_modules
from explorer.views.common.html import tag

APP_TITLE = "Land-cover error explorer"
_OPEN_TIMEOUT_SECONDS = 1.0
_PROGRESS_INTERVAL_SECONDS = 0.25

_logger = logging.getLogger("explorer")


class SessionFactory:
    """Opens the dataset once, and checks it for changed files at the start of each session.

    Parameters
    ----------
    get_options : callable
        Returns the keywords of `open_dataset`, and the path of the review list as "review".
    default_directory : Path
        Opened if the options name no input. The demo is served until it contains data.
    """

    def __init__(
        self, get_options: Callable[[], dict[str, Any]], default_directory: Path = Path("data")
    ) -> None:
        self._get_options, self._default_directory = cache(get_options), default_directory
        self._data: Dataset | None = None
        self._is_demo = False
        self._lock = Lock()
        self._status = "Opening the data…"

    def get_dataset(self) -> Dataset:
        """Return the shared dataset, refreshed and with its label counts loaded."""
        options = {name: value for name, value in self._get_options().items() if name != "review"}
        with self._lock:
            if options.keys() & {"data", "truth", "pred", "config"}:
                self._data = self._data or open_dataset(**options)
            elif self._is_demo or self._data is None:
                user_data = self._open_default_directory(options)
                self._data = user_data or self._data or open_demo(**options)
                self._is_demo = user_data is None
            self._data.refresh()
            self._data.models  # noqa: B018 - loads the label counts
            return self._data

    def _open_default_directory(self, options: dict[str, Any]) -> Dataset | None:
        with suppress(NoDataFoundError):
            if self._default_directory.is_dir():
                return open_dataset(self._default_directory, **options)
        return None

    def _load_state(self, future: Future[State], query: dict[str, str]) -> None:
        """Open the dataset, and resolve `future` with a new State or with the error."""

        def record_progress(task: str, completed: int, total: int) -> None:
            self._status = f"{task}… {completed / total:.0%}"

        try:
            import_slow_modules()
            with use_progress_callback(record_progress):
                state = State(self.get_dataset(), review_path=self._get_options().get("review"))
                state.is_data_shared = True
                # Indexing them may be slow, so it is done here and not on the event loop.
                if models := query.get("derived_models"):
                    state.restore_from_query({"derived_models": models})
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(state)

    def create_page(self) -> Any:
        """Return the app, or a progress notice that the app replaces once the dataset is open."""
        future = Future[State]()
        query = get_session_query()
        # A daemon thread, unlike an executor's, does not delay the server's exit.
        Thread(target=self._load_state, args=(future, query), daemon=True).start()
        if wait([future], _OPEN_TIMEOUT_SECONDS).done:
            return _build_page(future, query)
        scheduler, notice = DocumentScheduler(), _create_notice(self._status)
        container = create_column(notice)

        def poll_progress() -> None:
            while not wait([future], _PROGRESS_INTERVAL_SECONDS).done:
                scheduler.schedule_callback(
                    partial(setattr, notice, "html", _render_notice(self._status))
                )
            scheduler.schedule_callback(
                lambda: setattr(container, "objects", [_build_page(future, query)])
            )

        Thread(target=poll_progress, daemon=True).start()
        return create_root(container, sizing_mode="stretch_both")


@cache
def get_session_factory(
    arguments: tuple[str, ...],
    parse_arguments: Callable[[Sequence[str]], dict[str, Any]],
    default_directory: Path,
) -> SessionFactory:
    """Return a cached factory, because `panel serve` reruns its script for every session."""
    return SessionFactory(partial(parse_arguments, arguments), default_directory)


def _build_page(future: Future[State], query: dict[str, str]) -> Any:
    try:
        return Page(future.result(), owns_window=True, query=query).panel
    except InputError as error:
        _logger.error("%s", error)
        return _create_notice(str(error), "The data could not be opened")
    except Exception as error:
        _logger.exception("The page could not be built")
        return _create_notice(f"{type(error).__name__}: {error}", "The page could not be built")


def _create_notice(text: str, heading: str = APP_TITLE) -> Markup:
    return Markup(html=_render_notice(text, heading), styles={"height": "100vh"})


def _render_notice(text: str, heading: str = APP_TITLE) -> str:
    return tag("div", tag("h2", heading), tag("p", text), class_="notice", role="status")
