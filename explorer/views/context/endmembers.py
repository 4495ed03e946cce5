"""The endmembers that purity is measured by, and where they come from."""

from dataclasses import dataclass

import numpy as np

from explorer.analysis import unmixing
from explorer.core.errors import UnavailableError
from explorer.dataset import Dataset
from explorer.features.spectral import format_band_label
from explorer.features.unmixing import Endmembers
from explorer.plotting.ticks import truncate_label
from explorer.plotting.tiles.profiles import plot_spectra
from explorer.state import DEFAULT_ENDMEMBER_ORIGIN, StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.common.context import get_endmember_colours, has_bands
from explorer.views.content import Content, Plot, Span, TextBlock
from explorer.views.controls import Button, Control, Upload


@dataclass(frozen=True)
class SpectraResult:
    endmembers: Endmembers
    colours: list[str]
    bands: list[str]
    origin: str


class EndmemberSpectra(View):
    slug = "endmembers"
    title = "Endmembers"
    positions = (GridPosition("Context", 0, 1, weight=43, height=370),)
    follows_selection = False

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return has_bands(data)

    def compute(self, snapshot: StateSnapshot) -> SpectraResult:
        bands = list(map(format_band_label, snapshot.engine.schema.bands))
        endmembers = snapshot.endmembers or unmixing.get_endmembers(snapshot.engine)
        if endmembers.validation_error:
            raise UnavailableError(f"There is no unmixing: {endmembers.validation_error}.")
        return SpectraResult(
            endmembers,
            get_endmember_colours(endmembers, snapshot),
            bands,
            snapshot.endmember_origin,
        )

    def draw(self, result: SpectraResult) -> Content:
        endmembers, is_valid = result.endmembers, result.endmembers.valid_mask
        names, colours = (
            np.array(values)[is_valid].tolist() for values in (endmembers.names, result.colours)
        )
        plot = Plot(
            "endmembers", plot_spectra(endmembers.spectra[is_valid], names, colours, result.bands)
        )
        caveat = " Fractions are unstable for similar endmember spectra."
        return [plot, TextBlock([[f"From {result.origin}.", Span(caveat, "muted")]], lines=2)]

    def get_controls(self, snapshot: StateSnapshot, result: SpectraResult | None) -> list[Control]:
        is_custom = snapshot.endmembers is not None
        return [
            Button("Class interiors", "interiors", is_custom, "Each class's clear interior pixels"),
            Button("Selection", "selection", bool(snapshot.where), "Each class's selected pixels"),
            Upload("CSV", ".csv,.tsv,.txt"),
        ]

    def on_action(self, action: str) -> None:
        snapshot = self.state.get_snapshot()
        if action == "selection":
            endmembers = unmixing.from_selection(snapshot.engine, snapshot.where)
            self._set_endmembers(
                endmembers, f"the pixels where {truncate_label(str(snapshot.where), 70)}"
            )
        else:
            self.state.param.update(endmembers=None, endmember_origin=DEFAULT_ENDMEMBER_ORIGIN)

    def on_upload(self, name: str, content: bytes) -> None:
        self._set_endmembers(
            unmixing.from_table(self.state.get_snapshot().engine, content, name), name
        )

    def _set_endmembers(self, endmembers: Endmembers, origin: str) -> None:
        prefix = unmixing.use_endmembers(self.state.get_snapshot().engine, endmembers)
        self.state.param.update(
            endmembers=endmembers, endmember_origin=f"{origin}, as {prefix}_purity"
        )
