"""The translation of Bokeh options and hooks for HoloViews' Matplotlib backend."""

import subprocess
import sys

import holoviews as hv
import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgba

from explorer import plotting
from explorer.core.discovery import discover_modules_recursively
from explorer.export.figures.plots import measure_frame, render_plot
from explorer.plotting.mpl.hooks import apply_hook
from explorer.plotting.mpl.options import translate_plot

POINTS = [(0, 1, 5), (1, 3, 6), (2, 2, 7)]
GRID = np.arange(6.0).reshape(2, 3)
TRIANGLE = {"x": [0, 1, 1], "y": [0, 0, 1], "value": 2}
ELEMENTS = {
    "curve": lambda: hv.Curve(POINTS).opts(color="red", line_dash="dashed", logy=True),
    "scatter": lambda: hv.Scatter(POINTS, "x", ["y", "z"]).opts(
        color="z", size=hv.dim("z") * 2, marker="square", cmap="viridis", colorbar=True
    ),
    "points": lambda: hv.Points([(0, 1, "a"), (1, 2, "b")], vdims="group").opts(
        color="group", cmap="Category10"
    ),
    "bars": lambda: hv.Bars([("a", "p", 1), ("b", "p", 2), ("a", "q", 3)], ["x", "group"]),
    "stacked": lambda: hv.Bars([("a", "p", 1), ("a", "q", 3)], ["x", "group"]).opts(stacked=True),
    "histogram": lambda: hv.Histogram(np.histogram(GRID)).opts(fill_color="red", line_color=None),
    "image": lambda: hv.Image(GRID).opts(cmap="Blues", colorbar=True, data_aspect=1),
    "heat_map": lambda: hv.HeatMap([("a", "p", 1), ("b", "q", 2)]).opts(xrotation=45),
    "polygons": lambda: hv.Polygons([TRIANGLE], vdims="value").opts(color="value", alpha=0.5),
    "box_whisker": lambda: hv.BoxWhisker((["a", "b"] * 3, GRID.ravel()), "group", "y"),
    "distribution": lambda: hv.Distribution(GRID.ravel()).opts(fill_color="red"),
    "annotations": lambda: (
        hv.ErrorBars(POINTS).opts(line_color="red")
        * hv.Spread(POINTS)
        * hv.HLine(2).opts(color="black", line_dash=[4, 2])
        * hv.VSpan(0, 1).opts(color="green")
        * hv.Text(1, 2, "text").opts(text_font_size="1.5em", text_color="blue")
    ),
    "legend": lambda: hv.NdOverlay({name: hv.Curve(POINTS) for name in "ab"}).opts(
        legend_position="top_left", width=500
    ),
    "empty": lambda: hv.Scatter([]),
}


def render_axes(plot):
    return hv.render(translate_plot(plot), backend="matplotlib").axes[0]


@pytest.mark.parametrize("name", ELEMENTS)
def test_ordinary_element_renders_without_warning(name, caplog):
    image = render_plot(ELEMENTS[name](), 400, 300)
    assert image.svg.count("<text") > 2 and "mathdefault" not in image.svg
    assert image.width == 400 and 200 < image.height <= 300
    assert not caplog.records  # HoloViews logs the exception of a hook.


def test_fill_and_line_have_separate_colours_and_alphas():
    boxes = hv.Rectangles([(0, 0, 1, 1, "#ff0000"), (1, 1, 2, 2, "#0000ff")], vdims="colour")
    boxes.opts(fill_color="colour", fill_alpha=0.25, line_color="#00ff00", line_width=4)
    [collection] = render_axes(boxes).collections
    np.testing.assert_allclose(collection.get_facecolor(), [(1, 0, 0, 0.25), (0, 0, 1, 0.25)])
    np.testing.assert_allclose(collection.get_edgecolor(), [(0, 1, 0, 1)])
    assert list(collection.get_linewidth()) == [3]


def test_default_translucency_is_kept():
    [collection] = render_axes(hv.Spread(POINTS).opts(fill_color="red")).collections
    np.testing.assert_allclose(collection.get_facecolor(), [(1, 0, 0, 0.6)])


def test_matplotlib_options_take_precedence():
    curve = hv.Curve(POINTS).opts(color="red", xlabel="Bokeh", ylabel="Bokeh")
    axes = render_axes(curve.opts(color="blue", xlabel="Matplotlib", backend="matplotlib"))
    assert to_rgba(axes.lines[0].get_color()) == to_rgba("blue")
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Matplotlib", "Bokeh")


def test_error_rate_is_drawn_against_secondary_axis(demo):
    histogram = demo.histogram("cloudy_dates", model="unet")
    plot = plotting.plot_histogram(histogram)
    axes, twin = hv.render(translate_plot(plot), backend="matplotlib").axes
    [line] = axes.lines
    positions = line.get_transform().transform(line.get_xydata())
    rates = twin.transData.inverted().transform(positions)[:, 1]
    np.testing.assert_allclose(rates, histogram.error_rate.value)
    assert twin.get_ylabel() == "Error rate" and twin.get_ylim()[1] <= 1.06
    assert to_hex(line.get_color()) == plotting.theme.ERROR
    assert 400 - 120 < measure_frame(plot, 400, 300)[0] < 400 - 80


def test_every_hook_has_an_equivalent():
    hook_types = {
        member
        for module in discover_modules_recursively("explorer.plotting")
        for member in vars(module).values()
        if isinstance(member, type) and member.__module__ == module.__name__
        if "__call__" in vars(member)
    }
    unhandled_types = hook_types - apply_hook.registry.keys()
    assert {hook_type.__name__ for hook_type in unhandled_types} == {"_IndexNames"}  # Tooltips.


def test_plot_is_styled_when_user_loads_matplotlib_later():
    code = """if True:
        import sys, explorer, holoviews as hv, explorer.ui.app
        from explorer import plotting
        data = explorer.open_dataset(truth=[[0, 1]], pred=[[0, 1]], classes=["$a_$", "b"])
        before = plotting.plot_confusion_matrix(data.confusion())
        assert not {"holoviews.plotting.mpl", "matplotlib.pyplot"} & sys.modules.keys()
        hv.extension("matplotlib")
        for plot in (before, plotting.plot_scores(data.confusion())):
            figure = hv.render(plot)
            figure.draw_without_rendering()
            [axes] = figure.axes
            assert axes.yaxis_inverted() and not axes.spines["left"].get_visible()
            assert [label.get_text() for label in axes.get_yticklabels()] == ["$a_$", "b"]
        assert hv.render(before).axes[0].get_legend().get_visible()
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_importing_export_first_leaves_bokeh_current():
    code = "import explorer.export.report, holoviews; print(holoviews.Store.current_backend)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "bokeh"
