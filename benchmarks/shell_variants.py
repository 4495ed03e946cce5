"""Alternatives to the page's containers and controls, for shell.py."""

from functools import cache

import panel as pn
from panel.custom import Children, JSComponent

# Bokeh sizes a layout to its content, unlike a `Pane`.
SIZING_CSS = """
:host, :host > * { width: auto !important; align-self: auto !important }
:host { height: auto !important; max-height: none !important; align-items: normal !important }
:host(:is([style*="flex"]:not([style*="column"]), .navigation-bar, .selection-bar, .history)) {
  flex-direction: row !important }
"""


class ChildrenBox(JSComponent):
    objects = Children()

    _esm = """export function render({ model, el }) {
      el.style.display = "contents"
      el.append(...model.get_child("objects"))
    }"""


def apply_variant(variant):
    """Patch the product's modules in the server process."""
    from explorer.ui.components import box

    if variant in ("column", "children"):
        container_type = pn.Column if variant == "column" else ChildrenBox

        def create_container(stylesheets=(), **params):
            return container_type(margin=0, stylesheets=[*stylesheets, SIZING_CSS], **params)

        box.Box = create_container
    elif variant == "no-controls":
        from explorer.ui.controls.bar import ControlBar

        ControlBar.show = lambda bar, controls: None


@cache
def get_session_factory(variant):
    apply_variant(variant)
    from explorer.ui.server.session import SessionFactory

    factory = SessionFactory(dict)
    factory.get_dataset()
    return factory
