"""The content of a view's card: rows of plots, tables and text. Text is never parsed as markup."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

MAX_MAGNIFICATION = 64
"""Screen pixels for each pixel of an image."""


@dataclass(frozen=True, eq=False)
class Brush:
    """A horizontal selection of whole bins, which a drag creates, moves or resizes."""

    edges: np.ndarray
    """The x positions of the bin edges."""
    bins: tuple[int, int] | None
    """The first and last selected bin."""

    @classmethod
    def from_mask(cls, edges: np.ndarray, is_selected: np.ndarray | None) -> Brush:
        indices = [] if is_selected is None else np.flatnonzero(is_selected).tolist()
        return cls(edges, (indices[0], indices[-1]) if indices else None)

    def get_interval(self) -> list[float]:
        """Return the x positions of both ends, or an empty list if nothing is selected."""
        return self.edges[[self.bins[0], self.bins[1] + 1]].tolist() if self.bins else []

    def find_nearest_bin(self, x: float) -> int:
        return int(np.searchsorted(self.edges[1:-1], x, "right"))


@dataclass(frozen=True)
class ZoomLimits:
    """A plot zooms out until `width` × `height` fits, and in until a pixel is fully magnified."""

    width: float
    height: float
    pixel_size: float
    """The width of one data pixel."""


@dataclass(frozen=True, eq=False)
class Plot:
    """A HoloViews element or overlay, with the gestures that it accepts.

    Successive results should have the same layers, even if some are empty. Only the changed
    layers are then sent to the browser, which is many times faster than a new figure.

    Attributes
    ----------
    name : str
        Identifies the plot in gestures and in `View.sizes`.
    element : holoviews.Element or holoviews.Overlay
        What to draw.
    title : str
        The caption above the plot.
    tap : bool
        Whether a click calls `View.on_tap`.
    drag : {"box", "lasso", "pan"}, optional
        The drag tool. The first two call `View.on_box` and `View.on_lasso`.
    brush : Brush, optional
        Instead of `drag`: makes a horizontal drag call `View.on_brush`.
    zoom : {"local", "tile", "recompute"}, optional
        Enables wheel zoom. "tile" shares `State.zoom` among the plots of the tile named by
        `subject`, and "recompute" calls `View.on_zoom`.
    zoom_limits : ZoomLimits, optional
        For a plot with `data_aspect` whose limits are not those of all its data.
    readout : str
        If set, a line under the plot shows `View.describe_point` for the pointer's position, and
        this text while the pointer is elsewhere.
    subject : str
        Identifies what a zoomable plot shows. The zoom is reset when it changes.
    weight : float
        Relative width in its row. The largest weight in a row is the row's relative height.
    """

    name: str
    element: Any
    _: KW_ONLY
    title: str = ""
    tap: bool = False
    drag: Literal["box", "lasso", "pan"] | None = None
    brush: Brush | None = None
    zoom: Literal["local", "tile", "recompute"] | None = None
    zoom_limits: ZoomLimits | None = None
    readout: str = ""
    subject: str = ""
    weight: float = 1


@dataclass(frozen=True)
class Span:
    """A styled part of a paragraph or of a table cell."""

    text: str
    tone: Literal["plain", "strong", "muted", "better", "worse", "error", "highlight"] = "plain"
    swatch: str | None = None
    action: str | None = None
    """If set, the span is a link that passes this to `View.on_action`."""


Text = str | Span | Sequence[str | Span]


@dataclass(frozen=True)
class TextBlock:
    """Paragraphs. Alone in a row, its height fits the text, or is `lines` lines if that is set."""

    paragraphs: Sequence[Text]
    lines: int | None = None
    weight: float = 1
    max_lines_in_short_window: int | None = None


@dataclass(frozen=True)
class Table:
    """A scrolling table. The first `text_columns` columns are left-aligned."""

    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    _: KW_ONLY
    title: str = ""
    text_columns: int = 1
    actions: Sequence[str | None] | None = None
    """What a click on each row passes to `View.on_action`."""
    selected_row: int | None = None
    weight: float = 1


Item = Plot | Table | TextBlock
type Content = Sequence[Item | Sequence[Item]]
"""Rows from top to bottom. A row is one item, or several side by side."""


def to_rows(content: Content) -> list[list[Item]]:
    return [[row] if isinstance(row, Item) else list(row) for row in content if row]


def to_spans(text: Text) -> list[Span]:
    parts = [text] if isinstance(text, str | Span) else text
    return [part if isinstance(part, Span) else Span(str(part)) for part in parts]


def to_plain_text(text: Text) -> str:
    return "".join(span.text for span in to_spans(text))
