"""Helpers shared by the views of superpixels and unmixing."""

import math
from dataclasses import replace
from typing import Any

import param

from explorer.dataset import Dataset
from explorer.features.unmixing import Endmembers
from explorer.imaging.superpixels import ALGORITHMS, COMPACTNESS_RANGE, SIZE_RANGE, Superpixels
from explorer.plotting import theme
from explorer.state import State, StateSnapshot
from explorer.views.base import View
from explorer.views.controls import Choice, Control, Number

_MAX_SIDE = 1024
_SETTINGS = ["algorithm", "size", "compactness"]
_OTHER_COLOURS = (theme.ACCENT, theme.ERROR, theme.BETTER, theme.INK, *theme.ERROR_RAMP[1::2])


def has_bands(data: Dataset) -> bool:
    return any(source.schema.spatial and source.schema.bands for source in data.sources)


def has_imagery(data: Dataset) -> bool:
    return has_bands(data) or any(
        source.schema.spatial and source.schema.rgb for source in data.sources
    )


def get_endmember_colours(endmembers: Endmembers, snapshot: StateSnapshot) -> list[str]:
    """Return the endmembers' colours. One that is named after a class has its colour."""
    class_colours = dict(
        zip(map(str.casefold, snapshot.legend.labels), snapshot.legend.colours, strict=True)
    )
    return [
        class_colours.get(name.casefold(), _OTHER_COLOURS[index % len(_OTHER_COLOURS)])
        for index, name in enumerate(endmembers.names)
    ]


def get_display_stride(shape: tuple[int, ...]) -> int:
    """Return the stride at which a tile of `shape` is subsampled for display."""
    return math.ceil(max(shape) / _MAX_SIDE)


class SuperpixelView(View):
    """A view whose controls change the superpixels of every view in this browser tab."""

    unshared_params = tuple(_SETTINGS)

    algorithm = param.Selector(objects=list(ALGORITHMS))
    size = param.Number()
    compactness = param.Number()

    def __init__(self, state: State, **settings: Any) -> None:
        super().__init__(state, **settings)
        # Keywords override the state's settings until one of the controls is used.
        self._overrides = {name: settings[name] for name in _SETTINGS if name in settings}
        # Another view may have changed the state, so an unchanged value must also be stored.
        self.param.watch(self._store_superpixels, _SETTINGS, onlychanged=False)

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return has_imagery(data)

    @property
    def superpixels(self) -> Superpixels:
        return replace(self.state.superpixels, **self._overrides)

    def _store_superpixels(self, *events: Any) -> None:
        changes = {
            event.name: round(event.new) if event.name == "size" else event.new for event in events
        }
        superpixels, self._overrides = replace(self.superpixels, **changes), {}
        self.state.superpixels = superpixels

    def get_controls(self, snapshot: StateSnapshot, result: Any) -> list[Control]:
        settings, names = self.superpixels, {name: name.upper() for name in ALGORITHMS}
        return [
            Choice("algorithm", "", names, settings.algorithm, buttons=True),
            Number("size", "Size (px)", settings.size, *SIZE_RANGE),
            Number(
                "compactness",
                "Compactness",
                settings.compactness,
                0,
                COMPACTNESS_RANGE[1],
                step=0.1,
            ),
        ]
