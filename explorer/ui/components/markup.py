"""A block of HTML. Unlike `pn.pane.HTML`, changing it does not invalidate Bokeh's layout."""

from collections.abc import Callable
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from explorer.ui.components.design import BareDesign
from explorer.views.common.html import STYLE


class Markup(JSComponent):
    """Displays `html`, and passes the `data-act` of each clicked element to `on_action`."""

    html = param.String("", doc="Trusted HTML, as built by `explorer.views.common.html`.")
    kind = param.String("", doc="CSS class of the root element.")

    _esm = "markup.js"
    _stylesheets: ClassVar[list[str]] = [STYLE]

    def __init__(self, on_action: Callable[[str], None] | None = None, **params: Any) -> None:
        super().__init__(
            **{"design": BareDesign, "margin": 0, "sizing_mode": "stretch_width"} | params
        )
        self._on_action = on_action

    def _handle_msg(self, data: Any) -> None:
        if self._on_action:
            self._on_action(str(data["action"]))
