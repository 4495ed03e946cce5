"""Python side of session_monitor.js: tells the browser whether its display is up to date."""

from functools import partial
from typing import Any

import param
from panel.custom import JSComponent

from explorer.ui.update_scheduler import UpdateScheduler


class SessionMonitor(JSComponent):
    """Replies to each ping from the browser at once, and again when the scheduler is idle.

    A notebook stores a display's initial models, and renders them again after a reload. Only the
    first client of each display has received every later change, so no other gets a reply.
    """

    replies = param.Dict({}, doc="By client ID: [sequence number of its last ping, is idle].")
    is_served = param.Boolean(False)

    _esm = "session_monitor.js"

    def __init__(self, scheduler: UpdateScheduler) -> None:
        super().__init__(width=0, height=0, margin=0, is_served=scheduler.is_served)
        self._scheduler = scheduler
        self._clients_by_display: dict[str, str] = {}

    def _handle_msg(self, data: Any) -> None:
        client = str(data["client"])
        if self._clients_by_display.setdefault(str(data["display"]), client) == client:
            self._scheduler.schedule_callback(partial(self._reply, client, int(data["sequence"])))

    def _reply(self, client: str, sequence: int) -> None:
        self._scheduler.poll_review_file()
        if not self._scheduler.is_idle:
            self._set_reply(client, sequence, is_idle=False)
        self._scheduler.call_when_idle(partial(self._set_reply, client, sequence, is_idle=True))

    def _set_reply(self, client: str, sequence: int, is_idle: bool) -> None:
        if sequence >= self.replies.get(client, [0])[0]:
            self.replies = self.replies | {client: [sequence, is_idle]}
