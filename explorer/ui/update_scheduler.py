"""Recomputes the visible cards of one page when the state changes.

On a server, each card computes in a worker thread with at most one computation in flight, so a
slow view does not block a fast one and a drag does not queue up work. In a notebook, cards compute
synchronously.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

import panel as pn

# Views import it lazily, through different submodules, which deadlocks if their threads coincide.
import scipy.linalg  # noqa: F401

from explorer.core.errors import InputError, SourceChangedError
from explorer.core.files import get_file_signature
from explorer.core.progress import use_progress_callback
from explorer.review.store import get_review_file
from explorer.state import State, StateSnapshot
from explorer.ui.components.card import Card, Outcome
from explorer.ui.components.document_scheduler import DocumentScheduler
from explorer.views.base import View, watch_weakly

_BATCH_WINDOW_SECONDS = 0.015
"""Short, so that the browser paints the fast cards while the slow ones compute."""
_STATUS_INTERVAL_SECONDS = 0.35
# A change of `view_settings` reaches only the affected cards, through their views' parameters.
_IGNORED_PARAMETERS = ("name", "tab", "message", "history_changed", "view_settings")

_logger = logging.getLogger("explorer")
_executor = ThreadPoolExecutor(96, thread_name_prefix="explorer-view")


def compute_outcome(view: View, snapshot: StateSnapshot) -> Outcome:
    """Compute and draw `view`. Any error except SourceChangedError becomes `Outcome.notice`."""
    try:
        result = view.compute(snapshot)
        with view.layer_cache.activate():
            content = view.draw(result)
        return Outcome(result, content, view.get_controls(snapshot, result))
    except SourceChangedError:
        raise
    except InputError as error:
        notice = str(error)
    except Exception as error:
        _logger.exception("The view '%s' failed", view.slug)
        notice = f"This view failed ({type(error).__name__}: {error})."
    with suppress(Exception):
        return Outcome(None, (), view.get_controls(snapshot, None), notice)
    return Outcome(None, (), (), notice)


class UpdateScheduler:
    """Tracks which cards are stale, and recomputes those that are visible."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.root: Any = None
        """The layout whose changes are pushed to a notebook."""
        self._document_scheduler = DocumentScheduler()
        self._cards: list[Card] = []
        self._visible_cards: list[Card] = []
        self._stale_cards: set[Card] = set()
        self._futures: dict[Card, Future[Outcome]] = {}
        self._is_update_scheduled = False
        self._background_task_count = 0
        self._idle_callbacks: list[Callable[[], None]] = []
        self._review_signature: str | None = None
        names = [name for name in state.param if name not in _IGNORED_PARAMETERS]
        watch_weakly(state, self._on_state_change, names)

    @property
    def is_served(self) -> bool:
        return self._document_scheduler.is_served

    @property
    def is_idle(self) -> bool:
        """Whether every visible card shows the current state."""
        pending_cards = self._stale_cards.union(self._futures)
        return not self._background_task_count and pending_cards.isdisjoint(self._visible_cards)

    def call_when_idle(self, callback: Callable[[], None]) -> None:
        """Run `callback` once `is_idle`, after the changes made until then have been sent."""
        self._idle_callbacks.append(callback)
        self._schedule_idle_callbacks()

    def _schedule_idle_callbacks(self) -> None:
        if self._idle_callbacks and self.is_idle:
            self.schedule_callback(self._run_idle_callbacks)

    def _run_idle_callbacks(self) -> None:
        while self._idle_callbacks and self.is_idle:
            self._idle_callbacks.pop(0)()

    def poll_review_file(self) -> None:
        """Recompute the cards that show the review list, if any tab or process has changed it."""
        if any(card.view.reads_review_list for card in self._visible_cards):
            with suppress(InputError):  # the cards report it
                signature = get_file_signature(get_review_file(self.state).path)
                if signature != self._review_signature:
                    self._review_signature = signature
                    self.state.review_changed = True

    def _on_state_change(self, *events: Any) -> None:
        changed = {event.name for event in events}
        if "zoom" in changed:
            for card in self._cards:
                card.show_zoom()
        if changed - {"zoom", "review_changed"}:
            self._invalidate_cards(self._cards)
        else:
            review_cards = [card for card in self._cards if card.view.reads_review_list]
            self._invalidate_cards(review_cards if "review_changed" in changed else [])

    def _on_resize(self, card: Card) -> None:
        self._invalidate_cards([card] if card.view.depends_on_size else [])

    def create_card(self, view: View, weight: float = 1) -> Card:
        """Return a card for `view`. It is first computed when `show_cards` makes it visible."""
        card = Card(view, weight, self.schedule_callback, self._on_resize, self.run_in_background)
        view.param.watch(lambda *events: self._invalidate_cards([card]), list(view.param))
        self._cards.append(card)
        self._stale_cards.add(card)
        return card

    def show_cards(self, cards: Sequence[Card], timeout: float = 0) -> None:
        """Set the visible cards, and block for up to `timeout` seconds for their results."""
        self._visible_cards = list(cards)
        if timeout and self._document_scheduler.is_served:
            wait(self._submit_stale_cards(), timeout)
            self._collect_results()
        else:
            self._invalidate_cards([])
        self._schedule_idle_callbacks()

    def schedule_callback(self, callback: Callable[[], None]) -> None:
        """Run `callback` under the document lock. Thread-safe."""
        self._document_scheduler.schedule_callback(callback)

    def run_in_background[T](
        self,
        function: Callable[[], T],
        on_done: Callable[[Future[T]], None],
        blocks_idle: bool = False,
    ) -> None:
        """Run `function` in a worker thread, then `on_done(future)` under the document lock.

        Without a server, `on_done` is called immediately and blocks on the future. If
        `blocks_idle`, `is_idle` is false until `on_done` has run.
        """

        def finish_task() -> None:
            self._background_task_count -= blocks_idle
            on_done(future)
            self._schedule_idle_callbacks()

        future = _executor.submit(function)
        if self._document_scheduler.is_served:
            self._background_task_count += blocks_idle
            future.add_done_callback(lambda _: self.schedule_callback(finish_task))
        else:
            on_done(future)

    def _invalidate_cards(self, cards: Sequence[Card]) -> None:
        self._stale_cards.update(cards)
        if not self._document_scheduler.is_served:
            self._update_synchronously()
        elif not self._is_update_scheduled and self._stale_cards.intersection(self._visible_cards):
            self._is_update_scheduled = True
            self.schedule_callback(self._run_scheduled_update)

    def _update_synchronously(self) -> None:
        for card in self._visible_cards:
            if card in self._stale_cards:
                self._stale_cards.discard(card)
                try:
                    card.show(compute_outcome(card.view, self.state.get_snapshot()))
                except SourceChangedError as error:
                    self._reload_dataset(card, error)
        if self.root is not None:
            pn.io.push_notebook(self.root)
        self._schedule_idle_callbacks()

    def _run_scheduled_update(self) -> None:
        self._is_update_scheduled = False
        self._submit_stale_cards()
        self._schedule_idle_callbacks()

    def _submit_stale_cards(self) -> list[Future[Outcome]]:
        cards = [
            card
            for card in self._visible_cards
            if card in self._stale_cards and card not in self._futures
        ]
        # Numba compiles or loads one kernel at a time, under a global lock.
        if any(not card.view.loads_last for card in (*cards, *self._futures)):
            cards = [card for card in cards if not card.view.loads_last or card.view.result]
        if not cards:
            return []
        self._stale_cards.difference_update(cards)
        try:
            snapshot = self.state.get_snapshot()
        except InputError as error:
            self.state.message = str(error)
            return []
        batch = {card: _executor.submit(self._compute_card, card, snapshot) for card in cards}
        self._futures |= batch
        _executor.submit(self._monitor_batch, batch)
        return list(batch.values())

    def _compute_card(self, card: Card, snapshot: StateSnapshot) -> Outcome:
        last_report_time = time.monotonic()

        def report_progress(task: str, completed: int, total: int) -> None:
            nonlocal last_report_time
            if time.monotonic() - last_report_time > _STATUS_INTERVAL_SECONDS:
                last_report_time = time.monotonic()
                status = f"{task}… {completed / max(total, 1):.0%}"
                self.schedule_callback(partial(self._show_status, card, status))

        with use_progress_callback(report_progress):
            return compute_outcome(card.view, snapshot)

    def _show_status(self, card: Card, status: str) -> None:
        if card in self._futures:
            card.show_status(status)

    def _monitor_batch(self, batch: dict[Card, Future[Outcome]]) -> None:
        """Show the results that arrive within the batch window together, and later ones singly."""
        pending = wait(batch.values(), _BATCH_WINDOW_SECONDS).not_done
        self.schedule_callback(self._collect_results)
        for future in pending:
            future.add_done_callback(lambda _: self.schedule_callback(self._collect_results))
        if pending and wait(pending, _STATUS_INTERVAL_SECONDS).not_done:
            for card, future in batch.items():
                if not future.done():
                    self.schedule_callback(partial(self._show_status, card, "Working…"))

    def _collect_results(self) -> None:
        finished = {card: future for card, future in self._futures.items() if future.done()}
        for card, future in finished.items():
            del self._futures[card]
            if isinstance(error := future.exception(), SourceChangedError):
                self._reload_dataset(card, error)
            # An outdated result is shown only during a drag, or if the card is still empty.
            elif (
                card not in self._stale_cards or self.state.is_dragging or card.view.result is None
            ):
                card.show(future.result())
        self._submit_stale_cards()
        self._schedule_idle_callbacks()

    def _reload_dataset(self, card: Card, error: SourceChangedError) -> None:
        data, old_engine = self.state.data, self.state.get_snapshot().engine

        def refresh_dataset() -> bool:
            """Return whether the engine was replaced."""
            data.refresh()
            model = old_engine.name if old_engine.name in data.models else data.models[0]
            return data.model(model) is not old_engine

        def on_done(future: Future[bool]) -> None:
            if future.exception() or not future.result():
                card.show(Outcome(None, (), (), str(future.exception() or error)))
            else:
                self.state.message = f"{error} The data has been read again."
                self.state.data_changed = True

        card.show_status("Reading changed files…")
        self.run_in_background(refresh_dataset, on_done, blocks_idle=True)
