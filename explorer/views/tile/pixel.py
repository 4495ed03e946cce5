"""A pixel's bands over the dates, against what is typical of its true and predicted class."""

from dataclasses import dataclass

import numpy as np
import param

from explorer.analysis.temporal_profiles import TemporalProfile, compute_temporal_profile
from explorer.core.dates import format_date_tick
from explorer.core.errors import UnavailableError
from explorer.core.labels import NO_LABEL
from explorer.core.schema import Schema
from explorer.dataset import Dataset
from explorer.features.spectral import format_band_label
from explorer.plotting import theme
from explorer.plotting.tiles.profiles import ClassProfile, plot_pixel_profile
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition, View
from explorer.views.content import Content, Plot, Span, TextBlock
from explorer.views.controls import Choice, Control

_BANDS_PER_PAGE = 6


@dataclass(frozen=True)
class Reference:
    role: str
    label: str
    colour: str
    profile: TemporalProfile | None


@dataclass(frozen=True)
class PixelResult:
    pixel: tuple[int, int]
    clicked: bool
    schema: Schema
    values: np.ndarray
    """(bands, dates)"""
    sky_states: np.ndarray
    """One of "clear", "cloudy" or "not observed", for each date."""
    references: list[Reference]


class Pixel(View):
    slug = "pixel"
    title = "One pixel"
    hint = "Click any pixel above"
    positions = (GridPosition("Tile", 1, 1, weight=1.25, height=340),)
    shows_one_tile = True

    first_band = param.Integer(0)

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        return any(source.schema.spatial and source.schema.bands for source in data.sources)

    def compute(self, snapshot: StateSnapshot) -> PixelResult:
        engine, legend = snapshot.engine, snapshot.legend
        tile = engine.tile_reader.read_tile(snapshot.tile)
        if tile.spectral is None:
            raise UnavailableError("This tile has no spectral bands.")
        row, column = snapshot.pixel or _find_example_pixel(
            engine.build_mask(tile.name, snapshot.ranking.highlight)
        )
        references = []
        for role, code in (
            ("Truth", tile.truth[row, column]),
            ("Predicted", tile.pred[row, column]),
        ):
            if code in legend.codes:
                colour = legend.colours[legend.codes.index(code)]
                references.append(
                    Reference(
                        role,
                        legend.label(code),
                        colour,
                        compute_temporal_profile(engine, int(code)),
                    )
                )
            else:
                label = "none" if code == NO_LABEL else str(code)
                references.append(Reference(role, label, theme.FAINT, None))
        values = tile.spectral[..., row, column]
        is_mask_missing = engine.schema.clouds and tile.clouds is None
        sky_states = np.full(
            values.shape[1], "not observed" if is_mask_missing else "clear", object
        )
        for state, mask in (("cloudy", tile.clouds), ("not observed", tile.unobserved)):
            if mask is not None:
                sky_states[mask[:, row, column]] = state
        return PixelResult(
            (row, column), snapshot.pixel is not None, engine.schema, values, sky_states, references
        )

    def draw(self, result: PixelResult) -> Content:
        schema, labels = result.schema, list(map(format_band_label, result.schema.bands))
        if len(schema.dates) == 1:
            plots = [
                _draw_profile(
                    result, "Bands", np.s_[:, 0], labels, result.sky_states.repeat(len(labels))
                )
            ]
        else:
            bands = range(len(labels))[min(self.first_band, len(labels) - 1) :][:_BANDS_PER_PAGE]
            ticks = list(map(format_date_tick, schema.dates))
            plots = [
                _draw_profile(result, labels[band], np.s_[band, :], ticks, result.sky_states)
                for band in bands
            ]
        opening = "Row" if result.clicked else "For example, row"
        where = f"{opening} {result.pixel[0]}, column {result.pixel[1]}.  "
        classes = [
            Span(f"{item.role}: {item.label}.  ", swatch=item.colour) for item in result.references
        ]
        hollow = "cloudy or not observed" if schema.may_be_unobserved else "cloudy"
        method = Span(
            f"Black is this pixel, hollow if {hollow}; "
            "colours are each class's median and quartiles; △▽ lie beyond the axis.",
            "muted",
        )
        rows = [plots[:3], plots[3:]] if len(plots) > 3 else [plots]
        return [TextBlock([[where, *classes, method]]), *rows]

    def get_controls(self, snapshot: StateSnapshot, result: PixelResult | None) -> list[Control]:
        schema = snapshot.engine.schema
        starts = range(0, len(schema.bands), _BANDS_PER_PAGE)
        options = {first: f"from {format_band_label(schema.bands[first])}" for first in starts}
        has_pages = len(options) > 1 and len(schema.dates) > 1
        return [Choice("first_band", "Bands", options, self.first_band)] if has_pages else []


def _find_example_pixel(mask: np.ndarray) -> tuple[int, int]:
    """Return the median pixel of `mask` in row-major order."""
    matches = np.flatnonzero(mask)
    return divmod(int(matches[len(matches) // 2]) if len(matches) else 0, mask.shape[1])


def _draw_profile(
    result: PixelResult, title: str, index: tuple, labels: list[str], sky_states: np.ndarray
) -> Plot:
    """Plot `result.values[index]`: one band over the dates, or the bands of one date."""
    references = {reference.label: reference for reference in result.references}.values()
    profiles = [
        ClassProfile(
            reference.colour,
            profile.lower_quartile[index],
            profile.median[index],
            profile.upper_quartile[index],
        )
        for reference in references
        if (profile := reference.profile)
    ]
    use_initials = min(result.values.shape) > 1 and "".join(labels).isalpha()
    element = plot_pixel_profile(
        result.values[index], sky_states, labels, profiles, title, use_initials
    )
    return Plot(f"pixel {title}", element)
