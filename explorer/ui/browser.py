"""Python side of browser.js: receives key presses; sets the URL, downloads and the clipboard."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

import param
from panel.custom import JSComponent

from explorer.ui.link import CONTINUOUS_KEYS


class BrowserBridge(JSComponent):
    keys = param.List([], item_type=str, doc="Keys that are sent to `on_key`.")
    focus_targets = param.Dict({}, doc="Name of the control that each key focuses.")
    location = param.List(
        ["", 0], doc="The state's query string, and the number of Back and Forward steps handled."
    )
    continuous_keys = param.List(list(CONTINUOUS_KEYS), item_type=str)
    owns_page = param.Boolean(False, doc="Whether the app controls the URL and all key presses.")

    _esm = "browser.js"

    def __init__(
        self,
        on_key: Callable[[str], None],
        on_navigation: Callable[[dict[str, Any]], None],
        **params: Any,
    ) -> None:
        super().__init__(width=0, height=0, margin=0, **params)
        self._on_key, self._on_navigation = on_key, on_navigation

    def _handle_msg(self, data: Any) -> None:
        if "key" in data:
            self._on_key(str(data["key"]))
        else:
            self._on_navigation(data)

    def download_file(self, name: str, content: bytes) -> None:
        self._send_msg({"download": name, "content": b64encode(content).decode()})

    def copy_to_clipboard(self, text: str | None = None) -> None:
        """Copy `text`, or the URL of the current state if `text` is None."""
        self._send_msg({"copy": text})
