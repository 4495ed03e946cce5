"""Widgets for the three jobs that Panel's built-in widgets cannot do."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any

import param
from panel.custom import JSComponent
from panel.widgets import WidgetBase

from explorer.core.limits import MAX_UPLOAD_BYTES


class SearchSelect(JSComponent, WidgetBase):
    """A grouped menu with a search box.

    `Select` has groups but no search, and `AutocompleteInput` has search but no groups.
    """

    value = param.String(None)
    items = param.List([], doc="The [value, label, group] of each option.")

    _esm = "search_select.js"


class TextEntry(JSComponent, WidgetBase):
    """A text input whose unsaved text survives an update from Python and a reconnection.

    `TextInput` overwrites the text being typed when `value` is assigned, and keeps no draft in
    the browser.
    """

    value = param.String("")
    placeholder = param.String("")
    requires_enter = param.Boolean(False, doc="If False, losing focus also submits the text.")
    subject = param.String(None, doc="What the text is about. If set, drafts are stored.")
    draft_key = param.String("", doc="Key of the draft in the browser's session storage.")

    _esm = "text_entry.js"

    on_submit: Callable[[str], None]

    def _handle_msg(self, data: Any) -> None:
        self.on_submit(str(data["text"]))


class UploadButton(JSComponent, WidgetBase):
    """A file chooser that uploads in chunks.

    `FileInput` sends a 12 MB file as one 16 MB message, above Jupyter's limit of 10 MiB.
    `FileDropper` sends chunks, but is a drop area that does not fit in a card's heading.
    """

    value = param.String(None, doc="Unused: the content goes to `on_upload`.")
    accept = param.String("", doc="Comma-separated file suffixes.")

    _esm = "upload_button.js"

    on_upload: Callable[[str, bytes | None], None]
    """Called with the file's name and content, which is None above MAX_UPLOAD_BYTES."""
    _received = b""

    def _handle_msg(self, data: Any) -> None:
        if data["size"] > MAX_UPLOAD_BYTES:
            return self.on_upload(str(data["name"]), None)
        content = self._received[: data["offset"]] + b64decode(data["chunk"])
        if len(content) < data["size"]:
            self._received = content
            self._send_msg({"offset": len(content)})
        else:
            self._received = b""
            self.on_upload(str(data["name"]), content)
