"""After a direct update, a figure holds the same data as one that HoloViews renders anew."""

import holoviews as hv
import numpy as np
import pytest
from support.oracle import write_tiles
from support.views import render_view

import explorer
from explorer.plotting.rendering import RenderedPlot, get_structure
from explorer.plotting.style import compose_plot, create_layer
from explorer.state import State
from explorer.views.content import Plot
from explorer.views.explore.gallery import Gallery
from explorer.views.explore.histogram import Conditions
from explorer.views.explore.matrix import Matrix
from explorer.views.explore.scatter import Scatter
from explorer.views.explore.scores import Scores
from explorer.views.tile.pixel import Pixel

_SELECTIONS = ["truth == 1 and pred == 2", "cloudy_dates >= 3 and 0 < ndvi < 0.3 and not correct"]


def read_glyphs(figure):
    """Return each glyph's vectorized properties, with a value for every row."""
    glyphs = []
    for renderer in figure.renderers:
        columns = renderer.data_source.data
        row_count = len(next(iter(columns.values())))
        values = {}
        for name in renderer.glyph.dataspecs():
            spec = renderer.glyph.lookup(name).get_value(renderer.glyph)
            field = getattr(spec, "field", None)
            column = columns[field] if field else [getattr(spec, "value", spec)] * row_count
            values[name] = [np.asarray(value).tolist() for value in column]
        glyphs.append(values)
    return glyphs


@pytest.mark.parametrize("view_type", [Matrix, Scores, Gallery, Conditions, Scatter, Pixel])
def test_updated_figure_equals_new_figure(tmp_path, view_type):
    view = view_type(State(explorer.open_dataset(write_tiles(tmp_path)), feature="cloudy_dates"))

    def draw_plot():
        with view.layer_cache.activate():
            return next(item.element for item in render_view(view) if isinstance(item, Plot))

    first_plot = draw_plot()
    rendered = RenderedPlot(first_plot)
    for where in [*_SELECTIONS, ""]:
        view.state.where = where
        plot = draw_plot()
        assert get_structure(plot) == get_structure(first_plot)
        rendered.update(plot)
        np.testing.assert_equal(
            read_glyphs(rendered.figure), read_glyphs(RenderedPlot(plot).figure)
        )


def test_only_changed_layers_are_assigned():
    def plot_points(x):
        layers = [create_layer(hv.Points, "Points", ([each], [1]), ["x", "y"]) for each in (0, x)]
        return compose_plot(layers, xlim=(0, 9), ylim=(0, 9))

    rendered, changed = RenderedPlot(plot_points(1)), []
    for index, renderer in enumerate(rendered.figure.renderers):
        renderer.data_source.on_change("data", lambda attr, old, new, i=index: changed.append(i))
    rendered.update(plot_points(2))
    assert changed == [1]
    assert rendered.figure.renderers[1].data_source.data["x"] == [2]


def test_plain_element_updates_its_data_style_and_ranges():
    rendered = RenderedPlot(hv.Curve([0, 1]).opts(color="red"))
    rendered.update(hv.Curve([0, 50, 100]).opts(color="blue"))
    [renderer] = rendered.figure.renderers
    assert list(renderer.data_source.data["y"]) == [0, 50, 100]
    assert renderer.glyph.line_color == "blue"
    assert rendered.figure.y_range.end >= 100
    for value in range(8):  # Each element may reuse the address of a deleted one.
        rendered.update(hv.Curve([value]))
        assert list(renderer.data_source.data["y"]) == [value]
