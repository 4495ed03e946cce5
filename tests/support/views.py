"""Helpers that run a view without a page."""

import holoviews as hv

from explorer.plotting.rendering import RenderedPlot, get_limits
from explorer.plotting.style import get_layers
from explorer.views.content import Plot, TextBlock, to_plain_text, to_rows


def render_view(view, build_figures=False):
    """Compute `view.result`, and return the items of its content as a flat list.

    Asserts that there is an item, and that every plot has finite limits. `build_figures` also
    renders each plot with Bokeh, which takes about 0.1 s.
    """
    snapshot = view.state.get_snapshot()
    view.result = view.compute(snapshot)
    view.get_controls(snapshot, view.result)
    items = [item for row in to_rows(view.draw(view.result)) for item in row]
    assert items
    for plot in (item for item in items if isinstance(item, Plot)):
        assert get_limits(plot.element)
        if build_figures:
            assert RenderedPlot(plot.element).figure.renderers
    return items


def compute_result(view):
    """Render `view` and return its result."""
    render_view(view)
    return view.result


def render_plots(view):
    """Render `view` and return the HoloViews object of each plot, by name."""
    return {item.name: item.element for item in render_view(view) if isinstance(item, Plot)}


def get_layer(plot, name):
    """Return the element of the overlay `plot` whose group is `name`."""
    [layer] = [layer for layer in get_layers(plot) if layer.group == name]
    return layer


def render_texts(view):
    """Render `view` and return its labels, descriptions, paragraphs and table rows as strings."""
    texts = []
    for item in render_view(view):
        if isinstance(item, Plot):
            for layer in get_layers(item.element):
                name = layer.vdims[0] if isinstance(layer, hv.Labels) else "description"
                if layer.get_dimension(name):
                    texts += map(str, layer.dimension_values(name))
        elif isinstance(item, TextBlock):
            texts += map(to_plain_text, item.paragraphs)
        else:
            texts += [" | ".join(map(to_plain_text, row)) for row in item.rows]
    return texts
