"""HTML for a snapshot's cards and for the Bokeh figures inside them."""

from typing import Any

from bokeh.embed import json_item

from explorer.export.snapshot.counts import pack_json
from explorer.plotting.rendering import RenderedPlot, get_limits, get_plot_options
from explorer.plotting.square_pixels import keep_pixels_square, set_square_limits
from explorer.plotting.style import get_legend_entries
from explorer.views.common.html import Html, render_caption_html, tag

THIRD_WIDTH, HALF_WIDTH, TWO_THIRDS_WIDTH, FULL_WIDTH = 390, 600, 815, 1240
"""The inner widths of cards in a window 1280 pixels wide. Text that fits there fits wider ones."""


def render_card(title: str, hint: str, *content: Html, **attributes: object) -> Html:
    head = tag("div", tag("h2", title), tag("span", hint, class_="hint"), class_="head")
    return tag("section", head, *content, **attributes)


def render_notice(text: str) -> Html:
    return tag("p", text, class_="notice")


def render_caption(element: Any, title: str = "") -> Html:
    return render_caption_html(title, get_legend_entries(element))


def render_figure(element: Any, **attributes: object) -> Html:
    """Return a container with the compressed figure of `element`, for the script to embed."""
    figure, limits = RenderedPlot(element).figure, get_limits(element)
    figure.toolbar.update(active_drag=None, active_tap=None)
    if limits and (aspect := get_plot_options(element).get("data_aspect")):
        keep_pixels_square(figure, aspect)
        set_square_limits(figure, limits)
    return tag("div", class_="plot", data_figure=pack_json(json_item(figure)), **attributes)
