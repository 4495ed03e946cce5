"""Flex containers that the browser lays out with CSS alone.

This is the only module that overrides private Panel methods. Inside Panel's own containers, Bokeh
lays out the whole page again when a tab or a card is shown. A `Box` is a Bokeh `Pane`, in which
each child is laid out alone. In `benchmarks/shell.py`, switching tabs takes about 8 times the CPU
time with `pn.Column`, and about 6 times with a `JSComponent` that has `Children`.
"""

from typing import Any

import panel as pn
import param
from bokeh import models
from panel.io.model import remove_root
from panel.reactive import Reactive

from explorer.views.common.html import THEME_VARIABLES

# This overrides Bokeh's rule for `visible`, so a box is hidden by the CSS class `hidden`.
_FLEX_CSS = ":host { display: flex } :host(.hidden) { display: none }"
_MODEL_PROPERTIES = ("styles", "visible", "css_classes", "stylesheets")


class Box(Reactive):
    """A container whose layout is given by `styles` and `stylesheets`."""

    objects = param.List([], doc="Panel components or Bokeh models.")

    def _get_model(self, doc: Any, root: Any = None, parent: Any = None, comm: Any = None) -> Any:
        model = models.Pane(**{name: getattr(self, name) for name in _MODEL_PROPERTIES})
        root = root or model
        model.elements = self._get_child_models(doc, root, model, comm)
        self._models[root.ref["id"]] = model, parent
        return model

    def _get_child_models(self, doc: Any, root: Any, model: Any, comm: Any) -> list[Any]:
        for child in self.objects:
            if isinstance(child, models.Model) and child.document not in (None, doc):
                remove_root(child, doc)  # a Bokeh model belongs to one document at a time
        return [
            child._acquire_model(doc, root, model, comm) if isinstance(child, Reactive) else child
            for child in self.objects
        ]

    def _update_properties(self, *events: Any, doc: Any) -> dict[str, Any]:
        names = ("objects", *_MODEL_PROPERTIES)
        return {event.name: event.new for event in events if event.name in names}

    def _update_model(
        self, events: Any, msg: Any, root: Any, model: Any, doc: Any, comm: Any
    ) -> None:
        changes = dict(msg)
        if changes.pop("objects", None) is not None:
            removed = [child for child in events["objects"].old if child not in self.objects]
            _release_models(removed, root, model)
            changes["elements"] = self._get_child_models(doc, root, model, comm)
        model.update(**changes)

    def _cleanup(self, root: Any = None) -> None:
        if root is not None and (entry := self._models.get(root.ref["id"])):
            _release_models(self.objects, root, entry[0])
        super()._cleanup(root)


def _release_models(children: list[Any], root: Any, parent: Any) -> None:
    for child in children:
        if isinstance(child, Reactive):
            child._release_model(root, parent)


def create_root(box: Box, **params: Any) -> pn.Column:
    """Return `box` in a Panel layout, which also defines the theme's CSS variables."""
    return pn.Column(box, margin=0, stylesheets=[THEME_VARIABLES], **params)


def get_flex_styles(weight: float = 1) -> dict[str, str]:
    """Return the styles of a flex item that is sized by `weight`, regardless of its content."""
    # Scaled, because flex factors that sum to less than 1 leave part of the container empty.
    return {"flex": f"{100 * weight:g} 1 0", "min-width": "0", "min-height": "0"}


def create_row(*children: Any, weight: float = 1, **styles: str) -> Box:
    """Return a flex row. An underscore in a key of `styles` stands for a hyphen."""
    styles = {name.replace("_", "-"): value for name, value in styles.items()}
    return Box(
        objects=list(children), styles=get_flex_styles(weight) | styles, stylesheets=[_FLEX_CSS]
    )


def create_column(*children: Any, weight: float = 1, **styles: str) -> Box:
    """Like `create_row`, for a flex column."""
    return create_row(*children, weight=weight, **{"flex_direction": "column"} | styles)
