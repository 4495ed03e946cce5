"""An updated figure has the same colours as a newly rendered one."""

import holoviews as hv
import pytest

from explorer.plotting.rendering import RenderedPlot
from explorer.plotting.style import compose_plot, create_layer


@pytest.mark.parametrize("option", ["fill_color", "color"])
def test_colours_follow_data_after_uniform_colour(option):
    def create_plot(colours, tick):
        columns = [0, 1], [0, 1], colours
        layer = create_layer(
            hv.Scatter, "Dots", columns, "x", ["y", "colour"], **{option: "colour"}
        )
        return compose_plot([layer], xlim=(0, 1), ylim=(0, 1), xticks={0: tick})

    rendered = RenderedPlot(create_plot(["#ff0000", "#00ff00"], "a"))
    # The changed tick forces HoloViews' own update, which makes the colour a constant.
    rendered.update(create_plot(["#0000ff", "#0000ff"], "b"))
    for colours in (["#00ff00", "#ff0000"], ["#000000", "#ff0000"]):
        rendered.update(create_plot(colours, "b"))
        [renderer] = rendered.figure.renderers
        field = renderer.glyph.lookup("fill_color").get_value(renderer.glyph).field
        assert list(renderer.data_source.data[field]) == colours


def test_empty_colour_column_is_not_numeric():
    layer = create_layer(hv.Scatter, "Dots", ([], [], []), "x", ["y", "colour"], color="colour")
    [renderer] = RenderedPlot(compose_plot([layer], xlim=(0, 1), ylim=(0, 1))).figure.renderers
    assert renderer.data_source.data["color"].dtype == object
